//! Integer and Boolean operations. Specialization constants rely on all of them folding.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{InstBuilder, InstructionData, MemFlagsData, Opcode, Type, Value};

use super::{Emitter, Scalar, Shared};
use crate::ir::{bit_mask, unsigned_constant};

pub(super) fn sign_extend(ty: Type, bits: u64) -> i64 {
    let unused = 64 - ty.bits();
    (bits << unused).cast_signed() >> unused
}

/// A division by zero, which SPIR-V leaves undefined, gives zero.
fn fold(op: Opcode, ty: Type, a: u64, b: u64) -> Option<u64> {
    let (signed_a, signed_b) = (sign_extend(ty, a), sign_extend(ty, b));
    let count = b as u32 & (ty.bits() - 1);
    let bits = match op {
        Opcode::Iadd => a.wrapping_add(b),
        Opcode::Isub => a.wrapping_sub(b),
        Opcode::Imul => a.wrapping_mul(b),
        Opcode::Udiv | Opcode::Urem | Opcode::Sdiv | Opcode::Srem if b == 0 => 0,
        Opcode::Udiv => a / b,
        Opcode::Urem => a % b,
        Opcode::Sdiv => signed_a.wrapping_div(signed_b).cast_unsigned(),
        Opcode::Srem => signed_a.wrapping_rem(signed_b).cast_unsigned(),
        Opcode::Band => a & b,
        Opcode::Bor => a | b,
        Opcode::Bxor => a ^ b,
        Opcode::Ishl => a << count,
        Opcode::Ushr => a >> count,
        Opcode::Sshr => (signed_a >> count).cast_unsigned(),
        Opcode::Umin => a.min(b),
        Opcode::Umax => a.max(b),
        Opcode::Smin => signed_a.min(signed_b).cast_unsigned(),
        Opcode::Smax => signed_a.max(signed_b).cast_unsigned(),
        _ => return None,
    };
    Some(bits & bit_mask(ty))
}

macro_rules! shorthands {
    ($($name:ident = $op:ident),*) => {$(
        pub(in crate::spirv) fn $name(&self, a: Scalar, b: Scalar) -> Scalar {
            self.integer(Opcode::$op, a, b)
        }
    )*};
}

impl Emitter<'_> {
    shorthands!(iadd = Iadd, isub = Isub, imul = Imul, and = Band, or = Bor, xor = Bxor);
    shorthands!(shl = Ishl, ushr = Ushr, sshr = Sshr);

    /// A binary operation. Only a shift's operands may differ in width.
    pub(in crate::spirv) fn integer(&self, op: Opcode, a: Scalar, b: Scalar) -> Scalar {
        use Opcode::{Band, Bor, Bxor, Iadd, Imul, Ishl, Isub, Sshr, Ushr};
        let ty = a.ty();
        let is_shift = matches!(op, Ishl | Ushr | Sshr);
        if !self.accepts(ty.is_int() && (b.ty() == ty || is_shift && b.ty().is_int())) {
            return a;
        }
        if let Some(bits) = a.bits().zip(b.bits()).and_then(|(a, b)| fold(op, ty, a, b)) {
            return Scalar::Constant(ty, bits);
        }
        match (op, a.bits(), b.bits()) {
            (Iadd | Imul | Band | Bor | Bxor, Some(_), None) => self.integer(op, b, a),
            (Iadd | Isub | Bor | Bxor | Ishl | Ushr | Sshr, _, Some(0)) | (Imul, _, Some(1)) => a,
            (Imul | Band, _, Some(0)) => b,
            (Isub, None, Some(step)) => self.iadd(a, a.like(step.cast_signed().wrapping_neg())),
            // A cursor that advances any number of times stays one term away from its start.
            (Iadd, None, Some(step))
                if ty == I32
                    && let (start, sum) = self.terms(a)
                    && sum != 0 =>
            {
                let sum = (sum as u32).wrapping_add(step as u32);
                self.iadd(Scalar::Value(ty, start), Scalar::u32(sum))
            }
            (Iadd | Imul | Ishl, ..) if ty == I32 => {
                let [x, y] = [a, b].map(|operand| self.state.borrow_mut().value(operand));
                let operands = [Scalar::Value(ty, x), Scalar::Value(b.ty(), y)];
                self.shared(Shared::Operation(op, x, y), || self.instruction(op, ty, operands))
            }
            _ => self.instruction(op, ty, [a, b]),
        }
    }

    /// An `i32` as the sum of a value and a constant.
    fn terms(&self, scalar: Scalar) -> (Value, i32) {
        let state = &mut *self.state.borrow_mut();
        let value = state.value(scalar);
        let dfg = &state.cursor.func.dfg;
        match dfg.value_def(value).inst().map(|inst| dfg.insts[inst]) {
            Some(InstructionData::Binary { opcode: Opcode::Iadd, args: [rest, term] })
                if let Some(term) = unsigned_constant(dfg, term) =>
            {
                (rest, term as i32)
            }
            _ => (value, 0),
        }
    }

    /// `index * stride` in 32 bits, extended to 64.
    pub(in crate::spirv) fn byte_offset(&self, index: Scalar, stride: u32) -> Scalar {
        self.zero_extend(self.imul(index, Scalar::u32(stride)), I64)
    }

    /// The same for an element that is about to be accessed, and so cannot have wrapped around.
    /// That lets `a[i + 1]` be a constant away from `a[i]`, and share its message.
    pub(in crate::spirv) fn accessed_offset(&self, index: Scalar, stride: u32) -> Scalar {
        let (variable, constant) = self.terms(index);
        let anchor = self.shared(Shared::Anchor(variable, stride), || index);
        let distance = i64::from(constant.wrapping_sub(self.terms(anchor).1)) * i64::from(stride);
        match i16::try_from(distance) {
            Ok(_) => self.iadd(self.byte_offset(anchor, stride), Scalar::int(I64, distance)),
            Err(_) => self.byte_offset(index, stride),
        }
    }

    pub(in crate::spirv) fn integer_unary(&self, op: Opcode, a: Scalar) -> Scalar {
        match (op, a.bits()) {
            _ if !self.accepts(a.ty().is_int()) => a,
            (Opcode::Ineg, Some(bits)) => a.like(bits.cast_signed().wrapping_neg()),
            (Opcode::Bnot, Some(bits)) => a.like(!bits.cast_signed()),
            _ => self.instruction(op, a.ty(), [a]),
        }
    }

    pub(in crate::spirv) fn not(&self, condition: Scalar) -> Scalar {
        self.icmp(IntCC::Equal, condition, Scalar::bool(false))
    }

    pub(in crate::spirv) fn icmp(&self, condition: IntCC, a: Scalar, b: Scalar) -> Scalar {
        let ty = a.ty();
        if !self.accepts(ty.is_int() && b.ty() == ty) {
            return Scalar::bool(false);
        }
        if let (Some(a), Some(b)) = (a.bits(), b.bits()) {
            let order = match condition.unsigned() == condition {
                true => a.cmp(&b),
                false => sign_extend(ty, a).cmp(&sign_extend(ty, b)),
            };
            return Scalar::bool(match condition {
                IntCC::Equal => order.is_eq(),
                IntCC::NotEqual => order.is_ne(),
                IntCC::SignedLessThan | IntCC::UnsignedLessThan => order.is_lt(),
                IntCC::SignedLessThanOrEqual | IntCC::UnsignedLessThanOrEqual => order.is_le(),
                IntCC::SignedGreaterThan | IntCC::UnsignedGreaterThan => order.is_gt(),
                IntCC::SignedGreaterThanOrEqual | IntCC::UnsignedGreaterThanOrEqual => {
                    order.is_ge()
                }
            });
        }
        let state = &mut *self.state.borrow_mut();
        let (a, b) = (state.value(a), state.value(b));
        Scalar::Value(I8, state.cursor.ins().icmp(condition, a, b))
    }

    pub(in crate::spirv) fn zero_extend(&self, a: Scalar, ty: Type) -> Scalar {
        self.resize(Opcode::Uextend, a, ty)
    }

    pub(in crate::spirv) fn sign_extend(&self, a: Scalar, ty: Type) -> Scalar {
        self.resize(Opcode::Sextend, a, ty)
    }

    /// Widens by `extend`, or narrows.
    fn resize(&self, extend: Opcode, a: Scalar, ty: Type) -> Scalar {
        match a.bits() {
            _ if !self.accepts(a.ty().is_int() && ty.is_int()) => Scalar::zero(ty),
            _ if a.ty() == ty => a,
            Some(bits) if extend == Opcode::Sextend => Scalar::int(ty, sign_extend(a.ty(), bits)),
            Some(bits) => Scalar::int(ty, bits.cast_signed()),
            None if ty.bits() < a.ty().bits() => self.instruction(Opcode::Ireduce, ty, [a]),
            None => self.instruction(extend, ty, [a]),
        }
    }

    pub(in crate::spirv) fn bitcast(&self, a: Scalar, ty: Type) -> Scalar {
        match a.bits() {
            _ if a.ty() == ty => a,
            _ if !self.accepts(a.ty().bits() == ty.bits()) => Scalar::zero(ty),
            Some(bits) => Scalar::Constant(ty, bits),
            None => {
                let state = &mut *self.state.borrow_mut();
                let a = state.value(a);
                Scalar::Value(ty, state.cursor.ins().bitcast(ty, MemFlagsData::new(), a))
            }
        }
    }

    /// The integer that has the same bits.
    pub(in crate::spirv) fn bits_of(&self, a: Scalar) -> Scalar {
        self.bitcast(a, a.ty().as_int())
    }

    /// The integer of type `ty` whose fields of `width` bits are `parts`, lowest first.
    pub(in crate::spirv) fn join_fields(&self, parts: &[Scalar], width: u32, ty: Type) -> Scalar {
        parts.iter().zip(0..).fold(Scalar::zero(ty), |whole, (&part, index)| {
            let part = self.zero_extend(self.bits_of(part), ty);
            self.or(whole, self.shl(part, Scalar::u32(index * width)))
        })
    }

    /// The scalar of type `ty` that starts `shift` bits up in `whole`.
    pub(in crate::spirv) fn field(&self, whole: Scalar, shift: Scalar, ty: Type) -> Scalar {
        self.bitcast(self.zero_extend(self.ushr(whole, shift), ty.as_int()), ty)
    }
}
