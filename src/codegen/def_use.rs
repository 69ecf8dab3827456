//! The defs and uses of an instruction on physical registers, and its effect on memory.

use std::ops::Range;

use super::mir::Request;
use crate::Target;
use crate::analysis::AliasSet;
use crate::debug::Tag;
use crate::isa::{
    Alu, AluOp, Descriptor, ExtendedDescriptor, Flag, Grf, Inst, Message, MessageDescriptor,
    Operation, Payload, Place, Reg, Send, Src, Unit,
};

/// The GRFs are the first resources. r128 and above share those of the GRFs 128 below them, which
/// costs a rare kernel some needless waits, and keeps every other kernel's sets and tables small.
const GRFS: u8 = 128;
/// `a0` and `s0`
const ADDRESS: u8 = GRFS;
const SCALAR: u8 = ADDRESS + 1;
/// Stands for memory that is in flux: a fence or a synchronous trace writes it, and every message
/// reads it.
const ORDER: u8 = SCALAR + 1;
/// Stands for the responses that shared local memory owes, where a store has to wait for them.
pub(super) const SLM_RESPONSES: u8 = ORDER + 1;
const ACCUMULATOR: u8 = SLM_RESPONSES + 1;
/// Each half of a flag register is a resource of its own.
const FLAGS: u8 = ACCUMULATOR + 1;
pub(super) const RESOURCES: usize = FLAGS as usize + 8;

/// A set of registers.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Resources([u64; 3]);

impl Resources {
    pub(super) fn is_empty(self) -> bool {
        self == Self::default()
    }

    pub(super) fn intersects(self, other: Self) -> bool {
        self.0.iter().zip(other.0).any(|(ours, theirs)| ours & theirs != 0)
    }

    #[inline(always)]
    pub(super) fn for_each(self, visit: impl FnMut(usize)) {
        for_each_bit(&self.0, visit);
    }

    /// The resources that need a wait even within one pipe, and the ones that the hardware orders.
    pub(super) fn by_ordering_in_pipe(self) -> [Self; 2] {
        let ([low, high, others], ordered) = (self.0, u64::MAX << (ACCUMULATOR - GRFS));
        [Self([low, high, others & !ordered]), Self([0, 0, others & ordered])]
    }

    /// Adds a resource that is no GRF.
    fn add(&mut self, resource: u8) {
        self.0[2] |= 1 << (resource - GRFS);
    }

    fn add_grfs(&mut self, first: Grf, count: u8) {
        let bits = ((1_u128 << count) - 1).rotate_left(first.0.into());
        self.0[0] |= bits as u64;
        self.0[1] |= (bits >> 64) as u64;
    }
}

/// Visits the numbers of the set bits, in ascending order.
#[inline(always)]
pub(super) fn for_each_bit(words: &[u64], mut visit: impl FnMut(usize)) {
    for (word, mut bits) in words.iter().copied().enumerate() {
        while bits != 0 {
            visit(64 * word + bits.trailing_zeros() as usize);
            bits &= bits - 1;
        }
    }
}

/// What a message does to memory.
#[derive(Clone, Copy)]
pub(super) struct MemoryEffect {
    pub aliases: AliasSet,
    pub only_reads: bool,
    /// Whether it goes to the sampler, or past L1.
    pub is_slow: bool,
}

impl MemoryEffect {
    pub(super) fn of(request: &Request) -> Self {
        let is_slow = match request.descriptor.message {
            Message::Lsc(lsc) => lsc.cache.bypasses_l1(),
            message => matches!(message, Message::Sample { .. }),
        };
        Self { aliases: request.aliases, only_reads: !request.has_effect(), is_slow }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct DefUse {
    pub reads: Resources,
    pub writes: Resources,
    pub memory: Option<MemoryEffect>,
    /// It waits for all in-order instructions before it.
    pub drains_before: bool,
    /// The next instruction waits for all in-order instructions before it.
    pub drains_after: bool,
    /// It waits for every response. After it the stacks are someone else's, or the thread is gone;
    /// or it is a fence, which must not overtake the atomic whose result it acquires.
    pub awaits_responses: bool,
    /// Shared local memory responds to it.
    pub is_slm_read: bool,
    /// Nothing may move past it: it changes the thread's modes, reads the time, or waits.
    pub is_pinned: bool,
    /// Where the instruction comes from, which travels with all this through the scheduler.
    pub tag: Tag,
}

impl DefUse {
    #[inline]
    pub(super) fn of(inst: &Inst, target: Target) -> Self {
        let mut def_use = Self::default();
        if inst.predicate.is_some() {
            def_use.reads.add(flag(inst.flag));
        }
        match &inst.op {
            Operation::Alu(alu) => def_use.add_alu(inst, alu, target),
            Operation::Send(send) => def_use.add_send(send, target),
            _ => {}
        }
        def_use
    }

    #[inline]
    fn add_alu(&mut self, inst: &Inst, alu: &Alu, target: Target) {
        let last_lane = u32::from(inst.exec.size - 1);
        let mut reads = self.reads;
        for source in alu.sources() {
            if let Src::Reg { place, region, ty, .. } = *source {
                // The compiler's regions all have a width of 1.
                let bytes = (last_lane * u32::from(region.vertical) + 1) * u32::from(ty.bytes());
                self.add_operand(&mut reads, place, bytes, target);
            }
        }
        let mut writes = Resources::default();
        let bytes = (last_lane * u32::from(alu.dst.stride) + 1) * u32::from(alu.dst.ty.bytes());
        self.add_operand(&mut writes, alu.dst.place, bytes, target);

        if matches!(alu.op, AluOp::Mach | AluOp::Macl) {
            reads.add(ACCUMULATOR);
            writes.add(ACCUMULATOR);
        }
        if alu.condition.is_some() && alu.op != AluOp::Sel {
            writes.add(flag(inst.flag));
        }
        self.drains_before |=
            inst.writes(Reg::Address) && target.description().drains_around_indirects;
        (self.reads, self.writes) = (reads, writes);
    }

    #[inline]
    fn add_operand(&mut self, set: &mut Resources, place: Place, bytes: u32, target: Target) {
        let Place::Direct { reg, byte } = place else {
            set.add(ADDRESS);
            self.drains_after |= target.description().drains_around_indirects;
            return;
        };
        match reg {
            Reg::Grf(first) => {
                set.add_grfs(first, 1 + u8::from(u32::from(byte) + bytes > target.grf_bytes()));
            }
            Reg::Null => {}
            Reg::Address => set.add(ADDRESS),
            Reg::Scalar => set.add(SCALAR),
            Reg::Accumulator(_) => set.add(ACCUMULATOR),
            Reg::Flag(register) => set.add(flag(Flag(2 * register + byte / 2))),
            // The hardware does not order accesses to control and state registers.
            _ => {
                (self.drains_before, self.drains_after) = (true, true);
                self.is_pinned |= reg != Reg::State;
            }
        }
    }

    fn add_send(&mut self, send: &Send, target: Target) {
        let Descriptor::Immediate(descriptor) = send.descriptor else {
            unreachable!("the compiler's descriptors are immediates")
        };
        let (src0_length, response_length) = MessageDescriptor::lengths(descriptor);
        match send.src0 {
            Payload::At(first) => self.reads.add_grfs(first, src0_length),
            Payload::Gathered { .. } => self.reads.add(SCALAR),
        }
        send.src1.inspect(|&first| self.reads.add_grfs(first, send.src1_length));
        send.dst.inspect(|&first| self.writes.add_grfs(first, response_length));
        if !matches!(send.extended, ExtendedDescriptor::Immediate(_)) {
            self.reads.add(ADDRESS);
        }
        self.reads.add(ORDER);
        if send.is_fence() || (send.unit == Unit::Rta && response_length > 0) {
            self.writes.add(ORDER);
        }
        self.is_slm_read = send.unit == Unit::Slm && response_length > 0;
        if send.unit == Unit::Slm
            && !self.is_slm_read
            && target.description().slm_writes_overtake_reads
        {
            self.reads.add(SLM_RESPONSES);
        }
        self.awaits_responses =
            send.is_fence() || matches!(send.unit, Unit::Rta | Unit::Btd | Unit::Gateway);
        // Wa_14014063774: no message may come between it and its `sync.allwr`.
        self.is_pinned = send.is_fence()
            && send.unit == Unit::Slm
            && target.description().waits_before_slm_fence;
        // Wa_14013672992
        self.drains_before = send.end_of_thread && target.description().pads_end;
        // A send can wait for the pipe that writes `s0` only by waiting for all pipes.
        self.drains_before |= send.src0.first().is_none();
    }

    /// Adds the GRFs that an indirect source or a gathered payload may lie in, which the instruction does not show.
    pub(super) fn add_table(&mut self, grfs: Range<u8>) {
        self.reads.add_grfs(Grf(grfs.start), grfs.end - grfs.start);
    }

    pub(super) fn predicated_on(mut self, predicate: Flag) -> Self {
        self.reads.add(flag(predicate));
        self
    }

    /// What a token guards of its reads. Flags and memory's state count only as it is issued.
    pub(super) fn reads_late(&self) -> Resources {
        let [low, high, others] = self.reads.0;
        Resources([low, high, others & (1 << (ADDRESS - GRFS) | 1 << (SCALAR - GRFS))])
    }
}

fn flag(flag: Flag) -> u8 {
    FLAGS + flag.0
}
