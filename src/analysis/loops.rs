//! Finds the loops of any control-flow graph in one depth-first search.
//!
//! A loop's header is the block of it that the search meets first; an irreducible loop has further
//! entries, which are ordinary blocks. The algorithm is that of Wei, Mao, Zou and Chen, "A New
//! Algorithm for Identifying Loops in Decompilation" (SAS 2007). Their sorted lists of headers take
//! quadratic time on a tangled graph, so here they are heaps.

use std::collections::BinaryHeap;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, BlockCall, Function};
use cranelift_codegen::packed_option::PackedOption;
use smallvec::SmallVec;

use crate::ir::destinations;

/// The reachable blocks in reverse postorder, as lists that nest like the loops.
pub(super) struct LoopForest {
    nodes: SecondaryMap<Block, Node>,
    /// The first block of the outermost list.
    pub first: PackedOption<Block>,
    pub blocks: usize,
    pub edges: usize,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Node {
    pub is_header: bool,
    /// The next block in the same loop, where a header stands for its whole loop.
    pub next: PackedOption<Block>,
    /// For a header, the first of the other blocks in its loop.
    pub first_member: PackedOption<Block>,
    progress: Progress,
}

#[derive(Clone, Copy, Default)]
enum Progress {
    #[default]
    Unseen,
    /// The block is at this index of the search path.
    Open(u32),
    /// The search has left the block. This is the header of some loop around it.
    Finished(PackedOption<Block>),
}

/// A block on the search path.
struct Visit<'a> {
    block: Block,
    remaining: &'a [BlockCall],
    /// The indices in the path of the headers that it is known to lead back to.
    headers: BinaryHeap<u32>,
}

/// Most functions are shallow, and their search then allocates nothing.
type Path<'a> = SmallVec<[Visit<'a>; 32]>;

impl LoopForest {
    /// `kept` is sorted. It has blocks that count as branching back to a header which dominates
    /// them, each with that header.
    pub(super) fn of(function: &Function, kept: &[(Block, Block)]) -> Self {
        let count = function.dfg.num_blocks();
        let nodes = vec![Node::default(); count].into();
        let mut forest = Self { nodes, first: None.into(), blocks: 0, edges: 0 };
        let mut path = Path::new();
        path.extend(function.layout.entry_block().map(|entry| forest.enter(function, entry, 0)));
        while let Some(visit) = path.last_mut() {
            // The last successor is searched first, so that the first comes first in the order.
            let Some(call) = visit.remaining.split_off_last() else {
                let own = &kept[kept.partition_point(|it| it.0 < visit.block)..];
                for &(_, header) in own.iter().take_while(|it| it.0 == visit.block) {
                    visit.headers.extend(forest.open_header(header));
                }
                forest.finish(&mut path);
                continue;
            };
            let target = call.block(&function.dfg.value_lists);
            match forest.nodes[target].progress {
                Progress::Unseen => path.push(forest.enter(function, target, path.len())),
                _ => visit.headers.extend(forest.open_header(target)),
            }
        }
        forest
    }

    pub(super) fn node(&self, block: Block) -> Node {
        self.nodes[block]
    }

    fn enter<'a>(&mut self, function: &'a Function, block: Block, index: usize) -> Visit<'a> {
        let remaining = destinations(function, block);
        self.nodes[block].progress = Progress::Open(index as u32);
        (self.blocks, self.edges) = (self.blocks + 1, self.edges + remaining.len());
        Visit { block, remaining, headers: BinaryHeap::new() }
    }

    /// Leaves the last block of the path, and puts it at the front of its loop's list.
    fn finish(&mut self, path: &mut Path) {
        let Some(Visit { block, mut headers, .. }) = path.pop() else { return };
        while headers.peek() == Some(&(path.len() as u32)) {
            headers.pop();
            self.nodes[block].is_header = true;
        }
        let enclosing = headers.peek().map(|&index| path[index as usize].block);
        let list = enclosing.map_or(&mut self.first, |header| &mut self.nodes[header].first_member);
        self.nodes[block].next = std::mem::replace(list, block.into());
        self.nodes[block].progress = Progress::Finished(enclosing.into());
        if let (Some(parent), Some(_)) = (path.last_mut(), enclosing) {
            parent.headers.append(&mut headers);
        }
    }

    /// The index of the block itself if it is on the path, or of the innermost header around it
    /// that is. The blocks on the way there learn to skip the loops that are finished.
    fn open_header(&mut self, mut block: Block) -> Option<u32> {
        loop {
            let outer = match self.nodes[block].progress {
                Progress::Open(index) => return Some(index),
                Progress::Finished(outer) => outer.expand()?,
                Progress::Unseen => return None,
            };
            if let further @ Progress::Finished(_) = self.nodes[outer].progress {
                self.nodes[block].progress = further;
            }
            block = outer;
        }
    }
}
