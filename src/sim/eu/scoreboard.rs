//! Checks, as a thread runs, that every register dependency has a wait (isa.md section 6).
//!
//! Work is done in queues: one for each in-order pipe, one for each token's results, and one for
//! each shared function, which reads its sources in order. An instruction takes a numbered ticket,
//! a wait marks tickets as done, and each 64 bytes of registers lists the tickets that touch them.

use std::ops::Range;

use smallvec::SmallVec;

use super::lanes_of;
use super::registers::{ACCUMULATORS, ADDRESS, CONTROL, FLAGS};
use crate::isa::{Inst, Operation, Pipe, SyncFunction, Target, Token, TokenUse, Unit, WaitPipe};

const LINE: usize = 64;
const LINES: usize = ADDRESS / LINE;

pub(super) const PIPES: usize = 4;
/// An instruction further back in its pipe than this has finished, in the order of [`Pipe`].
const PIPE_DEPTHS: [u64; PIPES] = [10, 10, 14, 17];
/// One more, which no wait names, is for an instruction that lacks a token.
pub(super) const TOKENS: usize = Token::COUNT as usize + 1;
/// The shared units come first, and then out-of-order `math`.
const MATH_FUNCTION: usize = Unit::Ugm as usize + 1;
const SOURCES: usize = PIPES;
const RESULTS: usize = SOURCES + MATH_FUNCTION + 1;
const QUEUES: usize = RESULTS + TOKENS;

/// Some bytes of the registers.
#[derive(Clone, Default)]
pub(super) struct Footprint(SmallVec<[Touch; 4]>);

#[derive(Clone, Copy)]
struct Touch {
    line: usize,
    bytes: u64,
}

impl Footprint {
    pub fn add(&mut self, Range { mut start, end }: Range<usize>) {
        while start < end.min(ADDRESS) {
            let (line, count) = (start / LINE, (end - start).min(LINE - start % LINE));
            let bytes = u64::MAX >> (LINE - count) << (start % LINE);
            match self.0.iter_mut().find(|touch| touch.line == line) {
                Some(touch) => touch.bytes |= bytes,
                None => self.0.push(Touch { line, bytes }),
            }
            start += count;
        }
    }
}

/// All that an instruction reads and writes.
#[derive(Clone, Default)]
pub(super) struct Accesses {
    pub reads: Footprint,
    pub writes: Footprint,
}

/// Where an instruction waits its turn to finish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Track {
    /// It has no operands to speak of.
    None,
    Pipe(usize),
    Token {
        token: usize,
        function: usize,
    },
}

impl Track {
    pub fn of(target: Target, inst: &Inst) -> Self {
        if !inst.takes_token(target) {
            return inst.pipe(target).map_or(Self::None, |pipe| Self::Pipe(pipe as usize));
        }
        let token = match inst.swsb.token {
            Some((token, TokenUse::Set)) => usize::from(token.0 % Token::COUNT),
            _ => TOKENS - 1,
        };
        let function =
            if let Operation::Send(send) = inst.op { send.unit as usize } else { MATH_FUNCTION };
        Self::Token { token, function }
    }
}

/// All that an instruction waits for before it starts.
#[derive(Clone, Copy, Default)]
pub(super) struct Wait {
    /// A bit for each pipe in which it waits for the instruction `distance` back.
    pub pipes: u32,
    pub distance: u8,
    /// A bit for each token.
    pub sources: u32,
    pub results: u32,
}

impl Wait {
    pub fn of(inst: &Inst) -> Self {
        let all_tokens = (1 << Token::COUNT) - 1;
        let mut wait = Self::default();
        if let Some(distance) = inst.swsb.distance {
            wait.distance = distance.count;
            wait.pipes = match distance.pipe {
                WaitPipe::All => (1 << PIPES) - 1,
                WaitPipe::One(pipe) => 1 << pipe as u32,
                WaitPipe::Inferred => inst.inferred_pipe().map_or(0, |pipe| 1 << pipe as u32),
            };
        }
        match inst.swsb.token {
            Some((token, TokenUse::Src)) => wait.sources = 1 << (token.0 % Token::COUNT),
            Some((token, _)) => wait.results = 1 << (token.0 % Token::COUNT),
            None => {}
        }
        if let Operation::Sync { function, mask } = inst.op {
            let tokens = mask.unwrap_or(all_tokens) & all_tokens;
            match function {
                SyncFunction::Nop => {}
                SyncFunction::AllRead => wait.sources |= tokens,
                SyncFunction::AllWrite => wait.results |= tokens,
            }
        }
        wait.sources |= wait.results;
        wait
    }
}

/// An instruction's place in a queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::sim) struct Ticket {
    queue: usize,
    number: u64,
}

#[derive(Clone, Copy)]
struct Entry {
    ticket: Ticket,
    bytes: u64,
    step: usize,
}

#[derive(Clone, Default)]
struct Line {
    reads: Vec<Entry>,
    writes: Vec<Entry>,
}

/// A dependency without a wait.
pub(super) struct Hazard {
    /// The earlier instruction.
    pub step: usize,
    /// What the later one does, and what the earlier one may still be doing.
    pub verbs: (&'static str, &'static str),
    pub byte: usize,
    /// The annotation that it needs.
    pub remedy: String,
}

pub(in crate::sim) struct Scoreboard {
    issued: [u64; QUEUES],
    done: [u64; QUEUES],
    /// For each token, the ticket with which its holder reads its sources.
    readers: [Ticket; TOKENS],
    lines: Vec<Line>,
}

impl Scoreboard {
    pub(super) fn new() -> Self {
        Self {
            issued: [0; QUEUES],
            done: [0; QUEUES],
            readers: [Ticket::default(); TOKENS],
            lines: vec![Line::default(); LINES],
        }
    }

    /// Makes it ready for another thread.
    pub(super) fn finish_all(&mut self) {
        self.done = self.issued;
    }

    #[inline(always)]
    pub fn is_done(&self, ticket: Ticket) -> bool {
        ticket.number <= self.done[ticket.queue]
    }

    #[inline]
    pub(super) fn wait(&mut self, wait: &Wait) {
        let mut pipe = 0;
        while wait.pipes >> pipe != 0 {
            let reached = self.done[pipe] + wait.distance as u64;
            if wait.pipes >> pipe & 1 == 1 && reached <= self.issued[pipe] {
                self.done[pipe] = self.issued[pipe] + 1 - wait.distance as u64;
            }
            pipe += 1;
        }
        if wait.sources != 0 {
            for token in lanes_of(wait.sources) {
                let reader = self.readers[token];
                if !self.is_done(reader) {
                    self.done[reader.queue] = reader.number;
                }
                if wait.results >> token & 1 == 1 {
                    self.done[RESULTS + token] = self.issued[RESULTS + token];
                }
            }
        }
    }

    /// A branch that is taken lasts longer than any pipe is deep.
    pub(super) fn drain_pipes(&mut self) {
        self.done[..PIPES].copy_from_slice(&self.issued[..PIPES]);
    }

    /// Counts an instruction whose operands do not matter.
    #[inline]
    pub(super) fn pass(&mut self, track: Track) {
        if let Track::Pipe(pipe) = track {
            self.issued[pipe] += 1;
            if self.issued[pipe] > self.done[pipe] + PIPE_DEPTHS[pipe] {
                self.done[pipe] += 1;
            }
        }
    }

    /// Checks and records an instruction, and returns the ticket of its result.
    #[inline]
    pub(super) fn issue(
        &mut self,
        step: usize,
        track: Track,
        accesses: &Accesses,
    ) -> Result<Ticket, Box<Hazard>> {
        let (reads, writes): (&[Touch], &[Touch]) = (&accesses.reads.0, &accesses.writes.0);
        let (reader, writer) = match track {
            Track::None => return Ok(Ticket::default()),
            Track::Pipe(pipe) => (pipe, pipe),
            Track::Token { token, function } => (SOURCES + function, RESULTS + token),
        };
        let own_pipe = if reader == writer { reader } else { QUEUES };
        let read = Ticket { queue: reader, number: self.issued[reader] + 1 };
        let written = Ticket { queue: writer, number: self.issued[writer] + 1 };

        let mut index = 0;
        while index < reads.len() {
            let Touch { line, bytes } = reads[index];
            // Hardware orders other registers within a pipe, and a flag's read in any case.
            let ordered = if line < ACCUMULATORS / LINE { QUEUES } else { own_pipe };
            if line != FLAGS / LINE
                && let Some(entry) =
                    conflict(&mut self.lines[line].writes, &self.done, bytes, ordered)
            {
                return Err(self.hazard(entry, reads[index], ("reads", "writing")));
            }
            index += 1;
        }
        index = 0;
        while index < writes.len() {
            let Touch { line, bytes } = writes[index];
            let line = &mut self.lines[line];
            if let Some(entry) = conflict(&mut line.writes, &self.done, bytes, own_pipe) {
                return Err(self.hazard(entry, writes[index], ("overwrites", "writing")));
            }
            if let Some(entry) = conflict(&mut line.reads, &self.done, bytes, reader) {
                return Err(self.hazard(entry, writes[index], ("overwrites", "reading")));
            }
            record(&mut line.writes, &self.done, Entry { ticket: written, bytes, step });
            index += 1;
        }
        index = 0;
        while index < reads.len() {
            let Touch { line, bytes } = reads[index];
            record(&mut self.lines[line].reads, &self.done, Entry { ticket: read, bytes, step });
            index += 1;
        }

        if reader == writer {
            self.pass(track);
        } else {
            (self.issued[reader], self.issued[writer]) = (read.number, written.number);
            self.readers[writer - RESULTS] = read;
        }
        Ok(written)
    }

    #[cold]
    fn hazard(
        &self,
        entry: Entry,
        touch: Touch,
        verbs: (&'static str, &'static str),
    ) -> Box<Hazard> {
        let Ticket { queue, number } = entry.ticket;
        let remedy = if queue < PIPES {
            let name =
                [(Pipe::Integer, 'I'), (Pipe::Float, 'F'), (Pipe::Long, 'L'), (Pipe::Math, 'M')]
                    .into_iter()
                    .find_map(|(pipe, name)| (pipe as usize == queue).then_some(name));
            format!("`{}@{}`", name.unwrap_or('A'), (self.issued[queue] + 1 - number).min(7))
        } else {
            let reader = self.readers.iter().position(|&reader| reader == entry.ticket);
            let (token, part) =
                if queue < RESULTS { (reader, "src") } else { (Some(queue - RESULTS), "dst") };
            match token.filter(|&token| token < TOKENS - 1) {
                Some(token) => format!("`${token}.{part}`"),
                None => "a token on that instruction".to_owned(),
            }
        };
        let byte = touch.line * LINE + (entry.bytes & touch.bytes).trailing_zeros() as usize;
        Box::new(Hazard { step: entry.step, verbs, byte, remedy })
    }
}

impl Hazard {
    pub fn register(&self, target: Target) -> String {
        let grf_bytes = target.grf_bytes() as usize;
        match self.byte {
            ..ACCUMULATORS => format!("r{}", self.byte / grf_bytes),
            ACCUMULATORS..FLAGS => format!("acc{}", (self.byte - ACCUMULATORS) / grf_bytes),
            FLAGS..CONTROL => format!("f{}", (self.byte - FLAGS) / 4),
            _ => "cr0".to_owned(),
        }
    }
}

/// An unfinished access to any of `bytes`, outside the queue that is `ordered` anyway. Finished
/// ones are dropped on the way.
#[inline(always)]
fn conflict(
    entries: &mut Vec<Entry>,
    done: &[u64; QUEUES],
    bytes: u64,
    ordered: usize,
) -> Option<Entry> {
    let list: &mut [Entry] = entries;
    let (mut index, mut live) = (0, list.len());
    while index < live {
        let entry = list[index];
        if entry.ticket.number <= done[entry.ticket.queue] {
            live -= 1;
            list[index] = list[live];
        } else if entry.bytes & bytes != 0 && entry.ticket.queue != ordered {
            return Some(entry);
        } else {
            index += 1;
        }
    }
    entries.truncate(live);
    None
}

/// Adds an entry, in place of one that has finished or that it makes redundant.
#[inline(always)]
fn record(entries: &mut Vec<Entry>, done: &[u64; QUEUES], new: Entry) {
    let list: &mut [Entry] = entries;
    let mut index = 0;
    while index < list.len() {
        let Entry { ticket, bytes, .. } = list[index];
        let is_covered = ticket.queue == new.ticket.queue && bytes & !new.bytes == 0;
        if is_covered || ticket.number <= done[ticket.queue] {
            list[index] = new;
            return;
        }
        index += 1;
    }
    entries.push(new);
}
