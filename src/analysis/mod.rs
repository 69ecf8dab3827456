//! Facts about a function that several passes use.

mod divergence;
mod frequency;
mod loops;
mod order;
mod origin;
mod regions;

pub(crate) use divergence::{Divergence, UniformBranches};
pub(crate) use frequency::{Frequencies, Frequency, ONCE};
pub(crate) use order::{BlockOrder, Loop, LoopData, Position};
pub(crate) use regions::{Address, MemoryRegions};
