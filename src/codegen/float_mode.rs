//! The bits of `cr0.0` that say how floats are rounded, and whether denormals are kept.

use super::mir::{MInst, Operand};
use crate::ir::FloatMode;
use crate::isa::{AluOp, Exec, Reg};

/// For `df`, `f` and `hf`.
pub(super) const KEEP_DENORMALS: u32 = 0x4C0;
const TOWARD_ZERO: u32 = 0x30;

fn control_bits(mode: FloatMode) -> u32 {
    let rounding = if mode.rounds_toward_zero { TOWARD_ZERO } else { 0 };
    rounding | if mode.flushes_denormals { 0 } else { KEEP_DENORMALS }
}

/// The instructions that take a thread from one mode to another.
pub(super) fn switch(from: FloatMode, to: FloatMode) -> impl Iterator<Item = MInst> {
    let (from, to, control) = (control_bits(from), control_bits(to), Operand::fixed(Reg::Control));
    let change =
        |op, bits| MInst::alu(op, Exec::SCALAR, control, [control, Operand::immediate(bits)]);
    let (cleared, set) = (from & !to, to & !from);
    let clear = (cleared != 0).then(|| change(AluOp::And, !cleared));
    clear.into_iter().chain((set != 0).then(|| change(AluOp::Or, set)))
}
