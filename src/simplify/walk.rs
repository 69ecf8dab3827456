//! The walk that copies a function's instructions into a new layout, simplified.
//!
//! Appending to a fresh layout costs less than editing the old one, and merges blocks for free.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::types::I8;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Layout, Opcode};

use super::branch::Branches;
use super::gvn::Gvn;
use super::load_forwarding::LoadForwarding;
use super::parameters::{Copies, find_copies};
use super::{Simplifier, dce};
use crate::analysis::{BlockOrder, KnownBits, Position};
use crate::ir::{
    Effect, Intrinsics, Returns, reachable_blocks, remove_unreachable, take_instructions,
};

/// Simplifies a function, and removes its dead code. Says whether the graph changed in a way that
/// another walk may gain from.
pub(super) fn rebuild(
    Simplifier { tables, layout }: &mut Simplifier,
    function: &mut Function,
    order: &BlockOrder,
    intrinsics: &Intrinsics,
) -> bool {
    let copies =
        if order.loops().is_empty() { Copies::new() } else { find_copies(function, order) };
    let input = take_instructions(function, layout.take().unwrap_or_else(Layout::new));
    let mut branches = Branches::new(copies, function.dfg.num_blocks());
    let mut gvn = Gvn::new(function, order, intrinsics, std::mem::take(tables));
    let mut memory = LoadForwarding::new();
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
        branches.enter(&mut gvn, position);
        let terminator = input.last_inst(block);
        for inst in input.block_insts(block) {
            gvn.start(inst);
            if terminator == Some(inst) {
                branches.leave(&mut gvn, inst);
            } else {
                visit(&mut gvn, &mut memory, inst);
            }
        }
    }

    *tables = gvn.into_tables();
    for block in input.blocks() {
        if function.layout.first_inst(block).is_none() {
            function.layout.remove_block(block);
        }
    }
    let emptied_a_block = dce::remove(function, &mut tables.kept, &branches.incoming);
    *layout = Some(input);
    if !order.is_reducible() {
        remove_unreachable(function, &reachable_blocks(function));
    }
    branches.removed_an_edge || emptied_a_block
}

fn visit(gvn: &mut Gvn, memory: &mut LoadForwarding, inst: Inst) {
    let dfg = gvn.dfg();
    let effect = match dfg.insts[inst] {
        InstructionData::Load { .. } | InstructionData::Store { .. } => {
            return memory.visit(gvn, inst);
        }
        InstructionData::Unary { opcode: Opcode::Isplit, arg } => {
            let results = [0, 1].map(|index| dfg.inst_results(inst)[index]);
            let halves = gvn.halves(arg, dfg.value_type(results[0]));
            return results.into_iter().zip(halves).for_each(|(old, new)| gvn.replace(old, new));
        }
        InstructionData::CondTrap { opcode, arg, .. } => match gvn.bits[arg].as_constant() {
            Some(test) if (test == 0) != (opcode == Opcode::Trapz) => return,
            _ => Effect::Acts,
        },
        InstructionData::IntAddTrap { .. } => Effect::Acts,
        InstructionData::Call { func_ref, .. } => {
            gvn.intrinsics.get(func_ref).map_or(Effect::Barrier, |called| called.effect())
        }
        InstructionData::LoadNoOffset { opcode: Opcode::AtomicLoad, .. }
        | InstructionData::StoreNoOffset { .. }
        | InstructionData::AtomicRmw { .. }
        | InstructionData::AtomicCas { .. }
        | InstructionData::NullAry { opcode: Opcode::Fence } => Effect::Barrier,
        // Divisions and conversions never trap.
        _ => match *dfg.inst_results(inst) {
            [result] => return gvn.number(inst, result),
            _ => Effect::Pure,
        },
    };

    let intrinsic = gvn.intrinsics.called_by(dfg, inst);
    // The intrinsics that return an i8 return 0 or 1.
    let is_test = intrinsic.is_some_and(|it| it.returns() == Returns::Fixed(&[I8]));
    gvn.assume_results(inst, if is_test { KnownBits::within(1) } else { KnownBits::UNKNOWN });
    match (effect, intrinsic) {
        (Effect::Pure, Some(intrinsic)) => gvn.number_call(inst, intrinsic),
        (Effect::Pure | Effect::Reads, _) => gvn.keep_if_used(inst),
        (Effect::Acts, _) => gvn.keep(inst),
        (Effect::Barrier, _) => {
            memory.forget_all();
            gvn.keep(inst);
        }
    }
}
