//! The simulator, with a record of what a driver has mapped and written.

use std::collections::BTreeMap;
use std::ops::Range;

use xelift_device::{Fault, FaultKind};
use xelift_sim::Simulator;

use crate::Result;

/// A GPU's address space, as a driver has filled it.
///
/// The simulator wants its kernels and states before a launch, while hardware fetches them as it
/// goes. So a [`Streamer`](crate::Streamer) hands over all that the driver wrote in their heaps.
#[derive(Debug)]
pub struct Machine {
    /// The GPU. What is written through it directly is never taken for code or states.
    pub gpu: Simulator,
    /// The end of each mapped range, by its start.
    mapped: BTreeMap<u64, u64>,
    /// The same for what is left of each write. Neighbours stay apart, since they show where
    /// kernels start.
    written: BTreeMap<u64, u64>,
}

impl Machine {
    /// A machine to which no driver has done anything.
    pub fn new(gpu: Simulator) -> Self {
        Self { gpu, mapped: BTreeMap::new(), written: BTreeMap::new() }
    }

    /// Maps `size` bytes of garbage.
    pub fn map(&mut self, address: u64, size: u64) -> Result<()> {
        self.gpu.map(address, size)?;
        self.mapped.insert(address, address + size);
        Ok(())
    }

    /// Unmaps the range that starts at `address`, and says whether there was one.
    pub(crate) fn unmap(&mut self, address: u64) -> bool {
        let Some(end) = self.mapped.remove(&address) else { return false };
        self.gpu.unmap(address);
        self.forget(address..end);
        true
    }

    pub(crate) fn mapped(&self) -> &BTreeMap<u64, u64> {
        &self.mapped
    }

    /// Copies `bytes` in, as the CPU would.
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        self.gpu.write(address, bytes)?;
        if !bytes.is_empty() {
            let end = address + bytes.len() as u64;
            self.forget(address..end);
            self.written.insert(address, end);
        }
        Ok(())
    }

    fn forget(&mut self, range: Range<u64>) {
        while let Some((&start, &end)) = self.written.range(..range.end).next_back()
            && end > range.start
        {
            self.written.remove(&start);
            let rest = [(start, range.start), (range.end, end)];
            self.written.extend(rest.into_iter().filter(|(start, end)| start < end));
        }
    }

    /// The parts of `range` that the driver has written.
    pub(crate) fn written(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let first = self.written.range(..=range.start).next_back().map_or(range.start, |it| *it.0);
        let parts = self.written.range(first..range.end);
        let parts = parts.map(|(&start, &end)| start.max(range.start)..end.min(range.end));
        parts.filter(|part| !part.is_empty()).collect()
    }

    /// Faults, naming `what`, unless all of the bytes are mapped.
    pub(crate) fn check_mapped(&self, what: &str, start: u64, bytes: u64) -> Result<()> {
        let mut at = start;
        while at - start < bytes {
            let end = self.mapped.range(..=at).next_back().map(|(_, &end)| end);
            at = end.filter(|&end| end > at).ok_or_else(|| {
                Fault::new(
                    FaultKind::Memory,
                    format!("{what} reaches {at:#x}, which is not mapped"),
                )
            })?;
        }
        Ok(())
    }

    pub(crate) fn dwords(&self, address: u64, count: usize) -> Result<Vec<u32>> {
        let bytes = self.gpu.read(address, 4 * count)?;
        Ok(bytes.as_chunks().0.iter().map(|&dword| u32::from_le_bytes(dword)).collect())
    }
}
