//! Finds a message's operands among the thread's registers.

use xelift_isa::{Grf, Lsc, LscOp, Message, Payload, Shape, Target, Unit};

use crate::eu::{SendStep, Thread};

/// The first dword of src0, src1 and the response, each with its length in dwords. A null register
/// has none.
pub(super) fn locate(target: Target, thread: &mut Thread, step: &SendStep) -> [(usize, usize); 3] {
    let (SendStep { send, descriptor, .. }, registers) = (step, &mut thread.registers);
    let grf_dwords = registers.grf_dwords;
    let at = |grf: Option<Grf>, length: u8| {
        grf.map_or((0, 0), |it| (registers.start(it), usize::from(length) * grf_dwords))
    };
    let response = at(send.dst, descriptor.response_length);
    let grfs = match (send.src0, send.src1) {
        (Payload::Gathered { byte }, _) => registers.listed(byte, descriptor.src0_length),
        (Payload::At(src0), Some(src1)) if may_split_addresses(target, step) => {
            let span = |first: Grf, length| (0..length).map(move |index| Grf(first.0 + index));
            let all = span(src0, descriptor.src0_length).chain(span(src1, send.src1_length));
            all.take(Payload::MOST_GRFS.into()).collect()
        }
        (Payload::At(src0), src1) => {
            return [at(Some(src0), descriptor.src0_length), at(src1, send.src1_length), response];
        }
    };
    let (start, whole) = (registers.gather(&grfs), grfs.len() * grf_dwords);
    let first = leading_dwords(step, whole, grf_dwords).min(whole);
    [(start, first), (start + first, whole - first), response]
}

/// In place of a gather, Mesa sends the addresses of a load partly in src1.
fn may_split_addresses(target: Target, step: &SendStep) -> bool {
    target.description().has_gather_sends
        && matches!(step.descriptor.message, Message::Lsc(Lsc { op: LscOp::Load(_), .. }))
}

/// How much of a gathered payload stands for src0. No field says so, so the message must imply it.
fn leading_dwords(step: &SendStep, whole: usize, grf_dwords: usize) -> usize {
    let component = |bytes: u8| {
        (usize::from(step.exec.size) * usize::from(bytes) / 4).next_multiple_of(grf_dwords)
    };
    match (step.descriptor.message, step.send.unit) {
        // The number of coordinates varies, but that of the data is in the descriptor.
        (Message::Lsc(lsc), Unit::Tgm) => {
            let data = match lsc.op {
                LscOp::Store(Shape::Channels(channels)) => channels.0.count_ones() as usize,
                LscOp::Atomic(op) => op.operands().into(),
                _ => 0,
            };
            whole.saturating_sub(data * component(lsc.data.register_bytes()))
        }
        (Message::Lsc(lsc), _) => component(lsc.address_size.bytes()),
        (Message::TraceRay { .. }, _) => grf_dwords,
        (Message::Spawn { .. }, _) => 2 * grf_dwords,
        _ => whole,
    }
}
