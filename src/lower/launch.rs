//! Lowers the built-ins that describe the launch.

use cranelift_codegen::ir::Value;
use cranelift_codegen::ir::types::I32;

use super::emit::Emitter;
use crate::abi::layout::{globals, stacks};
use crate::{Intrinsic, MemoryRegion};

/// Where a shader finds its launch ID.
#[derive(Clone, Copy)]
pub(crate) enum LaunchIdLocation {
    /// In the payload of a thread that the walker starts.
    Walker,
    /// In the hot zone, where a hand-written raygen shader has to leave it.
    HotZone,
    /// At this offset in the software stack.
    SwStack(u32),
}

pub(super) fn read_id(e: &mut Emitter, axis: u32, location: LaunchIdLocation) -> Value {
    let id = match location {
        LaunchIdLocation::Walker => return e.read(Intrinsic::WalkerLaunchId, &[axis]),
        LaunchIdLocation::HotZone => {
            let hot_zone = e.read(Intrinsic::HotZonePtr, &[]);
            e.memory(hot_zone, MemoryRegion::HotZone).at(stacks::HOT_ZONE_LAUNCH_ID)
        }
        LaunchIdLocation::SwStack(offset) => e.sw_stack().at(offset),
    };
    e.load(I32, id.at(4 * axis))
}

pub(super) fn read_size(e: &mut Emitter, axis: u32) -> Value {
    let globals = e.globals();
    e.load(I32, globals.at(globals::LAUNCH_SIZE + 4 * axis))
}
