//! Links the shaders of a ray-tracing pipeline into kernels that use only low-level intrinsics.
//!
//! `docs/pipelines.md` describes the calling convention. Each step takes the result of the last:
//!
//! 1. [`InputShader`]: each shader with what it uses, and with its convention.
//! 2. [`Linker::new`] lays out the [`header`] of the software stack, and [`Body::new`] makes an
//!    ordinary function of each shader that can trace, call or be returned from.
//! 3. [`Linker::split`] finds the call [`sites`], and splits the bodies there into continuations.
//! 4. [`SplitPipeline::lower_hit_shaders`] makes kernels of any-hit and intersection shaders.
//! 5. [`SplitPipeline::lower_globals`] lowers descriptors and the launch.
//! 6. [`SplitPipeline::assemble`] groups the bodies into kernels, and joins them up.
//!
//! No step simplifies. The caller does, after step 1 where pointers are opaque, and after step 2.

mod assemble;
mod body;
mod demote;
mod frame;
mod grouping;
mod header;
mod hit_shaders;
mod input;
mod linker;
mod live_values;
mod program;
mod prologue;
mod regions;
mod sites;
mod split;

pub(crate) use body::{Body, UnsimplifiedBody};
pub(crate) use input::InputShader;
pub(crate) use linker::{Linker, SplitPipeline};
pub(crate) use program::{KernelSource, Program, Start, selector};

use cranelift_codegen::ir::Function;

use crate::lower::ConstantPool;
use crate::{Pipeline, Result, Shader, ShaderId, Target};

/// Promotes a function's locals and simplifies it.
pub(crate) type Simplify<'a> = &'a mut dyn FnMut(&mut Function);

/// Whoever does the work on each shader and kernel, perhaps on several threads.
pub(crate) trait Jobs {
    /// The results in the order of the items, or the error of the first item that has one.
    fn map<T: Send, R: Send>(
        &mut self,
        items: Vec<T>,
        job: impl Fn(T, Simplify) -> Result<R> + Sync,
    ) -> Result<Vec<R>>;
}

/// Lowers the pipeline's `shaders`, which are verified, inlined and sorted by ID.
pub(crate) fn lower(
    pipeline: &Pipeline,
    mut shaders: Vec<(ShaderId, Shader)>,
    target: Target,
    jobs: &mut impl Jobs,
) -> Result<Program> {
    let mut constants = ConstantPool::default();
    for (id, shader) in &mut shaders {
        constants.lower(&mut shader.function).map_err(|error| error.in_shader(id.index()))?;
    }
    let inputs = jobs.map(shaders, |(id, shader), simplify| {
        let mut input = InputShader::new(id, shader);
        if input.has_opaque_pointers() {
            simplify(&mut input.shader.function);
            input = InputShader::new(id, input.shader);
        }
        Ok(input)
    })?;
    let (linker, inputs) = Linker::new(pipeline, inputs)?;
    let bodies = jobs.map(inputs, |input, simplify| {
        let mut body: UnsimplifiedBody = linker.make_body(input)?;
        simplify(&mut body.shader.function);
        Ok(Body::new(body))
    })?;
    let mut split: SplitPipeline = linker.split(bodies)?;
    split.lower_hit_shaders(target)?;
    let layout = split.lower_globals();
    let groups = split.group();
    let spawned = jobs.map(groups, |entrances, _| Ok(split.assemble(&entrances, &layout)))?;
    Ok(split.finish(spawned, layout, constants))
}
