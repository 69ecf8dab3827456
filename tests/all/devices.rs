//! `--device` and `xelift selftest`. Nothing here opens a real device, or lists them, which would.

use std::fs;

use xelift::Target;
use xelift::sim_drm::Model;

use crate::command_line::Folder;

#[test]
fn a_run_on_the_stand_in_takes_its_target_from_the_model_and_gives_a_time() {
    let folder = Folder::with(&[]);
    for device in ["sim-drm", "sim-drm --target dg2", "sim-drm:A380"] {
        let text = folder.stdout(&format!("run $/scene.toml --out out --device {device}"));
        assert!(text.starts_with("the launch took ") && text.contains("as expected"), "{text}");
        let stats = fs::read(folder.0.path().join("out/stats.json")).unwrap();
        let stats: serde_json::Value = serde_json::from_slice(&stats).unwrap();
        assert!(stats["gpu_nanoseconds"].as_u64() > Some(0) && stats["threads"].is_null());
    }
}

#[test]
fn a_wrong_device_is_explained() {
    let folder = Folder::with(&[]);
    for (arguments, code, words) in [
        ("--device cpu", 2, "the devices are sim, sim-drm"),
        ("--device gpu:x", 2, "`xelift devices`"),
        ("--device sim-drm:gtx", 2, "a750, a770-xe"),
        ("--device sim-drm:a750 --target xe2", 1, "`--target` is xe2, but sim-drm:a750 is xe-hpg"),
        ("--device gpu:4000000", 1, "GPU"),
        ("--device sim-drm --instruction-limit 5", 1, "the GPU did not reach the end of a batch ("),
    ] {
        let error = folder.failure(&format!("run $/scene.toml {arguments}"), code);
        assert!(error.contains(words), "{error}");
    }
    folder.failure("selftest --device gpu:4000000", 1);
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 0);
}

#[test]
fn the_self_test_passes_on_every_model_away_from_the_checkout() {
    let folder = Folder::with(&[]);
    for model in Model::ALL {
        let text = folder.stdout(&format!("selftest --device sim-drm:{}", model.name));
        let report = fs::read_to_string(folder.0.path().join("xelift-selftest.txt")).unwrap();
        assert!(text.starts_with(&report) && report.ends_with(" passed, 0 failed.\n"), "{report}");
        assert!(report.contains(&format!("driver {}", model.driver.name())), "{report}");
        // The stand-in sets this as Linux does, so the probe has to tell the generations apart.
        let answer = if model.target == Target::XeHpg { "no" } else { "yes" };
        assert!(
            report.contains(&format!("any-hit shader spawn the handler? {answer}")),
            "{report}"
        );
    }
}
