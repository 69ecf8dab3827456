//! NaNs, infinities, signed zeros and single roundings, bit for bit.

use std::f64::consts::PI;

use spirv::{ExecutionMode, GlslStd450Op as Glsl, Op};

use super::assembler::{Assembler, MAIN};
use super::evaluate::{Lane, Operation, Signature};
use super::precision::{F16, F32, F64};

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

/// A module for each of the execution modes that keep special values.
const STRICT: [fn() -> Assembler; 2] = [
    || {
        let mut module = Assembler::new();
        module.require(
            Op::ExecutionMode,
            &[MAIN, ExecutionMode::SignedZeroInfNanPreserve as u32, 32],
        );
        module
    },
    || {
        let mut module = Assembler::new();
        let (float, no_shortcuts) = (module.declare(Op::TypeFloat, &[32]), module.number(0));
        let mode = ExecutionMode::FPFastMathDefault as u32;
        module.require(Op::ExecutionModeId, &[MAIN, mode, float, no_shortcuts]);
        module
    },
];

/// Each row has the bits of the operands, then those of the results. Any NaN will do for a NaN.
pub fn check_bits(
    start: impl Fn() -> Assembler,
    operation: Operation,
    [operands, results]: [&[Lane]; 2],
    rows: &[Vec<u64>],
) {
    let scalars = |lanes: &[Lane]| lanes.iter().map(|lane| lane.scalar()).collect();
    let signature = Signature { operation, operands: scalars(operands), results: scalars(results) };
    let inputs = Vec::from_iter(rows.iter().map(|row| row[..operands.len()].to_vec()));
    signature.evaluate_in(start, &inputs, |row, found| {
        let is_right = |((lane, &found), &wanted): ((&Lane, &u64), &u64)| {
            found == wanted || lane.decode(found).is_nan() && lane.decode(wanted).is_nan()
        };
        let is_right = results.iter().zip(found).zip(&rows[row][operands.len()..]).all(is_right);
        is_right.then_some(()).ok_or_else(|| format!("{:x?} gives {found:x?}", rows[row]))
    });
}

/// As [`check_bits`], for numbers and under each strict mode.
fn check(operation: impl Into<Operation>, lanes: [&[Lane]; 2], rows: &[&[f64]]) {
    let (operation, all) = (operation.into(), lanes.concat());
    let encode = |row: &&[f64]| all.iter().zip(*row).map(|(lane, &x)| lane.encode(x)).collect();
    for start in STRICT {
        check_bits(start, operation, lanes, &Vec::from_iter(rows.iter().map(encode)));
    }
}

#[test]
fn exact_operations_keep_special_values() {
    for lane in [F16, F32, F64] {
        let (one, two, three) = (&[lane][..], &[lane; 2][..], &[lane; 3][..]);
        check(Glsl::FSign, [one, one], &[&[NAN, 0.0], &[-0.0, -0.0], &[-INF, -1.0], &[0.5, 1.0]]);
        let parts: [&[f64]; 6] = [
            &[INF, 0.0, INF],
            &[-INF, -0.0, -INF],
            &[-1.0, -0.0, -1.0],
            &[-0.0, -0.0, -0.0],
            &[-0.5, -0.5, -0.0],
            &[NAN, NAN, NAN],
        ];
        check(Glsl::ModfStruct, [one, two], &parts);
        let parts: [&[f64]; 3] = [&[-0.0, -0.0, 0.0], &[-INF, -INF, 0.0], &[NAN, NAN, 0.0]];
        check(Glsl::FrexpStruct, [one, &[lane, Lane::Int(32)]], &parts);
        let scaled: [&[f64]; 3] = [&[-0.0, 9e3, -0.0], &[-1.0, -9e3, -0.0], &[NAN, 1.0, NAN]];
        check(Glsl::Ldexp, [&[lane, Lane::Int(32)], one], &scaled);
        for (ops, zero) in [([Glsl::FMin, Glsl::NMin], -0.0), ([Glsl::FMax, Glsl::NMax], 0.0)] {
            for op in ops {
                check(op, [two, one], &[&[0.0, -0.0, zero], &[-0.0, 0.0, zero], &[2.0, 2.0, 2.0]]);
            }
        }
        check(Glsl::FClamp, [three, one], &[&[-0.0, 0.0, 1.0, 0.0], &[0.0, -1.0, -0.0, -0.0]]);
        check(Glsl::FMix, [three, one], &[&[INF, 1.0, 0.5, INF], &[-0.0, -0.0, 0.5, -0.0]]);
        check(Op::FMul, [two, one], &[&[INF, 0.0, NAN], &[-2.0, 0.0, -0.0]]);
        check(Op::FSub, [two, one], &[&[0.0, 0.0, 0.0], &[-0.0, 0.0, -0.0], &[INF, INF, NAN]]);
    }
}

#[test]
fn elementary_functions_keep_special_values() {
    for lane in [F16, F32] {
        let (one, two) = (&[lane][..], &[lane; 2][..]);
        let odd = [Glsl::Sin, Glsl::Tan, Glsl::Asin, Glsl::Atan, Glsl::Sinh, Glsl::Tanh];
        for op in odd.into_iter().chain([Glsl::Asinh, Glsl::Atanh, Glsl::Sqrt]) {
            check(op, [one, one], &[&[NAN, NAN], &[0.0, 0.0], &[-0.0, -0.0]]);
        }
        for op in [Glsl::Sinh, Glsl::Cosh, Glsl::Asinh, Glsl::Acosh, Glsl::Exp, Glsl::Log] {
            check(op, [one, one], &[&[NAN, NAN], &[INF, INF]]);
        }
        check(Glsl::Tanh, [one, one], &[&[INF, 1.0], &[-INF, -1.0], &[100.0, 1.0]]);
        let angles: [&[f64]; 5] = [
            &[NAN, 1.0, NAN],
            &[1.0, NAN, NAN],
            &[0.0, NAN, NAN],
            &[-0.0, 1.0, -0.0],
            &[-0.0, -1.0, -PI],
        ];
        check(Glsl::Atan2, [two, one], &angles);
    }
}

#[test]
fn half_precision_is_rounded_once() {
    // Halfway between 1 and the next number, and between that one and the next.
    let (tie, next_tie, speck) = (1.0 + 2e0_f64.powi(-11), 1.0 + 3.0 / 2048.0, 2e0_f64.powi(-40));
    let conversions = [
        (tie + speck, 0x3c01),
        (tie, 0x3c00),
        (-tie - speck, 0xbc01),
        (next_tie - speck, 0x3c01),
        (next_tie, 0x3c02),
        (65_520.0 - 1e-9, 0x7bff),
        (2e0_f64.powi(-25) * (1.0 + speck), 0x0001),
        (-1e-300, 0x8000),
        (1e300, 0x7c00),
        (f64::from_bits(INF.to_bits() + 1), 0x7e00),
    ];
    let rows = conversions.map(|(x, half)| vec![f64::to_bits(x), half]);
    check_bits(Assembler::new, Op::FConvert.into(), [&[F64], &[F16]], &rows);

    // 3 × 683 is 2049, halfway between 2048 and 2050. The least number tips it either way.
    let (three, factor) = (F16.encode(3.0), F16.encode(683.0));
    let sums = [(0x0001, 0x6801), (0x0000, 0x6800), (0x8001, 0x6800), (0x7c00, 0x7c00)];
    let rows = sums.map(|(addend, sum)| vec![three, factor, addend, sum]);
    check_bits(Assembler::new, Op::FmaKHR.into(), [&[F16; 3], &[F16]], &rows);
}

#[test]
fn an_exponent_of_any_width_keeps_its_size() {
    let (one, infinity) = (F32.encode(1.0), F32.encode(INF));
    let long = [vec![one, 1 << 32, infinity], vec![one, !0 << 32, 0], vec![one, 0, one]];
    let short = [vec![one, 0x7fff, infinity], vec![one, 0xffff, F32.encode(0.5)]];
    for (bits, rows) in [(64, &long[..]), (16, &short)] {
        check_bits(Assembler::new, Glsl::Ldexp.into(), [&[F32, Lane::Int(bits)], &[F32]], rows);
    }
}
