//! Turns machine IR into instructions on physical registers, with regalloc2's moves and spills.

use std::ops::Range;

use cranelift_codegen::entity::PrimaryMap;
use regalloc2::{Edit, ProgPoint};

use super::allocate::{Allocator, Home};
use super::footprint::{Footprint, Traffic};
use super::mir::{Base, Body, MBlock, MInst, MOp, Operand, Request};
use super::registers::{END_PAYLOAD, LANE_OFFSETS, SPILL_ADDRESSES, THREAD_HEADER};
use super::select::{access, fence, immediate_offset, number_lanes};
use crate::isa::{
    AddressType, Alu, AluOp, DataSize, DataType, Descriptor, Dst, Exec, ExtendedDescriptor, Fence,
    Grf, Inst, LscOp, Message, Operation, Place, Reg, Region, Send, Shape, Src, Swsb, Unit,
};
use crate::{MemoryRegion, Target};

/// The dword of `a0` through which messages get their surface.
const SURFACE_DWORD: u8 = 2;
/// The dword of r0 with the scratch surface, and its bits there.
const SCRATCH_DWORD: u32 = 5;
const SCRATCH_BITS: u32 = 0xFFFF_FC00;

/// A kernel's instructions without its branches.
#[derive(Default)]
pub(super) struct Blocks {
    pub insts: Vec<Inst>,
    pub footprints: Vec<Footprint>,
    /// Indices into those two, in the order that they run in. The ranges below index this too.
    pub order: Vec<u32>,
    pub ranges: PrimaryMap<MBlock, Range<u32>>,
    /// What runs when all lanes are finished.
    pub epilogue: Range<u32>,
    pub spills: u32,
    pub fills: u32,
}

impl Blocks {
    /// The instructions of a block, in the order that they run in.
    pub(super) fn in_order(&self, range: &Range<u32>) -> impl Iterator<Item = (&Inst, &Footprint)> {
        let indices = self.order[range.start as usize..range.end as usize].iter();
        indices.map(|&index| (&self.insts[index as usize], &self.footprints[index as usize]))
    }
}

pub(super) fn run(
    body: &Body,
    allocator: &Allocator,
    solution: Option<&regalloc2::Output>,
    target: Target,
    out: &mut Blocks,
) {
    out.insts.clear();
    out.footprints.clear();
    out.ranges.clear();
    (out.spills, out.fills) = (0, 0);
    let edits = solution.map_or(&[][..], |solution| &solution.edits);
    let mut emitter =
        Emitter { body, allocator, solution, edits, next: 0, target, out, scratch_is_set: false };
    if solution.is_some_and(|solution| solution.num_spillslots > 0) {
        emitter.prepare_spills();
    }
    let mut start = 0;
    for block in body.blocks.keys() {
        emitter.block(block);
        let end = emitter.out.insts.len() as u32;
        emitter.out.ranges.push(std::mem::replace(&mut start, end)..end);
    }
    emitter.end_thread();
    out.epilogue = start..out.insts.len() as u32;
    out.order.clear();
    out.order.extend(0..out.epilogue.end);
}

struct Emitter<'a> {
    body: &'a Body,
    allocator: &'a Allocator,
    solution: Option<&'a regalloc2::Output>,
    /// Those that are yet to be emitted.
    edits: &'a [(ProgPoint, Edit)],
    /// The next instruction in regalloc2's numbering.
    next: usize,
    target: Target,
    out: &'a mut Blocks,
    /// Whether `a0` holds the scratch surface.
    scratch_is_set: bool,
}

fn dwords(grf: Grf) -> Operand {
    Operand::grf(grf).with_stride(1)
}

impl Emitter<'_> {
    fn block(&mut self, block: MBlock) {
        self.scratch_is_set = false;
        let (body, allocator) = (self.body, self.allocator);
        for inst in &body.insts[body.range(block)] {
            let mut inst = *inst;
            let mut allocations = None;
            for operand in inst.operands_mut() {
                let Base::Virtual(vreg) = operand.base else { continue };
                let mut location = allocator.locations[vreg];
                if let Some(solution) = self.solution.filter(|_| allocator.problem.allocates(vreg))
                {
                    let remaining = allocations
                        .get_or_insert_with(|| solution.inst_allocs(self.current()).iter());
                    if let Some(Home::Register(grf)) =
                        remaining.next().map(|&at| allocator.problem.home(at))
                    {
                        location.grf = grf;
                    }
                }
                let byte = u32::from(operand.byte) + u32::from(location.byte);
                let grf_bytes = self.target.grf_bytes();
                operand.base =
                    Base::Fixed(Reg::Grf(Grf(location.grf.0 + (byte / grf_bytes) as u8)));
                operand.byte = (byte % grf_bytes) as u16;
            }
            if allocations.is_some() {
                self.moves_before_next();
            }
            self.push(&inst);
        }
        self.moves_before_next();
    }

    fn current(&self) -> regalloc2::Inst {
        regalloc2::Inst::new(self.next)
    }

    fn moves_before_next(&mut self) {
        let point = ProgPoint::before(self.current());
        while let Some((&(_, Edit::Move { from, to }), later)) =
            self.edits.split_first().filter(|(edit, _)| edit.0 <= point)
        {
            self.edits = later;
            let problem = &self.allocator.problem;
            match (problem.home(from), problem.home(to)) {
                (Home::Register(from), Home::Register(to)) => {
                    self.push(&MInst::mov(self.masked(), dwords(to), dwords(from)));
                }
                (Home::Register(grf), Home::Spilled(slot)) => self.spill_or_fill(true, grf, slot),
                (Home::Spilled(slot), Home::Register(grf)) => self.spill_or_fill(false, grf, slot),
                (Home::Spilled(_), Home::Spilled(_)) => {
                    unreachable!("regalloc2 goes through a register")
                }
            }
        }
        self.next += 1;
    }

    fn masked(&self) -> Exec {
        Exec::masked(self.target.description().lanes)
    }

    fn prepare_spills(&mut self) {
        let numbers = dwords(SPILL_ADDRESSES);
        number_lanes(self.target, numbers).for_each(|inst| self.push(&inst));
        let sources = [Operand { ty: DataType::Uw, ..numbers }, Operand::immediate(2)];
        self.push(&MInst::alu(AluOp::Shl, self.masked(), dwords(LANE_OFFSETS), sources));
    }

    /// Both are masked, since parked lanes may have other values in the register and in the slot.
    fn spill_or_fill(&mut self, spill: bool, grf: Grf, slot: u32) {
        let start = self.body.private_bytes + slot * self.target.grf_bytes();
        let offset = immediate_offset(self.target, MemoryRegion::Private, start.into());
        let mut addresses = dwords(LANE_OFFSETS).view(DataType::D);
        if offset.is_none() {
            let start = Operand::immediate(start).view(DataType::D);
            let sources = [addresses, start.as_word().unwrap_or(start)];
            addresses = dwords(SPILL_ADDRESSES).view(DataType::D);
            self.push(&MInst::alu(AluOp::Add, self.masked(), addresses, sources));
        }

        let (op, dst, data) = if spill {
            self.out.spills += 1;
            (LscOp::Store(Shape::Vector(1)), Operand::NONE, dwords(grf))
        } else {
            self.out.fills += 1;
            (LscOp::Load(Shape::Vector(1)), dwords(grf), Operand::NONE)
        };
        let descriptor = access(op, DataSize::D32, MemoryRegion::Private, false)
            .with_lengths(1, (!spill).into());
        let request =
            Request::new(Unit::Ugm, descriptor, spill.into()).within(MemoryRegion::Private);
        let request = Request { offset: offset.unwrap_or(0), ..request };
        self.push(&MInst::new(MOp::Send(request), self.masked(), dst, [addresses, data]));
    }

    fn end_thread(&mut self) {
        let description = self.target.description();
        let writes_past_l1_unanswered = |inst: &MInst| {
            let MOp::Send(request) = inst.op else { return false };
            let is_uncached =
                matches!(request.descriptor.message, Message::Lsc(lsc) if lsc.cache.bypasses_l1());
            is_uncached && inst.dst.base == Base::None
        };
        // Wa_22013689345
        if description.fences_before_end && self.body.insts.iter().any(writes_past_l1_unanswered) {
            self.push(&fence(Unit::Ugm, Fence::BEFORE_END, dwords(LANE_OFFSETS)));
        }
        let whole = Exec::unmasked(description.lanes);
        self.push(&MInst::mov(whole, dwords(END_PAYLOAD), dwords(THREAD_HEADER)));
        let descriptor = Message::EndOfThread.with_lengths(1, 0);
        let request = Request::new(Unit::Gateway, descriptor, 0);
        self.push(&MInst::new(
            MOp::Send(request),
            Exec::SCALAR,
            Operand::NONE,
            [dwords(END_PAYLOAD)],
        ));
        if description.pads_end {
            self.append(Inst::unpredicated(Exec::masked(1), Operation::Nop));
        }
    }

    /// Appends an instruction that has no virtual operand left.
    fn push(&mut self, inst: &MInst) {
        let op = match inst.op {
            MOp::Alu(op) => Operation::Alu(alu(op, inst)),
            MOp::Copy => Operation::Alu(alu(AluOp::Mov, inst)),
            MOp::Indirect { table_dwords } => return self.indirect(inst, table_dwords),
            MOp::Send(request) => Operation::Send(self.send(request, inst)),
            MOp::Deleted => return,
        };
        let MInst { exec, predicate, flag, .. } = *inst;
        let footprint = self.append(Inst { exec, predicate, flag, swsb: Swsb::default(), op });
        if let MOp::Send(request) = &inst.op {
            footprint.traffic = Some(Traffic::of(request));
        }
    }

    fn append(&mut self, inst: Inst) -> &mut Footprint {
        self.out.insts.push(inst);
        self.out.footprints.push_mut(Footprint::of(&inst, self.target))
    }

    /// Points `a0` at the dwords to read, and reads them.
    fn indirect(&mut self, inst: &MInst, table_dwords: u8) {
        let ([table, index, _], grf_bytes) = (inst.srcs, self.target.grf_bytes());
        let word = |value| Operand::immediate(value).view(DataType::Uw);
        let start =
            grf(table).map_or(0, |grf| u32::from(grf.0)) * grf_bytes + u32::from(table.byte);
        self.push(&MInst::alu(AluOp::Mad, inst.exec, inst.dst, [word(start), index, word(4)]));

        // Inactive lanes need valid addresses too, so whatever they hold is made into one.
        let addresses = Operand { ty: DataType::Uw, stride: 1, ..Operand::fixed(Reg::Address) };
        let sources = [inst.dst.view(DataType::Uw), word(u32::from(Grf::COUNT) * grf_bytes - 4)];
        self.push(&MInst::alu(AluOp::And, Exec::unmasked(inst.exec.size), addresses, sources));
        let place = if index.is_uniform() {
            Place::Indirect { word: 0, offset: 0 }
        } else {
            self.scratch_is_set = false;
            Place::IndirectRows { word: 0, offset: 0 }
        };
        let source = Src::Reg {
            place,
            region: Region::SCALAR,
            ty: DataType::Ud,
            modifier: Default::default(),
        };
        let read = Alu { srcs: [source, Src::None, Src::None], ..alu(AluOp::Mov, inst) };
        let end = start + 4 * u32::from(table_dwords);
        self.append(Inst::unpredicated(inst.exec, Operation::Alu(read)))
            .add_table((start / grf_bytes) as u8..end.div_ceil(grf_bytes) as u8);
    }

    fn send(&mut self, request: Request, inst: &MInst) -> Send {
        let [src0, src1, handle] = inst.srcs;
        let message = request.descriptor.message;
        let surface = Operand::fixed(Reg::Address).offset(4 * u32::from(SURFACE_DWORD));
        let is_bindless = handle.base != Base::None;
        let is_scratch =
            matches!(message, Message::Lsc(lsc) if lsc.address == AddressType::SurfaceState);
        if is_bindless {
            self.push(&MInst::mov(Exec::SCALAR, surface, handle));
            self.scratch_is_set = false;
        } else if is_scratch && !std::mem::replace(&mut self.scratch_is_set, true) {
            let header = Operand::grf(THREAD_HEADER).offset(4 * SCRATCH_DWORD);
            self.push(&MInst::alu(
                AluOp::And,
                Exec::SCALAR,
                surface,
                [header, Operand::immediate(SCRATCH_BITS)],
            ));
            self.push(&MInst::alu(
                AluOp::Shr,
                Exec::SCALAR,
                surface,
                [surface, Operand::immediate(4)],
            ));
        }
        Send {
            unit: request.unit,
            dst: grf(inst.dst),
            src0: grf(src0).unwrap_or(THREAD_HEADER),
            src1: grf(src1),
            src1_length: request.src1_length,
            descriptor: Descriptor::Immediate(request.descriptor.encode()),
            extended: match (is_bindless || is_scratch, request.offset) {
                (true, 0) => {
                    ExtendedDescriptor::Register { dword: SURFACE_DWORD, surface_offset: true }
                }
                (true, offset) => {
                    ExtendedDescriptor::RegisterWithOffset { dword: SURFACE_DWORD, offset }
                }
                (false, offset) => ExtendedDescriptor::flat_offset(offset),
            },
            end_of_thread: message == Message::EndOfThread,
            // Fused threads may hold different handles.
            serialize: is_bindless && self.target.description().has_fused_threads,
        }
    }
}

fn grf(operand: Operand) -> Option<Grf> {
    match operand.base {
        Base::Fixed(Reg::Grf(grf)) => Some(grf),
        _ => None,
    }
}

fn place(operand: Operand) -> Place {
    let reg = if let Base::Fixed(reg) = operand.base { reg } else { Reg::Null };
    Place::Direct { reg, byte: operand.byte as u8 }
}

fn alu(op: AluOp, inst: &MInst) -> Alu {
    let source = |operand: Operand| match operand.base {
        Base::None => Src::None,
        Base::Immediate(bits) => Src::Imm { bits: bits.into(), ty: operand.ty },
        _ => {
            let region = Region::strided(operand.stride);
            Src::Reg { place: place(operand), region, ty: operand.ty, modifier: operand.modifier }
        }
    };
    // A destination narrower than the source has the source's pitch, even for one element.
    let stride = inst.dst.stride.max(inst.srcs[0].ty.bytes() / inst.dst.ty.bytes()).max(1);
    Alu {
        op,
        dst: Dst { place: place(inst.dst), stride, ty: inst.dst.ty },
        srcs: inst.srcs.map(source),
        condition: inst.condition,
        saturate: inst.saturate,
        writes_accumulator: inst.writes_accumulator,
    }
}
