//! Which parts of the instruction heap are taken.
//!
//! The search for room goes on from the last reservation, and starts over only at the heap's end.
//! So a stale pointer to freed code finds no kernel for as long as possible.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::fault::{Fault, FaultKind, Result};

/// The alignment of a kernel's start.
pub(super) const KERNEL_ALIGNMENT: u64 = 64;
/// A kernel start pointer has 32 bits for the offset.
const HEAP_BYTES: u64 = 1 << 32;
/// The seed picks one of this many offsets for the first code, to show that code runs anywhere. It
/// is prime, so that seeds with a common factor still give different offsets.
const CODE_STARTS: u64 = 1021;

pub(super) struct CodeSpace {
    /// The end of each range that is taken, by its start.
    taken: BTreeMap<u64, u64>,
    /// Where the search for room goes on.
    next: u64,
}

impl CodeSpace {
    pub(super) fn new(seed: u64) -> Self {
        Self { taken: BTreeMap::new(), next: KERNEL_ALIGNMENT * (seed % CODE_STARTS) }
    }

    pub(super) fn reserve(&mut self, size: u64) -> Result<u32> {
        let size = size.max(1);
        let start = self.room(self.next, size).or_else(|| self.room(0, size)).ok_or_else(|| {
            let message = format!("the instruction heap has no room for {size} bytes");
            Fault::new(FaultKind::OutOfMemory, message)
        })?;
        self.next = start + size;
        self.taken.insert(start, self.next);
        Ok(start as u32)
    }

    /// Takes the range of a kernel that the caller has placed without reserving it.
    pub(super) fn cover(&mut self, range: Range<u64>) {
        self.next = self.next.max(range.end);
        match self.taken.range_mut(..=range.start).next_back() {
            Some((_, end)) if *end > range.start => *end = range.end.max(*end),
            _ => _ = self.taken.insert(range.start, range.end),
        }
    }

    /// Gives back the range that starts at `offset`, and returns it.
    pub(super) fn release(&mut self, offset: u32) -> Result<Range<u64>> {
        let end = self.taken.remove(&offset.into());
        end.map(|end| offset.into()..end)
            .ok_or_else(|| Fault::usage(format!("no code is allocated at {offset:#x}")))
    }

    /// The first gap of `size` bytes from `start` on.
    fn room(&self, mut start: u64, size: u64) -> Option<u64> {
        loop {
            start = start.next_multiple_of(KERNEL_ALIGNMENT);
            let end = start.checked_add(size).filter(|&end| end <= HEAP_BYTES)?;
            match self.taken.range(..end).next_back() {
                Some((_, &taken_end)) if taken_end > start => start = taken_end,
                _ => return Some(start),
            }
        }
    }
}
