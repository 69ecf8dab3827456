//! The names of the passes, and the time spent in each.

use std::fmt;
use std::time::{Duration, Instant};

macro_rules! passes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// A step of the compiler. They run in this order.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Pass {
            $($(#[$doc])* $variant,)*
        }

        impl Pass {
            /// Every pass, in order.
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$variant),*];

            /// The name in lower case.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

passes! {
    /// Copies and checks each shader.
    Verify = "verify",
    /// Inlines helpers.
    Inline = "inline",
    /// Moves constants to the read-only data.
    Constants = "constants",
    /// Follows the pointers to payloads and queries, and simplifies the shaders that hide one.
    Pointers = "pointers",
    /// Makes payloads the arguments and results of functions, and lowers ray queries and builtins.
    Payloads = "payloads",
    /// Simplifies those functions, which promotes their payloads and locals to SSA values.
    Promote = "promote",
    /// Splits them into continuations at their traces and calls.
    Split = "split",
    /// Makes kernels of any-hit and intersection shaders.
    Hits = "hits",
    /// Lays out the dispatch globals, and lowers the reads of descriptors and of the launch.
    Globals = "globals",
    /// Puts the continuations together into kernels, which use only low-level intrinsics.
    Lower = "lower",
    /// Promotes locals, numbers values and deletes dead code.
    Simplify = "simplify",
    /// Legalizes inline data and runtime values.
    Legalize = "legalize",
    /// Inserts stack-ID releases and fences.
    Sync = "sync",
    /// Rewrites what the hardware lacks in terms of what it has.
    Expand = "expand",
    /// Moves loop-invariant code out of its loops.
    Licm = "licm",
    /// Groups loads and stores into wide messages, and plans which globals to preload.
    Vectorize = "vectorize",
    /// Selects machine instructions.
    Select = "select",
    /// Deletes dead machine instructions.
    Dce = "dce",
    /// Makes values in the payloads that they would be copied to.
    Coalesce = "coalesce",
    /// Allocates flags.
    Flags = "flags",
    /// Measures register pressure, and lowers it by splitting what cannot be spilled.
    Pressure = "pressure",
    /// Allocates registers, and inserts moves and spills.
    Allocate = "allocate",
    /// Reorders instructions to hide latency.
    Schedule = "schedule",
    /// Turns the lanes' control flow into the thread's branches.
    Reconverge = "reconverge",
    /// Inserts the waits between instructions.
    Scoreboard = "scoreboard",
    /// Encodes and compacts the instructions.
    Encode = "encode",
    /// Puts the kernels into one image.
    Link = "link",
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

    pub(super) fn add(&mut self, other: &Self) {
        for (total, time) in self.0.iter_mut().zip(other.0) {
            *total += time;
        }
    }
}

/// Measures the passes, if anyone has asked for their times. Reading the clock is not free.
#[derive(Default)]
pub(crate) struct Timer(pub(super) Option<PassTimes>);

impl Timer {
    /// A timer for another thread, which runs if this one does.
    pub(super) fn fork(&self) -> Self {
        Self(self.0.as_ref().map(|_| PassTimes::default()))
    }

    pub(super) fn join(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(ours, theirs)| ours.add(theirs));
    }

    pub(crate) fn time<T>(&mut self, pass: Pass, work: impl FnOnce() -> T) -> T {
        let mut stopwatch = self.stopwatch();
        let result = work();
        stopwatch.lap(pass);
        result
    }

    pub(crate) fn stopwatch(&mut self) -> Stopwatch<'_> {
        Stopwatch(self.0.as_mut().map(|times| (times, Instant::now())))
    }
}

/// Times steps that follow each other.
pub(crate) struct Stopwatch<'a>(Option<(&'a mut PassTimes, Instant)>);

impl Stopwatch<'_> {
    /// Gives the time since the previous lap to a pass.
    pub(crate) fn lap(&mut self, pass: Pass) {
        if let Some((times, last)) = &mut self.0 {
            let start = std::mem::replace(last, Instant::now());
            times.0[pass as usize] += *last - start;
        }
    }
}
