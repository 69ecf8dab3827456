//! Runs a scene on the simulator with Mesa's machine code and with xelift's, checks both results,
//! and prints the work that each executed. `docs/mesa.md` says what that shows.

mod capture;
mod driver;
mod formats;
mod launch;
mod state;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser};
use xelift::scene::{Runtime, Scene};
use xelift::sim::{Counts, Fault, FaultKind, Grouping, Options};
use xelift::{Compiler, Target};

/// Compares the work that xelift's code and Mesa's execute for one scene.
#[derive(Parser)]
struct Arguments {
    /// A scene.toml whose shaders are SPIR-V
    scene: PathBuf,
    #[command(flatten)]
    settings: Settings,
    /// Decides the simulator's garbage and orders, alike for both
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

/// What both compilers are asked for.
#[derive(Args, Clone, Copy)]
struct Settings {
    /// xe-hpg or xe2
    #[arg(long, default_value_t)]
    target: Target,
    /// The lanes in a thread of a compute shader [default: each compiler's choice]
    #[arg(long)]
    subgroup_size: Option<u32>,
}

/// The counts of a run, and the contents of each of the scene's outputs.
type Outcome = (Counts, Vec<Vec<u8>>);

fn main() -> Result<ExitCode> {
    let Arguments { scene, settings, seed } = Arguments::parse();
    let scene = Scene::load(scene)?;
    if let Some(size) = settings.subgroup_size {
        let (target, lanes) = (settings.target, settings.target.lanes());
        ensure!(scene.compute.is_some(), "`--subgroup-size` is only for compute scenes");
        ensure!(
            size == lanes || size == 2 * lanes,
            "on {target} `--subgroup-size` is {lanes} or {}",
            2 * lanes
        );
    }
    let options = options(settings.target, seed);

    let mut report = serde_json::Map::new();
    let mut status = ExitCode::SUCCESS;
    for (compiler, outcome) in [
        ("xelift", run_xelift(&scene, settings, options.clone())),
        ("mesa", run_mesa(&scene, settings, options)),
    ] {
        let verdict = outcome.and_then(|(counts, contents)| {
            report.insert(compiler.to_owned(), serde_json::to_value(counts)?);
            judge(&scene, &contents)
        });
        if let Err(error) = verdict.context(compiler) {
            eprintln!("error: {error:#}");
            status = ExitCode::FAILURE;
        }
    }
    println!("{}", serde_json::to_string_pretty(&report)?);
    Ok(status)
}

fn options(target: Target, seed: u64) -> Options {
    // Linux sets the bit that makes null shaders spawn the handler from Xe2 on.
    let null_shaders_spawn_handler = Some(target != Target::XeHpg);
    Options { seed, grouping: Grouping::Packed, null_shaders_spawn_handler, ..Options::default() }
}

fn run_xelift(scene: &Scene, settings: Settings, options: Options) -> Result<Outcome> {
    let runtime = Runtime::load(scene)?;
    let compiled = Compiler::new(settings.target).compile(runtime.pipeline());
    let run = runtime.run(&compiled.map_err(|error| runtime.explain(error))?, options, |_| {})?;
    Ok((run.counts, run.outputs))
}

/// Runs with every check on. Mesa's code has four known faults; if one stops the run,
/// this says so and runs again without the one check that finds it.
fn run_mesa(scene: &Scene, settings: Settings, mut options: Options) -> Result<Outcome> {
    loop {
        let outcome = launch::run(scene, settings, options.clone());
        let fault = outcome.as_ref().err().and_then(|error| error.downcast_ref::<Fault>());
        let Some(fault) = fault else { return outcome };
        let (name, check) = match fault.kind() {
            FaultKind::MissingWait if fault.to_string().contains("r[a0.") => {
                ("idle_reads_wait", &mut options.idle_reads_wait)
            }
            FaultKind::MissingWait
                if options.sources_outlast_jumps
                    && fault.message().contains("may still be reading") =>
            {
                ("sources_outlast_jumps", &mut options.sources_outlast_jumps)
            }
            FaultKind::MissingWait if settings.target == Target::XeHpg => {
                ("fused_threads", &mut options.fused_threads)
            }
            FaultKind::MissingFence => ("demands_end_fence", &mut options.demands_end_fence),
            _ => return outcome,
        };
        if !std::mem::take(check) {
            return outcome;
        }
        eprintln!("warning: mesa: {fault}\n  running again without `{name}`; see docs/mesa.md");
    }
}

fn judge(scene: &Scene, contents: &[Vec<u8>]) -> Result<()> {
    let mut misses = Vec::new();
    for (output, contents) in scene.outputs.iter().zip(contents) {
        let miss = output.compare(contents)?.filter(|comparison| !comparison.passes());
        misses.extend(miss.map(|comparison| format!("`{}`: {comparison}", output.name)));
    }
    ensure!(misses.is_empty(), misses.join("\n"));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(name: &str) {
        let scene = Scene::load(format!("../../tests/scenes/{name}/scene.toml")).unwrap();
        for (seed, target) in (0..).zip(Target::ALL) {
            for run in [run_xelift, run_mesa] {
                let settings = Settings { target, subgroup_size: None };
                let (_, mut contents) = run(&scene, settings, options(target, seed)).expect(name);
                judge(&scene, &contents).expect(name);
                contents[0].fill(0x55);
                judge(&scene, &contents).expect_err(name);
            }
        }
    }

    #[test]
    #[ignore = "needs Mesa"]
    fn both_compilers_draw_the_right_pictures() {
        ["shadows", "cutout", "spheres", "callables", "textures", "images", "ray-query"]
            .into_iter()
            .for_each(passes);
    }
}
