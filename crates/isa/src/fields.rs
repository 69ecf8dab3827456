//! Where each field sits in the 128 bits of an instruction (isa.md section 2).

use super::{Encoding, Target};

/// A run of bits.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    low: u8,
    width: u8,
}

pub(super) const fn bits(high: u8, low: u8) -> Field {
    Field { low, width: high - low + 1 }
}

pub(super) const fn bit(position: u8) -> Field {
    bits(position, position)
}

impl Field {
    #[inline(always)]
    pub(super) const fn mask(self) -> u128 {
        self.put(u32::MAX)
    }

    /// The low bits of `value`, moved into place.
    #[inline(always)]
    pub(super) const fn put(self, value: u32) -> u128 {
        ((value & u32::MAX >> (32 - self.width)) as u128) << self.low
    }

    #[inline(always)]
    pub(super) const fn get(self, word: u128) -> u32 {
        (word >> self.low) as u32 & u32::MAX >> (32 - self.width)
    }

    pub(super) const fn is_set(self, word: u128) -> bool {
        self.get(word) != 0
    }
}

/// Spreads a value over several fields, the first of which gets its highest bits.
#[inline(always)]
pub(super) const fn scatter(mut fields: &[Field], mut value: u64) -> u128 {
    let mut word = 0;
    while let [rest @ .., last] = fields {
        word |= last.put(value as u32);
        value >>= last.width;
        fields = rest;
    }
    word
}

/// The inverse of [`scatter`].
pub(super) fn gather(fields: &[Field], word: u128) -> u32 {
    fields.iter().fold(0, |value, field| value << field.width | field.get(word))
}

pub(super) const fn sign_extend(value: u32, width: u32) -> i32 {
    (value << (32 - width)) as i32 >> (32 - width)
}

pub(super) const OPCODE: Field = bits(6, 0);
pub(super) const INVERT_PREDICATE: Field = bit(28);
pub(super) const COMPACTED: Field = bit(29);
pub(super) const NO_MASK: Field = bit(31);
pub(super) const SATURATE: Field = bit(34);
/// The condition, the function of `math` or `sync`, or the unit of `send`.
pub(super) const FUNCTION: Field = bits(95, 92);

/// The fields that moved between generations.
pub(super) struct Layout {
    pub swsb: Field,
    pub size: Field,
    pub first_lane: Field,
    /// How many lanes one step of `first_lane` is.
    pub lane_step: u8,
    pub flag: Field,
    pub predicate: Field,
    /// Whether byte offsets are stored halved, to reach across a 64-byte GRF.
    pub halves_offsets: bool,
}

#[inline(always)]
pub(super) const fn layout(target: Target) -> Layout {
    match target.description().encoding {
        Encoding::XeHpg => Layout {
            swsb: bits(15, 8),
            size: bits(18, 16),
            first_lane: bits(21, 19),
            lane_step: 4,
            flag: bits(23, 22),
            predicate: bits(27, 24),
            halves_offsets: false,
        },
        Encoding::Xe2 => Layout {
            swsb: bits(17, 8),
            size: bits(20, 18),
            first_lane: bits(25, 24),
            lane_step: 8,
            flag: bits(23, 21),
            predicate: bits(27, 26),
            halves_offsets: true,
        },
    }
}

/// The parts of an operand's 14 bits.
pub(super) mod operand {
    use super::{Field, bit, bits};

    pub const IS_GRF: Field = bit(0);
    pub const OFFSET: Field = bits(5, 1);
    pub const REGISTER: Field = bits(13, 6);
    pub const INDIRECT_OFFSET: Field = bits(9, 0);
    pub const ADDRESS_WORD: Field = bits(13, 10);
    /// In `OFFSET`, after `mme0` to `mme7`.
    pub const NO_MME: u8 = 8;
}

/// The fields that say where an operand starts.
#[derive(Clone, Copy)]
pub struct PlaceFields {
    pub operand: Field,
    pub indirect: Option<Field>,
    /// The bit that a halved offset lost.
    pub odd_offset: Option<Field>,
}

impl PlaceFields {
    /// The fields of the same operand in a three-source form or a send.
    pub(super) const fn plain(self) -> Self {
        Self { operand: self.operand, indirect: None, odd_offset: None }
    }
}

pub(super) const DST: PlaceFields =
    PlaceFields { operand: bits(63, 50), indirect: Some(bit(35)), odd_offset: Some(bit(33)) };
pub(super) const SRC0: PlaceFields =
    PlaceFields { operand: bits(79, 66), indirect: Some(bit(80)), odd_offset: Some(bit(87)) };
pub(super) const SRC1: PlaceFields =
    PlaceFields { operand: bits(111, 98), indirect: Some(bit(112)), odd_offset: None };
const SRC2: PlaceFields = PlaceFields { operand: bits(127, 114), indirect: None, odd_offset: None };

/// Xe-HPG only.
pub(super) const WRITES_ACCUMULATOR: Field = bit(33);

/// Instructions with one or two sources.
pub(super) mod binary {
    use super::{Field, PlaceFields, SRC0, SRC1, bit, bits};

    pub const DST_TYPE: Field = bits(39, 36);
    pub const DST_STRIDE: Field = bits(49, 48);
    pub const IMMEDIATE: Field = bits(127, 96);
    pub const IMMEDIATE_HIGH: Field = bits(95, 64);

    pub struct SourceFields {
        pub place: PlaceFields,
        pub ty: Field,
        /// The field of the vertical stride, indexed by whether offsets are halved.
        pub vertical: [Field; 2],
        pub width: Field,
        pub horizontal: Field,
        pub modifier: Field,
        pub is_immediate: Field,
    }

    pub const SOURCES: [SourceFields; 2] = [
        SourceFields {
            place: SRC0,
            ty: bits(43, 40),
            vertical: [bits(87, 84), bits(86, 84)],
            width: bits(83, 81),
            horizontal: bits(65, 64),
            modifier: bits(45, 44),
            is_immediate: bit(46),
        },
        SourceFields {
            place: SRC1,
            ty: bits(91, 88),
            vertical: [bits(119, 116), bits(118, 116)],
            width: bits(115, 113),
            horizontal: bits(97, 96),
            modifier: bits(121, 120),
            is_immediate: bit(47),
        },
    ];
}

/// Instructions with three sources.
pub(super) mod ternary {
    use super::{Field, PlaceFields, SRC0, SRC1, SRC2, bit, bits};

    /// Its top bit, which says float, holds for the sources too.
    pub const DST_TYPE: Field = bits(39, 36);
    pub const DST_STRIDE: Field = bit(48);
    pub const BFN_TABLE: &[Field] = &[bits(95, 92), bits(87, 84)];
    pub const BFN_CONDITION: Field = bits(45, 44);
    pub const VERTICAL_STRIDES: [u8; 4] = [0, 1, 4, 8];

    pub struct SourceFields {
        pub place: PlaceFields,
        pub ty: Field,
        /// The fields of the vertical stride, which src2 lacks.
        pub vertical: &'static [Field],
        pub horizontal: Field,
        pub modifier: Field,
        /// The bit that marks an immediate, and its value.
        pub immediate: Option<(Field, Field)>,
    }

    pub const SOURCES: [SourceFields; 3] = [
        SourceFields {
            place: SRC0.plain(),
            ty: bits(42, 40),
            vertical: &[bit(43), bit(35)],
            horizontal: bits(65, 64),
            modifier: bits(45, 44),
            immediate: Some((bit(46), bits(79, 64))),
        },
        SourceFields {
            place: SRC1.plain(),
            ty: bits(90, 88),
            vertical: &[bit(91), bit(83)],
            horizontal: bits(97, 96),
            modifier: bits(87, 86),
            immediate: None,
        },
        SourceFields {
            place: SRC2,
            ty: bits(82, 80),
            vertical: &[],
            horizontal: bits(113, 112),
            modifier: bits(85, 84),
            immediate: Some((bit(47), bits(127, 112))),
        },
    ];
}

pub(super) mod send {
    use super::{Field, bit, bits};

    /// Xe-HPG only.
    pub const SERIALIZE: Field = bit(33);
    pub const END_OF_THREAD: Field = bit(34);
    pub const DESCRIPTOR: &[Field] =
        &[bits(123, 122), bits(71, 67), bits(55, 51), bits(121, 113), bits(91, 81)];
    pub const DESCRIPTOR_IN_REGISTER: Field = bit(48);
    /// Bits 31:11 of the extended descriptor.
    pub const EXTENDED: &[Field] = &[bits(127, 124), bits(97, 96), bits(65, 64), bits(47, 35)];
    pub const EXTENDED_IN_REGISTER: Field = bit(49);
    pub const EXTENDED_DWORD: Field = bits(42, 40);
    pub const SURFACE_OFFSET: Field = bit(39);
    pub const ADDRESS_OFFSET: &[Field] =
        &[bits(127, 124), bits(97, 96), bits(65, 64), bits(47, 43), bits(39, 36)];
    pub const SRC1_LENGTH: Field = bits(103, 99);
    /// A gather has no src1, and keeps there half its offset in `s0`.
    pub const GATHER_WORD: Field = SRC1_LENGTH;
}

pub(super) mod branch {
    use super::{Field, bit, bits};

    pub const BACKWARD: Field = bit(33);
    pub const HAS_JIP: Field = bit(46);
    pub const HAS_UIP: Field = bit(47);
    pub const JIP: Field = bits(127, 96);
    pub const UIP: Field = bits(95, 64);
}
