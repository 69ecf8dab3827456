//! Lowers the high-level intrinsics that need no other shader, and so suit any stage.
//!
//! Each lowering takes one function at a time. A lone shader goes through them in this order:
//!
//! 1. [`ConstantPool::gather`] moves its constants to the read-only data, and lowers its prints.
//! 2. [`query::lower`] turns its ray queries into synchronous traces.
//! 3. [`GlobalsNeeds::scan`] finds its descriptors, runtime values and launch built-ins.
//! 4. [`GlobalReads::lower`] turns those into loads, once the dispatch globals have a layout.
//!
//! Shaders that share their dispatch globals share one [`ConstantPool`] and one [`GlobalsNeeds`].
//! Nothing here depends on `raytrace`, which uses the other modules for its own lowerings.

mod binding_uses;
pub(crate) mod builtins;
mod constant_data;
mod descriptors;
pub(crate) mod emit;
mod globals;
pub(crate) mod image_atomics;
pub(crate) mod info;
mod launch;
mod printf;
pub(crate) mod query;
pub(crate) mod ray;
pub(crate) mod structures;
mod workgroup;

pub(crate) use binding_uses::BindingUses;
pub(crate) use constant_data::{ConstantPool, MAX_CONSTANT_BYTES};
pub(crate) use globals::{GlobalReads, GlobalsNeeds, reads_globals};
pub(crate) use launch::LaunchIdLocation;
