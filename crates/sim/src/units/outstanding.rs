//! Messages that a thread must see finished before it hands over a stack ID, touches a stack that
//! is being traced, acquires, or ends.

use std::ops::Range;

use crate::eu::{Scoreboard, Ticket};
use crate::fault::{Fault, FaultKind, Result};
use crate::stack_ids::IdSet;
use crate::stores::Port;

#[derive(Default)]
pub(crate) struct Outstanding {
    /// Loads from the memory of stack IDs.
    loads: Vec<(Ticket, IdSet)>,
    /// The lanes that gave their IDs away during such a load.
    raced_lanes: u32,
    /// Synchronous traces, with the stacks that they work on.
    traces: Vec<(Ticket, Range<u64>)>,
    /// Atomics and loads past L1, whose results a fence may acquire.
    atomic_reads: Vec<Ticket>,
    /// The atomic reads that a fence was sent ahead of, each with the port of that fence.
    overtaken: Vec<(Ticket, Port)>,
    end_fence: EndFence,
}

/// Wa_22013689345: on Xe-HPG, some writes need a fence wider than local before the thread ends.
#[derive(Clone, Copy, Default)]
enum EndFence {
    #[default]
    Needless,
    Needed,
    Sent(Ticket),
}

impl Outstanding {
    pub fn clear(&mut self) {
        self.loads.clear();
        self.raced_lanes = 0;
        self.traces.clear();
        self.atomic_reads.clear();
        self.overtaken.clear();
        self.end_fence = EndFence::Needless;
    }

    pub(super) fn note_load(&mut self, scoreboard: &Scoreboard, response: Ticket, ids: IdSet) {
        self.loads.retain(|&(ticket, _)| !scoreboard.is_done(ticket));
        self.loads.push((response, ids));
    }

    /// A lane gives its stack ID away. A load that is still under way may then see what the next
    /// owner writes.
    pub(super) fn note_hand_over(&mut self, scoreboard: &Scoreboard, ids: IdSet, lane: usize) {
        let is_late =
            |&(load, read): &(_, IdSet)| !scoreboard.is_done(load) && read.intersects(ids);
        self.raced_lanes |= u32::from(self.loads.iter().any(is_late)) << lane;
    }

    /// Mesa leaves such loads under way in lanes that do nothing more, which is harmless.
    pub(super) fn check_may_write(&self, lanes: u32) -> Result<()> {
        if self.raced_lanes & lanes == 0 {
            return Ok(());
        }
        let message = "the lane writes memory, though it gave its stack ID away before a load \
                       from that ID's memory had returned";
        let lane = (self.raced_lanes & lanes).trailing_zeros() as usize;
        Err(Fault::new(FaultKind::MissingWait, message).in_lane(lane))
    }

    pub(super) fn note_trace(&mut self, response: Ticket, stack: Range<u64>) {
        self.traces.push((response, stack));
    }

    /// Forgets the traces that have responded, and says whether a trace is still under way.
    pub(super) fn is_tracing(&mut self, scoreboard: &Scoreboard) -> bool {
        self.traces.retain(|&(ticket, _)| !scoreboard.is_done(ticket));
        !self.traces.is_empty()
    }

    pub(super) fn check_not_tracing_in(&self, address: u64) -> Result<()> {
        if self.traces.iter().all(|(_, stack)| !stack.contains(&address)) {
            return Ok(());
        }
        let message =
            format!("address {address:#x} is in a sync stack whose trace has not responded");
        Err(Fault::new(FaultKind::MissingWait, message))
    }

    pub(super) fn note_atomic_read(&mut self, scoreboard: &Scoreboard, response: Ticket) {
        self.atomic_reads.retain(|&ticket| !scoreboard.is_done(ticket));
        self.atomic_reads.push(response);
    }

    /// Notes a fence that drops the stale lines of L1.
    pub(super) fn note_acquire(&mut self, scoreboard: &Scoreboard, port: Port) {
        self.overtaken.extend(self.atomic_reads.iter().map(|&ticket| (ticket, port)));
        self.overtaken.retain(|&(ticket, _)| !scoreboard.is_done(ticket));
    }

    /// Only the untyped port keeps an atomic, a fence and a load in order by itself.
    pub(super) fn check_acquired(&self, scoreboard: &Scoreboard, load: Port) -> Result<()> {
        let is_unordered = |&(ticket, fence): &(Ticket, Port)| {
            !scoreboard.is_done(ticket) && (fence == Port::Typed || load == Port::Typed)
        };
        if !self.overtaken.iter().any(is_unordered) {
            return Ok(());
        }
        let message = "the load follows an acquiring fence, but the atomic before that fence has \
                       not returned";
        Err(Fault::new(FaultKind::MissingWait, message))
    }

    pub(super) fn note_write_past_l1(&mut self) {
        self.end_fence = EndFence::Needed;
    }

    pub(super) fn note_wide_fence(&mut self, response: Ticket) {
        if matches!(self.end_fence, EndFence::Needed) {
            self.end_fence = EndFence::Sent(response);
        }
    }

    pub fn check_end(&self, scoreboard: &Scoreboard) -> Result<()> {
        match self.end_fence {
            EndFence::Needless => Ok(()),
            EndFence::Sent(response) if scoreboard.is_done(response) => Ok(()),
            _ => Err(Fault::new(
                FaultKind::MissingFence,
                "after an atomic without a result or a store past L1, the thread must wait for a \
                 fence of tile scope before it ends (Wa_22013689345)",
            )),
        }
    }
}
