//! How a compute kernel's workgroups map to the hardware.

use crate::Workgroup;

/// What the walker and its interface descriptor say about each workgroup of a compute kernel.
///
/// The walker makes no local IDs, and its BTD mode is off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct WorkgroupLayout {
    /// The invocations along x, y and z.
    pub size: [u32; 3],
    /// The SIMD width, which is the size of a subgroup.
    pub lanes: u32,
    /// The number of threads.
    pub threads: u32,
    /// The lanes that are enabled in the last thread: the walker's execution mask.
    pub last_thread_mask: u32,
    /// The shared local memory. The runtime rounds it up to a size that the hardware has.
    pub shared_bytes: u32,
    /// Whether the threads meet at a barrier.
    pub has_barrier: bool,
}

impl WorkgroupLayout {
    pub(crate) fn new(workgroup: Workgroup, lanes: u8, calls_barrier: bool) -> Self {
        let (threads, lanes) = (workgroup.threads(lanes), u32::from(lanes));
        let in_last_thread = workgroup.invocations() - (threads - 1) * lanes;
        Self {
            size: workgroup.size,
            lanes,
            threads,
            last_thread_mask: u32::MAX >> (u32::BITS - in_last_thread),
            shared_bytes: workgroup.shared_bytes,
            has_barrier: calls_barrier && threads > 1,
        }
    }
}
