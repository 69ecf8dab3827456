//! The GPU's address space: a window for each heap, buffer objects in the windows, and allocations
//! in the buffer objects (submission.md 2).

use std::collections::BTreeMap;
use std::ops::Range;

use range_alloc::RangeAllocator;
use xelift_device::Fault;

use crate::Mapping;
use crate::driver::{Buffer, Driver, File, Placement};
use crate::error::{self, Result};

const GIB: u64 = 1 << 30;
/// The reach of one page table. On DG2 its pages must all have one size, and system and video
/// memory differ in that, so no two buffers share it. Small allocations share a buffer this large.
const GRANULE: u64 = 2 << 20;
/// The largest page that a driver may demand.
const PAGE: u64 = 64 << 10;
/// The end of each buffer stays free, for the command streamer's prefetch and for overfetch.
const TAIL: u64 = 4096;
/// No two allocations share a cache line, so neither the CPU nor the GPU can undo the other's write.
const CACHE_LINE: u64 = 64;
/// The part of the data heap where the caller chooses the addresses. Linux puts a process's own heap
/// and mappings there.
const CALLERS: Range<u64> = 1 << 45..1 << 47;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Heap {
    Code,
    Surfaces,
    Samplers,
    /// The batch, and what it reports.
    Commands,
    /// What only the hardware touches: scratch space and the queue of spawned threads.
    Hardware,
    /// The images that have a second copy, in the hardware's layout.
    Images,
    /// What the device's user allocates.
    Data,
}

impl Heap {
    const ALL: [Self; 7] = {
        use Heap::*;
        [Code, Surfaces, Samplers, Commands, Hardware, Images, Data]
    };

    /// Its addresses. All are below bit 47, so they need no sign extension.
    pub(crate) const fn window(self) -> Range<u64> {
        let (start, size) = match self {
            // A heap's size has 20 bits, which count pages.
            Self::Code => (4 * GIB, 3 * GIB),
            // The pointer to the scratch state has 22 bits, which count states.
            Self::Surfaces => (8 * GIB, 256 << 20),
            // The pointer to a border colour has 24 bits.
            Self::Samplers => (12 * GIB, 16 << 20),
            Self::Commands => (16 * GIB, GIB),
            Self::Hardware => (64 * GIB, 64 * GIB),
            Self::Images => (1 << 40, 1 << 40),
            Self::Data => (1 << 44, CALLERS.end - (1 << 44)),
        };
        start..start + size
    }

    pub(crate) fn offset(self, address: u64) -> u32 {
        (address - self.window().start) as u32
    }

    pub(crate) fn address(self, offset: u32) -> u64 {
        self.window().start + u64::from(offset)
    }

    fn placement(self) -> Placement {
        match self {
            Self::Commands => Placement::Host,
            Self::Hardware => Placement::GpuOnly,
            _ => Placement::Shared,
        }
    }
}

struct Chunk {
    buffer: Buffer,
    mapping: Option<Box<dyn Mapping>>,
    room: RangeAllocator<u64>,
}

pub(crate) struct Memory {
    pub file: File,
    pub driver: Box<dyn Driver>,
    windows: [RangeAllocator<u64>; Heap::ALL.len()],
    /// The buffer objects, by address.
    chunks: BTreeMap<u64, Chunk>,
    /// The size of each allocation, by its address.
    allocations: BTreeMap<u64, u64>,
    /// Set once the GPU may still be running or has been reset. No memory is touched after that.
    pub is_lost: bool,
}

impl Memory {
    pub(crate) fn new(file: File, driver: Box<dyn Driver>) -> Self {
        // Offset 0 of each heap stays unmapped, since it stands for a null shader or handle.
        let windows = Heap::ALL.map(|it| {
            RangeAllocator::new(it.window().start + GRANULE..it.window().end.min(CALLERS.start))
        });
        let (chunks, allocations) = Default::default();
        Self { file, driver, windows, chunks, allocations, is_lost: false }
    }

    pub(crate) fn check_usable(&self) -> Result<()> {
        if self.is_lost { Err(error::lost("an earlier launch failed")) } else { Ok(()) }
    }

    pub(crate) fn buffers(&self) -> Vec<Buffer> {
        self.chunks.values().map(|chunk| chunk.buffer).collect()
    }

    pub(crate) fn allocate(&mut self, heap: Heap, size: u64, alignment: u64) -> Result<u64> {
        self.check_usable()?;
        if !alignment.is_power_of_two() || alignment > GRANULE || size > 4 * GIB - TAIL {
            return Err(Fault::usage(format!(
                "cannot allocate {size} bytes aligned to {alignment}: the size must be under \
                 4 GiB, and the alignment a power of two up to 2 MiB"
            )));
        }
        let take = |chunk: &mut Chunk| {
            chunk.room.allocate_range_aligned(footprint(size), alignment.max(CACHE_LINE)).ok()
        };
        let range = match self.chunks.range_mut(heap.window()).find_map(|(_, chunk)| take(chunk)) {
            Some(range) => range,
            None => take(self.add_chunk(heap, footprint(size))?).expect("the chunk is new"),
        };
        self.allocations.insert(range.start, size);
        Ok(range.start)
    }

    /// Ranges that would share a granule share a buffer object.
    pub(crate) fn allocate_at(&mut self, ranges: &[Range<u64>]) -> Result<()> {
        self.check_usable()?;
        let is_good = |it: &Range<u64>| {
            CALLERS.start <= it.start && !it.is_empty() && it.end <= CALLERS.end - TAIL
        };
        if !(ranges.iter().all(is_good) && ranges.is_sorted_by(|a, b| a.end <= b.start)) {
            return Err(Fault::usage(format!(
                "chosen addresses must be sorted, disjoint and within {CALLERS:#x?}"
            )));
        }
        let span = |it: &Range<u64>| {
            it.start / GRANULE * GRANULE..(it.end + TAIL).next_multiple_of(GRANULE)
        };
        let mut placed = 0;
        for neighbours in ranges.chunk_by(|a, b| span(a).end > span(b).start) {
            let (start, end) =
                (span(&neighbours[0]).start, span(&neighbours[neighbours.len() - 1]).end);
            let below = self.chunks.range(..end).next_back();
            let created = match below.is_some_and(|(at, chunk)| at + chunk.buffer.size > start) {
                true => Err(Fault::usage(format!("the addresses near {start:#x} are in use"))),
                false => self.create_chunk(Heap::Data, start, end - start),
            };
            let chunk = created.inspect_err(|_| {
                ranges[..placed].iter().for_each(|it| _ = self.free(Heap::Data, it.start))
            })?;
            self.chunks.insert(start, Chunk { room: RangeAllocator::new(start..start), ..chunk });
            self.allocations.extend(neighbours.iter().map(|it| (it.start, it.end - it.start)));
            placed += neighbours.len();
        }
        Ok(())
    }

    /// Allocates room for `bytes`, and copies them in.
    pub(crate) fn store(&mut self, heap: Heap, bytes: &[u8], alignment: u64) -> Result<u64> {
        let address = self.allocate(heap, bytes.len() as u64, alignment)?;
        self.write(heap, address, bytes).map(|()| address)
    }

    fn add_chunk(&mut self, heap: Heap, room: u64) -> Result<&mut Chunk> {
        let size = (room + TAIL).next_multiple_of(PAGE).max(GRANULE);
        // A range that is aligned to its own size cannot cross a multiple of 4 GiB.
        let span = self.windows[heap as usize]
            .allocate_range_aligned(size.next_multiple_of(GRANULE), size.next_power_of_two())
            .map_err(|_| error::out_of_memory(&format!("a heap has no room for {room} bytes")))?;
        match self.create_chunk(heap, span.start, size) {
            Ok(chunk) => Ok(self.chunks.entry(span.start).or_insert(chunk)),
            Err(fault) => {
                self.windows[heap as usize].free_range(span);
                Err(fault)
            }
        }
    }

    fn create_chunk(&self, heap: Heap, address: u64, size: u64) -> Result<Chunk> {
        let (Self { file, driver, .. }, placement) = (self, heap.placement());
        let is_dumped =
            matches!(heap, Heap::Code | Heap::Surfaces | Heap::Samplers | Heap::Commands);
        let handle = driver.create(file, size, placement)?;
        let buffer = Buffer { handle, address, size, placement, is_dumped };
        let attach = || {
            let map = || file.map(driver.mmap_offset(file, handle)?, size);
            let mapping = (placement != Placement::GpuOnly).then(map).transpose()?;
            // The call can have gone through even if the wait for it failed.
            driver.bind(file, &buffer).inspect_err(|_| _ = driver.unbind(file, &buffer))?;
            Ok(Chunk { buffer, mapping, room: RangeAllocator::new(address..address + size - TAIL) })
        };
        attach().inspect_err(|_| _ = file.close(handle))
    }

    /// Frees an allocation, and with the last one of a buffer object that too.
    pub(crate) fn free(&mut self, heap: Heap, address: u64) -> Result<()> {
        let size = heap.window().contains(&address).then(|| self.allocations.remove(&address));
        let size = size.flatten();
        let size =
            size.ok_or_else(|| Fault::usage(format!("nothing is allocated at {address:#x}")))?;
        let chunk = self.chunk_mut(address);
        let is_chosen = CALLERS.contains(&address);
        if !is_chosen {
            chunk.room.free_range(address..address + footprint(size));
        }
        let buffer = chunk.buffer;
        // A lost device keeps its buffers until it is closed, since a batch may still be using them.
        let mut others = self.allocations.range(buffer.address..buffer.address + buffer.size);
        if others.next().is_some() || self.is_lost {
            return Ok(());
        }
        self.chunks.remove(&buffer.address);
        let unbound = self.driver.unbind(&self.file, &buffer);
        if unbound.is_ok() && !is_chosen {
            let span = buffer.address..buffer.address + buffer.size.next_multiple_of(GRANULE);
            self.windows[heap as usize].free_range(span);
        }
        unbound.and(self.file.close(buffer.handle))
    }

    /// The addresses of the allocation that starts at `address`, or none.
    pub(crate) fn extent(&self, address: u64) -> Range<u64> {
        address..address + self.allocations.get(&address).unwrap_or(&0)
    }

    /// Fails unless the bytes lie within one allocation of the heap.
    pub(crate) fn check(&self, heap: Heap, address: u64, length: u64) -> Result<()> {
        self.check_usable()?;
        let below = self.allocations.range(..=address).next_back();
        let end =
            below.filter(|(start, _)| heap.window().contains(start)).map(|(at, size)| at + size);
        let end = end.unwrap_or(address).max(address);
        if length > end - address { Err(Fault::unmapped(end, "")) } else { Ok(()) }
    }

    pub(crate) fn write(&mut self, heap: Heap, address: u64, bytes: &[u8]) -> Result<()> {
        self.check(heap, address, bytes.len() as u64)?;
        if !bytes.is_empty() {
            let Chunk { buffer, mapping, .. } = self.chunk_mut(address);
            mapping.as_mut().expect("the heap is mapped").write(address - buffer.address, bytes);
        }
        Ok(())
    }

    pub(crate) fn read(&self, heap: Heap, address: u64, length: usize) -> Result<Vec<u8>> {
        self.check(heap, address, length as u64)?;
        let mut bytes = vec![0; length];
        if let Some((start, chunk)) =
            self.chunks.range(..=address).next_back().filter(|_| length > 0)
        {
            chunk.mapping.as_ref().expect("the heap is mapped").read(address - start, &mut bytes);
        }
        Ok(bytes)
    }

    fn chunk_mut(&mut self, address: u64) -> &mut Chunk {
        self.chunks.range_mut(..=address).next_back().expect("an allocation is in a chunk").1
    }
}

/// The room that an allocation takes. An empty one takes some too, to have an address of its own.
fn footprint(size: u64) -> u64 {
    size.max(1).next_multiple_of(CACHE_LINE)
}
