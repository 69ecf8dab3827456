//! The code between the passes.

use super::threads::Worker;
use super::{Compiler, Kernel, Pass, shaders, sync_options};
use crate::passes::Stop;
use crate::raytrace::KernelSource;
use crate::{Pipeline, Result, Shader, SyncOptions};

impl Compiler {
    /// The CLIF after a pass: shaders before [`Pass::Lower`], and kernels from then on. For the
    /// passes that make machine code, it is the CLIF that they start from.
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
        let pool = &mut self.threads.pool();
        let shaders = shaders::read(pipeline, self, last, pool)?;
        if last < Pass::Lower {
            return Ok(shaders.into_iter().map(|(_, shader)| shader).collect());
        }
        let program = self.lower(pipeline, shaders, pool)?;
        let options = sync_options(&program);
        pool.map(program.kernels, |worker, mut kernel| {
            if last > Pass::Lower {
                self.dump(&mut kernel, options, last.min(Pass::Licm), worker)?;
            }
            Ok(kernel.shader)
        })
    }

    /// Each shader or kernel as text, after any pass.
    ///
    /// Up to [`Pass::Licm`] that is CLIF, which [`Module::parse`](crate::Module::parse) reads back.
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
        if after <= Pass::Licm {
            return Ok(self.run_until(pipeline, after)?.iter().map(Shader::to_string).collect());
        }
        if after >= Pass::Scoreboard {
            let compiled = self.compile(pipeline)?;
            let list = |it: &Kernel| Ok(format!("{}:\n{}", it.name, compiled.assembly(it)?));
            return compiled.kernels().iter().map(list).collect();
        }
        let pool = &mut self.threads.pool();
        let shaders = shaders::read(pipeline, self, Pass::Inline, pool)?;
        let program = self.lower(pipeline, shaders, pool)?;
        let options = sync_options(&program);
        pool.map(program.kernels, |worker, mut kernel| {
            let text = self.dump(&mut kernel, options, after, worker)?;
            Ok(format!("{}:\n{text}", kernel.shader.name()))
        })
    }

    fn dump(
        &self,
        kernel: &mut KernelSource,
        sync: SyncOptions,
        after: Pass,
        worker: &mut Worker,
    ) -> Result<String> {
        match self.run_passes(kernel, sync, after, worker) {
            Err(Stop::Reached(text)) => Ok(text),
            Err(Stop::Failed(error)) => Err(error),
            Ok(_) => unreachable!("every pass before the scoreboard has a dump"),
        }
    }
}
