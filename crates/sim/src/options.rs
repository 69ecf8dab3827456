//! The choices that hardware or a driver would make.

use super::fault::{Fault, Result};
use super::stack_ids::STACK_IDS;

/// How the simulated GPU behaves. The defaults are as strict as it gets.
///
/// ```
/// let options = xelift_sim::Options { seed: 7, ..Default::default() };
/// assert_eq!(options.dss_bound(), 6);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// Decides all garbage and all orders. The same seed gives the same run.
    pub seed: u64,
    /// How lanes that wait for a shader are made into threads.
    pub grouping: Grouping,
    /// The IDs of the Xe cores (DSSs), each below 32. As on real chips, they have holes.
    pub dss_ids: Vec<u8>,
    /// Xe3: how many of those IDs each slice has, from 2 to 16.
    pub cores_per_slice: u8,
    /// How many stack IDs each core has in flight, from 16 to 2048. The IDs themselves range up to
    /// 2047 regardless.
    pub stack_ids: u32,
    /// `RT_CTRL.DIS_NULL_QUERY`: whether a null any-hit or intersection shader spawns the
    /// call-stack handler, or is skipped by hardware. `None` leaves it to the seed.
    pub null_shaders_spawn_handler: Option<bool>,
    /// Xe-HPG: whether a thread sometimes runs, with no lane active, code that only the thread
    /// fused with it needs. Such instructions are left out of the [`Counts`](super::Counts).
    pub fused_threads: bool,
    /// Whether a message may still be reading its sources after a branch that is taken, or that
    /// leaves no lane active.
    pub sources_outlast_jumps: bool,
    /// Whether an unmasked indirect read must wait for its register even when no lane is active.
    pub idle_reads_wait: bool,
    /// Whether an instruction loses its wait when none of its lanes is enabled, though other lanes
    /// of the thread are active.
    pub masks_drop_waits: bool,
    /// Xe-HPG: whether a thread that ends without the fence of Wa_22013689345 is a fault.
    pub demands_end_fence: bool,
    /// Whether a race in shared local memory is a fault. Only barriers count as ordering, so turn it
    /// off for shaders that hand data over through atomics.
    pub finds_races: bool,
    /// How many instructions one lane of a dispatch may see, in all the threads that it passes
    /// through, before it is taken to be in an endless loop.
    pub instruction_limit: u64,
}

/// How bindless thread dispatch makes threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Grouping {
    /// At random times, often partly empty, and with lanes in random places.
    #[default]
    Scattered,
    /// As full as they can be, from lane 0. Mesa assumes packed lanes, and counts of executed work
    /// mean most this way.
    Packed,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            seed: 0,
            grouping: Grouping::default(),
            dss_ids: vec![2, 5],
            cores_per_slice: 3,
            stack_ids: 512,
            null_shaders_spawn_handler: None,
            fused_threads: true,
            sources_outlast_jumps: true,
            idle_reads_wait: true,
            masks_drop_waits: true,
            demands_end_fence: true,
            finds_races: true,
            instruction_limit: 1 << 24,
        }
    }
}

impl Options {
    /// The highest DSS ID plus one, by which stack memory is sized.
    pub fn dss_bound(&self) -> u32 {
        self.dss_ids.iter().max().map_or(0, |&id| u32::from(id) + 1)
    }

    pub(super) fn validate(&self) -> Result<()> {
        let distinct = self.dss_ids.iter().fold(0u32, |set, &id| set | 1 << (id % 32));
        if !(1..=32).contains(&self.dss_bound())
            || distinct.count_ones() as usize != self.dss_ids.len()
        {
            return Err(Fault::usage("`dss_ids` must hold one or more distinct IDs below 32"));
        }
        if !(2..=16).contains(&self.cores_per_slice) {
            return Err(Fault::usage("`cores_per_slice` must be from 2 to 16"));
        }
        if !(16..=STACK_IDS).contains(&self.stack_ids) {
            return Err(Fault::usage(format!("`stack_ids` must be from 16 to {STACK_IDS}")));
        }
        Ok(())
    }
}
