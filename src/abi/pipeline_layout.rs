//! The sets, bindings and runtime values that a caller fixes ahead of its shaders.

use std::collections::BTreeMap;
use std::fmt;

use super::layout::descriptor;
use crate::{Error, ErrorKind, Pipeline, ResourceKind, Result};

/// Shaders name sets by numbers below this.
const SETS: u32 = 32;
/// Kernels reach into a set with 31-bit offsets.
pub(crate) const MAX_SET_BYTES: u64 = 1 << 31;
/// The globals keep room for up to eight descriptors of each pushed binding, so this many make
/// 8 MiB at most.
const MAX_PUSHED_BINDINGS: usize = 1 << 16;

/// A descriptor type, named as in Vulkan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DescriptorKind {
    /// A top-level structure.
    AccelerationStructure,
    /// A buffer that is only read.
    UniformBuffer,
    /// A buffer.
    StorageBuffer,
    /// An image that is read and written by texel.
    StorageImage,
    /// A texture's texels and its sampler.
    CombinedImageSampler,
    /// A texture's texels.
    SampledImage,
    /// A texture's sampler.
    Sampler,
    /// A buffer that is only read, as texels of its format.
    UniformTexelBuffer,
    /// A buffer, as texels of its format.
    StorageTexelBuffer,
    /// Any of the others, element by element. Nothing checks that a shader takes each for what it is.
    Mutable,
}

impl DescriptorKind {
    /// Every kind. Of two kinds that could serve the same shader, the likelier one comes first.
    pub const ALL: &[Self] = &[
        Self::StorageBuffer,
        Self::UniformBuffer,
        Self::AccelerationStructure,
        Self::SampledImage,
        Self::StorageImage,
        Self::Sampler,
        Self::CombinedImageSampler,
        Self::UniformTexelBuffer,
        Self::StorageTexelBuffer,
        Self::Mutable,
    ];

    /// Its name in a scene.
    pub fn name(self) -> &'static str {
        match self {
            Self::AccelerationStructure => "acceleration_structure",
            Self::UniformBuffer => "uniform_buffer",
            Self::StorageBuffer => "storage_buffer",
            Self::StorageImage => "storage_image",
            Self::CombinedImageSampler => "combined_image_sampler",
            Self::SampledImage => "sampled_image",
            Self::Sampler => "sampler",
            Self::UniformTexelBuffer => "uniform_texel_buffer",
            Self::StorageTexelBuffer => "storage_texel_buffer",
            Self::Mutable => "mutable",
        }
    }

    /// Whether a descriptor of this kind gives what a shader needs.
    pub fn provides(self, needed: ResourceKind) -> bool {
        use ResourceKind::*;
        match self {
            _ if needed == Any => true,
            Self::Mutable => true,
            Self::AccelerationStructure => matches!(needed, Address | AccelerationStructure),
            Self::UniformBuffer => matches!(needed, Address | Buffer | UniformBuffer),
            Self::StorageBuffer => matches!(needed, Address | Buffer | StorageBuffer),
            Self::StorageImage | Self::StorageTexelBuffer => matches!(needed, Image | StorageImage),
            Self::SampledImage | Self::UniformTexelBuffer => matches!(needed, Image | SampledImage),
            Self::CombinedImageSampler => matches!(needed, Image | SampledImage | Sampler),
            Self::Sampler => needed == Sampler,
        }
    }

    /// Whether a binding of this kind can hold a descriptor that is any of `kinds`.
    pub(crate) fn holds(self, kinds: &[Self]) -> bool {
        self == Self::Mutable || kinds.contains(&self)
    }

    /// Whether its texels are those of a buffer.
    pub fn is_texel_buffer(self) -> bool {
        matches!(self, Self::UniformTexelBuffer | Self::StorageTexelBuffer)
    }
}

impl fmt::Display for DescriptorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// How many descriptors a binding has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum DescriptorCount {
    /// This many, and at least one.
    Fixed(u32),
    /// As many as each launch brings: a bindless heap. In a set in memory, only the last binding
    /// can be one.
    Variable,
}

/// One binding of a [`SetLayout`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct SetBinding {
    /// The type of each descriptor.
    pub kind: DescriptorKind,
    /// Their number. A shader that indexes past them reads the last one.
    pub count: DescriptorCount,
}

/// The bindings of one descriptor set.
///
/// In memory, a set is the [descriptors](crate::Descriptor::bytes) of its bindings, in order and
/// without gaps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct SetLayout {
    /// By binding number. The numbers may leave gaps.
    pub bindings: BTreeMap<u32, SetBinding>,
    /// Whether each launch brings the descriptors, as with Vulkan's push descriptors. Otherwise the
    /// set is in the caller's memory, and a launch brings its address.
    pub is_pushed: bool,
}

impl SetLayout {
    /// An empty set in the caller's memory. A launch costs the same whatever its size.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty set that each launch copies into its globals, which saves shaders a load. It suits
    /// a few descriptors.
    pub fn pushed() -> Self {
        Self { is_pushed: true, ..Self::default() }
    }

    /// A set in the caller's memory that is just an array of descriptors, of any kinds and any length.
    pub fn heap() -> Self {
        Self::new().with_array(0, DescriptorKind::Mutable, DescriptorCount::Variable)
    }

    /// Adds a binding of one descriptor.
    #[must_use]
    pub fn with(self, binding: u32, kind: DescriptorKind) -> Self {
        self.with_array(binding, kind, DescriptorCount::Fixed(1))
    }

    /// Adds a binding of several descriptors.
    #[must_use]
    pub fn with_array(
        mut self,
        binding: u32,
        kind: DescriptorKind,
        count: DescriptorCount,
    ) -> Self {
        self.bindings.insert(binding, SetBinding { kind, count });
        self
    }

    /// Each binding, with the offset in bytes of its first descriptor from the set's address.
    pub fn offsets(&self) -> impl Iterator<Item = (u32, SetBinding, u64)> {
        self.bindings.iter().scan(0_u64, |end, (&number, &binding)| {
            let offset = *end;
            *end = offset.saturating_add(binding.bytes(0));
            Some((number, binding, offset))
        })
    }

    /// The size of the set in memory, with `variable_count` descriptors in its bindless heap if it
    /// has one. A heap has room for one descriptor at least.
    pub fn bytes(&self, variable_count: u32) -> u64 {
        self.bindings.values().fold(0, |sum, it| it.bytes(variable_count).saturating_add(sum))
    }

    /// Refuses a set that no pipeline can use. The error calls it `name`.
    pub(crate) fn check(&self, name: &dyn fmt::Display) -> Result<()> {
        let last = self.bindings.keys().next_back();
        for (number, binding) in &self.bindings {
            let problem = match binding.count {
                DescriptorCount::Fixed(0) => "has no descriptors",
                DescriptorCount::Variable if !self.is_pushed && Some(number) != last => {
                    "has a variable count, but is not the last of its set"
                }
                _ => continue,
            };
            let message = format!("{name}, binding {number} {problem}");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let problem = if self.bytes(0) > MAX_SET_BYTES {
            format!("{} descriptors", MAX_SET_BYTES / u64::from(descriptor::BYTES))
        } else if self.is_pushed && self.bindings.len() > MAX_PUSHED_BINDINGS {
            format!("{MAX_PUSHED_BINDINGS} pushed bindings")
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Limit, format!("{name} has more than {problem}")))
    }
}

impl SetBinding {
    /// How many descriptors there is room for, if a bindless heap has `variable_count`.
    pub fn capacity(self, variable_count: u32) -> u32 {
        match self.count {
            DescriptorCount::Fixed(count) => count,
            DescriptorCount::Variable => variable_count.max(1),
        }
    }

    fn bytes(self, variable_count: u32) -> u64 {
        u64::from(self.capacity(variable_count)) * u64::from(descriptor::BYTES)
    }
}

/// The resources that a pipeline's shaders may use, as a `VkPipelineLayout` has them.
///
/// Where each descriptor and runtime value lies depends on the layout alone, so pipelines with equal
/// layouts share their sets, whatever their shaders are.
///
/// ```
/// use xelift::DescriptorKind::{AccelerationStructure, CombinedImageSampler, StorageImage};
/// use xelift::{DescriptorCount, Pipeline, PipelineLayout, SetLayout};
///
/// let frame = SetLayout::pushed().with(0, AccelerationStructure).with(1, StorageImage);
/// let textures = SetLayout::new().with_array(0, CombinedImageSampler, DescriptorCount::Variable);
/// let mut pipeline = Pipeline::new();
/// pipeline.layout =
///     Some(PipelineLayout::new().with_set(0, frame).with_set(1, textures).with_runtime_values(64));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PipelineLayout {
    /// By set number, which is below 32. The numbers may leave gaps.
    pub sets: BTreeMap<u32, SetLayout>,
    /// The size of the runtime values, which are Vulkan's push constants. Each launch gives them all.
    pub runtime_value_bytes: u32,
}

impl PipelineLayout {
    /// The set whose binding 0 is the resource heap of `SPV_EXT_descriptor_heap`.
    pub const RESOURCE_HEAP: u32 = SETS - 2;
    /// The set whose binding 0 is the sampler heap.
    pub const SAMPLER_HEAP: u32 = SETS - 1;

    /// A layout without sets or runtime values.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a set.
    #[must_use]
    pub fn with_set(mut self, set: u32, layout: SetLayout) -> Self {
        self.sets.insert(set, layout);
        self
    }

    /// Adds the resource heap and the sampler heap, each as a [heap](SetLayout::heap).
    #[must_use]
    pub fn with_heaps(self) -> Self {
        self.with_set(Self::RESOURCE_HEAP, SetLayout::heap())
            .with_set(Self::SAMPLER_HEAP, SetLayout::heap())
    }

    /// Sets the size of the runtime values.
    #[must_use]
    pub fn with_runtime_values(self, bytes: u32) -> Self {
        Self { runtime_value_bytes: bytes, ..self }
    }

    /// Refuses a layout that no pipeline can use. Compiling asks this itself.
    pub fn check(&self) -> Result<()> {
        let limit = |message| Err(Error::new(ErrorKind::Limit, message));
        if self.runtime_value_bytes > Pipeline::MAX_BYTES {
            let most = Pipeline::MAX_BYTES;
            return limit(format!("the layout has more than {most} bytes of runtime values"));
        }
        if let Some((set, _)) = self.sets.range(SETS..).next() {
            return limit(format!("the layout has set {set}, but sets are numbered below {SETS}"));
        }
        self.sets.iter().try_for_each(|(set, layout)| layout.check(&format_args!("set {set}")))
    }
}
