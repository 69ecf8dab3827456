//! Runs small pipelines in a world of five columns, one for each x of the launch.
//!
//! | Column | A ray meets | At t | Custom index | Hit record |
//! |---|---|---|---|---|
//! | 0 | Nothing | | | |
//! | 1 | An opaque triangle, behind an instance with mask 0 | 2 | 11 | 0 |
//! | 2 | A triangle that is not opaque | 3 | 22 | 0 |
//! | 3 | An AABB that is not opaque | 1 to 10 | 33 | 1 |
//! | 4 | The same | 1 to 10 | 44 | 2 |
//!
//! The shaders are CLIF with two shorthands: `call %name(...)` needs no declaration, and `#5` or
//! `#0.5` stands for an i32 or f32 constant.

use std::collections::BTreeMap;
use std::fmt::Write;

use xelift::cranelift_codegen::ir::{DataFlowGraph, types};
use xelift::scene::{Record, Runtime, Scene};
use xelift::sim::Options;
use xelift::{CompileOptions, Compiler, Intrinsic, Link, Module, Pass, Pipeline, Shader, Target};

pub const COLUMNS: usize = 5;

const WORLD: &str = r#"
    [set.0]
    0 = { acceleration_structure = "world" }
    1 = { storage_buffer = "results" }

    [blas]
    solid = { vertices = [[0, 0, 0], [1, 0, 0], [0, 1, 0]] }
    veil = { vertices = [[0, 0, 0], [1, 0, 0], [0, 1, 0]], opaque = false }
    box = { aabbs = [[0, 0, -10], [1, 1, -1]], opaque = false }

    [tlas]
    world = [
      { blas = "solid", mask = 0, custom_index = 99, transform = [1,0,0,1, 0,1,0,0, 0,0,1,-1] },
      { blas = "solid", custom_index = 11, transform = [1,0,0,1, 0,1,0,0, 0,0,1,-2] },
      { blas = "veil", custom_index = 22, transform = [1,0,0,2, 0,1,0,0, 0,0,1,-3] },
      { blas = "box", custom_index = 33, sbt_offset = 1, transform = [1,0,0,3, 0,1,0,0, 0,0,1,0] },
      { blas = "box", custom_index = 44, sbt_offset = 2, transform = [1,0,0,4, 0,1,0,0, 0,0,1,0] },
    ]

    [buffer.results]
    size = 140

    [output.results]
"#;

const HELPERS: &str = "
    ; Traces down a column, with the payload v1.
    function %trace(i32, i64) {
    block0(v0: i32, v1: i64):
        call %trace_with(v0, #0, #0, #0, v1)
        return
    }

    ; The same with flags, a hit record offset and a miss index.
    function %trace_with(i32, i32, i32, i32, i64) {
    block0(v0: i32, v1: i32, v2: i32, v3: i32, v4: i64):
        v5 = call %xe_descriptor_address(#0, #0, #0)
        v6 = fcvt_from_uint.f32 v0
        v7 = fadd v6, #0.25
        call %xe_trace_ray(v5, v1, #255, v2, #1, v3, v7, #0.5, #0.0, #0.5, #0.0, #0.0, #-1.0, #20.0, v4)
        return
    }

    ; Starts the query v1 down a column.
    function %query(i32, i64) {
    block0(v0: i32, v1: i64):
        v2 = call %xe_descriptor_address(#0, #0, #0)
        v3 = fcvt_from_uint.f32 v0
        v4 = fadd v3, #0.25
        call %xe_query_initialize(v1, v2, #0, #255, v4, #0.5, #0.0, #0.5, #0.0, #0.0, #-1.0, #20.0)
        return
    }

    ; Appends the decimal digits v1 to the number at v0, given that they are below v2.
    function %append(i64, i32, i32) {
    block0(v0: i64, v1: i32, v2: i32):
        v3 = load.i32 v0
        v4 = imul v3, v2
        v5 = iadd v4, v1
        store v5, v0
        return
    }

    ; Gives this invocation's result.
    function %output(i32) {
    block0(v0: i32):
        v1 = call %xe_launch_id(#0)
        v2 = call %xe_launch_id(#1)
        v3 = imul v2, #5
        v4 = iadd v3, v1
        v5 = imul v4, #4
        v6 = uextend.i64 v5
        v7 = call %xe_descriptor_address(#0, #1, #0)
        v8 = iadd v7, v6
        store notrap aligned v0, v8
        return
    }

    function %output_from(i64) {
    block0(v0: i64):
        v1 = load.i32 v0
        call %output(v1)
        return
    }
";

/// A raygen shader that traces down its column with a payload of 0, and outputs what comes back.
pub const TRACE_ONCE: &str = "
    function %main() {
        ; stage: raygen
        ss0 = explicit_slot 4
    block0:
        v0 = call %xe_launch_id(#0)
        v1 = stack_addr.i64 ss0
        store #0, v1
        call %trace(v0, v1)
        call %output_from(v1)
        return
    }
";

/// `%index` appends two digits of the custom index to the payload, and `%sky` the digit 9.
pub const INDEX_AND_SKY: &str = "
    function %index() {
        ; stage: closest_hit
    block0:
        v0 = call %xe_incoming_payload_ptr()
        v1 = call %xe_instance_custom_index()
        call %append(v0, v1, #100)
        return
    }

    function %sky() {
        ; stage: miss
    block0:
        v0 = call %xe_incoming_payload_ptr()
        call %append(v0, #9, #10)
        return
    }
";

/// The tables for [`INDEX_AND_SKY`]. Nothing is reported within the AABBs, so those columns miss.
pub const INDEX_AND_SKY_RECORDS: &str = "
    miss = { shader = @sky }
    hit = [{ closest_hit = @index }, {}, {}]
";

/// A shader that returns after `body`, which can use stack slots of 4, 8, 20 and 4096 bytes.
pub fn shader(name: &str, stage: &str, body: &str) -> String {
    let slots = [("ss0", 4), ("ss1", 8), ("ss2", 20), ("ss3", 4096)].into_iter();
    let slots: String = (slots.filter(|(slot, _)| body.contains(slot)))
        .map(|(slot, bytes)| format!("{slot} = explicit_slot {bytes}\n"))
        .collect();
    format!("function %{name}() {{\n; stage: {stage}\n{slots}block0:\n{body}\nreturn\n}}\n")
}

/// A shader in which v0 is the incoming payload.
pub fn callee(name: &str, stage: &str, body: &str) -> String {
    shader(name, stage, &format!("v0 = call %xe_incoming_payload_ptr()\n{body}"))
}

/// A raygen shader in which v0 is the column, and v1 a payload that starts as 0. Unless `body`
/// returns first, the payload's last value is the result.
pub fn raygen(body: &str) -> String {
    let start = "v0 = call %xe_launch_id(#0)\nv1 = stack_addr.i64 ss0\nstore #0, v1";
    shader("main", "raygen", &format!("{start}\n{body}\ncall %output_from(v1)"))
}

/// Plain CLIF, with the helpers.
pub fn expand(shaders: &[&str]) -> String {
    let text = shaders.concat() + HELPERS;
    let mut signatures: BTreeMap<_, _> = (text.lines())
        .filter_map(|line| {
            line.trim().strip_prefix("function %")?.strip_suffix('{')?.split_once('(')
        })
        .map(|(name, rest)| (name.to_owned(), format!("({rest}")))
        .collect();
    let dfg = &mut DataFlowGraph::new();
    for &intrinsic in Intrinsic::ALL {
        let declared = intrinsic.import(dfg, Some(types::I32));
        let signature = &dfg.signatures[dfg.ext_funcs[declared].signature];
        signatures.insert(intrinsic.name().to_owned(), signature.to_string());
    }
    text.split_inclusive('}').map(|function| expand_function(function, &signatures)).collect()
}

fn expand_function(function: &str, signatures: &BTreeMap<String, String>) -> String {
    let Some((head, body)) = function.split_once("block0") else { return function.to_owned() };
    let (mut head, mut code) = (head.to_owned(), String::new());
    let mut next = 1000 + body.lines().count();
    for line in format!("block0{body}").lines() {
        let mut line = line.to_owned();
        while let Some(start) = line.find('#').or_else(|| line.find('%')) {
            let end = line[start..].find([',', '(', ')']).map_or(line.len(), |end| start + end);
            let word = &line[start + 1..end];
            next += 1;
            let entity = if line[start..].starts_with('%') {
                writeln!(head, "fn{next} = %{word}{}", signatures[word]).unwrap();
                "fn"
            } else if word.contains('.') {
                let bits = word.parse::<f32>().unwrap().to_bits();
                let float = xelift::cranelift_codegen::ir::immediates::Ieee32::with_bits(bits);
                writeln!(code, "v{next} = f32const {float}").unwrap();
                "v"
            } else {
                writeln!(code, "v{next} = iconst.i32 {word}").unwrap();
                "v"
            };
            line.replace_range(start..end, &format!("{entity}{next}"));
        }
        writeln!(code, "{line}").unwrap();
    }
    head + &code
}

/// The result of each column, which must be the same in every row, on every target, under both
/// conventions and for several seeds. `records` is the top of a scene, in which `@name` names a shader.
#[track_caller]
pub fn run(shaders: &[&str], records: &str) -> [u32; COLUMNS] {
    let mut text = String::new();
    let default = if records.contains("raygen") { "" } else { "raygen = { shader = @main }" };
    for word in format!("launch = [5, 7]\n{default}\n{records}{WORLD}").split_inclusive([' ', ','])
    {
        text += &word.strip_prefix('@').map_or(word.to_owned(), |word| {
            let (name, rest) = word.split_at(word.len() - 1);
            format!("{{ path = 'all.clif', entry = '{name}' }}{rest}")
        });
    }
    let mut scene = Scene::parse(&text, "scene.toml").unwrap();
    // The format has no way to write a null callable record.
    scene.callable.push(Record::default());
    let runtime = Runtime::with_files(&scene, |_| Ok(expand(shaders).into())).unwrap();

    let mut rows = Vec::new();
    let ways = [(Link::Whole, 0..3), (Link::Separate, 3..4)];
    for (target, (link, seeds)) in
        Target::ALL.into_iter().flat_map(|it| [it; 2].into_iter().zip(ways.clone()))
    {
        let mut options = CompileOptions::default();
        options.link = link;
        let compiled =
            Compiler::new(target).with_options(options).compile(runtime.pipeline()).unwrap();
        for seed in seeds {
            let run = runtime.run(&compiled, Options { seed, ..Options::default() }, |_| {});
            let bytes = run
                .unwrap_or_else(|error| panic!("{target}, {link:?}, seed {seed}: {error}"))
                .outputs
                .concat();
            let words: Vec<_> =
                bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
            rows.extend(words.as_chunks::<COLUMNS>().0);
        }
    }
    rows.dedup();
    assert_eq!(rows.len(), 1, "the results differ: {rows:?}");
    rows[0]
}

pub fn pipeline(shaders: &[&str]) -> Pipeline {
    Pipeline::from_modules([Module::parse(&expand(shaders)).unwrap()])
}

/// The kernels, once they are simplified.
pub fn kernels(shaders: &[&str]) -> Vec<Shader> {
    Compiler::new(Target::Xe2).run_until(&pipeline(shaders), Pass::Simplify).unwrap()
}
