//! Reading integer constants.

use cranelift_codegen::ir::{DataFlowGraph, InstructionData, Type, Value};

/// The low bits that one lane of `ty` occupies.
pub(crate) fn bit_mask(ty: Type) -> u64 {
    u64::MAX >> 64_u32.saturating_sub(ty.lane_bits())
}

/// The low bits of a number that a scalar of type `ty` has, as a signed number.
pub(crate) fn sign_extend(ty: Type, bits: u64) -> i64 {
    let unused = 64 - ty.bits();
    (bits << unused).cast_signed() >> unused
}

/// The value of an `iconst`, zero-extended.
pub(crate) fn unsigned_constant(dfg: &DataFlowGraph, value: Value) -> Option<u64> {
    match dfg.insts[dfg.value_def(value).inst()?] {
        InstructionData::UnaryImm { imm, .. } => {
            Some(imm.bits().cast_unsigned() & bit_mask(dfg.value_type(value)))
        }
        _ => None,
    }
}

/// The value of an `iconst`, sign-extended.
pub(crate) fn signed_constant(dfg: &DataFlowGraph, value: Value) -> Option<i64> {
    Some(sign_extend(dfg.value_type(value), unsigned_constant(dfg, value)?))
}
