//! Integer and Boolean operations. Specialization constants rely on all of them folding.

use std::cmp::Ordering;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{InstBuilder, Opcode, Type, Value};

use super::{Emitter, Scalar, Shared};
use crate::analysis::base_and_offset;
use crate::ir::{bitcast_of, fold};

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
        if let Some(bits) = a.number().zip(b.number()).and_then(|(a, b)| fold::binary(op, a, b)) {
            return a.like(bits.cast_signed());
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
        let split = base_and_offset(&state.cursor.func.dfg, value);
        split.map_or((value, 0), |(rest, term)| (rest, term as i32))
    }

    /// `index * stride` in 32 bits, extended to 64.
    pub(in crate::spirv) fn byte_offset(&self, index: Scalar, stride: u32) -> Scalar {
        self.zero_extend(self.imul(index, Scalar::u32(stride)), I64)
    }

    /// `index * stride` in 64 bits, for a signed index. The simplifier narrows the product again
    /// where it knows that the index is small.
    pub(in crate::spirv) fn signed_offset(&self, index: Scalar, stride: u32) -> Scalar {
        self.imul(self.sign_extend(index, I64), Scalar::int(I64, stride.into()))
    }

    /// [`Self::byte_offset`] of an element that is about to be accessed.
    pub(in crate::spirv) fn accessed_offset(&self, index: Scalar, stride: u32) -> Scalar {
        let key = Shared::Anchor(self.terms(index).0, stride);
        self.anchored(key, index, stride, Self::byte_offset)
    }

    /// [`Self::signed_offset`] of an element behind `base` that is about to be accessed.
    pub(in crate::spirv) fn accessed_signed_offset(
        &self,
        base: Scalar,
        index: Scalar,
        stride: u32,
    ) -> Scalar {
        let key = Shared::SignedAnchor(self.terms(index).0, stride, base);
        self.anchored(key, index, stride, Self::signed_offset)
    }

    /// An index cannot have wrapped around between two elements that are both accessed. That lets
    /// `a[i + 1]` be a constant away from `a[i]`, and share its message.
    fn anchored(
        &self,
        key: Shared,
        index: Scalar,
        stride: u32,
        offset: fn(&Self, Scalar, u32) -> Scalar,
    ) -> Scalar {
        let anchor = self.shared(key, || index);
        let elements = self.terms(index).1.wrapping_sub(self.terms(anchor).1);
        let distance = i64::from(elements) * i64::from(stride);
        match i16::try_from(distance) {
            Ok(_) => self.iadd(offset(self, anchor, stride), Scalar::int(I64, distance)),
            Err(_) => offset(self, index, stride),
        }
    }

    pub(in crate::spirv) fn integer_unary(&self, op: Opcode, a: Scalar) -> Scalar {
        if self.accepts(a.ty().is_int()) { self.unary(op, a.ty(), a) } else { a }
    }

    pub(in crate::spirv) fn not(&self, condition: Scalar) -> Scalar {
        self.icmp(IntCC::Equal, condition, Scalar::bool(false))
    }

    pub(in crate::spirv) fn icmp(&self, condition: IntCC, a: Scalar, b: Scalar) -> Scalar {
        let ty = a.ty();
        if !self.accepts(ty.is_int() && b.ty() == ty) {
            return Scalar::bool(false);
        }
        if let (Some(a), Some(b)) = (a.number(), b.number()) {
            return Scalar::bool(fold::compare_integers(condition, a, b));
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
        match a.ty().bits().cmp(&ty.bits()) {
            _ if !self.accepts(a.ty().is_int() && ty.is_int()) => Scalar::zero(ty),
            Ordering::Less => self.unary(extend, ty, a),
            Ordering::Equal => a,
            Ordering::Greater => self.unary(Opcode::Ireduce, ty, a),
        }
    }

    fn unary(&self, op: Opcode, ty: Type, a: Scalar) -> Scalar {
        match a.number().and_then(|a| fold::unary(op, ty, a)) {
            Some(bits) => Scalar::int(ty, bits.cast_signed()),
            None => self.instruction(op, ty, [a]),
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
                let data = bitcast_of(&mut state.cursor.func.dfg, a);
                state.build(ty, data)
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
