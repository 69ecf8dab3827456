//! Dead-code elimination (DCE): removes the instructions and parameters that nothing needs.
//!
//! One backward sweep meets nearly every use before its definition. Only a value that goes round a
//! loop is found to be needed after the sweep has passed it, and is then followed to its operands.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{DataFlowGraph, Function, Inst, Opcode, Value, ValueDef};

use super::parameters::{self, PhiArguments};
use crate::ir::{Incoming, arguments};

/// The instructions that the walk put into the layout, in that order, terminators apart. Each says
/// whether it has side effects, and is not there for its results alone.
pub(super) type Kept = Vec<(Inst, bool)>;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Liveness {
    /// The sweep has yet to reach its definition.
    #[default]
    Ahead,
    /// It is a parameter, or the sweep has passed its definition. Nothing has needed it so far.
    Unused,
    Live,
}

/// Marks what the side effects need, and sweeps the rest. Says whether a block was left with only
/// a jump, which another walk can thread. A block that only held a constant is not worth that walk.
pub(super) fn remove(function: &mut Function, kept: &mut Kept, incoming: &Incoming) -> bool {
    let values = mark(function, kept, incoming);
    let is_live = |value| values[value] == Liveness::Live;
    let (dfg, layout) = (&mut function.stencil.dfg, &mut function.stencil.layout);
    let mut emptied = false;
    for &(inst, _) in kept.iter().rev() {
        if !dfg.inst_results(inst).iter().copied().any(is_live) {
            emptied |= layout.prev_inst(inst).is_none()
                && layout.next_inst(inst).is_some_and(|it| dfg.insts[it].opcode() == Opcode::Jump)
                && !dfg.inst_args(inst).is_empty();
            layout.remove_inst(inst);
        }
    }
    for block in layout.blocks().skip(1) {
        parameters::retain(dfg, block, &incoming[block], is_live);
    }
    emptied
}

/// Leaves in `kept` the instructions that were unused when the sweep passed them, last first.
fn mark(
    function: &Function,
    kept: &mut Kept,
    incoming: &Incoming,
) -> SecondaryMap<Value, Liveness> {
    let (dfg, layout) = (&function.dfg, &function.layout);
    let passed = PhiArguments::of(dfg, layout.blocks(), incoming);
    let values = vec![Liveness::Ahead; dfg.num_values()].into();
    let mut marker = Marker { dfg, passed, values, late: Vec::new() };
    for block in layout.blocks() {
        dfg.block_params(block).iter().for_each(|&it| marker.values[it] = Liveness::Unused);
    }
    for terminator in layout.blocks().filter_map(|block| layout.last_inst(block)) {
        marker.need(dfg.inst_args(terminator));
    }
    kept.reverse();
    kept.retain(|&(inst, has_effects)| {
        let results = dfg.inst_results(inst);
        let is_needed =
            has_effects || results.iter().any(|&it| marker.values[it] == Liveness::Live);
        match is_needed {
            true => marker.need(arguments(dfg, inst)),
            false => results.iter().for_each(|&it| marker.values[it] = Liveness::Unused),
        }
        !is_needed
    });
    marker.values
}

struct Marker<'a> {
    dfg: &'a DataFlowGraph,
    passed: PhiArguments,
    values: SecondaryMap<Value, Liveness>,
    /// The live values whose operands the sweep will not mark.
    late: Vec<Value>,
}

impl Marker<'_> {
    #[inline]
    fn need(&mut self, needed: &[Value]) {
        let Self { dfg, passed, values, late } = self;
        let mut needed = needed;
        loop {
            for &value in needed {
                if std::mem::replace(&mut values[value], Liveness::Live) == Liveness::Unused {
                    late.push(value);
                }
            }
            let Some(value) = late.pop() else { return };
            needed = match dfg.value_def(value) {
                ValueDef::Param(block, position) => passed.get(block, position),
                definition => dfg.inst_args(definition.unwrap_inst()),
            };
        }
    }
}
