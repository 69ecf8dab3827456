//! The edits that synchronisation makes to a function.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, Function, Inst, InstBuilder, InstructionData, Opcode, Value,
};
use rustc_hash::FxHashMap;

use super::skeleton::{Edge, Skeleton};
use crate::ir::{Intrinsic, Intrinsics, Shader};

pub(super) struct Editor<'a> {
    pub shader: &'a mut Shader,
    pub intrinsics: Intrinsics,
    /// The blocks that were put on edges, by source, target and what they call.
    on_edges: FxHashMap<(Inst, Block, Intrinsic), Block>,
}

impl<'a> Editor<'a> {
    pub(super) fn new(shader: &'a mut Shader) -> Self {
        let intrinsics = Intrinsics::of(&shader.function.dfg);
        Self { shader, intrinsics, on_edges: FxHashMap::default() }
    }

    pub(super) fn function(&self) -> &Function {
        &self.shader.function
    }

    /// A cursor in front of an instruction, with its source location.
    pub(super) fn before(&mut self, inst: Inst) -> FuncCursor<'_> {
        let mut cursor = FuncCursor::new(&mut self.shader.function).at_inst(inst);
        cursor.use_srcloc(inst);
        cursor
    }

    pub(super) fn call_before(&mut self, inst: Inst, intrinsic: Intrinsic, args: &[Value]) -> Inst {
        let callee = self.intrinsics.import(&mut self.shader.function.dfg, intrinsic, None);
        self.before(inst).ins().call(callee, args)
    }

    /// Adds a block at the end that only returns, with the source location of `like`.
    pub(super) fn append_exit(&mut self, like: Inst) -> (Block, Inst) {
        let cursor = self.before(like);
        let block = cursor.func.dfg.make_block();
        cursor.func.layout.append_block(block);
        (block, cursor.at_bottom(block).ins().return_(&[]))
    }

    /// Changes one target of a branch.
    pub(super) fn edit_edge(&mut self, branch: Inst, index: usize, call: BlockCall) {
        let dfg = &mut self.shader.function.dfg;
        let data = &mut dfg.insts[branch];
        data.branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables)[index] = call;
    }

    pub(super) fn pass_argument(&mut self, skeleton: &Skeleton, edge: Edge, value: Value) {
        let mut call = skeleton.block_call(self.function(), edge);
        call.append_argument(BlockArg::Value(value), &mut self.shader.function.dfg.value_lists);
        self.edit_edge(skeleton.terminator(edge.from), edge.index, call);
    }

    /// Calls an intrinsic in just the lanes that take an edge.
    pub(super) fn call_on_edge(&mut self, skeleton: &Skeleton, edge: Edge, intrinsic: Intrinsic) {
        let branch = skeleton.terminator(edge.from);
        if skeleton.order.successors(edge.from).len() == 1 {
            self.call_before(branch, intrinsic, &[]);
            return;
        }
        let destination = skeleton.block_call(self.function(), edge);
        let lists = &self.function().dfg.value_lists;
        // The entries of a jump table that lead to one place share a block.
        let key =
            (destination.len(lists) == 0).then(|| (branch, destination.block(lists), intrinsic));
        let block = key.and_then(|key| self.on_edges.get(&key).copied()).unwrap_or_else(|| {
            let (block, jump) = self.detour(skeleton.order.block(edge.from), branch, destination);
            self.call_before(jump, intrinsic, &[]);
            self.on_edges.extend(key.map(|key| (key, block)));
            block
        });
        let call = self.shader.function.dfg.block_call(block, &[]);
        self.edit_edge(branch, edge.index, call);
    }

    /// Adds a block that only jumps to `destination`.
    fn detour(&mut self, source: Block, branch: Inst, destination: BlockCall) -> (Block, Inst) {
        let function = &mut self.shader.function;
        let block = function.dfg.make_block();
        function.layout.insert_block_after(block, source);
        let target = destination.block(&function.dfg.value_lists);
        if function.layout.is_cold(source) || function.layout.is_cold(target) {
            function.layout.set_cold(block);
        }
        let jump =
            function.dfg.make_inst(InstructionData::Jump { opcode: Opcode::Jump, destination });
        function.layout.append_inst(jump, block);
        function.set_srcloc(jump, function.srcloc(branch));
        (block, jump)
    }
}
