//! The boundary to the kernel: an open render node.

use std::time::Duration;
use std::{fmt, io};

use xelift_device::Fault;

/// An error number of Linux.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Errno(pub i32);

#[expect(missing_docs, reason = "each is C's constant of that name, with an `E` before it")]
impl Errno {
    pub const PERM: Self = Self(1);
    pub const NOENT: Self = Self(2);
    pub const INTR: Self = Self(4);
    pub const IO: Self = Self(5);
    pub const TOOBIG: Self = Self(7);
    pub const AGAIN: Self = Self(11);
    pub const NOMEM: Self = Self(12);
    pub const ACCES: Self = Self(13);
    pub const FAULT: Self = Self(14);
    pub const NODEV: Self = Self(19);
    pub const INVAL: Self = Self(22);
    pub const NOSPC: Self = Self(28);
    pub const TIME: Self = Self(62);
    pub const CANCELED: Self = Self(125);
}

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        io::Error::from_raw_os_error(self.0).fmt(f)
    }
}

/// What a file such as `/dev/dri/renderD128` offers. Dropping it and its mappings closes the file,
/// upon which the kernel frees all that was made through it.
pub trait Node: Send {
    /// Makes one `ioctl`. Every pointer in `argument`, or in what that points to, lies within one
    /// of the `lent` buffers.
    fn ioctl(&self, request: u32, argument: &mut [u8], lent: &mut [&mut [u8]])
    -> Result<(), Errno>;

    /// Maps the buffer object that has this offset in the file.
    fn map(&self, offset: u64, size: u64) -> Result<Box<dyn Mapping>, Errno>;

    /// `CLOCK_MONOTONIC`, by which waits end.
    fn now(&self) -> Duration;

    /// Why the last call or batch failed, where the kernel's own account can be had.
    fn last_fault(&self) -> Option<Fault> {
        None
    }
}

/// The CPU's view of a buffer object. An access that leaves it panics.
pub trait Mapping: Send {
    /// Fills `bytes` from an offset in the buffer.
    fn read(&self, offset: u64, bytes: &mut [u8]);

    /// Copies `bytes` to an offset in the buffer.
    fn write(&mut self, offset: u64, bytes: &[u8]);
}
