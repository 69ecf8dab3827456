//! Describes a scene to `tools/anv/launch.c`, which makes the Vulkan calls.

use std::fmt::Write;
use std::fs::{self, File};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use xelift::scene::{DescriptorKind, Resource, Resources, Scene};
use xelift::{Stage, Target};

use crate::capture::Capture;
use crate::images;

pub const TOOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tools/anv");

/// A shader group: the general, closest-hit, any-hit and intersection shaders.
pub type Group = [Option<usize>; 4];

/// ANV's structures start with a header, which shaders skip to reach the root.
pub const STRUCTURE_HEADER_BYTES: u64 = 256;

/// Where a shader table will be.
#[derive(Clone, Copy, Default)]
pub struct Table {
    pub address: u64,
    pub stride: u64,
    pub bytes: u64,
}

/// The input of `launch.c`. Its capture has a placeholder for each descriptor but the null ones, in
/// the order of the scene's bindings.
pub fn describe(
    subgroup_size: Option<u32>,
    scene: &Scene,
    resources: &Resources,
    groups: &[Group],
    tables: &[Table],
) -> Result<String> {
    let mut text = String::new();
    describe_pipeline(&mut text, scene, resources, groups)?;
    subgroup_size.map(|size| writeln!(text, "subgroup {size}")).transpose()?;
    writeln!(text)?;
    describe_launch(&mut text, scene, resources, tables).map(|()| text)
}

/// Has ANV compile a pipeline and submit its launch. `settings` are for its environment. Also
/// returns what ANV printed.
pub fn submit(target: Target, text: &str, settings: &[&str]) -> Result<(Capture, String)> {
    let folder = tempfile::tempdir()?;
    let description = folder.path().join("description");
    fs::write(&description, text)?;
    let run = Command::new(format!("{TOOLS}/with-driver"))
        .args([target.description().chip, "launch", "contents"])
        .args(settings)
        .current_dir(&folder)
        .stdin(File::open(description)?)
        .output()
        .context("cannot start tools/anv/with-driver")?;
    let log = String::from_utf8_lossy(&run.stderr).into_owned();
    ensure!(run.status.success(), "ANV did not take the scene ({})\n{log}", run.status);
    Ok((Capture::new(&run.stdout, &fs::read(folder.path().join("contents"))?)?, log))
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn describe_pipeline(
    out: &mut String,
    scene: &Scene,
    resources: &Resources,
    groups: &[Group],
) -> Result<()> {
    let [robust, nulls] = [scene.robust_buffer_access, scene.null_descriptors].map(u8::from);
    writeln!(out, "features {robust} {nulls}")?;
    for shader in &scene.shaders {
        let path = std::path::absolute(&shader.path)?;
        ensure!(path.extension() == Some("spv".as_ref()), "Mesa cannot compile {}", path.display());
        let stage = match shader.stage {
            Stage::Compute => 0x20,
            Stage::RayGen => 0x100,
            Stage::AnyHit => 0x200,
            Stage::ClosestHit => 0x400,
            Stage::Miss => 0x800,
            Stage::Intersection => 0x1000,
            Stage::Callable => 0x2000,
            other => bail!("Vulkan has no {other} stage"),
        };
        writeln!(out, "stage {stage} {} {}", shader.entry, path.display())?;
        for (id, bytes) in &shader.constants {
            ensure!(
                bytes.len() <= 8,
                "constant {id} has more than the 8 bytes that Mesa can be given"
            );
            writeln!(out, "constant {id} {} {}", bytes.len(), little_endian(bytes))?;
        }
    }
    for group in groups {
        let kind = match group {
            [Some(_), ..] => 0,
            [.., None] => 1,
            [.., Some(_)] => 2,
        };
        let [general, closest, any, intersection] = group.map(|at| at.map_or(-1, |at| at as i64));
        writeln!(out, "group {kind} {general} {closest} {any} {intersection}")?;
    }
    for ((set, number), binding) in &scene.bindings {
        let (kind, count) = (descriptor_type(binding.kind)?, resources.bound(binding).len());
        writeln!(out, "binding {set} {number} {kind} {count}")?;
    }
    let [triangles, aabbs] = [scene.flags.skip_triangles, scene.flags.skip_aabbs].map(u32::from);
    let dispatch_base = u32::from(scene.first_workgroup != [0; 3]);
    writeln!(out, "flags {}", dispatch_base << 4 | triangles << 12 | aabbs << 13)?;
    writeln!(out, "push {}", scene.push_constants.len().next_multiple_of(4))?;
    Ok(writeln!(out, "depth {}", scene.max_recursion_depth)?)
}

fn describe_launch(
    out: &mut String,
    scene: &Scene,
    resources: &Resources,
    tables: &[Table],
) -> Result<()> {
    for ((set, number), binding) in &scene.bindings {
        for (element, resource) in resources.bound(binding).enumerate() {
            let place = format!("{set} {number} {element} {}", descriptor_type(binding.kind)?);
            if binding.is_null(element) {
                if scene.null_descriptors && binding.kind != DescriptorKind::Sampler {
                    writeln!(out, "null {place}")?;
                }
                continue;
            }
            write!(out, "descriptor {place} ")?;
            match resource {
                Resource::Buffer { size, .. } => writeln!(out, "{size} 0")?,
                Resource::AccelerationStructure { .. } => {
                    writeln!(out, "{STRUCTURE_HEADER_BYTES} 0")?;
                }
                Resource::Image { image, sampler } => {
                    writeln!(out, "{}", images::describe(&image, &sampler)?)?
                }
            }
        }
    }
    for dword in resources.bytes(&scene.push_constants).chunks(4) {
        writeln!(out, "dword {}", little_endian(dword))?;
    }
    for Table { address, stride, bytes } in tables {
        writeln!(out, "table {address} {stride} {bytes}")?;
    }
    let ([width, height, depth], [x, y, z]) = (scene.launch, scene.first_workgroup);
    Ok(writeln!(out, "launch {width} {height} {depth} {x} {y} {z}")?)
}

fn descriptor_type(kind: DescriptorKind) -> Result<u32> {
    Ok(match kind {
        DescriptorKind::Sampler => 0,
        DescriptorKind::CombinedImageSampler => 1,
        DescriptorKind::SampledImage => 2,
        DescriptorKind::StorageImage => 3,
        DescriptorKind::UniformTexelBuffer => 4,
        DescriptorKind::StorageTexelBuffer => 5,
        DescriptorKind::UniformBuffer => 6,
        DescriptorKind::StorageBuffer => 7,
        DescriptorKind::AccelerationStructure => 1_000_150_000,
        _ => bail!("a descriptor of the type {kind:?} cannot be given to Mesa"),
    })
}
