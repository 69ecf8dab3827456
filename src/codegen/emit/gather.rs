//! Gather sends: a message names the GRFs in which its values already are, and their copies go.
//!
//! ```text
//! mov (16) r20 r7
//! mov (16) r21 r9                 (W) mov (1) s0.0:uq 0x0C_09_07_1F_1E
//! mov (16) r22 r12          =>    send.ugm (16) null r[s0.0]
//! send.ugm (16) null r30 r20:3
//! ```
//!
//! It runs on each block after allocation, so the allocators know nothing of it. A copy goes only if
//! its source is still intact at the send. Equal copies of one uniform value share a GRF.

use std::ops::Range;

use cranelift_codegen::entity::SecondaryMap;
use smallvec::SmallVec;

use super::BlockCode;
use crate::codegen::KernelConfig;
use crate::codegen::def_use::DefUse;
use crate::codegen::mir::{Body, Class, DST, Layout, MInst, MOp, VReg};
use crate::isa::{
    Alu, AluOp, DataType, Descriptor, Dst, Exec, Grf, Inst, MessageDescriptor, Modifier, Operation,
    Payload, Place, Reg, Region, Send, Src,
};

/// One `mov` of an immediate lists this many GRFs.
const GRFS_PER_MOVE: usize = size_of::<u64>();

type GrfList = SmallVec<[Grf; Payload::MOST_GRFS as usize]>;

/// Finds the moves that only serve one message.
pub(super) struct PayloadCopies {
    config: KernelConfig,
    /// For each tuple of vectors, a bit for each row that several instructions read.
    shared_rows: SecondaryMap<VReg, u32>,
    /// Those of the current block.
    copies: Vec<PayloadCopy>,
}

#[derive(Clone, Copy)]
struct PayloadCopy {
    /// In [`BlockCode::insts`].
    index: usize,
    to: Grf,
    from: Src,
}

impl PayloadCopy {
    /// The first GRF of its source, if that is laid out as a payload is.
    fn source_row(self) -> Option<Grf> {
        let Src::Reg {
            place: Place::Direct { reg: Reg::Grf(grf), byte: 0 },
            region,
            modifier: Modifier::None,
            ..
        } = self.from
        else {
            return None;
        };
        (region == Region::strided(1)).then_some(grf)
    }
}

/// The tuple of vectors that an operand names.
fn tuple_of(body: &Body, inst: &MInst, operand: usize) -> Option<VReg> {
    let is_tuple = |&vreg: &VReg| {
        matches!(body.vregs[vreg].class, Class::Tuple { layout: Layout::Vectors, .. })
    };
    inst.operands()[operand].vreg().filter(is_tuple)
}

fn rows_of(inst: &MInst, operand: usize, config: KernelConfig) -> u32 {
    inst.parts(operand, Layout::Vectors, config.row_bytes()).map(|row| 1 << row).sum()
}

impl PayloadCopies {
    pub(super) fn new(body: &Body, config: KernelConfig) -> Self {
        let (mut read, mut shared_rows) = (SecondaryMap::<VReg, u32>::new(), SecondaryMap::new());
        for inst in &body.insts {
            for operand in 0..DST {
                let Some(tuple) = tuple_of(body, inst, operand) else { continue };
                let rows = rows_of(inst, operand, config);
                shared_rows[tuple] |= read[tuple] & rows;
                read[tuple] |= rows;
            }
        }
        Self { config, shared_rows, copies: Vec::new() }
    }

    /// Notes an instruction of the body, which has become those at `emitted`.
    pub(super) fn note(
        &mut self,
        body: &Body,
        original: &MInst,
        emitted: Range<usize>,
        code: &[Inst],
    ) {
        let is_copy = matches!(original.op, MOp::Copy | MOp::Alu(AluOp::Mov))
            && original.exec == self.config.masked()
            && (original.predicate, original.condition, original.saturate) == (None, None, false)
            && [original.dst.ty, original.srcs[0].ty] == [DataType::Ud; 2];
        if is_copy
            && let Some(tuple) = tuple_of(body, original, DST)
            && self.shared_rows[tuple] & rows_of(original, DST, self.config) == 0
            && let [Inst { op: Operation::Alu(alu), .. }] = code[emitted.clone()]
            && let Place::Direct { reg: Reg::Grf(to), byte: 0 } = alu.dst.place
        {
            self.copies.push(PayloadCopy { index: emitted.start, to, from: alu.srcs[0] });
        }
    }

    /// Rewrites the block that has just been emitted.
    pub(super) fn replace_by_gathers(&mut self, code: &mut BlockCode) {
        let Some(first) = self.copies.first().map(|copy| copy.index) else { return };
        let mut copies = std::mem::take(&mut self.copies).into_iter().peekable();
        // The copies that nothing has read, and whose registers nothing has written since.
        let mut intact = Vec::<PayloadCopy>::new();
        let (mut dropped, mut gathers) = (Vec::new(), Vec::new());
        for index in first..code.insts.len() {
            if let Some((grfs, saved)) = self.plan(&code.insts[index], &intact) {
                dropped.extend(saved);
                gathers.push((index, grfs));
            }
            let DefUse { reads, writes, .. } = code.def_uses[index];
            intact.retain(|copy| {
                let own = &code.def_uses[copy.index];
                !(reads.intersects(own.writes)
                    || writes.intersects(own.writes)
                    || writes.intersects(own.reads))
            });
            // A copy in place has overwritten its own source.
            intact.extend(
                copies.next_if(|copy| copy.index == index).filter(|_| !writes.intersects(reads)),
            );
        }
        if gathers.is_empty() {
            return;
        }

        dropped.sort_unstable();
        let old = code.insts.split_off(first).into_iter().zip(code.def_uses.split_off(first));
        let mut gathers = gathers.into_iter().peekable();
        for (index, (inst, def_use)) in (first..).zip(old) {
            if let Some((_, grfs)) = gathers.next_if(|gather| gather.0 == index) {
                self.append_gather(code, inst, def_use, &grfs);
            } else if dropped.binary_search(&index).is_err() {
                code.insts.push(inst);
                code.def_uses.push(def_use);
            }
        }
    }

    /// The GRFs to gather and the copies to drop, if that makes a send take fewer instructions.
    fn plan(&self, inst: &Inst, intact: &[PayloadCopy]) -> Option<(GrfList, Vec<usize>)> {
        let Operation::Send(send) = &inst.op else { return None };
        let Descriptor::Immediate(bits) = send.descriptor else { return None };
        let span = |first: Option<Grf>, length| {
            first.into_iter().flat_map(move |it| (0..length).map(move |at| Grf(it.0 + at)))
        };
        let src0 = span(send.src0.first(), MessageDescriptor::lengths(bits).0);
        let original: GrfList = src0.chain(span(send.src1, send.src1_length)).collect();
        if inst.exec != self.config.masked() || original.len() > Payload::MOST_GRFS.into() {
            return None;
        }

        let row_grfs = 1 + u8::from(self.config.is_double_width());
        let (mut grfs, mut saved) = (original.clone(), Vec::new());
        let place = |copy: &PayloadCopy| original.iter().position(|&grf| grf == copy.to);
        let own = intact.iter().filter_map(|copy| Some((copy, place(copy)?)));
        for (copy, position) in own.clone() {
            let earlier =
                own.clone().find(|(other, _)| other.index < copy.index && other.from == copy.from);
            let Some(row) = copy.source_row().or(earlier.map(|(other, _)| other.to)) else {
                continue;
            };
            (0..row_grfs).for_each(|half| grfs[position + usize::from(half)] = Grf(row.0 + half));
            saved.push(copy.index);
        }
        (saved.len() > grfs.len().div_ceil(GRFS_PER_MOVE)).then_some((grfs, saved))
    }

    fn append_gather(&self, code: &mut BlockCode, inst: Inst, old: DefUse, grfs: &[Grf]) {
        let Operation::Send(send @ Send { descriptor: Descriptor::Immediate(bits), .. }) = inst.op
        else {
            unreachable!("only such a send has a plan")
        };
        let mut append = |inst: Inst| {
            code.insts.push(inst);
            code.def_uses.push(DefUse { tag: old.tag, ..DefUse::of(&inst, self.config.target) });
        };
        for (byte, listed) in (0..).step_by(GRFS_PER_MOVE).zip(grfs.chunks(GRFS_PER_MOVE)) {
            append(list_in_s0(byte, listed));
        }
        let descriptor = MessageDescriptor::with_src0_length(bits, grfs.len() as u8);
        let send = Send {
            src0: Payload::Gathered { byte: 0 },
            src1: None,
            src1_length: 0,
            descriptor: Descriptor::Immediate(descriptor),
            ..send
        };
        append(Inst { op: Operation::Send(send), ..inst });
        let def_use = code.def_uses.last_mut().expect("the send has just been added");
        def_use.memory = old.memory;
        grfs.iter().for_each(|grf| def_use.add_table(grf.0..grf.0 + 1));
    }
}

fn list_in_s0(byte: u8, grfs: &[Grf]) -> Inst {
    let (bits, ty) = (grfs.iter().rfold(0, |bits, grf| bits << 8 | u64::from(grf.0)), DataType::Uq);
    let alu = Alu {
        op: AluOp::Mov,
        dst: Dst { place: Place::Direct { reg: Reg::Scalar, byte }, stride: 1, ty },
        srcs: [Src::Imm { bits, ty }, Src::None, Src::None],
        condition: None,
        saturate: false,
        writes_accumulator: false,
    };
    Inst::unpredicated(Exec::SCALAR, Operation::Alu(alu))
}
