//! `xelift run`.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

fn run(scene: &Path, out: &Path) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_xelift"));
    command.arg("run").arg(scene).args(["--target", "xe-hpg", "--seed", "5", "--out"]).arg(out);
    command.output().unwrap()
}

/// Runs a copy of the triangle example in which one file is edited, and expects it to fail.
fn failure(file: &str, from: &str, to: &str) -> (String, bool) {
    let folder = tempfile::tempdir().unwrap();
    for name in ["scene.toml", "shaders.clif", "color.bin"] {
        fs::copy(Path::new("examples/triangle").join(name), folder.path().join(name)).unwrap();
    }
    let path = folder.path().join(file);
    fs::write(&path, fs::read_to_string(&path).unwrap().replacen(from, to, 1)).unwrap();
    let out = folder.path().join("out");
    let output = run(&folder.path().join("scene.toml"), &out);
    assert_eq!(output.status.code(), Some(1));
    (String::from_utf8(output.stderr).unwrap(), out.join("color.png").exists())
}

#[test]
fn a_run_writes_its_outputs_a_picture_and_its_counts() {
    let out = tempfile::tempdir().unwrap();
    let output = run(Path::new("examples/triangle/scene.toml"), out.path());
    assert!(output.status.success(), "{output:?}");
    let read = |name| fs::read(out.path().join(name)).unwrap();
    assert_eq!(read("color.bin").len(), 48 * 48 * 4);
    assert!(read("color.png").starts_with(b"\x89PNG"));
    let stats: serde_json::Value = serde_json::from_slice(&read("stats.json")).unwrap();
    // Each walker thread has one fence, and its lanes go on in at least one more thread.
    assert_eq!(stats["fences"], 48 * 48 / 8);
    assert!(stats["threads"].as_u64() >= Some(2 * 48 * 48 / 8));
}

#[test]
fn a_wrong_picture_is_written_and_fails() {
    let (message, is_written) = failure("shaders.clif", "0x1.8p-2", "0x1.8p-1");
    assert!(message.contains("`color` misses its expected file") && is_written, "{message}");
}

#[test]
fn mistakes_are_reported_with_their_place_and_write_nothing() {
    for (file, from, to, expected) in [
        ("scene.toml", "blas = \"triangle\"", "blas = \"square\"", "scene.toml:21"),
        ("scene.toml", "entry = \"sky\"", "entry = \"sea\"", "scene.toml:8"),
        ("scene.toml", "1 = { storage", "2 = { storage", "set 0, binding 1, which is not bound"),
        ("shaders.clif", "stage: closest_hit", "stage: callable", "no closest_hit shader"),
        ("scene.toml", "color.bin", "colour.bin", "colour.bin"),
        ("shaders.clif", "stage: miss", "stage: miss\n; local_bytes: 4065", "scene.toml:8"),
        ("shaders.clif", "fn0(v1)", "fn0(v2)", "shaders.clif:17"),
    ] {
        let (message, is_written) = failure(file, from, to);
        assert!(message.contains(expected) && !is_written, "{message}");
    }
}
