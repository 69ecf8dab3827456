//! Where a scene and its shaders disagree, said in the scene's own terms.

use std::path::Path;

use super::shaders::is_clif;
use crate::abi::ANY_SHADER;
use crate::runtime::{self, TableKind};
use crate::scene::{Resources, Scene, SceneError};
use crate::{BindingUse, CompiledPipeline, Error};

/// Checks that each binding which the code uses is there, and of the right kind. A scene states more
/// than its resources show, such as whether a buffer is a uniform one.
pub(super) fn check_kinds(scene: &Scene, compiled: &CompiledPipeline) -> Result<(), Error> {
    BindingUse::by_binding(compiled.binding_uses()).try_for_each(|uses| {
        match scene.bindings.get(&(uses[0].set, uses[0].binding)) {
            Some(it) => {
                BindingUse::check_kind(uses, &[it.kind], format_args!("is bound as `{}`", it.kind))
            }
            None => BindingUse::check_kind(uses, &[], "is not bound"),
        }
    })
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

/// The mistake in a scene that explains an access to unmapped memory, if one does.
pub(super) fn explain_fault(
    scene: &Scene,
    resources: &Resources,
    error: &runtime::Error,
) -> Option<SceneError> {
    match error {
        &runtime::Error::PastTable { table, record, records, ref fault } => {
            Some(explain_table(scene, fault.kernel()?, table, record, records))
        }
        runtime::Error::Device(fault) => {
            let buffers = scene.buffer_names.iter().zip(&resources.buffers);
            let overruns =
                buffers.filter_map(|(name, it)| Some((name, it.size(), it.overrun(fault)?)));
            // Buffers at chosen addresses can lie close together.
            let (name, size, offset) = overruns.min_by_key(|(_, size, offset)| offset - size)?;
            let kernel = fault.kernel()?;
            let message =
                format!("kernel `{kernel}` reaches byte {offset} of `{name}`, which has {size}");
            let error = scene.origin.blame(&["buffer", name], message);
            Some(error.with_help("give the buffer a larger `size`, or check the shader's index"))
        }
        runtime::Error::Refused(_) => None,
    }
}

fn explain_table(
    scene: &Scene,
    kernel: &str,
    table: TableKind,
    record: u64,
    records: u64,
) -> SceneError {
    let blame =
        |what| scene.origin.blame(&[&table.to_string()], format!("kernel `{kernel}` {what}"));
    let data = "if a shader reads its record, give that enough `data`";
    let index = match table {
        TableKind::RayGen => {
            return blame("reads past the end of the raygen record".to_owned()).with_help(data);
        }
        TableKind::Miss => "the trace's miss index",
        TableKind::Hit => "the instance's `sbt_offset` and the trace's offset and stride",
        TableKind::Callable => "the call's index",
    };
    blame(format!("reaches {table} record {record}, but the scene has {records}"))
        .with_help(format!("records count from 0: add a `[[{table}]]`, or check {index}; {data}"))
}
