//! Descriptors, and how a launch's resources are checked and written into its globals.

use std::collections::BTreeMap;

use super::layout::descriptor;
use super::pipeline_layout::MAX_SET_BYTES;
use super::{GlobalsLayout, put};
use crate::{
    BindingLayout, BindingStorage, BindingUse, DescriptorCount, DescriptorKind, Error, ErrorKind,
    Launch, Result,
};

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
    /// A storage image of 64-bit texels in linear memory. Xe-HPG's atomics need more than its
    /// handle, since they go by a texel's address.
    WideImage {
        /// The offset of the surface state in the bindless surface heap.
        image: u32,
        /// The address of the first texel.
        address: u64,
        /// The texels from one row to the next, or in a 1D array from one layer to the next.
        row_texels: u16,
        /// The rows from one layer or slice to the next.
        layer_rows: u16,
    },
}

impl Descriptor {
    /// The size of a descriptor, and the alignment of a set in memory.
    pub const BYTES: usize = descriptor::BYTES as usize;

    /// The descriptor as it lies in a set in memory.
    pub fn bytes(self) -> [u8; Self::BYTES] {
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
            Self::WideImage { image, address, row_texels, layer_rows } => {
                let pitches = [row_texels, layer_rows].map(u16::to_le_bytes);
                put(&mut bytes, descriptor::IMAGE, &image.to_le_bytes());
                put(&mut bytes, descriptor::PITCHES, pitches.as_flattened());
                put(&mut bytes, descriptor::TEXELS, &address.to_le_bytes());
            }
        }
        bytes
    }

    /// What it is in words, and the kinds that it can stand for.
    fn kinds(self) -> (&'static str, &'static [DescriptorKind]) {
        use DescriptorKind::*;
        match self {
            Self::Buffer { .. } => ("a buffer", &[UniformBuffer, StorageBuffer]),
            Self::AccelerationStructure { .. } => {
                ("an acceleration structure", &[AccelerationStructure])
            }
            Self::WideImage { .. } => {
                ("an image", &[StorageImage, SampledImage, UniformTexelBuffer, StorageTexelBuffer])
            }
            Self::Image { .. } => (
                "an image or a sampler",
                &[
                    StorageImage,
                    CombinedImageSampler,
                    SampledImage,
                    Sampler,
                    UniformTexelBuffer,
                    StorageTexelBuffer,
                ],
            ),
        }
    }
}

/// The descriptors of a launch: for each `(set, binding)`, an array.
pub type Descriptors = BTreeMap<(u32, u32), Vec<Descriptor>>;

/// A descriptor set in the caller's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SetMemory {
    /// The address of its first descriptor; a multiple of 16.
    pub address: u64,
    /// Its [size](crate::SetLayout::bytes), which tells how long its bindless heap is.
    pub bytes: u64,
}

impl GlobalsLayout {
    /// Refuses a launch that does not bring what shaders use, as far as its descriptors show.
    pub(crate) fn check_resources(&self, uses: &[BindingUse], launch: &Launch) -> Result<()> {
        for uses in BindingUse::by_binding(uses) {
            let key @ (set, binding) = (uses[0].set, uses[0].binding);
            let storage = self.binding(set, binding).map(|it| it.storage);
            if let Some(BindingStorage::InSet { .. }) = storage {
                if !launch.sets.contains_key(&set) {
                    return BindingUse::check_kind(uses, &[], "is in a set that is not bound");
                }
                continue;
            }
            let Some(given) = launch.descriptors.get(&key) else {
                return BindingUse::check_kind(uses, &[], "is not bound");
            };
            if self.binding(set, binding).is_some_and(|it| it.kind == Some(DescriptorKind::Mutable))
            {
                continue;
            }
            for run in given.chunk_by(|a, b| std::mem::discriminant(a) == std::mem::discriminant(b))
            {
                let (what, kinds) = run[0].kinds();
                BindingUse::check_kind(uses, kinds, format_args!("is bound to {what}"))?;
            }
        }
        self.check_against_layout(launch)?;
        // Shaders read whole dwords, even for a narrower value.
        let (given, required) = (launch.runtime_values.len(), self.required_value_bytes as usize);
        if given.next_multiple_of(4) < required {
            let who = if self.fixed.is_some() { "the layout has" } else { "shaders read" };
            let message =
                format!("{who} {required} bytes of push constants, but the launch gives {given}");
            return Err(Error::new(ErrorKind::Invalid, message).about_runtime_values());
        }
        Ok(())
    }

    fn check_against_layout(&self, launch: &Launch) -> Result<()> {
        let Some(layout) = &self.fixed else { return Ok(()) };
        for (&(set, binding), given) in &launch.descriptors {
            let Some(members) = layout.sets.get(&set) else { continue };
            let Some(member) = members.bindings.get(&binding) else { continue };
            let stranger = given.iter().map(|it| it.kinds()).find(|it| !member.kind.holds(it.1));
            let problem = match (member.count, stranger) {
                _ if !members.is_pushed => {
                    "is in a set in memory, but the launch pushes it".to_owned()
                }
                (_, Some((what, _))) => {
                    format!("is bound to {what}, but is `{}` in the layout", member.kind)
                }
                (DescriptorCount::Fixed(count), _) if given.len() > count as usize => {
                    format!("is given {} descriptors, but has {count} in the layout", given.len())
                }
                _ => continue,
            };
            let message = format!("set {set}, binding {binding} {problem}");
            return Err(Error::new(ErrorKind::Invalid, message).about_binding(
                set,
                binding,
                Some(member.kind),
            ));
        }
        for (set, &SetMemory { address, bytes }) in &launch.sets {
            let Some(members) = layout.sets.get(set) else { continue };
            let problem = if members.is_pushed {
                "is pushed in the layout, but the launch gives it in memory".to_owned()
            } else if !address.is_multiple_of(descriptor::BYTES.into()) {
                format!("must be aligned to {} bytes, which {address:#x} is not", descriptor::BYTES)
            } else if !(members.bytes(0)..=MAX_SET_BYTES).contains(&bytes) {
                format!("has {bytes} bytes, but needs from {} to {MAX_SET_BYTES}", members.bytes(0))
            } else {
                continue;
            };
            return Err(Error::new(ErrorKind::Invalid, format!("set {set} {problem}")));
        }
        Ok(())
    }

    /// Fills in the bindings, and appends their tables. Elements that are not given are zero.
    pub(super) fn write_descriptors(&self, launch: &Launch, globals: &mut Vec<u8>) {
        for &BindingLayout { set, binding, offset, storage, .. } in &self.bindings {
            let given = launch.descriptors.get(&(set, binding)).map_or(&[][..], Vec::as_slice);
            match storage {
                BindingStorage::Inline { count } => {
                    for (index, element) in (0..count).zip(given) {
                        put(globals, offset + index * descriptor::BYTES, &element.bytes());
                    }
                }
                BindingStorage::Table => {
                    let start = globals.len().next_multiple_of(Descriptor::BYTES);
                    globals.resize(start, 0);
                    globals.extend(given.iter().flat_map(|element| element.bytes()));
                    if given.is_empty() {
                        globals.extend([0; Descriptor::BYTES]);
                    }
                    let last = given.len().saturating_sub(1) as u32;
                    put(globals, offset + descriptor::TABLE_OFFSET, &(start as u32).to_le_bytes());
                    put(globals, offset + descriptor::TABLE_LAST, &last.to_le_bytes());
                }
                BindingStorage::InSet { start, count } => {
                    let Some(memory) = launch.sets.get(&set) else { continue };
                    put(globals, offset + descriptor::SET_ADDRESS, &memory.address.to_le_bytes());
                    if count == DescriptorCount::Variable {
                        let length =
                            memory.bytes.saturating_sub(start.into()) as u32 / descriptor::BYTES;
                        put(
                            globals,
                            offset + descriptor::HEAP_LAST,
                            &length.saturating_sub(1).to_le_bytes(),
                        );
                    }
                }
            }
        }
    }
}
