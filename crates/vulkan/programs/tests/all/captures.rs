//! Runs the other tests again with `--capture`, and replays the scenes that this writes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../..");
const LIBRARY: &str = "a_stored_library_is_linked";

/// An empty folder.
fn folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// Runs a test with these options of `tools/vulkan`.
fn run(test: &str, folder: &Path, options: &[&str]) -> Output {
    // The process's own executable is the C library's loader.
    let tests = fs::canonicalize(std::env::args().next().unwrap()).unwrap();
    Command::new(format!("{ROOT}/tools/vulkan"))
        .args(["--build", "dev", "--capture", "."])
        .args(options)
        .args([tests.as_os_str(), test.as_ref(), "--nocapture".as_ref()])
        .current_dir(folder)
        .env_remove("VK_INSTANCE_LAYERS")
        .output()
        .unwrap()
}

/// The folders of the scenes, in order.
fn capture(test: &str, folder: &Path, options: &[&str]) -> Vec<PathBuf> {
    let output = run(test, folder, options);
    assert!(output.status.success(), "{}", errors(&output));
    let mut scenes = Vec::from_iter(fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()));
    scenes.sort();
    scenes
}

fn errors(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

fn replay(package: &str, arguments: &[&str], scene: &Path) -> Output {
    let target = std::env::var("XELIFT_TARGET").unwrap_or("xe2".to_owned());
    Command::new("cargo")
        .args(["run", "--quiet", "--locked", "--package", package, "--"])
        .args(arguments)
        .args(["--target", &target])
        .arg(scene.join("scene.toml"))
        .current_dir(ROOT)
        .output()
        .unwrap()
}

/// Replays a scene with both compilers. Gives xelift's outputs, which must be the layer's to the bit.
fn outputs(scene: &Path) -> Vec<Vec<u32>> {
    let (out, device) = (scene.join("out"), std::env::var("XELIFT_DEVICE"));
    let device = device.as_deref().unwrap_or("sim");
    let run = replay("xelift", &["run", "--device", device, "--out", out.to_str().unwrap()], scene);
    assert!(run.status.success(), "{}", errors(&run));
    let compared = replay("compare-mesa", &[], scene);
    assert!(compared.status.success(), "{}", errors(&compared));

    let files =
        fs::read_dir(scene).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    let outputs = files.filter_map(|file| {
        let found =
            fs::read(out.join(format!("{}.bin", file.strip_suffix(".expected.bin")?))).unwrap();
        assert_eq!(found, fs::read(scene.join(&file)).unwrap(), "{file}");
        Some(Vec::from_iter(found.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it))))
    });
    let mut outputs = Vec::from_iter(outputs);
    outputs.sort_by_key(Vec::len);
    outputs
}

#[test]
fn a_dispatch_and_a_trace_through_a_library_are_replayed() {
    let [dispatch, trace] = &capture(LIBRARY, &folder("library"), &[])[..] else { panic!() };
    assert_eq!(outputs(dispatch), [[4, 1, 1, 0, 0]]);
    assert_eq!(outputs(trace), [[1, 1, 107, 1, 0]]);
}

#[test]
fn the_queries_of_wgpu_are_replayed() {
    let scenes = capture("ray_queries_find", &folder("wgpu"), &[]);
    assert_eq!(outputs(scenes.last().unwrap()), [[1, 103, 1, 205]]);
}

#[test]
fn every_descriptor_is_replayed() {
    let scenes = capture("each_kind_of_descriptor", &folder("descriptors"), &[]);
    let [pointed_at, image, numbers] = &outputs(&scenes[0])[..] else { panic!() };
    assert_eq!([pointed_at[0], image[3]], [7, 10.5_f32.to_bits()]);
    assert_eq!(numbers[38..40], [1021_f32.to_bits(), 39]);
}

#[test]
fn launches_are_chosen_by_the_numbers_in_the_log() {
    let folder = folder("chosen");
    let log = errors(&run(LIBRARY, &folder, &["--log", "--launches", "2,7-"]));
    let trace = log.lines().find(|it| it.starts_with("xelift: launched 4 × 1 × 1 rays")).unwrap();
    assert!(trace.ends_with("(launch 2)"), "{log}");
    // A second run replaces nothing.
    let scenes = capture(LIBRARY, &folder, &["--launches", "2-3"]);
    assert_eq!(scenes, ["launch-0002", "launch-0002-2"].map(|it| folder.join(it)));

    for wrong in ["0", "3-2", "-4", "one"] {
        let output = run(LIBRARY, &folder, &["--launches", wrong]);
        let message = format!("XELIFT_LAUNCHES: `{wrong}` is no launch");
        assert!(!output.status.success() && errors(&output).contains(&message), "{wrong}");
    }
}

#[test]
fn a_launch_that_strays_past_a_buffer_does_so_again_in_its_scene() {
    let scenes = capture("a_store_just_past", &folder("fault"), &["--launches", "2"]);
    let error = errors(&replay("xelift", &["run"], &scenes[0]));
    assert!(error.contains("reaches byte 16 of `buffer0`, which has 16"), "{error}");
}

#[test]
fn a_store_past_a_buffer_is_traced_profiled_and_explained() {
    let traced = errors(&run("a_store_just_past", &folder("trace"), &["--trace", "0"]));
    for part in ["    store 0x", "it is byte 16 of the 16", "at global invocation ID [0, 0, 0]"] {
        assert!(traced.contains(part), "{traced}");
    }
    let folder = folder("profile");
    let profiled =
        errors(&run("a_store_just_past", &folder, &["--profile", "p", "--launches", "1"]));
    assert_eq!(profiled.matches("lanes  shader").count(), 1, "{profiled}");
    assert!(folder.join("p/launch-0001.heat.png").is_file());
}
