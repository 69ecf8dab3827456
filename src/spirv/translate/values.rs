//! What each ID stands for.

use cranelift_codegen::ir::{Block, Type};
use smallvec::SmallVec;

use super::Translator;
use super::pointers::Pointer;
use super::types::{Layout, Leaves, Shape, TypeRef};
use crate::Result;
use crate::spirv::emit::{Emitter, Real, Scalar, Scalars};
use crate::spirv::faults::{Limit, invalid};
use crate::spirv::words::{Id, Instruction};

/// [`Emitter::real`] or [`Emitter::native_real`].
pub(super) type ToReal<'e> = fn(&'e Emitter<'e>, Scalar) -> Real<'e>;
pub(super) type Reals<'e> = SmallVec<[Real<'e>; 4]>;

/// A value of any type, as a run of [`Values::scalars`]. A part of it is a shorter run.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub(super) ty: TypeRef,
    pub(super) first: u32,
}

#[derive(Clone, Copy)]
pub(super) enum Meaning {
    Type(TypeRef),
    Value(Operand),
    /// The pointer's type, and an index into [`Values::pointers`].
    Pointer(TypeRef, u32),
    /// A pointer to a texel: where its handle and coordinates start in [`Values::scalars`].
    Texel(u32),
}

pub(super) struct Values {
    /// For each ID, one more than the index of its definition, or 0. A module with many entry
    /// points has many IDs that this one never uses, and zeros are cheap to allocate.
    numbers: Vec<u32>,
    /// Each with the block that must dominate its uses.
    definitions: Vec<(Meaning, Block)>,
    pub(super) scalars: Vec<Scalar>,
    pub(super) pointers: Vec<Pointer>,
    /// The offsets that dynamic indices choose between.
    pub(super) choices: Vec<u32>,
}

impl Values {
    pub(super) fn new(bound: usize) -> Self {
        let expected = bound.min(1 << 12);
        Self {
            numbers: vec![0; bound],
            definitions: Vec::with_capacity(expected),
            scalars: Vec::with_capacity(2 * expected),
            pointers: Vec::with_capacity(expected / 4),
            choices: Vec::new(),
        }
    }
}

impl<'a> Translator<'a> {
    /// What an ID means, if it has been defined where the current block can see it.
    #[inline]
    pub(super) fn known(&self, id: Id) -> Option<Meaning> {
        let number = self.values.numbers.get(id.0 as usize)?.checked_sub(1)?;
        let (meaning, block) = self.values.definitions[number as usize];
        (matches!(meaning, Meaning::Type(_)) || self.emit.is_dominated_by(block)).then_some(meaning)
    }

    #[inline]
    pub(super) fn meaning(&mut self, id: Id) -> Result<Meaning> {
        self.known(id).map_or_else(|| self.declare(id), Ok)
    }

    pub(super) fn bind(&mut self, id: Id, meaning: Meaning) -> Result<()> {
        self.bind_in(id, meaning, self.emit.current_block())
    }

    pub(super) fn bind_in(&mut self, id: Id, meaning: Meaning, block: Block) -> Result<()> {
        let Values { numbers, definitions, .. } = &mut self.values;
        match numbers.get_mut(id.0 as usize) {
            None => return Err(invalid(format!("{id} is not below the module's bound"))),
            Some(number @ 0) => {
                definitions.push((meaning, block));
                *number = definitions.len() as u32;
            }
            Some(number) => definitions[*number as usize - 1] = (meaning, block),
        }
        Ok(())
    }

    #[inline]
    pub(super) fn ty(&mut self, id: Id) -> Result<TypeRef> {
        match self.meaning(id)? {
            Meaning::Type(ty) => Ok(ty),
            _ => Err(invalid(format!("{id} is not a type"))),
        }
    }

    pub(super) fn result_type(&mut self, inst: Instruction) -> Result<TypeRef> {
        self.ty(inst.result_type()?)
    }

    pub(super) fn result_lane(&mut self, inst: Instruction) -> Result<Type> {
        let ty = self.result_type(inst)?;
        self.types.lane(ty)
    }

    #[inline]
    pub(super) fn operand(&mut self, id: Id) -> Result<Operand> {
        match self.meaning(id)? {
            Meaning::Value(operand) => Ok(operand),
            Meaning::Pointer(ty, index) => {
                self.pointer_as_value(ty, self.values.pointers[index as usize])
            }
            Meaning::Texel(_) => Err(invalid(format!("only atomics can use the texel {id}"))),
            Meaning::Type(_) => Err(invalid(format!("{id} is a type, not a value"))),
        }
    }

    pub(super) fn scalars_of(&self, operand: Operand) -> &[Scalar] {
        &self.values.scalars[operand.first as usize..][..self.types[operand.ty].scalars as usize]
    }

    pub(super) fn scalars(&mut self, id: Id) -> Result<Scalars> {
        let operand = self.operand(id)?;
        self.spend(self.types[operand.ty].scalars as usize)?;
        Ok(Scalars::from_slice(self.scalars_of(operand)))
    }

    /// An operand that must have exactly `N` scalars.
    pub(super) fn array<const N: usize>(&mut self, id: Id) -> Result<[Scalar; N]> {
        let operand = self.operand(id)?;
        let scalars = self.scalars_of(operand).try_into();
        scalars.map_err(|_| invalid(format!("{id} has the wrong number of components")))
    }

    pub(super) fn scalar(&mut self, id: Id) -> Result<Scalar> {
        self.array(id).map(|[scalar]| scalar)
    }

    pub(super) fn constant(&mut self, id: Id) -> Result<u64> {
        self.scalar(id)?.bits().ok_or_else(|| invalid(format!("{id} is not a constant")))
    }

    /// A float scalar, vector or matrix, as `f32` or `f64` in the default mode.
    pub(super) fn reals(&mut self, id: Id) -> Result<Reals<'a>> {
        self.reals_as(id, Emitter::real)
    }

    pub(super) fn reals_as(&mut self, id: Id, real: ToReal<'a>) -> Result<Reals<'a>> {
        let (operand, emit) = (self.operand(id)?, self.emit);
        match self.scalars_of(operand) {
            scalars if (1..=16).contains(&scalars.len()) => {
                Ok(scalars.iter().map(|&scalar| real(emit, scalar)).collect())
            }
            _ => Err(invalid(format!("{id} is not a scalar, a vector or a matrix"))),
        }
    }

    pub(super) fn real(&mut self, id: Id) -> Result<Real<'a>> {
        Ok(self.emit.real(self.scalar(id)?))
    }

    /// Makes a value of the scalars from `first` to the end.
    fn seal_value(&mut self, ty: TypeRef, first: usize) -> Result<Operand> {
        let (info, scalars) = (&self.types[ty], &self.values.scalars[first..]);
        let fits = |lane| scalars.iter().all(|scalar| scalar.ty() == lane);
        if scalars.len() != info.scalars as usize || !info.lane.is_none_or(fits) {
            return Err(invalid("the result does not have the declared type"));
        }
        self.spend(scalars.len())?;
        Ok(Operand { ty, first: first as u32 })
    }

    pub(super) fn push_value(
        &mut self,
        ty: TypeRef,
        scalars: impl IntoIterator<Item = Scalar>,
    ) -> Result<Operand> {
        let first = self.values.scalars.len();
        self.values.scalars.extend(scalars);
        self.seal_value(ty, first)
    }

    /// Gives an instruction its result.
    pub(super) fn define(
        &mut self,
        inst: Instruction,
        scalars: impl IntoIterator<Item = Scalar>,
    ) -> Result<()> {
        let ty = self.result_type(inst)?;
        let first = self.values.scalars.len();
        self.values.scalars.extend(scalars);
        self.define_from(inst, ty, first)
    }

    /// Gives an instruction a result that has been appended to the scalars already.
    pub(super) fn define_from(
        &mut self,
        inst: Instruction,
        ty: TypeRef,
        first: usize,
    ) -> Result<()> {
        let operand = self.seal_value(ty, first)?;
        self.bind(inst.result()?, Meaning::Value(operand))
    }

    /// As [`Self::define`], rounding to the type of the result, in its mode.
    pub(super) fn define_reals(
        &mut self,
        inst: Instruction,
        reals: impl IntoIterator<Item = Real<'a>>,
    ) -> Result<()> {
        let lane = self.result_lane(inst)?;
        self.define(inst, reals.into_iter().map(|real| real.result(lane)))
    }

    /// Checks that a type is small enough to be walked, and pays for the walk.
    pub(super) fn admit(&mut self, ty: TypeRef) -> Result<()> {
        if self.types[ty].is_unsized {
            return Err(invalid("a runtime array is used as a value"));
        }
        self.pay_for_walk(ty)
    }

    fn pay_for_walk(&mut self, ty: TypeRef) -> Result<()> {
        let parts = self.types[ty].parts as usize;
        Limit::PARTS.check(parts)?;
        self.spend(parts)
    }

    pub(super) fn leaves(&mut self, shape: Shape, layout: Layout) -> Result<Leaves> {
        self.admit(shape.ty)?;
        let mut leaves = Leaves::new();
        self.types.leaves(shape, layout, 0, &mut leaves)?;
        Ok(leaves)
    }

    /// `OpUndef` can have any type, so this takes a runtime array too, as one without elements.
    pub(super) fn zeros(&mut self, ty: TypeRef) -> Result<Scalars> {
        self.pay_for_walk(ty)?;
        match self.types[ty].lane {
            Some(lane) => {
                Ok(Scalars::from_elem(Scalar::zero(lane), self.types[ty].scalars as usize))
            }
            None => {
                let mut leaves = Leaves::new();
                self.types.leaves(ty.into(), Layout::Flat, 0, &mut leaves)?;
                Ok(leaves.iter().map(|leaf| Scalar::zero(leaf.ty)).collect())
            }
        }
    }
}
