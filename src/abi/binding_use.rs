//! What shaders expect to find at each binding, so that a runtime can check its descriptors.

use cranelift_codegen::ir::SourceLoc;

use crate::ShaderId;

/// What a shader takes a [`Descriptor`](crate::Descriptor) for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ResourceKind {
    /// It reads the address, which both a buffer and an acceleration structure have.
    Address,
    /// It reads the size, which only a buffer has.
    Buffer,
    /// It passes the address straight to a trace or a ray query.
    AccelerationStructure,
    /// It reads the image handle.
    Image,
    /// It reads the sampler handle.
    Sampler,
}

/// One way in which shaders use a binding, and the first place that does so.
///
/// Equality ignores the location, so that moving a shader's text does not change what it compiles to.
#[derive(Clone, Copy, Debug, Eq)]
#[non_exhaustive]
pub struct BindingUse {
    /// The descriptor set.
    pub set: u32,
    /// The binding within the set.
    pub binding: u32,
    /// What its descriptors must provide.
    pub kind: ResourceKind,
    /// The first shader that uses it in this way.
    pub shader: ShaderId,
    /// Where that shader reads the descriptor, in the terms of
    /// [`Error::location`](crate::Error::location).
    pub location: SourceLoc,
}

impl PartialEq for BindingUse {
    fn eq(&self, other: &Self) -> bool {
        let key = |it: &Self| (it.set, it.binding, it.kind, it.shader);
        key(self) == key(other)
    }
}
