//! The compiler as a whole.

mod apart;
mod compiled;
mod image;
mod inspect;
mod link;
#[cfg(all(test, feature = "sim"))]
mod mutation_tests;
mod options;
mod pass;
mod readonly;
pub(crate) mod shaders;
mod threads;
mod unit;

use std::fmt;
use std::num::NonZeroUsize;

pub(crate) use compiled::CompiledGroup;
pub use compiled::{CompiledPipeline, Counts, Kernel};
pub(crate) use image::{Image, Segment};
pub use options::{CompileOptions, Link};
pub(crate) use pass::Stopwatch;
#[cfg(test)]
pub(crate) use pass::Timer;
pub use pass::{Pass, PassTimes};
pub(crate) use threads::{ThreadPool, Worker};
pub(crate) use unit::Unit;

use self::threads::{Buffers, Threads};
use crate::codegen::{KernelConfig, width};
use crate::passes::{self, Generated, Run, Stop};
use crate::raytrace::{KernelSource, Linkage, Lowered};
use crate::{Library, Pipeline, Result, Stage, Target};
#[cfg(feature = "spirv")]
use crate::{Shader, spirv};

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
    options: CompileOptions,
    threads: Threads,
}

impl Compiler {
    /// A compiler that works on the calling thread.
    pub fn new(target: Target) -> Self {
        Self { target, options: CompileOptions::default(), threads: Threads::new() }
    }

    /// Compiles with other options than the default ones.
    #[must_use]
    pub fn with_options(self, options: CompileOptions) -> Self {
        Self { options, ..self }
    }

    /// Spreads each pipeline's shaders and kernels over this many threads, the caller's included.
    /// A small pipeline takes fewer, since starting them would cost more than they save.
    #[must_use]
    pub fn with_threads(mut self, threads: NonZeroUsize) -> Self {
        self.threads.count = threads;
        self
    }

    /// The generation that it compiles for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The options that it compiles with.
    pub fn options(&self) -> CompileOptions {
        self.options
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
        let budget = spirv::Budget::new(sources, first_index, self.options.limits)?;
        let mut pool = self.threads.pool();
        pool.size_for(budget.expected);
        pool.map(sources.iter().enumerate(), |_, (index, source)| {
            let source = source.with_checks(self.options);
            let translation = budget.translate(&source);
            let mut translation =
                translation.map_err(|error| error.in_shader(first_index + index))?;
            crate::ir::trim(&mut translation.shader.function, first_index + index);
            Ok(translation)
        })
    }

    /// Compiles a pipeline.
    pub fn compile(&self, pipeline: &Pipeline) -> Result<CompiledPipeline> {
        if self.options.link == Link::Separate {
            return Ok(self.compile_apart(pipeline)?.0);
        }
        Ok(self.compile_unit(&Unit::all(pipeline, Link::Whole), &mut self.threads.pool())?.0)
    }

    /// Compiles a pipeline, and says how long each pass took.
    pub fn compile_timed(&self, pipeline: &Pipeline) -> Result<(CompiledPipeline, PassTimes)> {
        if self.options.link == Link::Separate {
            return self.compile_apart(pipeline);
        }
        let pool = &mut self.threads.pool().timed();
        let (compiled, _) = self.compile_unit(&Unit::all(pipeline, Link::Whole), pool)?;
        Ok((compiled, pool.times()))
    }

    /// Compiles a pipeline's groups into a library, for a [`Linker`](crate::Linker) to join with others.
    /// Give all their pipelines the same [`Pipeline::layout`].
    pub fn compile_library(&self, pipeline: &Pipeline) -> Result<Library> {
        let unit = Unit::all(pipeline, Link::Separate);
        self.compile_unit(&unit, &mut self.threads.pool()).map(Library::new)
    }

    fn compile_unit(
        &self,
        unit: &Unit,
        pool: &mut ThreadPool,
    ) -> Result<(CompiledPipeline, Linkage)> {
        let lowered = self.lower(unit, pool)?;
        let generated = passes::map_kernels(lowered, pool, |worker, mut kernel| {
            match self.run_passes(&mut kernel, Pass::Link, worker) {
                Ok(code) => Ok(worker.times.time(Pass::Link, || link::Finished::new(kernel, code))),
                Err(Stop::Failed(error)) => Err(error),
                Err(Stop::Reached(_)) => unreachable!("linking is no pass of a kernel"),
            }
        });
        let (mut program, finished) = generated.map_err(|error| unit.pipeline.find_line(error))?;
        let linkage = std::mem::take(&mut program.linkage);
        Ok((pool.time(Pass::Link, || link::link(unit, self.target, program, finished))?, linkage))
    }

    /// All passes up to [`Pass::Lower`], which is left to [`passes::map_kernels`] to finish.
    fn lower(&self, unit: &Unit, pool: &mut ThreadPool) -> Result<Lowered> {
        match passes::lower_pipeline(unit, self, pool, Pass::Lower) {
            Ok(lowered) => Ok(lowered),
            Err(Stop::Failed(error)) => Err(unit.pipeline.find_line(error)),
            Err(Stop::Reached(_)) => unreachable!("only an earlier pass stops the lowering"),
        }
    }

    /// The passes for one kernel, up to `last`.
    fn run_passes(
        &self,
        kernel: &mut KernelSource,
        last: Pass,
        worker: &mut Worker,
    ) -> Result<Generated, Stop> {
        let lanes = width::choose(&kernel.shader, self.target, self.options.subgroup_size)
            .map_err(|error| kernel.blame(error.in_function(&kernel.shader.function)))?;
        // The estimate changes with each pass, so a printed kernel has to state what was chosen.
        if kernel.shader.stage == Stage::Compute {
            kernel.shader.workgroup.subgroup_size = Some(lanes.into());
        }
        let budget = self.options.checked_budget()?;
        let config = KernelConfig::new(self.target, &kernel.shader, lanes, budget);
        let (times, Buffers { context, solver }) = worker.parts();
        let run = &mut Run { stopwatch: times.stopwatch(), verifies: self.options.verify, last };
        match passes::compile_kernel(&mut kernel.shader, config, (context, solver), run) {
            Err(Stop::Failed(error)) => {
                Err(kernel.blame(error.in_function(&kernel.shader.function)).into())
            }
            outcome => outcome,
        }
    }
}

impl fmt::Debug for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let threads = &self.threads.count;
        let mut f = f.debug_struct("Compiler");
        f.field("target", &self.target).field("threads", threads).finish_non_exhaustive()
    }
}
