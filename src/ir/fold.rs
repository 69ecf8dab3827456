//! Constant folding, for the simplifier and the SPIR-V front end.
//!
//! No result depends on the host. IEEE 754 fixes the basic operations, the elementary functions
//! come from the `libm` crate, and a result that is a NaN is not folded, since its bits vary.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee16, Ieee32, Ieee64};
use cranelift_codegen::ir::types::{F16, F32, F64};
use cranelift_codegen::ir::{DataFlowGraph, InstructionData, Opcode, Type, Value};

use super::{bit_mask, half, sign_extend};

/// The digits of a float type, less the leading 1.
pub(crate) fn fraction_bits(ty: Type) -> u32 {
    match ty {
        F16 => half::FRACTION_BITS,
        F32 => f32::MANTISSA_DIGITS - 1,
        _ => f64::MANTISSA_DIGITS - 1,
    }
}

/// The bits of the quiet NaN that has neither a sign nor a payload.
#[cfg(feature = "spirv")]
pub(crate) fn quiet_nan(ty: Type) -> u64 {
    bit_mask(ty) >> 1 & u64::MAX << (fraction_bits(ty) - 1)
}

/// The instruction that makes a scalar with these bits.
pub(crate) fn constant_instruction(ty: Type, bits: u64) -> InstructionData {
    match ty {
        F16 => InstructionData::UnaryIeee16 {
            opcode: Opcode::F16const,
            imm: Ieee16::with_bits(bits as u16),
        },
        F32 => InstructionData::UnaryIeee32 {
            opcode: Opcode::F32const,
            imm: Ieee32::with_bits(bits as u32),
        },
        F64 => {
            InstructionData::UnaryIeee64 { opcode: Opcode::F64const, imm: Ieee64::with_bits(bits) }
        }
        _ => InstructionData::UnaryImm {
            opcode: Opcode::Iconst,
            imm: (bits & bit_mask(ty)).cast_signed().into(),
        },
    }
}

/// The bits of the scalar that an instruction makes, if it is a constant.
pub(crate) fn constant_bits(data: &InstructionData) -> Option<u64> {
    match *data {
        InstructionData::UnaryImm { imm, .. } => Some(imm.bits().cast_unsigned()),
        InstructionData::UnaryIeee16 { imm, .. } => Some(imm.bits().into()),
        InstructionData::UnaryIeee32 { imm, .. } => Some(imm.bits().into()),
        InstructionData::UnaryIeee64 { imm, .. } => Some(imm.bits()),
        _ => None,
    }
}

/// The bits of the result, of type `ty`, if `known` gives those of all the operands.
pub(crate) fn evaluate(
    dfg: &DataFlowGraph,
    ty: Type,
    data: &InstructionData,
    known: impl Fn(Value) -> Option<u64>,
) -> Option<u64> {
    let scalar = |value| Some(Number { bits: known(value)?, ty: dfg.value_type(value) });
    let bits = match *data {
        _ if ty.is_vector() => return None,
        InstructionData::Unary { opcode, arg } => unary(opcode, ty, scalar(arg)?)?,
        InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, arg, .. } => known(arg)?,
        InstructionData::Binary { opcode, args: [a, b] } => binary(opcode, scalar(a)?, scalar(b)?)?,
        InstructionData::Ternary { opcode: Opcode::Fma, args: [a, b, c] } => {
            let (a, b, c) = (scalar(a)?.float(), scalar(b)?.float(), scalar(c)?.float());
            let single = (a as f32).mul_add(b as f32, c as f32);
            float(ty, if ty == F32 { single.into() } else { a.mul_add(b, c) })?
        }
        InstructionData::IntCompare { cond, args: [a, b], .. } => {
            compare_integers(cond, scalar(a)?, scalar(b)?).into()
        }
        InstructionData::FloatCompare { cond, args: [a, b], .. } => {
            compare_floats(cond, scalar(a)?.float(), scalar(b)?.float()).into()
        }
        _ => return None,
    };
    Some(bits & bit_mask(ty))
}

/// A scalar constant, zero-extended.
#[derive(Clone, Copy)]
pub(crate) struct Number {
    pub ty: Type,
    pub bits: u64,
}

impl Number {
    fn signed(self) -> i64 {
        sign_extend(self.ty, self.bits)
    }

    pub(crate) fn float(self) -> f64 {
        match self.ty {
            F16 => half::decode(self.bits as u16),
            F32 => f32::from_bits(self.bits as u32).into(),
            _ => f64::from_bits(self.bits),
        }
    }

    fn sign_bit(self) -> u64 {
        1 << (self.ty.bits() - 1)
    }
}

/// Rounding twice does no harm to the basic operations, since f64 has more than twice the digits
/// of f32. `None` for a NaN.
pub(crate) fn float(ty: Type, value: f64) -> Option<u64> {
    (!value.is_nan()).then(|| match ty {
        F16 => half::encode(value).into(),
        F32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    })
}

/// The result has the type `ty`, and may have bits above it.
pub(crate) fn unary(opcode: Opcode, ty: Type, a: Number) -> Option<u64> {
    use Opcode::*;
    let unused = 64 - ty.bits();
    Some(match opcode {
        Uextend | Ireduce => a.bits,
        Sextend => a.signed().cast_unsigned(),
        Ineg => a.bits.wrapping_neg(),
        Iabs => a.signed().unsigned_abs(),
        Bnot => !a.bits,
        Clz => (a.bits.leading_zeros() - unused).into(),
        Ctz => a.bits.trailing_zeros().min(ty.bits()).into(),
        Popcnt => a.bits.count_ones().into(),
        Bitrev => a.bits.reverse_bits() >> unused,
        Fneg => a.bits ^ a.sign_bit(),
        Fabs => a.bits & !a.sign_bit(),
        Sqrt => float(ty, a.float().sqrt())?,
        Floor => float(ty, a.float().floor())?,
        Ceil => float(ty, a.float().ceil())?,
        Trunc => float(ty, a.float().trunc())?,
        Nearest => float(ty, a.float().round_ties_even())?,
        Fpromote | Fdemote => float(ty, a.float())?,
        FcvtFromSint if ty == F32 => (a.signed() as f32).to_bits().into(),
        FcvtFromUint if ty == F32 => (a.bits as f32).to_bits().into(),
        FcvtFromSint => float(ty, a.signed() as f64)?,
        FcvtFromUint => float(ty, a.bits as f64)?,
        FcvtToUint | FcvtToUintSat => (a.float() as u64).min(bit_mask(ty)),
        FcvtToSint | FcvtToSintSat => {
            (a.float() as i64).clamp(i64::MIN >> unused, i64::MAX >> unused).cast_unsigned()
        }
        _ => return None,
    })
}

/// The result may have bits above its type.
pub(crate) fn binary(opcode: Opcode, a: Number, b: Number) -> Option<u64> {
    use Opcode::*;
    let width = a.ty.bits();
    let shift = b.bits as u32 % width;
    let rotate_left = |by: u32| a.bits << by | a.bits.unbounded_shr(width - by);
    Some(match opcode {
        Iadd => a.bits.wrapping_add(b.bits),
        Isub => a.bits.wrapping_sub(b.bits),
        Imul => a.bits.wrapping_mul(b.bits),
        Umulhi => ((u128::from(a.bits) * u128::from(b.bits)) >> width) as u64,
        Smulhi => ((i128::from(a.signed()) * i128::from(b.signed())) >> width) as u64,
        Udiv | Sdiv if b.bits == 0 => u64::MAX,
        Urem | Srem if b.bits == 0 => a.bits,
        Udiv => a.bits / b.bits,
        Urem => a.bits % b.bits,
        Sdiv => a.signed().wrapping_div(b.signed()).cast_unsigned(),
        Srem => a.signed().wrapping_rem(b.signed()).cast_unsigned(),
        Umin => a.bits.min(b.bits),
        Umax => a.bits.max(b.bits),
        Smin => a.signed().min(b.signed()).cast_unsigned(),
        Smax => a.signed().max(b.signed()).cast_unsigned(),
        Band => a.bits & b.bits,
        Bor => a.bits | b.bits,
        Bxor => a.bits ^ b.bits,
        Ishl => a.bits << shift,
        Ushr => a.bits >> shift,
        Sshr => (a.signed() >> shift).cast_unsigned(),
        Rotl => rotate_left(shift),
        Rotr => rotate_left((width - shift) % width),
        Iconcat => a.bits | b.bits << width,
        Fadd => float(a.ty, a.float() + b.float())?,
        Fsub => float(a.ty, a.float() - b.float())?,
        Fmul => float(a.ty, a.float() * b.float())?,
        Fdiv => float(a.ty, a.float() / b.float())?,
        _ => return None,
    })
}

/// The result of an arithmetic intrinsic, in the type of its operands. An approximate one gets the
/// rounded true value, which the hardware may miss, so only a front end that allows both asks.
#[cfg(feature = "spirv")]
pub(crate) fn intrinsic(intrinsic: super::Intrinsic, operands: &[Number]) -> Option<u64> {
    use super::Intrinsic::*;
    // As `f64::min`, which leaves open whether -0 is less than 0.
    let lesser = |a: f64, b: f64| {
        if a == b && a.is_sign_negative() || a < b || b.is_nan() { a } else { b }
    };
    let (first, last) = (operands.first()?, operands.last()?);
    let (x, y) = (first.float(), last.float());
    let result = match intrinsic {
        ApproxRecip => x.recip(),
        ApproxSqrt => x.sqrt(),
        ApproxRsqrt => x.sqrt().recip(),
        ApproxExp2 => libm::exp2(x),
        ApproxLog2 => libm::log2(x),
        ApproxSin => libm::sin(x),
        ApproxCos => libm::cos(x),
        Fract => x - x.floor(),
        MinNum | MinNumF16 => lesser(x, y),
        MaxNum | MaxNumF16 => -lesser(-x, -y),
        _ => unreachable!("`{}` has no rule for folding", intrinsic.name()),
    };
    float(first.ty, result)
}

pub(crate) fn compare_integers(condition: IntCC, a: Number, b: Number) -> bool {
    use IntCC::*;
    let is_unsigned = condition.unsigned() == condition;
    let order = if is_unsigned { a.bits.cmp(&b.bits) } else { a.signed().cmp(&b.signed()) };
    match condition {
        Equal => order.is_eq(),
        NotEqual => order.is_ne(),
        SignedLessThan | UnsignedLessThan => order.is_lt(),
        SignedLessThanOrEqual | UnsignedLessThanOrEqual => order.is_le(),
        SignedGreaterThan | UnsignedGreaterThan => order.is_gt(),
        SignedGreaterThanOrEqual | UnsignedGreaterThanOrEqual => order.is_ge(),
    }
}

fn compare_floats(condition: FloatCC, a: f64, b: f64) -> bool {
    use FloatCC::*;
    let unordered = a.is_nan() || b.is_nan();
    match condition {
        Ordered => !unordered,
        Unordered => unordered,
        Equal => a == b,
        NotEqual => a != b,
        OrderedNotEqual => !unordered && a != b,
        UnorderedOrEqual => unordered || a == b,
        LessThan => a < b,
        LessThanOrEqual => a <= b,
        GreaterThan => a > b,
        GreaterThanOrEqual => a >= b,
        UnorderedOrLessThan => unordered || a < b,
        UnorderedOrLessThanOrEqual => unordered || a <= b,
        UnorderedOrGreaterThan => unordered || a > b,
        UnorderedOrGreaterThanOrEqual => unordered || a >= b,
    }
}

#[cfg(all(test, feature = "spirv"))]
mod tests {
    use super::*;
    use crate::Intrinsic;

    #[test]
    fn intrinsics_fold_to_the_rounded_true_value_and_never_to_a_nan() {
        let fold = |called, operands: &[f32]| {
            let number = |x: &f32| Number { ty: F32, bits: x.to_bits().into() };
            intrinsic(called, &Vec::from_iter(operands.iter().map(number)))
        };
        for (called, x, bits) in [
            (Intrinsic::ApproxSin, 1.0_f32, 0x3f57_6aa4),
            (Intrinsic::ApproxSin, 1048576.0_f32, 0x3ea9_3666),
            (Intrinsic::ApproxCos, 1.0_f32, 0x3f0a_5140),
            (Intrinsic::ApproxExp2, 0.5_f32, 0x3fb5_04f3),
            (Intrinsic::ApproxLog2, 10.0_f32, 0x4054_9a78),
            (Intrinsic::ApproxRsqrt, 4.0_f32, 0x3f00_0000),
            (Intrinsic::Fract, -0.25_f32, 0x3f40_0000),
        ] {
            assert_eq!(fold(called, &[x]), Some(bits), "{called:?} of {x}");
        }
        assert_eq!(fold(Intrinsic::ApproxLog2, &[-1.0]), None);
        assert_eq!(fold(Intrinsic::MinNum, &[0.0, -0.0]), Some(0x8000_0000));
        assert_eq!(fold(Intrinsic::MaxNum, &[f32::NAN, -0.0]), Some(0x8000_0000));
    }
}
