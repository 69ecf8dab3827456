//! The CLIF that is printed after any pass compiles to the bytes that its source gives.

use std::fs;
use std::path::PathBuf;

use xelift::scene::{Runtime, Scene};
use xelift::{Compiler, Group, Module, Pass, Pipeline, ShaderId, Target, filetest};

/// Text holds no groups and no depths, so printed shaders take those of the `original`.
fn with_groups_of(original: &Pipeline, module: Module) -> Pipeline {
    let members = |group| match group {
        Group::General(shader) => [Some(shader), None, None],
        Group::Hit { closest_hit, any_hit, intersection } => [closest_hit, any_hit, intersection],
        _ => panic!("{group:?} is unknown"),
    };
    let mut printed: Vec<_> = original.groups().flat_map(|it| members(it.1)).flatten().collect();
    printed.sort();
    printed.dedup();

    let mut pipeline = Pipeline::new();
    pipeline.max_recursion_depth = original.max_recursion_depth;
    pipeline.max_callable_depth = original.max_callable_depth;
    pipeline.min_runtime_value_bytes = original.min_runtime_value_bytes;
    let ids = pipeline.add_module(module);
    let new = |old: ShaderId| ids[printed.binary_search(&old).unwrap()];
    for (_, group) in original.groups() {
        let [closest_hit, any_hit, intersection] = members(group).map(|it| it.map(new));
        pipeline.add_group(match group {
            Group::General(shader) => Group::General(new(shader)),
            _ => Group::Hit { closest_hit, any_hit, intersection },
        });
    }
    pipeline
}

/// Each pass whose printed result gives other bytes than `expected`, or an error.
fn differences(compiler: &Compiler, pipeline: &Pipeline, expected: &[u8]) -> Vec<String> {
    let (mut found, mut previous) = (Vec::new(), None);
    for pass in Pass::ALL.into_iter().filter(|&pass| pass <= Pass::Expand) {
        let text = compiler.listings(pipeline, pass).unwrap().join("\n");
        let module = Module::parse(&text).unwrap_or_else(|error| panic!("{error}:\n{text}"));
        if previous.replace(module.clone()).is_some_and(|previous| previous == module) {
            continue;
        }
        let again = match pass < Pass::Lower {
            true => with_groups_of(pipeline, module),
            false => Pipeline::from_modules([module]),
        };
        match compiler.compile(&again) {
            Ok(compiled) if compiled.code() == expected => {}
            Ok(_) => found.push(format!("{pass}")),
            Err(error) => found.push(format!("{pass}: {error}")),
        }
    }
    found
}

fn entries(folder: impl Into<PathBuf>) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder.into()).unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    paths
}

fn check_scenes(folder: &str) {
    let scenes = entries(folder).into_iter().map(|it| it.join("scene.toml"));
    let scenes: Vec<_> = scenes.filter(|path| path.exists()).collect();
    assert!(!scenes.is_empty());
    let mut failures = Vec::new();
    for path in scenes {
        let scene = Scene::load(&path).unwrap();
        let runtime = Runtime::load(&scene).unwrap();
        for target in Target::ALL {
            let compiler = Compiler::new(target);
            let expected = compiler.compile(runtime.pipeline()).unwrap();
            let found = differences(&compiler, runtime.pipeline(), expected.code());
            failures.extend((!found.is_empty()).then(|| format!("{path:?} {target}: {found:?}")));
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn scenes() {
    check_scenes("tests/scenes");
}

#[test]
fn cases() {
    check_scenes("tests/cases");
}

#[test]
fn examples() {
    check_scenes("examples");
}

#[test]
fn file_tests() {
    let (mut failures, mut checked) = (Vec::new(), 0);
    // There are many small functions, so the targets take turns.
    let compilers = Target::ALL.map(Compiler::new);
    for path in entries("filetests").into_iter().flat_map(entries) {
        // Some files, and some shaders, are there for their errors.
        let modules = filetest::modules(&fs::read_to_string(&path).unwrap()).unwrap_or_default();
        for (index, module) in modules.into_iter().enumerate() {
            let (compiler, pipeline) =
                (&compilers[index % compilers.len()], Pipeline::from_modules([module]));
            let Ok(expected) = compiler.compile(&pipeline) else { continue };
            let found = differences(compiler, &pipeline, expected.code());
            failures.extend((!found.is_empty()).then(|| format!("{path:?} {index}: {found:?}")));
            checked += 1;
        }
    }
    assert!(checked > 100 && failures.is_empty(), "of {checked}: {failures:#?}");
}

#[test]
fn helpers_of_one_name_in_two_modules_stay_apart() {
    let module = |value: u32| {
        let text = format!(
            "function %main() {{\n ; stage: raygen\n fn0 = %value() -> i64\n
             block0:\n v0 = call fn0()\n store notrap aligned v0, v0\n return\n }}
             function %value() -> i64 {{\n block0:\n v0 = iconst.i64 {value}\n return v0\n }}"
        );
        Module::parse(&text).unwrap()
    };
    let (compiler, pipeline) =
        (Compiler::new(Target::Xe2), Pipeline::from_modules([64, 128].map(module)));
    let expected = compiler.compile(&pipeline).unwrap();
    assert_eq!(differences(&compiler, &pipeline, expected.code()), [""; 0]);
}
