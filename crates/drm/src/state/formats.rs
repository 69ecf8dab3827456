//! The numbers of formats in a surface state.

use xelift_device::Format::{self, *};

/// Formats that the hardware does not tell apart share a number. The first of them stands for it.
#[rustfmt::skip]
const FORMATS: &[(Format, u32)] = &[
    (Rgba8Unorm, 199), (Rgba8Srgb, 200), (Rgba8Snorm, 201), (Rgba8Uint, 203), (Rgba8Sint, 202),
    (Bgra8Unorm, 192), (Bgra8Srgb, 193), (R8Unorm, 320), (R8Snorm, 321), (R8Uint, 323),
    (R8Sint, 322), (Rg8Unorm, 262), (Rg8Snorm, 263), (Rg8Uint, 265), (Rg8Sint, 264),
    (R16Unorm, 266), (R16Snorm, 267), (R16Uint, 269), (R16Sint, 268), (R16Float, 270),
    (Rg16Unorm, 204), (Rg16Snorm, 205), (Rg16Uint, 207), (Rg16Sint, 206), (Rg16Float, 208),
    (Rgba16Unorm, 128), (Rgba16Snorm, 129), (Rgba16Uint, 131), (Rgba16Sint, 130),
    (Rgba16Float, 132), (R32Uint, 215), (R32Sint, 214), (R32Float, 216), (Rg32Uint, 135),
    (Rg32Sint, 134), (Rg32Float, 133), (Rgba32Uint, 2), (Rgba32Sint, 1), (Rgba32Float, 0),
    (Rgb10A2Unorm, 194), (Rgb10A2Uint, 196), (R11G11B10Float, 211), (Rgb9E5Float, 237),
    (R64Uint, 135), (R64Sint, 135), (D16Unorm, 266), (D24Unorm, 217), (D32Float, 216),
    (Bc1Unorm, 390), (Bc1Srgb, 395), (Bc2Unorm, 391), (Bc2Srgb, 396), (Bc3Unorm, 392),
    (Bc3Srgb, 397), (Bc4Unorm, 393), (Bc4Snorm, 409), (Bc5Unorm, 394), (Bc5Snorm, 410),
    (Bc6hUfloat, 420), (Bc6hSfloat, 417), (Bc7Unorm, 418), (Bc7Srgb, 419),
];

pub fn format_number(format: Format) -> Option<u32> {
    FORMATS.iter().find(|row| row.0 == format).map(|row| row.1)
}

pub fn numbered_format(number: u32) -> Option<Format> {
    FORMATS.iter().find(|row| row.1 == number).map(|row| row.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_format_has_the_number_of_one_with_its_size() {
        for &format in Format::ALL {
            let found = format_number(format).and_then(numbered_format);
            assert_eq!(found.map(Format::bytes), Some(format.bytes()), "{format:?}");
        }
    }
}
