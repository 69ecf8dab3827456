//! Surfaces, in terms that do not depend on how a generation encodes their states.

use crate::{Fault, Format};

/// What a surface handle refers to. The contents lie in mapped memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Surface {
    /// Raw bytes. Past `size`, loads give zero and stores do nothing.
    Buffer {
        /// The address of the first byte.
        address: u64,
        /// The size in bytes.
        size: u32,
    },
    /// Texels.
    Image(Image),
}

/// An image, for storage or for sampling. Its levels follow one another, the largest first, and
/// their rows and layers have no padding. A compressed format has rows of blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    /// The address of the first texel.
    pub address: u64,
    /// How a texel is stored.
    pub format: Format,
    /// What the coordinates mean.
    pub kind: ImageKind,
    /// Width, height, and depth or layers, each from 1 to [`ImageKind::max_side`].
    pub size: [u32; 3],
    /// The number of mip levels, from 1 to 15.
    pub levels: u32,
}

/// Where the first level of an [`Image`] lies while a dispatch runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TexelLayout {
    /// The address of the first texel.
    pub address: u64,
    /// The texels from one row to the next. The layers of [`ImageKind::Lines`] count as rows.
    pub row_texels: u32,
    /// The rows from one layer or slice to the next.
    pub layer_rows: u32,
}

/// The shape of an [`Image`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ImageKind {
    /// Two coordinates; the third is ignored.
    Plane,
    /// Two coordinates and a layer.
    Layers,
    /// Three coordinates.
    Volume,
    /// One coordinate and a layer. The height counts the layers.
    Lines,
    /// A direction. The six layers are the faces +x, -x, +y, -y, +z and -z.
    Cube,
    /// A direction and the number of a cube, which has six layers.
    Cubes,
    /// Two coordinates, a layer and a sample. The samples of a texel follow one another.
    Multisampled {
        /// 1, 2, 4, 8 or 16.
        samples: u32,
    },
    /// One coordinate: a texel buffer.
    Buffer,
}

impl ImageKind {
    /// The most texels or layers that a surface state can describe along one axis.
    pub const fn max_side(self) -> u32 {
        if matches!(self, Self::Buffer) { 1 << 27 } else { 1 << 14 }
    }

    /// How many of the three sizes count texels, and so halve from level to level.
    pub const fn dimensions(self) -> usize {
        match self {
            Self::Lines | Self::Buffer => 1,
            Self::Volume => 3,
            _ => 2,
        }
    }

    /// The samples in a texel.
    pub const fn samples(self) -> u32 {
        if let Self::Multisampled { samples } = self { samples } else { 1 }
    }
}

impl Image {
    /// The image of a null descriptor, which stands in for any shape and format. Its sizes are 0,
    /// loads and samples give 0, and stores do nothing.
    pub const NULL: Self =
        Self { size: [0; 3], levels: 0, ..Self::plane(0, Format::R32Uint, 0, 0) };

    /// A two-dimensional image with one level.
    pub const fn plane(address: u64, format: Format, width: u32, height: u32) -> Self {
        Self { address, format, kind: ImageKind::Plane, size: [width, height, 1], levels: 1 }
    }

    /// Refuses an image that no surface state can describe.
    pub fn validate(&self) -> Result<(), Fault> {
        if *self == Self::NULL {
            return Ok(());
        }
        let Self { kind, size, levels, .. } = *self;
        let (most, [width, height, layers]) = (kind.max_side(), size);
        if !(size.iter().all(|side| (1..=most).contains(side)) && (1..=15).contains(&levels)) {
            return Err(Fault::usage(format!(
                "an image has sizes from 1 to {most}, and 1 to 15 levels"
            )));
        }
        let problem = match kind {
            ImageKind::Cube if width != height || layers != 6 => "a cube has six square layers",
            ImageKind::Cubes if width != height || layers % 6 != 0 => {
                "an array has six square layers for each cube"
            }
            ImageKind::Multisampled { samples } if !matches!(samples, 1 | 2 | 4 | 8 | 16) => {
                "an image has 1, 2, 4, 8 or 16 samples"
            }
            ImageKind::Buffer if [height, layers, levels] != [1; 3] => {
                "a texel buffer has only a width"
            }
            _ => return Ok(()),
        };
        Err(Fault::usage(problem))
    }

    /// The width, height, and depth or layers of one of its mip levels.
    #[inline]
    pub fn level_size(&self, level: u32) -> [u32; 3] {
        let halvings = |axis| if axis < self.kind.dimensions() { level } else { 0 };
        std::array::from_fn(|axis| (self.size[axis] >> halvings(axis)).max(1))
    }

    /// The size of all its levels together.
    pub fn bytes(&self) -> u64 {
        self.level_offset(self.levels)
    }

    /// Where its first level lies in its own memory.
    pub fn packed_layout(&self) -> TexelLayout {
        TexelLayout { address: self.address, row_texels: self.size[0], layer_rows: self.size[1] }
    }

    /// Where a texel or its block is stored, or `None` if it lies outside the image.
    #[inline]
    pub fn texel_address(&self, [x, y, z]: [u32; 3], level: u32) -> Option<u64> {
        if level >= self.levels {
            return None;
        }
        let z = if self.kind == ImageKind::Plane { 0 } else { z };
        let [width, height, depth] = self.level_size(level);
        (x < width && y < height && z < depth).then(|| {
            let [columns, rows, _] = self.level_blocks(level);
            let [x, y] = [x, y].map(|at| u64::from(at / self.format.block_side()));
            let block = (u64::from(z) * rows + y) * columns + x;
            self.address.wrapping_add(self.level_offset(level) + block * self.block_bytes())
        })
    }

    fn level_blocks(&self, level: u32) -> [u64; 3] {
        let ([width, height, depth], side) = (self.level_size(level), self.format.block_side());
        [width.div_ceil(side), height.div_ceil(side), depth].map(u64::from)
    }

    fn block_bytes(&self) -> u64 {
        u64::from(self.format.bytes() * self.kind.samples())
    }

    fn level_offset(&self, level: u32) -> u64 {
        let blocks = (0..level).map(|level| self.level_blocks(level).iter().product::<u64>());
        blocks.sum::<u64>() * self.block_bytes()
    }
}
