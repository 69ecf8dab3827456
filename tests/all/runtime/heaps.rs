//! The descriptor heaps of SPIR-V. No scene can describe them, so the results are worked out here.

use std::fs;

use xelift::bvh::{Geometry, Instance};
use xelift::device::{Filter, Format, Sampler};
use xelift::runtime::{Image, ImageDescription, Launch, Program, Resource};
use xelift::{
    CompileOptions, Compiler, Descriptor, DescriptorKind, Group, GroupId, Pipeline, PipelineLayout,
    SetLayout, Target, spirv,
};

use super::{Gpu, buffer_of, gpu, refuses, words};

const RESOURCES: u32 = PipelineLayout::RESOURCE_HEAP;
const SAMPLERS: u32 = PipelineLayout::SAMPLER_HEAP;

fn load(
    gpu: &mut Gpu,
    file: &str,
    layout: Option<PipelineLayout>,
    is_robust: bool,
) -> (Program, GroupId) {
    let bytes = fs::read(format!("tests/shaders/heaps/{file}")).unwrap();
    let module = spirv::Module::parse(&bytes).unwrap();
    let mut options = CompileOptions::default();
    options.robust_buffer_access = is_robust;
    let (compiler, mut pipeline) =
        (Compiler::new(gpu.target()).with_options(options), Pipeline::new());
    let source = spirv::Source::new(&module, &module.entry_points()[0]);
    let shaders = pipeline.add_spirv(&compiler, &[source]).unwrap();
    let group = pipeline.add_group(Group::General(shaders[0]));
    pipeline.layout = layout;
    (gpu.load(compiler.compile(&pipeline).unwrap()).unwrap(), group)
}

fn row(gpu: &mut Gpu, format: Format, texels: &[u32]) -> Image {
    let memory = buffer_of(gpu, texels);
    gpu.create_view(memory, ImageDescription::plane(format, texels.len() as u32, 1)).unwrap()
}

#[test]
fn a_heap_holds_every_kind_of_resource() {
    for (target, is_in_memory) in Target::ALL.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let gpu = &mut gpu(target);
        let layout = is_in_memory.then(|| PipelineLayout::new().with_heaps());
        let (program, group) = load(gpu, "main.comp.spv", layout, !is_in_memory);
        let [results, other, scale] =
            [&[0; 13][..], &[0; 4], &[10_f32.to_bits()]].map(|it| buffer_of(gpu, it));
        let [low, high] = [[1.0, 2.0], [4.0, 8.0]]
            .map(|texels| row(gpu, Format::R32Float, &texels.map(f32::to_bits)));
        let counts = row(gpu, Format::R32Uint, &[1, 2, 3, 4, 5, 6]);
        let corners = [[0.0, 0.0, 0.0], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]];
        let mesh = gpu.build_bottom_level(&[Geometry::triangles(&corners)]).unwrap();
        let world = gpu.build_top_level(&[Instance::new(&mesh)]).unwrap();
        let resources = Vec::from_iter(
            ([&results, &other, &scale].map(Resource::from).into_iter())
                .chain([&low, &high, &counts].map(Resource::from))
                .chain([(&world).into()]),
        );
        let samplers = [Filter::Nearest, Filter::Linear]
            .map(|filter| gpu.create_sampler(Sampler { filter, ..Sampler::default() }).unwrap());

        let launch = || Launch::new(&program, group, [1, 1, 1]);
        refuses(gpu.launch(&launch()), "not bound");
        if is_in_memory {
            let mut heaps =
                [100, 2].map(|count| gpu.create_set(&SetLayout::heap(), count).unwrap());
            gpu.write_set(&mut heaps[0], 0, 0, resources).unwrap();
            gpu.write_set(&mut heaps[1], 0, 0, &samplers).unwrap();
            gpu.launch(&launch().set(RESOURCES, &heaps[0]).set(SAMPLERS, &heaps[1])).unwrap();
        } else {
            assert_eq!(program.compiled().bindings()[0].kind, Some(DescriptorKind::Mutable));
            let launch = launch().bind_array(RESOURCES, 0, resources);
            gpu.launch(&launch.bind_array(SAMPLERS, 0, &samplers)).unwrap();
        }

        // Each lane has a scaled texel, and then its ray's distance plus the other buffer's length.
        let floats = [20., 4., 80., 5., 20., 6., 60., 7., 15., 8., 60., 9.].map(f32::to_bits);
        assert_eq!(words(gpu, &results), [&[3 + 5 + 7 + 9][..], &floats].concat(), "{target}");
        assert_eq!(words(gpu, &other), [11 + 13, 0, 0, 0], "{target}");
        assert_eq!(words(gpu, counts.as_ref()), [2, 3, 4, 5, 6, 7], "{target}");
    }
}

#[test]
fn a_heap_holds_data_between_its_descriptors() {
    for target in Target::ALL {
        let gpu = &mut gpu(target);
        let (program, group) =
            load(gpu, "records.spv", Some(PipelineLayout::new().with_heaps()), false);
        let heap = gpu.create_set(&SetLayout::heap(), 8).unwrap();
        let (results, mut records) = (buffer_of(gpu, &[0; 8]), Vec::new());
        for index in 0..4 {
            records.extend(
                Descriptor::Buffer { address: results.address() + 8 * index, size: 8 }.bytes(),
            );
            records.extend([1, 20, 300, 40_000].into_iter().flat_map(u16::to_le_bytes));
            records.extend(((index + 5) << 32 | 100_000).to_le_bytes());
        }
        gpu.device_mut().write(heap.memory().address, &records).unwrap();
        gpu.launch(&Launch::new(&program, group, [1, 1, 1]).set(RESOURCES, &heap)).unwrap();
        assert_eq!(
            words(gpu, &results),
            [100_001, 5, 100_020, 6, 100_300, 7, 140_000, 8],
            "{target}"
        );
    }
}
