//! Holds the forms of xelift's instructions against those that Mesa and IGC emit.
//!
//! The compiler and the simulator share their idea of the hardware, so neither can notice a form
//! that no GPU takes. One that neither of Intel's compilers emits must therefore be listed in
//! `tests/census`, under the source that allows it.

mod form;
mod peers;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::scene::{Runtime, Scene};
use crate::{CompileOptions, CompiledPipeline, Compiler, Target, filetest, fuzzing, isa};

#[derive(Default)]
struct Census(BTreeSet<String>);

impl Census {
    /// Stops at the first bytes that are no instruction, such as the padding after a kernel.
    fn count(&mut self, target: Target, mut code: &[u8]) {
        while let Ok((inst, length)) = isa::decode(target, code) {
            self.0.extend(form::forms(&inst));
            code = &code[length..];
        }
    }

    fn count_pipeline(&mut self, compiled: &CompiledPipeline) {
        for kernel in compiled.kernels() {
            self.count(compiled.target(), compiled.kernel_code(kernel));
        }
    }
}

/// The entries of some of the project's folders.
fn entries(folders: &[&str]) -> Vec<PathBuf> {
    let entries = folders.iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn scenes() -> Vec<Scene> {
    let folders =
        entries(&["tests/scenes", "tests/cases", "tests/shaders", "examples"]).into_iter();
    let files = folders.map(|folder| folder.join("scene.toml")).filter(|file| file.exists());
    files.map(|file| Scene::load(file).unwrap()).collect()
}

/// The shaders that have no scene, each as that of a scene.
fn lone_shaders() -> Vec<Scene> {
    let is_spirv = |path: &PathBuf| path.extension() == Some("spv".as_ref());
    let scene = |path: PathBuf| {
        Scene::parse(&format!("launch = 1\nraygen.shader = {path:?}"), "scene.toml").unwrap()
    };
    entries(&["tests/shaders"]).into_iter().filter(is_spirv).map(scene).collect()
}

/// The forms in a list. A paragraph is a comment that names a source and its line, then forms.
fn listed(path: &Path) -> BTreeSet<String> {
    let mut forms = BTreeSet::new();
    for paragraph in fs::read_to_string(path).unwrap().split("\n\n") {
        let (comments, lines): (Vec<_>, Vec<_>) =
            paragraph.lines().partition(|it| it.starts_with('#'));
        let cites_line = |comment: &&str| {
            comment.split(':').skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        };
        assert!(lines.is_empty() || comments.iter().any(cites_line), "no source:\n{paragraph}");
        forms.extend(lines.into_iter().map(str::to_owned));
    }
    forms
}

fn list_path(target: Target) -> PathBuf {
    format!("tests/census/{target}.txt").into()
}

/// The forms that are listed for earlier targets with the same rules for operands.
fn inherited(target: Target) -> BTreeSet<String> {
    let earlier = Target::ALL.into_iter().take_while(|&it| it != target);
    let alike = earlier.filter(|it| it.description().encoding == target.description().encoding);
    alike.flat_map(|it| listed(&list_path(it))).collect()
}

fn take(target: Target) {
    let (mut ours, mut theirs) = (Census::default(), Census::default());
    for scene in scenes().iter().chain(&lone_shaders()) {
        let runtime = Runtime::load(scene).unwrap();
        let widths = match scene.compute {
            Some(_) => vec![Some(target.lanes()), Some(2 * target.lanes())],
            None => vec![None],
        };
        for subgroup_size in widths {
            let options = CompileOptions { subgroup_size, verify: false, ..Default::default() };
            let compiler = Compiler::new(target).with_options(options);
            // Xe-HPG has no doubles.
            let Ok(compiled) = compiler.compile(runtime.pipeline()) else { continue };
            ours.count_pipeline(&compiled);
            let kernels = peers::mesa_kernels(target, scene, subgroup_size);
            kernels.iter().for_each(|code| theirs.count(target, code));
        }
    }
    peers::igc_kernels(target).iter().for_each(|code| theirs.count(target, code));
    let tests = filetest::tests::compiled(target).into_iter();
    let random = fuzzing::differential::compiled(target).chain(fuzzing::pipeline::compiled(target));
    tests.chain(random).for_each(|compiled| ours.count_pipeline(&compiled));

    let path = list_path(target);
    let (listed, only_ours) = (listed(&path), &ours.0 - &theirs.0);
    let lines = |forms: BTreeSet<String>| Vec::from_iter(forms).join("\n");
    let new = &(&only_ours - &listed) - &inherited(target);
    println!("{target}: {} forms, {} of them only xelift's", ours.0.len(), only_ours.len());
    // Newer peers may emit more, so only what xelift no longer emits is stale.
    let stale = &listed - &ours.0;
    assert!(
        new.is_empty() && stale.is_empty(),
        "drop these forms, or list them in {0}:\n{1}\n\nremove these forms from {0}:\n{2}\n\n",
        path.display(),
        lines(new),
        lines(stale)
    );
}

#[test]
#[ignore = "needs Mesa and ocloc"]
fn every_form_for_xe_hpg_has_a_witness_or_a_source() {
    take(Target::XeHpg);
}

#[test]
#[ignore = "needs Mesa and ocloc"]
fn every_form_for_xe2_has_a_witness_or_a_source() {
    take(Target::Xe2);
}

#[test]
#[ignore = "needs Mesa and ocloc"]
fn every_form_for_xe3_has_a_witness_or_a_source() {
    take(Target::Xe3);
}
