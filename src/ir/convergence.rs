//! Loop tokens, which keep a block in its source loop.
//!
//! A thread runs a block once for each iteration of the loops around it, with all the lanes that
//! reach it in that iteration. So which lanes meet at a convergent operation depends only on which
//! loops are around it. The graph alone does not say: a block that ends in a `break` cannot reach
//! the header, and would count as coming after the loop.
//!
//! ```text
//! block1:
//!     v1 = call %xe_loop_token()
//!     v2 = call %xe_first_lane(v0)
//!     v3 = icmp eq v0, v2
//!     brif v3, block2, block1
//! block2:                             ; in the loop, so it runs once for each value of v0
//!     v4 = call %xe_ballot(v3)
//!     call %xe_keep_in_loop(v1)
//!     jump block3
//! block3:                             ; after the loop: all lanes are together again
//! ```
//!
//! The order of blocks treats `xe_keep_in_loop` as an edge back to the header. It follows the
//! operation, so that it still holds it in the loop when a pass splits their block.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Block, Function, InstBuilder, Value};

use super::{Intrinsic, calls_to, resolve};

/// Each block that is kept in a loop, with the block of its token.
pub(crate) fn kept_blocks(function: &Function) -> impl Iterator<Item = (Block, Block)> {
    let (dfg, layout) = (&function.dfg, &function.layout);
    calls_to(function, Intrinsic::KeepInLoop).into_iter().filter_map(|call| {
        let token = dfg.value_def(resolve(dfg, *dfg.inst_args(call).first()?)).inst()?;
        layout.inst_block(call).zip(layout.inst_block(token))
    })
}

/// A new token, at the start of a loop's header.
pub(crate) fn make_loop_token(function: &mut Function, header: Block) -> Value {
    let callee = Intrinsic::LoopToken.import(&mut function.dfg, None);
    let call = FuncCursor::new(function).at_first_insertion_point(header).ins().call(callee, &[]);
    function.dfg.first_result(call)
}

/// Keeps what comes before the cursor in the loop of a token.
pub(crate) fn keep_in_loop(cursor: &mut FuncCursor, token: Value) {
    let callee = Intrinsic::KeepInLoop.import(&mut cursor.func.dfg, None);
    cursor.ins().call(callee, &[token]);
}
