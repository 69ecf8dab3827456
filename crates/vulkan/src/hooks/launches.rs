//! The commands that become xelift's work: launches, and builds and copies of structures.

use ash::vk::{
    AccelerationStructureBuildGeometryInfoKHR as BuildInfo,
    AccelerationStructureBuildRangeInfoKHR as BuildRange, StridedDeviceAddressRegionKHR as Table,
};

use super::recording::Recording;
use super::*;
use crate::commands::{Groups, Rays, Work};
use crate::geometry::{Build, GeometryInput, Input, Triangles};
use crate::objects::BufferRange;

impl Layer {
    unsafe fn add_work(
        &self,
        buffer: vk::CommandBuffer,
        work: impl FnOnce(&Recording) -> Work,
    ) -> Result<()> {
        self.record(buffer, |recording| recording.add_work(self, Arc::new(work(recording))))
    }

    pub(super) unsafe fn dispatch(&self, buffer: vk::CommandBuffer, groups: Groups) -> Result<()> {
        self.add_work(buffer, |it| Work::Dispatch(it.compute.clone(), groups))
    }
}

unsafe fn read_build(info: &BuildInfo, ranges: *const BuildRange) -> Build {
    let geometry = |index| {
        if info.p_geometries.is_null() {
            &**info.pp_geometries.add(index)
        } else {
            &*info.p_geometries.add(index)
        }
    };
    let mut parts = array(ranges, info.geometry_count)
        .iter()
        .enumerate()
        .map(|(index, range)| (geometry(index), range));
    let input = match info.ty {
        vk::AccelerationStructureTypeKHR::TOP_LEVEL => {
            let (data, range) =
                parts.next().map(|(it, range)| (it.geometry.instances, *range)).unwrap_or_default();
            let address = data.data.device_address + u64::from(range.primitive_offset);
            Input::Instances {
                address,
                count: range.primitive_count,
                are_pointers: data.array_of_pointers != 0,
            }
        }
        _ => Input::Geometries(
            parts.map(|(geometry, range)| read_geometry(geometry, range)).collect(),
        ),
    };
    Build { structure: info.dst_acceleration_structure, input }
}

unsafe fn read_geometry(
    geometry: &vk::AccelerationStructureGeometryKHR,
    range: &BuildRange,
) -> GeometryInput {
    let (is_opaque, count) =
        (geometry.flags.contains(vk::GeometryFlagsKHR::OPAQUE), range.primitive_count);
    let offset = u64::from(range.primitive_offset);
    if geometry.geometry_type == vk::GeometryTypeKHR::AABBS {
        let boxes = geometry.geometry.aabbs;
        let address = boxes.data.device_address + offset;
        return GeometryInput { is_opaque, count, address, stride: boxes.stride, triangles: None };
    }
    let data = geometry.geometry.triangles;
    let index_size = if data.index_type == vk::IndexType::UINT16 { 2 } else { 4 };
    let indices = (data.index_type != vk::IndexType::NONE_KHR)
        .then(|| (data.index_data.device_address + offset, index_size));
    let first =
        data.vertex_data.device_address + u64::from(range.first_vertex) * data.vertex_stride;
    let transform = Some(data.transform_data.device_address).filter(|&it| it != 0);
    let transform = transform.map(|it| it + u64::from(range.transform_offset));
    let triangles = Some(Triangles { format: data.vertex_format, indices, transform });
    let address = if indices.is_some() { first } else { first + offset };
    GeometryInput { is_opaque, count, address, stride: data.vertex_stride, triangles }
}

hooks! {
    fn vkCmdDispatch(layer, buffer: vk::CommandBuffer, x: u32, y: u32, z: u32) -> () {
        layer.dispatch(buffer, Groups::Direct { first: [0; 3], count: [x, y, z] })
    }

    fn vkCmdDispatchBase(
        layer,
        buffer: vk::CommandBuffer,
        base_x: u32,
        base_y: u32,
        base_z: u32,
        x: u32,
        y: u32,
        z: u32,
    ) -> () {
        layer.dispatch(buffer, Groups::Direct { first: [base_x, base_y, base_z], count: [x, y, z] })
    }

    fn vkCmdDispatchIndirect(
        layer,
        buffer: vk::CommandBuffer,
        arguments: vk::Buffer,
        offset: u64,
    ) -> () {
        let size = BufferRange { buffer: arguments, offset, size: vk::WHOLE_SIZE };
        layer.dispatch(buffer, Groups::Indirect(size.into()))
    }

    fn vkCmdTraceRaysKHR(
        layer,
        buffer: vk::CommandBuffer,
        raygen: &Table,
        miss: &Table,
        hit: &Table,
        callable: &Table,
        width: u32,
        height: u32,
        depth: u32,
    ) -> () {
        let rays = Rays::Direct([*raygen, *miss, *hit, *callable], [width, height, depth]);
        layer.add_work(buffer, |it| Work::Trace(it.rays.clone(), rays))
    }

    fn vkCmdTraceRaysIndirectKHR(
        layer,
        buffer: vk::CommandBuffer,
        raygen: &Table,
        miss: &Table,
        hit: &Table,
        callable: &Table,
        size: u64,
    ) -> () {
        let rays = Rays::Indirect([*raygen, *miss, *hit, *callable], size);
        layer.add_work(buffer, |it| Work::Trace(it.rays.clone(), rays))
    }

    fn vkCmdTraceRaysIndirect2KHR(layer, buffer: vk::CommandBuffer, arguments: u64) -> () {
        layer.add_work(buffer, |it| Work::Trace(it.rays.clone(), Rays::WhollyIndirect(arguments)))
    }

    /// A pipeline's stacks already suit its recursion depth.
    fn vkCmdSetRayTracingPipelineStackSizeKHR(
        _layer,
        _buffer: vk::CommandBuffer,
        _size: u32,
    ) -> () {
        Ok(())
    }

    fn vkCmdBuildAccelerationStructuresKHR(
        layer,
        buffer: vk::CommandBuffer,
        count: u32,
        infos: *const BuildInfo,
        ranges: *const *const BuildRange,
    ) -> () {
        (layer.next_structures.cmd_build_acceleration_structures_khr)(
            layer.segment(buffer)?,
            count,
            infos,
            ranges,
        );
        let builds = array(infos, count)
            .iter()
            .zip(array(ranges, count))
            .map(|(info, &ranges)| read_build(info, ranges));
        layer.add_work(buffer, |_| Work::Build(builds.collect()))
    }

    fn vkCmdCopyAccelerationStructureKHR(
        layer,
        buffer: vk::CommandBuffer,
        info: &vk::CopyAccelerationStructureInfoKHR,
    ) -> () {
        (layer.next_structures.cmd_copy_acceleration_structure_khr)(layer.segment(buffer)?, info);
        layer.add_work(buffer, |_| Work::Copy { from: info.src, to: info.dst })
    }

    fn vkCmdCopyAccelerationStructureToMemoryKHR(
        layer,
        buffer: vk::CommandBuffer,
        info: &vk::CopyAccelerationStructureToMemoryInfoKHR,
    ) -> () {
        (layer.next_structures.cmd_copy_acceleration_structure_to_memory_khr)(
            layer.segment(buffer)?,
            info,
        );
        layer.add_work(buffer, |_| Work::Serialize { from: info.src, to: info.dst.device_address })
    }

    fn vkCmdCopyMemoryToAccelerationStructureKHR(
        layer,
        buffer: vk::CommandBuffer,
        info: &vk::CopyMemoryToAccelerationStructureInfoKHR,
    ) -> () {
        (layer.next_structures.cmd_copy_memory_to_acceleration_structure_khr)(
            layer.segment(buffer)?,
            info,
        );
        layer
            .add_work(buffer, |_| Work::Deserialize { from: info.src.device_address, to: info.dst })
    }
}
