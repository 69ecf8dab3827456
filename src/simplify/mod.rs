//! Machine-independent optimisation.
//!
//! Cranelift's e-graph suits SIMT badly: it copies pure code into each branch that uses it, and
//! lanes that diverge run every copy. Here code stays where it was written.
//!
//! [`sroa`] first turns stack slots into SSA values. The other optimisations share one [`walk`] in
//! dominator order, so each sees what the others have done to the code before it:
//!
//! - [`gvn`] folds constants, numbers values and applies the rules of `isle/simplify`;
//! - [`address`] moves constants into offsets, and [`load_forwarding`] removes loads;
//! - [`branch`] folds branches and merges blocks, with [`if_convert`] and [`jump_threading`];
//! - [`dce`] then removes what nothing needs.
//!
//! No block is ever copied, and [`convergence`] keeps subgroup operations in their loops.
//!
//! Where a limit cites the benchmark pipelines, it means the test scenes and the outside pipelines
//! of `docs/performance.md`, 80 in all.

mod address;
mod branch;
mod convergence;
mod dce;
mod divisor;
mod gvn;
mod if_convert;
mod jump_threading;
mod load_forwarding;
mod parameters;
mod sroa;
mod value_table;
mod walk;

use cranelift_codegen::ir::{Function, Layout};

use crate::analysis::BlockOrder;
use crate::ir::Intrinsics;

/// A further round pays only when the last one changed the shape of the graph. The third round
/// changes 2 of the 80 benchmark pipelines, and further rounds none.
const MAX_ROUNDS: usize = 3;

/// The tables of the walk. They are large, so a thread keeps them from one function to the next.
#[derive(Default)]
pub(crate) struct Simplifier {
    tables: gvn::Tables,
    /// The layout that the latest walk read. The next walk writes to it.
    layout: Option<Layout>,
}

impl Simplifier {
    /// Simplifies a function, and leaves no unreachable block, nor any use of an alias.
    ///
    /// Stores, atomics, fences and intrinsics that act all stay, in their order. A function that
    /// uses only the instructions which the selector takes still does afterwards.
    pub(crate) fn run(&mut self, function: &mut Function) {
        self.walk_until_settled(function, BlockOrder::compute(function));
    }

    /// As [`Self::run`], after turning every stack slot that it can into SSA values.
    pub(crate) fn promote_and_run(&mut self, function: &mut Function) {
        let order = BlockOrder::compute(function);
        sroa::promote(function, &order);
        self.walk_until_settled(function, order);
    }

    fn walk_until_settled(&mut self, function: &mut Function, mut order: BlockOrder) {
        let mut intrinsics = Intrinsics::of(&function.dfg);
        convergence::pin(function, &order, &mut intrinsics);
        let mut rounds = 1;
        while walk::rebuild(self, function, &order, &intrinsics) && rounds < MAX_ROUNDS {
            order = BlockOrder::compute(function);
            rounds += 1;
        }
    }
}

/// Only turns stack slots into SSA values, in a function that will be simplified later. It must
/// have no unreachable block, and is left with aliases.
pub(crate) fn promote(function: &mut Function) {
    if sroa::has_slots(function) {
        sroa::promote(function, &BlockOrder::compute(function));
    }
}
