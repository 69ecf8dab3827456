//! A scene's resources in a device's memory.

#[cfg(all(test, feature = "spirv"))]
mod intel_builder;

use super::bvh::{self, BLOCK, Bounds, Leaf, Leaves};
use crate::device::{Device, Fault, Format, Image, ImageKind, Sampler};
use crate::scene::output::Storage;
use crate::scene::{Binding, Buffer, Data, DescriptorKind, Output, Scene};

/// The most that Vulkan lets a device demand of a uniform or storage buffer.
const BUFFER_ALIGNMENT: u64 = 256;

/// What a descriptor refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    /// A uniform or storage buffer.
    Buffer {
        /// The address of its first byte, a multiple of 256.
        address: u64,
        /// Its size in bytes.
        size: u32,
    },
    /// A top-level acceleration structure.
    AccelerationStructure {
        /// The address of its root node.
        root: u64,
    },
    /// A storage image, or a texture.
    Image {
        /// The texels.
        image: Image,
        /// How a texture is sampled.
        sampler: Sampler,
    },
}

/// Where a scene's buffers, images and acceleration structures are.
#[derive(Clone, Debug)]
pub struct Resources {
    /// The address and the size of each buffer.
    pub(super) buffers: Vec<(u64, u32)>,
    /// For each buffer, its format as a texel buffer.
    formats: Vec<Option<Format>>,
    images: Vec<(Image, Sampler)>,
    roots: Vec<u64>,
}

impl Scene {
    /// Allocates and fills the buffers and images, and builds the acceleration structures. Making
    /// descriptors and shader tables is left to a runtime.
    pub fn upload(&self, gpu: &mut dyn Device, leaves: Leaves) -> Result<Resources, Fault> {
        let formats = self.buffers.iter().map(|buffer| buffer.format).collect();
        let mut resources = Resources { buffers: vec![], formats, images: vec![], roots: vec![] };
        for buffer in &self.buffers {
            let address = gpu.allocate(buffer.size as u64, BUFFER_ALIGNMENT)?;
            resources.buffers.push((address, buffer.size as u32));
        }
        for (buffer, &(address, _)) in self.buffers.iter().zip(&resources.buffers) {
            resources.fill(gpu, address, buffer)?;
        }
        for image in &self.images {
            let address = gpu.allocate(image.texels.size as u64, BUFFER_ALIGNMENT)?;
            resources.fill(gpu, address, &image.texels)?;
            resources.images.push((Image { address, ..image.shape }, image.sampler));
        }

        let mut bottom_levels = Vec::new();
        for geometries in &self.bottom_levels {
            let all = (0..).zip(geometries).flat_map(|(index, each)| each.leaves(index, leaves));
            bottom_levels.push(store_structure(gpu, &all.collect::<Vec<_>>())?);
        }
        for instances in &self.top_levels {
            let all = (0..).zip(instances).filter_map(|(index, instance)| {
                let (root, bounds) = bottom_levels[instance.bottom_level];
                (!bounds.is_empty()).then(|| instance.leaf(index, root, bounds))
            });
            resources.roots.push(store_structure(gpu, &all.collect::<Vec<_>>())?.0);
        }
        Ok(resources)
    }
}

fn store_structure(gpu: &mut dyn Device, leaves: &[Leaf]) -> Result<(u64, Bounds), Fault> {
    let (bytes, bounds) = bvh::build(leaves);
    let root = gpu.allocate(bytes.len() as u64, BLOCK as u64)?;
    gpu.write(root, &bytes).map(|()| (root, bounds))
}

/// The arguments of these methods must come from the scene that was uploaded.
impl Resources {
    /// The data, with its addresses filled in.
    pub fn bytes(&self, data: &Data) -> Vec<u8> {
        let mut bytes = data.bytes.clone();
        for address in &data.addresses {
            let value = self.buffers[address.buffer].0.wrapping_add(address.offset);
            bytes[address.position..][..8].copy_from_slice(&value.to_le_bytes());
        }
        bytes
    }

    fn fill(&self, gpu: &mut dyn Device, address: u64, buffer: &Buffer) -> Result<(), Fault> {
        const ZEROS: [u8; 4096] = [0; _];
        gpu.write(address, &self.bytes(&buffer.data))?;
        (buffer.data.len()..buffer.size).step_by(ZEROS.len()).try_for_each(|start| {
            gpu.write(address + start as u64, &ZEROS[..ZEROS.len().min(buffer.size - start)])
        })
    }

    /// The elements of a binding.
    pub fn bound(&self, binding: &Binding) -> impl ExactSizeIterator<Item = Resource> {
        binding.resources.iter().map(|&index| match binding.kind {
            DescriptorKind::AccelerationStructure => {
                Resource::AccelerationStructure { root: index.map_or(0, |index| self.roots[index]) }
            }
            DescriptorKind::UniformBuffer | DescriptorKind::StorageBuffer => {
                let (address, size) = index.map_or((0, 0), |index| self.buffers[index]);
                Resource::Buffer { address, size }
            }
            DescriptorKind::UniformTexelBuffer | DescriptorKind::StorageTexelBuffer => {
                let index = index.expect("no texel buffer is null");
                let (address, size) = self.buffers[index];
                let format = self.formats[index].expect("the scene's reader asks for a format");
                let row = Image::plane(address, format, size / format.bytes(), 1);
                let image = Image { kind: ImageKind::Buffer, ..row };
                Resource::Image { image, sampler: Sampler::default() }
            }
            _ => {
                let (image, sampler) = self.images[index.expect("no image is null")];
                Resource::Image { image, sampler }
            }
        })
    }

    /// What an output's buffer or image holds now.
    pub fn read(&self, gpu: &dyn Device, output: &Output) -> Result<Vec<u8>, Fault> {
        let address = match output.storage {
            Storage::Buffer(index) => self.buffers[index].0,
            Storage::Image(index) => self.images[index].0.address,
        };
        gpu.read(address, output.size)
    }
}
