//! Arithmetic, comparisons and conversions, a component at a time.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F16, F32, I64};
use cranelift_codegen::ir::{Opcode, Type};
use spirv::Op;

use super::Translator;
use crate::Result;
use crate::spirv::emit::{Emitter, Real, Scalar, Scalars};
use crate::spirv::faults::invalid;
use crate::spirv::words::Instruction;

impl<'a> Translator<'a> {
    /// Where the first `N` arguments start among the scalars, and how many each has.
    fn alike<const N: usize>(&mut self, inst: Instruction) -> Result<([usize; N], usize)> {
        let (mut starts, mut count) = ([0; N], None);
        for (index, start) in starts.iter_mut().enumerate() {
            let operand = self.operand(inst.argument(index)?)?;
            let scalars = self.types[operand.ty].scalars as usize;
            if *count.get_or_insert(scalars) != scalars || scalars > 16 {
                return Err(invalid(format!("the operands of {inst} are not vectors of one size")));
            }
            *start = operand.first as usize;
        }
        Ok((starts, count.unwrap_or(0)))
    }

    pub(super) fn map<const N: usize>(
        &mut self,
        inst: Instruction,
        f: impl Fn([Scalar; N]) -> Scalar,
    ) -> Result<()> {
        self.map_dynamic(inst, &f)
    }

    /// One copy for all operations keeps the translator small, and so in the cache.
    fn map_dynamic<const N: usize>(
        &mut self,
        inst: Instruction,
        f: &dyn Fn([Scalar; N]) -> Scalar,
    ) -> Result<()> {
        let (ty, (starts, count)) = (self.result_type(inst)?, self.alike(inst)?);
        let scalars = &mut self.values.scalars;
        let first = scalars.len();
        for at in 0..count {
            scalars.push(f(starts.map(|start| scalars[start + at])));
        }
        self.define_from(inst, ty, first)
    }

    pub(super) fn map_reals<const N: usize>(
        &mut self,
        inst: Instruction,
        f: impl Fn([Real<'a>; N]) -> Real<'a>,
    ) -> Result<()> {
        self.map_floats(inst, Emitter::real, f)
    }

    /// As [`Self::map_reals`], for what the hardware does in every type and mode.
    pub(super) fn map_native<const N: usize>(
        &mut self,
        inst: Instruction,
        f: impl Fn([Real<'a>; N]) -> Real<'a>,
    ) -> Result<()> {
        self.map_floats(inst, Emitter::native_real, f)
    }

    fn map_floats<const N: usize>(
        &mut self,
        inst: Instruction,
        real: impl Fn(&'a Emitter<'a>, Scalar) -> Real<'a>,
        f: impl Fn([Real<'a>; N]) -> Real<'a>,
    ) -> Result<()> {
        let emit = self.emit;
        self.set_precision(inst)?;
        self.map(inst, |operands: [Scalar; N]| {
            f(operands.map(|x| real(emit, x))).result(operands[0].ty())
        })
    }

    /// For a result whose two members are each as long as the operands.
    pub(super) fn map_to_pairs<const N: usize>(
        &mut self,
        inst: Instruction,
        f: impl Fn([Scalar; N]) -> (Scalar, Scalar),
    ) -> Result<(Scalars, Scalars)> {
        let (starts, count) = self.alike(inst)?;
        Ok((0..count).map(|at| f(starts.map(|start| self.values.scalars[start + at]))).unzip())
    }

    pub(super) fn float_instruction(&mut self, inst: Instruction) -> Result<bool> {
        let emit = self.emit;
        match inst.op {
            Op::FNegate => self.map_native(inst, |[a]| -a),
            Op::FAdd => self.map_native(inst, |[a, b]| a + b),
            Op::FSub => self.map_native(inst, |[a, b]| a - b),
            Op::FMul => self.map_native(inst, |[a, b]| a * b),
            Op::FDiv => self.map_reals(inst, |[a, b]| a / b),
            Op::FRem => self.map_reals(inst, |[a, b]| remainder(a, b, Real::trunc)),
            Op::FMod => self.map_reals(inst, |[a, b]| remainder(a, b, Real::floor)),
            Op::FmaKHR => self.map_native(inst, |[a, b, c]| a.fused(b, c)),
            Op::QuantizeToF16 => self.map_reals(inst, |[a]| quantize(a)),
            Op::IsNan => self.map(inst, |[a]| emit.native_real(a).is_nan()),
            Op::IsInf => self.map(inst, |[a]| {
                let magnitude = emit.native_real(a).abs();
                magnitude.compare(FloatCC::Equal, magnitude.like(f64::INFINITY))
            }),
            op => match float_condition(op) {
                Some(condition) => self.map(inst, |[a, b]| {
                    emit.native_real(a).compare(condition, emit.native_real(b))
                }),
                None => return Ok(false),
            },
        }?;
        Ok(true)
    }

    pub(super) fn integer_instruction(&mut self, inst: Instruction) -> Result<bool> {
        let emit = self.emit;
        match inst.op {
            op if let Some(op) = binary_opcode(op) => {
                self.map(inst, |[a, b]| emit.integer(op, a, b))
            }
            op if let Some(condition) = integer_condition(op) => {
                self.map(inst, |[a, b]| emit.icmp(condition, a, b))
            }
            op if let Some(op) = unary_opcode(op) => {
                self.map(inst, |[a]| emit.integer_unary(op, a))
            }
            Op::LogicalNot => self.map(inst, |[a]| emit.not(a)),
            Op::SMod => self.map(inst, |[a, b]| modulus(emit, a, b)),
            Op::BitCount => {
                let lane = self.result_lane(inst)?;
                self.map(inst, |[a]| emit.zero_extend(emit.integer_unary(Opcode::Popcnt, a), lane))
            }
            Op::Any | Op::All => {
                let op = if inst.op == Op::Any { Opcode::Bor } else { Opcode::Band };
                let conditions = self.scalars(inst.argument(0)?)?;
                self.define(inst, conditions.into_iter().reduce(|a, b| emit.integer(op, a, b)))
            }
            Op::BitFieldInsert | Op::BitFieldSExtract | Op::BitFieldUExtract => {
                self.bit_field(inst)
            }
            Op::IAddCarry | Op::ISubBorrow | Op::UMulExtended | Op::SMulExtended => {
                let (low, high) =
                    self.map_to_pairs(inst, |[a, b]| extended(emit, inst.op, a, b))?;
                self.define(inst, low.into_iter().chain(high))
            }
            _ => return Ok(false),
        }?;
        Ok(true)
    }

    fn bit_field(&mut self, inst: Instruction) -> Result<()> {
        let (emit, lane) = (self.emit, self.result_lane(inst)?.as_int());
        let at = 1 + usize::from(inst.op == Op::BitFieldInsert);
        let offset = emit.zero_extend(self.scalar(inst.argument(at)?)?, lane);
        let count = emit.zero_extend(self.scalar(inst.argument(at + 1)?)?, lane);
        // Shift counts wrap, so a shift cannot make a field empty.
        let (zero, ones) = (Scalar::zero(lane), Scalar::int(lane, -1));
        let is_empty = emit.icmp(IntCC::Equal, count, zero);
        let spare = emit.isub(Scalar::int(lane, lane.bits().into()), count);
        let mask = || emit.select(is_empty, zero, emit.ushr(ones, spare));
        match inst.op {
            Op::BitFieldSExtract => self.map(inst, |[base]| {
                emit.select(
                    is_empty,
                    zero,
                    emit.sshr(emit.shl(base, emit.isub(spare, offset)), spare),
                )
            }),
            Op::BitFieldUExtract => {
                let mask = mask();
                self.map(inst, |[base]| emit.and(emit.ushr(base, offset), mask))
            }
            _ => {
                let field = emit.shl(mask(), offset);
                let rest = emit.integer_unary(Opcode::Bnot, field);
                self.map(inst, |[base, new]| {
                    emit.or(emit.and(base, rest), emit.and(emit.shl(new, offset), field))
                })
            }
        }
    }

    pub(super) fn conversion(&mut self, inst: Instruction) -> Result<bool> {
        let emit = self.emit;
        let convert: fn(&'a Emitter<'a>, Scalar, Type) -> Scalar = match inst.op {
            Op::ConvertFToU => |emit, a, to| emit.real(a).to_integer(false, to),
            Op::ConvertFToS => |emit, a, to| emit.real(a).to_integer(true, to),
            Op::ConvertUToF | Op::ConvertSToF | Op::FConvert => {
                return self.convert_to_float(inst).map(|()| true);
            }
            Op::SConvert => |emit, a, to| emit.sign_extend(a, to),
            Op::UConvert | Op::ConvertPtrToU | Op::ConvertUToPtr => {
                |emit, a, to| emit.zero_extend(a, to)
            }
            Op::Bitcast | Op::ConvertUToAccelerationStructureKHR => {
                return self.bitcast(inst).map(|()| true);
            }
            _ => return Ok(false),
        };
        let lane = self.result_lane(inst)?;
        self.map(inst, |[a]| convert(emit, a, lane)).map(|()| true)
    }

    fn convert_to_float(&mut self, inst: Instruction) -> Result<()> {
        let (emit, to) = (self.emit, self.result_lane(inst)?);
        let (mode, signed) = (self.conversion_mode(inst, to)?, inst.op == Op::ConvertSToF);
        self.map(inst, |[a]| {
            let real = match inst.op {
                Op::FConvert => emit.real(a),
                _ if mode.rounds_toward_zero => emit.to_truncated_real(a, signed, to),
                _ => emit.to_real(a, signed, to),
            };
            real.result_in(to, mode)
        })
    }

    /// Lower components take lower bits, where the two types split the bits differently.
    pub(super) fn bitcast(&mut self, inst: Instruction) -> Result<()> {
        let (emit, to) = (self.emit, self.result_lane(inst)?);
        let scalars = self.scalars(inst.argument(0)?)?;
        let from = scalars.first().map_or(I64, |scalar| scalar.ty());
        if from.bits() < to.bits() {
            let groups = scalars.chunks((to.bits() / from.bits()) as usize);
            let join = |parts| emit.bitcast(emit.join_fields(parts, from.bits(), to.as_int()), to);
            return self.define(inst, groups.map(join));
        }
        let split = |whole: Scalar| {
            let shifts = (0..from.bits()).step_by(to.bits() as usize);
            shifts.map(move |shift| match from.bits() == to.bits() {
                true => emit.bitcast(whole, to),
                false => emit.field(emit.bits_of(whole), Scalar::u32(shift), to),
            })
        };
        self.define(inst, scalars.into_iter().flat_map(split))
    }
}

fn binary_opcode(op: Op) -> Option<Opcode> {
    Some(match op {
        Op::IAdd => Opcode::Iadd,
        Op::ISub => Opcode::Isub,
        Op::IMul => Opcode::Imul,
        Op::UDiv => Opcode::Udiv,
        Op::SDiv => Opcode::Sdiv,
        Op::UMod => Opcode::Urem,
        Op::SRem => Opcode::Srem,
        Op::ShiftLeftLogical => Opcode::Ishl,
        Op::ShiftRightLogical => Opcode::Ushr,
        Op::ShiftRightArithmetic => Opcode::Sshr,
        Op::BitwiseAnd | Op::LogicalAnd => Opcode::Band,
        Op::BitwiseOr | Op::LogicalOr => Opcode::Bor,
        Op::BitwiseXor | Op::LogicalNotEqual => Opcode::Bxor,
        _ => return None,
    })
}

fn unary_opcode(op: Op) -> Option<Opcode> {
    Some(match op {
        Op::SNegate => Opcode::Ineg,
        Op::Not => Opcode::Bnot,
        Op::BitReverse => Opcode::Bitrev,
        _ => return None,
    })
}

pub(super) fn integer_condition(op: Op) -> Option<IntCC> {
    Some(match op {
        Op::IEqual | Op::LogicalEqual => IntCC::Equal,
        Op::INotEqual => IntCC::NotEqual,
        Op::UGreaterThan => IntCC::UnsignedGreaterThan,
        Op::SGreaterThan => IntCC::SignedGreaterThan,
        Op::UGreaterThanEqual => IntCC::UnsignedGreaterThanOrEqual,
        Op::SGreaterThanEqual => IntCC::SignedGreaterThanOrEqual,
        Op::ULessThan => IntCC::UnsignedLessThan,
        Op::SLessThan => IntCC::SignedLessThan,
        Op::ULessThanEqual => IntCC::UnsignedLessThanOrEqual,
        Op::SLessThanEqual => IntCC::SignedLessThanOrEqual,
        _ => return None,
    })
}

fn float_condition(op: Op) -> Option<FloatCC> {
    Some(match op {
        Op::FOrdEqual => FloatCC::Equal,
        Op::FUnordEqual => FloatCC::UnorderedOrEqual,
        Op::FOrdNotEqual => FloatCC::OrderedNotEqual,
        Op::FUnordNotEqual => FloatCC::NotEqual,
        Op::FOrdLessThan => FloatCC::LessThan,
        Op::FUnordLessThan => FloatCC::UnorderedOrLessThan,
        Op::FOrdGreaterThan => FloatCC::GreaterThan,
        Op::FUnordGreaterThan => FloatCC::UnorderedOrGreaterThan,
        Op::FOrdLessThanEqual => FloatCC::LessThanOrEqual,
        Op::FUnordLessThanEqual => FloatCC::UnorderedOrLessThanOrEqual,
        Op::FOrdGreaterThanEqual => FloatCC::GreaterThanOrEqual,
        Op::FUnordGreaterThanEqual => FloatCC::UnorderedOrGreaterThanOrEqual,
        _ => return None,
    })
}

/// `a - b * round(a / b)`. The approximate quotient of an exact multiple can fall just short,
/// which would leave a whole `b`.
fn remainder<'e>(a: Real<'e>, b: Real<'e>, round: fn(Real<'e>) -> Real<'e>) -> Real<'e> {
    let rest = round(a / b).mul_add(-b, a);
    rest.like(0.0).when(rest.abs().compare(FloatCC::Equal, b.abs()), rest)
}

/// What is too small for a normal half-precision number becomes zero.
fn quantize(a: Real) -> Real {
    let rounded = a.emit.real(a.convert(F16));
    let is_tiny = a.abs().is_below(a.emit.number(F32, 2.0_f64.powi(-14)));
    a.like(0.0).copysign(a).when(is_tiny, rounded)
}

/// The remainder that has the sign of the divisor.
fn modulus(emit: &Emitter, a: Scalar, b: Scalar) -> Scalar {
    let is_positive = |bits: u64| bits >> (b.ty().bits() - 1) == 0;
    if b.bits().is_some_and(|bits| bits.is_power_of_two() && is_positive(bits)) {
        return emit.and(a, emit.isub(b, b.like(1)));
    }
    let (rest, zero) = (emit.integer(Opcode::Srem, a, b), Scalar::zero(a.ty()));
    let has_wrong_sign = if b.bits().is_some_and(is_positive) {
        emit.icmp(IntCC::SignedLessThan, rest, zero)
    } else {
        let differs = emit.icmp(IntCC::SignedLessThan, emit.xor(rest, b), zero);
        emit.and(differs, emit.icmp(IntCC::NotEqual, rest, zero))
    };
    emit.select(has_wrong_sign, emit.iadd(rest, b), rest)
}

/// The low half of a result, and its carry, borrow or high half.
fn extended(emit: &Emitter, op: Op, a: Scalar, b: Scalar) -> (Scalar, Scalar) {
    let is_less =
        |x, y| emit.zero_extend(emit.icmp(IntCC::UnsignedLessThan, x, y), a.ty().as_int());
    match op {
        Op::IAddCarry => {
            let sum = emit.iadd(a, b);
            (sum, is_less(sum, a))
        }
        Op::ISubBorrow => (emit.isub(a, b), is_less(a, b)),
        Op::UMulExtended => (emit.imul(a, b), emit.integer(Opcode::Umulhi, a, b)),
        _ => (emit.imul(a, b), emit.integer(Opcode::Smulhi, a, b)),
    }
}
