//! Every pass, in the order in which they run: first on the pipeline, and then on each kernel.

use std::fmt::Display;

use crate::codegen::{
    Code, Context, Facts, KernelConfig, Listing, Solver, coalesce, dce, emit, encode, flags, licm,
    mir, pressure, reconverge, regalloc, select, vectorize,
};
use crate::compiler::{Stopwatch, ThreadPool, Unit, Worker, shaders};
use crate::ir::trim;
use crate::lower::ConstantPool;
use crate::raytrace::{InputShader, KernelSource, Lowered, Lowering, Program};
use crate::{Compiler, Error, Pass, RuntimeRegion, Shader, SyncOptions, expand, stages};

/// So many kernels keep the threads busy, and their bodies are freed before the next ones start.
const KERNELS_AT_ONCE: usize = 64;

/// Plans the kernels of a unit's shaders, unless `last` comes before [`Pass::Lower`].
#[rustfmt::skip]
pub(crate) fn lower_pipeline(
    unit: &Unit,
    compiler: &Compiler,
    pool: &mut ThreadPool,
    last: Pass,
) -> Result<Lowered, Stop<Vec<Shader>>> {
    let mut shaders = shaders::verify(unit, compiler, pool)?;
    stop_if(last == Pass::Verify, shaders.iter().map(|it| it.1.clone()))?;
    shaders::inline(&mut shaders, unit.pipeline, compiler, pool)?;
    stop_if(last == Pass::Inline, shaders.iter().map(|it| it.1.clone()))?;
    let constants = pool.time(Pass::Constants, || ConstantPool::gather(&mut shaders, unit.link, compiler.options().debug_printf))?;
    stop_if(last == Pass::Constants, shaders.iter().map(|it| it.1.clone()))?;
    let inputs = pool.map(shaders, |worker, (id, shader)| worker.simplify(Pass::Pointers, |simplifier| {
        let mut input = InputShader::new(id, shader).with_legal_image_atomics(compiler.target())?;
        if !input.has_opaque_pointers() { return Ok(input); }
        simplifier.promote_and_run(&mut input.shader.function);
        Ok(InputShader::new(id, input.shader))
    }))?;
    stop_if(last == Pass::Pointers, inputs.iter().map(|it| it.shader.clone()))?;

    let (lowering, inputs) = pool.time(Pass::Payloads, || Lowering::new(unit, inputs, constants, (compiler.target(), compiler.options())))?;
    // One job runs two passes, while the shader is in that thread's cache.
    let bodies = pool.map(inputs.into_iter().enumerate(), |worker, (position, input)| {
        let mut body = worker.times.time(Pass::Payloads, || lowering.make_body(input))?;
        if last >= Pass::Promote { worker.simplify(Pass::Promote, |simplifier| body.promote(simplifier)); }
        worker.times.time(Pass::Promote, || trim(&mut body.shader.function, position));
        Ok(body)
    })?;
    stop_if(last <= Pass::Promote, bodies.iter().map(|it| &it.shader).chain(lowering.shaders()).cloned())?;
    let mut split = pool.time(Pass::Split, || lowering.split(bodies))?;
    stop_if(last == Pass::Split, split.shaders())?;
    pool.time(Pass::Hits, || split.lower_hit_shaders(compiler.target()))?;
    stop_if(last == Pass::Hits, split.shaders())?;
    let layout = pool.time(Pass::Globals, || split.lower_globals())?;
    stop_if(last == Pass::Globals, split.shaders())?;
    Ok(pool.time(Pass::Lower, || split.finish(layout)))
}

/// Assembles each kernel, which ends [`Pass::Lower`], and gives it to `job`.
pub(crate) fn map_kernels<R: Send>(
    Lowered { program, kernels, mut parts }: Lowered,
    pool: &mut ThreadPool,
    job: impl Fn(&mut Worker, KernelSource) -> Result<R, Error> + Sync,
) -> Result<(Program, Vec<R>), Error> {
    let (mut results, mut kernels) = (Vec::with_capacity(kernels.len()), kernels.into_iter());
    loop {
        let batch = Vec::from_iter(kernels.by_ref().take(KERNELS_AT_ONCE));
        let spent = (kernels.len() > 0).then(|| parts.bodies_only_in(&batch));
        let outcome = pool.map(batch, |worker, planned| {
            let kernel = worker.times.time(Pass::Lower, || parts.assemble(planned))?;
            job(worker, kernel)
        });
        results.extend(outcome.map_err(|error| program.site_table.restore_error(error))?);
        match spent {
            Some(bodies) => pool.time(Pass::Lower, || parts.free(bodies)),
            None => return Ok((program, results)),
        }
    }
}

#[rustfmt::skip]
pub(crate) fn compile_kernel(
    shader: &mut Shader,
    config: KernelConfig,
    (cx, solver): (&mut Context, &mut Solver),
    run: &mut Run,
) -> Result<Generated, Stop> {
    let (target, verifies) = (config.target, run.verifies);
    let sync = SyncOptions { images_accessed_later: shader.images_accessed_later };
    // The simplifier is not idempotent, so a printed kernel keeps its bytes only if it runs once.
    match std::mem::replace(&mut shader.simplified, true) {
        false => cx.simplifier.promote_and_run(&mut shader.function),
        true => shader.function.dfg.resolve_all_aliases(),
    }
    run.finished(Pass::Simplify, shader)?;
    let runtime_values = stages::legalize_verified(shader, target, verifies)?;
    run.finished(Pass::Legalize, shader)?;
    let analyses = stages::synchronise_verified(shader, target, sync, verifies)?;
    run.finished(Pass::Sync, shader)?;
    let (intrinsics, order, regions) = expand::run(shader, target, Some(analyses), &mut cx.simplifier);
    run.finished(Pass::Expand, shader)?;
    licm::run(&mut shader.function, &intrinsics, &order);
    run.finished(Pass::Licm, shader)?;

    let facts = Facts::gather(shader, config, intrinsics, order, regions);
    let memory = vectorize::run(&facts, &runtime_values);
    run.finished(Pass::Vectorize, &memory.display(&facts))?;
    select::run(&facts, &memory, &mut cx.body)?;
    run.finished_machine_ir(Pass::Select, &cx.body, &facts)?;
    dce::run(&mut cx.body, &mut cx.uses);
    run.finished_machine_ir(Pass::Dce, &cx.body, &facts)?;
    coalesce::run(&mut cx.body, &cx.uses, &mut cx.homes);
    run.finished_machine_ir(Pass::Coalesce, &cx.body, &facts)?;
    flags::run(&mut cx.body, config, &mut cx.flags);
    run.finished_machine_ir(Pass::Flags, &cx.body, &facts)?;
    let config = emit::with_staging(config, &cx.body);
    let config = pressure::run(&mut cx.body, &facts.order, config, &mut cx.pressure, &mut cx.allocator.locations);
    run.finished_machine_ir(Pass::Pressure, &cx.body, &facts)?;

    let assignment = regalloc::run(&cx.body, config, (&cx.flags, &mut cx.pressure), &mut cx.allocator, solver, verifies)?;
    if verifies { regalloc::check(&assignment, &facts.order)?; }
    emit::run(&assignment, &mut cx.code)?;
    run.finished(Pass::Allocate, &Listing { body: &cx.body, code: Some(&cx.code), target })?;
    cx.scheduler.run(&mut cx.code);
    run.finished(Pass::Schedule, &Listing { body: &cx.body, code: Some(&cx.code), target })?;
    reconverge::run(&cx.body, &facts, &cx.code, &mut cx.program);
    run.finished(Pass::Reconverge, &cx.program.display(&cx.code, target))?;
    cx.scoreboard.run(&cx.program, &cx.code, config);
    if verifies { encode::check(&cx.scoreboard, config)?; }
    run.stopwatch.lap(Pass::Scoreboard);
    let code = encode::run(&cx.scoreboard, &cx.code, config);
    run.stopwatch.lap(Pass::Encode);
    Ok(Generated { code, runtime_values })
}

/// What the passes made of a kernel.
pub(crate) struct Generated {
    pub code: Code,
    pub runtime_values: Vec<RuntimeRegion>,
}

/// One run through the passes: their times, their checks, and where to stop.
pub(crate) struct Run<'a> {
    pub stopwatch: Stopwatch<'a>,
    pub verifies: bool,
    pub last: Pass,
}

/// Why a run did not reach its end.
pub(crate) enum Stop<T = String> {
    Failed(Error),
    /// It has run the last pass that was asked for, which left this.
    Reached(T),
}

impl<T> From<Error> for Stop<T> {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

fn stop_if(is_last: bool, shaders: impl Iterator<Item = Shader>) -> Result<(), Stop<Vec<Shader>>> {
    if is_last { Err(Stop::Reached(shaders.collect())) } else { Ok(()) }
}

impl Run<'_> {
    fn finished(&mut self, pass: Pass, result: &dyn Display) -> Result<(), Stop> {
        self.stopwatch.lap(pass);
        if pass == self.last { Err(Stop::Reached(result.to_string())) } else { Ok(()) }
    }

    fn finished_machine_ir(
        &mut self,
        pass: Pass,
        body: &mir::Body,
        facts: &Facts,
    ) -> Result<(), Stop> {
        if self.verifies {
            mir::verify(body, &facts.order, facts.config)?;
        }
        self.finished(pass, &Listing { body, code: None, target: facts.config.target })
    }
}
