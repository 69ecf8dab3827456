//! What the self-test runs. The scenes are built into the program, so an installed one has them.

/// A scene, with the files of its shaders.
pub struct Embedded {
    pub path: &'static str,
    pub text: &'static str,
    pub shaders: &'static [(&'static str, &'static [u8])],
}

macro_rules! embed {
    ($folder:literal, $scene:literal: $($shader:literal)+) => {
        Embedded {
            path: concat!($folder, "/", $scene),
            text: include_str!(concat!("../../../../", $folder, "/", $scene)),
            shaders: &[$(($shader, include_bytes!(concat!("../../../../", $folder, "/", $shader)))),+],
        }
    };
    ($folder:literal: $($shader:literal)+) => { embed!($folder, "scene.toml": $($shader)+) };
}
pub(super) use embed;

/// A scene whose outputs must be the simulator's.
pub struct Step {
    pub name: &'static str,
    /// The doubts of the hardware sheets on which this is the first step to depend.
    pub doubts: &'static str,
    pub scene: Embedded,
}

const fn step(name: &'static str, doubts: &'static str, scene: Embedded) -> Step {
    Step { name, doubts, scene }
}

/// Each step needs little more of the hardware than those before it.
#[rustfmt::skip]
pub const STEPS: &[Step] = &[
    step("store", "S1", embed!("selftest", "store.toml": "store.wgsl")),
    step("slices", "S5", embed!("selftest", "slices.toml": "slices.wgsl")),
    step("arithmetic", "", embed!("selftest", "arithmetic.toml": "arithmetic.wgsl")),
    step("scratch", "", embed!("selftest", "scratch.toml": "scratch.wgsl")),
    step("images", "", embed!("selftest", "images.toml": "images.wgsl")),
    step("sampler", "S2", embed!("selftest", "sampler.toml": "sampler.wgsl")),
    step("image layouts", "S6", embed!("selftest", "layouts.toml": "layouts.wgsl")),
    step("shared memory", "", embed!("selftest", "shared.toml": "shared.wgsl")),
    step("ray query", "D2 D3 D4", embed!("selftest", "query.toml": "query.wgsl")),
    step("raygen", "S3 S4 D1 D12 D20", embed!("selftest", "raygen.toml": "raygen.clif")),
    step("ray query in raygen", "", embed!("examples/queries": "shaders.clif")),
    step("trace", "D5 D17 D18",
        embed!("examples/protocol": "raygen.clif" "miss.clif" "closest_hit.clif")),
    step("miss and closest hit", "", embed!("examples/triangle": "shaders.clif")),
    step("callable", "D7", embed!("examples/callables": "shaders.clif")),
    step("any hit", "", embed!("examples/cutout": "shaders.clif")),
    step("intersection", "D9", embed!("examples/spheres": "shaders.clif")),
    step("scene: shadows", "",
        embed!("tests/scenes/shadows": "main.rgen.spv" "lit.rchit.spv" "shadow.rmiss.spv" "sky.rmiss.spv")),
    step("scene: textures", "",
        embed!("tests/scenes/textures": "main.rgen.spv" "tile.rchit.spv" "backdrop.rmiss.spv")),
    step("scene: images", "D13", embed!("tests/scenes/images": "main.rgen.spv" "echo.rcall.spv")),
    step("scene: built-ins", "D8",
        embed!("tests/scenes/builtins": "main.rgen.spv" "dump.rchit.spv" "dump.rahit.spv" "disc.rint.spv" "dump.rmiss.spv")),
    step("scene: occlusion", "D19", embed!("tests/scenes/occlusion": "occlusion.spv")),
];
