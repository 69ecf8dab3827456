//! `RENDER_SURFACE_STATE`, for buffers, images and scratch space.

use xelift_device::{Fault, FaultKind, Format, Image, ImageKind};

use super::surface_type::*;
use super::{Layout, format_number, halves};
use crate::error::Result;
use crate::images::is_storable;

pub(crate) const STATE_BYTES: u64 = 64;

/// The depth field has 11 bits.
const MOST_LAYERS: u32 = 2048;

type State = [u32; 16];

#[derive(Clone, Copy, Debug)]
pub(crate) struct SurfaceEncoder {
    pub mocs: u32,
    /// Wa_14019708328: on Xe2, a mapped page for the auxiliary address of buffers. Otherwise 0.
    pub auxiliary_page: u64,
}

impl SurfaceEncoder {
    fn common(self, kind: u32, format: u32, address: u64) -> State {
        const ALIGN_4_ROWS_128_BYTES: u32 = 1 << 16 | 3 << 14;
        const L1_WRITE_BACK: u32 = 2 << 16;
        let mut state = [0; _];
        state[0] = kind << 29 | format << 18 | ALIGN_4_ROWS_128_BYTES;
        state[1] = self.mocs << 24;
        state[5] = L1_WRITE_BACK;
        [state[8], state[9]] = halves(address);
        state
    }

    /// An array's last index is spread over the fields of width, height and depth.
    fn array(self, kind: u32, format: u32, address: u64, count: u32, stride: u32) -> State {
        let (mut state, last) = (self.common(kind, format, address), count - 1);
        state[2] = (last >> 7 & 0x3FFF) << 16 | last & 0x7F;
        state[3] = last >> 21 << 21 | (stride - 1);
        [state[10], state[11]] = halves(self.auxiliary_page);
        state
    }

    /// With the format and the tiling of Mesa's null surfaces.
    pub(crate) fn null(self) -> State {
        const R32_UINT: u32 = 0xD7;
        const TILE_4: u32 = 3 << 12;
        let mut state = self.common(NULL, R32_UINT, 0);
        state[0] |= TILE_4;
        state
    }

    pub(crate) fn buffer(self, address: u64, size: u32) -> State {
        // No buffer can be empty, but a null surface behaves as an empty one would.
        if size == 0 { self.null() } else { self.array(BUFFER, RAW, address, size, 1) }
    }

    pub(crate) fn scratch(self, address: u64, threads: u32, bytes_per_thread: u32) -> State {
        self.array(SCRATCH, RAW, address, threads, bytes_per_thread)
    }

    /// The state of an image whose texels lie at `address`, as `layout` has them.
    pub(crate) fn image(self, layout: &Layout, address: u64) -> Result<State> {
        let Image { format, kind, size: [width, height, depth], levels, .. } = layout.image;
        let unsupported = |why| Fault::new(FaultKind::Unsupported, format!("a GPU has no {why}"));
        let number = format_number(format).ok_or_else(|| unsupported("such format"))?;
        let (surface_type, height, layers) = match kind {
            ImageKind::Buffer => {
                let mut state = self.array(BUFFER, number, address, width, format.bytes());
                state[7] = channel_selects(format);
                return Ok(state);
            }
            ImageKind::Lines if format.block_side() == 1 => (LINE, 1, height),
            ImageKind::Plane => (PLANE, height, 1),
            ImageKind::Layers | ImageKind::Multisampled { .. } => (PLANE, height, depth),
            ImageKind::Volume => (VOLUME, height, depth),
            ImageKind::Cube | ImageKind::Cubes => (CUBE, height, depth / 6),
            _ => return Err(unsupported("image of this shape and format")),
        };
        if layers > MOST_LAYERS {
            return Err(unsupported("image with more than 2048 layers or slices"));
        }
        let is_array = u32::from(surface_type != VOLUME);
        let faces = if surface_type == CUBE { 0x3F } else { 0 };
        let pitch = if surface_type == LINE { 0 } else { layout.pitch - 1 };

        let mut state = self.common(surface_type, number, address);
        state[0] |= is_array << 28 | u32::from(layout.is_tiled()) << 12 | faces;
        state[1] |= layout.qpitch / 4;
        state[2] = (height - 1) << 16 | (width - 1);
        state[3] = (layers - 1) << 21 | pitch;
        let writable_layers =
            if is_storable(&layout.image) || surface_type == VOLUME { layers } else { 1 };
        state[4] = (writable_layers - 1) << 7 | kind.samples().ilog2() << 3;
        // The tail, where a tile holds several small levels, starts after the last level.
        state[5] |= levels << 8 | (levels - 1);
        state[7] = channel_selects(format);
        Ok(state)
    }
}

/// Each channel reads as itself. One that the format lacks reads as 0, or as 1 for alpha.
fn channel_selects(format: Format) -> u32 {
    const RED: u32 = 4;
    let stored = format.channels() as u32;
    let select = |channel| if channel < stored { RED + channel } else { u32::from(channel == 3) };
    (0..4).map(|channel| select(channel) << (25 - 3 * channel)).sum()
}
