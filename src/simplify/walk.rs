//! The walk that copies a function's instructions into a new layout, simplified.
//!
//! Appending to a fresh layout costs less than editing the old one, and merges blocks for free.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::types::I8;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode};

use super::branch::Branches;
use super::dead_code;
use super::memory::Memory;
use super::parameters::{Copies, find_copies};
use super::values::Values;
use crate::analysis::{BlockOrder, KnownBits, Position};
use crate::ir::{
    Effect, Intrinsics, Returns, reachable_blocks, remove_unreachable, take_instructions,
};

/// Simplifies a function, and removes its dead code. Says whether the graph changed in a way that
/// another walk may gain from.
pub(super) fn rebuild(
    function: &mut Function,
    order: &BlockOrder,
    intrinsics: &Intrinsics,
) -> bool {
    let copies =
        if order.loops().is_empty() { Copies::new() } else { find_copies(function, order) };
    let input = take_instructions(function);
    let mut branches = Branches::new(copies, function.dfg.num_blocks());
    let mut values = Values::new(function, order, intrinsics);
    let mut memory = Memory::new();
    let mut skipped = SecondaryMap::<Position, bool>::new();

    for position in order.positions() {
        let block = order.block(position);
        // An irreducible loop may yet be entered further on.
        let may_be_reached = || !order.is_reducible() && order.is_header(position);
        let is_dominator_walked = !skipped[order.dominator(position)];
        if position != Position::ENTRY
            && !(branches.reach(block) || may_be_reached() && is_dominator_walked)
        {
            skipped[position] = true;
            continue;
        }
        if order.is_header(position) {
            memory.forget_all();
        }
        branches.enter(&mut values, position);
        let terminator = input.last_inst(block);
        for inst in input.block_insts(block) {
            values.start(inst);
            if terminator == Some(inst) {
                branches.leave(&mut values, inst);
            } else {
                visit(&mut values, &mut memory, inst);
            }
        }
    }

    let kept = values.kept;
    for block in input.blocks() {
        if function.layout.first_inst(block).is_none() {
            function.layout.remove_block(block);
        }
    }
    let emptied_a_block = dead_code::remove(function, &kept, &branches.incoming);
    if !order.is_reducible() {
        remove_unreachable(function, &reachable_blocks(function));
    }
    branches.removed_an_edge || emptied_a_block
}

fn visit(values: &mut Values, memory: &mut Memory, inst: Inst) {
    let dfg = values.dfg();
    let effect = match dfg.insts[inst] {
        InstructionData::Load { .. } | InstructionData::Store { .. } => {
            return memory.visit(values, inst);
        }
        InstructionData::Unary { opcode: Opcode::Isplit, arg } => {
            let results = [0, 1].map(|index| dfg.inst_results(inst)[index]);
            let halves = values.halves(arg, dfg.value_type(results[0]));
            return results.into_iter().zip(halves).for_each(|(old, new)| values.replace(old, new));
        }
        InstructionData::CondTrap { opcode, arg, .. } => match values.bits[arg].as_constant() {
            Some(test) if (test == 0) != (opcode == Opcode::Trapz) => return,
            _ => Effect::Acts,
        },
        InstructionData::IntAddTrap { .. } => Effect::Acts,
        InstructionData::Call { func_ref, .. } => {
            values.intrinsics.get(func_ref).map_or(Effect::Barrier, |called| called.effect())
        }
        InstructionData::LoadNoOffset { opcode: Opcode::AtomicLoad, .. }
        | InstructionData::StoreNoOffset { .. }
        | InstructionData::AtomicRmw { .. }
        | InstructionData::AtomicCas { .. }
        | InstructionData::NullAry { opcode: Opcode::Fence } => Effect::Barrier,
        // Divisions and conversions never trap.
        _ => match *dfg.inst_results(inst) {
            [result] => return values.number(inst, result),
            _ => Effect::Pure,
        },
    };

    let intrinsic = values.intrinsics.called_by(dfg, inst);
    // The intrinsics that return an i8 return 0 or 1.
    let is_test = intrinsic.is_some_and(|it| it.returns() == Returns::Fixed(&[I8]));
    values.assume_results(inst, if is_test { KnownBits::within(1) } else { KnownBits::UNKNOWN });
    match (effect, intrinsic) {
        (Effect::Pure, Some(intrinsic)) => values.number_call(inst, intrinsic),
        (Effect::Pure | Effect::Reads, _) => values.keep_if_used(inst),
        (Effect::Acts, _) => values.keep(inst),
        (Effect::Barrier, _) => {
            memory.forget_all();
            values.keep(inst);
        }
    }
}
