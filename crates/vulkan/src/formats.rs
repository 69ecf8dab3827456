//! Vulkan's formats and samplers in the device's terms.

use ash::vk;
use xelift::device::{Border, Compare, Filter, Format, Lod, Sampler, Wrap};

use crate::error::{Error, Result};

pub fn format(format: vk::Format) -> Result<Format> {
    macro_rules! table {
        ($($($vulkan:ident)|+ => $ours:ident),* $(,)?) => {
            match format {
                $($(vk::Format::$vulkan)|+ => Ok(Format::$ours),)*
                _ => Err(Error::unsupported(format_args!("the format {format:?}"))),
            }
        };
    }
    table! {
        R8_UNORM => R8Unorm, R8_SNORM => R8Snorm, R8_UINT | S8_UINT => R8Uint, R8_SINT => R8Sint,
        R8G8_UNORM => Rg8Unorm, R8G8_SNORM => Rg8Snorm, R8G8_UINT => Rg8Uint, R8G8_SINT => Rg8Sint,
        R8G8B8A8_UNORM | A8B8G8R8_UNORM_PACK32 => Rgba8Unorm,
        R8G8B8A8_SNORM | A8B8G8R8_SNORM_PACK32 => Rgba8Snorm,
        R8G8B8A8_UINT | A8B8G8R8_UINT_PACK32 => Rgba8Uint,
        R8G8B8A8_SINT | A8B8G8R8_SINT_PACK32 => Rgba8Sint,
        R8G8B8A8_SRGB | A8B8G8R8_SRGB_PACK32 => Rgba8Srgb,
        B8G8R8A8_UNORM => Bgra8Unorm, B8G8R8A8_SRGB => Bgra8Srgb,
        R16_UNORM => R16Unorm, R16_SNORM => R16Snorm, R16_UINT => R16Uint, R16_SINT => R16Sint,
        R16G16_UNORM => Rg16Unorm, R16G16_SNORM => Rg16Snorm,
        R16G16_UINT => Rg16Uint, R16G16_SINT => Rg16Sint,
        R16G16B16A16_UNORM => Rgba16Unorm, R16G16B16A16_SNORM => Rgba16Snorm,
        R16G16B16A16_UINT => Rgba16Uint, R16G16B16A16_SINT => Rgba16Sint,
        R16_SFLOAT => R16Float, R16G16_SFLOAT => Rg16Float, R16G16B16A16_SFLOAT => Rgba16Float,
        R32_UINT => R32Uint, R32G32_UINT => Rg32Uint, R32G32B32A32_UINT => Rgba32Uint,
        R32_SINT => R32Sint, R32G32_SINT => Rg32Sint, R32G32B32A32_SINT => Rgba32Sint,
        R32_SFLOAT => R32Float, R32G32_SFLOAT => Rg32Float, R32G32B32A32_SFLOAT => Rgba32Float,
        R64_UINT => R64Uint, R64_SINT => R64Sint,
        A2B10G10R10_UNORM_PACK32 => Rgb10A2Unorm, A2B10G10R10_UINT_PACK32 => Rgb10A2Uint,
        B10G11R11_UFLOAT_PACK32 => R11G11B10Float, E5B9G9R9_UFLOAT_PACK32 => Rgb9E5Float,
        D16_UNORM => D16Unorm, X8_D24_UNORM_PACK32 | D24_UNORM_S8_UINT => D24Unorm,
        D32_SFLOAT => D32Float,
        BC1_RGB_UNORM_BLOCK | BC1_RGBA_UNORM_BLOCK => Bc1Unorm,
        BC1_RGB_SRGB_BLOCK | BC1_RGBA_SRGB_BLOCK => Bc1Srgb,
        BC2_UNORM_BLOCK => Bc2Unorm, BC2_SRGB_BLOCK => Bc2Srgb,
        BC3_UNORM_BLOCK => Bc3Unorm, BC3_SRGB_BLOCK => Bc3Srgb,
        BC4_UNORM_BLOCK => Bc4Unorm, BC4_SNORM_BLOCK => Bc4Snorm,
        BC5_UNORM_BLOCK => Bc5Unorm, BC5_SNORM_BLOCK => Bc5Snorm,
        BC6H_UFLOAT_BLOCK => Bc6hUfloat, BC6H_SFLOAT_BLOCK => Bc6hSfloat,
        BC7_UNORM_BLOCK => Bc7Unorm, BC7_SRGB_BLOCK => Bc7Srgb,
    }
}

/// A format that decodes a vertex's position, and how many bytes of the vertex that takes.
pub fn vertex_format(vertex: vk::Format) -> Result<(Format, usize)> {
    Ok(match vertex {
        vk::Format::R8G8B8_UNORM => (Format::Rgba8Unorm, 3),
        vk::Format::R8G8B8_SNORM => (Format::Rgba8Snorm, 3),
        vk::Format::R16G16B16_UNORM => (Format::Rgba16Unorm, 6),
        vk::Format::R16G16B16_SNORM => (Format::Rgba16Snorm, 6),
        vk::Format::R16G16B16_SFLOAT => (Format::Rgba16Float, 6),
        vk::Format::R32G32B32_SFLOAT => (Format::Rgba32Float, 12),
        _ => format(vertex).map(|it| (it, it.bytes() as usize))?,
    })
}

pub fn sampler(info: &vk::SamplerCreateInfo) -> Result<Sampler> {
    use vk::{BorderColor as Color, SamplerAddressMode as Mode};
    let filter = |is_linear| if is_linear { Filter::Linear } else { Filter::Nearest };
    let wrap = [info.address_mode_u, info.address_mode_v, info.address_mode_w].map(|it| match it {
        Mode::REPEAT => Wrap::Repeat,
        Mode::MIRRORED_REPEAT => Wrap::MirroredRepeat,
        Mode::CLAMP_TO_EDGE => Wrap::ClampToEdge,
        Mode::CLAMP_TO_BORDER => Wrap::ClampToBorder,
        _ => Wrap::MirrorClampToEdge,
    });
    let (border, has_integer_border) = match info.border_color {
        Color::INT_TRANSPARENT_BLACK => (Border::TransparentBlack, true),
        Color::FLOAT_OPAQUE_BLACK => (Border::OpaqueBlack, false),
        Color::INT_OPAQUE_BLACK => (Border::OpaqueBlack, true),
        Color::FLOAT_OPAQUE_WHITE => (Border::OpaqueWhite, false),
        Color::INT_OPAQUE_WHITE => (Border::OpaqueWhite, true),
        Color::FLOAT_TRANSPARENT_BLACK => (Border::TransparentBlack, false),
        // Without a wrap mode that reads it, the colour need not be one.
        _ if !wrap.contains(&Wrap::ClampToBorder) => (Border::TransparentBlack, false),
        other => return Err(Error::unsupported(format_args!("the border colour {other:?}"))),
    };
    let compare = Compare::ALL.get(info.compare_op.as_raw() as usize).copied();
    Ok(Sampler {
        filter: filter(info.mag_filter == vk::Filter::LINEAR),
        min_filter: (info.min_filter != info.mag_filter)
            .then(|| filter(info.min_filter == vk::Filter::LINEAR)),
        level_filter: filter(info.mipmap_mode == vk::SamplerMipmapMode::LINEAR),
        wrap,
        border,
        has_integer_border,
        compare: compare.filter(|_| info.compare_enable != 0),
        lod_bias: Lod::new(info.mip_lod_bias),
        min_lod: Lod::new(info.min_lod),
        max_lod: Lod::new(info.max_lod),
        max_anisotropy: if info.anisotropy_enable != 0 { info.max_anisotropy as u8 } else { 1 },
        has_unnormalized_coordinates: info.unnormalized_coordinates != 0,
    })
}
