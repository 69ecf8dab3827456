//! What may still be in flight at a point of the program.

use crate::codegen::footprint::{Footprint, RESOURCES, Resources, is_ordered_in_pipe};
use crate::isa::{Distance, Pipe, Token, WaitPipe};

const PIPES: [Pipe; 4] = [Pipe::Integer, Pipe::Float, Pipe::Long, Pipe::Math];
/// For each pipe, the distance beyond which an instruction has finished (isa.md 6.1).
const DEPTHS: PerPipe = [10, 10, 14, 17];
const FURTHEST_WAIT: u32 = 7;

/// A number for each pipe. Instructions are numbered within their pipe from 1, along the layout.
type PerPipe = [u32; 4];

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

    fn indices(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let token = self.first()?;
            self = self.without(Self::of(token));
            Some(token.0.into())
        })
    }
}

/// The tokens that an instruction has to wait for.
#[derive(Clone, Copy, Default)]
pub(super) struct TokenWaits {
    pub dst: Tokens,
    pub src: Tokens,
}

/// The part of the state that depends on the path taken.
#[derive(Clone, Default)]
pub(super) struct InFlight {
    /// The tokens whose holders may yet read, and those that may yet write.
    reading: Tokens,
    writing: Tokens,
    reads: [Resources; Token::COUNT as usize],
    writes: [Resources; Token::COUNT as usize],
    /// All instructions up to these have finished.
    finished: PerPipe,
}

impl InFlight {
    pub(super) fn token_waits(&self, awaited: Resources, writes: Resources) -> TokenWaits {
        let matching = |tokens: Tokens, sets: &[Resources], set: Resources| {
            let conflicts = tokens.indices().filter(|&token| sets[token].intersects(set));
            Tokens(conflicts.fold(0, |bits, token| bits | 1 << token))
        };
        let dst = matching(self.writing, &self.writes, awaited);
        TokenWaits { dst, src: matching(self.reading.without(dst), &self.reads, writes) }
    }

    pub(super) fn pending(&self) -> Tokens {
        Tokens(self.reading.0 | self.writing.0)
    }

    pub(super) fn wait_for_tokens(&mut self, waits: TokenWaits) {
        self.writing = self.writing.without(waits.dst);
        self.reading = self.reading.without(waits.dst).without(waits.src);
    }

    /// Adds to what a token guards. Returns whether any of it was new.
    pub(super) fn guard(&mut self, token: usize, reads: Resources, writes: Resources) -> bool {
        let add = |tokens: &mut Tokens, guarded: &mut Resources, more: Resources| {
            if tokens.0 >> token & 1 == 0 {
                *guarded = Resources::default();
            }
            let before = *guarded;
            *guarded |= more;
            tokens.0 |= u16::from(!more.is_empty()) << token;
            *guarded != before
        };
        add(&mut self.reading, &mut self.reads[token], reads)
            | add(&mut self.writing, &mut self.writes[token], writes)
    }

    /// Adds some of another path's tokens. Returns whether any of it was new.
    pub(super) fn merge_tokens(&mut self, other: &Self, among: Tokens) -> bool {
        let pending = |tokens: Tokens, sets: &[Resources], token: usize| {
            if tokens.0 >> token & 1 == 1 { sets[token] } else { Resources::default() }
        };
        Tokens(other.pending().0 & among.0).indices().fold(false, |grew, token| {
            let reads = pending(other.reading, &other.reads, token);
            self.guard(token, reads, pending(other.writing, &other.writes, token)) | grew
        })
    }

    pub(super) fn merge_pipes(&mut self, other: &Self) {
        self.finished = std::array::from_fn(|pipe| self.finished[pipe].min(other.finished[pipe]));
    }

    /// This state as it is after a jump over any number of instructions.
    pub(super) fn jumped(&self, pipes: &Pipes) -> Self {
        let idle = |pipe: usize| self.finished[pipe] >= pipes.issued[pipe];
        let finished =
            std::array::from_fn(|pipe| if idle(pipe) { u32::MAX } else { self.finished[pipe] });
        Self { finished, ..self.clone() }
    }

    /// Undoes what [`Self::jumped`] assumes of instructions yet to come.
    pub(super) fn land(&mut self, pipes: &Pipes) {
        self.finished = std::array::from_fn(|pipe| self.finished[pipe].min(pipes.issued[pipe]));
    }
}

/// The in-order instructions so far, along the layout.
pub(super) struct Pipes {
    issued: PerPipe,
    /// Those up to here lie before a label, so that a jump may have brought any of them closer.
    before_label: PerPipe,
    last_read: [PerPipe; RESOURCES],
    last_write: [PerPipe; RESOURCES],
}

impl Pipes {
    pub(super) fn new() -> Self {
        let never = [[0; 4]; RESOURCES];
        Self { issued: [0; 4], before_label: [0; 4], last_read: never, last_write: never }
    }

    pub(super) fn pass_label(&mut self) {
        self.before_label = self.issued;
    }

    /// The wait that an instruction of pipe `own` needs.
    pub(super) fn distance(
        &self,
        footprint: &Footprint,
        own: Option<Pipe>,
        state: &InFlight,
    ) -> Option<Distance> {
        let (mut any_pipe, mut other_pipes) = ([0; 4], [0; 4]);
        let raise = |latest: &mut PerPipe, by: &PerPipe| {
            *latest = std::array::from_fn(|pipe| latest[pipe].max(by[pipe]))
        };
        footprint.reads.for_each(|resource| {
            let latest =
                if is_ordered_in_pipe(resource) { &mut other_pipes } else { &mut any_pipe };
            raise(latest, &self.last_write[resource]);
        });
        footprint.writes.for_each(|resource| {
            raise(&mut other_pipes, &self.last_write[resource]);
            raise(&mut other_pipes, &self.last_read[resource]);
        });
        if let Some(own) = own {
            other_pipes[own as usize] = 0;
        }
        raise(&mut any_pipe, &other_pipes);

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
                self.finish(pipe, u32::from(distance.count) - 1, state);
            }
        }
    }

    pub(super) fn issue(&mut self, pipe: Pipe, footprint: &Footprint) {
        let pipe = pipe as usize;
        self.issued[pipe] += 1;
        footprint.reads.for_each(|resource| self.last_read[resource][pipe] = self.issued[pipe]);
        footprint.writes.for_each(|resource| self.last_write[resource][pipe] = self.issued[pipe]);
    }

    /// Notes the instructions that have left a pipe by now.
    pub(super) fn age(&self, pipe: Pipe, state: &mut InFlight) {
        self.finish(pipe as usize, DEPTHS[pipe as usize], state);
    }

    /// Notes that all but the latest `running` have finished.
    fn finish(&self, pipe: usize, running: u32, state: &mut InFlight) {
        if self.issued[pipe] >= self.before_label[pipe] + running {
            state.finished[pipe] = state.finished[pipe].max(self.issued[pipe] - running);
        }
    }
}
