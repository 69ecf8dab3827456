//! The machine code that Mesa and IGC make.

use std::fs;
use std::process::Command;

use object::{Object, ObjectSection, SectionKind};

use crate::Target;
use crate::scene::Scene;

#[path = "../../tests/all/calibration/ocloc.rs"]
mod ocloc;

/// Nothing, unless all the scene's shaders are SPIR-V.
pub(super) fn mesa_kernels(target: Target, scene: &Scene, width: Option<u32>) -> Vec<Vec<u8>> {
    let mut files = Vec::from_iter(scene.shaders.iter().map(|shader| &shader.path));
    files.dedup();
    if files.iter().any(|file| file.extension() != Some("spv".as_ref())) {
        return Vec::new();
    }
    let folder = tempfile::tempdir().unwrap();
    let run = Command::new("tools/anv/anv-stats")
        .args(["--device", target.description().chip, "--runs", "1", "--asm"])
        .arg(folder.path())
        .args(width.map(|lanes| format!("--subgroup-size={lanes}")))
        .args(&files)
        .output()
        .unwrap();
    // A scene that Mesa refuses witnesses nothing, which can only make the census stricter.
    if !run.status.success() {
        println!("Mesa refuses {files:?}: {}", String::from_utf8_lossy(&run.stderr));
    }
    let paths = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
    let binaries = paths.filter(|path| path.extension() == Some("bin".as_ref()));
    binaries.map(|path| fs::read(path).unwrap()).collect()
}

pub(super) fn igc_kernels(target: Target) -> Vec<Vec<u8>> {
    let workgroups = ocloc::widths(target).map(|width| ocloc::compile_workgroups(target, width));
    workgroups.chain([ocloc::compile(target)]).flat_map(|binary| kernels_of(&binary)).collect()
}

fn kernels_of(binary: &[u8]) -> Vec<Vec<u8>> {
    let elf = object::File::parse(binary).unwrap();
    let kernels = elf.sections().filter(|section| section.kind() == SectionKind::Text);
    kernels.map(|section| section.data().unwrap().to_vec()).collect()
}
