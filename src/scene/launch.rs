//! What a driver does to start a compiled pipeline.

use super::RunError;
use crate::sim::{self, Counts, Progress, Simulator, StackMemory};
use crate::{Allocation, CompiledPipeline, GroupId, Launch, Placement, Topology};

/// Where the code goes. Anywhere will do, and the seed shows that it does.
pub(super) fn code_offset(gpu: &Simulator) -> u32 {
    64 * (gpu.options().seed % 1021) as u32
}

/// Loads the code, allocates the globals and the stacks, and runs a launch to its end.
pub(super) fn launch(
    gpu: &mut Simulator,
    compiled: &CompiledPipeline,
    raygen: GroupId,
    launch: &Launch,
    progress: impl FnMut(Progress),
) -> Result<Counts, RunError> {
    let refused = |error| RunError::Compiler { path: None, error };
    let topology = Topology::new(gpu.options().dss_bound());
    let code_offset = code_offset(gpu);
    for kernel in compiled.kernels() {
        let offset = code_offset + kernel.range.start as u32;
        gpu.load_kernel(&kernel.name, offset, compiled.kernel_code(kernel))?;
    }

    let memory = compiled.memory(topology, launch).map_err(refused)?;
    let mut allocate = |piece: Allocation| gpu.allocate(piece.size, piece.alignment);
    let placement = Placement {
        code_offset,
        globals: allocate(memory.globals)?,
        stacks: allocate(memory.stacks)?,
    };
    let dispatch = compiled.dispatch(raygen, topology, launch, placement).map_err(refused)?;
    gpu.write(placement.globals, &dispatch.globals)?;

    let mut walker =
        sim::Dispatch::rays(dispatch.kernel_offset, dispatch.group_counts, &dispatch.inline_data);
    walker.scratch_bytes = memory.scratch_bytes;
    let arrays = [dispatch.sw_stacks, dispatch.hot_zones];
    walker
        .stack_memory
        .extend(arrays.map(|it| StackMemory { base: it.address, stride: it.stride }));
    Ok(gpu.dispatch_with_progress(&walker, progress)?)
}

/// Compiles and launches a lone raygen shader, with its helpers.
#[cfg(any(test, feature = "cli", feature = "fuzzing"))]
pub(crate) fn launch_raygen(
    gpu: &mut Simulator,
    module: crate::Module,
    size: [u32; 3],
    runtime_values: Vec<u8>,
) -> Result<Counts, RunError> {
    let pipeline = crate::Pipeline::from_modules([module]);
    let compiled = crate::Compiler::new(gpu.target()).compile(&pipeline);
    let compiled = compiled.map_err(|error| RunError::Compiler { path: None, error })?;
    let (raygen, _) = pipeline.groups().next().expect("the module has a shader");
    let identifier = compiled.identifier(raygen, code_offset(gpu));
    let raygen_record = gpu.allocate(identifier.len() as u64, 64)?;
    gpu.write(raygen_record, &identifier)?;
    let description = Launch { size, raygen_record, runtime_values, ..Launch::default() };
    launch(gpu, &compiled, raygen, &description, |_| {})
}
