//! Converts between stored bits and channels, by the rules of Vulkan and Khronos's Data Format
//! Specification.

use half::f16;

use super::Texel;

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    /// Fields of these widths, from the lowest bit.
    Channels(Numeric, &'static [u32]),
    Bgra8(Numeric),
    /// Three mantissas of 9 bits, then their exponent.
    SharedExponent,
    Blocks(Numeric, Block),
}

/// What the bits of a channel stand for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Numeric {
    Unorm,
    Snorm,
    /// Alpha is `Unorm`.
    Srgb,
    Uint,
    Sint,
    /// One of fewer than 16 bits is a half without its sign and its lowest bits.
    Float,
}

#[derive(Clone, Copy)]
pub(super) enum Block {
    Bc1,
    Bc2,
    Bc3,
    Bc4,
    Bc5,
    Bc6h { is_signed: bool },
    Bc7,
}

const ALPHA: usize = 3;

impl Encoding {
    pub(super) const fn bytes(self) -> u32 {
        match self {
            // Fields of 10 or 11 bits are packed in a dword, and 24 bits are padded to one.
            Self::Channels(_, [10 | 11 | 24, ..]) => 4,
            Self::Channels(_, widths) => widths[0] / 8 * widths.len() as u32,
            Self::Bgra8(_) | Self::SharedExponent => 4,
            Self::Blocks(_, Block::Bc1 | Block::Bc4) => 8,
            Self::Blocks(..) => 16,
        }
    }

    pub(super) fn channels(self) -> usize {
        match self {
            Self::Channels(_, widths) => widths.len(),
            Self::Blocks(_, Block::Bc4) => 1,
            Self::Blocks(_, Block::Bc5) => 2,
            Self::SharedExponent | Self::Blocks(_, Block::Bc6h { .. }) => 3,
            Self::Bgra8(_) | Self::Blocks(..) => 4,
        }
    }

    pub(super) fn numeric(self) -> Numeric {
        match self {
            Self::Channels(numeric, _) | Self::Bgra8(numeric) | Self::Blocks(numeric, _) => numeric,
            Self::SharedExponent => Numeric::Float,
        }
    }

    #[inline]
    pub(super) fn decode(self, bytes: [u8; 16], position: [u32; 2]) -> Texel {
        let mut bits = u128::from_le_bytes(bytes);
        let mut take = |width: u32| {
            let field = bits as u32 & ones(width);
            bits >>= width;
            field
        };
        let is_integer = matches!(self.numeric(), Numeric::Uint | Numeric::Sint);
        let mut texel = [0, 0, 0, if is_integer { 1 } else { 1f32.to_bits() }];
        match self {
            Self::Channels(numeric, widths) => {
                for (channel, &width) in widths.iter().enumerate() {
                    texel[channel] = numeric.of(channel).decode(take(width), width);
                }
            }
            Self::Bgra8(numeric) => {
                texel = Self::Channels(numeric, &[8; 4]).decode(bytes, position);
                texel.swap(0, 2);
            }
            Self::SharedExponent => {
                let mantissas = [9; 3].map(&mut take);
                // The bias is 15, and the mantissas are fractions of 9 bits.
                let scale = 2f32.powi(take(5) as i32 - 15 - 9);
                texel[..3].copy_from_slice(&mantissas.map(|it| (it as f32 * scale).to_bits()));
            }
            Self::Blocks(numeric, block) => {
                let [x, y] = position.map(|at| at % Block::SIDE);
                let index = (y * Block::SIDE + x) as usize;
                block.decode(numeric, &bytes, index, &mut texel[..self.channels()]);
            }
        }
        texel
    }

    #[inline]
    pub(super) fn encode(self, texel: Texel) -> [u8; 16] {
        match (self, texel) {
            (Self::Channels(numeric, widths), _) => {
                let fields = widths.iter().enumerate().rev();
                let append = |bits: u128, (channel, &width): (usize, &u32)| {
                    let field = numeric.of(channel).encode(texel[channel], width);
                    bits << width | u128::from(field & ones(width))
                };
                fields.fold(0, append).to_le_bytes()
            }
            (Self::Bgra8(numeric), [r, g, b, a]) => {
                Self::Channels(numeric, &[8; 4]).encode([b, g, r, a])
            }
            _ => panic!("nothing writes texels of a compressed format"),
        }
    }
}

fn ones(width: u32) -> u32 {
    u32::MAX >> (32 - width)
}

impl Numeric {
    fn of(self, channel: usize) -> Self {
        if self == Self::Srgb && channel == ALPHA { Self::Unorm } else { self }
    }

    #[inline]
    fn decode(self, field: u32, width: u32) -> u32 {
        let signed = (field << (32 - width)) as i32 >> (32 - width);
        let unit = || field as f32 / ones(width) as f32;
        let real = match (self, width) {
            (Self::Uint, _) | (Self::Float, 32) => return field,
            (Self::Sint, _) => return signed as u32,
            (Self::Unorm, _) => unit(),
            (Self::Snorm, _) => (signed as f32 / ones(width - 1) as f32).max(-1.0),
            (Self::Srgb, _) if unit() <= 0.04045 => unit() / 12.92,
            (Self::Srgb, _) => ((f64::from(unit()) + 0.055) / 1.055).powf(2.4) as f32,
            (Self::Float, _) => {
                f16::from_bits((field << 15_u32.saturating_sub(width)) as u16).to_f32()
            }
        };
        real.to_bits()
    }

    /// The result may have garbage above `width`.
    #[inline]
    fn encode(self, bits: u32, width: u32) -> u32 {
        let (real, most_positive) = (f32::from_bits(bits), ones(width - 1) as i32);
        let unit = |real: f32| (real.clamp(0.0, 1.0) * ones(width) as f32).round_ties_even() as u32;
        match (self, width) {
            (Self::Uint, _) => bits.min(ones(width)),
            (Self::Sint, _) => (bits as i32).clamp(!most_positive, most_positive) as u32,
            (Self::Unorm, _) => unit(real),
            (Self::Snorm, _) => {
                (real.clamp(-1.0, 1.0) * most_positive as f32).round_ties_even() as i32 as u32
            }
            (Self::Srgb, _) if real <= 0.003_130_8 => unit(real * 12.92),
            (Self::Srgb, _) => unit(1.055 * real.powf(1.0 / 2.4) - 0.055),
            (Self::Float, 32) => bits,
            (Self::Float, 16) => f16::from_f32(real).to_bits().into(),
            (Self::Float, _) => {
                let half = match real {
                    _ if real.is_nan() => f16::NAN,
                    f32::INFINITY => f16::INFINITY,
                    _ => f16::from_f32(real.clamp(0.0, f16::MAX.to_f32())),
                };
                u32::from(half.to_bits()) >> (15 - width)
            }
        }
    }
}

impl Block {
    pub(super) const SIDE: u32 = 4;
    const TEXELS: usize = (Self::SIDE * Self::SIDE) as usize;

    /// Fills in the channels of the block's texel number `index`.
    fn decode(self, numeric: Numeric, block: &[u8], index: usize, channels: &mut [u32]) {
        let (mut bytes, mut reals) = ([0; 4 * Self::TEXELS], [0.0; 3 * Self::TEXELS]);
        let (pitch, is_snorm) = (Self::SIDE as usize * channels.len(), numeric == Numeric::Snorm);
        match self {
            Self::Bc1 => bcdec_rs::bc1(block, &mut bytes, pitch),
            Self::Bc2 => bcdec_rs::bc2(block, &mut bytes, pitch),
            Self::Bc3 => bcdec_rs::bc3(block, &mut bytes, pitch),
            Self::Bc4 => bcdec_rs::bc4_float(block, &mut reals, pitch, is_snorm),
            Self::Bc5 => bcdec_rs::bc5_float(block, &mut reals, pitch, is_snorm),
            Self::Bc6h { is_signed } => bcdec_rs::bc6h_float(block, &mut reals, pitch, is_signed),
            Self::Bc7 => bcdec_rs::bc7(block, &mut bytes, pitch),
        }
        let first = index * channels.len();
        for (channel, bits) in channels.iter_mut().enumerate() {
            *bits = match self {
                Self::Bc4 | Self::Bc5 | Self::Bc6h { .. } => reals[first + channel].to_bits(),
                _ => numeric.of(channel).decode(bytes[first + channel].into(), 8),
            };
        }
    }
}
