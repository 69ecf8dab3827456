//! Every way in which the kernel can fail gives its error, and leaks nothing.

use xelift_drm::Errno;

use super::*;
use crate::Mishap;

/// One model for each driver.
const MODELS: [&Model; 2] = [&Model::ALL[0], &Model::ALL[3]];

#[test]
fn each_call_can_fail_in_each_way() {
    let ways = [
        (Errno::NOMEM, FaultKind::OutOfMemory, "close other programs"),
        (Errno::NOSPC, FaultKind::OutOfMemory, "close other programs"),
        (Errno::ACCES, FaultKind::Unavailable, "security policy"),
        (Errno::NODEV, FaultKind::DeviceLost, "open the device again"),
        (Errno::INVAL, FaultKind::Unavailable, "xelift selftest"),
    ];
    for model in MODELS {
        let (stand_in, mut gpu) = open(model);
        let idle = stand_in.usage();
        use_everything(&mut gpu).unwrap();
        let calls = stand_in.calls();
        let last_submission = calls.iter().rposition(|name| is_submission(name)).unwrap();
        for (index, name) in calls.iter().enumerate() {
            for (errno, kind, advice) in ways {
                let stand_in = StandIn::new(model, Default::default());
                stand_in.fail_call(index, errno);
                let fault = stand_in.open(Options::default()).and_then(|mut gpu| {
                    let outcome = use_everything(&mut gpu);
                    // What fails to be freed, or may still be in use, is freed with the file.
                    if index < last_submission {
                        let Usage { buffers, mappings, bindings, .. } = stand_in.usage();
                        assert_eq!((buffers, mappings), (idle.buffers, idle.mappings), "{name}");
                        assert!(bindings <= buffers, "{name}");
                        use_everything(&mut gpu).expect("the device still works");
                    }
                    outcome
                });
                let fault = fault.expect_err(name);
                assert_eq!(fault.kind(), kind, "{fault}");
                assert!(
                    fault.message().contains(name) && fault.message().contains(advice),
                    "{fault}"
                );
                assert_eq!(stand_in.usage(), Usage::default());
            }
        }
    }
}

#[test]
fn an_interrupted_call_is_made_again() {
    for model in MODELS {
        let (stand_in, mut gpu) = open(model);
        use_everything(&mut gpu).unwrap();
        for (index, _) in stand_in.calls().iter().enumerate().filter(|(_, name)| **name != "mmap") {
            let stand_in = StandIn::new(model, Default::default());
            stand_in.fail_call(index, [Errno::INTR, Errno::AGAIN][index % 2]);
            use_everything(&mut stand_in.open(Options::default()).unwrap()).unwrap();
        }
    }
}

#[test]
fn a_hang_or_a_ban_loses_the_device_and_a_new_one_works() {
    let mishaps = [
        (Mishap::Hang, FaultKind::Hang, "did not reach the end"),
        (Mishap::Skip, FaultKind::Hang, "did not reach the end"),
        (Mishap::Silence, FaultKind::Hang, "within 30s"),
        (Mishap::Ban, FaultKind::DeviceLost, "banned"),
    ];
    for model in MODELS {
        for (mishap, kind, words) in mishaps {
            let (stand_in, mut gpu) = open(model);
            use_everything(&mut gpu).unwrap();
            stand_in.befall(mishap);
            let fault = use_everything(&mut gpu).unwrap_err();
            assert!(fault.kind() == kind && fault.message().contains(words), "{fault}");
            assert_eq!(use_everything(&mut gpu).unwrap_err().kind(), FaultKind::DeviceLost);
            drop(gpu);
            assert_eq!(stand_in.usage(), Usage::default());
            use_everything(&mut stand_in.open(Options::default()).unwrap()).unwrap();
        }
    }
}

#[test]
fn memory_runs_out_and_comes_back() {
    for model in MODELS {
        let (_, mut gpu) = open(model);
        let taken = Vec::from_iter(std::iter::from_fn(|| gpu.allocate(3 << 30, 64).ok()));
        assert_eq!(gpu.allocate(3 << 30, 64).unwrap_err().kind(), FaultKind::OutOfMemory);
        gpu.free(taken[0]).unwrap();
        gpu.allocate(3 << 30, 64).unwrap();
    }
}

#[test]
fn an_unknown_gpu_is_named() {
    const OLDER: [Model; 2] =
        [Model { pci_id: 0x9A49, ..Model::ALL[0] }, Model { pci_id: 0x9A49, ..Model::ALL[3] }];
    for model in &OLDER {
        let stand_in = StandIn::new(model, Default::default());
        let fault = stand_in.open(Options::default()).unwrap_err();
        assert_eq!(fault.kind(), FaultKind::Unavailable);
        assert!(fault.message().starts_with("the GPU 0x9a49 is not supported; xelift runs on"));
        assert_eq!(stand_in.usage(), Usage::default());
    }
}
