//! Compiles one pipeline as many libraries, for [`Link::Separate`].

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Compiler, Link, Pass, ThreadPool, Unit, shaders};
use crate::abi::GlobalsLayout;
use crate::lower::GlobalsNeeds;
use crate::{CompiledPipeline, Library, Linker, Pipeline, Result, Shader, ir};

impl Compiler {
    /// Makes a library of each unit, and links them. A thread takes one unit at a time through all
    /// the passes, so only finished code piles up.
    pub(super) fn compile_apart(
        &self,
        pipeline: &Pipeline,
        pool: &mut ThreadPool,
    ) -> Result<CompiledPipeline> {
        let units = self.units(pipeline, pool)?;
        let libraries = pool.map(&units, |worker, unit| {
            worker.alone(|pool| self.compile_unit(unit, pool)).map(Library::new)
        })?;
        pool.time(Pass::Link, || {
            let mut linker = Linker::new(self.target);
            linker.max_recursion_depth = pipeline.max_recursion_depth;
            linker.max_callable_depth = pipeline.max_callable_depth;
            for (unit, library) in units.into_iter().zip(libraries) {
                linker.add_as(library, unit.groups)?;
            }
            linker.link()
        })
    }

    /// What [`Self::compile`] divides a pipeline into. The units share the pipeline's layout, or else
    /// one that packs what any of them uses, and together they keep to the limit on its size.
    pub(super) fn units<'a>(
        &self,
        pipeline: &'a Pipeline,
        pool: &mut ThreadPool,
    ) -> Result<Vec<Unit<'a>>> {
        let all = Unit::all(pipeline, self.options.link);
        if all.link == Link::Whole || all.groups.is_empty() {
            return Ok(vec![all]);
        }
        shaders::admit(&all, self.options.limits, pool)?;
        let (mut units, total) = (Unit::apart(pipeline), AtomicUsize::new(0));
        let needs = pool.map(&units, |worker, unit| {
            let (needs, size) = worker.alone(|pool| self.measure(unit, pool))?;
            self.options.limits.check_pipeline(total.fetch_add(size, Ordering::Relaxed) + size)?;
            Ok(needs)
        })?;
        let layout = Arc::new(match &pipeline.layout {
            Some(layout) => layout.check().map(|()| GlobalsLayout::of(layout))?,
            None => GlobalsNeeds::pack_all(needs, pipeline.min_runtime_value_bytes),
        });
        units.iter_mut().for_each(|unit| unit.layout = Some(layout.clone()));
        Ok(units)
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
