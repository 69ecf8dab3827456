//! Replaces each vector instruction with scalar ones. The hardware's SIMD lanes cannot hold a
//! vector's elements, since each lane runs an invocation of its own.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{
    Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, Type, Value,
};
use smallvec::smallvec;

use super::expander::{Expander, Scalars};
use crate::ir::{bit_mask, is_big_endian};

impl Expander<'_> {
    /// The scalars of the result of an instruction that reads or makes a vector.
    pub(super) fn scalarize(&mut self, inst: Inst) -> Scalars {
        use Opcode::*;
        let data = self.dfg().insts[inst];
        let result = self.type_of(self.dfg().first_result(inst));
        let (ty, count) = (result.lane_type(), result.lane_count() as usize);
        let operands: Vec<_> =
            self.dfg().inst_args(inst).iter().map(|&it| self.scalars(it)).collect();
        let mut all: Scalars = operands.iter().flatten().copied().collect();

        match (data.opcode(), data) {
            (_, InstructionData::UnaryConst { constant_handle, .. }) => {
                let bytes = self.dfg().constants.get(constant_handle).as_slice().to_vec();
                let number =
                    |bytes: &[u8]| bytes.iter().rfold(0, |high, &low| high << 8 | u64::from(low));
                bytes
                    .chunks(ty.bytes() as usize)
                    .map(|lane| self.constant(ty, number(lane)))
                    .collect()
            }
            (_, InstructionData::BinaryImm8 { imm, .. }) => smallvec![all[usize::from(imm)]],
            (_, InstructionData::TernaryImm8 { imm, .. }) => {
                // The new lane comes last.
                all.swap_remove(imm.into());
                all
            }
            (_, InstructionData::Shuffle { imm, .. }) => {
                self.dfg().immediates[imm].iter().map(|&index| all[usize::from(index)]).collect()
            }
            (_, InstructionData::LoadNoOffset { flags, .. }) => {
                self.regroup(all, result, self.dfg().mem_flags[flags])
            }
            (Splat, _) => smallvec![all[0]; count],
            (ScalarToVector, _) => self.pad(all, result),
            (Swizzle, _) => {
                operands[1].iter().map(|&index| self.pick(&operands[0], index)).collect()
            }
            (VanyTrue, _) => self.reduce(Bor, &all, |this, _, it| this.test(IntCC::NotEqual, it)),
            (VallTrue, _) => self.reduce(Band, &all, |this, _, it| this.test(IntCC::NotEqual, it)),
            (VhighBits, _) => {
                let bits = self.reduce(Bor, &all[..all.len().min(64)], |this, lane, value| {
                    let sign = this.test(IntCC::SignedLessThan, value);
                    let sign = this.resize(I64, sign);
                    this.with_constant(Ishl, sign, lane)
                });
                smallvec![self.resize(ty, bits[0])]
            }
            (Snarrow | Unarrow | Uunarrow, _) => {
                all.into_iter().map(|value| self.saturate(data.opcode(), ty, value)).collect()
            }
            (SwidenLow, _) => self.convert(Sextend, ty, &all[..count]),
            (SwidenHigh, _) => self.convert(Sextend, ty, &all[count..]),
            (UwidenLow, _) => self.convert(Uextend, ty, &all[..count]),
            (UwidenHigh, _) => self.convert(Uextend, ty, &all[count..]),
            (FvpromoteLow, _) => self.convert(Fpromote, ty, &all[..count]),
            (Fvdemote, _) => {
                let low = self.convert(Fdemote, ty, &all);
                self.pad(low, result)
            }
            (IaddPairwise, _) => {
                all.chunks(2).map(|pair| self.binary(Iadd, pair[0], pair[1])).collect()
            }
            _ => (0..count).map(|lane| self.one_lane(data, ty, &operands, lane)).collect(),
        }
    }

    /// One lane of an instruction that treats all alike. A scalar operand serves every lane.
    fn one_lane(
        &mut self,
        mut data: InstructionData,
        ty: Type,
        operands: &[Scalars],
        lane: usize,
    ) -> Value {
        let arguments = data.arguments_mut(&mut self.function.dfg.value_lists);
        for (argument, scalars) in arguments.iter_mut().zip(operands) {
            *argument = scalars[lane % scalars.len()];
        }
        match data {
            InstructionData::IntCompare { .. } | InstructionData::FloatCompare { .. } => {
                let holds = self.emit(I8, data);
                self.unary(Opcode::Bmask, ty, holds)
            }
            _ => self.emit(ty, data),
        }
    }

    fn convert(&mut self, opcode: Opcode, ty: Type, lanes: &[Value]) -> Scalars {
        lanes.iter().map(|&lane| self.unary(opcode, ty, lane)).collect()
    }

    fn reduce(
        &mut self,
        opcode: Opcode,
        lanes: &[Value],
        term: fn(&mut Self, u64, Value) -> Value,
    ) -> Scalars {
        let terms: Scalars =
            (0..).zip(lanes).map(|(lane, &value)| term(self, lane, value)).collect();
        terms.into_iter().reduce(|a, b| self.binary(opcode, a, b)).into_iter().collect()
    }

    /// Fills the rest of a vector with zeros.
    fn pad(&mut self, mut lanes: Scalars, vector: Type) -> Scalars {
        lanes.resize(vector.lane_count() as usize, self.constant(vector.lane_type(), 0));
        lanes
    }

    /// Compares the bits of an integer or float with zero.
    fn test(&mut self, condition: IntCC, value: Value) -> Value {
        let bits = self.bitcast(self.type_of(value).as_int(), value);
        self.compare(condition, bits, 0)
    }

    /// The lane at `index`, or zero past the end.
    fn pick(&mut self, lanes: &[Value], index: Value) -> Value {
        let zero = self.constant(I8, 0);
        (0..).zip(lanes).fold(zero, |otherwise, (position, &lane)| {
            let is_chosen = self.compare(IntCC::Equal, index, position);
            self.ins().select(is_chosen, lane, otherwise)
        })
    }

    /// One lane of `snarrow`, `unarrow` or `uunarrow`.
    fn saturate(&mut self, opcode: Opcode, ty: Type, value: Value) -> Value {
        let max = bit_mask(ty);
        let (value, max) = match opcode {
            Opcode::Snarrow => {
                let value = self.with_constant(Opcode::Smax, value, !(max >> 1));
                (self.with_constant(Opcode::Smin, value, max >> 1), u64::MAX)
            }
            Opcode::Unarrow => (self.with_constant(Opcode::Smax, value, 0), max),
            _ => (value, max),
        };
        let value = self.with_constant(Opcode::Umin, value, max);
        self.resize(ty, value)
    }

    /// A `bitcast`: cuts or joins lanes as a store and a load in this byte order would.
    fn regroup(&mut self, lanes: Scalars, result: Type, flags: MemFlagsData) -> Scalars {
        let (from, to) = (self.type_of(lanes[0]).as_int(), result.lane_type().as_int());
        let (wide, narrow) = (from.bits().max(to.bits()), from.bits().min(to.bits()));
        let mut shifts: Vec<u64> = (0..wide.into()).step_by(narrow as usize).collect();
        if is_big_endian(flags) {
            shifts.reverse();
        }
        let lanes: Scalars = lanes.into_iter().map(|lane| self.bitcast(from, lane)).collect();
        let mut regrouped = Scalars::new();
        for (&lane, &shift) in lanes.iter().zip(shifts.iter().cycle()) {
            if from.bits() == wide {
                for &shift in &shifts {
                    let part = self.with_constant(Opcode::Ushr, lane, shift);
                    regrouped.push(self.resize(to, part));
                }
                continue;
            }
            let part = self.resize(to, lane);
            let part = self.with_constant(Opcode::Ishl, part, shift);
            match regrouped.last_mut().filter(|_| shift != shifts[0]) {
                Some(whole) => *whole = self.binary(Opcode::Bor, *whole, part),
                None => regrouped.push(part),
            }
        }
        regrouped.into_iter().map(|lane| self.bitcast(result.lane_type(), lane)).collect()
    }
}
