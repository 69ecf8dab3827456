//! The acceleration structures of a scene, from the input that they were built of.

use std::collections::BTreeMap;

use xelift::bvh::{Instance, InstanceFlags};

use super::folder::{Folder, list, quoted};
use crate::error::Result;
use crate::structures::{Mesh, Structures};

/// The addresses of the top levels that have been named.
#[derive(Default)]
pub struct TopLevels(Vec<u64>);

impl TopLevels {
    /// The name, as a value.
    pub fn name(&mut self, address: u64) -> String {
        let index = self.0.iter().position(|&it| it == address).unwrap_or_else(|| {
            self.0.push(address);
            self.0.len() - 1
        });
        quoted(&format!("tlas{index}"))
    }

    pub fn write(&self, folder: &mut Folder, structures: &Structures) -> Result<()> {
        // The number of each bottom level, by its address.
        let mut bottom_levels = BTreeMap::new();
        folder.table("tlas");
        for (index, &address) in self.0.iter().enumerate() {
            let instances = structures.instances(address).iter().map(|instance| {
                // No ray hits it either way, but it keeps its place, since instances are numbered.
                let instance = if instance.is_invertible() { *instance } else { Instance::new(0) };
                let next = bottom_levels.len();
                describe(&instance, *bottom_levels.entry(instance.structure).or_insert(next))
            });
            folder
                .key(format_args!("tlas{index}"), format!("[\n{}]", String::from_iter(instances)));
        }
        for (address, index) in bottom_levels {
            let nothing = [Mesh { points: Vec::new(), has_boxes: false, is_opaque: true }];
            let meshes = Some(structures.meshes(address)).filter(|it| !it.is_empty());
            for (number, mesh) in meshes.unwrap_or(&nothing).iter().enumerate() {
                folder.table(format_args!("[blas.blas{index}]"));
                write_mesh(folder, &format!("blas{index}-{number}.bin"), mesh)?;
            }
        }
        Ok(())
    }
}

/// A line of a list of instances. Defaults are left out, since a scene's text has a limit.
fn describe(instance: &Instance<u64>, bottom_level: usize) -> String {
    let (mut keys, default) = (format!("blas = \"blas{bottom_level}\""), Instance::new(0));
    if instance.transform != default.transform {
        keys += &format!(", transform = {:?}", instance.transform.as_flattened());
    }
    for (key, value, default) in [
        ("mask", instance.mask.into(), default.mask.into()),
        ("custom_index", instance.custom_index, default.custom_index),
        ("sbt_offset", instance.sbt_offset, default.sbt_offset),
    ] {
        if value != default {
            keys += &format!(", {key} = {value}");
        }
    }
    if instance.flags != default.flags {
        let set = InstanceFlags::NAMED.iter().filter(|it| instance.flags.bits() & it.1.bits() != 0);
        keys += &format!(", flags = {}", list(set.map(|it| quoted(it.0))));
    }
    format!("  {{ {keys} }},\n")
}

fn write_mesh(folder: &mut Folder, file: &str, mesh: &Mesh) -> Result<()> {
    let (key, corners) = if mesh.has_boxes { ("aabbs", 2) } else { ("vertices", 3) };
    if mesh.points.is_empty() {
        // A geometry has a primitive or more. No ray hits this one.
        folder.key(key, list(vec!["nan"; 3 * corners]));
    } else {
        let bytes = Vec::from_iter(mesh.points.as_flattened().iter().map(|it| it.to_le_bytes()));
        let path = folder.file(file, bytes.as_flattened())?;
        folder.key(format_args!("{key}.file"), path);
    }
    folder.key("opaque", mesh.is_opaque);
    Ok(())
}
