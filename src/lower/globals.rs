//! Lays out the dispatch globals for a set of functions, and lowers their reads of the launch and
//! of descriptors.

use cranelift_codegen::ir::{Function, Inst};

use super::descriptors::{self, Bindings};
use super::emit::{Emitter, constant_argument};
use super::launch::{self, LaunchIdLocation};
use super::workgroup;
use crate::abi::GlobalsLayout;
use crate::ir::{Class, Intrinsics, instructions};
use crate::{Intrinsic, Shader};

/// Whether [`GlobalReads::lower`] lowers this intrinsic.
pub(crate) fn reads_globals(intrinsic: Intrinsic) -> bool {
    matches!(intrinsic.class(), Class::Launch | Class::Descriptor)
}

/// What the functions so far need room for in the dispatch globals.
pub(crate) struct GlobalsNeeds {
    runtime_value_bytes: u32,
    bindings: Bindings,
}

/// One function's calls that read the launch or a descriptor.
pub(crate) struct GlobalReads(Vec<(Inst, Intrinsic)>);

impl GlobalsNeeds {
    pub(crate) fn new(min_runtime_value_bytes: u32) -> Self {
        Self { runtime_value_bytes: min_runtime_value_bytes, bindings: Bindings::new() }
    }

    /// Adds the runtime values and the bindings that a function reads.
    pub(crate) fn scan(&mut self, function: &Function) -> GlobalReads {
        let dfg = &function.dfg;
        let intrinsics = Intrinsics::of(dfg);
        let mut calls = Vec::new();
        for inst in instructions(function) {
            let Some(intrinsic) = intrinsics.called_by(dfg, inst) else { continue };
            if let Intrinsic::RuntimeValue | Intrinsic::RuntimeElement = intrinsic {
                let [first, count] = [0, 1].map(|it| constant_argument(function, inst, it));
                let value_bytes = dfg.value_type(dfg.first_result(inst)).bytes();
                let end = 4 * first + value_bytes.max(4 * count);
                self.runtime_value_bytes = self.runtime_value_bytes.max(end);
            } else if intrinsic.class() == Class::Descriptor {
                descriptors::add_binding(&mut self.bindings, function, inst);
            }
            calls.extend(reads_globals(intrinsic).then_some((inst, intrinsic)));
        }
        GlobalReads(calls)
    }

    pub(crate) fn into_layout(self) -> GlobalsLayout {
        GlobalsLayout::new(self.runtime_value_bytes, self.bindings)
    }
}

impl GlobalReads {
    /// Replaces the calls in the function that was scanned.
    pub(crate) fn lower(
        self,
        Shader { function, workgroup, .. }: &mut Shader,
        layout: &GlobalsLayout,
        launch_id: LaunchIdLocation,
    ) {
        for (call, intrinsic) in self.0 {
            let axis = constant_argument(function, call, 0);
            let e = &mut Emitter::before(function, call);
            let value = match intrinsic {
                Intrinsic::LaunchId => launch::read_id(e, axis, launch_id),
                Intrinsic::LaunchSize | Intrinsic::WorkgroupCount => launch::read_size(e, axis),
                Intrinsic::LocalId => workgroup::local_id(e, *workgroup, axis),
                Intrinsic::GlobalId => workgroup::global_id(e, *workgroup, axis),
                Intrinsic::WorkgroupSize => e.int(workgroup.size[axis as usize]),
                _ => descriptors::read_descriptor(e, call, intrinsic, layout),
            };
            e.replace(call, &[value]);
        }
    }
}
