//! The library's time per CLIF instruction as shaders grow: to make a function, and from a pipeline
//! in memory to bytes.
//!
//! `cargo bench --bench compile [-- SHAPE]`. With a shape, it also shows each pass.

mod shapes;

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cpu_time::ThreadTime;
use xelift::cranelift_codegen::ir::types::{F32, I64};
use xelift::cranelift_codegen::ir::{Function, InstBuilder, MemFlagsData};
use xelift::cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use xelift::{Compiler, Module, Pipeline, Shader, Stage, Target, XeBuilder};

use shapes::{SHAPES, Text};

const SIZES: [usize; 4] = [100, 1_000, 10_000, 100_000];
/// Each figure is the median of enough runs to compile this many instructions, and at least 5.
const WORK: usize = 200_000;

fn main() -> Result<()> {
    let only = std::env::args().skip(1).find(|argument| !argument.starts_with("--"));
    let chosen = SHAPES.iter().filter(|(name, _)| only.as_ref().is_none_or(|only| only == name));
    ensure!(chosen.clone().count() > 0, "the shapes are {:?}", SHAPES.map(|(name, _)| name));

    println!("µs of CPU time per instruction\n");
    println!("| Shape | Target | {} |", SIZES.map(|size| size.to_string()).join(" | "));
    println!("|---|---|{}", "--:|".repeat(SIZES.len()));
    for &(name, shape) in chosen {
        for target in Target::ALL {
            let compiler = Compiler::new(target);
            row(&format!("{name} | {target}"), |size| {
                let text = Text::of(shape, size);
                let pipeline = Pipeline::from_modules([Module::parse(&text.clif)?]);
                if only.is_some() {
                    eprintln!("{size}: {:?}", compiler.compile_timed(&pipeline)?.1);
                }
                per_instruction(text.instructions, || compiler.compile(&pipeline))
            })?;
        }
    }
    if only.is_some() {
        return Ok(());
    }
    row("Building with `XeBuilder` |", |size| per_instruction(size, || Ok(build(size))))?;
    row("`Module::parse` |", |size| {
        let text = Text::of(SHAPES[0].1, size);
        per_instruction(text.instructions, || Module::parse(&text.clif))
    })?;
    println!();
    for size in [10_000, 100_000] {
        let gain = two_thread_gain(size)?;
        println!(
            "Two threads compile {size} instructions of shaders {gain:.2} times as fast as one"
        );
    }
    Ok(())
}

/// A shader in which one instruction in four calls an intrinsic.
fn build(size: usize) -> Shader {
    let (mut function, mut context) = (Function::new(), FunctionBuilderContext::new());
    let b = &mut FunctionBuilder::new(&mut function, &mut context);
    let block = b.create_block();
    b.switch_to_block(block);
    let address = b.runtime_value(I64, 0);
    for step in 0..size as u32 / 4 {
        let value = b.runtime_value(F32, 2 + step % 32);
        let square = b.ins().fmul(value, value);
        b.ins().store(MemFlagsData::trusted(), square, address, 4 * step as i32);
    }
    b.ins().return_(&[]);
    Shader::new(function, Stage::RayGen)
}

fn row(label: &str, cell: impl Fn(usize) -> Result<f64>) -> Result<()> {
    let cells = SIZES.into_iter().map(|size| Ok(format!(" {:.2} |", cell(size)?)));
    println!("| {label} |{}", cells.collect::<Result<String>>()?);
    Ok(())
}

fn per_instruction<T>(instructions: usize, work: impl Fn() -> xelift::Result<T>) -> Result<f64> {
    let time = median_time(instructions, ThreadTime::now, ThreadTime::elapsed, work)?;
    Ok(time.as_secs_f64() * 1e6 / instructions as f64)
}

fn two_thread_gain(size: usize) -> Result<f64> {
    let text = Text::of(shapes::shaders, size);
    let pipeline = Pipeline::from_modules([Module::parse(&text.clif)?]);
    let wall_time = |threads: usize| {
        let compiler = Compiler::new(Target::Xe2).with_threads(threads.try_into()?);
        median_time(text.instructions, Instant::now, Instant::elapsed, || {
            compiler.compile(&pipeline)
        })
    };
    Ok(wall_time(1)?.div_duration_f64(wall_time(2)?))
}

fn median_time<Clock, T>(
    instructions: usize,
    now: fn() -> Clock,
    elapsed: fn(&Clock) -> Duration,
    work: impl Fn() -> xelift::Result<T>,
) -> Result<Duration> {
    let mut times = Vec::new();
    for _ in 0..(WORK / instructions).max(5) {
        let start = now();
        black_box(work()?);
        times.push(elapsed(&start));
    }
    times.sort();
    Ok(times[times.len() / 2])
}
