//! Samplers, in terms that do not depend on how a generation encodes their states.

/// How an image is filtered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sampler {
    /// The filter between texels.
    pub filter: Filter,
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
