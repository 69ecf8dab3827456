//! The stand-alone stages, on the shaders of a runtime that has its own code generator.

use xelift::{ErrorKind, Module, RuntimeRegion, Shader, SyncOptions, Target};

fn raygen(body: &str) -> Shader {
    let text = format!(
        "function %main() {{
            ; stage: raygen
            sig0 = (i64)
            fn0 = %xe_global_ptr() -> i64
            fn1 = %xe_trace_async(i64, i32)
            fn2 = %xe_runtime_value(i32) -> f64
            fn3 = %theirs(i128) -> i128
            fn4 = %xe_launch_id(i32) -> i32
            fn5 = %xe_descriptor_address(i32, i32, i32) -> i64
            fn6 = %xe_execute_callable(i32, i64)
            fn7 = %xe_trace_asynk(i64, i32)
            fn8 = %xe_runtime_value(i32) -> i128
        block0:
            v0 = call fn0()
            v1 = iconst.i32 0
            {body}
            return
        }}"
    );
    Module::parse(&text).unwrap().shaders.remove(0)
}

/// The names of the functions that a shader calls, after both stages and their checkers.
fn calls_after_stages(original: &Shader, target: Target) -> Vec<String> {
    let (mut shader, options) = (original.clone(), SyncOptions::default());
    xelift::legalize(&mut shader, target).unwrap();
    xelift::check_legalization(original, &shader, target).unwrap();
    xelift::synchronise(&mut shader, target, options).unwrap();
    xelift::check(&shader, target, options).unwrap();
    assert!(xelift::explain(&shader, target).unwrap().to_string().contains("function %main"));

    let (dfg, layout) = (&shader.function.dfg, &shader.function.layout);
    let name = |inst| match dfg.insts[inst] {
        xelift::cranelift_codegen::ir::InstructionData::Call { func_ref, .. } => {
            Some(dfg.ext_funcs[func_ref].name.display(None).to_string())
        }
        _ => None,
    };
    layout.blocks().flat_map(|block| layout.block_insts(block)).filter_map(name).collect()
}

#[test]
fn foreign_types_and_intrinsics_stay_as_they_are() {
    let shader = raygen(
        "v2 = call fn2(v1)
        v3 = fadd v2, v2
        v4 = call fn4(v1)
        v5 = call fn5(v1, v1, v4)
        v6 = uextend.i128 v5
        v7 = iconst.i32 100
        v8 = ishl v6, v7
        store v8, v5
        store v3, v4",
    );
    for target in Target::ALL {
        let regions = xelift::legalize(&mut shader.clone(), target).unwrap();
        assert_eq!(regions, [RuntimeRegion { first: 0, count: 2 }]);
        let calls = calls_after_stages(&shader, target).join(" ");
        assert!(calls.contains("%xe_launch_id %xe_descriptor_address"), "{calls}");
        assert!(calls.contains("%xe_stack_id_release"), "{calls}");
    }
}

#[test]
fn a_foreign_call_is_fenced_before_a_trace() {
    let direct = "v2 = uextend.i128 v0\n v3 = call fn3(v2)";
    for call in [direct, "call_indirect sig0, v0(v0)"] {
        let shader = raygen(&format!("{call}\n call fn1(v0, v1)"));
        for target in Target::ALL {
            let calls = calls_after_stages(&shader, target).join(" ");
            assert!(calls.contains("%xe_fence %xe_image_fence %xe_trace_async"), "{calls}");
        }
    }
}

#[test]
fn the_checker_misses_no_fence_after_a_foreign_call() {
    let mut shader = raygen("call_indirect sig0, v0(v0)\n call fn1(v0, v1)");
    let (target, options) = (Target::Xe2, SyncOptions::default());
    xelift::legalize(&mut shader, target).unwrap();
    xelift::synchronise(&mut shader, target, options).unwrap();
    let text = shader.to_string().replace("%xe_fence", "%xe_image_fence");
    let edited = Module::parse(&text).unwrap().shaders.remove(0);
    let error = xelift::check(&edited, target, options).unwrap_err();
    assert!(error.message().contains("can overtake `call_indirect"), "{error}");
}

#[test]
fn what_a_stage_must_understand_is_refused() {
    let options = SyncOptions::default();
    let mut hidden = raygen("call fn6(v1, v0)");
    xelift::legalize(&mut hidden, Target::Xe2).unwrap();
    let error = xelift::synchronise(&mut hidden, Target::Xe2, options).unwrap_err();
    assert!(error.message().contains("has to be lowered first"), "{error}");

    let misspelt = xelift::legalize(&mut raygen("call fn7(v0, v1)"), Target::Xe2).unwrap_err();
    assert!(misspelt.message().contains("unknown intrinsic"), "{misspelt}");
    let too_wide = xelift::legalize(&mut raygen("v2 = call fn8(v1)"), Target::Xe2).unwrap_err();
    assert_eq!(too_wide.kind(), ErrorKind::Unsupported);
}
