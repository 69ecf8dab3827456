//! The code between the passes.

use super::threads::Worker;
use super::{Compiler, Kernel, Link, Pass, ThreadPool, Unit, shaders};
use crate::ir::display_helper;
use crate::passes::{self, Stop};
use crate::raytrace::KernelSource;
use crate::{Module, Pipeline, Result, Shader};

impl Compiler {
    /// The CLIF after a pass: shaders before [`Pass::Lower`], and kernels from then on. For the
    /// passes that make machine code, it is the CLIF that they start from. Between
    /// [`Pass::Inline`] and [`Pass::Lower`] the shaders are half lowered, and are no valid input.
    ///
    /// ```
    /// use xelift::{Compiler, Module, Pass, Pipeline, Target};
    ///
    /// let module = Module::parse("function %main() {\n ; stage: raygen\n block0:\n return\n }")?;
    /// let (compiler, pipeline) = (Compiler::new(Target::Xe2), Pipeline::from_modules([module]));
    /// let text_after = |pass| compiler.run_until(&pipeline, pass).map(|all| all[0].to_string());
    /// assert!(!text_after(Pass::Inline)?.contains("%xe_stack_id_release"));
    /// assert!(text_after(Pass::Sync)?.contains("%xe_stack_id_release"));
    /// # Ok::<(), xelift::Error>(())
    /// ```
    pub fn run_until(&self, pipeline: &Pipeline, last: Pass) -> Result<Vec<Shader>> {
        self.for_each_unit(pipeline, |unit, pool| self.run_unit_until(unit, pool, last))
    }

    /// What `work` gives for each unit of a pipeline, one after the other.
    fn for_each_unit<T>(
        &self,
        pipeline: &Pipeline,
        work: impl Fn(&Unit, &mut ThreadPool) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let (mut session, mut all) = (self.session(), Vec::new());
        let units = match self.options.link {
            Link::Whole => vec![Unit::all(pipeline, Link::Whole)],
            Link::Separate => session.units(pipeline)?,
        };
        for unit in units {
            all.extend(work(&unit, &mut session.pool).map_err(|error| pipeline.find_line(error))?);
        }
        Ok(all)
    }

    fn run_unit_until(
        &self,
        unit: &Unit,
        pool: &mut ThreadPool,
        last: Pass,
    ) -> Result<Vec<Shader>> {
        let lowered = match passes::lower_pipeline(unit, self, pool, last) {
            Ok(lowered) => lowered,
            Err(Stop::Reached(shaders)) => return Ok(shaders),
            Err(Stop::Failed(error)) => return Err(error),
        };
        let (program, mut shaders) = passes::map_kernels(lowered, pool, |worker, mut kernel| {
            if last > Pass::Lower {
                self.dump(&mut kernel, last.min(Pass::Licm), worker)?;
            }
            Ok(kernel.shader)
        })?;
        shaders.iter_mut().for_each(|shader| program.site_table.restore(&mut shader.function));
        Ok(shaders)
    }

    /// Each shader or kernel as text, after any pass.
    ///
    /// Up to [`Pass::Licm`] that is CLIF, which [`Module::parse`](crate::Module::parse) reads back.
    /// Half-lowered code is shown as comments, after the shaders as [`Pass::Inline`] left them.
    /// Then come machine instructions in blocks, at first on virtual registers, and from
    /// [`Pass::Scoreboard`] on the finished assembly.
    ///
    /// ```
    /// use xelift::{Compiler, Module, Pass, Pipeline, Target};
    ///
    /// let module = Module::parse("function %main() {\n ; stage: raygen\n block0:\n return\n }")?;
    /// let (compiler, pipeline) = (Compiler::new(Target::Xe2), Pipeline::from_modules([module]));
    /// assert!(compiler.listings(&pipeline, Pass::Select)?[0].contains("send.btd"));
    /// # Ok::<(), xelift::Error>(())
    /// ```
    pub fn listings(&self, pipeline: &Pipeline, after: Pass) -> Result<Vec<String>> {
        if after == Pass::Verify {
            return self.listings_with_helpers(pipeline);
        }
        if Pass::Inline < after && after < Pass::Lower {
            let (inputs, half_lowered) =
                (self.listings(pipeline, Pass::Inline)?, self.run_until(pipeline, after)?);
            let as_comments = |shader: &Shader| {
                shader.function.to_string().lines().map(|line| format!("; {line}\n")).collect()
            };
            return Ok(inputs.into_iter().chain(half_lowered.iter().map(as_comments)).collect());
        }
        if after <= Pass::Licm {
            return Ok(self.run_until(pipeline, after)?.iter().map(Shader::to_string).collect());
        }
        if after >= Pass::Scoreboard {
            let compiled = self.compile(pipeline)?;
            let list = |it: &Kernel| Ok(format!("{}:\n{}", it.name, compiled.assembly(it)?));
            return compiled.kernels().iter().map(list).collect();
        }
        self.for_each_unit(pipeline, |unit, pool| {
            let (_, texts) =
                passes::map_kernels(self.lower(unit, pool)?, pool, |worker, mut kernel| {
                    let text = self.dump(&mut kernel, after, worker)?;
                    Ok(format!("{}:\n{text}", kernel.shader.name()))
                })?;
            Ok(texts)
        })
    }

    /// The verified shaders, and then the helpers that they still call.
    fn listings_with_helpers(&self, pipeline: &Pipeline) -> Result<Vec<String>> {
        let shaders = shaders::verify(
            &Unit::all(pipeline, self.options.link),
            self,
            &mut self.threads.pool(),
        )?
        .into_iter();
        let module =
            Module::merge(shaders.map(|(id, it)| (it, pipeline.helpers(id))), self.target)?;
        let helpers = module.helpers.iter().map(|helper| display_helper(helper).to_string());
        Ok(module.shaders.iter().map(Shader::to_string).chain(helpers).collect())
    }

    fn dump(&self, kernel: &mut KernelSource, after: Pass, worker: &mut Worker) -> Result<String> {
        match self.run_passes(kernel, after, worker) {
            Err(Stop::Reached(text)) => Ok(text),
            Err(Stop::Failed(error)) => Err(error),
            Ok(_) => unreachable!("every pass before the scoreboard has a dump"),
        }
    }
}
