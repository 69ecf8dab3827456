//! Measures register pressure, and lowers it until allocation cannot fail.
//!
//! Only vector registers can be spilled. So tuples that do not fit are split into their parts, and
//! scalars that do not fit are kept in vectors. The GRFs are divided in that order:
//!
//! | GRFs | Hold | At least |
//! |---|---|---|
//! | First | Tuples | The opaque ones, which cannot be split |
//! | Next | Split tuples, each for the one instruction that needs it whole | [`MOST_REBUILT_GRFS`] |
//! | Next | Scalars | [`LEAST_SCALAR_GRFS`] |
//! | Last | Vectors | [`LEAST_VECTOR_GRFS`] |
//!
//! Tuples have different sizes, so the only exact measure of the room that they take is to pack them.
//! This pass therefore also gives them their GRFs.

mod scalars;
mod tuples;

use std::ops::Range;

use self::tuples::ReadParts;
use super::KernelConfig;
use super::live_ranges::{LiveRanges, peak, weighted_peak};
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
    pub(super) vector_grfs: Range<u8>,
}

pub(crate) fn run(
    body: &mut Body,
    order: &BlockOrder,
    config: KernelConfig,
    pressure: &mut Pressure,
    locations: &mut Locations,
) {
    let (grfs, ranges) = (config.allocatable(), &mut pressure.ranges);
    locations.clear();
    locations.resize(body.vregs.len());
    ranges.compute(body, order);

    let (packing, read_parts) = pack_tuples(body, ranges, config, locations);
    let mut tuples_end = packing.end;
    if !packing.evicted.is_empty() {
        tuples_end = tuples::split(body, config, &packing, &read_parts, locations);
        ranges.compute(body, order);
    }

    // Scalars leave most of the GRFs to the vectors, which all the lanes' own work needs.
    let scalar_limit = (usize::from(grfs.end - tuples_end) - LEAST_VECTOR_GRFS)
        .min(grfs.len() / 3)
        .min(usize::from(config.budget / 2));
    if grfs_for_scalars(ranges, config) > scalar_limit {
        scalars::move_to_vectors(
            body,
            config,
            &ranges.scalars,
            scalar_limit * scalars_per_grf(config),
        );
        ranges.compute(body, order);
    }
    let spare = usize::from(grfs.end - tuples_end).saturating_sub(room_for_vectors(ranges));
    let spread = ranges.scalars.len().min(SCALAR_SPREAD).min(spare);
    let scalars_end = tuples_end + grfs_for_scalars(ranges, config).max(spread) as u8;
    pressure.scalar_grfs = tuples_end..scalars_end;
    pressure.vector_grfs = scalars_end..grfs.end.min(scalars_end.saturating_add(config.budget));
}

/// Gives the tuples as many GRFs as leave room for the vectors, among which the parts of the evicted
/// tuples count. If no share does, it takes the share that overflows least.
fn pack_tuples(
    body: &Body,
    ranges: &LiveRanges,
    config: KernelConfig,
    locations: &mut Locations,
) -> (Packing, ReadParts) {
    let grfs = config.allocatable();
    let shared = grfs.len().saturating_sub(grfs_for_scalars(ranges, config));
    let beside_vectors = shared.saturating_sub(room_for_vectors(ranges));
    // Tuples and vectors share evenly what is left beyond their peaks. Rotation breaks up the room,
    // so there is none if nothing is left.
    let needed = peak(ranges.tuples.iter());
    let rotation = if beside_vectors > needed { beside_vectors.midpoint(needed) } else { 0 };
    let opaque = peak(ranges.tuples.iter().filter(|it| it.class.layout() == Layout::Opaque));
    let most = grfs.len() - MOST_REBUILT_GRFS - LEAST_SCALAR_GRFS - LEAST_VECTOR_GRFS;
    let most = most.min(opaque + usize::from(config.budget));
    let least = (opaque + LEAST_TUPLE_GRFS).min(most);
    let mut pack = |share: usize| {
        let [rotation, end] = [rotation.min(share), share].map(|count| grfs.start + count as u8);
        scan::pack_tuples(&ranges.tuples, grfs.start..end, rotation, locations)
    };
    let largest = beside_vectors.clamp(least, most);
    let packing = pack(largest);
    if packing.evicted.is_empty() {
        return (packing, ReadParts::default());
    }

    let read_parts = ReadParts::find(body, config);
    let overflow = |packing: Packing| {
        let parts =
            packing.evicted.iter().map(|it| (&it.range, read_parts.vector_count(&it.range)));
        let vectors = weighted_peak(ranges.vectors.iter().map(|it| (it, 1)).chain(parts));
        let rebuilt = packing.evicted.iter().map(|it| it.range.size()).max().unwrap_or(0);
        (usize::from(packing.end - grfs.start + rebuilt + SLACK) + vectors).saturating_sub(shared)
    };
    // A step is a typical tuple, which also bounds the search.
    let shares = (least..=(largest + usize::from(SLACK)).min(most)).rev().step_by(4).chain([least]);
    let best = shares.min_by_key(|&share| overflow(pack(share))).unwrap_or(least);
    (pack(best), read_parts)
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
