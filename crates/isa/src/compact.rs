//! Between the 128-bit form of an instruction and its 64-bit form (isa.md 2.5).

use super::fields::{self, Field, binary, bits, gather, layout, scatter, sign_extend};
use super::{AluOp, DataType, Encoding, Target, compact_tables, opcode};

/// A generation's compaction tables.
pub(super) struct Tables {
    pub dst_register: Field,
    pub control: Table,
    pub types: Table,
    pub offsets: Table,
    pub src0: Table,
    pub src1: Table,
    pub ternary_control: Table,
    pub ternary_sources: Table,
    pub ternary_offsets: Table,
}

/// Up to 32 values of a group of fields, with a perfect hash to find one.
pub(super) struct Table {
    index: &'static [Field],
    mask: u128,
    entries: [u128; 32],
    multiplier: u64,
    slots: [u8; 256],
}

impl Table {
    pub(super) const fn new(index: &'static [Field], fields: &[Field], values: &[u64]) -> Self {
        let mut table = Self {
            index,
            mask: scatter(fields, u64::MAX),
            entries: [0; 32],
            multiplier: 1,
            slots: [0; 256],
        };
        let mut i = 0;
        while i < values.len() {
            table.entries[i] = scatter(fields, values[i]);
            i += 1;
        }
        while !table.try_next_multiplier(values.len()) {}
        table
    }

    const fn try_next_multiplier(&mut self, len: usize) -> bool {
        self.multiplier = self.multiplier.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        // Backwards, so that the first of two equal entries wins.
        let mut i = len;
        while i > 0 {
            i -= 1;
            self.slots[self.slot(self.entries[i])] = i as u8;
        }
        while i < len && self.find(self.entries[i]).is_some() {
            i += 1;
        }
        i == len
    }

    #[inline(always)]
    const fn slot(&self, entry: u128) -> usize {
        let folded =
            (entry as u64).rotate_right(16) ^ ((entry >> 64) as u64).wrapping_mul(0x2545_F491);
        (folded.wrapping_mul(self.multiplier) >> 56) as usize
    }

    /// The index of the entry that matches an instruction, shifted to its field in the compacted
    /// form.
    #[inline(always)]
    const fn find(&self, word: u128) -> Option<u128> {
        let index = self.slots[self.slot(word & self.mask)] % 32;
        if self.entries[index as usize] == word & self.mask {
            Some(scatter(self.index, index as u64))
        } else {
            None
        }
    }

    fn expand(&self, compacted: u128) -> u128 {
        self.entries[gather(self.index, compacted) as usize]
    }
}

#[inline(always)]
const fn tables(target: Target) -> &'static Tables {
    match target.description().encoding {
        Encoding::XeHpg => &compact_tables::XE_HPG,
        Encoding::Xe2 => &compact_tables::XE2,
    }
}

/// Register numbers: where each is in the full form, and where in the compacted one.
const DST_REGISTER: Field = bits(63, 56);
const SRC0_REGISTER: (Field, Field) = (bits(79, 72), bits(47, 40));
const SRC1_REGISTER: (Field, Field) = (bits(111, 104), bits(63, 56));
const SRC2_REGISTER: (Field, Field) = (bits(127, 120), bits(55, 48));
const SHORT_IMMEDIATE: Field = bits(63, 52);

#[inline(always)]
fn has_three_sources(word: u128) -> bool {
    let code = fields::OPCODE.get(word);
    code == opcode::BFN || AluOp::from_code(code).is_some_and(|op| op.source_count() == 3)
}

/// The number of the immediate's type, in an instruction of one or two sources that has one.
#[inline(always)]
fn immediate_type(word: u128) -> Option<u32> {
    let source = binary::SOURCES.iter().find(|source| source.is_immediate.is_set(word))?;
    Some(source.ty.get(word))
}

/// An immediate from its 12 bits, which are the top of a float and the bottom of an integer.
#[inline(always)]
fn widen_immediate(ty: u32, short: u32) -> u32 {
    let twice = |word: u32| (word & 0xFFFF) * 0x1_0001;
    match ty {
        _ if ty == DataType::F.code() => short << 20,
        _ if ty == DataType::D.code() => sign_extend(short, 12) as u32,
        _ if ty == DataType::W.code() => twice(sign_extend(short, 12) as u32),
        _ if ty == DataType::Uw.code() => twice(short),
        _ if ty == DataType::Hf.code() => twice(short << 4),
        _ => short,
    }
}

/// The 64-bit form of an ALU or `sync` instruction, if it has one.
#[inline(always)]
pub(super) fn compact(target: Target, word: u128) -> Option<u64> {
    let tables = tables(target);
    let register = |(full, short): (Field, Field)| short.put(full.get(word));
    let rest = if has_three_sources(word) {
        tables.ternary_control.find(word)?
            | tables.ternary_sources.find(word)?
            | tables.ternary_offsets.find(word)?
            | register(SRC1_REGISTER)
            | register(SRC2_REGISTER)
    } else {
        let (word, last) = match immediate_type(word) {
            Some(ty) => {
                let value = binary::IMMEDIATE.get(word);
                let is_float = ty == DataType::F.code() || ty == DataType::Hf.code();
                let short = if is_float { value >> 20 } else { value & 0xFFF };
                if widen_immediate(ty, short) != value {
                    return None;
                }
                (word & !binary::IMMEDIATE.mask(), SHORT_IMMEDIATE.put(short))
            }
            None => (word, tables.src1.find(word)? | register(SRC1_REGISTER)),
        };
        last | tables.control.find(word)?
            | tables.types.find(word)?
            | tables.offsets.find(word)?
            | tables.src0.find(word)?
    };
    let kept = word & (fields::OPCODE.mask() | layout(target).swsb.mask());
    let registers = register((DST_REGISTER, tables.dst_register)) | register(SRC0_REGISTER);
    Some((kept | registers | rest | fields::COMPACTED.mask()) as u64)
}

/// The inverse of [`compact`].
pub(super) fn expand(target: Target, compacted: u64) -> u128 {
    let (tables, compacted) = (tables(target), u128::from(compacted));
    let register = |(full, short): (Field, Field)| full.put(short.get(compacted));
    let entries = |tables: &[&Table]| tables.iter().fold(0, |word, t| word | t.expand(compacted));
    let word = compacted & (fields::OPCODE.mask() | layout(target).swsb.mask())
        | register((DST_REGISTER, tables.dst_register))
        | register(SRC0_REGISTER);
    if has_three_sources(word) {
        return word
            | entries(&[
                &tables.ternary_control,
                &tables.ternary_sources,
                &tables.ternary_offsets,
            ])
            | register(SRC1_REGISTER)
            | register(SRC2_REGISTER);
    }
    let word = word | entries(&[&tables.control, &tables.types, &tables.offsets, &tables.src0]);
    match immediate_type(word) {
        Some(ty) => {
            let value = widen_immediate(ty, SHORT_IMMEDIATE.get(compacted));
            word & !binary::IMMEDIATE.mask() | binary::IMMEDIATE.put(value)
        }
        None => word | tables.src1.expand(compacted) | register(SRC1_REGISTER),
    }
}
