//! Blocks and branches, with a dominator tree that grows as they are emitted.
//!
//! A block is entered after every branch to it but the back edges of loops, and those come from
//! blocks that it dominates. So its immediate dominator is known on entry.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::types::I8;
use cranelift_codegen::ir::{Block, BlockArg, InstBuilder};
use cranelift_codegen::packed_option::PackedOption;
use smallvec::SmallVec;

use super::{CellRef, Emitter, Scalar, Scalars, State};
use crate::Result;
use crate::spirv::faults::invalid;

pub(super) struct Dominators {
    nodes: SecondaryMap<Block, Node>,
    /// The current block's dominators, from the entry to itself.
    path: Vec<Block>,
    /// The headers whose back edges are still to come, innermost last.
    open_loops: Vec<Block>,
    entered: u32,
}

#[derive(Clone, Copy, Default)]
struct Node {
    parent: PackedOption<Block>,
    depth: u32,
    /// How many blocks were entered before it.
    sequence: u32,
    /// How many parameters it was created with. SSA construction adds more.
    parameters: u32,
}

impl Dominators {
    pub(super) fn new(entry: Block) -> Self {
        Self { nodes: SecondaryMap::new(), path: vec![entry], open_loops: Vec::new(), entered: 1 }
    }

    pub(super) fn entry(&self) -> Block {
        self.path[0]
    }

    pub(super) fn current(&self) -> Block {
        self.path[self.path.len() - 1]
    }

    /// Whether the block dominates the current one.
    #[inline]
    pub(super) fn dominates(&self, block: Block) -> bool {
        self.path.get(self.nodes[block].depth as usize) == Some(&block)
    }

    pub(super) fn in_loop(&self) -> bool {
        !self.open_loops.is_empty()
    }

    /// Whether the block was entered before the header of a loop that is still open.
    pub(super) fn precedes_loop(&self, block: Block) -> bool {
        let header = self.open_loops.last();
        header.is_some_and(|&header| self.nodes[block].sequence < self.nodes[header].sequence)
    }

    /// The nearest block that dominates both this one and the current one.
    fn common(&self, mut block: Block) -> Block {
        while !self.dominates(block) {
            block = self.nodes[block].parent.expand().unwrap_or(self.entry());
        }
        block
    }

    fn add_edge(&mut self, target: Block) {
        if !self.dominates(target) {
            let parent = self.nodes[target].parent.expand();
            self.nodes[target].parent = parent.map_or(self.current(), |p| self.common(p)).into();
        }
    }

    fn enter(&mut self, block: Block) {
        let parent = self.nodes[block].parent.expand().unwrap_or(self.entry());
        let (common, depth) = (self.common(parent), self.nodes[parent].depth + 1);
        (self.nodes[block].depth, self.nodes[block].sequence) = (depth, self.entered);
        self.entered += 1;
        self.path.resize(depth as usize + 1, block);
        let mut above = block;
        while above != common {
            self.path[self.nodes[above].depth as usize] = above;
            above = self.nodes[above].parent.expand().unwrap_or(common);
        }
    }
}

/// A block, and the arguments for its parameters.
pub(in crate::spirv) type Destination<'a> = (Block, &'a [Scalar]);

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

    /// A block with parameters that fit these arguments.
    pub(in crate::spirv) fn create_block(&self, arguments: &[Scalar]) -> Block {
        let state = &mut *self.state.borrow_mut();
        let block = state.builder.create_block();
        for argument in arguments {
            state.builder.append_block_param(block, argument.ty());
        }
        state.dominators.nodes[block].parameters = arguments.len() as u32;
        block
    }

    /// Continues in a block that will get no more predecessors, and returns its parameters.
    pub(in crate::spirv) fn enter(&self, block: Block) -> Scalars {
        let state = &mut *self.state.borrow_mut();
        state.builder.seal_block(block);
        state.enter(block)
    }

    /// As [`Self::enter`], for a block that takes back edges until [`Self::close_loop`].
    pub(in crate::spirv) fn enter_loop(&self, header: Block) -> Scalars {
        let state = &mut *self.state.borrow_mut();
        state.dominators.open_loops.push(header);
        state.enter(header)
    }

    pub(in crate::spirv) fn close_loop(&self) {
        let state = &mut *self.state.borrow_mut();
        if let Some(header) = state.dominators.open_loops.pop() {
            state.builder.seal_block(header);
        }
    }

    pub(in crate::spirv) fn jump(&self, to: Destination) -> Result<()> {
        let state = &mut *self.state.borrow_mut();
        let arguments = state.edge(to)?;
        state.publish_cells();
        state.builder.ins().jump(to.0, &arguments);
        Ok(())
    }

    pub(in crate::spirv) fn branch(
        &self,
        condition: Scalar,
        yes: Destination,
        no: Destination,
    ) -> Result<()> {
        self.accepts(condition.ty() == I8);
        let state = &mut *self.state.borrow_mut();
        let (yes_arguments, no_arguments) = (state.edge(yes)?, state.edge(no)?);
        state.publish_cells();
        let condition = state.value(condition);
        state.builder.ins().brif(condition, yes.0, &yes_arguments, no.0, &no_arguments);
        Ok(())
    }

    pub(in crate::spirv) fn end_shader(&self) {
        self.abandon_cells(CellRef::FIRST);
        self.state.borrow_mut().builder.ins().return_(&[]);
    }
}

impl State<'_> {
    fn parameters(&self, block: Block) -> impl Iterator<Item = Scalar> {
        let count = self.dominators.nodes[block].parameters as usize;
        self.builder.block_params(block)[..count].iter().map(|&value| self.scalar(value))
    }

    fn edge(&mut self, (block, arguments): Destination) -> Result<SmallVec<[BlockArg; 8]>> {
        if !self.parameters(block).map(Scalar::ty).eq(arguments.iter().map(|given| given.ty())) {
            return Err(invalid("two branches to one place carry values of different types"));
        }
        self.dominators.add_edge(block);
        Ok(arguments.iter().map(|&argument| self.value(argument).into()).collect())
    }

    fn enter(&mut self, block: Block) -> Scalars {
        self.builder.switch_to_block(block);
        self.builder.ensure_inserted_block();
        self.dominators.enter(block);
        self.advance_horizon();
        self.parameters(block).collect()
    }
}
