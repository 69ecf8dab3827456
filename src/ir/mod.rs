//! Cranelift IR as xelift uses it: shaders, intrinsics and memory regions.

mod access;
mod buffers;
mod builder;
mod call_graph;
mod constant;
mod convergence;
mod copy;
mod desugar;
mod edge;
mod float_mode;
pub(crate) mod fold;
pub(crate) mod half;
mod image_atomic;
mod inline;
mod intrinsic;
mod intrinsic_table;
mod module;
mod print;
mod rebuild;
mod region;
mod shader;
mod shortcut;
mod size;
mod subgroup;
#[cfg(test)]
mod tests;
mod text;
mod traversal;
mod untrusted;
mod verify;
mod workgroup;

pub(crate) use access::{Access, is_big_endian};
pub(crate) use buffers::{BindingKey, BufferUse};
pub use builder::{Ray, RecordIndices, XeBuilder};
pub(crate) use call_graph::CallGraph;
pub(crate) use constant::{bit_mask, sign_extend, signed_constant, unsigned_constant};
pub(crate) use convergence::{keep_in_loop, kept_blocks, make_loop_token};
pub(crate) use copy::{
    BlockCopies, append_blocks, count_instructions, extract_blocks, split_after,
};
pub(crate) use edge::{Edge, Incoming, no_edges};
pub use float_mode::FloatMode;
pub use image_atomic::ImageAtomicOp;
pub(crate) use inline::{inline, inline_prepared, prepare_calls};
pub(crate) use intrinsic::{Class, Effect, Intrinsics, Parameter, Remat, Returns, Variation};
pub use intrinsic_table::Intrinsic;
pub use module::Module;
pub(crate) use print::display_helper;
#[cfg(feature = "spirv")]
pub(crate) use rebuild::graph_with_capacity;
pub(crate) use rebuild::{
    bitcast_of, create_instruction, reserve_instructions, take_instructions, with_headroom,
};
pub use region::MemoryRegion;
#[cfg(feature = "store")]
pub(crate) use shader::hash_function;
pub use shader::{Convention, Shader, Stage};
pub(crate) use shortcut::Shortcut;
pub use size::Limits;
pub(crate) use size::{SHADER_SIZE, size, size_or_bound, trim};
pub(crate) use subgroup::MAX_SUBGROUP_SIZE;
pub use subgroup::SubgroupOp;
pub(crate) use text::SourceFile;
#[cfg(feature = "cli")]
pub(crate) use text::{Definition, Line};
pub(crate) use traversal::{
    arguments, calls_to, destinations, for_each_use, has_vectors, instructions, reachable_blocks,
    remove_unreachable, resolve, value_types,
};
pub(crate) use untrusted::contain;
#[cfg(any(test, feature = "cli"))]
pub(crate) use verify::verify_body;
pub(crate) use verify::{verify, verify_foreign, verify_translated};
pub use workgroup::Workgroup;
