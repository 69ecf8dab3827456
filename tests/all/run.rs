//! `xelift run`.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

fn run(scene: &Path, out: &Path) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_xelift"));
    command.arg("run").arg(scene).args(["--target", "xe-hpg", "--seed", "5", "--out"]).arg(out);
    command.args(["--instruction-limit", "10000"]).output().unwrap()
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
fn a_shader_that_wants_more_memory_than_the_scene_gives_is_told_so() {
    let folder = tempfile::tempdir().unwrap();
    let scene = folder.path().join("scene.toml");
    let shader = include_str!("../../docs/ir.md").split("```").nth(1).unwrap();
    fs::write(folder.path().join("a.CLIF"), shader.strip_prefix("clif").unwrap()).unwrap();
    for (rest, expected) in [
        ("push_constants.address = 'b'\nbuffer.b.size = 12", "byte 12 of `b`, which has 12"),
        ("", "read 8 bytes of push constants, but the launch gives 0"),
    ] {
        // A comment that was not saved as UTF-8 does no harm.
        let text = format!("\nlaunch = 4\nraygen.shader = 'a.CLIF'\n{rest}");
        fs::write(&scene, [b"# caf\xe9", text.as_bytes()].concat()).unwrap();
        let message = String::from_utf8(run(&scene, folder.path()).stderr).unwrap();
        assert!(message.contains(expected), "{message}");
    }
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
        ("scene.toml", "1 = { storage", "2 = { storage", "binding 1 is not bound"),
        ("scene.toml", "1 = { storage", "2 = { storage", "shaders.clif:38` needs a storage image"),
        ("scene.toml", "1 = { storage", "2 = { storage", "scene.toml:13:6"),
        ("shaders.clif", "fn2(v0, v0, v0)", "fn2(v0, v1, v0)", "needs an acceleration structure"),
        (
            "shaders.clif",
            "fn3(v0, v1, v0)",
            "fn3(v0, v0, v0)",
            "is bound as `acceleration_structure`",
        ),
        ("scene.toml", "entry = \"sky\"", "entry = \"sea\"", "`entry` can be `sky`"),
        ("scene.toml", "[48, 48]", "[8, 8]", "the 256 bytes of `color`: it has 9216"),
        ("shaders.clif", "stage: closest_hit", "stage: callable", "no closest_hit shader"),
        ("scene.toml", "color.bin", "colour.bin", "scene.toml:27"),
        ("shaders.clif", "stage: miss", "stage: miss\n; local_bytes: 4065", "scene.toml:8"),
        ("shaders.clif", "fn0(v1)", "fn0(v2)", "shaders.clif:17"),
    ] {
        let (message, is_written) = failure(file, from, to);
        assert!(message.contains(expected) && !is_written, "{message}");
    }
}

#[test]
fn faults_are_reported_with_their_cause_and_write_the_outputs_so_far() {
    for (file, from, to, expected) in [
        ("scene.toml", "[[miss]]\nshader", "#", "reaches miss record 0, but the table has 0"),
        ("scene.toml", "[[hit]]\nclosest_hit", "#", "add a `[[hit]]`"),
        (
            "scene.toml",
            "\"triangle\"\n",
            "\"triangle\"\nsbt_offset = 3",
            "hit record 3, but the table has 1",
        ),
        ("shaders.clif", "v14, v0, v0, v0", "v14, v0, v0, v1", "scene.toml:7:3"),
        ("shaders.clif", "v15+8", "v15+800", "past the end of a payload"),
        (
            "shaders.clif",
            "    return",
            "jump block1\nblock1:\njump block1",
            "`--instruction-limit`",
        ),
    ] {
        let (message, is_written) = failure(file, from, to);
        assert!(message.contains(expected) && is_written, "{message}");
    }
}

#[test]
fn a_flag_makes_a_scene_robust() {
    let folder = tempfile::tempdir().unwrap();
    for entry in fs::read_dir("tests/cases/robust-buffers").unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    let scene = folder.path().join("scene.toml");
    let text = fs::read_to_string(&scene).unwrap();
    fs::write(&scene, text.replace("robust_buffer_access = true", "")).unwrap();
    let passes = |flags: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_xelift"));
        command.arg("run").arg(&scene).args(flags).arg("--out").arg(folder.path().join("out"));
        command.output().unwrap().status.success()
    };
    assert_eq!([passes(&[]), passes(&["--robust-buffer-access"])], [false, true]);
}
