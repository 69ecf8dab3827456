//! Facts about a function that several passes use.

mod alias;
mod divergence;
mod frequency;
mod known_bits;
mod loops;
mod order;
mod origin;
mod pointers;
mod regions;

pub(crate) use alias::AliasSet;
pub(crate) use divergence::{Divergence, UniformBranches};
pub(crate) use frequency::{Frequencies, Frequency, ONCE};
pub(crate) use known_bits::{KnownBits, upper_bound};
pub(crate) use order::{BlockOrder, Loop, LoopData, Position};
pub(crate) use pointers::{Pointer, Pointers, Root, base_and_offset};
pub(crate) use regions::{Address, MemoryRegions};

/// What one pass has found out about a kernel, and the next need not find again.
pub(crate) struct Analyses {
    pub regions: MemoryRegions,
    /// `None` once the control flow has changed.
    pub order: Option<BlockOrder>,
}
