//! Compile time per CLIF instruction, from a pipeline in memory to bytes, as shaders grow.
//!
//! `cargo bench --bench compile [-- SHAPE]`. With a shape, it also shows each pass.

mod shapes;

use std::error::Error;
use std::time::Duration;

use cpu_time::ThreadTime;
use xelift::{Compiler, Module, Pipeline, Target};

use shapes::{SHAPES, Text};

const SIZES: [usize; 4] = [100, 1_000, 10_000, 100_000];
/// Each figure is the median of enough runs to compile this many instructions, and at least 5.
const WORK: usize = 200_000;

fn main() -> Result<(), Box<dyn Error>> {
    let only = std::env::args().skip(1).find(|argument| !argument.starts_with("--"));
    println!("µs of CPU time per instruction\n");
    println!("| Shape | Target | {} |", SIZES.map(|size| size.to_string()).join(" | "));
    println!("|---|---|{}", "---:|".repeat(SIZES.len()));
    for (name, shape) in SHAPES {
        if only.as_ref().is_some_and(|only| only != name) {
            continue;
        }
        let mut inputs = Vec::new();
        for size in SIZES {
            let mut text = Text::default();
            shape(&mut text, size);
            inputs.push((Pipeline::from_modules([Module::parse(&text.clif)?]), text.instructions));
        }
        for target in Target::ALL {
            let compiler = Compiler::new(target);
            let mut row = format!("| {name} | {target} |");
            for (pipeline, instructions) in &inputs {
                let time = median_time(&compiler, pipeline, (WORK / instructions).max(5))?;
                row += &format!(" {:.2} |", time.as_secs_f64() * 1e6 / *instructions as f64);
                if only.is_some() {
                    eprintln!("{instructions}: {:?}", compiler.compile_timed(pipeline)?.1);
                }
            }
            println!("{row}");
        }
    }
    Ok(())
}

fn median_time(compiler: &Compiler, pipeline: &Pipeline, runs: usize) -> xelift::Result<Duration> {
    let mut times = Vec::with_capacity(runs);
    for _ in 0..runs {
        let start = ThreadTime::now();
        std::hint::black_box(compiler.compile(pipeline)?);
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[runs / 2])
}
