//! Dispatches whose size is in device memory.

use crate::{Device, Dispatch, Fault};

/// Where a dispatch finds its size when it starts, and where its kernels expect to read it.
///
/// The command streamer can do all of this ahead of the walker. It rounds and shifts each side into
/// a `GPGPU_DISPATCHDIM` register, for a walker with `Indirect Parameter Enable`. The copies are
/// `MI_COPY_MEM_MEM`. The copy into the inline data changes the batch, so it must land before
/// the walker is fetched: Mesa stalls, and pads the batch with as many no-ops as are prefetched.
/// A device may instead [resolve](Dispatch::resolve) it on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Indirect {
    /// The address of the width, height and depth, as three `u32`; a multiple of 4.
    pub size: u64,
    /// For each axis, log2 of how much of the size one group covers. The number of groups is the
    /// side divided by that, rounded up.
    pub group_shifts: [u32; 3],
    /// The address, a multiple of 4, that gets a copy of the three `u32`.
    pub copy_to: Option<u64>,
    /// The offset in the inline data, a multiple of 4, that gets a copy of the width and height.
    pub inline_offset: Option<u32>,
}

impl Indirect {
    /// A size that counts groups, and that no kernel reads.
    pub fn new(size: u64) -> Self {
        Self { size, group_shifts: [0; 3], copy_to: None, inline_offset: None }
    }

    /// Why no device can follow it, worded to follow "the dispatch".
    pub(crate) fn problem(&self, inline_bytes: usize) -> Option<&'static str> {
        let places = [Some(self.size), self.copy_to, self.inline_offset.map(u64::from)];
        if places.into_iter().flatten().any(|place| !place.is_multiple_of(4)) {
            Some("has an indirect size, or a copy of it, that is not aligned to 4 bytes")
        } else if self.group_shifts.iter().any(|&shift| shift >= u32::BITS) {
            Some("shifts its indirect size by more than 31 bits")
        } else if self.inline_offset.is_some_and(|at| u64::from(at) + 8 > inline_bytes as u64) {
            Some("copies its indirect size past the end of the inline data")
        } else {
            None
        }
    }
}

impl Dispatch {
    /// For a device: validates the dispatch, does on the host what its [`Indirect`] asks for, and
    /// returns the direct dispatch that is left.
    pub fn resolve(&self, device: &mut dyn Device) -> Result<Self, Fault> {
        self.validate(device.target())?;
        let mut direct = self.clone();
        let Some(indirect) = direct.indirect.take() else { return Ok(direct) };
        let size = device.read(indirect.size, size_of::<[u32; 3]>())?;
        let sides = size.as_chunks().0.iter().map(|&side| u32::from_le_bytes(side));
        for ((groups, side), shift) in
            direct.groups.iter_mut().zip(sides).zip(indirect.group_shifts)
        {
            *groups = side.div_ceil(1 << shift);
        }
        if let Some(address) = indirect.copy_to {
            device.write(address, &size)?;
        }
        if let Some(offset) = indirect.inline_offset {
            direct.inline_data[offset as usize..][..8].copy_from_slice(&size[..8]);
        }
        direct.validate(device.target()).map(|()| direct)
    }
}
