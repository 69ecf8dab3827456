//! Ranges of device memory.

use std::ops::Range;
use std::sync::Arc;

use super::Runtime;
use super::error::{Result, invalid};
use super::owned::{DeviceObject, Owned};
use crate::device::{Device, Fault};

/// The most that Vulkan lets a device demand of a uniform or storage buffer.
const ALIGNMENT: u64 = 256;
/// How much is staged on the host at a time, where the caller has no copy of the whole.
pub(super) const STAGING_BYTES: usize = 1 << 20;

/// A range of device memory. Its clones and slices share the memory.
#[derive(Clone, Debug)]
pub struct Buffer {
    address: u64,
    size: u64,
    memory: Option<Arc<Owned>>,
}

impl Buffer {
    /// Memory that the caller has got from the device itself, and will free itself.
    pub fn borrowed(address: u64, size: u64) -> Self {
        Self { address, size, memory: None }
    }

    /// The address of its first byte, for a shader that reaches it without a descriptor.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The size in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    pub(super) fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }

    /// The `size` bytes from `offset` on.
    pub fn slice(&self, offset: u64, size: u64) -> Result<Self> {
        if offset.checked_add(size).is_none_or(|end| end > self.size) {
            let whole = self.size;
            return Err(invalid(format!(
                "{size} bytes at {offset} lie outside a buffer of {whole}"
            )));
        }
        Ok(Self { address: self.address.wrapping_add(offset), size, memory: self.memory.clone() })
    }

    /// The offset from its start of an access that has faulted past the end of its allocation.
    pub(crate) fn overrun(&self, fault: &Fault) -> Option<u64> {
        let allocation = fault.overrun_allocation()?;
        let is_within = (allocation.start..=allocation.end).contains(&self.address);
        fault
            .unmapped_address()?
            .checked_sub(self.address)
            .filter(|&it| is_within && it >= self.size)
    }
}

impl AsRef<Self> for Buffer {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl<D: Device> Runtime<D> {
    /// A buffer of zeros, at a multiple of 256. It is smaller than 4 GiB.
    pub fn create_buffer(&mut self, size: u64) -> Result<Buffer> {
        let buffer = self.allocate(size, ALIGNMENT)?;
        self.clear(&buffer).map(|()| buffer)
    }

    /// Buffers of zeros at chosen addresses, as [`Device::allocate_at`] takes them.
    pub fn create_buffers_at(&mut self, ranges: &[Range<u64>]) -> Result<Vec<Buffer>> {
        self.free_dropped()?;
        self.device.allocate_at(ranges)?;
        let buffers = Vec::from_iter(ranges.iter().map(|it| self.own(it.start, it.end - it.start)));
        buffers.iter().try_for_each(|it| self.clear(it)).map(|()| buffers)
    }

    fn clear(&mut self, buffer: &Buffer) -> Result<()> {
        let size = buffer.size;
        let zeros = vec![0; size.min(STAGING_BYTES as u64) as usize];
        (0..size).step_by(STAGING_BYTES).try_for_each(|start| {
            self.write(buffer, start, &zeros[..(size - start).min(zeros.len() as u64) as usize])
        })
    }

    /// A buffer that holds these bytes, at a multiple of 256.
    pub fn create_buffer_with(&mut self, bytes: &[u8]) -> Result<Buffer> {
        let buffer = self.allocate(bytes.len() as u64, ALIGNMENT)?;
        self.write(&buffer, 0, bytes).map(|()| buffer)
    }

    /// Copies bytes into a buffer or an image, from `offset` on.
    pub fn write(&mut self, to: impl AsRef<Buffer>, offset: u64, bytes: &[u8]) -> Result<()> {
        self.check_buffer(to.as_ref())?;
        let address = to.as_ref().slice(offset, bytes.len() as u64)?.address;
        Ok(self.device.write(address, bytes)?)
    }

    /// The bytes of a buffer or an image.
    pub fn read(&self, from: impl AsRef<Buffer>) -> Result<Vec<u8>> {
        let buffer = from.as_ref();
        self.check_buffer(buffer)?;
        Ok(self.device.read(buffer.address, buffer.size.try_into().unwrap_or(usize::MAX))?)
    }

    /// A buffer with undefined contents.
    pub(super) fn allocate(&mut self, size: u64, alignment: u64) -> Result<Buffer> {
        self.free_dropped()?;
        let address = self.device.allocate(size, alignment)?;
        Ok(self.own(address, size))
    }

    fn own(&self, address: u64, size: u64) -> Buffer {
        let memory = Some(Arc::new(self.free_list.own(DeviceObject::Memory(address))));
        Buffer { address, size, memory }
    }

    pub(super) fn check_buffer(&self, buffer: &Buffer) -> Result<()> {
        buffer.memory.as_ref().map_or(Ok(()), |memory| self.free_list.check(memory, "buffer"))
    }
}
