//! The settings, shaders and shader tables of a scene.

use std::collections::HashMap;
use std::sync::Arc;

use ash::vk;
use xelift::{GroupId, Stage};

use super::Staged;
use super::folder::{Folder, inline_data, list, quoted, without_last_zeros};
use crate::error::Result;
use crate::pipeline::{Handle, Shader};

/// The most that a scene allows. The limit is there for mistyped sizes, which a capture has none of.
const MEMORY_MIB: u32 = 1 << 20;
/// The most data that a record of a scene has. A wider stride can be had if the rest is zeros.
const RECORD_BYTES: usize = 4064;

/// The key of each table, and the stages of its shaders.
const TABLES: [(&str, &[Stage]); 4] = [
    ("raygen", &[Stage::RayGen]),
    ("[miss]", &[Stage::Miss]),
    ("[hit]", &[Stage::ClosestHit, Stage::AnyHit, Stage::Intersection]),
    ("[callable]", &[Stage::Callable]),
];

/// The file of each module, as a value.
type Modules = HashMap<*const [u8], String>;

pub fn write(folder: &mut Folder, launch: &Staged, allows_races: bool) -> Result<()> {
    let (source, mut modules) = (&launch.pipeline.source, Modules::new());
    folder.key("launch", list(launch.size));
    folder.key("max_memory_mib", MEMORY_MIB);
    folder.key("partially_bound", true);
    folder.key("check_images", false);
    folder.key_unless("allow_races", allows_races, false);
    folder.key_unless("robust_buffer_access", source.options.robust_buffer_access, false);
    folder.key_unless("null_descriptors", source.options.null_descriptors, false);
    if !launch.push_constants.is_empty() {
        folder.key("push_constants", inline_data(launch.push_constants));
    }
    let Some(tables) = launch.tables else {
        folder.table("compute");
        folder.key_unless("first_workgroup", list(launch.first_workgroup), list([0; 3]));
        source.options.subgroup_size.inspect(|lanes| folder.key("subgroup_size", lanes));
        return write_shader(folder, &source.groups[0][0], &mut modules);
    };
    folder.key("max_recursion_depth", source.max_recursion_depth);
    folder.key_unless("skip_triangles", source.flags.skip_triangles, false);
    folder.key_unless("skip_aabbs", source.flags.skip_aabbs, false);
    for (table, (key, stages)) in tables.into_iter().zip(TABLES) {
        let is_raygen = stages == [Stage::RayGen];
        let all = records(launch, table, stages)?;
        for (group, data) in all.into_iter().take(if is_raygen { 1 } else { usize::MAX }) {
            folder.table(key);
            folder.key_unless("repeats", table.stride == 0 && !is_raygen, false);
            let Some(group) = group else { continue };
            let mut shaders = source.groups[group.index()].iter();
            shaders.try_for_each(|it| write_shader(folder, it, &mut modules))?;
            let kept = without_last_zeros(data).len().max(data.len().min(RECORD_BYTES));
            if kept > 0 {
                folder.key("data", inline_data(&data[..kept]));
            }
        }
    }
    Ok(())
}

/// The group and the data of each record. One without a handle that suits the table has no group.
///
/// No GPU checks a table's size, and programs do understate it. So the records go on past it for as
/// long as they have such handles.
fn records<'a>(
    launch: &Staged<'a>,
    table: vk::StridedDeviceAddressRegionKHR,
    stages: &[Stage],
) -> Result<Vec<(Option<GroupId>, &'a [u8])>> {
    let mut groups = HashMap::new();
    for (id, shaders) in launch.program.compiled().groups().zip(&launch.pipeline.source.groups) {
        if shaders.first().is_some_and(|it| stages.contains(&it.stage)) {
            groups.insert(launch.program.identifier(id)?, id);
        }
    }
    let bytes = launch.mirror.bytes_from(table.device_address);
    let (stride, size) = (table.stride as usize, table.size as usize);
    let mut records = Vec::new();
    for start in (0..bytes.len()).step_by(if stride == 0 { usize::MAX } else { stride }) {
        let Some((handle, rest)) = bytes[start..].split_first_chunk() else { break };
        let group = groups.get::<Handle>(handle).copied();
        if group.is_none() && start >= size {
            break;
        }
        let room = if stride == 0 { size } else { stride }.saturating_sub(size_of::<Handle>());
        let declared = group.map_or(0, |it| launch.program.compiled().local_bytes(it) as usize);
        records.push((group, &rest[..room.max(declared).min(rest.len())]));
    }
    Ok(records)
}

fn write_shader(folder: &mut Folder, shader: &Shader, modules: &mut Modules) -> Result<()> {
    let module = Arc::as_ptr(&shader.code);
    if !modules.contains_key(&module) {
        let name = format!("{}{}.spv", shader.stage, modules.len());
        modules.insert(module, folder.file(&name, &shader.code)?);
    }
    let mut keys = format!("path = {}, entry = {}", modules[&module], quoted(&shader.entry));
    for (id, bytes) in shader.constants.iter().filter(|(_, it)| !it.is_empty()) {
        keys += &format!(", constants.{id} = {}", inline_data(bytes));
    }
    let key = match shader.stage {
        Stage::ClosestHit => "closest_hit",
        Stage::AnyHit => "any_hit",
        Stage::Intersection => "intersection",
        _ => "shader",
    };
    folder.key(key, format_args!("{{ {keys} }}"));
    Ok(())
}
