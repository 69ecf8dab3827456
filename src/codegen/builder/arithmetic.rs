//! Integer arithmetic that takes more than one instruction, or that may take none.

use super::Builder;
use crate::codegen::mir::{Class, Layout, MInst, Operand, Pair};
use crate::isa::{AluOp, Condition, DataType, Modifier, Reg};

impl Builder<'_> {
    /// A 32-bit sum.
    pub fn add(&mut self, a: Operand, b: Operand) -> Operand {
        let [a, b] = [a, b].map(signed);
        match (a.constant(), b.constant()) {
            (Some(a), Some(b)) => Operand::immediate(a.wrapping_add(b)),
            (Some(0), _) if is_plain_dword(b) => b,
            (_, Some(0)) if is_plain_dword(a) => a,
            _ => self.alu(AluOp::Add, DataType::D, [a, b]),
        }
    }

    /// `addend + a × word`
    pub fn multiply_add(&mut self, addend: Operand, a: Operand, word: Operand) -> Operand {
        self.alu(AluOp::Mad, DataType::D, [signed(addend), signed(a), word])
    }

    /// The low half of a product of dwords.
    pub fn multiply(&mut self, a: Operand, b: Operand) -> Operand {
        let (a, b) = if a.constant().is_some() { (b, a) } else { (a, b) };
        match signed(b).as_word() {
            Some(word) if word.constant() == Some(0) => Operand::ZERO,
            Some(word) => self.alu(AluOp::Mul, DataType::D, [signed(a), word]),
            None if self.config.description().has_macl => {
                self.accumulate(AluOp::Macl, false, signed(a), signed(b))
            }
            None => self.accumulate(AluOp::Mach, false, signed(a), signed(b)),
        }
    }

    /// The high half of a product of dwords, which are signed or not as their types are.
    pub fn multiply_high(&mut self, a: Operand, b: Operand) -> Operand {
        let (a, b) = if a.constant().is_some() { (b, a) } else { (a, b) };
        if b.constant() == Some(0) {
            return Operand::ZERO;
        }
        self.accumulate(AluOp::Mach, !self.config.description().has_macl, a, b)
    }

    fn accumulate(
        &mut self,
        op: AluOp,
        writes_accumulator: bool,
        a: Operand,
        b: Operand,
    ) -> Operand {
        let a = self.in_register(a);
        let [a, b] = [a, b].map(|x| if x.is_uniform() { x } else { self.with_pitch(x, 4) });
        let uniform = a.is_uniform() && b.is_uniform();
        let (exec, stride) = (self.exec(uniform), u8::from(!uniform));
        // The destination's place in its GRF picks the accumulator's channels, so it starts one.
        let class =
            if uniform { Class::Tuple { rows: 1, layout: Layout::Scalars } } else { Class::Vector };
        let dst = self.register(class).with_stride(stride).view(a.ty);
        let accumulator = Operand::fixed(Reg::Accumulator(0)).with_stride(stride).view(a.ty);
        self.push(MInst::alu(AluOp::Mul, exec, accumulator, [a, b.view(DataType::Uw)]));
        self.push(MInst { writes_accumulator, ..MInst::alu(op, exec, dst, [a, b]) });
        dst
    }

    /// A 64-bit sum in dwords. It finds the carry by comparing, because `addc` and the accumulator
    /// could not write the halves straight into an address payload.
    pub fn add_halves(&mut self, a: Pair, b: Pair) -> Pair {
        let low = self.add(a.low, b.low);
        if a.low == Operand::ZERO || b.low == Operand::ZERO {
            return Pair::new(low, self.add(a.high, b.high));
        }
        let carry_mask = match (a.low.constant(), b.low.constant()) {
            // This need not wait for the sum.
            (None, Some(addend)) => self.below(Operand::immediate(!addend), a.low),
            _ => self.below(low.view(DataType::Ud), b.low),
        };
        Pair::new(low, self.add_carry(a.high, b.high, carry_mask))
    }

    /// `a + b`, plus 1 where the mask is all ones.
    pub fn add_carry(&mut self, a: Operand, b: Operand, carry_mask: Operand) -> Operand {
        let sum = self.add(a, b);
        self.add(sum, signed(carry_mask).negated())
    }

    /// All ones where `a < b`.
    pub fn below(&mut self, a: Operand, b: Operand) -> Operand {
        let compare =
            self.defining(AluOp::Cmp, DataType::Ud, [a, b]).setting(Condition::Lt, self.flag());
        self.define(compare)
    }

    /// The minimum for `lt`, the maximum for `ge`.
    pub fn extreme(&mut self, condition: Condition, a: Operand, b: Operand) -> Operand {
        let select = self.defining(AluOp::Sel, a.ty, [a, b]);
        self.define(MInst { condition: Some(condition), ..select })
    }
}

/// A dword as type `d`, whose forms compact best. Words keep their type, and so their extension.
fn signed(operand: Operand) -> Operand {
    if operand.ty.bytes() == 4 { operand.view(DataType::D) } else { operand }
}

fn is_plain_dword(operand: Operand) -> bool {
    operand.ty.bytes() == 4 && operand.modifier == Modifier::None
}
