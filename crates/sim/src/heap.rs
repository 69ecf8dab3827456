//! The bindless heap, which holds what surface states and sampler states would say, and the
//! binding table.

use rustc_hash::FxHashMap;
use xelift_device::{Image, Sampler, Surface};

use crate::fault::{Fault, FaultKind, Result};

#[derive(Default)]
pub(super) struct Heap {
    surfaces: FxHashMap<u32, Surface>,
    samplers: FxHashMap<u32, Sampler>,
    /// Where the search for an unused handle goes on.
    last_handle: u32,
}

impl Heap {
    /// The handles from these on stand for the entries of the two tables. They have the distances of
    /// real states, since a kernel reaches the later samplers by adding to the pointer in r0.
    const SURFACE_TABLE: u32 = 0xFFF0_0000;
    pub(super) const SAMPLER_TABLE: u32 = 0xFFF8_0000;
    pub(super) const SAMPLER_BYTES: u32 = 16;

    pub(super) fn table_surface(index: u8) -> u32 {
        Self::SURFACE_TABLE + 64 * u32::from(index)
    }

    pub(super) fn set_table_sampler(&mut self, index: u8, sampler: Sampler) {
        self.samplers.insert(Self::SAMPLER_TABLE + Self::SAMPLER_BYTES * u32::from(index), sampler);
    }

    /// A removed handle comes up again only after all others, so that a stale one faults.
    pub(super) fn unused_handle(&mut self) -> Result<u32> {
        for _ in 0..Self::SURFACE_TABLE / 64 {
            self.last_handle = self.last_handle % (Self::SURFACE_TABLE - 64) + 64;
            let handle = self.last_handle;
            if !self.surfaces.contains_key(&handle) && !self.samplers.contains_key(&handle) {
                return Ok(handle);
            }
        }
        Err(Fault::new(FaultKind::OutOfMemory, "the bindless heap is full"))
    }

    pub(super) fn remove_surface(&mut self, handle: u32) -> Result<()> {
        let unknown = || Fault::usage(bad_handle(handle, "surface").message());
        self.surfaces.remove(&handle).map(drop).ok_or_else(unknown)
    }

    pub(super) fn remove_sampler(&mut self, handle: u32) -> Result<()> {
        let unknown = || Fault::usage(bad_handle(handle, "sampler").message());
        self.samplers.remove(&handle).map(drop).ok_or_else(unknown)
    }

    pub(super) fn set_surface(&mut self, handle: u32, surface: Surface) -> Result<()> {
        if !handle.is_multiple_of(64) {
            return Err(Fault::usage(format!("surface handle {handle:#x} is not 64-aligned")));
        }
        if let Surface::Image(image) = surface {
            image.validate()?;
        }
        self.surfaces.insert(handle, surface);
        Ok(())
    }

    pub(super) fn set_sampler(&mut self, handle: u32, sampler: Sampler) -> Result<()> {
        if !handle.is_multiple_of(32) {
            return Err(Fault::usage(format!("sampler handle {handle:#x} is not 32-aligned")));
        }
        self.samplers.insert(handle, sampler);
        Ok(())
    }

    /// A buffer's address and size.
    pub(super) fn buffer(&self, handle: u32) -> Result<(u64, u32)> {
        match self.surfaces.get(&handle) {
            Some(&Surface::Buffer { address, size }) => Ok((address, size)),
            Some(&Surface::Image(Image::NULL)) => Ok((0, 0)),
            _ => Err(bad_handle(handle, "buffer")),
        }
    }

    pub(super) fn image(&self, handle: u32) -> Result<Image> {
        match self.surfaces.get(&handle) {
            Some(&Surface::Image(image)) => Ok(image),
            _ => Err(bad_handle(handle, "image")),
        }
    }

    pub(super) fn sampler(&self, handle: u32) -> Result<Sampler> {
        self.samplers.get(&handle).copied().ok_or_else(|| bad_handle(handle, "sampler"))
    }
}

fn bad_handle(handle: u32, what: &str) -> Fault {
    Fault::new(FaultKind::Memory, format!("no {what} has the handle {handle:#x}"))
}
