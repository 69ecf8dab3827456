//! Samplers, in terms that do not depend on how a generation encodes their states.

/// How an image is filtered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sampler {
    /// The filter between texels.
    pub filter: Filter,
    /// Takes the place of [`Self::filter`] where the level of detail is above 0.
    pub min_filter: Option<Filter>,
    /// The filter between mip levels.
    pub level_filter: Filter,
    /// The wrap mode for each of u, v and r. A cube ignores it, since its faces join seamlessly.
    pub wrap: [Wrap; 3],
    /// The texel of [`Wrap::ClampToBorder`].
    pub border: Border,
    /// Whether the border's 1 is an integer, as it must be for an image of integers.
    pub has_integer_border: bool,
    /// The test of depth comparisons. They fault without one.
    pub compare: Option<Compare>,
    /// What is added to each level of detail. The default is 0.
    pub lod_bias: Lod,
    /// The least level of detail, after the bias. The default is 0.
    pub min_lod: Lod,
    /// The greatest level of detail, after the bias. The default is [`Lod::LAST_LEVEL`].
    pub max_lod: Lod,
    /// How many times longer than wide a sample's footprint may be. The default is 1.
    pub max_anisotropy: u8,
    /// Whether coordinates count texels, instead of spanning the image from 0 to 1.
    pub has_unnormalized_coordinates: bool,
}

impl Default for Sampler {
    fn default() -> Self {
        Self {
            filter: Filter::default(),
            min_filter: None,
            level_filter: Filter::default(),
            wrap: Default::default(),
            border: Border::default(),
            has_integer_border: false,
            compare: None,
            lod_bias: Lod::ZERO,
            min_lod: Lod::ZERO,
            max_lod: Lod::LAST_LEVEL,
            max_anisotropy: 1,
            has_unnormalized_coordinates: false,
        }
    }
}

impl Sampler {
    /// The highest [`Self::max_anisotropy`] that has an effect.
    pub const MAX_ANISOTROPY: u8 = 16;

    /// The filter between texels where the level of detail is above 0.
    pub fn minification(&self) -> Filter {
        self.min_filter.unwrap_or(self.filter)
    }

    /// The least and the greatest level of detail, within the levels that an image can have.
    pub fn lod_range(&self) -> [Lod; 2] {
        [self.min_lod, self.max_lod].map(|it| it.clamp(Lod::ZERO, Lod::LAST_LEVEL))
    }

    /// The ratio that a device uses. The hardware has only even ones, and only for a linear filter.
    pub fn anisotropy(&self) -> u8 {
        match self.minification() {
            Filter::Nearest => 1,
            Filter::Linear => (self.max_anisotropy.min(Self::MAX_ANISOTROPY) & !1).max(1),
        }
    }
}

/// A level of detail as the hardware holds it: in steps of 1/256, from -16 to just under 16.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Lod(i16);

impl Lod {
    /// The largest mip level.
    pub const ZERO: Self = Self(0);
    /// The smallest mip level that any image has.
    pub const LAST_LEVEL: Self = Self(14 * Self::STEPS);
    const STEPS: i16 = 256;

    /// The nearest one to this many levels.
    pub fn new(levels: f32) -> Self {
        Self::from_steps((levels * f32::from(Self::STEPS)).round() as i16)
    }

    /// The nearest one to this many 256ths of a level.
    pub fn from_steps(steps: i16) -> Self {
        Self(steps.clamp(-16 * Self::STEPS, 16 * Self::STEPS - 1))
    }

    /// In levels.
    pub fn levels(self) -> f32 {
        f32::from(self.0) / f32::from(Self::STEPS)
    }

    /// In 256ths of a level.
    pub fn steps(self) -> i16 {
        self.0
    }
}

/// What lies between two texels or two levels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Filter {
    /// The nearer one.
    #[default]
    Nearest,
    /// A blend of both.
    Linear,
}

/// What lies beyond an image's edge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Wrap {
    /// The image again.
    #[default]
    Repeat,
    /// The image again, mirrored each time.
    MirroredRepeat,
    /// The texel at the edge.
    ClampToEdge,
    /// The sampler's [`Border`].
    ClampToBorder,
    /// The image mirrored once at zero, and then the texel at the far edge.
    MirrorClampToEdge,
}

/// The colour around an image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Border {
    /// All channels are 0.
    #[default]
    TransparentBlack,
    /// Alpha is 1, and the other channels are 0.
    OpaqueBlack,
    /// All channels are 1.
    OpaqueWhite,
}

/// When a depth comparison gives 1. The reference is on the left, and the texel on the right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compare {
    /// Never.
    Never,
    /// `<`
    Less,
    /// `==`
    Equal,
    /// `<=`
    LessOrEqual,
    /// `>`
    Greater,
    /// `!=`
    NotEqual,
    /// `>=`
    GreaterOrEqual,
    /// Always.
    Always,
}

macro_rules! names {
    ($($ty:ident { $($variant:ident = $name:literal),* $(,)? })*) => {$(
        impl $ty {
            /// Every one, in the order of Vulkan's numbers.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in a scene.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    )*};
}

names! {
    Filter { Nearest = "nearest", Linear = "linear" }
    Wrap {
        Repeat = "repeat",
        MirroredRepeat = "mirrored_repeat",
        ClampToEdge = "clamp_to_edge",
        ClampToBorder = "clamp_to_border",
        MirrorClampToEdge = "mirror_clamp_to_edge",
    }
    Border {
        TransparentBlack = "transparent_black",
        OpaqueBlack = "opaque_black",
        OpaqueWhite = "opaque_white",
    }
    Compare {
        Never = "never",
        Less = "less",
        Equal = "equal",
        LessOrEqual = "less_or_equal",
        Greater = "greater",
        NotEqual = "not_equal",
        GreaterOrEqual = "greater_or_equal",
        Always = "always",
    }
}
