//! Compares float results with a reference in double precision, within an allowance.

use half::f16;

use super::evaluate::{Lane, Operation, Signature, Type};

pub const F16: Lane = Lane::Float(16);
pub const F32: Lane = Lane::Float(32);
pub const F64: Lane = Lane::Float(64);

impl Lane {
    pub fn encode(self, x: f64) -> u64 {
        match self {
            F16 => f16::from_f64(x).to_bits().into(),
            F32 => (x as f32).to_bits().into(),
            F64 => x.to_bits(),
            _ => (x as i64 as u32).into(),
        }
    }

    pub fn decode(self, bits: u64) -> f64 {
        match self {
            F16 => f16::from_bits(bits as u16).into(),
            F32 => f32::from_bits(bits as u32).into(),
            F64 => f64::from_bits(bits),
            _ => (bits as i32).into(),
        }
    }

    /// The gap between neighbouring numbers around `x`.
    pub fn ulp(self, x: f64) -> f64 {
        let bits = self.encode(x.abs());
        if x.is_finite() { (self.decode(bits | 1) - self.decode(bits & !1)).abs() } else { 0.0 }
    }
}

/// How far a result may be from the exact one, rounded: so many ULP, plus a fixed amount.
#[derive(Clone, Copy)]
pub struct Allowance(pub f64, pub f64);

pub const EXACT: Allowance = Allowance(0.0, 0.0);

pub fn ulp(count: f64) -> Allowance {
    Allowance(count, 0.0)
}

pub fn lanes(types: &[Type]) -> Vec<Lane> {
    types.iter().flat_map(|ty| vec![ty.lane; ty.scalars()]).collect()
}

pub fn check_rows(
    (operation, operands, results): (Operation, &[Type], &[Type]),
    rows: &[Vec<f64>],
    reference: impl Fn(&[f64]) -> (Vec<f64>, Allowance),
) {
    let (inputs, outputs) = (lanes(operands), lanes(results));
    let encode = |row: &Vec<f64>| inputs.iter().zip(row).map(|(lane, &x)| lane.encode(x)).collect();
    let rows: Vec<Vec<u64>> = rows.iter().map(encode).collect();
    let signature = Signature { operation, operands: operands.into(), results: results.into() };
    signature.evaluate(&rows, |row, found| {
        let row: Vec<f64> =
            inputs.iter().zip(&rows[row]).map(|(lane, &x)| lane.decode(x)).collect();
        let (expected, Allowance(ulps, fixed)) = reference(&row);
        assert_eq!(expected.len(), found.len());
        for ((lane, &found), &exact) in outputs.iter().zip(found).zip(&expected) {
            let (found, wanted) = (lane.decode(found), lane.decode(lane.encode(exact)));
            let is_near = (found - wanted).abs() <= ulps * lane.ulp(wanted) + fixed;
            if !(is_near || found == wanted || found.is_nan() && wanted.is_nan()) {
                return Err(format!("{row:?} gives {found:e}, not {wanted:e}"));
            }
        }
        Ok(())
    });
}
