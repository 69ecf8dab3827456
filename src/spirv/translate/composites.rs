//! Building values and taking them apart. Most of this emits nothing.

use cranelift_codegen::ir::condcodes::IntCC;
use smallvec::SmallVec;
use spirv::Op;

use super::Translator;
use super::types::{Elements, Layout, TypeRef};
use super::values::{Meaning, Operand};
use crate::Result;
use crate::spirv::emit::Scalar;
use crate::spirv::faults::invalid;
use crate::spirv::words::{Id, Instruction};

/// An `OpVectorShuffle` component that may have any value.
const UNDEFINED: u32 = u32::MAX;

impl Translator<'_> {
    pub(super) fn composite_instruction(&mut self, inst: Instruction) -> Result<bool> {
        let emit = self.emit;
        match inst.op {
            Op::CompositeConstruct | Op::SampledImage => self.construct(inst)?,
            Op::CompositeConstructReplicateEXT => self.replicate(inst)?,
            Op::CompositeExtract => {
                let whole = self.operand(inst.argument(0)?)?;
                let (ty, offset) = self.part(whole.ty, inst.arguments_from(1))?;
                self.rename(inst, Operand { ty, first: whole.first + offset })?;
            }
            Op::CompositeInsert => {
                let (part, whole) = (self.scalars(inst.argument(0)?)?, inst.argument(1)?);
                let (ty, mut scalars) = (self.operand(whole)?.ty, self.scalars(whole)?);
                let (_, offset) = self.part(ty, inst.arguments_from(2))?;
                let room = scalars[offset as usize..].iter_mut();
                room.zip(part).for_each(|(old, new)| *old = new);
                self.define(inst, scalars)?;
            }
            Op::VectorShuffle => self.shuffle(inst)?,
            Op::VectorExtractDynamic => {
                let (vector, index) =
                    (self.scalars(inst.argument(0)?)?, self.scalar(inst.argument(1)?)?);
                let is_at = |at| emit.icmp(IntCC::Equal, index, index.like(at));
                let choose = |(_, rest), (at, this)| (at, emit.select(is_at(at), this, rest));
                self.define(inst, (0..).zip(vector).reduce(choose).map(|(_, chosen)| chosen))?;
            }
            Op::VectorInsertDynamic => {
                let vector = self.scalars(inst.argument(0)?)?;
                let (new, index) =
                    (self.scalar(inst.argument(1)?)?, self.scalar(inst.argument(2)?)?);
                let is_at = |at| emit.icmp(IntCC::Equal, index, index.like(at));
                self.define(
                    inst,
                    (0..).zip(vector).map(|(at, old)| emit.select(is_at(at), new, old)),
                )?;
            }
            Op::CopyObject | Op::ExpectKHR => {
                let meaning = self.meaning(inst.argument(0)?)?;
                self.bind(inst.result()?, meaning)?;
            }
            Op::CopyLogical => {
                let operand = self.operand(inst.argument(0)?)?;
                self.rename(inst, operand)?;
            }
            Op::Select => {
                let conditions = self.scalars(inst.argument(0)?)?;
                let (a, b) = (self.scalars(inst.argument(1)?)?, self.scalars(inst.argument(2)?)?);
                let triples = conditions.iter().cycle().zip(a).zip(b);
                self.define(
                    inst,
                    triples.map(|((&condition, a), b)| emit.select(condition, a, b)),
                )?;
            }
            Op::Undef => self.define_zero(inst)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn define_zero(&mut self, inst: Instruction) -> Result<()> {
        let ty = self.result_type(inst)?;
        let zeros = self.zeros(ty)?;
        self.define(inst, zeros)
    }

    pub(super) fn construct(&mut self, inst: Instruction) -> Result<()> {
        let ty = self.result_type(inst)?;
        self.admit(ty)?;
        // Declaring a part would append its scalars among those of the result.
        let mut parts = SmallVec::<[Operand; 8]>::new();
        for part in inst.arguments_from(0) {
            parts.push(self.operand(part)?);
        }
        let first = self.values.scalars.len();
        for Operand { ty: part, first: start } in parts {
            if self.values.scalars.len() - first > self.types[ty].scalars as usize {
                break;
            }
            self.values
                .scalars
                .extend_from_within(start as usize..(start + self.types[part].scalars) as usize);
        }
        self.define_from(inst, ty, first)
    }

    /// A composite whose every part is the one operand.
    pub(super) fn replicate(&mut self, inst: Instruction) -> Result<()> {
        let (ty, part) = (self.result_type(inst)?, self.scalars(inst.argument(0)?)?);
        self.admit(ty)?;
        self.define(inst, part.iter().copied().cycle().take(self.types[ty].scalars as usize))
    }

    /// Gives an instruction existing scalars as its result.
    fn rename(&mut self, inst: Instruction, operand: Operand) -> Result<()> {
        let ty = self.result_type(inst)?;
        if self.types[ty].scalars != self.types[operand.ty].scalars {
            return Err(invalid("the result does not have the declared type"));
        }
        self.bind(inst.result()?, Meaning::Value(Operand { ty, ..operand }))
    }

    /// The type of the part that literal indices name, and the number of scalars before it.
    fn part(&self, mut ty: TypeRef, indices: impl Iterator<Item = Id>) -> Result<(TypeRef, u32)> {
        let mut offset = 0;
        for Id(index) in indices {
            let (shape, within) = if self.types.is_struct(ty) {
                self.types.member(ty.into(), index.into(), Layout::Flat)?
            } else {
                let Elements { shape, stride, count } =
                    self.types.elements(ty.into(), Layout::Flat)?;
                if count.is_none_or(|count| index >= count) {
                    return Err(invalid(format!("index {index} is out of bounds")));
                }
                (shape, index * stride)
            };
            (ty, offset) = (shape.ty, offset + within);
        }
        Ok((ty, offset))
    }

    fn shuffle(&mut self, inst: Instruction) -> Result<()> {
        let (a, b) = (self.operand(inst.argument(0)?)?, self.operand(inst.argument(1)?)?);
        let ty = self.result_type(inst)?;
        let (undefined, first) = (Scalar::zero(self.types.lane(ty)?), self.values.scalars.len());
        for Id(index) in inst.arguments_from(2) {
            let found =
                self.scalars_of(a).iter().chain(self.scalars_of(b)).nth(index as usize).copied();
            let found = found.or((index == UNDEFINED).then_some(undefined));
            self.values
                .scalars
                .push(found.ok_or_else(|| invalid(format!("component {index} is out of bounds")))?);
        }
        self.define_from(inst, ty, first)
    }
}
