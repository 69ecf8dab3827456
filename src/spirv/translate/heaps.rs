//! Descriptor heaps. Each is binding 0 of a set of its own, and every descriptor in it has one size,
//! so a byte offset into a heap becomes an index into that binding.

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use spirv::{BuiltIn, Decoration, StorageClass};

use super::Translator;
use super::pointers::{Binding, Dynamic, Pointer, Storage};
use super::types::{Kind, Layout, Shape};
use crate::abi::layout::descriptor;
use crate::spirv::emit::Scalar;
use crate::spirv::faults::invalid;
use crate::spirv::words::{Id, Instruction};
use crate::{Intrinsic, PipelineLayout, ResourceKind, Result};

impl Translator<'_> {
    /// The set of the heap that a variable is, if it is one.
    pub(super) fn heap_set(&self, variable: Id) -> Option<u32> {
        match BuiltIn::from_u32(self.module.decoration(variable, Decoration::BuiltIn)?)? {
            BuiltIn::ResourceHeapEXT => Some(PipelineLayout::RESOURCE_HEAP),
            BuiltIn::SamplerHeapEXT => Some(PipelineLayout::SAMPLER_HEAP),
            _ => None,
        }
    }

    pub(super) fn heap_variable(&mut self, inst: Instruction, set: u32) -> Result<()> {
        self.buffers.declare((set, 0), (ResourceKind::Any, None));
        // It has no type until an access chain gives it one.
        let (ty, attributes) = (self.result_type(inst)?, self.attributes_of(inst.result()?));
        self.define_pointer(inst, Pointer::new(Storage::Heap(set), Shape { ty, attributes }))
    }

    /// `OpBufferPointerEXT`: from a buffer's descriptor to its memory.
    pub(super) fn buffer_pointer(&mut self, inst: Instruction) -> Result<()> {
        let (descriptor, ty) = (self.pointer(inst.argument(0)?)?, self.result_type(inst)?);
        let binding = match descriptor.storage {
            Storage::Heap(set) => self.heap_element(set, descriptor).0,
            Storage::Descriptor(binding) if descriptor.is_outermost => binding,
            _ => return Err(invalid(format!("the operand of {inst} is not a descriptor"))),
        };
        let (class, ty) = match self.types[ty].kind {
            Kind::Pointer { class, pointee, .. } => (class, self.ty(pointee)?),
            Kind::UntypedPointer { class, .. } => (class, ty),
            _ => return Err(invalid(format!("the result of {inst} is not a pointer"))),
        };
        let mut attributes = self.attributes_of(inst.result()?);
        attributes.is_uniform = class == StorageClass::Uniform;
        attributes.is_coherent |= descriptor.shape.attributes.is_coherent;
        let pointer = Pointer::new(Storage::Descriptor(binding), Shape { ty, attributes });
        self.define_pointer(inst, Pointer { is_outermost: false, ..pointer })
    }

    /// The descriptor that a pointer into a heap points into, and the byte within it.
    fn heap_element(&self, set: u32, pointer: Pointer) -> (Binding, Scalar) {
        let emit = self.emit;
        let (mut whole, mut bytes) = (Scalar::u32(0), Scalar::u32(pointer.offset));
        match pointer.dynamic {
            Dynamic::Scaled { index, scale, .. } if scale % descriptor::BYTES == 0 => {
                whole = emit.imul(index, Scalar::u32(scale / descriptor::BYTES));
            }
            Dynamic::Scaled { index, scale, .. } => {
                bytes = emit.iadd(bytes, emit.imul(index, Scalar::u32(scale)));
            }
            _ => {}
        }
        let index = emit.iadd(whole, emit.ushr(bytes, Scalar::u32(descriptor::BYTES.ilog2())));
        (Binding { set, binding: 0, index }, emit.and(bytes, Scalar::u32(descriptor::BYTES - 1)))
    }

    /// Appends what a pointer into a heap points to, to the translator's scalars. That can be
    /// descriptors, the application's own data, or a mix of both.
    pub(super) fn read_heap(&mut self, set: u32, pointer: Pointer) -> Result<()> {
        let ty = pointer.shape.ty;
        let parts = match self.types[ty].kind {
            Kind::Struct { .. } => self.types.member_count(ty),
            Kind::Vector { .. } | Kind::Matrix { .. } | Kind::Array { .. } => {
                self.types.elements(pointer.shape, Layout::Explicit)?.count.unwrap_or(0)
            }
            _ if self.is_handle(ty) => {
                let storage = Storage::Descriptor(self.heap_element(set, pointer).0);
                return self.read_at(Pointer::new(storage, pointer.shape));
            }
            Kind::Int | Kind::Float | Kind::Pointer { .. } | Kind::UntypedPointer { .. } => {
                let scalar = self.heap_data(self.heap_element(set, pointer), self.types.lane(ty)?);
                self.values.scalars.push(scalar);
                return Ok(());
            }
            _ => return Err(invalid("a value of this type cannot be loaded from a heap")),
        };
        (0..parts).try_for_each(|index| {
            let mut part = pointer;
            self.step(&mut part, Scalar::u32(index))?;
            self.read_heap(set, part)
        })
    }

    /// A scalar is aligned, so it lies within one descriptor's bytes.
    fn heap_data(
        &self,
        (Binding { set, binding, index }, byte): (Binding, Scalar),
        ty: Type,
    ) -> Scalar {
        let emit = self.emit;
        let read = |dword: Scalar| {
            let args = [Scalar::u32(set), Scalar::u32(binding), index, dword];
            emit.apply(Intrinsic::DescriptorDword, &args)
        };
        let dword_at = |wanted: Scalar| match wanted.bits() {
            Some(_) => read(wanted),
            None => (1..4).map(Scalar::u32).fold(read(Scalar::u32(0)), |other, dword| {
                emit.select(emit.icmp(IntCC::Equal, wanted, dword), read(dword), other)
            }),
        };
        let first = emit.ushr(byte, Scalar::u32(2));
        let bits = match ty.as_int() {
            I64 => {
                emit.join_fields(&[first, emit.or(first, Scalar::u32(1))].map(dword_at), 32, I64)
            }
            I32 => dword_at(first),
            narrow => {
                let shift = emit.shl(emit.and(byte, Scalar::u32(3)), Scalar::u32(3));
                emit.field(dword_at(first), shift, narrow)
            }
        };
        emit.bitcast(bits, ty)
    }
}
