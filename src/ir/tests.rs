//! Reading, verifying and inlining, from text.

use std::fmt::Write;

use super::*;
use crate::{ErrorKind, Result, Target};

fn link(text: &str, target: Target) -> Result<Shader> {
    let mut module = Module::parse(text)?;
    let mut shader = module.shaders.remove(0);
    verify(&shader, target)?;
    Limits::DEFAULT.check_shader(&shader.function)?;
    inline(&mut shader, &module.helpers, target, Limits::DEFAULT)?;
    verify(&shader, target).expect("inlining keeps a shader valid");
    Ok(shader)
}

/// A raygen shader whose declarations are on line 2, and whose body starts on line 3.
fn raygen(declarations: &str, body: &str) -> String {
    format!("function %main() {{ ; stage: raygen\n{declarations} block0:\n{body}\nreturn\n}}\n")
}

#[track_caller]
fn assert_refused(text: &str, kind: ErrorKind, line: u32, message: &str) {
    let error = link(text, Target::XeHpg).unwrap_err();
    assert!(error.message().contains(message), "{error}");
    assert_eq!((error.kind(), error.location().map(|l| l.bits())), (kind, Some(line)), "{error}");
}

#[test]
fn printed_shaders_read_back() {
    let text = raygen("; local_bytes: 24\n", "v0 = iconst.i32 1");
    let printed = link(&text, Target::Xe2).unwrap().to_string();
    let again = link(&printed, Target::Xe2).unwrap();
    assert_eq!((again.stage, again.local_bytes), (Stage::RayGen, 24));
    assert_eq!(again.to_string(), printed);
    assert!(!printed.contains('@'));
}

#[test]
fn faults_in_shaders_have_a_line() {
    use ErrorKind::*;
    let zero = "v0 = iconst.i32 9\nv1 = iconst.i64 0\n";
    for (declarations, inst, kind, message) in [
        ("", "v2 = iadd v0, v1", Invalid, "has type i64"),
        ("", "v2 = uextend.i128 v0", Unsupported, "i128"),
        ("", "v2 = f64const 0.0", Unsupported, "f64 is not supported on xe-hpg"),
        ("", "v2 = load.i32 v0", Unsupported, "32-bit address"),
        ("sig0 = ()", "call_indirect sig0, v1()", Unsupported, "indirect call"),
        ("region0 = 0 \"heap\"", "store region0 v0, v1", Invalid, "unknown memory region"),
        ("fn0 = %xe_nothing()", "call fn0()", Invalid, "unknown intrinsic"),
        ("fn0 = %xe_fence(i32)", "call fn0(v0)", Invalid, "wrong signature"),
        ("fn0 = %xe_inline_data(i32) -> i64", "v2 = call fn0(v0)", Invalid, "below 4"),
        ("fn0 = %xe_first_lane(i64) -> i32", "v2 = call fn0(v1)", Invalid, "wrong signature"),
        ("fn0 = %xe_keep_in_loop(i32)", "call fn0(v0)", Invalid, "`%xe_loop_token` itself"),
        ("fn0 = %xe_rotate(i64, i32, i32) -> i64", "v2 = call fn0(v1, v0, v0)", Invalid, "of two"),
        (
            "fn0 = %xe_reduce(f32, i32) -> f32",
            "v2 = f32const 0.0 v3 = iconst.i32 8 v4 = call fn0(v2, v3)",
            Invalid,
            "multiply floats",
        ),
        ("fn0 = %xe_terminate_ray()", "call fn0()", Invalid, "stage raygen"),
        ("fn0 = userextname7()", "call fn0()", Invalid, "names no function"),
        ("fn0 = %missing()", "call fn0()", Invalid, "`%missing` is not defined"),
    ] {
        assert_refused(&raygen(declarations, &format!("{zero}{inst}")), kind, 5, message);
    }
}

#[test]
fn helpers_keep_their_lines_and_regions() {
    let text = raygen(
        "region0 = 0 \"sw_stack\" fn0 = %outer(i32) -> i64 tail",
        "v0 = iconst.i32 3\nv1 = call fn0(v0)\nstore region0 v0, v1",
    ) + "function %outer(i32) -> i64 tail { fn0 = %inner(i32) -> i64 tail
        block0(v0: i32): return_call fn0(v0) }
        function %inner(i32) -> i64 tail {
            region0 = 0 \"application\" fn0 = %xe_inline_data(i32) -> i64
        block0(v0: i32):
            v1 = call fn0(v0)
            v2 = load.i64 region0 v1
            return v2
        }";
    let function = link(&text, Target::Xe2).unwrap().function;
    let insts = super::instructions(&function);
    let regions: Vec<_> = insts
        .filter_map(|inst| function.dfg.insts[inst].memflags_data(&function.dfg))
        .map(|flags| MemoryRegion::declared_by(&function.dfg, flags).unwrap())
        .collect();
    assert_eq!(regions, [MemoryRegion::Application, MemoryRegion::SwStack]);
    assert_refused(&text.replace("iconst.i32 3", "iconst.i32 4"), ErrorKind::Invalid, 13, "below");
}

#[test]
fn recursion_and_blow_up_are_refused() {
    let chain = |depth: usize, calls: &str, last: usize| {
        let mut text = raygen("fn0 = %f0()", "call fn0()");
        for (level, next) in (0..depth).zip((1..depth).chain([last])) {
            writeln!(text, "function %f{level}() {{ fn0 = %f{next}() block0: {calls} return }}")
                .unwrap();
        }
        link(&format!("{text} function %f{depth}() {{ block0: return }}"), Target::Xe2)
    };
    assert!(chain(2000, "call fn0()", 2000).is_ok());
    assert!(chain(3, "call fn0()", 0).unwrap_err().message().contains("recursion"));
    assert_eq!(chain(80, "call fn0() call fn0()", 80).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn long_expansions_count_towards_the_size() {
    let roots: String = (1..1000).map(|n| format!("v{n} = sqrt v{}\n", n - 1)).collect();
    let text = raygen("", &format!("v1000 = f32const 0.0  v0 = splat.f32x32 v1000\n{roots}"));
    assert_refused(&text, ErrorKind::Limit, 121, "expands to more than");
}

#[test]
fn the_manual_is_complete_and_its_example_valid() {
    let manual = concat!(include_str!("../../docs/ir.md"), include_str!("../../docs/subgroups.md"));
    for intrinsic in Intrinsic::ALL {
        assert!(manual.contains(&format!("`{}`", intrinsic.name())), "{intrinsic:?} is missing");
    }
    let example = manual.split("```").nth(1).unwrap().strip_prefix("clif").unwrap();
    link(example, Target::XeHpg).unwrap();
}
