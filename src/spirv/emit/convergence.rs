//! Keeps convergent operations in the structured loops around them, for maximal reconvergence.

use cranelift_codegen::ir::{Block, Inst};

use super::{Emitter, Scalar, State};
use crate::Intrinsic;
use crate::ir::{keep_in_loop, make_loop_token};

impl Emitter<'_> {
    /// A subgroup operation. One that takes any type takes that of the first argument.
    pub(in crate::spirv) fn across_lanes(&self, intrinsic: Intrinsic, args: &[Scalar]) -> Scalar {
        self.call_as(intrinsic, args.first().map(|first| first.ty()), args)[0]
    }

    /// Whether a token keeps this block in a loop that has ended. What comes next then needs a
    /// block of its own.
    pub(in crate::spirv) fn is_kept_in_closed_loop(&self) -> bool {
        let State { dominators, loop_tokens, .. } = &*self.state.borrow();
        let loops = dominators.loops_around(dominators.current());
        let mut closed = loops.take_while(|(_, closed)| closed.is_some());
        !loop_tokens.is_empty() && closed.any(|(header, _)| loop_tokens.contains_key(&header))
    }
}

impl State<'_> {
    /// A loop gets its token only now, so a shader without such operations has none.
    pub(super) fn keep_in_open_loops(&mut self, operation: Inst) {
        let (function, dominators) = (&mut *self.cursor.func, &self.dominators);
        let is_around = |header: &Block| dominators.dominates(*header);
        for header in dominators.open_loops().filter(is_around) {
            let token = self.loop_tokens.entry(header);
            let token = *token.or_insert_with(|| make_loop_token(function, header));
            keep_in_loop(function, operation, token);
        }
    }
}
