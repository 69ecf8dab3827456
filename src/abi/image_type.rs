//! What a shader takes an image for.

use std::fmt;

/// The shape of an image, as Vulkan's view types have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ImageDimension {
    /// One axis.
    Line,
    /// One axis and layers.
    Lines,
    /// Two axes.
    Plane,
    /// Two axes and layers.
    Planes,
    /// Three axes.
    Volume,
    /// Six faces.
    Cube,
    /// Six faces in each layer.
    Cubes,
    /// Two axes and samples.
    Multisampled,
    /// Two axes, layers and samples.
    MultisampledPlanes,
    /// A texel buffer.
    Buffer,
    /// Any shape that takes this many coordinates, which is all that CLIF says.
    Coordinates(u8),
}

impl fmt::Display for ImageDimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Line => "a 1D image",
            Self::Lines => "a 1D array",
            Self::Plane => "a 2D image",
            Self::Planes => "a 2D array",
            Self::Volume => "a 3D image",
            Self::Cube => "a cube",
            Self::Cubes => "a cube array",
            Self::Multisampled => "a multisampled image",
            Self::MultisampledPlanes => "a multisampled array",
            Self::Buffer => "a texel buffer",
            Self::Coordinates(1) => "an image of 1 coordinate",
            Self::Coordinates(count) => return write!(f, "an image of {count} coordinates"),
        })
    }
}

/// What a shader takes a texel's channels for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ChannelType {
    /// Floats, which normalised formats give too.
    Float,
    /// Unsigned integers.
    Unsigned,
    /// Signed integers.
    Signed,
}

impl fmt::Display for ChannelType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Float => "floats",
            Self::Unsigned => "unsigned integers",
            Self::Signed => "signed integers",
        })
    }
}

/// The format that a shader declares for a storage image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DeclaredFormat(u8);

/// In the order of SPIR-V's `Image Format`, from 1.
#[rustfmt::skip]
const FORMAT_NAMES: [&str; 41] = [
    "rgba32f", "rgba16f", "r32f", "rgba8", "rgba8_snorm", "rg32f", "rg16f", "r11g11b10f", "r16f",
    "rgba16", "rgb10a2", "rg16", "rg8", "r16", "r8",
    "rgba16_snorm", "rg16_snorm", "rg8_snorm", "r16_snorm", "r8_snorm",
    "rgba32i", "rgba16i", "rgba8i", "r32i", "rg32i", "rg16i", "rg8i", "r16i", "r8i",
    "rgba32u", "rgba16u", "rgba8u", "r32u", "rgb10a2u", "rg32u", "rg16u", "rg8u", "r16u", "r8u",
    "r64u", "r64i",
];

impl DeclaredFormat {
    /// The format with this number in SPIR-V, unless that is `Unknown` or no format's.
    pub fn from_spirv(number: u32) -> Option<Self> {
        (1..=FORMAT_NAMES.len() as u32).contains(&number).then_some(Self(number as u8))
    }

    /// Its number in SPIR-V.
    pub fn spirv(self) -> u32 {
        self.0.into()
    }

    /// Its name in a scene, which is that of the same `device::Format`.
    pub fn name(self) -> &'static str {
        FORMAT_NAMES.get(usize::from(self.0).wrapping_sub(1)).unwrap_or(&"unknown")
    }
}

/// What a shader expects of an image. `None` leaves a property open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct ImageType {
    /// The shape.
    pub dimension: ImageDimension,
    /// The type of the channels.
    pub channels: Option<ChannelType>,
    /// The format.
    pub format: Option<DeclaredFormat>,
}

impl fmt::Display for ImageType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.dimension.fmt(f)?;
        match (self.format, self.channels) {
            (Some(format), _) => write!(f, " of the format {}", format.name()),
            (None, Some(channels)) => write!(f, " of {channels}"),
            (None, None) => Ok(()),
        }
    }
}

#[cfg(all(test, feature = "sim", feature = "spirv"))]
#[test]
fn each_declared_format_has_the_name_of_the_device_format() {
    for number in 1..=41 {
        let name = DeclaredFormat::from_spirv(number).unwrap().name();
        let format = crate::device::Format::ALL.iter().find(|it| it.name() == name).unwrap();
        let in_spirv = format!("{:?}", spirv::ImageFormat::from_u32(number).unwrap());
        let endings = [("Unorm", ""), ("Float", "f"), ("Uint", "ui"), ("Sint", "i")];
        let ours = endings.iter().fold(format!("{format:?}"), |it, (a, b)| it.replace(a, b));
        let ours = ours.replace("R11G11", "R11fG11f");
        assert!(ours.eq_ignore_ascii_case(&in_spirv), "{ours} is not {in_spirv}");
    }
}
