//! The shaders of `tests/shaders`, whose code must keep rules of the hardware that show in no result.

use std::fs;

use xelift::{Compiler, Group, Pipeline, Stage, Target, spirv};

/// Bits 19:17 of a descriptor.
const BYPASSES_L1: u32 = 2;
const CACHED_LOAD: u32 = 4;
const WRITE_BACK: u32 = 7;

/// The assembly of a raygen shader. A debug build has held each instruction to the rule checker.
fn assembly(name: &str, target: Target) -> String {
    let bytes = fs::read(format!("tests/shaders/{name}.rgen.spv")).unwrap();
    let module = spirv::Module::parse(&bytes).unwrap();
    let source = spirv::Source::new(&module, module.entry_point("main", Stage::RayGen).unwrap());
    let (compiler, mut pipeline) = (Compiler::new(target), Pipeline::new());
    let shader = pipeline.add_shader(compiler.translate(&[source]).unwrap().remove(0));
    pipeline.add_group(Group::General(shader));
    let compiled = compiler.compile(&pipeline).unwrap();
    compiled.kernels().iter().map(|kernel| compiled.assembly(kernel).unwrap()).collect()
}

/// The line and the descriptor of each message to a unit.
fn messages(assembly: &str, unit: &str) -> Vec<(usize, u32)> {
    let descriptor = |line: &str| {
        let word = line.split_whitespace().rfind(|word| word.starts_with("0x")).unwrap();
        u32::from_str_radix(&word[2..], 16).unwrap()
    };
    let lines = assembly.lines().enumerate();
    let sends = lines.filter(|(_, line)| line.contains(&format!("send.{unit}")));
    sends.map(|(number, line)| (number, descriptor(line))).collect()
}

fn is_fence(descriptor: u32) -> bool {
    descriptor & 0x3F == 0x1F
}

/// The descriptors of the loads, stores and atomics that go to a unit.
fn accesses(assembly: &str, unit: &str) -> Vec<u32> {
    messages(assembly, unit).into_iter().map(|it| it.1).filter(|&it| !is_fence(it)).collect()
}

fn cache_control(descriptor: u32) -> u32 {
    descriptor >> 17 & 7
}

#[test]
fn halves_of_qwords_reach_three_source_instructions() {
    for target in Target::ALL {
        for name in ["strided-src2", "spread-destination"] {
            let assembly = assembly(name, target);
            assert!(assembly.contains("add3") && assembly.contains("bfn"), "{assembly}");
        }
    }
}

#[test]
fn image_accesses_bypass_l1_from_xe2_on() {
    for target in [Target::Xe2, Target::Xe3] {
        let typed = accesses(&assembly("images", target), "tgm");
        assert_eq!(Vec::from_iter(typed.into_iter().map(cache_control)), [BYPASSES_L1; 5]);
    }
}

#[test]
fn a_message_to_scratch_has_eight_dwords_only_from_xe2_on() {
    let longest = Target::ALL.map(|target| {
        let all = accesses(&assembly("scratch-array", target), "ugm").into_iter();
        let to_scratch = all.filter(|descriptor| descriptor >> 29 == 2);
        to_scratch.map(|descriptor| [1, 2, 3, 4, 8][descriptor as usize >> 12 & 7]).max()
    });
    assert_eq!(longest, [Some(4), Some(8), Some(8)]);
}

#[test]
fn an_acquiring_fence_waits_for_its_atomic() {
    for target in Target::ALL {
        let assembly = assembly("acquire", target);
        let lines = Vec::from_iter(assembly.lines());
        let mut loads = messages(&assembly, "ugm").into_iter();
        let (atomic, _) = loads.find(|it| cache_control(it.1) == BYPASSES_L1).unwrap();
        let (fence, _) = messages(&assembly, "tgm").into_iter().find(|it| is_fence(it.1)).unwrap();
        let token = lines[atomic].rsplit_once('$').unwrap().1.trim_end_matches('}');
        let waits = |line: &&str| {
            let names = [format!("${token}.dst"), format!("${token}}}"), "sync.allwr".into()];
            names.iter().any(|name| line.contains(name))
        };
        assert!(lines[atomic + 1..=fence].iter().any(waits), "{assembly}");
    }
}

#[test]
fn a_frame_has_one_cache_policy() {
    for target in Target::ALL {
        for descriptor in accesses(&assembly("frame-array", target), "ugm") {
            let is_store = descriptor & 0x3F == 4;
            assert_eq!(cache_control(descriptor), if is_store { WRITE_BACK } else { CACHED_LOAD });
        }
    }
}

#[test]
fn a_coherent_vector_is_one_uncached_load_and_one_store() {
    for target in Target::ALL {
        let mut uncached = accesses(&assembly("volatile-image", target), "ugm");
        uncached.retain(|&descriptor| cache_control(descriptor) == BYPASSES_L1);
        assert_eq!(uncached, [0x0444_3580, 0x0404_3584]);
    }
}

#[test]
fn a_volatile_image_load_evicts_l1_on_xe_hpg() {
    let assembly = assembly("volatile-image", Target::XeHpg);
    let [(fence, descriptor)] = messages(&assembly, "tgm")[..] else { panic!("{assembly}") };
    assert_eq!(descriptor, 0x0210_161F);
    assert!(fence < messages(&assembly, "dc1")[0].0);
}

#[test]
fn gradients_go_to_the_sampler() {
    const SAMPLE_D: u32 = 4;
    for target in Target::ALL {
        let types = accesses(&assembly("images", target), "smpl").into_iter();
        assert_eq!(types.filter(|descriptor| descriptor >> 12 & 0x1F == SAMPLE_D).count(), 1);
    }
}
