//! How fast the simulator runs: `cargo bench --bench simulator [SCENE...]`.
//!
//! Each figure is the median CPU time of a whole run on one core, set-up and traversal included.

use std::error::Error;
use std::time::Duration;
use std::{env, fs};

use cpu_time::ThreadTime;
use xelift::scene::{Runtime, Scene};
use xelift::sim::{Grouping, Options};
use xelift::{Compiler, Target};

const RUNS: usize = 5;

fn main() -> Result<(), Box<dyn Error>> {
    let mut names: Vec<String> = env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    if names.is_empty() {
        for entry in fs::read_dir("tests/scenes")?.flatten() {
            if entry.path().is_dir() {
                names.push(entry.file_name().to_string_lossy().into_owned());
            }
        }
        names.sort();
    }
    println!("| Scene | Target | Instructions | ms | Million a second |\n|---|---|--:|--:|--:|");
    for target in Target::ALL {
        let (mut all_instructions, mut all_time) = (0, Duration::ZERO);
        for name in &names {
            let (instructions, time) = measure(name, target)?;
            print_row(name, target, instructions, time);
            all_instructions += instructions;
            all_time += time;
        }
        print_row("All", target, all_instructions, all_time);
    }
    Ok(())
}

fn measure(name: &str, target: Target) -> Result<(u64, Duration), Box<dyn Error>> {
    let scene = Scene::load(format!("tests/scenes/{name}/scene.toml"))?;
    let runtime = Runtime::load(&scene)?;
    let compiled = Compiler::new(target).compile(runtime.pipeline())?;
    let mut runs = Vec::new();
    for _ in 0..RUNS {
        // Full threads are the most work for each instruction.
        let options = Options { grouping: Grouping::Packed, ..Options::default() };
        let start = ThreadTime::now();
        let run = runtime.run(&compiled, options, |_| {})?;
        runs.push((run.counts.instructions, start.elapsed()));
    }
    runs.sort();
    Ok(runs[RUNS / 2])
}

fn print_row(name: &str, target: Target, instructions: u64, time: Duration) {
    let ms = time.as_secs_f64() * 1e3;
    let rate = instructions as f64 / ms / 1e3;
    println!("| {name} | {target} | {instructions} | {ms:.1} | {rate:.1} |");
}
