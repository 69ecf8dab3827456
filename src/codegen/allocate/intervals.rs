//! When each virtual register is in use, along the layout.
//!
//! An interval covers every instruction that the thread may run between a register's first write and
//! its last read, whichever lanes are active. So two registers with disjoint intervals can share
//! bytes even if one is written without the mask, or in another layout.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cranelift_codegen::entity::SecondaryMap;

use crate::analysis::{BlockOrder, Position};
use crate::codegen::mir::{Body, Class, MBlock, Terminator, VReg};

#[derive(Clone, Copy)]
pub(super) struct Interval {
    pub vreg: VReg,
    pub class: Class,
    /// Both ends are included.
    pub start: u32,
    pub end: u32,
    first_block: MBlock,
    last_block: MBlock,
    /// How often it is an argument or a parameter.
    edges: u32,
}

impl Interval {
    pub(super) fn is_on_edge(&self) -> bool {
        self.edges > 0
    }

    /// Whether it lasts no longer than the instructions around a message.
    pub(super) fn is_short(&self) -> bool {
        self.end - self.start <= 48
    }

    /// How many boundaries between blocks lie between its first and last mention.
    pub(super) fn blocks_crossed(&self) -> u64 {
        (self.last_block.as_u32() - self.first_block.as_u32()).into()
    }
}

/// The most of each kind that is in use at one point.
#[derive(Clone, Copy, Default)]
pub(super) struct Peaks {
    pub slots: usize,
    /// The rest count GRFs.
    pub runs: usize,
    pub dwords_on_edges: usize,
    pub other_dwords: usize,
    pub all_dwords: usize,
    /// Runs and other dwords together.
    pub scanned: usize,
}

#[derive(Default)]
pub(super) struct Intervals {
    /// By ascending start.
    pub sorted: Vec<Interval>,
    /// The arguments that have no interval, each with the parameter whose register it is made in.
    pub joined: Vec<(VReg, VReg)>,
    /// For each point, how the use of slots, runs, dwords on edges and other dwords changes there.
    changes: Vec<[i32; 4]>,
    /// One more than the index into `sorted`, while that is in order of first mention.
    indices: SecondaryMap<VReg, u32>,
    /// The first and last point of each CLIF block, with its edges.
    spans: SecondaryMap<Position, (u32, u32)>,
}

impl Intervals {
    /// With `joins`, a parameter may take the place of its arguments.
    pub(super) fn compute(&mut self, body: &Body, order: &BlockOrder, joins: bool) {
        self.sorted.clear();
        self.indices.clear();
        self.indices.resize(body.vregs.len());
        let mut point = 0;
        for (block, data) in &body.blocks {
            if !data.is_edge {
                self.spans[data.position].0 = point;
            }
            for &parameter in &data.parameters {
                self.mention(body, parameter, point, block).edges += 1;
            }
            for inst in &body.insts[body.range(block)] {
                point += 1;
                for vreg in inst.srcs.iter().chain([&inst.dst]).filter_map(|operand| operand.vreg())
                {
                    self.mention(body, vreg, point, block);
                }
            }
            point += 1;
            for &argument in data.terminator.arguments() {
                self.mention(body, argument, point, block).edges += 1;
            }
            self.spans[data.position].1 = point;
            point += 1;
        }
        self.joined.clear();
        if joins && body.blocks.values().any(|data| !data.parameters.is_empty()) {
            self.join_arguments(body);
        }
        if !order.loops().is_empty() {
            self.cover_loops(body, order);
        }
        self.changes.clear();
        self.changes.resize(point as usize + 1, [0; 4]);
        for interval in &self.sorted {
            let (kind, size) = match interval.class {
                Class::Scalar => (0, 1),
                Class::Run(grfs) => (1, grfs.into()),
                Class::Lanes => (if interval.is_on_edge() { 2 } else { 3 }, 1),
            };
            self.changes[interval.start as usize][kind] += size;
            self.changes[interval.end as usize + 1][kind] -= size;
        }
    }

    pub(super) fn peaks(&self) -> Peaks {
        let (mut now, mut most, mut all_dwords, mut scanned) = ([0; 4], [0; 4], 0, 0);
        for change in &self.changes {
            now = std::array::from_fn(|kind| now[kind] + change[kind]);
            most = std::array::from_fn(|kind| now[kind].max(most[kind]));
            all_dwords = all_dwords.max(now[2] + now[3]);
            scanned = scanned.max(now[1] + now[3]);
        }
        let [slots, runs, dwords_on_edges, other_dwords] = most.map(|count| count as usize);
        let [all_dwords, scanned] = [all_dwords, scanned].map(|count| count as usize);
        Peaks { slots, runs, dwords_on_edges, other_dwords, all_dwords, scanned }
    }

    fn mention(&mut self, body: &Body, vreg: VReg, point: u32, block: MBlock) -> &mut Interval {
        if self.indices[vreg] == 0 {
            let (class, first_block, last_block) = (body.vregs[vreg].class, block, block);
            self.sorted.push(Interval {
                vreg,
                class,
                start: point,
                end: point,
                first_block,
                last_block,
                edges: 0,
            });
            self.indices[vreg] = self.sorted.len() as u32;
        }
        let interval = &mut self.sorted[self.indices[vreg] as usize - 1];
        (interval.end, interval.last_block) = (point, block);
        interval
    }

    /// A parameter needs no moves if each of its arguments is made just for the jump that passes it.
    /// They become one interval, which no edge has to know of.
    fn join_arguments(&mut self, body: &Body) {
        let index = |vreg: VReg| self.indices[vreg] as usize - 1;
        let mut needs_moves = vec![false; self.sorted.len()];
        for (block, data) in &body.blocks {
            let Terminator::Jump { target, arguments } = &data.terminator else { continue };
            for (&argument, &parameter) in arguments.iter().zip(&body.blocks[*target].parameters) {
                let [from, to] = [argument, parameter].map(|vreg| &self.sorted[index(vreg)]);
                let is_made_for_it = from.edges == 1 && from.blocks_crossed() == 0;
                let is_passed_on = to.edges > 1;
                needs_moves[index(parameter)] |=
                    !is_made_for_it || is_passed_on || *target <= block;
                self.joined.push((argument, parameter));
            }
        }
        self.joined.retain(|&(_, parameter)| !needs_moves[index(parameter)]);

        // The parameter takes the place of its first argument, which keeps the order.
        let mut gone = vec![false; self.sorted.len()];
        for &(argument, parameter) in &self.joined {
            let (argument, parameter) = (index(argument), index(parameter));
            gone[argument] = std::mem::replace(&mut gone[parameter], true);
            let Interval { start, first_block, .. } = self.sorted[argument];
            self.sorted[argument] =
                Interval { start, first_block, edges: 0, ..self.sorted[parameter] };
        }
        let mut gone = gone.into_iter();
        self.sorted.retain(|_| gone.next() == Some(false));
    }

    /// A register that is live on entering or leaving a loop has to survive all its iterations.
    fn cover_loops(&mut self, body: &Body, order: &BlockOrder) {
        let mut disturbed = false;
        for interval in self.sorted.iter_mut().filter(|interval| interval.blocks_crossed() > 0) {
            let [first, last] =
                [interval.first_block, interval.last_block].map(|b| body.blocks[b].position);
            if let Some(entered) = order.outermost_left(last, first) {
                interval.end = self.spans[order.loops()[entered].last].1;
            }
            if let Some(left) = order.outermost_left(first, last) {
                interval.start = self.spans[order.loops()[left].header].0;
                disturbed = true;
            }
        }
        if disturbed {
            self.sorted.sort_by_key(|interval| interval.start);
        }
    }
}

/// The intervals that cover a point, which only moves forward. Each carries a `T`.
#[derive(Default)]
pub(super) struct Live<T>(BinaryHeap<Reverse<(u32, T)>>);

impl<T: Ord> Live<T> {
    /// Takes out the intervals that end before this one starts.
    pub(super) fn advance_to(&mut self, interval: &Interval, mut ended: impl FnMut(T)) {
        while self.0.peek().is_some_and(|soonest| soonest.0.0 < interval.start) {
            self.0.pop().into_iter().for_each(|Reverse((_, item))| ended(item));
        }
    }

    pub(super) fn add(&mut self, interval: &Interval, item: T) {
        self.0.push(Reverse((interval.end, item)));
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }
}
