//! Register allocation. It divides the GRFs of each kernel three ways:
//!
//! | GRFs | Hold | Allocated by |
//! |---|---|---|
//! | First | Uniform values, in slots | Linear scan over the layout |
//! | Next | Payloads, responses and per-lane qwords | The same |
//! | Last | Per-lane dwords | regalloc2, which can spill them |
//!
//! While everything fits, per-lane dwords that no edge passes are scanned too. That is much cheaper,
//! and leaves regalloc2 only the values that need its coalescing and its moves.

mod banks;
mod intervals;
mod lanes;
mod scan;

use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::Inst;

use super::mir::{Body, Class, VReg};
use super::registers::ALLOCATABLE;
use crate::analysis::BlockOrder;
use crate::isa::Grf;
use crate::{Result, Target};
use intervals::{Interval, Intervals};

pub(super) use lanes::{Home, Problem};

/// regalloc2 gets this many GRFs however many the runs would like.
const FEWEST_FOR_LANES: u8 = 16;
/// Beyond its peak, so that regalloc2 need not split values, nor reuse a register at once.
const SLACK: u8 = 6;
const MOST_FOR_SCALARS: usize = 40;
/// Uniform values are spread over this many GRFs even if they fit in fewer.
const SCALAR_SPREAD: usize = 4;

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
        self.intervals.compute(body, order);
        self.locations.clear();
        self.locations.resize(body.vregs.len());
        let all = || self.intervals.sorted.iter();
        let peaks = self.intervals.peaks();

        let scalars = || all().filter(|interval| interval.class == Class::Scalar);
        let slots_per_grf = target.grf_bytes() as usize / usize::from(Class::SLOT_BYTES);
        let scalar_grfs =
            peaks.slots.div_ceil(slots_per_grf).max(scalars().take(SCALAR_SPREAD).count());
        if scalar_grfs > MOST_FOR_SCALARS {
            return Ok(Outcome::Overfull);
        }
        let first = ALLOCATABLE.start + scalar_grfs as u8;
        scan::place_scalars(scalars(), ALLOCATABLE.start..first, target, &mut self.locations);

        let lanes = || all().filter(|interval| interval.class == Class::Lanes);
        let runs = || all().filter(|interval| matches!(interval.class, Class::Run(_)));
        let on_edges = || lanes().filter(|interval| interval.on_edge);
        // Where the GRFs start that regalloc2 would like, for so many values at once.
        let share = |peak: usize| {
            let wanted = (peak + usize::from(SLACK)).min(ALLOCATABLE.len()) as u8;
            (ALLOCATABLE.end - wanted).max(first)
        };

        // Runs and dwords divide the room evenly beyond their peaks, or failing that take no more
        // than they need.
        let end = share(peaks.dwords_on_edges);
        let room = usize::from(end - first);
        let fair = (room + peaks.runs).saturating_sub(peaks.other_dwords) / 2;
        for for_runs in [fair.min(room), 0].into_iter().filter(|_| peaks.scanned <= room) {
            let scanned = all().filter(|it| it.class != Class::Scalar && !it.on_edge);
            let middle = first + for_runs as u8;
            if scan::place_grfs(scanned, first..end, middle, &mut self.locations).is_some() {
                self.problem.solve(body, on_edges(), end..ALLOCATABLE.end, solver)?;
                return Ok(Outcome::Allocated);
            }
        }

        let (share, limit) = (share(peaks.all_dwords), ALLOCATABLE.end - FEWEST_FOR_LANES);
        let end = scan::place_grfs(runs(), first..limit, share.min(limit), &mut self.locations);
        if may_retry && end.is_none_or(|end| end > share + SLACK) {
            let long_lived = self.long_lived_runs(body);
            if !long_lived.is_empty() {
                return Ok(Outcome::Crowded(long_lived));
            }
        }
        let Some(end) = end else { return Ok(Outcome::Overfull) };
        self.problem.solve(body, lanes(), end..ALLOCATABLE.end, solver)?;
        Ok(Outcome::Allocated)
    }

    fn long_lived_runs(&self, body: &Body) -> EntitySet<Inst> {
        let is_long_run =
            |interval: &&Interval| matches!(interval.class, Class::Run(_)) && !interval.is_short();
        let runs = self.intervals.sorted.iter().filter(is_long_run);
        let mut origins = EntitySet::new();
        origins.extend(runs.filter_map(|interval| body.vregs[interval.vreg].origin.expand()));
        origins
    }
}
