//! The stalls, flushes and invalidations that commands need between them.
//!
//! Linux stalls and invalidates every cache before a batch, so each batch starts clean.

use xelift_device::{Fault, FaultKind, Target};

use super::*;

const STALL: u32 = 1 << 20;
const FLUSH_RENDER_TARGET: u32 = 1 << 12;
const INVALIDATE_STATES: u32 = 1 << 2;
const INVALIDATE_TEXTURES: u32 = 1 << 10;
const INVALIDATE_CODE: u32 = 1 << 11;

#[derive(Default)]
pub(super) struct Hazards {
    /// Dword 1 of the previous command, or 0 if that is no `PIPE_CONTROL`. `None` at the start.
    previous: Option<u32>,
    is_walker_running: bool,
    is_l1_dirty: bool,
    /// The invalidations that new base addresses have made necessary.
    owed: u32,
}

impl Hazards {
    pub(super) fn observe(&mut self, opcode: u32, command: &Dwords, target: Target) -> Result<()> {
        let bits = if opcode == PIPE_CONTROL { command.0[1] } else { 0 };
        let previous = self.previous.replace(bits);
        let follows = |needed: u32| previous.is_none_or(|bits| bits & needed == needed);
        match opcode {
            PIPE_CONTROL => {
                let writes = command.bits(1, 15, 14) != 0;
                require(
                    !writes || !self.is_walker_running,
                    "a write to memory overtakes the walker",
                )?;
                self.owed &= !bits;
                if bits & STALL != 0 {
                    // Xe-HPG flushes L1 only together with the data port's pipeline.
                    let flushes =
                        command.bit(0, 11) && (command.bit(0, 9) || target != Target::XeHpg);
                    self.drain(flushes);
                }
            }
            RESOURCE_BARRIER => self.drain(command.bit(2, 24)),
            STATE_BASE_ADDRESS => {
                let problem =
                    "`STATE_BASE_ADDRESS` follows no stall that flushes the render target";
                require(follows(STALL | FLUSH_RENDER_TARGET), problem)?;
                self.owed = INVALIDATE_STATES | INVALIDATE_TEXTURES | INVALIDATE_CODE;
            }
            PIPELINE_SELECT => {
                let is_flushed = follows(FLUSH_RENDER_TARGET) && !self.is_l1_dirty;
                require(is_flushed, "`PIPELINE_SELECT` follows no flush")?;
            }
            STATE_COMPUTE_MODE | STATE_BTD | CFE_STATE => {
                require(!self.is_walker_running, "the state changes while a walker is running")?;
            }
            COMPUTE_WALKER => {
                let problem =
                    "the caches of states, textures and code outlive `STATE_BASE_ADDRESS`";
                require(self.owed == 0, problem)?;
                (self.is_walker_running, self.is_l1_dirty) = (true, true);
            }
            _ => {}
        }
        Ok(())
    }

    fn drain(&mut self, flushes_l1: bool) {
        self.is_walker_running = false;
        self.is_l1_dirty &= !flushes_l1;
    }

    pub(super) fn end_batch(&self) -> Result<()> {
        require(!self.is_l1_dirty, "the batch ends with the walker's stores still in L1")
    }
}

fn require(holds: bool, problem: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Fault::new(FaultKind::MissingFence, problem)) }
}
