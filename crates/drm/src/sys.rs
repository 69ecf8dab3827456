//! The system calls. This is the only `unsafe` code of the crate.

use std::ffi::c_void;
use std::fs::File;
use std::sync::atomic::{Ordering, fence};
use std::time::Duration;
use std::{ptr, slice};

use rustix::ioctl::{Ioctl, IoctlOutput, Opcode, ioctl};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::time::{ClockId, clock_gettime};

use crate::{Errno, Mapping, Node};

/// It never leaves the crate, so only `driver` chooses the requests and their pointers.
pub(crate) struct RenderNode(pub File);

struct Call<'a> {
    request: u32,
    argument: &'a mut [u8],
}

// SAFETY: `RenderNode::ioctl` checks that the argument has the size that the request states, and
// every request may write to its argument.
unsafe impl Ioctl for Call<'_> {
    type Output = ();
    const IS_MUTATING: bool = true;

    fn opcode(&self) -> Opcode {
        self.request as Opcode
    }

    fn as_ptr(&mut self) -> *mut c_void {
        self.argument.as_mut_ptr().cast()
    }

    // SAFETY: it reads nothing through the pointer.
    unsafe fn output_from_ptr(_: IoctlOutput, _: *mut c_void) -> rustix::io::Result<()> {
        Ok(())
    }
}

impl Node for RenderNode {
    fn ioctl(
        &self,
        request: u32,
        argument: &mut [u8],
        lent: &mut [&mut [u8]],
    ) -> Result<(), Errno> {
        assert_eq!(argument.len(), crate::uapi::argument_bytes(request));
        for buffer in lent {
            buffer.as_mut_ptr().expose_provenance();
        }
        // SAFETY: the kernel touches only the argument and the lent buffers, which are borrowed
        // until it returns and valid with any bytes. The stand-in kernel holds every call to that.
        unsafe { ioctl(&self.0, Call { request, argument }) }.map_err(errno)
    }

    fn map(&self, offset: u64, size: u64) -> Result<Box<dyn Mapping>, Errno> {
        let size = usize::try_from(size).map_err(|_| Errno::NOMEM)?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so the mapping replaces nothing.
        let start =
            unsafe { mmap(ptr::null_mut(), size, access, MapFlags::SHARED, &self.0, offset) };
        Ok(Box::new(SharedPages { start: start.map_err(errno)?.cast(), size }))
    }

    fn now(&self) -> Duration {
        clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
    }
}

fn errno(error: rustix::io::Errno) -> Errno {
    Errno(error.raw_os_error())
}

struct SharedPages {
    start: *mut u8,
    size: usize,
}

// SAFETY: a mapping belongs to the process, not to a thread.
unsafe impl Send for SharedPages {}

impl Mapping for SharedPages {
    fn read(&self, offset: u64, bytes: &mut [u8]) {
        // SAFETY: the pages are mapped while `self` lives. The GPU does not write them meanwhile,
        // since `Gpu` waits for each batch, and touches no memory once one has failed to end.
        let pages = unsafe { slice::from_raw_parts(self.start, self.size) };
        bytes.copy_from_slice(&pages[offset as usize..][..bytes.len()]);
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) {
        // SAFETY: as for `read`, and no other mapping shows these pages.
        let pages = unsafe { slice::from_raw_parts_mut(self.start, self.size) };
        pages[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        // Video memory is write-combined, and the fence drains the CPU's buffers.
        fence(Ordering::SeqCst);
    }
}

impl Drop for SharedPages {
    fn drop(&mut self) {
        // SAFETY: this is the whole of one mapping, and no borrow of it is left.
        _ = unsafe { munmap(self.start.cast(), self.size) };
    }
}
