//! Alias analysis by memory region: which accesses may touch the same bytes.

use std::ops::Range;

use crate::MemoryRegion;

/// The parts of memory that an access may touch. The parts are disjoint, and numbered so that every
/// set is a range of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct AliasSet(u8, u8);

impl AliasSet {
    /// The number of parts.
    pub(crate) const COUNT: usize = 8;

    /// The set of an access after expansion.
    pub(crate) fn of(region: MemoryRegion) -> Self {
        use MemoryRegion::*;
        let index = match region {
            Private => 0,
            SwStack => 1,
            AsyncStack => 2,
            SyncStack => 3,
            HotZone => 4,
            Globals => 5,
            // A shader table is a buffer of the application's.
            Application | LocalArguments => 6,
            Shared => 7,
            // Expansion has given private addresses an access of their own.
            Unknown => return Self(1, Self::COUNT as u8),
        };
        Self(index, index + 1)
    }

    /// The set of an access before expansion, when an unknown address may still be private.
    pub(crate) fn before_expansion(region: MemoryRegion) -> Self {
        match region {
            MemoryRegion::Unknown => Self(0, Self::COUNT as u8),
            _ => Self::of(region),
        }
    }

    /// The set of a `readonly` load. Nothing changes what it reads, unless a stack is handed on.
    pub(crate) fn of_constant(region: MemoryRegion) -> Self {
        use MemoryRegion::*;
        match region {
            Globals | Application | LocalArguments => Self(0, 0),
            _ => Self::of(region),
        }
    }

    pub(crate) fn overlap(self, other: Self) -> bool {
        self.0 < other.1 && other.0 < self.1
    }

    pub(crate) fn indices(self) -> Range<usize> {
        self.0.into()..self.1.into()
    }
}
