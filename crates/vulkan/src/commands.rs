//! The work that a command buffer holds for xelift.

use std::collections::BTreeMap;
use std::sync::Arc;

use ash::vk;

use crate::descriptors::DescriptorSet;
use crate::geometry::Build;
use crate::objects::Place;
use crate::pipeline::Pipeline;

/// A part of a command buffer.
#[derive(Clone)]
pub enum Step {
    /// A segment of the driver's commands.
    Driver(vk::CommandBuffer),
    Layer(Arc<Work>),
}

pub enum Work {
    Dispatch(BindPoint, Groups),
    Trace(BindPoint, Rays),
    Build(Vec<Build>),
    Copy { from: vk::AccelerationStructureKHR, to: vk::AccelerationStructureKHR },
    Serialize { from: vk::AccelerationStructureKHR, to: u64 },
    Deserialize { from: u64, to: vk::AccelerationStructureKHR },
}

pub enum Groups {
    Direct { first: [u32; 3], count: [u32; 3] },
    Indirect(Place),
}

/// The raygen, miss, hit and callable tables.
pub type Tables = [vk::StridedDeviceAddressRegionKHR; 4];

pub enum Rays {
    Direct(Tables, [u32; 3]),
    /// With the address of the size.
    Indirect(Tables, u64),
    /// The address of a `VkTraceRaysIndirectCommand2KHR`.
    WhollyIndirect(u64),
}

/// The state of the compute or the ray-tracing bind point.
#[derive(Clone, Default)]
pub struct BindPoint {
    pub pipeline: Option<Arc<Pipeline>>,
    pub sets: BTreeMap<u32, BoundSet>,
    pub push_constants: Vec<u8>,
}

#[derive(Clone)]
pub enum BoundSet {
    /// Its contents are read when a launch runs, so they can be updated after binding. The dynamic
    /// offsets are by binding and element.
    Allocated(vk::DescriptorSet, BTreeMap<(u32, u32), u32>),
    Pushed(DescriptorSet),
}
