//! What shaders expect to find at each binding, so that a runtime can check its descriptors.

use std::fmt;

use cranelift_codegen::ir::SourceLoc;

use crate::{DescriptorKind, Error, ErrorKind, ImageDimension, ImageType, ShaderId};

/// How an error about a binding refers to the shader, for a caller that knows a better name.
pub(crate) const ANY_SHADER: &str = "a shader";

/// What a shader takes a [`Descriptor`](crate::Descriptor) for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ResourceKind {
    /// It reads the address, which both a buffer and an acceleration structure have.
    Address,
    /// It reads the size, which only a buffer has.
    Buffer,
    /// It declares a uniform buffer.
    UniformBuffer,
    /// It declares a storage buffer.
    StorageBuffer,
    /// It declares a structure, or passes the address straight to a trace or a ray query.
    AccelerationStructure,
    /// It reads the image handle.
    Image,
    /// It declares a storage image or texel buffer, or loads or stores through the handle.
    StorageImage,
    /// It declares a sampled image or uniform texel buffer, or samples or fetches through the handle.
    SampledImage,
    /// It reads the sampler handle.
    Sampler,
    /// It reads the descriptor's bits, and so takes any kind.
    Any,
}

impl fmt::Display for ResourceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Address | Self::Buffer => "a buffer",
            Self::UniformBuffer => "a uniform buffer",
            Self::StorageBuffer => "a storage buffer",
            Self::AccelerationStructure => "an acceleration structure",
            Self::Image => "an image",
            Self::StorageImage => "a storage image",
            Self::SampledImage => "a sampled image",
            Self::Sampler => "a sampler",
            Self::Any => "a descriptor",
        })
    }
}

/// One way in which shaders use a binding, and the first place that does so.
///
/// Equality ignores the location, so that moving a shader's text does not change what it compiles to.
#[derive(Clone, Copy, Debug, Eq)]
#[non_exhaustive]
pub struct BindingUse {
    /// The descriptor set.
    pub set: u32,
    /// The binding within the set.
    pub binding: u32,
    /// What its descriptors must provide.
    pub kind: ResourceKind,
    /// For a storage image or a sampled image: its shape and format.
    pub image: Option<ImageType>,
    /// The first shader that uses it in this way.
    pub shader: ShaderId,
    /// Where that shader reads the descriptor, in the terms of
    /// [`Error::location`](crate::Error::location).
    pub location: SourceLoc,
}

impl PartialEq for BindingUse {
    fn eq(&self, other: &Self) -> bool {
        let key = |it: &Self| (it.set, it.binding, it.kind, it.image, it.shader);
        key(self) == key(other)
    }
}

impl BindingUse {
    /// Whether a descriptor of this kind will do. An image's shape and format are another matter.
    pub fn accepts(&self, kind: DescriptorKind) -> bool {
        kind.provides(self.kind)
            && self.image.is_none_or(|image| match image.dimension {
                _ if kind == DescriptorKind::Mutable => true,
                ImageDimension::Coordinates(_) => true,
                dimension => kind.is_texel_buffer() == (dimension == ImageDimension::Buffer),
            })
    }

    /// The uses of each binding, from a list that is sorted by set and binding.
    pub(crate) fn by_binding(uses: &[Self]) -> impl Iterator<Item = &[Self]> {
        uses.chunk_by(|a, b| (a.set, a.binding) == (b.set, b.binding))
    }

    /// The likeliest kind that all of one binding's uses accept.
    pub(crate) fn common_kind(uses: &[Self]) -> Option<DescriptorKind> {
        if uses.iter().all(|it| it.kind == ResourceKind::Any) {
            return Some(DescriptorKind::Mutable);
        }
        // A mutable binding would suit any uses, and so would hide that they disagree.
        let mut kinds =
            DescriptorKind::ALL.iter().copied().filter(|&it| it != DescriptorKind::Mutable);
        kinds.find(|&kind| uses.iter().all(|it| it.accepts(kind)))
    }

    /// Refuses a descriptor that one of a binding's uses accepts none of `kinds` for. `state` says
    /// what is wrong with the binding, as in "is not bound".
    pub(crate) fn check_kind(
        uses: &[Self],
        kinds: &[DescriptorKind],
        state: impl fmt::Display,
    ) -> Result<(), Error> {
        // The later kinds are the more specific ones, and so the better advice.
        let unmet = uses.iter().filter(|it| !kinds.iter().any(|&kind| it.accepts(kind)));
        let unmet = unmet.max_by_key(|it| it.kind != ResourceKind::Any);
        let Some(unmet) = unmet else { return Ok(()) };
        let error = match (unmet.image.map(|it| it.dimension), unmet.kind) {
            (Some(ImageDimension::Buffer), ResourceKind::StorageImage) => {
                unmet.refuse(state, "a storage texel buffer")
            }
            (Some(ImageDimension::Buffer), _) => unmet.refuse(state, "a uniform texel buffer"),
            (_, kind) => unmet.refuse(state, kind),
        };
        let needed = Self::common_kind(uses).or_else(|| Self::common_kind(&[*unmet]));
        Err(error.about_binding(unmet.set, unmet.binding, needed))
    }

    pub(crate) fn refuse(&self, state: impl fmt::Display, needed: impl fmt::Display) -> Error {
        let Self { set, binding, .. } = *self;
        let message =
            format!("set {set}, binding {binding} {state}, but {ANY_SHADER} needs {needed}");
        let error = Error::new(ErrorKind::Invalid, message).about_binding(set, binding, None);
        error.in_shader(self.shader.index()).at_location(self.location)
    }
}
