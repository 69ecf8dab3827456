//! Jump threading: an edge into a block that only jumps goes straight to that jump's target.

use cranelift_codegen::ir::{Inst, InstructionData, Value, ValueDef};
use smallvec::SmallVec;

use super::branch::is_header;
use super::gvn::Gvn;
use crate::ir::Incoming;

/// A chain of empty blocks would otherwise redirect all its edges at each link, in quadratic time.
/// On the benchmark pipelines, 16 gives slightly more instructions.
const MAX_THREADED_EDGES: usize = 8;

/// If the current block would hold only `terminator`, and that is a jump, sends the block's
/// predecessors to the jump's target. Says whether it did.
pub(super) fn thread(incoming: &mut Incoming, gvn: &mut Gvn, terminator: Inst) -> bool {
    let (block, order, function) = (gvn.output, gvn.order, &*gvn.function);
    let InstructionData::Jump { destination, .. } = function.dfg.insts[terminator] else {
        return false;
    };
    let target = destination.block(&function.dfg.value_lists);
    // Lanes meet again in a loop's latch, so it stays unless only one edge enters it.
    let max_edges = if is_header(gvn, target) { 1 } else { MAX_THREADED_EDGES };
    // The block's parameters vanish with it, so no later block may use them.
    let parameters_are_local = || {
        function.dfg.block_params(block).iter().all(|&it| gvn.is_replaced(it))
            || block == order.block(gvn.source)
                && !order.position(target).is_some_and(|it| order.dominates(gvn.source, it))
    };
    if function.layout.first_inst(block).is_some()
        || function.layout.is_cold(block)
        || is_header(gvn, block)
        || !(1..=max_edges).contains(&incoming[block].len())
        || !parameters_are_local()
    {
        return false;
    }

    let dfg = &mut gvn.function.dfg;
    for edge in std::mem::take(&mut incoming[block]) {
        let passed = edge.arguments(dfg);
        let as_passed = |value| match dfg.value_def(value) {
            ValueDef::Param(owner, position) if owner == block => passed[position],
            _ => value,
        };
        let arguments = destination.args(&dfg.value_lists).filter_map(|it| it.as_value());
        let arguments: SmallVec<[Value; 8]> = arguments.map(as_passed).collect();
        edge.redirect(dfg, target, &arguments);
        incoming[target].push(edge);
    }
    true
}
