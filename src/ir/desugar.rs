//! Replaces the instructions that hide control flow, or that mean nothing on a GPU.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, InstructionData, Opcode, types};

/// Afterwards only `trap`, `trapz` and `trapnz` trap, and only `return` returns.
pub(super) fn desugar(function: &mut Function) {
    let mut cursor = FuncCursor::new(function);
    while cursor.next_block().is_some() {
        while let Some(inst) = cursor.next_inst() {
            match cursor.func.dfg.insts[inst] {
                InstructionData::Call { opcode: Opcode::ReturnCall, .. } => {
                    split_tail_call(cursor.func, inst);
                }
                InstructionData::IntAddTrap { args: [a, b], code, .. } => {
                    let sum = cursor.func.replace(inst).iadd(a, b);
                    cursor.set_srcloc(cursor.func.srcloc(inst));
                    cursor.goto_after_inst(inst);
                    let carry = cursor.ins().icmp(IntCC::UnsignedLessThan, sum, a);
                    let trap = cursor.ins().trapnz(carry, code);
                    cursor.goto_inst(trap);
                }
                InstructionData::Ternary {
                    opcode: Opcode::SelectSpectreGuard,
                    args: [c, a, b],
                } => {
                    cursor.func.replace(inst).select(c, a, b);
                }
                InstructionData::NullAry {
                    opcode: Opcode::Nop | Opcode::Debugtrap | Opcode::SequencePoint,
                } => {
                    cursor.remove_inst_and_step_back();
                }
                _ => {}
            }
        }
    }
}

/// Turns a `return_call` into a `call` and a `return`. Leaves any other terminator alone.
pub(super) fn split_tail_call(function: &mut Function, terminator: Inst) {
    if let InstructionData::Call { opcode, .. } = &mut function.dfg.insts[terminator] {
        *opcode = Opcode::Call;
        function.dfg.make_inst_results(terminator, types::INVALID);
        let results = function.dfg.inst_results(terminator).to_vec();
        let location = function.srcloc(terminator);
        let cursor = FuncCursor::new(function).with_srcloc(location);
        cursor.after_inst(terminator).ins().return_(&results);
    }
}
