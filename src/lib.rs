//! A JIT back end that compiles ray-tracing and compute shaders for Intel Xe GPUs.
//!
//! Shaders are Cranelift IR with [`Intrinsic`]s, built with [`XeBuilder`], parsed by
//! [`Module::parse`] or translated from SPIR-V. A [`Compiler`] turns a [`Pipeline`] of them into a
//! [`CompiledPipeline`]: native code, and all that a runtime needs to launch it.
//!
//! ```
//! use xelift::{Compiler, Module, Pipeline, Target};
//!
//! let module = Module::parse(
//!     "function %main() {
//!         ; stage: raygen
//!         fn0 = %xe_runtime_value(i32) -> i64
//!     block0:
//!         v0 = iconst.i32 0
//!         v1 = call fn0(v0)
//!         store notrap aligned v0, v1
//!         return
//!     }",
//! )?;
//! let compiled = Compiler::new(Target::Xe2).compile(&Pipeline::from_modules([module]))?;
//! assert_eq!(compiled.kernels()[0].name, "main");
//! # Ok::<(), xelift::Error>(())
//! ```
//!
//! [`Pass`] lists what the compiler does, in order. Input that it cannot compile gives an [`Error`],
//! never a panic. A runtime with its own code generator can use [`legalize`], [`synchronise`] and
//! [`check`] alone.
//!
//! | Feature | Adds |
//! |---|---|
//! | `spirv` | The module `spirv`, which translates SPIR-V |
//! | `wgsl` | The module `wgsl`, which makes SPIR-V of WGSL through `naga` |
//! | `runtime` | The modules `device`, the interface to a GPU, `runtime`, which launches pipelines on any device, and `bvh`, which builds acceleration structures |
//! | `sim` | The modules `sim`, a strict simulator of the GPU, and `scene`, a file format for launches |
//! | `drm` | The module `drm`, a device for real GPUs on Linux |
//! | `sim-drm` | The module `sim_drm`, a stand-in for the kernel, on which `drm` runs without a GPU |
//! | `store` | `to_bytes` and `from_bytes` for compiled pipelines and libraries, and their `Key`s |
//! | `cli` | The `xelift` command |
//!
//! All are on by default. No GPU has run xelift's output.

#![forbid(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations, unnameable_types)]

mod abi;
mod analysis;
#[cfg(feature = "runtime")]
pub mod bvh;
#[cfg(all(test, feature = "cli"))]
mod census;
mod codegen;
mod compiler;
pub mod debug;
mod error;
mod expand;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod filetest;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
#[cfg(test)]
mod iga;
mod ir;
mod isle;
mod legalize;
mod library;
mod lower;
mod passes;
mod pipeline;
mod raytrace;
#[cfg(feature = "runtime")]
pub mod runtime;
#[cfg(feature = "sim")]
pub mod scene;
mod simplify;
#[cfg(feature = "spirv")]
pub mod spirv;
mod stages;
#[cfg(feature = "store")]
mod store;
mod sync;
#[cfg(feature = "wgsl")]
pub mod wgsl;

pub use cranelift_codegen;
pub use cranelift_frontend;
pub use target_lexicon;
#[cfg(feature = "runtime")]
#[doc(inline)]
pub use xelift_device as device;
#[cfg(feature = "drm")]
#[doc(inline)]
pub use xelift_drm as drm;
use xelift_isa as isa;
#[cfg(feature = "sim")]
#[doc(inline)]
pub use xelift_sim as sim;
#[cfg(feature = "sim-drm")]
#[doc(inline)]
pub use xelift_sim_drm as sim_drm;

pub use abi::{
    Allocation, BindingLayout, BindingStorage, BindingUse, ChannelType, DeclaredFormat, Descriptor,
    DescriptorCount, DescriptorKind, Descriptors, Dispatch, ImageDimension, ImageType,
    IndirectSize, Launch, MemoryRequirements, PipelineLayout, Placement, ResourceKind, SetBinding,
    SetLayout, SetMemory, ShaderTable, StackArray, Topology, WorkgroupLayout,
};
pub use compiler::{
    CompileOptions, CompiledPipeline, Compiler, Counts, Kernel, Link, Pass, PassTimes,
};
pub use error::{Error, ErrorKind, Result};
pub use ir::{
    Convention, FloatMode, ImageAtomicOp, Intrinsic, Limits, MemoryRegion, Module, Ray,
    RecordIndices, Shader, Stage, SubgroupOp, Workgroup, XeBuilder,
};
pub use isa::{Error as TargetError, Target};
pub use legalize::RuntimeRegion;
pub use library::{Library, LibraryId, Linker};
pub use pipeline::{Group, GroupId, Pipeline, PipelineFlags, ShaderId};
pub use stages::{check, check_legalization, explain, legalize, synchronise};
#[cfg(feature = "store")]
pub use store::Key;
pub use sync::{Explanation, SyncOptions};

/// Compiles the manual's Rust.
#[cfg(all(doctest, feature = "sim", feature = "spirv", feature = "store"))]
#[doc = include_str!("../docs/compute.md")]
#[doc = include_str!("../docs/debugging.md")]
#[doc = include_str!("../docs/embedding.md")]
#[doc = include_str!("../docs/libraries.md")]
#[doc = include_str!("../docs/simulator.md")]
#[doc = include_str!("../docs/spirv.md")]
struct Manual;

#[cfg(all(doctest, feature = "drm"))]
#[doc = include_str!("../docs/gpu.md")]
struct GpuManual;
