//! Control flow: which lanes are active, and where the others wait (isa.md section 5).
//!
//! `goto` and the structured instructions that Mesa uses work alike: they park lanes at a later
//! instruction, where those wake when the thread arrives.

use xelift_isa::BranchOp;

use crate::fault::{Fault, FaultKind, Result};

/// A branch, with its targets as indices of instructions.
#[derive(Clone, Copy)]
pub(super) struct Jump {
    pub op: BranchOp,
    pub jip: usize,
    pub uip: usize,
}

const NOWHERE: usize = usize::MAX;

#[derive(Default)]
pub(super) struct Flow {
    /// The index of the next instruction.
    pub ip: usize,
    pub active: u32,
    /// The masks of parked lanes, each with the instruction where they wake, the nearest last.
    parked: Vec<(usize, u32)>,
    next_wake: usize,
    /// While the thread runs with no active lane because its fused partner needs the code: the
    /// instruction that it would have jumped to on its own.
    pub idle_until: Option<usize>,
}

impl Flow {
    pub fn start(&mut self, lanes: u32) {
        self.parked.clear();
        (self.ip, self.active, self.next_wake, self.idle_until) = (0, lanes, NOWHERE, None);
    }

    /// Wakes the lanes that are parked at the next instruction.
    #[inline(always)]
    pub fn arrive(&mut self) {
        if self.ip == self.next_wake {
            self.active |= self.parked.pop().map_or(0, |(_, lanes)| lanes);
            self.next_wake = self.parked.last().map_or(NOWHERE, |&(at, _)| at);
        }
        if let Some(until) = self.idle_until
            && self.ip >= until
        {
            self.idle_until = None;
        }
    }

    fn park(&mut self, lanes: u32, at: usize) {
        if lanes == 0 {
            return;
        }
        self.active &= !lanes;
        match self.parked.binary_search_by(|(other, _)| at.cmp(other)) {
            Ok(index) => self.parked[index].1 |= lanes,
            Err(index) => self.parked.insert(index, (at, lanes)),
        }
        self.next_wake = self.next_wake.min(at);
    }

    /// Runs the branch at `ip`, whose predicate holds in `chosen`.
    ///
    /// `partner_differs` is asked whenever this thread would skip code or leave a loop: if so, the
    /// thread goes the other way with no lane active.
    pub fn branch(
        &mut self,
        Jump { op, jip, uip }: Jump,
        chosen: u32,
        partner_differs: impl FnOnce() -> bool,
    ) -> Result<()> {
        use BranchOp::*;
        let next = self.ip + 1;
        let (yes, no) = (self.active & chosen, self.active & !chosen);
        match op {
            Jmpi => return self.jump(if chosen != 0 { jip } else { next }),
            Goto | Continue | Halt => self.park(yes, uip),
            // UIP is the `while`, which the lanes that break must skip too.
            Break => self.park(yes, uip + 1),
            If => self.park(no, jip),
            Else => self.park(self.active, uip),
            GotoBackward | While => self.park(no, next),
            Join | EndIf => {}
        }
        let loop_head = match op {
            GotoBackward => Some(uip),
            While => Some(jip),
            _ => None,
        };
        let with_lanes = loop_head.unwrap_or(next);
        let without_lanes = match op {
            While => next,
            Else if self.next_wake == next => return self.jump(next),
            _ => jip,
        };
        if self.active != 0 {
            self.jump(with_lanes)
        } else if with_lanes != without_lanes
            && self.next_wake >= without_lanes
            && partner_differs()
        {
            self.idle_until.get_or_insert(without_lanes);
            self.jump(with_lanes)
        } else {
            self.jump(without_lanes)
        }
    }

    fn jump(&mut self, target: usize) -> Result<()> {
        if target > self.next_wake {
            return Err(self.left_behind("the branch jumps over the place where lanes are parked"));
        }
        self.ip = target;
        Ok(())
    }

    pub fn check_none_parked(&self) -> Result<()> {
        if self.parked.is_empty() {
            return Ok(());
        }
        Err(self.left_behind("the thread ends while lanes are parked"))
    }

    fn left_behind(&self, message: &str) -> Fault {
        let lanes = self.parked.last().map_or(0, |&(_, lanes)| lanes);
        Fault::new(FaultKind::ControlFlow, message).in_lane(lanes.trailing_zeros() as usize)
    }
}
