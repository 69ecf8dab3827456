//! A compute thread's place in its workgroup, and the barriers and fences between the workgroup's
//! threads.

use super::Selector;
use crate::codegen::config::THREAD_HEADER;
use crate::codegen::mir::{MInst, MOp, Operand, Request};
use crate::isa::DataType::{Ud, Uw};
use crate::isa::{AluOp, Exec, Fence, Message, Unit};

/// The dword of r0 whose low byte is the thread's index in its workgroup.
const THREAD_INDEX: u32 = 2;
/// The dword of a barrier message that counts the threads.
const BARRIER_COUNTS: u32 = 2;
/// In that dword: the bytes for the number of threads that signal, and of those that wait.
const SIGNALLING_AND_WAITING: u32 = 0x0101_0000;
/// In that dword: count only the threads that have not ended.
const ACTIVE_THREADS_ONLY: u32 = 1 << 8;

impl Selector<'_> {
    pub(super) fn thread_count(&self) -> u32 {
        self.facts.shader.workgroup.threads(self.builder.config.lanes)
    }

    pub(super) fn thread_index(&mut self) -> Operand {
        if self.thread_count() == 1 {
            return Operand::ZERO;
        }
        let dword = Operand::grf(THREAD_HEADER).offset(4 * THREAD_INDEX);
        self.builder.alu(AluOp::And, Ud, [dword, Operand::immediate(0xFF)])
    }

    /// The walker fills one thread after the other.
    pub(super) fn local_index(&mut self) -> Operand {
        let (lanes, thread) = (self.lane_numbers(), self.thread_index());
        if self.thread_count() == 1 {
            return self.builder.alu(AluOp::Mov, Ud, [lanes]);
        }
        let width = Operand::immediate(self.builder.config.lanes.into()).view(Uw);
        self.builder.multiply_add(lanes, thread, width).view(Ud)
    }

    /// A lone thread has nobody to wait for. The emitter adds the wait to the message.
    pub(super) fn workgroup_barrier(&mut self) {
        let threads = self.thread_count();
        if threads == 1 {
            return;
        }
        let counts_active = self.builder.config.description().has_active_thread_barriers;
        let mode = if counts_active { ACTIVE_THREADS_ONLY } else { 0 };
        let header = self.builder.header(1);
        let counts = Operand::immediate((threads * SIGNALLING_AND_WAITING) | mode);
        self.builder.set_dword(header, BARRIER_COUNTS, counts);
        let request = Request::new(Unit::Gateway, Message::Barrier.with_lengths(1, 0), 0);
        let signal = MInst::new(MOp::Send(request), Exec::SCALAR, Operand::NONE, [header]);
        self.builder.send_unmasked(signal);
    }

    /// Shared local memory serves the messages of one thread in order.
    pub(super) fn shared_fence(&mut self) {
        if self.thread_count() > 1 {
            self.builder.fence(Unit::Slm, Fence::GROUP);
        }
    }

    pub(super) fn workgroup_image_fence(&mut self) {
        let evicts = self.builder.config.description().evicts_images_for_workgroup;
        self.builder.fence(Unit::Tgm, if evicts { Fence::DEVICE } else { Fence::GROUP });
    }
}
