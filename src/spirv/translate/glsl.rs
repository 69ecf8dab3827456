//! The GLSL.std.450 extended instructions.

use std::f64::consts::PI;

use cranelift_codegen::ir::types::{F16, F32, I8, I16, I32};
use cranelift_codegen::ir::{Opcode, Type};
use spirv::GlslStd450Op as Glsl;

use super::Translator;
use super::linear::dot;
use super::types::Layout;
use super::values::Reals;
use crate::Result;
use crate::spirv::emit::{Emitter, Real, Scalar, Scalars};
use crate::spirv::faults::{invalid, unsupported};
use crate::spirv::words::Instruction;

/// How a packed field stands for a number.
#[derive(Clone, Copy)]
enum Encoding {
    Unorm,
    Snorm,
    Half,
}

impl<'a> Translator<'a> {
    pub(super) fn glsl(&mut self, inst: Instruction) -> Result<()> {
        let (op, emit) = (inst.enumerant(3, Glsl::from_u32)?, self.emit);
        self.set_precision(inst)?;
        let clamp =
            |low, high, [x, a, b]: [Scalar; 3]| emit.integer(high, emit.integer(low, x, a), b);
        match op {
            _ if let Some(function) = unary_function(op) => self.map_reals(inst, |[x]| function(x)),
            Glsl::FAbs => self.map_native(inst, |[x]| x.abs()),
            Glsl::Atan2 => self.map_reals(inst, |[y, x]| y.atan2(x)),
            Glsl::Pow => self.map_reals(inst, |[x, y]| x.pow(y)),
            Glsl::FMin | Glsl::NMin => self.map_native(inst, |[x, y]| x.min(y)),
            Glsl::FMax | Glsl::NMax => self.map_native(inst, |[x, y]| x.max(y)),
            Glsl::FClamp | Glsl::NClamp => {
                self.map_native(inst, |[x, low, high]| x.max(low).min(high))
            }
            // Both forms are exact at both ends, but only the second keeps an infinite `x`.
            Glsl::FMix => self.map_native(inst, |[x, y, a]| match a.constant() {
                None if !a.is_exact() => a.mul_add(y, a.mul_add(-x, x)),
                _ => a.mul_add(y, (1.0 - a) * x),
            }),
            Glsl::Step => {
                self.map_native(inst, |[edge, x]| x.like(0.0).when(x.is_below(edge), x.like(1.0)))
            }
            Glsl::SmoothStep => self.map_reals(inst, |[low, high, x]| {
                let t = ((x - low) / (high - low)).clamp(0.0, 1.0);
                t * t * t.mul_add(t.like(-2.0), t.like(3.0))
            }),
            Glsl::Fma => self.map_native(inst, |[a, b, c]| a.fused(b, c)),
            Glsl::Ldexp => {
                let lane = self.result_lane(inst)?;
                let widened = |x| emit.native_real(emit.real(x).scalar);
                self.map(inst, |[x, exponent]| widened(x).ldexp(exponent).result(lane))
            }
            Glsl::Modf | Glsl::ModfStruct | Glsl::Frexp | Glsl::FrexpStruct => self.split(inst, op),

            Glsl::SAbs => self.map(inst, |[x]| emit.integer_unary(Opcode::Iabs, x)),
            Glsl::SSign => {
                self.map(inst, |[x]| clamp(Opcode::Smax, Opcode::Smin, [x, x.like(-1), x.like(1)]))
            }
            Glsl::UMin => self.map(inst, |[x, y]| emit.integer(Opcode::Umin, x, y)),
            Glsl::UMax => self.map(inst, |[x, y]| emit.integer(Opcode::Umax, x, y)),
            Glsl::SMin => self.map(inst, |[x, y]| emit.integer(Opcode::Smin, x, y)),
            Glsl::SMax => self.map(inst, |[x, y]| emit.integer(Opcode::Smax, x, y)),
            Glsl::UClamp => self.map(inst, |args| clamp(Opcode::Umax, Opcode::Umin, args)),
            Glsl::SClamp => self.map(inst, |args| clamp(Opcode::Smax, Opcode::Smin, args)),
            Glsl::FindILsb | Glsl::FindUMsb | Glsl::FindSMsb => {
                let lane = self.result_lane(inst)?;
                self.map(inst, |[x]| emit.sign_extend(find_bit(emit, op, x), lane))
            }

            Glsl::PackUnorm4x8 => self.pack(inst, Encoding::Unorm, I8),
            Glsl::PackSnorm4x8 => self.pack(inst, Encoding::Snorm, I8),
            Glsl::PackUnorm2x16 => self.pack(inst, Encoding::Unorm, I16),
            Glsl::PackSnorm2x16 => self.pack(inst, Encoding::Snorm, I16),
            Glsl::PackHalf2x16 => self.pack(inst, Encoding::Half, I16),
            Glsl::UnpackUnorm4x8 => self.unpack(inst, Encoding::Unorm, I8),
            Glsl::UnpackSnorm4x8 => self.unpack(inst, Encoding::Snorm, I8),
            Glsl::UnpackUnorm2x16 => self.unpack(inst, Encoding::Unorm, I16),
            Glsl::UnpackSnorm2x16 => self.unpack(inst, Encoding::Snorm, I16),
            Glsl::UnpackHalf2x16 => self.unpack(inst, Encoding::Half, I16),
            Glsl::PackDouble2x32 | Glsl::UnpackDouble2x32 => self.bitcast(inst),

            _ => {
                let result = self.geometric(inst, op)?;
                self.define_reals(inst, result)
            }
        }
    }

    /// The first `N` arguments, which are vectors of one size.
    fn vectors<const N: usize>(&mut self, inst: Instruction) -> Result<[Reals<'a>; N]> {
        let mut vectors: [Reals; N] = std::array::from_fn(|_| Reals::new());
        for (index, vector) in vectors.iter_mut().enumerate() {
            *vector = self.reals(inst.argument(index)?)?;
        }
        match vectors.iter().all(|vector| vector.len() == vectors[0].len()) {
            true => Ok(vectors),
            false => Err(invalid("the operands are not vectors of one size")),
        }
    }

    fn geometric(&mut self, inst: Instruction, op: Glsl) -> Result<Reals<'a>> {
        let single = |real| Reals::from_slice(&[real]);
        let length = |v: &[Real<'a>]| if let [x] = v { x.abs() } else { dot(v, v).sqrt() };
        Ok(match op {
            Glsl::Determinant => single(self.square_matrix(inst.argument(0)?)?.determinant()),
            Glsl::MatrixInverse => self.square_matrix(inst.argument(0)?)?.inverse(),
            Glsl::Length => single(length(&self.reals(inst.argument(0)?)?)),
            Glsl::Distance => {
                let [a, b] = self.vectors(inst)?;
                single(length(&a.into_iter().zip(b).map(|(a, b)| a - b).collect::<Reals>()))
            }
            Glsl::Normalize => {
                let [v] = self.vectors(inst)?;
                let scale = dot(&v, &v).rsqrt();
                v.into_iter().map(|x| x * scale).collect()
            }
            Glsl::Cross => {
                let a = self.array::<3>(inst.argument(0)?)?.map(|x| self.emit.real(x));
                let b = self.array::<3>(inst.argument(1)?)?.map(|x| self.emit.real(x));
                [(1, 2), (2, 0), (0, 1)]
                    .into_iter()
                    .map(|(i, j)| a[i].mul_add(b[j], -(a[j] * b[i])))
                    .collect()
            }
            Glsl::FaceForward => {
                let [normal, incident, reference] = self.vectors(inst)?;
                let faces = dot(&reference, &incident).is_negative();
                normal.into_iter().map(|n| n.when(faces, -n)).collect()
            }
            Glsl::Reflect => {
                let [incident, normal] = self.vectors(inst)?;
                let scale = dot(&normal, &incident) * -2.0;
                normal.into_iter().zip(incident).map(|(n, i)| scale.mul_add(n, i)).collect()
            }
            Glsl::Refract => {
                let [incident, normal] = self.vectors(inst)?;
                let cosine = dot(&normal, &incident);
                let eta = self.emit.real(self.real(inst.argument(2)?)?.convert(cosine.ty()));
                let (zero, one) = (eta.like(0.0), eta.like(1.0));
                let k = (eta * eta).mul_add(cosine.mul_add(cosine, -one), one);
                let (is_total, scale) = (k.is_negative(), -eta.mul_add(cosine, k.sqrt()));
                let bend = |(n, i)| zero.when(is_total, scale.mul_add(n, eta * i));
                normal.into_iter().zip(incident).map(bend).collect()
            }
            _ => return Err(unsupported(format_args!("GLSL.std.450 {op:?}"))),
        })
    }

    /// The second result goes through a pointer, or into the second member of a structure.
    fn split(&mut self, inst: Instruction, op: Glsl) -> Result<()> {
        let (emit, ty) = (self.emit, self.result_type(inst)?);
        let pointer =
            matches!(op, Glsl::Modf | Glsl::Frexp).then(|| self.pointer(inst.argument(1)?));
        let pointer = pointer.transpose()?;
        let second = match pointer {
            Some(pointer) => pointer.shape,
            None => self.types.member(ty.into(), 1, Layout::Flat)?.0,
        };
        let lane = self.types.lane(second.ty)?;
        let (first, second) = self.map_to_pairs(inst, |[scalar]| {
            let x = emit.real(scalar);
            if let Glsl::Modf | Glsl::ModfStruct = op {
                let (fraction, whole) = x.modf();
                (fraction.result(scalar.ty()), whole.convert(lane))
            } else {
                let (significand, exponent) = x.frexp();
                (significand.convert(scalar.ty()), emit.sign_extend(exponent, lane))
            }
        })?;
        match pointer {
            Some(pointer) => self.write(pointer, &second).and_then(|()| self.define(inst, first)),
            None => self.define(inst, first.into_iter().chain(second)),
        }
    }

    fn pack(&mut self, inst: Instruction, encoding: Encoding, field: Type) -> Result<()> {
        let (emit, greatest) = (self.emit, encoding.greatest(field));
        let mask = Scalar::u32((1 << field.bits()) - 1);
        let encode = |x: Real| match encoding {
            Encoding::Unorm => (x.clamp(0.0, 1.0) * greatest).round_even().to_integer(false, I32),
            Encoding::Snorm => {
                emit.and((x.clamp(-1.0, 1.0) * greatest).round_even().to_integer(true, I32), mask)
            }
            Encoding::Half => x.result(F16),
        };
        let fields: Scalars = self.reals(inst.argument(0)?)?.into_iter().map(encode).collect();
        self.define(inst, [emit.join_fields(&fields, field.bits(), I32)])
    }

    fn unpack(&mut self, inst: Instruction, encoding: Encoding, field: Type) -> Result<()> {
        let (emit, packed) = (self.emit, self.scalar(inst.argument(0)?)?);
        let decode = |shift| {
            let bits = emit.field(packed, Scalar::u32(shift), field);
            let ratio = |is_signed| emit.to_real(bits, is_signed, F32) / encoding.greatest(field);
            match encoding {
                Encoding::Unorm => ratio(false),
                Encoding::Snorm => ratio(true).max(emit.number(F32, -1.0)),
                Encoding::Half => emit.real(emit.native_real(emit.bitcast(bits, F16)).result(F16)),
            }
        };
        self.define_reals(inst, (0..32).step_by(field.bits() as usize).map(decode))
    }
}

impl Encoding {
    /// The field's value for 1.
    fn greatest(self, field: Type) -> f64 {
        let bits = field.bits() - u32::from(matches!(self, Self::Snorm));
        f64::from((1 << bits) - 1)
    }
}

fn unary_function<'e>(op: Glsl) -> Option<fn(Real<'e>) -> Real<'e>> {
    Some(match op {
        Glsl::Round | Glsl::RoundEven => Real::round_even,
        Glsl::Trunc => Real::trunc,
        Glsl::Floor => Real::floor,
        Glsl::Ceil => Real::ceil,
        Glsl::Fract => Real::fract,
        Glsl::FSign => Real::sign,
        Glsl::Radians => |x| x * (PI / 180.0),
        Glsl::Degrees => |x| x * (180.0 / PI),
        Glsl::Sin => Real::sin,
        Glsl::Cos => Real::cos,
        Glsl::Tan => |x| x.sin() / x.cos(),
        Glsl::Asin => Real::asin,
        Glsl::Acos => Real::acos,
        Glsl::Atan => Real::atan,
        Glsl::Sinh => Real::sinh,
        Glsl::Cosh => Real::cosh,
        Glsl::Tanh => Real::tanh,
        Glsl::Asinh => Real::asinh,
        Glsl::Acosh => Real::acosh,
        Glsl::Atanh => Real::atanh,
        Glsl::Exp => Real::exp,
        Glsl::Log => Real::ln,
        Glsl::Exp2 => Real::exp2,
        Glsl::Log2 => Real::log2,
        Glsl::Sqrt => Real::sqrt,
        Glsl::InverseSqrt => Real::rsqrt,
        _ => return None,
    })
}

/// A bit's number, or -1 if there is none.
fn find_bit(emit: &Emitter, op: Glsl, x: Scalar) -> Scalar {
    let top = x.like(i64::from(x.ty().bits()) - 1);
    let highest_is_wanted = match op {
        Glsl::FindILsb => emit.and(x, emit.integer_unary(Opcode::Ineg, x)),
        Glsl::FindSMsb => emit.xor(x, emit.sshr(x, top)),
        _ => x,
    };
    emit.isub(top, emit.integer_unary(Opcode::Clz, highest_is_wanted))
}
