//! Images and samplers, with their handles in the bindless heap.

use std::sync::Arc;

use super::error::{Result, invalid};
use super::owned::{DeviceObject, Owned};
use super::{Buffer, Runtime};
use crate::Descriptor;
use crate::device::{self, Device, Format, ImageKind, Surface};

/// The format and shape of an image.
///
/// Its texels lie without padding: level by level, then layer by layer or slice by slice, then row
/// by row. A compressed format has rows of blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ImageDescription {
    /// How a texel is stored.
    pub format: Format,
    /// What the coordinates mean. For storage, a cube is [`ImageKind::Layers`] of its faces.
    pub kind: ImageKind,
    /// Width, height, and depth or layers.
    pub size: [u32; 3],
    /// The number of mip levels.
    pub levels: u32,
}

impl ImageDescription {
    /// An image with one level.
    pub const fn new(format: Format, kind: ImageKind, size: [u32; 3]) -> Self {
        Self { format, kind, size, levels: 1 }
    }

    /// A two-dimensional image with one level.
    pub const fn plane(format: Format, width: u32, height: u32) -> Self {
        Self::new(format, ImageKind::Plane, [width, height, 1])
    }

    /// Sets the number of mip levels.
    #[must_use]
    pub fn with_levels(self, levels: u32) -> Self {
        Self { levels, ..self }
    }

    /// The size of all its texels, unless no image can have this shape.
    pub fn bytes(self) -> Result<u64> {
        let image = self.at(0);
        image.validate().map_err(|fault| invalid(fault.message()))?;
        if matches!(self.kind, ImageKind::Lines | ImageKind::Plane) && self.size[2] != 1 {
            return Err(invalid("the third size of a 1D or 2D image must be 1"));
        }
        Ok(image.bytes())
    }

    fn at(self, address: u64) -> device::Image {
        let Self { format, kind, size, levels } = self;
        device::Image { address, format, kind, size, levels }
    }
}

impl From<device::Image> for ImageDescription {
    fn from(device::Image { format, kind, size, levels, .. }: device::Image) -> Self {
        Self { format, kind, size, levels }
    }
}

/// Texels, for storage or for sampling. Its clones are the same image.
#[derive(Clone, Debug)]
pub struct Image(pub(super) Arc<ImageParts>);

#[derive(Debug)]
pub(super) struct ImageParts {
    description: ImageDescription,
    handle: u32,
    pub surface: Owned,
    texels: Buffer,
}

impl Image {
    /// Its format and shape.
    pub fn description(&self) -> ImageDescription {
        self.0.description
    }

    /// Its bindless handle, for a shader that reaches it without a descriptor.
    pub fn handle(&self) -> u32 {
        self.0.handle
    }

    /// The image as the device sees it.
    pub fn surface(&self) -> device::Image {
        self.0.description.at(self.0.texels.address())
    }
}

/// The memory of its texels.
impl AsRef<Buffer> for Image {
    fn as_ref(&self) -> &Buffer {
        &self.0.texels
    }
}

/// A way to filter images. Its clones are the same sampler.
#[derive(Clone, Debug)]
pub struct Sampler {
    description: device::Sampler,
    handle: u32,
    pub(super) state: Arc<Owned>,
}

impl Sampler {
    /// How it filters.
    pub fn description(&self) -> device::Sampler {
        self.description
    }

    /// Its bindless handle, for a shader that reaches it without a descriptor.
    pub fn handle(&self) -> u32 {
        self.handle
    }
}

#[derive(Debug)]
pub(super) struct NullImage {
    descriptor: Descriptor,
    _states: (Owned, Sampler),
}

impl<D: Device> Runtime<D> {
    /// An image of zeros. [`Self::write`] fills it, and [`Self::read`] reads it back.
    pub fn create_image(&mut self, description: ImageDescription) -> Result<Image> {
        let texels = self.create_buffer(description.bytes()?)?;
        self.create_view(&texels, description)
    }

    /// An image whose texels are the first bytes of a buffer or of another image. This makes texel
    /// buffers, other formats of the same texels, and with [`Buffer::slice`] single levels.
    pub fn create_view(
        &mut self,
        of: impl AsRef<Buffer>,
        description: ImageDescription,
    ) -> Result<Image> {
        self.check_buffer(of.as_ref())?;
        let texels = of.as_ref().slice(0, description.bytes()?)?;
        self.free_dropped()?;
        let handle = self.device.add_surface(Surface::Image(description.at(texels.address())))?;
        let surface = self.free_list.own(DeviceObject::Surface(handle));
        Ok(Image(Arc::new(ImageParts { description, handle, surface, texels })))
    }

    /// What every null image and sampler is bound to.
    pub(super) fn null_image(&mut self) -> Result<Descriptor> {
        if let Some(NullImage { descriptor, .. }) = self.null_image {
            return Ok(descriptor);
        }
        let sampler = self.create_sampler(device::Sampler::default())?;
        let image = self.device.add_surface(Surface::Image(device::Image::NULL))?;
        let descriptor = Descriptor::Image { image, sampler: sampler.handle };
        let _states = (self.free_list.own(DeviceObject::Surface(image)), sampler);
        Ok(self.null_image.insert(NullImage { descriptor, _states }).descriptor)
    }

    /// A sampler.
    pub fn create_sampler(&mut self, description: device::Sampler) -> Result<Sampler> {
        self.free_dropped()?;
        let handle = self.device.add_sampler(description)?;
        let state = Arc::new(self.free_list.own(DeviceObject::Sampler(handle)));
        Ok(Sampler { description, handle, state })
    }
}
