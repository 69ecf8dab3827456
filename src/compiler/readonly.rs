//! Finds the storage buffers that are constant, and marks the loads from them `readonly`.
//!
//! SPIR-V's `NonWritable` only says that a shader does not write through one variable. CLIF's
//! `readonly` says that nothing writes the memory, so a load may be merged with another across a
//! store, or be repeated after a trace in place of saving its value.

use std::collections::BTreeSet;

use crate::ir::{BindingKey, BufferUse, Class, Intrinsics};
use crate::{Intrinsic, Link, Pipeline, Shader, ShaderId, Stage};

/// What the shaders of a pipeline can write.
#[derive(Default)]
pub(super) struct Writes {
    bindings: BTreeSet<BindingKey>,
    anywhere: bool,
    /// Whether a shader that runs in the middle of another writes any buffer.
    in_callees: bool,
}

impl Writes {
    pub(super) fn of(pipeline: &Pipeline, shaders: &[ShaderId], link: Link) -> Self {
        // The callees of a library may be anywhere.
        let mut writes = Self { in_callees: link == Link::Separate, ..Self::default() };
        for &id in shaders {
            let Some(buffers) = pipeline.translated_buffers(id) else {
                // Nothing says where the stores of any other shader go.
                return Self { anywhere: true, ..writes };
            };
            writes.bindings.extend(&buffers.written);
            writes.anywhere |= buffers.writes_anywhere;
            writes.in_callees |=
                !pipeline.shader(id).stage.runs_in_walker() && !buffers.written.is_empty();
        }
        writes
    }

    pub(super) fn mark_readonly(&self, shader: &mut Shader, buffers: &BufferUse) {
        // Within a shader, two bindings that are not `Aliased` do not overlap. No such promise holds
        // between shaders, so a callee may write any buffer under another binding.
        if self.anywhere || self.in_callees && interleaves_with_others(shader) {
            return;
        }
        let dfg = &mut shader.function.dfg;
        for (load, _) in buffers.readonly_loads.iter().filter(|it| !self.bindings.contains(&it.1)) {
            let Some(flags) = dfg.insts[*load].memflags_data(dfg) else { continue };
            let readonly = dfg.mem_flags.insert_unchecked(flags.with_readonly());
            if let Some(flags) = dfg.insts[*load].memflags_mut() {
                *flags = readonly;
            }
        }
    }
}

/// Whether another shader can run between two of its loads. An any-hit shader counts, since it is
/// inlined into an intersection shader, where its loads for two reports could be merged.
fn interleaves_with_others(shader: &Shader) -> bool {
    let is_call = |called: Intrinsic| matches!(called.class(), Class::ShaderCall | Class::Report);
    shader.stage == Stage::AnyHit || Intrinsics::of(&shader.function.dfg).declared().any(is_call)
}
