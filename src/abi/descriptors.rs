//! The part of the dispatch globals whose layout depends on the pipeline.

use std::collections::BTreeMap;

use super::layout::{descriptor, globals};
use super::put;
use crate::{Error, ErrorKind, Result};

/// A resource that shaders reach by set, binding and index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Descriptor {
    /// A uniform or storage buffer.
    Buffer {
        /// The address of its first byte.
        address: u64,
        /// The size in bytes.
        size: u32,
    },
    /// A top-level acceleration structure.
    AccelerationStructure {
        /// The address of its root node, or 0 for a structure that every ray misses.
        root: u64,
    },
    /// An image, a sampler, or both. A shader ignores the handle that it has no use for.
    Image {
        /// The offset of the surface state in the bindless surface heap.
        image: u32,
        /// The offset of the sampler state in the bindless sampler heap.
        sampler: u32,
    },
}

impl Descriptor {
    fn bytes(self) -> [u8; descriptor::BYTES as usize] {
        let mut bytes = [0; _];
        match self {
            Self::Buffer { address, size } => {
                put(&mut bytes, descriptor::ADDRESS, &address.to_le_bytes());
                put(&mut bytes, descriptor::SIZE, &size.to_le_bytes());
            }
            Self::AccelerationStructure { root } => {
                put(&mut bytes, descriptor::ADDRESS, &root.to_le_bytes());
            }
            Self::Image { image, sampler } => {
                put(&mut bytes, descriptor::IMAGE, &image.to_le_bytes());
                put(&mut bytes, descriptor::SAMPLER, &sampler.to_le_bytes());
            }
        }
        bytes
    }
}

/// The descriptors of a launch: for each `(set, binding)`, an array.
pub type Descriptors = BTreeMap<(u32, u32), Vec<Descriptor>>;

/// Where shaders look for the descriptors of one binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct BindingLayout {
    /// The descriptor set.
    pub set: u32,
    /// The binding within the set.
    pub binding: u32,
    /// In bytes from the start of the dispatch globals.
    pub offset: u32,
    /// What lies at that offset.
    pub storage: BindingStorage,
}

/// How a binding's descriptors are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BindingStorage {
    /// The descriptors themselves, since shaders index them only by small constants.
    Inline {
        /// How many there is room for.
        count: u32,
    },
    /// The offset and last index of a table, which lies at the end of the globals.
    Table,
}

impl BindingStorage {
    fn bytes(self) -> u32 {
        match self {
            Self::Inline { count } => count * descriptor::BYTES,
            Self::Table => descriptor::BYTES,
        }
    }
}

/// After the fixed fields come the runtime values, the bindings, the KSPs of continuations, the
/// read-only data, and last the descriptor tables, whose sizes only the launch knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct GlobalsLayout {
    pub runtime_value_bytes: u32,
    /// Sorted by set and binding.
    pub bindings: Vec<BindingLayout>,
    /// The offset of the first continuation's KSP.
    pub continuations: u32,
}

impl GlobalsLayout {
    pub(crate) fn new(
        runtime_value_bytes: u32,
        storage: BTreeMap<(u32, u32), BindingStorage>,
    ) -> Self {
        let mut end =
            globals::RUNTIME_VALUES + runtime_value_bytes.next_multiple_of(descriptor::BYTES);
        let place = |((set, binding), storage): (_, BindingStorage)| {
            let offset = end;
            end += storage.bytes();
            BindingLayout { set, binding, offset, storage }
        };
        let bindings = storage.into_iter().map(place).collect();
        Self { runtime_value_bytes, bindings, continuations: end }
    }

    pub(crate) fn binding(&self, set: u32, binding: u32) -> Option<&BindingLayout> {
        let key = |layout: &BindingLayout| (layout.set, layout.binding);
        Some(&self.bindings[self.bindings.binary_search_by_key(&(set, binding), key).ok()?])
    }

    /// Fills in the bindings, and appends their tables. Elements that are not given are zero.
    pub(super) fn write_descriptors(
        &self,
        descriptors: &Descriptors,
        globals: &mut Vec<u8>,
    ) -> Result<()> {
        for &BindingLayout { set, binding, offset, storage } in &self.bindings {
            let given = descriptors.get(&(set, binding)).ok_or_else(|| {
                let message =
                    format!("shaders use set {set}, binding {binding}, which is not bound");
                Error::new(ErrorKind::Invalid, message)
                    .with_help("`Launch::descriptors` needs each of `CompiledPipeline::bindings`")
            })?;
            match storage {
                BindingStorage::Inline { count } => {
                    for (index, element) in (0..count).zip(given) {
                        put(globals, offset + index * descriptor::BYTES, &element.bytes());
                    }
                }
                BindingStorage::Table => {
                    let start = globals.len().next_multiple_of(descriptor::BYTES as usize);
                    globals.resize(start, 0);
                    globals.extend(given.iter().flat_map(|element| element.bytes()));
                    if given.is_empty() {
                        globals.extend([0; descriptor::BYTES as usize]);
                    }
                    let last = given.len().saturating_sub(1) as u32;
                    put(globals, offset + descriptor::TABLE_OFFSET, &(start as u32).to_le_bytes());
                    put(globals, offset + descriptor::TABLE_LAST, &last.to_le_bytes());
                }
            }
        }
        Ok(())
    }
}
