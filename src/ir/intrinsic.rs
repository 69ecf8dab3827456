//! What describes an intrinsic, and how a function refers to one.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{
    AbiParam, DataFlowGraph, ExtFuncData, ExternalName, FuncRef, Inst, InstructionData, Signature,
    Type,
};
use cranelift_codegen::isa::CallConv;
use smallvec::SmallVec;

use super::Intrinsic;

/// An argument of an intrinsic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Parameter {
    /// Any value of the type.
    Value(Type),
    /// An `iconst.i32` below the bound.
    Constant { below: u32 },
    /// Any value of the type that the declaration gives, which a declared result has too.
    Declared,
}

impl Parameter {
    /// `declared` is the type that the declaration gives, if it gives one.
    pub(crate) fn ty(self, declared: Option<Type>) -> Type {
        match self {
            Self::Declared => declared.unwrap_or(cranelift_codegen::ir::types::I32),
            Self::Value(ty) => ty,
            Self::Constant { .. } => cranelift_codegen::ir::types::I32,
        }
    }
}

/// The results of an intrinsic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Returns {
    Fixed(&'static [Type]),
    /// One scalar or vector, of the type that the declaration gives.
    Declared,
}

/// The kind of operation that an intrinsic is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// Reads the runtime values, or the address of the globals, the shader record or shared memory.
    Input,
    /// A part of the hardware's protocol for stack IDs, traces and spawns.
    Protocol,
    Fence,
    /// Observes the thread: its other lanes, or its clock.
    Thread,
    /// Computes a number, cannot fault, and takes about as long as this many instructions.
    Arithmetic(u8),
    /// Reads a storage image.
    ImageRead,
    /// Writes a storage image, or updates it atomically.
    ImageWrite,
    /// Reads a texel or the size of an image, without a sampler.
    Texture,
    /// Filters an image through a sampler.
    Sample,
    /// Runs other shaders, with its last argument as their payload.
    ShaderCall,
    /// Reports a hit, which runs the any-hit shader.
    Report,
    /// Ends an any-hit shader.
    Verdict,
    /// Reads an ID or a size of the launch.
    Launch,
    /// Reads what a shader is told of its ray, its hit or its caller.
    Builtin,
    /// An operation on the ray query that its first argument names.
    Query,
    /// Uses the constant whose number is its first argument.
    Constant,
    /// Reads a field of a descriptor.
    Descriptor,
}

/// What it costs to rematerialize a result in a later thread, after a trace or a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Remat {
    /// Every thread has the value anyway.
    Free,
    /// About one instruction.
    Cheap,
    /// A load for each lane.
    Load,
    /// Calling again would give another result or cost too much, so the value is saved.
    Save,
}

/// What a pass may do with a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Within one thread, the arguments alone decide the result: merge, move or delete it.
    Pure,
    /// Reads state that can change: delete it if unused, but neither merge nor move it.
    Reads,
    /// Has side effects, but leaves what loads and stores see as it was.
    Acts,
    /// Has side effects, and may read or write any memory.
    Barrier,
}

/// How the result differs between the lanes of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Variation {
    /// It differs only if an argument does.
    WithArguments,
    /// It differs only if every argument does.
    WithAllArguments,
    /// It may differ even if the arguments do not.
    ByLane,
    /// It is the same in all active lanes.
    Never,
}

/// The intrinsics that one function declares.
#[derive(Clone, Debug, Default)]
pub(crate) struct Intrinsics {
    /// Many passes build this table, so one of the usual size needs no allocation.
    by_reference: SmallVec<[Option<Intrinsic>; 48]>,
}

impl Intrinsics {
    pub(crate) fn of(dfg: &DataFlowGraph) -> Self {
        let named = |data: &ExtFuncData| match &data.name {
            ExternalName::TestCase(name) => Intrinsic::named(name.raw()),
            _ => None,
        };
        Self { by_reference: dfg.ext_funcs.values().map(named).collect() }
    }

    /// How many of the function's declarations it has seen.
    pub(crate) fn len(&self) -> usize {
        self.by_reference.len()
    }

    pub(crate) fn get(&self, reference: FuncRef) -> Option<Intrinsic> {
        *self.by_reference.get(reference.index())?
    }

    pub(crate) fn called_by(&self, dfg: &DataFlowGraph, inst: Inst) -> Option<Intrinsic> {
        match dfg.insts[inst] {
            InstructionData::Call { func_ref, .. } => self.get(func_ref),
            _ => None,
        }
    }

    /// The intrinsics that the function declares. It can call no others.
    pub(crate) fn declared(&self) -> impl Iterator<Item = Intrinsic> {
        self.by_reference.iter().flatten().copied()
    }

    pub(crate) fn declares(&self, intrinsic: Intrinsic) -> bool {
        self.declared().any(|declared| declared == intrinsic)
    }

    /// As [`Intrinsic::import`], keeping this table up to date.
    pub(crate) fn import(
        &mut self,
        dfg: &mut DataFlowGraph,
        intrinsic: Intrinsic,
        result: Option<Type>,
    ) -> FuncRef {
        let reference = intrinsic.import(dfg, result);
        self.by_reference.resize(dfg.ext_funcs.len(), None);
        self.by_reference[reference.index()] = Some(intrinsic);
        reference
    }
}

impl Intrinsic {
    pub(crate) fn accesses_storage_image(self) -> bool {
        matches!(self.class(), Class::ImageRead | Class::ImageWrite)
    }

    /// For a test of residency, the lookup whose texels it asks about.
    pub(crate) fn tested_lookup(self) -> Option<Self> {
        Some(match self {
            Self::ImageFetchResident => Self::ImageFetch,
            Self::ImageFetchSampleResident => Self::ImageFetchSample,
            Self::ImageSampleResident => Self::ImageSample,
            Self::ImageSampleGradientsResident => Self::ImageSampleGradients,
            Self::ImageGatherResident => Self::ImageGather,
            _ => return None,
        })
    }

    /// How many of its first arguments a message holds once for all its lanes: the handles of an
    /// image and a sampler, and the texel offsets.
    pub(crate) fn shared_arguments(self) -> usize {
        use Class::*;
        match self.class() {
            ImageRead | ImageWrite | Texture => 1,
            Sample if self == Self::ImageLevel => 2,
            Sample => 3,
            Input | Protocol | Fence | Thread | Arithmetic(_) | ShaderCall | Report | Verdict
            | Launch | Builtin | Query | Constant | Descriptor => 0,
        }
    }

    /// Finds or adds the declaration of this intrinsic in a function.
    ///
    /// `result` is the type for the intrinsics whose result or first argument has a type of the
    /// caller's choice; the others ignore it. Such an argument is an i32 if no type is given.
    pub fn import(self, dfg: &mut DataFlowGraph, result: Option<Type>) -> FuncRef {
        let takes_chosen_type =
            self.parameters().iter().any(|it| matches!(it, Parameter::Declared));
        let chosen = [Parameter::Declared.ty(result)];
        let results = match self.returns() {
            Returns::Fixed(types) => types,
            Returns::Declared if takes_chosen_type => &chosen,
            Returns::Declared => result.as_slice(),
        };
        self.import_as(dfg, self.parameters().iter().map(|it| it.ty(result)), results)
    }

    /// As [`Self::import`], for `xe_printf` with values of these types.
    pub(crate) fn import_printf(dfg: &mut DataFlowGraph, values: &[Type]) -> FuncRef {
        let format = Self::Printf.parameters().iter().map(|it| it.ty(None));
        Self::Printf.import_as(dfg, format.chain(values.iter().copied()), &[])
    }

    fn import_as(
        self,
        dfg: &mut DataFlowGraph,
        types: impl Iterator<Item = Type> + Clone,
        results: &[Type],
    ) -> FuncRef {
        let parameters = || types.clone().map(AbiParam::new);
        let fits = |signature: &Signature| {
            signature.returns.iter().map(|result| &result.value_type).eq(results)
                && signature.params.iter().copied().eq(parameters())
        };
        // Gaps in the numbering of a text leave declarations without a signature.
        let matches = |data: &ExtFuncData| {
            matches!(&data.name, ExternalName::TestCase(name) if name.raw() == self.name().as_bytes())
                && fits(&dfg.signatures[data.signature])
        };
        if let Some((reference, _)) = dfg.ext_funcs.iter().find(|(_, data)| matches(data)) {
            return reference;
        }
        // Many intrinsics have one signature, which is then allocated and cloned only once.
        let known =
            dfg.signatures.iter().find(|(_, it)| it.call_conv == CallConv::Fast && fits(it));
        let signature = known.map(|(known, _)| known).unwrap_or_else(|| {
            dfg.signatures.push(Signature {
                params: parameters().collect(),
                returns: results.iter().copied().map(AbiParam::new).collect(),
                call_conv: CallConv::Fast,
            })
        });
        dfg.ext_funcs.push(ExtFuncData {
            name: ExternalName::testcase(self.name()),
            signature,
            colocated: false,
            patchable: false,
        })
    }
}
