//! What the compiler and the runtime agree on.

mod binding_use;
mod descriptors;
mod dispatch;
mod globals_layout;
mod image_type;
pub(crate) mod layout;
mod pipeline_layout;
mod record;
mod tile;
mod workgroup;

#[cfg(feature = "sim")]
pub(crate) use binding_use::ANY_SHADER;
pub use binding_use::{BindingUse, ResourceKind};
pub use descriptors::{Descriptor, Descriptors, SetMemory};
pub use dispatch::{
    Allocation, Dispatch, IndirectSize, Launch, MemoryRequirements, Placement, ShaderTable,
    StackArray, Topology,
};
pub(crate) use dispatch::{Interface, Stacks};
pub(crate) use globals_layout::GlobalsLayout;
pub use globals_layout::{BindingLayout, BindingStorage};
pub use image_type::{ChannelType, DeclaredFormat, ImageDimension, ImageType};
#[cfg(feature = "runtime")]
pub(crate) use pipeline_layout::MAX_SET_BYTES;
pub use pipeline_layout::{DescriptorCount, DescriptorKind, PipelineLayout, SetBinding, SetLayout};
pub(crate) use record::{CodeOffset, ThreadStart, identifier};
pub use workgroup::WorkgroupLayout;

/// Overwrites the bytes at `offset`.
fn put(memory: &mut [u8], offset: u32, bytes: &[u8]) {
    memory[offset as usize..][..bytes.len()].copy_from_slice(bytes);
}
