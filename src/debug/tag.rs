//! What an instruction carries through the passes, to say where it came from.

use cranelift_codegen::ir::SourceLoc;

/// Why an instruction is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// It does what its line says.
    Code,
    /// It saves a value across a trace or a call, or reloads the value.
    Frame,
    /// It hands the ray, the link or the payload to a trace or a call.
    Suspend,
    /// The register allocator has added it.
    Spill,
}

/// A site of a [`SourceMap`](super::SourceMap), or none, and a [`Role`]. In CLIF it takes the place
/// of the source location, so passes keep it without knowing of it.
///
/// Cranelift loses a location that is one below its function's first, and takes all ones for no
/// location. So the lowest bit is clear, and the highest tells a tag from a front end's location.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tag(pub u32);

impl Tag {
    const HAS_SITE: u32 = 1 << 31;
    const ROLE_SHIFT: u32 = 1;
    const ROLE_MASK: u32 = 3 << Self::ROLE_SHIFT;
    const SITE_SHIFT: u32 = 3;

    pub(crate) fn of_site(site: usize) -> Self {
        Self(Self::HAS_SITE | (site as u32) << Self::SITE_SHIFT)
    }

    /// `None` for an instruction that a pass has made without a location.
    #[inline]
    pub(crate) fn at(location: SourceLoc) -> Option<Self> {
        (location.bits() & (Self::HAS_SITE | 1) == Self::HAS_SITE).then_some(Self(location.bits()))
    }

    pub(crate) fn location(self) -> SourceLoc {
        self.site().map_or_else(SourceLoc::default, |_| SourceLoc::new(self.0))
    }

    #[inline]
    pub(crate) fn site(self) -> Option<usize> {
        let site = (self.0 & !Self::HAS_SITE) >> Self::SITE_SHIFT;
        (self.0 & Self::HAS_SITE != 0).then_some(site as usize)
    }

    pub(crate) fn role(self) -> Role {
        let roles = [Role::Code, Role::Frame, Role::Suspend, Role::Spill];
        roles[((self.0 & Self::ROLE_MASK) >> Self::ROLE_SHIFT) as usize]
    }

    #[inline]
    pub(crate) fn with_role(self, role: Role) -> Self {
        Self(self.0 & !Self::ROLE_MASK | (role as u32) << Self::ROLE_SHIFT)
    }

    /// The tag of the next instruction, which belongs to this one's line unless it has its own.
    #[inline]
    pub(crate) fn followed_by(self, own: Option<Self>) -> Self {
        own.unwrap_or(self.with_role(Role::Code))
    }
}
