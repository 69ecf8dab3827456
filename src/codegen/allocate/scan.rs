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

/// Places uniform values in these GRFs, which have room for their peak.
pub(super) fn place_scalars<'a>(
    intervals: impl Iterator<Item = &'a Interval>,
    grfs: Range<u8>,
    target: Target,
    locations: &mut SecondaryMap<VReg, Location>,
) {
    // Dependencies are tracked by GRF, so successive values go to different ones.
    let bytes = (0..target.grf_bytes() as u8).step_by(Class::SLOT_BYTES.into());
    let slots =
        bytes.flat_map(|byte| grfs.clone().map(move |grf| Location { grf: Grf(grf), byte }));
    let (mut free, mut live) = (VecDeque::from_iter(slots), Live::default());
    for interval in intervals {
        live.advance_to(interval, |slot| free.push_back(slot));
        let slot = free.pop_front().expect("there are slots for the peak");
        live.add(interval, slot);
        locations[interval.vreg] = slot;
    }
}

/// Places runs and single GRFs in these GRFs. If they do not fit, it takes more, up to `limit`.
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
        let length = if let Class::Run(length) = interval.class { length } else { 1 };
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
        locations[interval.vreg] = Location { grf: Grf(first), byte: 0 };
    }
    Some(end)
}
