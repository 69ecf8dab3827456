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
use crate::{Error, ErrorKind, Result, Target};
use intervals::{Interval, Intervals, peak};

pub(super) use lanes::{Home, Problem};

/// regalloc2 gets this many GRFs however many the runs would like.
const FEWEST_FOR_LANES: u8 = 16;
/// Beyond its peak, so that regalloc2 need not split values, nor reuse a register at once.
const SLACK: u8 = 6;
const MOST_FOR_SCALARS: usize = 40;
/// Uniform values are spread over this many GRFs even if they fit in fewer.
const SCALAR_SPREAD: usize = 4;
/// regalloc2 spends time and memory on each value in each block that it is live in.
const MOST_CROSSINGS: u64 = 1 << 25;
/// A run that lives longer than this many instructions is worth giving up under pressure.
const LONG_LIVED: u32 = 48;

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

        let scalars = || all().filter(|interval| interval.class == Class::Scalar);
        let slots_per_grf = target.grf_bytes() as usize / usize::from(Class::SLOT_BYTES);
        let scalar_grfs =
            peak(scalars()).div_ceil(slots_per_grf).max(scalars().take(SCALAR_SPREAD).count());
        if scalar_grfs > MOST_FOR_SCALARS {
            return Ok(Outcome::Overfull);
        }
        let first = ALLOCATABLE.start + scalar_grfs as u8;
        scan::place_scalars(scalars(), ALLOCATABLE.start..first, target, &mut self.locations);

        for all_fits in [true, false] {
            let by_regalloc = |interval: &&Interval| {
                interval.class == Class::Lanes && (interval.on_edge || !all_fits)
            };
            let runs =
                all().filter(|interval| interval.class != Class::Scalar && !by_regalloc(interval));
            let wanted =
                (peak(all().filter(by_regalloc)) + usize::from(SLACK)).min(ALLOCATABLE.len()) as u8;
            let share = (ALLOCATABLE.end - wanted).max(first);
            let limit = if all_fits { share } else { ALLOCATABLE.end - FEWEST_FOR_LANES };
            let Some(end) =
                scan::place_runs(runs, first..share.min(limit), limit, &mut self.locations)
            else {
                continue;
            };
            if end > share + SLACK && may_retry {
                let long_lived = self.long_lived_runs(body);
                if !long_lived.is_empty() {
                    return Ok(Outcome::Crowded(long_lived));
                }
            }
            if all().filter(by_regalloc).map(Interval::blocks_crossed).sum::<u64>() > MOST_CROSSINGS
            {
                let message =
                    format!("values are live across more than {MOST_CROSSINGS} blocks in all");
                return Err(Error::new(ErrorKind::Limit, message)
                    .with_help("keep fewer values alive through this many branches"));
            }
            self.problem.pose(body, all().filter(by_regalloc), end..ALLOCATABLE.end);
            if !self.problem.is_empty() {
                self.problem.solve(solver)?;
            }
            return Ok(Outcome::Allocated);
        }
        Ok(if may_retry { Outcome::Crowded(self.long_lived_runs(body)) } else { Outcome::Overfull })
    }

    fn long_lived_runs(&self, body: &Body) -> EntitySet<Inst> {
        let is_long_run = |interval: &&Interval| {
            matches!(interval.class, Class::Run(_)) && interval.end - interval.start > LONG_LIVED
        };
        let runs = self.intervals.sorted.iter().filter(is_long_run);
        let mut origins = EntitySet::new();
        origins.extend(runs.filter_map(|interval| body.vregs[interval.vreg].origin.expand()));
        origins
    }
}
