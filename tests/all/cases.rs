//! The scenes of `tests/cases`. Each is small, and holds one thing to its right result.

use std::{fs, panic};

use crate::scenes::check_scene;

#[test]
fn every_case_gives_its_expected_outputs() {
    let folders = fs::read_dir("tests/cases").unwrap().map(|entry| entry.unwrap().path());
    let scenes: Vec<_> = folders.map(|folder| folder.join("scene.toml")).collect();
    assert!(!scenes.is_empty());
    let fails = |scene: &&str| panic::catch_unwind(|| check_scene(scene, 2)).is_err();
    let failed: Vec<_> = scenes.iter().map(|path| path.to_str().unwrap()).filter(fails).collect();
    assert!(failed.is_empty(), "{failed:#?}");
}
