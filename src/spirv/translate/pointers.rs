//! Pointers, which stay symbolic until something is loaded or stored through them.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{Constant, Opcode, StackSlot};
use smallvec::{SmallVec, smallvec};
use spirv::{Op, StorageClass};

use super::Translator;
use super::rays::Input;
use super::types::{Elements, Kind, Layout, Shape, TypeRef};
use super::values::{Meaning, Operand};
use crate::ir::sign_extend;
use crate::spirv::emit::{Scalar, Scalars, Variable};
use crate::spirv::faults::{invalid, unsupported};
use crate::spirv::words::{Id, Instruction};
use crate::{Intrinsic, Result};

/// What a pointer's offset counts from.
#[derive(Clone, Copy)]
pub(super) enum Storage {
    /// Consecutive SSA variables.
    Variables {
        first: Variable,
        has_one_store: bool,
    },
    /// A run of the translator's scalars.
    Constants(u32),
    Input(Input),
    /// A structure whose members are built-ins, by the ID of its type.
    InputBlock(Id),
    StackSlot(StackSlot),
    /// Read-only data, which the function holds in its pool of constants.
    Table(Constant),
    /// An outgoing payload, or callable data.
    Payload(StackSlot),
    /// The caller's payload or the hit attributes, by the intrinsic that gives their address.
    Incoming(Intrinsic),
    PushConstants,
    ShaderRecord,
    /// A descriptor or an array of them. For a buffer, indices go on into its memory.
    Descriptor(Binding),
    /// A descriptor heap, by the set that holds it.
    Heap(u32),
    /// A buffer device address.
    Address(Scalar),
    /// Shared memory: its start, or an address in it.
    Shared {
        address: Option<Scalar>,
        layout: Layout,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Binding {
    pub(super) set: u32,
    pub(super) binding: u32,
    pub(super) index: Scalar,
}

/// The sum of the start of a storage, a constant offset, and what dynamic indices add.
#[derive(Clone, Copy)]
pub(super) struct Pointer {
    pub(super) storage: Storage,
    pub(super) shape: Shape,
    pub(super) offset: u32,
    pub(super) dynamic: Dynamic,
    /// Whether dynamic indices select among constant offsets.
    pub(super) selects: bool,
    /// Where the type holds ray queries beside other things: the index of a pointer that has taken
    /// the same steps through the queries' slots.
    pub(super) queries: Option<u32>,
    /// For a variable pointer that is checked: where its buffer's start and size are among the
    /// translator's scalars.
    pub(super) bounds: Option<u32>,
    /// Whether each instruction that uses it says what it points to.
    pub(super) is_untyped: bool,
    /// Whether the indices so far have only picked among descriptors.
    pub(super) is_outermost: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Dynamic {
    None,
    /// `index * scale`: signed and in 64 bits behind a device address, and otherwise in 32 bits.
    /// It is at most `reach`, unless it is in a runtime array.
    Scaled {
        index: Scalar,
        scale: u32,
        reach: u32,
    },
    /// Entry `selector` of a run of the translator's choices.
    Chosen {
        selector: Scalar,
        first: u32,
        count: u32,
    },
}

impl Storage {
    pub(super) fn layout(self) -> Layout {
        match self {
            Self::Variables { .. } | Self::Constants(_) | Self::Input(_) | Self::InputBlock(_) => {
                Layout::Flat
            }
            Self::StackSlot(_) | Self::Table(_) | Self::Payload(_) | Self::Incoming(_) => {
                Layout::Packed
            }
            Self::Shared { layout, .. } => layout,
            _ => Layout::Explicit,
        }
    }
}

impl Pointer {
    pub(super) fn new(storage: Storage, shape: Shape) -> Self {
        let selects = storage.layout() == Layout::Flat;
        Self {
            storage,
            shape,
            offset: 0,
            dynamic: Dynamic::None,
            selects,
            queries: None,
            bounds: None,
            is_untyped: false,
            is_outermost: true,
        }
    }
}

impl Translator<'_> {
    pub(super) fn define_pointer(&mut self, inst: Instruction, pointer: Pointer) -> Result<()> {
        let ty = self.result_type(inst)?;
        let is_untyped = matches!(self.types[ty].kind, Kind::UntypedPointer { .. });
        let meaning = Meaning::Pointer(ty, self.keep_pointer(Pointer { is_untyped, ..pointer }));
        self.bind(inst.result()?, meaning)
    }

    /// Returns its index among the translator's pointers.
    pub(super) fn keep_pointer(&mut self, pointer: Pointer) -> u32 {
        self.values.pointers.push(pointer);
        self.values.pointers.len() as u32 - 1
    }

    #[inline]
    pub(super) fn pointer(&mut self, id: Id) -> Result<Pointer> {
        match self.meaning(id)? {
            Meaning::Pointer(_, index) => Ok(self.values.pointers[index as usize]),
            _ => self.integer_as_pointer(id),
        }
    }

    /// A pointer that was loaded, converted, selected or merged.
    fn integer_as_pointer(&mut self, id: Id) -> Result<Pointer> {
        let Operand { ty, first } = self.operand(id)?;
        let elsewhere = || invalid(format!("{id} does not point to a variable or a buffer"));
        let (class, pointee, is_untyped) = match self.types[ty].kind {
            Kind::Pointer { class, pointee, .. } => (class, self.ty(pointee)?, false),
            Kind::UntypedPointer { class, .. } => (class, ty, true),
            _ => return Err(elsewhere()),
        };
        let address = self.values.scalars[first as usize];
        let storage = match class {
            StorageClass::PhysicalStorageBuffer | StorageClass::StorageBuffer => {
                Storage::Address(address)
            }
            StorageClass::Workgroup => {
                Storage::Shared { address: Some(address), layout: self.workgroups.layout() }
            }
            _ => return Err(elsewhere()),
        };
        let bounds = (self.types[ty].scalars > 1).then_some(first + 1);
        Ok(Pointer { bounds, is_untyped, ..Pointer::new(storage, pointee.into()) })
    }

    /// A pointer of the type `ty` as a value.
    pub(super) fn pointer_as_value(&mut self, ty: TypeRef, pointer: Pointer) -> Result<Operand> {
        let mut scalars: Scalars = smallvec![self.pointer_as_integer(pointer)?];
        if let Some(at) = self.keep_bounds(pointer) {
            scalars.extend_from_slice(&self.values.scalars[at as usize..][..2]);
        }
        scalars.truncate(self.types[ty].scalars as usize);
        self.push_value(ty, scalars)
    }

    /// The address that a pointer has, without any bounds.
    fn address_of(&mut self, pointer: Id) -> Result<Scalar> {
        let address = self.scalars(pointer)?.first().copied();
        address.ok_or_else(|| invalid(format!("{pointer} is not a pointer")))
    }

    pub(super) fn compare_pointers(&mut self, inst: Instruction, holds: IntCC) -> Result<()> {
        let (a, b) = (self.address_of(inst.argument(0)?)?, self.address_of(inst.argument(1)?)?);
        self.define(inst, [self.emit.icmp(holds, a, b)])
    }

    pub(super) fn pointer_as_integer(&mut self, pointer: Pointer) -> Result<Scalar> {
        match pointer.storage {
            Storage::Descriptor(_) | Storage::Address(_) | Storage::Shared { .. } => {
                self.address(pointer)
            }
            _ => Err(invalid("a pointer that is not into a buffer is used as a value")),
        }
    }

    pub(super) fn access_chain(&mut self, inst: Instruction) -> Result<()> {
        let (base, mut pointer, mut first) = self.base_pointer(inst)?;
        if let Op::PtrAccessChain
        | Op::InBoundsPtrAccessChain
        | Op::UntypedPtrAccessChainKHR
        | Op::UntypedInBoundsPtrAccessChainKHR = inst.op
        {
            let element = self.scalar(inst.argument(first)?)?;
            if element.bits() != Some(0) {
                let stride = self.pointer_stride(base)?;
                pointer = self.displaced(pointer, element, stride)?;
            }
            first += 1;
        }
        let mut queries = pointer.queries.map(|index| self.values.pointers[index as usize]);
        for index in inst.arguments_from(first) {
            let index = self.scalar(index)?;
            self.step(&mut pointer, index)?;
            queries = queries.filter(|_| self.types[pointer.shape.ty].has_query);
            queries.as_mut().map_or(Ok(()), |queries| self.step(queries, index))?;
        }
        pointer.queries = queries.map(|queries| self.keep_pointer(queries));
        self.define_pointer(inst, pointer)
    }

    fn pointer_stride(&mut self, pointer: Id) -> Result<u32> {
        let (Meaning::Pointer(ty, _) | Meaning::Type(ty) | Meaning::Value(Operand { ty, .. })) =
            self.meaning(pointer)?
        else {
            return Err(invalid("a pointer to a texel has no stride"));
        };
        match self.types[ty].kind {
            Kind::Pointer { class: StorageClass::Workgroup, pointee, .. }
                if self.workgroups.layout() == Layout::Packed =>
            {
                self.ty(pointee).map(|pointee| self.types[pointee].packed_size)
            }
            Kind::Pointer { stride: Some(stride), .. }
            | Kind::UntypedPointer { stride: Some(stride), .. } => Ok(stride),
            _ => Err(invalid("the pointer's type lacks an ArrayStride decoration")),
        }
    }

    /// Moves a pointer by a signed number of strides, in 64 bits.
    fn displaced(&mut self, pointer: Pointer, count: Scalar, stride: u32) -> Result<Pointer> {
        let bytes = self.emit.signed_offset(count, stride);
        let address = self.emit.iadd(self.pointer_as_integer(pointer)?, bytes);
        let storage = match pointer.storage {
            Storage::Shared { layout, .. } => Storage::Shared { address: Some(address), layout },
            _ => Storage::Address(address),
        };
        Ok(Pointer { bounds: self.keep_bounds(pointer), ..Pointer::new(storage, pointer.shape) })
    }

    pub(super) fn step(&mut self, pointer: &mut Pointer, index: Scalar) -> Result<()> {
        let (layout, emit) = (pointer.storage.layout(), self.emit);
        if self.types.is_struct(pointer.shape.ty) {
            let member =
                index.bits().ok_or_else(|| invalid("a member's index is not a constant"))?;
            let (shape, offset) = self.types.member(pointer.shape, member, layout)?;
            match pointer.storage {
                Storage::InputBlock(block) => {
                    pointer.storage =
                        Storage::Input(self.builtin(block, Some(member as u32), shape.ty)?);
                }
                Storage::Address(_) => self.step_from_address(pointer, Scalar::u32(1), offset)?,
                _ => pointer.offset = pointer.offset.saturating_add(offset),
            }
            (pointer.shape, pointer.is_outermost) = (shape, false);
            return Ok(());
        }
        if let (Storage::Descriptor(binding), true) = (&mut pointer.storage, pointer.is_outermost) {
            let Elements { shape, count, .. } = self.types.elements(pointer.shape, Layout::Flat)?;
            let outer = emit.imul(binding.index, Scalar::u32(count.unwrap_or(0)));
            binding.index = emit.iadd(outer, emit.sign_extend(index, I32));
            pointer.shape = shape;
            return Ok(());
        }
        let Elements { shape, stride, count } = self.types.elements(pointer.shape, layout)?;
        if let Storage::Address(_) = pointer.storage {
            self.step_from_address(pointer, index, stride)?;
        } else {
            self.step_to_element(pointer, emit.zero_extend(index, I32), stride, count)?;
        }
        pointer.shape = shape;
        Ok(())
    }

    /// A buffer behind a device address can be of any size, so no part of the sum may wrap at 32
    /// bits. What the pointer's own fields cannot hold goes into its address.
    fn step_from_address(
        &mut self,
        pointer: &mut Pointer,
        index: Scalar,
        stride: u32,
    ) -> Result<()> {
        let sum = |bits| {
            let bytes = sign_extend(index.ty(), bits).checked_mul(stride.into())?;
            // The other half of the range is left for the offsets within the value.
            u32::try_from(i32::try_from(bytes.checked_add(pointer.offset.into())?).ok()?).ok()
        };
        if let Some(offset) = index.bits().and_then(sum) {
            pointer.offset = offset;
        } else if let (Dynamic::None, None, I32) = (pointer.dynamic, index.bits(), index.ty()) {
            pointer.dynamic = Dynamic::Scaled { index, scale: stride, reach: 0 };
        } else {
            *pointer = self.displaced(*pointer, index, stride)?;
        }
        Ok(())
    }

    fn step_to_element(
        &mut self,
        pointer: &mut Pointer,
        index: Scalar,
        stride: u32,
        count: Option<u32>,
    ) -> Result<()> {
        let emit = self.emit;
        let last = count.map_or(0, |count| count - 1);
        // An index past the end is undefined, but must not reach another variable.
        let index = match pointer.storage.layout() {
            Layout::Explicit => index,
            // The hardware keeps it within the workgroup's memory.
            _ if matches!(pointer.storage, Storage::Shared { .. }) => index,
            _ if pointer.selects && index.bits().is_none() => {
                return self.choose(pointer, index, stride, last + 1);
            }
            _ => emit.integer(Opcode::Umin, index, Scalar::u32(last)),
        };
        if let Some(constant) = index.bits() {
            pointer.offset =
                pointer.offset.saturating_add((constant as u32).saturating_mul(stride));
            return Ok(());
        }
        let span = last.saturating_mul(stride);
        pointer.dynamic = match pointer.dynamic {
            Dynamic::Scaled { index: outer, scale, reach } => {
                let common = 1 << (scale | stride | 1 << 31).trailing_zeros();
                let outer = emit.imul(outer, Scalar::u32(scale / common));
                let index = emit.iadd(outer, emit.imul(index, Scalar::u32(stride / common)));
                Dynamic::Scaled { index, scale: common, reach: reach.saturating_add(span) }
            }
            _ => Dynamic::Scaled { index, scale: stride, reach: span },
        };
        Ok(())
    }

    /// Splits each offset that the pointer may have into one for each element.
    fn choose(
        &mut self,
        pointer: &mut Pointer,
        index: Scalar,
        stride: u32,
        elements: u32,
    ) -> Result<()> {
        let (selector, outer) = self.choices(*pointer);
        self.spend(outer.len() * elements as usize)?;
        let selector = self.emit.iadd(self.emit.imul(selector, Scalar::u32(elements)), index);
        let first = self.values.choices.len() as u32;
        for &base in &outer {
            self.values.choices.extend((0..elements).map(|element| base + element * stride));
        }
        pointer.dynamic = Dynamic::Chosen { selector, first, count: outer.len() as u32 * elements };
        Ok(())
    }

    /// The offsets that dynamic indices may add to a pointer, and the scalar that picks one.
    pub(super) fn choices(&self, pointer: Pointer) -> (Scalar, SmallVec<[u32; 16]>) {
        match pointer.dynamic {
            Dynamic::Chosen { selector, first, count } => {
                (selector, self.values.choices[first as usize..][..count as usize].into())
            }
            _ => (Scalar::u32(0), smallvec![0]),
        }
    }

    pub(super) fn descriptor_field(&self, field: Intrinsic, binding: Binding) -> Scalar {
        let Binding { set, binding, index } = binding;
        match index.bits() {
            Some(index) => self.emit.input(field, None, &[set, binding, index as u32]),
            None => self.emit.apply(field, &[Scalar::u32(set), Scalar::u32(binding), index]),
        }
    }

    pub(super) fn array_length(&mut self, inst: Instruction) -> Result<()> {
        let ((_, pointer, member), emit) = (self.base_pointer(inst)?, self.emit);
        let Storage::Descriptor(binding) = pointer.storage else {
            return Err(unsupported("OpArrayLength on a pointer without a descriptor"));
        };
        let (array, offset) =
            self.types.member(pointer.shape, inst.argument(member)?.0.into(), Layout::Explicit)?;
        let stride = Scalar::u32(self.types.elements(array, Layout::Explicit)?.stride.max(1));
        let (size, offset) = (
            self.descriptor_field(Intrinsic::DescriptorSize, binding),
            Scalar::u32(offset.saturating_add(pointer.offset)),
        );
        let bytes = emit.isub(emit.integer(Opcode::Umax, size, offset), offset);
        let lane = self.result_lane(inst)?;
        self.define(inst, [emit.zero_extend(emit.integer(Opcode::Udiv, bytes, stride), lane)])
    }

    pub(super) fn pointer_difference(&mut self, inst: Instruction) -> Result<()> {
        let (a, b) = (inst.argument(0)?, inst.argument(1)?);
        // Untyped pointers count bytes, whatever their stride.
        let is_untyped = matches!(self.meaning(a)?, Meaning::Pointer(ty, _) | Meaning::Value(Operand { ty, .. })
            if matches!(self.types[ty].kind, Kind::UntypedPointer { .. }));
        let stride = if is_untyped { 1 } else { self.pointer_stride(a)?.max(1) };
        let stride = Scalar::int(I64, stride.into());
        let bytes = self.emit.isub(self.address_of(a)?, self.address_of(b)?);
        let elements = self.emit.integer(Opcode::Sdiv, bytes, stride);
        let lane = self.result_lane(inst)?;
        self.define(inst, [self.emit.sign_extend(elements, lane)])
    }
}
