//! Elementary functions, built from the few that the hardware has.

use std::f64::consts::{FRAC_PI_2, LN_2, LOG2_E, PI};

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F64, I32, I64};

use crate::Intrinsic;
use crate::spirv::emit::{Real, Scalar};

/// `atan(t) / t` on [0, 1] as a polynomial in t², highest power first. The relative error is below
/// 2.3e-5, or 400 of the 4096 ULP that Vulkan allows (Hastings, *Approximations for Digital
/// Computers*).
const ARCTANGENT: [f64; 6] =
    [-0.011_721_20, 0.052_653_32, -0.116_432_87, 0.193_543_46, -0.332_623_47, 0.999_977_26];

impl Real<'_> {
    pub(super) fn sin(self) -> Self {
        self.approximate(Intrinsic::ApproxSin)
    }

    pub(super) fn cos(self) -> Self {
        self.approximate(Intrinsic::ApproxCos)
    }

    pub(super) fn exp2(self) -> Self {
        self.approximate(Intrinsic::ApproxExp2)
    }

    pub(super) fn log2(self) -> Self {
        self.approximate(Intrinsic::ApproxLog2)
    }

    pub(super) fn exp(self) -> Self {
        (self * LOG2_E).exp2()
    }

    pub(super) fn ln(self) -> Self {
        self.log2() * LN_2
    }

    pub(super) fn pow(self, exponent: Self) -> Self {
        let square = || self * self;
        match exponent.constant() {
            Some(0.5) => self.sqrt(),
            Some(1.0) => self,
            Some(2.0) => square(),
            Some(3.0) => square() * self,
            Some(4.0) => square().pow(self.like(2.0)),
            Some(5.0) => self.pow(self.like(4.0)) * self,
            _ => (self.log2() * exponent).exp2(),
        }
    }

    pub(super) fn sign(self) -> Self {
        // The sign of a NaN may be any of 0, 1 and -1, but no NaN.
        let zero = if self.is_exact() { self.like(0.0).copysign(self) } else { self };
        let unless_negative = self.like(1.0).when(self.like(0.0).is_below(self), zero);
        self.like(-1.0).when(self.is_negative(), unless_negative)
    }

    /// The fraction and the whole part, which both have the number's sign.
    pub(super) fn modf(self) -> (Self, Self) {
        let whole = self.trunc();
        // Infinity is whole, but subtracting it from itself gives a NaN.
        let fraction = self.like(0.0).when(self.compare(FloatCC::Equal, whole), self - whole);
        (fraction.copysign(self), whole)
    }

    /// The result of an odd function of this number, whose formula loses the sign of zero.
    fn with_own_sign(self, result: Self) -> Self {
        if self.is_exact() { result.copysign(self) } else { result }
    }

    /// The arctangent of a ratio between 0 and 1.
    fn atan_of_ratio(self) -> Self {
        let square = self * self;
        let horner = |sum: Self, &coefficient| sum.mul_add(square, self.like(coefficient));
        ARCTANGENT[1..].iter().fold(self.like(ARCTANGENT[0]), horner) * self
    }

    pub(super) fn atan(self) -> Self {
        let (magnitude, one) = (self.abs(), self.like(1.0));
        let angle = magnitude.min(magnitude.recip()).atan_of_ratio();
        (FRAC_PI_2 - angle).when(one.is_below(magnitude), angle).copysign(self)
    }

    /// The angle of the point (x, self).
    pub(super) fn atan2(self, x: Self) -> Self {
        let (rise, run) = (self.abs(), x.abs());
        let (small, large) = (rise.min(run), rise.max(run));
        // The reciprocal of a huge number may be flushed to zero.
        let scale = self.like(0.25).when(self.like(1e30).is_below(large), self.like(1.0));
        let ratio = (small * scale) / (large * scale);
        // Infinity over infinity counts as 1, since `min` drops a NaN, and zero over zero as 0.
        let is_flat = small.compare(FloatCC::Equal, self.like(0.0));
        let angle = small.when(is_flat, ratio.min(self.like(1.0))).atan_of_ratio();
        let angle = (FRAC_PI_2 - angle).when(run.is_below(rise), angle);
        if !self.is_exact() {
            return (PI - angle).when(x.is_negative(), angle).copysign(self);
        }
        let angle = (PI - angle).when(self.like(1.0).copysign(x).is_negative(), angle);
        self.like(f64::NAN).when(self.compare(FloatCC::Unordered, x), angle.copysign(self))
    }

    /// By the half-angle formula, whose ratio needs no further reduction.
    pub(super) fn asin(self) -> Self {
        let cosine = ((1.0 - self) * (1.0 + self)).sqrt();
        (self / (1.0 + cosine)).atan_of_ratio() * 2.0
    }

    pub(super) fn acos(self) -> Self {
        let magnitude = self.abs();
        let angle = ((1.0 - magnitude) / (1.0 + magnitude)).sqrt().atan_of_ratio() * 2.0;
        (PI - angle).when(self.is_negative(), angle)
    }

    pub(super) fn sinh(self) -> Self {
        self.with_own_sign((self.exp() - (-self).exp()) * 0.5)
    }

    pub(super) fn cosh(self) -> Self {
        (self.exp() + (-self).exp()) * 0.5
    }

    pub(super) fn tanh(self) -> Self {
        // Beyond 10 the result rounds to 1, and the exponential would soon overflow.
        const SATURATED: f64 = 10.0;
        let formula = |x: Self| {
            let growth = (x * (2.0 * LOG2_E)).exp2();
            (growth - 1.0) / (growth + 1.0)
        };
        if !self.is_exact() {
            return formula(self.clamp(-SATURATED, SATURATED));
        }
        // Clamping would turn a NaN into a number.
        self.like(1.0).when(self.like(SATURATED).is_below(self.abs()), formula(self)).copysign(self)
    }

    pub(super) fn asinh(self) -> Self {
        (self.abs() + self.mul_add(self, self.like(1.0)).sqrt()).ln().copysign(self)
    }

    pub(super) fn acosh(self) -> Self {
        (self + self.mul_add(self, self.like(-1.0)).sqrt()).ln()
    }

    pub(super) fn atanh(self) -> Self {
        self.with_own_sign(((1.0 + self) / (1.0 - self)).log2() * (0.5 * LN_2))
    }

    /// The bits of the significand, and the bias of the exponent.
    fn format(self) -> (u32, i64) {
        if self.ty() == F64 { (52, 1023) } else { (23, 127) }
    }

    /// The significand, of magnitude in [0.5, 1), and the exponent. Zero, infinity and NaN give
    /// themselves and 0.
    pub(super) fn frexp(self) -> (Self, Scalar) {
        let (emit, (digits, bias)) = (self.emit, self.format());
        let is_denormal = self.abs().is_below(self.like(2.0_f64.powi(1 - bias as i32)));
        let bits =
            emit.bits_of((self * 2.0_f64.powi(digits as i32)).when(is_denormal, self).scalar);
        let mask = bits.like((2 * bias + 1) << digits);
        let field = emit.zero_extend(emit.ushr(emit.and(bits, mask), Scalar::u32(digits)), I32);
        let excess = |extra| Scalar::int(I32, bias - 1 + extra);
        let exponent = emit.isub(field, emit.select(is_denormal, excess(digits.into()), excess(0)));
        let rest = emit.and(bits, emit.integer_unary(Opcode::Bnot, mask));
        let significand = emit.bitcast(emit.or(rest, bits.like((bias - 1) << digits)), self.ty());
        // The field is all zeros or all ones just where the next one is below 2, modulo its size.
        let next = emit.and(emit.iadd(field, field.like(1)), field.like(2 * bias + 1));
        let is_special = emit.icmp(IntCC::UnsignedLessThan, next, field.like(2));
        (
            self.when(is_special, emit.real(significand)),
            emit.select(is_special, field.like(0), exponent),
        )
    }

    /// Scales by three powers of two, since two normal ones do not span the way from the greatest
    /// number to zero. The last takes as much of the exponent as it can, so an earlier step rounds
    /// only where the result is zero or infinite anyway.
    pub(super) fn ldexp(self, exponent: Scalar) -> Self {
        let (emit, (digits, bias)) = (self.emit, self.format());
        let clamp = |exponent: Scalar, steps: i64| {
            let raised = emit.integer(Opcode::Smax, exponent, exponent.like(steps * (1 - bias)));
            emit.integer(Opcode::Smin, raised, exponent.like(steps * bias))
        };
        let exponent = emit.sign_extend(exponent, if exponent.ty() == I64 { I64 } else { I32 });
        let exponent = emit.sign_extend(clamp(exponent, 3), I32);
        let power = |exponent: Scalar| {
            let field =
                emit.zero_extend(emit.iadd(exponent, exponent.like(bias)), self.ty().as_int());
            emit.real(emit.bitcast(emit.shl(field, Scalar::u32(digits)), self.ty()))
        };
        let last = clamp(exponent, 1);
        let rest = emit.isub(exponent, last);
        let half = emit.sshr(rest, Scalar::u32(1));
        self * power(half) * power(emit.isub(rest, half)) * power(last)
    }
}
