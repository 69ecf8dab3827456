//! Virtual registers and flags.

use cranelift_codegen::entity::entity_impl;

/// A virtual register.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct VReg(u32);
entity_impl!(VReg, "v");

/// A virtual flag: a bit for each lane.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(in crate::codegen) struct VFlag(u32);
entity_impl!(VFlag, "f");

#[derive(Clone, Copy, Debug)]
pub(in crate::codegen) struct VRegData {
    pub class: Class,
    /// Whether selection made it inside a loop, whose every iteration writes it again.
    pub in_loop: bool,
}

/// What a virtual register holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::codegen) enum Class {
    /// A dword for each lane, written under the mask. A lane owns the same bytes of every vector
    /// register, so values on opposite arms of a branch can share a row.
    Vector,
    /// [`Class::SCALAR_BYTES`] of a row, for a uniform value.
    Scalar,
    /// Adjacent rows: a message's payload or response, or a qword for each lane.
    Tuple { rows: u8, layout: Layout },
}

impl Class {
    /// Room for a qword, and the alignment that three-source instructions want of a destination.
    pub const SCALAR_BYTES: u16 = 8;

    pub fn layout(self) -> Layout {
        match self {
            Self::Vector => Layout::Vectors,
            Self::Scalar => Layout::Scalars,
            Self::Tuple { layout, .. } => layout,
        }
    }

    pub fn bytes(self, row_bytes: u32) -> u32 {
        match self {
            Self::Vector => row_bytes,
            Self::Scalar => Self::SCALAR_BYTES.into(),
            Self::Tuple { rows, .. } => u32::from(rows) * row_bytes,
        }
    }
}

/// Where the parts of a register lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::codegen) enum Layout {
    /// Each row is a part, with a dword for each lane.
    Vectors,
    /// Each pair of rows has a qword for each lane. The low dwords are one part, the high the next.
    Qwords,
    /// Each dword is a uniform part.
    Scalars,
    /// It has no parts, so it can be written again but not split: a header, or an indexed table.
    Opaque,
}

impl Layout {
    /// The part that an operand at this offset names.
    pub fn part_at(self, byte: u16, row_bytes: u32) -> u32 {
        let byte = u32::from(byte);
        match self {
            Self::Vectors | Self::Opaque => byte / row_bytes,
            Self::Qwords => byte / (2 * row_bytes) * 2 + byte % 8 / 4,
            Self::Scalars => byte / 4,
        }
    }

    /// The offset of a part, and the dwords from one lane to the next.
    pub fn place_of(self, part: u32, row_bytes: u32) -> (u32, u8) {
        match self {
            Self::Vectors | Self::Opaque => (part * row_bytes, 1),
            Self::Qwords => (part / 2 * 2 * row_bytes + part % 2 * 4, 2),
            Self::Scalars => (4 * part, 0),
        }
    }
}
