//! Keeps convergent operations in the structured loops around them, for maximal reconvergence.

use super::{Emitter, Scalar, State};
use crate::Intrinsic;
use crate::ir::{keep_in_loop, make_loop_token};

impl Emitter<'_> {
    /// A subgroup operation. One that takes any type takes that of the first argument.
    pub(in crate::spirv) fn across_lanes(&self, intrinsic: Intrinsic, args: &[Scalar]) -> Scalar {
        self.call_as(intrinsic, args.first().map(|first| first.ty()), args)[0]
    }

    /// Keeps the code so far in the loops around it. A loop gets its token only now, so a shader
    /// without convergent operations has none.
    pub(in crate::spirv) fn keep_in_loops(&self) {
        let State { cursor, dominators, loop_tokens, .. } = &mut *self.state.borrow_mut();
        for header in dominators.open_loops().filter(|&header| dominators.dominates(header)) {
            let token = loop_tokens.entry(header);
            let token = *token.or_insert_with(|| make_loop_token(cursor.func, header));
            keep_in_loop(cursor, token);
        }
    }

    /// Whether the innermost loop has had a convergent operation so far.
    pub(in crate::spirv) fn is_in_convergent_loop(&self) -> bool {
        let State { dominators, loop_tokens, .. } = &*self.state.borrow();
        dominators.open_loops().next_back().is_some_and(|header| loop_tokens.contains_key(&header))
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
