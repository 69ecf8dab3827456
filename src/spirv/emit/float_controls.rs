//! Arithmetic and conversions in the rounding and denormal modes of an entry point.
//!
//! Shaders of different modes can share a kernel, so each operation names its own mode.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F16, F32, F64};
use cranelift_codegen::ir::{Opcode, Type};

use super::{Emitter, Real, Scalar};
use crate::Intrinsic;
use crate::ir::{FloatMode, fold};

/// The mode of each float type.
#[derive(Clone, Copy, Default)]
pub(in crate::spirv) struct FloatControls([FloatMode; 3]);

impl FloatControls {
    fn index(ty: Type) -> Option<usize> {
        [F16, F32, F64].iter().position(|&it| it == ty)
    }

    pub(in crate::spirv) fn of_width(&mut self, bits: u32) -> Option<&mut FloatMode> {
        let ty = [F16, F32, F64].into_iter().find(|ty| ty.bits() == bits)?;
        Some(&mut self.0[Self::index(ty)?])
    }
}

impl<'e> Emitter<'e> {
    pub(in crate::spirv) fn set_controls(&self, controls: FloatControls) {
        self.controls.set(controls);
    }

    pub(in crate::spirv) fn mode(&self, ty: Type) -> FloatMode {
        FloatControls::index(ty).map_or_else(FloatMode::default, |at| self.controls.get().0[at])
    }

    /// A float in its own type and mode. It serves for sums, products, comparisons and signs.
    #[inline]
    pub(in crate::spirv) fn native_real(&'e self, scalar: Scalar) -> Real<'e> {
        let real = if scalar.ty() == F16 { self.unwidened(scalar) } else { self.real(scalar) };
        Real { mode: self.mode(scalar.ty()), ..real }
    }

    /// An integer as an `f32` or `f64`, rounded toward zero.
    pub(in crate::spirv) fn to_truncated_real(
        &'e self,
        integer: Scalar,
        signed: bool,
        ty: Type,
    ) -> Real<'e> {
        let digits = fold::fraction_bits(if ty == F64 { F64 } else { F32 }) + 1;
        if integer.ty().bits() <= digits {
            return self.to_real(integer, signed, ty);
        }
        let magnitude = if signed { self.integer_unary(Opcode::Iabs, integer) } else { integer };
        let significant = self.ushr(integer.like(-1), self.integer_unary(Opcode::Clz, magnitude));
        let kept = self.integer_unary(Opcode::Bnot, self.ushr(significant, Scalar::u32(digits)));
        let exact = self.to_real(self.and(magnitude, kept), false, ty);
        match signed {
            true => {
                (-exact).when(self.icmp(IntCC::SignedLessThan, integer, integer.like(0)), exact)
            }
            false => exact,
        }
    }
}

impl Real<'_> {
    pub(super) fn fused_in_mode(self, factor: Self, addend: Self) -> Self {
        let intrinsic = match self.ty() {
            F16 => Intrinsic::ModalFmaF16,
            F32 => Intrinsic::ModalFmaF32,
            _ => Intrinsic::ModalFmaF64,
        };
        let args = [Scalar::u32(self.mode.bits()), self.scalar, factor.scalar, addend.scalar];
        Self { obeys_mode: true, ..self.with(self.emit.apply(intrinsic, &args)) }
    }

    /// The result of an instruction of this type, in the type's mode.
    #[inline]
    pub(in crate::spirv) fn result(self, ty: Type) -> Scalar {
        self.result_in(ty, self.emit.mode(ty))
    }

    pub(in crate::spirv) fn result_in(self, ty: Type, mode: FloatMode) -> Scalar {
        let (emit, mut scalar) = (self.emit, self.convert(ty));
        if mode.rounds_toward_zero && ty.bits() < self.ty().bits() {
            // The next number toward zero has the next lower bits, even from an infinity.
            let overshoots =
                self.abs().is_below(self.with(emit.real(scalar).convert(self.ty())).abs());
            let bits = emit.isub(emit.bits_of(scalar), emit.zero_extend(overshoots, ty.as_int()));
            scalar = emit.bitcast(bits, ty);
        }
        if mode.flushes_denormals && !(self.obeys_mode && self.ty() == ty) {
            // Integer instructions need no change of mode.
            let (bits, sign) = (emit.bits_of(scalar), 1 << (ty.bits() - 1));
            let exponent = emit.and(bits, bits.like(!sign & -1 << fold::fraction_bits(ty)));
            let is_tiny = emit.icmp(IntCC::Equal, exponent, bits.like(0));
            scalar = emit.bitcast(emit.select(is_tiny, emit.and(bits, bits.like(sign)), bits), ty);
        }
        scalar
    }
}
