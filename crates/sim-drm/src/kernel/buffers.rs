//! Buffer objects. Their contents live in the simulator, at the address that they are bound to.

use xelift_drm::uapi::drm::GemClose;
use xelift_drm::{Errno, KernelDriver};

use super::Kernel;
use super::call::{Answer, Call, invalid_if, refuse, refuse_if};

pub(super) const SYSTEM_BYTES: u64 = 16 << 30;
pub(super) const PAGE: u64 = 4096;
/// A buffer's offset in the file is its handle times this.
const OFFSET_STRIDE: u64 = 1 << 36;

#[derive(Default)]
pub(super) struct Buffer {
    pub size: u64,
    pub may_be_video: bool,
    pub needs_cpu_access: bool,
    pub is_cached_by_cpu: bool,
    pub has_offset: bool,
    pub address: Option<u64>,
    /// What the CPU has written while the buffer had no address, with the offsets.
    pub early_writes: Vec<(u64, Vec<u8>)>,
}

impl Kernel {
    /// The size to which a buffer's own size and its address must be aligned.
    pub(super) fn page_of(&self, buffer: &Buffer) -> u64 {
        if buffer.may_be_video { self.model.video_page() } else { PAGE }
    }

    pub(super) fn add_buffer(&mut self, buffer: Buffer) -> Answer<u32> {
        let total = self.buffers.values().map(|it| it.size).fold(buffer.size, u64::saturating_add);
        let room = SYSTEM_BYTES + self.model.video_memory.map_or(0, |memory| memory.bytes);
        refuse_if(total > room, Errno::NOMEM, "the buffers exceed all memory")?;
        let handle = self.new_id();
        self.buffers.insert(handle, buffer);
        Ok(handle)
    }

    pub(super) fn buffer(&mut self, handle: u32) -> Answer<&mut Buffer> {
        self.buffers.get_mut(&handle).map_or(refuse(Errno::NOENT, "no such buffer"), Ok)
    }

    pub(super) fn gem_close(&mut self, request: &mut GemClose, _: &mut Call) -> Answer {
        let Some(buffer) = self.buffers.remove(&request.handle) else {
            return refuse(Errno::INVAL, "no such buffer");
        };
        // Under `xe`, a binding keeps its buffer alive.
        if let (KernelDriver::I915, Some(address)) = (self.model.driver, buffer.address) {
            self.machine.unmap(address);
        }
        Ok(())
    }

    pub(super) fn mmap_offset(&mut self, handle: u32) -> Answer<u64> {
        self.buffer(handle)?.has_offset = true;
        Ok(u64::from(handle) * OFFSET_STRIDE)
    }

    pub(crate) fn mmap(&mut self, offset: u64, size: u64) -> Result<u32, Errno> {
        self.answer("mmap", |kernel| {
            let (handle, has_small_bar) =
                ((offset / OFFSET_STRIDE) as u32, kernel.model.has_small_bar());
            let buffer = kernel.buffer(handle)?;
            let is_whole = offset.is_multiple_of(OFFSET_STRIDE) && size == buffer.size;
            invalid_if(!buffer.has_offset || !is_whole, "the range is not that of a buffer")?;
            // Linux would move such a buffer to system memory at the first touch, or send SIGBUS.
            let is_hidden = has_small_bar && buffer.may_be_video && !buffer.needs_cpu_access;
            invalid_if(is_hidden, "the buffer may lie beyond the BAR")?;
            kernel.mappings += 1;
            Ok(handle)
        })
    }

    /// Maps a whole buffer for the GPU.
    pub(super) fn bind(&mut self, handle: u32, address: u64) -> Answer {
        let buffer = self.buffer(handle)?;
        invalid_if(buffer.address.is_some(), "a buffer with two addresses is not modelled")?;
        let (size, address) = (buffer.size, crate::canonical(address));
        invalid_if(self.machine.map(address, size).is_err(), "the range overlaps another")?;
        let buffer = self.buffer(handle)?;
        buffer.address = Some(address);
        for (offset, bytes) in std::mem::take(&mut buffer.early_writes) {
            self.cpu_write(handle, offset, &bytes);
        }
        Ok(())
    }

    /// Unmaps the buffer at an address. Unlike Linux, the stand-in loses its contents.
    pub(super) fn unbind(&mut self, address: u64) {
        self.machine.unmap(address);
        for buffer in self.buffers.values_mut() {
            buffer.address.take_if(|&mut bound| bound == address);
        }
    }

    fn address_for_cpu(&self, handle: u32, offset: u64, length: usize) -> Option<u64> {
        let buffer = &self.buffers[&handle];
        assert!(offset + length as u64 <= buffer.size, "the access leaves its mapping");
        buffer.address.map(|address| address + offset)
    }

    pub(crate) fn cpu_write(&mut self, handle: u32, offset: u64, bytes: &[u8]) {
        if let Some(address) = self.address_for_cpu(handle, offset, bytes.len()) {
            self.machine.write(address, bytes).expect("the buffer is mapped");
        } else if let Ok(buffer) = self.buffer(handle) {
            buffer.early_writes.push((offset, bytes.to_vec()));
        }
    }

    pub(crate) fn cpu_read(&self, handle: u32, offset: u64, bytes: &mut [u8]) {
        if let Some(address) = self.address_for_cpu(handle, offset, bytes.len()) {
            let found = self.machine.gpu.read(address, bytes.len());
            return bytes.copy_from_slice(&found.expect("the buffer is mapped"));
        }
        bytes.fill(0);
        for (start, written) in &self.buffers[&handle].early_writes {
            let from = offset.max(*start);
            let to = (offset + bytes.len() as u64).min(start + written.len() as u64);
            if from < to {
                let part = |base: u64| (from - base) as usize..(to - base) as usize;
                bytes[part(offset)].copy_from_slice(&written[part(*start)]);
            }
        }
    }
}
