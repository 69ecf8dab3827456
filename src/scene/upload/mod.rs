//! A scene's resources in a device's memory.

#[cfg(all(test, feature = "spirv"))]
mod intel_builder;

use std::collections::BTreeMap;
use std::ops::Range;

use super::output::Storage;
use super::{
    Binding, Data, Descriptor, DescriptorKind, EmbeddedStructure, Output, Placement, Scene,
};
use crate::bvh::{Bvh, Leaves};
use crate::device::{Device, Fault, Format, Image, ImageKind, Sampler};
use crate::runtime::{self, AccelerationStructure, Buffer, Runtime};

/// What a descriptor refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    /// A uniform or storage buffer.
    Buffer {
        /// The address of its first byte, a multiple of 256 unless the scene chooses its place.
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
    pub(super) buffers: Vec<Buffer>,
    /// For each buffer, its format as a texel buffer.
    formats: Vec<Option<Format>>,
    pub(super) images: Vec<runtime::Image>,
    top_levels: Vec<AccelerationStructure>,
    /// The room of each top level that lies within a buffer, and its index.
    embedded: Vec<(Buffer, usize)>,
}

impl Scene {
    /// Allocates and fills the buffers and images, and builds the acceleration structures. They
    /// last as long as the device. Making descriptors and shader tables is left to a runtime.
    pub fn upload(&self, gpu: &mut dyn Device, leaves: Leaves) -> Result<Resources, Fault> {
        self.upload_to(&mut Runtime::new(gpu), leaves).map_err(|error| match error {
            runtime::Error::Device(fault) => fault,
            other => Fault::usage(other.to_string()),
        })
    }

    pub(super) fn upload_to(
        &self,
        gpu: &mut Runtime<impl Device>,
        leaves: Leaves,
    ) -> runtime::Result<Resources> {
        let mut resources = Resources {
            buffers: allocate(gpu, &Vec::from_iter(&self.buffers))?,
            formats: self.buffers.iter().map(|buffer| buffer.format).collect(),
            images: Vec::new(),
            top_levels: Vec::new(),
            embedded: Vec::new(),
        };
        for (buffer, memory) in self.buffers.iter().zip(&resources.buffers) {
            resources.fill(gpu, memory, &buffer.data)?;
        }
        let texels = allocate(gpu, &Vec::from_iter(self.images.iter().map(|it| &it.texels)))?;
        for (image, texels) in self.images.iter().zip(texels) {
            let created = gpu.create_view(texels, image.shape.into())?;
            resources.fill(gpu, created.as_ref(), &image.texels.data)?;
            for bytes in &image.non_resident {
                let start = created.as_ref().address() + bytes.start;
                gpu.device_mut().unbind(start, bytes.end - bytes.start)?;
            }
            resources.images.push(created);
        }

        let bottom_levels = self.bottom_levels.iter().map(|geometries| {
            gpu.build_bottom_level(&Vec::from_iter(
                geometries.iter().map(|it| it.for_builder(leaves)),
            ))
        });
        let bottom_levels = bottom_levels.collect::<runtime::Result<Vec<_>>>()?;
        for instances in &self.top_levels {
            let instances =
                instances.iter().map(|it| it.with_structure(&bottom_levels[it.structure]));
            resources.top_levels.push(gpu.build_top_level(&Vec::from_iter(instances))?);
        }
        for (index, buffer) in self.buffers.iter().enumerate() {
            for EmbeddedStructure { top_level, room } in &buffer.structures {
                let room = resources.buffers[index].slice(room.start, room.end - room.start)?;
                let bytes = gpu.read(&resources.top_levels[*top_level])?;
                if bytes.len() as u64 > room.size()
                    || !room.address().is_multiple_of(Bvh::ALIGNMENT)
                {
                    let (name, needed) = (&self.buffer_names[index], bytes.len());
                    return Err(Fault::usage(format!(
                        "a structure in `{name}` needs {needed} bytes, at a multiple of {}",
                        Bvh::ALIGNMENT
                    ))
                    .into());
                }
                gpu.write(&room, 0, &bytes)?;
                resources.embedded.push((room, *top_level));
            }
        }
        Ok(resources)
    }
}

/// Zeroed memory for each buffer. Those at chosen addresses come first, so that no other is in their way.
fn allocate(
    gpu: &mut Runtime<impl Device>,
    all: &[&super::Buffer],
) -> runtime::Result<Vec<Buffer>> {
    let chosen = all.iter().enumerate().filter_map(|(index, it)| match it.placement {
        Placement::At(start) => Some((index, start..start + it.size as u64)),
        _ => None,
    });
    let mut chosen = Vec::from_iter(chosen);
    chosen.sort_by_key(|(_, range)| range.start);
    let (indices, ranges): (Vec<_>, Vec<_>) = chosen.into_iter().unzip();
    let mut wholes = BTreeMap::new();
    if !ranges.is_empty() {
        wholes.extend(indices.into_iter().zip(gpu.create_buffers_at(&ranges)?));
    }
    for (index, it) in all.iter().enumerate().filter(|(_, it)| it.placement == Placement::Anywhere)
    {
        wholes.insert(index, gpu.create_buffer(it.size as u64)?);
    }
    let memory = all.iter().enumerate().map(|(index, it)| match it.placement {
        Placement::Part { whole, offset } => wholes[&whole].slice(offset, it.size as u64),
        _ => Ok(wholes[&index].clone()),
    });
    memory.collect()
}

/// The arguments of these methods must come from the scene that was uploaded.
impl Resources {
    /// The data, with its addresses filled in.
    pub fn bytes(&self, data: &Data) -> Vec<u8> {
        let mut bytes = data.bytes.clone();
        for (position, address) in self.addresses(data) {
            bytes[position..][..address.len()].copy_from_slice(&address);
        }
        bytes
    }

    /// The addresses in the data, each with its position.
    fn addresses(&self, data: &Data) -> impl Iterator<Item = (usize, [u8; 8])> {
        data.addresses.iter().map(|it| {
            (it.position, self.buffers[it.buffer].address().wrapping_add(it.offset).to_le_bytes())
        })
    }

    fn fill(
        &self,
        gpu: &mut Runtime<impl Device>,
        memory: &Buffer,
        data: &Data,
    ) -> runtime::Result<()> {
        gpu.write(memory, 0, &data.bytes)?;
        self.addresses(data)
            .try_for_each(|(position, address)| gpu.write(memory, position as u64, &address))
    }

    /// The elements of a binding.
    pub fn bound(&self, binding: &Binding) -> impl ExactSizeIterator<Item = Resource> {
        binding.resources.iter().map(|&Descriptor { index, sampler }| match binding.kind {
            DescriptorKind::AccelerationStructure => Resource::AccelerationStructure {
                root: index.map_or(0, |index| self.top_levels[index].root()),
            },
            DescriptorKind::UniformBuffer | DescriptorKind::StorageBuffer => {
                let buffer = index.map(|index| &self.buffers[index]);
                let (address, size) = buffer.map_or((0, 0), |it| (it.address(), it.size() as u32));
                Resource::Buffer { address, size }
            }
            kind => {
                let image = match index {
                    None => Image::NULL,
                    Some(index) if kind.is_texel_buffer() => self.texel_buffer(index),
                    Some(index) => self.images[index].surface(),
                };
                Resource::Image { image, sampler: sampler.unwrap_or_default() }
            }
        })
    }

    /// For each top level that shaders reach by an address within a buffer: the room that it has
    /// there, and the structure of which that holds a copy.
    pub fn embedded_structures(
        &self,
    ) -> impl Iterator<Item = (Range<u64>, &AccelerationStructure)> {
        self.embedded.iter().map(|(room, index)| {
            (room.address()..room.address() + room.size(), &self.top_levels[*index])
        })
    }

    fn texel_buffer(&self, index: usize) -> Image {
        let (buffer, format) = (&self.buffers[index], self.formats[index]);
        let format = format.expect("the scene's reader asks for a format");
        let row = Image::plane(buffer.address(), format, buffer.size() as u32 / format.bytes(), 1);
        Image { kind: ImageKind::Buffer, ..row }
    }

    /// The elements of a binding, for the runtime that the scene was uploaded to.
    pub(super) fn bind(
        &self,
        gpu: &mut Runtime<impl Device>,
        binding: &Binding,
    ) -> runtime::Result<Vec<runtime::Resource>> {
        let element = |&Descriptor { index, sampler }: &Descriptor| {
            if let (DescriptorKind::Sampler, Some(sampler)) = (binding.kind, sampler) {
                return Ok((&gpu.create_sampler(sampler)?).into());
            }
            let Some(index) = index else { return Ok(runtime::Resource::Null) };
            Ok(match binding.kind {
                DescriptorKind::AccelerationStructure => (&self.top_levels[index]).into(),
                DescriptorKind::UniformBuffer | DescriptorKind::StorageBuffer => {
                    (&self.buffers[index]).into()
                }
                DescriptorKind::StorageImage | DescriptorKind::SampledImage => {
                    (&self.images[index]).into()
                }
                DescriptorKind::UniformTexelBuffer | DescriptorKind::StorageTexelBuffer => {
                    (&gpu.create_view(&self.buffers[index], self.texel_buffer(index).into())?)
                        .into()
                }
                DescriptorKind::CombinedImageSampler => {
                    (&self.images[index], &gpu.create_sampler(sampler.unwrap_or_default())?).into()
                }
                kind => return Err(Fault::usage(format!("a scene has no such `{kind}`")).into()),
            })
        };
        binding.resources.iter().map(element).collect()
    }

    /// What an output's buffer or image holds now. The room of a structure reads as zeros, since
    /// its addresses differ from run to run.
    pub fn read(&self, gpu: &dyn Device, output: &Output) -> Result<Vec<u8>, Fault> {
        let memory = match output.storage {
            Storage::Buffer(index) => &self.buffers[index],
            Storage::Image(index) => self.images[index].as_ref(),
        };
        let mut bytes = gpu.read(memory.address(), output.size)?;
        for (room, _) in self.embedded_structures() {
            let offset = |at: u64| at.saturating_sub(memory.address()).min(memory.size()) as usize;
            bytes[offset(room.start)..offset(room.end)].fill(0);
        }
        Ok(bytes)
    }
}
