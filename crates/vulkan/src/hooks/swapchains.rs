//! Swapchains whose images a launch can use.
//!
//! The driver does not tell where a swapchain's texels are. So the program gets ordinary images in
//! their place, and each is copied to the driver's when it is presented.

use ash::vk::{ImageLayout as Layout, ImageUsageFlags as Usage};

use super::families::SHARING;
use super::*;

#[derive(Default)]
pub(super) struct Swapchain {
    pool: vk::CommandPool,
    /// The program's images, by index.
    images: Vec<vk::Image>,
    memories: Vec<vk::DeviceMemory>,
    /// Each copies one of `images` to the driver's.
    copies: Vec<vk::CommandBuffer>,
}

impl Swapchain {
    /// After a failure, `destroy` frees what it has made.
    unsafe fn substitute(
        &mut self,
        layer: &Layer,
        handle: vk::SwapchainKHR,
        info: &vk::SwapchainCreateInfoKHR,
    ) -> Result<()> {
        let (list, device) = (layer.next_swapchain.get_swapchain_images_khr, layer.next.handle());
        let mut count = 0;
        list(device, handle, &mut count, std::ptr::null_mut()).result()?;
        let mut shown = vec![vk::Image::null(); count as usize];
        list(device, handle, &mut count, shown.as_mut_ptr()).result()?;

        let mut description = vk::ImageCreateInfo::default()
            .image_type(vk::ImageType::TYPE_2D)
            .format(info.image_format)
            .extent(info.image_extent.into())
            .mip_levels(1)
            .array_layers(info.image_array_layers)
            .samples(vk::SampleCountFlags::TYPE_1)
            .usage(info.image_usage | Usage::TRANSFER_SRC);
        if info.flags.contains(vk::SwapchainCreateFlagsKHR::MUTABLE_FORMAT) {
            description.flags =
                vk::ImageCreateFlags::MUTABLE_FORMAT | vk::ImageCreateFlags::EXTENDED_USAGE;
        }
        self.pool = layer.next.create_command_pool(&Default::default(), None)?;
        for shown in shown {
            let image = layer.create_image(&description, None)?;
            self.images.push(image);
            // Lavapipe has one type of memory.
            let size = layer.next.get_image_memory_requirements(image).size;
            let memory = layer
                .allocate_memory(&vk::MemoryAllocateInfo::default().allocation_size(size), None)?;
            self.memories.push(memory);
            layer.next.bind_image_memory(image, memory, 0)?;
            layer.bind_image(image, memory, 0);
            let copy = layer.own_command_buffer(self.pool, vk::CommandBufferLevel::PRIMARY)?;
            record_copy(&layer.next, copy, [image, shown], &description)?;
            self.copies.push(copy);
        }
        Ok(())
    }

    unsafe fn destroy(self, layer: &Layer) {
        layer.next.destroy_command_pool(self.pool, None);
        self.images.into_iter().for_each(|it| layer.destroy_image(it, None));
        self.memories.into_iter().for_each(|it| layer.free_memory(it, None));
    }
}

/// The source starts in the layout for presenting, and both images end in it.
unsafe fn record_copy(
    device: &ash::Device,
    commands: vk::CommandBuffer,
    images: [vk::Image; 2],
    description: &vk::ImageCreateInfo,
) -> Result<()> {
    let (aspect_mask, layer_count) = (vk::ImageAspectFlags::COLOR, description.array_layers);
    let change_layouts = |old: [Layout; 2], new: [Layout; 2]| {
        let stages = vk::PipelineStageFlags::ALL_COMMANDS;
        let access = vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE;
        let range = vk::ImageSubresourceRange {
            aspect_mask,
            level_count: 1,
            layer_count,
            ..Default::default()
        };
        let barriers = [0, 1].map(|index| {
            vk::ImageMemoryBarrier::default()
                .image(images[index])
                .subresource_range(range)
                .old_layout(old[index])
                .new_layout(new[index])
                .src_access_mask(access)
                .dst_access_mask(access)
        });
        device.cmd_pipeline_barrier(
            commands,
            stages,
            stages,
            Default::default(),
            &[],
            &[],
            &barriers,
        );
    };
    let layers = vk::ImageSubresourceLayers { aspect_mask, layer_count, ..Default::default() };
    let region = vk::ImageCopy::default().src_subresource(layers).dst_subresource(layers);
    let copying = [Layout::TRANSFER_SRC_OPTIMAL, Layout::TRANSFER_DST_OPTIMAL];

    device.begin_command_buffer(commands, &Default::default())?;
    change_layouts([Layout::PRESENT_SRC_KHR, Layout::UNDEFINED], copying);
    let regions = [region.extent(description.extent)];
    device.cmd_copy_image(commands, images[0], copying[0], images[1], copying[1], &regions);
    change_layouts(copying, [Layout::PRESENT_SRC_KHR; 2]);
    Ok(device.end_command_buffer(commands)?)
}

impl Layer {
    pub(super) unsafe fn copies_to_present(
        &self,
        info: &vk::PresentInfoKHR,
    ) -> Vec<vk::CommandBuffer> {
        let (swapchains, count) = (lock(&self.swapchains), info.swapchain_count);
        let images = array(info.p_swapchains, count).iter().zip(array(info.p_image_indices, count));
        images
            .filter_map(|(handle, &index)| Some(swapchains.get(handle)?.copies[index as usize]))
            .collect()
    }
}

hooks! {
    fn vkCreateSwapchainKHR(
        layer,
        device: vk::Device,
        info: &vk::SwapchainCreateInfoKHR,
        allocator: *const vk::AllocationCallbacks,
        out: *mut vk::SwapchainKHR,
    ) -> vk::Result {
        let (next, info) = (&layer.next_swapchain, &info.image_sharing_mode(SHARING));
        if !info.image_usage.intersects(Usage::STORAGE | Usage::SAMPLED) {
            return Ok((next.create_swapchain_khr)(device, info, allocator, out));
        }
        let shown = info.image_usage(info.image_usage | Usage::TRANSFER_DST);
        (next.create_swapchain_khr)(device, &shown, allocator, out).result()?;
        let mut swapchain = Swapchain::default();
        if let Err(error) = swapchain.substitute(layer, *out, info) {
            swapchain.destroy(layer);
            (next.destroy_swapchain_khr)(device, *out, allocator);
            return Err(error);
        }
        lock(&layer.swapchains).insert(*out, swapchain);
        SUCCESS
    }

    fn vkGetSwapchainImagesKHR(
        layer,
        device: vk::Device,
        swapchain: vk::SwapchainKHR,
        count: &mut u32,
        out: *mut vk::Image,
    ) -> vk::Result {
        Ok(match lock(&layer.swapchains).get(&swapchain) {
            Some(it) => enumerate(&it.images, count, out),
            None => (layer.next_swapchain.get_swapchain_images_khr)(device, swapchain, count, out),
        })
    }

    fn vkDestroySwapchainKHR(
        layer,
        device: vk::Device,
        swapchain: vk::SwapchainKHR,
        allocator: *const vk::AllocationCallbacks,
    ) -> () {
        if let Some(it) = lock(&layer.swapchains).remove(&swapchain) {
            it.destroy(layer);
        }
        Ok((layer.next_swapchain.destroy_swapchain_khr)(device, swapchain, allocator))
    }
}
