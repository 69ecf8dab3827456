//! What is known of each value's bits.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{InstructionData, Opcode, Type, Value};

use crate::ir::bit_mask;
use crate::ir::fold::constant_bits;

#[derive(Clone, Copy)]
struct Bits {
    /// No other bit is ever set.
    possible: u64,
    /// All the possible bits are always set.
    is_constant: bool,
}

/// Facts about scalars, gathered as the walk defines them.
pub(super) struct KnownBits(SecondaryMap<Value, Bits>);

impl KnownBits {
    pub(super) fn new(values: usize) -> Self {
        let mut map = SecondaryMap::with_default(Bits { possible: u64::MAX, is_constant: false });
        // Rules add a few.
        map.resize(values * 9 / 8);
        Self(map)
    }

    /// The bits of an integer or float constant.
    pub(super) fn constant(&self, value: Value) -> Option<u64> {
        let bits = self.0[value];
        bits.is_constant.then_some(bits.possible)
    }

    /// The bits that can be set. It is also an upper bound.
    pub(super) fn possible(&self, value: Value) -> u64 {
        self.0[value].possible
    }

    /// Notes the bits that a value can have, if it is an integer.
    pub(super) fn bound(&mut self, value: Value, ty: Type, possible: u64) {
        if ty.is_int() {
            self.0[value].possible = possible & bit_mask(ty);
        }
    }

    /// Learns what it can from the instruction that defines `value`.
    pub(super) fn define(&mut self, value: Value, ty: Type, data: &InstructionData) {
        if let Some(possible) = constant_bits(data) {
            self.0[value] = Bits { possible, is_constant: true };
        } else if ty.is_int() {
            self.bound(value, ty, self.derive(ty, data).unwrap_or(u64::MAX));
        }
    }

    fn derive(&self, ty: Type, data: &InstructionData) -> Option<u64> {
        use Opcode::*;
        let possible = |value| self.possible(value) & bit_mask(ty);
        // The multiples of 2^zeros up to the bound, if there is one.
        let multiples = |bound: Option<u64>, zeros: u32| {
            let below = bound.map_or(u64::MAX, |it| u64::MAX.unbounded_shr(it.leading_zeros()));
            below & u64::MAX.unbounded_shl(zeros)
        };
        Some(match *data {
            InstructionData::IntCompare { .. } | InstructionData::FloatCompare { .. } => 1,
            InstructionData::Unary { opcode: Uextend | Ireduce, arg } => possible(arg),
            InstructionData::Unary { opcode: Clz | Ctz | Popcnt, .. } => (2 * ty.bits() - 1).into(),
            InstructionData::Ternary { opcode: Select, args: [_, a, b] } => {
                possible(a) | possible(b)
            }
            InstructionData::Binary { opcode, args: [left, right] } => {
                let (a, b) = (possible(left), possible(right));
                let shift = || Some(self.constant(right)? % u64::from(ty.bits()));
                match opcode {
                    Band => a & b,
                    Bor | Bxor | Umax | Smax | Smin => a | b,
                    Umin => multiples(Some(a.min(b)), 0),
                    Iadd if a & b == 0 => a | b,
                    Iadd => multiples(a.checked_add(b), (a | b).trailing_zeros()),
                    Imul => multiples(a.checked_mul(b), a.trailing_zeros() + b.trailing_zeros()),
                    Ishl => a << shift()?,
                    Ushr => a >> shift()?,
                    _ => return None,
                }
            }
            _ => return None,
        })
    }
}
