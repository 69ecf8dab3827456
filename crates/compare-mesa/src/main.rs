//! Runs a scene on the simulator with Mesa's machine code and with xelift's, checks both results,
//! and prints the work that each executed. `docs/mesa.md` says what that shows.

mod capture;
mod driver;
mod formats;
mod images;
mod launch;
#[cfg(test)]
mod submission;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser};
use xelift::scene::{Runtime, Scene};
use xelift::sim::{Counts, Fault, FaultKind, Grouping, Options};
use xelift::{CompileOptions, Compiler, Link, Target};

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
    /// xelift's calling convention: whole, or separate as Mesa's is
    #[arg(long, default_value = "whole", value_parser = parse_link)]
    link: Link,
}

fn parse_link(name: &str) -> Result<Link> {
    Link::ALL.iter().copied().find(|link| link.name() == name).context("it is whole or separate")
}

/// What both compilers are asked for.
#[derive(Args, Clone, Copy)]
struct Settings {
    /// xe-hpg, xe2 or xe3
    #[arg(long, default_value_t)]
    target: Target,
    /// The lanes in a thread of a compute shader [default: each compiler's choice]
    #[arg(long)]
    subgroup_size: Option<u32>,
}

/// The counts of a run, and the contents of each of the scene's outputs.
type Outcome = (Counts, Vec<Vec<u8>>);

fn main() -> Result<ExitCode> {
    let Arguments { scene, mut settings, seed, link } = Arguments::parse();
    let scene = Scene::load(scene)?;
    if let Some(required) = scene.subgroup_size {
        let size = *settings.subgroup_size.get_or_insert(required);
        ensure!(size == required, "the scene requires subgroups of {required}");
    }
    if let Some(size) = settings.subgroup_size {
        let (target, lanes) = (settings.target, settings.target.lanes());
        ensure!(scene.compute.is_some(), "`--subgroup-size` is only for compute scenes");
        ensure!(
            size == lanes || size == 2 * lanes,
            "on {target} `--subgroup-size` is {lanes} or {}",
            2 * lanes
        );
    }
    let options = Options { finds_races: !scene.allows_races, ..options(settings.target, seed) };

    let mut report = serde_json::Map::new();
    let mut status = ExitCode::SUCCESS;
    for (compiler, outcome) in [
        ("xelift", run_xelift(&scene, settings, link, options.clone())),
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
    let usual = Options {
        seed,
        grouping: Grouping::Packed,
        null_shaders_spawn_handler,
        ..Options::default()
    };
    match target.description().slice_bits {
        // Mesa's code has the size of the stand-in's slices built in.
        Some(_) => Options { dss_ids: vec![2, 9], cores_per_slice: 6, ..usual },
        None => usual,
    }
}

fn run_xelift(scene: &Scene, settings: Settings, link: Link, options: Options) -> Result<Outcome> {
    let mut runtime = Runtime::load(scene)?;
    if link == Link::Separate {
        runtime = runtime.with_fixed_layout();
    }
    let mut choices = CompileOptions::default();
    choices.link = link;
    choices.subgroup_size = settings.subgroup_size;
    let compiled = Compiler::new(settings.target).with_options(choices).compile(runtime.pipeline());
    let run = runtime.run(&compiled.map_err(|error| runtime.explain(error))?, options, |_| {})?;
    Ok((run.counts, run.outputs))
}

/// A check of the simulator's that Mesa's code is known to fail, with the kinds of its faults.
type Check = (&'static str, &'static [FaultKind], fn(&mut Options) -> &mut bool);

/// `fused_threads` is last because turning it off changes the order of the whole run.
const CHECKS: [Check; 5] = {
    use FaultKind::*;
    [
        ("idle_reads_wait", &[MissingWait], |options| &mut options.idle_reads_wait),
        ("masks_drop_waits", &[MissingWait], |options| &mut options.masks_drop_waits),
        ("sources_outlast_jumps", &[MissingWait], |options| &mut options.sources_outlast_jumps),
        ("demands_end_fence", &[MissingFence], |options| &mut options.demands_end_fence),
        ("fused_threads", &[MissingWait, Memory], |options| &mut options.fused_threads),
    ]
};

fn fault_of(outcome: &Result<Outcome>) -> Option<&Fault> {
    outcome.as_ref().err()?.downcast_ref()
}

/// Runs with every check on. If a fault stops the run, and goes away without one of [`CHECKS`], this
/// says so and goes on without that check.
fn run_mesa(scene: &Scene, settings: Settings, mut options: Options) -> Result<Outcome> {
    let mut outcome = launch::run(scene, settings, options.clone());
    while let Some(fault) = fault_of(&outcome) {
        let cure = CHECKS.into_iter().find_map(|(name, kinds, check)| {
            let mut lenient = options.clone();
            let applies = kinds.contains(&fault.kind()) && std::mem::take(check(&mut lenient));
            let again = applies.then(|| launch::run(scene, settings, lenient.clone()))?;
            let place = |fault: &Fault| (fault.kernel().map(str::to_owned), fault.offset());
            (fault_of(&again).map(place) != Some(place(fault))).then_some((name, lenient, again))
        });
        let Some((name, lenient, again)) = cure else { break };
        eprintln!("warning: mesa: {fault}\n  running again without `{name}`");
        (options, outcome) = (lenient, again);
    }
    outcome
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

    /// Whether a compiler's results are right, and would not be if they were other ones.
    fn passes(
        scene: &Scene,
        settings: Settings,
        run: fn(&Scene, Settings, Options) -> Result<Outcome>,
    ) -> Result<()> {
        let seed = u64::from(settings.target.lanes() + settings.subgroup_size.unwrap_or(0));
        let (_, mut contents) = run(scene, settings, options(settings.target, seed))?;
        judge(scene, &contents)?;
        contents[0].fill(0x55);
        ensure!(judge(scene, &contents).is_err(), "any result would pass");
        Ok(())
    }

    fn load(name: &str) -> Scene {
        Scene::load(format!("../../tests/scenes/{name}/scene.toml")).unwrap()
    }

    #[test]
    #[ignore = "needs Mesa"]
    fn both_compilers_draw_the_right_pictures() {
        for name in ["shadows", "cutout", "spheres", "callables", "textures", "images", "ray-query"]
        {
            for target in Target::ALL {
                for run in [
                    |scene: &Scene, settings, options| {
                        run_xelift(scene, settings, Link::Whole, options)
                    },
                    run_mesa,
                ] {
                    passes(&load(name), Settings { target, subgroup_size: None }, run).expect(name);
                }
            }
        }
    }

    #[test]
    #[ignore = "needs Mesa"]
    fn mesa_gives_the_right_results_for_compute_scenes_at_each_width() {
        for name in ["compaction", "subgroups", "exposure", "denoise", "occlusion"] {
            for target in Target::ALL {
                for subgroup_size in [1, 2].map(|factor| Some(factor * target.lanes())) {
                    passes(&load(name), Settings { target, subgroup_size }, run_mesa).expect(name);
                }
            }
        }
    }

    #[test]
    #[ignore = "needs Mesa"]
    fn mesa_gives_the_right_results_for_each_image_case() {
        for name in ["atomics", "comparisons", "formats", "gathers", "samples", "shapes", "stores"]
        {
            let scene = Scene::load(format!("../../tests/cases/image-{name}/scene.toml")).unwrap();
            for target in Target::ALL {
                passes(&scene, Settings { target, subgroup_size: None }, run_mesa).expect(name);
            }
        }
    }
}
