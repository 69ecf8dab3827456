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

/// `integers` stores dozens of words in a row through `results[cursor++]`, and a message takes eight.
#[test]
#[cfg(feature = "spirv")]
fn stores_through_a_cursor_share_messages() {
    let sends = compiled_for_xe2("integers").counts().sends;
    assert!(sends <= 9, "{sends}");
}
