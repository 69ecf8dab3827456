//! Reads and edits the edges of the control-flow graph, and the arguments that they carry.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, DataFlowGraph, Function, Inst, InstructionData, Opcode, Value,
    ValueListPool,
};
use smallvec::SmallVec;

/// One destination of a branch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    pub branch: Inst,
    /// As Cranelift numbers the destinations: a `brif` takes edge 0 if its condition holds.
    pub index: u32,
}

/// The edges into each block.
pub(crate) type Incoming = SecondaryMap<Block, SmallVec<[Edge; 2]>>;

impl Edge {
    pub(crate) fn all_of(dfg: &DataFlowGraph, branch: Inst) -> impl Iterator<Item = Self> + use<> {
        let count =
            dfg.insts[branch].branch_destination(&dfg.jump_tables, &dfg.exception_tables).len();
        (0..count as u32).map(move |index| Self { branch, index })
    }

    /// The edges from a branch to one block. A jump table, or even a `brif`, can have several.
    pub(crate) fn between(dfg: &DataFlowGraph, branch: Inst, target: Block) -> SmallVec<[Self; 2]> {
        Self::all_of(dfg, branch).filter(|edge| edge.target(dfg) == target).collect()
    }

    pub(crate) fn target(self, dfg: &DataFlowGraph) -> Block {
        self.call(dfg).block(&dfg.value_lists)
    }

    pub(crate) fn arguments(self, dfg: &DataFlowGraph) -> SmallVec<[Value; 8]> {
        let mut values = SmallVec::new();
        self.call(dfg)
            .args(&dfg.value_lists)
            .filter_map(|it| it.as_value())
            .for_each(|it| values.push(it));
        values
    }

    pub(crate) fn argument(self, dfg: &DataFlowGraph, position: usize) -> Option<Value> {
        self.call(dfg).args(&dfg.value_lists).nth(position)?.as_value()
    }

    pub(crate) fn append_argument(self, dfg: &mut DataFlowGraph, value: Value) {
        let (call, pool) = self.call_mut(dfg);
        call.append_argument(value, pool);
    }

    /// Gives the edge a new target and new arguments.
    pub(crate) fn redirect(self, dfg: &mut DataFlowGraph, target: Block, arguments: &[Value]) {
        let (call, pool) = self.call_mut(dfg);
        *call = BlockCall::new(target, arguments.iter().copied().map(BlockArg::Value), pool);
    }

    /// Puts a new block on the edge. Returns that block and its only instruction, a jump that
    /// carries the edge's arguments.
    pub(crate) fn split(self, function: &mut Function) -> (Block, Inst) {
        let (destination, target) = (self.call(&function.dfg), self.target(&function.dfg));
        let source = function.layout.inst_block(self.branch).expect("the branch is in the layout");
        let block = function.dfg.make_block();
        function.layout.insert_block_after(block, source);
        if function.layout.is_cold(source) || function.layout.is_cold(target) {
            function.layout.set_cold(block);
        }
        let jump =
            function.dfg.make_inst(InstructionData::Jump { opcode: Opcode::Jump, destination });
        function.layout.append_inst(jump, block);
        function.srclocs[jump] = function.srclocs[self.branch];
        self.redirect(&mut function.dfg, block, &[]);
        (block, jump)
    }

    fn call(self, dfg: &DataFlowGraph) -> BlockCall {
        let data = &dfg.insts[self.branch];
        data.branch_destination(&dfg.jump_tables, &dfg.exception_tables)[self.index as usize]
    }

    fn call_mut(self, dfg: &mut DataFlowGraph) -> (&mut BlockCall, &mut ValueListPool) {
        let data = &mut dfg.insts[self.branch];
        let calls = data.branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables);
        (&mut calls[self.index as usize], &mut dfg.value_lists)
    }
}

/// No edges yet, for this many blocks.
pub(crate) fn no_edges(blocks: usize) -> Incoming {
    Vec::from_iter(std::iter::repeat_with(SmallVec::new).take(blocks)).into()
}
