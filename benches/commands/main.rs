//! CPU time and peak memory of the `xelift` program, from its start to its exit, as its input grows.
//!
//! `cargo bench --bench commands`

mod binary;
#[path = "../compile/shapes.rs"]
mod shapes;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use wait4::Wait4;

use shapes::{SHAPES, Text};

const SIZES: [usize; 3] = [1_000, 10_000, 100_000];
const SCENES: [&str; 2] = ["triangle", "cornell"];
const EMITS: [&str; 8] =
    ["bin", "asm", "stats", "legalized", "synced", "ir --after lower", "explained", "dot"];
/// Each figure is the median of this many.
const RUNS: usize = 3;

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    let compile = |emit| format!("compile --emit {emit}");
    println!("Each cell is ms of CPU time / MiB of peak resident memory, for xe2.");

    heading("Command", &SCENES);
    for command in EMITS.map(compile).into_iter().chain(["run --out .".to_owned()]) {
        let scenes = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scenes");
        let cell = |name| measure(folder, &command, &scenes.join(name).join("scene.toml"));
        row(&format!("`{command}`"), SCENES.map(cell))?;
    }

    let growing = |label: &str, command: &str, name: &str, make: &dyn Fn(usize) -> Vec<u8>| {
        let cell = |size| {
            fs::write(folder.join(name), make(size))?;
            measure(folder, command, Path::new(name))
        };
        row(label, SIZES.map(cell))
    };
    let clif = |shape, size| Text::of(shape, size).clif.into_bytes();
    heading("Command, by instructions", &SIZES);
    for command in EMITS.map(compile) {
        growing(&format!("`{command}`"), &command, "a.clif", &|size| clif(SHAPES[0].1, size))?;
    }
    growing("`compile` of SPIR-V", "compile", "a.spv", &binary::module)?;
    growing("`test`", "test --target xe2", "a.clif", &run_tests)?;

    heading("`compile`, by instructions", &SIZES);
    for (name, shape) in SHAPES {
        growing(name, "compile", "a.clif", &|size| clif(shape, size))?;
    }
    Ok(())
}

/// Functions of 100 instructions, each with a helper and two run lines.
fn run_tests(size: usize) -> Vec<u8> {
    let sums: String = (1..97).map(|n| format!("v{} = iadd v{n}, v0\n", n + 1)).collect();
    let test = |n| {
        format!(
            "function %id{n}(i32) -> i32 {{\nblock0(v0: i32):\nreturn v0\n}}
             function %f{n}(i32) -> i32 {{\nfn0 = %id{n}(i32) -> i32
             block0(v0: i32):\nv1 = call fn0(v0)\n{sums}return v97\n}}
             ; run: %f{n}(1) == 97
             ; run: %f{n}(2) == 194\n"
        )
    };
    (0..size / 100).map(test).collect::<String>().into_bytes()
}

/// A child's peak starts from that of this process, which therefore holds one input at a time.
fn measure(folder: &Path, arguments: &str, input: &Path) -> Result<String> {
    let (mut times, mut peaks) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        let mut command = Command::new(env!("CARGO_BIN_EXE_xelift"));
        command.args(arguments.split(' ')).arg(input).current_dir(folder).stdout(Stdio::null());
        let end = command.spawn()?.wait4()?;
        ensure!(end.status.success(), "{command:?} failed");
        times.push(end.rusage.utime + end.rusage.stime);
        peaks.push(end.rusage.maxrss);
    }
    times.sort();
    peaks.sort();
    Ok(format!("{:.1} / {}", times[RUNS / 2].as_secs_f64() * 1e3, peaks[RUNS / 2] >> 20))
}

fn heading(title: &str, columns: &[impl ToString]) {
    let columns: Vec<_> = columns.iter().map(ToString::to_string).collect();
    println!("\n| {title} | {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len()));
}

fn row(label: &str, cells: impl IntoIterator<Item = Result<String>>) -> Result<()> {
    println!("| {label} | {} |", cells.into_iter().collect::<Result<Vec<_>>>()?.join(" | "));
    Ok(())
}
