//! Which bits of an integer are known to be zero, and which to be one.
//!
//! This is a lattice and its transfer functions, not a pass. The simplifier, the analysis of memory
//! regions and the path facts of ray queries each apply them during a walk that they make anyway.
//! The selector asks about few values, so it calls [`upper_bound`], which looks back on demand.

use std::ops::{BitAnd, BitOr, BitXor};

use cranelift_codegen::ir::{DataFlowGraph, InstructionData, Opcode, Type, Value};

use crate::ir::{bit_mask, sign_extend, unsigned_constant};

/// How many instructions [`upper_bound`] looks through: enough for a mask and a change of width.
const QUERY_DEPTH: u32 = 2;

/// What is known of 64 bits. A narrower value counts as zero-extended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct KnownBits {
    zeros: u64,
    ones: u64,
}

impl KnownBits {
    pub(crate) const UNKNOWN: Self = Self { zeros: 0, ones: 0 };

    pub(crate) fn constant(bits: u64) -> Self {
        Self { zeros: !bits, ones: bits }
    }

    /// A value with no bit set outside `mask`.
    pub(crate) fn within(mask: u64) -> Self {
        Self { zeros: !mask, ones: 0 }
    }

    /// A multiple of 2 to the power `trailing_zeros`.
    pub(crate) fn aligned(trailing_zeros: u32) -> Self {
        Self::within(u64::MAX.unbounded_shl(trailing_zeros))
    }

    /// A value up to `bound`, or any value if computing the bound overflowed.
    fn at_most(bound: Option<u64>) -> Self {
        Self::within(bound.map_or(u64::MAX, |it| u64::MAX.unbounded_shr(it.leading_zeros())))
    }

    pub(crate) fn as_constant(self) -> Option<u64> {
        (self.zeros == !self.ones).then_some(self.ones)
    }

    /// The bits that can be set. Read as an unsigned number, they are an upper bound.
    pub(crate) fn possible(self) -> u64 {
        !self.zeros
    }

    pub(crate) fn is_nonzero(self) -> bool {
        self.ones != 0
    }

    /// The least number of trailing zeros that the value has.
    pub(crate) fn trailing_zeros(self) -> u32 {
        self.zeros.trailing_ones()
    }

    /// What is known of a value that may be either of two.
    pub(crate) fn join(self, other: Self) -> Self {
        Self { zeros: self.zeros & other.zeros, ones: self.ones & other.ones }
    }

    pub(crate) fn truncate(self, ty: Type) -> Self {
        self & Self::constant(bit_mask(ty))
    }

    pub(crate) fn wrapping_add(self, other: Self) -> Self {
        let (a, b) = (self.possible(), other.possible());
        match self.as_constant().zip(other.as_constant()) {
            Some(_) => Self::constant(a.wrapping_add(b)),
            // Nothing carries.
            None if a & b == 0 => self | other,
            None => Self::at_most(a.checked_add(b)) & Self::aligned((a | b).trailing_zeros()),
        }
    }

    pub(crate) fn wrapping_neg(self) -> Self {
        self.wrapping_mul(Self::constant(u64::MAX))
    }

    fn wrapping_mul(self, other: Self) -> Self {
        match (self.as_constant(), other.as_constant()) {
            (Some(a), Some(b)) => Self::constant(a.wrapping_mul(b)),
            (_, Some(factor)) if factor.is_power_of_two() => self.shift_left(factor.ilog2()),
            (Some(factor), _) if factor.is_power_of_two() => other.shift_left(factor.ilog2()),
            _ => {
                Self::at_most(self.possible().checked_mul(other.possible()))
                    & Self::aligned(self.trailing_zeros() + other.trailing_zeros())
            }
        }
    }

    fn shift_left(self, by: u32) -> Self {
        Self { zeros: !(self.possible() << by), ones: self.ones << by }
    }

    fn shift_right(self, by: u32) -> Self {
        Self { zeros: !(self.possible() >> by), ones: self.ones >> by }
    }

    /// What is known of an instruction's result, which has the scalar integer type `ty`.
    /// `known` says what is known of an operand, and is asked only about those that matter.
    #[inline]
    pub(crate) fn of_result(
        dfg: &DataFlowGraph,
        ty: Type,
        data: &InstructionData,
        known: impl Fn(Value) -> Self,
    ) -> Self {
        use Opcode::*;
        let of = |value| known(value).truncate(ty);
        let shift = |amount| Some(known(amount).as_constant()? as u32 % ty.bits());
        let bits = match *data {
            InstructionData::UnaryImm { imm, .. } => Self::constant(imm.bits().cast_unsigned()),
            InstructionData::IntCompare { .. } | InstructionData::FloatCompare { .. } => {
                Self::within(1)
            }
            InstructionData::Unary { opcode, arg } => match opcode {
                Ireduce => known(arg),
                Uextend => known(arg).truncate(dfg.value_type(arg)),
                Sextend => {
                    let Self { zeros, ones } = known(arg);
                    let extend = |bits| sign_extend(dfg.value_type(arg), bits).cast_unsigned();
                    Self { zeros: extend(zeros), ones: extend(ones) }
                }
                Clz | Ctz | Popcnt => Self::at_most(Some(ty.bits().into())),
                _ => Self::UNKNOWN,
            },
            InstructionData::Binary { opcode, args: [a, b] } => match opcode {
                Band => of(a) & of(b),
                Bor => of(a) | of(b),
                Bxor => of(a) ^ of(b),
                Umax | Smax | Smin => of(a).join(of(b)),
                Umin => Self::at_most(Some(of(a).possible().min(of(b).possible()))),
                Iadd => of(a).wrapping_add(of(b)),
                Isub => of(a).wrapping_add(of(b).wrapping_neg()),
                Imul => of(a).wrapping_mul(of(b)),
                Ishl => match shift(b) {
                    Some(by) => of(a).shift_left(by),
                    None => Self::aligned(of(a).trailing_zeros()),
                },
                Ushr => shift(b).map_or(Self::UNKNOWN, |by| of(a).shift_right(by)),
                Sshr => shift(b).map_or(Self::UNKNOWN, |by| {
                    Self::aligned(of(a).trailing_zeros().saturating_sub(by))
                }),
                _ => Self::UNKNOWN,
            },
            InstructionData::Ternary { opcode: Select, args: [_, a, b] } => of(a).join(of(b)),
            _ => Self::UNKNOWN,
        };
        bits.truncate(ty)
    }
}

/// A number that a scalar cannot exceed, read as unsigned.
///
/// Known bits round a bound up to a power of two. That is too coarse for an index that was clamped
/// to an array, so a `umin` with a constant, and a constant added to that, are bounded exactly.
pub(crate) fn upper_bound(dfg: &DataFlowGraph, value: Value) -> u64 {
    let with_constant = |wanted, value| match dfg.insts[dfg.value_def(value).inst()?] {
        InstructionData::Binary { opcode, args: [a, b] } if opcode == wanted => {
            Some((a, unsigned_constant(dfg, b)?))
        }
        _ => None,
    };
    let bound = |value| match with_constant(Opcode::Umin, value) {
        Some((_, limit)) => limit,
        None => look_back(dfg, value, QUERY_DEPTH).possible(),
    };
    match with_constant(Opcode::Iadd, value) {
        Some((term, step)) => bound(term).saturating_add(step).min(bit_mask(dfg.value_type(value))),
        None => bound(value),
    }
}

fn look_back(dfg: &DataFlowGraph, value: Value, depth: u32) -> KnownBits {
    let ty = dfg.value_type(value);
    match dfg.value_def(value).inst().map(|inst| &dfg.insts[inst]) {
        Some(data) if ty.is_int() && (depth > 0 || data.opcode() == Opcode::Iconst) => {
            KnownBits::of_result(dfg, ty, data, |operand| look_back(dfg, operand, depth - 1))
        }
        _ => KnownBits::UNKNOWN.truncate(ty),
    }
}

impl BitAnd for KnownBits {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self { zeros: self.zeros | other.zeros, ones: self.ones & other.ones }
    }
}

impl BitOr for KnownBits {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { zeros: self.zeros & other.zeros, ones: self.ones | other.ones }
    }
}

impl BitXor for KnownBits {
    type Output = Self;

    fn bitxor(self, other: Self) -> Self {
        Self {
            zeros: self.zeros & other.zeros | self.ones & other.ones,
            ones: self.zeros & other.ones | self.ones & other.zeros,
        }
    }
}

#[cfg(test)]
mod tests {
    use cranelift_codegen::ir::types::{I8, I16, I32, I64};

    use super::*;
    use crate::ir::fold;

    /// A number, and some true facts about it.
    fn sample(random: &mut fastrand::Rng, ty: Type) -> (u64, KnownBits) {
        let mut sparse = || (random.u64(..) >> random.u32(..64)) << random.u32(..8);
        let (bits, hidden) = (sparse() & bit_mask(ty), sparse());
        let (bits, hidden) = match random.u8(..5) {
            0 => (!bits & bit_mask(ty), hidden),
            1 => (bits, 0),
            2 => (1 << random.u32(..ty.bits()), 0),
            _ => (bits, hidden),
        };
        (bits, KnownBits { zeros: !bits & !hidden, ones: bits & !hidden })
    }

    #[test]
    fn a_clamped_index_has_an_exact_bound_unless_it_can_wrap() {
        let text = "function %f(i32) {
            block0(v0: i32):
                v1 = iconst.i32 5
                v2 = umin v0, v1
                v3 = iadd v2, v1
                v4 = iconst.i32 -2
                v5 = iadd v2, v4
                v6 = band v0, v1
                v7 = ireduce.i8 v6
                return
            }";
        let dfg = &cranelift_reader::parse_functions(text).unwrap()[0].dfg;
        let bounds = [0, 2, 3, 5, 7].map(|number| upper_bound(dfg, Value::from_u32(number)));
        assert_eq!(bounds, [0xffff_ffff, 5, 10, 0xffff_ffff, 5]);
    }

    #[test]
    fn what_is_known_of_a_result_is_true() {
        use Opcode::*;
        let mut random = fastrand::Rng::with_seed(1);
        let mut dfg = DataFlowGraph::new();
        let block = dfg.make_block();
        let types = [I8, I16, I32, I64];
        let operands = types.map(|ty| [(); 2].map(|()| dfg.append_block_param(block, ty)));
        for _ in 0..5000 {
            let (args, other) = (operands[random.usize(..4)], types[random.usize(..4)]);
            let ty = dfg.value_type(args[0]);
            let samples = args.map(|_| sample(&mut random, ty));
            let of = |value| samples[usize::from(value == args[1])];
            let check = |ty, data| {
                let result = fold::evaluate(&dfg, ty, &data, |it| Some(of(it).0)).unwrap();
                let known = KnownBits::of_result(&dfg, ty, &data, |it| of(it).1);
                assert_eq!(known.join(KnownBits::constant(result)), known, "{data:?} {samples:x?}");
            };
            for opcode in [Band, Bor, Bxor, Umin, Umax, Smin, Smax, Iadd, Isub, Imul, Ishl, Ushr] {
                check(ty, InstructionData::Binary { opcode, args });
            }
            for opcode in [Clz, Ctz, Popcnt] {
                check(ty, InstructionData::Unary { opcode, arg: args[0] });
            }
            let resizes: &[_] =
                if other.bits() > ty.bits() { &[Uextend, Sextend] } else { &[Ireduce] };
            for &opcode in resizes {
                check(other, InstructionData::Unary { opcode, arg: args[0] });
            }
        }
    }
}
