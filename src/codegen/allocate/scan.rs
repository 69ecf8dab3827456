//! Linear scan, for what regalloc2 cannot describe: slots within a GRF, and runs of GRFs.
//!
//! Space is handed out in rotation, because writing a register that was just read keeps the two
//! instructions in their order.

use std::collections::VecDeque;
use std::ops::Range;

use cranelift_codegen::entity::SecondaryMap;

use super::Location;
use super::intervals::{Interval, Live};
use crate::Target;
use crate::codegen::mir::{Class, VReg};
use crate::isa::Grf;

/// Where there is a choice, a GRF is left alone for this many instructions after its last use.
const REST: u32 = 24;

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

/// Places runs below `middle` and per-lane dwords above it, since dwords would break up the room
/// for runs. Either kind crosses over when its side is full. Returns where the runs end.
///
/// What stays for long is packed at the outer end of its side, and only the rest rotates.
pub(super) fn place_grfs<'a>(
    intervals: impl Iterator<Item = &'a Interval>,
    Range { start, end }: Range<u8>,
    middle: u8,
    locations: &mut SecondaryMap<VReg, Location>,
) -> Option<u8> {
    // The first point at which each GRF is free.
    let mut free_from = [0; Grf::COUNT as usize];
    let (mut next_run, mut next_dword, mut runs_end) = (start, middle, middle);
    for interval in intervals {
        let length = if let Class::Run(length) = interval.class { length } else { 1 };
        let grfs = |first: u8| usize::from(first)..usize::from(first + length);
        let free_by = |first, point| free_from[grfs(first)].iter().all(|&from| from <= point);
        let is_free = |&first: &u8| free_by(first, interval.start);
        let is_rested = |&first: &u8| free_by(first, interval.start.saturating_sub(REST));
        let starts_end = |end: u8| (end + 1).saturating_sub(length);
        let first = if interval.class == Class::Lanes {
            let in_turn = (start..middle).chain(next_dword..end).chain(middle..next_dword);
            let rested = interval.is_short().then(|| in_turn.rev().find(is_rested)).flatten();
            next_dword = rested.unwrap_or(next_dword).max(middle);
            rested.or_else(|| (start..end).rfind(is_free))?
        } else {
            let last = starts_end(middle);
            let mut in_turn = (next_run..last).chain(start..next_run.min(last));
            let rested = interval.is_short().then(|| in_turn.find(is_rested)).flatten();
            next_run = rested.map_or(next_run, |first| first + length);
            rested.or_else(|| (start..starts_end(end)).find(is_free))?
        };
        if interval.class != Class::Lanes {
            runs_end = runs_end.max(first + length);
        }
        free_from[grfs(first)].fill(interval.end + 1);
        locations[interval.vreg] = Location { grf: Grf(first), byte: 0 };
    }
    Some(runs_end)
}
