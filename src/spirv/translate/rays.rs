//! Built-in inputs, traces, calls and ray queries.

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::IntCC;
use smallvec::SmallVec;
use spirv::{BuiltIn, Op};

use super::Translator;
use super::pointers::{Pointer, Storage};
use super::subgroups::{BALLOT_WORDS, LaneSet};
use super::types::Kind;
use crate::ir::{Effect, Parameter};
use crate::lower::query::STATE_BYTES;
use crate::spirv::emit::{Emitter, Scalar, Scalars};
use crate::spirv::faults::{invalid, unsupported};
use crate::spirv::words::{Id, Instruction};
use crate::{Intrinsic, Result, Stage};

type Arguments = SmallVec<[Scalar; 16]>;

/// An intrinsic whose last arguments, all constants, pick one scalar of a value.
#[derive(Clone, Copy)]
pub(super) struct Input {
    pub(super) intrinsic: Intrinsic,
    /// How many arguments come before those.
    leading: u8,
    /// For a built-in that is a set of lanes, which lanes. The intrinsic gives this lane's index.
    lanes: Option<LaneSet>,
}

impl Input {
    pub(super) fn of(builtin: BuiltIn) -> Result<Self> {
        let intrinsic = match builtin {
            BuiltIn::LaunchIdKHR => Intrinsic::LaunchId,
            BuiltIn::LaunchSizeKHR => Intrinsic::LaunchSize,
            BuiltIn::WorkgroupId => Intrinsic::WorkgroupId,
            BuiltIn::WorkgroupSize => Intrinsic::WorkgroupSize,
            BuiltIn::NumWorkgroups => Intrinsic::WorkgroupCount,
            BuiltIn::LocalInvocationId => Intrinsic::LocalId,
            BuiltIn::LocalInvocationIndex => Intrinsic::LocalIndex,
            BuiltIn::GlobalInvocationId => Intrinsic::GlobalId,
            BuiltIn::SubgroupId => Intrinsic::SubgroupId,
            BuiltIn::NumSubgroups => Intrinsic::SubgroupCount,
            BuiltIn::WorldRayOriginKHR => Intrinsic::WorldRayOrigin,
            BuiltIn::WorldRayDirectionKHR => Intrinsic::WorldRayDirection,
            BuiltIn::ObjectRayOriginKHR => Intrinsic::ObjectRayOrigin,
            BuiltIn::ObjectRayDirectionKHR => Intrinsic::ObjectRayDirection,
            BuiltIn::RayTminKHR => Intrinsic::RayTMin,
            BuiltIn::RayTmaxKHR => Intrinsic::RayTMax,
            BuiltIn::IncomingRayFlagsKHR => Intrinsic::RayFlags,
            BuiltIn::CullMaskKHR => Intrinsic::CullMask,
            BuiltIn::HitKindKHR => Intrinsic::HitKind,
            BuiltIn::PrimitiveId => Intrinsic::PrimitiveId,
            BuiltIn::RayGeometryIndexKHR => Intrinsic::GeometryIndex,
            BuiltIn::InstanceId => Intrinsic::InstanceId,
            BuiltIn::InstanceCustomIndexKHR => Intrinsic::InstanceCustomIndex,
            BuiltIn::ObjectToWorldKHR => Intrinsic::ObjectToWorld,
            BuiltIn::WorldToObjectKHR => Intrinsic::WorldToObject,
            BuiltIn::HitTriangleVertexPositionsKHR => Intrinsic::TriangleVertex,
            BuiltIn::SubgroupSize => Intrinsic::SubgroupSize,
            BuiltIn::SubgroupLocalInvocationId => Intrinsic::LaneIndex,
            _ if LaneSet::of(builtin).is_some() => Intrinsic::LaneIndex,
            _ => return Err(unsupported(format_args!("the built-in {builtin:?}"))),
        };
        Ok(Self { intrinsic, leading: 0, lanes: LaneSet::of(builtin) })
    }

    /// How many values each of the picking arguments takes.
    fn extents(self) -> impl Iterator<Item = u32> {
        self.intrinsic.parameters()[self.leading.into()..].iter().map(
            |parameter| match *parameter {
                Parameter::Constant { below } => below,
                Parameter::Value(_) | Parameter::Declared => 1,
            },
        )
    }

    pub(super) fn scalars(self) -> u32 {
        if self.lanes.is_some() { BALLOT_WORDS } else { self.extents().product() }
    }

    fn coordinates(self, index: u32) -> SmallVec<[u32; 2]> {
        let mut stride = self.scalars();
        let coordinate = |extent| {
            stride /= extent;
            index / stride % extent
        };
        self.extents().map(coordinate).collect()
    }

    pub(super) fn read(self, emit: &Emitter, stage: Stage, index: u32) -> Scalar {
        if let Some(lanes) = self.lanes {
            return if index == 0 { lanes.bits(emit) } else { Scalar::u32(0) };
        }
        // Only a report changes the ray's interval, but any trace or call the lane's index.
        let may_change = stage == Stage::Intersection || self.intrinsic == Intrinsic::LaneIndex;
        match self.intrinsic.effect() == Effect::Reads && may_change {
            true => emit.apply(self.intrinsic, &[]),
            false => emit.input(self.intrinsic, None, &self.coordinates(index)),
        }
    }
}

impl Translator<'_> {
    pub(super) fn ray_instruction(&mut self, inst: Instruction) -> Result<bool> {
        let emit = self.emit;
        match inst.op {
            Op::TraceRayKHR => self.hand_over(inst, Intrinsic::TraceRay, 10)?,
            Op::ExecuteCallableKHR => self.hand_over(inst, Intrinsic::ExecuteCallable, 1)?,
            Op::ReportIntersectionKHR => {
                let args = self.flattened(inst.arguments_from(0))?;
                self.define(inst, emit.call(Intrinsic::ReportIntersection, &args))?;
            }
            Op::IgnoreIntersectionKHR | Op::TerminateRayKHR => {
                let intrinsic = match inst.op {
                    Op::IgnoreIntersectionKHR => Intrinsic::IgnoreIntersection,
                    _ => Intrinsic::TerminateRay,
                };
                emit.call(intrinsic, &[]);
                self.end_shader()?;
            }
            op if let Some(intrinsic) = query_action(op) => {
                let mut args = self.flattened(inst.ids_from(1))?;
                args.insert(0, self.query(inst.id(0)?)?);
                emit.call(intrinsic, &args);
            }
            op if let Some(intrinsic) = query_getter(op) => {
                let which = self.flattened(inst.arguments_from(1).take(1))?;
                let input = Input {
                    intrinsic,
                    leading: intrinsic.parameters().len().min(1 + which.len()) as u8,
                    lanes: None,
                };
                let query = self.query(inst.argument(0)?)?;
                let get = |index| {
                    let coordinates = input.coordinates(index).into_iter().map(Scalar::u32);
                    let args: Arguments = [query]
                        .into_iter()
                        .chain(which.iter().copied())
                        .chain(coordinates)
                        .collect();
                    match intrinsic.effect() {
                        Effect::Reads => emit.apply(intrinsic, &args),
                        _ => emit.call(intrinsic, &args)[0],
                    }
                };
                let result: Scalars = (0..input.scalars()).map(get).collect();
                self.define(inst, result)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// A trace or a call: some operands, then the variable that the other shader is given.
    fn hand_over(
        &mut self,
        inst: Instruction,
        intrinsic: Intrinsic,
        operands: usize,
    ) -> Result<()> {
        let mut args = self.flattened(inst.ids_from(0).take(operands))?;
        let pointer = self.pointer(inst.id(operands)?)?;
        args.push(match pointer {
            Pointer { storage: Storage::Payload(slot), offset: 0, .. } => {
                Scalar::StackAddress(slot)
            }
            Pointer {
                storage: Storage::Incoming(Intrinsic::IncomingPayloadPtr),
                offset: 0,
                ..
            } => self.emit.input(Intrinsic::IncomingPayloadPtr, None, &[]),
            _ => {
                return Err(invalid(format!(
                    "the last operand of {inst} is not a payload variable"
                )));
            }
        });
        self.emit.call(intrinsic, &args);
        Ok(())
    }

    fn flattened(&mut self, ids: impl Iterator<Item = Id>) -> Result<Arguments> {
        let mut args = Arguments::new();
        for id in ids {
            args.extend(self.scalars(id)?);
        }
        Ok(args)
    }

    /// The address of a query. Those of one variable lie in one slot, in their order.
    fn query(&mut self, id: Id) -> Result<Scalar> {
        let (pointer, emit) = (self.pointer(id)?, self.emit);
        let pointer = pointer.queries.map_or(pointer, |index| self.values.pointers[index as usize]);
        let ty = &self.types[pointer.shape.ty];
        let (Storage::Constants(first), Kind::RayQuery) = (pointer.storage, &ty.kind) else {
            return Err(invalid(format!("{id} is not a ray query")));
        };
        let (selector, choices) = self.choices(pointer);
        let count = pointer.offset + choices.iter().max().unwrap_or(&0) + 1;
        self.spend(count as usize)?;
        let scalars = &self.values.scalars[first as usize..][..count as usize];
        let slot = scalars[scalars.len() - 1];
        let queries = Vec::from_iter((0..count).filter(|&at| scalars[at as usize] == slot));
        let offset_of = |&choice: &u32| {
            STATE_BYTES * queries.partition_point(|&at| at < pointer.offset + choice) as u32
        };
        let offsets = Vec::from_iter(choices.iter().map(offset_of));

        let stride = offsets.get(1).map_or(0, |second| second - offsets[0]);
        let offset = if offsets.windows(2).all(|pair| pair[1] == pair[0] + stride) {
            let last = Scalar::u32(offsets.len() as u32 - 1);
            let index = emit.integer(Opcode::Umin, selector, last);
            emit.iadd(emit.imul(index, Scalar::u32(stride)), Scalar::u32(offsets[0]))
        } else {
            (1..).zip(&offsets[1..]).fold(Scalar::u32(offsets[0]), |others, (number, &offset)| {
                let is_chosen = emit.icmp(IntCC::Equal, selector, Scalar::u32(number));
                emit.select(is_chosen, Scalar::u32(offset), others)
            })
        };
        Ok(emit.iadd(slot, emit.byte_offset(offset, 1)))
    }
}

fn query_action(op: Op) -> Option<Intrinsic> {
    Some(match op {
        Op::RayQueryInitializeKHR => Intrinsic::QueryInitialize,
        Op::RayQueryConfirmIntersectionKHR => Intrinsic::QueryConfirm,
        Op::RayQueryGenerateIntersectionKHR => Intrinsic::QueryGenerate,
        Op::RayQueryTerminateKHR => Intrinsic::QueryTerminate,
        _ => return None,
    })
}

fn query_getter(op: Op) -> Option<Intrinsic> {
    Some(match op {
        Op::RayQueryProceedKHR => Intrinsic::QueryProceed,
        Op::RayQueryGetWorldRayOriginKHR => Intrinsic::QueryWorldRayOrigin,
        Op::RayQueryGetWorldRayDirectionKHR => Intrinsic::QueryWorldRayDirection,
        Op::RayQueryGetRayTMinKHR => Intrinsic::QueryRayTMin,
        Op::RayQueryGetRayFlagsKHR => Intrinsic::QueryRayFlags,
        Op::RayQueryGetIntersectionCandidateAABBOpaqueKHR => Intrinsic::QueryCandidateOpaque,
        Op::RayQueryGetIntersectionTypeKHR => Intrinsic::QueryType,
        Op::RayQueryGetIntersectionTKHR => Intrinsic::QueryT,
        Op::RayQueryGetIntersectionBarycentricsKHR => Intrinsic::QueryBarycentric,
        Op::RayQueryGetIntersectionFrontFaceKHR => Intrinsic::QueryFrontFace,
        Op::RayQueryGetIntersectionPrimitiveIndexKHR => Intrinsic::QueryPrimitiveId,
        Op::RayQueryGetIntersectionGeometryIndexKHR => Intrinsic::QueryGeometryIndex,
        Op::RayQueryGetIntersectionInstanceIdKHR => Intrinsic::QueryInstanceId,
        Op::RayQueryGetIntersectionInstanceCustomIndexKHR => Intrinsic::QueryInstanceCustomIndex,
        Op::RayQueryGetIntersectionInstanceShaderBindingTableRecordOffsetKHR => {
            Intrinsic::QueryInstanceSbtOffset
        }
        Op::RayQueryGetIntersectionObjectRayOriginKHR => Intrinsic::QueryObjectRayOrigin,
        Op::RayQueryGetIntersectionObjectRayDirectionKHR => Intrinsic::QueryObjectRayDirection,
        Op::RayQueryGetIntersectionObjectToWorldKHR => Intrinsic::QueryObjectToWorld,
        Op::RayQueryGetIntersectionWorldToObjectKHR => Intrinsic::QueryWorldToObject,
        Op::RayQueryGetIntersectionTriangleVertexPositionsKHR => Intrinsic::QueryTriangleVertex,
        _ => return None,
    })
}
