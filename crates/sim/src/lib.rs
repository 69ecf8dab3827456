//! A strict simulator of the GPU, which runs encoded machine code.
//!
//! It is hostile on purpose, so that code which works only by luck fails. Registers and memory
//! start as garbage, stores land late, order varies with a seed, and a missing wait, an illegal
//! instruction or a lost stack ID stops the run with a [`Fault`]. It knows what hardware knows
//! and nothing of xelift's conventions, so it runs the code of other compilers too.
//!
//! ```
//! use xelift_isa::Target;
//! use xelift_sim::{Dispatch, Options, Simulator};
//!
//! // (W) send.gtwy (1|M0) null r127 null:0 0x0 0x02000000 {EOT}
//! let end_of_thread = 0x0000_0000_3000_7F0C_0000_0004_8000_0031_u128;
//!
//! let mut gpu = Simulator::new(Target::Xe2, Options::default());
//! gpu.load_kernel("empty", 0, &end_of_thread.to_le_bytes())?;
//! let counts = gpu.dispatch(&Dispatch::compute(0, [4, 2, 1], &[]))?;
//! assert_eq!((counts.threads, counts.instructions), (8, 8));
//! # Ok::<(), xelift_sim::Fault>(())
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations, unnameable_types)]

mod code;
mod eu;
mod fault;
mod group;
mod heap;
mod launch;
mod memory;
mod noise;
mod options;
mod rta;
mod spawner;
mod stack_ids;
mod stores;
#[cfg(test)]
mod tests;
mod units;

use std::collections::BTreeMap;
use std::fmt;

pub use options::{Grouping, Options};
pub use xelift_device::{
    Border, CancelToken, Compare, Counts, Dispatch, Fault, FaultKind, Filter, Format, Image,
    ImageKind, Indirect, Lod, Progress, Sampler, StackMemory, Surface, Workgroup, Wrap,
};

use xelift_device::{Device, Observer, Target};

use code::{CodeSpace, KERNEL_ALIGNMENT};
use eu::DecodedKernel;
use fault::Result;
use heap::Heap;
use launch::Launch;
use memory::Memory;

/// One GPU, with its memory, its code and its bindless heap.
///
/// It is a [`Device`], and can also place memory, code and handles where its caller says, to replay
/// what another driver set up.
pub struct Simulator {
    target: Target,
    options: Options,
    memory: Memory,
    heap: Heap,
    /// The loaded kernels, by their offsets from the instruction base.
    kernels: BTreeMap<u32, DecodedKernel>,
    code_space: CodeSpace,
    rng: fastrand::Rng,
}

impl Simulator {
    /// A GPU with nothing mapped and nothing loaded.
    pub fn new(target: Target, options: Options) -> Self {
        Self {
            target,
            memory: Memory::new(options.seed),
            heap: Heap::default(),
            kernels: BTreeMap::new(),
            code_space: CodeSpace::new(options.seed),
            rng: fastrand::Rng::with_seed(options.seed),
            options,
        }
    }

    /// The generation that it simulates.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The options that it was made with.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Maps `size` bytes of garbage at `address`. Memory costs nothing until it is written.
    ///
    /// Fails if the range overlaps mapped memory or is larger than 4 GiB.
    pub fn map(&mut self, address: u64, size: u64) -> Result<()> {
        self.memory.map(address, size)
    }

    /// Unmaps the range that [`Self::map`] put at `address`.
    pub fn unmap(&mut self, address: u64) {
        self.memory.unmap(address);
    }

    /// Maps `size` bytes of garbage, with unmapped space on both sides, and returns their address.
    ///
    /// The address is canonical, above 4 GiB, and for odd seeds has bit 47 set. It is a multiple of
    /// `alignment`, a power of two, and on purpose of no greater one. The range lies within one
    /// aligned 4 GiB.
    pub fn allocate(&mut self, size: u64, alignment: u64) -> Result<u64> {
        self.memory.allocate(size, alignment)
    }

    /// The size of all mapped memory, by which a test can tell that a runtime leaks.
    pub fn mapped_bytes(&self) -> u64 {
        self.memory.mapped_bytes()
    }

    /// Copies `bytes` into mapped memory.
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        self.memory.write(address, bytes)
    }

    /// Copies `length` bytes out of mapped memory.
    pub fn read(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        self.memory.read_to_vec(address, length)
    }

    /// Loads a kernel at `offset` from the instruction base, a multiple of 64, which is how a
    /// [`Dispatch`] or a shader record refers to it. Faults call it `name`.
    ///
    /// Bytes that are no legal instruction are a fault only if a thread reaches them.
    pub fn load_kernel(&mut self, name: &str, offset: u32, code: &[u8]) -> Result<()> {
        if !u64::from(offset).is_multiple_of(KERNEL_ALIGNMENT) || u32::try_from(code.len()).is_err()
        {
            let problem = "must start at a multiple of 64 and be smaller than 4 GiB";
            return Err(Fault::usage(format!("kernel `{name}` {problem}")));
        }
        let end = u64::from(offset) + code.len() as u64;
        self.unload_kernels(offset, end);
        self.kernels.insert(offset, DecodedKernel::new(self.target, name, offset, code));
        self.code_space.cover(offset.into()..end);
        Ok(())
    }

    /// Forgets the kernels that start in a range, which is being freed or overwritten.
    fn unload_kernels(&mut self, start: u32, end: u64) {
        while let Some((&offset, _)) = self.kernels.range(start..).next()
            && u64::from(offset) < end
        {
            self.kernels.remove(&offset);
        }
    }

    /// Forgets every kernel, as an invalidation of the instruction cache does.
    pub fn clear_kernels(&mut self) {
        self.kernels.clear();
    }

    /// Forgets every surface and sampler, as an invalidation of the state cache does.
    pub fn clear_states(&mut self) {
        self.heap = Heap::default();
    }

    /// Puts a surface in the bindless heap, and returns its handle.
    pub fn add_surface(&mut self, surface: Surface) -> Result<u32> {
        let handle = self.heap.unused_handle()?;
        self.set_surface(handle, surface).map(|()| handle)
    }

    /// Puts a surface at a handle of the caller's choice, a multiple of 64.
    pub fn set_surface(&mut self, handle: u32, surface: Surface) -> Result<()> {
        self.heap.set_surface(handle, surface)
    }

    /// Puts a sampler in the bindless heap, and returns its handle.
    pub fn add_sampler(&mut self, sampler: Sampler) -> Result<u32> {
        let handle = self.heap.unused_handle()?;
        self.set_sampler(handle, sampler).map(|()| handle)
    }

    /// Puts a sampler at a handle of the caller's choice, a multiple of 32.
    pub fn set_sampler(&mut self, handle: u32, sampler: Sampler) -> Result<()> {
        self.heap.set_sampler(handle, sampler)
    }

    /// Puts a surface in the binding table of all later dispatches.
    pub fn set_table_surface(&mut self, index: u8, surface: Surface) -> Result<()> {
        self.heap.set_surface(Heap::table_surface(index), surface)
    }

    /// Puts a sampler in the table of samplers of all later dispatches of workgroups.
    pub fn set_table_sampler(&mut self, index: u8, sampler: Sampler) {
        self.heap.set_table_sampler(index, sampler);
    }

    /// Runs a dispatch, and every thread that it spawns, to the end.
    ///
    /// After a fault, memory holds all the stores that were sent before it.
    pub fn dispatch(&mut self, dispatch: &Dispatch) -> Result<Counts> {
        self.dispatch_with_progress(dispatch, |_| {})
    }

    /// As [`Self::dispatch`], calling `progress` about once in 100,000 instructions.
    pub fn dispatch_with_progress(
        &mut self,
        dispatch: &Dispatch,
        progress: impl FnMut(Progress),
    ) -> Result<Counts> {
        self.dispatch_observed(dispatch, &mut OnlyProgress(progress))
    }
}

struct OnlyProgress<F>(F);

impl<F: FnMut(Progress)> Observer for OnlyProgress<F> {
    fn progress(&mut self, progress: Progress) {
        self.0(progress);
    }
}

impl Device for Simulator {
    fn target(&self) -> Target {
        self.target
    }

    fn dss_bound(&self) -> u32 {
        self.options.dss_bound()
    }

    fn cores_per_slice(&self) -> Option<u32> {
        self.target.description().slice_bits.map(|_| self.options.cores_per_slice.into())
    }

    fn allocate(&mut self, size: u64, alignment: u64) -> Result<u64> {
        Simulator::allocate(self, size, alignment)
    }

    fn allocate_at(&mut self, ranges: &[std::ops::Range<u64>]) -> Result<()> {
        self.memory.allocate_at(ranges)
    }

    fn unbind(&mut self, address: u64, size: u64) -> Result<()> {
        self.memory.unbind(address, size)
    }

    fn free(&mut self, address: u64) -> Result<()> {
        self.memory.free(address)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        Simulator::write(self, address, bytes)
    }

    fn read(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        Simulator::read(self, address, length)
    }

    fn allocate_code(&mut self, size: u64) -> Result<u32> {
        self.code_space.reserve(size)
    }

    fn free_code(&mut self, offset: u32) -> Result<()> {
        let range = self.code_space.release(offset)?;
        self.unload_kernels(offset, range.end);
        Ok(())
    }

    fn load_kernel(&mut self, name: &str, offset: u32, code: &[u8]) -> Result<()> {
        Simulator::load_kernel(self, name, offset, code)
    }

    fn add_surface(&mut self, surface: Surface) -> Result<u32> {
        Simulator::add_surface(self, surface)
    }

    fn remove_surface(&mut self, handle: u32) -> Result<()> {
        self.heap.remove_surface(handle)
    }

    fn remove_sampler(&mut self, handle: u32) -> Result<()> {
        self.heap.remove_sampler(handle)
    }

    fn add_sampler(&mut self, sampler: Sampler) -> Result<u32> {
        Simulator::add_sampler(self, sampler)
    }

    fn dispatch_with_progress(
        &mut self,
        dispatch: &Dispatch,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Counts> {
        Simulator::dispatch_with_progress(self, dispatch, progress)
    }

    fn is_observable(&self) -> bool {
        true
    }

    fn dispatch_observed(
        &mut self,
        dispatch: &Dispatch,
        observer: &mut dyn Observer,
    ) -> Result<Counts> {
        self.options.validate()?;
        let dispatch = dispatch.resolve(self)?;
        Launch::new(self, &dispatch, observer)?.run()
    }
}

impl fmt::Debug for Simulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulator")
            .field("target", &self.target)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
