//! Moves the constant part of an address into the access, so that neighbours share a base.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Inst, InstructionData, Opcode, Value};

use super::values::Values;
use crate::analysis::Position;
use crate::ir::bit_mask;

/// How far into an address's expression to look.
const MAX_DEPTH: u32 = 5;

/// Remembers how the last address split, since neighbouring accesses tend to share it.
#[derive(Default)]
pub(super) struct Addresses {
    last: Option<(Position, Value)>,
    parts: Option<(Value, u64)>,
}

impl Addresses {
    /// Rewrites a load or store to the shortest base that it can have.
    pub(super) fn fold_offset(&mut self, values: &mut Values, inst: Inst) {
        let mut data = values.dfg().insts[inst];
        let (InstructionData::Load { arg: base, offset, .. }
        | InstructionData::Store { args: [_, base], offset, .. }) = &mut data
        else {
            return;
        };
        let address = Some((values.source, *base));
        if std::mem::replace(&mut self.last, address) != address {
            self.parts = split(values, *base, MAX_DEPTH);
        }
        if let Some((rest, constant)) = self.parts
            && let Some(sum) = offset.try_add_i64(constant.cast_signed())
        {
            (*base, *offset) = (rest, sum);
            values.function.dfg.insts[inst] = data;
        }
    }
}

/// A value and a constant that add up to `value`. In a type narrower than an address the sum does
/// not wrap, so it can be extended term by term.
fn split(values: &mut Values, value: Value, depth: u32) -> Option<(Value, u64)> {
    let depth = depth.checked_sub(1)?;
    let ty = values.dfg().value_type(value);
    let never_wraps = |values: &Values, a: Value, b: u64, bound: fn(u64, u64) -> Option<u64>| {
        ty == I64 || bound(values.bits[a].possible(), b).is_some_and(|it| it <= bit_mask(ty))
    };
    match values.dfg().insts[values.dfg().value_def(value).inst()?] {
        InstructionData::StackAddr { opcode, stack_slot, offset } if i32::from(offset) != 0 => {
            let start = InstructionData::StackAddr { opcode, stack_slot, offset: 0.into() };
            Some((values.build(ty, start), i64::from(offset).cast_unsigned()))
        }
        InstructionData::Unary { opcode: opcode @ Opcode::Uextend, arg } => {
            let (arg, constant) = split(values, arg, depth)?;
            Some((values.build(ty, InstructionData::Unary { opcode, arg }), constant))
        }
        InstructionData::Binary { opcode: Opcode::Iadd, args: [a, b] }
            if never_wraps(values, a, values.bits[b].possible(), u64::checked_add) =>
        {
            let left = split(values, a, depth);
            let (a, first) = left.unwrap_or((a, 0));
            if let Some(second) = values.bits[b].as_constant() {
                return Some((a, first.wrapping_add(second)));
            }
            let (b, second) = split(values, b, depth).or(left.map(|_| (b, 0)))?;
            Some((values.binary(Opcode::Iadd, a, b), first.wrapping_add(second)))
        }
        InstructionData::Binary {
            opcode: opcode @ (Opcode::Imul | Opcode::Ishl),
            args: [a, b],
        } => {
            let factor = match values.bits[b].as_constant()? {
                by if opcode == Opcode::Ishl => 1 << (by % u64::from(ty.bits())),
                factor => factor,
            };
            if !never_wraps(values, a, factor, u64::checked_mul) {
                return None;
            }
            let (a, constant) = split(values, a, depth)?;
            Some((values.binary(opcode, a, b), constant.wrapping_mul(factor)))
        }
        _ => None,
    }
}
