//! Layouts and descriptor sets, which the layer keeps a copy of on the host.

use std::collections::BTreeMap;
use std::sync::Arc;

use ash::vk::{self, DescriptorType as Type};
use xelift::{DescriptorCount, DescriptorKind};

use crate::objects::BufferRange;

#[derive(Default)]
pub struct SetLayout(pub BTreeMap<u32, Binding>);

pub struct Binding {
    pub ty: Type,
    /// For an inline uniform block, the size in bytes.
    pub count: u32,
    pub immutable_samplers: Vec<vk::Sampler>,
}

pub struct PipelineLayout {
    pub sets: Vec<Arc<SetLayout>>,
    pub push_constant_bytes: u32,
}

pub struct Template {
    pub entries: Vec<vk::DescriptorUpdateTemplateEntry>,
    pub bind_point: vk::PipelineBindPoint,
}

/// One element of a binding. It names objects, which a launch looks up.
#[derive(Clone, Copy, Debug)]
pub enum Descriptor {
    Buffer(BufferRange),
    /// With its type, which a mutable binding does not give.
    Image(Type, vk::DescriptorImageInfo),
    TexelBuffer(vk::BufferView),
    Structure(vk::AccelerationStructureKHR),
    /// An inline uniform block is written as an array of bytes.
    Byte(u8),
}

/// Descriptors for consecutive elements, which run on into the next bindings.
#[derive(Clone)]
pub struct Write {
    pub binding: u32,
    pub first: u32,
    pub ty: Type,
    pub descriptors: Vec<Descriptor>,
}

#[derive(Clone)]
pub struct DescriptorSet {
    pub layout: Arc<SetLayout>,
    /// What has been written, by binding and element.
    pub elements: BTreeMap<(u32, u32), Descriptor>,
}

impl Binding {
    pub fn is_dynamic(&self) -> bool {
        matches!(self.ty, Type::UNIFORM_BUFFER_DYNAMIC | Type::STORAGE_BUFFER_DYNAMIC)
    }

    /// `None` for a type that no compute or ray-tracing shader can use.
    fn kind(&self) -> Option<DescriptorKind> {
        Some(match self.ty {
            Type::SAMPLER => DescriptorKind::Sampler,
            Type::COMBINED_IMAGE_SAMPLER => DescriptorKind::CombinedImageSampler,
            Type::SAMPLED_IMAGE => DescriptorKind::SampledImage,
            Type::STORAGE_IMAGE => DescriptorKind::StorageImage,
            Type::UNIFORM_TEXEL_BUFFER => DescriptorKind::UniformTexelBuffer,
            Type::STORAGE_TEXEL_BUFFER => DescriptorKind::StorageTexelBuffer,
            Type::UNIFORM_BUFFER | Type::UNIFORM_BUFFER_DYNAMIC | Type::INLINE_UNIFORM_BLOCK => {
                DescriptorKind::UniformBuffer
            }
            Type::STORAGE_BUFFER | Type::STORAGE_BUFFER_DYNAMIC => DescriptorKind::StorageBuffer,
            Type::ACCELERATION_STRUCTURE_KHR => DescriptorKind::AccelerationStructure,
            Type::MUTABLE_EXT => DescriptorKind::Mutable,
            _ => return None,
        })
    }
}

impl SetLayout {
    /// The binding and element of each descriptor from one on.
    pub fn elements_from(&self, binding: u32, first: u32) -> impl Iterator<Item = (u32, u32)> {
        let mut skipped = first;
        self.0.range(binding..).flat_map(move |(&number, binding)| {
            let start = skipped;
            skipped = skipped.saturating_sub(binding.count);
            (start..binding.count).map(move |element| (number, element))
        })
    }

    /// The elements that take dynamic offsets, in the order that those are given.
    pub fn dynamic_elements(&self) -> impl Iterator<Item = (u32, u32)> {
        let dynamic = self.0.iter().filter(|(_, binding)| binding.is_dynamic());
        dynamic.flat_map(|(&number, binding)| (0..binding.count).map(move |it| (number, it)))
    }
}

impl PipelineLayout {
    /// Every set is pushed, since a launch stages its resources anew anyway.
    pub fn for_compiler(&self) -> xelift::PipelineLayout {
        let mut layout =
            xelift::PipelineLayout::new().with_runtime_values(self.push_constant_bytes);
        for (number, set) in (0..).zip(&self.sets) {
            let mut pushed = xelift::SetLayout::pushed();
            for (&index, binding) in set.0.iter().filter(|(_, it)| it.count > 0) {
                let Some(kind) = binding.kind() else { continue };
                let is_single = binding.count == 1 || binding.ty == Type::INLINE_UNIFORM_BLOCK;
                let count =
                    if is_single { DescriptorCount::Fixed(1) } else { DescriptorCount::Variable };
                pushed = pushed.with_array(index, kind, count);
            }
            layout = layout.with_set(number, pushed);
        }
        layout
    }
}

impl DescriptorSet {
    /// A set with nothing in it but its immutable samplers.
    pub fn new(layout: Arc<SetLayout>) -> Self {
        let samplers = layout.0.iter().filter(|(_, it)| it.ty == Type::SAMPLER);
        let elements = samplers.flat_map(|(&number, binding)| {
            let elements = 0..binding.immutable_samplers.len() as u32;
            elements
                .map(move |it| ((number, it), Descriptor::Image(Type::SAMPLER, Default::default())))
        });
        Self { elements: elements.collect(), layout }
    }

    pub fn write(&mut self, write: &Write) {
        let places = self.layout.elements_from(write.binding, write.first);
        self.elements.extend(places.zip(write.descriptors.iter().copied()));
    }

    pub fn binding(&self, number: u32) -> impl Iterator<Item = (u32, Descriptor)> {
        self.elements.range((number, 0)..=(number, u32::MAX)).map(|(at, it)| (at.1, *it))
    }
}
