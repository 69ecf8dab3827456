//! Draws one triangle to `triangle.png`.

use std::{error::Error, fs::File};

use xelift::bvh::{Geometry, Instance};
use xelift::runtime::{ImageDescription, Launch, Runtime, ShaderTable};
use xelift::sim::{Format, Options, Simulator};
use xelift::{Compiler, Module, Pipeline, Target};

pub fn draw() -> Result<Vec<u8>, Box<dyn Error>> {
    let pipeline = Pipeline::from_modules([Module::parse(include_str!("triangle/shaders.clif"))?]);
    let mut gpu = Runtime::new(Simulator::new(Target::Xe2, Options::default()));
    let program = gpu.load(Compiler::new(gpu.target()).compile(&pipeline)?)?;
    // The file has a raygen, a miss and a closest-hit shader, in that order.
    let groups = Vec::from_iter(program.compiled().groups());
    let (miss, hit) = (ShaderTable::new([groups[1]]), ShaderTable::new([groups[2]]));

    let vertices = [[-0.8, -0.7, 0.0], [0.85, -0.6, 0.0], [0.05, 0.81, 0.0]];
    let mesh = gpu.build_bottom_level(&[Geometry::triangles(&vertices)])?;
    let world = gpu.build_top_level(&[Instance::new(&mesh)])?;
    let image = gpu.create_image(ImageDescription::plane(Format::Rgba8Unorm, 48, 48))?;

    let launch = Launch::new(&program, groups[0], [48, 48, 1]).miss(&miss).hit(&hit);
    gpu.launch(&launch.bind(0, 0, &world).bind(0, 1, &image))?;
    Ok(gpu.read(&image)?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut png = png::Encoder::new(File::create("triangle.png")?, 48, 48);
    png.set_color(png::ColorType::Rgba);
    Ok(png.write_header()?.write_image_data(&draw()?)?)
}
