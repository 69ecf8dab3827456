//! The cycle estimate (isa.md section 11), with IGC's figures.
//!
//! A thread runs as if alone on its execution unit. It issues one instruction a cycle, and stalls
//! for a busy pipe and for the waits that the code carries.

use xelift_isa::{
    Alu, AluOp, Inst, Message, MessageDescriptor, Operation, Place, Reg, Send, Src, SyncFunction,
    Target, Unit,
};

use super::dependency::{Completion, PIPES, TOKENS, Wait};
use super::lanes_of;

/// An instruction's times, in cycles from its start.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    /// The time until the next instruction can start.
    issue: u8,
    /// The time until its pipe can take another instruction or, if it takes a token, until its
    /// sources are free.
    busy: u8,
    /// The time until its result can be used.
    latency: u8,
}

impl Cost {
    pub const FREE: Self = Self { issue: 1, busy: 1, latency: 1 };

    pub fn of(target: Target, inst: &Inst, descriptor: Option<MessageDescriptor>) -> Self {
        match (&inst.op, descriptor) {
            (Operation::Alu(alu), _) => Self::of_alu(target, inst.exec.size, alu),
            (Operation::Send(send), Some(descriptor)) => {
                Self::of_send(inst.exec.size, send, descriptor)
            }
            // The time that other threads take to arrive is left out.
            (Operation::Sync { function: SyncFunction::Barrier, .. }, _) => {
                Self { issue: 30, ..Self::FREE }
            }
            // Mesa's figure: IGC gives a latency, but says nothing of issue.
            (Operation::Branch(_), _) => Self { issue: 8, ..Self::FREE },
            _ => Self::FREE,
        }
    }

    fn of_alu(target: Target, lanes: u8, alu: &Alu) -> Self {
        let passes = lanes.div_ceil(target.description().lanes);
        let extra = (lanes / 8).saturating_sub(1);
        let by_lane = |src| matches!(src, Src::Reg { place: Place::IndirectRows { .. }, .. });
        let (busy, latency) = match (alu.op, alu.dst.place) {
            (AluOp::Math(_), _) => (4 * passes, 17 + 4 * extra),
            _ if alu.srcs.into_iter().any(by_lane) => (lanes, 10 + lanes),
            (_, Place::Direct { reg: Reg::Flag(_) | Reg::Address | Reg::Null, .. }) => (passes, 16),
            (_, Place::Direct { reg: Reg::Accumulator(_), .. }) => (passes, 6 + extra),
            _ if alu.dst.ty.bytes() == 8 => (2 * passes, 10 + extra),
            _ => (passes, 10 + extra),
        };
        Self { issue: 1, busy, latency }
    }

    fn of_send(lanes: u8, send: &Send, descriptor: MessageDescriptor) -> Self {
        let latency = match (descriptor.message, send.unit) {
            (Message::Fence(_), Unit::Tgm) => 60,
            (Message::Fence(_), Unit::Slm) => 23,
            (Message::Fence(_), _) => 35,
            (_, Unit::Slm) if lanes > 16 => 45,
            (_, Unit::Slm) => 28,
            (Message::Lsc(lsc), _) if lsc.cache.bypasses_l1() => 200,
            (_, Unit::Ugm) => 45,
            (_, Unit::Tgm | Unit::Dc1) => 75,
            (_, Unit::Sampler) => 214,
            _ => 50,
        };
        Self { issue: 1, busy: 8 + descriptor.src0_length + send.src1_length, latency }
    }
}

#[derive(Default)]
pub(super) struct Timing {
    pub clock: u64,
    pipe_free: [u64; PIPES.len()],
    /// For each pipe, when its last eight instructions finish, by their numbers modulo 8.
    finish: [[u64; 8]; PIPES.len()],
    issued: [usize; PIPES.len()],
    sources_free: [u64; TOKENS],
    result_ready: [u64; TOKENS],
}

/// The greater of two times, without a call in unoptimised builds.
macro_rules! later {
    ($a:expr, $b:expr) => {
        if $a > $b { $a } else { $b }
    };
}

impl Timing {
    #[inline(always)]
    pub fn issue(&mut self, wait: &Wait, completion: Completion, cost: Cost) {
        let mut start = self.clock;
        let mut pipe = 0;
        while wait.pipes >> pipe != 0 {
            if wait.pipes >> pipe & 1 == 1 {
                let awaited = (self.issued[pipe] + 8 - wait.distance as usize) % 8;
                start = later!(start, self.finish[pipe][awaited]);
            }
            pipe += 1;
        }
        if wait.sources != 0 {
            for token in lanes_of(wait.sources) {
                let waits_for_result = wait.results >> token & 1 == 1;
                let times = if waits_for_result { &self.result_ready } else { &self.sources_free };
                start = later!(start, times[token]);
            }
        }
        match completion {
            Completion::None => {}
            Completion::Pipe(pipe) => {
                let pipe = pipe as usize;
                start = later!(start, self.pipe_free[pipe]);
                self.pipe_free[pipe] = start + cost.busy as u64;
                let (finish, number) = (&mut self.finish[pipe], self.issued[pipe]);
                finish[number % 8] = later!(start + cost.latency as u64, finish[(number + 7) % 8]);
                self.issued[pipe] += 1;
            }
            Completion::Token { token, .. } => {
                let token = token as usize;
                self.sources_free[token] = start + cost.busy as u64;
                self.result_ready[token] = start + later!(cost.busy, cost.latency) as u64;
            }
        }
        self.clock = start + cost.issue as u64;
    }
}
