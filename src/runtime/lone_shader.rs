//! The launch that file tests and fuzzers make.

use super::{Launch, Result, Runtime};
use crate::device::{Counts, Device};
use crate::{CompileOptions, Compiler, Module, Pipeline};

/// Compiles and launches a lone raygen or compute shader, with its helpers.
pub(crate) fn launch_raygen(
    gpu: &mut dyn Device,
    module: Module,
    options: CompileOptions,
    size: [u32; 3],
    mut runtime_values: Vec<u8>,
) -> Result<Counts> {
    let (pipeline, mut gpu) = (Pipeline::from_modules([module]), Runtime::new(gpu));
    let compiled = Compiler::new(gpu.target()).with_options(options).compile(&pipeline)?;
    // In a file test, the runtime values that nothing gives are zero.
    runtime_values.resize(runtime_values.len().max(compiled.runtime_value_bytes() as usize), 0);
    let (group, _) = pipeline.groups().next().expect("the module has a shader");
    let program = gpu.load(compiled)?;
    gpu.launch(&Launch::new(&program, group, size).push_constants(runtime_values))
}
