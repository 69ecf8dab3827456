//! Half precision for the oracle. Cranelift's interpreter cannot compute in f16, so it computes in
//! f64. That has enough digits for even an `fma` to come out as if it were rounded once.

use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::immediates::Ieee16;
use half::f16;

/// An f16 as an f64; any other value as it is.
pub(super) fn widened(value: &DataValue) -> DataValue {
    match value {
        DataValue::F16(x) => DataValue::F64(f16::from_bits(x.bits()).to_f64().into()),
        other => other.clone(),
    }
}

/// The nearest f16, ties to even. It is found by search, so as to share nothing with the compiler.
pub(super) fn nearest(number: f64) -> DataValue {
    let value = |bits| f16::from_bits(bits).to_f64().min(65536.0);
    let (mut below, mut above) = (0, f16::INFINITY.to_bits());
    while above - below > 1 {
        let middle = u16::midpoint(below, above);
        *(if value(middle) <= number.abs() { &mut below } else { &mut above }) = middle;
    }
    let magnitude = match number.abs().partial_cmp(&value(below).midpoint(value(above))) {
        None => f16::NAN.to_bits(),
        Some(side) if side.is_lt() || side.is_eq() && below % 2 == 0 => below,
        Some(_) => above,
    };
    DataValue::F16(Ieee16::with_bits(magnitude | u16::from(number.is_sign_negative()) << 15))
}
