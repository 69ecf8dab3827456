//! Derivatives in compute shaders, which are differences between the lanes of a quad.

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::IntCC;
use spirv::Op;

use super::Translator;
use super::rays::Input;
use super::values::Reals;
use crate::spirv::emit::{Real, Scalar};
use crate::spirv::faults::invalid;
use crate::spirv::words::Instruction;
use crate::{Intrinsic, Result};

/// Which invocations form a quad.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DerivativeGroup {
    /// Four in a row.
    Linear,
    /// Two by two.
    Quads,
}

/// Each axis, as the bit that it has in a lane's index.
const X: u32 = 1;
const Y: u32 = 2;

impl<'a> Translator<'a> {
    /// Every quad must be whole.
    pub(super) fn check_derivative_group(&self) -> Result<()> {
        let workgroup = self.workgroups.finish();
        let [width, height, _] = workgroup.size;
        match self.derivative_group {
            Some(DerivativeGroup::Linear) if !workgroup.invocations().is_multiple_of(4) => Err(
                invalid("DerivativeGroupLinear needs a workgroup of a multiple of 4 invocations"),
            ),
            Some(DerivativeGroup::Quads) if !(width | height).is_multiple_of(2) => {
                Err(invalid("DerivativeGroupQuads needs a workgroup of even width and height"))
            }
            _ => Ok(()),
        }
    }

    /// One scalar of a built-in. Lanes take the invocations row by row, unless each four of them
    /// must hold a square.
    #[inline]
    pub(super) fn read_input(&self, input: Input, at: u32) -> Scalar {
        let emit = self.emit;
        if self.derivative_group != Some(DerivativeGroup::Quads)
            || !matches!(
                input.intrinsic,
                Intrinsic::LocalIndex | Intrinsic::LocalId | Intrinsic::GlobalId
            )
        {
            return input.read(emit, self.stage, at);
        }
        let size @ [width, height, _] = self.workgroups.finish().size;
        let divide =
            |a, b| [Opcode::Udiv, Opcode::Urem].map(|op| emit.integer(op, a, Scalar::u32(b)));
        let combine = |high, radix, low| emit.iadd(emit.imul(high, Scalar::u32(radix)), low);
        let [quad, corner] = divide(emit.input(Intrinsic::LocalIndex, None, &[]), 4);
        let ([quad_row, quad_column], [down, right]) = (divide(quad, width / 2), divide(corner, 2));
        let (x, row) = (combine(quad_column, 2, right), combine(quad_row, 2, down));
        let [z, y] = divide(row, height);
        let local = [x, y, z][at as usize];
        match input.intrinsic {
            Intrinsic::LocalIndex => combine(row, width, x),
            Intrinsic::LocalId => local,
            _ => combine(emit.input(Intrinsic::WorkgroupId, None, &[at]), size[at as usize], local),
        }
    }

    pub(super) fn require_derivatives(&self, inst: Instruction) -> Result<()> {
        let missing = || invalid(format!("{inst} needs a compute shader with a derivative group"));
        self.derivative_group.map(drop).ok_or_else(missing)
    }

    pub(super) fn derivative_instruction(&mut self, inst: Instruction) -> Result<bool> {
        let derivative: fn(Real<'a>) -> Real<'a> = match inst.op {
            Op::DPdx | Op::DPdxCoarse => |value| coarse(value, X),
            Op::DPdy | Op::DPdyCoarse => |value| coarse(value, Y),
            Op::Fwidth | Op::FwidthCoarse => {
                |value| coarse(value, X).abs() + coarse(value, Y).abs()
            }
            Op::DPdxFine => |value| fine(value, X),
            Op::DPdyFine => |value| fine(value, Y),
            Op::FwidthFine => |value| fine(value, X).abs() + fine(value, Y).abs(),
            _ => return Ok(false),
        };
        self.require_derivatives(inst)?;
        self.map_reals(inst, |[value]| derivative(value)).map(|()| true)
    }

    /// The gradients of a sample with an implicit level. A bias of 1 doubles them.
    pub(super) fn implicit_gradients(
        &self,
        inst: Instruction,
        point: &[Real<'a>],
        bias: Option<Real<'a>>,
    ) -> Result<[Reals<'a>; 2]> {
        self.require_derivatives(inst)?;
        let scale = bias.map(Real::exp2);
        let scaled = |step: Real<'a>| scale.map_or(step, |scale| step * scale);
        Ok([X, Y].map(|axis| point.iter().map(|&at| scaled(coarse(at, axis))).collect()))
    }
}

fn from_lane(value: Real, shuffle: Intrinsic, lane: u32) -> Real {
    value.emit.real(value.emit.across_lanes(shuffle, &[value.scalar, Scalar::u32(lane)]))
}

/// The difference along the quad's first row or column.
fn coarse(value: Real, axis: u32) -> Real {
    from_lane(value, Intrinsic::QuadBroadcast, axis) - from_lane(value, Intrinsic::QuadBroadcast, 0)
}

/// The difference along the lane's own row or column.
fn fine(value: Real, axis: u32) -> Real {
    let (emit, other) = (value.emit, from_lane(value, Intrinsic::ShuffleXor, axis));
    let side = emit.and(emit.apply(Intrinsic::LaneIndex, &[]), Scalar::u32(axis));
    (other - value).when(emit.icmp(IntCC::Equal, side, Scalar::u32(0)), value - other)
}
