//! The rules that hardware has and `iga64` does not enforce (isa.md section 4), and the limits of
//! the encoding. Scoreboard annotations concern several instructions; the simulator checks those.

mod encodable;
mod kernel;
mod regions;
mod scalar;
#[cfg(test)]
mod tests;
mod types;

use std::fmt;

pub use kernel::check_kernel;

use super::{
    AddressSize, AddressType, Descriptor, Grf, Inst, Lsc, LscOp, Message, MessageDescriptor,
    Operation, Payload, SamplerOp, Send, Shape, Target, Unit,
};

/// A rule that an instruction breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Violation(&'static str);

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

type Verdict = Result<(), Violation>;

fn require(holds: bool, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(Violation(rule)) }
}

fn forbid(broken: bool, rule: &'static str) -> Verdict {
    require(!broken, rule)
}

/// Finds the first rule that an instruction breaks.
pub fn check(target: Target, inst: &Inst) -> Result<(), Violation> {
    encodable::check(target, inst)?;
    require(
        inst.exec.first_lane.is_multiple_of(inst.exec.size),
        "the first lane must be a multiple of the execution size",
    )?;
    forbid(
        inst.uses_flag() && inst.flag.0 % 2 == 1 && inst.exec.first_lane + inst.exec.size > 16,
        "lanes above 15 need a flag that starts its 32-bit register",
    )?;
    match &inst.op {
        Operation::Alu(alu) => {
            types::check(target, inst, alu)?;
            scalar::check_alu(inst, alu)?;
            regions::check(target, inst.exec.size, alu)
        }
        Operation::Send(send) => check_send(target, inst, send),
        Operation::Branch(_) | Operation::Sync { .. } | Operation::Nop => Ok(()),
    }
}

/// A thread may be dispatched into the registers below this before the last message has left.
const FIRST_END_OF_THREAD_GRF: Grf = Grf(112);

fn check_send(target: Target, inst: &Inst, send: &Send) -> Verdict {
    if let Payload::Gathered { byte } = send.src0 {
        scalar::check_gather(target, send, byte)?;
    }
    forbid(
        send.end_of_thread
            && target.description().ends_in_last_grfs
            && send
                .src1
                .into_iter()
                .chain(send.src0.first())
                .any(|grf| grf < FIRST_END_OF_THREAD_GRF),
        "the message that ends a thread must be in r112 to r127",
    )?;
    let Descriptor::Immediate(bits) = send.descriptor else { return Ok(()) };
    if let Some((src0, src1)) = send.src0.first().zip(send.src1) {
        let span = |grf: Grf, length: u8| (u32::from(grf.0), u32::from(grf.0) + u32::from(length));
        let first = span(src0, MessageDescriptor::lengths(bits).0);
        let second = span(src1, send.src1_length);
        forbid(
            first.0.max(second.0) < first.1.min(second.1),
            "the two sources of a send must not overlap",
        )?;
    }
    match MessageDescriptor::decode(send.unit, bits).map(|descriptor| descriptor.message) {
        Some(Message::Lsc(lsc)) => check_lsc(target, inst, send.unit, lsc),
        Some(Message::TraceRay { .. } | Message::Spawn { .. }) => {
            require(inst.exec.size <= 16, "a ray-tracing message has at most 16 lanes")
        }
        Some(Message::Sample { op: SamplerOp::Ld | SamplerOp::LdLz, header, .. }) => require(
            header || !target.description().fetches_need_header,
            "`ld` and `ld_lz` need a header",
        ),
        _ => Ok(()),
    }
}

fn check_lsc(target: Target, inst: &Inst, unit: Unit, lsc: Lsc) -> Verdict {
    require(
        inst.exec.size <= 2 * target.description().lanes,
        "a memory message is at most twice the native width",
    )?;
    forbid(
        unit == Unit::Slm
            && (lsc.address, lsc.address_size) != (AddressType::Flat, AddressSize::A32),
        "shared local memory takes flat 32-bit addresses",
    )?;
    let (LscOp::Load(shape) | LscOp::Store(shape)) = lsc.op else { return Ok(()) };
    match shape {
        Shape::Transposed(_) => {
            require(inst.exec.size == 1, "a transposed message must have one lane")
        }
        Shape::Vector(length) if lsc.address == AddressType::SurfaceState => require(
            length * (lsc.data.register_bytes() / 4) <= target.description().scratch_dwords,
            "a lane moves too many dwords to or from scratch (Wa_18015444900)",
        ),
        _ => Ok(()),
    }
}
