//! Lays out the stack slots of one lane in scratch.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, StackSlot};

pub(super) struct Frame {
    /// Only the slots whose address is taken have a place.
    offsets: SecondaryMap<StackSlot, Option<u32>>,
    end: u64,
    alignment: u64,
}

impl Frame {
    pub(super) fn new() -> Self {
        Self { offsets: SecondaryMap::new(), end: 0, alignment: 4 }
    }

    pub(super) fn place(&mut self, function: &Function, slot: StackSlot) {
        if self.offsets[slot].is_none() {
            let data = &function.sized_stack_slots[slot];
            let alignment = 1 << data.align_shift.clamp(2, 31);
            let start = self.end.next_multiple_of(alignment);
            self.offsets[slot] = Some(start as u32);
            (self.end, self.alignment) =
                (start + u64::from(data.size), alignment.max(self.alignment));
        }
    }

    pub(super) fn offset(&self, slot: StackSlot) -> u32 {
        self.offsets[slot].unwrap_or_default()
    }

    /// From one lane's frame to the next.
    pub(super) fn bytes(&self) -> u64 {
        self.end.next_multiple_of(self.alignment)
    }
}
