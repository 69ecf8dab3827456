//! A shader on its way into lowering: what it uses, and who follows the protocol for it.

use cranelift_codegen::ir::{Function, Inst};

use super::program::Linkage;
use crate::analysis::BlockOrder;
use crate::compiler::Unit;
use crate::debug::Finding;
use crate::ir::Class;
use crate::lower::builtins::Geometry;
use crate::lower::image_atomics;
use crate::lower::info::{DwordSet, Pointer, Root, ShaderInfo, passes_payload};
use crate::lower::query::is_query;
use crate::lower::reads_globals;
use crate::{
    Convention, Error, ErrorKind, Group, Intrinsic, Link, Result, Shader, ShaderId, Stage, Target,
};

/// A verified shader whose helpers are inlined.
pub(crate) struct InputShader {
    pub(super) id: ShaderId,
    pub shader: Shader,
    pub(super) info: ShaderInfo,
    /// For a closest-hit shader, the geometry of the groups that name the shader.
    pub(super) geometry: Option<Geometry>,
    pub(super) is_hand_written: bool,
}

/// Whether this works only under xelift's own calling convention.
fn needs_convention(intrinsic: Intrinsic) -> bool {
    intrinsic.is_high_level() && !reads_globals(intrinsic)
}

/// Gives the shaders, which are sorted by ID, their conventions and their geometry.
pub(super) fn classify(unit: &Unit, inputs: &mut [InputShader]) -> Result<()> {
    for input in inputs.iter_mut() {
        input.is_hand_written = input.convention()? == Convention::HandWritten;
    }
    check_returns(inputs)?;
    for InputShader { shader, .. } in inputs.iter_mut().filter(|it| !it.is_hand_written) {
        // What was stated of a kernel does not hold for the code that lowering will make.
        let function = std::mem::replace(&mut shader.function, Function::new());
        *shader = Shader::new(function, shader.stage)
            .with_local_bytes(shader.local_bytes)
            .with_workgroup(shader.workgroup);
    }
    for (_, group) in unit.groups() {
        if let Group::Hit { closest_hit: Some(id), intersection, .. } = group {
            let kind = intersection.map_or(Geometry::Triangles, |_| Geometry::Procedural);
            let index = index_of(inputs, id);
            let geometry = &mut inputs[index].geometry;
            *geometry = Some(geometry.map_or(kind, |known| known.or(kind)));
        }
    }
    Ok(())
}

/// Refuses a shader that would return to a managed caller, in a pipeline that shows no sign of
/// being managed and has hand-written shaders. Its author has most likely forgotten a message.
fn check_returns(inputs: &mut [InputShader]) -> Result<()> {
    let inputs = Vec::from_iter(inputs.iter_mut().filter(|it| it.shader.stage.has_stack_ids()));
    let is_plainly_managed = |input: &&mut InputShader| {
        input.shader.convention == Some(Convention::Managed)
            || input.find(needs_convention).is_some()
    };
    if !inputs.iter().any(|it| it.is_hand_written) || inputs.iter().any(is_plainly_managed) {
        return Ok(());
    }
    for input in inputs.into_iter().filter(|it| !it.is_hand_written) {
        if let (false, Some(&exit)) = (input.shader.stage.is_raygen(), input.info.returns.first()) {
            let error = Linkage::no_managed_caller("the shader");
            return Err(error.at(&input.shader.function, exit).in_shader(input.id.index()));
        }
        // Raygen, or a shader that always traps, does the same under either convention. It only
        // has to look for the launch ID where the hand-written shaders leave it.
        input.is_hand_written = true;
    }
    Ok(())
}

pub(super) fn index_of(inputs: &[InputShader], id: ShaderId) -> usize {
    inputs.partition_point(|input| input.id < id)
}

/// Whether the pipeline has exactly one access to a storage image, which is in raygen and outside
/// every loop. No invocation can then access an image in two of its threads.
pub(super) fn accesses_images_once(inputs: &[InputShader]) -> bool {
    let mut accesses = inputs.iter().flat_map(|input| {
        let calls = input.info.calls.iter();
        let accesses = calls.filter(|call| call.1.accesses_storage_image());
        accesses.map(move |call| (input, call.0))
    });
    let is_hand_written = inputs.iter().any(|input| input.is_hand_written);
    match (accesses.next(), accesses.next()) {
        (Some((input, access)), None)
            if !is_hand_written && input.shader.stage == Stage::RayGen =>
        {
            let function = &input.shader.function;
            let order = BlockOrder::compute(function);
            let position = function.layout.inst_block(access).and_then(|it| order.position(it));
            position.is_some_and(|position| order.innermost_loop(position).is_none())
        }
        _ => false,
    }
}

impl InputShader {
    pub(crate) fn new(id: ShaderId, mut shader: Shader) -> Self {
        let info = ShaderInfo::of(&mut shader.function);
        Self { id, shader, info, geometry: None, is_hand_written: false }
    }

    /// The traces and calls, each with where its payload points.
    pub(super) fn sites(&self) -> impl Iterator<Item = (Intrinsic, Option<Pointer>)> {
        let dfg = &self.shader.function.dfg;
        let sites = self.info.calls.iter().filter(|call| passes_payload(Some(call.1)));
        sites.map(|&(call, intrinsic)| {
            let payload = dfg.inst_args(call).last();
            (intrinsic, payload.and_then(|&value| self.info.pointer(dfg, value)))
        })
    }

    /// The size in dwords of a payload that is local and can be passed by value.
    pub(super) fn local_words(&self, payload: Pointer) -> Option<u32> {
        let Root::Slot(slot) = payload.root else { return None };
        let offset = u32::try_from(payload.offset?).ok().filter(|offset| offset % 4 == 0)?;
        let bytes = self.shader.function.sized_stack_slots[slot].size.checked_sub(offset)?;
        Some(bytes.div_ceil(4)).filter(|&words| words <= DwordSet::CAPACITY)
    }

    /// The sizes of the variables that it passes as payloads.
    pub(super) fn local_payload_bytes(&self) -> impl Iterator<Item = u32> {
        self.sites().filter_map(|(_, payload)| match payload?.root {
            Root::Slot(slot) => Some(self.shader.function.sized_stack_slots[slot].size),
            _ => None,
        })
    }

    /// Whether it is known which dwords of each payload are touched.
    pub(super) fn passes_by_value(&self) -> bool {
        self.obstacle_to_values().is_none()
    }

    /// The first instruction that keeps payloads from being passed by value, and why it does.
    fn obstacle_to_values(&self) -> Option<(Inst, &'static str)> {
        let escape = self.info.payload.escapes.map(|inst| {
            (inst, "all payloads are passed by reference, since this one is indexed by a variable, chosen at run time or over 256 bytes")
        });
        let calls = self.info.calls.iter().filter(|call| passes_payload(Some(call.1)));
        escape.or_else(|| calls.zip(self.sites()).find_map(|(&(call, _), (_, payload))| match payload {
            Some(it) if it.root == Root::Payload || self.local_words(it).is_some() => None,
            Some(Pointer { root: Root::Slot(_), offset: Some(_) }) => Some((call, "all payloads are passed by reference, since this one is over 256 bytes or is not aligned to 4")),
            _ => Some((call, "all payloads are passed by reference, since this one is chosen at run time")),
        }))
    }

    /// For a profile, if it makes a pipeline pass payloads by reference.
    pub(super) fn why_by_reference(&self, link: Link) -> Option<Finding> {
        let (inst, cause) = match link {
            _ if self.is_hand_written => return None,
            Link::Whole => self.obstacle_to_values()?,
            Link::Separate => {
                let (call, _) = self.find(|it| passes_payload(Some(it)))?;
                (call, "its payloads are passed by reference, as in every library")
            }
        };
        Some((self.shader.function.srcloc(inst), cause))
    }

    /// Lowers the image atomics that the target lacks, while each still names its descriptor.
    pub(crate) fn with_legal_image_atomics(mut self, target: Target) -> Result<Self> {
        let changed = image_atomics::lower(&mut self.shader.function, &self.info.calls, target);
        let changed = changed.map_err(|error| error.in_shader(self.id.index()))?;
        Ok(if changed { Self::new(self.id, self.shader) } else { self })
    }

    /// Whether a payload or a query is reached in a way that cannot be followed. The pointer may
    /// only have passed through a variable, so simplifying the shader often helps.
    pub(crate) fn has_opaque_pointers(&self) -> bool {
        let dfg = &self.shader.function.dfg;
        let mut queries = self.info.calls.iter().filter(|call| is_query(call.1));
        !self.passes_by_value()
            || queries.any(|call| self.info.pointer(dfg, dfg.inst_args(call.0)[0]).is_none())
    }

    /// The first call to an intrinsic that passes `test`.
    fn find(&self, test: impl Fn(Intrinsic) -> bool) -> Option<(Inst, Intrinsic)> {
        self.info.calls.iter().copied().find(|call| test(call.1))
    }

    /// The convention that the shader states, or else the one that its own code shows.
    fn convention(&self) -> Result<Convention> {
        let Shader { function, stage, convention, .. } = &self.shader;
        let refuse = |message: String, call: Option<Inst>| {
            let error = Error::new(ErrorKind::Invalid, message)
                .with_help("a shader follows the protocol by hand or leaves all of it to xelift");
            let error = match call {
                Some(call) => error.at(function, call),
                None => error.in_function(function),
            };
            Err(error.in_shader(self.id.index()))
        };
        let protocol_call = self.find(|intrinsic| intrinsic.class() == Class::Protocol);
        let why_hand_written = match protocol_call {
            Some((_, intrinsic)) => format!("calls `%{}`", intrinsic.name()),
            None if matches!(stage, Stage::RayGenContinuation | Stage::Continuation) => {
                format!("has the stage {stage}")
            }
            None if *convention == Some(Convention::HandWritten) => "is hand-written".to_owned(),
            None => return Ok(Convention::Managed),
        };
        if let Some((call, intrinsic)) = self.find(needs_convention) {
            let name = intrinsic.name();
            let message = format!("`%{name}` cannot be used in a shader that {why_hand_written}");
            return refuse(message, Some(call));
        }
        if *convention == Some(Convention::Managed) {
            let message = format!("the convention is managed, but the shader {why_hand_written}");
            return refuse(message, protocol_call.map(|call| call.0));
        }
        if stage.runs_in_walker() && self.shader.entrance_stubs > 0 {
            return refuse(format!("a {stage} kernel cannot have entrance stubs"), None);
        }
        Ok(Convention::HandWritten)
    }
}
