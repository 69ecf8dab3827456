//! The passes for one kernel, in the order in which they run.

use std::fmt::Display;

use crate::analysis::BlockOrder;
use crate::codegen::{
    Code, Context, Facts, KernelConfig, Listing, Solver, coalesce, dce, emit, encode, flags, licm,
    mir, pressure, reconverge, regalloc, select, vectorize,
};
use crate::compiler::Stopwatch;
use crate::ir::Intrinsics;
use crate::{Error, Pass, RuntimeRegion, Shader, SyncOptions, expand, simplify, stages};

/// What the passes made of a kernel.
pub(crate) struct Generated {
    pub code: Code,
    pub runtime_values: Vec<RuntimeRegion>,
}

#[rustfmt::skip]
pub(crate) fn compile_kernel(
    shader: &mut Shader,
    (config, sync): (KernelConfig, SyncOptions),
    (cx, solver): (&mut Context, &mut Solver),
    run: &mut Run,
) -> Result<Generated, Stop> {
    let (target, verifies, simplifies_late) = (config.target, run.verifies, shader.legalized);
    if !simplifies_late { simplify::promote_and_run(&mut shader.function); }
    run.finished(Pass::Simplify, shader)?;
    let runtime_values = stages::legalize_verified(shader, target, verifies)?;
    run.finished(Pass::Legalize, shader)?;
    let regions = stages::synchronise_verified(shader, target, sync, verifies)?;
    run.finished(Pass::Sync, shader)?;
    if simplifies_late { simplify::promote_and_run(&mut shader.function); }
    let regions = expand::run(shader, target, (!simplifies_late).then_some(regions));
    run.finished(Pass::Expand, shader)?;
    let (intrinsics, order) = (Intrinsics::of(&shader.function.dfg), BlockOrder::compute(&shader.function));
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
    pressure::run(&mut cx.body, &facts.order, config, &mut cx.pressure, &mut cx.allocator.locations);
    run.finished_machine_ir(Pass::Pressure, &cx.body, &facts)?;

    let assignment = regalloc::run(&cx.body, &facts, (&cx.flags, &mut cx.pressure), &mut cx.allocator, solver, verifies)?;
    if verifies { regalloc::check(&assignment, &facts.order)?; }
    emit::run(&assignment, &mut cx.code)?;
    run.finished(Pass::Allocate, &Listing { body: &cx.body, code: Some(&cx.code), target })?;
    cx.scheduler.run(&mut cx.code);
    run.finished(Pass::Schedule, &Listing { body: &cx.body, code: Some(&cx.code), target })?;
    reconverge::run(&cx.body, &facts, &cx.code, &mut cx.program);
    run.finished(Pass::Reconverge, &cx.program.display(&cx.code, target))?;
    cx.scoreboard.run(&cx.program, &cx.code, target);
    if verifies { encode::check(&cx.scoreboard, config)?; }
    run.stopwatch.lap(Pass::Scoreboard);
    let code = encode::run(&cx.scoreboard, &cx.code, config);
    run.stopwatch.lap(Pass::Encode);
    Ok(Generated { code, runtime_values })
}

/// One run through the passes: their times, their checks, and where to stop.
pub(crate) struct Run<'a> {
    pub stopwatch: Stopwatch<'a>,
    pub verifies: bool,
    pub last: Pass,
}

/// Why a run did not reach its end.
pub(crate) enum Stop {
    Failed(Error),
    /// It has run [`Run::last`], which left this.
    Reached(String),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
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
