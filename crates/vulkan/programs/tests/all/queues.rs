//! The queues that the layer offers above Lavapipe's one.

#![allow(unsafe_op_in_unsafe_fn)]

use ash::vk::{self, ImageLayout as Layout, QueueFlags as Flags};
use xelift_vulkan_programs::{Gpu, begin, layout_change};

const COMPUTE: u32 = 1;
const TRANSFER: u32 = 2;

/// Submits the commands, with semaphores that are to have the value 1, and begins new ones.
unsafe fn submit(
    gpu: &mut Gpu,
    queue: vk::Queue,
    [waits, signals]: [&[vk::Semaphore]; 2],
    next_family: u32,
) {
    gpu.device.end_command_buffer(gpu.commands).unwrap();
    let stages = vk::PipelineStageFlags2::ALL_COMMANDS;
    let one = vk::SemaphoreSubmitInfo::default().value(1).stage_mask(stages);
    let [waits, signals] =
        [waits, signals].map(|it| Vec::from_iter(it.iter().map(|&it| one.semaphore(it))));
    let buffers = [vk::CommandBufferSubmitInfo::default().command_buffer(gpu.commands)];
    let info = vk::SubmitInfo2::default().command_buffer_infos(&buffers);
    let info = info.wait_semaphore_infos(&waits).signal_semaphore_infos(&signals);
    gpu.device.queue_submit2(queue, &[info], vk::Fence::null()).unwrap();
    gpu.commands = begin(&gpu.device, next_family);
}

#[test]
fn there_are_families_without_graphics_and_without_compute() {
    unsafe {
        let gpu = Gpu::new(Default::default()).unwrap();
        let families = gpu.instance.get_physical_device_queue_family_properties(gpu.physical);
        let all = Flags::GRAPHICS | Flags::COMPUTE | Flags::TRANSFER;
        assert_eq!(
            Vec::from_iter(families.iter().map(|it| (it.queue_flags & all, it.queue_count))),
            [(all, 4), (Flags::COMPUTE | Flags::TRANSFER, 4), (Flags::TRANSFER, 4)]
        );
    }
}

#[test]
fn a_queue_keeps_its_order_while_it_waits_for_a_later_batch_of_another() {
    unsafe {
        let mut gpu = Gpu::new(Default::default()).unwrap();
        let [waiting, other] = [0, 1].map(|index| gpu.device.get_device_queue(COMPUTE, index));
        let utilities = ash::ext::debug_utils::Device::new(&gpu.instance, &gpu.device);
        let name = vk::DebugUtilsObjectNameInfoEXT::default().object_name(c"waiting");
        utilities.set_debug_utils_object_name(&name.object_handle(waiting)).unwrap();
        let label = vk::DebugUtilsLabelEXT::default().label_name(c"frame");
        utilities.queue_begin_debug_utils_label(waiting, &label);

        let (number, gate) = (gpu.buffer(&[0_u32]), [gpu.timeline()]);
        gpu.commands = begin(&gpu.device, COMPUTE);
        gpu.compute(number, "void main() { out_.words[0] *= 10; }");
        submit(&mut gpu, waiting, [&gate, &[]], COMPUTE);
        gpu.compute(number, "void main() { out_.words[0] += 3; }");
        submit(&mut gpu, waiting, [&[], &[]], COMPUTE);
        utilities.queue_end_debug_utils_label(waiting);
        gpu.device.queue_wait_idle(other).unwrap();
        assert_eq!(*number.words, 0);

        gpu.device.cmd_fill_buffer(gpu.commands, number.handle, 0, 4, 4);
        submit(&mut gpu, other, [&[], &gate], COMPUTE);
        gpu.device.queue_wait_idle(waiting).unwrap();
        assert_eq!(*number.words, 43);
    }
}

/// The validation layer stops at a family that the driver lacks, and at a layout that changes twice.
#[test]
fn an_image_is_shared_or_handed_from_one_family_to_another() {
    for sharing in [vk::SharingMode::EXCLUSIVE, vk::SharingMode::CONCURRENT] {
        unsafe {
            let mut gpu = Gpu::new(Default::default()).unwrap();
            let extent = vk::Extent3D { width: 1, height: 1, depth: 1 };
            let info = vk::ImageCreateInfo::default()
                .format(vk::Format::R32_UINT)
                .extent(extent)
                .mip_levels(1)
                .array_layers(1)
                .samples(vk::SampleCountFlags::TYPE_1)
                .usage(vk::ImageUsageFlags::TRANSFER_SRC | vk::ImageUsageFlags::TRANSFER_DST);
            let image =
                gpu.image(&info.sharing_mode(sharing).queue_family_indices(&[COMPUTE, TRANSFER]));
            let ([from, to], gate) = ([7_u32, 0].map(|it| gpu.buffer(&[it])), [gpu.timeline()]);
            let layers =
                vk::ImageSubresourceLayers::default().aspect_mask(vk::ImageAspectFlags::COLOR);
            let copy = vk::BufferImageCopy::default().image_subresource(layers.layer_count(1));
            let copies = [copy.image_extent(extent)];
            let (written, read) = (Layout::TRANSFER_DST_OPTIMAL, Layout::TRANSFER_SRC_OPTIMAL);
            let change = layout_change(image, written, read);
            let transfer = change.src_queue_family_index(TRANSFER).dst_queue_family_index(COMPUTE);
            let is_exclusive = sharing == vk::SharingMode::EXCLUSIVE;
            let [first, second] = [TRANSFER, COMPUTE].map(|it| gpu.device.get_device_queue(it, 0));

            gpu.commands = begin(&gpu.device, TRANSFER);
            gpu.image_barrier(layout_change(image, Layout::UNDEFINED, written));
            gpu.device.cmd_copy_buffer_to_image(gpu.commands, from.handle, image, written, &copies);
            gpu.image_barrier(if is_exclusive { transfer } else { change });
            submit(&mut gpu, first, [&[], &gate], COMPUTE);
            if is_exclusive {
                gpu.image_barrier(transfer);
            }
            gpu.device.cmd_copy_image_to_buffer(gpu.commands, image, read, to.handle, &copies);
            submit(&mut gpu, second, [&gate, &[]], COMPUTE);
            gpu.device.device_wait_idle().unwrap();
            assert_eq!(*to.words, 7);
        }
    }
}
