//! Pointers to texels, and the atomics that use them.

use cranelift_codegen::ir::types::{F32, I32, I64};
use spirv::Op;

use super::Options;
use crate::spirv::emit::{Scalar, Scalars};
use crate::spirv::faults::{invalid, unsupported};
use crate::spirv::translate::Translator;
use crate::spirv::translate::atomics::{ACQUIRES, RELEASES};
use crate::spirv::translate::values::Meaning;
use crate::spirv::words::Instruction;
use crate::{ImageAtomicOp, Intrinsic, Result};

/// A texel is a handle, the number of coordinates, and three coordinates.
const TEXEL_SCALARS: usize = 5;

impl Translator<'_> {
    pub(super) fn texel_pointer(&mut self, inst: Instruction) -> Result<()> {
        let (pointer, coordinates) = match inst.op {
            Op::ImageTexelPointer => (self.pointer(inst.argument(0)?)?, inst.argument(1)?),
            _ => {
                let ty = self.ty(inst.argument(0)?)?;
                (self.pointer_to(inst.argument(1)?, ty)?, inst.argument(2)?)
            }
        };
        let image = self.image_of(pointer.shape.ty)?;
        let start = self.values.scalars.len();
        self.read_at(pointer)?;
        let handle =
            *self.values.scalars.get(start).ok_or_else(|| invalid("the image has no handle"))?;
        let texel = self.texel_of((image, handle), coordinates, &Options::default())?;
        let first = self.values.scalars.len() as u32;
        self.values.scalars.extend(texel);
        self.bind(inst.result()?, Meaning::Texel(first))
    }

    /// Translates the instruction if it is an atomic on a texel.
    pub(super) fn image_atomic(&mut self, inst: Instruction) -> Result<bool> {
        let is_atomic = (Op::AtomicLoad as u32..=Op::AtomicXor as u32).contains(&(inst.op as u32))
            || matches!(inst.op, Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT);
        if !is_atomic {
            return Ok(false);
        }
        // Only a store has no result type and no result before its pointer.
        let start = if inst.op == Op::AtomicStore { 0 } else { 2 };
        let Some(Meaning::Texel(first)) = self.known(inst.id(start)?) else { return Ok(false) };
        let mut texel =
            Scalars::from_slice(&self.values.scalars[first as usize..][..TEXEL_SCALARS]);
        let (scope, semantics) = (inst.id(start + 1)?, inst.id(start + 2)?);
        self.order(scope, semantics, RELEASES)?;
        match inst.op {
            Op::AtomicLoad => {
                self.look_up(inst, Intrinsic::CoherentImageLoad, &texel)?;
            }
            Op::AtomicStore => {
                texel.extend(self.channels(inst.id(3)?)?);
                self.emit.call(Intrinsic::CoherentImageStore, &texel);
            }
            _ => {
                let old = self.update_texel(inst, texel)?;
                self.define(inst, [old])?;
            }
        }
        self.order(scope, semantics, ACQUIRES).map(|()| true)
    }

    /// Returns the old value.
    fn update_texel(&mut self, inst: Instruction, mut args: Scalars) -> Result<Scalar> {
        use ImageAtomicOp::*;
        let (emit, lane) = (self.emit, self.result_lane(inst)?);
        let atomic = match lane {
            I32 | F32 => Intrinsic::ImageAtomic,
            I64 => Intrinsic::ImageAtomic64,
            _ => return Err(unsupported(format_args!("{inst} on texels of {lane}"))),
        };
        if let (Op::AtomicFMinEXT | Op::AtomicFMaxEXT, F32) = (inst.op, lane) {
            args.insert(1, Scalar::u32(CompareExchange as u32));
            return self.retry(inst, Scalar::u32(0), |old, new| {
                args.extend([new, old]);
                emit.call(atomic, &args)[0]
            });
        }
        let mut operand = |index| self.scalar(inst.argument(index)?);
        let one = Scalar::int(lane.as_int(), 1);
        let (op, value) = match inst.op {
            Op::AtomicFAddEXT => {
                args.push(operand(3)?);
                return Ok(emit.call(Intrinsic::ImageAtomicFadd, &args)[0]);
            }
            Op::AtomicIIncrement => (Add, one),
            Op::AtomicIDecrement => (Subtract, one),
            Op::AtomicCompareExchange | Op::AtomicCompareExchangeWeak => {
                (CompareExchange, operand(4)?)
            }
            Op::AtomicExchange => (Exchange, operand(3)?),
            Op::AtomicIAdd => (Add, operand(3)?),
            Op::AtomicISub => (Subtract, operand(3)?),
            Op::AtomicSMin => (SignedMin, operand(3)?),
            Op::AtomicUMin => (UnsignedMin, operand(3)?),
            Op::AtomicSMax => (SignedMax, operand(3)?),
            Op::AtomicUMax => (UnsignedMax, operand(3)?),
            Op::AtomicAnd => (And, operand(3)?),
            Op::AtomicOr => (Or, operand(3)?),
            Op::AtomicXor => (Xor, operand(3)?),
            _ => return Err(unsupported(format_args!("{inst} on an image"))),
        };
        let expected = if op == CompareExchange { operand(5)? } else { one.like(0) };
        args.insert(1, Scalar::u32(op as u32));
        args.extend([emit.bits_of(value), expected]);
        Ok(emit.bitcast(emit.call(atomic, &args)[0], lane))
    }
}
