//! Where each variable lives.

use cranelift_codegen::ir::StackSlot;
use spirv::{BuiltIn, Decoration, Op, StorageClass};

use super::Translator;
use super::pointers::{Binding, Pointer, Storage};
use super::rays::Input;
use super::types::{Attributes, Kind, Layout, Shape, TypeRef};
use crate::lower::query::STATE_BYTES;
use crate::spirv::emit::{Scalar, Scalars};
use crate::spirv::faults::{Limit, invalid, unsupported};
use crate::spirv::module::{Role, Usage, Writes};
use crate::spirv::words::{Id, Instruction};
use crate::{Intrinsic, Result, Stage};

/// The most scalars that a dynamic index reaches by comparing and selecting. Sixteen are a
/// 4 × 4 matrix, and their selects cost less than a trip to scratch memory.
pub(super) const SELECTED_SCALARS: u32 = 16;
/// The most scalars of one variable that become SSA variables. That is eight times the register
/// file, since most scalars of a large variable are constant or dead at any one point.
const REGISTER_SCALARS: u32 = 1024;

impl Translator<'_> {
    /// Creates the entry point's private and shared variables in its first block, where their
    /// initial values reach every use.
    pub(super) fn initialize_globals(&mut self, interface: impl Iterator<Item = Id>) -> Result<()> {
        let module = self.module;
        for id in interface.chain(module.unlisted_variables.iter().copied()) {
            let Role::Variable(offset) = module.role(id) else { continue };
            let class = StorageClass::from_u32(module.instruction(offset)?.word(2)?);
            let is_shared = class == Some(StorageClass::Workgroup) && self.stage == Stage::Compute;
            if class == Some(StorageClass::Private) || is_shared {
                self.meaning(id)?;
            }
        }
        Ok(())
    }

    fn pointee(&mut self, variable: Instruction) -> Result<TypeRef> {
        let id = self.pointee_id(variable)?;
        self.ty(id)
    }

    fn pointee_id(&mut self, variable: Instruction) -> Result<Id> {
        let ty = self.result_type(variable)?;
        match self.types[ty].kind {
            Kind::Pointer { pointee, .. }
                if matches!(self.module.role(pointee), Role::Global(_)) =>
            {
                Ok(pointee)
            }
            Kind::UntypedPointer { .. }
                if variable.op == Op::UntypedVariableKHR
                    && matches!(self.module.role(variable.id(3)?), Role::Global(_)) =>
            {
                variable.id(3)
            }
            _ => Err(invalid("the type of a variable is not a pointer to a type")),
        }
    }

    /// Whether a variable's type, or that of the elements of its arrays, has this decoration.
    pub(super) fn is_decorated_block(
        &mut self,
        variable: Instruction,
        kind: Decoration,
    ) -> Result<bool> {
        // The type has been translated, so its arrays do not contain themselves.
        let mut ty = self.pointee_id(variable)?;
        while let Role::Global(offset) = self.module.role(ty)
            && let array = self.module.instruction(offset)?
            && matches!(array.op, Op::TypeArray | Op::TypeRuntimeArray)
        {
            ty = array.id(1)?;
        }
        Ok(self.module.decoration(ty, kind).is_some())
    }

    pub(super) fn variable(&mut self, inst: Instruction) -> Result<()> {
        let ty = self.pointee(inst)?;
        self.own_variable(inst, ty, true)
    }

    pub(super) fn global_variable(&mut self, inst: Instruction) -> Result<()> {
        if let Some(set) = self.heap_set(inst.result()?) {
            return self.heap_variable(inst, set);
        }
        let (id, ty) = (inst.result()?, self.pointee(inst)?);
        let mut attributes = self.attributes_of(id);
        let storage = match inst.enumerant(2, StorageClass::from_u32)? {
            StorageClass::Private if self.emit.current_block() == self.emit.entry_block() => {
                return self.own_variable(inst, ty, false);
            }
            StorageClass::Private => {
                return Err(invalid("the entry point does not list this variable"));
            }
            StorageClass::Workgroup => {
                let pointer = self.shared_variable(inst, ty)?;
                return self.define_pointer(inst, pointer);
            }
            // A launch runs on one device.
            StorageClass::Input
                if self.module.decoration(id, Decoration::BuiltIn)
                    == Some(BuiltIn::DeviceIndex as u32) =>
            {
                Storage::Constants(self.push_value(ty, [Scalar::u32(0)])?.first)
            }
            StorageClass::Input if self.types.is_struct(ty) => {
                Storage::InputBlock(self.pointee_id(inst)?)
            }
            StorageClass::Input => Storage::Input(self.builtin(id, None, ty)?),
            StorageClass::PushConstant => Storage::PushConstants,
            StorageClass::ShaderRecordBufferKHR => Storage::ShaderRecord,
            StorageClass::UniformConstant | StorageClass::StorageBuffer => self.descriptor(id)?,
            StorageClass::Uniform => {
                // Before SPIR-V 1.3, this is how a storage buffer is declared.
                attributes.is_uniform = !self.is_decorated_block(inst, Decoration::BufferBlock)?;
                self.descriptor(id)?
            }
            StorageClass::RayPayloadKHR | StorageClass::CallableDataKHR => {
                Storage::Payload(self.stack_slot(id, ty)?)
            }
            StorageClass::IncomingRayPayloadKHR | StorageClass::IncomingCallableDataKHR => {
                Limit::VARIABLE_BYTES.check(self.types[ty].packed_size as usize)?;
                Storage::Incoming(Intrinsic::IncomingPayloadPtr)
            }
            StorageClass::HitAttributeKHR => {
                Limit::ATTRIBUTE_BYTES.check(self.types[ty].packed_size as usize)?;
                Storage::Incoming(Intrinsic::HitAttributePtr)
            }
            class => return Err(unsupported(format_args!("the {class:?} storage class"))),
        };
        let mut pointer = Pointer::new(storage, Shape { ty, attributes });
        self.buffers.note_variable(pointer, &self.types);
        if let Storage::Payload(_) | Storage::Incoming(_) = storage {
            pointer.shape = ty.into();
            pointer.selects = self.types[ty].scalars <= SELECTED_SCALARS;
        }
        self.define_pointer(inst, pointer)
    }

    pub(super) fn attributes_of(&self, id: Id) -> Attributes {
        let mut attributes = Attributes::default();
        self.module.decorations(id).for_each(|link| attributes.apply(link.kind, link.value));
        attributes
    }

    /// The built-in that a variable is, or that a member of a structure type is.
    pub(super) fn builtin(&self, id: Id, member: Option<u32>, ty: TypeRef) -> Result<Input> {
        let mut decorations = self.module.decorations(id);
        let number = decorations
            .find(|link| (link.kind, link.member) == (Decoration::BuiltIn, member))
            .map(|link| link.value);
        let number = number.ok_or_else(|| invalid("an input of this stage must be a built-in"))?;
        let builtin = BuiltIn::from_u32(number);
        let input =
            Input::of(builtin.ok_or_else(|| unsupported(format_args!("built-in {number}")))?)?;
        match self.types[ty].scalars == input.scalars() {
            true => Ok(input),
            false => Err(invalid("a built-in has the wrong type")),
        }
    }

    fn descriptor(&self, id: Id) -> Result<Storage> {
        let decoration = |kind| {
            let missing = || invalid(format!("a resource has no {kind:?} decoration"));
            self.module.decoration(id, kind).ok_or_else(missing)
        };
        let (set, binding) =
            (decoration(Decoration::DescriptorSet)?, decoration(Decoration::Binding)?);
        Limit::SETS.check(set as usize + 1)?;
        Ok(Storage::Descriptor(Binding { set, binding, index: Scalar::u32(0) }))
    }

    fn stack_slot(&mut self, id: Id, ty: TypeRef) -> Result<StackSlot> {
        let size = self.types[ty].packed_size;
        Limit::VARIABLE_BYTES.check(size as usize)?;
        // Sixteen bytes suit every scalar, and the widest merged access.
        let create = || self.emit.create_stack_slot(size.max(1).next_multiple_of(4), 16);
        Ok(*self.stack_slots.entry((id, 0)).or_insert_with(create))
    }

    /// A variable that only this invocation sees.
    fn own_variable(&mut self, inst: Instruction, ty: TypeRef, is_local: bool) -> Result<()> {
        if self.types[ty].is_unsized {
            return Err(invalid("a variable outside a buffer holds a runtime array"));
        }
        let has_query = self.types[ty].has_query;
        let queries = has_query.then(|| self.queries(inst.result()?, ty)).transpose()?;
        // Every inlined copy of the variable has the same slot, in which the last one's state must
        // not stay alive.
        if let Some(Pointer { storage: Storage::Constants(first), .. }) = queries
            && self.types[ty].kind == Kind::RayQuery
            && is_local
        {
            self.emit.call(Intrinsic::QueryDiscard, &[self.values.scalars[first as usize]]);
        }
        let pointer = match queries {
            Some(queries) if self.types[ty].lane.is_some() => queries,
            _ => {
                let mut pointer = self.storage(inst, ty, is_local)?;
                pointer.queries = queries.map(|queries| self.keep_pointer(queries));
                pointer
            }
        };
        self.define_pointer(inst, pointer)
    }

    /// The storage of a variable's data. A variable that is not local to a function may be written many
    /// times by one instruction, as its function is inlined again.
    fn storage(&mut self, inst: Instruction, ty: TypeRef, is_local: bool) -> Result<Pointer> {
        let id = inst.result()?;
        let Usage { indexed, writes } = self.module.usage(id);
        let initializer = inst.optional(3).map(Id);
        let only_value = match (writes, initializer) {
            (Writes::Never, Some(value)) | (Writes::Constant(value), None) => Some(value),
            (Writes::Parameter(value), None) if is_local && indexed => Some(value),
            _ => None,
        };
        if let Some(value) = only_value
            && let Some(pointer) = self.table(value, ty, indexed)?
        {
            return Ok(pointer);
        }
        let initial = initializer.map(|value| self.sized_value(value, ty)).transpose()?;
        if self.types[ty].scalars > if indexed { SELECTED_SCALARS } else { REGISTER_SCALARS } {
            let pointer = Pointer::new(Storage::StackSlot(self.stack_slot(id, ty)?), ty.into());
            return initial
                .map_or(Ok(()), |initial| self.write_at(pointer, &initial))
                .map(|()| pointer);
        }
        let initial = initial.map_or_else(|| self.zeros(ty), Ok)?;
        // An SSA variable takes the memory of several scalars.
        self.spend(4 * initial.len())?;
        let first = self.emit.declare_variables(&initial);
        let storage =
            Storage::Variables { first, has_one_store: is_local && writes != Writes::Often };
        Ok(Pointer::new(storage, ty.into()))
    }

    fn sized_value(&mut self, id: Id, ty: TypeRef) -> Result<Scalars> {
        let scalars = self.scalars(id)?;
        match scalars.len() == self.types[ty].scalars as usize {
            true => Ok(scalars),
            false => Err(invalid(format!("{id} does not have the variable's type"))),
        }
    }

    /// Gives a variable's ray queries one slot. Returns a constant of the variable's type, in which
    /// each query is the address of that slot.
    fn queries(&mut self, variable: Id, ty: TypeRef) -> Result<Pointer> {
        let leaves = self.leaves(ty.into(), Layout::Flat)?;
        let bytes = leaves.iter().filter(|leaf| leaf.is_query).count() * STATE_BYTES as usize;
        Limit::VARIABLE_BYTES.check(bytes)?;
        // Part 0 is the slot of the variable's data.
        let create = || self.emit.create_stack_slot(bytes as u32, 16);
        let slot =
            Scalar::StackAddress(*self.stack_slots.entry((variable, 1)).or_insert_with(create));
        let scalars: Scalars = leaves
            .iter()
            .map(|leaf| if leaf.is_query { slot } else { Scalar::zero(leaf.ty) })
            .collect();
        Ok(Pointer::new(Storage::Constants(self.push_value(ty, scalars)?.first), ty.into()))
    }
}
