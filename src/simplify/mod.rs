//! Machine-independent optimisation.
//!
//! Cranelift's e-graph suits SIMT badly: it copies pure code into each branch that uses it, and
//! lanes that diverge run every copy. Here code stays where it was written, and one walk in
//! dominator order numbers values, applies the rules of `isle/simplify`, and tidies control flow.

mod address;
mod branch;
mod dead_code;
mod divisor;
mod locals;
mod memory;
mod parameters;
mod table;
mod values;
mod walk;

use cranelift_codegen::ir::Function;

use crate::analysis::BlockOrder;
use crate::ir::{Intrinsics, renumbered};

/// A further round pays only when the last one changed the shape of the graph.
const MAX_ROUNDS: usize = 3;
/// About as many blocks as fit in the cache.
const NEARBY_BLOCKS: u32 = 2048;

/// Simplifies a function, and leaves no unreachable block, nor any use of an alias.
///
/// Stores, atomics, fences and intrinsics that act all stay, in their order. A function that uses
/// only the instructions which the selector takes still does afterwards.
pub(crate) fn run(function: &mut Function) {
    walk_until_settled(function, BlockOrder::compute(function));
}

/// As [`run`], after turning every stack slot that it can into SSA values.
pub(crate) fn promote_and_run(function: &mut Function) {
    let mut order = BlockOrder::compute(function);
    if is_scattered(&order) {
        *function = renumbered(function, &Vec::from_iter(order.blocks()));
        order = BlockOrder::compute(function);
    }
    locals::promote(function, &order);
    walk_until_settled(function, order);
}

/// Whether walking the blocks jumps about in memory so much that every pass would miss the cache.
fn is_scattered(order: &BlockOrder) -> bool {
    let steps = order.blocks().zip(order.blocks().skip(1));
    let leaps = steps.filter(|(from, to)| from.as_u32().abs_diff(to.as_u32()) > NEARBY_BLOCKS);
    leaps.count() > order.len() / 4
}

fn walk_until_settled(function: &mut Function, mut order: BlockOrder) {
    let intrinsics = Intrinsics::of(&function.dfg);
    let mut rounds = 1;
    while walk::rebuild(function, &order, &intrinsics) && rounds < MAX_ROUNDS {
        order = BlockOrder::compute(function);
        rounds += 1;
    }
}
