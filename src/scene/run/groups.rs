//! The groups that a scene's records need, and the names by which compiled code knows them.

use std::fmt::Write;
use std::path::{Component, Path};

use rustc_hash::FxHashMap;

use super::shaders::Shaders;
use crate::scene::{Scene, SceneError, ShaderSource};
use crate::{CompiledPipeline, Group, GroupId};

/// The general, closest-hit, any-hit and intersection shaders of a group, in [`Scene::shaders`].
pub(super) type Members = [Option<usize>; 4];

/// A scene's records, by their groups.
#[derive(Clone, Debug)]
pub(super) struct Groups {
    /// The group of each record of each of [`Scene::tables`], unless it is a null record.
    pub tables: [Vec<Option<GroupId>>; 4],
    /// The group of the raygen or compute shader.
    pub start: GroupId,
}

impl Groups {
    /// Numbers the distinct groups in the order of their first records, and gives the members of each.
    pub(super) fn number(scene: &Scene) -> (Self, Vec<Members>) {
        let (mut all, mut ids) = (Vec::new(), FxHashMap::default());
        let mut id_of = |members: Members| {
            *ids.entry(members).or_insert_with(|| {
                all.push(members);
                GroupId(all.len() - 1)
            })
        };
        let tables: [Vec<_>; 4] = scene.tables().map(|table| {
            let records = table.iter().map(|record| record.shaders());
            records.map(|members| (members != [None; 4]).then(|| id_of(members))).collect()
        });
        let start = match scene.compute {
            Some(shader) => id_of([Some(shader), None, None, None]),
            None => tables[0][0].expect("a raygen record has a shader"),
        };
        (Self { tables, start }, all)
    }

    /// Finds each record's group by its name.
    pub(super) fn find(scene: &Scene, compiled: &CompiledPipeline) -> Result<Self, SceneError> {
        let named = compiled.groups().filter_map(|id| Some((compiled.group_name(id)?, id)));
        let by_name = FxHashMap::from_iter(named);
        let find = |members: Members| {
            let name = name(scene, members);
            by_name.get(&*name).copied().ok_or_else(|| {
                let first = members.into_iter().flatten().next();
                let span = first.and_then(|index| scene.shader_spans.get(index).cloned());
                let message = format!("the compiled pipeline has no group of {name}");
                scene.origin.blame_span(span, message).with_help(
                    "a record finds its group by path, entry and constants; compile this scene again",
                )
            })
        };
        let (Self { tables, start }, all) = Self::number(scene);
        let ids: Vec<_> = all.into_iter().map(find).collect::<Result<_, _>>()?;
        let tables = tables.map(|table| table.into_iter().map(|id| Some(ids[id?.0])).collect());
        Ok(Self { tables, start: ids[start.0] })
    }
}

impl Scene {
    /// The names that its distinct groups have in a [compiled pipeline](CompiledPipeline::group_name),
    /// in the order of their first records.
    pub fn group_names(&self) -> Vec<String> {
        Groups::number(self).1.into_iter().map(|members| name(self, members)).collect()
    }
}

/// Adds a group to the pipeline, whose shaders are loaded.
pub(super) fn add(shaders: &mut Shaders, members: Members) {
    let group = match members.map(|index| Some(shaders.ids[&index?])) {
        [Some(general), ..] => Group::General(general),
        [_, closest_hit, any_hit, intersection] => {
            Group::Hit { closest_hit, any_hit, intersection }
        }
    };
    shaders.pipeline.add_named_group(group, &name(shaders.scene, members));
}

/// Such as `closest_hit "glass.spv" "main" 0=0x3fc00000 and any_hit "cutout.spv" "main"`. Stored
/// pipelines hold these names, so their form cannot change.
fn name(scene: &Scene, members: Members) -> String {
    let folder = scene.origin.path.parent().unwrap_or(Path::new(""));
    let mut name = String::new();
    for index in members.into_iter().flatten() {
        let ShaderSource { stage, path, entry, constants } = &scene.shaders[index];
        let separator = if name.is_empty() { "" } else { " and " };
        let (path, entry) = (quoted(&as_written(path, folder)), quoted(entry));
        _ = write!(name, "{separator}{stage} {path} {entry}");
        for (id, bytes) in constants {
            _ = write!(name, " {id}=0x");
            bytes.iter().rev().for_each(|byte| _ = write!(name, "{byte:02x}"));
        }
    }
    name
}

/// A shader's path from the scene's folder, so that the folder can move, in one form on any system.
fn as_written(path: &Path, folder: &Path) -> String {
    let parts =
        path.strip_prefix(folder).unwrap_or(path).components().filter_map(|part| match part {
            Component::CurDir => None,
            Component::RootDir => Some("".into()),
            part => Some(part.as_os_str().to_string_lossy()),
        });
    Vec::from_iter(parts).join("/")
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\"\""))
}
