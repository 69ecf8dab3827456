//! Lowers `xe_printf` to stores into the launch's print buffer, which works on any device.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{AtomicRmwOp, Inst, InstBuilder, MemFlagsData, Type, Value};

use super::emit::Emitter;
use crate::abi::layout::print_buffer;
use crate::{Intrinsic, MemoryRegion, Stage};

/// What the read-only data holds for a print: a byte with the size of each scalar, a zero, and the
/// format with a zero after it.
pub(super) fn describe(format: &[u8], types: impl Iterator<Item = Type>) -> Vec<u8> {
    let sizes = types
        .flat_map(|ty| std::iter::repeat_n(ty.lane_type().bytes() as u8, ty.lane_count() as usize));
    let text = format.iter().copied().take_while(|&byte| byte != 0);
    sizes.chain([0]).chain(text).chain([0]).collect()
}

/// Replaces a call. `buffer` is the print buffer's address, which is 0 in a launch without one.
/// `description` is the offset in the globals of what [`describe`] gave.
pub(super) fn lower(e: &mut Emitter, call: Inst, stage: Stage, buffer: Value, description: Value) {
    let arguments = e.func.dfg.inst_args(call)[1..].to_vec();
    let rest = e.cut(call);
    let is_absent = e.ins().icmp_imm_u(IntCC::Equal, buffer, 0);
    e.leave_if(is_absent, rest, &[]);

    let id = if stage == Stage::Compute { Intrinsic::GlobalId } else { Intrinsic::LaunchId };
    let mut dwords = vec![description];
    dwords.extend([0, 1, 2].map(|axis| e.read(id, &[axis])));
    arguments.into_iter().for_each(|value| append_dwords(e, value, &mut dwords));
    // The reader tells a whole record by this, since a fault can stop a thread between its stores.
    dwords.push(description);

    let flags = MemoryRegion::Application.declare(&mut e.func.dfg, MemFlagsData::trusted());
    let size = e.ins().iconst(I64, 4 * dwords.len() as i64);
    let start = e.ins().atomic_rmw(I64, flags, AtomicRmwOp::Add, buffer, size);
    let header = e.memory(buffer, MemoryRegion::Application);
    let (end, room) = (e.ins().iadd(start, size), e.load(I64, header.at(print_buffer::ROOM)));
    let is_full = e.ins().icmp(IntCC::UnsignedGreaterThan, end, room);
    e.leave_if(is_full, rest, &[]);

    let address = e.ins().iadd(buffer, start);
    let record = e.memory(address, MemoryRegion::Application).at(print_buffer::RECORDS);
    for (offset, dword) in (0..).step_by(4).zip(dwords) {
        e.store(dword, record.at(offset));
    }
    e.jump(rest, &[]);
}

/// A narrow scalar takes a dword, and a wide one takes two, the low one first.
fn append_dwords(e: &mut Emitter, value: Value, dwords: &mut Vec<Value>) {
    let ty = e.func.dfg.value_type(value);
    for lane in 0..ty.lane_count() {
        let mut bits = if ty.is_vector() { e.ins().extractlane(value, lane as u8) } else { value };
        if ty.lane_type().is_float() {
            bits = e.ins().bitcast(ty.lane_type().as_int(), MemFlagsData::new(), bits);
        }
        match ty.lane_bits() {
            64 => {
                let shift = e.int(32);
                let high = e.ins().ushr(bits, shift);
                dwords.extend([bits, high].map(|half| e.ins().ireduce(I32, half)));
            }
            32 => dwords.push(bits),
            _ => dwords.push(e.ins().uextend(I32, bits)),
        }
    }
}
