//! Whether an image is what a shader takes it for.

use crate::device::{Format, Image, ImageKind};
use crate::{BindingUse, ChannelType, Error, ImageDimension, ImageType, ResourceKind};

impl ImageType {
    /// Whether a shader that expects this type can use the image.
    pub fn accepts(&self, image: &Image) -> bool {
        self.format.is_none_or(|format| format.name() == image.format.name())
            && self.channels.is_none_or(|channels| channels == channel_type(image.format))
            && has_dimension(image, self.dimension)
    }
}

fn channel_type(format: Format) -> ChannelType {
    match format {
        _ if format.is_signed_integer() || format == Format::R64Sint => ChannelType::Signed,
        _ if format.is_integer() => ChannelType::Unsigned,
        _ => ChannelType::Float,
    }
}

/// An image's dimension, and how many coordinates that takes.
fn dimension(image: &Image) -> (ImageDimension, u8) {
    match (image.kind, image.size) {
        (ImageKind::Lines, [_, 1, _]) => (ImageDimension::Line, 1),
        (ImageKind::Lines, _) => (ImageDimension::Lines, 2),
        (ImageKind::Layers, _) => (ImageDimension::Planes, 3),
        (ImageKind::Volume, _) => (ImageDimension::Volume, 3),
        (ImageKind::Cube, _) => (ImageDimension::Cube, 3),
        (ImageKind::Cubes, _) => (ImageDimension::Cubes, 4),
        (ImageKind::Multisampled { .. }, [.., 1]) => (ImageDimension::Multisampled, 2),
        (ImageKind::Multisampled { .. }, _) => (ImageDimension::MultisampledPlanes, 3),
        (ImageKind::Buffer, _) => (ImageDimension::Buffer, 1),
        _ => (ImageDimension::Plane, 2),
    }
}

fn has_dimension(image: &Image, wanted: ImageDimension) -> bool {
    use ImageDimension::*;
    match (wanted, dimension(image)) {
        // For these two, a device does not tell an array of one layer from a single image.
        (Lines | Coordinates(2), (Line, _)) => true,
        (MultisampledPlanes | Coordinates(3), (Multisampled, _)) => true,
        // A missing coordinate is 0, which loses nothing along a side of 1.
        (Coordinates(given), (_, taken)) if given < taken => {
            image.size.get(given.into()..).is_some_and(|rest| rest.iter().max() == Some(&1))
        }
        (Coordinates(given), (_, taken)) => given == taken,
        (_, (found, _)) => wanted == found,
    }
}

impl BindingUse {
    /// Whether the image will do, in a descriptor of a kind that the use [accepts](Self::accepts).
    pub fn accepts_image(&self, image: &Image) -> bool {
        let Some(mut wanted) = self.image else { return true };
        // Only the sampler knows of cubes. A storage cube is an array of faces.
        if self.kind == ResourceKind::StorageImage && image.kind == ImageKind::Layers {
            let ([width, height, layers], faces) = (image.size, 6);
            let is_made_of_cubes = width == height && layers.is_multiple_of(faces);
            match wanted.dimension {
                ImageDimension::Cube if layers != faces => {}
                ImageDimension::Cube | ImageDimension::Cubes if is_made_of_cubes => {
                    wanted.dimension = ImageDimension::Planes;
                }
                _ => {}
            }
        }
        wanted.accepts(image)
    }
}

/// Refuses an image that does not suit a binding's uses.
///
/// Shaders often declare one bindless array several times, once for each type of image in it. So an
/// element of an array has to suit only one of the uses.
pub(crate) fn check_image(uses: &[BindingUse], image: &Image, is_array: bool) -> Result<(), Error> {
    let mut typed = uses.iter().filter_map(|it| Some((it, it.image?)));
    if is_array && typed.clone().any(|(it, _)| it.accepts_image(image)) {
        return Ok(());
    }
    typed.find(|(it, _)| !it.accepts_image(image)).map_or(Ok(()), |(it, wanted)| {
        let (dimension, format) = (dimension(image).0, image.format.name());
        Err(it.refuse(format_args!("is bound to {dimension} of the format {format}"), wanted))
    })
}
