//! What can be bound, and whether it is what shaders expect.

use std::fmt;

use super::error::{Result, invalid};
use super::image_shape::ImageShape;
use super::{AccelerationStructure, Buffer, Image, Runtime, Sampler};
use crate::device::{Device, Format};
use crate::{BindingUse, Descriptor, DescriptorKind, ImageDimension};

/// The contents of one descriptor. A reference to a resource converts into it, and so does a pair
/// of an image and a sampler.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Resource {
    /// Nothing: a buffer of no bytes, a structure that every ray misses, or an image without texels
    /// and with the default sampler. In a [mutable](DescriptorKind::Mutable) binding it is no image.
    #[default]
    Null,
    /// A uniform or storage buffer.
    Buffer(Buffer),
    /// A top level.
    AccelerationStructure(AccelerationStructure),
    /// A storage image, a sampled image or a texel buffer.
    Image(Image),
    /// A sampler.
    Sampler(Sampler),
    /// An image and its sampler.
    Texture(Image, Sampler),
}

macro_rules! resource_from {
    ($($ty:ident)*) => {$(
        impl From<&$ty> for Resource {
            fn from(resource: &$ty) -> Self {
                Self::$ty(resource.clone())
            }
        }
    )*};
}

resource_from!(Buffer AccelerationStructure Image Sampler);

impl From<(&Image, &Sampler)> for Resource {
    fn from((image, sampler): (&Image, &Sampler)) -> Self {
        Self::Texture(image.clone(), sampler.clone())
    }
}

/// All that decides which bindings a resource suits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum ResourceType {
    Null,
    Buffer,
    AccelerationStructure,
    Image(ImageShape),
    Sampler,
    Texture(ImageShape),
}

impl Resource {
    pub(super) fn ty(&self) -> ResourceType {
        match self {
            Self::Null => ResourceType::Null,
            Self::Buffer(_) => ResourceType::Buffer,
            Self::AccelerationStructure(_) => ResourceType::AccelerationStructure,
            Self::Image(image) => ResourceType::Image(ImageShape::of(&image.surface())),
            Self::Sampler(_) => ResourceType::Sampler,
            Self::Texture(image, _) => ResourceType::Texture(ImageShape::of(&image.surface())),
        }
    }
}

impl ResourceType {
    /// The kinds of descriptor that it can be.
    pub(super) fn kinds(self) -> &'static [DescriptorKind] {
        use DescriptorKind::*;
        match self {
            Self::Null => DescriptorKind::ALL,
            Self::Buffer => &[UniformBuffer, StorageBuffer],
            Self::AccelerationStructure => &[AccelerationStructure],
            Self::Image(shape) | Self::Texture(shape)
                if shape.dimension == ImageDimension::Buffer =>
            {
                &[UniformTexelBuffer, StorageTexelBuffer]
                    [..1 + usize::from(shape.format.is_storable())]
            }
            Self::Image(shape) => {
                let is_for_sampler =
                    matches!(shape.dimension, ImageDimension::Cube | ImageDimension::Cubes);
                &[SampledImage, StorageImage]
                    [..1 + usize::from(shape.format.is_storable() && !is_for_sampler)]
            }
            Self::Sampler => &[Sampler],
            Self::Texture(_) => &[CombinedImageSampler, SampledImage, Sampler],
        }
    }

    /// Refuses it as a binding that has this kind in a layout. The error calls the binding `name`.
    pub(super) fn check_kind(
        self,
        kind: DescriptorKind,
        name: impl fmt::Display,
    ) -> Result<(), crate::Error> {
        if kind.holds(self.kinds()) {
            return Ok(());
        }
        let message = format!("{name} is bound to {self}, but is `{kind}` in the layout");
        Err(crate::Error::new(crate::ErrorKind::Invalid, message))
    }

    /// Refuses it unless it serves one binding's uses.
    pub(super) fn check_uses(
        self,
        uses: &[BindingUse],
        is_array: bool,
        checks_images: bool,
    ) -> Result<()> {
        BindingUse::check_kind(uses, self.kinds(), format_args!("is bound to {self}"))?;
        match self {
            Self::Image(shape) | Self::Texture(shape) if checks_images => {
                Ok(shape.check(uses, is_array)?)
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Display for ResourceType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("nothing"),
            Self::Buffer => f.write_str("a buffer"),
            Self::AccelerationStructure => f.write_str("an acceleration structure"),
            Self::Image(shape) => write!(f, "{shape} without a sampler"),
            Self::Sampler => f.write_str("a sampler"),
            Self::Texture(shape) => write!(f, "{shape} with a sampler"),
        }
    }
}

impl<D: Device> Runtime<D> {
    /// The descriptor of a resource, for a binding of this kind.
    pub(super) fn describe(
        &mut self,
        resource: &Resource,
        kind: Option<DescriptorKind>,
    ) -> Result<Descriptor> {
        let image = |it: &Image| self.free_list.check(&it.0.surface, "image").map(|()| it.handle());
        let sampler =
            |it: &Sampler| self.free_list.check(&it.state, "sampler").map(|()| it.handle());
        Ok(match resource {
            Resource::Null => match kind {
                Some(DescriptorKind::AccelerationStructure) => {
                    Descriptor::AccelerationStructure { root: 0 }
                }
                Some(
                    DescriptorKind::UniformBuffer
                    | DescriptorKind::StorageBuffer
                    | DescriptorKind::Mutable,
                )
                | None => Descriptor::Buffer { address: 0, size: 0 },
                Some(_) => self.null_image()?,
            },
            Resource::Buffer(buffer) => {
                self.check_buffer(buffer)?;
                let size = buffer.size().try_into();
                let size =
                    size.map_err(|_| invalid("a bound buffer must be smaller than 4 GiB"))?;
                Descriptor::Buffer { address: buffer.address(), size }
            }
            Resource::AccelerationStructure(structure) => {
                self.check_buffer(structure.as_ref())?;
                if !structure.is_top_level() {
                    return Err(invalid(
                        "a bottom level cannot be bound, only a top level that has it as an instance",
                    ));
                }
                Descriptor::AccelerationStructure { root: structure.root() }
            }
            Resource::Image(it)
                if matches!(it.description().format, Format::R64Uint | Format::R64Sint) =>
            {
                let texels = self.device.texel_layout(&it.surface());
                // Only a texel buffer has a longer row, and it has no second one.
                let [row_texels, layer_rows] =
                    [texels.row_texels, texels.layer_rows].map(|it| it.try_into().unwrap_or(0));
                let (image, address) = (image(it)?, texels.address);
                Descriptor::WideImage { image, address, row_texels, layer_rows }
            }
            Resource::Image(it) => Descriptor::Image { image: image(it)?, sampler: 0 },
            Resource::Sampler(it) => Descriptor::Image { image: 0, sampler: sampler(it)? },
            Resource::Texture(it, filter) => {
                Descriptor::Image { image: image(it)?, sampler: sampler(filter)? }
            }
        })
    }
}
