//! The little of a Vulkan program that every test on `ash` needs. The device's objects last until the
//! process ends, and any error is a panic.

#![allow(clippy::missing_safety_doc, unsafe_op_in_unsafe_fn)]

use std::io::Write;
use std::process::{Command, Stdio};

use ash::{ext, khr, vk};

const PUSH_CONSTANTS: [vk::PushConstantRange; 1] =
    [vk::PushConstantRange { stage_flags: vk::ShaderStageFlags::ALL, offset: 0, size: 16 }];

pub struct Gpu {
    pub entry: std::mem::ManuallyDrop<ash::Entry>,
    pub instance: ash::Instance,
    pub physical: vk::PhysicalDevice,
    pub device: ash::Device,
    pub structures: khr::acceleration_structure::Device,
    pub rays: khr::ray_tracing_pipeline::Device,
    pub queue: vk::Queue,
    /// 16 bytes of push constants for all stages, and no sets.
    pub layout: vk::PipelineLayout,
    pub commands: vk::CommandBuffer,
}

#[derive(Clone, Copy)]
pub struct Buffer {
    pub handle: vk::Buffer,
    pub address: u64,
    pub words: *mut u32,
}

/// A new command buffer for queues of a family.
pub unsafe fn begin(device: &ash::Device, family: u32) -> vk::CommandBuffer {
    let info = vk::CommandPoolCreateInfo::default().queue_family_index(family);
    let pool = device.create_command_pool(&info, None).unwrap();
    let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
    let commands = device.allocate_command_buffers(&info).unwrap()[0];
    device.begin_command_buffer(commands, &Default::default()).unwrap();
    commands
}

/// A barrier between all uses of an image of one level and layer.
pub fn layout_change(
    image: vk::Image,
    old: vk::ImageLayout,
    new: vk::ImageLayout,
) -> vk::ImageMemoryBarrier2<'static> {
    let stages = vk::PipelineStageFlags2::ALL_COMMANDS;
    let access = vk::AccessFlags2::MEMORY_READ | vk::AccessFlags2::MEMORY_WRITE;
    let range = vk::ImageSubresourceRange::default().aspect_mask(vk::ImageAspectFlags::COLOR);
    vk::ImageMemoryBarrier2::default()
        .image(image)
        .subresource_range(range.level_count(1).layer_count(1))
        .old_layout(old)
        .new_layout(new)
        .src_stage_mask(stages)
        .dst_stage_mask(stages)
        .src_access_mask(access)
        .dst_access_mask(access)
}

impl Gpu {
    /// Its command buffer has been begun.
    pub unsafe fn new(features: vk::PhysicalDeviceFeatures) -> Result<Self, vk::Result> {
        let entry = std::mem::ManuallyDrop::new(ash::Entry::load().unwrap());
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
        let extensions = [khr::surface::NAME, ext::headless_surface::NAME, ext::debug_utils::NAME]
            .map(|it| it.as_ptr());
        let info = vk::InstanceCreateInfo::default().application_info(&application);
        let instance = entry.create_instance(&info.enabled_extension_names(&extensions), None)?;
        let physical = instance.enumerate_physical_devices()?[0];
        let properties = instance.get_physical_device_properties(physical);
        assert!(properties.device_name_as_c_str().unwrap().to_bytes().starts_with(b"xelift"));

        let mut core = vk::PhysicalDeviceVulkan12Features::default()
            .buffer_device_address(true)
            .descriptor_binding_partially_bound(true)
            .timeline_semaphore(true);
        let mut structures = vk::PhysicalDeviceAccelerationStructureFeaturesKHR::default()
            .acceleration_structure(true);
        let mut rays =
            vk::PhysicalDeviceRayTracingPipelineFeaturesKHR::default().ray_tracing_pipeline(true);
        let extensions = [
            khr::acceleration_structure::NAME,
            khr::ray_tracing_pipeline::NAME,
            khr::deferred_host_operations::NAME,
            khr::pipeline_library::NAME,
            khr::swapchain::NAME,
            khr::push_descriptor::NAME,
            ext::pipeline_library_group_handles::NAME,
        ]
        .map(|it| it.as_ptr());
        let mut newer = vk::PhysicalDeviceVulkan13Features::default().synchronization2(true);
        let queues = vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0; 2]);
        let queues = [0, 1, 2].map(|family| queues.queue_family_index(family));
        let info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions);
        let info = info
            .enabled_features(&features)
            .push_next(&mut core)
            .push_next(&mut newer)
            .push_next(&mut structures)
            .push_next(&mut rays);
        let device = instance.create_device(physical, &info, None)?;

        let layout = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&PUSH_CONSTANTS);
        Ok(Self {
            structures: khr::acceleration_structure::Device::new(&instance, &device),
            rays: khr::ray_tracing_pipeline::Device::new(&instance, &device),
            queue: device.get_device_queue(0, 0),
            layout: device.create_pipeline_layout(&layout, None)?,
            commands: begin(&device, 0),
            device,
            physical,
            instance,
            entry,
        })
    }

    /// A mapped buffer for any use.
    pub unsafe fn buffer<T: Copy>(&self, contents: &[T]) -> Buffer {
        use vk::BufferUsageFlags as Usage;
        let usage = Usage::SHADER_DEVICE_ADDRESS
            | Usage::STORAGE_BUFFER
            | Usage::UNIFORM_BUFFER
            | Usage::UNIFORM_TEXEL_BUFFER
            | Usage::INDIRECT_BUFFER
            | Usage::TRANSFER_SRC
            | Usage::TRANSFER_DST
            | Usage::SHADER_BINDING_TABLE_KHR
            | Usage::ACCELERATION_STRUCTURE_STORAGE_KHR
            | Usage::ACCELERATION_STRUCTURE_BUILD_INPUT_READ_ONLY_KHR;
        let (device, size) = (&self.device, size_of_val(contents) as u64);
        let handle = device
            .create_buffer(&vk::BufferCreateInfo::default().size(size).usage(usage), None)
            .unwrap();
        let mut flags =
            vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let info = vk::MemoryAllocateInfo::default()
            .allocation_size(device.get_buffer_memory_requirements(handle).size);
        let memory = device.allocate_memory(&info.push_next(&mut flags), None).unwrap();
        device.bind_buffer_memory(handle, memory, 0).unwrap();
        let mapped = device.map_memory(memory, 0, size, Default::default()).unwrap();
        mapped.cast::<T>().copy_from(contents.as_ptr(), contents.len());
        let address = device
            .get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(handle));
        Buffer { handle, address, words: mapped.cast() }
    }

    pub unsafe fn image(&self, info: &vk::ImageCreateInfo) -> vk::Image {
        let device = &self.device;
        let image = device.create_image(info, None).unwrap();
        let size = device.get_image_memory_requirements(image).size;
        let info = vk::MemoryAllocateInfo::default().allocation_size(size);
        device.bind_image_memory(image, device.allocate_memory(&info, None).unwrap(), 0).unwrap();
        image
    }

    /// Compiles GLSL, which finds `out_.words` and `scene` in the push constants.
    pub unsafe fn stage(
        &self,
        stage: vk::ShaderStageFlags,
        suffix: &str,
        body: &str,
    ) -> vk::PipelineShaderStageCreateInfo<'static> {
        const PRELUDE: &str = "#version 460
            #extension GL_EXT_ray_tracing : enable
            #extension GL_EXT_buffer_reference : require
            layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint words[]; };
            layout(push_constant) uniform Constants { Words out_; uvec2 scene; };\n";
        let file = std::env::temp_dir().join(format!(
            "{}-{:?}.spv",
            std::process::id(),
            std::thread::current().id()
        ));
        let mut glslang = Command::new("glslangValidator");
        glslang
            .args(["--quiet", "--target-env", "vulkan1.2", "--stdin", "-S", suffix, "-o"])
            .arg(&file);
        let mut glslang = glslang.stdin(Stdio::piped()).spawn().unwrap();
        glslang.stdin.take().unwrap().write_all([PRELUDE, body].concat().as_bytes()).unwrap();
        assert!(glslang.wait().unwrap().success());
        let code = ash::util::read_spv(&mut std::fs::File::open(&file).unwrap()).unwrap();
        std::fs::remove_file(file).unwrap();
        let module = self
            .device
            .create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&code), None)
            .unwrap();
        vk::PipelineShaderStageCreateInfo::default().stage(stage).module(module).name(c"main")
    }

    pub unsafe fn push(&self, out: Buffer, scene: u64) {
        let bytes = [out.address, scene].map(u64::to_le_bytes);
        self.device.cmd_push_constants(
            self.commands,
            self.layout,
            vk::ShaderStageFlags::ALL,
            0,
            bytes.as_flattened(),
        );
    }

    pub unsafe fn barrier(&self) {
        let (stages, access) = (
            vk::PipelineStageFlags::ALL_COMMANDS,
            vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE,
        );
        let barrier = vk::MemoryBarrier::default().src_access_mask(access).dst_access_mask(access);
        self.device.cmd_pipeline_barrier(
            self.commands,
            stages,
            stages,
            Default::default(),
            &[barrier],
            &[],
            &[],
        );
    }

    pub unsafe fn image_barrier(&self, barrier: vk::ImageMemoryBarrier2) {
        let barriers = [barrier];
        let info = vk::DependencyInfo::default().image_memory_barriers(&barriers);
        self.device.cmd_pipeline_barrier2(self.commands, &info);
    }

    unsafe fn bind_compute(&self, layout: vk::PipelineLayout, body: &str) {
        let stage = self.stage(vk::ShaderStageFlags::COMPUTE, "comp", body);
        let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout);
        let pipeline =
            self.device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None).unwrap()
                [0];
        self.device.cmd_bind_pipeline(self.commands, vk::PipelineBindPoint::COMPUTE, pipeline);
    }

    /// Records one invocation of a compute shader.
    pub unsafe fn compute(&self, out: Buffer, body: &str) {
        self.bind_compute(self.layout, body);
        self.push(out, 0);
        self.device.cmd_dispatch(self.commands, 1, 1, 1);
        self.barrier();
    }

    /// Binds a compute shader, and at its binding 0 a 2D view of an image in the general layout.
    pub unsafe fn bind_for_image(
        &self,
        body: &str,
        ty: vk::DescriptorType,
        view: vk::ImageViewCreateInfo,
    ) {
        let (stage, point) = (vk::ShaderStageFlags::COMPUTE, vk::PipelineBindPoint::COMPUTE);
        let binding = vk::DescriptorSetLayoutBinding::default().descriptor_type(ty);
        let (device, bindings) = (&self.device, [binding.descriptor_count(1).stage_flags(stage)]);
        let info = vk::DescriptorSetLayoutCreateInfo::default()
            .flags(vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR_KHR)
            .bindings(&bindings);
        let sets = [device.create_descriptor_set_layout(&info, None).unwrap()];
        let info = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&PUSH_CONSTANTS);
        let layout = device.create_pipeline_layout(&info.set_layouts(&sets), None).unwrap();
        self.bind_compute(layout, body);

        let view = device.create_image_view(&view.view_type(vk::ImageViewType::TYPE_2D), None);
        let image = vk::DescriptorImageInfo::default().image_layout(vk::ImageLayout::GENERAL);
        let images = [image.image_view(view.unwrap())];
        let writes = [vk::WriteDescriptorSet::default().descriptor_type(ty).image_info(&images)];
        let pushing = khr::push_descriptor::Device::new(&self.instance, device);
        pushing.cmd_push_descriptor_set(self.commands, point, layout, 0, &writes);
    }

    /// Records the build of a structure of one geometry, and returns its address.
    pub unsafe fn build(
        &self,
        ty: vk::AccelerationStructureTypeKHR,
        geometry: vk::AccelerationStructureGeometryKHR,
        count: u32,
    ) -> u64 {
        let (geometries, mut sizes) = ([geometry], Default::default());
        let info =
            vk::AccelerationStructureBuildGeometryInfoKHR::default().ty(ty).geometries(&geometries);
        self.structures.get_acceleration_structure_build_sizes(
            vk::AccelerationStructureBuildTypeKHR::DEVICE,
            &info,
            &[count],
            &mut sizes,
        );
        let [storage, scratch] = [sizes.acceleration_structure_size, sizes.build_scratch_size]
            .map(|it| self.buffer(&vec![0_u8; it as usize]));
        let create =
            vk::AccelerationStructureCreateInfoKHR::default().ty(ty).buffer(storage.handle);
        let structure = self
            .structures
            .create_acceleration_structure(&create.size(sizes.acceleration_structure_size), None)
            .unwrap();
        let info = info
            .dst_acceleration_structure(structure)
            .scratch_data(vk::DeviceOrHostAddressKHR { device_address: scratch.address });
        let range = vk::AccelerationStructureBuildRangeInfoKHR::default().primitive_count(count);
        self.structures.cmd_build_acceleration_structures(self.commands, &[info], &[&[range]]);
        self.barrier();
        let info = vk::AccelerationStructureDeviceAddressInfoKHR::default()
            .acceleration_structure(structure);
        self.structures.get_acceleration_structure_device_address(&info)
    }

    pub unsafe fn timeline(&self) -> vk::Semaphore {
        let mut timeline =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut timeline);
        self.device.create_semaphore(&info, None).unwrap()
    }

    /// Submits the commands behind a timeline semaphore, which this thread signals only afterwards.
    pub unsafe fn run(&self) -> Result<(), vk::Result> {
        self.device.end_command_buffer(self.commands)?;
        let gate = [self.timeline()];
        let (mut values, buffers) = (
            vk::TimelineSemaphoreSubmitInfo::default().wait_semaphore_values(&[1]),
            [self.commands],
        );
        let info = vk::SubmitInfo::default()
            .wait_semaphores(&gate)
            .wait_dst_stage_mask(&[vk::PipelineStageFlags::ALL_COMMANDS]);
        self.device.queue_submit(
            self.queue,
            &[info.command_buffers(&buffers).push_next(&mut values)],
            vk::Fence::null(),
        )?;
        self.device
            .signal_semaphore(&vk::SemaphoreSignalInfo::default().semaphore(gate[0]).value(1))?;
        self.device.queue_wait_idle(self.queue)
    }
}
