//! Runs the scenes on structures from Intel's own builder, so that the simulator and the compiled
//! code are not only checked against a builder that shares their reading of the format.

use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::process::Command;

use crate::bvh::{BLOCK, NodeType};
use crate::isa::RayFormat;
use crate::runtime::{self, AccelerationStructure, Buffer};
use crate::scene::geometry::{Geometry, Instance, Primitives};
use crate::scene::{Leaves, Runtime, Scene};
use crate::sim::{Options, Simulator};
use crate::{Compiler, Target};

/// Of the root node, after the builder's header.
const ROOT_OFFSET: usize = 128;

/// The input of `tools/intel-bvh/build-structures.c`.
fn describe(scene: &Scene, format: RayFormat) -> Vec<u32> {
    let mut dwords =
        vec![if format == RayFormat::Indexed { 2 } else { 1 }, scene.bottom_levels.len() as u32];
    for geometries in &scene.bottom_levels {
        dwords.push(geometries.len() as u32);
        dwords.extend(geometries.iter().flat_map(describe_geometry));
    }
    dwords.push(scene.top_levels.len() as u32);
    for instances in &scene.top_levels {
        dwords.push(instances.len() as u32);
        for instance in instances {
            dwords.extend([instance.structure as u32, instance.mask.into(), instance.custom_index]);
            dwords.extend(
                (0..4).flat_map(|column| instance.transform.map(|row| row[column].to_bits())),
            );
        }
    }
    dwords
}

fn describe_geometry(geometry: &Geometry) -> Vec<u32> {
    let is_boxes = matches!(geometry.primitives, Primitives::Boxes(_));
    let all = geometry.for_builder(Leaves::Paired).primitives;
    let primitives = Vec::from_iter((0..all.len() as u32).map(|index| all.points(index)));
    // The builder pairs triangles by their indices, so equal vertices get one.
    let (mut vertices, mut numbers) = (Vec::new(), BTreeMap::new());
    let number = |vertex: &[f32; 3]| {
        *numbers.entry(vertex.map(f32::to_bits)).or_insert_with_key(|&bits| {
            vertices.push(bits);
            vertices.len() as u32 - 1
        })
    };
    let indices: Vec<_> = primitives.as_flattened().iter().map(number).collect();
    let header = [is_boxes.into(), geometry.opaque.into(), vertices.len() as u32];
    [&header, vertices.as_flattened(), &[primitives.len() as u32], &indices].concat()
}

/// A structure as the builder wrote it.
#[derive(Clone)]
struct Structure {
    /// Where it was in the builder's process, which is what instances point to.
    address: u64,
    bytes: Vec<u8>,
}

/// The bottom levels, and then the top levels.
fn build(scene: &Scene, format: RayFormat) -> Vec<Structure> {
    let mut input = tempfile::tempfile().unwrap();
    input
        .write_all(&Vec::from_iter(describe(scene, format).into_iter().flat_map(u32::to_le_bytes)))
        .unwrap();
    input.rewind().unwrap();
    let output = Command::new("tools/intel-bvh/run").stdin(input).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let (mut structures, mut rest) = (Vec::new(), &output.stdout[..]);
    while let [address, size, ..] = *rest.as_chunks().0 {
        let bytes;
        (bytes, rest) = rest[16..].split_at(u64::from_le_bytes(size) as usize);
        structures.push(Structure { address: u64::from_le_bytes(address), bytes: bytes.to_vec() });
    }
    assert_eq!(structures.len(), scene.bottom_levels.len() + scene.top_levels.len());
    structures
}

impl Structure {
    fn dword(&self, at: usize) -> u32 {
        u32::from_le_bytes(*self.bytes[at..].first_chunk().unwrap())
    }

    fn set_bits(&mut self, at: usize, bits: u32) {
        let dword = self.dword(at) | bits;
        self.bytes[at..at + 4].copy_from_slice(&dword.to_le_bytes());
    }

    /// The offset of each child that is no internal node.
    fn leaves(&self) -> Vec<usize> {
        let (mut leaves, mut nodes) = (Vec::new(), vec![ROOT_OFFSET]);
        while let Some(node) = nodes.pop() {
            let bytes = &self.bytes[node..];
            let distance = self.dword(node + 12).cast_signed() as isize * BLOCK as isize;
            let mut child = node.wrapping_add_signed(distance);
            for slot in (0..6).filter(|slot| bytes[28 + slot] <= bytes[34 + slot]) {
                let ty = if bytes[16] == 0 { bytes[22 + slot] >> 2 & 15 } else { bytes[16] };
                if ty == NodeType::Internal as u8 { &mut nodes } else { &mut leaves }.push(child);
                child += BLOCK * usize::from(bytes[22 + slot] & 3);
            }
        }
        leaves
    }

    /// The builder has no way to give a shader index, and drops the opacity of boxes.
    fn patch_primitives(&mut self, geometries: &[Geometry]) {
        for leaf in self.leaves() {
            let index = self.dword(leaf + 4) & 0xFF_FFFF;
            let geometry = &geometries[index as usize];
            self.set_bits(leaf, index);
            if let Primitives::Boxes(_) = geometry.primitives {
                self.set_bits(leaf + 4, u32::from(geometry.opaque) << 30);
            }
        }
    }

    /// It also drops an instance's flags and record offset. `roots` gives each bottom level's root
    /// in the simulator, by the low 48 bits of its root in the builder's process.
    fn patch_instances(
        &mut self,
        format: RayFormat,
        instances: &[Instance],
        roots: &BTreeMap<u64, u64>,
    ) {
        for leaf in self.leaves() {
            let instance = &instances[self.dword(leaf + 76) as usize];
            let root =
                u64::from(self.dword(leaf + 8)) | u64::from(self.dword(leaf + 12) & 0xFFFF) << 32;
            let (root_bytes, offset, flags) = match format {
                RayFormat::Addressed => (6, 4, 14),
                RayFormat::Indexed => (8, 0, 4),
            };
            self.bytes[leaf + 8..][..root_bytes]
                .copy_from_slice(&roots[&root].to_le_bytes()[..root_bytes]);
            self.set_bits(leaf + offset, instance.sbt_offset);
            self.bytes[leaf + flags] |= instance.flags.bits();
        }
    }

    /// Returns the address of the root.
    fn store(&self, gpu: &mut Simulator) -> u64 {
        let address = gpu.allocate(self.bytes.len() as u64, BLOCK as u64).unwrap();
        gpu.write(address, &self.bytes).unwrap();
        address + ROOT_OFFSET as u64
    }
}

/// Returns the roots of the top levels.
fn upload(scene: &Scene, gpu: &mut Simulator) -> Vec<u64> {
    let format = gpu.target().description().ray_format;
    let structures = build(scene, format);
    let (bottom_levels, top_levels) = structures.split_at(scene.bottom_levels.len());
    let mut roots = BTreeMap::new();
    for (mut structure, geometries) in bottom_levels.iter().cloned().zip(&scene.bottom_levels) {
        structure.patch_primitives(geometries);
        roots.insert(structure.address + ROOT_OFFSET as u64, structure.store(gpu));
    }
    let store = |(mut structure, instances): (Structure, &Vec<Instance>)| {
        structure.patch_instances(format, instances, &roots);
        structure.store(gpu)
    };
    top_levels.iter().cloned().zip(&scene.top_levels).map(store).collect()
}

/// Runs each scene in the folder that has a structure, on every target.
fn check_scenes(folder: &str) {
    let mut checked = 0;
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path().join("scene.toml");
        let scene = path.exists().then(|| Scene::load(&path).unwrap());
        let Some(scene) = scene.filter(|scene| !scene.top_levels.is_empty()) else { continue };
        let runtime = Runtime::load(&scene).unwrap();
        for (seed, target) in (0..).zip(Target::ALL) {
            let place = format!("{} on {target}", path.display());
            let compiled = Compiler::new(target).compile(runtime.pipeline()).expect(&place);
            let options = Options { seed, ..Options::default() };
            let gpu = &mut runtime::Runtime::new(Simulator::new(target, options));
            let mut resources = scene.upload_to(gpu, Leaves::Paired).unwrap();
            let roots = upload(&scene, gpu.device_mut()).into_iter();
            let top_level = |root| AccelerationStructure::top_level_in(Buffer::borrowed(root, 0));
            resources.top_levels = roots.map(top_level).collect();
            let run = runtime.run_uploaded(&compiled, gpu, &resources, |_| {}).expect(&place);
            for (output, contents) in scene.outputs.iter().zip(&run.outputs) {
                let Some(comparison) = output.compare(contents).unwrap() else { continue };
                assert!(comparison.passes(), "{place}, {}: {comparison}", output.name);
                checked += 1;
            }
        }
    }
    assert!(checked > 0, "{folder} has no scene to check");
}

#[test]
#[ignore = "needs Intel's builder"]
fn the_test_scenes_give_their_results() {
    check_scenes("tests/scenes");
}

#[test]
#[ignore = "needs Intel's builder"]
fn the_examples_and_the_cases_give_their_results() {
    check_scenes("examples");
    check_scenes("tests/cases");
}
