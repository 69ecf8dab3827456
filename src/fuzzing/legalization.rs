//! Random reads of runtime values and inline data give the same values after legalization.

use std::fmt::Write;

use arbitrary::Unstructured;
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::Type;
use cranelift_interpreter::value::DataValueExt;

use super::interpreter::{Buffer, interpret};
use crate::{Intrinsic, Module, Shader, Stage, Target};

const TYPES: [(&str, u32); 17] = [
    ("i8", 1),
    ("i16", 1),
    ("i32", 1),
    ("f32", 1),
    ("i64", 2),
    ("f64", 2),
    ("i8x2", 1),
    ("i8x8", 2),
    ("i8x16", 4),
    ("i16x2", 1),
    ("i16x4", 2),
    ("i16x8", 4),
    ("i32x2", 2),
    ("i32x4", 4),
    ("f32x4", 4),
    ("i64x2", 4),
    ("f64x2", 4),
];
const MAX_READS: u32 = 8;
const MEMORY: u64 = 0x1000;
const GLOBALS: i64 = 0x10_0000;
const RECORD: i64 = 0x20_0000;

/// Legalizes a random shader, and checks its values, its plan, and that a second run is idle.
pub fn legalization(data: &[u8]) {
    let u = &mut Unstructured::new(data);
    // The shaders read the address of their record, which a compute shader lacks.
    let stages = Vec::from_iter(Stage::ALL.into_iter().filter(|stage| stage.has_stack_ids()));
    let (Ok(&target), Ok(&stage)) = (u.choose(&Target::ALL), u.choose(&stages)) else { return };
    let Ok((original, memory)) = generate(u, target, stage, MEMORY, true) else { return };
    let mut legal = original.clone();
    let plan = crate::legalize(&mut legal, target).unwrap();
    assert_eq!(crate::check_legalization(&original, &legal, target), Ok(()), "{original}{legal}");
    assert_eq!(
        run(&original, MEMORY, &memory, true),
        run(&legal, MEMORY, &memory, false),
        "{original}{legal}"
    );

    let mut again = legal.clone();
    assert_eq!(crate::legalize(&mut again, target), Ok(plan));
    assert_eq!(again, legal);
}

/// A shader and its memory at `address`, where each read finds an index and leaves its value.
fn generate(
    u: &mut Unstructured,
    target: Target,
    stage: Stage,
    address: u64,
    reads_pointers: bool,
) -> arbitrary::Result<(Shader, Vec<u8>)> {
    let mut memory = Vec::new();
    let (mut declarations, mut body) = (String::new(), String::new());
    for n in 1..=u.int_in_range(1..=MAX_READS)? {
        let (mut ty, dwords) = *u.choose(&TYPES)?;
        let name = ty.replace("f64", "i64");
        if !target.description().has_64_bit_types {
            ty = &name;
        }
        let (first, count) = (u.int_in_range(0..=70)?, dwords + u.int_in_range(0..=20)?);
        let index = if u.ratio(1, 4)? { u.arbitrary()? } else { u.int_in_range(0..=count)? };
        let (callee, arguments) =
            match u.int_in_range(if reads_pointers { 0..=9 } else { 2..=9 })? {
                0 => ("xe_global_ptr() -> i64".to_owned(), String::new()),
                1 => ("xe_local_ptr() -> i64".to_owned(), String::new()),
                2..=4 => (format!("xe_runtime_value(i32) -> {ty}"), format!("v{n}0")),
                _ => (
                    format!("xe_runtime_element(i32, i32, i32) -> {ty}"),
                    format!("v{n}0, v{n}1, v{n}{}", u.int_in_range(2..=5)?),
                ),
            };
        let (offset, load) = (memory.len(), u.choose(&["load", "atomic_load"])?);
        memory.extend(u128::from(index).to_le_bytes());
        let bound = u.int_in_range(0..=count)?;
        writeln!(declarations, "fn{n} = %{callee}").unwrap();
        // The index is a constant, a uniform or divergent load, or one that is clamped already.
        writeln!(
            body,
            "v{n}0 = iconst.i32 {first}
             v{n}1 = iconst.i32 {count}
             v{n}2 = iconst.i32 {index}
             v{n}8 = iconst.i64 {}
             v{n}3 = {load}.i32 aligned v{n}8
             v{n}6 = iconst.i32 {bound}
             v{n}4 = umin v{n}3, v{n}6
             v{n}5 = iadd v{n}4, v{n}6
             v{n}7 = call fn{n}({arguments})
             store aligned v{n}7, v{n}8",
            address + offset as u64
        )
        .unwrap();
    }
    let text =
        format!("function %f() {{\n; stage: {stage}\n{declarations}block0:\n{body}return\n}}");
    Ok((Module::parse(&text).unwrap().shaders.remove(0), memory))
}

fn runtime_values() -> Vec<u8> {
    (0..400_u32).map(|byte| (byte * 37 % 251) as u8).collect()
}

/// The memory after the shader has run. Without `clamps`, an index has to be in range by itself.
fn run(shader: &Shader, address: u64, memory: &[u8], clamps: bool) -> Vec<u8> {
    let runtime_values = runtime_values();
    let r2 = if shader.stage == Stage::RayGen { [RECORD, GLOBALS] } else { [GLOBALS, RECORD + 32] };
    let call = |intrinsic, arguments: &[DataValue], ty: Type| {
        let argument = |n: usize| arguments[n].clone().into_int_unsigned().unwrap() as usize;
        let read = |dword: usize| DataValue::read_from_slice_le(&runtime_values[4 * dword..], ty);
        match intrinsic {
            Intrinsic::GlobalPtr => DataValue::I64(GLOBALS),
            Intrinsic::LocalPtr => DataValue::I64(RECORD + 32),
            Intrinsic::InlineData => DataValue::I64(r2[argument(0)]),
            Intrinsic::RuntimeValue => read(argument(0)),
            _ => {
                let last = argument(1) - ty.bytes().div_ceil(4) as usize;
                assert!(clamps || argument(2) <= last, "{shader}");
                read(argument(0) + argument(2).min(last))
            }
        }
    };
    let mut output = memory.to_vec();
    interpret(&shader.function, &[], Buffer { address, bytes: &mut output }, call);
    output
}

#[test]
fn seeded() {
    super::seeded_inputs(400, 128).for_each(|input| legalization(&input));
}

#[test]
#[cfg(feature = "sim")]
fn machine_code_reads_the_same_values() {
    for (input, target) in super::seeded_inputs(200, 128).zip(Target::ALL.into_iter().cycle()) {
        let gpu = &mut crate::sim::Simulator::new(target, Default::default());
        let address = gpu.allocate(16 * u64::from(MAX_READS), 16).unwrap();
        let u = &mut Unstructured::new(&input);
        let (shader, memory) = generate(u, target, Stage::RayGen, address, false).unwrap();
        gpu.write(address, &memory).unwrap();

        let module = Module { shaders: vec![shader.clone()], helpers: Vec::new() };
        crate::runtime::launch_raygen(
            gpu,
            module,
            crate::CompileOptions::VERIFIED,
            [1; 3],
            runtime_values(),
        )
        .unwrap();
        let expected = run(&shader, address, &memory, true);
        assert_eq!(gpu.read(address, memory.len()).unwrap(), expected, "{target}\n{shader}");
    }
}
