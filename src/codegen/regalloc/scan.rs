//! Linear scan, after Poletto and Sarkar, "Linear Scan Register Allocation" (TOPLAS 1999).
//!
//! Short ranges take their rows in rotation, because writing a register that was just read keeps the
//! two instructions in their order. Long ranges are packed at one end, where they break up no room.

use std::collections::VecDeque;
use std::ops::Range;

use super::{Location, Locations};
use crate::codegen::KernelConfig;
use crate::codegen::config::Row;
use crate::codegen::live_ranges::{Active, LiveRange, LiveRanges, Point, peak};
use crate::codegen::mir::{Class, Layout};
use crate::isa::RegisterFile;

/// Where there is a choice, a row is left alone for this many instructions after its last use, which
/// is about two latencies of the ALU.
const REST: Point = 24;
const MOST_ROWS: usize = RegisterFile::MOST_GRFS as usize;

/// For each row, the first point at which it is free.
struct Occupancy([Point; MOST_ROWS]);

impl Occupancy {
    fn new() -> Self {
        Self([0; MOST_ROWS])
    }

    fn of(&mut self, first: u8, range: &LiveRange) -> &mut [Point] {
        &mut self.0[usize::from(first)..][..usize::from(range.size())]
    }

    /// The first of the candidates from which enough rows have been free since a point.
    fn find(
        &mut self,
        mut candidates: impl Iterator<Item = u8>,
        range: &LiveRange,
        since: Point,
    ) -> Option<u8> {
        candidates.find(|&first| self.of(first, range).iter().all(|&free_from| free_from <= since))
    }

    fn find_rested(
        &mut self,
        candidates: impl Iterator<Item = u8>,
        range: &LiveRange,
    ) -> Option<u8> {
        range.is_short().then(|| self.find(candidates, range, range.start.saturating_sub(REST)))?
    }

    fn take(&mut self, first: u8, range: &LiveRange, locations: &mut Locations) {
        self.of(first, range).fill(range.end + 1);
        locations[range.vreg] = Location { row: Row(first), byte: 0 };
    }
}

/// Places scalars in these rows, which have room for their peak.
pub(super) fn place_scalars(
    ranges: &[LiveRange],
    rows: Range<u8>,
    config: KernelConfig,
    locations: &mut Locations,
) {
    // Dependencies are tracked by row, so successive values go to different ones.
    let bytes = (0..config.row_bytes() as u8).step_by(Class::SCALAR_BYTES.into());
    let all = bytes.flat_map(|byte| rows.clone().map(move |row| Location { row: Row(row), byte }));
    let (mut unused, mut free, mut active) = (all, VecDeque::new(), Active::default());
    if ranges.len() <= rows.len() * config.row_bytes() as usize / usize::from(Class::SCALAR_BYTES) {
        return ranges.iter().zip(unused).for_each(|(range, place)| locations[range.vreg] = place);
    }
    for range in ranges {
        active.advance_to(range, |location| free.push_back(location));
        let location = unused.next().or_else(|| free.pop_front()).expect("the peak has room");
        active.add(range, location);
        locations[range.vreg] = location;
    }
}

/// The rows for tuples and vectors.
pub(in crate::codegen) struct Room<'a> {
    pub rows: Range<u8>,
    /// How many of the last rows are regalloc2's, and the vectors that it puts there, by ascending
    /// start.
    pub edge_rows: u8,
    pub on_edges: &'a [LiveRange],
}

/// Tells which ranges can borrow the rows of regalloc2. It is asked in order of their starts.
struct Lender<'a> {
    later: &'a [LiveRange],
    free_from: Point,
}

impl Lender<'_> {
    /// A parked lane may have a value in these rows, so a borrower has to keep to the active lanes.
    fn lends_to(&mut self, range: &LiveRange) -> bool {
        while let Some((first, rest)) = self.later.split_first()
            && first.start <= range.start
        {
            (self.free_from, self.later) = (self.free_from.max(first.end + 1), rest);
        }
        let is_alone = self.free_from <= range.start
            && self.later.first().is_none_or(|next| next.start > range.end);
        is_alone && range.keeps_to_active_lanes
    }
}

/// Places tuples from the first of these rows up, and vectors from the last down. So the two share the
/// room even where their peaks, added up, would not fit. Returns whether all found a place.
pub(in crate::codegen) fn place<'a>(
    ranges: &LiveRanges,
    tuples: &[LiveRange],
    vectors: impl Iterator<Item = &'a LiveRange> + Clone,
    room: Room,
    locations: &mut Locations,
) -> bool {
    let (start, end) = (room.rows.start, room.rows.end - room.edge_rows);
    let mut lender = Lender { later: room.on_edges, free_from: 0 };
    let mut borrow = |occupancy: &mut Occupancy, range: &LiveRange| {
        let firsts = starts_end(end, range)..starts_end(room.rows.end, range);
        lender.lends_to(range).then(|| occupancy.find(firsts.rev(), range, range.start))?
    };
    // Rotation breaks up the room, so a third of what is spare stays out of it.
    let peaks = [peak(tuples.iter()), peak(vectors.clone())];
    let spare = usize::from(end - start).checked_sub(peaks[0] + peaks[1]);
    let [up, down] = peaks.map(|peak| spare.map_or(0, |spare| (peak + spare / 3) as u8));
    let (tuples_end, vectors_start) = (start + up, end - down);

    let (mut occupancy, mut next_tuple, mut last_vector) = (Occupancy::new(), start, end);
    let (mut tuples, mut vectors) = (tuples.iter().peekable(), vectors.peekable());
    loop {
        let comes_first =
            |it: &&LiveRange| vectors.peek().is_none_or(|next| it.start <= next.start);
        let (range, found) = if let Some(range) = tuples.next_if(comes_first) {
            let last = starts_end(tuples_end, range);
            let in_turn = (next_tuple..last).chain(start..next_tuple.min(last));
            let rested = occupancy.find_rested(in_turn, range);
            next_tuple = rested.map_or(next_tuple, |first| first + range.size());
            let all = start..starts_end(end, range);
            let found = rested.or_else(|| borrow(&mut occupancy, range));
            (range, found.or_else(|| occupancy.find(all, range, range.start)))
        } else if let Some(range) = vectors.next() {
            let in_turn = (last_vector..end).chain(vectors_start..last_vector).rev();
            let rested = occupancy.find_rested(in_turn, range);
            last_vector = rested.unwrap_or(last_vector);
            let found = rested.or_else(|| occupancy.find((start..end).rev(), range, range.start));
            (range, found.or_else(|| borrow(&mut occupancy, range)))
        } else {
            return true;
        };
        let Some(first) = found else { return false };
        occupancy.take(first, range, locations);
        if range.size() > 1 {
            let rows = occupancy.of(first, range).iter_mut().zip(ranges.row_ends(range));
            rows.for_each(|(free_from, end)| *free_from = end + 1);
        }
    }
}

/// One past the last row at which a register can start, if it has to stay below `end`.
fn starts_end(end: u8, range: &LiveRange) -> u8 {
    (end + 1).saturating_sub(range.size())
}

pub(in crate::codegen) struct Packing {
    /// The first row after the tuples.
    pub end: u8,
    pub evicted: Vec<Eviction>,
}

/// A tuple that has to be split.
pub(in crate::codegen) struct Eviction {
    pub range: LiveRange,
    /// Whether it keeps its rows until it has been written.
    pub can_be_written: bool,
}

/// Places tuples in these rows as tightly as it can. Where one does not fit, it evicts the tuples
/// that free the most room for the fewest copies.
pub(in crate::codegen) fn pack_tuples(
    ranges: &[LiveRange],
    Range { start, end }: Range<u8>,
    locations: &mut Locations,
) -> Packing {
    let mut occupancy = Occupancy::new();
    let mut holders = [None::<&LiveRange>; MOST_ROWS];
    let mut packing = Packing { end: start, evicted: Vec::new() };
    for range in ranges {
        loop {
            if let Some(first) = occupancy.find(start..starts_end(end, range), range, range.start) {
                occupancy.take(first, range, locations);
                holders[usize::from(first)] = Some(range);
                packing.end = packing.end.max(first + range.size());
                break;
            }
            let live = holders.iter().flatten().copied().filter(|it| it.end >= range.start);
            let victim = live
                .chain([range])
                .filter(|it| it.class.layout() != Layout::Opaque)
                .max_by_key(|it| (it.end - range.start) / (1 + it.tuple_uses))
                .expect("there is room for the opaque tuples");
            let can_be_written = victim.last_write < range.start;
            packing.evicted.push(Eviction { range: *victim, can_be_written });
            if victim.vreg == range.vreg {
                break;
            }
            let first = locations[victim.vreg].row.0;
            occupancy.of(first, victim).fill(range.start);
            holders[usize::from(first)] = None;
        }
    }
    packing
}
