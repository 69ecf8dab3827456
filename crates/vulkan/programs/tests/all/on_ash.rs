#![allow(unsafe_op_in_unsafe_fn)]

use ash::vk::{self, PipelineCreateFlags as Flags, ShaderStageFlags as Stages};
use xelift_vulkan_programs::Gpu;

const RAYGEN: &str = "layout(location = 0) rayPayloadEXT uint seen;
    void main() {
        vec3 origin = vec3(float(gl_LaunchIDEXT.x) + 0.25, 0.25, -1);
        traceRayEXT(accelerationStructureEXT(scene), 0, 0xFF, 0, 0, 0, origin, 0, vec3(0, 0, 1), 9, 0);
        out_.words[gl_LaunchIDEXT.x] = seen;
    }";
const MISS: &str = "layout(location = 0) rayPayloadInEXT uint seen; void main() { seen = 1; }";
const HIT: &str = "layout(location = 0) rayPayloadInEXT uint seen;
    layout(shaderRecordEXT) buffer Record { uint base; };
    void main() { seen = base + gl_InstanceCustomIndexEXT + gl_InstanceID; }";

/// A triangle that an instance moves to x = 2. Before that come an inactive instance and an empty one.
unsafe fn scene(gpu: &Gpu) -> u64 {
    let at = |device_address| vk::DeviceOrHostAddressConstKHR { device_address };
    let vertices = gpu.buffer(&[[0_f32, 0.0], [1.0, 0.0], [0.0, 1.0]]);
    let triangles = vk::AccelerationStructureGeometryTrianglesDataKHR::default()
        .vertex_format(vk::Format::R32G32_SFLOAT);
    let triangles = triangles
        .vertex_data(at(vertices.address))
        .vertex_stride(8)
        .max_vertex(2)
        .index_type(vk::IndexType::NONE_KHR);
    let geometry = vk::AccelerationStructureGeometryKHR::default();
    let [empty, mesh] = [0, 1].map(|count| {
        let geometry = geometry.geometry(vk::AccelerationStructureGeometryDataKHR { triangles });
        gpu.build(vk::AccelerationStructureTypeKHR::BOTTOM_LEVEL, geometry, count)
    });
    let instance =
        gpu.buffer(&[0, empty, mesh].map(|device_handle| vk::AccelerationStructureInstanceKHR {
            transform: vk::TransformMatrixKHR {
                matrix: [1., 0., 0., 2., 0., 1., 0., 0., 0., 0., 1., 0.],
            },
            instance_custom_index_and_mask: vk::Packed24_8::new(5, 0xFF),
            instance_shader_binding_table_record_offset_and_flags: vk::Packed24_8::new(3, 0),
            acceleration_structure_reference: vk::AccelerationStructureReferenceKHR {
                device_handle,
            },
        }));
    let instances =
        vk::AccelerationStructureGeometryInstancesDataKHR::default().data(at(instance.address));
    let geometry = geometry
        .geometry_type(vk::GeometryTypeKHR::INSTANCES)
        .geometry(vk::AccelerationStructureGeometryDataKHR { instances });
    gpu.build(vk::AccelerationStructureTypeKHR::TOP_LEVEL, geometry, 3)
}

unsafe fn pipeline(
    gpu: &Gpu,
    cache: vk::PipelineCache,
    info: vk::RayTracingPipelineCreateInfoKHR,
) -> Result<vk::Pipeline, vk::Result> {
    let info = info.layout(gpu.layout).max_pipeline_ray_recursion_depth(1);
    let created = gpu.rays.create_ray_tracing_pipelines(Default::default(), cache, &[info], None);
    created.map(|it| it[0]).map_err(|(_, code)| code)
}

#[test]
fn a_stored_library_is_linked_and_traced_between_the_commands_of_the_driver() {
    unsafe {
        let gpu = Gpu::new(Default::default()).unwrap();
        let (device, none) = (&gpu.device, vk::SHADER_UNUSED_KHR);
        let group = vk::RayTracingShaderGroupCreateInfoKHR::default();
        let group = group
            .general_shader(none)
            .closest_hit_shader(none)
            .any_hit_shader(none)
            .intersection_shader(none);
        let stages = [
            gpu.stage(Stages::CLOSEST_HIT_KHR, "rchit", HIT),
            gpu.stage(Stages::MISS_KHR, "rmiss", MISS),
        ];
        let groups =
            [group.ty(vk::RayTracingShaderGroupTypeKHR::TRIANGLES_HIT_GROUP).closest_hit_shader(0)];
        let material =
            vk::RayTracingPipelineCreateInfoKHR::default().stages(&stages).groups(&groups);
        let cached_only =
            material.flags(Flags::LIBRARY_KHR | Flags::FAIL_ON_PIPELINE_COMPILE_REQUIRED);
        let cache = device.create_pipeline_cache(&Default::default(), None).unwrap();
        assert_eq!(pipeline(&gpu, cache, cached_only), Err(vk::Result::PIPELINE_COMPILE_REQUIRED));
        pipeline(&gpu, cache, material.flags(Flags::LIBRARY_KHR)).unwrap();
        let data = device.get_pipeline_cache_data(cache).unwrap();
        let reopened = device.create_pipeline_cache(
            &vk::PipelineCacheCreateInfo::default().initial_data(&data),
            None,
        );
        let libraries = [pipeline(&gpu, reopened.unwrap(), cached_only).unwrap()];

        // The library's shaders are numbered after the pipeline's own. Only here does its miss shader get a group.
        let stages = [gpu.stage(Stages::RAYGEN_KHR, "rgen", RAYGEN)];
        let groups = [group.general_shader(0), group.general_shader(2)];
        let linking = vk::PipelineLibraryCreateInfoKHR::default().libraries(&libraries);
        let info = vk::RayTracingPipelineCreateInfoKHR::default().stages(&stages).groups(&groups);
        let linked = pipeline(&gpu, cache, info.library_info(&linking)).unwrap();
        let mut records = gpu.rays.get_ray_tracing_shader_group_handles(linked, 0, 3, 96).unwrap();
        assert_eq!(
            records[64..],
            gpu.rays.get_ray_tracing_shader_group_handles(libraries[0], 0, 1, 32).unwrap()
        );
        records.extend([100_u32, 0, 0, 0].map(u32::to_le_bytes).as_flattened());
        let records = gpu.buffer(&records).address;
        let [raygen, miss, hit] =
            [(0, 32), (32, 32), (64, 48)].map(|(offset, size)| vk::StridedDeviceAddressRegionKHR {
                device_address: records + offset,
                stride: size,
                size,
            });
        // The one hit record serves the instance's offset too.
        let hit = hit.stride(0);

        // The driver fills the size, a shader widens it, rays are traced, and the driver copies the result.
        let [size, seen, copy] = [(); 3].map(|()| gpu.buffer(&[0_u32; 5]));
        let scene = scene(&gpu);
        device.cmd_fill_buffer(gpu.commands, size.handle, 0, 12, 1);
        gpu.barrier();
        gpu.compute(size, "void main() { out_.words[0] += 3; }");
        device.cmd_bind_pipeline(gpu.commands, vk::PipelineBindPoint::RAY_TRACING_KHR, linked);
        gpu.push(seen, scene);
        (gpu.rays.fp().cmd_trace_rays_indirect_khr)(
            gpu.commands,
            &raygen,
            &miss,
            &hit,
            &Default::default(),
            size.address,
        );
        gpu.barrier();
        device.cmd_copy_buffer(
            gpu.commands,
            seen.handle,
            copy.handle,
            &[vk::BufferCopy::default().size(20)],
        );
        gpu.run().unwrap();
        assert_eq!(*copy.words.cast::<[u32; 5]>(), [1, 1, 107, 1, 0]);
    }
}

#[test]
fn a_store_just_past_a_buffer_loses_the_device() {
    unsafe {
        for (index, outcome) in [(3, Ok(())), (4, Err(vk::Result::ERROR_DEVICE_LOST))] {
            let gpu = Gpu::new(Default::default()).unwrap();
            gpu.compute(
                gpu.buffer(&[0_u32; 4]),
                &format!("void main() {{ out_.words[{index}] = 1; }}"),
            );
            assert_eq!(gpu.run(), outcome);
        }
    }
}

#[test]
fn a_feature_that_only_the_driver_has_is_refused() {
    let features = vk::PhysicalDeviceFeatures::default().shader_storage_image_multisample(true);
    assert_eq!(unsafe { Gpu::new(features) }.err(), Some(vk::Result::ERROR_FEATURE_NOT_PRESENT));
}
