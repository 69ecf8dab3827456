//! The queues that the layer offers, all of which feed Lavapipe's only one.
//!
//! Many programs insist on several queues, or on a family without graphics, as a GPU has them. The
//! driver hears of family 0 alone.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;

use ash::vk::{Handle, QueueFlags as Flags};

use super::capabilities::query;
use super::*;

/// What each family lacks of the driver's.
const FAMILIES: [Flags; 3] = [
    Flags::empty(),
    Flags::GRAPHICS,
    Flags::from_raw(Flags::GRAPHICS.as_raw() | Flags::COMPUTE.as_raw()),
];
const INDICES: Range<u32> = 0..FAMILIES.len() as u32;
const QUEUES_PER_FAMILY: usize = 4;

/// For every resource, since the driver has no second family to share one with.
pub(super) const SHARING: vk::SharingMode = vk::SharingMode::EXCLUSIVE;

pub(super) struct Queues {
    pub driver: vk::Queue,
    /// The program's handles point to these, which hold the loader's table.
    offered: [[AtomicUsize; QUEUES_PER_FAMILY]; FAMILIES.len()],
}

impl Queues {
    /// What to ask of the driver, whichever queues the program has asked for.
    pub(super) fn request() -> [vk::DeviceQueueCreateInfo<'static>; 1] {
        [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])]
    }

    pub(super) unsafe fn new(next: &ash::Device) -> Self {
        let table = dispatch_key(next.handle());
        let offered = FAMILIES.map(|_| std::array::from_fn(|_| table.into()));
        Self { driver: adopt(next, next.get_device_queue(0, 0)), offered }
    }

    fn offered(&self, family: u32, index: u32) -> vk::Queue {
        let object = &self.offered[family as usize][index as usize];
        vk::Queue::from_raw(object.as_ptr().expose_provenance() as u64)
    }
}

/// The queries of a physical device that concern families.
pub(super) fn find_query(name: &str) -> Option<Pointer> {
    /// Any family can present if the driver's can.
    macro_rules! presentation {
        ($command:literal, $returned:ty $(, $argument:ident: $ty:ty)*) => {{
            unsafe extern "system" fn hook(
                physical: vk::PhysicalDevice, _family: u32 $(, $argument: $ty)*
            ) -> $returned {
                query(physical, |instance| {
                    let next: unsafe extern "system" fn(_, u32 $(, $ty)*) -> $returned =
                        instance.command($command);
                    Ok(next(physical, 0 $(, $argument)*))
                })
            }
            hook as Pointer
        }};
    }
    Some(match name {
        "vkGetPhysicalDeviceQueueFamilyProperties" => properties as Pointer,
        "vkGetPhysicalDeviceQueueFamilyProperties2" => properties2 as Pointer,
        "vkGetPhysicalDeviceSurfaceSupport" => presentation!(
            c"vkGetPhysicalDeviceSurfaceSupportKHR", vk::Result, surface: vk::SurfaceKHR, out: Pointer
        ),
        "vkGetPhysicalDeviceXcbPresentationSupport" => presentation!(
            c"vkGetPhysicalDeviceXcbPresentationSupportKHR", u32, connection: Pointer, visual: u32
        ),
        "vkGetPhysicalDeviceXlibPresentationSupport" => presentation!(
            c"vkGetPhysicalDeviceXlibPresentationSupportKHR", u32, display: Pointer, visual: vk::VisualID
        ),
        "vkGetPhysicalDeviceWaylandPresentationSupport" => presentation!(
            c"vkGetPhysicalDeviceWaylandPresentationSupportKHR", u32, display: Pointer
        ),
        _ => return None,
    })
}

unsafe extern "system" fn properties(
    physical: vk::PhysicalDevice,
    count: &mut u32,
    out: *mut vk::QueueFamilyProperties,
) {
    let mut all = FAMILIES.map(|_| vk::QueueFamilyProperties2::default());
    properties2(physical, &mut { INDICES.end }, all.as_mut_ptr());
    _ = enumerate(&all.map(|it| it.queue_family_properties), count, out);
}

unsafe extern "system" fn properties2(
    physical: vk::PhysicalDevice,
    count: &mut u32,
    out: *mut vk::QueueFamilyProperties2,
) {
    if out.is_null() {
        *count = INDICES.end;
        return;
    }
    *count = INDICES.end.min(*count);
    query(physical, |instance| {
        let next = instance.next.fp_v1_1().get_physical_device_queue_family_properties2;
        for (index, &lacking) in FAMILIES[..*count as usize].iter().enumerate() {
            next(physical, &mut 1, out.add(index));
            let family = &mut (*out.add(index)).queue_family_properties;
            family.queue_flags &= !lacking;
            family.queue_count = QUEUES_PER_FAMILY as u32;
        }
        Ok(())
    })
}

/// A barrier, which may hand a resource from one family to another.
trait Barrier: Copy {
    /// The same without that transfer, for a command buffer of `family`.
    fn for_driver(self, family: u32) -> Self;
}

macro_rules! barriers {
    ($($ty:ident $(, $old:ident = $new:ident)?;)*) => {$(
        impl Barrier for vk::$ty<'_> {
            fn for_driver(mut self, _family: u32) -> Self {
                // A release and its acquire both name a change of layout, which happens only once.
                $(if self.src_queue_family_index != _family
                    && INDICES.contains(&self.src_queue_family_index)
                    && self.dst_queue_family_index == _family
                {
                    self.$old = self.$new;
                })?
                for index in [&mut self.src_queue_family_index, &mut self.dst_queue_family_index] {
                    if INDICES.contains(index) {
                        *index = 0;
                    }
                }
                self
            }
        }
    )*};
}

barriers! {
    BufferMemoryBarrier;
    BufferMemoryBarrier2;
    ImageMemoryBarrier, old_layout = new_layout;
    ImageMemoryBarrier2, old_layout = new_layout;
}

impl Layer {
    fn barriers<T: Barrier>(&self, buffer: vk::CommandBuffer, barriers: &[T]) -> Result<Vec<T>> {
        self.record(buffer, |recording| {
            Ok(barriers.iter().map(|it| it.for_driver(recording.family)).collect())
        })
    }

    /// Gives `command` the segment, and the dependencies as the driver is to get them.
    unsafe fn with_dependencies(
        &self,
        buffer: vk::CommandBuffer,
        infos: &[vk::DependencyInfo],
        command: impl FnOnce(vk::CommandBuffer, &[vk::DependencyInfo]),
    ) -> Result<()> {
        let barriers = infos.iter().map(|it| {
            let buffers = array(it.p_buffer_memory_barriers, it.buffer_memory_barrier_count);
            let images = array(it.p_image_memory_barriers, it.image_memory_barrier_count);
            Ok((self.barriers(buffer, buffers)?, self.barriers(buffer, images)?))
        });
        let barriers = barriers.collect::<Result<Vec<_>>>()?;
        let infos = infos.iter().zip(&barriers).map(|(info, (buffers, images))| {
            info.buffer_memory_barriers(buffers).image_memory_barriers(images)
        });
        Ok(command(self.segment(buffer)?, &Vec::from_iter(infos)))
    }
}

hooks! {
    fn vkGetDeviceQueue(layer, _device: vk::Device, family: u32, index: u32, out: *mut vk::Queue) -> () {
        Ok(out.write(layer.queues.offered(family, index)))
    }

    fn vkGetDeviceQueue2(layer, _device: vk::Device, info: &vk::DeviceQueueInfo2, out: *mut vk::Queue) -> () {
        Ok(out.write(layer.queues.offered(info.queue_family_index, info.queue_index)))
    }

    /// Names, tags and labels of queues stop here, since the driver knows none of those handles.
    fn vkSetDebugUtilsObjectNameEXT(
        layer,
        device: vk::Device,
        info: &vk::DebugUtilsObjectNameInfoEXT,
    ) -> vk::Result {
        let next: vk::PFN_vkSetDebugUtilsObjectNameEXT = layer.command("vkSetDebugUtilsObjectNameEXT");
        if info.object_type == vk::ObjectType::QUEUE { SUCCESS } else { Ok(next(device, info)) }
    }

    fn vkSetDebugUtilsObjectTagEXT(
        layer,
        device: vk::Device,
        info: &vk::DebugUtilsObjectTagInfoEXT,
    ) -> vk::Result {
        let next: vk::PFN_vkSetDebugUtilsObjectTagEXT = layer.command("vkSetDebugUtilsObjectTagEXT");
        if info.object_type == vk::ObjectType::QUEUE { SUCCESS } else { Ok(next(device, info)) }
    }

    fn vkQueueBeginDebugUtilsLabelEXT(_layer, _queue: vk::Queue, _label: Pointer) -> () {
        Ok(())
    }

    fn vkQueueInsertDebugUtilsLabelEXT(_layer, _queue: vk::Queue, _label: Pointer) -> () {
        Ok(())
    }

    fn vkQueueEndDebugUtilsLabelEXT(_layer, _queue: vk::Queue) -> () {
        Ok(())
    }

    fn vkCmdPipelineBarrier(
        layer,
        buffer: vk::CommandBuffer,
        from: vk::PipelineStageFlags,
        to: vk::PipelineStageFlags,
        flags: vk::DependencyFlags,
        memory_count: u32,
        memories: *const vk::MemoryBarrier,
        buffer_count: u32,
        buffers: *const vk::BufferMemoryBarrier,
        image_count: u32,
        images: *const vk::ImageMemoryBarrier,
    ) -> () {
        let buffers = layer.barriers(buffer, array(buffers, buffer_count))?;
        let images = layer.barriers(buffer, array(images, image_count))?;
        let (segment, memories) = (layer.segment(buffer)?, array(memories, memory_count));
        Ok(layer.next.cmd_pipeline_barrier(segment, from, to, flags, memories, &buffers, &images))
    }

    fn vkCmdWaitEvents(
        layer,
        buffer: vk::CommandBuffer,
        event_count: u32,
        events: *const vk::Event,
        from: vk::PipelineStageFlags,
        to: vk::PipelineStageFlags,
        memory_count: u32,
        memories: *const vk::MemoryBarrier,
        buffer_count: u32,
        buffers: *const vk::BufferMemoryBarrier,
        image_count: u32,
        images: *const vk::ImageMemoryBarrier,
    ) -> () {
        let buffers = layer.barriers(buffer, array(buffers, buffer_count))?;
        let images = layer.barriers(buffer, array(images, image_count))?;
        let (events, memories) = (array(events, event_count), array(memories, memory_count));
        let segment = layer.segment(buffer)?;
        Ok(layer.next.cmd_wait_events(segment, events, from, to, memories, &buffers, &images))
    }

    fn vkCmdPipelineBarrier2(layer, buffer: vk::CommandBuffer, info: &vk::DependencyInfo) -> () {
        layer.with_dependencies(buffer, &[*info], |segment, infos| {
            layer.next.cmd_pipeline_barrier2(segment, &infos[0])
        })
    }

    fn vkCmdSetEvent2(layer, buffer: vk::CommandBuffer, event: vk::Event, info: &vk::DependencyInfo) -> () {
        layer.with_dependencies(buffer, &[*info], |segment, infos| {
            layer.next.cmd_set_event2(segment, event, &infos[0])
        })
    }

    fn vkCmdWaitEvents2(
        layer,
        buffer: vk::CommandBuffer,
        count: u32,
        events: *const vk::Event,
        infos: *const vk::DependencyInfo,
    ) -> () {
        layer.with_dependencies(buffer, array(infos, count), |segment, infos| {
            layer.next.cmd_wait_events2(segment, array(events, count), infos)
        })
    }
}
