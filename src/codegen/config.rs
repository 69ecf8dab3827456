//! What one kernel is compiled for, and the GRFs that have a fixed job in it.

use std::ops::{Range, RangeInclusive};

use crate::isa::{Description, Exec, Grf};
use crate::{Stage, Target};

/// Group IDs and the scratch surface.
pub(super) const THREAD_HEADER: Grf = Grf(0);
/// A word for each lane.
pub(super) const STACK_IDS: Grf = Grf(1);
const INLINE_DATA: Grf = Grf(2);
/// 4 × the lane's number, in a kernel that spills.
pub(super) const LANE_OFFSETS: Grf = Grf(126);
/// Holds a value for an instruction or two: a spill's addresses, or one end of a cycle of moves.
pub(super) const TEMPORARY: Grf = Grf(127);
/// The payload of the last message has to be in r112-r127. It is a copy of the thread's header.
pub(super) const END_PAYLOAD: Grf = Grf(127);

/// How the threads of a kernel start, which decides what their first GRFs hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Entry {
    /// The walker starts one for each tile of the launch.
    Walker,
    /// Bindless thread dispatch starts one for lanes that were handed to the kernel.
    Spawned,
    /// The walker starts the threads of a workgroup together. They get no stack IDs and no local
    /// IDs, and the last one may start with lanes off.
    Compute,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct KernelConfig {
    pub target: Target,
    pub entry: Entry,
    /// The SIMD width.
    pub lanes: u8,
    /// The size of the thread's register file.
    pub registers: u8,
    /// The most GRFs that one class of registers may take.
    pub budget: u8,
}

impl KernelConfig {
    /// The least budget is twice the operands of an instruction.
    pub const BUDGETS: RangeInclusive<u8> = 8..=Grf::COUNT;

    pub fn new(target: Target, stage: Stage, budget: u8) -> Self {
        let entry = match stage {
            Stage::RayGen => Entry::Walker,
            Stage::Compute => Entry::Compute,
            _ => Entry::Spawned,
        };
        Self { target, entry, lanes: target.description().lanes, registers: Grf::COUNT, budget }
    }

    pub fn description(self) -> &'static Description {
        self.target.description()
    }

    pub fn grf_bytes(self) -> u32 {
        self.target.grf_bytes()
    }

    /// The inline data follows the stack IDs, if there are any.
    pub fn inline_data(self) -> Grf {
        if self.entry == Entry::Compute { STACK_IDS } else { INLINE_DATA }
    }

    /// The GRFs that the allocators hand out.
    pub fn allocatable(self) -> Range<u8> {
        INLINE_DATA.0 + 1..LANE_OFFSETS.0
    }

    /// The active lanes.
    pub fn masked(self) -> Exec {
        Exec::masked(self.lanes)
    }

    /// All lanes, parked ones too.
    pub fn unmasked(self) -> Exec {
        Exec::unmasked(self.lanes)
    }
}
