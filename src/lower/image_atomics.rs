//! The image atomics that `dc1` lacks (isa.md 8). One on 64 bits goes to the texel's address, which
//! its descriptor gives, and an addition of floats is a loop around a compare-exchange.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, I32, I64};
use cranelift_codegen::ir::{AtomicRmwOp, Function, Inst, InstBuilder, MemFlagsData, Value};

use super::emit::{Emitter, block_arguments, constant_argument};
use crate::abi::layout::descriptor;
use crate::ir::{Intrinsics, resolve};
use crate::{Error, ErrorKind, ImageAtomicOp, Intrinsic, MemoryRegion, Result, Target};

/// Lowers those of `calls` that the target has no message for, and says whether there were any.
pub(crate) fn lower(
    function: &mut Function,
    calls: &[(Inst, Intrinsic)],
    target: Target,
) -> Result<bool> {
    use Intrinsic::*;
    let is_lacking = |call: &(Inst, Intrinsic)| matches!(call.1, ImageAtomic64 | ImageAtomicFadd);
    if target.description().has_lsc_images || !calls.iter().any(is_lacking) {
        return Ok(false);
    }
    let orders_images = calls.iter().any(|&(_, it)| {
        matches!(it, ImageFence | WorkgroupImageFence | DeviceImageFence)
            || it.accesses_storage_image() && it != ImageAtomic64
    });
    let intrinsics = Intrinsics::of(&function.dfg);
    for &(call, intrinsic) in calls {
        if intrinsic == ImageAtomicFadd {
            add_floats(function, call);
        } else if intrinsic == ImageAtomic64 {
            let dfg = &function.dfg;
            let read = dfg.value_def(resolve(dfg, dfg.inst_args(call)[0])).inst();
            let read = read.filter(|&it| intrinsics.called_by(dfg, it) == Some(DescriptorImage));
            let read = read.ok_or_else(|| without_descriptor(target).at(function, call))?;
            update_at_address(function, call, read, orders_images);
        }
    }
    Ok(true)
}

fn without_descriptor(target: Target) -> Error {
    let message = format!("on {target}, a 64-bit atomic on an image needs the image's descriptor");
    Error::new(ErrorKind::Unsupported, message)
        .with_help("pass the result of `xe_descriptor_image` straight to the atomic")
}

fn arguments<const N: usize>(function: &Function, call: Inst) -> [Value; N] {
    function.dfg.inst_args(call).try_into().expect("the verifier has counted the arguments")
}

fn add_floats(function: &mut Function, call: Inst) {
    let [image, count, x, y, z, addend] = arguments(function, call);
    let e = &mut Emitter::before(function, call);
    let (rest, attempt) = (e.cut(call), e.block(&[I32]));
    // The first guess is what a texel outside the image reads as, so that the loop ends there too.
    let (zero, op) = (e.int(0), e.int(ImageAtomicOp::CompareExchange as u32));
    e.jump(attempt, &[zero]);
    e.goto_bottom(attempt);
    let expected = e.func.dfg.block_params(attempt)[0];
    let old = e.ins().bitcast(F32, MemFlagsData::new(), expected);
    let sum = e.ins().fadd(old, addend);
    let sum = e.ins().bitcast(I32, MemFlagsData::new(), sum);
    let exchange = e.call(Intrinsic::ImageAtomic, &[image, op, count, x, y, z, sum, expected]);
    let found = e.func.dfg.first_result(exchange);
    let is_done = e.ins().icmp(IntCC::Equal, found, expected);
    e.ins().brif(is_done, rest, &block_arguments(&[old]), attempt, &block_arguments(&[found]));
}

/// The atomic takes another port than image messages and image fences do. If the shader has any of
/// those, fences on both sides keep it in its place among them.
fn update_at_address(function: &mut Function, call: Inst, read: Inst, orders_images: bool) {
    let [image, _, _, x, y, z, operand, expected] = arguments(function, call);
    let [op, count] = [1, 2].map(|position| constant_argument(function, call, position) as usize);
    let (at, binding) = (&[x, y, z][..count.max(1)], arguments(function, read));
    let e = &mut Emitter::before(function, call);
    let rest = e.cut(call);

    let (zero, outside) = (e.int(0), e.ins().iconst(I64, 0));
    let size = e.call(Intrinsic::ImageSize, &[image, zero]);
    for (axis, &coordinate) in at.iter().enumerate() {
        let side = e.func.dfg.inst_results(size)[axis];
        let is_outside = e.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, coordinate, side);
        e.leave_if(is_outside, rest, &[outside]);
    }
    let address = texel_address(e, binding, at);
    if orders_images {
        e.call(Intrinsic::DeviceImageFence, &[]);
    }
    let flags = e.memory(address, MemoryRegion::Application).flags;
    let flags = e.func.dfg.mem_flags[flags];
    let old = match memory_op(ImageAtomicOp::ALL[op]) {
        Some(op) => e.ins().atomic_rmw(I64, flags, op, address, operand),
        None => e.ins().atomic_cas(flags, address, expected, operand),
    };
    if orders_images {
        e.ins().fence();
        e.call(Intrinsic::DeviceImageFence, &[]);
    }
    e.jump(rest, &[old]);
}

fn texel_address(e: &mut Emitter, [set, binding, index]: [Value; 3], at: &[Value]) -> Value {
    let offsets = [descriptor::PITCHES, descriptor::TEXELS, descriptor::TEXELS + 4];
    let [pitches, low, high] = offsets.map(|offset| {
        let dword = e.int(offset / 4);
        let read = e.call(Intrinsic::DescriptorDword, &[set, binding, index, dword]);
        e.func.dfg.first_result(read)
    });
    let (row_texels, layer_rows, zero) =
        (e.and(pitches, 0xffff), e.shift_right(pitches, 16), e.int(0));
    let [x, y, z] = [0, 1, 2].map(|axis| at.get(axis).copied().unwrap_or(zero));
    let rows = e.ins().imul(z, layer_rows);
    let rows = e.ins().iadd(rows, y);
    // An image can be larger than 4 GiB.
    let [x, rows, row_texels, low, high] =
        [x, rows, row_texels, low, high].map(|it| e.ins().uextend(I64, it));
    let texels = e.ins().imul(rows, row_texels);
    let texels = e.ins().iadd(texels, x);
    let (bytes, high) = (e.shift_left(texels, I64.bytes().ilog2()), e.shift_left(high, 32));
    let start = e.ins().bor(low, high);
    e.ins().iadd(start, bytes)
}

/// A compare-exchange has none.
fn memory_op(op: ImageAtomicOp) -> Option<AtomicRmwOp> {
    Some(match op {
        ImageAtomicOp::Add => AtomicRmwOp::Add,
        ImageAtomicOp::Subtract => AtomicRmwOp::Sub,
        ImageAtomicOp::SignedMin => AtomicRmwOp::Smin,
        ImageAtomicOp::UnsignedMin => AtomicRmwOp::Umin,
        ImageAtomicOp::SignedMax => AtomicRmwOp::Smax,
        ImageAtomicOp::UnsignedMax => AtomicRmwOp::Umax,
        ImageAtomicOp::And => AtomicRmwOp::And,
        ImageAtomicOp::Or => AtomicRmwOp::Or,
        ImageAtomicOp::Xor => AtomicRmwOp::Xor,
        ImageAtomicOp::Exchange => AtomicRmwOp::Xchg,
        ImageAtomicOp::CompareExchange => return None,
    })
}
