//! A shader on its way in: what it uses, and who follows the protocol for it.

use super::builtins::Geometry;
use super::query::is_query;
use super::survey::{Pointer, Root, Survey, Words, passes_payload};
use super::{Group, Jobs, Pipeline, ShaderId};
use crate::analysis::BlockOrder;
use crate::{Error, ErrorKind, Intrinsic, Result, Shader, Stage};

pub(super) struct Source {
    pub id: ShaderId,
    pub shader: Shader,
    pub survey: Survey,
    /// For a closest-hit shader, the geometry of the groups that it is in.
    pub geometry: Option<Geometry>,
    pub is_hand_written: bool,
}

/// Whether a shader that calls this takes the protocol into its own hands.
fn is_protocol(intrinsic: Intrinsic) -> bool {
    intrinsic.class() == crate::ir::Class::Protocol
}

/// Whether this works only under xelift's own calling convention.
fn needs_convention(intrinsic: Intrinsic) -> bool {
    intrinsic.is_high_level() && !super::globals::lowers(intrinsic)
}

/// Surveys and classifies the shaders, which are sorted by ID.
pub(super) fn examine(
    pipeline: &Pipeline,
    shaders: Vec<(ShaderId, Shader)>,
    jobs: &mut impl Jobs,
) -> Result<Vec<Source>> {
    let mut sources = jobs.map(shaders, |(id, mut shader), simplify| {
        let survey = Survey::of(&mut shader.function);
        let mut source = Source { id, shader, survey, geometry: None, is_hand_written: false };
        if !source.has_plain_pointers() {
            // A pointer may only seem opaque, for having passed through a variable.
            simplify(&mut source.shader.function);
            source.survey = Survey::of(&mut source.shader.function);
        }
        Ok(source)
    })?;

    let has_convention = sources.iter().any(|source| {
        source.shader.uses_convention
            || source.survey.calls.iter().any(|call| needs_convention(call.1))
    });
    for source in &mut sources {
        source.is_hand_written = source.follows_protocol()? || !has_convention;
    }
    for (_, group) in pipeline.groups() {
        if let Group::Hit { closest_hit: Some(id), intersection, .. } = group {
            let kind = intersection.map_or(Geometry::Triangles, |_| Geometry::Procedural);
            let index = index_of(&sources, id);
            let geometry = &mut sources[index].geometry;
            *geometry = Some(geometry.map_or(kind, |known| known.or(kind)));
        }
    }
    Ok(sources)
}

pub(super) fn index_of(sources: &[Source], id: ShaderId) -> usize {
    sources.partition_point(|source| source.id < id)
}

/// Whether one invocation may access images in two threads. It cannot if the only access is in
/// raygen and outside every loop.
pub(super) fn may_access_images_twice(sources: &[Source]) -> bool {
    let mut accesses = sources.iter().flat_map(|source| {
        let calls = source.survey.calls.iter();
        let accesses = calls.filter(|call| call.1.accesses_storage_image());
        accesses.map(move |call| (source, call.0))
    });
    let is_hand_written = sources.iter().any(|source| source.is_hand_written);
    match (accesses.next(), accesses.next()) {
        (Some((source, access)), None)
            if !is_hand_written && source.shader.stage == Stage::RayGen =>
        {
            let function = &source.shader.function;
            let order = BlockOrder::compute(function);
            let position = function.layout.inst_block(access).and_then(|it| order.position(it));
            position.is_some_and(|position| order.innermost_loop(position).is_some())
        }
        (first, _) => first.is_some(),
    }
}

impl Source {
    /// The traces and calls, each with where its payload points.
    pub(super) fn sites(&self) -> impl Iterator<Item = (Intrinsic, Option<Pointer>)> {
        let dfg = &self.shader.function.dfg;
        let sites = self.survey.calls.iter().filter(|call| passes_payload(Some(call.1)));
        sites.map(|&(call, intrinsic)| {
            let payload = dfg.inst_args(call).last();
            (intrinsic, payload.and_then(|&value| self.survey.pointer(dfg, value)))
        })
    }

    /// The size of a payload that is local and can be passed by value.
    pub(super) fn local_words(&self, payload: Pointer) -> Option<u32> {
        let Root::Slot(slot) = payload.root else { return None };
        let offset = u32::try_from(payload.offset?).ok().filter(|offset| offset % 4 == 0)?;
        let bytes = self.shader.function.sized_stack_slots[slot].size.checked_sub(offset)?;
        Some(bytes.div_ceil(4)).filter(|&words| words <= Words::CAPACITY)
    }

    /// Whether it is known which dwords of each payload are touched.
    pub(super) fn passes_by_value(&self) -> bool {
        let is_plain =
            |payload: Pointer| payload.root == Root::Payload || self.local_words(payload).is_some();
        !self.survey.payload.escapes && self.sites().all(|site| site.1.is_some_and(is_plain))
    }

    fn has_plain_pointers(&self) -> bool {
        let dfg = &self.shader.function.dfg;
        let mut queries = self.survey.calls.iter().filter(|call| is_query(call.1));
        self.passes_by_value()
            && queries.all(|call| self.survey.pointer(dfg, dfg.inst_args(call.0)[0]).is_some())
    }

    fn follows_protocol(&self) -> Result<bool> {
        let find = |test: fn(Intrinsic) -> bool| self.survey.calls.iter().find(|call| test(call.1));
        let stage = self.shader.stage;
        let reason = match find(is_protocol) {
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
