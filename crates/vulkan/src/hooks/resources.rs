//! Memory, buffers, images, samplers and the handles of acceleration structures.

use super::families::SHARING;
use super::*;
use crate::host::HostMemory;
use crate::images::{Image, View};
use crate::objects::{self, Backing, Buffer, BufferRange};

impl Layer {
    pub(super) unsafe fn allocate_memory(
        &self,
        info: &vk::MemoryAllocateInfo,
        allocator: Allocator,
    ) -> Result<vk::DeviceMemory> {
        let memory = self.next.allocate_memory(info, allocator)?;
        let mapped = self.next.map_memory(memory, 0, vk::WHOLE_SIZE, Default::default());
        let pointer = mapped.inspect_err(|_| self.next.free_memory(memory, allocator))?;
        self.next.unmap_memory(memory);
        // SAFETY: The driver is Lavapipe, whose memory stays at one host address whether or not it is
        // mapped. `vkFreeMemory` drops this first.
        let host =
            unsafe { HostMemory::new(pointer.expose_provenance() as u64, info.allocation_size) };
        self.objects().memories.insert(memory, host);
        Ok(memory)
    }

    pub(super) unsafe fn free_memory(&self, memory: vk::DeviceMemory, allocator: Allocator) {
        let range = self.objects().memories.get(&memory).map(HostMemory::range);
        lock(&self.engine).structures.free(range.unwrap_or_default());
        self.objects().free_memory(memory);
        self.next.free_memory(memory, allocator);
    }

    pub(super) unsafe fn create_image(
        &self,
        info: &vk::ImageCreateInfo,
        allocator: Allocator,
    ) -> Result<vk::Image> {
        let image = self.next.create_image(&info.sharing_mode(SHARING), allocator)?;
        let vk::ImageCreateInfo { image_type: ty, format, extent, array_layers: layers, .. } =
            *info;
        let levels = self.level_layouts(info);
        self.objects()
            .images
            .insert(image, Image { ty, format, extent, layers, levels, backing: None });
        Ok(image)
    }

    pub(super) unsafe fn destroy_image(&self, image: vk::Image, allocator: Allocator) {
        let mut objects = self.objects();
        objects.images.remove(&image);
        objects.views.retain(|_, view| view.image != image);
        self.next.destroy_image(image, allocator);
    }

    fn bind_buffer(&self, buffer: vk::Buffer, memory: vk::DeviceMemory, offset: u64) -> Result<()> {
        let mut objects = self.objects();
        let address = objects::find(&objects.memories, memory)?.range().start + offset;
        objects
            .buffers
            .entry(buffer)
            .and_modify(|it| it.backing = Backing::Memory { memory, address });
        Ok(())
    }

    /// An image that is bound to a swapchain has no memory that the layer knows.
    pub(super) fn bind_image(&self, image: vk::Image, memory: vk::DeviceMemory, offset: u64) {
        let mut objects = self.objects();
        let backing = objects.memories.get(&memory).map(|it| (memory, it.range().start + offset));
        objects.images.entry(image).and_modify(|it| it.backing = backing);
    }

    /// Lavapipe lays out all images in rows, whatever their tiling.
    unsafe fn level_layouts(
        &self,
        info: &vk::ImageCreateInfo,
    ) -> Result<Vec<vk::SubresourceLayout>> {
        use vk::{Format, ImageAspectFlags as Aspect};
        if info.samples != vk::SampleCountFlags::TYPE_1
            || info.flags.contains(vk::ImageCreateFlags::SPARSE_BINDING)
        {
            return Err(Error::unsupported("a multisampled or sparse image in a launch"));
        }
        // No aspect is valid to ask for in an image of both depth and stencil. One of depth alone, with
        // texels of the same size, has the same layout.
        let (format, aspect_mask) = match info.format {
            Format::S8_UINT => (info.format, Aspect::STENCIL),
            Format::D16_UNORM | Format::X8_D24_UNORM_PACK32 | Format::D32_SFLOAT => {
                (info.format, Aspect::DEPTH)
            }
            Format::D24_UNORM_S8_UINT => (Format::X8_D24_UNORM_PACK32, Aspect::DEPTH),
            format
                if matches!(format, Format::D16_UNORM_S8_UINT | Format::D32_SFLOAT_S8_UINT)
                    || (Format::G8B8G8R8_422_UNORM..=Format::G16_B16R16_2PLANE_444_UNORM)
                        .contains(&format) =>
            {
                return Err(Error::unsupported(format_args!("the format {format:?}")));
            }
            format => (format, Aspect::COLOR),
        };
        let twin = vk::ImageCreateInfo {
            p_next: std::ptr::null(),
            format,
            sharing_mode: SHARING,
            ..*info
        };
        let layout = |mip_level| {
            let level = vk::ImageSubresource { aspect_mask, mip_level, array_layer: 0 };
            let (level, mut out) =
                (vk::ImageSubresource2KHR::default().image_subresource(level), Default::default());
            let info =
                vk::DeviceImageSubresourceInfoKHR::default().create_info(&twin).subresource(&level);
            (self.next_maintenance.get_device_image_subresource_layout_khr)(
                self.next.handle(),
                &info,
                &mut out,
            );
            out.subresource_layout
        };
        Ok((0..info.mip_levels).map(layout).collect())
    }
}

hooks! {
    fn vkAllocateMemory(
        layer,
        _device: vk::Device,
        info: &vk::MemoryAllocateInfo,
        allocator: Allocator,
        out: *mut vk::DeviceMemory,
    ) -> vk::Result {
        out.write(layer.allocate_memory(info, allocator)?);
        SUCCESS
    }

    fn vkFreeMemory(
        layer,
        _device: vk::Device,
        memory: vk::DeviceMemory,
        allocator: Allocator,
    ) -> () {
        Ok(layer.free_memory(memory, allocator))
    }

    fn vkCreateBuffer(
        layer,
        _device: vk::Device,
        info: &vk::BufferCreateInfo,
        allocator: Allocator,
        out: *mut vk::Buffer,
    ) -> vk::Result {
        let buffer = layer.next.create_buffer(&info.sharing_mode(SHARING), allocator)?;
        let usage = chained::<vk::BufferUsageFlags2CreateInfoKHR>(info.p_next);
        let usage =
            usage.map_or(info.usage, |it| vk::BufferUsageFlags::from_raw(it.usage.as_raw() as u32));
        let is_addressable = usage.contains(vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS);
        let mut backing = Backing::Unbound;
        if is_addressable && info.flags.contains(vk::BufferCreateFlags::SPARSE_BINDING) {
            let address = layer
                .next
                .get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(buffer));
            // SAFETY: Lavapipe maps all of a sparse buffer at its device address, for as long as the
            // buffer lasts. `vkDestroyBuffer` drops this first.
            backing = Backing::Sparse(unsafe { HostMemory::new(address, info.size) });
        }
        layer.objects().buffers.insert(buffer, Buffer { size: info.size, is_addressable, backing });
        out.write(buffer);
        SUCCESS
    }

    fn vkDestroyBuffer(
        layer,
        _device: vk::Device,
        buffer: vk::Buffer,
        allocator: Allocator,
    ) -> () {
        let removed = layer.objects().buffers.remove(&buffer);
        if let Some(Buffer { backing: Backing::Sparse(memory), .. }) = removed {
            lock(&layer.engine).structures.free(memory.range());
        }
        Ok(layer.next.destroy_buffer(buffer, allocator))
    }

    fn vkBindBufferMemory(
        layer,
        _device: vk::Device,
        buffer: vk::Buffer,
        memory: vk::DeviceMemory,
        offset: u64,
    ) -> vk::Result {
        layer.next.bind_buffer_memory(buffer, memory, offset)?;
        layer.bind_buffer(buffer, memory, offset).and(SUCCESS)
    }

    fn vkBindBufferMemory2(
        layer,
        _device: vk::Device,
        count: u32,
        infos: *const vk::BindBufferMemoryInfo,
    ) -> vk::Result {
        let infos = array(infos, count);
        layer.next.bind_buffer_memory2(infos)?;
        infos
            .iter()
            .try_for_each(|it| layer.bind_buffer(it.buffer, it.memory, it.memory_offset))
            .and(SUCCESS)
    }

    fn vkCreateBufferView(
        layer,
        _device: vk::Device,
        info: &vk::BufferViewCreateInfo,
        allocator: Allocator,
        out: *mut vk::BufferView,
    ) -> vk::Result {
        out.write(layer.next.create_buffer_view(info, allocator)?);
        let range = BufferRange { buffer: info.buffer, offset: info.offset, size: info.range };
        layer.objects().buffer_views.insert(*out, (range, info.format));
        SUCCESS
    }

    fn vkDestroyBufferView(
        layer,
        _device: vk::Device,
        view: vk::BufferView,
        allocator: Allocator,
    ) -> () {
        layer.objects().buffer_views.remove(&view);
        Ok(layer.next.destroy_buffer_view(view, allocator))
    }

    fn vkCreateImage(
        layer,
        _device: vk::Device,
        info: &vk::ImageCreateInfo,
        allocator: Allocator,
        out: *mut vk::Image,
    ) -> vk::Result {
        out.write(layer.create_image(info, allocator)?);
        SUCCESS
    }

    fn vkDestroyImage(layer, _device: vk::Device, image: vk::Image, allocator: Allocator) -> () {
        Ok(layer.destroy_image(image, allocator))
    }

    fn vkBindImageMemory(
        layer,
        _device: vk::Device,
        image: vk::Image,
        memory: vk::DeviceMemory,
        offset: u64,
    ) -> vk::Result {
        layer.next.bind_image_memory(image, memory, offset)?;
        layer.bind_image(image, memory, offset);
        SUCCESS
    }

    fn vkBindImageMemory2(
        layer,
        _device: vk::Device,
        count: u32,
        infos: *const vk::BindImageMemoryInfo,
    ) -> vk::Result {
        let infos = array(infos, count);
        let mut aliases =
            infos.iter().filter_map(|it| chained::<vk::BindImageMemorySwapchainInfoKHR>(it.p_next));
        if aliases.any(|it| lock(&layer.swapchains).contains_key(&it.swapchain)) {
            return Err(Error::unsupported("binding an image to a swapchain that shaders can use"));
        }
        layer.next.bind_image_memory2(infos)?;
        infos.iter().for_each(|it| layer.bind_image(it.image, it.memory, it.memory_offset));
        SUCCESS
    }

    fn vkCreateImageView(
        layer,
        _device: vk::Device,
        info: &vk::ImageViewCreateInfo,
        allocator: Allocator,
        out: *mut vk::ImageView,
    ) -> vk::Result {
        out.write(layer.next.create_image_view(info, allocator)?);
        let vk::ImageViewCreateInfo {
            image,
            view_type: ty,
            format,
            components,
            subresource_range: range,
            ..
        } = *info;
        layer.objects().views.insert(*out, View { image, ty, format, components, range });
        SUCCESS
    }

    fn vkDestroyImageView(
        layer,
        _device: vk::Device,
        view: vk::ImageView,
        allocator: Allocator,
    ) -> () {
        layer.objects().views.remove(&view);
        Ok(layer.next.destroy_image_view(view, allocator))
    }

    fn vkCreateSampler(
        layer,
        _device: vk::Device,
        info: &vk::SamplerCreateInfo,
        allocator: Allocator,
        out: *mut vk::Sampler,
    ) -> vk::Result {
        out.write(layer.next.create_sampler(info, allocator)?);
        layer.objects().samplers.insert(*out, crate::formats::sampler(info));
        SUCCESS
    }

    fn vkDestroySampler(
        layer,
        _device: vk::Device,
        sampler: vk::Sampler,
        allocator: Allocator,
    ) -> () {
        layer.objects().samplers.remove(&sampler);
        Ok(layer.next.destroy_sampler(sampler, allocator))
    }

    fn vkCreateAccelerationStructureKHR(
        layer,
        device: vk::Device,
        info: &vk::AccelerationStructureCreateInfoKHR,
        allocator: *const vk::AllocationCallbacks,
        out: *mut vk::AccelerationStructureKHR,
    ) -> vk::Result {
        (layer.next_structures.create_acceleration_structure_khr)(device, info, allocator, out)
            .result()?;
        let range = BufferRange { buffer: info.buffer, offset: info.offset, size: info.size };
        layer.objects().structures.insert(*out, range.into());
        SUCCESS
    }

    fn vkDestroyAccelerationStructureKHR(
        layer,
        device: vk::Device,
        structure: vk::AccelerationStructureKHR,
        allocator: *const vk::AllocationCallbacks,
    ) -> () {
        layer.objects().structures.remove(&structure);
        Ok((layer.next_structures.destroy_acceleration_structure_khr)(device, structure, allocator))
    }
}
