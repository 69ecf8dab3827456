//! Integer instructions in every width, against 128-bit arithmetic.

use spirv::{GlslStd450Op as Glsl, Op};

use super::evaluate::{Lane, Operation, Signature, Type, combinations};

const WIDTHS: [u32; 4] = [8, 16, 32, 64];

/// An operand, read both ways.
#[derive(Clone, Copy, Debug)]
struct Int {
    u: i128,
    s: i128,
}

type Binary<T> = fn(Int, Int) -> T;

fn truncate(value: i128, lane: Lane) -> u64 {
    let Lane::Int(bits) = lane else { return value as u64 };
    value as u64 & u64::MAX >> (64 - bits)
}

fn edges(bits: u32) -> Vec<i128> {
    let half = 1 << (bits - 1);
    vec![0, 1, 2, 7, -1, -3, half - 1, -half, 0x5a3c_96e1_d2b4_7869]
}

/// `reference` returns nothing where the result is undefined.
fn check_types(
    operation: impl Into<Operation>,
    (operands, results): (&[Type], &[Lane]),
    domains: &[&[i128]],
    reference: impl Fn(&[Int]) -> Option<Vec<i128>>,
) {
    let lanes: Vec<Lane> = operands.iter().flat_map(|ty| vec![ty.lane; ty.scalars()]).collect();
    let case = |row: Vec<i128>| {
        let bits: Vec<u64> = row.iter().zip(&lanes).map(|(&x, &lane)| truncate(x, lane)).collect();
        let read = |(&bits, &lane): (&u64, &Lane)| {
            let (u, modulus) = (i128::from(bits), i128::from(truncate(-1, lane)) + 1);
            Int { u, s: if u >= modulus / 2 { u - modulus } else { u } }
        };
        let exact = reference(&bits.iter().zip(&lanes).map(read).collect::<Vec<_>>())?;
        Some((bits, exact.iter().zip(results).map(|(&x, &lane)| truncate(x, lane)).collect()))
    };
    let (rows, expected): (Vec<Vec<u64>>, Vec<Vec<u64>>) =
        combinations(domains).into_iter().filter_map(case).unzip();
    let results = results.iter().map(|lane| lane.scalar()).collect();
    let signature = Signature { operation: operation.into(), operands: operands.into(), results };
    signature.evaluate(&rows, |row, found| match found == expected[row] {
        true => Ok(()),
        false => Err(format!("{:x?} gives {found:x?}, not {:x?}", rows[row], expected[row])),
    });
}

/// An operation whose operands and result have one width.
fn check<const N: usize>(
    op: impl Into<Operation>,
    bits: u32,
    reference: impl Fn([Int; N]) -> Option<i128>,
) {
    let types = (&[Lane::Int(bits).scalar(); N][..], &[Lane::Int(bits)][..]);
    check_types(op, types, &[&edges(bits)[..]; N], |x| {
        Some(vec![reference(x.try_into().unwrap())?])
    });
}

#[test]
fn arithmetic() {
    for bits in WIDTHS {
        check(Op::IAdd, bits, |[a, b]| Some(a.u + b.u));
        check(Op::ISub, bits, |[a, b]| Some(a.u - b.u));
        check(Op::IMul, bits, |[a, b]| Some(a.s * b.s));
        check(Op::SNegate, bits, |[a]| Some(-a.s));
        check(Glsl::SAbs, bits, |[a]| Some(a.s.abs()));
        check(Glsl::SSign, bits, |[a]| Some(a.s.signum()));
        check(Glsl::UClamp, bits, |[x, a, b]| (a.u <= b.u).then(|| x.u.clamp(a.u, b.u)));
        check(Glsl::SClamp, bits, |[x, a, b]| (a.s <= b.s).then(|| x.s.clamp(a.s, b.s)));
    }
    check(Glsl::UMin, 32, |[a, b]| Some(a.u.min(b.u)));
    check(Glsl::UMax, 32, |[a, b]| Some(a.u.max(b.u)));
    check(Glsl::SMin, 32, |[a, b]| Some(a.s.min(b.s)));
    check(Glsl::SMax, 32, |[a, b]| Some(a.s.max(b.s)));
}

#[test]
fn division() {
    for bits in WIDTHS {
        let is_defined = |a: Int, b: Int| b.s != 0 && a.s / b.s < 1 << (bits - 1);
        check(Op::UDiv, bits, |[a, b]| a.u.checked_div(b.u));
        check(Op::UMod, bits, |[a, b]| a.u.checked_rem(b.u));
        check(Op::SDiv, bits, |[a, b]| is_defined(a, b).then(|| a.s / b.s));
        check(Op::SRem, bits, |[a, b]| is_defined(a, b).then(|| a.s % b.s));
        check(Op::SMod, bits, |[a, b]| is_defined(a, b).then(|| (a.s % b.s + b.s) % b.s));
    }
}

#[test]
fn carries_and_high_halves() {
    let functions: [(Op, Binary<i128>); 4] = [
        (Op::IAddCarry, |a, b| a.u + b.u),
        (Op::ISubBorrow, |a, b| a.u - b.u),
        (Op::UMulExtended, |a, b| a.u.wrapping_mul(b.u)),
        (Op::SMulExtended, |a, b| a.s * b.s),
    ];
    for bits in WIDTHS {
        let types = (&[Lane::Int(bits).scalar(); 2][..], &[Lane::Int(bits); 2][..]);
        for (op, function) in functions {
            check_types(op, types, &[&edges(bits)[..]; 2], |x| {
                let whole = function(x[0], x[1]);
                Some(vec![
                    whole,
                    if op == Op::ISubBorrow { -(whole >> bits) } else { whole >> bits },
                ])
            });
        }
    }
}

#[test]
fn shifts_and_bit_fields() {
    for bits in WIDTHS {
        let (lane, width, values) = (Lane::Int(bits), i128::from(bits), &edges(bits)[..]);
        let (value, count, result) = (lane.scalar(), Lane::Int(16).scalar(), &[lane][..]);
        let shift = |op: Op, function: fn(Int, i128) -> i128| {
            let domains = [values, &[0, 1, 5, width - 1]];
            check_types(op, (&[value, count], result), &domains, |x| {
                Some(vec![function(x[0], x[1].u)])
            });
        };
        shift(Op::ShiftLeftLogical, |a, count| a.u << count);
        shift(Op::ShiftRightLogical, |a, count| a.u >> count);
        shift(Op::ShiftRightArithmetic, |a, count| a.s >> count);

        let places = &[0, 1, 3, width - 1, width][..];
        let mask =
            |offset: Int, count: Int| (offset.u + count.u <= width).then(|| (1 << count.u) - 1);
        let types = (&[value, count, count][..], result);
        check_types(Op::BitFieldUExtract, types, &[values, places, places], |x| {
            Some(vec![x[0].u >> x[1].u & mask(x[1], x[2])?])
        });
        check_types(Op::BitFieldSExtract, types, &[values, places, places], |x| {
            let (mask, field) = (mask(x[1], x[2])?, x[0].u >> x[1].u);
            Some(vec![if field & mask > mask / 2 { field | !mask } else { field & mask }])
        });
        let domains = [&values[6..], &values[4..6], places, places];
        check_types(Op::BitFieldInsert, (&[value, value, count, count], result), &domains, |x| {
            let field = mask(x[2], x[3])? << x[2].u;
            Some(vec![x[0].u & !field | x[1].u << x[2].u & field])
        });
    }
}

#[test]
fn bits_are_counted_and_found() {
    let highest = |x: i128| Some(x.checked_ilog2().map_or(-1, i128::from));
    for bits in WIDTHS {
        check(Op::Not, bits, |[a]| Some(!a.u));
        check(Op::BitCount, bits, |[a]| Some(a.u.count_ones().into()));
        check(Op::BitReverse, bits, |[a]| Some(a.u.reverse_bits() >> (128 - bits)));
        check(Glsl::FindILsb, bits, |[a]| {
            Some(if a.u == 0 { -1 } else { a.u.trailing_zeros().into() })
        });
        check(Glsl::FindUMsb, bits, |[a]| highest(a.u));
        check(Glsl::FindSMsb, bits, |[a]| highest(a.s.max(!a.s)));
    }
}

#[test]
fn comparisons() {
    let functions: [(Op, Binary<bool>); 10] = [
        (Op::IEqual, |a, b| a.u == b.u),
        (Op::INotEqual, |a, b| a.u != b.u),
        (Op::ULessThan, |a, b| a.u < b.u),
        (Op::SLessThan, |a, b| a.s < b.s),
        (Op::ULessThanEqual, |a, b| a.u <= b.u),
        (Op::SLessThanEqual, |a, b| a.s <= b.s),
        (Op::UGreaterThan, |a, b| a.u > b.u),
        (Op::SGreaterThan, |a, b| a.s > b.s),
        (Op::UGreaterThanEqual, |a, b| a.u >= b.u),
        (Op::SGreaterThanEqual, |a, b| a.s >= b.s),
    ];
    for bits in [8, 64] {
        let types = (&[Lane::Int(bits).scalar(); 2][..], &[Lane::Bool][..]);
        for (op, holds) in functions {
            check_types(op, types, &[&edges(bits)[..]; 2], |x| {
                Some(vec![holds(x[0], x[1]).into()])
            });
        }
    }
}

#[test]
fn widths_change() {
    for (from, to) in [(8, 64), (16, 32), (64, 8), (32, 16), (32, 64)] {
        let types = (&[Lane::Int(from).scalar()][..], &[Lane::Int(to)][..]);
        check_types(Op::UConvert, types, &[&edges(from)], |x| Some(vec![x[0].u]));
        check_types(Op::SConvert, types, &[&edges(from)], |x| Some(vec![x[0].s]));
    }
    let words = edges(32);
    let (halves, domains) = (&[Lane::Int(32).vector(2)][..], [&words[..]; 2]);
    let join = |x: &[Int]| Some(vec![x[1].u << 32 | x[0].u]);
    check_types(Op::Bitcast, (halves, &[Lane::Int(64)]), &domains, join);
    check_types(Glsl::PackDouble2x32, (halves, &[Lane::Float(64)]), &domains, join);
}

#[test]
fn dot_products_saturate() {
    let (pair, sum) = (Lane::Int(8).vector(2), Lane::Int(32));
    let (bytes, sums) = (&[1, -1, -128][..], &[5, -1, 0x7fff_fff0, -0x7fff_fff0][..]);
    let (operands, domains) = ([pair, pair, sum.scalar()], [bytes, bytes, bytes, bytes, sums]);
    check_types(Op::SUDot, (&operands[..2], &[sum]), &domains[..4], |x| {
        Some(vec![x[0].s * x[2].u + x[1].s * x[3].u])
    });
    check_types(Op::SDotAccSat, (&operands, &[sum]), &domains, |x| {
        Some(vec![(x[0].s * x[2].s + x[1].s * x[3].s + x[4].s).clamp(-1 << 31, (1 << 31) - 1)])
    });
    check_types(Op::UDotAccSat, (&operands, &[sum]), &domains, |x| {
        Some(vec![(x[0].u * x[2].u + x[1].u * x[3].u + x[4].u).min((1 << 32) - 1)])
    });
}

#[test]
fn intel_functions() {
    for bits in WIDTHS {
        let signed = |x: i128| x.clamp(-1 << (bits - 1), (1 << (bits - 1)) - 1);
        let unsigned = |x: i128| x.clamp(0, (1 << bits) - 1);
        let leading = |x: i128| x.leading_zeros() + bits - 128;
        check(Op::UCountLeadingZerosINTEL, bits, |[a]| Some(leading(a.u).into()));
        check(Op::UCountTrailingZerosINTEL, bits, |[a]| {
            Some(a.u.trailing_zeros().min(bits).into())
        });
        check(Op::AbsISubINTEL, bits, |[a, b]| Some((a.s - b.s).abs()));
        check(Op::AbsUSubINTEL, bits, |[a, b]| Some((a.u - b.u).abs()));
        check(Op::IAddSatINTEL, bits, |[a, b]| Some(signed(a.s + b.s)));
        check(Op::ISubSatINTEL, bits, |[a, b]| Some(signed(a.s - b.s)));
        check(Op::UAddSatINTEL, bits, |[a, b]| Some(unsigned(a.u + b.u)));
        check(Op::USubSatINTEL, bits, |[a, b]| Some(unsigned(a.u - b.u)));
        check(Op::IAverageINTEL, bits, |[a, b]| Some((a.s + b.s) >> 1));
        check(Op::UAverageINTEL, bits, |[a, b]| Some((a.u + b.u) >> 1));
        check(Op::IAverageRoundedINTEL, bits, |[a, b]| Some((a.s + b.s + 1) >> 1));
        check(Op::UAverageRoundedINTEL, bits, |[a, b]| Some((a.u + b.u + 1) >> 1));
    }
    check(Op::IMul32x16INTEL, 32, |[a, b]| Some(a.s * i128::from(b.s as i16)));
    check(Op::UMul32x16INTEL, 32, |[a, b]| Some(a.u * i128::from(b.u as u16)));
}
