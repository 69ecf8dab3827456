//! The shape of the control-flow graph.

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{
    Block, BlockCall, DataFlowGraph, Function, Inst, Value, ValueListPool,
};
use smallvec::SmallVec;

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
        self.call(dfg).args(&dfg.value_lists).filter_map(|argument| argument.as_value()).collect()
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

/// The edges that leave `blocks`, by their target.
pub(super) fn incoming_edges(function: &Function, blocks: &[Block]) -> Incoming {
    let mut incoming = Incoming::with_capacity(function.dfg.num_blocks());
    for branch in blocks.iter().filter_map(|&block| function.layout.last_inst(block)) {
        for edge in Edge::all_of(&function.dfg, branch) {
            incoming[edge.target(&function.dfg)].push(edge);
        }
    }
    incoming
}

/// Which edges reach a block from itself, or from further on in the order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reentry {
    #[default]
    Never,
    /// Only from blocks that it dominates.
    Loop,
    /// Also from a block that can be reached without it.
    Irreducible,
}

/// The reachable blocks, in order, with their dominators.
pub(super) struct Flow {
    /// Reverse postorder.
    pub order: Vec<Block>,
    /// Each block's index in `order`.
    pub position: SecondaryMap<Block, u32>,
    pub reentry: SecondaryMap<Block, Reentry>,
    pub dominators: DominatorTree,
}

impl Flow {
    pub(super) fn of(function: &Function) -> Self {
        let graph = ControlFlowGraph::with_function(function);
        let dominators = DominatorTree::with_function(function, &graph);
        let order: Vec<_> = dominators.cfg_rpo().copied().collect();
        let mut position = SecondaryMap::with_default(u32::MAX);
        position.resize(function.dfg.num_blocks());
        let mut reentry = SecondaryMap::<_, Reentry>::new();
        for (index, &block) in (0..).zip(&order) {
            position[block] = index;
            for target in function.block_successors(block).filter(|&it| position[it] <= index) {
                let is_loop = dominators.block_dominates(target, block);
                let kind = if is_loop { Reentry::Loop } else { Reentry::Irreducible };
                reentry[target] = reentry[target].max(kind);
            }
        }
        Self { order, position, reentry, dominators }
    }

    pub(super) fn dominates(&self, a: Block, b: Block) -> bool {
        a == b || self.dominators.block_dominates(a, b)
    }

    pub(super) fn has_loops(&self) -> bool {
        !self.reentry.is_empty()
    }

    pub(super) fn is_header(&self, block: Block) -> bool {
        self.reentry[block] != Reentry::Never
    }
}
