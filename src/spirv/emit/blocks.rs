//! Blocks and branches.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::types::I8;
use cranelift_codegen::ir::{Block, BlockArg, Inst, InstBuilder};
use smallvec::SmallVec;

use super::{Emitter, Scalar, Scalars, State};
use crate::Result;
use crate::spirv::faults::{Limit, invalid};

/// A block, and the arguments for its parameters.
pub(in crate::spirv) type Destination<'a> = (Block, &'a [Scalar]);

/// The branches that lead to a block.
#[derive(Clone, Default)]
pub(super) struct Predecessors {
    /// The forward branches come first.
    pub(super) branches: SmallVec<[Inst; 4]>,
    pub(super) forward_branches: u32,
    /// How many parameters the block was created with. SSA variables add more.
    parameters: u32,
}

impl Emitter<'_> {
    pub(in crate::spirv) fn entry_block(&self) -> Block {
        self.state.borrow().dominators.entry()
    }

    pub(in crate::spirv) fn current_block(&self) -> Block {
        self.state.borrow().dominators.current()
    }

    #[inline]
    pub(in crate::spirv) fn is_dominated_by(&self, block: Block) -> bool {
        self.state.borrow().dominators.dominates(block)
    }

    /// Whether the current block may branch back to this one.
    pub(in crate::spirv) fn is_in_loop(&self, header: Block) -> bool {
        let dominators = &self.state.borrow().dominators;
        dominators.is_open(header) && dominators.dominates(header)
    }

    /// A block with parameters that fit these arguments.
    pub(in crate::spirv) fn create_block(&self, arguments: &[Scalar]) -> Result<Block> {
        Limit::PARAMETERS.check(arguments.len())?;
        let state = &mut *self.state.borrow_mut();
        let block = state.cursor.func.dfg.make_block();
        for argument in arguments {
            state.cursor.func.dfg.append_block_param(block, argument.ty());
        }
        state.predecessors[block].parameters = arguments.len() as u32;
        Ok(block)
    }

    /// Continues in a block that will get no more predecessors, and returns its parameters.
    pub(in crate::spirv) fn enter(&self, block: Block) -> Scalars {
        self.state.borrow_mut().enter(block, false)
    }

    /// As [`Self::enter`], for a block that takes back edges until [`Self::close_loop`].
    pub(in crate::spirv) fn enter_loop(&self, header: Block) -> Scalars {
        self.state.borrow_mut().enter(header, true)
    }

    pub(in crate::spirv) fn close_loop(&self) {
        let state = &mut *self.state.borrow_mut();
        if let Some(header) = state.dominators.close_loop() {
            state.complete_header(header);
        }
    }

    pub(in crate::spirv) fn jump(&self, to: Destination) -> Result<()> {
        let state = &mut *self.state.borrow_mut();
        let arguments = state.arguments(to)?;
        let branch = state.cursor.ins().jump(to.0, &arguments);
        state.add_edge(branch, to.0);
        Ok(())
    }

    /// The two blocks differ.
    pub(in crate::spirv) fn branch(
        &self,
        condition: Scalar,
        yes: Destination,
        no: Destination,
    ) -> Result<()> {
        self.accepts(condition.ty() == I8);
        let state = &mut *self.state.borrow_mut();
        let (yes_arguments, no_arguments) = (state.arguments(yes)?, state.arguments(no)?);
        let condition = state.value(condition);
        let branch = state.cursor.ins().brif(condition, yes.0, &yes_arguments, no.0, &no_arguments);
        state.add_edge(branch, yes.0);
        state.add_edge(branch, no.0);
        Ok(())
    }

    pub(in crate::spirv) fn end_shader(&self) {
        self.state.borrow_mut().cursor.ins().return_(&[]);
    }
}

impl State<'_> {
    fn parameters(&self, block: Block) -> impl Iterator<Item = Scalar> {
        let count = self.predecessors[block].parameters as usize;
        let scalar = |&value| Scalar::Value(self.cursor.func.dfg.value_type(value), value);
        self.cursor.func.dfg.block_params(block)[..count].iter().map(scalar)
    }

    fn arguments(&mut self, (block, arguments): Destination) -> Result<SmallVec<[BlockArg; 8]>> {
        if !self.parameters(block).map(Scalar::ty).eq(arguments.iter().map(|given| given.ty())) {
            return Err(invalid("two branches to one place carry values of different types"));
        }
        Ok(arguments.iter().map(|&argument| self.value(argument).into()).collect())
    }

    fn add_edge(&mut self, branch: Inst, target: Block) {
        self.predecessors[target].branches.push(branch);
        if !self.dominators.dominates(target) {
            self.predecessors[target].forward_branches += 1;
            self.dominators.add_edge(target);
        }
    }

    fn enter(&mut self, block: Block, is_header: bool) -> Scalars {
        self.cursor.func.layout.append_block(block);
        self.cursor.goto_bottom(block);
        self.dominators.enter(block, is_header);
        self.advance_horizon();
        self.parameters(block).collect()
    }
}
