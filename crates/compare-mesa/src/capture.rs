//! The stand-in GPU's memory, as ANV left it after submitting a launch.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result};
use serde::Deserialize;
use xelift::sim::Simulator;
use xelift::sim_drm::{Machine, canonical};

/// Where ANV keeps surface states and descriptors.
const SURFACE_HEAP: Range<u64> = 1 << 32..2 << 32;

/// A line that `launch.c` prints.
#[derive(Deserialize)]
#[serde(tag = "step", rename_all = "lowercase")]
enum Step {
    Device,
    Group { identifier: [u64; 4] },
    Placeholder { address: u64 },
    Level { offset: u64 },
    Batches { first: Vec<u32>, last: u64 },
    Range { address: u64, size: u64 },
    Contents { address: u64, size: usize },
}

#[derive(Default)]
pub struct Capture {
    /// For each group, its four KSPs.
    pub identifiers: Vec<[u64; 4]>,
    /// For each descriptor, the address of the resource that stands in for the real one.
    pub placeholders: Vec<u64>,
    /// Where each level of each linear image starts in its memory.
    pub levels: Vec<u64>,
    /// The commands that set up the queue.
    pub setup: Vec<u32>,
    /// The address of the commands that launch.
    pub batch: u64,
    /// All that is mapped.
    pub ranges: Vec<Range<u64>>,
    /// The pages that the driver touched, by address.
    pub contents: BTreeMap<u64, Vec<u8>>,
}

impl Capture {
    pub fn new(steps: &[u8], mut contents: &[u8]) -> Result<Self> {
        let mut capture = Self::default();
        for step in serde_json::Deserializer::from_slice(steps).into_iter() {
            match step? {
                Step::Device => {}
                Step::Group { identifier } => capture.identifiers.push(identifier),
                Step::Placeholder { address } => capture.placeholders.push(address),
                Step::Level { offset } => capture.levels.push(offset),
                Step::Batches { first, last } => {
                    (capture.setup, capture.batch) = (first, canonical(last))
                }
                Step::Range { address, size } => {
                    capture.ranges.push(canonical(address)..canonical(address) + size);
                }
                Step::Contents { address, size } => {
                    let bytes = contents.split_off(..size).context("the capture is cut short")?;
                    capture.contents.insert(canonical(address), bytes.to_vec());
                }
            }
        }
        Ok(capture)
    }

    /// Puts what the driver mapped and wrote into a GPU's memory.
    pub fn load(&self, gpu: Simulator) -> Result<Machine> {
        let mut machine = Machine::new(gpu);
        for range in &self.ranges {
            machine.map(range.start, range.end - range.start)?;
        }
        for (&address, bytes) in &self.contents {
            machine.write(address, bytes)?;
        }
        Ok(machine)
    }

    pub fn read<const N: usize>(&self, address: u64) -> Result<[u8; N]> {
        let run = self.contents.range(..=address).next_back();
        let bytes =
            run.and_then(|(start, bytes)| bytes.get((address - start) as usize..)?.first_chunk());
        bytes.copied().with_context(|| format!("ANV wrote nothing at {address:#x}"))
    }

    /// Every aligned `N` bytes that the driver touched in the heap of surface states and descriptors.
    pub fn surface_heap<const N: usize>(&mut self) -> impl Iterator<Item = &mut [u8; N]> {
        self.contents.range_mut(SURFACE_HEAP).flat_map(|(_, bytes)| bytes.as_chunks_mut().0)
    }
}
