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

/// A scene that asks the hardware questions. Each dword of its output answers one, and 0 means no.
pub struct Probe {
    pub scene: Embedded,
    pub questions: &'static [Question],
}

pub struct Question {
    /// Where the hardware sheets have it.
    pub doubt: &'static str,
    pub text: &'static str,
    /// The answer that xelift's code needs. Most of it works with either.
    pub needed: Option<bool>,
}

const fn ask(doubt: &'static str, text: &'static str, needed: Option<bool>) -> Question {
    Question { doubt, text, needed }
}

/// The one that goes furthest beyond what drivers do is last, since it is the likeliest to hang.
pub const PROBES: &[Probe] = &[
    Probe {
        scene: embed!("selftest/probes", "zeros.toml": "zeros.clif"),
        questions: &[ask("isa 3.3", "Is -0 below +0 in a minimum and a maximum?", Some(true))],
    },
    Probe {
        scene: embed!("selftest/probes", "traversal.toml": "traversal.clif"),
        questions: &[
            ask("D10", "Does the nearer of two candidates come first?", None),
            ask("D15", "Does a triangle candidate arrive valid?", None),
            ask("D14", "Does COMMIT end a ray that wants only its first hit?", None),
            ask("D15", "Does a procedural candidate arrive valid?", None),
            ask("D10", "Does a hit at exactly t min count?", None),
            ask("D10", "Does a hit at exactly t max count?", None),
            ask("D10", "Is a triangle whose normal points along the ray in front?", Some(false)),
            ask("D11", "Can the level-1 ray end in another instance than the hit's?", None),
        ],
    },
    Probe {
        scene: embed!("selftest/probes", "shared.toml": "shared.clif"),
        questions: &[ask("compute 4", "Does shared memory ignore bit 28 of an address?", None)],
    },
    Probe {
        scene: embed!("selftest/probes", "lanes.toml": "lanes.clif"),
        questions: &[ask("D16", "Has any spawned thread a gap among its lanes?", None)],
    },
    Probe {
        scene: embed!("selftest/probes", "handler.toml": "handler.clif"),
        questions: &[
            ask("D6", "Does a null any-hit shader spawn the handler?", None),
            ask("rays 4.2", "Does a skipped closest-hit shader spawn the handler?", Some(true)),
        ],
    },
];
