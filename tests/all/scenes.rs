//! The SPIR-V scenes, against what Lavapipe makes of them.

use xelift::scene::{Runtime, Scene};
use xelift::sim::Options;
use xelift::{Compiler, Target};

/// Runs a scene with this many seeds on each target, and with other seeds on the other.
pub fn check_scene(path: &str, seeds: u64) {
    let scene = Scene::load(path).unwrap();
    let runtime = Runtime::load(&scene).unwrap();
    for (index, target) in (0..).zip(Target::ALL) {
        let compiled = Compiler::new(target).compile(runtime.pipeline()).unwrap();
        for seed in index * seeds..(index + 1) * seeds {
            let run = runtime.run(&compiled, Options { seed, ..Options::default() }, |_| {});
            let run = run.unwrap_or_else(|error| panic!("{target}, seed {seed}: {error}"));
            for (output, contents) in scene.outputs.iter().zip(&run.outputs) {
                let comparison = output.compare(contents).unwrap().unwrap();
                assert!(
                    comparison.passes(),
                    "{target}, seed {seed}, {}: {comparison}",
                    output.name
                );
            }
        }
    }
}

macro_rules! scenes {
    ($($name:ident)*) => {$(
        #[test]
        #[cfg(feature = "spirv")]
        fn $name() {
            let folder = stringify!($name).replace('_', "-");
            // The path tracer takes as long as all the others together.
            let seeds = if folder == "cornell" { 1 } else { 2 };
            check_scene(&format!("tests/scenes/{folder}/scene.toml"), seeds);
        }
    )*};
}

scenes! {
    addresses atomics builtins callables cornell cutout pressure ray_query reflections shadows
    spheres textures triangle
    control handwritten images integers layouts marching slang
}

#[cfg(feature = "spirv")]
fn compiled_for_xe2(name: &str) -> xelift::CompiledPipeline {
    let scene = Scene::load(format!("tests/scenes/{name}/scene.toml")).unwrap();
    Compiler::new(Target::Xe2).compile(Runtime::load(&scene).unwrap().pipeline()).unwrap()
}

/// `pressure` carries 160 variables round a loop that traces. Mesa spills 453 times.
#[test]
#[cfg(feature = "spirv")]
fn the_variables_of_a_crowded_loop_are_not_spilled() {
    let spills = compiled_for_xe2("pressure").counts().spills;
    assert!(spills < 160, "{spills}");
}

/// Twelve messages bring eight dwords each, of which four are used. Their runs leave too little
/// room for 48 further values.
#[test]
fn merged_loads_give_up_their_runs_under_pressure() {
    let lines = |line: fn(u32) -> String| (0..48).map(line).collect::<Vec<_>>().join("\n");
    let loads = lines(|n| {
        let offset = 128 * (n / 4) + [0, 12, 16, 28][n as usize % 4];
        format!("v{} = load.f32 notrap aligned v4+{offset}", 100 + n)
    });
    let squares = lines(|n| format!("v{} = fmul v{1}, v{1}", 200 + n, 100 + n));
    let sums = lines(|n| format!("v{} = fma v{}, v{}, v{}", 301 + n, 300 + n, 147 - n, 247 - n));
    let text = format!(
        "function %main() {{
            ; stage: raygen
            fn0 = %xe_launch_id(i32) -> i32
        block0:
            v0 = iconst.i32 0
            v1 = call fn0(v0)
            v4 = uextend.i64 v1
            v300 = fcvt_from_uint.f32 v1
            {loads}
            {squares}
            {sums}
            store notrap aligned v348, v4
            return
        }}"
    );
    let pipeline = xelift::Pipeline::from_modules([xelift::Module::parse(&text).unwrap()]);
    for target in Target::ALL {
        assert_eq!(Compiler::new(target).compile(&pipeline).unwrap().counts().spills, 0);
    }
}

/// `integers` stores dozens of words in a row through `results[cursor++]`, and a message takes eight.
#[test]
#[cfg(feature = "spirv")]
fn stores_through_a_cursor_share_messages() {
    let sends = compiled_for_xe2("integers").counts().sends;
    assert!(sends <= 9, "{sends}");
}
