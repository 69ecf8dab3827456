//! One thread: its payload, and the loop that runs its instructions.

use xelift_device::{Dispatch, Event, Invocation};
use xelift_isa::{
    AluOp, BranchOp, Grf, Inst, Message, Payload, PredicateControl, RegisterFile, Send, Target,
};

use super::alu::AluStep;
use super::dependency::{DefUse, Wait};
use super::float::Mode;
use super::flow::{Flow, Jump};
use super::kernel::{Action, DecodedKernel, SendStep, Step};
use super::registers::{self, Registers};
use super::scoreboard::{Scoreboard, Ticket};
use super::timing::Timing;
use super::{ThreadSlot, lanes_of};
use crate::fault::{Fault, FaultKind, Result};
use crate::heap::Heap;
use crate::launch::Gpu;
use crate::spawner::Callee;
use crate::stack_ids::HeldIds;
use crate::stores::PendingStores;
use crate::units::{self, Outstanding, Scratch};

/// Where r0 has the thread's index in its group, and the count that a barrier message needs.
const THREAD_INDEX_BYTE: usize = 8;
const BARRIER_COUNT_BYTE: usize = 11;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Running,
    /// It has issued `sync.bar`, and goes on once the barrier lets it.
    AtBarrier,
    Ended,
}

pub(crate) struct Thread {
    pub slot: ThreadSlot,
    /// Its place among the threads of its workgroup.
    pub index: usize,
    pub registers: Registers,
    pub scoreboard: Scoreboard,
    pub pending: PendingStores,
    pub outstanding: Outstanding,
    pub scratch: Scratch,
    pub held_ids: HeldIds,
    /// How many instructions it has run, including any for its fused partner.
    pub executed: u64,
    /// The invocation in each dispatched lane.
    pub invocations: [Invocation; 32],
    /// The bit of the lane whose invocation the observer follows, if that is here.
    pub followed: u32,
    /// If the observer counts instructions: how many each lane has been active for.
    lane_instructions: [u64; 32],
    target: Target,
    dispatched: u32,
    /// The age of its oldest lane when it started.
    inherited_age: u64,
    flow: Flow,
    timing: Timing,
    /// Picks the garbage that this thread sees.
    garbage: u64,
}

impl Thread {
    pub fn new(target: Target) -> Self {
        Self {
            slot: ThreadSlot::default(),
            index: 0,
            registers: Registers::new(target),
            scoreboard: Scoreboard::default(),
            pending: PendingStores::default(),
            outstanding: Outstanding::default(),
            scratch: Scratch::default(),
            held_ids: HeldIds::default(),
            executed: 0,
            invocations: Default::default(),
            followed: 0,
            lane_instructions: [0; _],
            target,
            dispatched: 0,
            inherited_age: 0,
            flow: Flow::default(),
            timing: Timing::default(),
            garbage: 0,
        }
    }

    /// Begins anew, with the part of the payload that all threads have (raytracing.md 1.1).
    pub fn start(
        &mut self,
        slot: ThreadSlot,
        (lanes, file): (u32, RegisterFile),
        held_ids: HeldIds,
        gpu: &mut Gpu,
    ) {
        let rng = &mut *gpu.rng;
        (self.slot, self.dispatched, self.held_ids) = (slot, lanes, held_ids);
        (self.index, self.executed, self.garbage) = (0, 0, rng.u64(..));
        self.inherited_age = held_ids.rays.iter().map(|ray| ray.age).max().unwrap_or(0);
        self.flow.start(lanes);
        self.timing = Timing::default();
        self.scoreboard.finish_all();
        self.outstanding.clear();
        self.scratch.forget();

        let registers = &mut self.registers;
        registers.renew(file, self.garbage);
        let r1 = 4 * registers.start(Grf(1));
        for lane in lanes_of(held_ids.lanes()) {
            registers.set_narrow(r1 + 2 * lane, 2, held_ids.rays[lane].stack_id.into());
        }
        let dwords = &mut registers.dwords;
        dwords[5] = Scratch::HANDLE << 4 | dwords[5] & 0x3FF;
        dwords[registers::CONTROL / 4] = Mode::AT_ENTRY.0;
        dwords[registers::STATE / 4] =
            slot.state_register(self.target, gpu.options.cores_per_slice, rng.u32(..));
        dwords[registers::STATE / 4 + 2] = lanes;
        registers.set_narrow(registers::MESSAGE_STATE, 1, slot.dss.into());
    }

    /// Notes which invocation each lane is.
    pub fn identify(&mut self, followed: Option<Invocation>, in_lane: impl Fn(u32) -> Invocation) {
        self.followed = 0;
        for lane in lanes_of(self.dispatched) {
            self.invocations[lane] = in_lane(lane as u32);
            self.followed |= u32::from(Some(self.invocations[lane]) == followed) << lane;
        }
    }

    pub fn start_at(&mut self, step: usize) {
        self.flow.ip = step;
    }

    pub fn deliver_walker_payload(&mut self, group: [u32; 3], index: u32, dispatch: &Dispatch) {
        self.index = index as usize;
        let registers = &mut self.registers;
        [registers.dwords[1], registers.dwords[6], registers.dwords[7]] = group;
        registers.set_narrow(THREAD_INDEX_BYTE, 1, index);
        let mut start = 4 * registers.start(Grf(if dispatch.stack_ids { 2 } else { 1 }));
        if let Some(shape) = dispatch.workgroup {
            registers.dwords[3] = Heap::SAMPLER_TABLE | registers.dwords[3] & 31;
            if shape.has_barrier {
                registers.set_narrow(BARRIER_COUNT_BYTE, 1, shape.threads());
            }
            let mut stride = 1;
            for side in shape.size.into_iter().take(shape.local_id_axes as usize) {
                for lane in lanes_of(self.dispatched) {
                    let invocation = index * shape.simd_width + lane as u32;
                    registers.set_narrow(start + 2 * lane, 2, invocation / stride % side);
                }
                stride *= side;
                start += (2 * shape.simd_width).next_multiple_of(self.target.grf_bytes()) as usize;
            }
        }
        for (index, &byte) in dispatch.inline_data.iter().enumerate() {
            registers.set_narrow(start + index, 1, byte.into());
        }
    }

    pub fn deliver_spawn_payload(&mut self, callee: &Callee) {
        let registers = &mut self.registers;
        let shader_type = callee.shader_type.map_or(self.garbage as u32 >> 30, |ty| ty as u32);
        registers.dwords[3] = registers.dwords[3] & !15 | shader_type;
        let r2 = registers.start(Grf(2));
        registers.set_qword(r2, callee.globals);
        if let Some(local_arguments) = callee.local_arguments {
            registers.set_qword(r2 + 2, local_arguments);
        }
    }

    /// Runs up to `turn` instructions. Before and after, its unfenced stores are hidden.
    pub fn run(&mut self, kernel: &DecodedKernel, gpu: &mut Gpu, turn: u64) -> Result<Outcome> {
        let limit = gpu.options.instruction_limit;
        let allowance = limit.saturating_sub(self.inherited_age);
        let stop = allowance.min(self.executed + turn);
        let steps = &kernel.steps[..];
        let mut outcome = Outcome::Running;
        self.pending.show(gpu.memory);
        while self.executed < stop && matches!(outcome, Outcome::Running) {
            self.flow.arrive();
            let index = self.flow.ip;
            self.executed += 1;
            outcome = match self.execute(kernel, &steps[index], gpu) {
                Ok(outcome) => outcome,
                Err(fault) => {
                    self.pending.hide(gpu.memory);
                    return Err(self.blame(kernel, index, fault));
                }
            };
        }
        self.pending.settle(&self.scoreboard);
        self.pending.hide(gpu.memory);
        if outcome == Outcome::Ended {
            gpu.counts.cycles += self.timing.clock;
            if gpu.counts_instructions {
                self.report_end(kernel, gpu)?;
            }
        } else if self.executed == allowance {
            let message = format!("a lane has run {limit} instructions, so its loop seems endless");
            return Err(self.blame(
                kernel,
                self.flow.ip,
                Fault::new(FaultKind::InstructionLimit, message),
            ));
        }
        Ok(outcome)
    }

    #[inline(never)]
    fn report_instruction(&mut self, kernel: &DecodedKernel, step: &Step, gpu: &mut Gpu) {
        let (is_send, active) = (matches!(step.action, Action::Send(_)), self.flow.active);
        gpu.observer.executed(kernel.address(self.flow.ip), is_send, active.count_ones());
        lanes_of(active).for_each(|lane| self.lane_instructions[lane] += 1);
    }

    fn report_end(&mut self, kernel: &DecodedKernel, gpu: &mut Gpu) -> Result<()> {
        lanes_of(self.dispatched).try_for_each(|lane| {
            let instructions = std::mem::take(&mut self.lane_instructions[lane]);
            let end = Event::ThreadEnd { instructions };
            gpu.report(kernel.address(self.flow.ip), self.invocations[lane], end)
        })
    }

    pub fn active_lanes(&self) -> u32 {
        self.flow.active
    }

    /// Whether it runs this code only because the thread that is fused with it needs to.
    pub fn is_idle(&self) -> bool {
        self.flow.idle_until.is_some()
    }

    /// Blames the instruction that it has just run, which is no branch.
    pub fn blame_previous(&self, kernel: &DecodedKernel, fault: Fault) -> Fault {
        self.blame(kernel, self.flow.ip - 1, fault)
    }

    #[cold]
    fn blame(&self, kernel: &DecodedKernel, index: usize, fault: Fault) -> Fault {
        let exec = kernel.steps[index].exec;
        let first = usize::from(exec.first_lane);
        let lane = lanes_of(self.flow.active).find(|&lane| lane >= first && !exec.no_mask);
        let fault = fault.in_lane(lane.unwrap_or(first));
        let named = fault.lane().filter(|_| !exec.no_mask).and_then(|it| 1_u32.checked_shl(it));
        let candidates = [named.unwrap_or(0), self.flow.active, u32::MAX];
        let lane = candidates.into_iter().find_map(|it| lanes_of(it & self.dispatched).next());
        kernel.blame(fault.in_invocation(self.invocations[lane.unwrap_or(0)]), index)
    }

    /// The lanes that pass the predicate, the instruction's first lane lowest.
    #[inline(always)]
    fn predicate(&self, step: &Step, covered: u32) -> u32 {
        let Some(predicate) = step.predicate else { return covered };
        let (flag, first) = (self.registers.flag(step.flag), step.exec.first_lane);
        let all_or_none = |holds: bool| if holds { u32::MAX } else { 0 };
        let by_groups = |size: u8, flag: u32| {
            let group = u32::MAX >> (32 - size);
            let groups = (0..32).step_by(size.into()).map(|shift| group << shift);
            groups.filter(|group| flag & group != 0).sum::<u32>()
        };
        let holds = match predicate.control {
            PredicateControl::PerLane => flag >> first,
            PredicateControl::AnyOf(size) => by_groups(size, flag) >> first,
            PredicateControl::AllOf(size) => !by_groups(size, !flag) >> first,
            PredicateControl::Any => all_or_none(flag >> first & covered != 0),
            PredicateControl::All => all_or_none(!flag >> first & covered == 0),
        };
        covered & if predicate.invert { !holds } else { holds }
    }

    #[inline(always)]
    fn execute(&mut self, kernel: &DecodedKernel, step: &Step, gpu: &mut Gpu) -> Result<Outcome> {
        if let Action::IndirectSend(inst, send) = &step.action {
            return self.execute_indirect_send(kernel, inst, *send, gpu);
        }
        self.registers.check_has(step.grf_bound)?;
        let is_counted = !self.is_idle();
        if is_counted {
            gpu.counts.instructions += 1;
            self.timing.issue(&step.wait, step.completion, step.cost);
            if gpu.counts_instructions {
                self.report_instruction(kernel, step, gpu);
            }
        }
        let covered = u32::MAX >> (32 - step.exec.size);
        let active = if step.exec.no_mask {
            covered
        } else {
            self.flow.active >> step.exec.first_lane & covered
        };
        let chosen = self.predicate(step, covered);

        match &step.action {
            Action::Alu(alu) => {
                let enabled = if matches!(alu.op, AluOp::Sel) { active } else { active & chosen };
                if enabled == 0 {
                    self.drop_step(step, active, gpu);
                } else {
                    self.alu(kernel, step, alu, enabled, chosen, gpu)?;
                }
            }
            Action::Send(send) => {
                if is_counted {
                    gpu.counts.sends += 1;
                    gpu.counts.fences +=
                        matches!(send.descriptor.message, Message::Fence(_)) as u64;
                }
                if send.send.end_of_thread {
                    return self.end(step, gpu);
                } else if active & chosen == 0 {
                    self.drop_step(step, active, gpu);
                } else {
                    self.send(kernel, step, send, active & chosen, gpu)?;
                }
            }
            Action::Branch(jump) => return self.branch(step, *jump, covered, chosen, gpu),
            Action::AwaitBarrier => {
                self.scoreboard.wait(&step.wait);
                if chosen != 0 && !self.is_idle() {
                    gpu.group.barrier.check_may_wait(self.index)?;
                    self.flow.ip += 1;
                    return Ok(Outcome::AtBarrier);
                }
            }
            Action::Nothing => self.scoreboard.wait(&step.wait),
            Action::IndirectSend(..) => unreachable!("it was resolved above"),
            Action::Fault(fault) => return Err(fault.clone()),
        }
        self.flow.ip += 1;
        Ok(Outcome::Running)
    }

    #[inline(never)]
    fn execute_indirect_send(
        &mut self,
        kernel: &DecodedKernel,
        inst: &Inst,
        send: Send,
        gpu: &mut Gpu,
    ) -> Result<Outcome> {
        let a0 = |dword| self.registers.address_dword(dword);
        let step = Step::with_descriptors(self.target, inst, send, a0)?;
        self.execute(kernel, &step, gpu)
    }

    /// An instruction with no enabled lane may be dropped together with its wait (isa.md 6.3).
    /// Unless threads are fused, that takes a predicate: Mesa's code for Xe2 runs with no lane
    /// active after a `halt` in a loop, and relies on the waits there.
    fn drop_step(&mut self, step: &Step, active: u32, gpu: &Gpu) {
        let is_excused = self.flow.active != 0 && !gpu.options.masks_drop_waits;
        if is_excused || active == 0 && !self.target.description().has_fused_threads {
            self.scoreboard.wait(&step.wait);
        }
        self.scoreboard.pass(step.completion);
    }

    #[inline(always)]
    fn issue(&mut self, kernel: &DecodedKernel, step: &Step, accesses: &DefUse) -> Result<Ticket> {
        self.scoreboard.wait(&step.wait);
        self.scoreboard.issue(kernel, self.flow.ip, step.completion, accesses)
    }

    #[inline]
    fn alu(
        &mut self,
        kernel: &DecodedKernel,
        step: &Step,
        alu: &AluStep,
        enabled: u32,
        chosen: u32,
        gpu: &Gpu,
    ) -> Result<()> {
        if alu.is_indirect {
            let (mut accesses, size) = (step.accesses.clone(), step.exec.size);
            let is_excused = self.flow.active == 0 && !gpu.options.idle_reads_wait;
            let read = if is_excused { 0 } else { enabled };
            for source in &alu.srcs {
                source.cover_indirect(&self.registers, size, read, &mut accesses.reads)?;
            }
            alu.dst.cover_indirect(&self.registers, size, enabled, &mut accesses.writes)?;
            self.scoreboard.note_indirect(&accesses);
            self.issue(kernel, step, &accesses)?;
        } else {
            self.issue(kernel, step, &step.accesses)?;
        }
        if alu.reads_live_state {
            self.refresh_live_state(kernel, gpu);
        }
        let run = match step.exec.size {
            1 => AluStep::run::<1>,
            2 => AluStep::run::<2>,
            4 => AluStep::run::<4>,
            8 => AluStep::run::<8>,
            16 => AluStep::run::<16>,
            _ => AluStep::run::<32>,
        };
        let flags = run(alu, &mut self.registers, enabled, chosen, gpu.options.seed)?;
        if alu.sets_flag {
            let first = step.exec.first_lane;
            self.registers.set_flag(step.flag, enabled << first, flags << first);
        }
        Ok(())
    }

    fn refresh_live_state(&mut self, kernel: &DecodedKernel, gpu: &Gpu) {
        // `ce0` knows nothing of the dispatch mask.
        let phantoms = if self.flow.active == 0 { 0 } else { (self.garbage >> 32) as u32 };
        let registers = &mut self.registers;
        registers.dwords[registers::CHANNEL_ENABLE / 4] =
            self.flow.active | phantoms & !self.dispatched;
        registers.dwords[registers::INSTRUCTION_POINTER / 4] = kernel.offset(self.flow.ip);
        registers.set_qword(registers::TIMESTAMP / 4, gpu.counts.instructions);
    }

    fn send(
        &mut self,
        kernel: &DecodedKernel,
        step: &Step,
        send: &SendStep,
        enabled: u32,
        gpu: &mut Gpu,
    ) -> Result<()> {
        let response = if let Payload::Gathered { byte } = send.send.src0 {
            let mut accesses = step.accesses.clone();
            for grf in self.registers.listed(byte, send.descriptor.src0_length) {
                let start = 4 * self.registers.start(grf);
                accesses.reads.add(start..start + 4 * self.registers.grf_dwords);
            }
            self.registers.check_has(accesses.grf_bound(self.target))?;
            self.scoreboard.note_indirect(&accesses);
            self.issue(kernel, step, &accesses)?
        } else {
            if let Action::IndirectSend(..) = kernel.steps[self.flow.ip].action {
                self.scoreboard.note_indirect(&step.accesses);
            }
            self.issue(kernel, step, &step.accesses)?
        };
        self.pending.settle(&self.scoreboard);
        let place = (kernel.offset(self.flow.ip), kernel.address(self.flow.ip));
        units::send(self, gpu, send, enabled, response, place)
    }

    fn branch(
        &mut self,
        step: &Step,
        jump: Jump,
        covered: u32,
        chosen: u32,
        gpu: &mut Gpu,
    ) -> Result<Outcome> {
        self.scoreboard.wait(&step.wait);
        self.scoreboard.pass(step.completion);
        let first = step.exec.first_lane;
        if jump.op != BranchOp::Jmpi && self.flow.active & !(covered << first) != 0 {
            let lane = (self.flow.active & !(covered << first)).trailing_zeros() as usize;
            let message = "an active lane lies outside the branch's execution size";
            return Err(Fault::new(FaultKind::ControlFlow, message).in_lane(lane));
        }
        let is_fused = gpu.options.fused_threads && self.target.description().has_fused_threads;
        let next = self.flow.ip + 1;
        self.flow.branch(jump, chosen << first, || is_fused && gpu.rng.u8(..4) == 0)?;
        if self.flow.ip != next {
            self.scoreboard.drain_pipes();
        }
        if !gpu.options.sources_outlast_jumps && (self.flow.ip != next || self.flow.active == 0) {
            self.scoreboard.wait(&Wait::ALL_SOURCES);
        }
        Ok(Outcome::Running)
    }

    /// The message's payload is ignored, so nothing depends on it.
    fn end(&mut self, step: &Step, gpu: &Gpu) -> Result<Outcome> {
        self.scoreboard.wait(&step.wait);
        self.flow.check_none_parked()?;
        self.held_ids.check_none_left()?;
        gpu.group.barrier.check_may_end(self.index)?;
        self.outstanding.check_end(&self.scoreboard)?;
        Ok(Outcome::Ended)
    }
}
