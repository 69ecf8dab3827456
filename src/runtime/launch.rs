//! What a driver does to start a compiled pipeline.

use super::RunError;
use crate::device::{self, Counts, Device, Fault, Progress, StackMemory};
use crate::{
    Allocation, CompiledPipeline, Dispatch, Error, GroupId, Launch, MemoryRequirements, Placement,
    Topology,
};

/// A pipeline whose code is in a device's instruction heap.
pub(super) struct LoadedPipeline<'a> {
    compiled: &'a CompiledPipeline,
    topology: Topology,
    memory: MemoryRequirements,
    code_offset: u32,
}

impl<'a> LoadedPipeline<'a> {
    /// Loads the code. Of `launch`, only the descriptors need be known yet.
    pub(super) fn load(
        gpu: &mut dyn Device,
        compiled: &'a CompiledPipeline,
        launch: &Launch,
    ) -> Result<Self, RunError> {
        let (wanted, found) = (compiled.target(), gpu.target());
        if wanted != found {
            let message =
                format!("the pipeline is compiled for {wanted}, but the device is {found}");
            return Err(Fault::usage(message).into());
        }
        let topology = Topology::new(gpu.dss_bound());
        let memory = compiled.memory(topology, launch).map_err(refused)?;
        let code_offset = gpu.allocate_code(memory.code.size)?;
        for kernel in compiled.kernels() {
            let offset = code_offset + kernel.range.start as u32;
            gpu.load_kernel(&kernel.name, offset, compiled.kernel_code(kernel))?;
        }
        Ok(Self { compiled, topology, memory, code_offset })
    }

    /// The bytes that start a group's shader records.
    pub(super) fn identifier(&self, group: GroupId) -> [u8; 32] {
        self.compiled.identifier(group, self.code_offset)
    }

    /// Allocates the globals and the stacks, and runs a launch to its end.
    pub(super) fn launch(
        &self,
        gpu: &mut dyn Device,
        group: GroupId,
        launch: &Launch,
        mut progress: impl FnMut(Progress),
    ) -> Result<Counts, RunError> {
        let Self { compiled, topology, memory, code_offset } = *self;
        let mut allocate = |piece: Allocation| gpu.allocate(piece.size, piece.alignment);
        let (globals, stacks) = (allocate(memory.globals)?, allocate(memory.stacks)?);
        let placement = Placement { code_offset, globals, stacks };
        let dispatch = compiled.dispatch(group, topology, launch, placement).map_err(refused)?;
        gpu.write(globals, &dispatch.globals)?;

        let mut walker = walker(&dispatch);
        walker.scratch_bytes = memory.scratch_bytes;
        Ok(gpu.dispatch_with_progress(&walker, &mut progress)?)
    }
}

fn walker(dispatch: &Dispatch) -> device::Dispatch {
    let (kernel, groups) = (dispatch.kernel_offset, dispatch.group_counts);
    if let Some(layout) = dispatch.workgroup {
        let mut workgroup = device::Workgroup::new(layout.size, layout.lanes);
        (workgroup.slm_bytes, workgroup.has_barrier) = (layout.shared_bytes, layout.has_barrier);
        return device::Dispatch::workgroups(kernel, groups, workgroup, &dispatch.inline_data);
    }
    let mut walker = device::Dispatch::rays(kernel, groups, &dispatch.inline_data);
    walker.stack_memory = [dispatch.sw_stacks, dispatch.hot_zones]
        .map(|array| StackMemory { base: array.address, stride: array.stride })
        .into();
    walker
}

fn refused(error: Error) -> RunError {
    RunError::Compiler { path: None, error }
}

/// Compiles and launches a lone raygen shader, with its helpers.
#[cfg(any(test, feature = "cli", feature = "fuzzing"))]
pub(crate) fn launch_raygen(
    gpu: &mut dyn Device,
    module: crate::Module,
    options: crate::CompileOptions,
    size: [u32; 3],
    runtime_values: Vec<u8>,
) -> Result<Counts, RunError> {
    let pipeline = crate::Pipeline::from_modules([module]);
    let compiler = crate::Compiler::new(gpu.target()).with_options(options);
    let compiled = compiler.compile(&pipeline).map_err(refused)?;
    let (raygen, _) = pipeline.groups().next().expect("the module has a shader");
    let description = Launch { size, runtime_values, ..Launch::default() };
    let loaded = LoadedPipeline::load(gpu, &compiled, &description)?;
    let identifier = loaded.identifier(raygen);
    let raygen_record = gpu.allocate(identifier.len() as u64, 64)?;
    gpu.write(raygen_record, &identifier)?;
    loaded.launch(gpu, raygen, &Launch { raygen_record, ..description }, |_| {})
}
