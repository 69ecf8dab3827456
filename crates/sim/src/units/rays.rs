//! The messages that trace, spawn and release (raytracing.md sections 2 and 5).

use xelift_device::{Event, StackMemory, Traversal};

use super::{Delivery, Part};
use crate::eu::DecodedKernel;
use crate::fault::{Fault, FaultKind, Result};
use crate::rta::{self, Globals, Request, Stop};
use crate::spawner::Callee;
use crate::stack_ids::{Ray, STACK_IDS};

impl Delivery<'_, '_> {
    pub(super) fn trace_ray(&mut self, simd16: bool) -> Result<()> {
        self.check_width(simd16)?;
        let header = self.operand(Part::Src0, 5)?;
        let controls = self.operand(Part::Src1, self.lanes())?;
        let registers = &self.thread.registers;
        let globals = Globals::read(self.gpu.target, self.gpu.memory, registers.qword(header))?;
        match registers.dwords[header + 4] {
            0 => self.trace_async(&globals, controls),
            1 => self.trace_sync(&globals, controls),
            other => Err(Fault::illegal(format!("dword 4 of the trace's header is {other:#x}"))),
        }
    }

    fn trace_async(&mut self, globals: &Globals, controls: usize) -> Result<()> {
        let stacks = globals.async_stacks()?;
        self.gpu.stack_map.add(stacks);
        let StackMemory { base, stride } = stacks;
        self.each_lane(|this, lane| {
            let control = this.thread.registers.dwords[controls + lane];
            let ray = this.give_away((control >> 16 & 0xFFF) as u16, lane)?;
            let stack = this.stack_index(ray);
            let request =
                this.request(base.wrapping_add(u64::from(stack) * u64::from(stride)), control)?;
            let spawns_handler = this.gpu.null_shaders_spawn_handler;
            if request.starts_traversal() {
                this.report(lane, Event::Trace { stack })?;
            }
            this.report_ray(lane, globals, request)?;
            let (stop, callee) =
                rta::trace_async(this.gpu.memory, globals, request, spawns_handler)?;
            this.report_stop(lane, globals, &stop)?;
            this.enqueue(callee, ray, lane)
        })
    }

    fn trace_sync(&mut self, globals: &Globals, controls: usize) -> Result<()> {
        self.operand(Part::Response, 1)?;
        let thread = &mut *self.thread;
        thread.outstanding.is_tracing(&thread.scoreboard);
        self.each_lane(|this, lane| {
            let lane_in_thread = (usize::from(this.step.exec.first_lane) + lane) % 16;
            let stack =
                globals.sync_stack(this.thread.slot.first_sync_stack() + lane_in_thread as u64);
            this.thread.outstanding.check_not_tracing_in(stack)?;
            let request = this.request(stack, this.thread.registers.dwords[controls + lane])?;
            this.thread.outstanding.note_trace(this.response, rta::stack_range(stack));
            this.report_ray(lane, globals, request)?;
            let stop = rta::trace_sync(this.gpu.memory, globals, request)?;
            this.report_stop(lane, globals, &stop)
        })?;
        // The contents of the response are undocumented (raytracing.md D2).
        self.spoil_response(0);
        Ok(())
    }

    fn stack_index(&self, ray: Ray) -> u32 {
        u32::from(self.thread.slot.dss) * STACK_IDS + u32::from(ray.stack_id)
    }

    fn report_ray(&mut self, lane: usize, globals: &Globals, request: Request) -> Result<()> {
        if !(self.is_followed(lane) && request.starts_traversal()) {
            return Ok(());
        }
        let ray = rta::describe_ray(self.gpu.memory, globals, request)?;
        self.report_traversal(lane, Traversal::Start(ray))
    }

    fn report_stop(&mut self, lane: usize, globals: &Globals, stop: &Stop) -> Result<()> {
        if !self.is_followed(lane) {
            return Ok(());
        }
        self.report_traversal(lane, rta::describe_stop(self.gpu.memory, globals, stop)?)
    }

    fn report_traversal(&mut self, lane: usize, step: Traversal) -> Result<()> {
        // Only a synchronous trace has a response.
        let is_query = self.step.send.dst.is_some();
        self.report_if_followed(lane, Event::Traversal { step, is_query })
    }

    /// Makes one lane's request to the ray-tracing unit. Every store to its stack must have been
    /// fenced.
    fn request(&mut self, stack: u64, control: u32) -> Result<Request> {
        match self.thread.pending.within(rta::stack_range(stack)) {
            Some(address) => Err(unfenced(address, "the ray-tracing unit reads that stack")),
            None => Ok(Request { stack, control, salt: self.gpu.rng.u8(..) }),
        }
    }

    pub(super) fn spawn(&mut self, simd16: bool) -> Result<()> {
        self.check_width(simd16)?;
        let grf_dwords = self.thread.registers.grf_dwords;
        let header = self.operand(Part::Src0, 2 * grf_dwords)?;
        let records = self.operand(Part::Src1, 2 * self.lanes())?;
        let globals = self.thread.registers.qword(header);
        let is_release = globals & 1 == 1;
        if !is_release && !globals.is_multiple_of(64) {
            return Err(Fault::illegal(format!("the globals at {globals:#x} are not 64-aligned")));
        }
        self.each_lane(|this, lane| {
            let registers = &this.thread.registers;
            let record = registers.qword(records + 2 * lane);
            let ray = this.give_away(registers.word(4 * (header + grf_dwords) + 2 * lane), lane)?;
            if is_release {
                this.gpu.pools[this.thread.slot.core].release(ray.stack_id);
                return this.report(lane, Event::Release);
            }
            let callee = match Callee::at(this.gpu.memory, record, globals, None)? {
                Some(callee) => callee,
                None => Callee::handler(this.gpu.memory, globals, None)?,
            };
            this.enqueue(callee, ray, lane)
        })
    }

    fn check_width(&self, simd16: bool) -> Result<()> {
        let lanes = if simd16 { 16 } else { 8 };
        if self.lanes() == lanes && lanes >= self.gpu.target.lanes() as usize {
            return Ok(());
        }
        Err(Fault::illegal(format!(
            "a message for {lanes} lanes does not fit this instruction or target"
        )))
    }

    /// Takes a stack ID from the thread, which must have finished with its memory.
    fn give_away(&mut self, id: u16, lane: usize) -> Result<Ray> {
        let thread = &mut *self.thread;
        let (ray, ids) = thread.held_ids.give_away(id, lane)?;
        if let Some(address) = thread.pending.owned_by(ids) {
            return Err(unfenced(address, "the stack ID's next owner uses that memory"));
        }
        let lane_in_thread = usize::from(self.step.exec.first_lane) + lane;
        thread.outstanding.note_hand_over(&thread.scoreboard, ids, lane_in_thread % 32);
        Ok(Ray { age: ray.age + thread.executed, ..ray })
    }

    fn enqueue(&mut self, callee: Callee, ray: Ray, lane: usize) -> Result<()> {
        callee.check(self.gpu.target)?;
        let kernel = callee.ksp.kernel();
        if DecodedKernel::at(self.gpu.kernels, kernel).is_none() {
            let message =
                format!("a shader record points to {kernel:#x}, where there is no kernel");
            return Err(Fault::new(FaultKind::RayTracing, message));
        }
        self.gpu.spawner.push(self.thread.slot.core, callee, ray);
        let (stack, local_arguments) = (self.stack_index(ray), callee.local_arguments);
        self.report(lane, Event::Spawn { stack, entry: kernel, local_arguments })
    }
}

fn unfenced(address: u64, why: &str) -> Fault {
    let message =
        format!("no fence has been waited for since the store to {address:#x}, and {why}");
    Fault::new(FaultKind::MissingFence, message)
}
