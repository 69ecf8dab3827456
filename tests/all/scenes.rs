//! The SPIR-V scenes, against what Lavapipe makes of them.

use xelift::scene::{Run, RunError, Runtime, Scene};
use xelift::sim::{FaultKind, Options, Simulator};
use xelift::{CompileOptions, CompiledPipeline, Compiler, Link, ResourceKind, Target};

/// Runs a scene with this many seeds on each target, and with other seeds on the next. The seeds of
/// a compute scene take the two widths in turn. Then runs it with its groups compiled apart.
pub fn check_scene(path: &str, seeds: u64) {
    let mut options = CompileOptions::default();
    check_scene_with(path, seeds, options);
    options.link = Link::Separate;
    check_scene_with(path, 1, options);
}

fn check_scene_with(path: &str, seeds: u64, mut options: CompileOptions) {
    let scene = Scene::load(path).unwrap();
    let runtime = Runtime::load(&scene).unwrap();
    for (index, target) in (0..).zip(Target::ALL) {
        let mut compiled = None;
        for seed in index * seeds..(index + 1) * seeds {
            options.subgroup_size = Some(target.lanes() << (seed % 2));
            let compiler = Compiler::new(target).with_options(options);
            let compile = || match options.link {
                Link::Separate => check_storing(scene.compile_apart(&compiler).unwrap()),
                _ => check_storing(compiler.compile(runtime.pipeline()).unwrap()),
            };
            let earlier = compiled.take().filter(|_| scene.compute.is_none());
            let compiled = &*compiled.insert(earlier.unwrap_or_else(compile));
            let what = format!("{target}, {:?}, seed {seed}", options.link);
            let run = runtime.run(compiled, Options { seed, ..Options::default() }, |_| {});
            check_run(&scene, &what, run);
        }
        // The kernel drivers' device has no sparse memory.
        #[cfg(feature = "sim-drm")]
        if options.link == Link::Whole
            && options.register_budget.is_none()
            && !path.contains("sparse")
        {
            check_behind_kernel_drivers(&scene, &runtime, &compiled.unwrap());
        }
    }
}

pub fn check_run(scene: &Scene, what: &str, run: Result<Run, RunError>) {
    let run = run.unwrap_or_else(|error| panic!("{what}: {error}"));
    for (output, contents) in scene.outputs.iter().zip(&run.outputs) {
        let comparison = output.compare(contents).unwrap().unwrap();
        assert!(comparison.passes(), "{what}, {}: {comparison}", output.name);
    }
}

/// Launches through each kernel driver that takes the target, on the stand-in for Linux.
#[cfg(feature = "sim-drm")]
fn check_behind_kernel_drivers(scene: &Scene, runtime: &Runtime, compiled: &CompiledPipeline) {
    use xelift::drm::KernelDriver;
    use xelift::sim_drm::{Model, StandIn};
    let find =
        |driver| Model::ALL.iter().find(|it| (it.target, it.driver) == (compiled.target(), driver));
    for model in [KernelDriver::Xe, KernelDriver::I915].into_iter().filter_map(find) {
        let gpu = &mut StandIn::new(model, Options::default()).open(Default::default()).unwrap();
        check_run(scene, model.name, runtime.run_on(compiled, gpu, |_| {}));
    }
}

/// Checks that a pipeline comes back from its stored form as it was.
fn check_storing(compiled: CompiledPipeline) -> CompiledPipeline {
    #[cfg(feature = "store")]
    {
        let key = xelift::Key::from_bytes([1; 16]);
        assert!(
            CompiledPipeline::from_bytes(&compiled.to_bytes(key)).unwrap()
                == (compiled.clone(), key)
        );
    }
    compiled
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
    compaction denoise exposure occlusion subgroups
}

#[test]
#[cfg(feature = "spirv")]
fn scenes_give_the_same_results_with_the_least_register_budget() {
    let mut options = CompileOptions::default();
    options.register_budget = Some(8);
    for name in ["addresses", "atomics", "control", "images", "layouts", "ray-query", "textures"] {
        check_scene_with(&format!("tests/scenes/{name}/scene.toml"), 1, options);
    }
}

#[test]
fn scenes_share_a_device_without_disturbing_each_other() {
    let gpu = &mut Simulator::new(Target::Xe2, Options { seed: 3, ..Options::default() });
    for name in ["triangle", "protocol", "triangle"] {
        let scene = Scene::load(format!("examples/{name}/scene.toml")).unwrap();
        let runtime = Runtime::load(&scene).unwrap();
        let compiled = Compiler::new(Target::Xe2).compile(runtime.pipeline()).unwrap();
        let run = runtime.run_on(&compiled, gpu, |_| {}).unwrap();
        assert!(scene.outputs[0].compare(&run.outputs[0]).unwrap().unwrap().passes(), "{name}");
    }
}

#[test]
fn a_device_of_another_generation_is_refused() {
    let scene = Scene::load("examples/triangle/scene.toml").unwrap();
    let runtime = Runtime::load(&scene).unwrap();
    let compiled = Compiler::new(Target::Xe2).compile(runtime.pipeline()).unwrap();
    let gpu = &mut Simulator::new(Target::XeHpg, Options::default());
    let Err(RunError::Simulator(fault)) = runtime.run_on(&compiled, gpu, |_| {}) else { panic!() };
    assert_eq!(fault.kind(), FaultKind::Usage);
    assert_eq!(fault.message(), "the pipeline is compiled for xe2, but the device is xe-hpg");
}

#[test]
fn a_compiled_pipeline_says_what_each_binding_must_be() {
    use ResourceKind::{AccelerationStructure, Address, Image, StorageImage};
    let scene = Scene::load("examples/triangle/scene.toml").unwrap();
    let compiled = Compiler::new(Target::Xe2).compile(Runtime::load(&scene).unwrap().pipeline());
    let compiled = compiled.unwrap();
    let uses = compiled.binding_uses().iter().map(|it| (it.set, it.binding, it.kind));
    assert!(uses.eq([
        (0, 0, Address),
        (0, 0, AccelerationStructure),
        (0, 1, Image),
        (0, 1, StorageImage)
    ]));
}

#[cfg(feature = "spirv")]
fn compiled_for_xe2(name: &str) -> CompiledPipeline {
    let scene = Scene::load(format!("tests/scenes/{name}/scene.toml")).unwrap();
    Compiler::new(Target::Xe2).compile(Runtime::load(&scene).unwrap().pipeline()).unwrap()
}

/// `pressure` carries 160 variables round a loop that traces. Mesa spills 453 times.
#[test]
#[cfg(feature = "spirv")]
fn the_variables_of_a_crowded_loop_are_not_spilled() {
    assert_eq!(compiled_for_xe2("pressure").counts().spills, 0);
}

/// More variables than GRFs go round a loop that each lane leaves at a different time.
#[test]
fn spilled_variables_keep_their_values() {
    const VARIABLES: u32 = 260;
    const LANES: u32 = 20;
    let each = |part: fn(u32) -> String| (0..VARIABLES).map(part).collect::<String>();
    let first = each(|n| format!("v{} = iconst.i32 {n}\nv{} = iadd v2, v{0}\n", 100 + n, 1000 + n));
    let [initial, carried, next] = [
        each(|n| format!(", v{}", 1000 + n)),
        each(|n| format!(", v{}: i32", 2000 + n)),
        each(|n| format!(", v{}", 3000 + n)),
    ];
    let step =
        each(|n| format!("v{} = iadd v{}, v{}\n", 3000 + n, 2000 + n, 2000 + (n + 7) % VARIABLES));
    let stores = each(|n| format!("store notrap aligned v{}, v6+{}\n", 3000 + n, 4 * n));
    let row = 4 * VARIABLES;
    let shader = format!(
        "function %main() {{
            ; stage: raygen
            fn0 = %xe_runtime_value(i32) -> i64
            fn1 = %xe_launch_id(i32) -> i32
        block0:
            v0 = iconst.i32 0
            v1 = call fn0(v0)
            v2 = call fn1(v0)
            {first}
            jump block1(v2{initial})
        block1(v10: i32{carried}):
            {step}
            v11 = iconst.i32 1
            v12 = isub v10, v11
            brif v10, block1(v12{next}), block2
        block2:
            v3 = iconst.i32 {row}
            v4 = imul v2, v3
            v5 = uextend.i64 v4
            v6 = iadd v1, v5
            {stores}
            return
        }}"
    );
    let expected = (0..LANES).flat_map(|lane| {
        (0..=lane).fold(Vec::from_iter(lane..lane + VARIABLES), |old, _| {
            old.iter().zip(old.iter().cycle().skip(7)).map(|(a, b)| a.wrapping_add(*b)).collect()
        })
    });

    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| std::fs::write(folder.path().join(name), bytes).unwrap();
    let scene = format!(
        "launch = {LANES}
        raygen.shader = 'a.clif'
        push_constants.address = 'rows'
        buffer.rows.size = {}
        output.rows = {{ expected = 'rows.bin', element = 'u32' }}",
        row * LANES
    );
    write("scene.toml", scene.as_bytes());
    write("a.clif", shader.as_bytes());
    write("rows.bin", &Vec::from_iter(expected.flat_map(u32::to_le_bytes)));
    check_scene(folder.path().join("scene.toml").to_str().unwrap(), 2);
    assert!(spills(&shader).iter().all(|&count| count > 0));
}

fn spills(clif: &str) -> [u32; 3] {
    let pipeline = xelift::Pipeline::from_modules([xelift::Module::parse(clif).unwrap()]);
    Target::ALL.map(|target| Compiler::new(target).compile(&pipeline).unwrap().counts().spills)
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
    assert_eq!(spills(&text), [0; 3]);
}

/// `integers` stores dozens of words in a row through `results[cursor++]`, and a message takes eight.
#[test]
#[cfg(feature = "spirv")]
fn stores_through_a_cursor_share_messages() {
    let sends = compiled_for_xe2("integers").counts().sends;
    assert!(sends <= 9, "{sends}");
}

/// Sixteen queries take a thousand dwords, which stay in scratch memory.
#[test]
#[cfg(feature = "spirv")]
fn an_array_of_queries_is_not_spilled() {
    let scene = Scene::load("tests/cases/query-array/scene.toml").unwrap();
    let compiled = Compiler::new(Target::Xe2).compile(Runtime::load(&scene).unwrap().pipeline());
    let counts = compiled.unwrap().counts();
    assert!(counts.spills < 100 && counts.sends < 400, "{counts:?}");
}

/// The state of a query is a dozen values, which would go from each inlined call to the next.
#[test]
#[cfg(feature = "wgsl")]
fn a_guarded_query_does_not_outlive_its_function() {
    let scene = Scene::load("tests/cases/guarded-queries/scene.toml").unwrap();
    let runtime = Runtime::load(&scene).unwrap();
    let kernels = Compiler::new(Target::Xe2).run_until(runtime.pipeline(), xelift::Pass::Simplify);
    let function = &kernels.unwrap()[0].function;
    let most = function.layout.blocks().map(|block| function.dfg.num_block_params(block)).max();
    assert!(most < Some(8), "{function}");
}
