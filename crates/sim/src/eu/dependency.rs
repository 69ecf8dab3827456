//! What an instruction touches, where it runs, and what it waits for (isa.md section 6).

use std::ops::Range;

use smallvec::SmallVec;
use xelift_isa::{Inst, Operation, Pipe, SyncFunction, Target, Token, TokenUse, Unit, WaitPipe};

use super::registers::{ACCUMULATORS, ADDRESS, CONTROL, FLAGS, SCALAR};
use crate::fault::{Fault, Result};

/// The in-order pipes, indexed by `Pipe as usize`.
pub(super) const PIPES: [Pipe; 5] =
    [Pipe::Integer, Pipe::Float, Pipe::Long, Pipe::Math, Pipe::Scalar];
/// The most tokens of any target.
pub(super) const TOKENS: usize = 32;

/// The registers are divided into granules of this many bytes, each with a bit in a summary.
const GRANULE: usize = 32;
// GRFs share the low bits of a summary. Each other kind of register has a bit of its own.
const GRF_BITS: usize = 124;
const SCALAR_BIT: u128 = 1 << 124;
pub(super) const ACCUMULATOR_BIT: u128 = 1 << 125;
pub(super) const FLAG_BIT: u128 = 1 << 126;
pub(super) const CONTROL_BIT: u128 = 1 << 127;

/// A set of bytes of the registers.
#[derive(Clone, Default)]
pub(super) struct ByteSet {
    /// A one-word Bloom filter: two sets whose summaries share no bit share no byte.
    pub summary: u128,
    /// A granule's number, and a bit for each of its bytes.
    granules: SmallVec<[(u16, u32); 6]>,
}

fn summary_of(granule: usize) -> u128 {
    match granule * GRANULE {
        ..ACCUMULATORS => 1 << (granule % GRF_BITS),
        ACCUMULATORS..FLAGS => ACCUMULATOR_BIT,
        FLAGS..SCALAR => FLAG_BIT,
        SCALAR..CONTROL => SCALAR_BIT,
        _ => CONTROL_BIT,
    }
}

impl ByteSet {
    pub fn add(&mut self, Range { mut start, end }: Range<usize>) {
        while start < end.min(ADDRESS) {
            let (granule, count) = (start / GRANULE, (end - start).min(GRANULE - start % GRANULE));
            let bytes = u32::MAX >> (GRANULE - count) << (start % GRANULE);
            match self.granules.iter_mut().find(|(other, _)| usize::from(*other) == granule) {
                Some((_, known)) => *known |= bytes,
                None => self.granules.push((granule as u16, bytes)),
            }
            self.summary |= summary_of(granule);
            start += count;
        }
    }

    /// A byte that is in both sets, outside the registers whose summary bits are in `ignored`.
    pub fn shared_byte(&self, other: &Self, ignored: u128) -> Option<usize> {
        if self.summary & other.summary & !ignored == 0 {
            return None;
        }
        let theirs = other.granules.as_slice();
        for &(granule, bytes) in self.granules.as_slice() {
            for &(other, other_bytes) in theirs {
                let shared = bytes & other_bytes;
                if granule == other && shared != 0 && summary_of(granule.into()) & ignored == 0 {
                    return Some(usize::from(granule) * GRANULE + shared.trailing_zeros() as usize);
                }
            }
        }
        None
    }
}

/// All that an instruction reads and writes.
#[derive(Clone, Default)]
pub(super) struct DefUse {
    pub reads: ByteSet,
    pub writes: ByteSet,
}

impl DefUse {
    /// One more than the highest GRF among them, or 0.
    pub fn grf_bound(&self, target: Target) -> u16 {
        let granules = self.reads.granules.iter().chain(&self.writes.granules);
        let bytes = granules.map(|&(granule, _)| usize::from(granule) * GRANULE);
        let last = bytes.filter(|&byte| byte < ACCUMULATORS).max();
        last.map_or(0, |byte| (byte / target.grf_bytes() as usize) as u16 + 1)
    }
}

/// How later instructions can tell that an instruction has finished.
#[derive(Clone, Copy)]
pub(super) enum Completion {
    /// Nothing ever waits for it.
    None,
    Pipe(u8),
    /// `unit` is `None` for `math`.
    Token {
        token: u8,
        unit: Option<Unit>,
    },
}

impl Completion {
    pub fn of(target: Target, inst: &Inst) -> Result<Self> {
        let send = if let Operation::Send(send) = inst.op { Some(send) } else { None };
        if !inst.takes_token(target) || send.is_some_and(|send| send.end_of_thread) {
            return Ok(inst.pipe(target).map_or(Self::None, |pipe| Self::Pipe(pipe as u8)));
        }
        let Some((Token(token), TokenUse::Set)) = inst.swsb.token else {
            return Err(Fault::illegal(
                "the instruction finishes out of order, but takes no token",
            ));
        };
        Ok(Self::Token {
            token: token % target.description().tokens,
            unit: send.map(|send| send.unit),
        })
    }
}

/// All that an instruction waits for before it starts.
#[derive(Clone, Copy, Default)]
pub(super) struct Wait {
    /// A bit for each pipe in which it waits for the instruction `distance` back.
    pub pipes: u8,
    pub distance: u8,
    /// A bit for each token whose holder must have read its sources. It includes `results`, the
    /// tokens whose holders must have finished.
    pub sources: u32,
    pub results: u32,
}

impl Wait {
    pub const ALL_SOURCES: Self = Self { pipes: 0, distance: 0, sources: u32::MAX, results: 0 };

    pub fn of(target: Target, inst: &Inst) -> Self {
        let (mut wait, count) = (Self::default(), target.description().tokens);
        if let Some(distance) = inst.swsb.distance {
            wait.distance = distance.count;
            wait.pipes = match distance.pipe {
                WaitPipe::All => (1 << PIPES.len()) - 1,
                WaitPipe::One(pipe) => 1 << pipe as u8,
                WaitPipe::Inferred => inst.inferred_pipe().map_or(0, |pipe| 1 << pipe as u8),
            };
        }
        match inst.swsb.token {
            Some((token, TokenUse::Src)) => wait.sources = 1 << (token.0 % count),
            Some((token, _)) => wait.results = 1 << (token.0 % count),
            None => {}
        }
        if let Operation::Sync { function, mask } = inst.op {
            let tokens = mask.unwrap_or(u32::MAX) & u32::MAX >> (32 - count);
            match function {
                SyncFunction::Nop | SyncFunction::Barrier => {}
                SyncFunction::AllRead => wait.sources |= tokens,
                SyncFunction::AllWrite => wait.results |= tokens,
            }
        }
        wait.sources |= wait.results;
        wait
    }
}
