//! Surfaces and samplers, in terms that do not depend on how a generation encodes their states.

use half::f16;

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
/// their rows and layers have no padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    /// The address of the first texel.
    pub address: u64,
    /// How a texel is stored.
    pub format: Format,
    /// What the coordinates mean.
    pub kind: ImageKind,
    /// Width, height, and depth or layers, each from 1 to 16,384.
    pub size: [u32; 3],
    /// The number of mip levels, from 1 to 15.
    pub levels: u32,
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
}

/// How a texel is stored, named as in Vulkan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// Four bytes that stand for 0 to 1.
    Rgba8Unorm,
    /// Four half-precision floats.
    Rgba16Float,
    /// Four floats.
    Rgba32Float,
    /// Four integers.
    Rgba32Uint,
    /// One float.
    R32Float,
    /// One integer.
    R32Uint,
}

/// How an image is filtered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sampler {
    /// The filter between texels.
    pub filter: Filter,
    /// The filter between mip levels.
    pub level_filter: Filter,
    /// The wrap mode for each of u, v and r.
    pub wrap: [Wrap; 3],
}

/// What lies between two texels or two levels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Filter {
    /// The nearer one.
    #[default]
    Nearest,
    /// A blend of both.
    Linear,
}

/// What lies beyond an image's edge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Wrap {
    /// The image again.
    #[default]
    Repeat,
    /// The image again, mirrored each time.
    MirroredRepeat,
    /// The texel at the edge.
    ClampToEdge,
}

/// A texel's channels, as the bits that a shader sees.
pub type Texel = [u32; 4];

impl Format {
    /// The size of a texel.
    pub const fn bytes(self) -> u32 {
        match self {
            Self::Rgba8Unorm | Self::R32Float | Self::R32Uint => 4,
            Self::Rgba16Float => 8,
            Self::Rgba32Float | Self::Rgba32Uint => 16,
        }
    }

    /// Whether shaders see its channels as integers, which cannot be filtered.
    pub fn is_integer(self) -> bool {
        matches!(self, Self::Rgba32Uint | Self::R32Uint)
    }

    /// The channels of the texel that starts `bytes`. A missing channel is 0, or 1 for alpha.
    #[inline]
    pub fn unpack(self, bytes: [u8; 16]) -> Texel {
        let bits = u128::from_le_bytes(bytes);
        [0, 1, 2, 3].map(|channel| match (self, channel) {
            (Self::Rgba8Unorm, _) => (f32::from(bytes[channel]) / 255.0).to_bits(),
            (Self::Rgba16Float, _) => {
                f16::from_bits((bits >> (16 * channel)) as u16).to_f32().to_bits()
            }
            (Self::Rgba32Float | Self::Rgba32Uint, _) | (_, 0) => (bits >> (32 * channel)) as u32,
            (Self::R32Float, 3) => 1f32.to_bits(),
            (Self::R32Uint, 3) => 1,
            (Self::R32Float | Self::R32Uint, _) => 0,
        })
    }

    /// A texel as it is stored. Only the first [`Self::bytes`] of the result count.
    #[inline]
    pub fn pack(self, texel: Texel) -> [u8; 16] {
        let channels = texel.iter().zip(0..).map(|(&bits, channel)| match self {
            Self::Rgba8Unorm => {
                u128::from((f32::from_bits(bits) * 255.0).round_ties_even() as u8) << (8 * channel)
            }
            Self::Rgba16Float => {
                u128::from(f16::from_f32(f32::from_bits(bits)).to_bits()) << (16 * channel)
            }
            _ => u128::from(bits) << (32 * channel),
        });
        channels.sum::<u128>().to_le_bytes()
    }
}

impl Image {
    /// A two-dimensional image with one level.
    pub const fn plane(address: u64, format: Format, width: u32, height: u32) -> Self {
        Self { address, format, kind: ImageKind::Plane, size: [width, height, 1], levels: 1 }
    }

    /// The width, height, and depth or layers of one of its mip levels.
    #[inline]
    pub fn level_size(&self, level: u32) -> [u32; 3] {
        let [width, height, depth] = self.size.map(|size| (size >> level).max(1));
        [width, height, if self.kind == ImageKind::Volume { depth } else { self.size[2] }]
    }

    /// Where a texel is stored, or `None` if it lies outside the image.
    #[inline]
    pub fn texel_address(&self, [x, y, z]: [u32; 3], level: u32) -> Option<u64> {
        if level >= self.levels {
            return None;
        }
        let z = if self.kind == ImageKind::Plane { 0 } else { z };
        let texels = |level| self.level_size(level).map(u64::from).iter().product::<u64>();
        let [width, height, depth] = self.level_size(level);
        (x < width && y < height && z < depth).then(|| {
            let row = u64::from(z) * u64::from(height) + u64::from(y);
            let index = (0..level).map(texels).sum::<u64>() + row * u64::from(width) + u64::from(x);
            self.address.wrapping_add(index * u64::from(self.format.bytes()))
        })
    }
}

impl Wrap {
    /// The texel that `index` stands for, on an axis of `size` texels.
    #[inline]
    pub fn apply(self, index: i64, size: i64) -> u32 {
        let wrapped = match self {
            Self::Repeat => index.rem_euclid(size),
            Self::MirroredRepeat => {
                let index = index.rem_euclid(2 * size);
                index.min(2 * size - 1 - index)
            }
            Self::ClampToEdge => index.clamp(0, size - 1),
        };
        wrapped as u32
    }
}
