//! The compiler as a whole, and the list of its passes.

mod compiled;
mod inspect;
mod link;
#[cfg(all(test, feature = "sim"))]
mod mutation_tests;
mod pass;
mod readonly;
mod shaders;
mod workers;

use std::fmt;
use std::num::NonZeroUsize;

use cranelift_codegen::ir::Function;

pub use compiled::{CompiledPipeline, Counts, Kernel};
pub use pass::{Pass, PassTimes};

use self::link::Generated;
use self::workers::{Buffers, Crew, Worker, Workers};
use crate::analysis::MemoryRegions;
use crate::raytrace::{self, Jobs, KernelSource, Program, Simplify};
#[cfg(feature = "spirv")]
use crate::spirv;
use crate::{Pipeline, Result, RuntimeRegion, Shader, ShaderId, SyncOptions, Target};
use crate::{codegen, expand, ir, simplify, stages};

/// Compiles pipelines for one target.
///
/// It keeps nothing between calls but its buffers, and any number of threads can share it. The same
/// pipeline always gives the same bytes.
///
/// ```
/// use xelift::{Compiler, Module, Pipeline, Target};
///
/// let module = Module::parse(include_str!("../../examples/triangle/shaders.clif"))?;
/// let compiled = Compiler::new(Target::Xe2).compile(&Pipeline::from_modules([module]))?;
/// for kernel in compiled.kernels() {
///     println!("{}:\n{}", kernel.name, compiled.assembly(kernel)?);
/// }
/// # Ok::<(), xelift::Error>(())
/// ```
pub struct Compiler {
    target: Target,
    workers: Workers,
}

impl Compiler {
    /// A compiler that works on the calling thread.
    pub fn new(target: Target) -> Self {
        Self { target, workers: Workers::new() }
    }

    /// Spreads each pipeline's shaders and kernels over this many threads, the caller's included.
    /// A small pipeline takes fewer, since starting them would cost more than they save.
    #[must_use]
    pub fn with_threads(mut self, threads: NonZeroUsize) -> Self {
        self.workers.threads = threads;
        self
    }

    /// The generation that it compiles for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// Translates the entry points of one pipeline on the compiler's threads, for a caller that
    /// wants to change them. [`Pipeline::add_spirv`] is faster otherwise, and gives better code.
    ///
    /// Unlike [`spirv::Module::translate`] it limits their total size, and refuses most pipelines
    /// that are too large before it translates anything. If an error has a
    /// [`shader`](crate::Error::shader), that is an index into `sources`.
    ///
    /// ```
    /// use xelift::{Compiler, Stage, Target, spirv};
    ///
    /// # let bytes = include_bytes!("../../tests/scenes/triangle/main.rgen.spv");
    /// let module = spirv::Module::parse(bytes)?;
    /// let source = spirv::Source::new(&module, module.entry_point("main", Stage::RayGen)?);
    /// let shaders = Compiler::new(Target::Xe2).translate(&[source])?;
    /// assert_eq!(shaders[0].stage, Stage::RayGen);
    /// # Ok::<(), xelift::Error>(())
    /// ```
    #[cfg(feature = "spirv")]
    pub fn translate(&self, sources: &[spirv::Source]) -> Result<Vec<Shader>> {
        Ok(self.translate_from(sources, 0)?.into_iter().map(|it| it.shader).collect())
    }

    /// Errors number the sources from `first_index`.
    #[cfg(feature = "spirv")]
    pub(crate) fn translate_from(
        &self,
        sources: &[spirv::Source],
        first_index: usize,
    ) -> Result<Vec<spirv::Translation>> {
        let budget = spirv::Budget::new(sources, first_index)?;
        let mut crew = self.workers.crew();
        crew.size_for(budget.expected);
        crew.map(sources.iter().enumerate(), |_, (index, source)| {
            budget.translate(source).map_err(|error| error.in_shader(first_index + index))
        })
    }

    /// Compiles a pipeline.
    pub fn compile(&self, pipeline: &Pipeline) -> Result<CompiledPipeline> {
        Ok(self.compile_timed(pipeline)?.0)
    }

    /// Compiles a pipeline, and says how long each pass took.
    pub fn compile_timed(&self, pipeline: &Pipeline) -> Result<(CompiledPipeline, PassTimes)> {
        let mut crew = self.workers.crew();
        let shaders = shaders::read(pipeline, self.target, Pass::Inline, &mut crew)?;
        let mut program = self.lower(pipeline, shaders, &mut crew)?;
        let options = sync_options(&program);
        let generated = crew.map(&mut program.kernels, |worker, kernel| {
            self.generate(kernel, options, worker, |_, _| {})
        })?;
        let mut times = crew.times();
        let compiled = times.time(Pass::Link, || link::link(self.target, program, generated))?;
        Ok((compiled, times))
    }

    /// The pass for the whole pipeline.
    fn lower(
        &self,
        pipeline: &Pipeline,
        shaders: Vec<(ShaderId, Shader)>,
        crew: &mut Crew,
    ) -> Result<Program> {
        crew.time_alone(Pass::Lower, |crew| {
            let program = raytrace::lower(pipeline, shaders, self.target, crew)?;
            // A kernel can hold several shaders.
            for kernel in &program.kernels {
                ir::check_size(&kernel.shader.function).map_err(|error| kernel.blame(error))?;
            }
            Ok(program)
        })
    }

    /// The passes from CLIF to CLIF for each kernel. Returns its plan of runtime values, and from
    /// [`Pass::Sync`] on, its memory regions.
    fn prepare_kernel(
        &self,
        shader: &mut Shader,
        options: SyncOptions,
        last: Pass,
        times: &mut PassTimes,
    ) -> Result<(Vec<RuntimeRegion>, Option<MemoryRegions>)> {
        let (target, mut plan, mut regions) = (self.target, Vec::new(), None);
        // Printed output that is read back shows the next two passes just what they made.
        let simplifies_late = shader.legalized;
        if last >= Pass::Simplify && !simplifies_late {
            optimise(&mut shader.function, times);
        }
        if last >= Pass::Legalize {
            plan = times.time(Pass::Legalize, || stages::legalize_verified(shader, target))?;
        }
        if last >= Pass::Sync {
            let sync = || stages::synchronise_verified(shader, target, options);
            regions = Some(times.time(Pass::Sync, sync)?);
        }
        if last >= Pass::Expand {
            if simplifies_late {
                optimise(&mut shader.function, times);
                regions = None;
            }
            regions = Some(times.time(Pass::Expand, || expand::run(shader, target, regions)));
        }
        Ok((plan, regions))
    }

    /// All passes for one kernel. `watch` sees it after each of those that make machine code.
    fn generate(
        &self,
        kernel: &mut KernelSource,
        options: SyncOptions,
        worker: &mut Worker,
        mut watch: impl FnMut(Pass, &dyn fmt::Display),
    ) -> Result<Generated> {
        let (times, Buffers { context, solver }) = worker.parts();
        let prepared = self.prepare_kernel(&mut kernel.shader, options, Pass::Expand, times);
        let (plan, regions) = prepared.map_err(|error| kernel.blame(error))?;
        let (shader, regions) = (&mut kernel.shader, regions.expect("expansion gives the regions"));
        let mut lap = times.stopwatch();
        let code = codegen::compile(shader, regions, self.target, context, solver, |step, now| {
            lap(Pass::of_step(step));
            watch(Pass::of_step(step), &now);
        });
        Ok(Generated { code: code.map_err(|error| kernel.blame(error))?, regions: plan })
    }
}

impl Jobs for Crew<'_> {
    fn map<T: Send, R: Send>(
        &mut self,
        items: Vec<T>,
        job: impl Fn(T, Simplify) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        self.map(items, |worker, item| {
            let lower = |times: &mut _| job(item, &mut |function| optimise(function, times));
            worker.times.time_around(Pass::Lower, lower)
        })
    }
}

fn sync_options(program: &Program) -> SyncOptions {
    SyncOptions { images_accessed_later: program.images_accessed_later }
}

fn optimise(function: &mut Function, times: &mut PassTimes) {
    times.time(Pass::Simplify, || simplify::promote_and_run(function));
}

impl fmt::Debug for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let threads = &self.workers.threads;
        let mut f = f.debug_struct("Compiler");
        f.field("target", &self.target).field("threads", threads).finish_non_exhaustive()
    }
}
