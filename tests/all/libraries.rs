//! Libraries: what linking keeps, and what it refuses.

use std::num::NonZeroUsize;

use xelift::scene::{Runtime, Scene};
use xelift::sim::Options;
use xelift::{
    CompileOptions, CompiledPipeline, Compiler, DescriptorCount, DescriptorKind, ErrorKind, Group,
    Library, LibraryId, Link, Linker, Module, Pipeline, PipelineLayout, SetLayout, Target,
};

const LANES: u32 = 5;

/// Lane `n` passes `n` through callable `n`, at each of `sites` sites, and stores the result.
fn raygen(sites: usize) -> String {
    let calls = "call fn2(v1, v2)\n".repeat(sites);
    format!(
        "function %main() {{
            ; stage: raygen
            ss0 = explicit_slot 4
            fn0 = %xe_launch_id(i32) -> i32
            fn1 = %xe_descriptor_address(i32, i32, i32) -> i64
            fn2 = %xe_execute_callable(i32, i64)
        block0:
            v0 = iconst.i32 0
            v1 = call fn0(v0)
            v2 = stack_addr.i64 ss0
            store v1, v2
            {calls}
            v3 = load.i32 v2
            v4 = call fn1(v0, v0, v0)
            v5 = uextend.i64 v1
            v6 = iadd v5, v5
            v7 = iadd v6, v6
            v8 = iadd v4, v7
            store v3, v8
            return
        }}"
    )
}

/// Calls callable 0 at each of `sites` sites, and adds `amount` from its constants after each and once
/// more. Its payload and its constants have to survive the calls.
fn material(amount: u32, sites: usize) -> String {
    let add = |n: usize| {
        let [old, own, new] = [0, 1, 2].map(|part| 10 + 3 * n + part);
        format!(
            "v{old} = load.i32 v1\nv{own} = load.i32 v2\nv{new} = iadd v{old}, v{own}\nstore v{new}, v1\n"
        )
    };
    let steps = Vec::from_iter((0..=sites).map(add)).join("call fn2(v0, v1)\n");
    format!(
        "function %main() {{
            ; stage: callable
            fn0 = %xe_incoming_payload_ptr() -> i64
            fn1 = %xe_constant_address(i32) -> i64
            fn2 = %xe_execute_callable(i32, i64)
            const0 = {amount:#034x}
        block0:
            v0 = iconst.i32 0
            v1 = call fn0()
            v2 = call fn1(v0)
            {steps}
            return
        }}"
    )
}

fn scene() -> Scene {
    let records: String =
        (0..LANES).map(|n| format!("[[callable]]\nshader = '{n}.clif'\n")).collect();
    let text = format!(
        "launch = {LANES}\nraygen.shader = 'main.clif'\nset.0.0.storage_buffer = 'out'
        buffer.out.size = {}\noutput.out = {{}}\n{records}",
        4 * LANES
    );
    Scene::parse(&text, "scene.toml").unwrap()
}

fn pipeline_of(text: &str, name: &str) -> Pipeline {
    let mut pipeline = Pipeline::new();
    let shaders = pipeline.add_module(Module::parse(text).unwrap());
    pipeline.add_named_group(Group::General(shaders[0]), name);
    pipeline.layout = Some(scene().layout());
    pipeline
}

/// The library for a record of [`scene`], where raygen is record 0.
fn library(target: Target, record: usize, text: &str) -> Library {
    let pipeline = pipeline_of(text, &scene().group_names()[record]);
    Compiler::new(target).compile_library(&pipeline).unwrap()
}

fn run(compiled: &CompiledPipeline) -> Vec<u32> {
    let scene = scene();
    let run =
        Runtime::for_compiled(&scene, compiled).unwrap().run(compiled, Options::default(), |_| {});
    run.unwrap().outputs[0].as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

/// Raygen, and then materials that add 100, 200 and so on.
fn linker(target: Target, raygen_sites: usize) -> (Linker, Vec<LibraryId>) {
    let mut linker = Linker::new(target);
    let texts = [raygen(raygen_sites)].into_iter().chain((1..=LANES).map(|n| material(100 * n, 0)));
    let ids = texts
        .enumerate()
        .map(|(record, text)| linker.add(library(target, record, &text)).unwrap())
        .collect();
    (linker, ids)
}

#[test]
fn replacing_a_library_moves_nothing_else() {
    for target in Target::ALL {
        let (mut linker, ids) = linker(target, 1);
        let before = linker.link().unwrap();
        assert_eq!(run(&before), [100, 201, 302, 403, 504]);

        // The new material is larger, has a frame and continuations, and has other constants.
        let (old_code, group) = (linker.code_range(ids[3]), linker.groups(ids[3])[0]);
        let new = library(target, 3, &material(7, 2));
        linker.replace(ids[3], new.clone()).unwrap();
        let after = linker.link().unwrap();
        assert_eq!(run(&after), [100, 201, 2 + 3 * 7 + 2 * 100, 403, 504]);

        assert_eq!(linker.groups(ids[3]), [group]);
        assert_eq!(&after.code()[linker.code_range(ids[3])], new.code());
        assert!(linker.code_range(ids[3]).start >= old_code.end);
        for other in before.groups() {
            assert_eq!(
                before.identifier(other, 4096) == after.identifier(other, 4096),
                other != group
            );
        }
        let (kept, gone): (Vec<_>, Vec<_>) =
            before.kernels().iter().partition(|it| after.kernels().contains(it));
        assert!(kept.iter().all(|it| before.kernel_code(it) == after.kernel_code(it)));
        assert_eq!(Vec::from_iter(gone.iter().map(|it| it.range.clone())), [old_code]);
    }
}

/// An identifier has room for three KSPs to return to, or two beside constants.
#[test]
fn sites_share_the_ksps_of_an_identifier() {
    let (mut linker, ids) = linker(Target::Xe2, 7);
    for (record, sites) in [(2, 1), (3, 2), (4, 3), (5, 6)] {
        linker.replace(ids[record], library(Target::Xe2, record, &material(1, sites))).unwrap();
    }
    let expected = (0..).zip([100, 102, 203, 304, 607]).map(|(lane, step)| lane + 7 * step);
    assert_eq!(run(&linker.link().unwrap()), Vec::from_iter(expected));
}

#[test]
fn the_room_of_old_code_is_used_again() {
    let (mut linker, ids) = linker(Target::Xe2, 1);
    let (size, new) =
        (linker.link().unwrap().code().len(), library(Target::Xe2, 2, &material(5, 0)));
    for _ in 0..50 {
        linker.replace(ids[2], new.clone()).unwrap();
    }
    let linked = linker.link().unwrap();
    assert!(linked.code().len() <= size + new.code().len() + 64);
    assert_eq!(run(&linked), [100, 6, 302, 403, 504]);

    let group = linker.groups(ids[2])[0];
    assert_eq!((linker.remove(ids[2]), linker.remove(ids[2])), (Some(new.clone()), None));
    assert_eq!(linker.link().unwrap().identifier(group, 4096), [0; 32]);
    let again = linker.add(new).unwrap();
    assert_eq!(linker.groups(again)[0].index(), ids.len());
    assert_eq!(run(&linker.link().unwrap()), [100, 6, 302, 403, 504]);
}

#[test]
fn incompatible_libraries_are_refused_and_change_nothing() {
    use DescriptorKind::{StorageBuffer, UniformBuffer};
    let (mut linker, ids) = linker(Target::Xe2, 1);
    let before = linker.link().unwrap();
    let mut refused = |target, change: &dyn Fn(&mut Pipeline), cause: &str| {
        let mut pipeline = pipeline_of(&material(1, 0), "other");
        change(&mut pipeline);
        let library = Compiler::new(target).compile_library(&pipeline).unwrap();
        for error in
            [linker.add(library.clone()).unwrap_err(), linker.replace(ids[1], library).unwrap_err()]
        {
            assert_eq!(error.kind(), ErrorKind::Invalid);
            assert!(error.message().contains(cause), "{error}");
        }
        assert_eq!(linker.link().unwrap(), before);
    };
    refused(Target::XeHpg, &|_| {}, "compiled for xe-hpg, but the linker is for xe2");
    refused(
        Target::Xe2,
        &|it| it.layout = None,
        "packed in the new library, but fixed in library 0",
    );
    refused(Target::Xe2, &|it| it.flags.skip_aabbs = true, "other pipeline flags");
    let (pushed, with_set) = (SetLayout::pushed, |set| PipelineLayout::new().with_set(0, set));
    for (layout, cause) in [
        (
            scene().layout().with_runtime_values(8),
            "push constants is 8 bytes in the new library, but 0",
        ),
        (scene().layout().with_set(3, pushed()), "set 3 is pushed in the new library, but missing"),
        (with_set(SetLayout::new().with(0, StorageBuffer)), "set 0 is in memory"),
        (with_set(pushed().with(0, UniformBuffer)), "set 0, binding 0 is `uniform_buffer`"),
        (
            with_set(pushed().with_array(0, StorageBuffer, DescriptorCount::Fixed(2))),
            "is 2 of `storage_buffer`",
        ),
    ] {
        refused(Target::Xe2, &|it| it.layout = Some(layout.clone()), cause);
    }
}

#[test]
fn the_linker_sizes_the_stack_by_its_own_depths() {
    let (mut linker, ids) = linker(Target::Xe2, 1);
    linker.replace(ids[2], library(Target::Xe2, 2, &material(1, 1))).unwrap();
    let mut stack_bytes = |depth| {
        linker.max_callable_depth = depth;
        Ok::<_, xelift::Error>(
            linker.link()?.memory(xelift::Topology::new(1), &Default::default())?.stacks.size,
        )
    };
    assert!(stack_bytes(2).unwrap() < stack_bytes(20).unwrap());
    assert_eq!(stack_bytes(256).unwrap_err().kind(), ErrorKind::Limit);
    assert_eq!(Linker::new(Target::Xe2).link().unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn a_shader_that_returns_to_hand_written_callers_is_refused_at_the_link() {
    let by_hand =
        "function %main() {\n; stage: raygen\n; convention: hand_written\nblock0:\nreturn\n}";
    let mut linker = Linker::new(Target::Xe2);
    linker.add(library(Target::Xe2, 0, by_hand)).unwrap();
    linker.link().unwrap();
    linker.add(library(Target::Xe2, 1, &material(1, 0))).unwrap();
    assert_eq!(linker.link().unwrap_err().kind(), ErrorKind::Protocol);
}

/// A compute shader has no record, so the launch tells it where its library's constants are.
#[test]
fn a_compute_shader_finds_its_own_constants() {
    let compute = "function %main() {
            ; stage: compute
            ; workgroup_size: 1, 1, 1
            fn0 = %xe_constant_address(i32) -> i64
            fn1 = %xe_descriptor_address(i32, i32, i32) -> i64
            const0 = 0x0000000000000000000000000000002a
        block0:
            v0 = iconst.i32 0
            v1 = call fn0(v0)
            v2 = load.i32 v1
            v3 = call fn1(v0, v0, v0)
            store v2, v3
            return
        }";
    let text = "launch = 1\ncompute.shader = 'a.clif'\nset.0.0.storage_buffer = 'out'\nbuffer.out.size = 4\noutput.out = {}";
    let scene = Scene::parse(text, "scene.toml").unwrap();
    let (mut linker, _) = linker(Target::Xe2, 1);
    let library =
        Compiler::new(Target::Xe2).compile_library(&pipeline_of(compute, &scene.group_names()[0]));
    linker.add(library.unwrap()).unwrap();
    let linked = linker.link().unwrap();
    let run =
        Runtime::for_compiled(&scene, &linked).unwrap().run(&linked, Options::default(), |_| {});
    assert_eq!(run.unwrap().outputs, [42_u32.to_le_bytes()]);
}

/// More materials than a scene compiles at once, and enough code for a second thread.
#[test]
fn a_scene_in_batches_gives_the_code_of_its_pipeline_on_any_threads() {
    let records: String =
        (0..260).map(|n| format!("[[callable]]\nshader = '{n}.clif'\n")).collect();
    let text = format!(
        "launch = 260\nraygen.shader = 'main.clif'\nset.0.0.storage_buffer = 'out'\nbuffer.out.size = 1040\noutput.out = {{}}\n{records}"
    );
    let scene = Scene::parse(&text, "scene.toml").unwrap();
    let read = |path: &std::path::Path| {
        let number = path.file_stem().unwrap().to_str().unwrap().parse();
        Ok(number.map_or(raygen(1), |number| material(number, 0)).into_bytes())
    };
    let mut options = CompileOptions::default();
    options.link = Link::Separate;
    let compiler = || Compiler::new(Target::Xe2).with_options(options);
    let (batched, _) = scene.compile_apart_with_files(&compiler(), read).unwrap();
    let runtime = Runtime::with_files(&scene, read).unwrap().with_fixed_layout();
    let at_once =
        compiler().with_threads(NonZeroUsize::new(2).unwrap()).compile(runtime.pipeline()).unwrap();
    assert!(batched.code() == at_once.code());
    assert!(at_once.groups().all(|it| batched.identifier(it, 0) == at_once.identifier(it, 0)));
    let outputs = runtime.run(&batched, Options::default(), |_| {}).unwrap().outputs;
    assert_eq!(outputs[0], Vec::from_iter((0..260_u32).flat_map(|n| (2 * n).to_le_bytes())));
}
