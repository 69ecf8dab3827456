//! Cranelift IR as xelift uses it: shaders, intrinsics and memory regions.

mod builder;
mod constant;
mod intrinsic;
mod intrinsic_table;
mod region;
mod shader;

pub use builder::XeBuilder;
pub(crate) use constant::{bit_mask, signed_constant, unsigned_constant};
pub(crate) use intrinsic::{Effect, Intrinsics, Parameter, Returns, Variation};
pub use intrinsic_table::Intrinsic;
pub use region::MemoryRegion;
pub use shader::{Shader, Stage};
