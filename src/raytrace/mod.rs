//! Links the shaders of a ray-tracing pipeline into kernels that use only low-level intrinsics.
//!
//! `docs/pipelines.md` describes the calling convention. Each step takes the result of the last:
//!
//! 1. [`InputShader`]: each shader with what it uses, and with its convention.
//! 2. [`Lowering::new`] lays out the [`header`] of the software stack, and [`Lowering::make_body`] makes
//!    an ordinary function of each shader that can trace, call or be returned from.
//! 3. [`Lowering::split`] finds the call [`sites`], and splits the bodies there into continuations.
//! 4. `SplitPipeline::lower_hit_shaders` makes kernels of any-hit and intersection shaders.
//! 5. `SplitPipeline::lower_globals` lowers descriptors and the launch.
//! 6. `SplitPipeline::finish` groups the bodies into kernels, and [`plan`] has each one joined up.
//!
//! A library takes the same steps, under the fixed convention of [`separate`].
//!
//! No step simplifies. `passes.rs` runs the simplifier between the steps.

mod assemble;
mod body;
mod demote;
mod frame;
mod grouping;
mod header;
mod hit_shaders;
mod input;
mod live_values;
mod lowering;
mod plan;
mod program;
mod prologue;
mod regions;
mod separate;
mod sites;
mod split;

pub(crate) use input::InputShader;
pub(crate) use lowering::{Lowered, Lowering};
pub(crate) use program::{KernelSource, Linkage, Program, Start, make_names_unique, selector};
pub(crate) use separate::Frames;
