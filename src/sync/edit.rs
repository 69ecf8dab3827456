//! The edits that synchronisation makes to a function.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Block, Function, Inst, InstBuilder, Value};
use rustc_hash::FxHashMap;

use crate::ir::{Edge, Intrinsic, Intrinsics, Shader};

pub(super) struct Editor<'a> {
    pub shader: &'a mut Shader,
    pub intrinsics: Intrinsics,
    /// The blocks that split edges, by branch, target and the intrinsic that they call.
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

    /// Calls an intrinsic in just the lanes that take an edge.
    pub(super) fn call_on_edge(&mut self, edge: Edge, intrinsic: Intrinsic) {
        let dfg = &mut self.shader.function.dfg;
        if Edge::all_of(dfg, edge.branch).nth(1).is_none() {
            self.call_before(edge.branch, intrinsic, &[]);
            return;
        }
        // The entries of a jump table that lead to one target share a block.
        let key =
            edge.arguments(dfg).is_empty().then(|| (edge.branch, edge.target(dfg), intrinsic));
        if let Some(&shared) = key.and_then(|key| self.on_edges.get(&key)) {
            return edge.redirect(dfg, shared, &[]);
        }
        let (block, jump) = edge.split(&mut self.shader.function);
        self.call_before(jump, intrinsic, &[]);
        self.on_edges.extend(key.map(|key| (key, block)));
    }
}
