//! Types, constants and global variables, each translated when it is first used.

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{F16, F32, F64, I8, I16, I32, I64};
use smallvec::{SmallVec, smallvec};
use spirv::{Decoration, Dim, Op, StorageClass};

use super::types::{Image, Kind, TypeRef};
use super::values::Meaning;
use super::{Translator, untyped};
use crate::spirv::emit::{BFLOAT16, Scalar};
use crate::spirv::faults::{invalid, unsupported};
use crate::spirv::module::Role;
use crate::spirv::words::{Id, Instruction};
use crate::{ChannelType, DeclaredFormat, Descriptor, ImageDimension, ImageType, Result};

impl<'a> Translator<'a> {
    /// Translates a declaration, after those that it refers to.
    #[inline(never)]
    pub(super) fn declare(&mut self, id: Id) -> Result<Meaning> {
        let undefined = |id| invalid(format!("{id} is used where it is not defined"));
        let (Role::Global(offset) | Role::Variable(offset)) = self.module.role(id) else {
            return Err(undefined(id));
        };
        let mut pending: SmallVec<[(Id, u32); 8]> = smallvec![(id, offset)];
        while let Some(&(next, offset)) = pending.last() {
            if self.known(next).is_some() {
                pending.pop();
                continue;
            }
            let inst = self.module.instruction(offset)?;
            let waiting = pending.len();
            for needed in self.requirements(inst).filter(|&id| self.known(id).is_none()) {
                match self.module.role(needed) {
                    // Only a pointer type may come later, and it needs nothing: there is no cycle.
                    Role::Global(at) if at < offset || self.is_pointer_type(at) => {
                        pending.push((needed, at));
                    }
                    // No type needs a variable, which comes here again for its pointee.
                    Role::Variable(at) if at < offset && inst.op == Op::Variable => {
                        pending.push((needed, at));
                    }
                    _ => return Err(inst.blame(undefined(needed))),
                }
            }
            if pending.len() == waiting {
                self.spend(1 + inst.len())?;
                self.declaration(inst).map_err(|error| inst.blame(error))?;
                self.widen_scope(next)?;
                pending.pop();
            }
        }
        self.known(id).ok_or_else(|| undefined(id))
    }

    fn is_pointer_type(&self, offset: u32) -> bool {
        self.module
            .instruction(offset)
            .is_ok_and(|inst| matches!(inst.op, Op::TypePointer | Op::TypeUntypedPointerKHR))
    }

    /// The IDs that must be known before a declaration is translated.
    fn requirements(&self, inst: Instruction<'a>) -> impl Iterator<Item = Id> + use<'a> {
        let (first, count) = match inst.op {
            Op::TypeVector | Op::TypeMatrix | Op::TypeRuntimeArray | Op::TypeSampledImage => (1, 1),
            Op::TypeArray => (1, 2),
            Op::TypeStruct => (1, usize::MAX),
            Op::ConstantComposite | Op::SpecConstantComposite => (2, usize::MAX),
            Op::ConstantCompositeReplicateEXT | Op::SpecConstantCompositeReplicateEXT => (2, 1),
            Op::SpecConstantOp => match inst.optional(2).and_then(Op::from_u32) {
                Some(Op::CompositeExtract) => (3, 1),
                Some(Op::CompositeInsert | Op::VectorShuffle) => (3, 2),
                _ => (3, 3),
            },
            Op::Variable => (3, 1),
            _ => (0, 0),
        };
        let result_type = inst.ids_from(0).take(usize::from(!inst.op.is_type()));
        let is_aggregate = matches!(inst.op, Op::TypeArray | Op::TypeRuntimeArray | Op::TypeStruct);
        let (module, decorated) = (self.module, inst.ids_from(0).take(is_aggregate.into()));
        let layout = decorated
            .flat_map(|id| module.decorations(id))
            .filter(|it| matches!(it.kind, Decoration::ArrayStrideIdEXT | Decoration::OffsetIdEXT));
        result_type.chain(inst.ids_from(first).take(count)).chain(layout.map(|it| Id(it.value)))
    }

    /// Lets every block see a declaration, unless it took instructions to compute.
    fn widen_scope(&mut self, id: Id) -> Result<()> {
        let is_computed = |scalar: &Scalar| scalar.bits().is_none();
        match self.known(id) {
            Some(Meaning::Value(operand)) if self.scalars_of(operand).iter().any(is_computed) => {
                Ok(())
            }
            Some(meaning) => self.bind_in(id, meaning, self.emit.entry_block()),
            None => Ok(()),
        }
    }

    fn declaration(&mut self, inst: Instruction<'a>) -> Result<()> {
        match inst.op {
            Op::Constant | Op::SpecConstant => {
                let (ty, lane) = (self.result_type(inst)?, self.result_lane(inst)?);
                if let Kind::Array { element, .. } = self.types[ty].kind {
                    return self.constant_data(inst, ty, element);
                }
                let high = if lane.bits() == 64 { inst.word(3)? } else { 0 };
                let default = u64::from(high) << 32 | u64::from(inst.word(2)?);
                let bits = self.specialized(inst)?.unwrap_or(default);
                self.define(inst, [Scalar::int(lane, bits.cast_signed())])
            }
            Op::ConstantTrue | Op::ConstantFalse | Op::SpecConstantTrue | Op::SpecConstantFalse => {
                let default = matches!(inst.op, Op::ConstantTrue | Op::SpecConstantTrue);
                let value = self.specialized(inst)?.map_or(default, |bits| bits != 0);
                self.define(inst, [Scalar::bool(value)])
            }
            Op::ConstantComposite | Op::SpecConstantComposite => self.construct(inst),
            Op::ConstantCompositeReplicateEXT | Op::SpecConstantCompositeReplicateEXT => {
                self.replicate(inst)
            }
            Op::ConstantSizeOfEXT => {
                let lane = self.result_lane(inst)?;
                self.define(inst, [Scalar::int(lane, Descriptor::BYTES as i64)])
            }
            Op::ConstantNull | Op::Undef => self.define_zero(inst),
            Op::SpecConstantOp => {
                let inner = inst.inner(inst.enumerant(2, Op::from_u32)?, 1);
                match is_specializable(inner.op) && self.computation(inner)? {
                    true => Ok(()),
                    false => Err(unsupported(format_args!("{inner} in {inst}"))),
                }
            }
            Op::Variable | Op::UntypedVariableKHR => self.global_variable(inst),
            _ => {
                let ty = self.type_declaration(inst)?;
                self.bind(inst.id(0)?, Meaning::Type(ty))
            }
        }
    }

    /// An array of integers, whose bytes are packed into the instruction.
    fn constant_data(&mut self, inst: Instruction, ty: TypeRef, element: TypeRef) -> Result<()> {
        if self.types[element].kind != Kind::Int {
            return Err(invalid("constant data is not an array of integers"));
        }
        self.admit(ty)?;
        let id = self.module.decoration(inst.result()?, Decoration::SpecId);
        let given = self.constant_data.iter().rfind(|data| Some(data.id) == id);
        let bytes = given.map_or(inst.bytes_from(2), |data| data.bytes);
        let (lane, needed) = (self.types.lane(element)?, self.types[ty].packed_size as usize);
        let short = || invalid(format!("constant data has {} of {needed} bytes", bytes.len()));
        let elements = bytes.get(..needed).ok_or_else(short)?.chunks(lane.bytes() as usize);
        let bits = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &it| bits << 8 | i64::from(it));
        self.define(inst, elements.map(|bytes| Scalar::int(lane, bits(bytes))))
    }

    fn specialized(&self, inst: Instruction) -> Result<Option<u64>> {
        let id = self.module.decoration(inst.result()?, Decoration::SpecId);
        let given = id.and_then(|id| self.constants.iter().rfind(|constant| constant.id == id));
        Ok(given.map(|constant| constant.bits))
    }

    fn type_declaration(&mut self, inst: Instruction) -> Result<TypeRef> {
        let id = inst.id(0)?;
        let module = self.module;
        let stride = || module.decoration(id, Decoration::ArrayStride);
        let (kind, lane) = match inst.op {
            Op::TypeVector | Op::TypeMatrix => return self.vector_or_matrix(inst),
            Op::TypeArray | Op::TypeRuntimeArray => {
                let by_id = self.module.decoration(id, Decoration::ArrayStrideIdEXT);
                let stride = stride().or(by_id.map(|it| self.byte_count(Id(it))).transpose()?);
                let element = self.ty(inst.id(1)?)?;
                let count = (inst.op == Op::TypeArray).then(|| self.length(inst)).transpose()?;
                let kind = Kind::Array { element, count, stride };
                return self.types.add_sequence(kind, element, count);
            }
            Op::TypeStruct => {
                let members = inst.ids_from(1).map(|member| self.ty(member));
                let members = members.collect::<Result<SmallVec<[TypeRef; 16]>>>()?;
                let mut decorations = SmallVec::<[_; 16]>::new();
                for link in module.decorations(id) {
                    let Some(member) = link.member else { continue };
                    decorations.push(match link.kind {
                        Decoration::OffsetIdEXT => {
                            (member, Decoration::Offset, self.byte_count(Id(link.value))?)
                        }
                        kind => (member, kind, link.value),
                    });
                }
                return self.types.add_struct(&members, decorations.into_iter());
            }
            Op::TypeVoid => (Kind::Void, I8),
            Op::TypeBool => (Kind::Bool, I8),
            Op::TypeInt => (Kind::Int, integer_type(inst.word(1)?)?),
            Op::TypeFloat => (Kind::Float, float_type(inst)?),
            Op::TypePointer | Op::TypeUntypedPointerKHR => {
                let (class, stride) = (inst.enumerant(1, StorageClass::from_u32)?, stride());
                let kind = match inst.op {
                    Op::TypePointer => Kind::Pointer { class, pointee: inst.id(2)?, stride },
                    _ => untyped::pointer_type(class, stride)?,
                };
                return Ok(self.types.add_scalars(kind, I64, self.pointer_scalars(class)));
            }
            Op::TypeImage => {
                let Role::Global(sampled_type) = self.module.role(inst.id(1)?) else {
                    return Err(invalid(format!("{inst} has no sampled type")));
                };
                (Kind::Image(image_type(inst, self.module.instruction(sampled_type)?)?), I32)
            }
            Op::TypeSampler => (Kind::Sampler, I32),
            Op::TypeSampledImage => {
                let image = self.ty(inst.id(1)?)?;
                (Kind::SampledImage(self.image_of(image)?), I32)
            }
            Op::TypeAccelerationStructureKHR => (Kind::AccelerationStructure, I64),
            Op::TypeBufferEXT => (Kind::Buffer, I64),
            Op::TypeRayQueryKHR => (Kind::RayQuery, I64),
            _ => return Err(unsupported(inst)),
        };
        Ok(self.types.add_leaf(kind, lane))
    }

    fn vector_or_matrix(&mut self, inst: Instruction) -> Result<TypeRef> {
        let (element, count) = (self.ty(inst.id(1)?)?, inst.word(2)?);
        let kind = match (inst.op, &self.types[element].kind) {
            _ if !(2..=4).contains(&count) => {
                return Err(unsupported(format_args!("{inst} with a count of {count}")));
            }
            (Op::TypeVector, Kind::Bool | Kind::Int | Kind::Float) => {
                Kind::Vector { element, count }
            }
            (Op::TypeMatrix, Kind::Vector { .. }) => Kind::Matrix { column: element, count },
            _ => return Err(invalid(format!("{inst} has the wrong kind of element"))),
        };
        self.types.add_sequence(kind, element, Some(count))
    }

    /// A stride or an offset that a constant gives.
    fn byte_count(&mut self, id: Id) -> Result<u32> {
        let bytes = self.constant(id)?;
        bytes.try_into().map_err(|_| invalid(format!("a type has a stride or offset of {bytes}")))
    }

    fn length(&mut self, array: Instruction) -> Result<u32> {
        let length = self.constant(array.id(2)?)?;
        let fitting = u32::try_from(length).ok().filter(|&length| length > 0);
        fitting.ok_or_else(|| invalid(format!("an array has {length} elements")))
    }
}

/// The operations that a shader's `OpSpecConstantOp` may hold.
fn is_specializable(op: Op) -> bool {
    let between = |first: Op, last: Op| (first as u32..=last as u32).contains(&(op as u32));
    between(Op::LogicalEqual, Op::SLessThanEqual)
        || between(Op::ShiftRightLogical, Op::Not)
        || between(Op::UConvert, Op::QuantizeToF16)
        || between(Op::ConvertFToU, Op::ConvertUToF)
        || between(Op::Bitcast, Op::FMod)
        || matches!(op, Op::VectorShuffle | Op::CompositeExtract | Op::CompositeInsert)
}

fn integer_type(bits: u32) -> Result<Type> {
    let ty = [I8, I16, I32, I64].into_iter().find(|ty| ty.bits() == bits);
    ty.ok_or_else(|| unsupported(format_args!("an integer type of {bits} bits")))
}

fn float_type(inst: Instruction) -> Result<Type> {
    match (inst.word(1)?, inst.optional(2)) {
        (16, None) => Ok(F16),
        (16, Some(encoding)) if encoding == spirv::FPEncoding::BFloat16KHR as u32 => Ok(BFLOAT16),
        (32, None) => Ok(F32),
        (64, None) => Ok(F64),
        (bits, None) => Err(unsupported(format_args!("a float type of {bits} bits"))),
        _ => {
            let encoding = inst.enumerant(2, spirv::FPEncoding::from_u32)?;
            Err(unsupported(format_args!("the float encoding {encoding:?}")))
        }
    }
}

fn image_type(inst: Instruction, sampled_type: Instruction) -> Result<Image> {
    let dim = inst.enumerant(2, Dim::from_u32)?;
    if !matches!(dim, Dim::Dim1D | Dim::Dim2D | Dim::Dim3D | Dim::DimCube | Dim::DimBuffer) {
        return Err(unsupported(format_args!("an image of dimension {dim:?}")));
    }
    if inst.word(5)? != 0 && inst.word(6)? == 2 {
        return Err(unsupported("a multisampled storage image"));
    }
    let (is_arrayed, is_multisampled) = (inst.word(4)? != 0, inst.word(5)? != 0);
    let dimension = match (dim, is_arrayed) {
        (Dim::Dim1D, false) => ImageDimension::Line,
        (Dim::Dim1D, true) => ImageDimension::Lines,
        (Dim::Dim2D, false) if is_multisampled => ImageDimension::Multisampled,
        (Dim::Dim2D, true) if is_multisampled => ImageDimension::MultisampledPlanes,
        (Dim::Dim2D, false) => ImageDimension::Plane,
        (Dim::Dim2D, true) => ImageDimension::Planes,
        (Dim::Dim3D, _) => ImageDimension::Volume,
        (Dim::DimCube, false) => ImageDimension::Cube,
        (Dim::DimCube, true) => ImageDimension::Cubes,
        _ => ImageDimension::Buffer,
    };
    let channels = match sampled_type.op {
        Op::TypeFloat => Some(ChannelType::Float),
        Op::TypeInt if sampled_type.word(2)? == 0 => Some(ChannelType::Unsigned),
        Op::TypeInt => Some(ChannelType::Signed),
        _ => None,
    };
    let declared =
        ImageType { dimension, channels, format: DeclaredFormat::from_spirv(inst.word(7)?) };
    Ok(Image { dim, is_arrayed, is_storage: inst.word(6)? == 2, declared })
}
