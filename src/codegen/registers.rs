//! The GRFs that have a fixed job.

use std::ops::Range;

use crate::isa::Grf;

/// Group IDs and the scratch surface.
pub(super) const THREAD_HEADER: Grf = Grf(0);
/// A word for each lane.
pub(super) const STACK_IDS: Grf = Grf(1);
pub(super) const INLINE_DATA: Grf = Grf(2);

/// Those that the allocators hand out.
pub(super) const ALLOCATABLE: Range<u8> = 3..126;

/// 4 × the lane's number, in a kernel that spills.
pub(super) const LANE_OFFSETS: Grf = Grf(126);
/// The addresses of a spill or a fill.
pub(super) const SPILL_ADDRESSES: Grf = Grf(127);
/// The payload of the last message has to be in r112-r127. It is a copy of the thread's header.
pub(super) const END_PAYLOAD: Grf = Grf(127);
