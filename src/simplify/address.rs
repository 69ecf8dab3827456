//! Moves the constant part of an address into the access, so that neighbours share a base.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Inst, InstructionData, Opcode, Value};

use super::gvn::Gvn;
use crate::analysis::Position;
use crate::ir::bit_mask;

/// How far into an address's expression to look. `base + extend((index + 1) * stride)` takes four
/// levels. Doubling it changes the code of no benchmark pipeline.
const MAX_DEPTH: u32 = 5;

/// Remembers how the last address split, since neighbouring accesses tend to share it.
#[derive(Default)]
pub(super) struct Addresses {
    /// The last address, with the block that it was split in.
    last: Option<(Position, Value)>,
    /// Its shorter base and its constant.
    parts: Option<(Value, u64)>,
}

impl Addresses {
    /// Rewrites a load or store to the shortest base that it can have.
    pub(super) fn fold_offset(&mut self, gvn: &mut Gvn, inst: Inst) {
        let mut data = gvn.dfg().insts[inst];
        let (InstructionData::Load { arg: base, offset, .. }
        | InstructionData::Store { args: [_, base], offset, .. }) = &mut data
        else {
            return;
        };
        let address = Some((gvn.source, *base));
        if std::mem::replace(&mut self.last, address) != address {
            self.parts = split(gvn, *base, MAX_DEPTH);
        }
        if let Some((rest, constant)) = self.parts
            && let Some(sum) = offset.try_add_i64(constant.cast_signed())
        {
            (*base, *offset) = (rest, sum);
            gvn.function.dfg.insts[inst] = data;
        }
    }
}

/// A value and a constant that add up to `value`. In a type narrower than an address the sum does
/// not wrap, so it can be extended term by term.
fn split(gvn: &mut Gvn, value: Value, depth: u32) -> Option<(Value, u64)> {
    let depth = depth.checked_sub(1)?;
    let ty = gvn.dfg().value_type(value);
    let never_wraps = |gvn: &Gvn, a: Value, b: u64, bound: fn(u64, u64) -> Option<u64>| {
        ty == I64 || bound(gvn.bits[a].possible(), b).is_some_and(|it| it <= bit_mask(ty))
    };
    match gvn.dfg().insts[gvn.dfg().value_def(value).inst()?] {
        InstructionData::StackAddr { opcode, stack_slot, offset } if i32::from(offset) != 0 => {
            let start = InstructionData::StackAddr { opcode, stack_slot, offset: 0.into() };
            Some((gvn.build(ty, start), i64::from(offset).cast_unsigned()))
        }
        InstructionData::Unary { opcode: opcode @ Opcode::Uextend, arg } => {
            let (arg, constant) = split(gvn, arg, depth)?;
            Some((gvn.build(ty, InstructionData::Unary { opcode, arg }), constant))
        }
        InstructionData::Binary { opcode: Opcode::Iadd, args: [a, b] }
            if never_wraps(gvn, a, gvn.bits[b].possible(), u64::checked_add) =>
        {
            let left = split(gvn, a, depth);
            let (a, first) = left.unwrap_or((a, 0));
            if let Some(second) = gvn.bits[b].as_constant() {
                return Some((a, first.wrapping_add(second)));
            }
            let (b, second) = split(gvn, b, depth).or(left.map(|_| (b, 0)))?;
            Some((gvn.binary(Opcode::Iadd, a, b), first.wrapping_add(second)))
        }
        InstructionData::Binary {
            opcode: opcode @ (Opcode::Imul | Opcode::Ishl),
            args: [a, b],
        } => {
            let factor = match gvn.bits[b].as_constant()? {
                by if opcode == Opcode::Ishl => 1 << (by % u64::from(ty.bits())),
                factor => factor,
            };
            if !never_wraps(gvn, a, factor, u64::checked_mul) {
                return None;
            }
            let (a, constant) = split(gvn, a, depth)?;
            Some((gvn.binary(opcode, a, b), constant.wrapping_mul(factor)))
        }
        _ => None,
    }
}
