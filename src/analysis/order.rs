//! The order in which a thread runs the blocks, with the graph, dominators and loops in its terms.

use std::ops::Range;

use cranelift_codegen::entity::{Keys, PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::{Block, Function};
use cranelift_codegen::packed_option::PackedOption;

use super::loops::{LoopForest, successors};
use crate::{Error, ErrorKind, Result};

const MAX_LOOP_DEPTH: u32 = 4096;

/// A reachable block, by its place in a [`BlockOrder`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Position(u32);
entity_impl!(Position, "position");

impl Position {
    pub(crate) const ENTRY: Self = Self(0);
}

/// A loop. Loops are numbered in the order of their headers, so outer ones come first.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Loop(u32);
entity_impl!(Loop, "loop");

/// A loop is the blocks from its header to its last.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LoopData {
    pub header: Position,
    pub last: Position,
    pub parent: Option<Loop>,
    /// 1 for an outermost loop.
    pub depth: u32,
}

impl LoopData {
    pub(crate) fn contains(&self, position: Position) -> bool {
        (self.header..=self.last).contains(&position)
    }
}

/// The reachable blocks, ordered so that each loop is contiguous and every edge goes forward, except
/// those from within a loop to its header. That holds for irreducible loops too: their other
/// entries are forward edges into the middle.
pub(crate) struct BlockOrder {
    nodes: PrimaryMap<Position, Node>,
    positions: SecondaryMap<Block, PackedOption<Position>>,
    /// The lists of successors, then those of predecessors.
    edges: Vec<Position>,
    loops: PrimaryMap<Loop, LoopData>,
}

struct Node {
    block: Block,
    innermost: PackedOption<Loop>,
    dominator: Position,
    /// A dominator further up, and how many levels that is. The spacing is that of Myers, "An
    /// Applicative Random-Access Stack" (1983), so any height takes logarithmically many steps.
    shortcut: (Position, u32),
    successors: Range<u32>,
    predecessors: Range<u32>,
}

impl BlockOrder {
    pub(crate) fn compute(function: &Function) -> Self {
        let forest = LoopForest::of(function);
        let mut order = Self {
            nodes: PrimaryMap::with_capacity(forest.postorder.len()),
            positions: SecondaryMap::with_capacity(function.dfg.num_blocks()),
            edges: Vec::with_capacity(4 * forest.postorder.len()),
            loops: PrimaryMap::new(),
        };
        order.lay_out(&forest);
        order.link(function);
        order.find_dominators();
        order
    }

    /// Analyses walk the loops around a block, so their cost grows with the nesting.
    pub(crate) fn check_nesting(&self, function: &Function) -> Result<()> {
        let Some(too_deep) = self.loops.values().find(|data| data.depth > MAX_LOOP_DEPTH) else {
            return Ok(());
        };
        let error =
            Error::new(ErrorKind::Limit, format!("loops nest more than {MAX_LOOP_DEPTH} deep"));
        let first = function.layout.first_inst(self.block(too_deep.header));
        Err(error.at(function, first.expect("no verified block is empty")))
    }

    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn positions(&self) -> Keys<Position> {
        self.nodes.keys()
    }

    pub(crate) fn block(&self, position: Position) -> Block {
        self.nodes[position].block
    }

    /// `None` for an unreachable block.
    pub(crate) fn position(&self, block: Block) -> Option<Position> {
        self.positions[block].expand()
    }

    /// One for each target of the terminator, in its order.
    pub(crate) fn successors(&self, position: Position) -> &[Position] {
        self.edge_list(&self.nodes[position].successors)
    }

    /// One for each edge, in ascending order.
    pub(crate) fn predecessors(&self, position: Position) -> &[Position] {
        self.edge_list(&self.nodes[position].predecessors)
    }

    /// The immediate dominator, which comes earlier. The entry block is its own.
    pub(crate) fn dominator(&self, position: Position) -> Position {
        self.nodes[position].dominator
    }

    pub(crate) fn loops(&self) -> &PrimaryMap<Loop, LoopData> {
        &self.loops
    }

    pub(crate) fn innermost_loop(&self, position: Position) -> Option<Loop> {
        self.nodes[position].innermost.expand()
    }

    /// The loops around a block, innermost first.
    pub(crate) fn loops_around(&self, position: Position) -> impl Iterator<Item = Loop> {
        std::iter::successors(self.innermost_loop(position), |&inner| self.loops[inner].parent)
    }

    fn edge_list(&self, range: &Range<u32>) -> &[Position] {
        &self.edges[range.start as usize..range.end as usize]
    }

    /// Reverse postorder, with each loop drawn together at its header. A header finishes last in
    /// its loop, so this is a topological order at every level of nesting.
    fn lay_out(&mut self, forest: &LoopForest) {
        let mut first_member = SecondaryMap::<Block, PackedOption<Block>>::new();
        let mut next_member = SecondaryMap::<Block, PackedOption<Block>>::new();
        let mut next = PackedOption::default();
        for &block in &forest.postorder {
            let first = forest.enclosing(block).map_or(&mut next, |head| &mut first_member[head]);
            next_member[block] = std::mem::replace(first, block.into());
        }

        let mut open: Option<Loop> = None;
        loop {
            if let Some(block) = next.expand() {
                let position = self.nodes.next_key();
                next = next_member[block];
                if forest.is_header(block) {
                    let depth = open.map_or(0, |outer| self.loops[outer].depth) + 1;
                    let data = LoopData { header: position, last: position, parent: open, depth };
                    open = Some(self.loops.push(data));
                    next = first_member[block];
                }
                self.positions[block] = position.into();
                self.nodes.push(Node {
                    block,
                    innermost: open.into(),
                    dominator: Position::ENTRY,
                    shortcut: (Position::ENTRY, 0),
                    successors: 0..0,
                    predecessors: 0..0,
                });
            } else if let Some(finished) = open {
                let data = &mut self.loops[finished];
                data.last = Position(self.nodes.len() as u32 - 1);
                next = next_member[self.nodes[data.header].block];
                open = data.parent;
            } else {
                return;
            }
        }
    }

    fn link(&mut self, function: &Function) {
        for node in self.nodes.values_mut() {
            let start = self.edges.len() as u32;
            let targets = successors(function, node.block);
            self.edges.extend(targets.filter_map(|block| self.positions[block].expand()));
            node.successors = start..self.edges.len() as u32;
        }

        for &target in &self.edges {
            self.nodes[target].predecessors.end += 1;
        }
        let mut end = self.edges.len() as u32;
        for node in self.nodes.values_mut() {
            let count = node.predecessors.end;
            node.predecessors = end..end;
            end += count;
        }
        self.edges.resize(end as usize, Position::ENTRY);
        for source in self.nodes.keys() {
            for edge in self.nodes[source].successors.clone() {
                let list = &mut self.nodes[self.edges[edge as usize]].predecessors;
                self.edges[list.end as usize] = source;
                list.end += 1;
            }
        }
    }

    /// Cooper, Harvey and Kennedy, "A Simple, Fast Dominance Algorithm". The first round sees forward
    /// edges only, which is exact unless a loop is irreducible.
    fn find_dominators(&mut self) {
        self.refine_dominators(false);
        while !self.loops.is_empty() && self.refine_dominators(true) {}
    }

    fn refine_dominators(&mut self, with_back_edges: bool) -> bool {
        let mut changed = false;
        for position in self.nodes.keys().skip(1) {
            let sources = self.predecessors(position).iter().copied();
            let dominator = sources
                .filter(|&source| with_back_edges || source < position)
                .reduce(|a, b| self.common_dominator(a, b))
                .unwrap_or(Position::ENTRY);
            changed |=
                std::mem::replace(&mut self.nodes[position].dominator, dominator) != dominator;

            let (middle, lower) = self.nodes[dominator].shortcut;
            let (top, upper) = self.nodes[middle].shortcut;
            self.nodes[position].shortcut = if lower == upper {
                (top, lower.saturating_add(upper) | 1)
            } else {
                (dominator, 1)
            };
        }
        changed
    }

    /// The latest block that dominates both.
    pub(crate) fn common_dominator(&self, mut a: Position, mut b: Position) -> Position {
        while a != b {
            let (earlier, later) = (a.min(b), &self.nodes[a.max(b)]);
            let (shortcut, _) = later.shortcut;
            (a, b) = (earlier, if shortcut >= earlier { shortcut } else { later.dominator });
        }
        a
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use cranelift_codegen::dominator_tree::DominatorTree;
    use cranelift_codegen::flowgraph::ControlFlowGraph;

    use super::*;

    fn random_graph(random: &mut fastrand::Rng) -> Function {
        let count = random.u32(2..12);
        let mut text = "function %f(i32) {\nblock0(v0: i32):\njump block1\n".to_owned();
        for block in 1..count {
            let [a, b] = [(); 2].map(|()| random.u32(1..count));
            match random.u8(..8) {
                0 => writeln!(text, "block{block}:\nreturn"),
                1 | 2 => writeln!(text, "block{block}:\njump block{a}"),
                _ => writeln!(text, "block{block}:\nbrif v0, block{a}, block{b}"),
            }
            .unwrap();
        }
        cranelift_reader::parse_functions(&(text + "}")).unwrap().remove(0)
    }

    #[test]
    fn only_edges_to_a_header_go_back_and_dominators_are_cranelifts() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let function = random_graph(&mut random);
            let order = BlockOrder::compute(&function);
            let graph = ControlFlowGraph::with_function(&function);
            let tree = DominatorTree::with_function(&function, &graph);
            assert_eq!(order.len(), tree.cfg_postorder().len(), "{function}");
            for position in order.positions().skip(1) {
                let dominator = order.block(order.dominator(position));
                assert_eq!(Some(dominator), tree.idom(order.block(position)), "{function}");
                for &target in order.successors(position).iter().filter(|&&to| to <= position) {
                    let mut loops = order.loops_around(position).map(|id| order.loops()[id]);
                    assert!(loops.any(|data| data.header == target), "{function}");
                }
            }
        }
    }
}
