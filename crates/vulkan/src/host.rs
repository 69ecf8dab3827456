//! Lavapipe's memory, whose device addresses are pointers of this process.

use std::ops::Range;
use std::ptr;

use crate::error::{Error, Result};

/// Bytes that stay readable and writable for as long as this value lasts.
///
/// They are only ever copied, never borrowed, since the program may be writing those that a launch
/// does not use.
#[derive(Debug)]
pub struct HostMemory(Range<u64>);

impl HostMemory {
    /// # Safety
    /// The caller drops the result before the memory is freed.
    pub unsafe fn new(address: u64, size: u64) -> Self {
        Self(address..address + size)
    }

    pub fn range(&self) -> Range<u64> {
        self.0.clone()
    }

    pub fn holds(&self, address: u64, size: u64) -> bool {
        self.0.start <= address && address.checked_add(size).is_some_and(|end| end <= self.0.end)
    }

    pub fn read(&self, address: u64, out: &mut [u8]) -> Result<()> {
        let from = self.pointer(address, out.len())?;
        // SAFETY: `pointer` has checked the range, and `out` is the layer's own memory.
        unsafe { ptr::copy_nonoverlapping(from, out.as_mut_ptr(), out.len()) };
        Ok(())
    }

    /// Writes those of the bytes `after` that differ from `before`, and leaves the others alone.
    pub fn write_changes(&self, address: u64, before: &[u8], after: &[u8]) -> Result<()> {
        const STEP: usize = 256;
        let to = self.pointer(address, after.len())?;
        let pieces = before.chunks(STEP).zip(after.chunks(STEP)).enumerate();
        for (piece, (before, after)) in pieces.filter(|(_, (before, after))| before != after) {
            for (index, (_, &byte)) in
                before.iter().zip(after).enumerate().filter(|(_, (a, b))| a != b)
            {
                // SAFETY: `pointer` has checked the range of `after`, in which this byte lies.
                unsafe { to.add(piece * STEP + index).write(byte) };
            }
        }
        Ok(())
    }

    fn pointer(&self, address: u64, size: usize) -> Result<*mut u8> {
        match self.holds(address, size as u64) {
            true => Ok(ptr::with_exposed_provenance_mut(address as usize)),
            false => {
                Err(Error::new(format_args!("{size} bytes at {address:#x} leave their memory")))
            }
        }
    }
}
