//! A JIT back end that compiles ray-tracing shaders for Intel Xe GPUs.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod abi;
mod analysis;
mod codegen;
mod compiler;
mod error;
mod expand;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod filetest;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod ir;
mod isa;
mod isle;
mod legalize;
mod raytrace;
#[cfg(feature = "sim")]
pub mod scene;
#[cfg(feature = "sim")]
pub mod sim;
mod simplify;
#[cfg(feature = "spirv")]
pub mod spirv;
mod stages;
mod sync;

pub use cranelift_codegen;
pub use cranelift_frontend;
pub use target_lexicon;

pub use abi::{
    Allocation, BindingLayout, BindingStorage, Descriptor, Descriptors, Dispatch, Launch,
    MemoryRequirements, Placement, ShaderTable, StackArray, Topology,
};
pub use compiler::{CompiledPipeline, Compiler, Counts, Kernel, Pass, PassTimes};
pub use error::{Error, ErrorKind, Result};
pub use ir::{Intrinsic, MemoryRegion, Module, Ray, RecordIndices, Shader, Stage, XeBuilder};
pub use isa::Target;
pub use legalize::RuntimeRegion;
pub use raytrace::{Group, GroupId, Pipeline, ShaderId};
pub use stages::{check, check_legalization, explain, legalize, synchronise};
pub use sync::{Explanation, SyncOptions};
