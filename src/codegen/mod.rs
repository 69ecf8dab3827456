//! Code generation: from a synchronised shader in core CLIF to bytes.

mod allocate;
mod coalesce;
mod dead_code;
mod emit;
mod flow;
mod footprint;
mod hoist;
mod listing;
mod mir;
mod registers;
mod schedule;
mod scoreboard;
mod select;
mod workarounds;

use cranelift_codegen::entity::{EntitySet, SecondaryMap};

use crate::analysis::{BlockOrder, MemoryRegions};
use crate::ir::Intrinsics;
use crate::isa::{self, Operation};
use crate::{Error, ErrorKind, Result, Shader, Target};
use allocate::{Allocator, Outcome};
use listing::Listing;
use mir::{Body, VReg};
use select::{Demoted, Facts};

/// A thread's scratch is a power of two between these.
const LEAST_SCRATCH: u32 = 1 << 10;
const MOST_SCRATCH: u32 = 256 << 10;

/// A kernel's machine code, and what it needs to run.
#[derive(Clone, Debug)]
pub(crate) struct Code {
    pub bytes: Vec<u8>,
    /// For each thread: 0, or a size that the driver can set.
    pub scratch_bytes: u32,
    /// The size of the register file that it is compiled for.
    pub registers: u32,
    pub instructions: u32,
    pub sends: u32,
    pub fences: u32,
    pub spills: u32,
    pub fills: u32,
}

/// Buffers that one kernel leaves for the next.
#[derive(Default)]
pub(crate) struct Context {
    body: Body,
    readers: SecondaryMap<VReg, dead_code::Readers>,
    homes: SecondaryMap<VReg, coalesce::Home>,
    allocator: Allocator,
    blocks: emit::Blocks,
    scheduler: schedule::Scheduler,
    flow: flow::Flow,
    scoreboard: scoreboard::Scoreboard,
}

/// regalloc2's buffers, which unlike [`Context`] cannot move to another thread.
#[derive(Default)]
pub(crate) struct Solver(regalloc2::Ctx);

/// A step of [`compile`] that has just ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Select,
    Allocate,
    Schedule,
    Scoreboard,
    Encode,
}

/// Compiles a shader that `expand` has reduced to core CLIF. `after` sees the kernel's blocks after
/// each step, and selection may be repeated.
pub(crate) fn compile(
    shader: &mut Shader,
    regions: MemoryRegions,
    target: Target,
    context: &mut Context,
    Solver(solver): &mut Solver,
    mut after: impl FnMut(Step, Listing),
) -> Result<Code> {
    let Context { body, readers, homes, allocator, blocks, scheduler, flow, scoreboard } = context;
    let intrinsics = Intrinsics::of(&shader.function.dfg);
    let order = BlockOrder::compute(&shader.function);
    hoist::run(&mut shader.function, &intrinsics, &order);
    let in_function = |error: Error| error.in_function(&shader.function);
    let facts = Facts::gather(shader, intrinsics, order, regions, target)?;

    // Each retry leaves less in the registers that cannot be spilled.
    let mut demoted = Demoted::Some(EntitySet::new());
    for attempt in 0.. {
        select::select(&facts, &demoted, body)?;
        dead_code::mark(body, readers);
        if !matches!(demoted, Demoted::All) {
            coalesce::run(body, readers, homes);
        }
        body.sweep();
        after(Step::Select, Listing { body, code: None, target });
        let outcome = allocator.run(body, &facts.order, target, attempt == 0, solver);
        demoted = match (outcome.map_err(in_function)?, demoted) {
            (Outcome::Allocated, _) => break,
            (Outcome::Crowded(results), _) => Demoted::Some(results),
            (Outcome::Overfull, Demoted::Some(_)) => Demoted::All,
            (Outcome::Overfull, Demoted::All) => {
                return Err(in_function(Error::new(
                    ErrorKind::Internal,
                    "the payloads do not fit in registers",
                )));
            }
        };
        after(Step::Allocate, Listing { body, code: None, target });
    }
    let solution = (!allocator.problem.is_empty()).then_some(&solver.output);
    let spill_bytes = solution.map_or(0, |solution| solution.num_spillslots as u64)
        * u64::from(target.grf_bytes());
    let scratch_bytes =
        scratch_size(u64::from(body.private_bytes) + spill_bytes).map_err(in_function)?;

    emit::run(body, allocator, solution, target, blocks);
    after(Step::Allocate, Listing { body, code: Some(blocks), target });
    scheduler.run(blocks);
    let scheduled = Listing { body, code: Some(blocks), target };
    after(Step::Schedule, scheduled);
    flow.lay_out(flow::Kernel { body, order: &facts.order, code: blocks, target });
    scoreboard.run(flow, blocks, target);
    after(Step::Scoreboard, scheduled);

    let code = encode(&scoreboard.insts, blocks, scratch_bytes, target).map_err(in_function)?;
    after(Step::Encode, scheduled);
    Ok(code)
}

/// The scratch to ask the driver for.
fn scratch_size(bytes: u64) -> Result<u32> {
    match u32::try_from(bytes) {
        Ok(0) => Ok(0),
        Ok(bytes @ ..=MOST_SCRATCH) => Ok(bytes.next_power_of_two().max(LEAST_SCRATCH)),
        _ => {
            let message =
                format!("a thread needs {bytes} bytes of scratch, but can have {MOST_SCRATCH}");
            Err(Error::new(ErrorKind::Limit, message)
                .with_help("each lane has its own stack slots; make them smaller"))
        }
    }
}

fn encode(
    insts: &[isa::Inst],
    blocks: &emit::Blocks,
    scratch_bytes: u32,
    target: Target,
) -> Result<Code> {
    if cfg!(debug_assertions) {
        isa::check_kernel(target, insts).map_err(|(index, violation)| {
            Error::new(
                ErrorKind::Internal,
                format!("{violation}: {}", insts[index].display(target)),
            )
        })?;
    }
    let mut bytes = Vec::with_capacity(16 * insts.len());
    isa::assemble(target, insts, &mut bytes);
    let sends = insts
        .iter()
        .filter_map(|inst| if let Operation::Send(send) = &inst.op { Some(send) } else { None });
    Ok(Code {
        bytes,
        scratch_bytes,
        registers: isa::Grf::COUNT.into(),
        instructions: insts.len() as u32,
        sends: sends.clone().count() as u32,
        fences: sends.filter(|send| send.is_fence()).count() as u32,
        spills: blocks.spills,
        fills: blocks.fills,
    })
}
