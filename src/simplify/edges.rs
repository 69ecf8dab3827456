//! The edges of the control-flow graph, and the arguments that they carry.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    Block, BlockCall, DataFlowGraph, Function, Inst, Value, ValueListPool,
};
use smallvec::SmallVec;

use crate::analysis::BlockOrder;

/// One destination of a branch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub branch: Inst,
    index: u32,
}

/// The edges into each block.
pub(super) type Incoming = SecondaryMap<Block, SmallVec<[Edge; 2]>>;

impl Edge {
    pub(super) fn all_of(dfg: &DataFlowGraph, branch: Inst) -> impl Iterator<Item = Self> + use<> {
        let count =
            dfg.insts[branch].branch_destination(&dfg.jump_tables, &dfg.exception_tables).len();
        (0..count as u32).map(move |index| Self { branch, index })
    }

    /// Whether this is a `brif`'s edge for a condition that holds.
    pub(super) fn is_first(self) -> bool {
        self.index == 0
    }

    pub(super) fn call(self, dfg: &DataFlowGraph) -> BlockCall {
        let data = &dfg.insts[self.branch];
        data.branch_destination(&dfg.jump_tables, &dfg.exception_tables)[self.index as usize]
    }

    pub(super) fn target(self, dfg: &DataFlowGraph) -> Block {
        self.call(dfg).block(&dfg.value_lists)
    }

    pub(super) fn arguments(self, dfg: &DataFlowGraph) -> SmallVec<[Value; 8]> {
        let mut values = SmallVec::new();
        self.call(dfg)
            .args(&dfg.value_lists)
            .filter_map(|it| it.as_value())
            .for_each(|it| values.push(it));
        values
    }

    /// Changes the edge's target or arguments.
    pub(super) fn edit(
        self,
        dfg: &mut DataFlowGraph,
        change: impl FnOnce(&mut BlockCall, &mut ValueListPool),
    ) {
        let data = &mut dfg.insts[self.branch];
        let calls = data.branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables);
        change(&mut calls[self.index as usize], &mut dfg.value_lists);
    }
}

/// No edges yet, for this many blocks.
pub(super) fn no_edges(blocks: usize) -> Incoming {
    Vec::from_iter(std::iter::repeat_with(SmallVec::new).take(blocks)).into()
}

/// The edges that leave reachable blocks.
pub(super) fn incoming_edges(function: &Function, order: &BlockOrder) -> Incoming {
    let mut incoming = no_edges(function.dfg.num_blocks());
    for position in order.positions() {
        let Some(branch) = function.layout.last_inst(order.block(position)) else { continue };
        for (index, &target) in (0..).zip(order.successors(position)) {
            incoming[order.block(target)].push(Edge { branch, index });
        }
    }
    incoming
}
