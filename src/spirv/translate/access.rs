//! Loads and stores.

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use spirv::{MemoryAccess, Op};

use super::Translator;
use super::pointers::{Binding, Dynamic, Pointer, Storage};
use super::types::{Elements, Kind, Layout, Leaf, TypeRef};
use crate::spirv::emit::{FlaggedAddress, Scalar, Scalars};
use crate::spirv::faults::{Limit, invalid};
use crate::spirv::words::Instruction;
use crate::{Error, Intrinsic, MemoryRegion, Result};

/// The most local arguments in a shader record: Vulkan's least `maxShaderGroupStride`, less the
/// identifier.
const RECORD_BYTES: u32 = 4096 - 32;

impl Translator<'_> {
    pub(super) fn load(&mut self, inst: Instruction) -> Result<()> {
        let ty = self.result_type(inst)?;
        let pointer = with_operands(self.pointer_to(inst.argument(0)?, ty)?, inst.optional(3));
        // A structure may be loaded for the sake of its other members.
        let pointee = &self.types[pointer.shape.ty];
        if pointee.has_query && pointee.lane.is_some() {
            return Err(copied_query());
        }
        let first = self.values.scalars.len();
        self.read(pointer)?;
        self.define_from(inst, ty, first)
    }

    pub(super) fn store(&mut self, inst: Instruction) -> Result<()> {
        let pointer = with_operands(self.pointer(inst.id(0)?)?, inst.optional(2));
        if let Storage::Constants(_) | Storage::Table(_) = pointer.storage
            && !self.types[pointer.shape.ty].has_query
        {
            // The one store of a table, which has had its contents from the start.
            return Ok(());
        }
        if self.store_null_in_loop(pointer, inst.id(1)?)? {
            return Ok(());
        }
        let scalars = self.scalars(inst.id(1)?)?;
        let pointer = match pointer.is_untyped {
            true => self.operand(inst.id(1)?).map(|value| self.retyped(pointer, value.ty))?,
            false => pointer,
        };
        self.write(pointer, &scalars)
    }

    pub(super) fn copy_memory(&mut self, inst: Instruction) -> Result<()> {
        // Where the source has operands of its own, it is safe to give both sides the stronger.
        let first = 2 + usize::from(inst.op == Op::CopyMemorySized);
        let operands = inst.words_from(first).reduce(|all, word| all | word);
        let target = with_operands(self.pointer(inst.id(0)?)?, operands);
        let source = with_operands(self.pointer(inst.id(1)?)?, operands);
        if inst.op == Op::CopyMemorySized {
            let size = self.scalar(inst.id(2)?)?;
            return self.copy_bytes(target, source, size);
        }
        let (target, source) = match (target.is_untyped, source.is_untyped) {
            (true, _) => (self.retyped(target, source.shape.ty), source),
            (_, true) => (target, self.retyped(source, target.shape.ty)),
            _ => (target, source),
        };
        let scalars = self.read_scalars(source)?;
        self.write(target, &scalars)
    }

    pub(super) fn read_scalars(&mut self, pointer: Pointer) -> Result<Scalars> {
        let first = self.values.scalars.len();
        self.read(pointer)?;
        Ok(self.values.scalars.drain(first..).collect())
    }

    /// Appends what a pointer points to, to the translator's scalars.
    fn read(&mut self, pointer: Pointer) -> Result<()> {
        let Dynamic::Chosen { .. } = pointer.dynamic else { return self.read_at(pointer) };
        let (selector, offsets) = self.choices(pointer);
        let first = self.values.scalars.len();
        self.read_at(alternative(pointer, offsets[0]))?;
        let end = self.values.scalars.len();
        for (number, &offset) in (1..).zip(&offsets[1..]) {
            self.read_at(alternative(pointer, offset))?;
            let is_chosen = self.emit.icmp(IntCC::Equal, selector, Scalar::u32(number));
            let (result, candidate) = self.values.scalars[first..].split_at_mut(end - first);
            for (result, &candidate) in result.iter_mut().zip(&*candidate) {
                *result = self.emit.select(is_chosen, candidate, *result);
            }
            self.values.scalars.truncate(end);
        }
        Ok(())
    }

    pub(super) fn write(&mut self, pointer: Pointer, scalars: &[Scalar]) -> Result<()> {
        if self.types[pointer.shape.ty].has_query {
            return Err(copied_query());
        }
        if scalars.len() != self.types[pointer.shape.ty].scalars as usize {
            return Err(invalid("the stored value does not have the pointer's type"));
        }
        let Dynamic::Chosen { .. } = pointer.dynamic else {
            return self.write_at(pointer, scalars);
        };
        let (selector, offsets) = self.choices(pointer);
        for (number, offset) in (0..).zip(offsets) {
            let (pointer, emit) = (alternative(pointer, offset), self.emit);
            let pairs = scalars.iter().zip(self.read_scalars(pointer)?);
            let is_chosen = emit.icmp(IntCC::Equal, selector, Scalar::u32(number));
            let merged: Scalars =
                pairs.map(|(&new, old)| emit.select(is_chosen, new, old)).collect();
            self.write_at(pointer, &merged)?;
        }
        Ok(())
    }

    pub(super) fn read_at(&mut self, pointer: Pointer) -> Result<()> {
        let (emit, ty) = (self.emit, pointer.shape.ty);
        self.admit(ty)?;
        let offsets = pointer.offset..pointer.offset.saturating_add(self.types[ty].scalars);
        match pointer.storage {
            Storage::Variables { first, .. } => {
                self.values.scalars.extend(offsets.map(|at| emit.use_variable(first.plus(at))));
            }
            Storage::Constants(first) => {
                let run = (first + offsets.start) as usize..(first + offsets.end) as usize;
                self.values.scalars.extend_from_within(run);
            }
            Storage::Input(input) => {
                offsets.for_each(|at| self.values.scalars.push(self.read_input(input, at)));
            }
            Storage::InputBlock(block) => {
                for member in 0..self.types.member_count(ty) {
                    let (shape, _) =
                        self.types.member(pointer.shape, member.into(), Layout::Flat)?;
                    let input = self.builtin(block, Some(member), shape.ty)?;
                    self.read_at(Pointer::new(Storage::Input(input), shape))?;
                }
            }
            Storage::Table(data) if let Dynamic::None = pointer.dynamic => {
                for leaf in self.leaves(pointer.shape, Layout::Packed)? {
                    let offset = pointer.offset + leaf.offset;
                    let scalar = emit.read_data(data, offset, leaf.type_in_memory());
                    self.values.scalars.push(self.for_register(leaf, scalar));
                }
            }
            Storage::Heap(set) => self.read_heap(set, pointer)?,
            Storage::Descriptor(binding) if self.is_handle(ty) => {
                self.buffers.note_handle(pointer, &self.types);
                let first = self.values.scalars.len();
                self.read_handles(binding, ty)?;
                for &handle in &self.values.scalars[first..] {
                    self.coherent_images.note(handle, pointer.shape.attributes.is_coherent);
                }
            }
            _ if self.is_checked(pointer) => self.read_checked(pointer)?,
            Storage::PushConstants => {
                for leaf in self.leaves(pointer.shape, Layout::Explicit)? {
                    let scalar = self.push_constant(pointer, leaf)?;
                    self.values.scalars.push(self.for_register(leaf, scalar));
                }
            }
            storage => {
                let access = self.locate(pointer, true)?;
                for leaf in self.leaves(pointer.shape, storage.layout())? {
                    let (access, offset) = self.leaf_access(pointer, access, leaf);
                    let scalar = emit.load(access, offset, leaf.type_in_memory());
                    self.buffers.note_load(pointer, leaf, scalar);
                    self.values.scalars.push(self.for_register(leaf, scalar));
                }
            }
        }
        Ok(())
    }

    pub(super) fn write_at(&mut self, pointer: Pointer, scalars: &[Scalar]) -> Result<()> {
        if let Storage::Variables { first, has_one_store } = pointer.storage {
            let is_final = has_one_store && !self.is_unrolling();
            for (at, &scalar) in (pointer.offset..).zip(scalars) {
                self.emit.define_variable(first.plus(at), scalar, is_final);
            }
            return Ok(());
        }
        if self.is_checked(pointer) {
            return self.write_checked(pointer, scalars);
        }
        let access = self.memory(pointer)?;
        for (leaf, &scalar) in
            self.leaves(pointer.shape, pointer.storage.layout())?.into_iter().zip(scalars)
        {
            if scalar.ty() != leaf.ty {
                return Err(invalid("the stored value does not have the pointer's type"));
            }
            self.tables.note_store(pointer, leaf, scalar);
            let (access, offset) = self.leaf_access(pointer, access, leaf);
            self.emit.store(access, offset, self.for_memory(leaf, scalar));
        }
        Ok(())
    }

    fn for_memory(&self, leaf: Leaf, scalar: Scalar) -> Scalar {
        if leaf.is_bool { self.emit.zero_extend(scalar, I32) } else { scalar }
    }

    fn for_register(&self, leaf: Leaf, scalar: Scalar) -> Scalar {
        if leaf.is_bool { self.emit.icmp(IntCC::NotEqual, scalar, Scalar::u32(0)) } else { scalar }
    }

    /// As [`Self::locate`], for a store or an atomic operation.
    pub(super) fn memory(&mut self, pointer: Pointer) -> Result<FlaggedAddress> {
        self.buffers.note_write(pointer);
        self.locate(pointer, true)
    }

    /// The whole address, which need not be accessed.
    pub(super) fn address(&self, pointer: Pointer) -> Result<Scalar> {
        Ok(self.emit.advance(self.locate(pointer, false)?, pointer.offset).address)
    }

    /// The address that a pointer into memory has, but for its constant offset.
    pub(super) fn locate(&self, pointer: Pointer, is_accessed: bool) -> Result<FlaggedAddress> {
        let (emit, attributes) = (self.emit, pointer.shape.attributes);
        let application = Some(MemoryRegion::Application);
        let (base, region, is_readonly) = match pointer.storage {
            Storage::StackSlot(slot) | Storage::Payload(slot) => {
                (Scalar::StackAddress(slot), None, false)
            }
            Storage::Table(data) => (emit.data_address(data), Some(MemoryRegion::Globals), true),
            Storage::Incoming(intrinsic) => (emit.input(intrinsic, None, &[]), None, false),
            Storage::ShaderRecord => (
                emit.input(Intrinsic::LocalPtr, None, &[]),
                Some(MemoryRegion::LocalArguments),
                true,
            ),
            // Only the whole pipeline shows whether a storage buffer is constant.
            Storage::Descriptor(binding) => (
                self.descriptor_field(Intrinsic::DescriptorAddress, binding),
                application,
                attributes.is_uniform && !attributes.is_aliased && !attributes.is_coherent,
            ),
            Storage::Shared { address, .. } => (
                address.unwrap_or_else(|| emit.input(Intrinsic::SharedPtr, None, &[])),
                Some(MemoryRegion::Shared),
                false,
            ),
            // Another pointer to the same memory need not be decorated alike.
            Storage::Address(address) => (address, application, false),
            _ => return Err(invalid("the pointer's storage class does not allow this")),
        };
        let Dynamic::Scaled { index, scale, .. } = pointer.dynamic else {
            return Ok(emit.access(base, region, is_readonly));
        };
        // An earlier element may have been out of bounds, and so is no anchor for this one.
        let offset = match (pointer.storage, is_accessed && !self.is_checked(pointer)) {
            (Storage::Address(_), true) => emit.accessed_signed_offset(base, index, scale),
            (Storage::Address(_), false) => emit.signed_offset(index, scale),
            (_, true) => emit.accessed_offset(index, scale),
            (_, false) => emit.byte_offset(index, scale),
        };
        Ok(emit.access(emit.iadd(base, offset), region, is_readonly))
    }

    pub(super) fn leaf_access(
        &mut self,
        pointer: Pointer,
        mut access: FlaggedAddress,
        leaf: Leaf,
    ) -> (FlaggedAddress, u32) {
        let offset = pointer.offset.wrapping_add(leaf.offset);
        match pointer.storage {
            // A record need only hold what is read, and an index may stay short of its array's end.
            Storage::ShaderRecord => {
                let end = offset.saturating_add(leaf.type_in_memory().bytes());
                if matches!(pointer.dynamic, Dynamic::None) && end <= RECORD_BYTES {
                    self.local_bytes = self.local_bytes.max(end);
                }
            }
            Storage::Descriptor(_) | Storage::Address(_) => access.is_coherent = leaf.is_coherent,
            _ => {}
        }
        (access, offset)
    }

    fn push_constant(&mut self, pointer: Pointer, leaf: Leaf) -> Result<Scalar> {
        let (emit, ty, end) = (self.emit, leaf.type_in_memory(), end(pointer, leaf));
        Limit::PUSH_BYTES.check(end as usize)?;
        let offset = pointer.offset.saturating_add(leaf.offset);
        let (first, within) = (offset / 4, Scalar::u32(offset % 4));
        let whole: Type = if ty.bytes() < 4 { I32 } else { ty };
        let (value, byte) = match pointer.dynamic {
            Dynamic::Scaled { index, scale, .. } => {
                let (dword, byte) = if scale % 4 == 0 {
                    (emit.imul(index, Scalar::u32(scale / 4)), within)
                } else {
                    let bytes = emit.iadd(emit.imul(index, Scalar::u32(scale)), within);
                    (emit.ushr(bytes, Scalar::u32(2)), emit.and(bytes, Scalar::u32(3)))
                };
                let args = [Scalar::u32(first), Scalar::u32(end.div_ceil(4) - first), dword];
                (emit.apply_as(Intrinsic::RuntimeElement, Some(whole), &args), byte)
            }
            _ => (emit.input(Intrinsic::RuntimeValue, Some(whole), &[first]), within),
        };
        Ok(if whole == ty { value } else { emit.field(value, emit.shl(byte, Scalar::u32(3)), ty) })
    }

    /// Whether values of the type are descriptors themselves, or arrays of them.
    pub(super) fn is_handle(&self, ty: TypeRef) -> bool {
        matches!(
            self.types.innermost(ty),
            Kind::Image(_) | Kind::Sampler | Kind::SampledImage(_) | Kind::AccelerationStructure
        )
    }

    fn read_handles(&mut self, binding: Binding, ty: TypeRef) -> Result<()> {
        let fields: &[Intrinsic] = match self.types[ty].kind {
            Kind::Image(_) => &[Intrinsic::DescriptorImage],
            Kind::Sampler => &[Intrinsic::DescriptorSampler],
            Kind::SampledImage(_) => &[Intrinsic::DescriptorImage, Intrinsic::DescriptorSampler],
            Kind::AccelerationStructure => &[Intrinsic::DescriptorAddress],
            _ => {
                let Elements { shape, count, .. } = self.types.elements(ty.into(), Layout::Flat)?;
                let count = count.unwrap_or(0);
                let first = self.emit.imul(binding.index, Scalar::u32(count));
                return (0..count).try_for_each(|element| {
                    let index = self.emit.iadd(first, Scalar::u32(element));
                    self.read_handles(Binding { index, ..binding }, shape.ty)
                });
            }
        };
        for &field in fields {
            self.values.scalars.push(self.descriptor_field(field, binding));
        }
        Ok(())
    }
}

fn copied_query() -> Error {
    invalid("a ray query cannot be loaded, stored or copied")
        .with_help("pass a pointer to the query, as `inout` does")
}

/// One of the places that a pointer with choices may point to.
fn alternative(pointer: Pointer, offset: u32) -> Pointer {
    let mut chosen = pointer;
    (chosen.offset, chosen.dynamic) = (pointer.offset + offset, Dynamic::None);
    chosen
}

/// The offset after the last byte that an access to the leaf may touch.
fn end(pointer: Pointer, leaf: Leaf) -> u32 {
    let reach = if let Dynamic::Scaled { reach, .. } = pointer.dynamic { reach } else { 0 };
    let parts = [pointer.offset, leaf.offset, reach, leaf.type_in_memory().bytes()];
    parts.into_iter().fold(0, u32::saturating_add)
}

fn with_operands(mut pointer: Pointer, operands: Option<u32>) -> Pointer {
    let coherent = MemoryAccess::VOLATILE
        | MemoryAccess::MAKE_POINTER_AVAILABLE
        | MemoryAccess::MAKE_POINTER_VISIBLE
        | MemoryAccess::NON_PRIVATE_POINTER;
    pointer.shape.attributes.is_coherent |=
        operands.is_some_and(|mask| mask & coherent.bits() != 0);
    pointer
}
