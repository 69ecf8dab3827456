//! The flat address space. Pages are garbage, and take no room, until they are written.
//!
//! The pages of freed memory are used again at once. Its addresses come up again only when the
//! search has been round the whole space, so that a use after free faults.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::fault::{Fault, FaultKind, Result};
use super::noise;

const PAGE: usize = 4096;
/// The largest mapping, and the span that an allocation stays within.
const WINDOW: u64 = 1 << 32;
/// The least and the most unmapped bytes between two allocations. So an index that is far too large
/// faults instead of reaching a neighbour, and the nearest allocation is the one that it was meant
/// for. Any 32-bit index of 64-byte elements stays well within the most.
const LEAST_GAP: u64 = 1 << 20;
const MOST_GAP: u64 = 1 << 39;
/// The gap after the Nth allocation is this over N, so a million of them take less than [`SPAN`].
const SHARED_GAP: u64 = 1 << 42;
/// How much of a half allocations take. Linux puts a process's memory above, and callers mirror that.
const SPAN: u64 = 5 << 44;
/// The size of each half of the canonical addresses.
const HALF: u64 = 1 << 47;
/// How many of the latest freed ranges a fault can name.
const REMEMBERED_FREES: usize = 1024;

pub(super) struct Memory {
    seed: u64,
    /// The mapped ranges, sorted and disjoint.
    mappings: Vec<Mapping>,
    /// The mapping of the last access, which the next lane's is likely to share.
    recent: Cell<usize>,
    /// The pages that have been written.
    frames: Vec<u8>,
    /// The frames of freed pages, numbered as in [`Mapping::frames`].
    spare_frames: Vec<u32>,
    /// The size of each allocation, by its address.
    allocations: BTreeMap<u64, u64>,
    freed: VecDeque<Range<u64>>,
    /// The ranges that have null pages behind them. Their bytes are kept at zero.
    unbound: Vec<Range<u64>>,
    /// Where the search for room goes on.
    unallocated: u64,
}

struct Mapping {
    start: u64,
    size: u64,
    /// For each page, one more than its index in `frames`, or zero.
    frames: Vec<u32>,
}

/// The part of an access that lies in one page.
struct PageSpan {
    mapping: usize,
    page: usize,
    bytes: Range<usize>,
}

impl Memory {
    pub(super) fn new(seed: u64) -> Self {
        // In the upper half, an address unpacked from 48 bits needs its sign extended. The low
        // dword starts with bit 31 set, to catch its being extended too.
        let half: u64 = if seed % 2 == 1 { 0xFFFF_8000_0000_0000 } else { 0 };
        let unallocated = half | (MOST_GAP + (noise::mix(seed, 0) % 0x3FFF) * WINDOW) | 1 << 31;
        Self {
            seed,
            mappings: Vec::new(),
            recent: Cell::new(0),
            frames: Vec::new(),
            spare_frames: Vec::new(),
            allocations: BTreeMap::new(),
            freed: VecDeque::new(),
            unbound: Vec::new(),
            unallocated,
        }
    }

    pub(super) fn map(&mut self, start: u64, size: u64) -> Result<()> {
        let refuse = |why| Fault::usage(format!("cannot map {size} bytes at {start:#x}: {why}"));
        let end = start.checked_add(size).filter(|_| size <= WINDOW);
        let end = end.ok_or_else(|| refuse("a mapping is at most 4 GiB, and does not wrap"))?;
        if size == 0 {
            return Ok(());
        }
        let index = self.mappings.partition_point(|mapping| mapping.start + mapping.size <= start);
        if self.mappings.get(index).is_some_and(|next| next.start < end) {
            return Err(refuse("some of them are mapped already"));
        }
        let frames = vec![0; size.div_ceil(PAGE as u64) as usize];
        self.mappings.insert(index, Mapping { start, size, frames });
        Ok(())
    }

    pub(super) fn allocate(&mut self, size: u64, alignment: u64) -> Result<u64> {
        if !alignment.is_power_of_two() || alignment > LEAST_GAP || size > WINDOW - alignment {
            return Err(Fault::usage(format!(
                "cannot allocate {size} bytes aligned to {alignment}: the size must be under \
                 4 GiB, and the alignment a power of two up to 1 MiB"
            )));
        }
        let count = (self.allocations.len() as u64 + 1).next_power_of_two();
        let gap = (SHARED_GAP / count).clamp(LEAST_GAP, MOST_GAP);
        // Each round of the search keeps the low dword, and so passes by the addresses of the last.
        // It starts so high that a null pointer is near no allocation.
        let bottom = self.unallocated / HALF * HALF + MOST_GAP + self.unallocated % WINDOW;
        let start = [(self.unallocated, gap), (bottom, gap), (bottom, LEAST_GAP)]
            .into_iter()
            .find_map(|(from, gap)| self.room(from, (size, alignment), gap));
        let start = start.ok_or_else(|| exhausted("the address space is full"))?;
        self.map(start, size)?;
        self.allocations.insert(start, size);
        self.unallocated = start + size + gap + LEAST_GAP;
        Ok(start)
    }

    pub(super) fn allocate_at(&mut self, ranges: &[Range<u64>]) -> Result<()> {
        for (index, range) in ranges.iter().enumerate() {
            let size = range.end.saturating_sub(range.start);
            if let Err(fault) = self.map(range.start, size) {
                return ranges[..index]
                    .iter()
                    .try_for_each(|it| self.free(it.start))
                    .and(Err(fault));
            }
            self.allocations.insert(range.start, size);
        }
        Ok(())
    }

    /// The first place for an allocation from `from` on, within the same half of the addresses.
    fn room(&self, mut from: u64, (size, alignment): (u64, u64), gap: u64) -> Option<u64> {
        let limit = from / HALF * HALF + SPAN;
        while from < limit {
            let mut start = from.next_multiple_of(2 * alignment) + alignment;
            if start % WINDOW + size > WINDOW {
                start = start.next_multiple_of(WINDOW) + alignment;
            }
            let below = self.allocations.range(..start + size + gap).next_back();
            match below.map(|(start, size)| start + size + gap) {
                Some(end) if end > start => from = end,
                _ => return Some(start),
            }
        }
        None
    }

    pub(super) fn free(&mut self, address: u64) -> Result<()> {
        let size = self.allocations.remove(&address);
        let size =
            size.ok_or_else(|| Fault::usage(format!("nothing is allocated at {address:#x}")))?;
        self.unmap(address);
        self.unbound.retain(|range| !(address..address + size).contains(&range.start));
        self.freed.truncate(REMEMBERED_FREES - 1);
        self.freed.push_front(address..address + size);
        Ok(())
    }

    pub(super) fn unmap(&mut self, start: u64) {
        if let Ok(index) = self.mappings.binary_search_by_key(&start, |mapping| mapping.start) {
            let frames = self.mappings.remove(index).frames;
            self.spare_frames.extend(frames.into_iter().filter(|&frame| frame != 0));
        }
    }

    pub(super) fn unbind(&mut self, address: u64, size: u64) -> Result<()> {
        let allocation = self.allocations.range(..=address).next_back();
        let room = allocation.and_then(|(start, bytes)| (start + bytes).checked_sub(address));
        if room.is_none_or(|room| room < size) {
            return Err(Fault::usage(format!("no allocation has {size} bytes at {address:#x}")));
        }
        self.unbound.push(address..address + size);
        self.update(address, size as usize, |_, _| {})
    }

    pub(super) fn is_resident(&self, address: u64) -> bool {
        !self.unbound.iter().any(|range| range.contains(&address))
    }

    pub(super) fn mapped_bytes(&self) -> u64 {
        self.mappings.iter().map(|mapping| mapping.size).sum()
    }

    pub(super) fn read(&self, mut address: u64, mut out: &mut [u8]) -> Result<()> {
        while !out.is_empty() {
            let piece = self.piece(address, out.len())?;
            let page = match self.mappings[piece.mapping].frames[piece.page] as usize {
                0 => self.garbage(&piece),
                frame => &self.frames[(frame - 1) * PAGE..],
            };
            let (head, rest) = out.split_at_mut(piece.bytes.end - piece.bytes.start);
            head.copy_from_slice(&page[piece.bytes]);
            address += head.len() as u64;
            out = rest;
        }
        Ok(())
    }

    pub(super) fn read_array<const N: usize>(&self, address: u64) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    pub(super) fn read_to_vec(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let refused = |_| exhausted(format!("the host has no memory for {length} bytes"));
        bytes.try_reserve_exact(length).map_err(refused)?;
        for start in (0..length).step_by(PAGE) {
            bytes.resize(start + PAGE.min(length - start), 0);
            self.read(address + start as u64, &mut bytes[start..])?;
        }
        Ok(bytes)
    }

    pub(super) fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        self.update(address, bytes.len(), |memory, part| memory.copy_from_slice(&bytes[part]))
    }

    /// Writes `bytes`, and leaves in them what memory held.
    pub(super) fn swap(&mut self, address: u64, bytes: &mut [u8]) -> Result<()> {
        self.update(address, bytes.len(), |memory, part| memory.swap_with_slice(&mut bytes[part]))
    }

    fn update(
        &mut self,
        address: u64,
        length: usize,
        mut change: impl FnMut(&mut [u8], Range<usize>),
    ) -> Result<()> {
        let mut done = 0;
        while done < length {
            let piece = self.piece(address + done as u64, length - done)?;
            let mut frame = self.mappings[piece.mapping].frames[piece.page] as usize;
            if frame == 0 {
                frame = self.new_frame(self.garbage(&piece))?;
                self.mappings[piece.mapping].frames[piece.page] = frame as u32;
            }
            let (page, Range { start, end }) = ((frame - 1) * PAGE, piece.bytes);
            let (bytes, first) =
                (&mut self.frames[page + start..page + end], address + done as u64);
            change(bytes, done..done + end - start);
            for range in &self.unbound {
                let within = |at: u64| at.saturating_sub(first).min(bytes.len() as u64) as usize;
                let overlap = within(range.start)..within(range.end);
                bytes[overlap].fill(0);
            }
            done += end - start;
        }
        Ok(())
    }

    fn new_frame(&mut self, contents: &[u8]) -> Result<usize> {
        if let Some(frame) = self.spare_frames.pop() {
            self.frames[(frame as usize - 1) * PAGE..][..PAGE].copy_from_slice(contents);
            return Ok(frame as usize);
        }
        let refused = |_| exhausted("the host has no memory for another written page");
        self.frames.try_reserve(PAGE).map_err(refused)?;
        self.frames.extend_from_slice(contents);
        Ok(self.frames.len() / PAGE)
    }

    fn garbage(&self, piece: &PageSpan) -> &'static [u8] {
        let address = self.mappings[piece.mapping].start + (piece.page * PAGE) as u64;
        noise::bytes(noise::mix(self.seed, address), PAGE)
    }

    #[inline]
    fn piece(&self, address: u64, length: usize) -> Result<PageSpan> {
        let holds = |index: usize| {
            index < self.mappings.len()
                && address.wrapping_sub(self.mappings[index].start) < self.mappings[index].size
        };
        let mut index = self.recent.get();
        if !holds(index) {
            index = self.mappings.partition_point(|mapping| mapping.start <= address);
            index = index.saturating_sub(1);
            if !holds(index) {
                return Err(self.unmapped(address, index));
            }
            self.recent.set(index);
        }
        let mapping = &self.mappings[index];
        let offset = address - mapping.start;
        let start = offset as usize % PAGE;
        let length = (length.min(PAGE - start) as u64).min(mapping.size - offset) as usize;
        Ok(PageSpan { mapping: index, page: offset as usize / PAGE, bytes: start..start + length })
    }

    #[cold]
    fn unmapped(&self, address: u64, below: usize) -> Fault {
        if let Some(Range { start, end }) = self.freed.iter().find(|it| it.contains(&address)) {
            let hint = format!("; the {} bytes at {start:#x} have been freed", end - start);
            return Fault::unmapped(address, &hint);
        }
        match self.overrun_allocation(address, below) {
            Some(allocation) => Fault::overrun(address, allocation),
            None => Fault::unmapped(address, ""),
        }
    }

    /// The range that an unmapped address was most likely derived from. Indices are too large more
    /// often than negative, so a range gets three quarters of the gap above it.
    fn overrun_allocation(&self, address: u64, near_mapping: usize) -> Option<Range<u64>> {
        let mappings =
            self.mappings.iter().skip(near_mapping).take(2).map(|it| (it.start, it.size));
        // An allocation of no bytes has no mapping.
        let empty = self.allocations.range(..=address).next_back().map(|(&at, &size)| (at, size));
        let distance = |range: &Range<u64>| match address.checked_sub(range.end) {
            Some(past) => past,
            None => (range.start - address).saturating_mul(3),
        };
        let ranges = empty.into_iter().chain(mappings).map(|(start, size)| start..start + size);
        let ranges = ranges.filter(|range| !range.contains(&address));
        ranges.min_by_key(distance).filter(|range| distance(range) < MOST_GAP / 4 * 3)
    }
}

fn exhausted(message: impl Into<String>) -> Fault {
    Fault::new(FaultKind::OutOfMemory, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn garbage_is_stable_and_survives_a_neighbouring_write() {
        let mut memory = Memory::new(3);
        let start = memory.allocate(3 * PAGE as u64, 256).unwrap();
        let mut expected = memory.read_to_vec(start, 3 * PAGE).unwrap();
        assert!(expected.iter().any(|&byte| byte != expected[0]));
        memory.write(start + PAGE as u64 - 2, &[1, 2, 3, 4]).unwrap();
        expected[PAGE - 2..PAGE + 2].copy_from_slice(&[1, 2, 3, 4]);
        assert_eq!(memory.read_to_vec(start, 3 * PAGE).unwrap(), expected);
    }

    #[test]
    fn freed_pages_and_addresses_are_used_again() {
        for seed in [0, 1] {
            let mut memory = Memory::new(seed);
            let top = (memory.unallocated | (HALF - 1)) - 4 * WINDOW;
            let mut allocate_past_the_top = |keep: bool| {
                memory.unallocated = top;
                let start = memory.allocate(8, 8).unwrap();
                assert_ne!(memory.read_array(start).unwrap(), [7; 8]);
                memory.write(start, &[7; 8]).unwrap();
                if !keep {
                    memory.free(start).unwrap();
                }
                start
            };
            let [freed, kept, next] = [false, true, false].map(&mut allocate_past_the_top);
            assert!(freed == kept && next > kept + LEAST_GAP && next / HALF == top / HALF);
            assert_eq!(memory.frames.len(), 2 * PAGE);
        }
    }

    #[test]
    fn a_stray_address_names_its_allocation_however_far_it_went() {
        for seed in [0, 1] {
            let mut memory = Memory::new(seed);
            let starts = [64, 0, 4096, 1].map(|size| (memory.allocate(size, 16).unwrap(), size));
            for (start, size) in starts {
                for offset in [size as i64, -4, 1 << 21, 1 << 32, 64 << 32, -16 << 31] {
                    let fault = memory.read_array::<4>(start.wrapping_add_signed(offset));
                    let expected = Some(start..start + size).filter(|_| size > 0 || offset >= 0);
                    assert_eq!(fault.unwrap_err().overrun_allocation(), expected, "{offset}");
                }
            }
            assert_eq!(memory.read_array::<4>(16).unwrap_err().overrun_allocation(), None);
        }
    }

    #[test]
    fn bounds_are_exact() {
        let mut memory = Memory::new(0);
        memory.map(0x1000, 10).unwrap();
        assert!(memory.read_array::<10>(0x1000).is_ok());
        for address in [0xFFF, 0x1007, u64::MAX] {
            assert_eq!(memory.read_array::<4>(address).unwrap_err().kind(), FaultKind::Memory);
        }
        assert!(memory.read_to_vec(0x1000, usize::MAX).is_err());
        assert!(memory.map(0xFFF, 2).is_err() && memory.map(u64::MAX, 2).is_err());
    }

    #[test]
    fn allocations_are_no_more_aligned_than_asked_and_stay_in_one_window() {
        let mut memory = Memory::new(1);
        for size in [0, 1, 3 << 30, 3 << 30, 77] {
            let start = memory.allocate(size, 16).unwrap();
            assert_eq!(start % 32, 16);
            assert_eq!(start >> 32, (start + size) >> 32);
            assert_eq!(start >> 47, 0x1FFFF);
        }
        assert!(memory.frames.is_empty());
    }
}
