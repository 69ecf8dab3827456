//! The instructions of `SPV_INTEL_shader_integer_functions2`.

use cranelift_codegen::ir::Opcode::{Bitrev, Clz, Smax, Smin, Umax, Umin};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I16;
use spirv::Op;

use super::Translator;
use crate::Result;
use crate::spirv::emit::{Emitter, Scalar};
use crate::spirv::words::Instruction;

impl Translator<'_> {
    pub(super) fn intel_integer_instruction(&mut self, inst: Instruction) -> Result<bool> {
        let emit = self.emit;
        let leading_zeros = |a| emit.integer_unary(Clz, a);
        match inst.op {
            Op::UCountLeadingZerosINTEL => self.map(inst, |[a]| leading_zeros(a)),
            Op::UCountTrailingZerosINTEL => {
                self.map(inst, |[a]| leading_zeros(emit.integer_unary(Bitrev, a)))
            }
            op if let Some(function) = binary_function(op) => {
                self.map(inst, |[a, b]| function(emit, a, b))
            }
            _ => return Ok(false),
        }?;
        Ok(true)
    }
}

fn binary_function(op: Op) -> Option<fn(&Emitter, Scalar, Scalar) -> Scalar> {
    const ONE: Scalar = Scalar::Constant(I16, 1);
    Some(match op {
        Op::AbsISubINTEL => |e, a, b| e.isub(e.integer(Smax, a, b), e.integer(Smin, a, b)),
        Op::AbsUSubINTEL => |e, a, b| e.isub(e.integer(Umax, a, b), e.integer(Umin, a, b)),
        Op::IAddSatINTEL => |e, a, b| {
            let sum = e.iadd(a, b);
            saturate(e, a, sum, e.and(e.xor(sum, a), e.xor(sum, b)))
        },
        Op::ISubSatINTEL => |e, a, b| {
            let difference = e.isub(a, b);
            saturate(e, a, difference, e.and(e.xor(difference, a), e.xor(a, b)))
        },
        Op::UAddSatINTEL => |e, a, b| e.iadd(a, e.integer(Umin, b, e.xor(a, a.like(-1)))),
        Op::USubSatINTEL => |e, a, b| e.isub(a, e.integer(Umin, a, b)),
        // The bits that both have count twice in the sum, and the others once.
        Op::IAverageINTEL => |e, a, b| e.iadd(e.and(a, b), e.sshr(e.xor(a, b), ONE)),
        Op::UAverageINTEL => |e, a, b| e.iadd(e.and(a, b), e.ushr(e.xor(a, b), ONE)),
        Op::IAverageRoundedINTEL => |e, a, b| e.isub(e.or(a, b), e.sshr(e.xor(a, b), ONE)),
        Op::UAverageRoundedINTEL => |e, a, b| e.isub(e.or(a, b), e.ushr(e.xor(a, b), ONE)),
        Op::IMul32x16INTEL => |e, a, b| e.imul(a, e.sign_extend(e.zero_extend(b, I16), a.ty())),
        Op::UMul32x16INTEL => |e, a, b| e.imul(a, e.zero_extend(e.zero_extend(b, I16), a.ty())),
        _ => return None,
    })
}

/// `wrapped`, or where `overflow` is negative the limit that has the sign of `first`.
fn saturate(emit: &Emitter, first: Scalar, wrapped: Scalar, overflow: Scalar) -> Scalar {
    let sign = emit.sshr(first, Scalar::u32(first.ty().bits() - 1));
    let limit = emit.xor(sign, emit.ushr(first.like(-1), Scalar::u32(1)));
    emit.select(emit.icmp(IntCC::SignedLessThan, overflow, first.like(0)), limit, wrapped)
}
