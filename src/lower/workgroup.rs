//! Lowers a compute shader's IDs to arithmetic on its workgroup's ID and its local index.

use cranelift_codegen::ir::{InstBuilder, Value};

use super::emit::Emitter;
use crate::{Intrinsic, Workgroup};

/// An index is below 2¹⁰ and a divisor at most that. So a reciprocal with 20 bits, rounded up, is
/// exact, and its product with the index fits in a dword.
const RECIPROCAL_BITS: u32 = 2 * Workgroup::MAX_INVOCATIONS.ilog2();

fn times(e: &mut Emitter, value: Value, factor: u32) -> Value {
    let factor = e.int(factor);
    e.ins().imul(value, factor)
}

fn divide(e: &mut Emitter, index: Value, divisor: u32) -> Value {
    if divisor.is_power_of_two() {
        return e.shift_right(index, divisor.ilog2());
    }
    let scaled = times(e, index, (1_u32 << RECIPROCAL_BITS).div_ceil(divisor));
    e.shift_right(scaled, RECIPROCAL_BITS)
}

pub(super) fn local_id(e: &mut Emitter, workgroup: Workgroup, axis: u32) -> Value {
    let side = workgroup.size[axis as usize];
    if side == 1 {
        return e.int(0);
    }
    let stride: u32 = workgroup.size[..axis as usize].iter().product();
    let index = e.read(Intrinsic::LocalIndex, &[]);
    let rows = divide(e, index, stride);
    if stride * side == workgroup.invocations() {
        return rows;
    }
    if side.is_power_of_two() {
        return e.and(rows, side - 1);
    }
    let planes = divide(e, index, stride * side);
    let rows_in_planes = times(e, planes, side);
    e.ins().isub(rows, rows_in_planes)
}

pub(super) fn global_id(e: &mut Emitter, workgroup: Workgroup, axis: u32) -> Value {
    let group = e.read(Intrinsic::WorkgroupId, &[axis]);
    let first = times(e, group, workgroup.size[axis as usize]);
    let local = local_id(e, workgroup, axis);
    e.ins().iadd(first, local)
}
