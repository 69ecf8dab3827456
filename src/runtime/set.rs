//! Descriptor sets in a device's memory.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::error::{Result, invalid};
use super::resource::ResourceType;
use super::{Buffer, Resource, Runtime};
use crate::abi::MAX_SET_BYTES;
use crate::device::Device;
use crate::{BindingUse, Descriptor, DescriptorCount, DescriptorKind, SetLayout, SetMemory};

/// A set that stays in the device's memory between launches, and keeps its resources alive.
///
/// It suits every pipeline that has its [`SetLayout`]. A launch costs the same however many
/// descriptors it holds.
#[derive(Debug)]
pub struct DescriptorSet {
    layout: SetLayout,
    memory: Buffer,
    bindings: BTreeMap<u32, Contents>,
}

#[derive(Debug)]
struct Contents {
    kind: DescriptorKind,
    offset: u64,
    capacity: u32,
    /// The elements that have been written.
    resources: FxHashMap<u32, Resource>,
    /// How many of them have each type, so that a launch need not look at each.
    types: FxHashMap<ResourceType, u32>,
}

impl DescriptorSet {
    /// Its bindings.
    pub fn layout(&self) -> &SetLayout {
        &self.layout
    }

    /// Where it is.
    pub fn memory(&self) -> SetMemory {
        SetMemory { address: self.memory.address(), bytes: self.memory.size() }
    }

    pub(super) fn buffer(&self) -> &Buffer {
        &self.memory
    }

    /// Refuses contents that do not serve the uses of one of its bindings.
    pub(super) fn check_uses(&self, uses: &[BindingUse], checks_images: bool) -> Result<()> {
        let binding = uses[0].binding;
        let typed = self.bindings.get(&binding).filter(|it| it.kind != DescriptorKind::Mutable);
        let Some(Contents { types, .. }) = typed else { return Ok(()) };
        // An array may be empty for as long as no shader indexes it.
        let is_array = self.layout.bindings[&binding].count != DescriptorCount::Fixed(1);
        if types.is_empty() && !is_array {
            BindingUse::check_kind(uses, &[], "has not been written")?;
        }
        types.keys().try_for_each(|ty| ty.check_uses(uses, is_array, checks_images))
    }
}

impl Contents {
    fn insert(&mut self, index: u32, resource: Resource) {
        *self.types.entry(resource.ty()).or_default() += 1;
        let Some(old) = self.resources.insert(index, resource).map(|old| old.ty()) else { return };
        match self.types.get_mut(&old) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = self.types.remove(&old),
        }
    }
}

impl<D: Device> Runtime<D> {
    /// A set whose buffers and structures are [null](Resource::Null), and whose images and samplers
    /// must be written before use. A bindless heap at its end gets room for `variable_count`.
    pub fn create_set(&mut self, layout: &SetLayout, variable_count: u32) -> Result<DescriptorSet> {
        layout.check(&"the set")?;
        if layout.is_pushed {
            return Err(invalid("a pushed set has no memory: bind its resources in each launch"));
        }
        let bytes = layout.bytes(variable_count);
        if bytes > MAX_SET_BYTES {
            return Err(invalid(format!(
                "the set has {bytes} bytes, but can have at most {MAX_SET_BYTES}"
            )));
        }
        let bindings = layout.offsets().map(|(number, binding, offset)| {
            let (kind, capacity) = (binding.kind, binding.capacity(variable_count));
            let (resources, types) = Default::default();
            (number, Contents { kind, offset, capacity, resources, types })
        });
        let memory = self.create_buffer(bytes)?;
        Ok(DescriptorSet { layout: layout.clone(), memory, bindings: bindings.collect() })
    }

    /// Puts resources in a binding's elements from `first` on, and lets go of what was there. After
    /// a refusal the set is as it was.
    pub fn write_set<R: Into<Resource>>(
        &mut self,
        set: &mut DescriptorSet,
        binding: u32,
        first: u32,
        resources: impl IntoIterator<Item = R>,
    ) -> Result<()> {
        let contents = set.bindings.get_mut(&binding);
        let contents =
            contents.ok_or_else(|| invalid(format!("the set has no binding {binding}")))?;
        let Contents { kind, offset, capacity, .. } = *contents;
        let (mut given, mut bytes) = (Vec::new(), Vec::new());
        for (index, resource) in (u64::from(first)..).zip(resources.into_iter().map(R::into)) {
            if index >= capacity.into() {
                return Err(invalid(format!(
                    "binding {binding} has {capacity} descriptors, and so no element {index}"
                )));
            }
            resource.ty().check_kind(kind, format_args!("element {index} of binding {binding}"))?;
            bytes.extend(self.describe(&resource, Some(kind))?.bytes());
            given.push((index as u32, resource));
        }
        let first = u64::from(first.min(capacity));
        self.write(&set.memory, offset + first * Descriptor::BYTES as u64, &bytes)?;
        given.into_iter().for_each(|(index, resource)| contents.insert(index, resource));
        Ok(())
    }
}
