//! The rules that only one of Mesa and IGC keeps, and those about neighbouring instructions
//! (rules.md). xelift's kernels keep them all. The simulator cannot demand them, since it runs the
//! code of both compilers.

use super::types::{has_modifier, mixes_floats};
use super::{Verdict, Violation, check, forbid, regions, require};
use crate::{
    AddressType, Alu, AluOp, Branch, BranchOp, DataSize, DataType, Descriptor, Distance,
    ExtendedDescriptor, FenceScope, Flush, Grf, Inst, Message, MessageDescriptor, Multipliers,
    Operation, Place, Reg, Region, Send, Src, SyncFunction, Target, Unit, WaitPipe,
};

/// Finds the first instruction of a kernel that breaks any rule, and gives its index.
pub fn check_kernel(target: Target, insts: &[Inst]) -> Result<(), (usize, Violation)> {
    let mut multipliers = Multipliers::default();
    let first_address_write = insts.iter().position(|inst| inst.writes(Reg::Address));
    let mut check_at = |index: usize, inst: &Inst| {
        check(target, inst)?;
        let (before, after) = (&insts[..index], &insts[index + 1..]);
        match &inst.op {
            Operation::Alu(alu) => check_alu(inst, alu)?,
            Operation::Send(send) if send.end_of_thread => {
                check_end(target, inst, send, before, after)?
            }
            Operation::Send(send) => check_send(target, send, before)?,
            Operation::Sync { .. } => {
                forbid(inst.predicate.is_some(), "`iga64` gives `sync.bar` no predicate")?
            }
            _ => {}
        }
        forbid(
            target.description().separates_neighbours && multipliers.clash(inst, target).is_some(),
            "neighbouring multiplications must not read one GRF in two layouts (Wa_18035690555)",
        )?;
        forbid(
            Some(index) == first_address_write && !drains(inst),
            "the first write of `a0` must wait for the float pipe",
        )?;
        check_neighbours(target, before.last(), inst)
    };
    insts
        .iter()
        .enumerate()
        .try_for_each(|(index, inst)| check_at(index, inst).map_err(|it| (index, it)))
}

fn drains(inst: &Inst) -> bool {
    inst.swsb.distance == Some(Distance { pipe: WaitPipe::All, count: 1 })
}

fn source_places(inst: &Inst) -> impl Iterator<Item = Place> {
    let sources = if let Operation::Alu(alu) = &inst.op { alu.sources() } else { &[] };
    sources
        .iter()
        .filter_map(|src| if let Src::Reg { place, .. } = src { Some(*place) } else { None })
}

fn reads_indirectly(inst: &Inst) -> bool {
    source_places(inst)
        .any(|place| matches!(place, Place::Indirect { .. } | Place::IndirectRows { .. }))
}

/// Whether it names a register whose accesses the hardware does not order.
fn names_state(inst: &Inst) -> bool {
    let reads = |register| {
        source_places(inst)
            .any(|place| matches!(place, Place::Direct { reg, .. } if reg == register))
    };
    let registers = [Reg::Control, Reg::State, Reg::Timestamp, Reg::ChannelEnable];
    registers.into_iter().any(|register| inst.writes(register) || reads(register))
}

fn check_neighbours(target: Target, previous: Option<&Inst>, inst: &Inst) -> Verdict {
    let description = target.description();
    forbid(
        (names_state(inst) || previous.is_some_and(names_state)) && !drains(inst),
        "an instruction that names `cr0`, `sr0`, `ce0` or `tm0`, and the next, need `A@1`",
    )?;
    if description.drains_around_indirects {
        forbid(
            reads_indirectly(inst) && inst.predicate.is_some(),
            "an indirect read takes no predicate (Wa_16012061344)",
        )?;
        forbid(
            (inst.writes(Reg::Address) || previous.is_some_and(reads_indirectly)) && !drains(inst),
            "a write of `a0`, and what follows an indirect read, need `A@1` (Wa_16012292205)",
        )?;
    }
    forbid(
        description.has_fused_threads && previous.is_none() && !inst.exec.no_mask,
        "the first instruction must be `(W)` (Wa_14015360517)",
    )?;
    forbid(
        description.separates_neighbours
            && matches!(inst.op, Operation::Branch(Branch { op: BranchOp::GotoBackward, .. }))
            && previous.is_some_and(|previous| matches!(previous.op, Operation::Branch(_))),
        "a backward branch must not follow another branch (HSD 22020521218)",
    )
}

fn check_alu(inst: &Inst, alu: &Alu) -> Verdict {
    regions::check_float_sources(inst.exec.size, alu)?;
    forbid(mixes_floats(alu) && alu.op != AluOp::Mov, "only `mov` may mix `f` and `hf`")?;
    forbid(
        matches!(alu.op, AluOp::Math(_))
            && inst.exec.size > 1
            && matches!(alu.srcs[0], Src::Reg { region: Region::SCALAR, ty: DataType::Hf, .. }),
        "`math` must not broadcast a scalar `hf` (Wa_22016140776)",
    )?;
    let factors = match alu.op {
        _ if alu.dst.ty.is_float() => &[],
        AluOp::Mul | AluOp::Mach | AluOp::Macl => alu.sources(),
        AluOp::Mad => &alu.srcs[1..],
        _ => &[],
    };
    forbid(factors.iter().any(has_modifier), "an integer factor takes no modifier")?;
    forbid(
        matches!(alu.op, AluOp::Mach | AluOp::Macl)
            && (alu.dst.stride != 1 || !matches!(alu.dst.place, Place::Direct { byte: 0, .. })),
        "with an implied accumulator, dst must be packed and start a GRF",
    )?;
    let is_architectural = |src: &Src| matches!(src, Src::Reg { place: Place::Direct { reg, .. }, .. } if !matches!(reg, Reg::Grf(_)));
    forbid(alu.srcs[1..].iter().any(is_architectural), "only src0 may be an architecture register")
}

/// Whether a `sync.allwr` for all tokens follows the last message.
fn has_all_responses(before: &[Inst]) -> bool {
    (before.iter().rev().map(|inst| inst.op))
        .take_while(|op| !matches!(op, Operation::Send(_) | Operation::Branch(_)))
        .any(|op| op == Operation::Sync { function: SyncFunction::AllWrite, mask: None })
}

fn check_send(target: Target, send: &Send, before: &[Inst]) -> Verdict {
    let description = target.description();
    let Descriptor::Immediate(bits) = send.descriptor else { return Ok(()) };
    let Some(descriptor) = MessageDescriptor::decode(send.unit, bits) else { return Ok(()) };
    forbid(
        description.has_fused_threads
            && matches!(send.unit, Unit::Sampler | Unit::Dc1)
            && !send.serialize,
        "fused threads may hold different handles, so the message needs `Serialize`",
    )?;
    match descriptor.message {
        Message::Lsc(lsc) => {
            forbid(
                lsc.address == AddressType::SurfaceState && lsc.data == DataSize::D64,
                "scratch takes no `d64` (Wa_15010203763)",
            )?;
            let offset = match send.extended {
                ExtendedDescriptor::Immediate(bits) => ExtendedDescriptor::decode_flat_offset(bits),
                ExtendedDescriptor::RegisterWithOffset { offset, .. } => offset,
                ExtendedDescriptor::Register { .. } => 0,
            };
            require(offset % 4 == 0, "an immediate offset must be a multiple of 4 (Wa_14020375314)")
        }
        Message::Fence(fence) => {
            forbid(
                description.waits_before_slm_fence
                    && send.unit == Unit::Slm
                    && !has_all_responses(before),
                "a fence of shared local memory must follow `sync.allwr null` (Wa_14014063774)",
            )?;
            forbid(fence.flush == Flush::Discard, "a fence must not discard (Wa_22017182272)")?;
            forbid(
                fence.flush == Flush::None
                    && !matches!(fence.scope, FenceScope::Group | FenceScope::Local),
                "a fence wider than local needs a flush (Wa_14012437816)",
            )
        }
        Message::Sample { header, .. } => {
            require(header || !description.has_preemption, "a sampler message needs a header")
        }
        _ => Ok(()),
    }
}

fn check_end(target: Target, inst: &Inst, send: &Send, before: &[Inst], after: &[Inst]) -> Verdict {
    let header = Place::Direct { reg: Reg::Grf(Grf(0)), byte: 0 };
    let payload = send.src0.first().map(Reg::Grf);
    let last_write = payload.and_then(|grf| before.iter().rfind(|inst| inst.writes(grf)));
    require(
        last_write.is_some_and(|copy| copy.exec.no_mask && source_places(copy).eq([header])),
        "the message that ends a thread must carry a copy of r0",
    )?;
    forbid(
        target.description().pads_end && (!drains(inst) || after.is_empty()),
        "the end of the thread needs `A@1`, and an instruction after it (Wa_14013672992, Wa_16013338947)",
    )
}
