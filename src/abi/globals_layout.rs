//! The part of the dispatch globals whose layout depends on the pipeline.

use std::collections::BTreeMap;

use super::layout::{descriptor, globals};
use crate::{DescriptorCount, DescriptorKind, PipelineLayout};

/// Where shaders look for the descriptors of one binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct BindingLayout {
    /// The descriptor set.
    pub set: u32,
    /// The binding within the set.
    pub binding: u32,
    /// Its kind in the pipeline's layout. Without a layout, it is the likeliest kind that all its
    /// [uses](crate::CompiledPipeline::binding_uses) accept, or `None` if they disagree.
    pub kind: Option<DescriptorKind>,
    /// In bytes from the start of the dispatch globals.
    pub offset: u32,
    /// What lies at that offset.
    pub storage: BindingStorage,
}

/// How a binding's descriptors are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BindingStorage {
    /// The descriptors themselves.
    Inline {
        /// How many there is room for.
        count: u32,
    },
    /// The offset and last index of a table, which lies at the end of the globals.
    Table,
    /// The address of a set in the caller's memory, and the last index of its bindless heap. All
    /// the set's bindings share these.
    InSet {
        /// From the set's address to the binding's first descriptor, in bytes.
        start: u32,
        /// How many descriptors follow.
        count: DescriptorCount,
    },
}

impl BindingStorage {
    /// A longer array goes into a table, which costs a dependent load. Eight descriptors take 128
    /// bytes, so a binding does not push its neighbours far apart.
    pub(crate) const MAX_INLINE: u32 = 8;

    fn bytes(self) -> u32 {
        match self {
            Self::Inline { count } => count * descriptor::BYTES,
            Self::Table | Self::InSet { .. } => descriptor::BYTES,
        }
    }
}

/// After the fixed fields come the runtime values, the bindings, the KSPs of continuations, the
/// read-only data, and last the descriptor tables, whose sizes only the launch knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct GlobalsLayout {
    /// The caller's layout, if there is one. All other fields then follow from it alone.
    pub fixed: Option<PipelineLayout>,
    /// The room for runtime values.
    pub runtime_value_bytes: u32,
    /// How much of that room a launch must fill.
    pub required_value_bytes: u32,
    /// Sorted by set and binding.
    pub bindings: Vec<BindingLayout>,
    /// The offset of the first continuation's KSP.
    pub continuations: u32,
}

impl GlobalsLayout {
    fn without_bindings(runtime_value_bytes: u32, required_value_bytes: u32) -> Self {
        let continuations =
            globals::RUNTIME_VALUES + runtime_value_bytes.next_multiple_of(descriptor::BYTES);
        let (fixed, bindings) = (None, Vec::new());
        Self { fixed, runtime_value_bytes, required_value_bytes, bindings, continuations }
    }

    /// Packs just what shaders use.
    pub(crate) fn packed(
        runtime_value_bytes: u32,
        required_value_bytes: u32,
        bindings: BTreeMap<(u32, u32), (BindingStorage, Option<DescriptorKind>)>,
    ) -> Self {
        let mut this = Self::without_bindings(runtime_value_bytes, required_value_bytes);
        for ((set, binding), (storage, kind)) in bindings {
            let offset = this.reserve(storage.bytes());
            this.bindings.push(BindingLayout { set, binding, kind, offset, storage });
        }
        this
    }

    /// Places all of a layout that has passed its check.
    pub(crate) fn of(layout: &PipelineLayout) -> Self {
        let bytes = layout.runtime_value_bytes.next_multiple_of(4);
        let mut this = Self { fixed: Some(layout.clone()), ..Self::without_bindings(bytes, bytes) };
        for (&set, members) in &layout.sets {
            let pointer = (!members.is_pushed).then(|| this.reserve(descriptor::BYTES));
            for (binding, member, start) in members.offsets() {
                let storage = match member.count {
                    count if !members.is_pushed => {
                        BindingStorage::InSet { start: start as u32, count }
                    }
                    DescriptorCount::Fixed(count @ ..=BindingStorage::MAX_INLINE) => {
                        BindingStorage::Inline { count }
                    }
                    _ => BindingStorage::Table,
                };
                let offset = pointer.unwrap_or_else(|| this.reserve(storage.bytes()));
                let kind = Some(member.kind);
                this.bindings.push(BindingLayout { set, binding, kind, offset, storage });
            }
        }
        this
    }

    fn reserve(&mut self, bytes: u32) -> u32 {
        self.continuations += bytes;
        self.continuations - bytes
    }

    pub(crate) fn binding(&self, set: u32, binding: u32) -> Option<&BindingLayout> {
        let key = |layout: &BindingLayout| (layout.set, layout.binding);
        Some(&self.bindings[self.bindings.binary_search_by_key(&(set, binding), key).ok()?])
    }
}
