//! What the fields of an instruction can hold.

use super::{Verdict, forbid, require};
use crate::encode::{implies_surface_offset, src2_stride, ternary_strides};
use crate::fields::{layout, operand, ternary};
use crate::opcode::BFN_CONDITIONS;
use crate::swsb::{self, Carrier};
use crate::{
    Alu, AluOp, BranchOp, DataType, Encoding, Exec, ExtendedDescriptor, Inst, Operation, Place,
    PredicateControl, Reg, Region, Send, Src, SyncFunction, Target,
};

/// Zero, or a power of two up to `limit`.
fn is_stride(stride: u8, limit: u8) -> bool {
    stride.count_ones() <= 1 && stride <= limit
}

pub(super) fn check(target: Target, inst: &Inst) -> Verdict {
    let Exec { size, first_lane, .. } = inst.exec;
    require(size > 0 && is_stride(size, 32), "the execution size must be 1, 2, 4, 8, 16 or 32")?;
    require(
        first_lane < 32 && first_lane.is_multiple_of(layout(target).lane_step),
        "the first lane cannot be encoded",
    )?;
    require(inst.flag.0 < target.description().flag_halves, "the target has no such flag")?;
    let predicate = inst.predicate.map(|predicate| predicate.control);
    require(
        predicate.is_none_or(|p| PredicateControl::from_code(target, p.code()) == Some(p)),
        "the target has no such predicate",
    )?;
    require(
        swsb::encode(target, Carrier::of(target, inst), inst.swsb).is_some(),
        "the instruction cannot carry this annotation",
    )?;
    match &inst.op {
        Operation::Alu(alu) => check_alu(target, size, alu),
        Operation::Send(send) => check_send(target, send),
        Operation::Branch(branch) => match branch.op {
            BranchOp::Jmpi => {
                require(inst.exec == Exec::SCALAR, "`jmpi` must be `(W)`, with one lane")
            }
            BranchOp::Else | BranchOp::EndIf => {
                forbid(predicate.is_some(), "`else` and `endif` take no predicate")
            }
            _ => Ok(()),
        },
        Operation::Sync { function: SyncFunction::Nop, mask: Some(_) } => {
            forbid(true, "`sync.nop` takes no mask")
        }
        Operation::Sync { function: SyncFunction::Barrier, mask } => {
            require(mask.unwrap_or(0) == 0, "a workgroup has only barrier 0")
        }
        Operation::Sync { .. } | Operation::Nop => {
            forbid(predicate.is_some(), "`nop`, and any `sync` but `sync.bar`, take no predicate")
        }
    }
}

fn check_alu(target: Target, size: u8, alu: &Alu) -> Verdict {
    let count = alu.op.source_count();
    require(
        alu.srcs.iter().enumerate().all(|(index, src)| (*src == Src::None) == (index >= count)),
        "the operation takes a different number of sources",
    )?;
    let has_macl = target.description().has_macl;
    forbid(alu.op == AluOp::Macl && !has_macl, "the target has no `macl`")?;
    forbid(alu.writes_accumulator && has_macl, "the target has no `AccWrEn`")?;
    let takes_condition = match (alu.op, alu.srcs[0]) {
        (AluOp::Bfn(_), _) => BFN_CONDITIONS.contains(&alu.condition),
        (op, _) if !op.takes_condition() => false,
        (_, Src::Imm { ty, .. }) => ty.bytes() < 8,
        _ => true,
    };
    require(takes_condition || alu.condition.is_none(), "the condition cannot be encoded")?;

    require(
        alu.dst.stride > 0 && is_stride(alu.dst.stride, if count == 3 { 2 } else { 4 }),
        "dst's stride cannot be encoded",
    )?;
    forbid(matches!(alu.dst.place, Place::IndirectRows { .. }), "dst has only one address")?;
    check_place(target, alu.op, alu.dst.place, alu.dst.ty, count < 3)?;

    for (index, &src) in alu.sources().iter().enumerate() {
        match src {
            Src::None => {}
            Src::Imm { bits, ty } => {
                let bytes = ty.immediate_bytes();
                let has_field = match count {
                    3 => index != 1 && bytes == 2,
                    _ => index == count - 1 && bytes > 1 && (bytes < 8 || alu.op == AluOp::Mov),
                };
                require(has_field, "an immediate of this type cannot be this source")?;
                require(bytes == 8 || bits >> (8 * bytes) == 0, "the immediate exceeds its type")?;
            }
            Src::Reg { place, region, ty, .. } => {
                check_place(target, alu.op, place, ty, count < 3 && index == 0)?;
                let Region { vertical, width, horizontal } = region;
                let fits = is_stride(vertical, 32)
                    && (width > 0 && is_stride(width, 16))
                    && is_stride(horizontal, 4)
                    && (count < 3 || fits_three_sources(index, size, place, region));
                require(fits, "the region cannot be encoded")?;
            }
        }
    }
    require(
        count < 3 || alu.source_types().all(|ty| ty.is_float() == alu.dst.ty.is_float()),
        "three sources and dst must be all integers or all floats",
    )
}

fn fits_three_sources(index: usize, size: u8, place: Place, region: Region) -> bool {
    if index == 2 {
        return region.stride(size).is_some() && src2_stride(region) <= 4;
    }
    let (vertical, horizontal) = ternary_strides(region, place);
    let width = vertical.checked_div(horizontal).unwrap_or(vertical).max(1);
    let implied = Region { vertical, width, horizontal };
    ternary::VERTICAL_STRIDES.contains(&vertical)
        && (horizontal == 0 || vertical >= horizontal)
        && (0..size.into()).all(|lane| implied.element(lane) == region.element(lane))
}

fn check_place(target: Target, op: AluOp, place: Place, ty: DataType, can_be_odd: bool) -> Verdict {
    forbid(ty.is_vector(), "only an immediate can have a vector type")?;
    require(
        op.is_extended() == matches!(place, Place::Extended { .. }),
        "`madm`, `math.invm` and `math.rsqtm` take extended operands, and nothing else does",
    )?;
    let halved = layout(target).halves_offsets;
    let offset = match place {
        Place::Extended { mme, .. } => {
            return require(mme < Some(operand::NO_MME), "the target has no such register");
        }
        Place::Direct { reg, byte } => {
            require(
                matches!(reg, Reg::Grf(_)) || Reg::from_code(target, reg.code()) == Some(reg),
                "the target has no such register",
            )?;
            require(
                u32::from(byte) < target.grf_bytes() && byte.is_multiple_of(ty.bytes()),
                "an offset must be within its register, and aligned to its type",
            )?;
            let is_whole = matches!(
                (reg, target.description().encoding),
                (Reg::ChannelEnable | Reg::InstructionPointer, _)
                    | (Reg::MessageState, Encoding::XeHpg)
            );
            forbid(is_whole && byte != 0, "the register takes no offset")?;
            i16::from(byte)
        }
        Place::Indirect { word, offset } | Place::IndirectRows { word, offset } => {
            forbid(
                op.source_count() == 3 || matches!(op, AluOp::Math(_)),
                "`math` and three-source forms have no indirect operands",
            )?;
            require(
                word < 16 && (-512..512).contains(&(offset >> u8::from(halved))),
                "the indirect address cannot be encoded",
            )?;
            offset
        }
    };
    forbid(halved && !can_be_odd && offset % 2 != 0, "this operand's offset must be even")
}

fn check_send(target: Target, send: &Send) -> Verdict {
    forbid(
        send.serialize && !target.description().has_fused_threads,
        "the target has no `Serialize`",
    )?;
    let implied = implies_surface_offset(target, send.unit);
    let fits = match send.extended {
        ExtendedDescriptor::Immediate(bits) => bits.trailing_zeros() >= 11,
        ExtendedDescriptor::Register { dword, surface_offset } => {
            dword < 8 && (surface_offset || !implied && send.src1_length == 0)
        }
        ExtendedDescriptor::RegisterWithOffset { dword, offset } => {
            dword < 8 && implied && offset != 0 && (-1 << 16..1 << 16).contains(&offset)
        }
    };
    require(fits && send.src1_length < 32, "the extended descriptor cannot be encoded")
}
