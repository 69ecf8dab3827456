//! What the layer knows of the program's objects.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use ash::vk;

use crate::descriptors::{DescriptorSet, PipelineLayout, SetLayout, Template};
use crate::error::{Error, Result};
use crate::host::HostMemory;
use crate::images::{Image, View};
use crate::pipeline::Pipeline;

#[derive(Default)]
pub struct Objects {
    pub memories: HashMap<vk::DeviceMemory, HostMemory>,
    pub buffers: HashMap<vk::Buffer, Buffer>,
    pub buffer_views: HashMap<vk::BufferView, (BufferRange, vk::Format)>,
    pub images: HashMap<vk::Image, Image>,
    pub views: HashMap<vk::ImageView, View>,
    /// A sampler that xelift lacks is an error only once a launch binds it.
    pub samplers: HashMap<vk::Sampler, Result<xelift::device::Sampler>>,
    pub structures: HashMap<vk::AccelerationStructureKHR, Place>,
    pub set_layouts: HashMap<vk::DescriptorSetLayout, Arc<SetLayout>>,
    pub layouts: HashMap<vk::PipelineLayout, Arc<PipelineLayout>>,
    pub sets: HashMap<vk::DescriptorSet, (vk::DescriptorPool, DescriptorSet)>,
    pub templates: HashMap<vk::DescriptorUpdateTemplate, Arc<Template>>,
    pub modules: HashMap<vk::ShaderModule, Arc<[u8]>>,
    pub pipelines: HashMap<vk::Pipeline, Arc<Pipeline>>,
}

pub struct Buffer {
    pub size: u64,
    /// Whether shaders can reach it without a descriptor.
    pub is_addressable: bool,
    pub backing: Backing,
}

pub enum Backing {
    Unbound,
    Memory {
        memory: vk::DeviceMemory,
        address: u64,
    },
    /// The addresses that Lavapipe reserves for the buffer, and binds pages into.
    Sparse(HostMemory),
}

#[derive(Clone, Copy, Debug)]
pub struct BufferRange {
    pub buffer: vk::Buffer,
    pub offset: u64,
    /// It can be `vk::WHOLE_SIZE`.
    pub size: u64,
}

/// Some device memory, in either of the ways that commands name it.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    Buffer(BufferRange),
    Addressed { address: u64, size: u64 },
}

impl From<BufferRange> for Place {
    fn from(range: BufferRange) -> Self {
        Self::Buffer(range)
    }
}

/// The object behind a handle.
pub fn find<H: vk::Handle + Copy + Eq + Hash, T>(table: &HashMap<H, T>, handle: H) -> Result<&T> {
    let missing = || format!("{:#x} is no {:?} that the layer knows", handle.as_raw(), H::TYPE);
    table.get(&handle).ok_or_else(|| Error::new(missing()))
}

impl Buffer {
    pub fn address(&self) -> Option<u64> {
        match &self.backing {
            Backing::Unbound => None,
            Backing::Memory { address, .. } => Some(*address),
            Backing::Sparse(memory) => Some(memory.range().start),
        }
    }
}

impl Objects {
    /// The address and the size of a place.
    pub fn locate(&self, place: impl Into<Place>) -> Result<(u64, u64)> {
        let BufferRange { buffer, offset, size } = match place.into() {
            Place::Buffer(range) => range,
            Place::Addressed { address, size } => return Ok((address, size)),
        };
        let buffer = find(&self.buffers, buffer)?;
        let address = buffer.address().ok_or_else(|| {
            Error::new("a buffer has no memory, or is sparse and has no device address")
        })?;
        Ok((address + offset, size.min(buffer.size.saturating_sub(offset))))
    }

    /// Every stretch of memory, none of which overlaps another.
    pub fn host_memories(&self) -> impl Iterator<Item = &HostMemory> {
        let sparse = self.buffers.values().filter_map(|buffer| match &buffer.backing {
            Backing::Sparse(memory) => Some(memory),
            _ => None,
        });
        self.memories.values().chain(sparse)
    }

    pub fn memory_at(&self, address: u64, size: u64) -> Result<&HostMemory> {
        let missing = || format!("the {size} bytes at {address:#x} are in no device memory");
        self.host_memories().find(|it| it.holds(address, size)).ok_or_else(|| Error::new(missing()))
    }

    pub fn read(&self, address: u64, size: u64) -> Result<Vec<u8>> {
        if size == 0 {
            return Ok(Vec::new());
        }
        let memory = self.memory_at(address, size)?;
        let mut bytes = vec![0; size as usize];
        memory.read(address, &mut bytes).map(|()| bytes)
    }

    pub fn free_memory(&mut self, freed: vk::DeviceMemory) {
        self.memories.remove(&freed);
        for buffer in self.buffers.values_mut() {
            if matches!(buffer.backing, Backing::Memory { memory, .. } if memory == freed) {
                buffer.backing = Backing::Unbound;
            }
        }
        for image in self.images.values_mut() {
            image.backing.take_if(|(memory, _)| *memory == freed);
        }
    }
}

/// The `N` bytes at an offset, for `from_le_bytes`.
pub fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[offset + index])
}
