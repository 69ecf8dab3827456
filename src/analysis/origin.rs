//! The lattice of [`super::MemoryRegions`]: where an integer comes from, and which bits it can
//! have.

use cranelift_codegen::ir::StackSlot;

use super::KnownBits;
use crate::ir::MemoryRegion;

/// The start of a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Base {
    pub region: MemoryRegion,
    pub align_shift: u8,
    /// For private memory, the stack slot, unless it may be one of several.
    pub slot: Option<StackSlot>,
}

impl Base {
    /// Whether changing these bits of an address leaves the base's part of it alone.
    fn is_above(self, bits: u64) -> bool {
        bits >> self.align_shift == 0
    }
}

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// No definition has reached it yet.
    Unreached,
    /// A value from no known base. It serves as an index, or as an address of unknown region.
    Number(KnownBits),
    /// A base and an offset.
    Pointer(Base, KnownBits),
    /// A value made from a base in a way that loses the region.
    /// Adding it to a pointer can lead anywhere.
    Mixed,
}

impl Origin {
    pub(super) const ANY_NUMBER: Self = Self::Number(KnownBits::UNKNOWN);

    pub(super) fn bits(self) -> KnownBits {
        match self {
            Self::Number(bits) => bits,
            Self::Pointer(base, offset) => {
                KnownBits::aligned(offset.trailing_zeros().min(base.align_shift.into()))
            }
            Self::Unreached | Self::Mixed => KnownBits::UNKNOWN,
        }
    }

    pub(super) fn region(self) -> MemoryRegion {
        match self {
            Self::Pointer(base, _) => base.region,
            _ => MemoryRegion::Unknown,
        }
    }

    pub(super) fn add(self, other: Self) -> Self {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => Self::Number(a.wrapping_add(b)),
            (Self::Pointer(base, a), Self::Number(b))
            | (Self::Number(b), Self::Pointer(base, a)) => Self::Pointer(base, a.wrapping_add(b)),
            _ => Self::Mixed,
        }
    }

    pub(super) fn subtract(self, other: Self) -> Self {
        match other {
            Self::Number(bits) => self.add(Self::Number(bits.wrapping_neg())),
            // A distance within one region is an ordinary index.
            Self::Pointer(base, _) if base.region == self.region() => Self::ANY_NUMBER,
            _ => Self::Mixed,
        }
    }

    pub(super) fn or(self, other: Self) -> Self {
        self.bitwise(other, |a, b| a | b, |bits| Some(bits.possible()))
    }

    pub(super) fn and(self, other: Self) -> Self {
        let cleared = |bits: KnownBits| bits.as_constant().map(|kept| !kept);
        match self.bitwise(other, |a, b| a & b, cleared) {
            // Masking a few bits out of an address makes an index.
            Self::Mixed if (self.bits().possible() & other.bits().possible()) >> 32 == 0 => {
                Self::Number(self.bits() & other.bits())
            }
            origin => origin,
        }
    }

    /// `changed` gives the bits of a pointer that an operand can alter.
    fn bitwise(
        self,
        other: Self,
        operation: impl Fn(KnownBits, KnownBits) -> KnownBits,
        changed: impl Fn(KnownBits) -> Option<u64>,
    ) -> Self {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => Self::Number(operation(a, b)),
            (Self::Pointer(base, a), Self::Number(b))
            | (Self::Number(b), Self::Pointer(base, a))
                if changed(b).is_some_and(|bits| base.is_above(bits)) =>
            {
                Self::Pointer(base, operation(a, b))
            }
            _ => Self::Mixed,
        }
    }

    /// Keeps only the alignment of a number or an offset. A pointer that a loop advances would
    /// otherwise lose its known high bits one at a time, in 64 rounds.
    pub(super) fn widen(self) -> Self {
        let alignment = |bits: KnownBits| KnownBits::aligned(bits.trailing_zeros());
        match self {
            Self::Number(bits) => Self::Number(alignment(bits)),
            Self::Pointer(base, offset) => Self::Pointer(base, alignment(offset)),
            Self::Unreached | Self::Mixed => self,
        }
    }

    /// What holds of a value that may be either.
    pub(super) fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unreached, origin) | (origin, Self::Unreached) => origin,
            (Self::Number(a), Self::Number(b)) => Self::Number(a.join(b)),
            (Self::Pointer(a, x), Self::Pointer(b, y)) if a == b => Self::Pointer(a, x.join(y)),
            (Self::Pointer(a, x), Self::Pointer(b, y)) if a.region == b.region => {
                let align_shift = a.align_shift.min(b.align_shift);
                let base = Base { region: a.region, align_shift, slot: None };
                // Offsets from different bases say nothing but how the address is aligned.
                let zeros = x.join(y).trailing_zeros().min(align_shift.into());
                Self::Pointer(base, KnownBits::aligned(zeros))
            }
            _ => Self::Mixed,
        }
    }
}
