//! Where the hardware expects an image's texels.
//!
//! Images are linear wherever they may be. Each layer holds all its levels, in rows of one pitch:
//!
//! ```text
//! +---------------+
//! |    level 0    |
//! +-------+---+---+
//! |   1   | 2 |
//! |       +-+-+
//! +-------+3|
//! ```
//!
//! A level is padded to 128 bytes by 4 rows. The levels of a line lie side by side. A multisampled
//! image must be in 64 KiB tiles.

use xelift_device::{Image, ImageKind, Target};

const ALIGN_BYTES: u32 = 128;
const ALIGN_ROWS: u32 = 4;
const TILE_BYTES: u64 = 64 << 10;

/// An image with its strides. A row is one of texels, or of a compressed format's blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub image: Image,
    /// The bytes from one row to the next.
    pub pitch: u32,
    /// From one layer to the next: rows, or for lines texels.
    pub qpitch: u32,
    tile: Option<Tile>,
}

/// Bytes that are adjacent both in the packed image and in the hardware's layout.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub packed: usize,
    pub laid_out: usize,
    pub bytes: usize,
}

impl Layout {
    /// The layout with the least strides.
    pub fn new(target: Target, image: Image) -> Self {
        let tile = Tile::of(target, image.kind.samples(), image.format.bytes());
        let mut layout = Self { image, pitch: 0, qpitch: 0, tile };
        let (mut right, mut bottom) = (0, 0);
        for level in 0..image.levels {
            let ([x, y], [bytes, rows]) = (layout.origin(level), layout.padded_extent(level));
            (right, bottom) = (right.max(x + bytes), bottom.max(y + rows));
        }
        let [bytes, rows, _] = layout.extent(0);
        (layout.pitch, layout.qpitch) = match tile {
            Some(tile) => {
                (bytes.next_multiple_of(tile.side('U')), rows.next_multiple_of(tile.side('V')))
            }
            None if image.kind.dimensions() == 1 => (right, right / image.format.bytes()),
            None => (if image.levels == 1 { bytes } else { right }, bottom),
        };
        layout
    }

    pub fn is_tiled(&self) -> bool {
        self.tile.is_some()
    }

    /// Whether the hardware can use the packed texels where they are.
    pub fn is_packed(&self) -> bool {
        let [bytes, rows, layers] = self.extent(0);
        !self.is_tiled()
            && self.image.levels == 1
            && (rows == 1 || self.pitch == bytes)
            && (layers == 1 || self.layer_bytes() == u64::from(bytes) * u64::from(rows))
    }

    pub fn alignment(&self) -> u64 {
        if self.is_tiled() { TILE_BYTES } else { ALIGN_BYTES.into() }
    }

    pub fn bytes(&self) -> u64 {
        self.layer_bytes() * u64::from(self.extent(0)[2] * self.image.kind.samples())
    }

    /// Where a layer of a level starts, in a linear image.
    pub fn start(&self, level: u32, layer: u32) -> u64 {
        let [x, y] = self.origin(level).map(u64::from);
        u64::from(layer) * self.layer_bytes() + y * u64::from(self.pitch) + x
    }

    /// Calls `visit` for runs that together cover every texel once.
    pub fn for_each_run(&self, mut visit: impl FnMut(Run)) {
        let (samples, texel) = (self.image.kind.samples(), self.image.format.bytes());
        let mut packed = 0;
        let mut next = |laid_out: u64, bytes: u32| {
            visit(Run { packed, laid_out: laid_out as usize, bytes: bytes as usize });
            packed += bytes as usize;
        };
        for level in 0..self.image.levels {
            let [bytes, rows, layers] = self.extent(level);
            for (layer, row) in (0..layers).flat_map(|layer| (0..rows).map(move |row| (layer, row)))
            {
                let Some(tile) = self.tile else {
                    next(self.start(level, layer) + u64::from(row) * u64::from(self.pitch), bytes);
                    continue;
                };
                for x in (0..bytes).step_by(texel as usize) {
                    for slice in layer * samples..(layer + 1) * samples {
                        next(self.tiled_offset(tile, [x, row, slice]), texel);
                    }
                }
            }
        }
    }

    /// Each sample of each layer is a slice, and a tile holds a few slices.
    fn tiled_offset(&self, tile: Tile, position @ [x, y, slice]: [u32; 3]) -> u64 {
        let [width, height, slices] = ['U', 'V', 'S'].map(|axis| tile.side(axis));
        let row = u64::from(slice / slices * (self.qpitch / height) + y / height);
        let index = row * u64::from(self.pitch / width) + u64::from(x / width);
        index * TILE_BYTES + tile.offset(position)
    }

    fn layer_bytes(&self) -> u64 {
        let is_line = self.image.kind.dimensions() == 1;
        u64::from(self.qpitch)
            * u64::from(if is_line { self.image.format.bytes() } else { self.pitch })
    }

    /// A level's bytes in a row, rows and layers.
    fn extent(&self, level: u32) -> [u32; 3] {
        let Image { format, kind, .. } = self.image;
        let [width, height, depth] = self.image.level_size(level);
        let [columns, rows] = [width, height].map(|side| side.div_ceil(format.block_side()));
        match kind {
            ImageKind::Lines => [columns * format.bytes(), 1, height],
            ImageKind::Plane => [columns * format.bytes(), rows, 1],
            _ => [columns * format.bytes(), rows, depth],
        }
    }

    fn padded_extent(&self, level: u32) -> [u32; 2] {
        let [bytes, rows, _] = self.extent(level);
        [bytes.next_multiple_of(ALIGN_BYTES), rows.next_multiple_of(ALIGN_ROWS)]
    }

    /// The byte and the row at which a level starts in its layer.
    fn origin(&self, level: u32) -> [u32; 2] {
        let mut origin = [0, 0];
        for before in 0..level {
            let axis = usize::from(self.image.kind.dimensions() > 1 && before != 1);
            origin[axis] += self.padded_extent(before)[axis];
        }
        origin
    }
}

/// Bits 15 to 6 of an offset in a Tile64 tile. Each takes the next bit of the byte in the row (U),
/// of the row (V) or of the slice (S). Bits 5 to 0 are the same in all tiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Tile(&'static str);

impl Tile {
    fn of(target: Target, samples: u32, texel_bytes: u32) -> Option<Self> {
        Some(Self(match (target, samples, texel_bytes) {
            (_, 1, _) => return None,
            (Target::XeHpg, 2, 8..) | (_, 2, 8) => "VUUUVVUVSU",
            (Target::XeHpg, 2, 2..) => "VVUUVVUVSU",
            (Target::XeHpg, 2, _) => "VVVUVVUVSU",
            (Target::XeHpg, _, 8..) => "VUUUVVUSSU",
            (Target::XeHpg, _, 2..) => "VVUUVVUSSU",
            (Target::XeHpg, ..) => "VVVUVVUSSU",
            (_, 2, 16) => "VUUUVVUSUU",
            (_, 2, 2..) => "VVVUVVUSUU",
            (_, 2, _) => "VVVVVVUSUU",
            (_, 4, 8..) => "VUUUVVSSUU",
            (_, 4, 2..) => "VVUUVVSSUU",
            (_, 4, _) => "VVVUVVSSUU",
            (_, 8, 4..) => "VVUUVUSSSU",
            (_, 8, _) => "VVVUVUSSSU",
            (_, _, 16) => "VUUUVUSSSS",
            (_, _, 2..) => "VVUUVUSSSS",
            _ => "VVVUVUSSSS",
        }))
    }

    /// The axis of each bit, from bit 0 up.
    fn axes(self) -> impl Iterator<Item = char> {
        self.0.chars().chain("VVUUUU".chars()).rev()
    }

    fn side(self, axis: char) -> u32 {
        1 << self.axes().filter(|&it| it == axis).count()
    }

    fn offset(self, mut position: [u32; 3]) -> u64 {
        self.axes().enumerate().fold(0, |offset, (bit, axis)| {
            let rest = &mut position["UVS".find(axis).expect("a tile has three axes")];
            let taken = *rest & 1;
            *rest >>= 1;
            offset | u64::from(taken) << bit
        })
    }
}

#[cfg(test)]
mod tests {
    use xelift_device::Format;

    use super::*;

    #[test]
    fn every_texel_has_a_place_of_its_own() {
        use ImageKind::*;
        let multisampled =
            [1, 2, 4, 8, 16].map(|samples| (Multisampled { samples }, [21, 3, 2], 1));
        let others = [
            (Plane, [37, 22, 1], 1),
            (Plane, [70, 22, 1], 7),
            (Layers, [5, 8, 3], 1),
            (Layers, [5, 7, 3], 1),
            (Volume, [9, 6, 5], 4),
            (Cubes, [6, 6, 12], 3),
            (Lines, [40, 3, 1], 4),
        ];
        for target in Target::ALL {
            for format in [Format::R8Unorm, Format::Rgba8Unorm, Format::Rgba32Float] {
                for (kind, size, levels) in multisampled.into_iter().chain(others) {
                    let image = Image { address: 0, format, kind, size, levels };
                    let layout = Layout::new(target, image);
                    let mut taken = vec![false; layout.bytes() as usize];
                    let (mut covered, mut is_packed) = (0, true);
                    layout.for_each_run(|Run { packed, laid_out, bytes }| {
                        assert!(!taken[laid_out..][..bytes].contains(&true), "{image:?}");
                        taken[laid_out..][..bytes].fill(true);
                        (covered, is_packed) = (covered + bytes, is_packed && packed == laid_out);
                    });
                    assert_eq!(covered as u64, image.bytes(), "{image:?}");
                    assert_eq!(layout.is_packed(), is_packed, "{image:?}");
                }
            }
        }
    }
}
