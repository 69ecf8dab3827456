//! The order in which a thread runs the blocks, with the graph, dominators and loops in its terms.
//!
//! Cranelift's analyses do not serve. Its reverse postorder does not keep a loop contiguous, which
//! divergence and reconvergence rely on, and its loop analysis ignores irreducible loops. With this
//! order at hand, dominators take one pass over the forward edges, and common dominators take
//! logarithmic time; walking up the tree was quadratic for thousands of traps that share an exit.

use std::ops::Range;

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::{Keys, PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Block, Function};
use cranelift_codegen::packed_option::PackedOption;

use super::loops::LoopForest;
use crate::ir::{Edge, Incoming, Shortcut, destinations, kept_blocks, no_edges};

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
    shortcut: Shortcut<Loop>,
}

impl LoopData {
    pub(crate) fn contains(&self, position: Position) -> bool {
        (self.header..=self.last).contains(&position)
    }
}

/// The reachable blocks, ordered so that each loop is contiguous and every edge goes forward,
/// except those from within a loop to its header. That holds for irreducible loops too: their other
/// entries are forward edges into the middle. A loop includes the blocks that a token keeps in it,
/// which need not lead back to its header.
pub(crate) struct BlockOrder {
    nodes: PrimaryMap<Position, Node>,
    positions: SecondaryMap<Block, PackedOption<Position>>,
    /// All lists of successors, then all lists of predecessors.
    edges: Vec<Position>,
    loops: PrimaryMap<Loop, LoopData>,
    is_reducible: bool,
}

struct Node {
    block: Block,
    innermost: PackedOption<Loop>,
    dominator: Position,
    shortcut: Shortcut<Position>,
    successors: Range<u32>,
    predecessors: Range<u32>,
}

impl BlockOrder {
    pub(crate) fn compute(function: &Function) -> Self {
        let plain = Self::keeping(function, &[]);
        if plain.loops.is_empty() {
            return plain;
        }
        let outside_its_loop = |(block, token)| {
            let position = plain.position(block)?;
            let data = plain.loops[plain.innermost_loop(plain.position(token)?)?];
            (!data.contains(position) && plain.dominates(data.header, position))
                .then(|| (block, plain.block(data.header)))
        };
        let mut kept = Vec::from_iter(kept_blocks(function).filter_map(outside_its_loop));
        kept.sort_unstable();
        if kept.is_empty() { plain } else { Self::keeping(function, &kept) }
    }

    /// `kept` is as for [`LoopForest::of`].
    fn keeping(function: &Function, kept: &[(Block, Block)]) -> Self {
        let forest = LoopForest::of(function, kept);
        let mut order = Self {
            nodes: PrimaryMap::with_capacity(forest.blocks),
            positions: vec![None.into(); function.dfg.num_blocks()].into(),
            edges: Vec::with_capacity(2 * forest.edges),
            loops: PrimaryMap::new(),
            is_reducible: true,
        };
        order.lay_out(&forest);
        order.link(function);
        order.find_dominators(function);
        order
    }

    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn positions(&self) -> Keys<Position> {
        self.nodes.keys()
    }

    pub(crate) fn blocks(&self) -> impl Iterator<Item = Block> {
        self.nodes.values().map(|node| node.block)
    }

    pub(crate) fn block(&self, position: Position) -> Block {
        self.nodes[position].block
    }

    /// `None` for an unreachable block.
    pub(crate) fn position(&self, block: Block) -> Option<Position> {
        self.positions[block].expand()
    }

    /// The targets of the block's terminator, in its order, with repeats.
    pub(crate) fn successors(&self, position: Position) -> &[Position] {
        self.edge_list(&self.nodes[position].successors)
    }

    /// The source of each edge into the block, in ascending order.
    pub(crate) fn predecessors(&self, position: Position) -> &[Position] {
        self.edge_list(&self.nodes[position].predecessors)
    }

    /// The edges into each block, in the order of [`Self::predecessors`].
    pub(crate) fn incoming_edges(&self, function: &Function) -> Incoming {
        let mut incoming = no_edges(function.dfg.num_blocks());
        for position in self.positions() {
            let Some(branch) = function.layout.last_inst(self.block(position)) else { continue };
            for (index, &target) in (0..).zip(self.successors(position)) {
                incoming[self.block(target)].push(Edge { branch, index });
            }
        }
        incoming
    }

    /// The immediate dominator, which comes earlier. The entry block is its own.
    pub(crate) fn dominator(&self, position: Position) -> Position {
        self.nodes[position].dominator
    }

    /// Whether every path to `b` passes `a`, or ends there.
    #[inline]
    pub(crate) fn dominates(&self, a: Position, b: Position) -> bool {
        a == b || a < b && self.common_dominator(a, b) == a
    }

    /// Whether every loop is entered only through its header.
    pub(crate) fn is_reducible(&self) -> bool {
        self.is_reducible
    }

    pub(crate) fn is_header(&self, position: Position) -> bool {
        self.innermost_loop(position).is_some_and(|id| self.loops[id].header == position)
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

    /// The loops around `from` that are not around `to`, innermost first.
    pub(crate) fn loops_left(&self, from: Position, to: Position) -> impl Iterator<Item = Loop> {
        self.loops_around(from).take_while(move |&id| !self.loops[id].contains(to))
    }

    /// The last of [`Self::loops_left`], in logarithmic time.
    pub(crate) fn outermost_left(&self, from: Position, to: Position) -> Option<Loop> {
        let is_left = |id: &Loop| !self.loops[*id].contains(to);
        let mut left = self.innermost_loop(from).filter(is_left)?;
        while let Some(parent) = self.loops[left].parent.filter(is_left) {
            left = Some(self.loops[left].shortcut.to).filter(is_left).unwrap_or(parent);
        }
        Some(left)
    }

    fn edge_list(&self, range: &Range<u32>) -> &[Position] {
        &self.edges[range.start as usize..range.end as usize]
    }

    /// Reverse postorder, with each loop drawn together at its header. A header finishes last in
    /// its loop, so this is a topological order at every level of nesting.
    fn lay_out(&mut self, forest: &LoopForest) {
        let mut next = forest.first;
        let mut open: Option<Loop> = None;
        loop {
            if let Some(block) = next.expand() {
                let (position, node) = (self.nodes.next_key(), forest.node(block));
                next = node.next;
                if node.is_header {
                    open = Some(self.add_loop(position, open));
                    next = node.first_member;
                }
                self.positions[block] = position.into();
                self.nodes.push(Node {
                    block,
                    innermost: open.into(),
                    dominator: Position::ENTRY,
                    shortcut: Shortcut::of_root(Position::ENTRY),
                    successors: 0..0,
                    predecessors: 0..0,
                });
            } else if let Some(finished) = open {
                let data = &mut self.loops[finished];
                data.last = Position(self.nodes.len() as u32 - 1);
                next = forest.node(self.nodes[data.header].block).next;
                open = data.parent;
            } else {
                return;
            }
        }
    }

    fn add_loop(&mut self, header: Position, parent: Option<Loop>) -> Loop {
        let loops = &mut self.loops;
        let (depth, shortcut) = match parent {
            Some(outer) => {
                (loops[outer].depth + 1, Shortcut::below(outer, |it| loops[it].shortcut))
            }
            None => (1, Shortcut::of_root(loops.next_key())),
        };
        loops.push(LoopData { header, last: header, parent, depth, shortcut })
    }

    fn link(&mut self, function: &Function) {
        for node in self.nodes.values_mut() {
            let start = self.edges.len() as u32;
            for call in destinations(function, node.block) {
                self.edges.push(self.positions[call.block(&function.dfg.value_lists)].unwrap());
            }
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

    /// One round of Cooper, Harvey and Kennedy, "A Simple, Fast Dominance Algorithm", over the
    /// forward edges. That is exact, and cheaper than Cranelift's tree, unless a loop is
    /// irreducible.
    fn find_dominators(&mut self, function: &Function) {
        for position in self.nodes.keys().skip(1) {
            let sources = self.predecessors(position).iter().copied();
            let forward = sources.take_while(|&source| source < position);
            let dominator = forward.reduce(|a, b| self.common_dominator(a, b));
            self.set_dominator(position, dominator.unwrap_or(Position::ENTRY));
        }
        self.is_reducible = self.loops.values().all(|&LoopData { header, .. }| {
            self.predecessors(header).iter().all(|&it| it < header || self.dominates(header, it))
        });
        if !self.is_reducible {
            let graph = ControlFlowGraph::with_function(function);
            let tree = DominatorTree::with_function(function, &graph);
            for position in self.nodes.keys().skip(1) {
                let dominator = tree.idom(self.block(position)).and_then(|it| self.position(it));
                self.set_dominator(position, dominator.unwrap_or(Position::ENTRY));
            }
        }
    }

    fn set_dominator(&mut self, position: Position, dominator: Position) {
        self.nodes[position].shortcut = Shortcut::below(dominator, |it| self.nodes[it].shortcut);
        self.nodes[position].dominator = dominator;
    }

    /// The latest block that dominates both.
    pub(crate) fn common_dominator(&self, mut a: Position, mut b: Position) -> Position {
        while a != b {
            let (earlier, later) = (a.min(b), &self.nodes[a.max(b)]);
            let shortcut = later.shortcut.to;
            (a, b) = (earlier, if shortcut >= earlier { shortcut } else { later.dominator });
        }
        a
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use super::*;

    fn random_graph(random: &mut fastrand::Rng) -> Function {
        let count = if random.u8(..16) == 0 { 60 } else { random.u32(2..12) };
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
                for to in order.positions() {
                    assert_eq!(
                        order.outermost_left(position, to),
                        order.loops_left(position, to).last()
                    );
                }
                for &target in order.successors(position).iter().filter(|&&to| to <= position) {
                    let mut loops = order.loops_around(position).map(|id| order.loops()[id]);
                    assert!(loops.any(|data| data.header == target), "{function}");
                }
            }
        }
    }
}
