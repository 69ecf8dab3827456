//! Operations on integers (isa.md 3.3).

use xelift_isa::{AluOp, Condition, DataType, Modifier};

use super::alu::{AluStep, Results, compare};
use super::float::{self, Mode};
use super::operand::{Operand, extend};
use super::registers::Registers;
use crate::fault::{Fault, Result};

#[inline(always)]
fn read<const N: usize>(op: AluOp, source: &Operand, registers: &Registers) -> [i64; N] {
    let values = source.read::<N>(registers);
    match source.modifier {
        Modifier::None => values,
        Modifier::Negate if op.is_logic() => per_lane!(|i| !values[i]),
        Modifier::Negate => per_lane!(|i| values[i].wrapping_neg()),
        Modifier::Abs => per_lane!(|i| magnitude(values[i], source.ty)),
        Modifier::NegateAbs => per_lane!(|i| magnitude(values[i], source.ty).wrapping_neg()),
    }
}

fn magnitude(value: i64, ty: DataType) -> i64 {
    if ty == DataType::Uq { value } else { value.wrapping_abs() }
}

/// The least and greatest value of an integer type.
pub(super) fn range(ty: DataType) -> (i128, i128) {
    let bits = 8 * u32::from(ty.bytes());
    if extend(-1, ty) < 0 && ty != DataType::Uq {
        (-1 << (bits - 1), (1 << (bits - 1)) - 1)
    } else {
        (0, (1 << bits) - 1)
    }
}

/// The number that a lane's 64 bits stand for.
fn exact(value: i64, is_unsigned_64: bool) -> i128 {
    if is_unsigned_64 { (value as u64).into() } else { value.into() }
}

fn compare_as<const N: usize>(
    unsigned: bool,
    condition: Condition,
    a: &[i64; N],
    b: &[i64; N],
) -> u32 {
    if unsigned {
        compare::<u64, N>(condition, &per_lane!(|i| a[i] as u64), &per_lane!(|i| b[i] as u64))
    } else {
        compare(condition, a, b)
    }
}

#[inline(always)]
pub(super) fn run<const N: usize>(
    alu: &AluStep,
    registers: &mut Registers,
    enabled: u32,
    chosen: u32,
    mode: Mode,
) -> Result<Results<N>> {
    let (op, ty) = (alu.op, alu.dst.ty);
    let first = read::<N>(op, &alu.srcs[0], registers);
    let second = if matches!(op, AluOp::Mov) { [0; N] } else { read(op, &alu.srcs[1], registers) };
    let third = |registers: &Registers| read::<N>(op, &alu.srcs[2], registers);
    macro_rules! each {
        (|$a:ident $(, $b:ident $(, $c:ident)?)?| $value:expr) => {{
            $($(let $c = third(registers);)?)?
            per_lane!(|i| {
                let $a = first[i];
                $(let $b = second[i]; $(let $c = $c[i];)?)?
                $value
            })
        }};
    }
    // The width that shifts and rotations work in.
    let bits = || 8 * u32::from(ty.bytes().max(alu.srcs[0].ty.bytes()));
    let count_mask = || if bits() == 64 { 63 } else { 31 };

    let mut values: [i64; N] = match op {
        AluOp::Mov => first,
        AluOp::Add => each!(|a, b| a.wrapping_add(b)),
        AluOp::Add3 => each!(|a, b, c| a.wrapping_add(b).wrapping_add(c)),
        AluOp::Mul => each!(|a, b| a.wrapping_mul(b)),
        AluOp::Mad => each!(|a, b, c| a.wrapping_add(b.wrapping_mul(c))),
        AluOp::Avg => each!(|a, b| a.wrapping_add(b).wrapping_add(1) >> 1),
        AluOp::Not => each!(|a| !a),
        AluOp::And => each!(|a, b| a & b),
        AluOp::Or => each!(|a, b| a | b),
        AluOp::Xor => each!(|a, b| a ^ b),
        AluOp::Bfn(table) => {
            let rows: [i64; 8] = std::array::from_fn(|row| -i64::from(table >> row & 1));
            each!(|a, b, c| boolean_function(&rows, a, b, c))
        }
        AluOp::Shl => {
            let counts = count_mask();
            each!(|a, b| a << (b & counts))
        }
        AluOp::Asr if alu.srcs[0].ty != DataType::Uq => {
            let counts = count_mask();
            each!(|a, b| a >> (b & counts))
        }
        AluOp::Shr | AluOp::Asr => {
            let (counts, ones) = (count_mask(), u64::MAX >> (64 - bits().max(16)));
            each!(|a, b| ((a as u64 & ones) >> (b & counts)) as i64)
        }
        AluOp::Rol => each!(|a, b| rotate_left(a, b, bits())),
        AluOp::Ror => each!(|a, b| rotate_left(a, b.wrapping_neg(), bits())),
        AluOp::Cmp | AluOp::Sel | AluOp::Csel => {
            let holds = match (alu.condition, op) {
                (None, _) => chosen,
                (Some(condition), AluOp::Csel) => compare(condition, &third(registers), &[0; N]),
                (Some(condition), _) => compare_as(alu.is_unsigned_64, condition, &first, &second),
            };
            if op == AluOp::Cmp {
                return Ok(Results::of_comparison(holds));
            }
            per_lane!(|i| if holds & 1 << i != 0 { first[i] } else { second[i] })
        }
        AluOp::Lzd => each!(|a| (a as u32).leading_zeros().into()),
        AluOp::Fbh if alu.srcs[0].ty == DataType::D => {
            each!(|a| position((a ^ a >> 63) as u32, u32::leading_zeros))
        }
        AluOp::Fbh => each!(|a| position(a as u32, u32::leading_zeros)),
        AluOp::Fbl => each!(|a| position(a as u32, u32::trailing_zeros)),
        AluOp::Cbit => each!(|a| (a as u32).count_ones().into()),
        AluOp::Bfrev => each!(|a| (a as u32).reverse_bits().into()),
        AluOp::Bfe => each!(|width, offset, value| extract(width & 31, offset & 31, value, ty)),
        AluOp::Bfi1 => each!(|width, offset| ((1 << (width & 31)) - 1) << (offset & 31)),
        AluOp::Bfi2 => {
            each!(|mask, new, old| new << (mask as u32).trailing_zeros() & mask | old & !mask)
        }
        AluOp::Mac => {
            let (sums, products) =
                (alu.read_accumulator::<N>(registers), each!(|a, b| a.wrapping_mul(b)));
            per_lane!(|i| sums[i].wrapping_add(products[i]))
        }
        AluOp::Addc | AluOp::Subb | AluOp::Mach | AluOp::Macl => {
            let (result, other) = two_results(alu, first, second, registers);
            if alu.writes_accumulator {
                alu.write_accumulator(registers, &other, enabled);
            }
            result
        }
        AluOp::Frc
        | AluOp::Rndu
        | AluOp::Rndd
        | AluOp::Rnde
        | AluOp::Rndz
        | AluOp::Madm
        | AluOp::Math(_) => {
            return Err(Fault::illegal("the operation takes floats"));
        }
    };

    if ty.is_float() {
        return Ok(float::from_integers(alu, &values, mode));
    }
    let unclamped = values;
    if alu.saturate {
        let (least, greatest) = range(ty);
        values = per_lane!(|i| exact(values[i], alu.is_unsigned_64).clamp(least, greatest) as i64);
    }
    let flags = match alu.condition {
        Some(condition) if alu.sets_flag => {
            let written: [i64; N] = per_lane!(|i| extend(values[i], ty));
            match condition {
                Condition::Overflow => compare(Condition::Ne, &written, &unclamped),
                _ => compare_as(ty == DataType::Uq, condition, &written, &[0; N]),
            }
        }
        _ => 0,
    };
    Ok(Results { values, flags })
}

/// What goes to the destination, and what to the accumulator.
fn two_results<const N: usize>(
    alu: &AluStep,
    a: [i64; N],
    b: [i64; N],
    registers: &Registers,
) -> ([i64; N], [i64; N]) {
    let whole: [i64; N] = match alu.op {
        AluOp::Addc => per_lane!(|i| a[i] as u32 as i64 + b[i] as u32 as i64),
        AluOp::Subb => per_lane!(|i| a[i] as u32 as i64 - b[i] as u32 as i64),
        // A `mul` has left the product with src1's low word. This adds the product with src1's high
        // word.
        _ => {
            let low = alu.read_accumulator::<N>(registers);
            per_lane!(|i| low[i].wrapping_add(a[i].wrapping_mul(b[i] >> 16) << 16))
        }
    };
    match alu.op {
        AluOp::Mach => (per_lane!(|i| whole[i] >> 32), whole),
        AluOp::Macl => (whole, whole),
        _ => (whole, per_lane!(|i| whole[i] >> 32 & 1)),
    }
}

/// `rows` holds all ones or zero for each row of the truth table.
#[inline(always)]
fn boolean_function(rows: &[i64; 8], a: i64, b: i64, c: i64) -> i64 {
    let low = b & (a & rows[3] | !a & rows[2]) | !b & (a & rows[1] | !a & rows[0]);
    let high = b & (a & rows[7] | !a & rows[6]) | !b & (a & rows[5] | !a & rows[4]);
    c & high | !c & low
}

fn rotate_left(value: i64, count: i64, bits: u32) -> i64 {
    let (value, count) = (value as u64 & u64::MAX >> (64 - bits), count as u32 % bits);
    (value << count | value >> ((bits - count) % bits)) as i64
}

/// The position of the bit that `count` finds, or all ones if there is none.
fn position(value: u32, count: fn(u32) -> u32) -> i64 {
    if value == 0 { -1 } else { count(value).into() }
}

fn extract(width: i64, offset: i64, value: i64, ty: DataType) -> i64 {
    let width = width.min(32 - offset);
    if width == 0 {
        return 0;
    }
    let top = value << (64 - width - offset);
    if ty == DataType::D { top >> (64 - width) } else { (top as u64 >> (64 - width)) as i64 }
}

pub(super) fn to_float_parts(value: i64, is_unsigned_64: bool) -> (f64, f64) {
    let exact = exact(value, is_unsigned_64);
    let nearest = exact as f64;
    (nearest, (exact - nearest as i128) as f64)
}
