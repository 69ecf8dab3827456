//! Estimates how often a thread runs each block and edge.
//!
//! A uniform branch shares its runs among its arms. A thread runs both arms of a divergent branch,
//! but the block where they meet only once. Cold blocks are rare, and any place in a loop runs more
//! often than all of the loop's exits together.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::Function;

use super::{BlockOrder, Divergence, Loop, Position};

/// Runs per thread, in fixed point so that equal sums compare equal. Never zero.
pub(crate) type Frequency = u128;

/// The frequency of the entry block.
pub(crate) const ONCE: Frequency = 1 << 32;
/// The greatest frequency, reached at about 12 nested loops.
/// It leaves room to scale frequencies and to add them up.
const MAX: Frequency = ONCE << 60;
/// A header runs this many times as often as the rarest block in its loop, so that four nested
/// uniform branches still get different frequencies.
const LOOP_RANGE: Frequency = 16;
/// How many loops an edge into the middle of a nest counts for. It is more than [`MAX`] tells
/// apart.
const MAX_ENTERED: usize = 16;
/// How much likelier an ordinary edge is than a cold one. It is a guess: only the order of
/// frequencies matters to their users.
const COLD_ODDS: Frequency = 1024;

/// The frequencies of one function.
pub(crate) struct Frequencies {
    /// Each block's frequency, and the index of its first edge in `edges`.
    blocks: SecondaryMap<Position, (Frequency, usize)>,
    edges: Vec<Frequency>,
}

impl Frequencies {
    pub(crate) fn compute(
        function: &Function,
        order: &BlockOrder,
        divergence: &Divergence,
    ) -> Self {
        let mut estimator = Estimator {
            function,
            order,
            found: Self { blocks: SecondaryMap::with_capacity(order.len()), edges: Vec::new() },
            loops: SecondaryMap::new(),
        };
        estimator.count_exits();
        for position in order.positions() {
            estimator.enter(position);
            estimator.leave(position, divergence.branches_divergently(order.block(position)));
        }
        estimator.found
    }

    pub(crate) fn block(&self, position: Position) -> Frequency {
        self.blocks[position].0
    }

    /// `index` counts in [`BlockOrder::successors`].
    pub(crate) fn edge(&self, from: Position, index: usize) -> Frequency {
        self.edges[self.blocks[from].1 + index]
    }
}

#[derive(Clone, Copy, Default)]
struct LoopFlow {
    entries: Frequency,
    exit_edges: u32,
}

struct Estimator<'a> {
    function: &'a Function,
    order: &'a BlockOrder,
    /// Until a block is entered, its frequency is the sum of the forward edges to it.
    found: Frequencies,
    loops: SecondaryMap<Loop, LoopFlow>,
}

impl Estimator<'_> {
    /// An exit is counted in the innermost loop that it leaves, and handed on to those around that.
    fn count_exits(&mut self) {
        let order = self.order;
        let mut outermost_of = SecondaryMap::<Loop, u32>::new();
        for from in order.positions() {
            let Some(innermost) = order.innermost_loop(from) else { continue };
            for left in
                order.successors(from).iter().filter_map(|&to| order.outermost_left(from, to))
            {
                self.loops[innermost].exit_edges += 1;
                outermost_of[left] += 1;
            }
        }
        for (id, data) in order.loops().iter().rev() {
            if let Some(parent) = data.parent {
                self.loops[parent].exit_edges += self.loops[id].exit_edges - outermost_of[id];
            }
        }
    }

    /// The least frequency within a loop, or outside all loops.
    fn floor(&self, within: Option<Loop>) -> Frequency {
        within.map_or(1, |id| {
            let LoopFlow { entries, exit_edges } = self.loops[id];
            (2 * entries * Frequency::from(exit_edges.max(1))).clamp(1, MAX)
        })
    }

    fn enter(&mut self, position: Position) {
        let order = self.order;
        let innermost = order.innermost_loop(position);
        let heads = innermost.filter(|&id| order.loops()[id].header == position);
        let level = heads.map_or(innermost, |id| order.loops()[id].parent);

        // Lanes that parted arrive together, so a block runs no more often than its dominator.
        let dominator = order.dominator(position);
        let limit = match order.outermost_left(dominator, position) {
            _ if level.is_some_and(|id| !order.loops()[id].contains(dominator)) => MAX,
            Some(left) => self.loops[left].entries,
            None => self.found.block(dominator),
        };
        let arrivals = match position {
            Position::ENTRY => ONCE,
            _ => self.found.block(position).min(limit).max(self.floor(level)),
        };
        let runs = heads.map_or(arrivals, |id| {
            self.loops[id].entries = (self.loops[id].entries + arrivals).min(MAX);
            (LOOP_RANGE * self.floor(heads)).min(MAX)
        });
        self.found.blocks[position] = (runs, self.found.edges.len());
    }

    fn leave(&mut self, from: Position, divergent: bool) {
        let (order, layout) = (self.order, &self.function.layout);
        let targets = order.successors(from);
        let weight = |to| if layout.is_cold(order.block(to)) { 1 } else { COLD_ODDS };
        let heaviest = targets.iter().copied().map(weight).max().unwrap_or(1);

        // A loop is left as often as it is entered, whichever iteration that happens in.
        let exit = |this: &Self, to| {
            let left = order.outermost_left(from, to)?;
            let flow = this.loops[left];
            let ways = if divergent { 1 } else { flow.exit_edges.into() };
            let runs = flow.entries * weight(to) / heaviest / ways;
            Some(runs.max(this.floor(order.loops()[left].parent)))
        };
        let (mut staying, mut weights) = (self.found.block(from), 0);
        for &to in targets {
            match exit(self, to) {
                Some(runs) => staying = staying.saturating_sub(runs),
                None => weights += weight(to),
            }
        }

        for &to in targets {
            let runs = exit(self, to).unwrap_or_else(|| {
                let mut share = staying * weight(to) / heaviest;
                if !divergent {
                    // Taking each share from what is left makes the shares add up exactly.
                    share = staying * weight(to) / weights;
                    (staying, weights) = (staying - share, weights - weight(to));
                }
                share.max(self.floor(order.innermost_loop(from)))
            });
            self.found.edges.push(runs);
            if to > from {
                self.found.blocks[to].0 += runs;
            }
            let entered = order.loops_left(to, from).take(MAX_ENTERED);
            for id in entered.filter(|&id| order.loops()[id].header != to) {
                self.loops[id].entries = (self.loops[id].entries + runs).min(MAX);
            }
        }
    }
}
