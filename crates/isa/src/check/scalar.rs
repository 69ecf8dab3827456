//! What may name `s0` (xe3.md 3).

use super::{Verdict, forbid, require};
use crate::{
    Alu, AluOp, Descriptor, Inst, MessageDescriptor, Place, Reg, Region, Send, Src, Target,
};

/// The offset of an operand in `s0`, if it lies there.
fn offset(place: Place) -> Option<u8> {
    if let Place::Direct { reg: Reg::Scalar, byte } = place { Some(byte) } else { None }
}

fn fits(byte: u8, bytes: u32) -> Verdict {
    require(u32::from(byte) + bytes <= Reg::SCALAR_BYTES.into(), "an operand runs past `s0`")
}

pub(super) fn check_alu(inst: &Inst, alu: &Alu) -> Verdict {
    let is_move = alu.op == AluOp::Mov;
    for &src in alu.sources() {
        let Src::Reg { place, region, ty, .. } = src else { continue };
        let Some(byte) = offset(place) else { continue };
        require(
            is_move && region == Region::SCALAR && !inst.writes(Reg::Scalar),
            "only a `mov` to another register reads `s0`, and as a scalar",
        )?;
        fits(byte, ty.bytes().into())?;
    }
    let Some(byte) = offset(alu.dst.place) else { return Ok(()) };
    let (ty, lanes) = (alu.dst.ty, u32::from(inst.exec.size));
    require(
        is_move && alu.srcs[0].data_type() == Some(ty) && !ty.is_float() && ty.bytes() > 1,
        "only a `mov` within one integer type of 16 to 64 bits writes `s0`",
    )?;
    forbid(
        matches!(alu.srcs[0], Src::Imm { .. }) && (lanes > 1 || alu.condition.is_some()),
        "an immediate goes to `s0` in one lane, and with no condition",
    )?;
    fits(byte, ((lanes - 1) * u32::from(alu.dst.stride) + 1) * u32::from(ty.bytes()))
}

/// A send whose list of GRFs starts at this byte.
pub(super) fn check_gather(target: Target, send: &Send, byte: u8) -> Verdict {
    require(target.description().has_gather_sends, "the target has no gather sends")?;
    require(send.src1.is_none() && send.src1_length == 0, "a gather send has no src1")?;
    require(byte.is_multiple_of(2), "a gather's list starts at an even byte")?;
    match send.descriptor {
        Descriptor::Immediate(bits) => fits(byte, MessageDescriptor::lengths(bits).0.max(1).into()),
        Descriptor::Register => fits(byte, 1),
    }
}
