//! Functions that a careless front end builds are refused, without a panic.

use xelift::cranelift_codegen::ir::types::{F32, I32, I64, I128, INVALID};
use xelift::cranelift_codegen::ir::{
    Block, FuncRef, Function, Inst, InstBuilder, MemFlagsData, SigRef, StackSlot, UserFuncName,
    Value,
};
use xelift::cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use xelift::{Compiler, Intrinsic, Module, Pass, Pipeline, Shader, Stage, Target, XeBuilder};

/// A raygen shader that stores the value that `body` gives.
fn shader(body: impl FnOnce(&mut FunctionBuilder) -> Value) -> Shader {
    let (mut function, mut context) = (Function::new(), FunctionBuilderContext::new());
    let b = &mut FunctionBuilder::new(&mut function, &mut context);
    let block = b.create_block();
    b.switch_to_block(block);
    let (address, value) = (b.runtime_value(I64, 0), body(b));
    b.ins().store(MemFlagsData::trusted(), value, address, 0);
    b.ins().return_(&[]);
    Shader::new(function, Stage::RayGen)
}

fn pipeline(shader: &Shader) -> Pipeline {
    Pipeline::from_modules([Module { shaders: vec![shader.clone()], helpers: vec![] }])
}

#[track_caller]
fn assert_refused(mut shader: Shader) {
    Compiler::new(Target::Xe2).compile(&pipeline(&shader)).unwrap_err();
    xelift::legalize(&mut shader, Target::Xe2).unwrap_err();
    xelift::synchronise(&mut shader, Target::Xe2, Default::default()).unwrap_err();
}

#[test]
fn wrong_arguments_to_intrinsics() {
    let call = |intrinsic, result, count| {
        shader(|b| {
            let zero = b.ins().iconst(I32, 0);
            b.intrinsic(intrinsic, result, &vec![zero; count]);
            zero
        })
    };
    assert_refused(call(Intrinsic::RuntimeValue, None, 1));
    assert_refused(call(Intrinsic::RuntimeValue, Some(I128), 1));
    assert_refused(call(Intrinsic::RuntimeValue, Some(INVALID), 1));
    assert_refused(call(Intrinsic::LaunchId, None, 0));
    assert_refused(call(Intrinsic::TraceRay, None, 15));
    assert_refused(shader(|b| b.launch_id(3)));
    assert_refused(shader(|b| b.runtime_value(F32, u32::MAX)));
    assert_refused(shader(|b| b.ray_t_max()));
    assert_refused(shader(|b| {
        let index = b.ins().iconst(I32, 0);
        b.runtime_element(F32, 1, u32::MAX, index)
    }));
}

#[test]
fn entities_of_another_function() {
    let damaged = |damage: fn(&mut Function, [Inst; 3])| {
        let mut shader = shader(|b| b.ins().iconst(I32, 1));
        let insts: Vec<_> = shader.function.layout.block_insts(Block::from_u32(0)).collect();
        damage(&mut shader.function, *insts.last_chunk().unwrap());
        shader
    };
    assert_refused(damaged(|f, [_, store, _]| {
        f.dfg.inst_args_mut(store)[0] = Value::from_u32(999)
    }));
    assert_refused(damaged(|f, [.., end]| _ = f.replace(end).jump(Block::from_u32(9), &[])));
    assert_refused(damaged(|f, [one, ..]| {
        _ = f.replace(one).stack_addr(I64, StackSlot::from_u32(9), 0)
    }));
    assert_refused(damaged(|f, _| {
        f.dfg.ext_funcs[FuncRef::from_u32(0)].signature = SigRef::from_u32(9);
    }));
    assert_refused(damaged(|f, [.., end]| f.layout.remove_inst(end)));
    assert_refused(damaged(|f, [one, ..]| f.layout.remove_inst(one)));
    assert_refused(damaged(|f, _| {
        let empty = f.dfg.make_block();
        f.layout.append_block(empty);
    }));
    assert_refused(damaged(|f, _| f.clear()));
}

#[test]
fn a_name_can_hold_anything() {
    let mut named = shader(|b| b.launch_id(0));
    named.function.name = UserFuncName::testcase("../\"é\\\n}");
    let (compiler, pipeline) = (Compiler::new(Target::Xe2), pipeline(&named));
    compiler.compile(&pipeline).unwrap();
    let kernel = compiler.run_until(&pipeline, Pass::Sync).unwrap().remove(0);
    Module::parse(&kernel.to_string()).unwrap();
    let graph = xelift::explain(&kernel, Target::Xe2).unwrap().graphviz().to_string();
    assert_eq!(
        graph.lines().next().unwrap().replace("\\\\", "").replace("\\\"", "").matches('"').count(),
        2
    );
}
