//! The shape of a compute shader's workgroups.

use xelift_isa::RegisterFile;

use crate::Target;

/// Vulkan's `maxComputeWorkGroupInvocations` on every generation.
const MAX_INVOCATIONS: u64 = 1024;

/// What each group of a [`Dispatch`](crate::Dispatch) consists of.
///
/// Invocations are dealt out to threads in order, x fastest. The last thread may be partly filled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Workgroup {
    /// The invocations along x, y and z; at most 1,024 in all.
    pub size: [u32; 3],
    /// The lanes in a thread: 8 (Xe-HPG only), 16 or 32.
    pub simd_width: u32,
    /// The shared local memory that the group's threads have in common.
    pub slm_bytes: u32,
    /// Whether the kernel may send barrier messages.
    pub has_barrier: bool,
    /// How many of the local IDs x, y and z the hardware puts in the registers from r1 on, ahead
    /// of the inline data. Each has 16 bits for each lane, and starts a GRF.
    pub local_id_axes: u32,
}

impl Workgroup {
    /// A workgroup without shared local memory, barriers or local IDs.
    pub fn new(size: [u32; 3], simd_width: u32) -> Self {
        Self { size, simd_width, slm_bytes: 0, has_barrier: false, local_id_axes: 0 }
    }

    /// The number of invocations.
    pub fn invocations(&self) -> u64 {
        self.size.iter().fold(1, |count: u64, &side| count.saturating_mul(side.into()))
    }

    /// The number of threads.
    pub fn threads(&self) -> u32 {
        self.invocations().div_ceil(self.simd_width.max(1).into()).try_into().unwrap_or(u32::MAX)
    }

    /// The mask of the lanes that are enabled in the thread with this index.
    pub fn lanes(&self, thread: u32) -> u32 {
        let width = u64::from(self.simd_width);
        let count = self.invocations().saturating_sub(u64::from(thread) * width).min(width).min(32);
        ((1_u64 << count) - 1) as u32
    }

    /// Why no device of this generation can run it, worded to follow "the dispatch".
    pub(crate) fn problem(&self, target: Target, file: RegisterFile) -> Option<String> {
        let (description, width) = (target.description(), self.simd_width);
        Some(if !(1..=MAX_INVOCATIONS).contains(&self.invocations()) {
            format!("must have from 1 to {MAX_INVOCATIONS} invocations in a workgroup")
        } else if !width.is_power_of_two() || !(target.lanes()..=32).contains(&width) {
            format!("has threads of {width} lanes, which {target} lacks")
        } else if self.threads() > file.workgroup_threads(target) {
            format!("has more than {} threads in a workgroup", file.workgroup_threads(target))
        } else if self.slm_bytes > description.slm_bytes {
            format!("asks for more than {} KiB of shared local memory", description.slm_bytes >> 10)
        } else if self.local_id_axes > 3 {
            "asks for more than three local IDs".to_owned()
        } else {
            return None;
        })
    }
}
