//! Reconvergence: turns any control flow into `goto` and `join` (isa.md 5).
//!
//! BlockCode stay in their order. A lane that branches parks at its target, and the thread goes on with
//! whichever lanes are next in the layout. Each loop gets one latch behind its last block, so that
//! all its lanes finish an iteration before any starts the next.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use cranelift_codegen::entity::{EntityRef, PrimaryMap, SecondaryMap, entity_impl};

use super::Facts;
use super::emit::BlockCode;
use super::mir::{Body, Cond, MBlock, Terminator};
use crate::analysis::{BlockOrder, Loop};
use crate::isa::{AluOp, BranchOp, Flag, Operation};

/// A place that lanes can go to. Labels are numbered in the order of the layout.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Label(u32);
entity_impl!(Label, "label");

impl Label {
    fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// A piece of the final program.
pub(super) enum Item {
    /// `loops` says whether a later branch comes back here.
    Label { label: Label, loops: bool },
    /// Instructions of [`BlockCode`], for the lanes where the condition holds.
    Code(Range<u32>, Option<Cond<Flag>>),
    /// Without a JIP, it is the following instruction.
    Branch { op: BranchOp, cond: Option<Cond<Flag>>, jip: Option<Label>, uip: Option<Label> },
}

#[derive(Clone, Copy)]
enum Node {
    Block(MBlock),
    Latch { header: Label },
    End,
}

/// The kernel as a thread runs it: one sequence, with branches that park and wake lanes.
#[derive(Default)]
pub(crate) struct ThreadProgram {
    pub(super) items: Vec<Item>,
    nodes: PrimaryMap<Label, NodeData>,
    /// Where lanes go that enter the block; for one that was left out, that is its target.
    entries: SecondaryMap<MBlock, Label>,
    latches: SecondaryMap<Loop, Label>,
    /// The labels ahead at which lanes may be parked.
    open: BinaryHeap<Reverse<Label>>,
}

struct NodeData {
    node: Node,
    /// For a loop's header.
    latch: Option<Label>,
    edges_in: u32,
}

/// The kernel as a lane runs it.
#[derive(Clone, Copy)]
struct Graph<'a> {
    body: &'a Body,
    order: &'a BlockOrder,
    code: &'a BlockCode,
    has_fused_threads: bool,
}

pub(crate) fn run(body: &Body, facts: &Facts, code: &BlockCode, program: &mut ThreadProgram) {
    let has_fused_threads = facts.config.description().has_fused_threads;
    program.lay_out(Graph { body, order: &facts.order, code, has_fused_threads });
}

impl Graph<'_> {
    fn headed_loop(self, block: MBlock) -> Option<Loop> {
        let data = &self.body.blocks[block];
        let innermost = self.order.innermost_loop(data.position);
        innermost.filter(|&id| !data.is_edge && self.order.loops()[id].header == data.position)
    }

    /// Whether an edge's moves can run before its branch, predicated like it.
    fn is_predicable(self, edge: MBlock, cond: Cond<Flag>) -> bool {
        let range = &self.code.ranges[edge];
        self.body.blocks[edge].is_edge
            && self.code.insts[range.start as usize..range.end as usize].iter().all(|inst| {
                let is_move = matches!(inst.op, Operation::Alu(alu) if alu.op == AluOp::Mov);
                is_move && inst.predicate.is_none() && (cond.uniform || !inst.exec.no_mask)
            })
    }
}

impl ThreadProgram {
    fn lay_out(&mut self, graph: Graph) {
        self.items.clear();
        self.open.clear();
        self.choose_nodes(graph);
        let mut label = Label(0);
        while let Some(data) = self.nodes.get(label) {
            let (node, latch) = (data.node, data.latch);
            self.items.push(Item::Label { label, loops: latch.is_some() });
            // Lanes that leave a loop early wait behind it, so that join is open throughout.
            self.open.extend(latch.map(|latch| Reverse(latch.next())));
            self.join(label);
            match node {
                Node::Block(block) => label = self.block(graph, block, label),
                Node::Latch { header } => self.repeat(None, header, label),
                Node::End => self.items.push(Item::Code(graph.code.epilogue.clone(), None)),
            }
            label = label.next();
        }
    }

    /// Labels the blocks that have code of their own, and the latches, and sends the edges into all
    /// other blocks on to the labelled ones.
    fn choose_nodes(&mut self, graph: Graph) {
        let (blocks, order) = (&graph.body.blocks, graph.order);
        self.nodes.clear();
        let mut add = |node| self.nodes.push(NodeData { node, latch: None, edges_in: 0 });
        let mut headers = SecondaryMap::<Loop, Label>::new();
        let mut left_out = Vec::new();
        let mut branch = None;
        for (block, data) in blocks {
            branch = graph.code.conditions[block].or(branch);
            let is_idle =
                graph.code.ranges[block].is_empty() && data.terminator.targets().len() < 2;
            let is_hoisted = branch.is_some_and(|cond| graph.is_predicable(block, cond));
            let headed = graph.headed_loop(block);
            if (is_idle || is_hoisted) && headed.is_none() && block.index() > 0 {
                left_out.push(block);
            } else {
                self.entries[block] = add(Node::Block(block));
                headed.inspect(|&id| headers[id] = self.entries[block]);
            }
            if blocks.get(MBlock::new(block.index() + 1)).is_none_or(|next| !next.is_edge) {
                let loops = order.loops_around(data.position);
                for id in loops.take_while(|&id| order.loops()[id].last == data.position) {
                    self.latches[id] = add(Node::Latch { header: headers[id] });
                }
            }
        }
        let end = add(Node::End);
        for id in order.loops().keys() {
            self.nodes[headers[id]].latch = Some(self.latches[id]);
        }
        for &block in left_out.iter().rev() {
            let target = blocks[block].terminator.targets().first();
            self.entries[block] =
                target.map_or(end, |&target| self.destination(graph, block, target));
        }
        for label in self.nodes.keys() {
            let Node::Block(block) = self.nodes[label].node else { continue };
            for &target in blocks[block].terminator.targets() {
                let destination = self.destination(graph, block, target);
                self.nodes[destination].edges_in += 1;
            }
        }
    }

    fn destination(&self, graph: Graph, from: MBlock, to: MBlock) -> Label {
        match graph.headed_loop(to) {
            Some(id) if to <= from => self.latches[id],
            _ => self.entries[to],
        }
    }

    fn nearest_open(&self) -> Option<Label> {
        self.open.peek().map(|nearest| nearest.0)
    }

    fn join(&mut self, label: Label) {
        if self.nearest_open() == Some(label) {
            while self.nearest_open() == Some(label) {
                self.open.pop();
            }
            let jip = self.nearest_open();
            self.items.push(Item::Branch { op: BranchOp::Join, cond: None, jip, uip: None });
        }
    }

    /// Returns the last label that it dealt with.
    fn block(&mut self, graph: Graph, block: MBlock, label: Label) -> Label {
        self.items.push(Item::Code(graph.code.ranges[block].clone(), None));
        let (cond, targets) = match graph.body.blocks[block].terminator {
            Terminator::Branch { targets, .. } => {
                (graph.code.conditions[block].expect("a branch has a flag"), targets)
            }
            Terminator::Jump { target, .. } => {
                self.go(graph, None, self.destination(graph, block, target), label);
                return label;
            }
            Terminator::Exit => {
                self.go(graph, None, Label::new(self.nodes.len() - 1), label);
                return label;
            }
        };
        let mut edges =
            [(cond, targets[0]), (cond.inverted(), targets[1])].map(|(cond, target)| {
                if graph.is_predicable(target, cond) {
                    self.items.push(Item::Code(graph.code.ranges[target].clone(), Some(cond)));
                }
                (cond, self.destination(graph, block, target))
            });
        edges.sort_by_key(|edge| edge.1);
        let [(to_near, near), (to_far, far)] = edges;

        // The usual end of a loop needs no latch of its own.
        if let NodeData { node: Node::Latch { header }, edges_in: 1, .. } = self.nodes[near]
            && (near, far) == (label.next(), near.next())
        {
            self.repeat(Some(to_near), header, near);
            return near;
        }
        if near != far {
            self.go(graph, Some(to_far), far, label);
        }
        self.go(graph, None, near, label);
        label
    }

    /// Sends lanes forward from the end of the node `from`.
    fn go(&mut self, graph: Graph, cond: Option<Cond<Flag>>, to: Label, from: Label) {
        if to == from.next() {
            return;
        }
        // Fused threads may disagree even on a uniform condition, and `jmpi` may not pass a join.
        let all_agree = cond.is_none_or(|cond| cond.uniform) && !graph.has_fused_threads;
        self.items.push(if all_agree && self.nearest_open().is_none_or(|open| open >= to) {
            Item::Branch { op: BranchOp::Jmpi, cond, jip: Some(to), uip: None }
        } else {
            self.open.push(Reverse(to));
            Item::Branch { op: BranchOp::Goto, cond, jip: self.nearest_open(), uip: Some(to) }
        });
    }

    fn repeat(&mut self, cond: Option<Cond<Flag>>, header: Label, latch: Label) {
        let (jip, uip) = (Some(latch.next()), Some(header));
        self.items.push(Item::Branch { op: BranchOp::GotoBackward, cond, jip, uip });
    }
}
