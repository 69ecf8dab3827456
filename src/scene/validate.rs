//! Where a scene and its shaders disagree, said in the scene's own terms.

use std::path::Path;

use cranelift_codegen::ir::{DataFlowGraph, ExternalName, Inst, InstructionData, Value};

use super::shaders::is_clif;
use super::{DescriptorKind, Resources, Scene, SceneError};
use crate::sim::Fault;
use crate::{CompiledPipeline, Intrinsic, Shader, ShaderTable};

/// An unmapped address this near the end of an allocation is taken to have come from it.
const REACH: u64 = 1 << 19;

/// What a shader takes a descriptor for.
#[derive(Clone, Copy)]
enum Need {
    Address,
    Buffer,
    Structure,
    Image,
}

impl Need {
    fn is_met_by(self, kind: DescriptorKind) -> bool {
        use DescriptorKind::*;
        match kind {
            UniformBuffer | StorageBuffer => matches!(self, Self::Address | Self::Buffer),
            AccelerationStructure => matches!(self, Self::Address | Self::Structure),
            StorageImage | CombinedImageSampler | SampledImage | Sampler => {
                matches!(self, Self::Image)
            }
        }
    }

    /// In words, and a descriptor type that would do.
    fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Address | Self::Buffer => ("a buffer", "storage_buffer"),
            Self::Structure => ("an acceleration structure", "acceleration_structure"),
            Self::Image => ("an image or a sampler", "storage_image"),
        }
    }
}

/// Checks that each binding which the code uses is bound, and to the right sort of thing. The
/// shader has its helpers inlined.
pub(super) fn check_descriptors(
    scene: &Scene,
    compiled: &CompiledPipeline,
    shader: &Shader,
    path: &Path,
) -> Result<(), SceneError> {
    let (function, layout) = (&shader.function, &shader.function.layout);
    let insts = layout.blocks().flat_map(|block| layout.block_insts(block));
    let is_live =
        |key| compiled.bindings().binary_search_by_key(&key, |it| (it.set, it.binding)).is_ok();
    let is_unmet = |&(_, key, need): &(_, _, Need)| {
        is_live(key) && scene.bindings.get(&key).is_none_or(|bound| !need.is_met_by(bound.kind))
    };
    let unmet: Vec<_> = insts.filter_map(|it| need(&function.dfg, it)).filter(is_unmet).collect();
    // A structure's address is taken before anything shows that it is one.
    let firmest = unmet.iter().min_by_key(|(_, _, need)| matches!(need, Need::Address));
    let Some(&(inst, (set, binding), need)) = firmest else { return Ok(()) };

    let line =
        if is_clif(path) { format!(":{}", function.srcloc(inst).bits()) } else { String::new() };
    let (what, kind) = need.describe();
    let state = match scene.bindings.contains_key(&(set, binding)) {
        true => "is bound to something else",
        false => "is not bound",
    };
    let message = format!(
        "set {set}, binding {binding} {state}, but `{}{line}` needs {what}",
        path.display()
    );
    let error = scene.origin.blame(&["set", &set.to_string(), &binding.to_string()], message);
    Err(error.with_help(format!(
        "under `[set.{set}]`, write a line such as `{binding} = {{ {kind} = \"NAME\" }}`"
    )))
}

/// The call that reads a descriptor for this instruction, its set and binding, and what it must be.
fn need(dfg: &DataFlowGraph, inst: Inst) -> Option<(Inst, (u32, u32), Need)> {
    use Intrinsic::*;
    let calls = |inst, intrinsic: Intrinsic| match dfg.insts[inst] {
        InstructionData::Call { func_ref, .. } => matches!(&dfg.ext_funcs[func_ref].name,
            ExternalName::TestCase(name) if name.raw() == intrinsic.name().as_bytes()),
        _ => false,
    };
    let source = |value: Value| dfg.value_def(value).inst();
    let structure = |position: usize| {
        source(dfg.inst_args(inst)[position]).filter(|&read| calls(read, DescriptorAddress))
    };
    let (read, need) = match () {
        () if calls(inst, DescriptorAddress) => (inst, Need::Address),
        () if calls(inst, DescriptorSize) => (inst, Need::Buffer),
        () if calls(inst, DescriptorImage) || calls(inst, DescriptorSampler) => (inst, Need::Image),
        () if calls(inst, TraceRay) => (structure(0)?, Need::Structure),
        () if calls(inst, QueryInitialize) => (structure(1)?, Need::Structure),
        () => return None,
    };
    let constant = |position: usize| match dfg.insts[source(dfg.inst_args(read)[position])?] {
        InstructionData::UnaryImm { imm, .. } => Some(imm.bits() as u32),
        _ => None,
    };
    Some((read, (constant(0)?, constant(1)?), need))
}

/// The mistake in a scene that explains an access to unmapped memory, if one does. `tables` are
/// those of [`Scene::tables`].
pub(super) fn explain_fault(
    scene: &Scene,
    compiled: &CompiledPipeline,
    resources: &Resources,
    tables: [ShaderTable; 4],
    fault: &Fault,
) -> Option<SceneError> {
    let (address, kernel) = (fault.unmapped_address()?, fault.kernel()?);
    let offset_beyond = |start: u64, size: u64| {
        Some(address.wrapping_sub(start)).filter(|offset| offset.wrapping_sub(size) < REACH)
    };

    let names = [
        ("raygen", None),
        ("miss", Some("the trace's miss index")),
        ("hit", Some("the instance's `sbt_offset` and the trace's offset and stride")),
        ("callable", Some("the call's index")),
    ];
    for ((table, records), (name, index)) in tables.into_iter().zip(scene.tables()).zip(names) {
        let (count, stride) = (records.len() as u64, u64::from(table.stride));
        let Some(offset) = offset_beyond(table.address, count * stride) else { continue };
        let data = "if a shader reads its record, give that enough `data`";
        let (message, help) = match index {
            Some(index) => (
                format!("reaches {name} record {}, but the scene has {count}", offset / stride),
                format!("records count from 0: add a `[[{name}]]`, or check {index}; {data}"),
            ),
            None => ("reads past the end of the raygen record".to_owned(), data.to_owned()),
        };
        return Some(
            scene.origin.blame(&[name], format!("kernel `{kernel}` {message}")).with_help(help),
        );
    }

    for (name, &(start, size)) in scene.buffer_names.iter().zip(&resources.buffers) {
        let Some(offset) = offset_beyond(start, size.into()) else { continue };
        let message =
            format!("kernel `{kernel}` reaches byte {offset} of `{name}`, which has {size}");
        let error = scene.origin.blame(&["buffer", name], message);
        return Some(
            error.with_help("give the buffer a larger `size`, or check the shader's index"),
        );
    }

    let (read, given) = (compiled.runtime_value_bytes() as usize, scene.push_constants.len());
    (read > given && address >> 32 == 0).then(|| {
        let message = format!(
            "kernel `{kernel}` uses the address {address:#x}, and shaders read {read} bytes of \
             push constants where the scene gives {given}"
        );
        let error = scene.origin.blame(&["push_constants"], message);
        error.with_help("the rest read as zero; add them to `push_constants`")
    })
}
