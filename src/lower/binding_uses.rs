//! Finds what kind of resource shaders expect at each binding.

use std::collections::BTreeMap;

use cranelift_codegen::ir::{Function, Inst};

use super::emit::constant_argument;
use super::info::ShaderInfo;
use crate::abi::GlobalsLayout;
use crate::ir::{Intrinsics, resolve};
use crate::{BindingUse, Intrinsic, ResourceKind, ShaderId};

/// The first use of each set, binding and kind.
#[derive(Default)]
pub(crate) struct BindingUses(BTreeMap<(u32, u32, ResourceKind), BindingUse>);

impl BindingUses {
    pub(crate) fn add(&mut self, shader: ShaderId, function: &Function, info: &ShaderInfo) {
        let (dfg, intrinsics) = (&function.dfg, Intrinsics::of(&function.dfg));
        let structure = |call: Inst, position: usize| {
            let read = dfg.value_def(resolve(dfg, dfg.inst_args(call)[position])).inst()?;
            (intrinsics.called_by(dfg, read) == Some(Intrinsic::DescriptorAddress))
                .then_some((read, ResourceKind::AccelerationStructure))
        };
        let reads = info.calls.iter().filter_map(|&(call, intrinsic)| match intrinsic {
            Intrinsic::DescriptorAddress => Some((call, ResourceKind::Address)),
            Intrinsic::DescriptorSize => Some((call, ResourceKind::Buffer)),
            Intrinsic::DescriptorImage => Some((call, ResourceKind::Image)),
            Intrinsic::DescriptorSampler => Some((call, ResourceKind::Sampler)),
            Intrinsic::TraceRay => structure(call, 0),
            Intrinsic::QueryInitialize => structure(call, 1),
            _ => None,
        });
        for (read, kind) in reads {
            let [set, binding] = [0, 1].map(|position| constant_argument(function, read, position));
            let location = function.srcloc(read);
            let first = BindingUse { set, binding, kind, shader, location };
            self.0.entry((set, binding, kind)).or_insert(first);
        }
    }

    /// The uses in order, without the uses of bindings that only dead code read.
    pub(crate) fn finish(self, layout: &GlobalsLayout) -> Vec<BindingUse> {
        self.0.into_values().filter(|it| layout.binding(it.set, it.binding).is_some()).collect()
    }
}
