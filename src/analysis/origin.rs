//! The lattice of [`super::MemoryRegions`]: where an integer comes from, and which bits it can have.

use cranelift_codegen::ir::{StackSlot, Type};

use crate::ir::{MemoryRegion, bit_mask};

/// What is known of an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bits {
    Exactly(u64),
    /// No bit outside this mask is set.
    Within(u64),
}

impl Bits {
    pub(super) const ANY: Self = Self::Within(u64::MAX);

    pub(super) fn mask(self) -> u64 {
        let (Self::Exactly(mask) | Self::Within(mask)) = self;
        mask
    }

    pub(super) fn multiple_of(trailing_zeros: u32) -> Self {
        Self::Within(u64::MAX.unbounded_shl(trailing_zeros))
    }

    pub(super) fn trailing_zeros(self) -> u32 {
        self.mask().trailing_zeros()
    }

    /// Applies an operation under which the mask of the result is the result of the masks.
    pub(super) fn bitwise(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        match (self, other) {
            (Self::Exactly(a), Self::Exactly(b)) => Self::Exactly(operation(a, b)),
            _ => Self::Within(operation(self.mask(), other.mask())),
        }
    }

    /// Without the bits that the type lacks.
    pub(super) fn masked(self, ty: Type) -> Self {
        self.bitwise(Self::Exactly(bit_mask(ty)), |a, b| a & b)
    }

    pub(super) fn add(self, other: Self) -> Self {
        match (self, other) {
            (Self::Exactly(a), Self::Exactly(b)) => Self::Exactly(a.wrapping_add(b)),
            _ if self.mask() & other.mask() == 0 => Self::Within(self.mask() | other.mask()),
            _ => Self::multiple_of(self.trailing_zeros().min(other.trailing_zeros())),
        }
    }

    pub(super) fn multiply(self, other: Self) -> Self {
        match (self, other) {
            (Self::Exactly(a), Self::Exactly(b)) => Self::Exactly(a.wrapping_mul(b)),
            (any, Self::Exactly(power)) | (Self::Exactly(power), any)
                if power.is_power_of_two() =>
            {
                Self::Within(any.mask().wrapping_mul(power))
            }
            _ => Self::multiple_of(self.trailing_zeros() + other.trailing_zeros()),
        }
    }

    fn negate(self) -> Self {
        self.multiply(Self::Exactly(u64::MAX))
    }

    fn join(self, other: Self) -> Self {
        if self == other { self } else { Self::Within(self.mask() | other.mask()) }
    }
}

/// The start of a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Base {
    pub region: MemoryRegion,
    pub align_shift: u8,
    /// Which slot, for private memory.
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
    /// From no known base. It serves as an index, or as an address of unknown region.
    Number(Bits),
    /// A base and an offset.
    Pointer(Base, Bits),
    /// From a base, in a way that loses the region. Adding it to a pointer can lead anywhere.
    Mixed,
}

impl Origin {
    pub(super) const ANY_NUMBER: Self = Self::Number(Bits::ANY);

    pub(super) fn bits(self) -> Bits {
        match self {
            Self::Number(bits) => bits,
            Self::Pointer(base, offset) => {
                Bits::multiple_of(offset.trailing_zeros().min(base.align_shift.into()))
            }
            Self::Unreached | Self::Mixed => Bits::ANY,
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
            (Self::Number(a), Self::Number(b)) => Self::Number(a.add(b)),
            (Self::Pointer(base, a), Self::Number(b))
            | (Self::Number(b), Self::Pointer(base, a)) => Self::Pointer(base, a.add(b)),
            _ => Self::Mixed,
        }
    }

    pub(super) fn subtract(self, other: Self) -> Self {
        match other {
            Self::Number(bits) => self.add(Self::Number(bits.negate())),
            // A distance within one region is an ordinary index.
            Self::Pointer(base, _) if base.region == self.region() => Self::ANY_NUMBER,
            _ => Self::Mixed,
        }
    }

    pub(super) fn or(self, other: Self) -> Self {
        self.bitwise(other, |a, b| a | b, |bits| Some(bits.mask()))
    }

    pub(super) fn and(self, other: Self) -> Self {
        let cleared = |bits| if let Bits::Exactly(kept) = bits { Some(!kept) } else { None };
        match self.bitwise(other, |a, b| a & b, cleared) {
            // Masking a few bits out of an address makes an index.
            Self::Mixed if (self.bits().mask() & other.bits().mask()) >> 32 == 0 => {
                Self::Number(self.bits().bitwise(other.bits(), |a, b| a & b))
            }
            origin => origin,
        }
    }

    /// `changed` gives the bits of a pointer that an operand can alter.
    fn bitwise(
        self,
        other: Self,
        operation: impl Fn(u64, u64) -> u64,
        changed: impl Fn(Bits) -> Option<u64>,
    ) -> Self {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => Self::Number(a.bitwise(b, operation)),
            (Self::Pointer(base, a), Self::Number(b))
            | (Self::Number(b), Self::Pointer(base, a))
                if changed(b).is_some_and(|bits| base.is_above(bits)) =>
            {
                Self::Pointer(base, a.bitwise(b, operation))
            }
            _ => Self::Mixed,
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
                Self::Pointer(base, Bits::Within(x.mask() | y.mask()))
            }
            _ => Self::Mixed,
        }
    }
}
