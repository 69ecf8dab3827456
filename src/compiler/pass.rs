//! The names of the passes, and the time spent in each.

use std::fmt;
use std::time::{Duration, Instant};

use crate::codegen::Step;

/// A step of the compiler. They run in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Pass {
    /// Copies and checks each shader.
    Verify,
    /// Inlines helpers.
    Inline,
    /// Turns shaders into kernels that use only low-level intrinsics.
    Lower,
    /// Promotes locals, numbers values and deletes dead code.
    Simplify,
    /// Legalizes inline data and runtime values.
    Legalize,
    /// Inserts stack-ID releases and fences.
    Sync,
    /// Rewrites what the hardware lacks in terms of what it has.
    Expand,
    /// Selects machine instructions.
    Select,
    /// Allocates registers.
    Allocate,
    /// Reorders instructions to hide latency.
    Schedule,
    /// Lays out the code and inserts its waits.
    Scoreboard,
    /// Encodes and compacts it.
    Encode,
    /// Puts the kernels into one image.
    Link,
}

impl Pass {
    /// Every pass, in order.
    pub const ALL: [Self; 13] = [
        Self::Verify,
        Self::Inline,
        Self::Lower,
        Self::Simplify,
        Self::Legalize,
        Self::Sync,
        Self::Expand,
        Self::Select,
        Self::Allocate,
        Self::Schedule,
        Self::Scoreboard,
        Self::Encode,
        Self::Link,
    ];

    /// The name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Verify => "verify",
            Self::Inline => "inline",
            Self::Lower => "lower",
            Self::Simplify => "simplify",
            Self::Legalize => "legalize",
            Self::Sync => "sync",
            Self::Expand => "expand",
            Self::Select => "select",
            Self::Allocate => "allocate",
            Self::Schedule => "schedule",
            Self::Scoreboard => "scoreboard",
            Self::Encode => "encode",
            Self::Link => "link",
        }
    }

    pub(super) fn of_step(step: Step) -> Self {
        match step {
            Step::Select => Self::Select,
            Step::Allocate => Self::Allocate,
            Step::Schedule => Self::Schedule,
            Step::Scoreboard => Self::Scoreboard,
            Step::Encode => Self::Encode,
        }
    }
}

impl fmt::Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The time that each pass took, summed over threads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PassTimes([Duration; Pass::ALL.len()]);

impl PassTimes {
    /// Every pass with its time, in order.
    pub fn iter(&self) -> impl Iterator<Item = (Pass, Duration)> {
        Pass::ALL.into_iter().zip(self.0)
    }

    pub(super) fn time<T>(&mut self, pass: Pass, work: impl FnOnce() -> T) -> T {
        self.time_around(pass, |_| work())
    }

    /// As [`Self::time`], less the time that `work` gives to other passes.
    pub(super) fn time_around<T>(&mut self, pass: Pass, work: impl FnOnce(&mut Self) -> T) -> T {
        let (start, mut inner) = (Instant::now(), Self::default());
        let result = work(&mut inner);
        self.record(pass, start.elapsed().saturating_sub(inner.0.iter().sum()));
        self.add(&inner);
        result
    }

    /// A function that gives the time since its last call to a pass.
    pub(super) fn stopwatch(&mut self) -> impl FnMut(Pass) {
        let mut last = Instant::now();
        move |pass| {
            let start = std::mem::replace(&mut last, Instant::now());
            self.record(pass, last - start);
        }
    }

    pub(super) fn record(&mut self, pass: Pass, time: Duration) {
        self.0[pass as usize] += time;
    }

    pub(super) fn add(&mut self, other: &Self) {
        for (total, time) in self.0.iter_mut().zip(other.0) {
            *total += time;
        }
    }
}
