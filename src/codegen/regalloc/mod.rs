//! Register allocation, of what `pressure` has left without a place.
//!
//! regalloc2 has no register tuples, and works on the control flow that one lane sees. That is right
//! for masked writes of a dword for each lane, and wrong for anything else. So it gets only vectors:
//!
//! | Registers | Allocated by |
//! |---|---|
//! | Tuples, scalars | Linear scan over the layout |
//! | Vectors that need a move on an edge | regalloc2 |
//! | Other vectors | The scan, which is much cheaper, if they fit. Else regalloc2, which spills |

mod assignment;
mod banks;
mod checker;
pub(super) mod scan;
mod solver;

use cranelift_codegen::entity::SecondaryMap;

pub(crate) use assignment::Assignment;
pub(super) use assignment::Step;
pub(crate) use checker::check;
pub(super) use solver::Home;
pub(crate) use solver::Solver;

use self::solver::Problem;
use super::KernelConfig;
use super::flags::Flags;
use super::mir::{Body, VReg};
use super::pressure::Pressure;
use crate::Result;
use crate::codegen::config::Row;

/// Rows beyond its peak, so that regalloc2 need not split values, nor reuse a register at once.
pub(super) const SLACK: u8 = 6;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Location {
    pub row: Row,
    pub byte: u8,
}

/// Of the registers that regalloc2 does not allocate.
pub(crate) type Locations = SecondaryMap<VReg, Location>;

#[derive(Default)]
pub(crate) struct Allocator {
    pub locations: Locations,
    problem: Problem,
}

/// With `verifies`, regalloc2 checks its input and its own answer.
pub(crate) fn run<'a>(
    body: &'a Body,
    config: KernelConfig,
    (flags, pressure): (&'a Flags, &mut Pressure),
    allocator: &'a mut Allocator,
    solver: &'a mut Solver,
    verifies: bool,
) -> Result<Assignment<'a>> {
    let Pressure { ranges, scalar_rows, unplaced, free_rows } = pressure;
    let Allocator { locations, problem } = allocator;
    scan::place_scalars(&ranges.scalars, scalar_rows.clone(), config, locations);
    problem.pose(body, unplaced.iter(), free_rows.clone())?;
    let solution = solver.solve(problem, verifies)?;
    Ok(Assignment { body, config, flags: &flags.assigned, locations, problem, solution })
}
