//! A shader on its way into the linker: what it uses, and who follows the protocol for it.

use crate::analysis::BlockOrder;
use crate::ir::Class;
use crate::lower::builtins::Geometry;
use crate::lower::info::{DwordSet, Pointer, Root, ShaderInfo, passes_payload};
use crate::lower::query::is_query;
use crate::lower::reads_globals;
use crate::{Error, ErrorKind, Group, Intrinsic, Pipeline, Result, Shader, ShaderId, Stage};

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
pub(super) fn classify(pipeline: &Pipeline, inputs: &mut [InputShader]) -> Result<()> {
    let has_convention = inputs.iter().any(|input| {
        input.shader.uses_convention || input.info.calls.iter().any(|call| needs_convention(call.1))
    });
    for input in inputs.iter_mut() {
        input.is_hand_written = input.follows_protocol()? || !has_convention;
    }
    for (_, group) in pipeline.groups() {
        if let Group::Hit { closest_hit: Some(id), intersection, .. } = group {
            let kind = intersection.map_or(Geometry::Triangles, |_| Geometry::Procedural);
            let index = index_of(inputs, id);
            let geometry = &mut inputs[index].geometry;
            *geometry = Some(geometry.map_or(kind, |known| known.or(kind)));
        }
    }
    Ok(())
}

pub(super) fn index_of(inputs: &[InputShader], id: ShaderId) -> usize {
    inputs.partition_point(|input| input.id < id)
}

/// Whether one invocation may access images in two threads. It cannot if the only access is in
/// raygen and outside every loop.
pub(super) fn may_access_images_twice(inputs: &[InputShader]) -> bool {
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
            position.is_some_and(|position| order.innermost_loop(position).is_some())
        }
        (first, _) => first.is_some(),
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

    /// Whether it is known which dwords of each payload are touched.
    pub(super) fn passes_by_value(&self) -> bool {
        let is_plain =
            |payload: Pointer| payload.root == Root::Payload || self.local_words(payload).is_some();
        !self.info.payload.escapes && self.sites().all(|site| site.1.is_some_and(is_plain))
    }

    /// Whether a payload or a query is reached in a way that cannot be followed. The pointer may
    /// only have passed through a variable, so simplifying the shader often helps.
    pub(crate) fn has_opaque_pointers(&self) -> bool {
        let dfg = &self.shader.function.dfg;
        let mut queries = self.info.calls.iter().filter(|call| is_query(call.1));
        !self.passes_by_value()
            || queries.any(|call| self.info.pointer(dfg, dfg.inst_args(call.0)[0]).is_none())
    }

    fn follows_protocol(&self) -> Result<bool> {
        let find = |test: fn(Intrinsic) -> bool| self.info.calls.iter().find(|call| test(call.1));
        let stage = self.shader.stage;
        let reason = match find(|intrinsic| intrinsic.class() == Class::Protocol) {
            Some((_, intrinsic)) => format!("calls `%{}`", intrinsic.name()),
            None if matches!(stage, Stage::RayGenContinuation | Stage::Continuation) => {
                format!("has the stage {stage}")
            }
            None => return Ok(false),
        };
        let Some(&(call, intrinsic)) = find(needs_convention) else { return Ok(true) };
        let message = format!("`%{}` cannot be used in a shader that {reason}", intrinsic.name());
        Err(Error::new(ErrorKind::Invalid, message)
            .with_help("a shader follows the protocol by hand or leaves all of it to xelift")
            .at(&self.shader.function, call)
            .in_shader(self.id.index()))
    }
}
