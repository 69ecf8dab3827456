//! Finds what kind of resource shaders expect at each binding.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_codegen::ir::{Function, Inst};

use super::emit::constant_argument;
use super::info::ShaderInfo;
use crate::ir::{BindingKey, BufferUse, Class, Intrinsics, resolve};
use crate::{
    BindingUse, ImageDimension, ImageType, Intrinsic, PipelineLayout, ResourceKind, ShaderId,
};

/// The first use of each binding as each kind and type of image.
#[derive(Default)]
pub(crate) struct BindingUses(BTreeMap<(BindingKey, ResourceKind, Option<ImageType>), BindingUse>);

impl BindingUses {
    /// `translated` is what the SPIR-V front end knows of the shader, if it comes from there.
    pub(crate) fn add(
        &mut self,
        shader: ShaderId,
        function: &Function,
        info: &ShaderInfo,
        translated: Option<&BufferUse>,
    ) {
        let (dfg, intrinsics) = (&function.dfg, Intrinsics::of(&function.dfg));
        let key = |read| {
            BindingKey::from([0, 1].map(|position| constant_argument(function, read, position)))
        };
        let mut note = |read, kind, image| {
            let (key @ (set, binding), location) = (key(read), function.srcloc(read));
            let first = BindingUse { set, binding, kind, image, shader, location };
            self.0.entry((key, kind, image)).or_insert(first);
        };
        // The read of a descriptor that an argument comes straight from.
        let source = |call: Inst, position: usize, field| {
            let read = dfg.value_def(resolve(dfg, dfg.inst_args(call)[position])).inst()?;
            (intrinsics.called_by(dfg, read) == Some(field)).then_some(read)
        };
        let mut seen = BTreeSet::new();
        for &(call, intrinsic) in &info.calls {
            if let Some(kind) = field_kind(intrinsic) {
                // Each element of a heap has its own kind.
                let is_heap = key(call).0 >= PipelineLayout::RESOURCE_HEAP
                    && translated
                        .and_then(|it| it.declared.get(&key(call)))
                        .is_some_and(|it| it.contains(&(ResourceKind::Any, None)));
                note(call, if is_heap { ResourceKind::Any } else { kind }, None);
                let first_read = translated.filter(|_| seen.insert(key(call)));
                let declared = first_read.and_then(|it| it.declared.get(&key(call)));
                for &(kind, image) in declared.into_iter().flatten() {
                    note(call, kind, image);
                }
            } else if translated.is_some() {
                // Its declarations say more than its calls do.
            } else if let Intrinsic::TraceRay | Intrinsic::QueryInitialize = intrinsic {
                let position = usize::from(intrinsic == Intrinsic::QueryInitialize);
                if let Some(read) = source(call, position, Intrinsic::DescriptorAddress) {
                    note(read, ResourceKind::AccelerationStructure, None);
                }
            } else if let Some((kind, position)) = image_access(intrinsic)
                && let Some(read) = source(call, 0, Intrinsic::DescriptorImage)
            {
                let coordinates = constant_argument(function, call, position) as u8;
                let dimension = ImageDimension::Coordinates(coordinates);
                note(read, kind, Some(ImageType { dimension, channels: None, format: None }));
            }
        }
    }

    /// The uses in order, of the bindings that `is_live`: not only dead code reads them.
    pub(crate) fn live(&self, is_live: impl Fn(BindingKey) -> bool) -> Vec<BindingUse> {
        self.0.values().filter(|it| is_live((it.set, it.binding))).copied().collect()
    }
}

fn field_kind(intrinsic: Intrinsic) -> Option<ResourceKind> {
    Some(match intrinsic {
        Intrinsic::DescriptorAddress => ResourceKind::Address,
        Intrinsic::DescriptorSize => ResourceKind::Buffer,
        Intrinsic::DescriptorImage => ResourceKind::Image,
        Intrinsic::DescriptorSampler => ResourceKind::Sampler,
        Intrinsic::DescriptorDword => ResourceKind::Any,
        _ => return None,
    })
}

/// The kind of image that an intrinsic takes texels from, and which argument counts its coordinates.
fn image_access(intrinsic: Intrinsic) -> Option<(ResourceKind, usize)> {
    Some(match intrinsic {
        Intrinsic::ImageAtomic | Intrinsic::ImageAtomic64 => (ResourceKind::StorageImage, 2),
        Intrinsic::ImageFetch | Intrinsic::ImageFetchSample => (ResourceKind::SampledImage, 1),
        // It takes no layer, so its coordinates do not tell the image's shape.
        Intrinsic::ImageLevel => return None,
        _ if intrinsic.accesses_storage_image() => (ResourceKind::StorageImage, 1),
        _ if intrinsic.class() == Class::Sample => (ResourceKind::SampledImage, 3),
        _ => return None,
    })
}
