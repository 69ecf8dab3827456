//! Whether an image is what a shader takes it for.

use std::fmt;

use crate::device::{Format, Image, ImageKind};
use crate::{BindingUse, ChannelType, Error, ImageDimension, ResourceKind};

/// All that decides which shaders can use an image. Any number of images have only a few of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ImageShape {
    pub format: Format,
    pub dimension: ImageDimension,
    /// Another dimension that it can pass for.
    alias: Option<ImageDimension>,
    /// The fewest and the most coordinates that address it.
    coordinates: (u8, u8),
}

impl ImageShape {
    pub(super) fn of(&Image { format, kind, size, .. }: &Image) -> Self {
        use ImageDimension::*;
        let [width, height, layers] = size;
        let (dimension, alias, most) = match kind {
            // A device does not tell these arrays from a single image if they have one layer.
            ImageKind::Lines if height == 1 => (Line, Some(Lines), 2),
            ImageKind::Multisampled { .. } if layers == 1 => {
                (Multisampled, Some(MultisampledPlanes), 3)
            }
            ImageKind::Lines => (Lines, None, 2),
            ImageKind::Multisampled { .. } => (MultisampledPlanes, None, 3),
            // Only the sampler knows of cubes. A storage cube is an array of faces.
            ImageKind::Layers if width == height && layers.is_multiple_of(6) => {
                (Planes, Some(if layers == 6 { Cube } else { Cubes }), 3)
            }
            ImageKind::Layers => (Planes, None, 3),
            ImageKind::Volume => (Volume, None, 3),
            ImageKind::Cube => (Cube, None, 3),
            ImageKind::Cubes => (Cubes, None, 4),
            ImageKind::Buffer => (Buffer, None, 1),
            _ => (Plane, None, 2),
        };
        // A missing coordinate is 0, which loses nothing along a side of 1.
        let fewest = 1 + size.iter().rposition(|&side| side > 1).unwrap_or(0) as u8;
        Self { format, dimension, alias, coordinates: (fewest.min(most), most) }
    }

    fn suits(self, used: &BindingUse) -> bool {
        let Some(wanted) = used.image else { return true };
        let has_dimension = match (wanted.dimension, self.alias) {
            (ImageDimension::Coordinates(given), _) => {
                (self.coordinates.0..=self.coordinates.1).contains(&given)
            }
            (dimension, _) if dimension == self.dimension => true,
            (ImageDimension::Cube | ImageDimension::Cubes, _)
                if used.kind != ResourceKind::StorageImage =>
            {
                false
            }
            (ImageDimension::Cubes, Some(ImageDimension::Cube)) => true,
            (dimension, alias) => Some(dimension) == alias,
        };
        has_dimension
            && wanted.format.is_none_or(|format| format.name() == self.format.name())
            && wanted.channels.is_none_or(|channels| channels == self.channels())
    }

    fn channels(self) -> ChannelType {
        match self.format {
            format if format.is_signed_integer() || format == Format::R64Sint => {
                ChannelType::Signed
            }
            format if format.is_integer() => ChannelType::Unsigned,
            _ => ChannelType::Float,
        }
    }

    /// Refuses an image that does not suit a binding's uses.
    ///
    /// Shaders often declare one bindless array several times, once for each type of image in it. So
    /// an element of an array has to suit only one of the uses.
    pub(super) fn check(self, uses: &[BindingUse], is_array: bool) -> Result<(), Error> {
        let mut typed = uses.iter().filter_map(|it| Some((it, it.image?)));
        if is_array && typed.clone().any(|(it, _)| self.suits(it)) {
            return Ok(());
        }
        typed.find(|(it, _)| !self.suits(it)).map_or(Ok(()), |(it, wanted)| {
            Err(it.refuse(format_args!("is bound to {self}"), wanted))
        })
    }
}

impl BindingUse {
    /// Whether the image has the dimension and the format that this use expects.
    pub fn accepts_image(&self, image: &Image) -> bool {
        ImageShape::of(image).suits(self)
    }
}

impl fmt::Display for ImageShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of the format {}", self.dimension, self.format.name())
    }
}
