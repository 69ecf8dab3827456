//! The `xelift` program, as scripts use it.

use std::fs;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

const RAYGEN: &str = "function %main() {
    ; stage: raygen
    fn0 = %xe_runtime_value(i32) -> i64
    fn1 = %xe_global_ptr() -> i64
    fn2 = %xe_trace_sync(i64, i32)
block0:
    v0 = iconst.i32 7
    v1 = call fn0(v0)
    store notrap aligned v0, v1
    v2 = call fn1()
    call fn2(v2, v0)
    return
}
";
const TRIANGLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scenes/triangle");

/// A folder to work in.
pub struct Folder(pub TempDir);

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        Self(folder)
    }

    /// Spaces separate the arguments, and `$` stands for the triangle scene's folder.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_xelift"));
        command.args(arguments.split(' ').map(|argument| argument.replace('$', TRIANGLE)));
        command.current_dir(&self.0).env_remove("RUST_BACKTRACE");
        command
    }

    pub fn stdout(&self, arguments: &str) -> String {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        assert!(status.success(), "{arguments}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.stdout(arguments)).unwrap()
    }

    /// The standard error of a command that ends with `code`.
    pub fn failure(&self, arguments: &str, code: i32) -> String {
        let Output { status, stderr, .. } = self.command(arguments).output().unwrap();
        assert_eq!(status.code(), Some(code), "{arguments}");
        String::from_utf8(stderr).unwrap()
    }

    pub fn read(&self, path: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.0.path().join(path)).unwrap()
    }

    pub fn list(&self, path: &str) -> Vec<String> {
        let entries = fs::read_dir(self.0.path().join(path)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

#[test]
fn statistics_describe_the_files_that_are_written() {
    let folder = Folder::with(&[("a.clif", RAYGEN)]);
    for (target, regions) in [("xe-hpg", json!([[0, 9]])), ("xe2", json!([[7, 2]]))] {
        let stats =
            folder.json(&format!("compile a.clif --target {target} --emit bin,asm,stats -o out"));
        let kernel = &stats["kernels"][0];
        assert_eq!(folder.list("out"), ["main.asm", "main.bin"]);
        assert_eq!((&kernel["name"], &kernel["runtime_regions"]), (&json!("main"), &regions));
        assert_eq!(stats["total"]["code_bytes"], folder.read("out/main.bin").len());
        let assembly = String::from_utf8(folder.read("out/main.asm")).unwrap();
        assert_eq!(kernel["sends"], assembly.matches(" send.").count());
    }
}

#[test]
fn printed_clif_reads_back_to_the_same_figures() {
    let folder = Folder::with(&[("a.clif", RAYGEN)]);
    for target in ["xe-hpg", "xe2", "xe3"] {
        let compile =
            |file, emit| folder.stdout(&format!("compile {file} --target {target} --emit {emit}"));
        for emit in ["legalized", "synced", "ir --after expand"] {
            fs::write(folder.0.path().join("b.clif"), compile("a.clif", emit)).unwrap();
            let again = compile("b.clif", "stats").replace("b.clif", "a.clif");
            assert_eq!(again, compile("a.clif", "stats"), "{emit}");
        }
        assert!(compile("a.clif", "explained").contains("keeps xe_trace_sync (block0 @11) from"));
        assert!(compile("a.clif", "dot").contains("store to unknown @9\\lxe_fence @11\\l"));
    }
}

#[test]
fn printed_clif_declares_only_what_it_calls() {
    let text = Folder::with(&[]).stdout("compile $/scene.toml --emit synced");
    assert!(text.contains("%xe_fence") && !text.contains("%xe_trace_ray"), "{text}");
}

#[test]
fn a_second_run_of_a_pass_changes_nothing() {
    let folder = Folder::with(&[("a.clif", RAYGEN)]);
    for options in ["legalized", "synced", "legalized --target xe-hpg", "synced --target xe-hpg"] {
        let once = folder.stdout(&format!("compile a.clif --emit {options}"));
        fs::write(folder.0.path().join("b.clif"), &once).unwrap();
        assert_eq!(folder.stdout(&format!("compile b.clif --emit {options}")), once);
    }
}

#[test]
fn spirv_files_and_scenes_compile_and_are_timed() {
    let folder = Folder::with(&[]);
    for input in ["$/scene.toml", "$/main.rgen.spv $/sky.rmiss.spv $/barycentric.rchit.spv"] {
        let stats = folder.json(&format!("compile {input} --emit stats"));
        let times = folder.json(&format!("bench {input} --runs 3"));
        assert_eq!(times["instructions"], stats["total"]["instructions"]);
        for time in ["/cpu_ms/median", "/cpu_ms/first", "/passes_ms/translate", "/passes_ms/sync"] {
            assert!(times.pointer(time).unwrap().as_f64().unwrap() > 0.0, "{time}");
        }
    }
}

#[test]
fn an_error_shows_its_line_and_leaves_earlier_output_whole() {
    let bad = RAYGEN.replace("(i64, i32)", "(i64, i64)").replace("(v2, v0)", "(v2, v2)");
    let folder = Folder::with(&[("a.clif", RAYGEN), ("bad.clif", &bad), ("empty.clif", "")]);
    folder.stdout("compile a.clif -o out");
    let earlier = folder.read("out/main.bin");

    let error = folder.failure("compile a.clif bad.clif --target xe-hpg -o out", 1);
    for part in
        ["error: `%xe_trace_sync` is", "--> bad.clif:11:5", "call fn2(v2, v2)", "help: declare"]
    {
        assert!(error.contains(part), "{error}");
    }
    assert_eq!(
        (folder.list("out"), folder.read("out/main.bin")),
        (vec!["main.bin".into()], earlier)
    );

    assert!(folder.failure("compile missing.clif", 1).contains("cannot read `missing.clif`"));
    assert!(folder.failure("run a.clif", 1).contains("`run` takes a `scene.toml`"));
    assert!(folder.failure("run $", 1).contains("triangle/scene.toml`"));
    assert!(folder.failure("test missing", 1).contains("cannot read `missing`"));
    assert!(folder.failure("compile empty.clif", 1).contains("has no shader"));
    assert!(folder.failure("compile a.clif -o a.clif", 1).contains("cannot create"));
}

#[test]
fn an_error_quotes_its_line_however_lines_end_unless_it_is_huge() {
    let bad = RAYGEN.replace("iconst", "inconst").replace('\n', "\r");
    let folder = Folder::with(&[("a.clif", &bad), ("b.clif", &"{".repeat(70_000))]);
    assert!(folder.failure("compile a.clif", 1).contains("7 |     v0 = inconst.i32 7\n"));
    let error = folder.failure("compile b.clif", 1);
    assert!(error.contains("--> b.clif:1") && !error.contains('{'), "{error}");
}

#[test]
fn blessing_leaves_a_file_in_another_encoding_alone() {
    let folder = Folder::with(&[]);
    let text = [b"test synced precise-output ; caf\xe9\n", RAYGEN.as_bytes()].concat();
    fs::write(folder.0.path().join("a.clif"), &text).unwrap();
    assert!(folder.failure("test a.clif --bless", 1).contains("save it as UTF-8"));
    assert_eq!(folder.read("a.clif"), text);
}

#[test]
fn wrong_usage_has_status_2() {
    let folder = Folder::with(&[("a.clif", RAYGEN)]);
    for arguments in [
        "compile",
        "compile a.clif --target xe9",
        "compile a.clif --emit ir",
        "compile a.clif --after sync",
        "compile a.clif $/scene.toml",
        "compile a.clif --max-recursion-depth 32",
        "bench a.clif --runs 0",
    ] {
        assert!(folder.failure(arguments, 2).starts_with("error: "), "{arguments}");
    }
}

#[test]
fn shaders_with_one_name_get_files_of_their_own() {
    let folder = Folder::with(&[("a.clif", RAYGEN), ("b.clif", &RAYGEN.replace("main", "MAIN"))]);
    folder.stdout("compile a.clif a.clif b.clif -o out");
    assert_eq!(folder.list("out"), ["MAIN-2.bin", "main.bin", "main_2.bin"]);
}

#[test]
fn a_file_saved_on_windows_gives_the_same_code() {
    let saved = format!("\u{feff}; café\n{}", RAYGEN.trim_end())
        .replace('\n', "\r\n")
        .replace("    ", "\t");
    let folder = Folder::with(&[("a.clif", RAYGEN), ("é.CLIF", &saved)]);
    folder.stdout("compile a.clif -o a");
    folder.stdout("compile é.CLIF -o b");
    assert_eq!(folder.read("a/main.bin"), folder.read("b/main.bin"));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let folder = Folder::with(&[("a.clif", RAYGEN)]);
    let mut command = folder.command("compile a.clif --emit synced");
    let output = command.stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn file_tests_are_counted_and_blessed() {
    let folder = Folder::with(&[
        ("a.clif", &format!("test synced\n{RAYGEN}; check: xe_fence")),
        ("b.clif", &format!("test legalized precise-output target=xe-hpg\n{RAYGEN}")),
    ]);
    assert!(folder.failure("test .", 1).contains("b.clif:2"));
    assert!(folder.stdout("test . --target xe2").ends_with("1 passed, 0 failed, 1 skipped\n"));
    folder.stdout("test b.clif --bless");
    assert_eq!(folder.stdout("test ."), "2 passed, 0 failed, 0 skipped\n");
}

#[test]
fn shader_source_is_pointed_to_a_spirv_compiler() {
    let folder = Folder::with(&[("a.rgen", "#version 460"), ("a.clif", "#version 460")]);
    assert!(folder.failure("compile a.rgen", 1).contains("`glslc`"));
    assert!(!folder.failure("compile a.clif", 1).contains("`glslc`"));
}

#[test]
fn a_stored_pipeline_runs_a_scene_that_has_moved_and_lost_its_shaders() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/1/calls");
    let text = fs::read_to_string(source.join("scene.toml")).unwrap();
    // Its groups come in another order than the scene's.
    let reordered = text.replacen("entry = \"checks\"", "entry = \"fade\"", 1);
    let folder = Folder::with(&[
        ("scene.toml", &text),
        ("dotted.toml", &text.replace("shaders.clif", "./shaders.clif")),
        ("reordered.toml", &reordered),
        ("entry.toml", &text.replace("\"fade\"", "\"other\"")),
        ("path.toml", &text.replacen("shaders.clif", "other.clif", 1)),
    ]);
    fs::copy(source.join("color.bin"), folder.0.path().join("color.bin")).unwrap();
    let run = |scene: &str| format!("run {scene}.toml --pipeline out/pipeline.xelift");
    for link in ["whole", "separate"] {
        let mut compile = folder.command(&format!("compile --link {link} --emit pipeline -o out"));
        assert!(compile.arg(source.join("scene.toml")).status().unwrap().success());
        assert_eq!(folder.list("out"), ["pipeline.xelift"]);
        for scene in ["scene", "dotted"] {
            assert!(folder.stdout(&run(scene)).contains("color: as expected"));
        }
    }
    fs::copy(source.join("shaders.clif"), folder.0.path().join("shaders.clif")).unwrap();
    folder.stdout("compile reordered.toml --emit pipeline -o out");
    assert!(folder.stdout(&run("scene")).contains("color: as expected"));
    assert!(
        folder.failure(&run("entry"), 1).contains(r#"no group of callable "shaders.clif" "other""#)
    );
    assert!(folder.failure(&run("path"), 1).contains(r#"no group of raygen "other.clif" "main""#));
    assert!(folder.failure(&(run("scene") + " --target xe-hpg"), 1).contains("add `--target xe2`"));
    assert!(
        folder.failure("run scene.toml --pipeline color.bin", 1).contains("not a stored pipeline")
    );
}

#[test]
fn separate_groups_keep_their_code_when_another_changes() {
    let miss = |body: &str| {
        format!(
            "function %miss() {{\n; stage: miss\nfn0 = %xe_incoming_payload_ptr() -> i64\nblock0:\nv0 = call fn0()\n{body}\nreturn\n}}"
        )
    };
    let folder = Folder::with(&[("a.clif", &miss("")), ("b.clif", &miss("store v0, v0+400"))]);
    for name in ["a", "b"] {
        folder.stdout(&format!(
            "compile {name}.clif $/main.rgen.spv $/barycentric.rchit.spv --link separate -o {name}"
        ));
    }
    let differs =
        |file: &String| folder.read(format!("a/{file}")) != folder.read(format!("b/{file}"));
    assert!(folder.list("a").len() >= 4);
    assert_eq!(Vec::from_iter(folder.list("a").into_iter().filter(differs)), ["miss.bin"]);
    assert_eq!(folder.json("bench $/scene.toml --link separate --runs 1")["link"], "separate");
    assert!(folder.stdout("run $/scene.toml --link separate").contains("as expected"));
    assert!(
        folder
            .stdout("compile $/scene.toml --link separate --emit synced")
            .contains("%main_resumed")
    );
    let refusal =
        folder.failure("compile $/scene.toml --link separate --max-pipeline-instructions 200", 1);
    assert!(refusal.contains("raise the limit with `--max-pipeline-instructions`"), "{refusal}");
}
