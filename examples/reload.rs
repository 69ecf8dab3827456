//! Reloads one material while it renders.
//!
//! Each material is a library of its own. Another thread compiles an edit of the middle one while
//! frames go on, and only that library's code is then uploaded. The first frame and the last are
//! written one below the other, to the file that the argument names or to `reload.png`.

use std::error::Error;
use std::fs::File;
use std::thread;

use xelift::bvh::{Geometry, Instance};
use xelift::cranelift_codegen::ir::immediates::Ieee32;
use xelift::runtime::{ImageDescription, Launch, Program, Reload, Runtime, ShaderTable};
use xelift::sim::{Format, Options, Simulator};
use xelift::{
    Compiler, DescriptorKind, Group, Library, Linker, Module, Pipeline, PipelineLayout, SetLayout,
    Target,
};

const SIDE: u32 = 48;
/// Room in the instruction heap for edits, so that the other materials stay where they are.
const SPARE_CODE_BYTES: u64 = 64 << 10;

/// Libraries link only if their layouts are equal.
fn with_layout(mut pipeline: Pipeline) -> Pipeline {
    let set = SetLayout::pushed()
        .with(0, DescriptorKind::AccelerationStructure)
        .with(1, DescriptorKind::StorageImage);
    pipeline.layout = Some(PipelineLayout::new().with_set(0, set));
    pipeline
}

/// The raygen and miss shaders of the triangle example.
fn camera_and_sky(compiler: &Compiler) -> xelift::Result<Library> {
    let mut pipeline = Pipeline::new();
    let shaders = pipeline.add_module(Module::parse(include_str!("triangle/shaders.clif"))?);
    for &shader in &shaders[..2] {
        pipeline.add_group(Group::General(shader));
    }
    compiler.compile_library(&with_layout(pipeline))
}

/// A closest-hit shader that gives one colour.
fn material(compiler: &Compiler, color: [f32; 3]) -> xelift::Result<Library> {
    let [red, green, blue] = color.map(Ieee32::with_float);
    let module = Module::parse(&format!(
        "function %paint() {{
            ; stage: closest_hit
            fn0 = %xe_incoming_payload_ptr() -> i64
        block0:
            v0 = call fn0()
            v1 = f32const {red}
            v2 = f32const {green}
            v3 = f32const {blue}
            store notrap aligned v1, v0
            store notrap aligned v2, v0+4
            store notrap aligned v3, v0+8
            return
        }}"
    ))?;
    compiler.compile_library(&with_layout(Pipeline::from_modules([module])))
}

/// The texels before and after the edit.
type Frames = [Vec<u8>; 2];

pub fn render() -> Result<(Frames, Reload), Box<dyn Error>> {
    let mut gpu = Runtime::new(Simulator::new(Target::Xe2, Options::default()));
    let (compiler, mut linker) = (Compiler::new(gpu.target()), Linker::new(gpu.target()));
    let base = linker.add(camera_and_sky(&compiler)?)?;
    let mut materials = Vec::new();
    for color in [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]] {
        materials.push(linker.add(material(&compiler, color)?)?);
    }
    let mut program = gpu.load_with_room(linker.link()?, SPARE_CODE_BYTES)?;
    let (raygen, miss) = (linker.groups(base)[0], ShaderTable::new([linker.groups(base)[1]]));
    let hit = ShaderTable::new(materials.iter().map(|&it| linker.groups(it)[0]));

    // Three triangles in a row, each with its own hit record.
    let vertices = [[-0.3, -0.5, 0.0], [0.3, -0.5, 0.0], [0.0, 0.5, 0.0]];
    let mesh = gpu.build_bottom_level(&[Geometry::triangles(&vertices)])?;
    let world = gpu.build_top_level(&[(0, -0.65), (1, 0.0), (2, 0.65)].map(|(record, x)| {
        let transform = [[1.0, 0.0, 0.0, x], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]];
        Instance::new(&mesh).with_transform(transform).with_sbt_offset(record)
    }))?;
    let image = gpu.create_image(ImageDescription::plane(Format::Rgba8Unorm, SIDE, SIDE))?;
    let frame = |gpu: &mut Runtime<Simulator>, program: &Program| {
        let launch = Launch::new(program, raygen, [SIDE, SIDE, 1]).miss(&miss).hit(&hit);
        gpu.launch(&launch.bind(0, 0, &world).bind(0, 1, &image))?;
        gpu.read(&image)
    };

    let edit = thread::spawn(move || material(&compiler, [1.0, 1.0, 0.0]));
    let before = frame(&mut gpu, &program)?;
    while !edit.is_finished() {
        frame(&mut gpu, &program)?;
    }
    // The new library takes over the old one's group, so the hit table stays as it is.
    linker.replace(materials[1], edit.join().map_err(|_| "the compiler's thread panicked")??)?;
    let reload = gpu.reload(&mut program, linker.link()?)?;
    Ok(([before, frame(&mut gpu, &program)?], reload))
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).unwrap_or("reload.png".into());
    let (frames, reload) = render()?;
    let mut png = png::Encoder::new(File::create(&path)?, SIDE, 2 * SIDE);
    png.set_color(png::ColorType::Rgba);
    png.write_header()?.write_image_data(&frames.concat())?;
    println!("uploaded {} bytes of code, and wrote {}", reload.uploaded_bytes, path.display());
    Ok(())
}
