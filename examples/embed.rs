//! A runtime in miniature, without `xelift::runtime`: builds three shaders, compiles them, launches
//! them on the simulator, and writes the picture to the file that the argument names, or to
//! `triangle.png`.

use std::error::Error;

use xelift::bvh::{BottomLevel, Bvh, Geometry, Instance};
use xelift::cranelift_codegen::ir::types::{F32, I32, I64};
use xelift::cranelift_codegen::ir::{
    Function, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, UserFuncName, Value,
};
use xelift::cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use xelift::sim::{self, Format, Image, Simulator, Surface};
use xelift::{
    Compiler, Descriptor, Group, Intrinsic, Launch, Pipeline, Placement, Ray, RecordIndices,
    Shader, ShaderTable, Stage, Target, Topology, XeBuilder,
};

const FLAGS: MemFlagsData = MemFlagsData::trusted();
const SIDE: u32 = 48;

fn shader(stage: Stage, body: impl FnOnce(&mut FunctionBuilder)) -> Shader {
    let (mut function, mut context) = (Function::new(), FunctionBuilderContext::new());
    function.name = UserFuncName::testcase(stage.name());
    let mut b = FunctionBuilder::new(&mut function, &mut context);
    let block = b.create_block();
    b.switch_to_block(block);
    body(&mut b);
    b.ins().return_(&[]);
    Shader::new(function, stage)
}

/// Traces a ray along -z through each pixel, and stores the colour that comes back.
fn raygen(b: &mut FunctionBuilder) {
    let [zero, two, all] = [0, 2, 0xFF].map(|value| b.ins().iconst(I32, value));
    let [nought, half, one, down, far] = [0.0, 0.5, 1.0, -1.0, 8.0].map(|it| b.ins().f32const(it));
    let [x, y] = [0, 1].map(|axis| {
        let [id, size] =
            [b.launch_id(axis), b.launch_size(axis)].map(|it| b.ins().fcvt_from_uint(F32, it));
        let (centre, half_size) = (b.ins().fadd(id, half), b.ins().fmul(size, half));
        let from_edge = b.ins().fdiv(centre, half_size);
        b.ins().fsub(from_edge, one)
    });
    let ray = Ray {
        structure: b.descriptor_address(0, 0, zero),
        flags: zero,
        cull_mask: all,
        origin: [x, b.ins().fneg(y), one],
        t_min: nought,
        direction: [nought, nought, down],
        t_max: far,
    };
    let slot = b.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 12, 2));
    let payload = b.ins().stack_addr(I64, slot, 0);
    b.trace_ray(
        &ray,
        RecordIndices { sbt_offset: zero, sbt_stride: zero, miss_index: zero },
        payload,
    );

    let place = [b.descriptor_image(0, 1, zero), two, b.launch_id(0), b.launch_id(1), zero];
    let color = [0, 4, 8].map(|offset| b.ins().load(I32, FLAGS, payload, offset));
    let alpha = b.ins().bitcast(I32, MemFlagsData::new(), one);
    b.intrinsic(Intrinsic::ImageStore, None, &[&place[..], &color, &[alpha]].concat());
}

fn return_color(b: &mut FunctionBuilder, color: [Value; 3]) {
    let payload = b.incoming_payload_ptr();
    for (value, offset) in color.into_iter().zip([0, 4, 8]) {
        b.ins().store(FLAGS, value, payload, offset);
    }
}

fn miss(b: &mut FunctionBuilder) {
    let sky = [0.0, 0.125, 0.375].map(|value| b.ins().f32const(value));
    return_color(b, sky);
}

fn closest_hit(b: &mut FunctionBuilder) {
    let attributes = b.hit_attribute_ptr();
    let [u, v] = [0, 4].map(|offset| b.ins().load(F32, FLAGS, attributes, offset));
    let (one, both) = (b.ins().f32const(1.0), b.ins().fadd(u, v));
    let rest = b.ins().fsub(one, both);
    return_color(b, [rest, u, v]);
}

/// Returns the address of the structure's root.
fn store(gpu: &mut Simulator, bvh: &Bvh) -> Result<u64, Box<dyn Error>> {
    let (root, mut bytes) = (gpu.allocate(bvh.size(), Bvh::ALIGNMENT)?, Vec::new());
    bvh.write(&mut bytes)?;
    gpu.write(root, &bytes)?;
    Ok(root)
}

/// Returns the texels.
fn draw() -> Result<Vec<u8>, Box<dyn Error>> {
    let mut pipeline = Pipeline::new();
    let raygen = pipeline.add_shader(shader(Stage::RayGen, raygen));
    let miss = pipeline.add_shader(shader(Stage::Miss, miss));
    let closest_hit = Some(pipeline.add_shader(shader(Stage::ClosestHit, closest_hit)));
    let hit = Group::Hit { closest_hit, any_hit: None, intersection: None };
    let groups =
        [Group::General(raygen), Group::General(miss), hit].map(|it| pipeline.add_group(it));
    let compiled = Compiler::new(Target::Xe2).compile(&pipeline)?;

    // From here on, the simulator plays the part of a driver and its device.
    let options = sim::Options::default();
    let topology =
        Topology::new(options.dss_bound()).with_cores_per_slice(options.cores_per_slice.into());
    let mut gpu = Simulator::new(compiled.target(), options);
    let code_offset = 0;
    for kernel in compiled.kernels() {
        gpu.load_kernel(
            &kernel.name,
            code_offset + kernel.range.start as u32,
            compiled.kernel_code(kernel),
        )?;
    }

    // One record for each group, with no local arguments.
    let records = gpu.allocate(3 * 32, 16)?;
    gpu.write(records, groups.map(|group| compiled.identifier(group, code_offset)).as_flattened())?;
    let table = |index: u64| ShaderTable { address: records + 32 * index, stride: 32 };

    let triangle =
        [Geometry::triangles(&[[-0.8, -0.7, 0.0], [0.85, -0.6, 0.0], [0.05, 0.81, 0.0]])];
    let mesh = Bvh::bottom_level(&triangle)?;
    let mesh = BottomLevel { root: store(&mut gpu, &mesh)?, bounds: mesh.bounds() };
    let root = store(&mut gpu, &Bvh::top_level(compiled.target(), &[Instance::new(mesh)])?)?;
    let mut image = Image::plane(0, Format::Rgba8Unorm, SIDE, SIDE);
    image.address = gpu.allocate(image.bytes(), 256)?;
    let handle = gpu.add_surface(Surface::Image(image))?;

    let launch = Launch {
        size: [SIDE, SIDE, 1],
        raygen_record: records,
        miss: table(1),
        hit: table(2),
        descriptors: [
            ((0, 0), vec![Descriptor::AccelerationStructure { root }]),
            ((0, 1), vec![Descriptor::Image { image: handle, sampler: 0 }]),
        ]
        .into(),
        ..Launch::default()
    };
    let memory = compiled.memory(topology, &launch)?;
    let globals = gpu.allocate(memory.globals.size, memory.globals.alignment)?;
    let stacks = gpu.allocate(memory.stacks.size, memory.stacks.alignment)?;
    let placement = Placement { code_offset, globals, stacks };
    let dispatch = compiled.dispatch(groups[0], topology, &launch, placement)?;
    gpu.write(globals, &dispatch.globals)?;
    let mut walker =
        sim::Dispatch::rays(dispatch.kernel_offset, dispatch.group_counts, &dispatch.inline_data);
    (walker.registers, walker.scratch_bytes) = (dispatch.registers, memory.scratch_bytes);
    gpu.dispatch(&walker)?;
    Ok(gpu.read(image.address, image.bytes() as usize)?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).unwrap_or("triangle.png".into());
    let mut png = png::Encoder::new(std::fs::File::create(&path)?, SIDE, SIDE);
    png.set_color(png::ColorType::Rgba);
    png.write_header()?.write_image_data(&draw()?)?;
    println!("wrote {}", path.display());
    Ok(())
}

#[test]
fn draws_the_picture_of_the_triangle_scene() {
    let color = &xelift::scene::Scene::load("examples/triangle/scene.toml").unwrap().outputs[0];
    assert!(color.compare(&draw().unwrap()).unwrap().unwrap().passes());
}
