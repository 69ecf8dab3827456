//! Keeps convergent operations in the loops that they were written in.
//!
//! Folding a branch can cut a block off from its loop's header, and merging blocks can pull code
//! into a loop. Either would change which lanes meet; [`crate::ir::kept_blocks`] says why.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use smallvec::SmallVec;

use super::gvn::Gvn;
use crate::Intrinsic;
use crate::analysis::{BlockOrder, Loop};
use crate::ir::{Intrinsics, keep_in_loop, make_loop_token, resolve};

/// How many of the loops around an operation get a token here, which keeps the pass linear. A loop
/// holds the operation for all loops around it, so more would matter only if so many folded away.
const MAX_PINNED_LOOPS: usize = 32;

/// Gives each convergent operation a token for every loop around it, unless it has one.
pub(super) fn pin(function: &mut Function, order: &BlockOrder, intrinsics: &mut Intrinsics) {
    if order.loops().is_empty() || !intrinsics.declared().any(Intrinsic::is_convergent) {
        return;
    }
    let mut tokens = SecondaryMap::<Loop, Option<Value>>::new();
    for position in order.positions().filter(|&it| order.innermost_loop(it).is_some()) {
        let (last, mut kept_in) =
            last_operation(function, order, intrinsics, order.block(position));
        let Some(operation) = last else { continue };
        kept_in.sort_unstable();
        let loops = order.loops_around(position).take(MAX_PINNED_LOOPS);
        for id in loops.filter(|id| kept_in.binary_search(id).is_err()) {
            let header = order.loops()[id].header;
            if order.dominates(header, position) {
                let make = || make_loop_token(function, order.block(header));
                let token = *tokens[id].get_or_insert_with(make);
                keep_in_loop(&mut FuncCursor::new(function).after_inst(operation), token);
            }
        }
    }
    *intrinsics = Intrinsics::of(&function.dfg);
}

/// The last convergent operation of a block, and the loops that the rest of the block keeps it in.
fn last_operation(
    function: &Function,
    order: &BlockOrder,
    intrinsics: &Intrinsics,
    block: Block,
) -> (Option<Inst>, SmallVec<[Loop; 4]>) {
    let (dfg, layout) = (&function.dfg, &function.layout);
    let loop_of = |token| {
        let home = layout.inst_block(dfg.value_def(resolve(dfg, token)).inst()?)?;
        order.innermost_loop(order.position(home)?)
    };
    let mut kept_in = SmallVec::new();
    for inst in layout.block_insts(block).rev() {
        match intrinsics.called_by(dfg, inst) {
            Some(Intrinsic::KeepInLoop) => kept_in.extend(loop_of(dfg.inst_args(inst)[0])),
            Some(called) if called.is_convergent() => return (Some(inst), kept_in),
            _ => {}
        }
    }
    (None, kept_in)
}

/// Whether the block that the walk is entering may be appended to an earlier one. It may not if
/// that one could be kept in a loop which has ended.
pub(super) fn may_merge_into(gvn: &Gvn, earlier: Block) -> bool {
    let leaves_loop = |from| gvn.order.loops_left(from, gvn.source).next().is_some();
    !(gvn.order.position(earlier).is_some_and(leaves_loop)
        && gvn.intrinsics.declares(Intrinsic::KeepInLoop))
}
