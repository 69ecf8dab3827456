//! The first two passes, which take each shader by itself.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::readonly::Writes;
use super::threads::ThreadPool;
use super::{CompileOptions, Compiler, Pass, Unit};
use crate::ir::{self, CallGraph};
use crate::{Limits, Pipeline, Result, Shader, ShaderId};

/// An entrance stub has room for four instructions.
const STUB_SIZE: usize = 4;

/// Shaders in the order of their IDs.
pub(crate) type Shaders = Vec<(ShaderId, Shader)>;

/// What a shader counts towards the limit on a pipeline's size, before its helpers are inlined.
fn size_of(shader: &Shader) -> usize {
    ir::SHADER_SIZE
        + shader.function.dfg.num_insts()
        + STUB_SIZE * usize::from(shader.entrance_stubs)
}

/// The shaders that a unit's groups use, unless they are plainly too large. Sizes the pool for them.
pub(super) fn admit(unit: &Unit, limits: Limits, pool: &mut ThreadPool) -> Result<Vec<ShaderId>> {
    let ids = unit.pipeline.check(&unit.groups)?;
    let total = ids.iter().map(|&id| size_of(unit.pipeline.shader(id))).sum();
    limits.check()?;
    limits.check_pipeline(total)?;
    pool.size_for(total);
    Ok(ids)
}

/// Verified copies of the shaders that a unit's groups use.
pub(crate) fn verify(
    unit @ &Unit { pipeline, link, .. }: &Unit,
    &Compiler { target, options, .. }: &Compiler,
    pool: &mut ThreadPool,
) -> Result<Shaders> {
    let ids = admit(unit, options.limits, pool)?;
    let writes = Writes::of(pipeline, &ids, link);
    let verified_copy = |id| -> Result<_> {
        let (input, buffers) = (pipeline.shader(id), pipeline.translated_buffers(id));
        match buffers.is_some() && !options.verify {
            true => ir::verify_translated(input, target)?,
            false => ir::verify(input, target)?,
        }
        options.limits.check_shader(&input.function)?;
        let mut shader = input.clone();
        buffers.inspect(|buffers| writes.mark_readonly(&mut shader, buffers));
        Ok((id, shader))
    };
    pool.map(ids, |worker, id| {
        let verified = worker.times.time(Pass::Verify, || verified_copy(id));
        verified.map_err(|error| error.in_shader(id.index()))
    })
}

/// Inlines the helpers of every shader. The SPIR-V front end has inlined its own.
pub(crate) fn inline(
    shaders: &mut Shaders,
    pipeline: &Pipeline,
    &Compiler { target, options: CompileOptions { limits, .. }, .. }: &Compiler,
    pool: &mut ThreadPool,
) -> Result<()> {
    let total = AtomicUsize::new(shaders.iter().map(|(_, shader)| size_of(shader)).sum());
    let helpers = |(id, _): &(ShaderId, Shader)| pipeline.helpers(*id);
    let modules = shaders.chunk_by_mut(|a, b| std::ptr::eq(helpers(a), helpers(b)));
    let (graphs, modules): (Vec<_>, Vec<_>) =
        modules.map(|module| (CallGraph::new(helpers(&module[0])), module)).unzip();
    let inputs = modules.into_iter().zip(&graphs).flat_map(|(module, graph)| {
        module.iter_mut().map(move |(id, shader)| (*id, shader, graph))
    });
    let inputs = inputs.filter(|(id, ..)| pipeline.translated_buffers(*id).is_none());

    let callers = pool.map(Vec::from_iter(inputs), |worker, (id, shader, graph)| {
        let growth =
            worker.times.time(Pass::Inline, || ir::prepare_calls(shader, graph, target, limits));
        let growth = growth.map_err(|error| error.in_shader(id.index()))?;
        // Many shaders can share one large helper, so none is inlined until the total is known.
        limits.check_pipeline(total.fetch_add(growth, Ordering::Relaxed) + growth)?;
        Ok((growth > 0).then_some((id, shader, graph)))
    })?;
    pool.size_for(total.into_inner());
    pool.map(Vec::from_iter(callers.into_iter().flatten()), |worker, (id, shader, graph)| {
        let inlined =
            worker.times.time(Pass::Inline, || ir::inline_prepared(shader, graph, limits));
        inlined.map_err(|error| error.in_shader(id.index()))
    })?;
    limits.check_functions(shaders.iter().map(|(_, shader)| &shader.function))
}
