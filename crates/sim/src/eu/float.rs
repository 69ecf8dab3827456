//! Operations on floats (isa.md 3.3).
//!
//! All are done in `f64`. Where that is not exact, the rounding error comes along, and its sign is
//! enough to round correctly to any type in any mode.

use half::f16;
use xelift_isa::{AluOp, Condition, DataType, MathFunction, Modifier};

use super::alu::{AluStep, Results, compare};
use super::integer;
use super::operand::Operand;
use super::registers::Registers;
use crate::fault::{Fault, Result, not_modelled};
use crate::noise;

/// The floating-point mode, as `cr0.0` holds it.
#[derive(Clone, Copy)]
pub(super) struct Mode(pub u32);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rounding {
    Nearest,
    Up,
    Down,
    TowardZero,
}

impl Mode {
    /// Denormals are flushed, and on Xe2 the thread can be preempted.
    pub const AT_ENTRY: Self = Self(1 << 14);
    /// The bits that keep denormals in half, single and double precision.
    const KEEPS_DENORMALS: u32 = 0x4C0;

    fn rounding(self) -> Rounding {
        [Rounding::Nearest, Rounding::Up, Rounding::Down, Rounding::TowardZero]
            [self.0 as usize >> 4 & 3]
    }

    /// Turns denormals into zeros of the same sign, unless they are to be kept.
    #[inline(always)]
    fn flush<const N: usize>(self, ty: DataType, bits: [i64; N]) -> [i64; N] {
        let keeps = |bit: u32| self.0 >> bit & 1 == 1;
        // Each type has a loop of its own width, since 64-bit comparisons vectorise badly.
        macro_rules! flush {
            ($width:ty, $exponent:expr) => {
                per_lane!(|i| {
                    let (value, sign) = (bits[i] as $width, !(<$width>::MAX >> 1));
                    (if value & $exponent == 0 { value & sign } else { value }) as i64
                })
            };
        }
        match ty {
            DataType::F if !keeps(7) => flush!(u32, 0x7F80_0000),
            DataType::Df if !keeps(6) => flush!(u64, 0x7FF << 52),
            DataType::Hf if !keeps(10) => flush!(u16, 0x7C00),
            _ => bits,
        }
    }
}

#[inline(always)]
fn decode<const N: usize>(ty: DataType, bits: &[i64; N]) -> [f64; N] {
    match ty {
        DataType::Df => per_lane!(|i| f64::from_bits(bits[i] as u64)),
        DataType::Hf => per_lane!(|i| f16::from_bits(bits[i] as u16).to_f64()),
        DataType::F | DataType::Vf => per_lane!(|i| f32::from_bits(bits[i] as u32) as f64),
        _ => per_lane!(|i| bits[i] as f64),
    }
}

/// `f16::from_f64` drops low bits before it rounds. Rounding to an odd `f32` keeps their effect.
fn nearest_half(value: f64) -> f16 {
    let single = value as f32;
    let is_inexact = (f64::from(single) - value).abs() > 0.0;
    let was_rounded_away = f64::from(single).abs() > value.abs();
    f16::from_f32(f32::from_bits((single.to_bits() - was_rounded_away as u32) | is_inexact as u32))
}

#[inline(always)]
fn encode_nearest<const N: usize>(ty: DataType, values: &[f64; N]) -> [i64; N] {
    match ty {
        DataType::Df => per_lane!(|i| values[i].to_bits() as i64),
        DataType::Hf => per_lane!(|i| nearest_half(values[i]).to_bits() as i64),
        _ => per_lane!(|i| (values[i] as f32).to_bits() as i64),
    }
}

#[inline(always)]
fn read<const N: usize>(source: &Operand, registers: &Registers, mode: Mode) -> [f64; N] {
    let values = decode(source.ty, &mode.flush(source.ty, source.read::<N>(registers)));
    match source.modifier {
        Modifier::None => values,
        Modifier::Negate => per_lane!(|i| -values[i]),
        Modifier::Abs => per_lane!(|i| values[i].abs()),
        Modifier::NegateAbs => per_lane!(|i| -values[i].abs()),
    }
}

/// The error of rounding `a + b` to `sum` (Knuth's TwoSum).
#[inline(always)]
fn sum_error(a: f64, b: f64, sum: f64) -> f64 {
    if sum.is_infinite() && a.is_finite() && b.is_finite() {
        return -sum;
    }
    let b_part = sum - a;
    (a - (sum - b_part)) + (b - b_part)
}

/// A number with the sign of the rounding error of a fused `a + b × c` (Boldo and Muller, "Exact
/// and approximated error of the FMA").
fn fused_error(a: f64, b: f64, c: f64, result: f64) -> f64 {
    if result.is_infinite() && [a, b, c].iter().all(|x| x.is_finite()) {
        return -result;
    }
    // Their method needs room below the product and the result, for the digits that are lost.
    let scale = if result.abs().max(a.abs()) < 1e-200 { 2.0_f64.powi(600) } else { 1.0 };
    let (b, c) = if b.abs() < c.abs() { (b * scale, c) } else { (c * scale, b) };
    let (a, result, product) = (a * scale, result * scale, b * c);
    if product == 0.0 && b != 0.0 && c != 0.0 {
        return product.signum();
    }
    let low = b.mul_add(c, -product);
    let (partial, total) = (a + low, product + (a + low));
    (total - result) + sum_error(product, partial, total) + sum_error(a, low, partial)
}

/// The `f64` next to `value + error` whose last bit is set, unless the error is zero. Rounding
/// that to a narrower type gives what rounding the exact number would.
#[inline(always)]
fn round_to_odd(value: f64, error: f64) -> f64 {
    let is_inexact = error.abs() > 0.0;
    let was_rounded_away = is_inexact && (error < 0.0) != (value < 0.0);
    f64::from_bits((value.to_bits() - was_rounded_away as u64) | is_inexact as u64)
}

/// The bits of `values + errors`, with each lane rounded its own way.
fn encode_directed<const N: usize>(
    ty: DataType,
    values: &[f64; N],
    errors: &[f64; N],
    rounding: impl Fn(usize) -> Rounding,
) -> [i64; N] {
    let bits = encode_nearest(ty, values);
    let nearest = decode(ty, &bits);
    per_lane!(|i| {
        let missing = if values[i] == nearest[i] { errors[i] } else { values[i] - nearest[i] };
        let is_negative = nearest[i].is_sign_negative();
        let away = rounding(i) == if is_negative { Rounding::Down } else { Rounding::Up };
        if rounding(i) == Rounding::Nearest || missing == 0.0 || missing.is_nan() {
            bits[i]
        } else {
            let went_away = (missing < 0.0) != is_negative;
            bits[i] + i64::from(away) - i64::from(went_away)
        }
    })
}

/// Rounds, flushes and saturates to the destination's type, and evaluates the condition.
#[inline]
fn finish<const N: usize>(
    alu: &AluStep,
    mut values: [f64; N],
    errors: Option<&[f64; N]>,
    mode: Mode,
) -> Results<N> {
    let (ty, rounding) = (alu.dst.ty, mode.rounding());
    if !ty.is_float() {
        return to_integers(alu, &values);
    }
    if let Some(errors) = errors
        && ty != DataType::Df
    {
        values = per_lane!(|i| round_to_odd(values[i], errors[i]));
    }
    let mut bits = match rounding {
        Rounding::Nearest => encode_nearest(ty, &values),
        _ => encode_directed(ty, &values, errors.unwrap_or(&[0.0; N]), |_| rounding),
    };
    bits = mode.flush(ty, bits);
    if alu.saturate {
        let values = decode(ty, &bits);
        bits = encode_nearest(
            ty,
            &per_lane!(|i| if values[i] > 0.0 { values[i].min(1.0) } else { 0.0 }),
        );
    }
    let flags = match alu.condition {
        Some(condition) if alu.sets_flag => compare(condition, &decode(ty, &bits), &[0.0; N]),
        _ => 0,
    };
    Results { values: bits, flags }
}

fn to_integers<const N: usize>(alu: &AluStep, values: &[f64; N]) -> Results<N> {
    let (least, greatest) = integer::range(alu.dst.ty);
    // A negative number has no defined unsigned value, so it gets one that code cannot want.
    let least = if least == 0 && !alu.saturate { -greatest } else { least };
    let whole: [i128; N] = per_lane!(|i| (values[i] as i128).clamp(least, greatest));
    let flags = alu.condition.map_or(0, |condition| compare(condition, &whole, &[0; N]));
    Results { values: per_lane!(|i| whole[i] as i64), flags }
}

pub(super) fn from_integers<const N: usize>(
    alu: &AluStep,
    integers: &[i64; N],
    mode: Mode,
) -> Results<N> {
    if alu.srcs[0].ty.bytes() < 8 {
        return finish(alu, per_lane!(|i| integers[i] as f64), None, mode);
    }
    let parts = integers.map(|value| integer::to_float_parts(value, alu.is_unsigned_64));
    finish(alu, per_lane!(|i| parts[i].0), Some(&per_lane!(|i| parts[i].1)), mode)
}

#[inline]
pub(super) fn run<const N: usize>(
    alu: &AluStep,
    registers: &Registers,
    chosen: u32,
    mode: Mode,
    seed: u64,
) -> Result<Results<N>> {
    // Mesa selects small integers as floats, to get a zero by negating another constant.
    let is_choice = alu.op == AluOp::Sel && alu.condition.is_none();
    let mode = if is_choice { Mode(mode.0 | Mode::KEEPS_DENORMALS) } else { mode };
    let source = |index: usize| read::<N>(&alu.srcs[index], registers, mode);
    let a = source(0);
    let is_double = alu.dst.ty == DataType::Df;
    let is_nearest = mode.rounding() == Rounding::Nearest;
    let add = |a: [f64; N], b: [f64; N], needs_error: bool| {
        let sums: [f64; N] = match mode.rounding() {
            // Negating twice makes x + (−x) give −0, as rounding down demands.
            Rounding::Down => per_lane!(|i| -(-a[i] - b[i])),
            _ => per_lane!(|i| a[i] + b[i]),
        };
        if !needs_error {
            return finish(alu, sums, None, mode);
        }
        finish(alu, sums, Some(&per_lane!(|i| sum_error(a[i], b[i], sums[i]))), mode)
    };
    let multiply_add = |a: [f64; N], b: [f64; N], c: [f64; N]| {
        if !is_double {
            // The product of two narrower floats is exact.
            return add(a, per_lane!(|i| b[i] * c[i]), true);
        }
        let values: [f64; N] = per_lane!(|i| b[i].mul_add(c[i], a[i]));
        let errors = (!is_nearest).then(|| per_lane!(|i| fused_error(a[i], b[i], c[i], values[i])));
        finish(alu, values, errors.as_ref(), mode)
    };

    let values = match alu.op {
        AluOp::Mov => a,
        // Rounding a sum twice to nearest is harmless, because `f64` has more than twice the
        // precision of `f32`.
        AluOp::Add => return Ok(add(a, source(1), !is_nearest)),
        AluOp::Mul if is_double => return Ok(multiply_add([-0.0; N], a, source(1))),
        AluOp::Mul => {
            let b = source(1);
            per_lane!(|i| a[i] * b[i])
        }
        AluOp::Mad => return Ok(multiply_add(a, source(1), source(2))),
        AluOp::Mac => {
            return Ok(multiply_add(read(&alu.accumulator, registers, mode), a, source(1)));
        }
        AluOp::Frc => return Ok(add(a, per_lane!(|i| -a[i].floor()), true)),
        AluOp::Rndu => per_lane!(|i| a[i].ceil()),
        AluOp::Rndd => per_lane!(|i| a[i].floor()),
        AluOp::Rnde => per_lane!(|i| a[i].round_ties_even()),
        AluOp::Rndz => per_lane!(|i| a[i].trunc()),
        AluOp::Cmp => {
            let holds = alu.condition.map_or(0, |condition| compare(condition, &a, &source(1)));
            return Ok(Results::of_comparison(holds));
        }
        AluOp::Sel | AluOp::Csel => {
            let b = source(1);
            let first = match alu.condition {
                None => chosen,
                Some(condition) if alu.op == AluOp::Csel => {
                    compare(condition, &source(2), &[0.0; N])
                }
                Some(condition) => extremum(condition, &a, &b),
            };
            per_lane!(|i| if first & 1 << i != 0 { a[i] } else { b[i] })
        }
        // Hardware finishes some lanes here and leaves the rest to `madm`. This finishes them all.
        AluOp::Math(function @ (MathFunction::Invm | MathFunction::Rsqtm)) => {
            let b = source(1);
            let is_division = function == MathFunction::Invm;
            let values = per_lane!(|i| if is_division { a[i] / b[i] } else { a[i].sqrt() });
            return Ok(Results { flags: u32::MAX, ..finish(alu, values, None, mode) });
        }
        AluOp::Math(function) => approximate(function, alu.dst.ty, &a, seed),
        AluOp::Madm => return Err(not_modelled("the extra precision of `madm`")),
        _ => return Err(Fault::illegal("the operation takes integers")),
    };
    Ok(finish(alu, values, None, mode))
}

/// The lanes in which a minimum or maximum is `a`: a NaN loses, and −0 is below +0.
fn extremum<const N: usize>(condition: Condition, a: &[f64; N], b: &[f64; N]) -> u32 {
    let key = |x: f64| x.to_bits() as i64 ^ (x.to_bits() as i64 >> 63) & i64::MAX;
    let ordered =
        compare::<i64, N>(condition, &per_lane!(|i| key(a[i])), &per_lane!(|i| key(b[i])));
    let is_nan = |x| compare(Condition::Ne, x, x);
    (ordered | is_nan(b)) & !is_nan(a)
}

/// `math`: one of the two floats around the true result, as seed and input decide. So the error is
/// under 1 ulp, and a result that a float can hold is exact.
fn approximate<const N: usize>(
    function: MathFunction,
    ty: DataType,
    x: &[f64; N],
    seed: u64,
) -> [f64; N] {
    let exact = x.map(|x| match function {
        MathFunction::Inv | MathFunction::Invm => 1.0 / x,
        MathFunction::Log => x.log2(),
        MathFunction::Exp => x.exp2(),
        MathFunction::Sqt => x.sqrt(),
        MathFunction::Rsqt | MathFunction::Rsqtm => 1.0 / x.sqrt(),
        MathFunction::Sin => x.sin(),
        MathFunction::Cos => x.cos(),
    });
    let rounding = |lane: usize| {
        // IGC's division needs `inv` not to err low on a mantissa of nearly all ones (isa.md 3.2).
        let is_delicate =
            function == MathFunction::Inv && x[lane].to_bits() >> 37 & 0x7FFF == 0x7FFF;
        let is_extreme = match ty {
            DataType::Hf => !nearest_half(exact[lane]).is_normal(),
            _ => !(exact[lane] as f32).is_normal(),
        };
        match noise::mix(seed, x[lane].to_bits()) % 2 {
            _ if is_delicate || is_extreme => Rounding::Nearest,
            0 => Rounding::Up,
            _ => Rounding::Down,
        }
    };
    decode(ty, &encode_directed(ty, &exact, &[0.0; N], rounding))
}
