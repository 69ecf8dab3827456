//! Float operations, at the precision that Vulkan asks for.

use std::ops::{Add, Div, Mul, Neg, Sub};

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::types::{F16, F32, F64, I8, I32};
use cranelift_codegen::ir::{InstBuilder, InstructionData, Opcode, Type};

use super::{BFLOAT16, Emitter, Scalar};
use crate::Intrinsic;
use crate::ir::{FloatMode, fold};

/// A float whose operators emit code.
#[derive(Clone, Copy)]
pub(in crate::spirv) struct Real<'e> {
    pub(in crate::spirv) scalar: Scalar,
    pub(in crate::spirv) emit: &'e Emitter<'e>,
    /// For the sums and products that are made from it.
    pub(super) mode: FloatMode,
    /// Whether it was computed in its mode, and so needs no flushing.
    pub(super) obeys_mode: bool,
}

impl<'e> Emitter<'e> {
    /// An `f32` or `f64` in the default mode, which is what the elementary functions are built for.
    #[inline]
    pub(in crate::spirv) fn real(&'e self, scalar: Scalar) -> Real<'e> {
        let scalar = match scalar.ty() {
            F32 | F64 => scalar,
            F16 => self.unwidened(scalar).convert(F32),
            BFLOAT16 => self.widen_bfloat(scalar),
            _ => {
                self.accepts(false);
                Scalar::zero(F32)
            }
        };
        self.unwidened(scalar)
    }

    pub(super) fn unwidened(&'e self, scalar: Scalar) -> Real<'e> {
        Real { scalar, emit: self, mode: FloatMode::default(), obeys_mode: false }
    }

    pub(in crate::spirv) fn number(&'e self, ty: Type, number: f64) -> Real<'e> {
        let ty = if ty == F64 { F64 } else { F32 };
        self.real(constant_or_nan(ty, fold::float(ty, number)))
    }

    pub(in crate::spirv) fn to_real(&'e self, integer: Scalar, signed: bool, ty: Type) -> Real<'e> {
        let ty = if ty == F64 { F64 } else { F32 };
        let op = if signed { Opcode::FcvtFromSint } else { Opcode::FcvtFromUint };
        match integer.number().and_then(|number| fold::unary(op, ty, number)) {
            _ if !self.accepts(integer.ty().is_int()) => self.number(ty, 0.0),
            Some(bits) => self.real(Scalar::Constant(ty, bits)),
            _ => self.real(self.instruction(op, ty, [integer])),
        }
    }
}

impl<'e> Real<'e> {
    pub(in crate::spirv) fn ty(self) -> Type {
        self.scalar.ty()
    }

    /// A constant of the same type.
    pub(in crate::spirv) fn like(self, number: f64) -> Self {
        self.with(constant_or_nan(self.ty(), fold::float(self.ty(), number)))
    }

    pub(in crate::spirv) fn constant(self) -> Option<f64> {
        self.scalar.number().map(fold::Number::float)
    }

    /// Whether NaNs, infinities and the sign of zero must come out as IEEE 754 has them.
    pub(in crate::spirv) fn is_exact(self) -> bool {
        self.emit.exact.get()
    }

    pub(super) fn with(self, scalar: Scalar) -> Self {
        Self { scalar, obeys_mode: false, ..self }
    }

    /// Whether this is `number`, and shortcuts that ignore NaN, infinity and -0 are allowed.
    fn is_loosely(self, number: f64) -> bool {
        self.constant() == Some(number) && !self.emit.exact.get()
    }

    fn instruction<const N: usize>(self, op: Opcode, operands: [Self; N]) -> Self {
        match self.emit.accepts(operands.iter().all(|operand| operand.ty() == self.ty())) {
            true => self.with(self.emit.instruction(op, self.ty(), operands.map(|x| x.scalar))),
            false => self,
        }
    }

    fn unary(self, op: Opcode) -> Self {
        match self.scalar.number() {
            Some(x) => self.with(constant_or_nan(x.ty, fold::unary(op, x.ty, x))),
            None => self.instruction(op, [self]),
        }
    }

    /// The result of a binary instruction, if both operands are constant.
    fn folded(self, other: Self, op: Opcode) -> Option<Self> {
        let (a, b) = (self.scalar.number()?, other.scalar.number()?);
        Some(self.with(constant_or_nan(a.ty, fold::binary(op, a, b))))
    }

    /// An intrinsic that only `f32` has.
    pub(in crate::spirv) fn approximate(self, intrinsic: Intrinsic) -> Self {
        self.with(match self.scalar.number() {
            Some(x) => constant_or_nan(x.ty, fold::intrinsic(intrinsic, &[x])),
            None => self.emit.apply(intrinsic, &[self.scalar]),
        })
    }

    /// The factors, if this is a product that a sum may absorb.
    fn factors(self) -> Option<[Self; 2]> {
        let Scalar::Deferred(ty, product) = self.scalar else { return None };
        let state = self.emit.state.borrow();
        let InstructionData::Binary { opcode: Opcode::Fmul, args } = state.deferred.data(product)
        else {
            return None;
        };
        let dfg = &state.cursor.func.dfg;
        let bits = |factor| fold::constant_bits(&dfg.insts[dfg.value_def(factor).inst()?]);
        let symbolic = |factor| match bits(factor) {
            Some(bits) if ty != F64 => Scalar::Constant(ty, bits),
            _ => Scalar::Value(ty, factor),
        };
        let may_fuse = product >= state.horizon && !self.emit.exact.get();
        may_fuse.then(|| args.map(|factor| self.with(symbolic(factor))))
    }

    /// `self * factor + addend`, rounded once.
    pub(in crate::spirv) fn fused(self, factor: Self, addend: Self) -> Self {
        match self.mode.is_default() {
            true => self.instruction(Opcode::Fma, [self, factor, addend]),
            false => self.fused_in_mode(factor, addend),
        }
    }

    /// `self * factor + addend`, in whichever way is cheapest and allowed.
    pub(in crate::spirv) fn mul_add(self, factor: Self, addend: Self) -> Self {
        let is_trivial = |x: Self| matches!(x.constant(), Some(0.0 | 1.0 | -1.0));
        let is_simpler = is_trivial(self) || is_trivial(factor) || addend.is_loosely(0.0);
        match is_simpler || self.emit.exact.get() || self.folded(factor, Opcode::Fmul).is_some() {
            true => self * factor + addend,
            false => self.fused(factor, addend),
        }
    }

    pub(in crate::spirv) fn abs(self) -> Self {
        self.unary(Opcode::Fabs)
    }

    pub(in crate::spirv) fn floor(self) -> Self {
        self.unary(Opcode::Floor)
    }

    pub(in crate::spirv) fn ceil(self) -> Self {
        self.unary(Opcode::Ceil)
    }

    pub(in crate::spirv) fn trunc(self) -> Self {
        self.unary(Opcode::Trunc)
    }

    pub(in crate::spirv) fn round_even(self) -> Self {
        self.unary(Opcode::Nearest)
    }

    pub(in crate::spirv) fn copysign(self, sign: Self) -> Self {
        self.instruction(Opcode::Fcopysign, [self, sign])
    }

    pub(in crate::spirv) fn fract(self) -> Self {
        match self.ty() {
            F32 => self.approximate(Intrinsic::Fract),
            _ => self - self.floor(),
        }
    }

    pub(in crate::spirv) fn recip(self) -> Self {
        if self.ty() != F32 {
            return self.like(1.0) / self;
        }
        // A vector is often divided by one scalar.
        let latest = self.emit.state.borrow().reciprocal;
        if let Some((_, reciprocal)) = latest.filter(|&(divisor, _)| divisor == self.scalar) {
            return self.with(reciprocal);
        }
        let reciprocal = self.approximate(Intrinsic::ApproxRecip);
        self.emit.state.borrow_mut().reciprocal = Some((self.scalar, reciprocal.scalar));
        reciprocal
    }

    pub(in crate::spirv) fn sqrt(self) -> Self {
        match self.ty() {
            F32 => self.approximate(Intrinsic::ApproxSqrt),
            _ => self.unary(Opcode::Sqrt),
        }
    }

    pub(in crate::spirv) fn rsqrt(self) -> Self {
        match self.ty() {
            F32 => self.approximate(Intrinsic::ApproxRsqrt),
            _ => self.sqrt().recip(),
        }
    }

    /// The lesser; if one is a NaN, the other.
    pub(in crate::spirv) fn min(self, other: Self) -> Self {
        self.extreme(other, [Intrinsic::MinNumF16, Intrinsic::MinNum], FloatCC::LessThan)
    }

    /// The greater; if one is a NaN, the other.
    pub(in crate::spirv) fn max(self, other: Self) -> Self {
        self.extreme(other, [Intrinsic::MaxNumF16, Intrinsic::MaxNum], FloatCC::GreaterThan)
    }

    fn extreme(self, other: Self, [half, intrinsic]: [Intrinsic; 2], wins: FloatCC) -> Self {
        if let (Some(a), Some(b)) = (self.scalar.number(), other.scalar.number()) {
            return self.with(constant_or_nan(a.ty, fold::intrinsic(intrinsic, &[a, b])));
        }
        if self.ty() != F64 {
            let intrinsic = if self.ty() == F16 { half } else { intrinsic };
            return self.with(self.emit.apply(intrinsic, &[self.scalar, other.scalar]));
        }
        let emit = self.emit;
        let winner = other.when(emit.or(other.compare(wins, self), self.is_nan()), self);
        if !self.is_exact() {
            return winner;
        }
        // Equal numbers can differ only in the sign of zero, and -0 is the lesser.
        let merge = if wins == FloatCC::LessThan { Opcode::Bor } else { Opcode::Band };
        let bits = emit.integer(merge, emit.bits_of(self.scalar), emit.bits_of(other.scalar));
        self.with(emit.bitcast(bits, self.ty())).when(self.compare(FloatCC::Equal, other), winner)
    }

    pub(in crate::spirv) fn clamp(self, low: f64, high: f64) -> Self {
        self.max(self.like(low)).min(self.like(high))
    }

    pub(in crate::spirv) fn compare(self, condition: FloatCC, other: Self) -> Scalar {
        if !self.emit.accepts(self.ty() == other.ty()) {
            return Scalar::bool(false);
        }
        let state = &mut *self.emit.state.borrow_mut();
        let (a, b) = (state.value(self.scalar), state.value(other.scalar));
        Scalar::Value(I8, state.cursor.ins().fcmp(condition, a, b))
    }

    pub(in crate::spirv) fn is_below(self, other: Self) -> Scalar {
        self.compare(FloatCC::LessThan, other)
    }

    pub(in crate::spirv) fn is_negative(self) -> Scalar {
        self.is_below(self.like(0.0))
    }

    pub(in crate::spirv) fn is_nan(self) -> Scalar {
        self.compare(FloatCC::NotEqual, self)
    }

    /// This where the condition holds, and `otherwise` elsewhere.
    pub(in crate::spirv) fn when(self, condition: Scalar, otherwise: Self) -> Self {
        self.with(self.emit.select(condition, self.scalar, otherwise.scalar))
    }

    /// Truncates. Out of range SPIR-V allows any result, so a narrow one may wrap.
    pub(in crate::spirv) fn to_integer(self, signed: bool, ty: Type) -> Scalar {
        let op = if signed { Opcode::FcvtToSintSat } else { Opcode::FcvtToUintSat };
        let wide = if ty.bits() < 32 { I32 } else { ty.as_int() };
        self.emit.zero_extend(self.emit.instruction(op, wide, [self.scalar]), ty)
    }

    /// Rounds to the nearest number of the type.
    pub(in crate::spirv) fn convert(self, ty: Type) -> Scalar {
        match (self.ty(), ty, self.scalar.number()) {
            (from, to, _) if from == to => self.scalar,
            (_, BFLOAT16, _) => self.emit.narrow_to_bfloat(self.convert(F32)),
            _ if !self.emit.accepts(ty.is_float()) => Scalar::zero(ty),
            (_, _, number) => {
                let op =
                    if ty.bits() > self.ty().bits() { Opcode::Fpromote } else { Opcode::Fdemote };
                match number {
                    Some(number) => constant_or_nan(ty, fold::unary(op, ty, number)),
                    None => self.emit.instruction(op, ty, [self.scalar]),
                }
            }
        }
    }
}

/// What the folder made of float constants. It declines only a NaN, and SPIR-V allows any NaN.
fn constant_or_nan(ty: Type, folded: Option<u64>) -> Scalar {
    Scalar::Constant(ty, folded.unwrap_or(fold::quiet_nan(ty)))
}

impl Neg for Real<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Opcode::Fneg)
    }
}

impl Add for Real<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        if !self.mode.is_default() {
            self.fused_in_mode(self.like(1.0), other)
        } else if let Some(sum) = self.folded(other, Opcode::Fadd) {
            sum
        } else if other.is_loosely(0.0) {
            self
        } else if self.is_loosely(0.0) {
            other
        } else if let Some([a, b]) = other.factors() {
            a.fused(b, self)
        } else if let Some([a, b]) = self.factors() {
            a.fused(b, other)
        } else {
            self.instruction(Opcode::Fadd, [self, other])
        }
    }
}

impl Sub for Real<'_> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        if !self.mode.is_default() {
            self + other.neg()
        } else if self.scalar == other.scalar {
            // `x * y - x * y` must not leave the rounding error of one product.
            self.instruction(Opcode::Fsub, [self, other])
        } else if other.constant().is_some() || self.is_loosely(0.0) {
            self + other.neg()
        } else if let Some([a, b]) = other.factors() {
            a.neg().fused(b, self)
        } else if let Some([a, b]) = self.factors() {
            a.fused(b, other.neg())
        } else {
            self.instruction(Opcode::Fsub, [self, other])
        }
    }
}

impl Mul for Real<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        if !self.mode.is_default() {
            self.fused_in_mode(other, self.like(-0.0))
        } else if let Some(product) = self.folded(other, Opcode::Fmul) {
            product
        } else if self.constant().is_some() {
            other.mul(self)
        } else if other.is_loosely(1.0) {
            self
        } else if other.is_loosely(-1.0) {
            -self
        } else if other.is_loosely(0.0) {
            other
        } else if let Some([x, scale]) = other.constant().and_then(|_| self.factors())
            && self.ty() == F32
            && let Some(both) = scale.folded(other, Opcode::Fmul)
            && both.constant().is_some_and(|both| (both as f32).is_normal())
        {
            x.mul(both)
        } else if self.emit.exact.get() || self.ty() != other.ty() {
            self.instruction(Opcode::Fmul, [self, other])
        } else {
            let state = &mut *self.emit.state.borrow_mut();
            let args = [state.value(self.scalar), state.value(other.scalar)];
            self.with(
                state.defer(self.ty(), InstructionData::Binary { opcode: Opcode::Fmul, args }),
            )
        }
    }
}

impl Div for Real<'_> {
    type Output = Self;

    fn div(self, divisor: Self) -> Self {
        match self.folded(divisor, Opcode::Fdiv) {
            Some(quotient) => quotient,
            None if self.ty() == F32 => self.mul(divisor.recip()),
            None => self.instruction(Opcode::Fdiv, [self, divisor]),
        }
    }
}

macro_rules! with_constants {
    ($($operator:ident::$method:ident),*) => {$(
        impl $operator<f64> for Real<'_> {
            type Output = Self;

            fn $method(self, number: f64) -> Self {
                self.$method(self.like(number))
            }
        }

        impl<'e> $operator<Real<'e>> for f64 {
            type Output = Real<'e>;

            fn $method(self, real: Real<'e>) -> Real<'e> {
                real.like(self).$method(real)
            }
        }
    )*};
}

with_constants!(Add::add, Sub::sub, Mul::mul, Div::div);
