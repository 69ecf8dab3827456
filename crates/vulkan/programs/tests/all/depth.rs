//! Images of both depth and stencil, whose layout the layer cannot ask for directly.

use ash::vk::{self, ImageAspectFlags as Aspect, ImageLayout as Layout, ImageUsageFlags as Usage};
use xelift_vulkan_programs::{Gpu, layout_change};

const SHADER: &str = "#extension GL_EXT_samplerless_texture_functions : require
    layout(binding = 0) uniform texture2D depths;
    void main() {
        out_.words[0] = uint(round(100 * texelFetch(depths, ivec2(39, 5), 0).r));
        out_.words[1] = uint(round(100 * texelFetch(depths, ivec2(19, 2), 1).r));
    }";

#[test]
fn a_launch_reads_24_bits_of_depth_beside_a_stencil_and_refuses_32() {
    for (format, outcome) in [
        (vk::Format::D24_UNORM_S8_UINT, Ok([25, 75])),
        (vk::Format::D32_SFLOAT_S8_UINT, Err(vk::Result::ERROR_DEVICE_LOST)),
    ] {
        unsafe {
            let gpu = Gpu::new(Default::default()).unwrap();
            let info = vk::ImageCreateInfo::default()
                .image_type(vk::ImageType::TYPE_2D)
                .format(format)
                .extent(vk::Extent3D { width: 40, height: 6, depth: 1 })
                .mip_levels(2)
                .array_layers(1)
                .samples(vk::SampleCountFlags::TYPE_1)
                .usage(Usage::SAMPLED | Usage::TRANSFER_DST | Usage::DEPTH_STENCIL_ATTACHMENT);
            let image = gpu.image(&info);
            let change = layout_change(image, Layout::UNDEFINED, Layout::GENERAL);
            let first = change.subresource_range.aspect_mask(Aspect::DEPTH | Aspect::STENCIL);
            gpu.image_barrier(change.subresource_range(first.level_count(2)));
            for (level, depth) in [(0, 0.25), (1, 0.75)] {
                let value = vk::ClearDepthStencilValue { depth, stencil: 0xFF };
                let ranges = [first.base_mip_level(level)];
                gpu.device.cmd_clear_depth_stencil_image(
                    gpu.commands,
                    image,
                    Layout::GENERAL,
                    &value,
                    &ranges,
                );
            }
            gpu.barrier();

            let (depths, seen) = (first.aspect_mask(Aspect::DEPTH), gpu.buffer(&[0_u32; 2]));
            let view = vk::ImageViewCreateInfo::default().image(image).format(format);
            let view = view.subresource_range(depths.level_count(2));
            gpu.bind_for_image(SHADER, vk::DescriptorType::SAMPLED_IMAGE, view);
            gpu.push(seen, 0);
            gpu.device.cmd_dispatch(gpu.commands, 1, 1, 1);
            assert_eq!(gpu.run().map(|()| *seen.words.cast::<[u32; 2]>()), outcome);
        }
    }
}
