//! Counts the work of each instruction and each invocation, and makes a [`Profile`] of it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::grid::Grid;
use crate::CompiledPipeline;
use crate::debug::{Cost, LineCost, Located, Profile, Role, SlowPath};

/// A heat map of 8,192 × 8,192 takes 512 MiB, and its launch hours on the simulator.
pub(in crate::runtime) const MOST_PROFILED: u64 = 1 << 26;

pub(super) struct Profiler {
    /// By offset in the code. Only the instructions, the messages and the active lanes are counted.
    costs: FxHashMap<u32, Cost>,
    size: [u32; 2],
    heat: Vec<u64>,
}

impl Profiler {
    pub fn new(grid: &Grid) -> Self {
        let size = [0, 1].map(|axis| grid.ids[axis].len() as u32);
        Self {
            costs: FxHashMap::default(),
            size,
            heat: vec![0; size[0] as usize * size[1] as usize],
        }
    }

    pub fn count(&mut self, offset: u32, is_send: bool, active_lanes: u32) {
        let (messages, active_lanes) = (is_send.into(), active_lanes.into());
        *self.costs.entry(offset).or_default() +=
            Cost { instructions: 1, messages, active_lanes, ..Cost::default() };
    }

    /// The lanes at the edge of a launch may lie outside it.
    pub fn heat_up(&mut self, grid: &Grid, id: [u32; 3], instructions: u64) {
        if grid.contains(id) {
            let [x, y] = [0, 1].map(|axis| (id[axis] - grid.ids[axis].start) as usize);
            self.heat[y * self.size[0] as usize + x] += instructions;
        }
    }

    pub fn finish(self, compiled: &CompiledPipeline) -> Profile {
        let mut totals = BTreeMap::<_, Cost>::new();
        for (offset, mut cost) in self.costs {
            let at = compiled.locate(offset);
            let lanes = compiled.kernel_at(crate::abi::CodeOffset(offset)).map_or(0, |it| it.lanes);
            cost.lanes = cost.instructions * u64::from(lanes);
            match at.map(|it| it.tag.role()) {
                Some(Role::Spill) => cost.spills = cost.messages,
                Some(Role::Frame) => cost.saves = cost.messages,
                _ => {}
            }
            *totals.entry(at.and_then(Located::place)).or_default() += cost;
        }
        let mut lines =
            Vec::from_iter(totals.into_iter().map(|(place, cost)| LineCost { place, cost }));
        lines.sort_by_key(|line| Reverse(line.cost.instructions));

        let slow_paths = compiled.source_maps.iter().flat_map(|(_, map)| {
            map.slow_paths.iter().filter_map(move |(tag, cause)| {
                Some(SlowPath { place: Located { map, tag: *tag }.place()?, cause: cause.clone() })
            })
        });
        let slow_paths = BTreeSet::from_iter(slow_paths).into_iter().collect();
        Profile { lines, slow_paths, size: self.size, heat: self.heat }
    }
}
