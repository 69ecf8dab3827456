//! Vector and matrix instructions, against the host's arithmetic in double precision.

use spirv::{GlslStd450Op as Glsl, Op};

use super::evaluate::Type;
use super::precision::{Allowance, EXACT, F32, F64, check_rows, lanes, ulp};

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Rows of multiples of 1/8 up to 2, with some zeros and ones among them.
fn random_rows(length: usize) -> Vec<Vec<f64>> {
    let mut rng = fastrand::Rng::with_seed(length as u64);
    (0..24).map(|_| (0..length).map(|_| f64::from(rng.i8(-16..=16)) / 8.0).collect()).collect()
}

#[test]
fn geometry() {
    for (lane, size) in [(F32, 1), (F32, 3), (F32, 4), (F64, 2)] {
        let (vector, scalar, n) = (lane.vector(size), lane.scalar(), size as usize);
        let test = |op: Glsl,
                    operands: &[Type],
                    result,
                    reference: &dyn Fn(&[&[f64]]) -> Vec<f64>| {
            let mut rows = random_rows(lanes(operands).len());
            rows.retain(|row| dot(&row[..n], &row[..n]) > 0.0);
            // The sums of products are exact, so only a root and a few roundings remain.
            let allowance = Allowance(5.0, if op == Glsl::Refract { lane.ulp(256.0) } else { 0.0 });
            let split = |row: &[f64]| (reference(&row.chunks(n).collect::<Vec<_>>()), allowance);
            check_rows((op.into(), operands, &[result]), &rows, split);
        };
        let blend = |a: f64, x: &[f64], b: f64, y: &[f64]| -> Vec<f64> {
            x.iter().zip(y).map(|(x, y)| a * x + b * y).collect()
        };
        let length = |v: &[f64]| dot(v, v).sqrt();
        test(Glsl::Length, &[vector], scalar, &|v| vec![length(v[0])]);
        test(Glsl::Distance, &[vector; 2], scalar, &|v| {
            vec![length(&blend(1.0, v[0], -1.0, v[1]))]
        });
        test(Glsl::Normalize, &[vector], vector, &|v| blend(length(v[0]).recip(), v[0], 0.0, v[0]));
        test(Glsl::Reflect, &[vector; 2], vector, &|v| {
            blend(1.0, v[0], -2.0 * dot(v[0], v[1]), v[1])
        });
        test(Glsl::FaceForward, &[vector; 3], vector, &|v| {
            blend(if dot(v[1], v[2]) < 0.0 { 1.0 } else { -1.0 }, v[0], 0.0, v[0])
        });
        test(Glsl::Refract, &[vector, vector, scalar], vector, &|v| {
            let (cosine, eta) = (dot(v[0], v[1]), v[2][0]);
            let k = 1.0 - eta * eta * (1.0 - cosine * cosine);
            if k < 0.0 { vec![0.0; n] } else { blend(eta, v[0], -(eta * cosine + k.sqrt()), v[1]) }
        });
        if size == 3 {
            let component =
                |v: &[&[f64]], i: usize, j: usize| v[0][i] * v[1][j] - v[0][j] * v[1][i];
            test(Glsl::Cross, &[vector; 2], vector, &|v| {
                (1..4).map(|axis| component(v, axis % 3, (axis + 1) % 3)).collect()
            });
        }
    }
}

#[test]
fn matrices() {
    use glam::DMat4;
    // A smaller matrix sits in the corner of an identity.
    let widen = |elements: &[f64], rows: usize| {
        let mut wide = DMat4::IDENTITY.to_cols_array();
        (0..elements.len()).for_each(|at| wide[at / rows * 4 + at % rows] = elements[at]);
        DMat4::from_cols_array(&wide)
    };
    let corner = |wide: DMat4, rows: usize, columns: usize| -> Vec<f64> {
        (0..rows * columns).map(|at| wide.col(at / rows)[at % rows]).collect()
    };
    for (lane, size) in [(F32, 2), (F32, 3), (F32, 4), (F64, 3)] {
        let (square, n) = (&[Type { lane, rows: size, columns: size }][..], size as usize);
        let mut rows = random_rows(n * n);
        check_rows((Glsl::Determinant.into(), square, &[lane.scalar()]), &rows, |m| {
            (vec![widen(m, n).determinant()], EXACT)
        });
        rows.retain(|m| widen(m, n).determinant() != 0.0);
        check_rows((Glsl::MatrixInverse.into(), square, square), &rows, |m| {
            (corner(widen(m, n).inverse(), n, n), ulp(3.0))
        });
    }
    let matrix = |rows, columns| Type { lane: F32, rows, columns };
    let product =
        (Op::MatrixTimesMatrix.into(), &[matrix(3, 4), matrix(4, 2)][..], &[matrix(3, 2)][..]);
    check_rows(product, &random_rows(20), |m| {
        (corner(widen(&m[..12], 3) * widen(&m[12..], 4), 3, 2), EXACT)
    });
    let transpose = (Op::Transpose.into(), &[matrix(2, 3)][..], &[matrix(3, 2)][..]);
    check_rows(transpose, &random_rows(6), |m| (corner(widen(m, 2).transpose(), 3, 2), EXACT));
}
