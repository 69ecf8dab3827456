//! What one kernel is compiled for, and the GRFs that have a fixed job in it.
//!
//! The passes count registers in *rows*. A row holds a dword for each lane: one GRF at the target's
//! native width, and two at double width. Only `emit` and the passes after it see GRFs.

use std::ops::{Range, RangeInclusive};

use crate::isa::{Description, Exec, Grf, RegisterFile};
use crate::{Shader, Stage, Target};

/// Group IDs and the scratch surface.
pub(super) const THREAD_HEADER: Grf = Grf(0);
/// A word for each lane.
pub(super) const STACK_IDS: Grf = Grf(1);
const INLINE_DATA: Grf = Grf(2);

/// Room for a dword in each lane, by its index in the register file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Row(pub u8);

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
    /// The largest that the threads can have, until `pressure` has chosen.
    pub registers: RegisterFile,
    /// The most rows that one class of registers may take.
    pub budget: u8,
    /// The rows through which the halves of a message pass, if it is too wide to send whole.
    pub staging_rows: u8,
}

impl KernelConfig {
    /// The least budget is twice the operands of an instruction.
    pub const BUDGETS: RangeInclusive<u8> = 8..=128;
    /// A budget that limits nothing.
    pub const NO_BUDGET: u8 = u8::MAX;

    pub fn new(target: Target, shader: &Shader, lanes: u8, budget: u8) -> Self {
        let entry = match shader.stage {
            Stage::RayGen => Entry::Walker,
            Stage::Compute => Entry::Compute,
            _ => Entry::Spawned,
        };
        let threads = if entry == Entry::Compute { shader.workgroup.threads(lanes) } else { 1 };
        let mut files = target.description().register_files.iter().copied();
        let largest = files.rfind(|file| threads <= file.workgroup_threads(target));
        let registers = largest.expect("any valid workgroup fits with 128 registers");
        Self { target, entry, lanes, registers, budget, staging_rows: 0 }
    }

    /// The same with each register file up to its own that leaves some rows to allocate, from the
    /// smallest up.
    pub fn with_each_file(self) -> impl Iterator<Item = Self> {
        let files = self.description().register_files.iter();
        let files = files.take_while(move |file| file.grfs <= self.registers.grfs);
        let least = u16::from(self.staging_rows + Self::BUDGETS.start());
        files.map(move |&registers| Self { registers, ..self }).filter(move |it| it.rows() > least)
    }

    pub fn description(self) -> &'static Description {
        self.target.description()
    }

    pub fn row_bytes(self) -> u32 {
        4 * u32::from(self.lanes)
    }

    pub fn is_double_width(self) -> bool {
        self.lanes > self.description().lanes
    }

    pub fn first_grf(self, Row(row): Row) -> Grf {
        Grf(row << u8::from(self.is_double_width()))
    }

    /// The row in which a byte of a GRF lies, and its offset there.
    pub fn row_of(self, grf: Grf, byte: u16) -> (Row, u16) {
        let byte = u32::from(grf.0) * self.target.grf_bytes() + u32::from(byte);
        (Row((byte / self.row_bytes()) as u8), (byte % self.row_bytes()) as u16)
    }

    fn rows(self) -> u16 {
        self.registers.grfs >> u8::from(self.is_double_width())
    }

    fn row_from_end(self, count: u8) -> Row {
        Row((self.rows() - u16::from(count)) as u8)
    }

    /// Holds a value for an instruction or two: a spill's addresses, one end of a cycle of moves, or
    /// the payload of the last message, which before Xe3 has to be in r112-r127.
    pub fn temporary(self) -> Grf {
        self.first_grf(self.row_from_end(1))
    }

    /// 4 × the lane's number, in a kernel that spills.
    pub fn lane_offsets(self) -> Grf {
        self.first_grf(self.row_from_end(2))
    }

    pub fn staging(self) -> Grf {
        self.first_grf(Row(self.allocatable().end))
    }

    /// How many halves of a flag register a bit for each lane takes.
    pub fn flag_halves(self) -> u8 {
        self.lanes.div_ceil(16)
    }

    /// The inline data follows the stack IDs, if there are any.
    pub fn inline_data(self) -> Grf {
        if self.entry == Entry::Compute { STACK_IDS } else { INLINE_DATA }
    }

    /// The rows that the allocators hand out.
    pub fn allocatable(self) -> Range<u8> {
        self.row_of(self.inline_data(), 0).0.0 + 1..self.row_from_end(2 + self.staging_rows).0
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
