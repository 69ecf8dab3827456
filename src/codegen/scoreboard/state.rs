//! What may still be in flight at a point of the program.

use crate::codegen::def_use::{DefUse, RESOURCES, SLM_RESPONSES};
use crate::isa::{Distance, Pipe, Token, WaitPipe};

const PIPES: [Pipe; 4] = [Pipe::Integer, Pipe::Float, Pipe::Long, Pipe::Math];
/// For each pipe, the distance beyond which an instruction has finished (isa.md 6.1).
const DEPTHS: PerPipe = [10, 10, 14, 17];
const FURTHEST_WAIT: i32 = 7;

/// A number for each pipe. Instructions are numbered within their pipe from 1, along the layout.
type PerPipe = [i32; 4];

fn raise(latest: &mut PerPipe, by: &PerPipe) {
    *latest = std::array::from_fn(|pipe| latest[pipe].max(by[pipe]));
}

/// A set of tokens.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Tokens(pub u16);

impl Tokens {
    pub(super) fn of(token: Token) -> Self {
        Self(1 << token.0)
    }

    pub(super) fn first(self) -> Option<Token> {
        (self.0 != 0).then(|| Token(self.0.trailing_zeros() as u8))
    }

    pub(super) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// Two sets of tokens in one word: `dst` for what their holders write, and `src` for what they read.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct TokenWaits(u32);

impl TokenWaits {
    pub(super) fn of_dst(tokens: Tokens) -> Self {
        Self(tokens.0.into())
    }

    pub(super) fn of_src(tokens: Tokens) -> Self {
        Self(u32::from(tokens.0) << u16::BITS)
    }

    pub(super) fn dst(self) -> Tokens {
        Tokens(self.0 as u16)
    }

    pub(super) fn src(self) -> Tokens {
        Tokens((self.0 >> u16::BITS) as u16)
    }

    pub(super) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(super) fn among(self, tokens: Tokens) -> Self {
        Self(self.0 & (Self::of_dst(tokens).0 | Self::of_src(tokens).0))
    }

    /// What is left after these waits. A holder that has written its result has read its sources.
    pub(super) fn after(self, waits: Self) -> Self {
        Self(self.0 & !(waits.0 | Self::of_src(waits.dst()).0))
    }
}

/// The part of the state that depends on the path taken.
#[derive(Clone, Copy)]
pub(super) struct InFlight {
    /// The tokens whose holders may yet write, and those that may yet read.
    pending: TokenWaits,
    /// For each resource, those that do so to it. Only the pending ones count.
    guards: [TokenWaits; RESOURCES],
    /// All instructions up to these have finished.
    finished: PerPipe,
}

impl Default for InFlight {
    fn default() -> Self {
        let none = TokenWaits::default();
        Self { pending: none, guards: [none; RESOURCES], finished: [0; 4] }
    }
}

impl InFlight {
    pub(super) fn token_waits(&self, def_use: &DefUse) -> TokenWaits {
        if self.pending.is_empty() {
            return self.pending;
        }
        let (mut of_reads, mut of_writes) = (0, 0);
        def_use.writes.for_each(|resource| of_writes |= self.guards[resource].0);
        if def_use.awaits_responses {
            of_reads = u32::MAX;
        } else if self.pending.dst() != Tokens::default() {
            def_use.reads.for_each(|resource| of_reads |= self.guards[resource].0);
        }
        let written = TokenWaits(self.pending.0 & (of_reads | of_writes)).dst();
        let read = TokenWaits(self.pending.0 & of_writes).src().without(written);
        TokenWaits(TokenWaits::of_dst(written).0 | TokenWaits::of_src(read).0)
    }

    pub(super) fn pending(&self) -> Tokens {
        Tokens(self.pending.dst().0 | self.pending.src().0)
    }

    pub(super) fn wait_for_tokens(&mut self, waits: TokenWaits) {
        self.pending = self.pending.after(waits);
    }

    /// Adds to what a token guards.
    pub(super) fn guard(&mut self, token: Token, def_use: &DefUse) {
        let [dst, src] = [TokenWaits::of_dst, TokenWaits::of_src].map(|of| of(Tokens::of(token)).0);
        let pending = self.pending.0;
        self.guards.iter_mut().for_each(|guard| guard.0 &= pending);
        def_use.reads_late().for_each(|resource| self.guards[resource].0 |= src);
        def_use.writes.for_each(|resource| self.guards[resource].0 |= dst);
        if def_use.is_slm_read {
            self.guards[usize::from(SLM_RESPONSES)].0 |= dst;
        }
        self.pending.0 |= if def_use.writes.is_empty() { src } else { src | dst };
    }

    /// Adds some of another path's tokens. Returns whether any of it was new.
    pub(super) fn merge_tokens(&mut self, other: &Self, among: Tokens) -> bool {
        let (ours, theirs, mut new) = (self.pending.0, other.pending.among(among).0, 0);
        if theirs != 0 {
            for (guard, other) in self.guards.iter_mut().zip(&other.guards) {
                let (known, brought) = (guard.0 & ours, other.0 & theirs);
                new |= brought & !known;
                guard.0 = known | brought;
            }
        }
        self.pending.0 |= theirs;
        new != 0
    }

    pub(super) fn merge_pipes(&mut self, other: &Self) {
        self.finished = std::array::from_fn(|pipe| self.finished[pipe].min(other.finished[pipe]));
    }

    /// Makes this the state after a jump over any number of instructions.
    pub(super) fn jump(&mut self, pipes: &Pipes) {
        for (finished, issued) in self.finished.iter_mut().zip(pipes.issued) {
            *finished = if *finished >= issued { i32::MAX } else { *finished };
        }
    }

    /// Undoes what [`Self::jump`] assumes of instructions yet to come.
    pub(super) fn land(&mut self, pipes: &Pipes) {
        self.finished = std::array::from_fn(|pipe| self.finished[pipe].min(pipes.issued[pipe]));
    }
}

/// The in-order instructions so far, along the layout.
pub(super) struct Pipes {
    issued: PerPipe,
    /// Those up to here lie before a label, so that a jump may have brought any of them closer.
    before_label: PerPipe,
    /// Reads and writes alike.
    last_use: [PerPipe; RESOURCES],
    last_write: [PerPipe; RESOURCES],
}

impl Pipes {
    pub(super) fn new() -> Self {
        let never = [[0; 4]; RESOURCES];
        Self { issued: [0; 4], before_label: [0; 4], last_use: never, last_write: never }
    }

    pub(super) fn pass_label(&mut self) {
        self.before_label = self.issued;
    }

    /// The wait that an instruction of pipe `own` needs.
    pub(super) fn distance(
        &self,
        def_use: &DefUse,
        own: Option<Pipe>,
        state: &InFlight,
    ) -> Option<Distance> {
        let (mut any_pipe, mut other_pipes) = ([0; 4], [0; 4]);
        let [unordered, ordered] = def_use.reads.by_ordering_in_pipe();
        unordered.for_each(|resource| raise(&mut any_pipe, &self.last_write[resource]));
        ordered.for_each(|resource| raise(&mut other_pipes, &self.last_write[resource]));
        def_use.writes.for_each(|resource| raise(&mut other_pipes, &self.last_use[resource]));
        let is_own = |pipe| own == Some(PIPES[pipe]);
        raise(
            &mut any_pipe,
            &std::array::from_fn(|it| if is_own(it) { 0 } else { other_pipes[it] }),
        );

        let mut wait: Option<Distance> = None;
        for (pipe, latest) in any_pipe.into_iter().enumerate() {
            if latest > state.finished[pipe] {
                let count = (self.issued[pipe] - latest.max(self.before_label[pipe]) + 1)
                    .min(FURTHEST_WAIT) as u8;
                wait = Some(match wait {
                    None => Distance { pipe: WaitPipe::One(PIPES[pipe]), count },
                    Some(other) => Distance { pipe: WaitPipe::All, count: count.min(other.count) },
                });
            }
        }
        wait
    }

    pub(super) fn wait(&self, distance: Distance, state: &mut InFlight) {
        for (pipe, name) in PIPES.into_iter().enumerate() {
            if distance.pipe == WaitPipe::All || distance.pipe == WaitPipe::One(name) {
                self.finish(pipe, i32::from(distance.count) - 1, state);
            }
        }
    }

    pub(super) fn issue(&mut self, pipe: Pipe, def_use: &DefUse) {
        let pipe = pipe as usize;
        self.issued[pipe] += 1;
        // Whole rows are written, because a processor stalls on reading what was written in parts.
        let stamp: PerPipe = std::array::from_fn(|it| if it == pipe { self.issued[it] } else { 0 });
        def_use.reads.for_each(|resource| raise(&mut self.last_use[resource], &stamp));
        def_use.writes.for_each(|resource| {
            raise(&mut self.last_use[resource], &stamp);
            raise(&mut self.last_write[resource], &stamp);
        });
    }

    /// Notes the instructions that have left a pipe by now.
    pub(super) fn age(&self, pipe: Pipe, state: &mut InFlight) {
        self.finish(pipe as usize, DEPTHS[pipe as usize], state);
    }

    /// Notes that all but the latest `running` have finished.
    fn finish(&self, pipe: usize, running: i32, state: &mut InFlight) {
        if self.issued[pipe] >= self.before_label[pipe] + running {
            state.finished[pipe] = state.finished[pipe].max(self.issued[pipe] - running);
        }
    }
}
