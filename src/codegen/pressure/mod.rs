//! Measures register pressure, and lowers it until allocation cannot fail.
//!
//! Tuples have different sizes, so the only exact measure is to pack the registers. Most kernels fit,
//! and keep the places that the measure found. Only their block parameters are left to regalloc2.
//!
//! Only vector registers can be spilled. So in a kernel that does not fit, some tuples are split into
//! their parts, and some scalars are kept in vectors. Its GRFs are divided in that order:
//!
//! | GRFs | Hold | At least |
//! |---|---|---|
//! | First | Tuples | The opaque ones, which cannot be split |
//! | Next | Split tuples, each for the one instruction that needs it whole | [`MOST_REBUILT_GRFS`] |
//! | Next | Scalars | [`LEAST_SCALAR_GRFS`] |
//! | Last | Vectors | [`LEAST_VECTOR_GRFS`] |

mod scalars;
mod tuples;

use std::ops::Range;

use super::KernelConfig;
use super::live_ranges::{LiveRange, LiveRanges, peak, weighted_peak};
use super::mir::{Body, Class, Layout};
use super::regalloc::scan::{self, Packing};
use super::regalloc::{Locations, SLACK};
use crate::analysis::BlockOrder;

/// A sample with gradients has eight parameters and four results, and no instruction has more.
const MOST_REBUILT_GRFS: usize = 12;
/// Twice the scalars that one instruction needs when all its operands come from vectors.
const LEAST_SCALAR_GRFS: usize = 4;
const LEAST_VECTOR_GRFS: usize = *KernelConfig::BUDGETS.start() as usize;
/// However many vectors there are, this many GRFs stay with the tuples: an address and four results.
const LEAST_TUPLE_GRFS: usize = 6;
/// Dependencies are tracked by GRF, so scalars are spread over this many even if they fit in fewer,
/// as long as the vectors do not need the room.
const SCALAR_SPREAD: usize = 4;

/// What the measure leaves for allocation.
#[derive(Default)]
pub(crate) struct Pressure {
    pub(super) ranges: LiveRanges,
    /// Room for the peak of the scalars.
    pub(super) scalar_grfs: Range<u8>,
    /// The vectors that have no place yet, by ascending start, and the GRFs that are left for them.
    pub(super) unplaced: Vec<LiveRange>,
    pub(super) free_grfs: Range<u8>,
}

pub(crate) fn run(
    body: &mut Body,
    order: &BlockOrder,
    config: KernelConfig,
    pressure: &mut Pressure,
    locations: &mut Locations,
) {
    let grfs = config.allocatable();
    let room_after = |start: u8| start..grfs.end.min(start.saturating_add(config.budget));
    locations.clear();
    locations.resize(body.vregs.len());
    pressure.ranges.compute(body, order, config);

    let scalars = grfs_for_scalars(&pressure.ranges, config);
    if scalars <= most_scalar_grfs(config) {
        let spread = pressure.ranges.scalars.len().min(SCALAR_SPREAD);
        pressure.scalar_grfs = grfs.start..grfs.start + scalars.max(spread) as u8;
        let room = room_after(pressure.scalar_grfs.end);
        if pressure.place(body, order, Placing::TuplesAndVectors, room, locations) {
            return;
        }
    }

    pressure.scalar_grfs = lower(body, order, config, &mut pressure.ranges, locations);
    let room = room_after(pressure.scalar_grfs.end);
    if !pressure.place(body, order, Placing::Vectors, room.clone(), locations) {
        pressure.unplaced.clone_from(&pressure.ranges.vectors);
        pressure.free_grfs = room;
    }
}

#[derive(PartialEq, Eq)]
enum Placing {
    TuplesAndVectors,
    Vectors,
}

impl Pressure {
    /// Sets GRFs aside for the vectors that move on edges, and places the other registers in the rest.
    /// Returns whether all fit.
    fn place(
        &mut self,
        body: &Body,
        order: &BlockOrder,
        placing: Placing,
        grfs: Range<u8>,
        locations: &mut Locations,
    ) -> bool {
        let (vectors, joined) = self.ranges.coalesce_parameters(body, order);
        self.unplaced.clear();
        self.unplaced.extend(vectors.iter().filter(|range| range.is_on_edge()));
        let for_edges = match peak(self.unplaced.iter()) {
            0 => 0,
            peak => peak + usize::from(SLACK),
        };
        let Some(rest) = grfs.len().checked_sub(for_edges) else { return false };
        self.free_grfs = grfs.start + rest as u8..grfs.end;

        let tuples = if placing == Placing::Vectors { &[][..] } else { &self.ranges.tuples };
        let others = vectors.iter().filter(|range| !range.is_on_edge());
        let fits =
            scan::place(&self.ranges, tuples, others, grfs.start..self.free_grfs.start, locations);
        for (argument, parameter) in joined {
            locations[argument] = locations[parameter];
        }
        fits
    }
}

/// Places the tuples that stay whole. Returns the GRFs of the scalars, which the vectors follow.
fn lower(
    body: &mut Body,
    order: &BlockOrder,
    config: KernelConfig,
    ranges: &mut LiveRanges,
    locations: &mut Locations,
) -> Range<u8> {
    let packing = pack_tuples(ranges, config, locations);
    let mut tuples_end = packing.end;
    if !packing.evicted.is_empty() {
        tuples_end = tuples::split(body, config, &packing, locations);
        ranges.compute(body, order, config);
    }

    let left = usize::from(config.allocatable().end - tuples_end);
    let limit = most_scalar_grfs(config).min(left - LEAST_VECTOR_GRFS);
    if grfs_for_scalars(ranges, config) > limit {
        scalars::move_to_vectors(body, config, &ranges.scalars, limit * scalars_per_grf(config));
        ranges.compute(body, order, config);
    }
    let spare = left.saturating_sub(room_for_vectors(ranges));
    let spread = ranges.scalars.len().min(SCALAR_SPREAD).min(spare);
    tuples_end..tuples_end + grfs_for_scalars(ranges, config).max(spread) as u8
}

/// Gives the tuples as many GRFs as leave room for the vectors, among which the parts of the evicted
/// tuples count. If no share does, it takes the share that overflows least.
fn pack_tuples(ranges: &LiveRanges, config: KernelConfig, locations: &mut Locations) -> Packing {
    let grfs = config.allocatable();
    let shared = grfs.len().saturating_sub(grfs_for_scalars(ranges, config));
    let beside_vectors = shared.saturating_sub(room_for_vectors(ranges));
    let opaque = peak(ranges.tuples.iter().filter(|it| it.class.layout() == Layout::Opaque));
    let most = grfs.len() - MOST_REBUILT_GRFS - LEAST_SCALAR_GRFS - LEAST_VECTOR_GRFS;
    let most = most.min(opaque + usize::from(config.budget));
    let least = (opaque + LEAST_TUPLE_GRFS).min(most);
    let mut pack = |share: usize| {
        scan::pack_tuples(&ranges.tuples, grfs.start..grfs.start + share as u8, locations)
    };
    let largest = beside_vectors.clamp(least, most);
    let packing = pack(largest);
    if packing.evicted.is_empty() {
        return packing;
    }

    let overflow = |packing: Packing| {
        let tuples = packing.evicted.iter().map(|it| &it.range);
        let per_lane = tuples.filter(|it| it.class.layout() != Layout::Scalars);
        let parts = per_lane.flat_map(|it| ranges.grf_ends(it).map(|end| it.start..=end));
        let all = ranges.vectors.iter().map(|it| it.start..=it.end).chain(parts);
        let vectors = weighted_peak(all.map(|points| (points, 1)));
        let rebuilt = packing.evicted.iter().map(|it| it.range.size()).max().unwrap_or(0);
        (usize::from(packing.end - grfs.start + rebuilt + SLACK) + vectors).saturating_sub(shared)
    };
    // A step is a typical tuple, which also bounds the search.
    let shares = (least..=(largest + usize::from(SLACK)).min(most)).rev().step_by(4).chain([least]);
    let best = shares.min_by_key(|&share| overflow(pack(share))).unwrap_or(least);
    pack(best)
}

/// Scalars leave most of the GRFs to the vectors, which all the lanes' own work needs.
fn most_scalar_grfs(config: KernelConfig) -> usize {
    (config.allocatable().len() / 3).min(usize::from(config.budget / 2))
}

fn room_for_vectors(ranges: &LiveRanges) -> usize {
    peak(ranges.vectors.iter()) + usize::from(SLACK)
}

fn scalars_per_grf(config: KernelConfig) -> usize {
    config.grf_bytes() as usize / usize::from(Class::SCALAR_BYTES)
}

fn grfs_for_scalars(ranges: &LiveRanges, config: KernelConfig) -> usize {
    peak(ranges.scalars.iter()).div_ceil(scalars_per_grf(config))
}
