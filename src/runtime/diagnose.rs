//! Where a scene and its shaders disagree, said in the scene's own terms.

use std::path::Path;

use super::images::check_image;
use super::shaders::is_clif;
use super::{Resource, Resources};
use crate::abi::ANY_SHADER;
use crate::device::Fault;
use crate::scene::{Scene, SceneError};
use crate::{BindingUse, CompiledPipeline, Error, ShaderTable};

/// An unmapped address this near the end of an allocation is taken to have come from it. It is half
/// of the gap that the simulator leaves between allocations.
const REACH: u64 = 1 << 19;

pub(super) fn check_bindings(
    scene: &Scene,
    compiled: &CompiledPipeline,
    resources: &Resources,
) -> Result<(), Error> {
    for uses in BindingUse::by_binding(compiled.binding_uses()) {
        let Some(bound) = scene.bindings.get(&(uses[0].set, uses[0].binding)) else {
            return BindingUse::check_kind(uses, &[], "is not bound");
        };
        BindingUse::check_kind(uses, &[bound.kind], format_args!("is bound as `{}`", bound.kind))?;
        for resource in resources.bound(bound) {
            if let Resource::Image { image, .. } = resource {
                check_image(uses, &image, bound.resources.len() > 1)?;
            }
        }
    }
    Ok(())
}

/// The mistake in a scene that an error about a binding or the push constants comes from. `path` is
/// the file of the shader that the error names.
pub(super) fn explain_mismatch(
    scene: &Scene,
    error: &Error,
    path: Option<&Path>,
) -> Option<SceneError> {
    if error.lacks_runtime_values() {
        let mistake = scene.origin.blame(&["push_constants"], error.message().to_owned());
        return Some(
            mistake.with_help("add the rest to `push_constants`, if only as `{ zeros = N }`"),
        );
    }
    let (set, binding) = error.binding()?;
    let shader = match (path, error.location()) {
        (Some(path), Some(line)) if is_clif(path) => {
            format!("`{}:{}`", path.display(), line.bits())
        }
        (Some(path), _) => format!("`{}`", path.display()),
        (None, _) => ANY_SHADER.to_owned(),
    };
    let message = error.message().replacen(ANY_SHADER, &shader, 1);
    let mistake = scene.origin.blame(&["set", &set.to_string(), &binding.to_string()], message);
    Some(match error.needed_kind() {
        Some(kind) => mistake.with_help(format!(
            "under `[set.{set}]`, write a line such as `{binding} = {{ {kind} = \"NAME\" }}`"
        )),
        None => mistake.with_help("change the resource's `format`, `size`, `layers` or `cube`, or the shader's declaration"),
    })
}

/// The mistake in a scene that explains an access to unmapped memory, if one does. `tables` says
/// where each of [`Scene::tables`] was written.
pub(super) fn explain_fault(
    scene: &Scene,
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
    None
}
