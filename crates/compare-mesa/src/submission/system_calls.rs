//! The real `open`, `ioctl` and `mmap`, against the preloaded stand-in of `tools/anv`.
//!
//! That stand-in executes nothing, so the test runs on the simulator what it was given.

use std::process::Command;
use std::{env, fs};

use xelift::Target;
use xelift::device::FaultKind;
use xelift::drm::Gpu;
use xelift::scene::RunError;
use xelift::sim::{Options, Simulator};
use xelift::sim_drm::Streamer;

use super::{launch, scene};
use crate::capture::Capture;
use crate::driver::TOOLS;

const SCENE: &str = "scenes/shadows";

/// The half of the test that runs with the stand-in preloaded. No file has the node's name.
fn submit(model: &str) {
    let mut gpu = Gpu::open("xe-stand-in".as_ref(), Default::default()).unwrap();
    let expected = match model {
        "dg2" => "xe-hpg, PCI ID 0x56a0 revision 8, driver xe, 32 Xe cores of 16 EUs, 16384 MiB",
        "dg2-i915" => {
            "xe-hpg, PCI ID 0x56a0 revision 8, driver i915, 32 Xe cores of 16 EUs, 16384 MiB"
        }
        "ptl" => "xe3, PCI ID 0xb080 revision 4, driver xe, 12 Xe cores of 8 EUs, integrated",
        _ => "xe2, PCI ID 0xe20b revision 0, driver xe, 20 Xe cores of 8 EUs, 12288 MiB",
    };
    assert_eq!(gpu.info().to_string(), expected);
    let Err(RunError::Simulator(fault)) = launch(&scene(SCENE), None, &mut gpu) else { panic!() };
    assert_eq!(fault.kind(), FaultKind::Hang, "{fault}");

    drop(gpu);
    let mappings = fs::read_to_string("/proc/self/maps").unwrap();
    assert!(!mappings.lines().any(|line| line.contains("rw-s") && line.contains("xe-stand-in")));
}

#[test]
#[ignore = "needs gcc"]
fn a_launch_arrives_whole_through_the_real_system_calls() {
    if let Ok(model) = env::var("XE_STAND_IN") {
        return submit(&model);
    }
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("stand-in.so");
    let mut gcc = Command::new("gcc");
    gcc.args(["-shared", "-fPIC", &format!("{TOOLS}/stand-in.c"), "-o"]).arg(&library);
    assert!(gcc.status().unwrap().success());

    for (model, target) in [
        ("dg2", Target::XeHpg),
        ("dg2-i915", Target::XeHpg),
        ("bmg", Target::Xe2),
        ("ptl", Target::Xe3),
    ] {
        let child = Command::new(env::current_exe().unwrap())
            .args(["--ignored", "through_the_real_system_calls"])
            .envs([("XE_STAND_IN", model), ("XE_STAND_IN_CAPTURE", "1")])
            .env("LD_PRELOAD", &library)
            .current_dir(&folder)
            .output()
            .unwrap();
        assert!(child.status.success(), "{model}: {}", String::from_utf8_lossy(&child.stdout));

        let take = |name| {
            let path = folder.path().join(name);
            fs::read(&path).inspect(|_| fs::remove_file(&path).unwrap()).unwrap()
        };
        let capture = Capture::new(&take("steps"), &take("contents")).unwrap();
        let mut machine = capture.load(Simulator::new(target, crate::options(target, 0))).unwrap();
        let direct = &mut Simulator::new(target, Options::default());
        let picture = &launch(&scene(SCENE), None, direct).unwrap().outputs[0];
        let holds_picture = |gpu: &Simulator| {
            capture.contents.iter().any(|(&address, bytes)| {
                let now = gpu.read(address, bytes.len()).unwrap();
                (0..now.len()).step_by(64).any(|start| now[start..].starts_with(picture))
            })
        };
        assert!(!holds_picture(&machine.gpu));
        Streamer::default()
            .run(&mut machine, capture.batch, &mut |_| Ok(Default::default()))
            .unwrap();
        assert!(holds_picture(&machine.gpu), "{model}");
    }
}
