//! The calls to the kernel, with one interface for both drivers (submission.md 1).

mod i915;
mod xe;

use std::time::Duration;

use xelift_device::{Fault, Target};
use zerocopy::IntoBytes;

use crate::error::{self, Result};
use crate::uapi::{Plain, Request, drm, pointer};
use crate::{Errno, Info, KernelDriver, Mapping, Node};

/// Where a buffer lives, and how the CPU sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    /// In video memory if it fits, and not mapped.
    GpuOnly,
    /// In video memory if it fits, and mapped write-combined.
    Shared,
    /// In system memory, cached by the CPU and coherent.
    Host,
}

/// A GEM buffer object, with its place in the GPU's address space.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Buffer {
    pub handle: u32,
    pub address: u64,
    pub size: u64,
    pub placement: Placement,
    /// Whether the kernel puts its contents into the dump of a hang.
    pub is_dumped: bool,
}

/// A batch, and all the buffers that it may touch.
pub(crate) struct Submission<'a> {
    pub address: u64,
    pub bytes: u32,
    pub buffers: &'a [Buffer],
}

/// An address space and a queue on the render engine. Closing the file frees both.
pub(crate) trait Driver: Send {
    /// Creates a buffer object, and returns its handle.
    fn create(&self, file: &File, size: u64, placement: Placement) -> Result<u32>;
    /// The offset in the file at which the CPU maps a buffer.
    fn mmap_offset(&self, file: &File, handle: u32) -> Result<u64>;
    fn bind(&self, file: &File, buffer: &Buffer) -> Result<()>;
    fn unbind(&self, file: &File, buffer: &Buffer) -> Result<()>;
    /// Queues a batch, which signals [`File::sync`] when it has ended or been stopped.
    fn submit(&self, file: &File, submission: &Submission) -> Result<()>;
    fn is_banned(&self, file: &File) -> Result<bool>;
}

/// An open render node, with the calls that both drivers share.
pub(crate) struct File {
    node: Box<dyn Node>,
    /// The one sync object. Every operation that signals it is waited for before the next.
    sync: u32,
    pub time_limit: Duration,
}

pub(crate) fn open(
    node: Box<dyn Node>,
    time_limit: Duration,
) -> Result<(File, Box<dyn Driver>, Info)> {
    let mut file = File { node, sync: 0, time_limit };
    let name = file.driver_name()?;
    let (driver, info) = match KernelDriver::named(&name) {
        Some(KernelDriver::Xe) => xe::open(&file)?,
        Some(KernelDriver::I915) => i915::open(&file)?,
        None => return Err(error::unsupported_gpu(&format!("the GPU's driver is `{name}`"))),
    };
    if info.core_mask == 0 || info.eus_per_core == 0 || info.timestamp_hertz == 0 {
        return Err(error::missing("cores or no clock"));
    }
    file.sync = file.call(drm::SyncobjCreate::default(), &mut [])?.handle;
    Ok((file, driver, info))
}

impl File {
    /// Makes a call, and returns its argument as the kernel left it.
    fn call<R: Request>(&self, mut argument: R, lent: &mut [&mut [u8]]) -> Result<R> {
        self.try_call(&mut argument, lent).map_err(|errno| self.failed(R::NAME, errno))?;
        Ok(argument)
    }

    fn try_call<R: Request>(&self, argument: &mut R, lent: &mut [&mut [u8]]) -> Result<(), Errno> {
        loop {
            match self.node.ioctl(R::NUMBER, argument.as_mut_bytes(), lent) {
                // DRM's convention: a signal or a contended lock asks for the same call again.
                Err(Errno::INTR | Errno::AGAIN) => {}
                outcome => return outcome,
            }
        }
    }

    fn failed(&self, name: &str, errno: Errno) -> Fault {
        error::failed_call(name, errno, self.last_fault())
    }

    pub(crate) fn last_fault(&self) -> Option<Fault> {
        self.node.last_fault()
    }

    fn driver_name(&self) -> Result<String> {
        let mut name = [0; 32];
        let request = drm::Version {
            name_len: name.len() as u64,
            name: pointer(&name),
            ..Default::default()
        };
        let length = self.call(request, &mut [&mut name])?.name_len as usize;
        Ok(String::from_utf8_lossy(&name[..length.min(name.len())]).into_owned())
    }

    pub(crate) fn map(&self, offset: u64, size: u64) -> Result<Box<dyn Mapping>> {
        self.node.map(offset, size).map_err(|errno| self.failed("mmap", errno))
    }

    pub(crate) fn close(&self, handle: u32) -> Result<()> {
        self.call(drm::GemClose { handle, pad: 0 }, &mut []).map(drop)
    }

    /// Waits for the last operation, and says whether it ended within the time limit.
    pub(crate) fn wait(&self) -> Result<bool> {
        let deadline = self.node.now().saturating_add(self.time_limit);
        let mut handle = self.sync;
        let mut request = drm::SyncobjWait {
            handles: pointer(&handle),
            count_handles: 1,
            timeout_nsec: deadline.as_nanos().try_into().unwrap_or(i64::MAX),
            ..Default::default()
        };
        match self.try_call(&mut request, &mut [handle.as_mut_bytes()]) {
            Ok(()) => Ok(true),
            Err(Errno::TIME) => Ok(false),
            Err(errno) => Err(self.failed(drm::SyncobjWait::NAME, errno)),
        }
    }
}

fn target_of(pci_id: u16) -> Result<Target> {
    let unknown = |_| error::unsupported_gpu(&format!("the GPU {pci_id:#06x} is not supported"));
    Target::from_pci_id(pci_id).map_err(unknown)
}

/// The elements that follow a header of the type `H` in the answer to a query.
fn elements<H: Plain, T: Plain>(answer: &[u8]) -> impl Iterator<Item = T> {
    let rest = answer.get(size_of::<H>()..).unwrap_or_default();
    rest.chunks_exact(size_of::<T>()).filter_map(|bytes| T::read_from_bytes(bytes).ok())
}

/// The first 128 bits of a mask, which is the most cores that Linux knows of.
fn mask(bytes: &[u8]) -> u128 {
    bytes.iter().take(16).rfold(0, |bits, &byte| bits << 8 | u128::from(byte))
}
