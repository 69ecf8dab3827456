//! A dominator tree that grows as blocks are emitted.
//!
//! A block is entered after every branch to it but the back edges of loops, and those come from
//! blocks that it dominates. So its immediate dominator is known on entry.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::Block;
use cranelift_codegen::packed_option::PackedOption;

use crate::ir::Shortcut;

/// How many blocks were entered before one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Time(u32);

pub(super) struct Dominators {
    nodes: SecondaryMap<Block, Node>,
    /// The current block's dominators, from the entry to itself.
    path: Vec<Block>,
    /// The headers whose back edges are still to come, innermost last.
    open_loops: Vec<Block>,
    now: Time,
}

#[derive(Clone, Copy, Default)]
struct Node {
    parent: PackedOption<Block>,
    /// The entry block has none.
    shortcut: Option<Shortcut<Block>>,
    depth: u32,
    entered: Time,
    /// The header of the innermost loop around it, not counting its own.
    around: PackedOption<Block>,
    is_header: bool,
    /// For a header, when its loop was closed.
    closed: Option<Time>,
}

impl Dominators {
    pub(super) fn new(entry: Block) -> Self {
        Self { nodes: SecondaryMap::new(), path: vec![entry], open_loops: Vec::new(), now: Time(0) }
    }

    pub(super) fn entry(&self) -> Block {
        self.path[0]
    }

    pub(super) fn current(&self) -> Block {
        self.path[self.path.len() - 1]
    }

    pub(super) fn entered(&self, block: Block) -> Time {
        self.nodes[block].entered
    }

    /// Whether the block dominates the current one.
    #[inline]
    pub(super) fn dominates(&self, block: Block) -> bool {
        self.path.get(self.nodes[block].depth as usize) == Some(&block)
    }

    pub(super) fn parent(&self, block: Block) -> Block {
        self.nodes[block].parent.expand().unwrap_or(self.entry())
    }

    fn shortcut(&self, block: Block) -> Shortcut<Block> {
        self.nodes[block].shortcut.unwrap_or(Shortcut::of_root(block))
    }

    /// The outermost dominator that was entered after `time`, as the block itself was.
    pub(super) fn first_after(&self, mut block: Block, time: Time) -> Block {
        while let Some(above) = [self.shortcut(block).to, self.parent(block)]
            .into_iter()
            .find(|&it| self.entered(it) > time)
        {
            block = above;
        }
        block
    }

    /// Whether the block was entered before the header of a loop that is still open.
    pub(super) fn precedes_loop(&self, block: Block) -> bool {
        self.open_loops.last().is_some_and(|&header| self.entered(block) < self.entered(header))
    }

    pub(super) fn open_loops(&self) -> impl DoubleEndedIterator<Item = Block> {
        self.open_loops.iter().copied()
    }

    pub(super) fn is_open(&self, block: Block) -> bool {
        self.nodes[block].is_header && self.nodes[block].closed.is_none()
    }

    /// The headers of the loops around a block, innermost first, each with when it was closed.
    pub(super) fn loops_around(&self, block: Block) -> impl Iterator<Item = (Block, Option<Time>)> {
        let outer = |block: &Block| self.nodes[*block].around.expand();
        let innermost = if self.nodes[block].is_header { Some(block) } else { outer(&block) };
        std::iter::successors(innermost, outer).map(|header| (header, self.nodes[header].closed))
    }

    /// The nearest block that dominates both this one and the current one.
    fn common(&self, mut block: Block) -> Block {
        while !self.dominates(block) {
            block = self.parent(block);
        }
        block
    }

    /// Notes a forward edge from the current block.
    pub(super) fn add_edge(&mut self, target: Block) {
        let parent = self.nodes[target].parent.expand();
        self.nodes[target].parent = parent.map_or(self.current(), |p| self.common(p)).into();
    }

    pub(super) fn enter(&mut self, block: Block, is_header: bool) {
        let parent = self.parent(block);
        let shortcut = Some(Shortcut::below(parent, |above| self.shortcut(above)));
        let (common, depth) = (self.common(parent), self.nodes[parent].depth + 1);
        self.now.0 += 1;
        self.nodes[block] =
            Node { shortcut, depth, entered: self.now, is_header, ..self.nodes[block] };

        self.path.resize(depth as usize + 1, block);
        let mut above = block;
        while above != common {
            self.path[self.nodes[above].depth as usize] = above;
            above = self.parent(above);
        }
        let around = self.open_loops.iter().copied().rfind(|&header| self.dominates(header));
        self.nodes[block].around = around.into();
        self.open_loops.extend(is_header.then_some(block));
    }

    /// Returns the header of the innermost open loop.
    pub(super) fn close_loop(&mut self) -> Option<Block> {
        let header = self.open_loops.pop()?;
        self.nodes[header].closed = Some(self.now);
        Some(header)
    }
}
