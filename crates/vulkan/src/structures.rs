//! xelift's counterpart of each acceleration structure.
//!
//! The driver builds every structure too, in the program's buffer, so that it can answer queries,
//! serialize, and trace from graphics shaders. The counterparts are found by device address.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use xelift::bvh::{Geometry, Instance};
use xelift::runtime::AccelerationStructure;

use crate::engine::Runtime;
use crate::error::{Error, Result};
use crate::geometry::{self, Input};
use crate::objects::{Objects, bytes_at};

#[derive(Clone)]
enum Contents {
    /// With its input, if that is kept.
    Bottom(AccelerationStructure, Arc<[Mesh]>),
    Top(Vec<Instance<u64>>),
}

/// One geometry of a bottom level.
pub struct Mesh {
    /// Three vertices for each triangle, or two corners for each box.
    pub points: Vec<[f32; 3]>,
    pub has_boxes: bool,
    pub is_opaque: bool,
}

#[derive(Default)]
pub struct Structures {
    contents: HashMap<u64, Contents>,
    /// A top level is built when a launch first needs it, since one that is deserialized can come
    /// before its bottom levels.
    top_levels: HashMap<u64, AccelerationStructure>,
    /// By the hash of the driver's bytes, with the addresses of bottom levels that those came with.
    serialized: HashMap<u64, (Contents, Vec<u64>)>,
    hasher: RandomState,
    /// Whether to keep the input of bottom levels, which only a capture needs.
    keeps_meshes: bool,
}

impl Structures {
    pub fn new(keeps_meshes: bool) -> Self {
        Self { keeps_meshes, ..Self::default() }
    }

    pub fn build(
        &mut self,
        gpu: &mut Runtime,
        objects: &Objects,
        at: u64,
        input: &Input,
    ) -> Result<()> {
        let contents = match *input {
            Input::Instances { address, count, are_pointers } => {
                Contents::Top(geometry::instances(objects, address, count, are_pointers)?)
            }
            Input::Geometries(ref inputs) => {
                let meshes = inputs.iter().map(|it| {
                    let (has_boxes, is_opaque) = (it.triangles.is_none(), it.is_opaque);
                    Ok(Mesh { points: it.points(objects)?, has_boxes, is_opaque })
                });
                let meshes = meshes.collect::<Result<Arc<[_]>>>()?;
                let geometries = meshes.iter().map(|mesh| {
                    let geometry = match mesh.has_boxes {
                        true => Geometry::boxes(mesh.points.as_chunks().0),
                        false => Geometry::triangles(&mesh.points),
                    };
                    geometry.with_opaque(mesh.is_opaque)
                });
                let built = gpu.build_bottom_level(&Vec::from_iter(geometries))?;
                Contents::Bottom(built, if self.keeps_meshes { meshes } else { Arc::default() })
            }
        };
        self.put(at, contents);
        Ok(())
    }

    pub fn copy(&mut self, from: u64, to: u64) -> Result<()> {
        self.get(from).cloned().map(|contents| self.put(to, contents))
    }

    /// Notes what the driver has serialized at `blob`.
    pub fn serialize(&mut self, objects: &Objects, from: u64, blob: u64) -> Result<()> {
        let (hash, references) = self.read_blob(objects, blob)?;
        self.serialized.insert(hash, (self.get(from)?.clone(), references));
        Ok(())
    }

    pub fn deserialize(&mut self, objects: &Objects, blob: u64, to: u64) -> Result<()> {
        let (hash, references) = self.read_blob(objects, blob)?;
        let (mut contents, old) = self.serialized.get(&hash).cloned().ok_or_else(|| {
            Error::unsupported("an acceleration structure that another device has serialized")
        })?;
        if let Contents::Top(instances) = &mut contents {
            let moved: HashMap<_, _> = old.into_iter().zip(references).collect();
            for Instance { structure, .. } in instances {
                *structure = moved.get(structure).copied().unwrap_or(*structure);
            }
        }
        self.put(to, contents);
        Ok(())
    }

    /// Forgets the structures in memory that is being freed.
    pub fn free(&mut self, memory: std::ops::Range<u64>) {
        self.contents.retain(|address, _| !memory.contains(address));
        self.top_levels.retain(|address, _| !memory.contains(address));
    }

    /// The top level at an address, if one has been built there.
    pub fn top_level(
        &mut self,
        gpu: &mut Runtime,
        at: u64,
    ) -> Result<Option<AccelerationStructure>> {
        if let Some(built) = self.top_levels.get(&at) {
            return Ok(Some(built.clone()));
        }
        let Some(Contents::Top(instances)) = self.contents.get(&at) else { return Ok(None) };
        let inactive = gpu.build_bottom_level(&[])?;
        let resolved = instances.iter().enumerate().map(|(index, instance)| {
            match (instance.structure, self.contents.get(&instance.structure)) {
                (0, _) => Ok(instance.with_structure(&inactive)),
                (_, Some(Contents::Bottom(structure, _))) => Ok(instance.with_structure(structure)),
                (address, _) => Err(Error::new(format_args!(
                    "instance {index} refers to {address:#x}, where no bottom level has been built"
                ))),
            }
        });
        let built = gpu.build_top_level(&resolved.collect::<Result<Vec<_>>>()?)?;
        self.top_levels.insert(at, built.clone());
        Ok(Some(built))
    }

    /// The address that [`Self::top_level`] has just given this structure for.
    pub fn address_of(&self, top_level: &AccelerationStructure) -> u64 {
        let found = self.top_levels.iter().find(|(_, it)| it.root() == top_level.root());
        *found.expect("a top level is kept until the next build").0
    }

    /// The instances at an address. There are none unless a top level has been built there.
    pub fn instances(&self, at: u64) -> &[Instance<u64>] {
        if let Some(Contents::Top(instances)) = self.contents.get(&at) { instances } else { &[] }
    }

    /// Likewise, the geometries of a bottom level.
    pub fn meshes(&self, at: u64) -> &[Mesh] {
        if let Some(Contents::Bottom(_, meshes)) = self.contents.get(&at) { meshes } else { &[] }
    }

    fn get(&self, at: u64) -> Result<&Contents> {
        let missing = || format!("no acceleration structure has been built at {at:#x}");
        self.contents.get(&at).ok_or_else(|| Error::new(missing()))
    }

    fn put(&mut self, at: u64, contents: Contents) {
        match contents {
            Contents::Bottom(..) => self.top_levels.clear(),
            Contents::Top(_) => _ = self.top_levels.remove(&at),
        }
        self.contents.insert(at, contents);
    }

    /// Vulkan fixes the header: two UUIDs, the blob's size, the structure's, and a counted list of
    /// addresses that the program may replace. The hash is of what follows.
    fn read_blob(&self, objects: &Objects, blob: u64) -> Result<(u64, Vec<u64>)> {
        const HEADER: u64 = 56;
        let header = objects.read(blob, HEADER)?;
        let [size, count] = [32, 48].map(|offset| u64::from_le_bytes(bytes_at(&header, offset)));
        let rest = objects.read(blob + HEADER, size.saturating_sub(HEADER))?;
        let (references, body) = rest.split_at(rest.len().min(count.saturating_mul(8) as usize));
        let references = references.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it));
        Ok((self.hasher.hash_one(body), references.collect()))
    }
}
