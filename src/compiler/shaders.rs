//! The passes for each shader.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::readonly::Writes;
use super::threads::ThreadPool;
use super::{Compiler, Pass, PassTimes};
use crate::ir::{self, CallGraph};
use crate::{Pipeline, Result, Shader, ShaderId};

/// Copies of the shaders that a pipeline's groups use, verified and, unless `last` comes before
/// that, with their helpers inlined.
pub(super) fn read(
    pipeline: &Pipeline,
    &Compiler { target, options, .. }: &Compiler,
    last: Pass,
    pool: &mut ThreadPool,
) -> Result<Vec<(ShaderId, Shader)>> {
    let ids = pipeline.check()?;
    let size_of = |&id: &ShaderId| ir::SHADER_SIZE + pipeline.shader(id).function.dfg.num_insts();
    let total = AtomicUsize::new(ids.iter().map(size_of).sum());
    ir::check_total([total.load(Ordering::Relaxed)])?;
    pool.size_for(total.load(Ordering::Relaxed));

    let modules = ids.chunk_by(|&a, &b| std::ptr::eq(pipeline.helpers(a), pipeline.helpers(b)));
    let modules =
        Vec::from_iter(modules.map(|ids| (ids, CallGraph::new(pipeline.helpers(ids[0])))));
    let inputs = modules.iter().flat_map(|(ids, helpers)| ids.iter().map(move |&id| (id, helpers)));

    let writes = Writes::of(pipeline, &ids);
    let prepare = |times: &mut PassTimes, id, helpers| -> Result<_> {
        let input = pipeline.shader(id);
        if let Some(buffers) = pipeline.translated_buffers(id) {
            return times.time(Pass::Verify, || {
                if options.verify {
                    ir::verify(input, target)
                } else {
                    ir::verify_translated(input, target)
                }?;
                let mut shader = input.clone();
                writes.mark_readonly(&mut shader, buffers);
                Ok((shader, 0))
            });
        }
        let verify = || ir::verify(input, target).map(|()| input.clone());
        let mut shader = times.time(Pass::Verify, verify)?;
        if last < Pass::Inline {
            return Ok((shader, 0));
        }
        let growth =
            times.time(Pass::Inline, || ir::prepare_calls(&mut shader, helpers, target))?;
        Ok((shader, growth))
    };
    let mut shaders = pool.map(Vec::from_iter(inputs), |worker, (id, helpers)| {
        let prepared = prepare(&mut worker.times, id, helpers);
        let (shader, growth) = prepared.map_err(|error| error.in_shader(id.index()))?;
        // Many shaders can share one large helper, so none is inlined until the total is known.
        ir::check_total([total.fetch_add(growth, Ordering::Relaxed), growth])?;
        Ok((id, shader, (growth > 0).then_some(helpers)))
    })?;

    pool.size_for(total.into_inner());
    let callers = shaders.iter_mut().filter_map(|(id, it, helpers)| Some((*id, it, (*helpers)?)));
    pool.map(Vec::from_iter(callers), |worker, (id, shader, helpers)| {
        let inlined = worker.times.time(Pass::Inline, || ir::inline_prepared(shader, helpers));
        inlined.map_err(|error| error.in_shader(id.index()))
    })?;
    ir::check_total_size(shaders.iter().map(|(_, shader, _)| &shader.function))?;
    Ok(shaders.into_iter().map(|(id, shader, _)| (id, shader)).collect())
}
