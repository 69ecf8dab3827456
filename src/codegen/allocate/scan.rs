//! Linear scan, for what regalloc2 cannot describe: slots within a GRF, and runs of GRFs.
//!
//! Both hand out the space that has been free the longest, because writing a register that was just
//! read makes the thread wait.

use std::collections::VecDeque;
use std::ops::Range;

use cranelift_codegen::entity::SecondaryMap;

use super::Location;
use super::intervals::{Interval, Live};
use crate::Target;
use crate::codegen::mir::{Class, VReg};
use crate::isa::Grf;

/// The slots of these GRFs. Dependencies are tracked by GRF, so successive slots are in different
/// ones.
pub(super) fn slots(grfs: Range<u8>, target: Target) -> impl Iterator<Item = Location> {
    let bytes = (0..target.grf_bytes() as u8).step_by(Class::SLOT_BYTES.into());
    bytes.flat_map(move |byte| grfs.clone().map(move |grf| Location { grf: Grf(grf), byte }))
}

/// Gives each value one of these places, of which there are enough for the peak.
pub(super) fn place_singles<'a>(
    intervals: impl Iterator<Item = &'a Interval>,
    places: impl Iterator<Item = Location>,
    locations: &mut SecondaryMap<VReg, Location>,
) {
    let (mut free, mut live) = (VecDeque::from_iter(places), Live::default());
    for interval in intervals {
        live.advance_to(interval, |place| free.push_back(place));
        let place = free.pop_front().expect("there are places for the peak");
        live.add(interval, place);
        locations[interval.vreg] = place;
    }
}

/// Places the runs among these intervals in these GRFs. If they do not fit, it takes more, up to `limit`.
/// Returns the end of those that it needed.
pub(super) fn place_runs<'a>(
    intervals: impl Iterator<Item = &'a Interval>,
    grfs: Range<u8>,
    limit: u8,
    locations: &mut SecondaryMap<VReg, Location>,
) -> Option<u8> {
    // The first point at which each GRF is free.
    let mut free_from = [0; Grf::COUNT as usize];
    let (mut next, mut end) = (grfs.start, grfs.end);
    for interval in intervals {
        let Class::Run(length) = interval.class else { continue };
        let is_free = |&first: &u8| {
            let run = usize::from(first)..usize::from(first + length);
            free_from[run].iter().all(|&point| point <= interval.start)
        };
        let starts = |end: u8| (end + 1).saturating_sub(length);
        let within = (next..starts(end)).chain(grfs.start..next.min(starts(end)));
        let beyond = starts(end).max(grfs.start)..starts(limit);
        let first = within.chain(beyond).find(is_free)?;
        next = first + length;
        end = end.max(next);
        free_from[first.into()..next.into()].fill(interval.end + 1);
        locations[interval.vreg] = Location::start_of(first);
    }
    Some(end)
}
