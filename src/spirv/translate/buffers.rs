//! Notes which buffers the entry point writes, and which of its loads are from memory that it takes
//! to be constant. The compiler compares the notes of a pipeline's shaders.

use spirv::Dim;

use super::Translator;
use super::pointers::{Binding, Place, Pointer};
use super::types::{Attributes, Image, Kind, Leaf};
use crate::ir::{BindingKey, BufferUse};
use crate::spirv::emit::Scalar;

#[derive(Default)]
pub(super) struct Buffers {
    summary: BufferUse,
    /// Most of these stay deferred, and so never become instructions.
    loads: Vec<(Scalar, BindingKey)>,
}

impl Translator<'_> {
    pub(super) fn note_buffer_load(&mut self, pointer: Pointer, leaf: Leaf, loaded: Scalar) {
        let Attributes { is_readonly, is_aliased, .. } = pointer.shape.attributes;
        if let Place::Descriptor(Binding { set, binding, .. }) = pointer.place
            && is_readonly
            && !(is_aliased || leaf.is_coherent)
        {
            self.buffers.loads.push((loaded, (set, binding)));
        }
    }

    pub(super) fn note_buffer_write(&mut self, pointer: Pointer) {
        let summary = &mut self.buffers.summary;
        match pointer.place {
            Place::Descriptor(Binding { set, binding, .. })
                if !pointer.shape.attributes.is_aliased =>
            {
                summary.written.insert((set, binding));
            }
            Place::Descriptor(_) | Place::Address(_) => summary.writes_anywhere = true,
            _ => {}
        }
    }

    /// A storage texel buffer is an image, but it lies in a buffer's memory.
    pub(super) fn note_handle(&mut self, pointer: Pointer) {
        if let Kind::Image(Image { dim: Dim::DimBuffer, is_storage: true, .. }) =
            self.types.innermost(pointer.shape.ty)
            && !pointer.shape.attributes.is_readonly
        {
            self.note_buffer_write(pointer);
        }
    }

    pub(super) fn finish_buffers(self) -> BufferUse {
        let Buffers { summary, loads } = self.buffers;
        let emitted = |(loaded, binding)| Some((self.emit.instruction_of(loaded)?, binding));
        BufferUse { readonly_loads: loads.into_iter().filter_map(emitted).collect(), ..summary }
    }
}
