//! Linear scan, after Poletto and Sarkar, "Linear Scan Register Allocation" (TOPLAS 1999).
//!
//! Short ranges take their GRFs in rotation, because writing a register that was just read keeps the
//! two instructions in their order. Long ranges are packed at one end, where they break up no room.

use std::collections::VecDeque;
use std::ops::Range;

use super::{Location, Locations};
use crate::codegen::KernelConfig;
use crate::codegen::live_ranges::{Active, LiveRange, Point};
use crate::codegen::mir::{Class, Layout};
use crate::isa::Grf;

/// Where there is a choice, a GRF is left alone for this many instructions after its last use, which
/// is about two latencies of the ALU.
const REST: Point = 24;

/// For each GRF, the first point at which it is free.
struct Occupancy([Point; Grf::COUNT as usize]);

impl Occupancy {
    fn new() -> Self {
        Self([0; Grf::COUNT as usize])
    }

    fn of(&mut self, first: u8, range: &LiveRange) -> &mut [Point] {
        &mut self.0[usize::from(first)..][..usize::from(range.size())]
    }

    /// The first of the candidates from which enough GRFs have been free since a point.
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
        locations[range.vreg] = Location { grf: Grf(first), byte: 0 };
    }
}

/// Places scalars in these GRFs, which have room for their peak.
pub(super) fn place_scalars(
    ranges: &[LiveRange],
    grfs: Range<u8>,
    config: KernelConfig,
    locations: &mut Locations,
) {
    // Dependencies are tracked by GRF, so successive values go to different ones.
    let bytes = (0..config.grf_bytes() as u8).step_by(Class::SCALAR_BYTES.into());
    let all = bytes.flat_map(|byte| grfs.clone().map(move |grf| Location { grf: Grf(grf), byte }));
    let (mut free, mut active) = (VecDeque::from_iter(all), Active::default());
    for range in ranges {
        active.advance_to(range, |location| free.push_back(location));
        let location = free.pop_front().expect("there is room for the peak");
        active.add(range, location);
        locations[range.vreg] = location;
    }
}

/// Places vectors in these GRFs, which have room for their peak.
pub(super) fn place_vectors<'a>(
    ranges: impl Iterator<Item = &'a LiveRange>,
    Range { start, end }: Range<u8>,
    locations: &mut Locations,
) {
    let (mut occupancy, mut previous) = (Occupancy::new(), start);
    for range in ranges {
        let rested = occupancy.find_rested((previous..end).chain(start..previous).rev(), range);
        previous = rested.unwrap_or(previous);
        let grf = rested.or_else(|| occupancy.find((start..end).rev(), range, range.start));
        occupancy.take(grf.expect("there is room for the peak"), range, locations);
    }
}

pub(in crate::codegen) struct Packing {
    /// The first GRF after the tuples.
    pub end: u8,
    pub evicted: Vec<Eviction>,
}

/// A tuple that has to be split.
pub(in crate::codegen) struct Eviction {
    pub range: LiveRange,
    /// Whether it keeps its GRFs until it has been written.
    pub can_be_written: bool,
}

/// Places tuples in these GRFs, rotating below `rotation_end`. Where one does not fit, it evicts those
/// that free the most room for the fewest copies.
pub(in crate::codegen) fn pack_tuples(
    ranges: &[LiveRange],
    Range { start, end }: Range<u8>,
    rotation_end: u8,
    locations: &mut Locations,
) -> Packing {
    let (mut occupancy, mut next) = (Occupancy::new(), start);
    let mut holders = [None::<&LiveRange>; Grf::COUNT as usize];
    let mut packing = Packing { end: start, evicted: Vec::new() };
    for range in ranges {
        let starts_end = |end: u8| (end + 1).saturating_sub(range.size());
        let last = starts_end(rotation_end);
        let mut found = occupancy.find_rested((next..last).chain(start..next.min(last)), range);
        next = found.map_or(next, |first| first + range.size());
        loop {
            found = found.or_else(|| occupancy.find(start..starts_end(end), range, range.start));
            if let Some(first) = found {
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
            let first = locations[victim.vreg].grf.0;
            occupancy.of(first, victim).fill(range.start);
            holders[usize::from(first)] = None;
        }
    }
    packing
}
