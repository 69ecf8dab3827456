//! Every instruction expands, and the long expansions give the interpreter's result even from a
//! poor estimate.

use arbitrary::Unstructured;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::instructions::{InstructionFormat, ResolvedConstraint};
use cranelift_codegen::ir::types::{F16, F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, Opcode, Type};
use rustc_hash::FxHashSet;

use super::native::InstructionMix;
use crate::fuzzing::interpreter::{Buffer, estimate, interpret};
use crate::fuzzing::program::interesting_bits;
use crate::fuzzing::seeded_inputs;
use crate::{Module, Shader, Stage, Target, ir};

fn is_native(function: &Function, target: Target) -> bool {
    InstructionMix::of(function, &ir::Intrinsics::of(&function.dfg), target).is_native
}

const OPERANDS: u64 = 500;

fn evaluate(function: &Function, arguments: &[DataValue], ulp: i32) -> DataValue {
    let buffer = Buffer { address: 0, bytes: &mut [] };
    interpret(function, arguments, buffer, |intrinsic, x, _| estimate(intrinsic, &x[0], ulp))
        .remove(0)
}

/// `body` computes `v2` from `v0` and `v1`.
fn check(from: &str, to: &str, body: &str, target: Target) {
    let text = format!(
        "function %f({from}, {from}) -> {to} {{ ; stage: miss
        block0(v0: {from}, v1: {from}): {body} return v2 }}"
    );
    let mut shader = Module::parse(&text).unwrap().shaders.remove(0);
    let original = shader.function.clone();
    crate::simplify::Simplifier::default().run(&mut shader.function);
    super::run(&mut shader, target, None, &mut Default::default());
    assert!(is_native(&shader.function, target), "{shader}");

    let ty = original.signature.params[0].value_type;
    for (ulp, input) in (-2..=2).cycle().zip(seeded_inputs(OPERANDS, 32)) {
        let mut input = Unstructured::new(&input);
        let arguments = [(); 2].map(|()| {
            DataValue::read_from_slice_le(
                &interesting_bits(&mut input, ty).unwrap().to_le_bytes(),
                ty,
            )
        });
        let [expected, actual] =
            [&original, &shader.function].map(|it| evaluate(it, &arguments, ulp));
        let both_nan = expected.partial_cmp(&expected).or(actual.partial_cmp(&actual)).is_none();
        assert!(
            actual.bitwise_eq(&expected) || both_nan,
            "{body} of {arguments:?}, {ulp} ulp out, is {actual}, not {expected}"
        );
    }
}

#[test]
fn integer_division() {
    for ty in ["i32", "i64"] {
        for opcode in ["udiv", "urem", "sdiv", "srem"] {
            check(ty, ty, &format!("v2 = {opcode} v0, v1"), Target::XeHpg);
        }
    }
}

#[test]
fn division_by_constants() {
    for ty in ["i8", "i32", "i64"] {
        for divisor in [1, 3, 7, 64, -1, -7, -128] {
            let body = "v4 = udiv v0, v3  v5 = sdiv v0, v3  v6 = srem v1, v3  v7 = bxor v4, v5";
            let body = format!("v3 = iconst.{ty} {divisor}  {body}  v2 = iadd v7, v6");
            check(ty, ty, &body, Target::Xe2);
        }
    }
}

#[test]
fn correct_rounding() {
    for ty in ["f16", "f32", "f64"] {
        check(ty, ty, "v2 = fdiv v0, v1", Target::Xe2);
        check(ty, ty, "v2 = sqrt v0", Target::Xe2);
    }
    for opcode in ["floor", "ceil", "trunc", "nearest"] {
        check("f64", "f64", &format!("v2 = {opcode} v0"), Target::Xe2);
    }
}

#[test]
fn wide_conversions() {
    for (float, target) in [("f16", Target::XeHpg), ("f32", Target::XeHpg), ("f64", Target::Xe2)] {
        for kind in ["sint", "uint"] {
            check(float, "i64", &format!("v2 = fcvt_to_{kind}_sat.i64 v0"), target);
            check("i64", float, &format!("v2 = fcvt_from_{kind}.{float} v0"), target);
        }
    }
}

/// A function of one instruction, if it is of a format that has only value operands. `free` is the
/// type of the operands that `ty` does not decide.
fn lone_instruction(opcode: Opcode, ty: Type, free: Type) -> Option<Function> {
    let constraints = opcode.constraints();
    if !constraints.ctrl_typeset().map_or(ty == I32, |types| types.contains(ty)) {
        return None;
    }
    let mut function = Function::new();
    let mut cursor = FuncCursor::new(&mut function);
    let block = cursor.func.dfg.make_block();
    cursor.insert_block(block);
    for index in 0..constraints.num_fixed_value_arguments() {
        let ty = match constraints.value_argument_constraint(index, ty) {
            ResolvedConstraint::Bound(ty) => ty,
            ResolvedConstraint::Free(_) => free,
        };
        cursor.func.dfg.append_block_param(block, ty);
        cursor.func.signature.params.push(AbiParam::new(ty));
    }
    let operands = cursor.func.dfg.block_params(block).to_vec();
    let (inst, dfg) = match (opcode.format(), &operands[..]) {
        (InstructionFormat::Unary, &[a]) => cursor.ins().Unary(opcode, ty, a),
        (InstructionFormat::Binary, &[a, b]) => cursor.ins().Binary(opcode, ty, a, b),
        (InstructionFormat::Ternary, &[a, b, c]) => cursor.ins().Ternary(opcode, ty, a, b, c),
        _ => return None,
    };
    let results = dfg.inst_results(inst).to_vec();
    let types: Vec<_> = results.iter().map(|&it| AbiParam::new(dfg.value_type(it))).collect();
    cursor.func.signature.returns = types;
    cursor.ins().return_(&results);
    Some(function)
}

#[test]
fn whatever_the_verifier_accepts_becomes_native() {
    let scalars = [I8, I16, I32, I64, F16, F32, F64];
    let types: Vec<_> =
        [1, 2, 4, 16].iter().flat_map(|&n| scalars.map(|it| it.by(n).unwrap())).collect();
    let mut accepted = FxHashSet::default();
    for &opcode in Opcode::all() {
        for (&ty, &free) in types.iter().flat_map(|ty| types.iter().map(move |free| (ty, free))) {
            let Some(function) = lone_instruction(opcode, ty, free) else { continue };
            if ir::verify_body(&function, Target::Xe2).is_err()
                || !accepted.insert(function.to_string())
            {
                continue;
            }
            let mut shader = Shader::new(function.clone(), Stage::Miss);
            ir::inline(&mut shader, &[], Target::Xe2, Default::default()).unwrap();
            super::run(&mut shader, Target::Xe2, None, &mut Default::default());
            assert!(is_native(&shader.function, Target::Xe2), "{function}{shader}");
        }
    }
    assert!(accepted.len() > 1000, "only {} instructions were tried", accepted.len());
}
