//! Finds what kind of resource shaders expect at each binding.

use std::collections::BTreeMap;

use cranelift_codegen::ir::Inst;

use super::emit::constant_argument;
use super::source::Source;
use crate::ir::{Intrinsics, resolve};
use crate::{BindingUse, Intrinsic, ResourceKind};

/// Each distinct use once, sorted by set, binding and kind.
pub(super) fn find(sources: &[Source]) -> Vec<BindingUse> {
    let mut uses = BTreeMap::new();
    for source in sources {
        let function = &source.shader.function;
        let (dfg, intrinsics) = (&function.dfg, Intrinsics::of(&function.dfg));
        let structure = |call: Inst, position: usize| {
            let read = dfg.value_def(resolve(dfg, dfg.inst_args(call)[position])).inst()?;
            (intrinsics.called_by(dfg, read) == Some(Intrinsic::DescriptorAddress))
                .then_some((read, ResourceKind::AccelerationStructure))
        };
        let reads = source.survey.calls.iter().filter_map(|&(call, intrinsic)| match intrinsic {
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
            let (shader, location) = (source.id, function.srcloc(read));
            let first = BindingUse { set, binding, kind, shader, location };
            uses.entry((set, binding, kind)).or_insert(first);
        }
    }
    uses.into_values().collect()
}
