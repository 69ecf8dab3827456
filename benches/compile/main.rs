//! Compile time per CLIF instruction, from a pipeline in memory to bytes, as shaders grow.
//!
//! `cargo bench --bench compile [-- SHAPE]`. With a shape, it also shows each pass.

mod shapes;

use std::error::Error;
use std::time::{Duration, Instant};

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
                let runs = (WORK / instructions).max(5);
                let time =
                    median_time(&compiler, pipeline, runs, ThreadTime::now, ThreadTime::elapsed)?;
                row += &format!(" {:.2} |", time.as_secs_f64() * 1e6 / *instructions as f64);
                if only.is_some() {
                    eprintln!("{instructions}: {:?}", compiler.compile_timed(pipeline)?.1);
                }
            }
            println!("{row}");
        }
    }
    if only.is_none() {
        println!(
            "\nTwo threads compile many shaders {:.2} times as fast as one",
            gain_from_two_threads()?
        );
    }
    Ok(())
}

fn gain_from_two_threads() -> Result<f64, Box<dyn Error>> {
    let mut text = Text::default();
    shapes::shaders(&mut text, 10_000);
    let pipeline = Pipeline::from_modules([Module::parse(&text.clif)?]);
    let wall_time = |threads: usize| -> Result<Duration, Box<dyn Error>> {
        let compiler = Compiler::new(Target::Xe2).with_threads(threads.try_into()?);
        Ok(median_time(
            &compiler,
            &pipeline,
            WORK / text.instructions,
            Instant::now,
            Instant::elapsed,
        )?)
    };
    Ok(wall_time(1)?.div_duration_f64(wall_time(2)?))
}

fn median_time<Clock>(
    compiler: &Compiler,
    pipeline: &Pipeline,
    runs: usize,
    now: fn() -> Clock,
    elapsed: fn(&Clock) -> Duration,
) -> xelift::Result<Duration> {
    let mut times = Vec::with_capacity(runs);
    for _ in 0..runs {
        let start = now();
        std::hint::black_box(compiler.compile(pipeline)?);
        times.push(elapsed(&start));
    }
    times.sort();
    Ok(times[runs / 2])
}
