//! The bindless heap: what surface states and sampler states would say.

use half::f16;
use rustc_hash::FxHashMap;

use super::fault::{Fault, FaultKind, Result};

/// What a surface handle refers to. The contents lie in mapped memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Surface {
    /// Raw bytes. Past `size`, loads give zero and stores do nothing.
    Buffer {
        /// Of the first byte.
        address: u64,
        /// In bytes.
        size: u32,
    },
    /// Texels.
    Image(Image),
}

/// An image, for storage or for sampling. Its levels follow one another, the largest first, and
/// their rows and layers have no padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    /// Of the first texel.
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
    /// Between texels.
    pub filter: Filter,
    /// Between levels.
    pub level_filter: Filter,
    /// For u, v and r.
    pub wrap: [Wrap; 3],
}

/// What lies between two texels or two levels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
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
pub(super) type Texel = [u32; 4];

impl Format {
    /// The size of a texel.
    pub const fn bytes(self) -> u32 {
        match self {
            Self::Rgba8Unorm | Self::R32Float | Self::R32Uint => 4,
            Self::Rgba16Float => 8,
            Self::Rgba32Float | Self::Rgba32Uint => 16,
        }
    }

    pub(super) fn is_integer(self) -> bool {
        matches!(self, Self::Rgba32Uint | Self::R32Uint)
    }

    pub(super) fn unpack(self, bytes: [u8; 16]) -> Texel {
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

    /// Only the first [`Self::bytes`] of the result count.
    pub(super) fn pack(self, texel: Texel) -> [u8; 16] {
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

    pub(super) fn level_size(&self, level: u32) -> [u32; 3] {
        let [width, height, depth] = self.size.map(|size| (size >> level).max(1));
        [width, height, if self.kind == ImageKind::Volume { depth } else { self.size[2] }]
    }

    /// `None` outside the image.
    pub(super) fn texel_address(&self, [x, y, z]: [u32; 3], level: u32) -> Option<u64> {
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

#[derive(Default)]
pub(super) struct Heap {
    surfaces: FxHashMap<u32, Surface>,
    samplers: FxHashMap<u32, Sampler>,
    /// Where the search for an unused handle goes on.
    last_handle: u32,
}

impl Heap {
    pub(super) fn unused_handle(&mut self) -> u32 {
        loop {
            self.last_handle += 64;
            let handle = self.last_handle;
            if !self.surfaces.contains_key(&handle) && !self.samplers.contains_key(&handle) {
                return handle;
            }
        }
    }

    pub(super) fn set_surface(&mut self, handle: u32, surface: Surface) -> Result<()> {
        if !handle.is_multiple_of(64) {
            return Err(Fault::usage(format!("surface handle {handle:#x} is not 64-aligned")));
        }
        if let Surface::Image(Image { size, levels, .. }) = surface
            && !(size.iter().all(|size| (1..=16384).contains(size)) && (1..=15).contains(&levels))
        {
            return Err(Fault::usage("an image has sizes from 1 to 16384, and 1 to 15 levels"));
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
