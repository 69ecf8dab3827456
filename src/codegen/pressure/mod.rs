//! Measures register pressure, and lowers it until allocation cannot fail.
//!
//! Tuples have different sizes, so the only exact measure is to pack the registers. Most kernels fit,
//! and keep the places that the measure found. Only their block parameters are left to regalloc2.
//!
//! Where register files have several sizes, a kernel gets the smallest that it fits in.
//!
//! Only vector registers can be spilled. So in a kernel that does not fit, some tuples are split into
//! their parts, and some scalars are kept in vectors. Its rows are divided in that order:
//!
//! | rows | Hold | At least |
//! |---|---|---|
//! | First | Tuples | The opaque ones, which cannot be split |
//! | Next | Split tuples, each for the one instruction that needs it whole | [`MOST_REBUILT_ROWS`] |
//! | Next | Scalars | [`LEAST_SCALAR_ROWS`] |
//! | Last | Vectors | [`LEAST_VECTOR_ROWS`] |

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
const MOST_REBUILT_ROWS: usize = 12;
/// Twice the scalars that one instruction needs when all its operands come from vectors.
const LEAST_SCALAR_ROWS: usize = 4;
const LEAST_VECTOR_ROWS: usize = *KernelConfig::BUDGETS.start() as usize;
/// However many vectors there are, this many rows stay with the tuples: an address and four results.
const LEAST_TUPLE_ROWS: usize = 6;
/// Dependencies are tracked by row, so scalars are spread over this many even if they fit in fewer,
/// as long as the vectors do not need the room.
const SCALAR_SPREAD: usize = 4;

/// What the measure leaves for allocation.
#[derive(Default)]
pub(crate) struct Pressure {
    pub(super) ranges: LiveRanges,
    /// Room for the peak of the scalars.
    pub(super) scalar_rows: Range<u8>,
    /// The vectors that have no place yet, by ascending start, and the rows that are left for them.
    pub(super) unplaced: Vec<LiveRange>,
    pub(super) free_rows: Range<u8>,
}

/// Returns the configuration with the register file that it chose.
pub(crate) fn run(
    body: &mut Body,
    order: &BlockOrder,
    config: KernelConfig,
    pressure: &mut Pressure,
    locations: &mut Locations,
) -> KernelConfig {
    locations.clear();
    locations.resize(body.vregs.len());
    pressure.ranges.compute(body, order, config);

    // A few scalars fit in the rows that they are spread over, whatever their peak.
    let count = pressure.ranges.scalars.len();
    let scalars = match count <= SCALAR_SPREAD * scalars_per_row(config) {
        true => count.min(SCALAR_SPREAD),
        false => rows_for_scalars(&pressure.ranges, config).max(SCALAR_SPREAD),
    };
    for sized in config.with_each_file().filter(|&it| scalars <= most_scalar_rows(it)) {
        let start = sized.allocatable().start;
        pressure.scalar_rows = start..start + scalars as u8;
        let room = room_after(sized, pressure.scalar_rows.end);
        if pressure.place(body, order, Placing::TuplesAndVectors, room, locations) {
            return sized;
        }
    }

    pressure.scalar_rows = lower(body, order, config, &mut pressure.ranges, locations);
    let room = room_after(config, pressure.scalar_rows.end);
    if !pressure.place(body, order, Placing::Vectors, room.clone(), locations) {
        pressure.unplaced.clone_from(&pressure.ranges.vectors);
        pressure.free_rows = room;
    }
    config
}

fn room_after(config: KernelConfig, start: u8) -> Range<u8> {
    start..config.allocatable().end.min(start.saturating_add(config.budget))
}

#[derive(PartialEq, Eq)]
enum Placing {
    TuplesAndVectors,
    Vectors,
}

impl Pressure {
    /// Sets rows aside for the vectors that move on edges, and places the other registers in the rest.
    /// Returns whether all fit.
    fn place(
        &mut self,
        body: &Body,
        order: &BlockOrder,
        placing: Placing,
        rows: Range<u8>,
        locations: &mut Locations,
    ) -> bool {
        let coalesced = self.ranges.coalesce_parameters(body, order);
        let (vectors, joined) = match &coalesced {
            Some((vectors, joined)) => (vectors, &joined[..]),
            None => (&self.ranges.vectors, &[][..]),
        };
        self.unplaced.clear();
        self.unplaced.extend(vectors.iter().filter(|range| range.is_on_edge()));
        let for_edges = match peak(self.unplaced.iter()) {
            0 => 0,
            peak => peak + usize::from(SLACK),
        };
        let Some(rest) = rows.len().checked_sub(for_edges) else { return false };
        self.free_rows = rows.start + rest as u8..rows.end;

        let tuples = if placing == Placing::Vectors { &[][..] } else { &self.ranges.tuples };
        let others = vectors.iter().filter(|range| !range.is_on_edge());
        let room = scan::Room { rows, edge_rows: for_edges as u8, on_edges: &self.unplaced };
        let fits = scan::place(&self.ranges, tuples, others, room, locations);
        for &(argument, parameter) in joined {
            locations[argument] = locations[parameter];
        }
        fits
    }
}

/// Places the tuples that stay whole. Returns the rows of the scalars, which the vectors follow.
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
    let limit = most_scalar_rows(config).min(left - LEAST_VECTOR_ROWS);
    if rows_for_scalars(ranges, config) > limit {
        scalars::move_to_vectors(body, config, &ranges.scalars, limit * scalars_per_row(config));
        ranges.compute(body, order, config);
    }
    let spare = left.saturating_sub(room_for_vectors(ranges));
    let spread = ranges.scalars.len().min(SCALAR_SPREAD).min(spare);
    tuples_end..tuples_end + rows_for_scalars(ranges, config).max(spread) as u8
}

/// Gives the tuples as many rows as leave room for the vectors, among which the parts of the evicted
/// tuples count. If no share does, it takes the share that overflows least.
fn pack_tuples(ranges: &LiveRanges, config: KernelConfig, locations: &mut Locations) -> Packing {
    let rows = config.allocatable();
    let shared = rows.len().saturating_sub(rows_for_scalars(ranges, config));
    let beside_vectors = shared.saturating_sub(room_for_vectors(ranges));
    let opaque = peak(ranges.tuples.iter().filter(|it| it.class.layout() == Layout::Opaque));
    let most = rows.len() - MOST_REBUILT_ROWS - LEAST_SCALAR_ROWS - LEAST_VECTOR_ROWS;
    let most = most.min(opaque + usize::from(config.budget));
    let least = (opaque + LEAST_TUPLE_ROWS).min(most);
    let mut pack = |share: usize| {
        scan::pack_tuples(&ranges.tuples, rows.start..rows.start + share as u8, locations)
    };
    let largest = beside_vectors.clamp(least, most);
    let packing = pack(largest);
    if packing.evicted.is_empty() {
        return packing;
    }

    let overflow = |packing: Packing| {
        let tuples = packing.evicted.iter().map(|it| &it.range);
        let per_lane = tuples.filter(|it| it.class.layout() != Layout::Scalars);
        let parts = per_lane.flat_map(|it| ranges.row_ends(it).map(|end| it.start..=end));
        let all = ranges.vectors.iter().map(|it| it.start..=it.end).chain(parts);
        let vectors = weighted_peak(all.map(|points| (points, 1)));
        let rebuilt = packing.evicted.iter().map(|it| it.range.size()).max().unwrap_or(0);
        (usize::from(packing.end - rows.start + rebuilt + SLACK) + vectors).saturating_sub(shared)
    };
    // A step is a typical tuple, which also bounds the search.
    let shares = (least..=(largest + usize::from(SLACK)).min(most)).rev().step_by(4).chain([least]);
    let best = shares.min_by_key(|&share| overflow(pack(share))).unwrap_or(least);
    pack(best)
}

/// Scalars leave most of the rows to the vectors, which all the lanes' own work needs.
fn most_scalar_rows(config: KernelConfig) -> usize {
    (config.allocatable().len() / 3).min(usize::from(config.budget / 2))
}

fn room_for_vectors(ranges: &LiveRanges) -> usize {
    peak(ranges.vectors.iter()) + usize::from(SLACK)
}

fn scalars_per_row(config: KernelConfig) -> usize {
    config.row_bytes() as usize / usize::from(Class::SCALAR_BYTES)
}

fn rows_for_scalars(ranges: &LiveRanges, config: KernelConfig) -> usize {
    peak(ranges.scalars.iter()).div_ceil(scalars_per_row(config))
}
