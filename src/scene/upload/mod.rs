//! A scene's resources in a device's memory.

#[cfg(all(test, feature = "spirv"))]
mod intel_builder;

use super::output::Storage;
use super::{Binding, Data, DescriptorKind, Output, Scene};
use crate::bvh::Leaves;
use crate::device::{Device, Fault, Format, Image, ImageKind, Sampler};
use crate::runtime::{self, AccelerationStructure, Buffer, Runtime};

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
    pub(super) buffers: Vec<Buffer>,
    /// For each buffer, its format as a texel buffer.
    formats: Vec<Option<Format>>,
    images: Vec<(runtime::Image, Sampler)>,
    top_levels: Vec<AccelerationStructure>,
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
        let buffers = self.buffers.iter().map(|buffer| gpu.create_buffer(buffer.size as u64));
        let mut resources = Resources {
            buffers: buffers.collect::<runtime::Result<_>>()?,
            formats: self.buffers.iter().map(|buffer| buffer.format).collect(),
            images: Vec::new(),
            top_levels: Vec::new(),
        };
        for (buffer, memory) in self.buffers.iter().zip(&resources.buffers) {
            resources.fill(gpu, memory, &buffer.data)?;
        }
        for image in &self.images {
            let created = gpu.create_image(image.shape.into())?;
            resources.fill(gpu, created.as_ref(), &image.texels.data)?;
            for bytes in &image.non_resident {
                let start = created.as_ref().address() + bytes.start;
                gpu.device_mut().unbind(start, bytes.end - bytes.start)?;
            }
            resources.images.push((created, image.sampler));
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
        Ok(resources)
    }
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
        binding.resources.iter().map(|&index| match binding.kind {
            DescriptorKind::AccelerationStructure => Resource::AccelerationStructure {
                root: index.map_or(0, |index| self.top_levels[index].root()),
            },
            DescriptorKind::UniformBuffer | DescriptorKind::StorageBuffer => {
                let buffer = index.map(|index| &self.buffers[index]);
                let (address, size) = buffer.map_or((0, 0), |it| (it.address(), it.size() as u32));
                Resource::Buffer { address, size }
            }
            kind => {
                let (image, sampler) = match index {
                    None => (Image::NULL, Sampler::default()),
                    Some(index) if kind.is_texel_buffer() => {
                        (self.texel_buffer(index), Sampler::default())
                    }
                    Some(index) => (self.images[index].0.surface(), self.images[index].1),
                };
                Resource::Image { image, sampler }
            }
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
        let element = |&index: &Option<usize>| {
            let Some(index) = index else { return Ok(runtime::Resource::Null) };
            Ok(match binding.kind {
                DescriptorKind::AccelerationStructure => (&self.top_levels[index]).into(),
                DescriptorKind::UniformBuffer | DescriptorKind::StorageBuffer => {
                    (&self.buffers[index]).into()
                }
                DescriptorKind::StorageImage | DescriptorKind::SampledImage => {
                    (&self.images[index].0).into()
                }
                DescriptorKind::UniformTexelBuffer | DescriptorKind::StorageTexelBuffer => {
                    (&gpu.create_view(&self.buffers[index], self.texel_buffer(index).into())?)
                        .into()
                }
                DescriptorKind::Mutable => {
                    return Err(Fault::usage("a scene has no mutable bindings").into());
                }
                DescriptorKind::Sampler => (&gpu.create_sampler(self.images[index].1)?).into(),
                DescriptorKind::CombinedImageSampler => {
                    let (image, sampler) = &self.images[index];
                    (image, &gpu.create_sampler(*sampler)?).into()
                }
            })
        };
        binding.resources.iter().map(element).collect()
    }

    /// What an output's buffer or image holds now.
    pub fn read(&self, gpu: &dyn Device, output: &Output) -> Result<Vec<u8>, Fault> {
        let memory = match output.storage {
            Storage::Buffer(index) => &self.buffers[index],
            Storage::Image(index) => self.images[index].0.as_ref(),
        };
        gpu.read(memory.address(), output.size)
    }
}
