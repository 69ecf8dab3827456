use xelift::DescriptorCount::{Fixed, Variable};
use xelift::DescriptorKind::{AccelerationStructure, SampledImage, StorageBuffer, StorageImage};
use xelift::runtime::{Launch, Resource};
use xelift::{Descriptor, Placement, SetLayout, SetMemory, Topology};

use super::*;

/// Outputs the first word of element `x` of an array of buffers, plus that of element 1.
fn read_array(set: u32, binding: u32) -> String {
    format!(
        "v0 = call %xe_launch_id(#0)
        v1 = call %xe_descriptor_address(#{set}, #{binding}, v0)
        v2 = load.i32 v1
        v3 = call %xe_descriptor_address(#{set}, #{binding}, #1)
        v4 = load.i32 v3
        v5 = iadd v2, v4
        call %output(v5)"
    )
}

fn layout() -> PipelineLayout {
    let arrays = |set: SetLayout| {
        set.with(0, StorageImage).with_array(2, StorageBuffer, Fixed(3)).with_array(
            5,
            StorageBuffer,
            Variable,
        )
    };
    PipelineLayout::new()
        .with_set(0, SetLayout::pushed().with(0, AccelerationStructure).with(1, StorageBuffer))
        .with_set(1, arrays(SetLayout::pushed()))
        .with_set(3, arrays(SetLayout::new()))
        .with_runtime_values(6)
}

#[test]
fn nothing_moves_when_the_shaders_change() {
    let bodies =
        [String::new(), read_array(1, 2), read_array(3, 5) + "\nv9 = call %xe_runtime_value(#1)"];
    let [empty, rest @ ..] =
        bodies.map(|body| compile(Target::Xe2, "raygen", &body, Some(&layout())).unwrap());
    assert_eq!((empty.bindings().len(), empty.layout()), (8, Some(&layout())));
    for compiled in rest {
        assert_eq!(compiled.bindings(), empty.bindings());
        assert_eq!(compiled.runtime_value_bytes(), empty.runtime_value_bytes());
    }
}

#[test]
fn every_sort_of_array_is_read_and_clamped_to_its_end() {
    for target in Target::ALL {
        let (gpu, layout) = (&mut gpu(target), layout());
        let elements = [100, 200, 300].map(|word| buffer_of(gpu, &[word]));
        let mut set = gpu.create_set(&layout.sets[&3], 3).unwrap();
        for binding in [2, 5] {
            gpu.write_set(&mut set, binding, 0, &elements).unwrap();
        }
        for (number, binding) in [(1, 2), (1, 5), (3, 2), (3, 5)] {
            let (program, group) = load(gpu, "raygen", &read_array(number, binding), Some(&layout));
            let found = buffer_of(gpu, &[0; 5]);
            let launch =
                Launch::new(&program, group, [5, 1, 1]).push_constants([0; 6]).bind(0, 1, &found);
            gpu.launch(&launch.bind_array(1, binding, &elements).set(3, &set)).unwrap();
            assert_eq!(
                words(gpu, &found),
                [300, 400, 500, 500, 500],
                "{target}, {number}.{binding}"
            );
        }
    }
}

#[test]
fn a_heap_of_half_a_million_costs_a_launch_nothing() {
    const COUNT: u32 = 500_000;
    let body = format!("v0 = call %xe_descriptor_size(#3, #5, #{})\ncall %output(v0)", COUNT - 1);
    let (gpu, layout) = (&mut gpu(Target::Xe2), layout());
    let (program, group) = load(gpu, "raygen", &body, Some(&layout));
    let (mut set, found) = (gpu.create_set(&layout.sets[&3], COUNT).unwrap(), buffer_of(gpu, &[0]));
    let last = gpu.create_buffer(77).unwrap();
    gpu.write_set(&mut set, 5, COUNT - 1, [&last]).unwrap();
    let launch = Launch::new(&program, group, [1; 3]).push_constants([0; 6]).bind(0, 1, &found);
    gpu.launch(&launch.set(3, &set)).unwrap();
    assert_eq!(words(gpu, &found), [77]);

    let globals = |count| {
        let sets = [(3, SetMemory { address: 16, bytes: layout.sets[&3].bytes(count) })].into();
        let launch = xelift::Launch { sets, ..Default::default() };
        program.compiled().memory(Topology::new(1), &launch).unwrap().globals.size
    };
    assert!(globals(COUNT) == globals(1) && globals(1) < 1024);
}

#[test]
fn a_layout_must_be_sound_and_fit_its_shaders() {
    let with = |set: SetLayout| layout().with_set(3, set);
    for (body, layout, words) in [
        (read_array(3, 4), layout(), "set 3, binding 4 is not in the layout"),
        (
            read_array(3, 0),
            layout(),
            "set 3, binding 0 is `storage_image` in the layout, but a shader needs a buffer",
        ),
        (
            "v0 = call %xe_runtime_value(#2)".into(),
            layout(),
            "read 12 bytes of push constants, but the layout has 6",
        ),
        (
            String::new(),
            with(SetLayout::new().with_array(0, SampledImage, Variable).with(1, StorageImage)),
            "not the last",
        ),
        (
            String::new(),
            with(SetLayout::new().with_array(7, SampledImage, Fixed(0))),
            "set 3, binding 7 has no descriptors",
        ),
        (
            String::new(),
            with(SetLayout::new().with_array(0, SampledImage, Fixed(u32::MAX))),
            "more than 134217728",
        ),
        (String::new(), layout().with_set(32, SetLayout::new()), "below 32"),
        (String::new(), layout().with_runtime_values(u32::MAX), "bytes of runtime values"),
    ] {
        refuses(compile(Target::Xe2, "raygen", &body, Some(&layout)), words);
    }
}

#[test]
fn a_set_refuses_what_does_not_fit_and_a_launch_what_is_not_the_layouts() {
    let (gpu, layout) = (&mut gpu(Target::Xe2), layout());
    let (mut set, buffer) = (gpu.create_set(&layout.sets[&3], 2).unwrap(), buffer_of(gpu, &[0]));
    refuses(gpu.create_set(&layout.sets[&1], 0), "pushed");
    refuses(gpu.create_set(&layout.sets[&3], u32::MAX), "at most");
    refuses(gpu.write_set(&mut set, 1, 0, [&buffer]), "no binding 1");
    refuses(gpu.write_set(&mut set, 5, 1, [&buffer; 2]), "no element 2");
    refuses(gpu.write_set(&mut set, 5, u32::MAX, [Resource::Null]), "no element 4294967295");
    refuses(
        gpu.write_set(&mut set, 0, 0, [&buffer]),
        "binding 0 is bound to a buffer, but is `storage_image`",
    );

    let body = read_array(3, 2) + "\nv9 = call %xe_descriptor_image(#3, #0, #0)\ncall %output(v9)";
    let (program, group) = load(gpu, "raygen", &body, Some(&layout));
    let launch = Launch::new(&program, group, [0; 3]).bind(0, 1, &buffer);
    refuses(gpu.launch(&launch), "set 3, binding 0 is in a set that is not bound");
    refuses(gpu.launch(&launch.clone().set(3, &set)), "set 3, binding 0 has not been written");
    refuses(gpu.launch(&launch.clone().set(1, &set)), "set 1 does not have the layout");
    gpu.write_set(&mut set, 0, 0, [Resource::Null]).unwrap();
    let launch = launch.set(3, &set);
    refuses(
        gpu.launch(&launch),
        "the layout has 8 bytes of push constants, but the launch gives 0",
    );
    let launch = launch.push_constants([0; 6]);
    gpu.launch(&launch).unwrap();
    refuses(
        gpu.launch(&launch.clone().bind_array(1, 2, [&buffer; 4])),
        "given 4 descriptors, but has 3",
    );
    refuses(gpu.launch(&launch.clone().bind(3, 2, &buffer)), "the launch pushes it");
    refuses(gpu.launch(&launch.bind(1, 0, &buffer)), "set 1, binding 0 is bound to a buffer");
}

#[test]
fn a_bare_dispatch_checks_kinds_and_sets() {
    let compiled = compile(Target::Xe2, "raygen", &read_array(3, 5), Some(&layout())).unwrap();
    let dispatch = |descriptor, address, bytes| {
        let launch = xelift::Launch {
            runtime_values: vec![0; 6],
            descriptors: [((0, 1), vec![descriptor])].into(),
            sets: [(3, SetMemory { address, bytes })].into(),
            ..Default::default()
        };
        let placement = Placement { code_offset: 0, globals: 0, stacks: 0 };
        compiled.dispatch(compiled.groups().next().unwrap(), Topology::new(1), &launch, placement)
    };
    let buffer = Descriptor::Buffer { address: 0, size: 0 };
    dispatch(buffer, 16, 80).unwrap();
    refuses(dispatch(buffer, 8, 80), "set 3 must be aligned");
    refuses(dispatch(buffer, 16, 64), "set 3 has 64 bytes, but needs from 80");
    let error = dispatch(Descriptor::Image { image: 64, sampler: 0 }, 16, 80).unwrap_err();
    assert_eq!((error.binding(), error.needed_kind()), (Some((0, 1)), Some(StorageBuffer)));
}
