//! `xelift run`: compiles a scene, launches it, and judges its outputs.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use xelift::scene::{Run as Outcome, Runtime, Scene};
use xelift::sim::{Counts, Grouping, Options, Progress};
use xelift::{CompiledPipeline, Link};

use crate::diagnostic::{Diagnostic, Result};
use crate::input::{read_scene, read_stored};
use crate::options::CompilerOptions;
use crate::output::{print, write_files};
use xelift::runtime::DeviceChoice;

const EXAMPLES: &str = "\
Examples:
  xelift run examples/spheres/scene.toml --out out
  xelift run scene.toml --target xe-hpg --seed 7 --out out
  xelift run scene.toml --device gpu --out out
  xelift run scene.toml --pipeline out/pipeline.xelift";

/// Compiles a scene, runs it on the simulator or a GPU, and compares its outputs with the expected ones
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Run {
    /// A `scene.toml`
    scene: PathBuf,

    #[command(flatten)]
    options: CompilerOptions,

    /// What runs it: sim, gpu, gpu:N, or sim-drm[:MODEL], a stand-in for a GPU's kernel driver
    #[arg(long, default_value = "sim")]
    device: DeviceChoice,

    /// Launch what `compile --emit pipeline` stored from this scene, and read no shader
    #[arg(long, value_name = "FILE")]
    pipeline: Option<PathBuf>,

    /// Where to write NAME.bin for each output, NAME.png for each image, and stats.json
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Decides the simulator's garbage and the order of its threads
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Fill each spawned thread as far as possible, so that the counts compare with others
    #[arg(long)]
    packed: bool,

    /// How many instructions one invocation may run before its loop is taken to be endless
    #[arg(long, value_name = "N", default_value_t = Options::default().instruction_limit)]
    instruction_limit: u64,
}

impl Run {
    pub fn run(mut self) -> Result<ExitCode> {
        let mut scene = read_scene(&self.scene)?;
        self.options.apply_to(&mut scene);
        // A bad expected file is better found before a long run than after it.
        scene.outputs.iter().try_for_each(|output| output.read_expected().map(drop))?;
        let grouping = if self.packed { Grouping::Packed } else { Grouping::Scattered };
        let Self { seed, instruction_limit, .. } = self;
        let finds_races = !scene.allows_races;
        let options =
            Options { seed, grouping, instruction_limit, finds_races, ..Options::default() };
        let mut device = self.device.open(self.options.target, options)?.device;
        self.options.target = Some(device.target());
        let (runtime, compiled) = self.code_for(&scene)?;
        let outcome = {
            let mut meter = Meter::new();
            runtime.run_on(&compiled, &mut *device, |progress| meter.show(progress))?
        };
        let outputs = scene.outputs.iter().zip(&outcome.outputs);
        let comparisons = outputs.map(|(output, contents)| Ok(output.compare(contents)?));
        let comparisons: Vec<_> = comparisons.collect::<Result<_>>()?;
        if let Some(folder) = &self.out {
            write_files(folder, &files(&scene, &outcome))?;
        }

        let Counts { instructions, sends, fences, threads, .. } = outcome.counts;
        match outcome.counts.gpu_nanoseconds.map(Duration::from_nanos) {
            Some(time) => print(format_args!("the launch took {time:.3?} on {}\n", self.device))?,
            None => print(format_args!(
                "{threads} threads ran {instructions} instructions, {sends} sends and {fences} fences\n"
            ))?,
        }
        let mut status = ExitCode::SUCCESS;
        for (output, comparison) in scene.outputs.iter().zip(comparisons) {
            match comparison {
                Some(comparison) if !comparison.passes() => {
                    let message = format!("`{}` misses its expected file", output.name);
                    Diagnostic::new(message).with_note(comparison.to_string()).report();
                    status = ExitCode::FAILURE;
                }
                Some(_) => print(format_args!("{}: as expected\n", output.name))?,
                None => print(format_args!("{}: nothing to compare with\n", output.name))?,
            }
        }
        Ok(status)
    }

    fn code_for<'s>(&self, scene: &'s Scene) -> Result<(Runtime<'s>, CompiledPipeline)> {
        let compiler = self.options.compiler();
        let compiled = match (&self.pipeline, self.options.link) {
            (Some(path), _) => read_stored(path, compiler.target())?,
            (None, Link::Separate) => scene.compile_apart(&compiler)?,
            (None, _) => {
                let runtime = Runtime::load(scene)?;
                let compiled =
                    compiler.compile(runtime.pipeline()).map_err(|it| runtime.explain(it))?;
                return Ok((runtime, compiled));
            }
        };
        Ok((Runtime::for_compiled(scene, &compiled)?, compiled))
    }
}

fn files<'a>(scene: &Scene, outcome: &'a Outcome) -> Vec<(String, Cow<'a, [u8]>)> {
    // A GPU counts nothing, and zeros would pass for counts.
    let stats = match outcome.counts.gpu_nanoseconds {
        Some(time) => serde_json::json!({ "gpu_nanoseconds": time }),
        None => serde_json::json!(outcome.counts),
    };
    let stats = format!("{stats:#}\n");
    let mut files = vec![("stats.json".to_owned(), stats.into_bytes().into())];
    for (output, contents) in scene.outputs.iter().zip(&outcome.outputs) {
        files.push((format!("{}.bin", output.name), contents.into()));
        files.extend(output.png(contents).map(|png| (format!("{}.png", output.name), png.into())));
    }
    files
}

/// Shows on standard error how far a long run has come: in place on a terminal, and otherwise as
/// a line now and then.
struct Meter {
    due: Instant,
    is_terminal: bool,
    is_showing: bool,
}

impl Meter {
    const ERASE_LINE: &str = "\r\x1b[K";

    fn new() -> Self {
        let due = Instant::now() + Duration::from_secs(1);
        Self { due, is_terminal: io::stderr().is_terminal(), is_showing: false }
    }

    fn show(&mut self, Progress { groups_started, groups, counts, .. }: Progress) {
        if Instant::now() < self.due {
            return;
        }
        let (start, end, pause) = match self.is_terminal {
            true => (Self::ERASE_LINE, "", Duration::from_millis(100)),
            false => ("", "\n", Duration::from_secs(5)),
        };
        let percent = 100 * groups_started / groups.max(1);
        let work = match counts.gpu_nanoseconds.map(Duration::from_nanos) {
            Some(time) => format!("{time:.1?} on the GPU"),
            None => format!("{} instructions", counts.instructions),
        };
        _ = write!(io::stderr(), "{start}{percent}% launched, {work}{end}");
        (self.due, self.is_showing) = (Instant::now() + pause, self.is_terminal);
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.is_showing {
            _ = write!(io::stderr(), "{}", Self::ERASE_LINE);
        }
    }
}
