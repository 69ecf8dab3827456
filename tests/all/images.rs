//! What the `image-*` scenes of `tests/cases` cannot hold: what one target refuses, PNG files,
//! and the builder's methods.

use std::fs;

use xelift::cranelift_codegen::ir::types::{F32, I32, I64};
use xelift::cranelift_codegen::ir::{Function, InstBuilder, MemFlagsData, UserFuncName};
use xelift::cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use xelift::scene::{Leaves, Resource, Runtime, Scene};
use xelift::sim::{Options, Simulator};
use xelift::{
    CompileOptions, Compiler, ErrorKind, ImageAtomicOp, Module, Pipeline, Shader, Stage, Target,
    XeBuilder,
};

use crate::scenes::check_run;

#[test]
fn only_xe2_gathers_at_a_level() {
    let scene = Scene::load("tests/shaders/gather-levels/scene.toml").unwrap();
    let runtime = Runtime::load(&scene).unwrap();
    for width in [16, 32] {
        let mut options = CompileOptions::default();
        options.subgroup_size = Some(width);
        let compiled = Compiler::new(Target::Xe2).with_options(options).compile(runtime.pipeline());
        check_run(&scene, "xe2", runtime.run(&compiled.unwrap(), Options::default(), |_| {}));
    }
    let error = Compiler::new(Target::XeHpg).compile(runtime.pipeline()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
    assert!(error.message().contains("a level or a bias is not supported on xe-hpg"), "{error}");
}

#[test]
fn a_wide_atomic_on_xe_hpg_needs_a_descriptor() {
    let text = "function %main() {
            ; stage: raygen
            fn0 = %xe_image_atomic64(i32, i32, i32, i32, i32, i32, i64, i64) -> i64
        block0:
            v0 = iconst.i32 1
            v1 = iconst.i32 64
            v2 = iconst.i64 1
            v3 = call fn0(v1, v0, v0, v0, v0, v0, v2, v2)
            return
        }";
    let pipeline = Pipeline::from_modules([Module::parse(text).unwrap()]);
    Compiler::new(Target::Xe2).compile(&pipeline).unwrap();
    let error = Compiler::new(Target::XeHpg).compile(&pipeline).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
    assert!(error.message().contains("needs the image's descriptor"), "{error}");
}

/// The bytes of a texture with these keys, beside a PNG of one black and one white pixel.
fn texture_from_png(keys: &str) -> Result<Vec<u8>, String> {
    let folder = tempfile::tempdir().unwrap();
    let mut encoder =
        png::Encoder::new(fs::File::create(folder.path().join("a.png")).unwrap(), 2, 1);
    encoder.set_color(png::ColorType::Grayscale);
    encoder.write_header().unwrap().write_image_data(&[0, 255]).unwrap();
    let text = format!(
        "launch = 1\nraygen.shader = 'a.spv'\nset.0.0.sampled_image = 't'\ntexture.t = {{ {keys} }}"
    );
    let scene =
        Scene::parse(&text, folder.path().join("scene.toml")).map_err(|it| it.to_string())?;
    let mut gpu = Simulator::new(Target::Xe2, Options::default());
    let resources = scene.upload(&mut gpu, Leaves::Paired).unwrap();
    let Some(Resource::Image { image, .. }) = resources.bound(&scene.bindings[&(0, 0)]).next()
    else {
        panic!("a texture is an image");
    };
    Ok(gpu.read(image.address, image.bytes() as usize).unwrap())
}

#[test]
fn a_png_gives_a_texture_its_size_its_texels_and_its_levels() {
    // Half the light is 188 in sRGB.
    let srgb = texture_from_png("png = 'a.png', format = 'rgba8_srgb', levels = 2").unwrap();
    assert_eq!(srgb, [[0, 0, 0, 255], [255; 4], [188, 188, 188, 255]].concat());
    let layers =
        texture_from_png("png = ['a.png', 'a.png'], format = 'r8', layers = 2, levels = 2");
    assert_eq!(layers.unwrap(), [0, 255, 0, 255, 128, 128]);
    for (keys, complaint) in [
        ("png = 'a.png', format = 'r8', layers = 2", "2 of 2 × 1 pixels"),
        ("png = 'a.png', format = 'r8', size = [2, 2]", "1 of 2 × 2 pixels"),
        ("png = 'a.png', format = 'bc7'", "cannot become `bc7`"),
    ] {
        let error = texture_from_png(keys).unwrap_err();
        assert!(error.contains(complaint), "{error}");
    }
}

/// A shader that calls each method once, and stores the first result of each.
fn built_shader() -> Shader {
    let (mut function, mut context) = (Function::new(), FunctionBuilderContext::new());
    let b = &mut FunctionBuilder::new(&mut function, &mut context);
    let block = b.create_block();
    b.switch_to_block(block);
    let [zero, one, seven] = [0, 1, 7].map(|number| b.ins().iconst(I32, number));
    let [naught, half, two] = [0.0, 0.5, 2.0].map(|number| b.ins().f32const(number));
    let [storage, texture, multisampled, wide, real] =
        [1, 2, 3, 4, 5].map(|binding| b.descriptor_image(0, binding, zero));
    let (sampler, at, point) = (b.descriptor_sampler(0, 2, zero), [zero; 3], [half; 4]);
    let (qword, gradients) = (b.ins().iconst(I64, 9), [half, naught, naught]);
    b.image_store(storage, 2, at, [seven; 4]);
    b.coherent_image_store(storage, 2, [one, zero, zero], [one; 4]);
    let results = [
        b.image_atomic(storage, ImageAtomicOp::Subtract, 2, at, one, zero),
        b.image_load(storage, 2, at)[0],
        b.coherent_image_load(storage, 2, [one, zero, zero])[0],
        b.image_atomic64(wide, ImageAtomicOp::Add, 2, at, qword, qword),
        b.image_atomic_fadd(real, 2, at, half),
        b.image_size(texture, zero)[0],
        b.image_sample_count(multisampled),
        b.image_fetch_sample(multisampled, 2, at, one)[0],
        b.image_fetch(texture, 2, at, zero)[0],
        b.image_sample(texture, sampler, zero, 2, point, naught)[0],
        b.image_sample_gradients(texture, sampler, zero, 2, gradients, gradients, naught)[0],
        b.image_sample_compare(texture, sampler, zero, 2, point, naught, two),
        b.image_sample_gradients_compare(texture, sampler, zero, 2, gradients, gradients, half),
        b.image_gather(texture, sampler, zero, 2, point, 0)[0],
        b.image_gather_compare(texture, sampler, zero, 2, point, two)[0],
    ];
    let out = b.descriptor_address(0, 0, zero);
    for (offset, result) in (0..).step_by(4).zip(results) {
        let dword = match b.func.dfg.value_type(result) {
            I32 | F32 => result,
            _ => b.ins().ireduce(I32, result),
        };
        b.ins().store(MemFlagsData::trusted(), dword, out, offset);
    }
    b.ins().return_(&[]);
    Shader::new(function, Stage::RayGen)
}

#[test]
fn the_builder_has_a_method_for_each_image_intrinsic() {
    let folder = tempfile::tempdir().unwrap();
    let mut shader = built_shader();
    shader.function.name = UserFuncName::testcase("main");
    fs::write(folder.path().join("main.clif"), shader.to_string()).unwrap();
    let text = "launch = 1
        raygen.shader = 'main.clif'
        buffer.out.size = 60
        output.out = {}
        image.storage = { format = 'r32u', size = [2, 1] }
        image.wide = { format = 'r64u', data.u64 = 11 }
        image.real = { format = 'r32f', data.f32 = 1.5 }
        texture.ms = { format = 'r32u', size = [1, 1], samples = 2, data.u32 = [20, 21] }
        [texture.depth]
        format = 'd32f'
        size = [2, 2]
        filter = 'linear'
        compare = 'less'
        data.f32 = [1, 3, 5, 7]
        [set.0]
        0.storage_buffer = 'out'
        1.storage_image = 'storage'
        2.combined_image_sampler = 'depth'
        3.sampled_image = 'ms'
        4.storage_image = 'wide'
        5.storage_image = 'real'";
    let scene = Scene::parse(text, folder.path().join("scene.toml")).unwrap();
    let runtime = Runtime::load(&scene).unwrap();
    for target in Target::ALL {
        let compiled = Compiler::new(target).compile(runtime.pipeline()).unwrap();
        let run = runtime.run(&compiled, Options::default(), |_| {}).unwrap();
        let found: Vec<_> =
            run.outputs[0].as_chunks().0.iter().map(|&it| u32::from_le_bytes(it)).collect();
        assert_eq!(found[..8], [7, 6, 1, 11, 1.5f32.to_bits(), 2, 2, 21]);
        assert_eq!(found[8..], [1.0, 4.0, 4.0, 0.75, 1.0, 5.0, 1.0].map(f32::to_bits));
    }
}
