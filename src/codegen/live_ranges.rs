//! When each virtual register is live, along the layout.
//!
//! A live range covers every instruction that the thread may run between a register's first write and
//! its last read, whichever lanes are active. So two registers with disjoint ranges can share bytes
//! even if one is written without the mask, or in another layout.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::RangeInclusive;

use cranelift_codegen::entity::SecondaryMap;

use super::KernelConfig;
use super::mir::{Body, Class, DST, Layout, MBlock, Terminator, VReg};
use crate::analysis::{BlockOrder, Position};

/// A place in the layout. Each instruction has one, and so have the start and the end of each block.
pub(super) type Point = u32;

/// Arguments, each with the parameter whose place it shares.
type Joined = Vec<(VReg, VReg)>;

/// The first and last point of each CLIF block, with its edges.
type Spans = SecondaryMap<Position, (Point, Point)>;

#[derive(Clone, Copy)]
pub(super) struct LiveRange {
    pub vreg: VReg,
    pub class: Class,
    /// Both ends are included.
    pub start: Point,
    pub end: Point,
    pub last_write: Point,
    first_block: MBlock,
    last_block: MBlock,
    /// How often it is an argument or a parameter.
    edges: u32,
    /// How many instructions read it as a tuple, and not just one of its parts.
    pub tuple_uses: u32,
    /// Whether it is written only under the mask, with a dword for each lane in each row.
    pub keeps_to_active_lanes: bool,
    /// Where a tuple's rows start in [`LiveRanges::last_mentions`].
    first_row: u32,
}

impl LiveRange {
    pub(super) fn is_on_edge(&self) -> bool {
        self.edges > 0
    }

    /// Whether it lasts no longer than the instructions that build a large payload.
    pub(super) fn is_short(&self) -> bool {
        self.end - self.start <= 48
    }

    /// How many boundaries between blocks lie between its first and last mention.
    pub(super) fn blocks_crossed(&self) -> u64 {
        (self.last_block.as_u32() - self.first_block.as_u32()).into()
    }

    /// 1 for a vector or a scalar register.
    pub(super) fn size(&self) -> u8 {
        if let Class::Tuple { rows, .. } = self.class { rows } else { 1 }
    }
}

/// Each list is by ascending start.
#[derive(Default)]
pub(super) struct LiveRanges {
    pub vectors: Vec<LiveRange>,
    pub scalars: Vec<LiveRange>,
    pub tuples: Vec<LiveRange>,
    /// For each row of each tuple, the point and block where an instruction last names it.
    last_mentions: Vec<(Point, MBlock)>,
    /// One more than each register's index in its list, while that is in order of first mention.
    indices: SecondaryMap<VReg, u32>,
    spans: Spans,
}

impl LiveRanges {
    pub(super) fn compute(&mut self, body: &Body, order: &BlockOrder, config: KernelConfig) {
        [&mut self.vectors, &mut self.scalars, &mut self.tuples].into_iter().for_each(Vec::clear);
        self.last_mentions.clear();
        self.indices.clear();
        self.indices.resize(body.vregs.len());
        let mut point = 0;
        for (block, data) in &body.blocks {
            if !data.is_edge {
                self.spans[data.position].0 = point;
            }
            for &parameter in &data.parameters.vectors {
                self.mention(body, parameter, point, block).edges += 1;
            }
            for parameter in data.parameters.scalars.iter().filter_map(|it| it.vreg()) {
                self.mention(body, parameter, point, block).edges += 1;
            }
            for inst in &body.insts[body.range(block)] {
                point += 1;
                for (index, operand) in inst.srcs.iter().chain([&inst.dst]).enumerate() {
                    let Some(vreg) = operand.vreg() else { continue };
                    let range = self.mention(body, vreg, point, block);
                    let Class::Tuple { layout, .. } = range.class else { continue };
                    if index == DST {
                        range.last_write = point;
                        range.keeps_to_active_lanes &=
                            layout == Layout::Vectors && !inst.exec.no_mask;
                    } else {
                        range.tuple_uses += u32::from(inst.needs_tuple(index, layout));
                    }
                    if layout == Layout::Vectors {
                        let parts = inst.parts(index, layout, config.row_bytes());
                        let [start, end] =
                            [parts.start, parts.end].map(|it| (range.first_row + it) as usize);
                        self.last_mentions[start..end].fill((point, block));
                    }
                }
            }
            point += 1;
            if let Terminator::Jump { target, arguments } = &data.terminator {
                for &argument in &arguments.vectors {
                    self.mention(body, argument, point, block).edges += 1;
                }
                // The jump itself writes the scalar parameters, for all lanes at once.
                let scalars =
                    arguments.scalars.iter().chain(&body.blocks[*target].parameters.scalars);
                scalars
                    .filter_map(|it| it.vreg())
                    .for_each(|it| _ = self.mention(body, it, point, block));
            }
            self.spans[data.position].1 = point;
            point += 1;
        }
        for ranges in [&mut self.vectors, &mut self.scalars, &mut self.tuples] {
            cover_loops(ranges, body, order, &self.spans);
        }
        for tuple in &self.tuples {
            let rows = &mut self.last_mentions[tuple.first_row as usize..][..tuple.size().into()];
            for (end, block) in rows {
                let [first, last] = [tuple.first_block, *block].map(|it| body.blocks[it].position);
                *end = match tuple.class.layout() {
                    Layout::Vectors => (*end).max(end_of_loops(order, &self.spans, first, last)),
                    _ => tuple.end,
                };
            }
        }
    }

    /// Where each row of a tuple ends. A response's rows are often read at very different times.
    pub(super) fn row_ends(&self, tuple: &LiveRange) -> impl Iterator<Item = Point> + Clone {
        self.last_mentions[tuple.first_row as usize..][..tuple.size().into()].iter().map(|it| it.0)
    }

    #[inline]
    fn mention(&mut self, body: &Body, vreg: VReg, point: Point, block: MBlock) -> &mut LiveRange {
        let class = body.vregs[vreg].class;
        let ranges = match class {
            Class::Vector => &mut self.vectors,
            Class::Scalar => &mut self.scalars,
            Class::Tuple { .. } => &mut self.tuples,
        };
        if self.indices[vreg] == 0 {
            ranges.push(LiveRange {
                vreg,
                class,
                start: point,
                end: point,
                last_write: point,
                first_block: block,
                last_block: block,
                edges: 0,
                tuple_uses: 0,
                keeps_to_active_lanes: true,
                first_row: self.last_mentions.len() as u32,
            });
            if let Class::Tuple { rows, .. } = class {
                self.last_mentions.extend(std::iter::repeat_n((point, block), rows.into()));
            }
            self.indices[vreg] = ranges.len() as u32;
        }
        let range = &mut ranges[self.indices[vreg] as usize - 1];
        (range.end, range.last_block) = (point, block);
        range
    }

    /// The vectors' ranges once each parameter that needs no moves has taken the place of its
    /// arguments, which it can if each argument is made just for the jump that passes it. Also gives
    /// each such argument with its parameter. `None` if there is no such parameter.
    pub(super) fn coalesce_parameters(
        &mut self,
        body: &Body,
        order: &BlockOrder,
    ) -> Option<(Vec<LiveRange>, Joined)> {
        self.vectors.iter().find(|range| range.is_on_edge())?;
        let (ranges, mut joined) = (&self.vectors, Vec::with_capacity(self.vectors.len()));
        (0..).zip(ranges).for_each(|(index, range)| self.indices[range.vreg] = index);
        let index = |vreg: VReg| self.indices[vreg] as usize;
        let mut needs_moves = vec![false; ranges.len()];
        for (block, data) in &body.blocks {
            let Terminator::Jump { target, arguments } = &data.terminator else { continue };
            let parameters = &body.blocks[*target].parameters.vectors;
            for (&argument, &parameter) in arguments.vectors.iter().zip(parameters) {
                let [from, to] = [argument, parameter].map(|vreg| &ranges[index(vreg)]);
                let is_made_for_it = from.edges == 1 && from.blocks_crossed() == 0;
                let is_passed_on = to.edges > 1;
                needs_moves[index(parameter)] |=
                    !is_made_for_it || is_passed_on || *target <= block;
                joined.push((argument, parameter));
            }
        }
        joined.retain(|&(_, parameter)| !needs_moves[index(parameter)]);
        if joined.is_empty() {
            return None;
        }

        // The parameter takes the place of its first argument, which keeps the order.
        let (mut ranges, mut gone) = (ranges.clone(), vec![false; ranges.len()]);
        for &(argument, parameter) in &joined {
            let (argument, parameter) = (index(argument), index(parameter));
            gone[argument] = std::mem::replace(&mut gone[parameter], true);
            let LiveRange { start, first_block, .. } = ranges[argument];
            ranges[argument] = LiveRange { start, first_block, edges: 0, ..ranges[parameter] };
        }
        let mut gone = gone.into_iter();
        ranges.retain(|_| gone.next() == Some(false));
        cover_loops(&mut ranges, body, order, &self.spans);
        Some((ranges, joined))
    }
}

/// A register that is live on entering or leaving a loop has to survive all its iterations.
fn cover_loops(ranges: &mut [LiveRange], body: &Body, order: &BlockOrder, spans: &Spans) {
    if order.loops().is_empty() {
        return;
    }
    let mut disturbed = false;
    for range in ranges.iter_mut().filter(|range| range.blocks_crossed() > 0) {
        let [first, last] =
            [range.first_block, range.last_block].map(|it| body.blocks[it].position);
        range.end = range.end.max(end_of_loops(order, spans, first, last));
        if let Some(left) = order.outermost_left(first, last) {
            range.start = spans[order.loops()[left].header].0;
            disturbed = true;
        }
    }
    if disturbed {
        ranges.sort_by_key(|range| range.start);
    }
}

/// The end of the loops that lie around a use but not around its definition, or 0.
fn end_of_loops(order: &BlockOrder, spans: &Spans, definition: Position, used: Position) -> Point {
    order.outermost_left(used, definition).map_or(0, |entered| spans[order.loops()[entered].last].1)
}

/// The most registers, or rows of tuples, that are live at one point.
pub(super) fn peak<'a>(ranges: impl Iterator<Item = &'a LiveRange> + Clone) -> usize {
    weighted_peak(ranges.map(|range| (range.start..=range.end, range.size())))
}

/// The greatest sum of the weights of the intervals that cover one point.
pub(super) fn weighted_peak(
    intervals: impl Iterator<Item = (RangeInclusive<Point>, u8)> + Clone,
) -> usize {
    let Some(last) = intervals.clone().map(|(points, _)| *points.end()).max() else { return 0 };
    let mut changes = vec![0_i32; last as usize + 2];
    for (points, weight) in intervals {
        changes[*points.start() as usize] += i32::from(weight);
        changes[*points.end() as usize + 1] -= i32::from(weight);
    }
    let running = changes.iter().scan(0, |live, change| {
        *live += change;
        Some(*live)
    });
    running.max().unwrap_or(0) as usize
}

/// The ranges that cover a point, which only moves forward. Each carries a `T`.
#[derive(Default)]
pub(super) struct Active<T>(BinaryHeap<Reverse<(Point, T)>>);

impl<T: Ord> Active<T> {
    /// Takes out the ranges that end before this one starts.
    pub(super) fn advance_to(&mut self, range: &LiveRange, mut ended: impl FnMut(T)) {
        while self.0.peek().is_some_and(|soonest| soonest.0.0 < range.start) {
            self.0.pop().into_iter().for_each(|Reverse((_, item))| ended(item));
        }
    }

    pub(super) fn add(&mut self, range: &LiveRange, item: T) {
        self.0.push(Reverse((range.end, item)));
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }
}
