//! The constant arguments of subgroup operations.

use cranelift_codegen::ir::{DataFlowGraph, Inst, Type};

use super::{Intrinsic, Intrinsics, bit_mask, resolve, unsigned_constant};
use crate::{Error, ErrorKind, Result};

/// The most lanes that a thread has on any target. A ballot has a bit for each.
pub(crate) const MAX_SUBGROUP_SIZE: u32 = 32;

/// How a reduction or a scan combines two values. In CLIF it is the number given here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SubgroupOp {
    /// The sum. Floats are added in no particular order.
    Add = 0,
    /// The product. Floats are multiplied in no particular order.
    Mul = 1,
    /// The lesser signed integer or float. A NaN counts only if both are NaNs.
    Min = 2,
    /// The greater signed integer or float. A NaN counts only if both are NaNs.
    Max = 3,
    /// The lesser unsigned integer.
    UnsignedMin = 4,
    /// The greater unsigned integer.
    UnsignedMax = 5,
    /// The bitwise and of integers.
    And = 6,
    /// The bitwise or of integers.
    Or = 7,
    /// The bitwise exclusive or of integers.
    Xor = 8,
}

impl SubgroupOp {
    /// In the order of their numbers.
    pub(crate) const ALL: [Self; 9] = {
        use SubgroupOp::*;
        [Add, Mul, Min, Max, UnsignedMin, UnsignedMax, And, Or, Xor]
    };

    /// The operation of a verified reduction or scan.
    pub(crate) fn of(dfg: &DataFlowGraph, inst: Inst) -> Self {
        let number = unsigned_constant(dfg, dfg.inst_args(inst)[1]);
        Self::ALL[number.expect("the verifier wants a constant") as usize]
    }

    pub(crate) fn takes_floats(self) -> bool {
        matches!(self, Self::Add | Self::Mul | Self::Min | Self::Max)
    }

    /// The bits of the scalar that leaves any other as it is.
    pub(crate) fn identity(self, ty: Type) -> u64 {
        let (ones, sign) = (bit_mask(ty), 1 << (ty.bits() - 1));
        let fraction_bits = super::fold::fraction_bits(ty);
        let infinity = (ones ^ sign) >> fraction_bits << fraction_bits;
        match self {
            Self::Mul if ty.is_float() => infinity >> 1 & infinity,
            Self::Min if ty.is_float() => infinity,
            Self::Max if ty.is_float() => infinity | sign,
            Self::Add | Self::UnsignedMax | Self::Or | Self::Xor => 0,
            Self::Mul => 1,
            Self::Min => ones ^ sign,
            Self::Max => sign,
            Self::UnsignedMin | Self::And => ones,
        }
    }
}

/// What the table of intrinsics cannot say about a call, whose constants are in range.
pub(super) fn check(
    dfg: &DataFlowGraph,
    intrinsics: &Intrinsics,
    inst: Inst,
    intrinsic: Intrinsic,
) -> Result<()> {
    use Intrinsic::*;
    let arguments = dfg.inst_args(inst);
    let refuse = |fault: &str| {
        Err(Error::new(ErrorKind::Invalid, format!("`%{}` {fault}", intrinsic.name())))
    };
    let is_token = |value| {
        let definition = dfg.value_def(resolve(dfg, value)).inst();
        definition.and_then(|it| intrinsics.called_by(dfg, it)) == Some(LoopToken)
    };
    match intrinsic {
        Reduce | ClusteredReduce | InclusiveScan | ExclusiveScan
            if dfg.value_type(arguments[0]).lane_type().is_float()
                && !SubgroupOp::of(dfg, inst).takes_floats() =>
        {
            refuse("can only add or multiply floats, or find the least or the greatest")
        }
        Rotate | ClusteredReduce
            if !unsigned_constant(dfg, arguments[2]).is_some_and(u64::is_power_of_two) =>
        {
            refuse("needs a cluster size that is a power of two")
        }
        KeepInLoop if !is_token(arguments[0]) => {
            refuse("needs the result of `%xe_loop_token` itself, not a copy or a block parameter")
        }
        _ => Ok(()),
    }
}
