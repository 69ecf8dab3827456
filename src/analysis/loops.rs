//! Finds the loops of any control-flow graph in one depth-first search.
//!
//! The algorithm is that of Wei, Mao, Zou and Chen, "A New Algorithm for Identifying Loops in
//! Decompilation" (SAS 2007), with an explicit stack. A loop's header is the block of it that the
//! search meets first; an irreducible loop has further entries, which are ordinary blocks.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function};
use cranelift_codegen::packed_option::PackedOption;

/// The reachable blocks, and how they nest.
pub(super) struct LoopForest {
    pub postorder: Vec<Block>,
    nodes: SecondaryMap<Block, Node>,
}

#[derive(Clone, Copy, Default)]
struct Node {
    visited: bool,
    is_header: bool,
    /// One more than its index on the search path, or 0 once it has left that.
    depth: u32,
    /// The header of the innermost loop around it; for a header, around its own loop.
    enclosing: PackedOption<Block>,
}

/// The targets of a block's terminator, in its order.
pub(super) fn successors(
    function: &Function,
    block: Block,
) -> impl DoubleEndedIterator<Item = Block> {
    let dfg = &function.dfg;
    let calls = function.layout.last_inst(block).map_or(&[][..], |inst| {
        dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
    });
    calls.iter().map(|call| call.block(&dfg.value_lists))
}

impl LoopForest {
    pub(super) fn of(function: &Function) -> Self {
        let count = function.dfg.num_blocks();
        let mut forest = Self { postorder: Vec::with_capacity(count), nodes: SecondaryMap::new() };
        forest.nodes.resize(count);
        let Some(entry) = function.layout.entry_block() else { return forest };

        forest.enter(entry, 0);
        // The last successor is searched first, so that the first comes first in reverse postorder.
        let mut path = vec![(entry, successors(function, entry))];
        while let Some((block, remaining)) = path.last_mut() {
            let block = *block;
            match remaining.next_back() {
                Some(next) if !forest.nodes[next].visited => {
                    forest.enter(next, path.len());
                    path.push((next, successors(function, next)));
                }
                Some(next) => forest.revisit(block, next),
                None => {
                    path.pop();
                    forest.nodes[block].depth = 0;
                    forest.postorder.push(block);
                    if let (Some((parent, _)), Some(header)) =
                        (path.last(), forest.enclosing(block))
                    {
                        forest.nest(*parent, header);
                    }
                }
            }
        }
        forest
    }

    pub(super) fn is_header(&self, block: Block) -> bool {
        self.nodes[block].is_header
    }

    /// The header of the innermost loop around a block, leaving out the loop that it heads.
    pub(super) fn enclosing(&self, block: Block) -> Option<Block> {
        self.nodes[block].enclosing.expand()
    }

    fn enter(&mut self, block: Block, index: usize) {
        self.nodes[block] = Node { visited: true, depth: index as u32 + 1, ..Node::default() };
    }

    /// Handles an edge to a block that the search has met.
    fn revisit(&mut self, from: Block, to: Block) {
        if self.nodes[to].depth > 0 {
            self.nodes[to].is_header = true;
            return self.nest(from, to);
        }
        let mut headers = std::iter::successors(self.enclosing(to), |&inner| self.enclosing(inner));
        if let Some(header) = headers.find(|&header| self.nodes[header].depth > 0) {
            self.nest(from, header);
        }
    }

    /// Weaves `header` into the chain of loops around `block`, which is sorted by search depth.
    fn nest(&mut self, mut block: Block, mut header: Block) {
        while block != header {
            let Some(current) = self.enclosing(block) else {
                self.nodes[block].enclosing = header.into();
                return;
            };
            if self.nodes[current].depth < self.nodes[header].depth {
                self.nodes[block].enclosing = header.into();
                (block, header) = (header, current);
            } else {
                block = current;
            }
        }
    }
}
