//! The acceleration structures of a scene, from the input that they were built of.

use std::collections::{BTreeMap, BTreeSet};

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
        let mut bottom_levels = BTreeSet::new();
        for (index, &address) in self.0.iter().enumerate() {
            let instances = structures.instances(address);
            let used = BTreeSet::from_iter(instances.iter().map(|it| it.structure));
            let numbers = BTreeMap::from_iter(used.iter().zip(0..));
            let records = instances.iter().map(|it| it.with_structure(numbers[&it.structure]));
            let bytes = Vec::from_iter(records.map(|it| it.to_vulkan()));
            let file = folder.file(&format!("tlas{index}.bin"), bytes.as_flattened())?;
            folder.table(format_args!("tlas.tlas{index}"));
            folder.key("file", file);
            folder.key("blas", list(used.iter().map(|it| quoted(&name_of(*it)))));
            bottom_levels.extend(used);
        }
        for address in bottom_levels {
            // An inactive instance, of the address 0, keeps its place, since instances are numbered.
            let nothing = [Mesh { points: Vec::new(), has_boxes: false, is_opaque: true }];
            let meshes = Some(structures.meshes(address)).filter(|it| !it.is_empty());
            for (number, mesh) in meshes.unwrap_or(&nothing).iter().enumerate() {
                folder.table(format_args!("[blas.{}]", name_of(address)));
                write_mesh(folder, &format!("{}-{number}.bin", name_of(address)), mesh)?;
            }
        }
        Ok(())
    }
}

fn name_of(bottom_level: u64) -> String {
    format!("blas-{bottom_level:x}")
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
