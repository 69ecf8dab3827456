//! The hash table of GVN: from an instruction to the value that it computes.
//!
//! A `HashMap` costs twice as much here, and crafted constants could make all its keys collide.

use std::hash::BuildHasher;

use cranelift_codegen::entity::{PrimaryMap, entity_impl};
use cranelift_codegen::ir::{InstructionData, Type, Value};
use cranelift_codegen::packed_option::PackedOption;
use rustc_hash::FxBuildHasher;

use crate::analysis::Position;

/// How far into a bucket to look. An entry beyond that only costs a repeated instruction. Halving
/// or doubling it changes the code of no benchmark pipeline.
const MAX_PROBES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Entry(u32);
entity_impl!(Entry);

struct EntryData {
    key: (Type, InstructionData),
    /// The instruction's latest value, and the source block that defined the value.
    definition: Option<(Value, Position)>,
    next: PackedOption<Entry>,
}

/// A hash table that never grows, with a list in each bucket.
#[derive(Default)]
pub(super) struct ValueTable {
    buckets: Vec<PackedOption<Entry>>,
    entries: PrimaryMap<Entry, EntryData>,
}

impl ValueTable {
    /// Empties the table, and sizes it for so many instructions.
    pub(super) fn reset(&mut self, instructions: usize) {
        self.buckets.clear();
        self.buckets.resize((2 * instructions).next_power_of_two(), None.into());
        self.entries.clear();
    }

    /// Finds or adds the entry for an instruction with a result of this type.
    #[inline]
    pub(super) fn entry(&mut self, ty: Type, data: &InstructionData) -> Entry {
        let index = FxBuildHasher.hash_one((ty, data)) as usize & (self.buckets.len() - 1);
        let first = &mut self.buckets[index];
        let mut next = *first;
        for _ in 0..MAX_PROBES {
            let Some(entry) = next.expand() else { break };
            let known = &self.entries[entry];
            if known.key.0 == ty && known.key.1 == *data {
                return entry;
            }
            next = known.next;
        }
        let entry =
            self.entries.push(EntryData { key: (ty, *data), definition: None, next: *first });
        *first = entry.into();
        entry
    }

    pub(super) fn definition(&mut self, entry: Entry) -> &mut Option<(Value, Position)> {
        &mut self.entries[entry].definition
    }
}
