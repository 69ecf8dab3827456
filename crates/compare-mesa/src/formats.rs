//! The numbers of formats.

use xelift::sim::Format::{self, *};

/// Each with its `VkFormat`, and its number in a surface state.
const FORMATS: &[(Format, u32, u32)] = &[
    (Rgba8Unorm, 37, 199),
    (Rgba8Srgb, 43, 200),
    (Rgba8Snorm, 38, 201),
    (Rgba8Uint, 41, 203),
    (Rgba8Sint, 42, 202),
    (Bgra8Unorm, 44, 192),
    (Bgra8Srgb, 50, 193),
    (R8Unorm, 9, 320),
    (R8Snorm, 10, 321),
    (R8Uint, 13, 323),
    (R8Sint, 14, 322),
    (Rg8Unorm, 16, 262),
    (Rg8Snorm, 17, 263),
    (Rg8Uint, 20, 265),
    (Rg8Sint, 21, 264),
    (R16Unorm, 70, 266),
    (R16Snorm, 71, 267),
    (R16Uint, 74, 269),
    (R16Sint, 75, 268),
    (R16Float, 76, 270),
    (Rg16Unorm, 77, 204),
    (Rg16Snorm, 78, 205),
    (Rg16Uint, 81, 207),
    (Rg16Sint, 82, 206),
    (Rg16Float, 83, 208),
    (Rgba16Unorm, 91, 128),
    (Rgba16Snorm, 92, 129),
    (Rgba16Uint, 95, 131),
    (Rgba16Sint, 96, 130),
    (Rgba16Float, 97, 132),
    (R32Uint, 98, 215),
    (R32Sint, 99, 214),
    (R32Float, 100, 216),
    (Rg32Uint, 101, 135),
    (Rg32Sint, 102, 134),
    (Rg32Float, 103, 133),
    (Rgba32Uint, 107, 2),
    (Rgba32Sint, 108, 1),
    (Rgba32Float, 109, 0),
    (Rgb10A2Unorm, 64, 194),
    (Rgb10A2Uint, 68, 196),
    (R11G11B10Float, 122, 211),
    (Rgb9E5Float, 123, 237),
    (R64Uint, 110, 161),
    (R64Sint, 111, 161),
    (D16Unorm, 124, 266),
    (D24Unorm, 125, 217),
    (D32Float, 126, 216),
    (Bc1Unorm, 133, 390),
    (Bc1Srgb, 134, 395),
    (Bc2Unorm, 135, 391),
    (Bc2Srgb, 136, 396),
    (Bc3Unorm, 137, 392),
    (Bc3Srgb, 138, 397),
    (Bc4Unorm, 139, 393),
    (Bc4Snorm, 140, 409),
    (Bc5Unorm, 141, 394),
    (Bc5Snorm, 142, 410),
    (Bc6hUfloat, 143, 420),
    (Bc6hSfloat, 144, 417),
    (Bc7Unorm, 145, 418),
    (Bc7Srgb, 146, 419),
];

pub fn vulkan_number(format: Format) -> Option<u32> {
    FORMATS.iter().find(|row| row.0 == format).map(|row| row.1)
}

pub fn from_surface_state(number: u32) -> Option<Format> {
    FORMATS.iter().find(|row| row.2 == number).map(|row| row.0)
}
