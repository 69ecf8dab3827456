//! Loop-invariant code motion (LICM): moves work that is the same in every iteration out of its loop.
//!
//! This comes after kernels are split, so that nothing hoisted has to be saved across a trace.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Value, ValueDef};

use crate::analysis::{BlockOrder, Loop, Position};
use crate::ir::{Effect, Intrinsics};

/// Each hoisted value holds a register for the whole loop, so a loop gives up at most a fifth of the GRFs.
const MOST_PER_LOOP: u8 = 24;
/// How many loops an instruction may leave. It keeps the pass linear in deep nests.
const MOST_LEVELS: usize = 4;

pub(crate) fn run(function: &mut Function, intrinsics: &Intrinsics, order: &BlockOrder) {
    let mut hoisted = SecondaryMap::<Loop, u8>::new();
    for position in order.positions().filter(|&position| order.innermost_loop(position).is_some()) {
        let mut next = function.layout.first_inst(order.block(position));
        while let Some(inst) = next {
            next = function.layout.next_inst(inst);
            let Some(cost) = registers_held(function, intrinsics, inst) else { continue };
            let homes =
                function.dfg.inst_args(inst).iter().map(|&value| home(function, order, value));
            let latest = homes.max().unwrap_or(Position::ENTRY);
            let can_leave = |&id: &Loop| {
                latest < order.loops()[id].header && hoisted[id] + cost <= MOST_PER_LOOP
            };
            let Some(outermost) =
                order.loops_around(position).take(MOST_LEVELS).take_while(can_leave).last()
            else {
                continue;
            };
            // What dominates a block of the loop from outside also dominates the header.
            let before = order.dominator(order.loops()[outermost].header);
            let is_no_deeper =
                order.innermost_loop(before).is_none_or(|id| order.loops()[id].contains(position));
            if let Some(branch) =
                function.layout.last_inst(order.block(before)).filter(|_| is_no_deeper)
            {
                hoisted[outermost] += cost;
                function.layout.remove_inst(inst);
                function.layout.insert_inst(inst, branch);
            }
        }
    }
}

fn home(function: &Function, order: &BlockOrder, value: Value) -> Position {
    let block = match function.dfg.value_def(value) {
        ValueDef::Param(block, _) => Some(block),
        definition => definition.inst().and_then(|inst| function.layout.inst_block(inst)),
    };
    block
        .and_then(|block| order.position(block))
        .expect("a used value is defined in a reachable block")
}

/// For an instruction that may run where its loop would not have run it.
fn registers_held(function: &Function, intrinsics: &Intrinsics, inst: Inst) -> Option<u8> {
    match function.dfg.insts[inst] {
        InstructionData::UnaryImm { .. }
        | InstructionData::UnaryIeee16 { .. }
        | InstructionData::UnaryIeee32 { .. }
        | InstructionData::UnaryIeee64 { .. } => Some(0),
        InstructionData::Binary { .. }
        | InstructionData::Unary { .. }
        | InstructionData::Ternary { .. }
        | InstructionData::IntCompare { .. }
        | InstructionData::FloatCompare { .. }
        | InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, .. } => Some(1),
        // The intrinsics with several results read images, and a handle may only be valid where it is used.
        InstructionData::Call { func_ref, .. } if function.dfg.inst_results(inst).len() == 1 => {
            let called = intrinsics.get(func_ref)?;
            (called.effect() == Effect::Pure && !called.is_convergent()).then_some(1)
        }
        _ => None,
    }
}
