//! Rounding toward zero, flushing denormals, and bfloat16, bit for bit.

use half::bf16;
use spirv::ExecutionMode::{self, DenormFlushToZero, RoundingModeRTZ};
use spirv::{Decoration, FPRoundingMode, GlslStd450Op as Glsl, Op};
use xelift::Target;

use super::assembler::{Assembler, MAIN};
use super::evaluate::{Lane, Signature, launch};
use super::precision::{F16, F32, F64};
use super::specials::check_bits;

/// Each float type, with its width and the digits of its fraction.
const FORMATS: [(Lane, u32, u32); 3] = [(F16, 16, 10), (F32, 32, 23), (F64, 64, 52)];

fn in_mode(mode: ExecutionMode, width: u32) -> impl Fn() -> Assembler + Copy {
    move || {
        let mut module = Assembler::new();
        module.require(Op::ExecutionMode, &[MAIN, mode as u32, width]);
        module
    }
}

#[test]
fn arithmetic_rounds_toward_zero() {
    for (lane, width, fraction) in FORMATS {
        let check = |op: Op, rows: &[Vec<u64>]| {
            let operands = &vec![lane; rows[0].len() - 1];
            check_bits(in_mode(RoundingModeRTZ, width), op.into(), [operands, &[lane]], rows);
        };
        let [one, two, zero, infinity] = [1.0, 2.0, 0.0, f64::INFINITY].map(|x| lane.encode(x));
        let (sign, greatest) = (1 << (width - 1), infinity - 1);
        let most_of_an_ulp = lane.encode(0.75 * 0.5_f64.powi(fraction as i32));
        let sums = [
            [one, most_of_an_ulp, one],
            [one | sign, most_of_an_ulp | sign, one | sign],
            [one, 1 | sign, one - 1],
            [greatest, greatest, greatest],
            [infinity, one, infinity],
            [one, one | sign, zero],
        ];
        check(Op::FAdd, &sums.map(Vec::from));
        check(Op::FSub, &sums.map(|[a, b, sum]| vec![a, b ^ sign, sum]));
        // 1.5 times an odd number ties, and to nearest both of these would round up.
        let (more, half) = (lane.encode(1.5), lane.encode(0.5));
        let products =
            [[more, one + 1, more + 1], [3, half, 1], [greatest, two, greatest], [sign, one, sign]];
        check(Op::FMul, &products.map(Vec::from));
        check(
            Op::FmaKHR,
            &[vec![one, two, 1 | sign, two - 1], vec![more, one + 1, zero, more + 1]],
        );
    }
}

#[test]
fn conversions_round_toward_zero() {
    let check = |op: Op, from, (to, width, _), rows: &[[u64; 2]]| {
        let rows = Vec::from_iter(rows.iter().map(Vec::from));
        check_bits(in_mode(RoundingModeRTZ, width), op.into(), [&[from], &[to]], &rows);
    };
    let [half, single, double] = FORMATS;
    for (from, to) in [(F32, half), (F64, half), (F64, single)] {
        let (narrow, wide) = (|x| to.0.encode(x), |x| from.encode(x));
        let rows = [
            [wide(2.0) - 1, narrow(2.0) - 1],
            [wide(-2.0) - 1, narrow(-2.0) - 1],
            [wide(2.0), narrow(2.0)],
            [wide(to.0.decode(1)) - 1, 0],
            [wide(f64::INFINITY) - 1, narrow(f64::INFINITY) - 1],
            [wide(f64::INFINITY), narrow(f64::INFINITY)],
            [wide(f64::NAN), narrow(f64::NAN)],
        ];
        check(Op::FConvert, from, to, &rows);
    }
    for (bits, to) in [(16, half), (32, single), (64, single), (64, double)] {
        let (ones, limit) = (u64::MAX >> (64 - bits), 2.0_f64.powi(bits as i32 - 1));
        let common = [[0, 0], [7, to.0.encode(7.0)], [ones >> 1, to.0.encode(limit) - 1]];
        let unsigned = [[ones, to.0.encode(2.0 * limit) - 1]];
        let least = ones ^ ones >> 1;
        let signed = [[least, to.0.encode(-limit)], [least + 1, to.0.encode(-limit) - 1]];
        check(Op::ConvertUToF, Lane::Int(bits), to, &[&common[..], &unsigned].concat());
        check(Op::ConvertSToF, Lane::Int(bits), to, &[&common[..], &signed].concat());
    }
}

#[test]
fn denormal_results_are_flushed_in_their_own_width_alone() {
    for (lane, width, fraction) in FORMATS {
        let (least, sign) = (1 << fraction, 1 << (width - 1));
        let [half, two] = [0.5, 2.0].map(|x| lane.encode(x));
        // Each row ends in the result that keeps denormals.
        let cases = [
            (Op::FMul.into(), vec![least | sign, half, least >> 1 | sign]),
            (Op::FMul.into(), vec![2 * least, half, least]),
            (Op::FSub.into(), vec![least + 1, least, 1]),
            (Op::FDiv.into(), vec![least, two, least >> 1]),
            (Op::FNegate.into(), vec![1, 1 | sign]),
            (Glsl::FMax.into(), vec![3, 0, 3]),
        ];
        for (operation, kept) in cases {
            let (result, operands) = kept.split_last().unwrap();
            let flushed = if result & !sign < least { result & sign } else { *result };
            let lanes = [&vec![lane; operands.len()][..], &[lane]];
            let rows = [[operands, &[flushed]].concat()];
            check_bits(in_mode(DenormFlushToZero, width), operation, lanes, &rows);
            let other = if width == 32 { 64 } else { 32 };
            check_bits(in_mode(DenormFlushToZero, other), operation, lanes, &[kept]);
        }
    }
}

#[test]
fn bfloat16_converts_to_nearest_and_has_dot_products() {
    let singles = [0x3f80_8000, 0x3f81_8000, 0xbf80_8001, 0x7f7f_ffff, 0x8000, 0x7f80_0001, !0_u32];
    let signature = |op: Op, operands, result: Lane| Signature {
        operation: op.into(),
        operands,
        results: vec![result.scalar()],
    };
    let same = |found: u64, wanted: bf16| {
        let found = bf16::from_bits(found as u16);
        let is_same = found.to_bits() == wanted.to_bits() || found.is_nan() && wanted.is_nan();
        is_same.then_some(()).ok_or(format!("{found} is not {wanted}"))
    };
    signature(Op::FConvert, vec![F32.scalar()], Lane::BFloat)
        .evaluate(&singles.map(|bits| vec![bits.into()]), |row, found| {
            same(found[0], bf16::from_f32(f32::from_bits(singles[row])))
        });
    let bits = |x| u64::from(bf16::from_f32(x).to_bits());
    signature(Op::FConvert, vec![Lane::BFloat.scalar()], F16)
        .evaluate(&[vec![bits(-2.5)]], |_, found| {
            (found[0] == F16.encode(-2.5)).then_some(()).ok_or(format!("{found:x?}"))
        });
    signature(Op::Dot, vec![Lane::BFloat.vector(2); 2], Lane::BFloat)
        .evaluate(&[[1.5, -2.0, 4.0, 0.25].map(bits).to_vec()], |_, found| {
            same(found[0], bf16::from_f32(5.5))
        });
}

#[test]
fn a_conversion_can_have_its_own_rounding() {
    let nearly_two = F32.encode(2.0) - 1;
    for (mode, own, wanted) in [
        (ExecutionMode::RoundingModeRTE, FPRoundingMode::RTZ, 0x3fff),
        (RoundingModeRTZ, FPRoundingMode::RTE, 0x4000),
    ] {
        let mut module = in_mode(mode, 16)();
        let [single, half] = [32, 16].map(|bits| module.declare(Op::TypeFloat, &[bits]));
        let zero = module.number(0);
        let [from, to] = [(single, 0), (half, 1)].map(|(ty, binding)| {
            let buffer = module.buffer(ty, binding);
            module.element(buffer, ty, zero)
        });
        let loaded = module.value(Op::Load, single, &[from]);
        let converted = module.value(Op::FConvert, half, &[loaded]);
        module.decorate(converted, Decoration::FPRoundingMode, &[own as u32]);
        module.effect(Op::Store, &[to, converted]);
        assert_eq!(launch(&module.finish(), Target::XeHpg, 1, &[nearly_two], 1), [wanted]);
    }
}
