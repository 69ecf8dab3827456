//! Where the texels of a view lie in Lavapipe's memory, and how the device wants them.

use ash::vk::{self, ComponentSwizzle as Swizzle, ImageViewType as ViewType};
use xelift::device::{Format, ImageKind};
use xelift::runtime::ImageDescription;

use crate::error::{Error, Result};
use crate::formats;
use crate::objects::{Objects, find};

pub struct Image {
    pub ty: vk::ImageType,
    pub format: vk::Format,
    pub extent: vk::Extent3D,
    pub layers: u32,
    /// The layout of the first layer of each level, or why the layer cannot read the image.
    pub levels: Result<Vec<vk::SubresourceLayout>>,
    pub backing: Option<(vk::DeviceMemory, u64)>,
}

#[derive(Clone, Copy)]
pub struct View {
    pub image: vk::Image,
    pub ty: ViewType,
    pub format: vk::Format,
    pub components: vk::ComponentMapping,
    pub range: vk::ImageSubresourceRange,
}

/// Rows of texels in host memory, as their addresses and sizes, in the order that the device packs them.
pub type Rows = Vec<(u64, usize)>;

pub struct Texels {
    pub description: ImageDescription,
    pub rows: Rows,
    /// Unless each channel stays in its place.
    pub swizzle: Option<[Swizzle; 4]>,
}

impl View {
    pub fn texels(&self, objects: &Objects) -> Result<Texels> {
        let image = find(&objects.images, self.image)?;
        let layouts = image.levels.as_ref().map_err(Error::clone)?;
        let (_, address) = image.backing.ok_or_else(|| Error::new("an image has no memory"))?;
        let format = formats::format(self.format)?;
        if self.range.aspect_mask == vk::ImageAspectFlags::STENCIL && format != Format::R8Uint {
            return Err(Error::unsupported("the stencil of a depth image in a launch"));
        }
        let layouts = &layouts[self.range.base_mip_level as usize..];
        let levels = self.range.level_count.min(layouts.len() as u32);
        // A view without compression of a compressed image has a texel for each block.
        let block =
            formats::format(image.format).map_or(1, Format::block_side) / format.block_side();
        let size_of = |level: u32| {
            let vk::Extent3D { width, height, depth } = image.extent;
            let [width, height, depth] =
                [width, height, depth].map(|it| (it >> (self.range.base_mip_level + level)).max(1));
            [width.div_ceil(block), height.div_ceil(block), depth]
        };
        let ([width, height, depth], first_layer) = (size_of(0), self.range.base_array_layer);
        let is_volume = image.ty == vk::ImageType::TYPE_3D;
        let layers =
            self.range.layer_count.min(if is_volume { depth } else { image.layers } - first_layer);
        let (kind, size) = match self.ty {
            ViewType::TYPE_1D | ViewType::TYPE_1D_ARRAY => (ImageKind::Lines, [width, layers, 1]),
            ViewType::TYPE_2D => (ImageKind::Plane, [width, height, 1]),
            ViewType::TYPE_2D_ARRAY => (ImageKind::Layers, [width, height, layers]),
            ViewType::CUBE => (ImageKind::Cube, [width, height, layers]),
            ViewType::CUBE_ARRAY => (ImageKind::Cubes, [width, height, layers]),
            _ => (ImageKind::Volume, [width, height, depth]),
        };
        let mut rows = Rows::new();
        for (level, layout) in (0..levels).zip(layouts) {
            let [width, height, depth] = size_of(level);
            let [columns, lines] = [width, height].map(|it| it.div_ceil(format.block_side()));
            let pitch = if is_volume { layout.depth_pitch } else { layout.array_pitch };
            let slices = if kind == ImageKind::Volume { depth } else { layers };
            for slice in first_layer..first_layer + slices {
                let start = address + layout.offset + u64::from(slice) * pitch;
                let bytes = (columns * format.bytes()) as usize;
                rows.extend(
                    (0..lines).map(|line| (start + u64::from(line) * layout.row_pitch, bytes)),
                );
            }
        }
        let description = ImageDescription::new(format, kind, size).with_levels(levels);
        Ok(Texels { description, rows, swizzle: self.swizzle() })
    }

    fn swizzle(&self) -> Option<[Swizzle; 4]> {
        let unchanged = [Swizzle::R, Swizzle::G, Swizzle::B, Swizzle::A];
        let vk::ComponentMapping { r, g, b, a } = self.components;
        // The device's BC1 always has alpha.
        let lacks_alpha =
            matches!(self.format, vk::Format::BC1_RGB_UNORM_BLOCK | vk::Format::BC1_RGB_SRGB_BLOCK);
        let swizzle = std::array::from_fn(|index| match [r, g, b, a][index] {
            Swizzle::IDENTITY => unchanged[index],
            other => other,
        });
        let swizzle =
            swizzle.map(|it| if it == Swizzle::A && lacks_alpha { Swizzle::ONE } else { it });
        (swizzle != unchanged).then_some(swizzle)
    }
}

/// The same texels with their channels rearranged, 32 bits each. Only a sampled image can be swizzled.
pub fn swizzled(
    description: ImageDescription,
    swizzle: [Swizzle; 4],
    bytes: &[u8],
) -> (ImageDescription, Vec<u8>) {
    let ImageDescription { format, kind, size, levels, .. } = description;
    let image = xelift::device::Image { address: 0, format, kind, size, levels };
    let (wide, one) = match format {
        _ if format.is_signed_integer() => (Format::Rgba32Sint, 1),
        _ if format.is_integer() => (Format::Rgba32Uint, 1),
        _ => (Format::Rgba32Float, 1_f32.to_bits()),
    };
    let mut out = Vec::new();
    for level in 0..levels {
        let [width, height, depth] = image.level_size(level);
        for (z, y) in (0..depth).flat_map(|z| (0..height).map(move |y| (z, y))) {
            for x in 0..width {
                let start = image.texel_address([x, y, z], level).expect("it is inside") as usize;
                let block = std::array::from_fn(|it| bytes.get(start + it).copied().unwrap_or(0));
                let texel = format.unpack_at(block, [x, y]);
                let channels = swizzle.map(|it| match it {
                    Swizzle::ZERO => 0,
                    Swizzle::ONE => one,
                    _ => texel[(it.as_raw() - Swizzle::R.as_raw()) as usize],
                });
                out.extend(channels.map(u32::to_le_bytes).as_flattened());
            }
        }
    }
    (ImageDescription::new(wide, kind, size).with_levels(levels), out)
}
