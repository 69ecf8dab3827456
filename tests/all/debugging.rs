//! Source lines, faults, prints, traces and profiles.

use std::fs;

use xelift::scene::{Runtime, Scene};
use xelift::{Compiler, Target};

use crate::command_line::Folder;

/// A folder with a copy of the example, at the path that the guide uses.
fn with_example() -> Folder {
    let folder = Folder::with(&[]);
    let copy = folder.0.path().join("examples/debugging");
    fs::create_dir_all(&copy).unwrap();
    for file in fs::read_dir("examples/debugging").unwrap().map(Result::unwrap) {
        fs::copy(file.path(), copy.join(file.file_name())).unwrap();
    }
    folder
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| match rest.split_once(part) {
        Some((_, after)) => after,
        None => panic!("`{part}` is missing or out of order in:\n{text}"),
    });
}

/// In the guide's output, `…` stands for figures that change with the compiler, and for cut text.
#[test]
fn the_guides_commands_print_what_it_shows() {
    let (folder, guide) = (with_example(), fs::read_to_string("docs/debugging.md").unwrap());
    let blocks = guide.split("```console\n").skip(1).map(|it| it.split_once("```").unwrap().0);
    let sessions = Vec::from_iter(blocks.flat_map(|block| block.split("$ xelift ").skip(1)));
    assert!(sessions.len() >= 5);
    for session in sessions {
        let (arguments, shown) = session.split_once('\n').unwrap();
        let printed = match shown.starts_with("error") {
            true => folder.failure(arguments, 1),
            false => folder.stdout(arguments),
        };
        let parts = shown.split(['\n', '…']).map(str::trim).filter(|it| !it.is_empty());
        assert_in_order(&printed, &Vec::from_iter(parts));
    }
    let written = ["picture.bin", "picture.png", "profile.callgrind", "profile.heat.png"];
    assert!(written.iter().all(|name| folder.list("out").contains(&name.to_string())));
    let assembly = String::from_utf8(folder.read("out/shading.asm")).unwrap();
    assert_in_order(&assembly, &["// paint.rchit:17  grain += sin(", " */ ", "math.sin"]);
}

#[test]
fn a_fault_names_the_same_line_and_buffer_however_it_is_compiled() {
    let folder = with_example();
    for options in ["--target xe-hpg", "--target xe3", "--link separate", "--register-budget 8"] {
        let error =
            folder.failure(&format!("run examples/debugging/stray.toml -o out {options}"), 1);
        let parts =
            ["byte 1120000 of `paints`, which has 32", "paint.rchit:14", "group 2", "main.rgen:11"];
        assert_in_order(&error, &parts);
    }
    let sky = [64, 128, 255, 255];
    assert!(folder.read("out/picture.bin").chunks(4).any(|it| it == sky));
}

#[test]
fn a_profile_adds_up_to_the_counts_of_its_launch() {
    let folder = with_example();
    folder.stdout("run examples/debugging/scene.toml --profile --register-budget 8 -o out");
    let text = String::from_utf8(folder.read("out/profile.callgrind")).unwrap();
    let rows = text.lines().filter(|line| line.starts_with(|it: char| it.is_ascii_digit()));
    let column = |index| -> u64 {
        rows.clone().map(|row| row.split(' ').nth(index).unwrap().parse::<u64>().unwrap()).sum()
    };
    let stats: serde_json::Value = serde_json::from_slice(&folder.read("out/stats.json")).unwrap();
    assert_eq!(
        [stats["instructions"].as_u64(), stats["sends"].as_u64()],
        [1, 2].map(|it| Some(column(it)))
    );
    assert!(column(5) > 0 && column(5) < column(6));
}

const INTERLEAVED_QUERIES: &str = "function %main() {
    ; stage: raygen
    ss0 = explicit_slot 8
    ss1 = explicit_slot 8
    fn0 = %xe_query_initialize(i64, i64, i32, i32, f32, f32, f32, f32, f32, f32, f32, f32)
    fn1 = %xe_query_proceed(i64) -> i8
block0:
    v0 = stack_addr.i64 ss0
    v1 = stack_addr.i64 ss1
    v2 = iconst.i64 0
    v3 = iconst.i32 0
    v4 = f32const 0x1.0p0
    call fn0(v0, v2, v3, v3, v4, v4, v4, v4, v4, v4, v4, v4)
    v5 = call fn1(v0)
    call fn0(v1, v2, v3, v3, v4, v4, v4, v4, v4, v4, v4, v4)
    v6 = call fn1(v1)
    v7 = call fn1(v0)
    return
}
";

#[test]
fn a_profile_says_why_a_path_is_slow() {
    let scene = "launch = [1]\n[raygen]\nshader = \"a.clif\"\n";
    let folder = Folder::with(&[("a.clif", INTERLEAVED_QUERIES), ("scene.toml", scene)]);
    let queries = folder.stdout("run scene.toml --profile");
    assert_in_order(&queries, &["slow path at a.clif:17", "copied in and out", "another query"]);
    let control = folder.stdout("run $/../control/scene.toml --profile");
    assert_in_order(&control, &["slow path at record.rchit:12", "by reference", "indexed"]);
    let library = folder.stdout("run $/scene.toml --profile --link separate");
    assert_in_order(&library, &["slow path at", "by reference, as in every library"]);
    assert!(!folder.stdout("run $/scene.toml --profile").contains("slow path"));
}

#[test]
fn going_past_the_stated_depth_is_a_fault_with_the_whole_chain() {
    let mut scene = Scene::load("tests/scenes/reflections/scene.toml").unwrap();
    scene.max_recursion_depth = 3;
    let runtime = Runtime::load(&scene).unwrap();
    for &link in xelift::Link::ALL {
        let mut options = xelift::CompileOptions::default();
        options.link = link;
        let compiled = Compiler::new(Target::Xe2).with_options(options).compile(runtime.pipeline());
        let gpu = &mut xelift::sim::Simulator::new(Target::Xe2, Default::default());
        let (report, _) =
            runtime.debug_on(&compiled.unwrap(), gpu, Default::default(), |_| {}).unwrap();
        let diagnostic = report.outcome.unwrap_err().diagnostic;
        assert_eq!(
            diagnostic.message,
            "traces nest 4 deep, but the pipeline's recursion depth is 3"
        );
        let by = "reached by a trace in";
        assert_in_order(
            &diagnostic.to_string(),
            &[by, "closest_hit", by, "closest_hit", by, "raygen"],
        );
    }
}

const PRINTS: &str = "function %main() {
    ; stage: compute
    ; workgroup_size: 3, 2, 1
    const1 = \"before\"
    fn0 = %xe_global_id(i32) -> i32
    fn1 = %xe_printf(i32)
    fn2 = %show(i32)
    fn3 = %xe_runtime_value(i32) -> i64
block0:
    v0 = iconst.i32 0
    v1 = iconst.i32 1
    call fn1(v1)
    v2 = call fn0(v0)
    call fn2(v2)
    v3 = call fn3(v0)
    brif v3, block1, block2
block1:
    store v2, v3
    return
block2:
    return
}
function %show(i32) {
    const1 = \"x=%d, %.1v2f, %lx, %d\"
    fn0 = %xe_printf(i32, i32, f32x2, i64, i8)
block0(v0: i32):
    v1 = iconst.i32 1
    v2 = f32const 0x1.8p0
    v3 = splat.f32x2 v2
    v4 = iconst.i64 0x1_0000_00ff
    v5 = iconst.i8 -3
    call fn0(v1, v0, v3, v4, v5)
    return
}
";

fn printing(address: u64) -> Folder {
    let scene = format!(
        "launch = [2, 1]\npush_constants = {{ u64 = {address} }}\n[compute]\nshader = \"a.clif\"\n"
    );
    Folder::with(&[("a.clif", PRINTS), ("scene.toml", &scene)])
}

#[test]
fn clif_prints_on_any_device() {
    let lines = |[x, y]: [u32; 2]| {
        format!("[{x}, {y}, 0] before\n[{x}, {y}, 0] x={x}, 1.5, 1.5, 1000000ff, -3\n")
    };
    let expected = String::from_iter((0..12).map(|it| lines([it % 6, it / 6])));
    for options in ["--target xe-hpg", "--target xe3", "--link separate", "--device sim-drm"] {
        let printed = printing(0).stdout(&format!("run scene.toml {options}"));
        assert!(printed.starts_with(&expected), "{options}:\n{printed}");
    }
    let stats = |options: &str| printing(0).json(&format!("compile a.clif --emit stats{options}"));
    assert!(
        stats("")["total"]["sends"].as_u64() < stats(" --debug-printf")["total"]["sends"].as_u64()
    );
}

#[test]
fn prints_survive_a_fault() {
    let output = printing(64).command("run scene.toml").output().unwrap();
    let [printed, error] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert_in_order(
        &error,
        &["a.clif:18", "store v2, v3", "compute `main`", "at global invocation ID "],
    );
    let id = error.split_once("invocation ID ").unwrap().1.lines().next().unwrap();
    assert_in_order(&printed, &[&format!("{id} before"), &format!("{id} x=")]);
}

#[test]
fn what_cannot_be_traced_is_refused() {
    let folder = printing(0);
    assert!(folder.failure("run scene.toml --trace 6", 1).contains("is not in the launch"));
    assert!(folder.failure("run scene.toml --trace 1,x", 2).contains("whole numbers"));
    assert!(
        folder
            .failure("run scene.toml --profile --device sim-drm", 1)
            .contains("only the simulator")
    );
}

#[test]
fn wgsl_is_quoted_by_its_own_lines() {
    let shader = "enable wgpu_f64;\n@group(0) @binding(0) var<storage, read_write> a: array<f64>;\n\
        @compute @workgroup_size(1) fn main() {\n\n    a[0] = a[1] * 3;\n}\n";
    let folder = Folder::with(&[("a.wgsl", shader)]);
    let error = folder.failure("compile a.wgsl --target xe-hpg --emit stats", 1);
    assert_in_order(&error, &["f64 is not supported", "a.wgsl:5", "a[0] = a[1] * 3;"]);
}

#[test]
fn a_run_clears_what_a_killed_one_has_left() {
    let folder = printing(0);
    fs::create_dir_all(folder.0.path().join("out/.xelift-staging/half")).unwrap();
    folder.stdout("run scene.toml -o out");
    assert_eq!(folder.list("out"), ["stats.json"]);
}

#[test]
fn a_misspelt_directive_fails_its_file() {
    let test =
        "test compile\nfunction %f() {\n ; stage: raygen\nblock0:\n return\n}\n; chek: send\n";
    let output = Folder::with(&[("a.clif", test)]).command("test a.clif").output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!output.status.success() && text.contains("write `check:`"), "{text}");
}

#[test]
#[ignore = "needs glslang, from tools/setup-peers"]
fn debug_information_changes_no_code_and_gives_lines() {
    let peers = std::process::Command::new("tools/setup-peers").output().unwrap().stdout;
    let glslang = format!("{}/glslangValidator", String::from_utf8(peers).unwrap().trim());
    let folder = tempfile::tempdir().unwrap();
    for name in ["cornell", "marching", "reflections"] {
        let scene = Scene::load(format!("tests/scenes/{name}/scene.toml")).unwrap();
        let [plain, with_lines, with_all] = [&[][..], &["-g"], &["-gVS"]].map(|flags| {
            let runtime = Runtime::with_files(&scene, |path| {
                let (mut command, out) =
                    (std::process::Command::new(&glslang), folder.path().join("a.spv"));
                command.args(flags).args(["--target-env", "vulkan1.2", "-o"]).arg(&out);
                assert!(command.arg(path.with_extension("")).output()?.status.success());
                fs::read(out)
            });
            Compiler::new(Target::Xe2).compile(runtime.unwrap().pipeline()).unwrap()
        });
        for compiled in [with_lines, with_all] {
            assert!(compiled.code() == plain.code(), "{name}");
            let ranges = compiled.kernels().iter().flat_map(|it| compiled.source_ranges(it));
            let is_quotable = |(_, place): &(_, Option<xelift::debug::Place>)| {
                place
                    .as_ref()
                    .and_then(|it| it.line.as_ref())
                    .is_some_and(|it| it.file.text.is_some())
            };
            let lined: usize = ranges.filter(is_quotable).map(|(bytes, _)| bytes.len()).sum();
            assert!(2 * lined > compiled.code().len(), "{name}: {lined}");
        }
    }
}
