//! A program on `ash` with every kind of descriptor, and samplers that use all that they have.

#![allow(unsafe_op_in_unsafe_fn)]

use ash::vk::{self, DescriptorType as Type, ImageUsageFlags as Usage};
use xelift_vulkan_programs::Gpu;

const SHADER: &str = "#extension GL_EXT_buffer_reference_uvec2 : require
    layout(constant_id = 3) const uint HOLE = 0;
    layout(buffer_reference) buffer Link { Words next; };
    layout(binding = 0) uniform sampler2DArray textures[4];
    layout(binding = 1) uniform texture2D first_layer;
    layout(binding = 2) uniform sampler samplers[3];
    layout(binding = 3, r32f) uniform image2D stored;
    layout(binding = 4) uniform usamplerBuffer texels;
    layout(binding = 5) uniform Part { uint number; };
    layout(binding = 6) buffer Results { float results[]; };
    void main() {
        vec3 place = vec3(0.25, 0.25, 1);
        results[0] = textureLod(textures[HOLE - 1], place, 0).r;
        results[1] = textureLod(textures[HOLE + 1], place, 9).r;
        results[2] = textureLod(sampler2D(first_layer, samplers[0]), vec2(2.5, 1.5), 0).r;
        results[3] = textureLod(sampler2D(first_layer, samplers[1]), place.xy, 0).r;
        results[4] = textureLod(sampler2D(first_layer, samplers[1]), place.xy, 0.25).r;
        results[5] = textureGrad(sampler2D(first_layer, samplers[2]), vec2(0.125, 0.25), vec2(0.5, 0), vec2(0, 0.5)).r;
        Words next = Link(scene).next;
        uint linked = next.words[1];
        results[6] = texelFetch(texels, 1).r + number + linked;
        imageStore(stored, ivec2(3, 0), imageLoad(stored, ivec2(0, 0)) + 0.5);
        out_.words[0] = 7;
    }";

/// 4 × 2 texels in two layers and two levels, which count up from 10.
unsafe fn image(gpu: &Gpu) -> vk::Image {
    let (device, extent) = (&gpu.device, |level: u32| vk::Extent3D {
        width: 4 >> level,
        height: 2 >> level,
        depth: 1,
    });
    let info = vk::ImageCreateInfo::default()
        .image_type(vk::ImageType::TYPE_2D)
        .format(vk::Format::R32_SFLOAT)
        .extent(extent(0))
        .mip_levels(2)
        .array_layers(2)
        .samples(vk::SampleCountFlags::TYPE_1)
        .usage(Usage::SAMPLED | Usage::STORAGE | Usage::TRANSFER_DST);
    let image = gpu.image(&info);

    let (layout, stages) = (vk::ImageLayout::GENERAL, vk::PipelineStageFlags::ALL_COMMANDS);
    let barrier = vk::ImageMemoryBarrier::default()
        .image(image)
        .new_layout(layout)
        .dst_access_mask(vk::AccessFlags::MEMORY_WRITE)
        .subresource_range(range(2, 2));
    let none = Default::default();
    device.cmd_pipeline_barrier(gpu.commands, stages, stages, none, &[], &[], &[barrier]);
    let texels = gpu.buffer(&Vec::from_iter((10..30_u8).map(f32::from)));
    let copies = [0, 1].map(|level| {
        let layers = vk::ImageSubresourceLayers::default().aspect_mask(vk::ImageAspectFlags::COLOR);
        vk::BufferImageCopy::default()
            .buffer_offset(64 * u64::from(level))
            .image_subresource(layers.mip_level(level).layer_count(2))
            .image_extent(extent(level))
    });
    device.cmd_copy_buffer_to_image(gpu.commands, texels.handle, image, layout, &copies);
    gpu.barrier();
    image
}

fn range(levels: u32, layers: u32) -> vk::ImageSubresourceRange {
    let range = vk::ImageSubresourceRange::default().aspect_mask(vk::ImageAspectFlags::COLOR);
    range.level_count(levels).layer_count(layers)
}

/// The layout and an empty set for [`SHADER`].
unsafe fn create_set(gpu: &Gpu) -> (vk::PipelineLayout, vk::DescriptorSet) {
    let device = &gpu.device;
    let sizes = [
        (Type::COMBINED_IMAGE_SAMPLER, 4),
        (Type::SAMPLED_IMAGE, 1),
        (Type::SAMPLER, 3),
        (Type::STORAGE_IMAGE, 1),
        (Type::UNIFORM_TEXEL_BUFFER, 1),
        (Type::UNIFORM_BUFFER, 1),
        (Type::STORAGE_BUFFER, 1),
    ]
    .map(|(ty, descriptor_count)| vk::DescriptorPoolSize { ty, descriptor_count });
    let bindings = Vec::from_iter((0..).zip(sizes).map(|(number, size)| {
        vk::DescriptorSetLayoutBinding::default()
            .binding(number)
            .descriptor_type(size.ty)
            .descriptor_count(size.descriptor_count)
            .stage_flags(vk::ShaderStageFlags::COMPUTE)
    }));
    let flags = sizes.map(|_| vk::DescriptorBindingFlags::PARTIALLY_BOUND);
    let mut flags = vk::DescriptorSetLayoutBindingFlagsCreateInfo::default().binding_flags(&flags);
    let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
    let sets = [device.create_descriptor_set_layout(&info.push_next(&mut flags), None).unwrap()];
    let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
    let pool = device.create_descriptor_pool(&info, None).unwrap();
    let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&sets);
    let set = device.allocate_descriptor_sets(&info).unwrap()[0];

    let pushed = [vk::PushConstantRange::default().stage_flags(vk::ShaderStageFlags::ALL).size(16)];
    let info = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&pushed);
    (device.create_pipeline_layout(&info.set_layouts(&sets), None).unwrap(), set)
}

unsafe fn write_images(gpu: &Gpu, set: vk::DescriptorSet) {
    use vk::{Filter, ImageViewType as View, SamplerMipmapMode};
    let (device, image) = (&gpu.device, image(gpu));
    let [all, first] = [(View::TYPE_2D_ARRAY, 2), (View::TYPE_2D, 1)].map(|(ty, count)| {
        let info = vk::ImageViewCreateInfo::default().image(image).format(vk::Format::R32_SFLOAT);
        let info = info.view_type(ty).subresource_range(range(count, count));
        device.create_image_view(&info, None).unwrap()
    });
    let plain = vk::SamplerCreateInfo::default();
    let blending = plain.mipmap_mode(SamplerMipmapMode::LINEAR).max_lod(vk::LOD_CLAMP_NONE);
    let edge = vk::SamplerAddressMode::CLAMP_TO_EDGE;
    let counting = plain.unnormalized_coordinates(true).address_mode_u(edge).address_mode_v(edge);
    let mixed = blending.min_filter(Filter::LINEAR);
    let anisotropic = mixed.mag_filter(Filter::LINEAR).anisotropy_enable(true).max_anisotropy(8.0);
    for (binding, element, ty, image_view, sampler) in [
        (0, 1, Type::COMBINED_IMAGE_SAMPLER, all, blending.mip_lod_bias(0.5)),
        (0, 3, Type::COMBINED_IMAGE_SAMPLER, all, blending.max_lod(0.25)),
        (1, 0, Type::SAMPLED_IMAGE, first, plain),
        (2, 0, Type::SAMPLER, first, counting),
        (2, 1, Type::SAMPLER, first, mixed),
        (2, 2, Type::SAMPLER, first, anisotropic),
        (3, 0, Type::STORAGE_IMAGE, first, plain),
    ] {
        let sampler = device.create_sampler(&sampler, None).unwrap();
        let image_layout = vk::ImageLayout::GENERAL;
        let info = [vk::DescriptorImageInfo { sampler, image_view, image_layout }];
        let write = write(set, binding, ty).dst_array_element(element);
        device.update_descriptor_sets(&[write.image_info(&info)], &[]);
    }
}

fn write(set: vk::DescriptorSet, binding: u32, ty: Type) -> vk::WriteDescriptorSet<'static> {
    vk::WriteDescriptorSet::default().dst_set(set).dst_binding(binding).descriptor_type(ty)
}

#[test]
fn each_kind_of_descriptor_gives_its_value() {
    unsafe {
        let gpu = Gpu::new(vk::PhysicalDeviceFeatures::default().sampler_anisotropy(true)).unwrap();
        let (device, (layout, set)) = (&gpu.device, create_set(&gpu));
        write_images(&gpu, set);
        let (numbers, out) = (gpu.buffer(&Vec::from_iter(0..64_u32)), gpu.buffer(&[0_u32]));
        let info = vk::BufferViewCreateInfo::default().buffer(numbers.handle).offset(16).range(8);
        let view = [device.create_buffer_view(&info.format(vk::Format::R32_UINT), None).unwrap()];
        let [uniform, results] = [(64, 4), (128, 28)].map(|(offset, range)| {
            [vk::DescriptorBufferInfo { buffer: numbers.handle, offset, range }]
        });
        let writes = [
            write(set, 4, Type::UNIFORM_TEXEL_BUFFER).texel_buffer_view(&view),
            write(set, 5, Type::UNIFORM_BUFFER).buffer_info(&uniform),
            write(set, 6, Type::STORAGE_BUFFER).buffer_info(&results),
        ];
        device.update_descriptor_sets(&writes, &[]);
        let point = vk::PipelineBindPoint::COMPUTE;
        device.cmd_bind_descriptor_sets(gpu.commands, point, layout, 0, &[set], &[]);

        let entries = [vk::SpecializationMapEntry { constant_id: 3, offset: 0, size: 4 }];
        let constants = vk::SpecializationInfo::default().map_entries(&entries).data(&[2, 0, 0, 0]);
        let stage = gpu.stage(vk::ShaderStageFlags::COMPUTE, "comp", SHADER);
        let info = vk::ComputePipelineCreateInfo::default().layout(layout);
        let info = [info.stage(stage.specialization_info(&constants))];
        let pipeline = device.create_compute_pipelines(Default::default(), &info, None).unwrap();
        device.cmd_bind_pipeline(gpu.commands, point, pipeline[0]);
        gpu.push(out, gpu.buffer(&[gpu.buffer(&[0_u32, 1000]).address]).address);
        device.cmd_dispatch(gpu.commands, 1, 1, 1);
        gpu.run().unwrap();

        // The second layer has 19 in the first level, and 28 in the next.
        let expected = [23.5, 21.25, 16.0, 11.0, 10.5, 10.0 + 4.0 / 6.0, 5.0 + 16.0 + 1000.0];
        let found = *numbers.words.add(32).cast::<[f32; 7]>();
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4), "{found:?}");
        assert_eq!(*out.words, 7);
    }
}
