//! The traces and calls that an invocation is within.
//!
//! A shader mostly returns by going on with its caller's code in the same thread, which no device
//! can see. So a call counts as over when its caller shows itself again: by the next trace or call, or
//! by touching its frame.

use std::ptr;

use crate::Stage;
use crate::debug::{Located, ShaderSummary};
use crate::device::{Fault, FaultKind};

/// A trace or a call.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub site: Located<'a>,
    pub is_trace: bool,
    /// Where its caller's frame ends, if that frame moves.
    top: Option<u32>,
    /// Whether the hardware has yet to choose a shader for it.
    pub is_starting: bool,
    /// The latest shader that it has started, and the address of that shader's local arguments.
    pub callee: Option<(&'a ShaderSummary, Option<u64>)>,
}

#[derive(Default)]
pub(super) struct Chain<'a> {
    /// The outermost first.
    pub calls: Vec<Call<'a>>,
    /// The site that has last prepared a trace or a call. All sites of a kernel share one message.
    pub prepared: Option<Located<'a>>,
}

impl<'a> Chain<'a> {
    /// The prepared site sends its message. `link_at` reads a dword of the software stack.
    pub fn push(
        &mut self,
        is_trace: bool,
        most: u32,
        link_at: impl FnOnce(u32) -> Option<u32>,
    ) -> Result<(), Fault> {
        let Some((site, caller)) = self.prepared.take().and_then(|it| Some((it, it.shader()?)))
        else {
            return Ok(());
        };
        let channel = if is_trace { site.map.traces } else { site.map.calls };
        let top = caller.has_moving_frame.then(|| link_at(channel.link)).flatten();
        let top = top.map(|link| link & channel.top_mask);
        let is_same_frame =
            |it: &Call| it.top == top && it.site.shader().is_some_and(|it| ptr::eq(it, caller));
        self.calls.truncate(self.calls.iter().position(is_same_frame).unwrap_or(usize::MAX));
        self.calls.push(Call { site, is_trace, top, is_starting: true, callee: None });

        let depth = self.calls.iter().filter(|it| it.is_trace == is_trace).count();
        // The stacks always have room for one level.
        if depth <= most.max(1) as usize {
            return Ok(());
        }
        let (what, limit) = match is_trace {
            true => ("traces", "recursion"),
            false => ("calls", "callable"),
        };
        let message =
            format!("{what} nest {depth} deep, but the pipeline's {limit} depth is {most}");
        Err(Fault::new(FaultKind::TooDeep, message))
    }

    /// The invocation is queued for a thread, which starts this shader anew or else resumes one.
    pub fn spawn(&mut self, callee: Option<&'a ShaderSummary>, arguments: Option<u64>) {
        let Some(call) = self.calls.last_mut() else { return };
        call.is_starting = false;
        if let Some(callee) = callee.filter(|it| call.is_trace != (it.stage == Stage::Callable)) {
            call.callee = Some((callee, arguments));
        }
    }

    /// The invocation has touched a frame at this offset, so the calls from that frame on are over.
    pub fn touch_frame(&mut self, offset: u32) {
        let is_over = |call: &Call| call.top.is_some_and(|top| top > offset);
        self.calls.truncate(self.calls.iter().position(is_over).unwrap_or(usize::MAX));
    }

    /// The calls that lead to a shader which is running now.
    pub fn leading_to(&self, shader: &ShaderSummary) -> &[Call<'a>] {
        // An any-hit shader may lie within the intersection shader that was started.
        let has_started = |call: &Call| match shader.stage {
            Stage::AnyHit => true,
            _ => call.callee.is_some_and(|(it, _)| ptr::eq(it, shader)),
        };
        &self.calls[..self.calls.iter().rposition(has_started).map_or(0, |last| last + 1)]
    }
}
