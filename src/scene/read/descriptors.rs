//! The bindings of descriptor sets.

use std::collections::BTreeMap;

use super::node::{Node, Result};
use super::{Reader, images};
use crate::DescriptorKind::{self, *};
use crate::device;
use crate::scene::{Binding, Descriptor, Image};

const KINDS: [DescriptorKind; 9] = [
    AccelerationStructure,
    UniformBuffer,
    StorageBuffer,
    UniformTexelBuffer,
    StorageTexelBuffer,
    StorageImage,
    CombinedImageSampler,
    SampledImage,
    Sampler,
];

/// Why a scene may have the name `""`.
#[derive(Clone, Copy)]
pub(super) struct Nulls {
    pub null_descriptors: bool,
    pub holes: bool,
}

impl<'a> Reader<'a> {
    pub(super) fn bindings(
        &self,
        sets: Node<'a>,
        images: &[Image],
        samplers: &[device::Sampler],
        nulls: Nulls,
    ) -> Result<BTreeMap<(u32, u32), Binding>> {
        let mut bindings = BTreeMap::new();
        for (set, node) in sets.numbered(7)? {
            for (number, node) in node.numbered(u32::MAX)? {
                let (node, kind) = node.one_of(&KINDS.map(|kind| (kind.name(), kind)))?;
                node.require(node.items().len() > 0, "one or more names")?;
                let resources = node.items().map(|item| match item.as_str() {
                    Some("") if nulls.holes => Ok(Descriptor::default()),
                    Some("") if kind != Sampler => {
                        let what =
                            "a name, unless `null_descriptors = true` or `partially_bound = true`";
                        item.require(nulls.null_descriptors, what).map(|()| Descriptor::default())
                    }
                    _ => self.descriptor(item, kind, images, samplers),
                });
                let resources = resources.collect::<Result<_>>()?;
                bindings.insert((set, number), Binding { kind, resources });
            }
        }
        Ok(bindings)
    }

    fn descriptor(
        &self,
        item: Node<'a>,
        kind: DescriptorKind,
        images: &[Image],
        samplers: &[device::Sampler],
    ) -> Result<Descriptor> {
        let texture = |name| {
            let index = self.images.entries.len() + self.textures.resolve(name)?;
            Ok(Descriptor { index: Some(index), sampler: Some(images[index].sampler) })
        };
        let index = match kind {
            AccelerationStructure => self.top_levels.resolve(item)?,
            StorageImage => self.images.resolve(item)?,
            UniformBuffer | StorageBuffer => self.buffers.resolve(item)?,
            UniformTexelBuffer | StorageTexelBuffer => {
                let index = self.buffers.resolve(item)?;
                let format = self.buffers.entries[index].required("format")?;
                images::format(format, kind == StorageTexelBuffer).map(|_| index)?
            }
            Sampler if self.textures.find(item.string()?).is_none() && !samplers.is_empty() => {
                let sampler = samplers[self.samplers.resolve(item)?];
                return Ok(Descriptor { index: None, sampler: Some(sampler) });
            }
            CombinedImageSampler if item.as_str().is_none() => {
                item.allow(&["texture", "sampler"])?;
                let sampler = Some(samplers[self.samplers.resolve(item.required("sampler")?)?]);
                return Ok(Descriptor { sampler, ..texture(item.required("texture")?)? });
            }
            _ => return texture(item),
        };
        Ok(Descriptor { index: Some(index), sampler: None })
    }
}
