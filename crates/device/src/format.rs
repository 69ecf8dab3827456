//! How texels are stored.

mod codec;

use codec::{Block, Encoding, Numeric};

/// A texel's channels, as the bits that a shader sees.
pub type Texel = [u32; 4];

macro_rules! formats {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $encoding:expr;)*) => {
        /// How a texel is stored, named as in Vulkan. Channels are listed from the lowest bits up.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Format {
            $(#[doc = concat!("`", $name, "`")] $(#[$doc])* $variant,)*
        }

        impl Format {
            /// Every format.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its name in a scene.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            const fn encoding(self) -> Encoding {
                use {Block::*, Encoding::*, Numeric::*};
                match self { $(Self::$variant => $encoding,)* }
            }
        }
    };
}

formats! {
    Rgba8Unorm = "rgba8", Channels(Unorm, &[8; 4]);
    Rgba8Srgb = "rgba8_srgb", Channels(Srgb, &[8; 4]);
    Rgba16Float = "rgba16f", Channels(Float, &[16; 4]);
    Rgba32Float = "rgba32f", Channels(Float, &[32; 4]);
    R32Float = "r32f", Channels(Float, &[32]);
    R32Uint = "r32u", Channels(Uint, &[32]);
    R8Unorm = "r8", Channels(Unorm, &[8]);
    R8Snorm = "r8_snorm", Channels(Snorm, &[8]);
    R8Uint = "r8u", Channels(Uint, &[8]);
    R8Sint = "r8i", Channels(Sint, &[8]);
    Rg8Unorm = "rg8", Channels(Unorm, &[8; 2]);
    Rg8Snorm = "rg8_snorm", Channels(Snorm, &[8; 2]);
    Rg8Uint = "rg8u", Channels(Uint, &[8; 2]);
    Rg8Sint = "rg8i", Channels(Sint, &[8; 2]);
    Rgba8Snorm = "rgba8_snorm", Channels(Snorm, &[8; 4]);
    Rgba8Uint = "rgba8u", Channels(Uint, &[8; 4]);
    Rgba8Sint = "rgba8i", Channels(Sint, &[8; 4]);
    Bgra8Unorm = "bgra8", Bgra8(Unorm);
    Bgra8Srgb = "bgra8_srgb", Bgra8(Srgb);
    R16Unorm = "r16", Channels(Unorm, &[16]);
    R16Snorm = "r16_snorm", Channels(Snorm, &[16]);
    R16Uint = "r16u", Channels(Uint, &[16]);
    R16Sint = "r16i", Channels(Sint, &[16]);
    R16Float = "r16f", Channels(Float, &[16]);
    Rg16Unorm = "rg16", Channels(Unorm, &[16; 2]);
    Rg16Snorm = "rg16_snorm", Channels(Snorm, &[16; 2]);
    Rg16Uint = "rg16u", Channels(Uint, &[16; 2]);
    Rg16Sint = "rg16i", Channels(Sint, &[16; 2]);
    Rg16Float = "rg16f", Channels(Float, &[16; 2]);
    Rgba16Unorm = "rgba16", Channels(Unorm, &[16; 4]);
    Rgba16Snorm = "rgba16_snorm", Channels(Snorm, &[16; 4]);
    Rgba16Uint = "rgba16u", Channels(Uint, &[16; 4]);
    Rgba16Sint = "rgba16i", Channels(Sint, &[16; 4]);
    R32Sint = "r32i", Channels(Sint, &[32]);
    Rg32Uint = "rg32u", Channels(Uint, &[32; 2]);
    Rg32Sint = "rg32i", Channels(Sint, &[32; 2]);
    Rg32Float = "rg32f", Channels(Float, &[32; 2]);
    Rgba32Uint = "rgba32u", Channels(Uint, &[32; 4]);
    Rgba32Sint = "rgba32i", Channels(Sint, &[32; 4]);
    /// has its low dword in red and its high dword in green.
    R64Uint = "r64u", Channels(Uint, &[32; 2]);
    /// has its low dword in red and its high dword in green.
    R64Sint = "r64i", Channels(Uint, &[32; 2]);
    Rgb10A2Unorm = "rgb10a2", Channels(Unorm, &[10, 10, 10, 2]);
    Rgb10A2Uint = "rgb10a2u", Channels(Uint, &[10, 10, 10, 2]);
    R11G11B10Float = "r11g11b10f", Channels(Float, &[11, 11, 10]);
    Rgb9E5Float = "rgb9e5", SharedExponent;
    D16Unorm = "d16", Channels(Unorm, &[16]);
    /// takes four bytes.
    D24Unorm = "d24", Channels(Unorm, &[24]);
    D32Float = "d32f", Channels(Float, &[32]);
    Bc1Unorm = "bc1", Blocks(Unorm, Bc1);
    Bc1Srgb = "bc1_srgb", Blocks(Srgb, Bc1);
    Bc2Unorm = "bc2", Blocks(Unorm, Bc2);
    Bc2Srgb = "bc2_srgb", Blocks(Srgb, Bc2);
    Bc3Unorm = "bc3", Blocks(Unorm, Bc3);
    Bc3Srgb = "bc3_srgb", Blocks(Srgb, Bc3);
    Bc4Unorm = "bc4", Blocks(Unorm, Bc4);
    Bc4Snorm = "bc4_snorm", Blocks(Snorm, Bc4);
    Bc5Unorm = "bc5", Blocks(Unorm, Bc5);
    Bc5Snorm = "bc5_snorm", Blocks(Snorm, Bc5);
    Bc6hUfloat = "bc6h", Blocks(Float, Bc6h { is_signed: false });
    Bc6hSfloat = "bc6h_signed", Blocks(Float, Bc6h { is_signed: true });
    Bc7Unorm = "bc7", Blocks(Unorm, Bc7);
    Bc7Srgb = "bc7_srgb", Blocks(Srgb, Bc7);
}

impl Format {
    /// The size of a texel, or of a compressed format's block.
    pub const fn bytes(self) -> u32 {
        self.encoding().bytes()
    }

    /// The width and height of a block, in texels. It is 1 unless the format is compressed.
    pub const fn block_side(self) -> u32 {
        if matches!(self.encoding(), Encoding::Blocks(..)) { Block::SIDE } else { 1 }
    }

    /// How many channels are stored.
    pub fn channels(self) -> usize {
        self.encoding().channels()
    }

    /// Whether shaders see its channels as integers, which cannot be filtered.
    pub fn is_integer(self) -> bool {
        matches!(self.encoding().numeric(), Numeric::Uint | Numeric::Sint)
    }

    /// Whether shaders see its channels as signed integers.
    pub fn is_signed_integer(self) -> bool {
        self.encoding().numeric() == Numeric::Sint
    }

    /// Whether its channels lie between 0 and 1.
    pub fn is_unorm(self) -> bool {
        matches!(self.encoding().numeric(), Numeric::Unorm | Numeric::Srgb)
    }

    /// Whether its red, green and blue are stored through sRGB's transfer function.
    pub fn is_srgb(self) -> bool {
        self.encoding().numeric() == Numeric::Srgb
    }

    /// Whether a storage image can have it. The others are only sampled.
    pub fn is_storable(self) -> bool {
        let is_depth = matches!(self, Self::D16Unorm | Self::D24Unorm | Self::D32Float);
        self.can_pack() && !self.is_srgb() && !is_depth
    }

    /// Whether [`Self::pack`] encodes it.
    pub fn can_pack(self) -> bool {
        matches!(self.encoding(), Encoding::Channels(..) | Encoding::Bgra8(_))
    }

    /// The channels of the texel that starts `bytes`. A missing channel is 0, or 1 for alpha.
    #[inline]
    pub fn unpack(self, bytes: [u8; 16]) -> Texel {
        self.unpack_at(bytes, [0, 0])
    }

    /// As [`Self::unpack`], for the texel at a position in the image. `bytes` starts with its block.
    #[inline]
    pub fn unpack_at(self, bytes: [u8; 16], position: [u32; 2]) -> Texel {
        self.encoding().decode(bytes, position)
    }

    /// A texel as it is stored. Only the first [`Self::bytes`] of the result count.
    ///
    /// # Panics
    ///
    /// Unless [`Self::can_pack`].
    #[inline]
    pub fn pack(self, texel: Texel) -> [u8; 16] {
        self.encoding().encode(texel)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packing_undoes_unpacking() {
        for &format in Format::ALL.iter().filter(|format| format.can_pack()) {
            // No byte here makes a NaN or the most negative snorm, which have other encodings too.
            for byte in [0x00, 0x01, 0x35, 0x5a, 0xa3] {
                let used = if format == Format::D24Unorm { 3 } else { format.bytes() as usize };
                let packed = format.pack(format.unpack([byte; 16]));
                assert_eq!(packed[..used], [byte; 16][..used], "{format:?}");
            }
        }
    }

    #[test]
    fn stores_clamp_what_does_not_fit() {
        let stored = |format: Format, texel| format.unpack(format.pack(texel));
        let floats =
            |format, texel: [f32; 4]| stored(format, texel.map(f32::to_bits)).map(f32::from_bits);
        assert_eq!(floats(Format::Rgba8Snorm, [-3.0, 3.0, f32::NAN, 0.0]), [-1.0, 1.0, 0.0, 0.0]);
        assert_eq!(
            floats(Format::R11G11B10Float, [-1.0, 1e9, f32::INFINITY, 0.0]),
            [0.0, 65024.0, f32::INFINITY, 1.0]
        );
        assert!(floats(Format::R11G11B10Float, [-f32::NAN; 4])[0].is_nan());
        assert_eq!(stored(Format::Rg8Uint, [300, 7, 9, 9]), [255, 7, 0, 1]);
        assert_eq!(stored(Format::Rg8Sint, [300, -300_i32 as u32, 0, 0]), [127, !127, 0, 1]);
    }
}
