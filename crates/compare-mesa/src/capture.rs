//! The stand-in GPU's memory, as ANV left it after submitting a launch.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result};
use serde::Deserialize;

/// How far an offset from one of the state base addresses can reach.
const HEAP_BYTES: u64 = 1 << 32;

/// A line that `launch.c` prints.
#[derive(Deserialize)]
#[serde(tag = "step", rename_all = "lowercase")]
enum Step {
    Device,
    Group { identifier: [u64; 4] },
    Placeholder { address: u64 },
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
    /// The commands that set up the queue.
    pub setup: Vec<u32>,
    /// The address of the commands that launch.
    pub batch: u64,
    /// All that is mapped.
    pub ranges: Vec<Range<u64>>,
    /// The pages that the driver touched, by address.
    pub contents: BTreeMap<u64, Vec<u8>>,
}

/// Extends bit 47, as shaders see addresses.
pub fn canonical(address: u64) -> u64 {
    ((address << 16) as i64 >> 16) as u64
}

impl Capture {
    pub fn new(steps: &[u8], mut contents: &[u8]) -> Result<Self> {
        let mut capture = Self::default();
        for step in serde_json::Deserializer::from_slice(steps).into_iter() {
            match step? {
                Step::Device => {}
                Step::Group { identifier } => capture.identifiers.push(identifier),
                Step::Placeholder { address } => capture.placeholders.push(address),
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

    /// The bytes from an address up to the first untouched page.
    pub fn bytes(&self, address: u64) -> impl Iterator<Item = u8> + Clone {
        let first =
            self.contents.range(..=address).next_back().map_or(address, |(&start, _)| start);
        let mut next = address;
        let runs = self.contents.range(first..).map_while(move |(&start, bytes)| {
            let run = bytes.get(next.checked_sub(start)? as usize..)?;
            next += run.len() as u64;
            Some(run)
        });
        runs.flatten().copied()
    }

    pub fn dword(&self, address: u64) -> Result<u32> {
        let bytes = self.bytes(address).take(4).collect::<Vec<_>>().try_into().ok();
        Ok(u32::from_le_bytes(bytes.with_context(|| format!("ANV wrote nothing at {address:#x}"))?))
    }

    pub fn qword(&self, address: u64) -> Result<u64> {
        Ok(u64::from(self.dword(address)?) | u64::from(self.dword(address + 4)?) << 32)
    }

    /// Every aligned `N` bytes that the driver touched in a heap, with their offset in it.
    pub fn heap<const N: usize>(&mut self, base: u64) -> impl Iterator<Item = (u32, &mut [u8; N])> {
        self.contents.range_mut(base..base + HEAP_BYTES).flat_map(move |(&start, bytes)| {
            let offsets = (start - base..).step_by(N).map(|offset| offset as u32);
            offsets.zip(bytes.as_chunks_mut().0)
        })
    }
}
