//! Which values and branches can differ between the active lanes of a thread.
//!
//! A thread runs the blocks in [`BlockOrder`], and all lanes in a loop finish an iteration before
//! any starts the next. So lanes that a branch splits are together again at the first block that no
//! edge from the blocks between jumps over, and one walk in that order finds every place where
//! lanes reconverge.
//!
//! A value is divergent for one of three reasons, each shown here:
//!
//! ```text
//! block0:
//!     v0 = xe_walker_launch_id(0)    divergent, as the table of intrinsics says
//!     v1 = xe_runtime_value(0)       uniform
//!     v2 = icmp ult v0, v1           divergent (1): an operand is
//!     brif v2, block1, block2(v1)    a divergent branch: lanes are split until block2
//! block1:
//!     v3 = iadd v1, v1               uniform: the lanes that are active here agree on it
//!     jump block2(v3)
//! block2(v4):                        divergent (2): both arguments are uniform, but split lanes
//!     jump block3(v1)                bring different ones
//! block3(v5):
//!     v6 = iadd v5, v1               the same in all lanes that are still in the loop
//!     v7 = icmp ult v6, v0
//!     brif v7, block3(v6), block4    lanes leave in different iterations
//! block4:
//!     store v6, ...                  divergent (3): each lane sees the v6 of its last iteration
//! ```
//!
//! The third reason shows only at the use in block4, after the walk has passed v6. So v6 is marked
//! and the walk repeats, which makes v5 divergent too.

use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, Function, Inst, Opcode, Value};

use super::{BlockOrder, Loop, Position};
use crate::ir::{Effect, Intrinsics, Variation, arguments, destinations, resolve};

/// Each walk may find only one more divergent parameter. Past this many, all loops diverge, which
/// is safe. Halving or doubling it changes the code of no benchmark pipeline.
const MAX_WALKS: usize = 32;
/// A value that is used more loops away than this counts as divergent, which is safe and bounds the
/// cost of each use. Halving or doubling it changes the code of no benchmark pipeline.
const MAX_LOOPS_LEFT: usize = 32;

/// How the hardware takes a branch whose condition is the same in all lanes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UniformBranches {
    /// It skips the other arm.
    Skip,
    /// It may run the other arm with no lane active, as a fused thread does. Unmasked writes
    /// happen all the same, so for them every branch diverges.
    MayRunBothArms,
}

/// The values and branches that may differ by lane. All others are uniform.
pub(crate) struct Divergence {
    values: SecondaryMap<Value, Uniformity>,
    branches: EntitySet<Block>,
}

/// Whether the active lanes agree on a value.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Uniformity {
    #[default]
    Uniform,
    /// Uniform within each iteration of this loop.
    UniformIn(Loop),
    Divergent,
}

impl Divergence {
    pub(crate) fn compute(
        function: &Function,
        intrinsics: &Intrinsics,
        order: &BlockOrder,
        uniform_branches: UniformBranches,
    ) -> Self {
        let mut propagation = Propagation {
            function,
            intrinsics,
            order,
            uniform_branches,
            found: Self {
                values: vec![Uniformity::Uniform; function.dfg.num_values()].into(),
                branches: EntitySet::new(),
            },
            splits: Vec::new(),
            loops: SecondaryMap::new(),
            carried_out: Vec::new(),
            again: true,
        };
        let mut walks = 0;
        while std::mem::take(&mut propagation.again) {
            walks += 1;
            if walks == MAX_WALKS {
                order.loops().keys().for_each(|id| propagation.give_up_on(id));
            }
            propagation.splits.clear();
            order.positions().for_each(|position| propagation.visit_block(position));
            // Only now is it known which loops diverge.
            while let Some((argument, parameter, target)) = propagation.carried_out.pop() {
                if propagation.is_divergent_at(argument, target) {
                    propagation.mark_passed(parameter);
                }
            }
        }
        propagation.found
    }

    /// A value that lanes carry out of a loop in different iterations counts as divergent inside
    /// the loop too.
    pub(crate) fn is_divergent(&self, value: Value) -> bool {
        self.values[value] == Uniformity::Divergent
    }

    /// Whether lanes may leave the block by different edges.
    pub(crate) fn branches_divergently(&self, block: Block) -> bool {
        self.branches.contains(block)
    }
}

/// A block, or the end of an iteration, which follows the loop's last block.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Point(u32);

impl Point {
    fn at(position: Position) -> Self {
        Self(2 * position.as_u32())
    }

    fn after(position: Position) -> Self {
        Self(2 * position.as_u32() + 1)
    }
}

/// Lanes part at the end of `from`, and may be apart up to `until`.
#[derive(Clone, Copy)]
struct Split {
    from: Position,
    until: Point,
}

#[derive(Clone, Copy, Default)]
struct LoopFacts {
    /// Lanes may leave in different iterations.
    diverges: bool,
    furthest_exit: Point,
    /// The most loops around this one that an exit leaves as well.
    outer_loops_left: u32,
    /// The most loops around this one that lanes enter from the side with it, while apart.
    outer_loops_entered: u32,
}

impl LoopFacts {
    fn note_exit(&mut self, arrival: Point, outer_loops: u32) {
        self.furthest_exit = self.furthest_exit.max(arrival);
        self.outer_loops_left = self.outer_loops_left.max(outer_loops);
    }

    fn note_side_entry(&mut self, outer_loops: u32) {
        self.diverges = true;
        self.outer_loops_entered = self.outer_loops_entered.max(outer_loops);
    }
}

struct Propagation<'a> {
    function: &'a Function,
    intrinsics: &'a Intrinsics,
    order: &'a BlockOrder,
    uniform_branches: UniformBranches,
    found: Divergence,
    /// The open splits, as a stack. Later ones end sooner: a split that outlasts an earlier one
    /// replaces it.
    splits: Vec<Split>,
    loops: SecondaryMap<Loop, LoopFacts>,
    /// The uniform arguments of edges that leave a loop, with their parameters and targets.
    carried_out: Vec<(Value, Value, Position)>,
    /// A value that the walk has passed turned out divergent, so it has to repeat.
    again: bool,
}

impl Propagation<'_> {
    fn visit_block(&mut self, position: Position) {
        let (function, order) = (self.function, self.order);
        let block = order.block(position);
        let entries = order.predecessors(position).partition_point(|&source| source < position);
        let (dfg, innermost) = (&function.dfg, order.innermost_loop(position));
        if self.apart_since(Point::at(position)) >= Some(order.dominator(position)) && entries > 1 {
            self.define(dfg.block_params(block), Uniformity::Divergent);
        } else if let Some(id) = innermost {
            self.define(dfg.block_params(block), Uniformity::UniformIn(id));
        }
        let terminator = function.layout.last_inst(block);
        for inst in function.layout.block_insts(block) {
            if self.varies(inst, position) {
                self.define(dfg.inst_results(inst), Uniformity::Divergent);
                if Some(inst) == terminator && dfg.insts[inst].opcode().is_branch() {
                    self.found.branches.insert(block);
                }
            } else if let Some(id) = innermost.filter(|_| !self.is_invariant(inst)) {
                self.define(dfg.inst_results(inst), Uniformity::UniformIn(id));
            }
        }
        self.follow_edges(position);
        for id in order.loops_around(position).take_while(|&id| order.loops()[id].last == position)
        {
            self.close_loop(id);
        }
    }

    /// What an earlier walk found divergent stays so.
    fn define(&mut self, values: &[Value], uniformity: Uniformity) {
        for &value in values {
            if !self.found.is_divergent(value) {
                self.found.values[value] = uniformity;
            }
        }
    }

    /// Whether an instruction's results, or the way that it branches, can differ by lane.
    fn varies(&mut self, inst: Inst, position: Position) -> bool {
        let dfg = &self.function.dfg;
        let mut by_argument = false;
        for &argument in arguments(dfg, inst) {
            by_argument |= self.is_divergent_at(argument, position);
        }
        match dfg.insts[inst].opcode() {
            Opcode::Call => match self.intrinsics.called_by(dfg, inst).map(|i| i.variation()) {
                Some(Variation::WithArguments) => by_argument,
                Some(Variation::WithAllArguments) => {
                    dfg.inst_args(inst).iter().all(|&it| self.is_divergent_at(it, position))
                }
                Some(Variation::Never) => false,
                Some(Variation::ByLane) | None => true,
            },
            Opcode::CallIndirect => true,
            Opcode::StackAddr | Opcode::AtomicRmw | Opcode::AtomicCas | Opcode::AtomicLoad => true,
            Opcode::Brif | Opcode::BrTable => {
                by_argument || self.uniform_branches == UniformBranches::MayRunBothArms
            }
            _ => by_argument,
        }
    }

    #[inline]
    fn is_divergent_at(&mut self, value: Value, position: Position) -> bool {
        match self.found.values[value] {
            Uniformity::Divergent => true,
            Uniformity::Uniform if !self.function.dfg.value_is_alias(value) => false,
            _ => self.turns_divergent_at(value, position),
        }
    }

    #[inline(never)]
    fn turns_divergent_at(&mut self, value: Value, position: Position) -> bool {
        let value = resolve(&self.function.dfg, value);
        match self.found.values[value] {
            Uniformity::UniformIn(home) if self.leaves_divergently(home, position) => {
                self.mark_passed(value);
                true
            }
            uniformity => uniformity == Uniformity::Divergent,
        }
    }

    /// Whether a use here sees values from different iterations of `home` or a loop around it.
    fn leaves_divergently(&self, home: Loop, position: Position) -> bool {
        let header = self.order.loops()[home].header;
        let mut left = self.order.loops_left(header, position).enumerate();
        left.any(|(count, id)| count == MAX_LOOPS_LEFT || self.loops[id].diverges)
    }

    /// Whether an instruction gives the same results in every iteration of any loop.
    fn is_invariant(&self, inst: Inst) -> bool {
        let dfg = &self.function.dfg;
        match self.intrinsics.called_by(dfg, inst) {
            Some(called) => {
                called.effect() == Effect::Pure && called.variation() == Variation::Never
            }
            None => dfg.inst_args(inst).is_empty(),
        }
    }

    /// Makes a value divergent whose definition the walk has already passed.
    fn mark_passed(&mut self, value: Value) {
        self.again |= std::mem::replace(&mut self.found.values[value], Uniformity::Divergent)
            != Uniformity::Divergent;
    }

    fn follow_edges(&mut self, position: Position) {
        let (dfg, order) = (&self.function.dfg, self.order);
        let block = order.block(position);
        let apart_since = if self.found.branches.contains(block) {
            Some(position)
        } else {
            self.apart_since(Point::after(position))
        };

        let calls = destinations(self.function, block);
        for (call, &target) in calls.iter().zip(order.successors(position)) {
            let parameters = dfg.block_params(order.block(target));
            let is_exit = order
                .innermost_loop(position)
                .is_some_and(|id| !order.loops()[id].contains(target));
            for (argument, &parameter) in call.args(&dfg.value_lists).zip(parameters) {
                match argument.as_value().filter(|&value| !self.is_divergent_at(value, position)) {
                    None if target <= position => self.mark_passed(parameter),
                    None => self.found.values[parameter] = Uniformity::Divergent,
                    Some(value) if is_exit => self.carried_out.push((value, parameter, target)),
                    Some(_) => {}
                }
            }

            let arrival = match order.innermost_loop(target) {
                Some(id) if target <= position => Point::after(order.loops()[id].last),
                _ => Point::at(target),
            };
            if let Some(from) = apart_since {
                self.split(Split { from, until: arrival });
            }
            self.cross_loops(position, target, arrival, apart_since);
        }
    }

    /// Records the innermost loops that an edge leaves and enters. [`Self::close_loop`] passes
    /// that on to the loops around them.
    fn cross_loops(
        &mut self,
        from: Position,
        to: Position,
        arrival: Point,
        apart_since: Option<Position>,
    ) {
        let order = self.order;
        let loops = order.loops();
        let levels = |inner: Loop, outer: Loop| loops[inner].depth.checked_sub(loops[outer].depth);
        if let Some((inner, outer)) = order.innermost_loop(from).zip(order.outermost_left(from, to))
        {
            self.loops[inner].note_exit(arrival, levels(inner, outer).unwrap_or(0));
            // Lanes that parted before a loop began are together within it.
            let parted_in = apart_since.and_then(|since| match order.outermost_left(from, since) {
                Some(later) => loops[later].parent,
                None => Some(inner),
            });
            if let Some(id) = parted_in.filter(|&id| levels(id, outer).is_some()) {
                self.loops[id].diverges = true;
            }
        }
        // Lanes that wait at a side entry miss the exits before it.
        if apart_since.is_some()
            && let Some(outer) = order.outermost_left(to, from)
            && let Some(inner) = order.loops_around(to).find(|&id| loops[id].header != to)
            && let Some(entered) = levels(inner, outer)
        {
            self.loops[inner].note_side_entry(entered);
        }
    }

    fn give_up_on(&mut self, id: Loop) {
        self.loops[id].diverges = true;
        self.mark_parameters(self.order.loops()[id].header);
    }

    fn mark_parameters(&mut self, header: Position) {
        for &parameter in self.function.dfg.block_params(self.order.block(header)) {
            self.mark_passed(parameter);
        }
    }

    fn close_loop(&mut self, id: Loop) {
        let (order, facts) = (self.order, self.loops[id]);
        let data = order.loops()[id];
        let sources = order.predecessors(data.header);
        let latches = &sources[sources.partition_point(|&at| at < data.header)..];
        // Lanes take a latch in an inner loop at different times, while others still run there.
        // And a block that is kept in the loop may follow the latch, and still read the parameters.
        let is_taken_once = latches == [data.last] && order.innermost_loop(data.last) == Some(id);
        if !is_taken_once && self.apart_since(Point::after(data.last)) >= Some(data.header) {
            self.mark_parameters(data.header);
        }
        // Lanes that leave in different iterations may also leave by different exits.
        if facts.diverges {
            self.split(Split { from: data.last, until: facts.furthest_exit });
        }
        let Some(parent) = data.parent.map(|parent| &mut self.loops[parent]) else { return };
        if let Some(left) = facts.outer_loops_left.checked_sub(1) {
            parent.note_exit(facts.furthest_exit, left);
            parent.diverges |= facts.diverges;
        }
        if let Some(entered) = facts.outer_loops_entered.checked_sub(1) {
            parent.note_side_entry(entered);
        }
    }

    /// The latest split whose lanes may still be apart on arriving here.
    fn apart_since(&mut self, point: Point) -> Option<Position> {
        while self.splits.pop_if(|split| split.until < point).is_some() {}
        self.splits.last().map(|split| split.from)
    }

    fn split(&mut self, split: Split) {
        while self.splits.pop_if(|earlier| earlier.until <= split.until).is_some() {}
        self.splits.push(split);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `v0` differs by lane, and `v1` does not.
    fn is_divergent(body: &str, value: usize) -> bool {
        let text = format!(
            "function %f() {{
                fn0 = %xe_sync_stack_ptr() -> i64
            block0:
                v0 = call fn0()
                v1 = iconst.i64 1
                {body}
                return
            }}"
        );
        let function = cranelift_reader::parse_functions(&text).unwrap().remove(0);
        let (intrinsics, order) = (Intrinsics::of(&function.dfg), BlockOrder::compute(&function));
        Divergence::compute(&function, &intrinsics, &order, UniformBranches::Skip)
            .is_divergent(Value::from_u32(value as u32))
    }

    #[test]
    fn divergence_passes_through_any_number_of_iterations() {
        for count in [2, 3 * MAX_WALKS] {
            let list =
                |item: &dyn Fn(usize) -> String| Vec::from_iter((0..count).map(item)).join(",");
            let body = format!(
                "jump block1({})\nblock1({}):\nbrif v1, block1({}), block2\nblock2:",
                list(&|_| "v1".to_owned()),
                list(&|at| format!("v{}: i64", 2 + at)),
                list(&|at| format!("v{}", (3 + at) % (2 + count))),
            );
            assert!(is_divergent(&body, 2) && !is_divergent(&body, 1));
        }
    }

    #[test]
    fn a_value_diverges_by_leaving_any_divergent_loop() {
        let nest = |depth: usize, outermost_test: &str| {
            let enter = (1..=depth).map(|n| format!("jump block{n}\nblock{n}:\n"));
            let leave = (1..=depth).rev().map(|n| {
                let (test, exit) = (if n == 1 { outermost_test } else { "v1" }, depth + n);
                format!("brif {test}, block{n}, block{exit}\nblock{exit}:\n")
            });
            let (enter, leave) = (String::from_iter(enter), String::from_iter(leave));
            is_divergent(&format!("{enter}v2 = load.i64 v1\n{leave}v3 = iadd v2, v1"), 3)
        };
        assert!(!nest(3, "v1"));
        assert!(nest(3, "v0") && nest(2 * MAX_LOOPS_LEFT, "v0"));
    }
}
