//! Dead-code elimination (DCE): removes the instructions and parameters that nothing needs.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, Opcode, Value, ValueDef};

use super::parameters::{self, PhiArguments};
use crate::ir::Incoming;

/// The instructions that the walk put into the layout, terminators apart.
pub(super) struct Kept {
    /// The instructions with side effects.
    pub required: Vec<Inst>,
    /// The instructions that are there for their results alone.
    pub optional: Vec<Inst>,
}

/// Marks what the side effects need, and sweeps the rest. Says whether a block was left with only
/// a jump, which another walk can thread. A block that only held a constant is not worth that walk.
pub(super) fn remove(function: &mut Function, kept: &Kept, incoming: &Incoming) -> bool {
    let live = live_values(function, kept, incoming);
    let (dfg, layout) = (&mut function.stencil.dfg, &mut function.stencil.layout);
    let mut emptied = false;
    for &inst in &kept.optional {
        if !dfg.inst_results(inst).iter().any(|&result| live[result]) {
            emptied |= layout.prev_inst(inst).is_none()
                && layout.next_inst(inst).is_some_and(|it| dfg.insts[it].opcode() == Opcode::Jump)
                && !dfg.inst_args(inst).is_empty();
            layout.remove_inst(inst);
        }
    }
    for block in layout.blocks().skip(1) {
        parameters::retain(dfg, block, &incoming[block], |parameter| live[parameter]);
    }
    emptied
}

fn live_values(function: &Function, kept: &Kept, incoming: &Incoming) -> SecondaryMap<Value, bool> {
    let (dfg, layout) = (&function.dfg, &function.layout);
    let passed = PhiArguments::of(dfg, layout.blocks(), incoming);
    let mut live = SecondaryMap::from(vec![false; dfg.num_values()]);
    let mut work = Vec::with_capacity(dfg.num_values());
    let mut mark = |work: &mut Vec<Value>, values: &[Value]| {
        for &value in values {
            if !std::mem::replace(&mut live[value], true) {
                work.push(value);
            }
        }
    };
    kept.required.iter().for_each(|&inst| mark(&mut work, dfg.inst_args(inst)));
    for terminator in layout.blocks().filter_map(|block| layout.last_inst(block)) {
        mark(&mut work, dfg.inst_args(terminator));
    }
    while let Some(value) = work.pop() {
        match dfg.value_def(value) {
            ValueDef::Param(block, position) => mark(&mut work, passed.get(block, position)),
            definition => mark(&mut work, dfg.inst_args(definition.unwrap_inst())),
        }
    }
    live
}
