//! From the bound descriptor sets to the resources of a launch.

use std::collections::{BTreeSet, HashMap};

use ash::vk::{self, DescriptorType as Type};
use xelift::device::ImageKind;
use xelift::runtime::{Buffer, ImageDescription, Program, Resource};

use crate::commands::{BindPoint, BoundSet, Tables};
use crate::descriptors::Descriptor;
use crate::engine::Runtime;
use crate::error::{Error, Result};
use crate::formats;
use crate::mirror::Mirror;
use crate::objects::{Objects, Place, find};
use crate::structures::Structures;

/// The descriptors of a binding that shaders use, with dynamic offsets and immutable samplers applied.
pub struct Bound {
    pub set: u32,
    pub binding: u32,
    ty: Type,
    elements: Vec<(u32, Descriptor)>,
}

pub fn bindings(program: &Program, state: &BindPoint, objects: &Objects) -> Result<Vec<Bound>> {
    let used = BTreeSet::from_iter(
        program.compiled().binding_uses().iter().map(|it| (it.set, it.binding)),
    );
    let bound = |(set, binding)| {
        let missing = || Error::new(format_args!("set {set}, binding {binding} is not bound"));
        let (contents, offsets) = match state.sets.get(&set).ok_or_else(missing)? {
            BoundSet::Allocated(handle, offsets) => {
                (&find(&objects.sets, *handle)?.1, Some(offsets))
            }
            BoundSet::Pushed(contents) => (contents, None),
        };
        let layout = contents.layout.0.get(&binding).ok_or_else(missing)?;
        let elements = contents.binding(binding).map(|(index, mut descriptor)| {
            match &mut descriptor {
                Descriptor::Buffer(range) => {
                    let offset = offsets.and_then(|it| it.get(&(binding, index)));
                    range.offset += u64::from(offset.copied().unwrap_or(0));
                }
                Descriptor::Image(_, vk::DescriptorImageInfo { sampler, .. }) => {
                    *sampler =
                        layout.immutable_samplers.get(index as usize).copied().unwrap_or(*sampler);
                }
                _ => {}
            }
            (index, descriptor)
        });
        let mut elements = Vec::from_iter(elements);
        if layout.ty == Type::INLINE_UNIFORM_BLOCK
            && elements.last().is_none_or(|it| it.0 + 1 < layout.count)
        {
            elements.push((layout.count - 1, Descriptor::Byte(0)));
        }
        Ok(Bound { set, binding, ty: layout.ty, elements })
    };
    used.into_iter().map(bound).collect()
}

/// The buffers that are bound or hold a table, and for shaders that follow addresses all that have one.
pub fn reachable_buffers(
    bindings: &[Bound],
    tables: Option<Tables>,
    follows_addresses: bool,
    objects: &Objects,
) -> Vec<std::ops::Range<u64>> {
    let bound = bindings.iter().flat_map(|it| &it.elements).filter_map(|(_, it)| match it {
        Descriptor::Buffer(range) => objects.buffers.get(&range.buffer),
        Descriptor::TexelBuffer(view) => {
            objects.buffers.get(&objects.buffer_views.get(view)?.0.buffer)
        }
        _ => None,
    });
    let range = |it: &crate::objects::Buffer| it.address().map(|start| start..start + it.size);
    let addressable = objects.buffers.values().filter(|it| it.is_addressable).filter_map(range);
    let reached = addressable.filter(|it| {
        follows_addresses || tables.iter().flatten().any(|table| it.contains(&table.device_address))
    });
    reached.chain(bound.filter_map(range)).collect()
}

/// Makes the device's resources for descriptors.
pub struct Staging<'a> {
    pub gpu: &'a mut Runtime,
    pub mirror: &'a mut Mirror,
    pub structures: &'a mut Structures,
    pub objects: &'a Objects,
    pub samplers: HashMap<xelift::device::Sampler, xelift::runtime::Sampler>,
}

impl Staging<'_> {
    pub fn array(&mut self, bound: &Bound) -> Result<Vec<Resource>> {
        let length = bound.elements.last().map_or(1, |it| it.0 as usize + 1);
        if bound.ty == Type::INLINE_UNIFORM_BLOCK {
            let mut bytes = vec![0; length];
            for &(index, descriptor) in &bound.elements {
                if let Descriptor::Byte(byte) = descriptor {
                    bytes[index as usize] = byte;
                }
            }
            return Ok(vec![Resource::Buffer(self.gpu.create_buffer_with(&bytes)?)]);
        }
        let mut resources = vec![Resource::Null; length];
        for &(index, descriptor) in &bound.elements {
            resources[index as usize] = self.resource(descriptor)?.unwrap_or_default();
        }
        Ok(resources)
    }

    /// `None` if the descriptor is null or its object is gone, which Vulkan allows while it is not used.
    fn resource(&mut self, descriptor: Descriptor) -> Result<Option<Resource>> {
        let objects = self.objects;
        let buffer =
            |place: Place| objects.locate(place).ok().map(|(at, size)| Buffer::borrowed(at, size));
        Ok(match descriptor {
            Descriptor::Buffer(range) => buffer(range.into()).map(Resource::Buffer),
            Descriptor::TexelBuffer(view) => {
                let Some(&(range, format)) = objects.buffer_views.get(&view) else {
                    return Ok(None);
                };
                let (Some(texels), format) = (buffer(range.into()), formats::format(format)?)
                else {
                    return Ok(None);
                };
                let size = [(texels.size() / u64::from(format.bytes())) as u32, 1, 1];
                let description = ImageDescription::new(format, ImageKind::Buffer, size);
                Some(Resource::Image(self.gpu.create_view(texels, description)?))
            }
            Descriptor::Structure(handle) => {
                let Some(place) = objects.structures.get(&handle).and_then(|it| buffer(*it)) else {
                    return Ok(None);
                };
                self.structures
                    .top_level(self.gpu, place.address())?
                    .map(Resource::AccelerationStructure)
            }
            Descriptor::Image(ty, info) => match ty {
                Type::SAMPLER => self.sampler(info.sampler)?.map(Resource::Sampler),
                Type::COMBINED_IMAGE_SAMPLER => {
                    let both = self.image(info.image_view, ty)?.zip(self.sampler(info.sampler)?);
                    both.map(|(image, sampler)| Resource::Texture(image, sampler))
                }
                _ => self.image(info.image_view, ty)?.map(Resource::Image),
            },
            Descriptor::Byte(_) => None,
        })
    }

    fn image(&mut self, view: vk::ImageView, ty: Type) -> Result<Option<xelift::runtime::Image>> {
        let Some(view) = self.objects.views.get(&view) else { return Ok(None) };
        let texels = view.texels(self.objects)?;
        self.mirror.image(self.gpu, self.objects, texels, ty == Type::STORAGE_IMAGE).map(Some)
    }

    fn sampler(&mut self, handle: vk::Sampler) -> Result<Option<xelift::runtime::Sampler>> {
        let Some(description) = self.objects.samplers.get(&handle).cloned().transpose()? else {
            return Ok(None);
        };
        if !self.samplers.contains_key(&description) {
            self.samplers.insert(description, self.gpu.create_sampler(description)?);
        }
        Ok(self.samplers.get(&description).cloned())
    }
}
