//! The ways in which a module is refused, and the limits on its size.

use std::fmt::Display;

use crate::{Error, ErrorKind, Result};

#[cold]
pub(super) fn damaged(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Syntax, cause).with_help("`spirv-val` checks a module in full")
}

#[cold]
pub(super) fn invalid(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, cause).with_help("`spirv-val` checks a module in full")
}

#[cold]
pub(super) fn unsupported(feature: impl Display) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{feature} is not supported")).with_help(
        "xelift takes the SPIR-V that Vulkan 1.3 and its KHR ray-tracing extensions allow in compute and ray-tracing stages",
    )
}

/// A bound on time and memory, far above what real shaders need.
pub(super) struct Limit {
    most: usize,
    what: &'static str,
}

impl Limit {
    pub(super) const MODULE_WORDS: Self = Self { most: 1 << 24, what: "words in a module" };
    /// SPIR-V's own universal limit.
    pub(super) const IDS: Self = Self { most: 4_194_303, what: "IDs in a module" };
    pub(super) const DECORATIONS: Self = Self { most: 255, what: "decorations on one ID" };
    pub(super) const ALL_DECORATIONS: Self = Self { most: 1 << 22, what: "decorations" };
    pub(super) const TYPE_DEPTH: Self = Self { most: 64, what: "levels of nested types" };
    /// A table of 256 × 256 vectors, as blue noise comes in, has a third of these.
    pub(super) const PARTS: Self = Self { most: 1 << 20, what: "parts in one value" };
    pub(super) const VARIABLE_BYTES: Self = Self { most: 1 << 18, what: "bytes in one variable" };
    /// The compiler then holds it to the target's size.
    pub(super) const SHARED_BYTES: Self = Self { most: 1 << 18, what: "bytes of shared memory" };
    pub(super) const ATTRIBUTE_BYTES: Self = Self { most: 32, what: "bytes of hit attributes" };
    pub(super) const PUSH_BYTES: Self = Self { most: 1 << 16, what: "bytes of push constants" };
    pub(super) const SETS: Self = Self { most: 32, what: "descriptor sets" };
    pub(super) const MERGES: Self =
        Self { most: 1 << 22, what: "steps to merge the values of variables" };
    pub(super) const PARAMETERS: Self =
        Self { most: 1 << 14, what: "scalars that merge at one block" };

    pub(super) fn check(&self, count: usize) -> Result<()> {
        if count > self.most { Err(self.exceeded()) } else { Ok(()) }
    }

    #[cold]
    fn exceeded(&self) -> Error {
        Error::new(ErrorKind::Limit, format!("more than {} {}", self.most, self.what)).with_help(
            "this limit is fixed; make the shader smaller, or keep large data in a buffer",
        )
    }
}
