//! Where a scene and its shaders disagree, said in the scene's own terms.

use std::path::Path;

use super::Resources;
use super::shaders::is_clif;
use crate::device::Fault;
use crate::scene::{DescriptorKind, Scene, SceneError};
use crate::{BindingUse, CompiledPipeline, ResourceKind, ShaderTable};

/// An unmapped address this near the end of an allocation is taken to have come from it. It is half
/// of the gap that the simulator leaves between allocations.
const REACH: u64 = 1 << 19;

/// Whether a descriptor of the scene gives what a shader reads. Each of a scene's images has both
/// an image handle and a sampler handle.
fn provides(bound: DescriptorKind, needed: ResourceKind) -> bool {
    use DescriptorKind::*;
    match needed {
        ResourceKind::Address => {
            matches!(bound, UniformBuffer | StorageBuffer | AccelerationStructure)
        }
        ResourceKind::Buffer => matches!(bound, UniformBuffer | StorageBuffer),
        ResourceKind::AccelerationStructure => bound == AccelerationStructure,
        ResourceKind::Image | ResourceKind::Sampler => {
            !matches!(bound, UniformBuffer | StorageBuffer | AccelerationStructure)
        }
    }
}

/// The kind in words, and the scene's key for a descriptor that provides it.
fn describe(kind: ResourceKind) -> (&'static str, &'static str) {
    match kind {
        ResourceKind::Address | ResourceKind::Buffer => ("a buffer", "storage_buffer"),
        ResourceKind::AccelerationStructure => {
            ("an acceleration structure", "acceleration_structure")
        }
        ResourceKind::Image | ResourceKind::Sampler => ("an image or a sampler", "storage_image"),
    }
}

/// Checks that each binding which the code uses is bound, and to the right kind of resource.
/// `paths` gives the file of each shader of the pipeline.
pub(super) fn check_bindings(
    scene: &Scene,
    compiled: &CompiledPipeline,
    paths: &[&Path],
) -> Result<(), SceneError> {
    let unmet = compiled.binding_uses().iter().filter(|it| {
        let bound = scene.bindings.get(&(it.set, it.binding));
        bound.is_none_or(|bound| !provides(bound.kind, it.kind))
    });
    // A use as an address does not tell a buffer from a structure, so any other use is better advice.
    let first =
        unmet.min_by_key(|it| (it.kind == ResourceKind::Address, it.shader, it.location.bits()));
    let Some(&BindingUse { set, binding, kind, shader, location }) = first else { return Ok(()) };

    let path = paths.get(shader.index()).copied().unwrap_or(Path::new("a shader"));
    let line = if is_clif(path) { format!(":{}", location.bits()) } else { String::new() };
    let (what, kind) = describe(kind);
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

/// The mistake in a scene that explains an access to unmapped memory, if one does. `tables` says
/// where each of [`Scene::tables`] was written.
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
