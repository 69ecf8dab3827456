//! Untyped pointers, which point to whatever type the instruction that uses them names.

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use spirv::{Op, StorageClass};

use super::Translator;
use super::pointers::{Dynamic, Pointer, Storage};
use super::types::{Kind, Layout, Shape, TypeRef};
use crate::Result;
use crate::spirv::emit::Scalar;
use crate::spirv::faults::unsupported;
use crate::spirv::words::{Id, Instruction};

/// Vulkan 1.4's least `maxPushConstantsSize`, which bounds a copy of unknown size from them.
const PUSH_BYTES: u32 = 256;

/// Vulkan allows them only where memory has an explicit layout, and to descriptors and texels.
pub(super) fn pointer_type(class: StorageClass, stride: Option<u32>) -> Result<Kind> {
    use StorageClass::*;
    match class {
        StorageBuffer
        | PhysicalStorageBuffer
        | Uniform
        | PushConstant
        | ShaderRecordBufferKHR
        | UniformConstant
        | Image
        | Workgroup => Ok(Kind::UntypedPointer { class, stride }),
        _ => Err(unsupported(format_args!("an untyped pointer to the {class:?} storage class"))),
    }
}

impl Translator<'_> {
    /// The same place, taken as another type.
    pub(super) fn retyped(&self, mut pointer: Pointer, ty: TypeRef) -> Pointer {
        if pointer.shape.ty != ty {
            pointer.shape = Shape { ty, attributes: pointer.shape.attributes.without_layout() };
        }
        // Only an array of descriptors has no stride.
        pointer.is_outermost &= matches!(self.types[ty].kind, Kind::Array { stride: None, .. });
        pointer
    }

    /// A pointer that, if it is untyped, is taken to point to `ty`.
    #[inline]
    pub(super) fn pointer_to(&mut self, id: Id, ty: TypeRef) -> Result<Pointer> {
        let pointer = self.pointer(id)?;
        Ok(if pointer.is_untyped { self.retyped(pointer, ty) } else { pointer })
    }

    /// What an access chain or an array length starts from, and the number of the next argument.
    #[inline]
    pub(super) fn base_pointer(&mut self, inst: Instruction) -> Result<(Id, Pointer, usize)> {
        let first = inst.argument(0)?;
        let untyped = Op::UntypedAccessChainKHR as u32..=Op::UntypedArrayLengthKHR as u32;
        if !untyped.contains(&(inst.op as u32)) {
            return Ok((first, self.pointer(first)?, 1));
        }
        let (ty, base) = (self.ty(first)?, inst.argument(1)?);
        let pointer = with_explicit_layout(self.pointer(base)?)?;
        Ok((base, self.retyped(pointer, ty), 2))
    }

    /// `OpCopyMemorySized`, as a loop over the widest integers that are sure to be aligned.
    pub(super) fn copy_bytes(&mut self, to: Pointer, from: Pointer, size: Scalar) -> Result<()> {
        let (emit, size) = (self.emit, self.emit.zero_extend(size, I32));
        let known_size = size.bits().map(|bytes| bytes as u32);
        let low_bits = known_size.unwrap_or(1) | unaligned_bits(to) | unaligned_bits(from) | 4;
        let stride = 1 << low_bits.trailing_zeros();
        let lane = Type::int_with_byte_size(stride as u16).expect("1, 2 or 4 bytes");
        let element = self.types.add_leaf(Kind::Int, lane);
        let reach = known_size.unwrap_or(PUSH_BYTES.saturating_sub(from.offset));
        let count = Some((reach / stride).max(1));
        let kind = Kind::Array { element, count, stride: Some(stride) };
        let array = self.types.add_sequence(kind, element, count)?;

        let (zero, elements) = (Scalar::u32(0), emit.ushr(size, Scalar::u32(stride.ilog2())));
        let (header, body) = (emit.create_block(&[zero])?, emit.create_block(&[])?);
        let done = emit.create_block(&[])?;
        emit.jump((header, &[zero]))?;
        let index = emit.enter_loop(header)[0];
        emit.branch(emit.icmp(IntCC::UnsignedLessThan, index, elements), (body, &[]), (done, &[]))?;
        emit.enter(body);
        let mut ends = [with_explicit_layout(to)?, with_explicit_layout(from)?];
        for end in &mut ends {
            *end = self.retyped(*end, array);
            self.step(end, index)?;
        }
        let value = self.read_scalars(ends[1])?;
        self.write(ends[0], &value)?;
        emit.jump((header, &[emit.iadd(index, Scalar::u32(1))]))?;
        emit.close_loop();
        emit.enter(done);
        Ok(())
    }
}

fn with_explicit_layout(pointer: Pointer) -> Result<Pointer> {
    match pointer.storage.layout() {
        Layout::Explicit => Ok(pointer),
        _ => Err(unsupported("taking a variable without an explicit layout as another type")),
    }
}

/// The lowest bit of the result is the lowest that the pointer's address may have.
fn unaligned_bits(pointer: Pointer) -> u32 {
    let scale = if let Dynamic::Scaled { scale, .. } = pointer.dynamic { scale } else { 0 };
    let is_anywhere =
        matches!(pointer.storage, Storage::Address(_) | Storage::Shared { address: Some(_), .. });
    u32::from(is_anywhere) | pointer.offset | scale
}
