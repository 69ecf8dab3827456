//! The stand-in's two faces: a render node for the driver, and controls for a test.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use xelift_device::{Counts, Fault};
use xelift_drm::{Errno, Gpu, Mapping, Node};

use crate::kernel::Kernel;
use crate::{Model, Result};

/// Linux, with one GPU. Its clones are the same stand-in.
#[derive(Clone)]
pub struct StandIn(Arc<Mutex<Kernel>>);

/// What can befall a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mishap {
    /// It hangs. The kernel resets the engine, bans the queue and signals the batch's fence.
    Hang,
    /// It hangs, and its fence is never signalled.
    Silence,
    /// It is dropped in another process's reset. Its fence is signalled, and nothing is banned.
    Skip,
    /// The queue is banned before it is submitted.
    Ban,
}

/// What a driver holds of the kernel's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Open files.
    pub files: usize,
    /// Buffer objects with a handle.
    pub buffers: usize,
    /// Buffers that the CPU has mapped.
    pub mappings: usize,
    /// Ranges that are mapped for the GPU.
    pub bindings: usize,
}

impl StandIn {
    /// A GPU that nothing has opened. The model decides the `dss_ids` of `options`, and what null
    /// shaders do.
    pub fn new(model: &'static Model, options: xelift_sim::Options) -> Self {
        Self(Arc::new(Mutex::new(Kernel::new(model, options))))
    }

    /// Opens the render node, and starts `xelift-drm` on it. One device can be open at a time.
    pub fn open(&self, options: xelift_drm::Options) -> Result<Gpu> {
        self.kernel().open()?;
        Gpu::with_node(Box::new(File(self.clone())), options)
    }

    /// Makes a later `ioctl` or `mmap` fail, once. `skipped` others come first.
    pub fn fail_call(&self, skipped: usize, errno: Errno) {
        let mut kernel = self.kernel();
        kernel.failure = Some((kernel.calls.len() + skipped, errno));
    }

    /// Makes something befall the next batch.
    pub fn befall(&self, mishap: Mishap) {
        self.kernel().mishap = Some(mishap);
    }

    /// The names of all calls so far.
    pub fn calls(&self) -> Vec<&'static str> {
        self.kernel().calls.clone()
    }

    /// What is held now.
    pub fn usage(&self) -> Usage {
        self.kernel().usage()
    }

    /// The work of all batches since the device was opened.
    pub fn counts(&self) -> Counts {
        self.kernel().counts
    }

    /// The dwords of the last batch, up to its end command.
    pub fn last_batch(&self) -> Vec<u32> {
        self.kernel().streamer.trace.clone()
    }

    /// Reads memory as the GPU sees it.
    pub fn read(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        self.kernel().machine.gpu.read(address, length)
    }

    pub(crate) fn kernel(&self) -> MutexGuard<'_, Kernel> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for StandIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StandIn").field(&self.kernel().model.name).finish()
    }
}

struct File(StandIn);

impl Node for File {
    fn ioctl(
        &self,
        request: u32,
        argument: &mut [u8],
        lent: &mut [&mut [u8]],
    ) -> Result<(), Errno> {
        self.0.kernel().ioctl(request, argument, lent)
    }

    fn map(&self, offset: u64, size: u64) -> Result<Box<dyn Mapping>, Errno> {
        let handle = self.0.kernel().mmap(offset, size)?;
        Ok(Box::new(Pages { stand_in: self.0.clone(), handle }))
    }

    fn now(&self) -> Duration {
        self.0.kernel().now
    }

    fn last_fault(&self) -> Option<Fault> {
        self.0.kernel().last_fault.take()
    }
}

impl Drop for File {
    fn drop(&mut self) {
        self.0.kernel().is_open = false;
    }
}

struct Pages {
    stand_in: StandIn,
    handle: u32,
}

impl Mapping for Pages {
    fn read(&self, offset: u64, bytes: &mut [u8]) {
        self.stand_in.kernel().cpu_read(self.handle, offset, bytes);
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) {
        self.stand_in.kernel().cpu_write(self.handle, offset, bytes);
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        self.stand_in.kernel().mappings -= 1;
    }
}
