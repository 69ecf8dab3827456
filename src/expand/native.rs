//! The native instructions: the instructions that the selector takes.

use cranelift_codegen::ir::types::{F16, F32, I32, I64};
use cranelift_codegen::ir::{AtomicRmwOp, DataFlowGraph, Function, Inst, Opcode, types};

use super::subgroup;
use crate::Target;
use crate::ir::{Intrinsics, has_vectors, instructions, is_big_endian, unsigned_constant};

/// Which kinds of instruction a function has. Most functions turn out to need no expansion.
pub(super) struct InstructionMix {
    pub is_native: bool,
    pub has_atomics: bool,
    pub has_stack_addresses: bool,
}

impl InstructionMix {
    pub(super) fn of(function: &Function, intrinsics: &Intrinsics, target: Target) -> Self {
        let mut mix = Self { is_native: true, has_atomics: false, has_stack_addresses: false };
        let (dfg, has_vectors) = (&function.dfg, has_vectors(&function.dfg));
        for inst in instructions(function) {
            let opcode = dfg.insts[inst].opcode();
            mix.is_native &=
                !has_vectors && takes_any_scalar(opcode) || contains(dfg, inst, target);
            mix.is_native &=
                intrinsics.called_by(dfg, inst).is_none_or(|it| subgroup::is_native(dfg, inst, it));
            mix.has_atomics |= is_atomic(opcode);
            mix.has_stack_addresses |= opcode == Opcode::StackAddr;
        }
        mix
    }
}

pub(super) fn is_atomic(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, AtomicLoad | AtomicStore | AtomicRmw | AtomicCas)
}

#[inline]
fn takes_any_scalar(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(
        opcode,
        Iconst
            | F16const
            | F32const
            | F64const
            | Icmp
            | Fcmp
            | Select
            | Uextend
            | Sextend
            | Ireduce
            | Fadd
            | Fsub
            | Fmul
            | Fma
            | Fneg
            | Fabs
            | StackAddr
            | Call
            | Fence
            | Jump
            | Brif
            | Return
            | Trap
            | Trapz
            | Trapnz
    )
}

/// Whether the selector takes an instruction. No instruction that makes a vector is native, so an
/// instruction that only reads a vector needs no check: the vector's definition fails it.
pub(super) fn contains(dfg: &DataFlowGraph, inst: Inst, target: Target) -> bool {
    use Opcode::*;
    let data = &dfg.insts[inst];
    let ty = dfg.inst_results(inst).first().map_or(types::INVALID, |&it| dfg.value_type(it));
    let operand = |index: usize| dfg.value_type(dfg.inst_args(inst)[index]);
    let is_little_endian = || !data.memflags_data(dfg).is_some_and(is_big_endian);
    match data.opcode() {
        _ if ty.is_vector() => false,
        opcode if takes_any_scalar(opcode) => true,
        Band | Bor | Bxor => ty.is_int(),
        Iadd | Isub | Imul | Bnot => ty == I32 || ty == I64,
        Ishl | Ushr | Sshr if ty == I64 => {
            target.description().has_64_bit_types
                || unsigned_constant(dfg, dfg.inst_args(inst)[1]).is_some()
        }
        Ishl | Ushr | Sshr | Ineg | Iabs | Umulhi | Smulhi | Smin | Smax | Umin | Umax
        | Bitselect | Rotl | Rotr | Clz | Bitrev | Popcnt | Isplit => ty == I32,
        FcvtToSintSat | FcvtToUintSat => ty == I32 && operand(0) != F16,
        Fpromote | Fdemote => ty == F32 || operand(0) == F32,
        Iconcat => ty == I64,
        Floor | Ceil | Trunc | Nearest | Fcopysign => ty == F32,
        FcvtFromSint | FcvtFromUint => ty != F16 && operand(0).bits() <= 32,
        Bitcast => !operand(0).is_vector(),
        Load | AtomicLoad | AtomicStore => is_little_endian(),
        Store => is_little_endian() && !operand(0).is_vector(),
        AtomicCas | AtomicRmw => {
            is_little_endian() && ty.bits() >= 32 && data.atomic_rmw_op() != Some(AtomicRmwOp::Nand)
        }
        _ => false,
    }
}
