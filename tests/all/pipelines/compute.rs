//! Compute shaders in CLIF.

use xelift::scene::{Runtime, Scene};
use xelift::sim::Options;
use xelift::{
    CompiledPipeline, Compiler, ErrorKind, Launch, Module, Pass, Pipeline, Target, Topology,
    Workgroup,
};

use super::harness::{expand, pipeline};

/// `%put` stores a dword at an index into the results. `%cell` is the address of a shared dword.
const HELPERS: &str = "
    function %put(i32, i32) {
    block0(v0: i32, v1: i32):
        v2 = call %xe_descriptor_address(#0, #0, #0)
        v3 = ishl v0, #2
        v4 = uextend.i64 v3
        v5 = iadd v2, v4
        store notrap aligned v1, v5
        return
    }

    function %cell(i32) -> i64 {
    block0(v0: i32):
        v1 = call %xe_shared_ptr()
        v2 = ishl v0, #2
        v3 = uextend.i64 v2
        v4 = iadd v1, v3
        return v4
    }
";

/// A shader in which v0 is the local index, with a shared dword for each invocation.
fn shader([x, y, z]: [u32; 3], body: &str) -> String {
    format!(
        "function %main() {{
            ; stage: compute
            ; workgroup_size: {x}, {y}, {z}
            ; shared_bytes: {}
        block0:
            v0 = call %xe_local_index()
            {body}
            return
        }}{HELPERS}",
        4 * x * y * z
    )
}

/// Holds the results to `expected`, on each target and with several seeds.
#[track_caller]
fn assert_gives(shader: &str, groups: [u32; 3], expected: &[u32]) {
    let scene = format!(
        "launch = {groups:?}
        compute.shader = 'a.clif'
        set.0.0.storage_buffer = 'results'
        buffer.results.size = {}
        [output.results]",
        4 * expected.len()
    );
    let scene = Scene::parse(&scene, "scene.toml").unwrap();
    let runtime = Runtime::with_files(&scene, |_| Ok(expand(&[shader]).into())).unwrap();
    for target in Target::ALL {
        let compiled = Compiler::new(target).compile(runtime.pipeline()).unwrap();
        for seed in 0..3 {
            let run = runtime.run(&compiled, Options { seed, ..Options::default() }, |_| {});
            let bytes = run.unwrap_or_else(|error| panic!("{target}: {error}")).outputs.concat();
            let found = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes));
            assert_eq!(found, expected, "{target}, seed {seed}");
        }
    }
}

fn compile(shader: &str) -> xelift::Result<CompiledPipeline> {
    let module = Module::parse(&expand(&[shader]))?;
    Compiler::new(Target::Xe2).compile(&Pipeline::from_modules([module]))
}

#[test]
fn every_shape_has_the_right_ids() {
    // The index of the invocation in the whole dispatch comes from its global ID.
    let body = "
        v1 = call %xe_global_id(#0)
        v2 = call %xe_global_id(#1)
        v3 = call %xe_global_id(#2)
        v4 = call %xe_workgroup_size(#0)
        v5 = call %xe_workgroup_count(#0)
        v6 = call %xe_workgroup_size(#1)
        v7 = imul v3, v6
        v8 = iadd v7, v2
        v9 = imul v4, v5
        v10 = imul v8, v9
        v11 = iadd v10, v1
        call %put(v11, v0)";
    for size @ [x, y, z] in [
        [1, 1, 1],
        [7, 5, 3],
        [1, 33, 1],
        [8, 4, 2],
        [3, 1, 64],
        [31, 33, 1],
        [1024, 1, 1],
        [2, 511, 1],
    ] {
        let index = |at| at % x + x * (at / (2 * x) % y + y * (at / (2 * x * y) % z));
        let expected = Vec::from_iter((0..4 * x * y * z).map(index));
        assert_gives(&shader(size, body), [2, 1, 2], &expected);
    }
}

/// Each turn adds to an invocation's value that of the one a step further on, in a ring.
fn ring(invocations: u32) -> String {
    let body = format!(
        "v1 = call %cell(v0)
        v2 = call %xe_workgroup_id(#0)
        jump block1(#1, v0)
    block1(v3: i32, v4: i32):
        store notrap aligned v4, v1
        call %xe_workgroup_barrier()
        v5 = iadd v0, v3
        v6 = urem v5, #{invocations}
        v7 = call %cell(v6)
        v8 = load.i32 notrap aligned v7
        call %xe_workgroup_barrier()
        v9 = iadd v4, v8
        v10 = iadd v3, #1
        v11 = icmp ule v3, v2
        brif v11, block1(v10, v9), block2
    block2:
        v12 = call %xe_global_id(#0)
        call %put(v12, v9)"
    );
    shader([invocations, 1, 1], &body)
}

#[test]
fn invocations_exchange_values_at_barriers_in_a_loop() {
    for count in [5_u32, 16, 50, 1024] {
        let turn = |old: Vec<u32>, step: u32| {
            Vec::from_iter(
                (0..count).map(|at| old[at as usize] + old[((at + step) % count) as usize]),
            )
        };
        let group = |id: u32| (1..=id + 1).fold(Vec::from_iter(0..count), turn);
        assert_gives(&ring(count), [3, 1, 1], &Vec::from_iter((0..3).flat_map(group)));
    }
}

#[test]
fn the_example_of_the_manual_compiles() {
    let example = include_str!("../../../docs/compute.md").split("```clif").nth(1).unwrap();
    let module = Module::parse(example.split("```").next().unwrap()).unwrap();
    let compiled = Compiler::new(Target::Xe2).compile(&Pipeline::from_modules([module])).unwrap();
    assert_eq!(compiled.counts().fences, 1);
}

#[test]
fn only_a_barrier_that_follows_a_store_has_a_fence() {
    assert_eq!(compile(&ring(100)).unwrap().counts().fences, 1);
    let idle =
        "call %xe_shared_fence()\ncall %xe_workgroup_fence()\ncall %xe_workgroup_image_fence()";
    assert_eq!(compile(&shader([100, 1, 1], idle)).unwrap().counts().fences, 0);
}

#[test]
fn a_lone_thread_needs_no_barrier() {
    let compiled = compile(&ring(16)).unwrap();
    assert_eq!(compiled.counts().fences, 0);
    assert!(!compiled.kernels()[0].workgroup.unwrap().has_barrier);
}

#[test]
fn narrow_atomics_and_vectors_work_in_shared_memory() {
    let body = "
        v1 = call %cell(v0)
        store notrap aligned #0, v1
        call %xe_workgroup_barrier()
        v2 = call %xe_shared_ptr()
        v3 = band v0, #15
        v4 = uextend.i64 v3
        v5 = iadd v2, v4
        v6 = ireduce.i8 v0
        v7 = atomic_rmw.i8 add v5, v6
        call %xe_workgroup_barrier()
        v8 = load.i8x16 notrap aligned little v2
        v9 = extractlane v8, 13
        v10 = uextend.i32 v9
        call %put(v0, v10)";
    assert_gives(&shader([48, 1, 1], body), [1; 3], &[13 + 29 + 45; 48]);
}

#[test]
fn a_kernel_tells_the_runtime_about_its_workgroups() {
    let compiled = compile(&ring(50)).unwrap();
    let kernel = &compiled.kernels()[0];
    let layout = kernel.workgroup.unwrap();
    let in_last_thread = layout.last_thread_mask.trailing_ones();
    assert_eq!((layout.threads - 1) * layout.lanes + in_last_thread, 50);
    assert_eq!((layout.lanes, layout.shared_bytes, layout.has_barrier), (kernel.lanes, 200, true));

    let idle = compile(&shader([1; 3], "")).unwrap();
    let memory = idle.memory(Topology::new(4), &Launch::default()).unwrap();
    assert_eq!((memory.stacks.size, memory.btd_buffer.size), (0, 0));
}

#[test]
fn the_workgroup_is_printed_and_read_back() {
    let text = ring(50).replace("; stage", "; subgroup_size: 16\n; stage");
    let listing = Compiler::new(Target::Xe2).listings(&pipeline(&[&text]), Pass::Sync).unwrap();
    let expected = Workgroup::new([50, 1, 1]).with_shared_bytes(200).with_subgroup_size(16);
    assert_eq!(Module::parse(&listing[0]).unwrap().shaders[0].workgroup, expected);
}

#[test]
fn faulty_compute_shaders_are_refused() {
    use ErrorKind::{Invalid, Limit, Syntax, Unsupported};
    let edited = |old, new| shader([4, 1, 1], "").replace(old, new);
    let with = |body| shader([4, 1, 1], &format!("v1 = call %cell(v0)\n{body}"));
    for (text, kind, words) in [
        (shader([33, 32, 1], ""), Limit, "more than 1024 invocations"),
        (shader([4, 0, 1], ""), Invalid, "no invocation"),
        (edited("4, 1, 1", "4x1"), Syntax, "workgroup_size: X, Y, Z"),
        (edited("workgroup_size", "size"), Syntax, "workgroup_size: X, Y, Z"),
        (edited("bytes: 16", "bytes: 16K"), Syntax, "shared_bytes: N"),
        (edited("bytes: 16", "bytes: 131073"), Limit, "xe2 has only 131072"),
        (edited("shared_bytes: 16", "subgroup_size: 8"), Unsupported, "subgroups of 8"),
        (edited("compute", "raygen"), Invalid, "in the stage raygen"),
        (with("v2 = call %xe_launch_id(#0)"), Invalid, "in the stage compute"),
        (with("v2 = atomic_rmw.i64 add v1, v1"), Unsupported, "64-bit atomic"),
        (with("v2 = bswap v1\nv3 = bxor v2, v1\nstore v0, v3"), Invalid, "may or may not"),
    ] {
        let error = compile(&text).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{words}: {error:?}");
    }
}
