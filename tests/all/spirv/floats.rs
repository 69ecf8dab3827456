//! Float instructions and GLSL.std.450, against the host's arithmetic in double precision.
//!
//! The allowances are those of Vulkan's "Precision and Operation of SPIR-V Instructions". Where it
//! says that one is inherited from a formula, the comment gives the formula.

use std::f64::consts::{FRAC_PI_2, PI};

use half::f16;
use spirv::{GlslStd450Op as Glsl, Op};

use super::evaluate::{Lane, Operation, combinations};
use super::precision::{Allowance, EXACT, F16, F32, F64, check_rows, ulp};

type Function = fn(f64) -> f64;

const I32: Lane = Lane::Int(32);
const INF: f64 = f64::INFINITY;
const TINY: f64 = f32::MIN_POSITIVE as f64;
const HUGE: f64 = f32::MAX as f64;
const ALMOST_1: f64 = 1.0 - f32::EPSILON as f64 / 2.0;

const FINITE: &[f64] = &[
    0.0,
    -0.0,
    TINY,
    -1e-20,
    0.25,
    0.499_999_97,
    0.5,
    -0.5,
    ALMOST_1,
    1.0,
    -1.0,
    1.5,
    -1.5,
    2.5,
    -3.75,
    1000.1,
    8_388_607.5,
    -8_388_609.0,
    3e9,
    -1e30,
    HUGE,
];
const MODERATE: &[f64] = &[0.0, 1e-3, -0.3, 0.5, 1.0, -1.0, 2.0, 7.25, -41.0];
const POSITIVE: &[f64] = &[TINY, 1e-20, 0.1, 0.5, ALMOST_1, 1.0, 1.000_001, 2.0, 3.0, 1e10, 8e37];
const SPECIAL: &[f64] = &[0.0, -0.0, 1.0, -2.0, HUGE, INF, -INF, f64::NAN];
const ANGLES: &[f64] = &[0.0, 1e-10, 0.1, -0.7, 1.0, FRAC_PI_2, -FRAC_PI_2, 2.5, PI, -PI];
const COSINES: &[f64] = &[-1.0, -ALMOST_1, -0.9, -0.3, -1e-6, 0.0, 1e-20, 0.5, 0.71, ALMOST_1, 1.0];

/// An operation on scalars of one type, for every combination of the operands.
fn check<const N: usize>(
    op: impl Into<Operation>,
    lane: Lane,
    domains: [&[f64]; N],
    reference: impl Fn([f64; N]) -> (f64, Allowance),
) {
    let types = (op.into(), &[lane.scalar(); N][..], &[lane.scalar()][..]);
    check_rows(types, &combinations(&domains), |row| {
        let (result, allowance) = reference(row.try_into().unwrap());
        (vec![result], allowance)
    });
}

#[test]
fn rounding_and_signs_are_exact() {
    let functions: [(_, Function); 7] = [
        (Glsl::Round, f64::round_ties_even),
        (Glsl::RoundEven, f64::round_ties_even),
        (Glsl::Trunc, f64::trunc),
        (Glsl::Floor, f64::floor),
        (Glsl::Ceil, f64::ceil),
        (Glsl::FAbs, f64::abs),
        (Glsl::FSign, |x| if x == 0.0 { 0.0 } else { x.signum() }),
    ];
    for lane in [F32, F64] {
        for (op, function) in functions {
            check(op, lane, [&[FINITE, &[INF, -INF]].concat()], |[x]| (function(x), EXACT));
        }
        check(Glsl::Fract, lane, [FINITE], |[x]| (x - x.floor(), EXACT));
        let pair = (Glsl::ModfStruct.into(), &[lane.scalar()][..], &[lane.scalar(); 2][..]);
        check_rows(pair, &combinations(&[FINITE]), |x| (vec![x[0].fract(), x[0].trunc()], EXACT));
    }
}

#[test]
fn arithmetic_in_every_width() {
    const DIVISORS: &[f64] = &[1e-3, -0.3, 1.0, 3.0, -41.0, 49.0];
    for lane in [F16, F32, F64] {
        check(Op::FAdd, lane, [MODERATE; 2], |[a, b]| (a + b, EXACT));
        check(Op::FSub, lane, [MODERATE; 2], |[a, b]| (a - b, EXACT));
        check(Op::FMul, lane, [MODERATE; 2], |[a, b]| (a * b, EXACT));
        check(Op::FDiv, lane, [MODERATE, DIVISORS], |[a, b]| (a / b, ulp(2.5)));
        check(Glsl::Fma, lane, [&MODERATE[1..6]; 3], |[a, b, c]| (a.mul_add(b, c), ulp(1.0)));
        let domains = [&[0.0, 5.5, -5.5, 82.0, 98.0, -147.0][..], &[2.0, -3.0, 41.0, 49.0]];
        check(Op::FRem, lane, domains, |[a, b]| (a % b, EXACT));
        check(Op::FMod, lane, domains, |[a, b]| (a - b * (a / b).floor(), EXACT));
    }
    check(Glsl::Radians, F32, [MODERATE], |[x]| (x.to_radians(), ulp(1.0)));
    check(Glsl::Degrees, F32, [MODERATE], |[x]| (x.to_degrees(), ulp(1.0)));
}

#[test]
fn comparisons_know_about_nan() {
    use std::cmp::Ordering::{self, Equal, Greater, Less};
    let cases: [(Op, Op, &[Ordering]); 6] = [
        (Op::FOrdEqual, Op::FUnordEqual, &[Equal]),
        (Op::FOrdNotEqual, Op::FUnordNotEqual, &[Less, Greater]),
        (Op::FOrdLessThan, Op::FUnordLessThan, &[Less]),
        (Op::FOrdGreaterThan, Op::FUnordGreaterThan, &[Greater]),
        (Op::FOrdLessThanEqual, Op::FUnordLessThanEqual, &[Less, Equal]),
        (Op::FOrdGreaterThanEqual, Op::FUnordGreaterThanEqual, &[Greater, Equal]),
    ];
    for lane in [F32, F64] {
        let test = |op: Op, arity, holds: &dyn Fn(&[f64]) -> bool| {
            let types = (op.into(), &vec![lane.scalar(); arity][..], &[Lane::Bool.scalar()][..]);
            let rows = combinations(&vec![SPECIAL; arity]);
            check_rows(types, &rows, |row| (vec![holds(row).into()], EXACT));
        };
        for (ordered, unordered, orders) in cases {
            test(ordered, 2, &|x| x[0].partial_cmp(&x[1]).is_some_and(|it| orders.contains(&it)));
            test(unordered, 2, &|x| x[0].partial_cmp(&x[1]).is_none_or(|it| orders.contains(&it)));
        }
        test(Op::IsNan, 1, &|x| x[0].is_nan());
        test(Op::IsInf, 1, &|x| x[0].is_infinite());
    }
}

#[test]
fn choosing_and_blending() {
    for lane in [F32, F64] {
        check(Glsl::NMin, lane, [SPECIAL; 2], |[a, b]| (a.min(b), EXACT));
        check(Glsl::NMax, lane, [SPECIAL; 2], |[a, b]| (a.max(b), EXACT));
        check(Glsl::FMin, lane, [MODERATE; 2], |[a, b]| (a.min(b), EXACT));
        check(Glsl::FMax, lane, [MODERATE; 2], |[a, b]| (a.max(b), EXACT));
        let (lows, highs) = (&[-INF, -1.0, 0.5][..], &[0.5, 2.0, INF][..]);
        check(Glsl::NClamp, lane, [SPECIAL, lows, highs], |[x, a, b]| (x.max(a).min(b), EXACT));
        check(Glsl::FClamp, lane, [MODERATE, lows, highs], |[x, a, b]| (x.clamp(a, b), EXACT));
        check(Glsl::Step, lane, [MODERATE; 2], |[edge, x]| ((x >= edge).into(), EXACT));
        // x * (1 - a) + y * a, which is exact at both ends.
        check(Glsl::FMix, lane, [MODERATE, &[1e-3, -1e6], &[0.0, 0.3, 1.0, -2.0]], |[x, y, a]| {
            let slack = 2.0 * lane.ulp((x * (1.0 - a)).abs() + (y * a).abs());
            (x * (1.0 - a) + y * a, Allowance(0.0, if a == 0.0 || a == 1.0 { 0.0 } else { slack }))
        });
        // t * t * (3 - 2 * t), with t from two subtractions and a division.
        check(Glsl::SmoothStep, lane, [&[-1.0, 0.25], &[0.5, 8.0], MODERATE], |[a, b, x]| {
            let t = ((x - a) / (b - a)).clamp(0.0, 1.0);
            (t * t * (3.0 - 2.0 * t), ulp(9.0))
        });
    }
}

#[test]
fn exponentials_and_roots() {
    let powers = [MODERATE, &[-87.0, 88.0, 1e-30, -INF, INF]].concat();
    let growing = |x: f64| ulp(3.0 + 2.0 * x.abs().min(128.0));
    check(Glsl::Exp, F32, [&powers], |[x]| (x.exp(), growing(x)));
    check(Glsl::Exp2, F32, [&[&powers[..], &[-126.0, 127.0]].concat()], |[x]| {
        (x.exp2(), growing(x))
    });
    let near_1 =
        |x| if (0.5..=2.0).contains(&x) { Allowance(0.0, 2e0_f64.powi(-21)) } else { ulp(3.0) };
    let with_ends = [POSITIVE, &[0.0, INF]].concat();
    check(Glsl::Log, F32, [&with_ends], |[x]| (x.ln(), near_1(x)));
    check(Glsl::Log2, F32, [&with_ends], |[x]| (x.log2(), near_1(x)));
    // exp2(y * log2(x))
    let exponents = &[0.25, 0.5, 1.0, 2.0, 2.2, 3.0, 4.0, 5.0, 17.0][..];
    check(Glsl::Pow, F32, [&[0.0, 0.01, 0.7, 1.0, 2.0, 100.0], exponents], |[x, y]| {
        (x.powf(y), ulp(3.0 + 6.0 * (y * x.max(0.01).log2().abs().max(1.0))))
    });
    for lane in [F32, F64] {
        check(Glsl::InverseSqrt, lane, [POSITIVE], |[x]| (x.sqrt().recip(), ulp(2.0)));
        // 1 / inversesqrt(x)
        check(Glsl::Sqrt, lane, [&with_ends], |[x]| (x.sqrt(), ulp(4.5)));
    }
}

#[test]
fn trigonometry() {
    let (absolute, inverse) = (Allowance(0.0, 2e0_f64.powi(-11)), ulp(4096.0));
    check(Glsl::Sin, F32, [ANGLES], |[x]| (x.sin(), absolute));
    check(Glsl::Cos, F32, [ANGLES], |[x]| (x.cos(), absolute));
    // sin(x) / cos(x)
    check(Glsl::Tan, F32, [&[0.0, 0.1, -0.7, 1.4, 2.5, PI]], |[x]| {
        (x.tan(), Allowance(2.5, absolute.1 * (1.0 + x.tan().abs()) / x.cos().abs()))
    });
    let sweep: Vec<f64> = (-40..=40).map(|step| f64::from(step) / 40.0).collect();
    check(Glsl::Asin, F32, [&[COSINES, &sweep].concat()], |[x]| (x.asin(), inverse));
    check(Glsl::Acos, F32, [&[COSINES, &sweep].concat()], |[x]| (x.acos(), inverse));
    check(Glsl::Atan, F32, [&[FINITE, &sweep, &[INF, -INF]].concat()], |[x]| (x.atan(), inverse));
    let sides = &[TINY, -1e-3, 0.7, 1.0, -1.0, 1e30, -HUGE, INF, -INF][..];
    check(Glsl::Atan2, F32, [&[sides, &[0.0]].concat(), sides], |[y, x]| (y.atan2(x), inverse));
    check(Glsl::Atan2, F32, [sides, &[0.0, -0.0]], |[y, x]| (y.atan2(x), inverse));
}

#[test]
fn hyperbolic_functions() {
    let wide = [MODERATE, &[1e-20, 80.0, -80.0]].concat();
    // (exp(x) ± exp(-x)) / 2, and their ratio.
    let inherited = |x: f64| Allowance(0.0, (4.0 + 2.0 * x.abs()) * F32.ulp(x.cosh()));
    check(Glsl::Sinh, F32, [&wide], |[x]| (x.sinh(), inherited(x)));
    check(Glsl::Cosh, F32, [&wide], |[x]| (x.cosh(), inherited(x)));
    let of_logarithm = Allowance(4.0, 2e0_f64.powi(-20));
    check(Glsl::Tanh, F32, [&[&wide[..], &[1e30, -INF]].concat()], |[x]| (x.tanh(), of_logarithm));
    // log(x + sqrt(x * x ± 1)), and log((1 + x) / (1 - x)) / 2.
    check(Glsl::Asinh, F32, [&[&wide[..], &[-1e15]].concat()], |[x]| (x.asinh(), of_logarithm));
    check(Glsl::Acosh, F32, [&[1.0, 1.000_001, 1.5, 40.0, 1e15]], |[x]| (x.acosh(), of_logarithm));
    check(Glsl::Atanh, F32, [&COSINES[1..10]], |[x]| (x.atanh(), of_logarithm));
}

#[test]
fn exponents_come_off_and_go_back_on() {
    for lane in [F32, F64] {
        let (both, one) = (&[lane.scalar(), I32.scalar()][..], &[lane.scalar()][..]);
        let numbers = combinations(&[&[FINITE, &[1e-40, -1.5e-45, 1e-310]].concat()]);
        check_rows((Glsl::FrexpStruct.into(), one, both), &numbers, |row| {
            let (mut significand, mut exponent) = (row[0], 0.0);
            while significand != 0.0 && !(0.5..1.0).contains(&significand.abs()) {
                let step = if significand.abs() < 0.5 { -1.0 } else { 1.0_f64 };
                (significand, exponent) = (significand / step.exp2(), exponent + step);
            }
            (vec![significand, exponent], EXACT)
        });
        let exponents = &[0.0, 1.0, -7.0, 127.0, 128.0, -126.0, -140.0, -2e9][..];
        let rows = combinations(&[&[0.0, 0.75, -0.5, TINY, 1e-3], exponents]);
        check_rows((Glsl::Ldexp.into(), both, one), &rows, |x| (vec![x[0] * x[1].exp2()], EXACT));
    }
}

/// Doubles or halves step by step, so that only the conversion to the type rounds.
fn scaled(x: f64, exponent: f64) -> f64 {
    let step = exponent.signum().exp2();
    (0..exponent.abs().min(3000.0) as u32).fold(x, |x, _| x * step)
}

#[test]
fn ldexp_spans_the_whole_range_of_every_width() {
    let exponents = [0, 15, 24, 39, 40, 41, 127, 149, 252, 253, 269, 276, 277, 278, 279, 1000];
    let exponents = exponents.into_iter().chain([2044, 2046, 2047, 2097, 2098, 2100, i32::MAX]);
    let exponents = Vec::from_iter(exponents.flat_map(|n| [n, -n]).map(f64::from));
    for (lane, greatest) in [(F16, 65_504.0), (F32, HUGE), (F64, 2e0_f64.powi(1023))] {
        let numbers = [0.0, 1.0, lane.decode(1), -greatest, greatest / 256.0, INF];
        let types = (Glsl::Ldexp.into(), &[lane.scalar(), I32.scalar()][..], &[lane.scalar()][..]);
        let rows = combinations(&[&numbers, &exponents]);
        check_rows(types, &rows, |x| (vec![scaled(x[0], x[1])], EXACT));
    }
}

#[test]
fn conversions_round_to_nearest() {
    let edges =
        [FINITE, &[65_504.0, 65_520.0, 6.1e-5, 6e-8, 2049.0, 2051.0, INF, f64::NAN]].concat();
    for (from, to) in [(F32, F16), (F16, F32), (F32, F64), (F64, F32)] {
        let types = (Op::FConvert.into(), &[from.scalar()][..], &[to.scalar()][..]);
        check_rows(types, &combinations(&[&edges]), |x| (x.into(), EXACT));
    }
    check(Op::QuantizeToF16, F32, [&edges], |[x]| {
        (if x.abs() < f16::MIN_POSITIVE.into() { 0.0 } else { f16::from_f64(x).into() }, EXACT)
    });
    let integers = combinations(&[&[0.0, -0.9, 1.5, -7.99, 16_777_217.0, 2e9, -2_147_483_648.0]]);
    for lane in [F32, F64] {
        let (float, int) = (&[lane.scalar()][..], &[I32.scalar()][..]);
        check_rows((Op::ConvertFToS.into(), float, int), &integers, |x| (x.into(), EXACT));
        check_rows((Op::ConvertSToF.into(), int, float), &integers, |x| (x.into(), EXACT));
    }
}

#[test]
fn packing_clamps_and_rounds() {
    let formats = [
        (Glsl::PackUnorm4x8, Glsl::UnpackUnorm4x8, 8, 0.0, 255.0),
        (Glsl::PackSnorm4x8, Glsl::UnpackSnorm4x8, 8, -1.0, 127.0),
        (Glsl::PackUnorm2x16, Glsl::UnpackUnorm2x16, 16, 0.0, 65535.0),
        (Glsl::PackSnorm2x16, Glsl::UnpackSnorm2x16, 16, -1.0, 32767.0),
        (Glsl::PackHalf2x16, Glsl::UnpackHalf2x16, 16, -INF, 0.0),
    ];
    let numbers = [0.0, -0.3, 1.0, 0.002, -1.0, 7.0, 0.998, -INF, 0.6, 0.0019, -2.0];
    let words = combinations(&[&[0.0, -1.0, 2_139_127_937.0, -2_147_450_881.0, 19_088_743.0]]);
    for (pack, unpack, bits, least, scale) in formats {
        let (vector, word) = (&[F32.vector(32 / bits)][..], &[I32.scalar()][..]);
        let rows: Vec<_> = numbers.windows(32 / bits as usize).map(Vec::from).collect();
        check_rows((pack.into(), vector, word), &rows, |row| {
            let field = |x: f64| match pack {
                Glsl::PackHalf2x16 => F16.encode(x),
                _ => I32.encode((x.clamp(least, 1.0) * scale).round()) & ((1 << bits) - 1),
            };
            (vec![I32.decode(row.iter().rfold(0, |word, &x| word << bits | field(x)))], EXACT)
        });
        check_rows((unpack.into(), word, vector), &words, |row| {
            let number = |index: u32| {
                let top = (row[0] as i32) << (32 - bits * (index + 1));
                let unsigned = top.cast_unsigned() >> (32 - bits);
                match pack {
                    Glsl::PackHalf2x16 => F16.decode(unsigned.into()),
                    _ if least == 0.0 => f64::from(unsigned) / scale,
                    _ => (f64::from(top >> (32 - bits)) / scale).max(-1.0),
                }
            };
            ((0..32 / bits).map(number).collect(), ulp(1.0))
        });
    }
}
