//! The interface between a runtime and whatever executes its kernels: the simulator, or a GPU
//! behind a kernel driver.
//!
//! A [`Device`] knows what hardware knows: memory, code, surfaces, samplers and the walker command
//! that starts threads. Pipelines, descriptors and shader tables are the runtime's business.

#![forbid(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations, unnameable_types)]

mod cancel;
mod dispatch;
mod fault;
mod format;
mod forward;
mod indirect;
mod observer;
mod sampler;
mod surface;
mod workgroup;

use std::ops::Range;

pub use cancel::CancelToken;
pub use dispatch::{Counts, Dispatch, Progress, StackMemory};
pub use fault::{Fault, FaultKind};
pub use format::{Format, Texel};
pub use indirect::Indirect;
pub use observer::{AccessKind, Event, Hit, Invocation, Observer, Ray, Space, Traversal};
pub use sampler::{Border, Compare, Filter, Lod, Sampler, Wrap};
pub use surface::{Image, ImageKind, Surface, TexelLayout};
pub use workgroup::Workgroup;
pub use xelift_isa::Target;
#[doc(hidden)]
pub use xelift_isa::{RayFormat, RegisterFile};

/// One GPU, with one address space, one instruction heap and one bindless heap.
///
/// All that is allocated or added lasts until it is freed or removed, or the device is dropped.
/// Each call has taken effect when it returns, so a caller never flushes a cache or waits for a
/// fence, and may free whatever the last dispatch used.
pub trait Device {
    /// The generation whose code it runs.
    fn target(&self) -> Target;

    /// One more than the highest ID of an Xe core (DSS). Stack memory is sized by this bound, which
    /// exceeds the number of cores if some are fused off.
    fn dss_bound(&self) -> u32;

    /// How many Xe cores a slice has, those that are fused off included. A device of Xe3 must say,
    /// since its kernels need that to find their stacks.
    fn cores_per_slice(&self) -> Option<u32> {
        None
    }

    /// Allocates `size` bytes with undefined contents, and returns their address.
    ///
    /// The address is a multiple of `alignment`, a power of two. The range lies within one aligned
    /// 4 GiB, so that kernels can index it with 32-bit arithmetic.
    fn allocate(&mut self, size: u64, alignment: u64) -> Result<u64, Fault>;

    /// Allocates memory with undefined contents at addresses that the caller chooses, such as those
    /// of another process's buffers. [`Self::free`] frees each range by its start.
    ///
    /// The ranges are sorted, disjoint and not empty. They come together because neighbours may share
    /// a page. After a failure none is allocated.
    fn allocate_at(&mut self, _ranges: &[Range<u64>]) -> Result<(), Fault> {
        Err(Fault::new(FaultKind::Unsupported, "the device chooses all addresses itself"))
    }

    /// Frees the memory that [`Self::allocate`] returned this address for.
    fn free(&mut self, address: u64) -> Result<(), Fault>;

    /// Takes the memory away from part of an allocation, as in a sparse resource. Until it is freed,
    /// the part reads as 0, ignores writes, and is not resident for the sampler.
    fn unbind(&mut self, _address: u64, _size: u64) -> Result<(), Fault> {
        Err(Fault::new(FaultKind::Unsupported, "this device has no sparse memory"))
    }

    /// Copies `bytes` into allocated memory.
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Fault>;

    /// Copies `length` bytes out of allocated memory.
    fn read(&self, address: u64, length: usize) -> Result<Vec<u8>, Fault>;

    /// Reserves `size` bytes of the instruction heap, and returns their offset from the instruction
    /// base, a multiple of 64. The size must include the padding that instruction prefetch reads.
    fn allocate_code(&mut self, size: u64) -> Result<u32, Fault>;

    /// Frees the range that [`Self::allocate_code`] returned this offset for, with its kernels.
    fn free_code(&mut self, offset: u32) -> Result<(), Fault>;

    /// Copies a kernel to `offset`, a multiple of 64 within a range from [`Self::allocate_code`].
    /// A [`Dispatch`] or a shader record refers to the kernel by that offset, and a fault by `name`.
    fn load_kernel(&mut self, name: &str, offset: u32, code: &[u8]) -> Result<(), Fault>;

    /// Puts a surface in the bindless heap, and returns its handle.
    fn add_surface(&mut self, surface: Surface) -> Result<u32, Fault>;

    /// Where shaders that compute a texel's address find a storage image that is in the heap. That
    /// is the image's own memory, unless the device keeps a padded copy.
    fn texel_layout(&self, image: &Image) -> TexelLayout {
        image.packed_layout()
    }

    /// Takes a surface out of the bindless heap. Its memory stays.
    fn remove_surface(&mut self, handle: u32) -> Result<(), Fault>;

    /// Puts a sampler in the bindless heap, and returns its handle.
    fn add_sampler(&mut self, sampler: Sampler) -> Result<u32, Fault>;

    /// Takes a sampler out of the bindless heap.
    fn remove_sampler(&mut self, handle: u32) -> Result<(), Fault>;

    /// Runs a dispatch, and every thread that it spawns, to the end. A long dispatch calls
    /// `progress` now and then.
    ///
    /// The device provides the memory that kernels never address themselves: scratch space, and the
    /// queue of spawned threads. After a fault, memory holds some of the dispatch's stores.
    fn dispatch_with_progress(
        &mut self,
        dispatch: &Dispatch,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Counts, Fault>;

    /// Whether an [`Observer`] hears of more than its progress.
    fn is_observable(&self) -> bool {
        false
    }

    /// As [`Self::dispatch_with_progress`], telling the observer as much as the device can see.
    fn dispatch_observed(
        &mut self,
        dispatch: &Dispatch,
        observer: &mut dyn Observer,
    ) -> Result<Counts, Fault> {
        self.dispatch_with_progress(dispatch, &mut |progress| observer.progress(progress))
    }
}
