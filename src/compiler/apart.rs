//! Compiles one pipeline as many libraries, for [`Link::Separate`].

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Compiler, Link, Pass, ThreadPool, Unit, shaders};
use crate::abi::GlobalsLayout;
use crate::lower::GlobalsNeeds;
use crate::{CompiledPipeline, GroupId, Library, Linker, PassTimes, Pipeline, Result, Shader, ir};

/// A compilation of libraries, whose pipelines may come one after the other.
pub(crate) struct Session<'a> {
    compiler: &'a Compiler,
    pub(super) pool: ThreadPool<'a>,
    /// The size of all the units so far, which together keep to the limit on a pipeline.
    size: AtomicUsize,
}

impl Compiler {
    pub(crate) fn session(&self) -> Session<'_> {
        Session { compiler: self, pool: self.threads.pool().timed(), size: AtomicUsize::new(0) }
    }

    pub(super) fn compile_apart(
        &self,
        pipeline: &Pipeline,
    ) -> Result<(CompiledPipeline, PassTimes)> {
        let (mut session, mut linker) = (self.session(), Linker::new(self.target));
        linker.max_recursion_depth = pipeline.max_recursion_depth;
        linker.max_callable_depth = pipeline.max_callable_depth;
        session.add_libraries(pipeline, &mut linker, |id| id)?;
        session.link(&linker)
    }

    /// What a unit needs in the globals, and its size.
    fn measure(&self, unit: &Unit, pool: &mut ThreadPool) -> Result<(GlobalsNeeds, usize)> {
        let (mut needs, mut size) = (GlobalsNeeds::default(), 0);
        let mut add = |shader: &Shader| {
            needs.scan(&shader.function);
            size += ir::SHADER_SIZE + ir::size(&shader.function);
        };
        let ids = unit.pipeline.check(&unit.groups)?;
        if ids.iter().all(|&id| unit.pipeline.translated_buffers(id).is_some()) {
            pool.time(Pass::Verify, || ids.iter().for_each(|&id| add(unit.pipeline.shader(id))));
        } else {
            // Which bindings a helper reads may show only where it is inlined.
            let mut copies = shaders::verify(unit, self, pool)?;
            shaders::inline(&mut copies, unit.pipeline, self, pool)?;
            copies.iter().for_each(|(_, shader)| add(shader));
        }
        Ok((needs, size))
    }
}

impl Session<'_> {
    /// Divides a pipeline into units. They share its layout, or else one that packs what any of them uses.
    pub(super) fn units<'p>(&mut self, pipeline: &'p Pipeline) -> Result<Vec<Unit<'p>>> {
        let Self { compiler, pool, size: total } = self;
        let (all, limits) = (Unit::all(pipeline, Link::Separate), compiler.options.limits);
        shaders::admit(&all, limits, pool)?;
        let mut units = if all.groups.is_empty() { vec![all] } else { Unit::apart(pipeline) };
        let needs = pool.map(&units, |worker, unit| {
            let measured = worker.alone(|pool| compiler.measure(unit, pool));
            let (needs, size) = measured.map_err(|error| pipeline.find_line(error))?;
            limits.check_pipeline(total.fetch_add(size, Ordering::Relaxed) + size)?;
            Ok(needs)
        })?;
        let layout = Arc::new(match &pipeline.layout {
            Some(layout) => layout.check().map(|()| GlobalsLayout::of(layout))?,
            None => GlobalsNeeds::pack_all(needs, pipeline.min_runtime_value_bytes),
        });
        units.iter_mut().for_each(|unit| unit.layout = Some(layout.clone()));
        Ok(units)
    }

    /// Makes a library of each unit, whose groups get the IDs that `linked_id` says. A thread takes one
    /// unit at a time through all the passes, so only finished code piles up.
    pub(crate) fn add_libraries(
        &mut self,
        pipeline: &Pipeline,
        linker: &mut Linker,
        linked_id: impl Fn(GroupId) -> GroupId,
    ) -> Result<()> {
        let (units, compiler) = (self.units(pipeline)?, self.compiler);
        let libraries = self.pool.map(&units, |worker, unit| {
            worker.alone(|pool| compiler.compile_unit(unit, pool)).map(Library::new)
        })?;
        self.pool.time(Pass::Link, || {
            units.into_iter().zip(libraries).try_for_each(|(unit, library)| {
                linker.add_as(library, unit.groups.into_iter().map(&linked_id).collect()).map(drop)
            })
        })
    }

    pub(crate) fn link(mut self, linker: &Linker) -> Result<(CompiledPipeline, PassTimes)> {
        Ok((self.pool.time(Pass::Link, || linker.link())?, self.pool.times()))
    }
}
