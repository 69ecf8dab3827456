//! Where each variable lives.

use cranelift_codegen::ir::StackSlot;
use spirv::{BuiltIn, Decoration, StorageClass};

use super::Translator;
use super::pointers::{Binding, Place, Pointer};
use super::rays::Input;
use super::types::{Attributes, Kind, Layout, Shape, TypeRef};
use crate::spirv::emit::{Scalar, Scalars};
use crate::spirv::faults::{Limit, invalid, unsupported};
use crate::spirv::module::{Role, Usage, Writes};
use crate::spirv::words::{Id, Instruction};
use crate::{Intrinsic, Result};

/// The most scalars that a dynamic index reaches by comparing and selecting.
pub(super) const SELECTED_SCALARS: u32 = 16;
/// The same for constants, which would otherwise be stored first.
const SELECTED_CONSTANTS: u32 = 64;
/// The most scalars of one variable that are kept in registers.
const REGISTER_SCALARS: u32 = 1024;

impl Translator<'_> {
    /// Creates the entry point's private variables in its first block, where their initial values
    /// reach every use.
    pub(super) fn initialize_globals(&mut self, interface: impl Iterator<Item = Id>) -> Result<()> {
        for id in interface {
            if let Role::Variable(offset) = self.module.role(id)
                && self.module.instruction(offset)?.optional(2)
                    == Some(StorageClass::Private as u32)
            {
                self.meaning(id)?;
            }
        }
        Ok(())
    }

    fn pointee(&mut self, variable: Instruction) -> Result<TypeRef> {
        let ty = self.result_type(variable)?;
        match self.types[ty].kind {
            Kind::Pointer { pointee, .. }
                if matches!(self.module.role(pointee), Role::Global(_)) =>
            {
                self.ty(pointee)
            }
            _ => Err(invalid("the type of a variable is not a pointer to a type")),
        }
    }

    pub(super) fn variable(&mut self, inst: Instruction) -> Result<()> {
        let ty = self.pointee(inst)?;
        self.own_variable(inst, ty, true)
    }

    pub(super) fn global_variable(&mut self, inst: Instruction) -> Result<()> {
        let (id, ty) = (inst.result()?, self.pointee(inst)?);
        let mut attributes = Attributes::default();
        self.module.decorations(id).for_each(|link| attributes.apply(link.kind, link.value));
        let place = match inst.enumerant(2, StorageClass::from_u32)? {
            StorageClass::Private if self.emit.current_block() == self.emit.entry_block() => {
                return self.own_variable(inst, ty, false);
            }
            StorageClass::Private => {
                return Err(invalid("the entry point does not list this variable"));
            }
            StorageClass::Input => Place::Input(self.builtin(id, ty)?),
            StorageClass::PushConstant => Place::PushConstants,
            StorageClass::ShaderRecordBufferKHR => Place::ShaderRecord,
            StorageClass::UniformConstant | StorageClass::StorageBuffer => self.descriptor(id)?,
            StorageClass::Uniform => {
                attributes.is_readonly = true;
                self.descriptor(id)?
            }
            StorageClass::RayPayloadKHR | StorageClass::CallableDataKHR => {
                Place::Payload(self.slot(id, ty)?)
            }
            StorageClass::IncomingRayPayloadKHR | StorageClass::IncomingCallableDataKHR => {
                Limit::VARIABLE_BYTES.check(self.types[ty].packed_size as usize)?;
                Place::Incoming(Intrinsic::IncomingPayloadPtr)
            }
            StorageClass::HitAttributeKHR => {
                Limit::ATTRIBUTE_BYTES.check(self.types[ty].packed_size as usize)?;
                Place::Incoming(Intrinsic::HitAttributePtr)
            }
            class => return Err(unsupported(format_args!("the {class:?} storage class"))),
        };
        let mut pointer = Pointer::new(place, Shape { ty, attributes });
        if let Place::Payload(_) | Place::Incoming(_) = place {
            pointer.shape = ty.into();
            pointer.selects = self.types[ty].scalars <= SELECTED_SCALARS;
        }
        self.define_pointer(inst, pointer)
    }

    fn builtin(&self, id: Id, ty: TypeRef) -> Result<Input> {
        let number = self.module.decoration(id, Decoration::BuiltIn);
        let number =
            number.ok_or_else(|| invalid("an input of a ray-tracing stage is no built-in"))?;
        let builtin = BuiltIn::from_u32(number);
        let input =
            Input::of(builtin.ok_or_else(|| unsupported(format_args!("built-in {number}")))?)?;
        match self.types[ty].scalars == input.scalars() {
            true => Ok(input),
            false => Err(invalid("a built-in has the wrong type")),
        }
    }

    fn descriptor(&self, id: Id) -> Result<Place> {
        let decoration = |kind| {
            let missing = || invalid(format!("a resource has no {kind:?} decoration"));
            self.module.decoration(id, kind).ok_or_else(missing)
        };
        let (set, binding) =
            (decoration(Decoration::DescriptorSet)?, decoration(Decoration::Binding)?);
        Limit::SETS.check(set as usize + 1)?;
        Ok(Place::Descriptor(Binding { set, binding, index: Scalar::u32(0) }))
    }

    fn slot(&mut self, id: Id, ty: TypeRef) -> Result<StackSlot> {
        let size = self.types[ty].packed_size;
        Limit::VARIABLE_BYTES.check(size as usize)?;
        // Sixteen bytes suit every scalar, and the widest merged access.
        let create = || self.emit.create_slot(size.max(1).next_multiple_of(4), 16);
        Ok(*self.slots.entry((id, 0)).or_insert_with(create))
    }

    /// A variable that only this invocation sees. One that is not local to a function may be written
    /// many times by one instruction, as its function is inlined again.
    fn own_variable(&mut self, inst: Instruction, ty: TypeRef, is_local: bool) -> Result<()> {
        let id = inst.result()?;
        let Usage { indexed, writes } = self.module.usage(id);
        let initializer = inst.optional(3).map(Id);
        if self.types[ty].is_query {
            return self.queries(inst, ty);
        }
        if let (Writes::Never, Some(value)) | (Writes::Constant(value), None) =
            (writes, initializer)
            && let Some(pointer) = self.table(value, ty, indexed)?
        {
            return self.define_pointer(inst, pointer);
        }
        let initial = initializer.map(|value| self.sized_value(value, ty)).transpose()?;
        if self.types[ty].scalars > if indexed { SELECTED_SCALARS } else { REGISTER_SCALARS } {
            let pointer = Pointer::new(Place::Slot(self.slot(id, ty)?), ty.into());
            initial.map_or(Ok(()), |initial| self.write(pointer, &initial))?;
            return self.define_pointer(inst, pointer);
        }
        let initial = initial.map_or_else(|| self.zeros(ty), Ok)?;
        // A cell takes the memory of several scalars.
        self.spend(4 * initial.len())?;
        let first = self.emit.create_cells(&initial);
        let place = Place::Cells { first, has_one_store: is_local && writes != Writes::Often };
        self.define_pointer(inst, Pointer::new(place, ty.into()))
    }

    fn sized_value(&mut self, id: Id, ty: TypeRef) -> Result<Scalars> {
        let scalars = self.scalars(id)?;
        match scalars.len() == self.types[ty].scalars as usize {
            true => Ok(scalars),
            false => Err(invalid(format!("{id} does not have the variable's type"))),
        }
    }

    /// A variable that holds one constant whenever it holds anything.
    fn table(&mut self, constant: Id, ty: TypeRef, is_indexed: bool) -> Result<Option<Pointer>> {
        let operand = self.operand(constant)?;
        let scalars = self.scalars_of(operand);
        let count = self.types[ty].scalars;
        if scalars.len() != count as usize || scalars.iter().any(|scalar| scalar.bits().is_none()) {
            return Ok(None);
        }
        self.spend(count as usize)?;
        if !is_indexed || count <= SELECTED_CONSTANTS {
            return Ok(Some(Pointer::new(Place::Constants(operand.first), ty.into())));
        }
        let is_filled = self.slots.contains_key(&(constant, 0));
        let slot = self.slot(constant, ty)?;
        if !is_filled {
            let leaves = self.leaves(ty.into(), Layout::Packed)?;
            let contents = leaves.iter().zip(self.scalars_of(operand));
            let contents =
                contents.map(|(&leaf, &scalar)| (self.for_memory(leaf, scalar), leaf.offset));
            self.emit.fill_slot(slot, &contents.collect::<Vec<_>>());
        }
        Ok(Some(Pointer::new(Place::Table(slot), ty.into())))
    }

    /// A ray query, or an array of them: constants that are the addresses of their own slots.
    fn queries(&mut self, inst: Instruction, ty: TypeRef) -> Result<()> {
        let id = inst.result()?;
        if self.types[ty].lane.is_none() {
            return Err(unsupported("a ray query inside a structure"));
        }
        self.admit(ty)?;
        let slots = (0..self.types[ty].scalars).map(|part| {
            Scalar::Slot(
                *self.slots.entry((id, part)).or_insert_with(|| self.emit.create_slot(8, 8)),
            )
        });
        let slots: Scalars = slots.collect();
        let first = self.push_value(ty, slots)?.first;
        self.define_pointer(inst, Pointer::new(Place::Constants(first), ty.into()))
    }
}
