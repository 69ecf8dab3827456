//! The simulator knows only packed texels. So for the time of a walker, each image that its state
//! lays out otherwise gets a packed copy, at an address that no driver can use.

use xelift_device::Image;
use xelift_drm::state::{Layout, Run};

use super::Dwords;
use crate::{Machine, Result};

/// Above the 48 bits of real addresses, with room for any image between two copies.
const FIRST_COPY: u64 = 1 << 56;
const COPY_STRIDE: u64 = 1 << 33;

pub(super) struct PackedCopies {
    /// Whether to take all images for packed, and make no copies.
    is_off: bool,
    /// Each with the texels that it started with.
    copies: Vec<(Layout, Vec<u8>)>,
}

impl PackedCopies {
    pub(super) fn new(is_off: bool) -> Self {
        Self { is_off, copies: Vec::new() }
    }

    /// The image as the simulator can use it, unless its state gives no layout in mapped memory.
    pub(super) fn packed(
        &mut self,
        machine: &mut Machine,
        image: Image,
        state: &Dwords,
    ) -> Option<Image> {
        if self.is_off {
            return Some(image);
        }
        let layout = layout(machine, image, state)?;
        if layout.is_packed() {
            return Some(image);
        }
        let known = self.copies.iter().position(|copy| copy.0 == layout);
        let address = FIRST_COPY + COPY_STRIDE * known.unwrap_or(self.copies.len()) as u64;
        if known.is_none() {
            machine.check_mapped("an image", image.address, layout.bytes()).ok()?;
            let stored = machine.gpu.read(image.address, layout.bytes() as usize).ok()?;
            let mut texels = Vec::new();
            layout.for_each_run(|run| texels.extend(&stored[run.laid_out..][..run.bytes]));
            machine.gpu.map(address, image.bytes()).ok()?;
            machine.gpu.write(address, &texels).ok()?;
            self.copies.push((layout, texels));
        }
        Some(Image { address, ..image })
    }

    /// Stores the rows that the walker has changed, and unmaps the copies.
    pub(super) fn write_back(self, machine: &mut Machine) -> Result<()> {
        for (index, (layout, before)) in (0..).zip(self.copies) {
            let address = FIRST_COPY + COPY_STRIDE * index;
            let (after, mut outcome) = (machine.gpu.read(address, before.len())?, Ok(()));
            machine.gpu.unmap(address);
            layout.for_each_run(|Run { packed, laid_out, bytes }| {
                let run = &after[packed..][..bytes];
                if outcome.is_ok() && run != &before[packed..][..bytes] {
                    outcome = machine.gpu.write(layout.image.address + laid_out as u64, run);
                }
            });
            outcome?;
        }
        Ok(())
    }
}

/// The layout that a state gives, if it is linear or a multisampled image's, and holds the texels.
fn layout(machine: &Machine, image: Image, state: &Dwords) -> Option<Layout> {
    const ALIGN_4_ROWS_128_BYTES: u32 = 0b01_11;
    let least = Layout::new(machine.gpu.target(), image);
    let mut layout = least;
    layout.qpitch = 4 * state.bits(1, 14, 0);
    if image.kind.dimensions() > 1 {
        layout.pitch = state.bits(3, 17, 0) + 1;
    }
    let has_tiles = (layout.pitch, layout.qpitch) == (least.pitch, least.qpitch)
        && image.address.is_multiple_of(least.alignment());
    let is_valid = state.bits(0, 13, 12) == u32::from(least.is_tiled())
        && state.bits(0, 17, 14) == ALIGN_4_ROWS_128_BYTES
        && layout.pitch >= least.pitch
        && layout.qpitch >= least.qpitch
        && (has_tiles || !least.is_tiled());
    is_valid.then_some(layout)
}
