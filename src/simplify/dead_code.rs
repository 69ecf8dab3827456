//! Removes the instructions, parameters and blocks that nothing needs.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{
    DataFlowGraph, Function, Inst, InstructionData, Opcode, Value, ValueDef,
};

use super::flow::incoming_edges;
use super::parameters::{self, Sources};
use crate::ir::{Effect, Intrinsics, reachable_blocks, remove_unreachable};

/// Marks what the side effects need, and sweeps the rest. Says whether that left some block with
/// only a jump.
pub(super) fn remove(function: &mut Function, intrinsics: &Intrinsics) -> bool {
    let blocks = reachable_blocks(function);
    remove_unreachable(function, &blocks);
    let incoming = incoming_edges(function, &blocks);
    let (dfg, layout) = (&mut function.stencil.dfg, &mut function.stencil.layout);

    let sources = Sources::of(dfg, &blocks, &incoming);
    let mut live = vec![false; dfg.num_values()];
    let mut work = Vec::new();
    let mut mark = |work: &mut Vec<Value>, values: &[Value]| {
        for &value in values {
            if !std::mem::replace(&mut live[value.index()], true) {
                work.push(value);
            }
        }
    };
    let mut optional = Vec::with_capacity(dfg.num_insts());
    for inst in blocks.iter().flat_map(|&block| layout.block_insts(block)) {
        match effect(dfg, intrinsics, inst) {
            Effect::Pure | Effect::Reads => optional.push(inst),
            Effect::Acts | Effect::Barrier => mark(&mut work, dfg.inst_args(inst)),
        }
    }
    while let Some(value) = work.pop() {
        match dfg.value_def(value) {
            ValueDef::Param(block, position) => mark(&mut work, sources.get(block, position)),
            definition => mark(&mut work, dfg.inst_args(definition.unwrap_inst())),
        }
    }

    let mut emptied = false;
    for inst in optional {
        if !dfg.inst_results(inst).iter().any(|&result| live[result.index()]) {
            let is_first = layout.prev_inst(inst).is_none();
            let next = layout.next_inst(inst);
            emptied |= is_first && next.is_some_and(|it| dfg.insts[it].opcode() == Opcode::Jump);
            layout.remove_inst(inst);
        }
    }
    for &block in &blocks[1..] {
        parameters::retain(dfg, block, &incoming[block], |parameter| live[parameter.index()]);
    }
    emptied
}

/// What any instruction does, in the terms of the intrinsic table. Loads, divisions and
/// conversions never trap.
pub(super) fn effect(dfg: &DataFlowGraph, intrinsics: &Intrinsics, inst: Inst) -> Effect {
    match dfg.insts[inst] {
        InstructionData::Call { func_ref, .. } => {
            intrinsics.get(func_ref).map_or(Effect::Barrier, |intrinsic| intrinsic.effect())
        }
        InstructionData::Load { .. } => Effect::Reads,
        InstructionData::Binary { .. } | InstructionData::Unary { .. } => Effect::Pure,
        InstructionData::CondTrap { .. } | InstructionData::IntAddTrap { .. } => Effect::Acts,
        data => match data.opcode() {
            opcode if opcode.is_terminator() => Effect::Acts,
            opcode if opcode.can_load() || opcode.can_store() || opcode == Opcode::Fence => {
                Effect::Barrier
            }
            _ => Effect::Pure,
        },
    }
}
