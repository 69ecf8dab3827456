//! Machine-independent optimisation.
//!
//! Cranelift's e-graph suits SIMT badly: it copies pure code into each branch that uses it, and
//! lanes that diverge run every copy. Here code stays where it was written, and one walk in
//! dominator order numbers values, applies the rules of `isle/simplify`, and tidies control flow.

mod address;
mod aliases;
mod branch;
mod dead_code;
mod divisor;
mod flow;
mod fold;
mod known_bits;
mod locals;
mod memory;
mod parameters;
mod values;
mod walk;

use cranelift_codegen::ir::Function;

use crate::ir::Intrinsics;

pub(crate) use locals::promote_locals;

/// A further round pays only when the last one changed the shape of the graph.
const MAX_ROUNDS: usize = 3;

/// Simplifies a function, and leaves no unreachable block, nor any use of an alias.
///
/// Stores, atomics, fences and intrinsics that act all stay, in their order. A function that uses
/// only the instructions which the selector takes still does afterwards.
pub(crate) fn run(function: &mut Function) {
    let intrinsics = Intrinsics::of(&function.dfg);
    for _ in 0..MAX_ROUNDS {
        let flow = flow::Flow::of(function);
        let folded_a_branch = walk::rebuild(function, &flow, &intrinsics);
        let emptied_a_block = dead_code::remove(function, &intrinsics);
        if !(folded_a_branch || emptied_a_block) {
            break;
        }
    }
}
