//! bfloat16, which is the upper half of an `f32`. Shaders only store it, convert it and take dot
//! products of it.

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, I16, I32};

use super::{Emitter, Scalar};

/// CLIF has no such float, so its bits are held as an integer.
pub(in crate::spirv) const BFLOAT16: Type = I16;

impl Emitter<'_> {
    pub(super) fn widen_bfloat(&self, bfloat: Scalar) -> Scalar {
        self.bitcast(self.shl(self.zero_extend(bfloat, I32), Scalar::u32(16)), F32)
    }

    /// Rounds an `f32` to nearest, ties to even.
    pub(super) fn narrow_to_bfloat(&self, single: Scalar) -> Scalar {
        let bits = self.bits_of(single);
        let is_odd = self.and(self.ushr(bits, Scalar::u32(16)), Scalar::u32(1));
        let rounded = self.iadd(self.iadd(bits, is_odd), Scalar::u32(0x7FFF));
        // Rounding could turn a NaN into an infinity or a zero.
        let magnitude = self.and(bits, Scalar::u32(u32::MAX >> 1));
        let is_nan =
            self.icmp(IntCC::UnsignedGreaterThan, magnitude, Scalar::u32(f32::INFINITY.to_bits()));
        let upper = self.select(is_nan, Scalar::u32(0x7FC0_0000), rounded);
        self.field(upper, Scalar::u32(16), BFLOAT16)
    }
}
