//! `VK_KHR_device_address_commands`, whose commands take addresses in place of buffers.
//!
//! `ash` does not have this extension, so its types are declared here.

use super::*;
use crate::commands::Groups;
use crate::objects::Place;

/// The commands that only have to be [forwarded](super::forward).
#[allow(non_camel_case_types)]
pub(super) mod signatures {
    use super::{Pointer, vk};

    type WithInfo = unsafe extern "system" fn(vk::CommandBuffer, Pointer);
    pub type PFN_vkCmdDrawIndirect2KHR = WithInfo;
    pub type PFN_vkCmdDrawIndexedIndirect2KHR = WithInfo;
    pub type PFN_vkCmdDrawIndirectCount2KHR = WithInfo;
    pub type PFN_vkCmdDrawIndexedIndirectCount2KHR = WithInfo;
    pub type PFN_vkCmdCopyMemoryKHR = WithInfo;
    pub type PFN_vkCmdCopyMemoryToImageKHR = WithInfo;
    pub type PFN_vkCmdCopyImageToMemoryKHR = WithInfo;
    pub type PFN_vkCmdUpdateMemoryKHR =
        unsafe extern "system" fn(vk::CommandBuffer, Pointer, vk::Flags, u64, Pointer);
    pub type PFN_vkCmdFillMemoryKHR =
        unsafe extern "system" fn(vk::CommandBuffer, Pointer, vk::Flags, u32);
    pub type PFN_vkCmdCopyQueryPoolResultsToMemoryKHR = unsafe extern "system" fn(
        vk::CommandBuffer,
        vk::QueryPool,
        u32,
        u32,
        Pointer,
        vk::Flags,
        vk::QueryResultFlags,
    );
}

/// The start of a structure. None of these has an extension, so `next` is null.
#[derive(Clone, Copy)]
#[repr(C)]
struct Header {
    _ty: vk::StructureType,
    _next: usize,
}

/// `VkDeviceAddressRangeKHR`.
#[derive(Clone, Copy)]
#[repr(C)]
struct AddressRange {
    address: u64,
    size: u64,
}

impl From<AddressRange> for Place {
    fn from(AddressRange { address, size }: AddressRange) -> Self {
        Self::Addressed { address, size }
    }
}

/// `VkDispatchIndirect2InfoKHR`.
#[repr(C)]
struct DispatchInfo {
    _header: Header,
    range: AddressRange,
    _address_flags: vk::Flags,
}

/// `VkAccelerationStructureCreateInfo2KHR`.
#[repr(C)]
struct StructureInfo {
    _header: Header,
    _flags: vk::AccelerationStructureCreateFlagsKHR,
    range: AddressRange,
    _address_flags: vk::Flags,
    _ty: vk::AccelerationStructureTypeKHR,
}

/// `VkBindIndexBuffer3InfoKHR`.
#[derive(Clone, Copy)]
#[repr(C)]
struct IndexBufferInfo {
    _header: Header,
    _range: AddressRange,
    _address_flags: vk::Flags,
    _ty: vk::IndexType,
}

/// `VkBindVertexBuffer3InfoKHR`.
#[derive(Clone, Copy)]
#[repr(C)]
struct VertexBufferInfo {
    _header: Header,
    _sets_stride: vk::Bool32,
    _range: AddressRange,
    _stride: u64,
    _address_flags: vk::Flags,
}

hooks! {
    fn vkCmdDispatchIndirect2KHR(layer, buffer: vk::CommandBuffer, info: &DispatchInfo) -> () {
        layer.dispatch(buffer, Groups::Indirect(info.range.into()))
    }

    fn vkCreateAccelerationStructure2KHR(
        layer,
        device: vk::Device,
        info: &StructureInfo,
        allocator: Allocator,
        out: *mut vk::AccelerationStructureKHR,
    ) -> vk::Result {
        let create: unsafe extern "system" fn(_, _, _, _) -> vk::Result =
            layer.command("vkCreateAccelerationStructure2KHR");
        create(device, info, allocator, out).result()?;
        layer.objects().structures.insert(*out, info.range.into());
        SUCCESS
    }

    fn vkCmdBindIndexBuffer3KHR(layer, buffer: vk::CommandBuffer, info: &IndexBufferInfo) -> () {
        let info = *info;
        layer.set_state(buffer, move |layer, segment| {
            let bind: unsafe extern "system" fn(_, _) = layer.command("vkCmdBindIndexBuffer3KHR");
            bind(segment, &raw const info)
        })
    }

    fn vkCmdBindVertexBuffers3KHR(
        layer,
        buffer: vk::CommandBuffer,
        first: u32,
        count: u32,
        infos: *const VertexBufferInfo,
    ) -> () {
        let infos = array(infos, count).to_vec();
        layer.set_state(buffer, move |layer, segment| {
            let bind: unsafe extern "system" fn(_, _, _, _) =
                layer.command("vkCmdBindVertexBuffers3KHR");
            bind(segment, first, count, infos.as_ptr())
        })
    }
}
