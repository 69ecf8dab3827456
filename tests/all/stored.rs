//! Stored pipelines and libraries, and their keys.

use std::fs;

use xelift::scene::{Runtime, Scene};
use xelift::sim::Options;
use xelift::spirv::{self, Source, Specialization};
use xelift::{
    CompileOptions, CompiledPipeline, Compiler, ErrorKind, Group, Key, Library, Link, Linker,
    Module, Pass, Pipeline, PipelineLayout, ShaderId, Target,
};

fn kept(path: &str) -> Vec<u8> {
    fs::read(format!("tests/stored/1/{path}")).unwrap()
}

fn kept_scene(name: &str) -> Scene {
    Scene::load(format!("tests/stored/1/{name}/scene.toml")).unwrap()
}

#[track_caller]
fn check(scene: &Scene, compiled: &CompiledPipeline) {
    let run =
        Runtime::for_compiled(scene, compiled).unwrap().run(compiled, Options::default(), |_| {});
    for (output, contents) in scene.outputs.iter().zip(&run.unwrap().outputs) {
        assert!(output.compare(contents).unwrap().unwrap().passes(), "{}", output.name);
    }
}

/// A library for each group of a scene that uses all its shaders.
fn libraries(scene: &Scene, target: Target) -> Vec<Library> {
    let runtime = Runtime::load(scene).unwrap();
    let inlined = Compiler::new(target).run_until(runtime.pipeline(), Pass::Inline).unwrap();
    let library = |((_, group), name): ((_, Group), String)| {
        let mut pipeline = Pipeline::new();
        let mut copy = |id: ShaderId| pipeline.add_shader(inlined[id.index()].clone());
        let group = match group {
            Group::General(shader) => Group::General(copy(shader)),
            Group::Hit { closest_hit, any_hit, intersection } => {
                let [closest_hit, any_hit, intersection] =
                    [closest_hit, any_hit, intersection].map(|it| it.map(&mut copy));
                Group::Hit { closest_hit, any_hit, intersection }
            }
            _ => unreachable!(),
        };
        pipeline.add_named_group(group, &name);
        pipeline.layout = Some(scene.layout());
        Compiler::new(target).compile_library(&pipeline).unwrap()
    };
    runtime.pipeline().groups().zip(scene.group_names()).map(library).collect()
}

#[test]
fn pipelines_of_version_1_open_and_run() {
    for (name, file) in [("calls", "whole"), ("hits", "separate"), ("compute", "whole")] {
        let (compiled, _) =
            CompiledPipeline::from_bytes(&kept(&format!("{name}/{file}.xelift"))).unwrap();
        check(&kept_scene(name), &compiled);
    }
}

#[test]
fn libraries_of_version_1_link_with_new_ones() {
    for (name, target) in
        [("calls", Target::Xe2), ("hits", Target::XeHpg), ("spheres", Target::Xe2)]
    {
        let scene = kept_scene(name);
        let new = libraries(&scene, target);
        for index in 0..new.len() {
            let (old, _) =
                Library::from_bytes(&kept(&format!("{name}/library{index}.xelift"))).unwrap();
            let mut linker = Linker::new(target);
            let ids = Vec::from_iter(new.iter().map(|it| linker.add(it.clone()).unwrap()));
            linker.replace(ids[index], old).unwrap();
            check(&scene, &linker.link().unwrap());
        }
    }
}

#[test]
fn a_library_and_a_pipeline_with_holes_come_back_as_they_were() {
    let key = Key::from_bytes([7; 16]);
    let (mut linker, all) = (Linker::new(Target::Xe2), libraries(&kept_scene("hits"), Target::Xe2));
    for library in all {
        assert_eq!(Library::from_bytes(&library.to_bytes(key)), Ok((library.clone(), key)));
        let id = linker.add(library.clone()).unwrap();
        linker.replace(id, library).unwrap();
    }
    let linked = linker.link().unwrap();
    assert_eq!(CompiledPipeline::from_bytes(&linked.to_bytes(key)), Ok((linked, key)));
}

#[test]
fn any_changed_or_missing_byte_is_an_error() {
    let good = kept("compute/whole.xelift");
    let kind = |bytes: &[u8]| CompiledPipeline::from_bytes(bytes).unwrap_err().kind();
    for index in 0..good.len() {
        let mut changed = good.clone();
        changed[index] ^= 1 << (index % 8);
        let is_version = (8..12).contains(&index);
        assert_eq!(
            kind(&changed),
            if is_version { ErrorKind::Unsupported } else { ErrorKind::Syntax }
        );
        assert_eq!(kind(&good[..index]), ErrorKind::Syntax);
    }
    assert_eq!(kind(&[&good[..], &[0]].concat()), ErrorKind::Syntax);
    assert_eq!(kind(&kept("calls/library0.xelift")), ErrorKind::Invalid);
    assert_eq!(Library::from_bytes(&good).unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn a_key_changes_with_all_that_changes_the_code() {
    let text = "function %main() {
            ; stage: raygen
            ss0 = explicit_slot 4
            fn0 = %helper(i64)
            fn1 = %xe_constant_address(i32) -> i64
            const0 = 0x00000000000000000000000000000001
        block0:
            v0 = iconst.i32 0
            v1 = call fn1(v0)
            v2 = load.i64 notrap v1+8
            call fn0(v2)
            return
        }
        function %helper(i64) {\nblock0(v0: i64):\nstore v0, v0+16\nreturn\n}";
    let parse = |text: &str| Pipeline::from_modules([Module::parse(text).unwrap()]);
    let compiler = Compiler::new(Target::Xe2);
    let mut keys = vec![compiler.key(&parse(text)), Compiler::new(Target::XeHpg).key(&parse(text))];
    assert_eq!(keys[0], compiler.key(&parse(text).clone()));

    for (from, to) in [
        ("%main", "%other"),
        ("raygen", "miss"),
        ("raygen", "raygen\n; local_bytes: 4"),
        ("slot 4", "slot 8"),
        ("01\n", "02\n"),
        ("notrap", "aligned"),
        ("v1+8", "v1+4"),
        ("v0+16", "v0+24"),
        ("fn0(v2)", "fn0(v1)"),
    ] {
        keys.push(compiler.key(&parse(&text.replace(from, to))));
    }
    let changes: [fn(&mut Pipeline); 5] = [
        |it| it.max_recursion_depth = 2,
        |it| it.max_callable_depth = 2,
        |it| it.layout = Some(PipelineLayout::new()),
        |it| it.flags.skip_aabbs = true,
        Pipeline::add_default_groups,
    ];
    for change in changes {
        let mut pipeline = parse(text);
        change(&mut pipeline);
        keys.push(compiler.key(&pipeline));
    }
    let with = |change: fn(&mut CompileOptions)| {
        let mut options = CompileOptions::default();
        change(&mut options);
        Compiler::new(Target::Xe2).with_options(options).key(&parse(text))
    };
    keys.extend([with(|it| it.link = Link::Separate), with(|it| it.subgroup_size = Some(32))]);
    keys.extend([
        with(|it| it.register_budget = Some(9)),
        with(|it| it.robust_buffer_access = true),
    ]);
    assert_eq!(
        [with(|it| it.verify ^= true), with(|it| it.limits.shader_instructions = 9)],
        [keys[0]; 2]
    );

    let bytes = fs::read("tests/scenes/cornell/main.rgen.spv").unwrap();
    let module = spirv::Module::parse(&bytes).unwrap();
    for bits in [3, 4] {
        let (mut pipeline, constants) = (Pipeline::new(), [Specialization { id: 0, bits }]);
        let source = Source::new(&module, &module.entry_points()[0]).with_constants(&constants);
        pipeline.add_spirv(&compiler, &[source]).unwrap();
        keys.push(compiler.key(&pipeline));
    }
    keys.extend([["a", "bc"], ["ab", "c"], ["c", "ab"]].map(|it| compiler.key_of_sources(it)));
    keys.push(Compiler::new(Target::XeHpg).key_of_sources(["a", "bc"]));

    for (index, key) in keys.iter().enumerate() {
        assert!(!keys[..index].contains(key), "key {index} is {key} again");
    }
}
