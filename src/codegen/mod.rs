//! Code generation: the passes from a synchronised kernel in core CLIF to bytes. `crate::passes`
//! gives their order.

mod builder;
pub(crate) mod coalesce;
mod config;
pub(crate) mod dce;
mod def_use;
pub(crate) mod emit;
pub(crate) mod encode;
mod facts;
pub(crate) mod flags;
mod float_mode;
pub(crate) mod licm;
mod listing;
mod live_ranges;
pub(crate) mod mir;
mod preload;
pub(crate) mod pressure;
pub(crate) mod reconverge;
pub(crate) mod regalloc;
mod schedule;
mod scoreboard;
pub(crate) mod select;
#[cfg(test)]
mod tests;
mod transfer;
pub(crate) mod vectorize;
pub(crate) mod width;
mod workarounds;

pub(crate) use config::KernelConfig;
pub(crate) use encode::Code;
pub(crate) use facts::Facts;
pub(crate) use listing::Listing;
pub(crate) use regalloc::Solver;

use crate::{Error, ErrorKind, Result};

/// A thread's scratch is a power of two between these.
const LEAST_SCRATCH: u32 = 1 << 10;
pub(crate) const MOST_SCRATCH: u32 = 256 << 10;

/// What each pass leaves for the later ones. The next kernel uses the same buffers.
#[derive(Default)]
pub(crate) struct Context {
    pub simplifier: crate::simplify::Simplifier,
    pub body: mir::Body,
    pub uses: dce::Uses,
    pub homes: coalesce::Homes,
    pub flags: flags::Flags,
    pub pressure: pressure::Pressure,
    pub allocator: regalloc::Allocator,
    pub code: emit::BlockCode,
    pub scheduler: schedule::Scheduler,
    pub program: reconverge::ThreadProgram,
    pub scoreboard: scoreboard::Scoreboard,
}

/// The scratch to ask the driver for.
fn scratch_size(bytes: u64) -> Result<u32> {
    match u32::try_from(bytes) {
        Ok(0) => Ok(0),
        Ok(bytes @ ..=MOST_SCRATCH) => Ok(bytes.next_power_of_two().max(LEAST_SCRATCH)),
        _ => {
            let message =
                format!("a thread needs {bytes} bytes of scratch, but can have {MOST_SCRATCH}");
            Err(Error::new(ErrorKind::Limit, message)
                .with_help("each lane has its own stack slots; make them smaller"))
        }
    }
}
