//! Notes which buffers the entry point writes, and which of its loads are from memory that it takes
//! to be constant. The compiler compares the notes of a pipeline's shaders.

use spirv::Dim;

use super::pointers::{Binding, Pointer, Storage};
use super::types::{Attributes, Image, Kind, Leaf, Types};
use crate::ir::{BindingKey, BufferUse};
use crate::spirv::emit::{Emitter, Scalar};
use crate::{ImageType, ResourceKind};

#[derive(Default)]
pub(super) struct Buffers {
    summary: BufferUse,
    /// Most of these loads stay deferred, and so never become instructions.
    loads: Vec<(Scalar, BindingKey)>,
}

impl Buffers {
    pub(super) fn note_variable(&mut self, pointer: Pointer, types: &Types) {
        let Storage::Descriptor(Binding { set, binding, .. }) = pointer.storage else { return };
        let declared = match types.innermost(pointer.shape.ty) {
            Kind::Image(image) | Kind::SampledImage(image) => {
                let kind = if image.is_storage {
                    ResourceKind::StorageImage
                } else {
                    ResourceKind::SampledImage
                };
                (kind, Some(image.declared))
            }
            Kind::Sampler => (ResourceKind::Sampler, None),
            Kind::AccelerationStructure => (ResourceKind::AccelerationStructure, None),
            Kind::Buffer => (ResourceKind::Buffer, None),
            _ if pointer.shape.attributes.is_uniform => (ResourceKind::UniformBuffer, None),
            _ => (ResourceKind::StorageBuffer, None),
        };
        self.declare((set, binding), declared);
    }

    pub(super) fn declare(&mut self, key: BindingKey, declared: (ResourceKind, Option<ImageType>)) {
        let all = self.summary.declared.entry(key).or_default();
        if !all.contains(&declared) {
            all.push(declared);
        }
    }

    pub(super) fn note_load(&mut self, pointer: Pointer, leaf: Leaf, loaded: Scalar) {
        let Attributes { is_readonly, is_aliased, .. } = pointer.shape.attributes;
        if let Storage::Descriptor(Binding { set, binding, .. }) = pointer.storage
            && is_readonly
            && !(is_aliased || leaf.is_coherent)
        {
            self.loads.push((loaded, (set, binding)));
        }
    }

    pub(super) fn note_write(&mut self, pointer: Pointer) {
        let summary = &mut self.summary;
        match pointer.storage {
            Storage::Descriptor(Binding { set, binding, .. })
                if !pointer.shape.attributes.is_aliased =>
            {
                summary.written.insert((set, binding));
            }
            Storage::Descriptor(_) | Storage::Address(_) => summary.writes_anywhere = true,
            _ => {}
        }
    }

    /// A storage texel buffer is an image, but it lies in a buffer's memory.
    pub(super) fn note_handle(&mut self, pointer: Pointer, types: &Types) {
        if let Kind::Image(Image { dim: Dim::DimBuffer, is_storage: true, .. }) =
            types.innermost(pointer.shape.ty)
            && !pointer.shape.attributes.is_readonly
        {
            self.note_write(pointer);
        }
    }

    pub(super) fn finish(self, emit: &Emitter) -> BufferUse {
        let Buffers { summary, loads } = self;
        let emitted = |(loaded, binding)| Some((emit.instruction_of(loaded)?, binding));
        BufferUse { readonly_loads: loads.into_iter().filter_map(emitted).collect(), ..summary }
    }
}
