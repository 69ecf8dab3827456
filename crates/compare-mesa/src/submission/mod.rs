//! Holds what `xelift-drm` submits to what ANV submits. `docs/gpu.md` says what that shows.

mod batches;
mod states;
mod system_calls;

use xelift::device::Device;
use xelift::scene::{Run, RunError, Runtime, Scene};
use xelift::sim_drm::{Model, StandIn};
use xelift::{CompileOptions, Compiler, Target};

/// The GPU that `tools/anv/stand-in.c` plays for a target.
fn stand_in(target: Target) -> StandIn {
    let name = match target {
        Target::XeHpg => "a770-xe",
        Target::Xe2 => "b580",
        _ => "b390",
    };
    StandIn::new(Model::ALL.iter().find(|model| model.name == name).unwrap(), Default::default())
}

fn scene(name: &str) -> Scene {
    Scene::load(format!("{}/../../tests/{name}/scene.toml", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn launch(
    scene: &Scene,
    subgroup_size: Option<u32>,
    gpu: &mut dyn Device,
) -> Result<Run, RunError> {
    let runtime = Runtime::load(scene)?;
    let mut options = CompileOptions::default();
    options.subgroup_size = subgroup_size;
    let compiled = Compiler::new(gpu.target()).with_options(options).compile(runtime.pipeline());
    runtime.run_on(&compiled.unwrap(), gpu, |_| {})
}
