use xelift::bvh::{Geometry, Instance};
use xelift::device::{CancelToken, FaultKind};
use xelift::runtime::{Error, Launch, Record, ShaderTable, TableKind};

use super::*;
use crate::pipelines::harness::{INDEX_AND_SKY, TRACE_ONCE, callee, raygen};

/// Counts the invocations in word 0 of binding 0, and copies the launch's size to words 1 to 3.
fn count_and_measure(size: &str) -> String {
    let side = |axis| {
        format!("v{0} = call %{size}(#{axis})\nstore v{0}, v0+{1}\n", 2 + axis, 4 + 4 * axis)
    };
    let count = "v0 = call %xe_descriptor_address(#0, #0, #0)\nv1 = atomic_rmw.i32 add v0, #1\n";
    count.to_owned() + &[0, 1, 2].map(side).concat()
}

#[test]
fn an_indirect_launch_takes_the_size_that_an_earlier_one_wrote() {
    let copy = "v0 = call %xe_descriptor_address(#0, #0, #0)
        v1 = call %xe_runtime_value(#0)
        store v1, v0";
    for target in Target::ALL {
        let gpu = &mut gpu(target);
        let (writer, writer_group) = load(gpu, "compute", copy, None);
        for (stage, intrinsic) in [("raygen", "xe_launch_size"), ("compute", "xe_workgroup_count")]
        {
            let (program, group) = load(gpu, stage, &count_and_measure(intrinsic), None);
            let size = buffer_of(gpu, &[0, 3, 2]);
            for width in [1_u32, 21, 0] {
                let write = Launch::new(&writer, writer_group, [1; 3]).bind(0, 0, &size);
                gpu.launch(&write.push_constants(width.to_le_bytes())).unwrap();
                let found = buffer_of(gpu, &[0; 4]);
                gpu.launch(&Launch::indirect(&program, group, &size).bind(0, 0, &found)).unwrap();
                let expected = if width == 0 { [0; 4] } else { [width * 6, width, 3, 2] };
                assert_eq!(words(gpu, &found), expected, "{target}, {stage}");
            }
            let short = size.slice(4, 8).unwrap();
            refuses(
                gpu.launch(&Launch::indirect(&program, group, &short).bind(0, 0, &size)),
                "12 bytes",
            );
        }
    }
}

#[test]
fn another_thread_cancels_a_launch_and_the_runtime_goes_on() {
    let gpu = &mut gpu(Target::Xe2);
    let (program, group) = load(gpu, "raygen", &count_and_measure("xe_launch_size"), None);
    let (found, token) = (buffer_of(gpu, &[0; 4]), CancelToken::new());
    let long = Launch::new(&program, group, [1 << 15, 1 << 15, 1]).bind(0, 0, &found);
    let outcome = gpu.launch_with_progress(&long.cancel_with(&token), |_| {
        std::thread::scope(|scope| _ = scope.spawn(|| token.cancel()));
    });
    assert!(matches!(outcome, Err(Error::Device(it)) if it.kind() == FaultKind::Cancelled));

    gpu.write(&found, 0, &[0; 4]).unwrap();
    gpu.launch(&Launch::new(&program, group, [5, 1, 1]).bind(0, 0, &found)).unwrap();
    assert_eq!(words(gpu, &found), [5, 5, 1, 1]);
}

/// A pipeline whose raygen shader calls record `x`, and whose callable gives `extra` plus its data.
/// `padding` makes the raygen shader longer.
fn callables(extra: u32, padding: usize) -> CompiledPipeline {
    let body = format!(
        "v1 = call %xe_local_ptr()\nv2 = load.i32 v1\nv3 = iadd v2, #{extra}\nstore v3, v0"
    );
    let filler = "call %output(v0)\nfence\n".repeat(padding);
    let shaders = [
        raygen(&(filler + "call %xe_execute_callable(v0, v1)")),
        callee("add", "callable\n; local_bytes: 4", &body),
    ];
    Compiler::new(Target::Xe2).compile(&pipeline(&[&shaders[0], &shaders[1]])).unwrap()
}

#[test]
fn a_table_follows_its_records_and_its_program() {
    let gpu = &mut gpu(Target::Xe2);
    let mut program = gpu.load_with_room(callables(10, 0), 1024).unwrap();
    let groups = Vec::from_iter(program.compiled().groups());
    let mut table =
        ShaderTable::new([Record::new(groups[1], [1]), groups[1].into(), Record::default()]);
    let found = buffer_of(gpu, &[9; 3]);
    let run = |gpu: &mut Gpu, program: &Program, table: &ShaderTable| {
        gpu.launch(&Launch::new(program, groups[0], [3, 1, 1]).callable(table).bind(0, 1, &found))
            .unwrap();
        words(gpu, &found)
    };
    assert_eq!(run(gpu, &program, &table), [11, 10, 0]);
    table.set(2, Record::new(groups[1], [3])).unwrap();
    assert_eq!(run(gpu, &program, &table), [11, 10, 13]);
    // A longer record changes the stride.
    table.set(1, Record::new(groups[1], [&[2][..], &[0; 99]].concat())).unwrap();
    assert_eq!(run(gpu, &program, &table), [11, 12, 13]);
    refuses(table.set(3, groups[1]), "no record 3");

    for (extra, padding, has_moved) in [(20, 1, false), (30, 0, false), (40, 60, true)] {
        let reload = gpu.reload(&mut program, callables(extra, padding)).unwrap();
        assert_eq!(reload.has_moved, has_moved);
        assert_eq!(run(gpu, &program, &table), [extra + 1, extra + 2, extra + 3]);
    }
    assert_eq!(gpu.reload(&mut program, callables(40, 60)).unwrap().uploaded_bytes, 0);

    let identifier = program.identifier(groups[1]).unwrap();
    let record = gpu.create_buffer_with(&[&identifier[..], &[7], &[0; 15]].concat()).unwrap();
    assert_eq!(run(gpu, &program, &ShaderTable::in_buffer(record, 0)), [47; 3]);
}

#[test]
fn rays_find_instances_and_a_missing_table_is_named() {
    let gpu = &mut gpu(Target::XeHpg);
    let compiled = Compiler::new(gpu.target()).compile(&pipeline(&[TRACE_ONCE, INDEX_AND_SKY]));
    let program = gpu.load(compiled.unwrap()).unwrap();
    let groups = Vec::from_iter(program.compiled().groups());
    let (miss, hit) = (ShaderTable::new([groups[1]]), ShaderTable::new([groups[2]]));

    let corners = [[0.0, 0.0, -2.0], [1.0, 0.0, -2.0], [0.0, 1.0, -2.0], [1.0, 1.0, -2.0]];
    let square = Geometry::indexed_triangles(&corners, &[[0, 1, 2], [2, 1, 3]]);
    let mesh = gpu.build_bottom_level(&[square]).unwrap();
    let mut instance = Instance::new(&mesh);
    (instance.transform[0][3], instance.custom_index) = (1.0, 42);
    let world = gpu.build_top_level(&[instance]).unwrap();
    refuses(gpu.build_top_level(&[Instance::new(&world)]), "refers to a top level");

    let found = buffer_of(gpu, &[0; 3]);
    let launch = Launch::new(&program, groups[0], [3, 1, 1]).hit(&hit).bind(0, 1, &found);
    refuses(gpu.launch(&launch.clone().bind(0, 0, &mesh)), "a bottom level cannot be bound");
    // Only the top level holds the mesh now.
    drop(mesh);
    let launch = launch.bind(0, 0, &world);
    let error = gpu.launch(&launch).unwrap_err();
    assert!(matches!(
        error,
        Error::PastTable { table: TableKind::Miss, record: 0, records: 0, .. }
    ));
    refuses(gpu.launch(&launch.clone().raygen(&miss)), "another group");
    gpu.launch(&launch.miss(&miss)).unwrap();
    assert_eq!(words(gpu, &found), [9, 42, 9]);
}
