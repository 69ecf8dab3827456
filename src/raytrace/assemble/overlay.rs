//! Lets the shaders of one kernel share their stack slots' memory.
//!
//! A shader that traces or calls keeps its slots in its frame, and a lane runs at most one other
//! shader in each thread. So a kernel needs only as much scratch memory as its largest shader.

use std::ops::Range;

use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::{Function, InstructionData, StackSlot, StackSlotData, StackSlotKind};

use crate::ir::instructions;

/// Replaces the slots by parts of one slot. `shaders` holds the slot numbers of each shader.
pub(super) fn overlay_slots(function: &mut Function, shaders: &[Range<usize>]) {
    let slots = &mut function.sized_stack_slots;
    let has_memory = |numbers: &&Range<usize>| {
        (numbers.start..numbers.end).any(|it| slots[StackSlot::new(it)].size > 0)
    };
    let users: Vec<_> = shaders.iter().filter(has_memory).collect();
    if users.len() < 2 {
        return;
    }
    let mut shared = StackSlotData::new(StackSlotKind::ExplicitSlot, 0, 0);
    let mut starts = SecondaryMap::<StackSlot, u32>::new();
    for numbers in users {
        let mut end = 0_u32;
        for slot in numbers.clone().map(StackSlot::new) {
            let data = &mut slots[slot];
            if data.size > 0 {
                // The code generator aligns every slot to a dword at least.
                let align_shift = data.align_shift.max(2);
                starts[slot] = end.next_multiple_of(1 << align_shift);
                end = starts[slot] + std::mem::take(&mut data.size);
                shared.align_shift = shared.align_shift.max(align_shift);
            }
        }
        shared.size = shared.size.max(end);
    }

    let shared = function.create_sized_stack_slot(shared);
    for inst in instructions(function).collect::<Vec<_>>() {
        if let InstructionData::StackAddr { stack_slot, offset, .. } = &mut function.dfg.insts[inst]
        {
            *offset = i32::from(*offset).wrapping_add_unsigned(starts[*stack_slot]).into();
            *stack_slot = shared;
        }
    }
}
