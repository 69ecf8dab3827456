//! Turns machine IR into instructions on physical registers, with regalloc2's moves and spills.

mod gather;
mod wide;

use std::ops::Range;

use cranelift_codegen::entity::{PrimaryMap, SecondaryMap};

use self::gather::PayloadCopies;
use super::builder::fence;
use super::config::{KernelConfig, Row, THREAD_HEADER};
use super::def_use::{DefUse, MemoryEffect};
use super::mir::{Base, Body, Cond, MBlock, MInst, MOp, Operand, Request, Terminator, VFlag};
use super::regalloc::{Assignment, Home, Step};
use super::select::{access, immediate_offset, number_lanes};
use super::{float_mode, scratch_size};
use crate::debug::{Role, Tag};
use crate::ir::FloatMode;
use crate::isa::{
    AddressType, Alu, AluOp, DataSize, DataType, Descriptor, Dst, Exec, ExtendedDescriptor, Fence,
    Flag, Grf, Inst, LscOp, Message, Operation, Payload, Place, Reg, Region, Send, Shape, Src,
    Swsb, SyncFunction, Unit,
};
use crate::{MemoryRegion, Result};

pub(crate) use wide::with_staging;

/// The dword of `a0` through which messages get their surface.
const SURFACE_DWORD: u8 = 2;
/// The dword of r0 with the scratch surface, and its bits there.
const SCRATCH_DWORD: u32 = 5;
const SCRATCH_BITS: u32 = 0xFFFF_FC00;

/// A kernel's instructions without its branches.
#[derive(Default)]
pub(crate) struct BlockCode {
    pub(super) insts: Vec<Inst>,
    pub(super) def_uses: Vec<DefUse>,
    /// Indices into `insts` and `def_uses`, in the order that they run in. The ranges below index this too.
    pub(super) order: Vec<u32>,
    pub(super) ranges: PrimaryMap<MBlock, Range<u32>>,
    /// For each block that ends in a branch.
    pub(super) conditions: SecondaryMap<MBlock, Option<Cond<Flag>>>,
    /// What runs when all lanes are finished.
    pub(super) epilogue: Range<u32>,
    /// For each thread: 0, or a size that the driver can set.
    pub(super) scratch_bytes: u32,
    pub(super) spills: u32,
    pub(super) fills: u32,
}

impl BlockCode {
    /// The instructions after the last finished block.
    fn rest(&self) -> Range<u32> {
        self.ranges.last().map_or(0, |(_, range)| range.end)..self.insts.len() as u32
    }

    /// The instructions of a block, in the order that they run in.
    pub(super) fn in_order(&self, range: &Range<u32>) -> impl Iterator<Item = (&Inst, &DefUse)> {
        let indices = self.order[range.start as usize..range.end as usize].iter();
        indices.map(|&index| (&self.insts[index as usize], &self.def_uses[index as usize]))
    }
}

pub(crate) fn run(assignment: &Assignment, out: &mut BlockCode) -> Result<()> {
    let Assignment { body, config, flags, .. } = *assignment;
    let spill_bytes = u64::from(assignment.spill_slots()) * u64::from(config.row_bytes());
    out.scratch_bytes = scratch_size(u64::from(body.private_bytes) + spill_bytes)?;
    out.insts.clear();
    out.def_uses.clear();
    out.ranges.clear();
    out.conditions.clear();
    (out.spills, out.fills) = (0, 0);

    let copies = config.description().has_gather_sends.then(|| PayloadCopies::new(body, config));
    let mut emitter = Emitter {
        body,
        config,
        flags,
        out,
        copies,
        scratch_is_set: false,
        mode: FloatMode::default(),
        tag: Tag::default(),
    };
    if spill_bytes > 0 {
        emitter.prepare_spills();
    }
    assignment.walk(|block, step| emitter.step(block, step));
    emitter.end_thread();
    out.epilogue = out.rest();
    out.order.clear();
    out.order.extend(0..out.epilogue.end);
    Ok(())
}

struct Emitter<'a> {
    body: &'a Body,
    config: KernelConfig,
    flags: &'a SecondaryMap<VFlag, Flag>,
    out: &'a mut BlockCode,
    /// Where the target has gather sends.
    copies: Option<PayloadCopies>,
    /// Whether `a0` holds the scratch surface.
    scratch_is_set: bool,
    /// What `cr0` says. Between blocks it is the default.
    mode: FloatMode,
    /// Where the next instruction comes from.
    tag: Tag,
}

fn dwords(grf: Grf) -> Operand {
    Operand::grf(grf).with_stride(1)
}

impl Emitter<'_> {
    #[inline]
    fn step(&mut self, block: MBlock, step: Step) {
        self.tag = self.tag.followed_by(None);
        match step {
            Step::Inst { original, placed } => {
                self.tag = self.tag.followed_by(original.tag.site().map(|_| original.tag));
                if placed.mode != self.mode && placed.has_floats() {
                    self.switch_to(placed.mode);
                }
                let index = self.out.insts.len();
                self.push(placed);
                if let Some(copies) = &mut self.copies {
                    copies.note(self.body, original, index..self.out.insts.len(), &self.out.insts);
                }
            }
            Step::ScalarMove { to, from, .. } => self.push(&MInst::mov(Exec::SCALAR, to, from)),
            Step::Move { to, from } => match (to, from) {
                (Home::Register(to), Home::Register(from)) => {
                    let [to, from] = [to, from].map(|row| dwords(self.config.first_grf(row)));
                    self.push(&MInst::mov(self.config.masked(), to, from));
                }
                (Home::Spilled(slot), Home::Register(row)) => self.spill_or_fill(true, row, slot),
                (Home::Register(row), Home::Spilled(slot)) => self.spill_or_fill(false, row, slot),
                (Home::Spilled(_), Home::Spilled(_)) => {
                    unreachable!("regalloc2 goes through a register")
                }
            },
            Step::End => {
                self.switch_to(FloatMode::default());
                if let Some(copies) = &mut self.copies {
                    copies.replace_by_gathers(self.out);
                }
                self.out.ranges.push(self.out.rest());
                (self.scratch_is_set, self.tag) = (false, Tag::default());
                if let Terminator::Branch { cond: Cond { flag, invert, uniform }, .. } =
                    self.body.blocks[block].terminator
                {
                    self.out.conditions[block] =
                        Some(Cond { flag: self.flags[flag], invert, uniform });
                }
            }
        }
    }

    /// The scheduler moves nothing past a write to `cr0`.
    fn switch_to(&mut self, mode: FloatMode) {
        let from = std::mem::replace(&mut self.mode, mode);
        float_mode::switch(from, mode).for_each(|inst| self.push(&inst));
    }

    fn prepare_spills(&mut self) {
        let numbers = dwords(self.config.temporary());
        number_lanes(self.config, numbers).for_each(|inst| self.push(&inst));
        let sources = [Operand { ty: DataType::Uw, ..numbers }, Operand::immediate(2)];
        self.push(&MInst::alu(
            AluOp::Shl,
            self.config.masked(),
            dwords(self.config.lane_offsets()),
            sources,
        ));
    }

    /// Both are masked, since parked lanes may have other values in the register and in the slot.
    fn spill_or_fill(&mut self, spill: bool, row: Row, slot: u32) {
        self.tag = self.tag.with_role(Role::Spill);
        let grf = self.config.first_grf(row);
        let start = self.body.private_bytes + slot * self.config.row_bytes();
        let offset = immediate_offset(self.config.target, MemoryRegion::Private, start.into());
        let mut addresses = dwords(self.config.lane_offsets()).view(DataType::D);
        if offset.is_none() {
            let start = Operand::immediate(start).view(DataType::D);
            let sources = [addresses, start.as_word().unwrap_or(start)];
            addresses = dwords(self.config.temporary()).view(DataType::D);
            self.push(&MInst::alu(AluOp::Add, self.config.masked(), addresses, sources));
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
        self.push(&MInst::new(MOp::Send(request), self.config.masked(), dst, [addresses, data]));
    }

    fn end_thread(&mut self) {
        let description = self.config.description();
        let writes_past_l1_unanswered = |inst: &MInst| {
            let MOp::Send(request) = inst.op else { return false };
            let is_uncached =
                matches!(request.descriptor.message, Message::Lsc(lsc) if lsc.cache.bypasses_l1());
            is_uncached && inst.dst.base == Base::None
        };
        // Wa_22013689345
        if description.fences_before_end && self.body.insts.iter().any(writes_past_l1_unanswered) {
            self.push(&fence(Unit::Ugm, Fence::BEFORE_END, dwords(self.config.lane_offsets())));
        }
        let whole = self.config.unmasked();
        self.push(&MInst::mov(whole, dwords(self.config.temporary()), dwords(THREAD_HEADER)));
        let descriptor = Message::EndOfThread.with_lengths(1, 0);
        let request = Request::new(Unit::Gateway, descriptor, 0);
        self.push(&MInst::new(
            MOp::Send(request),
            Exec::SCALAR,
            Operand::NONE,
            [dwords(self.config.temporary())],
        ));
        if description.pads_end {
            self.append(Inst::unpredicated(Exec::masked(1), Operation::Nop));
        }
    }

    /// Appends an instruction that has no virtual operand left.
    #[inline]
    fn push(&mut self, inst: &MInst) {
        if self.config.is_double_width() { self.push_wide(*inst) } else { self.push_legal(inst) }
    }

    /// Appends an instruction that the hardware takes whole, with its lengths in GRFs.
    fn push_legal(&mut self, inst: &MInst) {
        if let MOp::Send(request) = &inst.op
            && matches!((request.unit, request.descriptor.message), (Unit::Slm, Message::Fence(_)))
            && self.config.description().waits_before_slm_fence
        {
            self.sync(SyncFunction::AllWrite);
        }
        let op = match inst.op {
            MOp::Alu(op) => Operation::Alu(alu(op, inst, self.flags)),
            MOp::Copy => Operation::Alu(alu(AluOp::Mov, inst, self.flags)),
            MOp::Indirect { table_dwords } => return self.indirect(inst, table_dwords),
            MOp::Send(request) => Operation::Send(self.send(request, inst)),
            MOp::Deleted => return,
        };
        let MInst { exec, predicate, .. } = *inst;
        let flag = inst
            .reads_flag
            .expand()
            .or(inst.sets_flag.expand())
            .map_or(Flag(0), |it| self.flags[it]);
        let def_use = self.append(Inst { exec, predicate, flag, swsb: Swsb::default(), op });
        if let MOp::Send(request) = &inst.op {
            def_use.memory = Some(MemoryEffect::of(request));
            if request.descriptor.message == Message::Barrier {
                self.sync(SyncFunction::Barrier);
            }
        }
    }

    fn sync(&mut self, function: SyncFunction) {
        let sync = Inst::unpredicated(Exec::SCALAR, Operation::Sync { function, mask: None });
        self.append(sync).is_pinned = true;
    }

    #[inline]
    fn append(&mut self, inst: Inst) -> &mut DefUse {
        let inst = self.out.insts.push_mut(inst);
        self.out.def_uses.push_mut(DefUse { tag: self.tag, ..DefUse::of(inst, self.config.target) })
    }

    /// Points `a0` at the dwords to read, and reads them.
    fn indirect(&mut self, inst: &MInst, table_dwords: u8) {
        let ([table, index, _], grf_bytes) = (inst.srcs, self.config.target.grf_bytes());
        let word = |value| Operand::immediate(value).view(DataType::Uw);
        let start =
            grf(table).map_or(0, |grf| u32::from(grf.0)) * grf_bytes + u32::from(table.byte);
        self.push(&MInst::alu(AluOp::Mad, inst.exec, inst.dst, [word(start), index, word(4)]));

        // Inactive lanes need valid addresses too, so whatever they hold is made into one.
        let addresses = Operand { ty: DataType::Uw, stride: 1, ..Operand::fixed(Reg::Address) };
        let end = start + 4 * u32::from(table_dwords);
        let mask = address_mask(start..end, u32::from(self.config.registers.grfs) * grf_bytes);
        let sources = [inst.dst.view(DataType::Uw), word(mask)];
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
        let read =
            Alu { srcs: [source, Src::None, Src::None], ..alu(AluOp::Mov, inst, self.flags) };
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
            src0: Payload::At(grf(src0).unwrap_or(THREAD_HEADER)),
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
            serialize: is_bindless && self.config.description().has_fused_threads,
        }
    }
}

/// A mask that keeps the address of each dword of a table, and keeps any other address within a
/// register file of this many bytes. That size is a power of two, or the sum of two.
fn address_mask(table: Range<u32>, file_bytes: u32) -> u32 {
    let lower_part = 1 << file_bytes.ilog2();
    // A table is one vector, or else the preloaded globals, which lie near the start of the file.
    debug_assert!(table.end <= lower_part || table.start >= lower_part);
    (if table.end <= lower_part { lower_part } else { file_bytes }) - 4
}

fn grf(operand: Operand) -> Option<Grf> {
    match operand.base {
        Base::Fixed(Reg::Grf(grf)) => Some(grf),
        _ => None,
    }
}

#[inline]
fn alu(op: AluOp, inst: &MInst, flags: &SecondaryMap<VFlag, Flag>) -> Alu {
    let place = |operand: Operand| match operand.base {
        Base::Fixed(reg) => Place::Direct { reg, byte: operand.byte as u8 },
        Base::Flag(flag) => {
            Place::Direct { reg: Reg::Flag(flags[flag].0 / 2), byte: flags[flag].0 % 2 * 2 }
        }
        _ => Place::Direct { reg: Reg::Null, byte: 0 },
    };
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
        srcs: [source(inst.srcs[0]), source(inst.srcs[1]), source(inst.srcs[2])],
        condition: inst.condition,
        saturate: inst.saturate,
        writes_accumulator: inst.writes_accumulator,
    }
}
