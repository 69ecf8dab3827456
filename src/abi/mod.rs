//! What the compiler and the runtime agree on.

mod binding_use;
mod descriptors;
mod dispatch;
pub(crate) mod layout;
mod record;
mod workgroup;

pub use binding_use::{BindingUse, ResourceKind};
pub(crate) use descriptors::GlobalsLayout;
pub use descriptors::{BindingLayout, BindingStorage, Descriptor, Descriptors};
pub use dispatch::{
    Allocation, Dispatch, Launch, MemoryRequirements, Placement, ShaderTable, StackArray, Topology,
};
pub(crate) use dispatch::{Interface, Stacks};
pub(crate) use record::{CodeOffset, identifier};
pub use workgroup::WorkgroupLayout;

/// Overwrites the bytes at `offset`.
fn put(memory: &mut [u8], offset: u32, bytes: &[u8]) {
    memory[offset as usize..][..bytes.len()].copy_from_slice(bytes);
}
