//! The shared units that messages go to.

mod atomics;
mod image;
mod lsc;
mod observed;
mod operands;
mod outstanding;
mod policies;
mod rays;
mod sampler;
mod scratch;

pub(super) use outstanding::Outstanding;
pub(super) use policies::StackPolicies;
pub(super) use scratch::Scratch;

use xelift_isa::{
    AddressType, Exec, ExtendedDescriptor, Fence, FenceScope, Flush, LscOp, Message, Unit,
};

use super::eu::{SendStep, Thread, Ticket};
use super::fault::{Fault, Result, not_modelled};
use super::group::Shared;
use super::heap::Heap;
use super::launch::Gpu;
use super::noise;
use super::stores::{Audience, Port};

/// A message that its shared unit is executing. The unit finishes at once, which the thread cannot
/// observe, since the scoreboard faults any use of the result before its wait.
struct Delivery<'a, 'g> {
    thread: &'a mut Thread,
    gpu: &'a mut Gpu<'g>,
    step: &'a SendStep,
    /// By [`Part`].
    extents: [(usize, usize); 3],
    /// The mask of enabled lanes, with the instruction's first lane in bit 0.
    enabled: u32,
    /// Tells later whether the thread has waited for the response.
    response: Ticket,
    /// The message's offset from the instruction base.
    instruction: u32,
    /// The thread's lanes whose accesses the observer wants.
    observed: u32,
}

/// The operands of a send.
#[derive(Clone, Copy)]
enum Part {
    Src0,
    Src1,
    Response,
}

/// Delivers the message at byte `offset` of the kernel, which is byte `instruction` of the heap.
pub(super) fn send(
    thread: &mut Thread,
    gpu: &mut Gpu,
    step: &SendStep,
    enabled: u32,
    response: Ticket,
    (offset, instruction): (u32, u32),
) -> Result<()> {
    if writes_shared_memory(step.descriptor.message) {
        let Exec { no_mask, first_lane, .. } = step.exec;
        let lanes = if no_mask { thread.active_lanes() } else { enabled << first_lane };
        thread.outstanding.check_may_write(lanes)?;
    }
    let extents = operands::locate(gpu.target, thread, step);
    let observed = if gpu.observer.watches(instruction) { u32::MAX } else { thread.followed };
    let mut delivery =
        Delivery { thread, gpu, step, extents, enabled, response, instruction, observed };
    match (step.descriptor.message, step.send.unit) {
        (Message::Fence(fence), unit) => delivery.fence(fence, unit),
        (Message::Lsc(lsc), Unit::Tgm) => delivery.lsc_image(lsc),
        (Message::Lsc(lsc), _) => delivery.lsc(lsc),
        (Message::Image { store, channels, upper_lanes }, _) => {
            delivery.dc1_image(store, channels, upper_lanes)
        }
        (Message::ImageAtomic { op, has_result, upper_lanes }, _) => {
            delivery.dc1_image_atomic(op, has_result, upper_lanes)
        }
        (Message::Sample { op, double_width, header }, _) => {
            delivery.sample(op, double_width, header)
        }
        (Message::TraceRay { simd16 }, _) => delivery.trace_ray(simd16),
        (Message::Spawn { simd16 }, _) => delivery.spawn(simd16),
        (Message::Barrier, _) => delivery.barrier(offset),
        (Message::EndOfThread, _) => unreachable!("the thread sees to its own end"),
    }
}

fn writes_shared_memory(message: Message) -> bool {
    match message {
        // Only scratch space is addressed by surface state.
        Message::Lsc(lsc) => {
            !matches!(lsc.op, LscOp::Load(_)) && lsc.address != AddressType::SurfaceState
        }
        Message::Image { store, .. } => store,
        Message::ImageAtomic { .. } => true,
        _ => false,
    }
}

impl Delivery<'_, '_> {
    fn fence(&mut self, fence: Fence, unit: Unit) -> Result<()> {
        let Thread { index, scoreboard, pending, .. } = self.thread;
        let port = if unit == Unit::Tgm { Port::Typed } else { Port::Untyped };
        if self.step.descriptor.response_length == 0 {
            // There is nothing to wait for, so nothing is known to have finished.
        } else if unit == Unit::Slm {
            self.gpu.group.slm.fence(*index, scoreboard, self.response);
        } else if fence.scope == FenceScope::Group {
            let needs_eviction =
                port == Port::Typed && self.gpu.target.description().evicts_images_for_workgroup;
            if self.gpu.dispatch.workgroup.is_some() && !needs_eviction {
                pending.fence(port, Audience::Workgroup, self.response);
            }
        } else {
            pending.fence(port, Audience::Everyone, self.response);
            if matches!(fence.flush, Flush::Evict | Flush::Invalidate) {
                self.thread.outstanding.note_acquire(&self.thread.scoreboard, port);
            }
            if port == Port::Untyped && fence.scope != FenceScope::Local {
                self.thread.outstanding.note_wide_fence(self.response);
            }
        }
        self.spoil_response(0);
        Ok(())
    }

    fn barrier(&mut self, offset: u32) -> Result<()> {
        let payload = self.operand(Part::Src0, 3)?;
        // Control flow around a barrier is uniform over the workgroup, so a real partner would not
        // have led the thread here.
        if self.thread.is_idle() {
            return Ok(());
        }
        let Thread { index, scoreboard, registers, .. } = &*self.thread;
        let Shared { slm, barrier } = &mut self.gpu.group;
        barrier.check_payload(self.gpu.target, registers.dwords[payload + 2])?;
        slm.publish(*index, scoreboard, barrier.passed(*index));
        barrier.signal(*index, offset)
    }

    fn check_acquired(&self, load: Port) -> Result<()> {
        self.thread.outstanding.check_acquired(&self.thread.scoreboard, load)
    }

    /// The first dword of an operand, and its length in dwords. A null register has none.
    fn extent(&self, part: Part) -> (usize, usize) {
        self.extents[part as usize]
    }

    /// The first dword of an operand that must hold at least `dwords`.
    fn operand(&self, part: Part, dwords: usize) -> Result<usize> {
        let (start, length) = self.extent(part);
        if length >= dwords {
            return Ok(start);
        }
        let name = ["src0", "src1", "the response"][part as usize];
        let grf_dwords = self.thread.registers.grf_dwords;
        let (has, needs) = (length / grf_dwords, dwords.div_ceil(grf_dwords));
        Err(Fault::illegal(format!("{name} has {has} GRFs, but the message needs {needs}")))
    }

    /// The dwords from one component to the next, since each starts a GRF.
    fn pitch(&self, dwords_per_lane: usize) -> usize {
        (self.lanes() * dwords_per_lane).next_multiple_of(self.thread.registers.grf_dwords)
    }

    fn lanes(&self) -> usize {
        self.step.exec.size.into()
    }

    /// Fills the response with garbage from a dword on.
    fn spoil_response(&mut self, from: usize) {
        let (start, length) = self.extent(Part::Response);
        if from < length {
            let garbage = noise::words(self.gpu.rng.u64(..), length - from);
            self.thread.registers.dwords[start + from..start + length].copy_from_slice(garbage);
        }
    }

    /// Does something for each enabled lane, and blames a fault on that lane.
    #[inline]
    fn each_lane(&mut self, mut action: impl FnMut(&mut Self, usize) -> Result<()>) -> Result<()> {
        let mut lanes = self.enabled;
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize;
            if let Err(fault) = action(self, lane) {
                return Err(fault.in_lane(usize::from(self.step.exec.first_lane) + lane));
            }
            lanes &= lanes - 1;
        }
        Ok(())
    }

    /// The sampler's handle. `header` is the pointer in the message's header, if it has one.
    fn sampler(&self, header: Option<u32>) -> Option<u32> {
        let Some(entry) = self.step.entry else { return header };
        let table = header.unwrap_or(Heap::SAMPLER_TABLE);
        Some(table.wrapping_add(Heap::SAMPLER_BYTES * u32::from(entry.sampler)))
    }

    /// The surface's handle, and the offset that is added to every address.
    fn surface(&self) -> Result<(u32, i32)> {
        if let Some(entry) = self.step.entry {
            return Ok((Heap::table_surface(entry.surface), entry.offset));
        }
        // IGC leaves whatever r0 held in the low bits of the scratch surface.
        let handle = |dword| self.thread.registers.address_dword(dword) & !63;
        match self.step.send.extended {
            ExtendedDescriptor::Register { dword, surface_offset: true } => Ok((handle(dword), 0)),
            ExtendedDescriptor::RegisterWithOffset { dword, offset } => Ok((handle(dword), offset)),
            _ => Err(not_modelled("a surface that is not given in `a0` with `ExBSO`")),
        }
    }
}
