//! Generates values.

use arbitrary::{Result, Unstructured};
use cranelift_codegen::ir::Opcode::{self, *};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee16, Ieee32, Ieee64};
use cranelift_codegen::ir::types::{F16, F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{Endianness, InstBuilder, MemFlagsData, Type, Value};

use super::{Generator, RUNTIME_DWORDS};
use crate::XeBuilder;
use crate::ir::{bit_mask, fold};

const INTEGERS: [Type; 4] = [I32, I64, I8, I16];

const COMMON_BINARY: &[Opcode] = &[Iadd, Iadd, Isub, Imul, Band, Bor, Bxor];
const RARE_BINARY: &[Opcode] = &[Umin, Umax, Smin, Smax, Umulhi, Smulhi, Udiv, Urem, Sdiv, Srem];
const VECTOR_BINARY: &[Opcode] = &[Umin, Smax, UaddSat, SaddSat, UsubSat, SsubSat];
const SHIFTS: &[Opcode] = &[Ishl, Ushr, Sshr, Rotl, Rotr];
const UNARY: &[Opcode] = &[Ineg, Bnot, Iabs, Popcnt, Clz, Ctz, Cls, Bitrev];
const OVERFLOWING: &[Opcode] =
    &[UaddOverflow, SaddOverflow, UsubOverflow, SsubOverflow, UmulOverflow, SmulOverflow];
const FLOAT_BINARY: &[Opcode] = &[Fadd, Fadd, Fsub, Fmul, Fmul, Fdiv, Fmin, Fmax, Fcopysign];
const FLOAT_UNARY: &[Opcode] = &[Fneg, Fneg, Fabs, Sqrt, Floor, Ceil, Trunc, Nearest];

impl Generator<'_, '_> {
    pub(super) fn expression(&mut self, ty: Type, depth: u32) -> Result<Value> {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(ty) };
        Ok(match self.input.int_in_range(0..=11)? {
            0 | 1 => self.leaf(ty)?,
            2 => {
                let condition = self.condition(depth)?;
                let [a, b] = self.operands(ty, depth)?;
                self.builder.ins().select(condition, a, b)
            }
            3 => self.load(ty, depth)?,
            _ if ty.is_vector() && self.input.ratio(1, 3)? => self.rearrangement(ty, depth)?,
            6 if ty.is_int() => self.idiom(ty, depth)?,
            4 | 5 if !ty.is_vector() => self.conversion(ty, depth)?,
            _ if ty.lane_type().is_float() => self.float_operation(ty, depth)?,
            _ => self.integer_operation(ty, depth)?,
        })
    }

    fn operands<const N: usize>(&mut self, ty: Type, depth: u32) -> Result<[Value; N]> {
        let mut operands = [self.lane; N];
        for operand in &mut operands {
            *operand = self.expression(ty, depth)?;
        }
        Ok(operands)
    }

    /// Mostly a variable.
    fn leaf(&mut self, ty: Type) -> Result<Value> {
        let candidates: Vec<_> = (self.variables.iter().enumerate())
            .filter(|&(index, it)| {
                it.1 == ty && (!self.is_uniform || self.is_uniform_variable(index))
            })
            .map(|(_, it)| it.0)
            .collect();
        if self.input.ratio(1, 5)? {
            self.constant(ty)
        } else if candidates.is_empty() {
            self.source(ty)
        } else {
            Ok(self.builder.use_var(*self.input.choose(&candidates)?))
        }
    }

    /// A value that needs no variable.
    pub(super) fn source(&mut self, ty: Type) -> Result<Value> {
        match self.input.int_in_range(0..=7)? {
            0 => self.constant(ty),
            1 if ty == I32 && !self.is_uniform => Ok(self.lane),
            1..=3 => {
                let first = self.input.int_in_range(2..=RUNTIME_DWORDS - 4)?;
                Ok(self.builder.runtime_value(ty, first))
            }
            4 => {
                let index = self.builder.use_var(self.fuel);
                let index =
                    if self.is_uniform { index } else { self.builder.ins().bxor(index, self.lane) };
                let first = self.input.int_in_range(2..=RUNTIME_DWORDS - 4)?;
                let count = self.input.int_in_range(4..=RUNTIME_DWORDS - first)?;
                Ok(self.builder.runtime_element(ty, first, count, index))
            }
            _ => self.plain_load(ty),
        }
    }

    fn constant(&mut self, ty: Type) -> Result<Value> {
        if ty.is_vector() {
            let lane = self.constant(ty.lane_type())?;
            return Ok(self.builder.ins().splat(ty, lane));
        }
        let bits = interesting_bits(self.input, ty)?;
        Ok(match ty {
            F16 => self.builder.ins().f16const(Ieee16::with_bits(bits as u16)),
            F32 => self.builder.ins().f32const(Ieee32::with_bits(bits as u32)),
            F64 => self.builder.ins().f64const(Ieee64::with_bits(bits)),
            _ => self.builder.ins().iconst(ty, bits.cast_signed()),
        })
    }

    /// An i8 that is 0 or 1.
    pub(super) fn condition(&mut self, depth: u32) -> Result<Value> {
        let ty = self.input.choose(&self.types)?.lane_type();
        match self.input.int_in_range(0..=7)? {
            0 if depth > 0 => {
                let (a, b) = (self.condition(depth - 1)?, self.condition(depth - 1)?);
                self.binary(&[Band, Bor, Bxor], a, b)
            }
            1 => {
                let (bit, one) = (self.index(I32, 1)?, self.builder.ins().iconst(I32, 1));
                Ok(self.builder.ins().icmp(
                    *self.input.choose(&[IntCC::Equal, IntCC::NotEqual])?,
                    bit,
                    one,
                ))
            }
            _ => {
                let [a, b] = self.operands(ty, depth.saturating_sub(1))?;
                self.compare(a, b)
            }
        }
    }

    fn compare(&mut self, a: Value, b: Value) -> Result<Value> {
        Ok(if self.type_of(a).lane_type().is_float() {
            self.builder.ins().fcmp(*self.input.choose(FloatCC::all())?, a, b)
        } else {
            self.builder.ins().icmp(*self.input.choose(IntCC::all())?, a, b)
        })
    }

    /// An integer that has only these bits.
    pub(super) fn index(&mut self, ty: Type, mask: u32) -> Result<Value> {
        let (value, mask) = (self.leaf(ty)?, self.builder.ins().iconst(ty, i64::from(mask)));
        Ok(self.builder.ins().band(value, mask))
    }

    fn integer_operation(&mut self, ty: Type, depth: u32) -> Result<Value> {
        let a = self.expression(ty, depth)?;
        let is_scalar = !ty.is_vector();
        Ok(match self.input.int_in_range(0..=15)? {
            0 | 1 => self.unary(if is_scalar { UNARY } else { &UNARY[..2] }, ty, a)?,
            2..=4 => {
                let amount_type = *self.input.choose(&INTEGERS)?;
                let amount = if self.input.arbitrary()? {
                    self.constant(amount_type)
                } else {
                    self.leaf(amount_type)
                }?;
                self.binary(if is_scalar { SHIFTS } else { &SHIFTS[..3] }, a, amount)?
            }
            5 => {
                let [b, c] = self.operands(ty, depth)?;
                self.builder.ins().bitselect(a, b, c)
            }
            6 if is_scalar && ty != I8 => self.builder.ins().bswap(a),
            7 if is_scalar => {
                let b = self.expression(ty, depth)?;
                let inst = self.builder.ins().Binary(*self.input.choose(OVERFLOWING)?, ty, a, b).0;
                let [value, overflowed] =
                    [0, 1].map(|index| self.builder.inst_results(inst)[index]);
                self.builder.ins().select(overflowed, a, value)
            }
            kind => {
                let b = self.expression(ty, depth)?;
                match kind {
                    7 => self.compare(a, b)?,
                    8..=10 => {
                        self.binary(if is_scalar { RARE_BINARY } else { VECTOR_BINARY }, a, b)?
                    }
                    _ => self.binary(COMMON_BINARY, a, b)?,
                }
            }
        })
    }

    /// Shapes that the simplifier or the selector looks for, and their near misses.
    fn idiom(&mut self, ty: Type, depth: u32) -> Result<Value> {
        let [a, b] = self.operands(ty, depth)?;
        let [first, second] = [self.constant(ty)?, self.constant(ty)?];
        let all = &[COMMON_BINARY, &SHIFTS[..3], &RARE_BINARY[..4]].concat();
        match self.input.int_in_range(0..=4)? {
            0 => {
                let left = self.input.int_in_range(0..=ty.bits())?;
                let right = *self.input.choose(&[ty.bits() - left, ty.bits() - left, left])?;
                let [left, right] =
                    [left, right].map(|by| self.builder.ins().iconst(I32, i64::from(by)));
                let raised = self.builder.ins().ishl(a, left);
                let lowered =
                    self.builder.ins().ushr(*self.input.choose(&[a, a, raised, b])?, right);
                let [x, y] = *self.input.choose(&[[raised, lowered], [lowered, raised]])?;
                self.binary(&[Bor, Bor, Iadd, Bxor], x, y)
            }
            1 => {
                let condition = self.compare(a, b)?;
                let [x, y] = *self.input.choose(&[[a, b], [b, a], [a, first]])?;
                Ok(self.builder.ins().select(condition, x, y))
            }
            2 => {
                let condition = self.condition(depth)?;
                let choice = self.builder.ins().select(condition, first, second);
                let other = *self.input.choose(&[first, second])?;
                let condition = self.compare(choice, other)?;
                Ok(self.builder.ins().select(condition, a, b))
            }
            _ => {
                let operand = *self.input.choose(&[first, first, b])?;
                let inner = self.binary(all, a, operand)?;
                let operand = *self.input.choose(&[second, second, first, a, b])?;
                self.binary(all, inner, operand)
            }
        }
    }

    fn float_operation(&mut self, ty: Type, depth: u32) -> Result<Value> {
        Ok(match self.input.int_in_range(0..=5)? {
            0 | 1 => {
                let a = self.expression(ty, depth)?;
                self.unary(FLOAT_UNARY, ty, a)?
            }
            2 => {
                let [a, b, c] = self.operands(ty, depth)?;
                self.builder.ins().fma(a, b, c)
            }
            _ => {
                let [a, b] = self.operands(ty, depth)?;
                let opcode = *self.input.choose(FLOAT_BINARY)?;
                let b = if opcode == Fcopysign { self.observed(b) } else { b };
                self.binary(&[opcode], a, b)?
            }
        })
    }

    fn conversion(&mut self, ty: Type, depth: u32) -> Result<Value> {
        let from = *self.input.choose(&self.types)?;
        if from == ty && ty.is_int() {
            let condition = self.condition(depth)?;
            return self.unary(if ty == I8 { &[Bmask] } else { &[Bmask, Uextend] }, ty, condition);
        }
        let mut value = self.expression(from, depth)?;
        if from.is_vector() {
            value = self
                .builder
                .ins()
                .extractlane(value, self.input.choose_index(from.lane_count() as usize)? as u8);
        }
        let from = from.lane_type();
        let opcodes: &[Opcode] = match (from.is_float(), ty.is_float()) {
            _ if from == ty => return Ok(value),
            _ if from.bits() == ty.bits() && self.input.arbitrary()? => {
                return Ok(self.bitcast(ty, value));
            }
            (false, false) if from.bits() * 2 == ty.bits() && self.input.ratio(1, 3)? => {
                let high = self.leaf(from)?;
                return Ok(self.builder.ins().iconcat(value, high));
            }
            (false, false) if from.bits() == ty.bits() * 2 && self.input.ratio(1, 3)? => {
                return Ok(self.builder.ins().isplit(value).1);
            }
            (false, false) if from.bits() < ty.bits() => &[Uextend, Sextend],
            (false, false) => &[Ireduce],
            (false, true) => &[FcvtFromSint, FcvtFromUint],
            (true, false) => &[FcvtToSintSat, FcvtToUintSat],
            (true, true) if from.bits() < ty.bits() => &[Fpromote],
            (true, true) => &[Fdemote],
        };
        self.unary(opcodes, ty, value)
    }

    /// A vector made from the lanes of others.
    fn rearrangement(&mut self, ty: Type, depth: u32) -> Result<Value> {
        let from = *self.input.choose(&self.types)?;
        if from.is_vector() {
            let value = self.expression(from, depth)?;
            return Ok(self.bitcast(ty, value));
        }
        let (vector, lane) = (self.expression(ty, depth)?, self.expression(ty.lane_type(), depth)?);
        let index = self.input.choose_index(ty.lane_count() as usize)?;
        Ok(self.builder.ins().insertlane(vector, lane, index as u8))
    }

    fn bitcast(&mut self, ty: Type, value: Value) -> Value {
        let value = self.observed(value);
        self.builder.ins().bitcast(
            ty,
            MemFlagsData::new().with_endianness(Endianness::Little),
            value,
        )
    }

    /// `value`, fit to have its bits looked at: the bits of a NaN are not defined.
    pub(super) fn observed(&mut self, value: Value) -> Value {
        let ty = self.type_of(value);
        if ty.is_vector() && ty.lane_type().is_float() {
            return (0..ty.lane_count() as u8).fold(value, |vector, index| {
                let lane = self.builder.ins().extractlane(value, index);
                let lane = self.observed(lane);
                self.builder.ins().insertlane(vector, lane, index)
            });
        }
        let stand_in = match ty {
            F16 => self.builder.ins().f16const(Ieee16::with_bits(0xC700)),
            F32 => self.builder.ins().f32const(-7.0),
            F64 => self.builder.ins().f64const(-7.0),
            _ => return value,
        };
        let is_nan = self.builder.ins().fcmp(FloatCC::Unordered, value, value);
        self.builder.ins().select(is_nan, stand_in, value)
    }

    fn unary(&mut self, opcodes: &[Opcode], ty: Type, a: Value) -> Result<Value> {
        let (inst, dfg) = self.builder.ins().Unary(*self.input.choose(opcodes)?, ty, a);
        Ok(dfg.first_result(inst))
    }

    fn binary(&mut self, opcodes: &[Opcode], a: Value, b: Value) -> Result<Value> {
        let ty = self.type_of(a);
        let (inst, dfg) = self.builder.ins().Binary(*self.input.choose(opcodes)?, ty, a, b);
        Ok(dfg.first_result(inst))
    }

    fn type_of(&self, value: Value) -> Type {
        self.builder.func.dfg.value_type(value)
    }
}

/// The bits of a scalar, often at or beside an edge.
pub(crate) fn interesting_bits(input: &mut Unstructured, ty: Type) -> Result<u64> {
    let small = input.int_in_range(-3..=12_i64)?;
    let nudge = input.int_in_range(-1..=1)?;
    let fraction_bits = fold::fraction_bits(ty);
    let bits = match input.int_in_range(0..=5)? {
        0 | 1 if ty == F16 => half::f16::from_f32(small as f32 / 2.0).to_bits().into(),
        0 | 1 if ty == F32 => (small as f32 / 2.0).to_bits().into(),
        0 | 1 if ty == F64 => (small as f64 / 2.0).to_bits(),
        0 | 1 => small.cast_unsigned(),
        2 if ty.is_float() => {
            (u64::from(input.arbitrary::<u16>()?) << fraction_bits).wrapping_add_signed(nudge)
        }
        2 => (1_u64 << input.int_in_range(0..=ty.bits() - 1)?).wrapping_add_signed(nudge),
        3 => input.arbitrary::<u64>()? & bit_mask(ty) >> input.int_in_range(0..=ty.bits() - 1)?,
        4 => {
            let sign = u64::from(input.arbitrary::<bool>()?) << (ty.bits() - 1);
            (u64::MAX << input.int_in_range(0..=ty.bits() - 1)?) ^ sign
        }
        _ => input.arbitrary()?,
    };
    Ok(bits & bit_mask(ty))
}
