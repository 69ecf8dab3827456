//! What a dispatch asks for, and what it reports.

use std::ops::AddAssign;

use xelift_isa::RegisterFile;

use crate::{CancelToken, Fault, Indirect, Target, Workgroup};

/// Vulkan's least `maxRayDispatchInvocationCount`, were each group a single lane.
const MAX_GROUPS: u64 = 1 << 30;
/// The room for inline data in a `COMPUTE_WALKER` command.
const INLINE_DATA_BYTES: usize = 32;
/// The largest size that the scratch surface's state can give a thread.
const MAX_SCRATCH_BYTES: u32 = 256 << 10;

/// A `COMPUTE_WALKER` command: a grid of groups.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dispatch {
    /// The offset that the kernel was loaded at.
    pub kernel: u32,
    /// The GRFs of each thread that the walker starts: 128, unless the target has other sizes.
    /// Spawned threads get what their shader records ask for.
    pub registers: u32,
    /// The number of groups along x, y and z.
    pub groups: [u32; 3],
    /// The ID of the first group along each axis, which is 0 unless this is part of a larger grid.
    pub first_group: [u32; 3],
    /// Takes the size from device memory, in place of [`Self::groups`].
    pub indirect: Option<Indirect>,
    /// The threads of each group. `None` is one thread, with the lanes of [`Self::lane_mask`].
    pub workgroup: Option<Workgroup>,
    /// `BTD Mode`: whether each lane gets a stack ID, in r1, which it must hand on or release.
    pub stack_ids: bool,
    /// The start of each thread's registers: from r1, or after the stack IDs or local IDs there.
    pub inline_data: Vec<u8>,
    /// The lanes that are enabled in each thread, without a [`Self::workgroup`]. `None` is all of
    /// the target's native width.
    pub lane_mask: Option<u32>,
    /// The scratch space of each thread, spawned ones included; at most 256 KiB.
    pub scratch_bytes: u32,
    /// The runtime's arrays that are indexed by stack ID, for a device that checks their use.
    /// Touching an element without owning its ID is a fault, and so is giving the ID away with a
    /// load or an unfenced store under way. The asynchronous stacks need not be listed, since the
    /// first trace shows where they are.
    pub stack_memory: Vec<StackMemory>,
    /// Stops the dispatch with [`FaultKind::Cancelled`](crate::FaultKind::Cancelled). Every device
    /// looks at it before it starts, and after that as often as it can. The device stays usable.
    pub cancel: Option<CancelToken>,
}

/// An array with an element for each stack ID: that of `DSS × 2048 + ID`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackMemory {
    /// The address of element 0.
    pub base: u64,
    /// The size of an element.
    pub stride: u32,
}

impl Dispatch {
    /// A ray-tracing launch: lanes get stack IDs, and `inline_data` arrives in r2.
    pub fn rays(kernel: u32, groups: [u32; 3], inline_data: &[u8]) -> Self {
        Self { stack_ids: true, ..Self::compute(kernel, groups, inline_data) }
    }

    /// A compute shader's launch: a grid of workgroups.
    pub fn workgroups(
        kernel: u32,
        groups: [u32; 3],
        workgroup: Workgroup,
        inline_data: &[u8],
    ) -> Self {
        Self { workgroup: Some(workgroup), ..Self::compute(kernel, groups, inline_data) }
    }

    /// A launch of single threads, with `payload` in the registers from r1 on.
    pub fn compute(kernel: u32, groups: [u32; 3], payload: &[u8]) -> Self {
        Self {
            kernel,
            registers: RegisterFile::USUAL_GRFS.into(),
            groups,
            first_group: [0; 3],
            indirect: None,
            workgroup: None,
            stack_ids: false,
            inline_data: payload.to_vec(),
            lane_mask: None,
            scratch_bytes: 0,
            stack_memory: Vec::new(),
            cancel: None,
        }
    }

    /// The number of groups in the whole grid.
    pub fn group_count(&self) -> u64 {
        self.groups.iter().fold(1, |count: u64, &groups| count.saturating_mul(groups.into()))
    }

    /// The mask of the lanes that are enabled in the first thread of each group.
    pub fn lanes(&self, target: Target) -> u32 {
        match self.workgroup {
            Some(workgroup) => workgroup.lanes(0),
            None => self.lane_mask.unwrap_or((1 << target.lanes()) - 1),
        }
    }

    // For devices: what the hardware makes of `registers`.
    #[doc(hidden)]
    pub fn register_file(&self, target: Target) -> Result<RegisterFile, Fault> {
        RegisterFile::of_size(target, self.registers).ok_or_else(|| {
            let count = self.registers;
            Fault::usage(format!("the dispatch asks for {count} registers, which {target} lacks"))
        })
    }

    /// Refuses a dispatch that no device of this generation can start.
    pub fn validate(&self, target: Target) -> Result<(), Fault> {
        let file = self.register_file(target)?;
        let most_data = if self.stack_ids {
            INLINE_DATA_BYTES
        } else {
            // That leaves the kernel the other half.
            usize::from(file.grfs / 2) * target.grf_bytes() as usize
        };
        let problem = if self.group_count() > MAX_GROUPS {
            "has more than 2^30 groups".to_owned()
        } else if self.inline_data.len() > most_data {
            format!("has more than {most_data} bytes of inline data")
        } else if self.scratch_bytes > MAX_SCRATCH_BYTES {
            "asks for more than 256 KiB of scratch space".to_owned()
        } else if let Some(problem) = self.workgroup.and_then(|group| group.problem(target, file)) {
            problem
        } else if let Some(problem) =
            self.indirect.and_then(|it| it.problem(self.inline_data.len()))
        {
            problem.to_owned()
        } else if self.workgroup.is_some() && (self.stack_ids || self.lane_mask.is_some()) {
            "has workgroups together with stack IDs or a lane mask".to_owned()
        } else if self.lanes(target) == 0 {
            "enables no lane".to_owned()
        } else if self.stack_ids && self.lanes(target) > 0xFFFF {
            "has stack IDs and more than 16 lanes".to_owned()
        } else {
            return Ok(());
        };
        Err(Fault::usage(format!("the dispatch {problem}")))
    }
}

/// The work that a dispatch executed. An instruction counts once for each thread that issues it.
///
/// A device leaves at zero each figure that it cannot measure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Counts {
    /// All instructions, `sync` and `nop` included.
    pub instructions: u64,
    /// The instructions that send a message, fences and the end of the thread included.
    pub sends: u64,
    /// The messages that are fences.
    pub fences: u64,
    /// Threads, from the walker and spawned.
    pub threads: u64,
    /// An estimate of the cycles from each thread's start to its end, summed. It compares code
    /// with code; it does not predict a frame time.
    pub cycles: u64,
    /// The time from the walker's start to the end of the last thread, by the GPU's timestamps.
    /// `None` on a device without them, such as the simulator.
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none"))]
    pub gpu_nanoseconds: Option<u64>,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.sends += other.sends;
        self.fences += other.fences;
        self.threads += other.threads;
        self.cycles += other.cycles;
        if let Some(time) = other.gpu_nanoseconds {
            *self.gpu_nanoseconds.get_or_insert(0) += time;
        }
    }
}

/// How far a dispatch has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The groups that the walker has started.
    pub groups_started: u64,
    /// All groups of the dispatch.
    pub groups: u64,
    /// The work so far.
    pub counts: Counts,
}

impl Progress {
    /// A report for the caller of a [`Device`](crate::Device).
    pub fn new(groups_started: u64, groups: u64, counts: Counts) -> Self {
        Self { groups_started, groups, counts }
    }
}
