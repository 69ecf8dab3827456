//! The execution unit: one thread's registers, lanes and instructions.

/// `[value; N]` for each lane. It is a plain loop because closures and iterators make an
/// unoptimised build several times slower.
macro_rules! per_lane {
    (|$lane:ident| $value:expr) => {{
        let mut values = [0 as _; N];
        let mut $lane = 0;
        while $lane < N {
            values[$lane] = $value;
            $lane += 1;
        }
        values
    }};
}

mod alu;
mod dependency;
mod float;
mod flow;
mod integer;
mod kernel;
mod operand;
mod registers;
mod scoreboard;
mod thread;
mod thread_slot;
mod timing;

pub(super) use kernel::{DecodedKernel, SendStep};
pub(super) use scoreboard::{Scoreboard, Ticket};
pub(super) use thread::{Outcome, Thread};
pub(super) use thread_slot::ThreadSlot;

/// The numbers of the lanes in a mask.
pub(super) fn lanes_of(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = mask.trailing_zeros();
        mask &= mask.wrapping_sub(1);
        if lane < 32 { Some(lane as usize) } else { None }
    })
}
