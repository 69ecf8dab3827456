//! Resources that are not what SPIR-V declares.

use xelift::DescriptorKind::*;
use xelift::device::{Format, ImageKind};
use xelift::runtime::{ImageDescription, Launch, Resource, ShaderTable};
use xelift::scene::{self, Scene};
use xelift::{DescriptorCount, SetLayout};

use super::*;

/// Runs a test scene after one change to its text.
#[track_caller]
fn refuses_edit(name: &str, from: &str, to: &str, words: &str) {
    let path = format!("tests/scenes/{name}/scene.toml");
    let text = std::fs::read_to_string(&path).unwrap();
    assert!(text.contains(from), "{name} has no `{from}`");
    let scene = Scene::parse(&text.replacen(from, to, 1), path).unwrap();
    let runtime = scene::Runtime::load(&scene).unwrap();
    let compiled = Compiler::new(Target::Xe2).compile(runtime.pipeline()).unwrap();
    refuses(runtime.run(&compiled, Options::default(), |_| {}), words);
}

#[test]
fn a_scene_names_the_binding_of_a_wrong_kind_dimension_or_format() {
    let format = "format = \"rgba8\"";
    for (name, from, to, words) in [
        (
            "triangle",
            format,
            "format = 'rgba8u'",
            "binding 1 is bound to a 2D image of the format rgba8u, but `tests/scenes/triangle/main.rgen.spv` needs a 2D image of the format rgba8",
        ),
        (
            "triangle",
            format,
            "format = 'rgba16f'",
            "set 0, binding 1 is bound to a 2D image of the format rgba16f",
        ),
        (
            "triangle",
            format,
            "format = 'rgba8'\nlayers = 1",
            "set 0, binding 1 is bound to a 2D array",
        ),
        (
            "triangle",
            format,
            "format = 'rgba8'\nsize = [32, 32, 2]",
            "set 0, binding 1 is bound to a 3D image",
        ),
        ("shadows", "uniform_buffer", "storage_buffer", "needs a uniform buffer"),
        ("atomics", "storage_buffer", "uniform_buffer", "needs a storage buffer"),
        ("textures", "combined_image_sampler", "sampled_image", "needs a sampler"),
    ] {
        refuses_edit(name, from, to, words);
    }
}

#[test]
fn the_compiled_result_gives_the_kinds_that_the_scenes_bind() {
    for name in ["shadows", "textures", "images", "denoise", "occlusion"] {
        let scene = Scene::load(format!("tests/scenes/{name}/scene.toml")).unwrap();
        let compiled =
            Compiler::new(Target::Xe2).compile(scene::Runtime::load(&scene).unwrap().pipeline());
        for it in compiled.unwrap().bindings() {
            assert_eq!(it.kind, Some(scene.bindings[&(it.set, it.binding)].kind), "{name}, {it:?}");
        }
    }
}

#[test]
fn the_images_of_a_set_are_checked_for_as_long_as_it_holds_them() {
    let scene = Scene::load("tests/scenes/triangle/scene.toml").unwrap();
    let mut pipeline = scene::Runtime::load(&scene).unwrap().pipeline().clone();
    let layout = SetLayout::new().with(0, AccelerationStructure).with_array(
        1,
        StorageImage,
        DescriptorCount::Variable,
    );
    pipeline.layout = Some(PipelineLayout::new().with_set(0, layout.clone()));
    let gpu = &mut gpu(Target::Xe2);
    let program = gpu.load(Compiler::new(Target::Xe2).compile(&pipeline).unwrap()).unwrap();
    let groups = Vec::from_iter(program.compiled().groups());
    let miss = ShaderTable::new([groups[1]]);

    let mut image =
        |format, kind| gpu.create_image(ImageDescription::new(format, kind, [1; 3])).unwrap();
    let right = image(Format::Rgba8Unorm, ImageKind::Plane);
    let wrong =
        [image(Format::Rgba8Unorm, ImageKind::Volume), image(Format::R32Float, ImageKind::Plane)];
    let srgb = image(Format::Rgba8Srgb, ImageKind::Plane);
    let mut set = gpu.create_set(&layout, 4).unwrap();
    refuses(gpu.write_set(&mut set, 1, 0, [&srgb]), "but is `storage_image`");
    gpu.write_set(&mut set, 0, 0, [Resource::Null]).unwrap();
    for (wrong, words) in wrong.iter().zip(["binding 1 is bound to a 3D image", "the format r32f"])
    {
        gpu.write_set(&mut set, 1, 0, [&right, wrong, wrong]).unwrap();
        for element in [1, 2] {
            let launch = Launch::new(&program, groups[0], [1; 3]).miss(&miss).set(0, &set);
            refuses(gpu.launch(&launch), words);
            gpu.launch(&launch.without_image_checks()).unwrap();
            gpu.write_set(&mut set, 1, element, [&right]).unwrap();
        }
        gpu.launch(&Launch::new(&program, groups[0], [1; 3]).miss(&miss).set(0, &set)).unwrap();
    }
    assert_eq!(gpu.read(&right).unwrap()[3], 255);
}
