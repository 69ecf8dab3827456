use wgpu::util::DeviceExt;
use wgpu::{AccelerationStructureFlags, AccelerationStructureUpdateMode, BufferUsages};

const SHADER: &str = "enable wgpu_ray_query;
    @group(0) @binding(0) var scene: acceleration_structure;
    @group(0) @binding(1) var<storage, read_write> seen: array<u32>;

    @compute @workgroup_size(4)
    fn main(@builtin(local_invocation_index) index: u32) {
        var query: ray_query;
        let origin = vec3(f32(index) + 0.25, 0.25, -1.0);
        rayQueryInitialize(&query, scene, RayDesc(0u, 0xFFu, 0.0, 9.0, origin, vec3(0.0, 0.0, 1.0)));
        while rayQueryProceed(&query) {}
        let hit = rayQueryGetCommittedIntersection(&query);
        seen[index] = select(hit.instance_custom_data + u32(round(hit.t)), 1u, hit.kind == RAY_QUERY_INTERSECTION_NONE);
    }";

#[test]
fn ray_queries_find_two_instances() {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
    assert!(adapter.get_info().name.starts_with("xelift"));
    let description = wgpu::DeviceDescriptor {
        required_features: wgpu::Features::EXPERIMENTAL_RAY_QUERY,
        required_limits: wgpu::Limits::default()
            .using_minimum_supported_acceleration_structure_values(),
        experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
        ..Default::default()
    };
    let (device, queue) = pollster::block_on(adapter.request_device(&description)).unwrap();
    let buffer = |contents: &[u8], usage| {
        device.create_buffer_init(&wgpu::util::BufferInitDescriptor {
            label: None,
            contents,
            usage,
        })
    };

    let corners = [0_f32, 0., 0., 1., 0., 0., 0., 1., 0.].map(f32::to_le_bytes);
    let vertices = buffer(corners.as_flattened(), BufferUsages::BLAS_INPUT);
    let size = wgpu::BlasTriangleGeometrySizeDescriptor {
        vertex_format: wgpu::VertexFormat::Float32x3,
        vertex_count: 3,
        index_format: None,
        index_count: None,
        flags: wgpu::AccelerationStructureGeometryFlags::OPAQUE,
    };
    let (flags, update_mode) =
        (AccelerationStructureFlags::empty(), AccelerationStructureUpdateMode::Build);
    let sizes = wgpu::BlasGeometrySizeDescriptors::Triangles { descriptors: vec![size.clone()] };
    let blas =
        device.create_blas(&wgpu::CreateBlasDescriptor { label: None, flags, update_mode }, sizes);
    let mut tlas = device.create_tlas(&wgpu::CreateTlasDescriptor {
        label: None,
        max_instances: 2,
        flags,
        update_mode,
    });
    for (index, (x, z, data)) in [(1., 2., 100), (3., 4., 200)].into_iter().enumerate() {
        tlas[index] = Some(wgpu::TlasInstance::new(
            &blas,
            [1., 0., 0., x, 0., 1., 0., 0., 0., 0., 1., z],
            data,
            0xFF,
            0,
            wgpu::AccelerationStructureInstanceFlags::empty(),
        ));
    }

    let module = device.create_shader_module(wgpu::ShaderModuleDescriptor {
        label: None,
        source: wgpu::ShaderSource::Wgsl(SHADER.into()),
    });
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &module,
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let seen = buffer(&[0; 16], BufferUsages::STORAGE | BufferUsages::COPY_SRC);
    let copy = buffer(&[0; 16], BufferUsages::MAP_READ | BufferUsages::COPY_DST);
    let entries = [(0, tlas.as_binding()), (1, seen.as_entire_binding())]
        .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource });
    let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &pipeline.get_bind_group_layout(0),
        entries: &entries,
    });

    let mut encoder = device.create_command_encoder(&Default::default());
    let geometry = wgpu::BlasGeometries::TriangleGeometries(vec![wgpu::BlasTriangleGeometry {
        size: &size,
        vertex_buffer: &vertices,
        first_vertex: 0,
        vertex_stride: 12,
        index_buffer: None,
        first_index: None,
        transform_buffer: None,
        transform_buffer_offset: None,
    }]);
    encoder
        .build_acceleration_structures([&wgpu::BlasBuildEntry { blas: &blas, geometry }], [&tlas]);
    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(&pipeline);
    pass.set_bind_group(0, &group, &[]);
    pass.dispatch_workgroups(1, 1, 1);
    drop(pass);
    encoder.copy_buffer_to_buffer(&seen, 0, &copy, 0, 16);
    queue.submit([encoder.finish()]);
    copy.map_async(wgpu::MapMode::Read, .., Result::unwrap);
    device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    assert_eq!(
        *copy.get_mapped_range(..).unwrap(),
        *[1_u32, 103, 1, 205].map(u32::to_le_bytes).as_flattened()
    );
}
