//! The public runtime, and the pipeline layouts under it.

mod examples;
#[cfg(feature = "spirv")]
mod heaps;
mod launches;
mod layouts;
mod lifetimes;
#[cfg(feature = "spirv")]
mod mistakes;

use std::fmt::Debug;

use xelift::runtime::{Buffer, Program, Runtime};
use xelift::sim::{Options, Simulator};
use xelift::{CompiledPipeline, Compiler, GroupId, PipelineLayout, Target};

use crate::pipelines::harness::{pipeline, shader};

type Gpu = Runtime<Simulator>;

fn gpu(target: Target) -> Gpu {
    Runtime::new(Simulator::new(
        target,
        Options { seed: target.lanes().into(), ..Options::default() },
    ))
}

/// A shader of the harness's shorthand. A compute shader has workgroups of one invocation.
fn compile(
    target: Target,
    stage: &str,
    body: &str,
    layout: Option<&PipelineLayout>,
) -> xelift::Result<CompiledPipeline> {
    let stage = stage.replace("compute", "compute\n; workgroup_size: 1");
    let mut pipeline = pipeline(&[&shader("main", &stage, body)]);
    pipeline.layout = layout.cloned();
    Compiler::new(target).compile(&pipeline)
}

fn load(
    gpu: &mut Gpu,
    stage: &str,
    body: &str,
    layout: Option<&PipelineLayout>,
) -> (Program, GroupId) {
    let compiled = compile(gpu.target(), stage, body, layout).unwrap();
    let group = compiled.groups().next().unwrap();
    (gpu.load(compiled).unwrap(), group)
}

fn buffer_of(gpu: &mut Gpu, words: &[u32]) -> Buffer {
    gpu.create_buffer_with(&Vec::from_iter(words.iter().flat_map(|it| it.to_le_bytes()))).unwrap()
}

fn words(gpu: &Gpu, buffer: &Buffer) -> Vec<u32> {
    gpu.read(buffer).unwrap().as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

#[track_caller]
fn refuses(result: Result<impl Debug, impl ToString + Debug>, words: &str) {
    let message = result.expect_err(words).to_string();
    assert!(message.contains(words), "{message}");
}
