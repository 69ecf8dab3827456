//! Register allocation. It divides the GRFs of each kernel three ways:
//!
//! | GRFs | Hold | Allocated by |
//! |---|---|---|
//! | First | Uniform values, in slots | Linear scan over the layout |
//! | Next | Payloads, responses and per-lane qwords | The same |
//! | Last | Per-lane dwords | regalloc2, which can spill them |
//!
//! While everything fits, per-lane dwords that need no move on an edge are scanned too. That is much cheaper,
//! and leaves regalloc2 only the values that need its coalescing and its moves.

mod banks;
mod intervals;
mod lanes;
mod scan;

use std::ops::Range;

use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::Inst;

use super::mir::{Body, Class, VReg};
use super::registers::ALLOCATABLE;
use crate::analysis::BlockOrder;
use crate::isa::Grf;
use crate::{Result, Target};
use intervals::{Intervals, Live, Peaks};

pub(super) use lanes::{Home, Problem};

/// regalloc2 gets this many GRFs however many the runs would like.
const FEWEST_FOR_LANES: u8 = 16;
/// The scan is tried in this many, since intervals can far overstate what regalloc2 needs.
const FEWEST_FOR_SCAN: u8 = 16;
/// Beyond its peak, so that regalloc2 need not split values, nor reuse a register at once.
const SLACK: u8 = 6;
const MOST_FOR_SCALARS: usize = 40;
/// Uniform values are spread over this many GRFs even if they fit in fewer.
const SCALAR_SPREAD: usize = 4;
const MOST_QWORDS_KEPT: usize = 12;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Location {
    pub grf: Grf,
    pub byte: u8,
}

pub(super) enum Outcome {
    Allocated,
    /// It would spill less if these results did not keep their runs.
    Crowded(EntitySet<Inst>),
    /// What cannot be spilled does not fit.
    Overfull,
}

#[derive(Default)]
pub(super) struct Allocator {
    intervals: Intervals,
    /// Of the registers that `problem` does not allocate.
    pub locations: SecondaryMap<VReg, Location>,
    pub problem: Problem,
}

impl Allocator {
    /// regalloc2's answer is left in `solver`. `may_retry` allows [`Outcome::Crowded`].
    pub(super) fn run(
        &mut self,
        body: &Body,
        order: &BlockOrder,
        target: Target,
        may_retry: bool,
        solver: &mut regalloc2::Ctx,
    ) -> Result<Outcome> {
        self.intervals.compute(body, order, true);
        self.locations.clear();
        self.locations.resize(body.vregs.len());
        let mut peaks = self.intervals.peaks();
        let Some(first) = self.place_scalars(peaks, target) else { return Ok(Outcome::Overfull) };

        loop {
            let end = start_of_share(peaks.dwords_on_edges).max(first + FEWEST_FOR_SCAN);
            if self.scan_all(peaks, first..end) {
                let on_edges = self.intervals.sorted.iter().filter(|it| it.is_on_edge());
                self.problem.solve(body, on_edges, end..ALLOCATABLE.end, solver)?;
                return Ok(Outcome::Allocated);
            }
            if self.intervals.joined.is_empty() {
                break;
            }
            // A joined parameter holds its GRF all the way from its first argument.
            self.intervals.compute(body, order, false);
            peaks = self.intervals.peaks();
        }

        let all = self.intervals.sorted.iter();
        let share = start_of_share(peaks.all_dwords).max(first);
        let limit = ALLOCATABLE.end - FEWEST_FOR_LANES;
        let runs = all.clone().filter(|interval| matches!(interval.class, Class::Run(_)));
        let end = scan::place_grfs(runs, first..limit, share.min(limit), &mut self.locations);
        if may_retry && end.is_none_or(|end| end > share + SLACK) {
            let long_lived = self.long_lived_runs(body);
            if !long_lived.is_empty() {
                return Ok(Outcome::Crowded(long_lived));
            }
        }
        let Some(end) = end else { return Ok(Outcome::Overfull) };
        let lanes = all.filter(|interval| interval.class == Class::Lanes);
        self.problem.solve(body, lanes, end..ALLOCATABLE.end, solver)?;
        Ok(Outcome::Allocated)
    }

    /// Returns the first GRF after them, unless there are too many.
    fn place_scalars(&mut self, peaks: Peaks, target: Target) -> Option<u8> {
        let scalars = self.intervals.sorted.iter().filter(|it| it.class == Class::Scalar);
        let slots_per_grf = target.grf_bytes() as usize / usize::from(Class::SLOT_BYTES);
        let spread = scalars.clone().take(SCALAR_SPREAD).count();
        let grfs = peaks.slots.div_ceil(slots_per_grf).max(spread);
        let end = (grfs <= MOST_FOR_SCALARS).then(|| ALLOCATABLE.start + grfs as u8)?;
        scan::place_scalars(scalars, ALLOCATABLE.start..end, target, &mut self.locations);
        Some(end)
    }

    /// Places the runs, and the dwords that are on no edge. False if they do not fit.
    fn scan_all(&mut self, peaks: Peaks, grfs: Range<u8>) -> bool {
        // They divide the room evenly beyond their peaks, or failing that take no more than they need.
        let fair = (grfs.len() + peaks.runs).saturating_sub(peaks.other_dwords) / 2;
        let mut fits = |for_runs: usize| {
            let all = self.intervals.sorted.iter();
            let scanned = all.filter(|it| it.class != Class::Scalar && !it.is_on_edge());
            let middle = grfs.start + for_runs as u8;
            scan::place_grfs(scanned, grfs.clone(), middle, &mut self.locations).is_some()
        };
        let is_placed = peaks.scanned <= grfs.len() && (fits(fair.min(grfs.len())) || fits(0));
        for &(argument, parameter) in &self.intervals.joined {
            self.locations[argument] = self.locations[parameter];
        }
        is_placed
    }

    /// The origins of the runs that are worth giving up. A qword has no unused part, and as two dwords
    /// it would be put together again for each message, so a few of those stay.
    fn long_lived_runs(&self, body: &Body) -> EntitySet<Inst> {
        let long = self.intervals.sorted.iter().filter(|interval| !interval.is_short());
        let mut qwords = Live::default();
        let has_many_qwords = long.clone().filter(|it| it.class == Class::Run(2)).any(|interval| {
            qwords.advance_to(interval, drop);
            qwords.add(interval, ());
            qwords.len() > MOST_QWORDS_KEPT
        });
        let runs = long.filter(|interval| match interval.class {
            Class::Run(grfs) => grfs > 2 || has_many_qwords,
            _ => false,
        });
        let mut origins = EntitySet::new();
        origins.extend(runs.filter_map(|interval| body.vregs[interval.vreg].origin.expand()));
        origins
    }
}

/// Where the GRFs start that regalloc2 would like, for so many values at once.
fn start_of_share(peak: usize) -> u8 {
    let slack = if peak == 0 { 0 } else { SLACK.into() };
    ALLOCATABLE.end - (peak + slack).min(ALLOCATABLE.len()) as u8
}
