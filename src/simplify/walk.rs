//! The walk that copies a function's instructions into a new layout, simplified.
//!
//! Appending to a fresh layout costs less than editing the old one, and merges blocks for free.

use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::types::I8;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Layout, Opcode};

use super::branch::Branches;
use super::dead_code::effect;
use super::flow::{Flow, Reentry};
use super::memory::Memory;
use super::parameters::{Copies, find_copies};
use super::values::Values;
use crate::ir::{Effect, Intrinsics, Returns};

/// Simplifies a function. Says whether it took an edge out of the graph.
pub(super) fn rebuild(function: &mut Function, flow: &Flow, intrinsics: &Intrinsics) -> bool {
    let copies = if flow.has_loops() { find_copies(function, &flow.order) } else { Copies::new() };
    let input = std::mem::replace(&mut function.layout, Layout::new());
    for block in input.blocks() {
        function.layout.append_block(block);
        if input.is_cold(block) {
            function.layout.set_cold(block);
        }
    }
    let size = function.dfg.num_insts();
    let mut values = Values::new(function, flow, intrinsics, size);
    let mut branches = Branches::new(copies);
    let mut memory = Memory::default();
    let mut reached = EntitySet::<Block>::new();

    for &block in &flow.order {
        // An irreducible loop may yet be entered further on.
        let is_reached = flow.dominators.idom(block).is_none_or(|dominator| {
            branches.reach(block)
                || flow.reentry[block] == Reentry::Irreducible && reached.contains(dominator)
        });
        if !is_reached {
            continue;
        }
        reached.insert(block);
        if flow.is_header(block) {
            memory.forget_all();
        }
        branches.enter(&mut values, block);
        let terminator = input.last_inst(block);
        for inst in input.block_insts(block) {
            values.update_operands(inst);
            values.location = values.function.srclocs[inst];
            if terminator == Some(inst) {
                branches.leave(&mut values, inst);
            } else {
                visit(&mut values, &mut memory, inst);
            }
        }
    }

    for block in input.blocks() {
        if function.layout.first_inst(block).is_none() {
            function.layout.remove_block(block);
        }
    }
    branches.removed_an_edge
}

fn visit(values: &mut Values, memory: &mut Memory, inst: Inst) {
    let dfg = values.dfg();
    let effect = effect(dfg, values.intrinsics, inst);
    match dfg.insts[inst] {
        InstructionData::Load { .. } | InstructionData::Store { .. } => {
            return memory.visit(values, inst);
        }
        InstructionData::Unary { opcode: Opcode::Isplit, arg } => {
            let results = [0, 1].map(|index| dfg.inst_results(inst)[index]);
            let halves = values.halves(arg, dfg.value_type(results[0]));
            return results.into_iter().zip(halves).for_each(|(old, new)| values.replace(old, new));
        }
        InstructionData::CondTrap { opcode, arg, .. }
            if values
                .bits
                .constant(arg)
                .is_some_and(|it| (it == 0) != (opcode == Opcode::Trapz)) =>
        {
            return;
        }
        InstructionData::Call { .. } => {}
        _ if effect == Effect::Pure && dfg.inst_results(inst).len() == 1 => {
            values.number(inst);
            return;
        }
        _ => {}
    }

    let intrinsic = values.intrinsics.called_by(dfg, inst);
    // The intrinsics that return an i8 return 0 or 1.
    let is_test = intrinsic.is_some_and(|it| it.returns() == Returns::Fixed(&[I8]));
    for index in 0..dfg.inst_results(inst).len() {
        values.bound(values.dfg().inst_results(inst)[index], if is_test { 1 } else { u64::MAX });
    }
    match (effect, intrinsic) {
        (Effect::Pure, Some(intrinsic)) => return values.number_call(inst, intrinsic),
        (Effect::Barrier, _) => memory.forget_all(),
        _ => {}
    }
    values.keep(inst);
}
