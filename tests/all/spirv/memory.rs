//! Which memory counts as constant, and where constants lie. `tests/cases` has the results.

use spirv::{Decoration, ExecutionModel, Op, StorageClass};
use xelift::scene::{Runtime, Scene};
use xelift::spirv::{Module, Source};
use xelift::{Compiler, Launch, Pass, Pipeline, Target, Topology};

use super::assembler::{Assembler, Id};

/// What a shader does after it has read binding 0, which it declares `NonWritable`.
#[derive(Clone, Copy, Debug)]
enum Step {
    Write(u32),
    WriteAliased(u32),
    WriteByAddress,
    Call,
}

fn shader(model: ExecutionModel, steps: &[Step]) -> Vec<u8> {
    let mut m = Assembler::new();
    m.model = model;
    let (uint, x) = (m.uint(), m.launch_x());
    let buffer = m.buffer(uint, 0);
    m.decorate(buffer, Decoration::NonWritable, &[]);
    let source = m.element(buffer, uint, x);
    let value = m.value(Op::Load, uint, &[source]);
    let store = |m: &mut Assembler, buffer: Id| {
        let target = m.element(buffer, uint, x);
        m.effect(Op::Store, &[target, value]);
    };
    for &step in steps {
        match step {
            Step::Write(binding) | Step::WriteAliased(binding) => {
                let buffer = m.buffer(uint, binding);
                if let Step::WriteAliased(_) = step {
                    m.decorate(buffer, Decoration::Aliased, &[]);
                }
                store(&mut m, buffer);
            }
            Step::WriteByAddress => {
                let pointer = m.pointer(StorageClass::PhysicalStorageBuffer, uint);
                let target = m.value(Op::ConvertUToPtr, pointer, &[x]);
                m.effect(Op::Store, &[target, value]);
            }
            Step::Call => {
                let data = m.global(StorageClass::CallableDataKHR, uint);
                m.effect(Op::ExecuteCallableKHR, &[value, data]);
            }
        }
    }
    m.finish()
}

/// Whether raygen's load is `readonly`. The shaders that `is_apart` picks are translated alone.
fn is_constant(raygen: &[Step], callable: &[Step], is_apart: [bool; 2]) -> bool {
    let (compiler, mut pipeline) = (Compiler::new(Target::Xe2), Pipeline::new());
    let stages =
        [(ExecutionModel::RayGenerationKHR, raygen), (ExecutionModel::CallableKHR, callable)];
    for ((model, steps), is_apart) in stages.into_iter().zip(is_apart) {
        let bytes = shader(model, steps);
        let module = Module::parse(&bytes).unwrap();
        let entry = &module.entry_points()[0];
        match is_apart {
            true => _ = pipeline.add_shader(module.translate(entry, &[]).unwrap()),
            false => _ = pipeline.add_spirv(&compiler, &[Source::new(&module, entry)]).unwrap(),
        }
    }
    pipeline.add_default_groups();
    compiler.listings(&pipeline, Pass::Verify).unwrap()[0].contains("readonly")
}

#[test]
fn a_buffer_is_constant_only_if_no_shader_can_write_it() {
    use Step::*;
    for (raygen, callable, expected) in [
        (&[Call, Write(1)][..], &[][..], true),
        (&[Write(1)], &[Write(2)], true),
        (&[Write(0)], &[], false),
        (&[Write(1)], &[Write(0)], false),
        (&[Call], &[Write(2)], false),
        (&[WriteAliased(1)], &[], false),
        (&[WriteByAddress], &[], false),
        (&[Call], &[WriteByAddress], false),
    ] {
        assert_eq!(is_constant(raygen, callable, [false; 2]), expected, "{raygen:?} {callable:?}");
    }
    assert!(!is_constant(&[Call], &[], [true, false]));
    assert!(!is_constant(&[Call], &[Write(0)], [false, true]));
}

#[test]
fn tables_lie_once_in_the_globals_and_take_no_scratch() {
    let scene = Scene::load("tests/cases/constant-tables/scene.toml").unwrap();
    let runtime = Runtime::load(&scene).unwrap();
    let squares = Vec::from_iter((0..20_u32).flat_map(|n| (n * n).to_le_bytes()));
    for target in Target::ALL {
        let compiler = Compiler::new(target);
        let compiled = compiler.compile(runtime.pipeline()).unwrap();
        let descriptors = [((0, 0), vec![]), ((0, 1), vec![])].into();
        let launch = Launch { descriptors, ..Launch::default() };
        let (raygen, _) = runtime.pipeline().groups().next().unwrap();
        let placement = xelift::Placement { code_offset: 0, globals: 0, stacks: 0 };
        let topology = Topology::new(1).with_cores_per_slice(1);
        let dispatch = compiled.dispatch(raygen, topology, &launch, placement).unwrap();
        assert_eq!(dispatch.globals.windows(squares.len()).filter(|it| *it == squares).count(), 1);
        assert!(compiled.kernels().iter().all(|kernel| kernel.scratch_bytes == 0));

        // The tables are part of the functions, and so of their text.
        let text = compiler.listings(runtime.pipeline(), Pass::Verify).unwrap().concat();
        let again = Pipeline::from_modules([xelift::Module::parse(&text).unwrap()]);
        let (raygen, _) = again.groups().next().unwrap();
        let compiled = compiler.compile(&again).unwrap();
        let dispatch = compiled.dispatch(raygen, topology, &launch, placement).unwrap();
        assert!(dispatch.globals.windows(squares.len()).any(|it| it == squares));
    }
}

#[test]
fn a_large_table_costs_no_code() {
    let mut m = Assembler::new();
    let (uint, x) = (m.uint(), m.launch_x());
    let array = m.array(uint, 5000);
    let parts = Vec::from_iter([array].into_iter().chain((0..5000).map(|n| m.number(n * n))));
    let (squares, table) =
        (m.declare(Op::ConstantComposite, &parts), m.global(StorageClass::Private, array));
    m.effect(Op::Store, &[table, squares]);
    let pointer = m.pointer(StorageClass::Private, uint);
    let element = m.value(Op::AccessChain, pointer, &[table, x]);
    let (square, buffer) = (m.value(Op::Load, uint, &[element]), m.buffer(uint, 1));
    let target = m.element(buffer, uint, x);
    m.effect(Op::Store, &[target, square]);
    let bytes = m.finish();

    let module = Module::parse(&bytes).unwrap();
    let mut pipeline = Pipeline::new();
    pipeline.add_shader(module.translate(&module.entry_points()[0], &[]).unwrap());
    pipeline.add_default_groups();
    for target in Target::ALL {
        assert!(Compiler::new(target).compile(&pipeline).unwrap().counts().instructions < 52);
        let results = super::evaluate::launch(&bytes, target, 40, &[0], 40);
        assert_eq!(results, Vec::from_iter((0..40).map(|n| n * n)));
    }
}
