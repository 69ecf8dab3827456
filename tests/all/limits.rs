//! Large inputs compile, unless their cost would grow faster than their size.

use xelift::{
    CompileOptions, CompiledPipeline, Compiler, Error, ErrorKind, Group, Link, Module, Pipeline,
    Target,
};

pub fn limited(pipeline_instructions: usize) -> Compiler {
    let mut options = CompileOptions::default();
    options.limits.pipeline_instructions = pipeline_instructions;
    Compiler::new(Target::Xe2).with_options(options)
}

fn compile(body: &str) -> Result<CompiledPipeline, Error> {
    let text = format!(
        "function %main() {{
            ; stage: raygen
            fn0 = %xe_sync_stack_ptr() -> i64
        block0:
            v0 = call fn0()
            {body}
            return
        }}"
    );
    Compiler::new(Target::Xe2).compile(&Pipeline::from_modules([Module::parse(&text).unwrap()]))
}

fn refusal(body: &str) -> Error {
    let error = compile(body).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
    error
}

#[test]
fn loops_nest_to_any_depth() {
    let depth = 4097;
    let enter = (1..=depth).map(|n| format!("jump block{n}\nblock{n}:\nstore v0, v0\n"));
    let leave = (1..=depth).rev().map(|n| {
        let exit = depth + n;
        format!("v{n} = load.i32 v0+8\nbrif v{n}, block{n}, block{exit}\nblock{exit}:\n")
    });
    assert!(compile(&enter.chain(leave).collect::<String>()).unwrap().counts().sends > depth);
}

#[test]
fn the_numbering_of_many_blocks_does_not_change_the_code() {
    let chain = |stride: usize| {
        let block = |n: usize| 1 + n * stride % 8191;
        let steps = (1..4000).map(|n| {
            let [then, merge] = [2 * n, 2 * n + 1].map(block);
            format!(
                "v{n} = load.i32 v0+{n}\nbrif v{n}, block{then}, block{merge}
                block{then}:\nstore v{n}, v0\njump block{merge}\nblock{merge}:\n"
            )
        });
        compile(&steps.collect::<String>()).unwrap()
    };
    assert!(chain(1) == chain(3001));
}

#[test]
fn many_values_across_many_blocks() {
    let count = 3500;
    let load = (1..=count).map(|n| format!("v{n} = load.i8 v0+{n}\n"));
    let branch = (1..=count).map(|n| {
        let merge = count + n;
        format!("brif v{n}, block{n}, block{merge}\nblock{n}:\nstore v0, v0\njump block{merge}\nblock{merge}:\n")
    });
    let store = (1..=count).map(|n| format!("store v{n}, v0\n"));
    let error = refusal(&load.chain(branch).chain(store).collect::<String>());
    assert!(error.message().starts_with("values are live across"), "{error}");
}

#[test]
fn many_shaders_that_share_a_call_tree() {
    let function = |name: &str, stage: &str, callee: u32| {
        let body = "block0:\ncall fn0()\ncall fn0()\nreturn";
        format!("function %{name}() {{\n{stage}\nfn0 = %h{callee}()\n{body}\n}}\n")
    };
    let mut text = function("main", "; stage: raygen", 0).repeat(500);
    text.extend((0..15).map(|level| function(&format!("h{level}"), "", level + 1)));
    text += "function %h15() {\nblock0:\nreturn\n}";
    let pipeline = Pipeline::from_modules([Module::parse(&text).unwrap()]);
    let error = Compiler::new(Target::Xe2).compile(&pipeline).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
    assert!(error.message().starts_with("the pipeline's shaders"), "{error}");
}

/// Each division counts as 250 instructions, so a hit shader counts as 200,000.
#[test]
fn shaders_that_are_too_large_together() {
    let divisions: String = (2..802).map(|n| format!("v{n} = udiv v1, v{}\n", n - 1)).collect();
    let shader = |stage: &str, divisions: &str| {
        format!(
            "function %main() {{
                ; stage: {stage}
                fn0 = %xe_runtime_value(i32) -> i64
                fn1 = %xe_execute_callable(i32, i64)
                ss0 = explicit_slot 4
            block0:
                v0 = iconst.i32 0
                v1 = call fn0(v0)
                {divisions}
                store v801, v1
                v802 = stack_addr.i64 ss0
                call fn1(v0, v802)
                return
            }}\n"
        )
    };
    let text = shader("raygen", "v801 -> v1")
        + &shader("closest_hit", &divisions).repeat(10)
        + "function %leaf() {\n; stage: callable\nblock0:\nreturn\n}";
    let pipeline = Pipeline::from_modules([Module::parse(&text).unwrap()]);
    let error = limited(1_500_000).compile(&pipeline).err().unwrap();
    assert!(error.message().starts_with("the pipeline's shaders"));
}

#[test]
fn many_pairings_of_intersection_and_any_hit_shaders() {
    let mut pipeline = Pipeline::new();
    let mut add = |count: usize, stage: &str, rest: &str| {
        let text = format!("function %main() {{\n; stage: {stage}\n{rest}return\n}}\n");
        pipeline.add_module(Module::parse(&text.repeat(count)).unwrap())
    };
    let report = "fn0 = %xe_report_intersection(f32, i32) -> i8
        block0:
            v0 = f32const 0x1.0
            v1 = iconst.i32 0
            v2 = call fn0(v0, v1)\n";
    let stores = format!("block0:\nv0 = iconst.i64 64\n{}", "store v0, v0\n".repeat(1000));
    let raygen = add(1, "raygen", "block0:\n");
    let (intersections, any_hits) = (add(500, "intersection", report), add(10, "any_hit", &stores));
    pipeline.add_group(Group::General(raygen[0]));
    for intersection in intersections.into_iter().map(Some) {
        for any_hit in any_hits.iter().copied().map(Some) {
            pipeline.add_group(Group::Hit { closest_hit: None, any_hit, intersection });
        }
    }
    let error = limited(1_500_000).compile(&pipeline).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
    assert!(error.message().starts_with("the pipeline's shaders"), "{error}");
}

/// Each limit refuses what is past it, names its option, and admits the same once it is raised.
#[test]
fn limits_are_options() {
    let body = format!("block0:\nv0 = iconst.i64 64\n{}return", "store v0, v0\n".repeat(100));
    let text = "function %main() {\n; stage: raygen\nfn0 = %h()\nblock0:\ncall fn0()\nreturn\n}\n"
        .repeat(10)
        + &format!("function %h() {{\n{body}\n}}");
    let pipeline = Pipeline::from_modules([Module::parse(&text).unwrap()]);
    for &link in Link::ALL {
        let compile = |shader_instructions, pipeline_instructions| {
            let mut options = CompileOptions::default();
            options.link = link;
            options.limits.shader_instructions = shader_instructions;
            options.limits.pipeline_instructions = pipeline_instructions;
            Compiler::new(Target::Xe2).with_options(options).compile(&pipeline)
        };
        for (error, flag, field) in [
            (compile(100, 2000), "--max-shader-instructions", "Limits::shader_instructions"),
            (compile(200, 1000), "--max-pipeline-instructions", "Limits::pipeline_instructions"),
        ] {
            let error = error.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Limit);
            assert!(
                error.help().is_some_and(|it| it.contains(flag) && it.contains(field)),
                "{error:?}"
            );
        }
        assert_eq!(compile(200, 2000).unwrap(), compile(3_000_000, usize::MAX).unwrap());
        assert_eq!(compile(3_000_001, 2000).unwrap_err().kind(), ErrorKind::Invalid);
    }
}

/// Each division counts as 250 instructions, and all are dead.
#[test]
fn a_shader_past_the_default_limit_compiles_once_that_is_raised() {
    let divisions: String = (1..1300).map(|n| format!("v{n} = udiv v0, v{}\n", n - 1)).collect();
    assert!(refusal(&divisions).help().unwrap().contains("--max-shader-instructions"));
    let text = format!(
        "function %main() {{\n; stage: miss\nblock0:\nv0 = iconst.i64 3\n{divisions}return\n}}"
    );
    let mut options = CompileOptions::default();
    options.limits.shader_instructions = 400_000;
    let pipeline = Pipeline::from_modules([Module::parse(&text).unwrap()]);
    Compiler::new(Target::Xe2).with_options(options).compile(&pipeline).unwrap();
}
