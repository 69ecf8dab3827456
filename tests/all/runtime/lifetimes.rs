use xelift::bvh::{Geometry, Instance};
use xelift::device::{Device, Format, Sampler};
use xelift::runtime::{
    AccelerationStructure, DescriptorSet, Image, ImageDescription, Launch, Resource, ShaderTable,
};
use xelift::scene::{self, Scene};
use xelift::{DescriptorKind, SetLayout};

use super::*;

const TEXEL: ImageDescription = ImageDescription::plane(Format::R32Uint, 1, 1);

#[test]
fn a_resource_is_freed_when_the_last_thing_that_holds_it_is_dropped() {
    let gpu = &mut gpu(Target::Xe2);
    let mapped = |gpu: &mut Gpu| gpu.trim().map(|()| gpu.device().mapped_bytes()).unwrap();
    let buffer = gpu.create_buffer(1000).unwrap();
    let view = gpu.create_view(buffer.slice(8, 4).unwrap(), TEXEL).unwrap();
    let sampler = gpu.create_sampler(Sampler::default()).unwrap();
    let handles = [view.handle(), sampler.handle()];
    let layout = SetLayout::new().with(0, DescriptorKind::CombinedImageSampler);
    let mut set = gpu.create_set(&layout, 0).unwrap();
    gpu.write_set(&mut set, 0, 0, [(&view, &sampler)]).unwrap();
    drop((buffer, view, sampler));
    assert_eq!(mapped(gpu), 1000 + 16);
    gpu.write_set(&mut set, 0, 0, [Resource::Null]).unwrap();
    assert_eq!(mapped(gpu), 16);
    refuses(gpu.device_mut().remove_surface(handles[0]), "no surface");
    refuses(gpu.device_mut().remove_sampler(handles[1]), "no sampler");

    let mesh = gpu.build_bottom_level(&[Geometry::boxes(&[[[0.0; 3], [1.0; 3]]])]).unwrap();
    let world = gpu.build_top_level(&[Instance::new(&mesh)]).unwrap();
    drop((mesh, set));
    assert_eq!(mapped(gpu), 128 + 192);
    std::thread::spawn(|| drop(world)).join().unwrap();
    assert_eq!(mapped(gpu), 0);

    // Ten programs of a gibibyte fit only if each gives its room back.
    let compiled = compile(Target::Xe2, "raygen", "", None).unwrap();
    for _ in 0..10 {
        gpu.load_with_room(compiled.clone(), 1 << 30).unwrap();
    }
}

#[test]
fn a_scene_leaves_nothing_on_its_device() {
    let scene = Scene::load("examples/cutout/scene.toml").unwrap();
    let runtime = scene::Runtime::load(&scene).unwrap();
    let compiled = Compiler::new(Target::Xe2).compile(runtime.pipeline()).unwrap();
    let device = &mut Simulator::new(Target::Xe2, Options::default());
    runtime.run_on(&compiled, device, |_| {}).unwrap();
    assert_eq!(device.mapped_bytes(), 0);
}

#[test]
fn foreign_resources_and_impossible_ranges_are_refused() {
    let (ours, theirs) = (&mut gpu(Target::Xe2), &mut gpu(Target::Xe2));
    let (program, group) = load(ours, "raygen", "call %output(#1)", None);
    let (buffer, foreign) = (buffer_of(ours, &[0]), buffer_of(theirs, &[0]));
    let launch = Launch::new(&program, group, [1; 3]).bind(0, 1, &foreign);
    refuses(ours.launch(&launch), "the buffer belongs to another runtime");
    refuses(theirs.launch(&launch), "the program belongs to another runtime");
    refuses(ours.read(&foreign), "another runtime");
    refuses(ours.write(&buffer, 1, &[0; 4]), "outside a buffer of 4");
    refuses(buffer.slice(u64::MAX, 2), "outside");
    refuses(ours.create_buffer(u64::MAX), "4 GiB");
    refuses(ours.create_view(&buffer, ImageDescription::plane(Format::R32Uint, 2, 1)), "8 bytes");
    refuses(
        ours.create_image(ImageDescription::plane(Format::R32Uint, 0, u32::MAX)),
        "sizes from 1",
    );
}

#[test]
fn handles_cross_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<(Buffer, Image, AccelerationStructure, DescriptorSet, ShaderTable, Program, Launch)>();
    std::thread::spawn(|| gpu(Target::Xe2)).join().unwrap();
}
