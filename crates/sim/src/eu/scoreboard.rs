//! Checks, as a thread runs, that every register dependency has a wait (isa.md section 6).
//!
//! It lists the instructions that may not have finished: the last few of each pipe, and the holder
//! of each token. Most new instructions share no bit with the summary of all the registers that
//! those touch, and need no further check. The rest are compared with each listed instruction, byte
//! by byte.
//!
//! For example:
//!
//! ```text
//! send.ugm r10 r1      {$3}        token 3 is now busy, and its holder writes r10
//! add      r11 r2  r3              touches neither r10 nor r1, so it passes
//! mul      r12 r10 r11 {$3.dst}    frees token 3, but the `add` may still be writing r11: a fault
//! ```
//!
//! With a wait for the integer pipe too, `I@1`, the `mul` passes.

use xelift_isa::Unit;

use super::dependency::{
    ACCUMULATOR_BIT, CONTROL_BIT, Completion, DefUse, FLAG_BIT, PIPES, TOKENS, Wait,
};
use super::kernel::DecodedKernel;
use super::{lanes_of, registers};
use crate::fault::{Fault, FaultKind, Result};

/// An instruction further back in its pipe than this has finished.
const PIPE_DEPTHS: [u64; PIPES.len()] = [10, 10, 14, 17, 2];
const PIPE_NAMES: [char; PIPES.len()] = ['I', 'F', 'L', 'M', 'S'];
/// A power of two above the depth of the deepest pipe.
const RING: usize = 32;

/// Hardware orders the reading of a flag after any write to it.
const ORDERED_EVERYWHERE: u128 = FLAG_BIT;
/// The registers whose accesses hardware orders if both instructions are in one pipe.
const ORDERED_WITHIN_A_PIPE: u128 = FLAG_BIT | ACCUMULATOR_BIT | CONTROL_BIT;

/// An instruction that may not have finished.
#[derive(Clone, Copy, Default)]
struct Entry {
    /// The summaries of the bytes that it reads and writes.
    reads: u128,
    writes: u128,
    step: usize,
    /// Its position among all the instructions that the thread has issued, from 1.
    serial: u64,
}

#[derive(Default)]
struct PipeState {
    /// The pipe's latest instructions, each at its number in the pipe modulo `RING`.
    ring: [Entry; RING],
    issued: u64,
    /// The instructions before this number have been waited for.
    waited: u64,
    /// Summaries that cover at least the unfinished instructions.
    reads: u128,
    writes: u128,
}

impl PipeState {
    /// Forgets all but the last `count`.
    #[inline]
    fn keep(&mut self, count: u64) {
        if self.waited + count < self.issued {
            self.waited = self.issued - count;
        }
        let (mut number, mut reads, mut writes) = (self.waited, 0, 0);
        while number < self.issued {
            reads |= self.ring[number as usize % RING].reads;
            writes |= self.ring[number as usize % RING].writes;
            number += 1;
        }
        (self.reads, self.writes) = (reads, writes);
    }

    #[inline(always)]
    fn push(&mut self, entry: Entry) {
        self.ring[self.issued as usize % RING] = entry;
        self.issued += 1;
        self.reads |= entry.reads;
        self.writes |= entry.writes;
    }
}

/// Names one use of a token, to ask later whether its result has been waited for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ticket {
    token: usize,
    serial: u64,
}

#[derive(Default)]
pub(crate) struct Scoreboard {
    pipes: [PipeState; PIPES.len()],
    /// A holder's `reads` become zero once it is finished with its sources.
    holders: [Entry; TOKENS],
    units: [Option<Unit>; TOKENS],
    /// A bit for each token whose result has not been waited for.
    busy: u32,
    /// The summaries of what the holders of the busy tokens read and write.
    token_reads: u128,
    token_writes: u128,
    serial: u64,
    /// By serial number, the accesses of instructions that have indirect operands.
    indirect: Vec<(u64, DefUse)>,
}

impl Scoreboard {
    /// Makes the scoreboard ready for another thread.
    pub(super) fn finish_all(&mut self) {
        self.drain_pipes();
        (self.busy, self.token_reads, self.token_writes) = (0, 0, 0);
    }

    /// A branch that is taken lasts longer than any pipe is deep.
    pub(super) fn drain_pipes(&mut self) {
        for pipe in &mut self.pipes {
            pipe.keep(0);
        }
    }

    #[inline(always)]
    pub fn is_done(&self, ticket: Ticket) -> bool {
        self.busy >> ticket.token & 1 == 0 || self.holders[ticket.token].serial != ticket.serial
    }

    #[inline(always)]
    pub(super) fn wait(&mut self, wait: &Wait) {
        let mut pipe = 0;
        while wait.pipes >> pipe != 0 {
            if wait.pipes >> pipe & 1 == 1 {
                self.pipes[pipe].keep(wait.distance as u64 - 1);
            }
            pipe += 1;
        }
        if self.busy & wait.sources != 0 {
            self.wait_for_tokens(wait);
        }
    }

    fn wait_for_tokens(&mut self, wait: &Wait) {
        for token in lanes_of(self.busy & wait.sources) {
            let (serial, unit) = (self.holders[token].serial, self.units[token]);
            if self.holders[token].reads == 0 {
                continue;
            }
            // A unit reads the sources of its messages in order.
            for other in lanes_of(self.busy) {
                let Entry { reads, serial: other_serial, .. } = self.holders[other];
                if reads != 0 && other_serial <= serial && self.units[other] == unit {
                    self.holders[other].reads = 0;
                }
            }
        }
        self.busy &= !wait.results;
        (self.token_reads, self.token_writes) = (0, 0);
        for token in lanes_of(self.busy) {
            self.token_reads |= self.holders[token].reads;
            self.token_writes |= self.holders[token].writes;
        }
    }

    /// Counts an instruction whose operands do not matter.
    #[inline]
    pub(super) fn pass(&mut self, completion: Completion) {
        if let Completion::Pipe(pipe) = completion {
            self.pipes[pipe as usize].push(Entry { reads: 0, writes: 0, step: 0, serial: 0 });
        }
    }

    /// Notes what the next instruction turned out to touch, in place of what its step says.
    pub(super) fn note_indirect(&mut self, accesses: &DefUse) {
        if self.indirect.len() >= 4 * RING {
            let entries = self.pipes.iter().flat_map(|pipe| &pipe.ring).chain(&self.holders);
            let serials: Vec<u64> = entries.map(|entry| entry.serial).collect();
            self.indirect.retain(|(serial, _)| serials.contains(serial));
        }
        self.indirect.push((self.serial + 1, accesses.clone()));
    }

    /// Checks and records an instruction whose waits have been done.
    #[inline(always)]
    pub(super) fn issue(
        &mut self,
        kernel: &DecodedKernel,
        step: usize,
        completion: Completion,
        accesses: &DefUse,
    ) -> Result<Ticket> {
        let (reads, writes) = (accesses.reads.summary, accesses.writes.summary);
        let own = if let Completion::Pipe(pipe) = completion { pipe as usize } else { usize::MAX };
        let (mut written, mut read, mut clashes) = (self.token_writes, self.token_reads, 0);
        let mut index = 0;
        while index < PIPE_DEPTHS.len() {
            let pipe = &self.pipes[index];
            if index == own {
                clashes = reads & pipe.writes & !ORDERED_WITHIN_A_PIPE;
            } else {
                written |= pipe.writes;
                read |= pipe.reads;
            }
            index += 1;
        }
        if clashes | reads & written & !ORDERED_EVERYWHERE | writes & (written | read) != 0 {
            self.compare_with_each(kernel, completion, accesses)?;
        }

        self.serial += 1;
        let entry = Entry { reads, writes, step, serial: self.serial };
        let mut ticket = Ticket { token: 0, serial: self.serial };
        match completion {
            Completion::None => {}
            Completion::Pipe(_) => self.pipes[own].push(entry),
            Completion::Token { token, unit } => {
                ticket.token = token as usize;
                (self.holders[ticket.token], self.units[ticket.token]) = (entry, unit);
                self.busy |= 1 << token;
                self.token_reads |= reads;
                self.token_writes |= writes;
            }
        }
        Ok(ticket)
    }

    #[inline(never)]
    fn compare_with_each(
        &mut self,
        kernel: &DecodedKernel,
        completion: Completion,
        new: &DefUse,
    ) -> Result<()> {
        let touched = new.reads.summary & !ORDERED_EVERYWHERE | new.writes.summary;
        let may_clash = |reads, writes| writes & touched | reads & new.writes.summary != 0u128;
        for index in 0..PIPES.len() {
            if !may_clash(self.pipes[index].reads, self.pipes[index].writes) {
                continue;
            }
            self.pipes[index].keep(PIPE_DEPTHS[index]);
            let pipe = &self.pipes[index];
            let is_own = matches!(completion, Completion::Pipe(own) if usize::from(own) == index);
            let order = if is_own { Order::SamePipe } else { Order::None };
            for distance in 1..pipe.issued - pipe.waited + 1 {
                let entry = &pipe.ring[(pipe.issued - distance) as usize % RING];
                if may_clash(entry.reads, entry.writes) {
                    let remedy = |_: &str| format!("{}@{}", PIPE_NAMES[index], distance.min(7));
                    self.compare(kernel, entry, new, order, remedy)?;
                }
            }
        }
        if may_clash(self.token_reads, self.token_writes) {
            for token in lanes_of(self.busy) {
                let is_own = matches!(completion, Completion::Token { unit, .. } if unit == self.units[token]);
                let order = if is_own { Order::SameUnit } else { Order::None };
                self.compare(kernel, &self.holders[token], new, order, |part| {
                    format!("${token}.{part}")
                })?;
            }
        }
        Ok(())
    }

    /// `remedy` gives the wait for the earlier instruction's "src" or "dst".
    fn compare(
        &self,
        kernel: &DecodedKernel,
        entry: &Entry,
        new: &DefUse,
        order: Order,
        remedy: impl Fn(&str) -> String,
    ) -> Result<()> {
        let old = match self.indirect.binary_search_by_key(&entry.serial, |&(serial, _)| serial) {
            Ok(index) => &self.indirect[index].1,
            Err(_) => &kernel.steps[entry.step].accesses,
        };
        let [for_reads, for_writes, after_reads] = match order {
            Order::None => [ORDERED_EVERYWHERE, 0, !entry.reads],
            Order::SameUnit => [ORDERED_EVERYWHERE, 0, !0],
            Order::SamePipe => [ORDERED_WITHIN_A_PIPE, !0, !0],
        };
        let (byte, verb, doing, part) =
            if let Some(byte) = new.reads.shared_byte(&old.writes, for_reads) {
                (byte, "reads", "writing", "dst")
            } else if let Some(byte) = new.writes.shared_byte(&old.writes, for_writes) {
                (byte, "overwrites", "writing", "dst")
            } else if let Some(byte) = new.writes.shared_byte(&old.reads, after_reads) {
                (byte, "overwrites", "reading", "src")
            } else {
                return Ok(());
            };
        let message = format!(
            "the instruction {verb} {}, which `{}` at byte {} may still be {doing}; it needs `{}`",
            registers::name(kernel.target, byte),
            kernel.text(entry.step).unwrap_or_default(),
            kernel.offset(entry.step),
            remedy(part),
        );
        Err(Fault::new(FaultKind::MissingWait, message))
    }
}

/// What keeps two instructions in order without a wait.
#[derive(Clone, Copy)]
enum Order {
    None,
    /// The earlier one reads its sources before the later one writes.
    SameUnit,
    /// They also write in order.
    SamePipe,
}
