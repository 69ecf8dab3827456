//! `xelift run`: compiles a scene, launches it, and judges its outputs.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use xelift::debug::Trace;
use xelift::runtime::{DeviceChoice, Report};
use xelift::scene::{Runtime, Scene, Watch};
use xelift::sim::{Counts, Grouping, Options, Progress};
use xelift::{CompiledPipeline, Link};

use crate::diagnostic::{Diagnostic, Result};
use crate::input::{read_scene, read_stored};
use crate::options::CompilerOptions;
use crate::output::{print, write_files};

const EXAMPLES: &str = "\
Examples:
  xelift run examples/spheres/scene.toml --out out
  xelift run scene.toml --target xe-hpg --seed 7 --out out
  xelift run scene.toml --trace 12,7
  xelift run scene.toml --profile --out out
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

    /// Show all that one invocation does, by its launch ID or global invocation ID
    #[arg(long, value_name = "X,Y,Z", value_parser = Trace::parse_id)]
    trace: Option<[u32; 3]>,

    /// Show the work of each shader and line; `--out` also gets profile.heat.png and profile.callgrind
    #[arg(long, conflicts_with = "trace")]
    profile: bool,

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
        (self.options.debug_printf, self.options.payloads_in_memory) = (true, self.trace.is_some());
        let (runtime, compiled) = self.code_for(&scene)?;
        let mut watch = Watch::default();
        (watch.trace, watch.profile) = (self.trace, self.profile);
        let (report, outputs) = {
            let mut meter = Meter::new();
            runtime.debug_on(&compiled, &mut *device, watch, |progress| meter.show(progress))?
        };
        print(&report)?;
        let comparisons =
            scene.outputs.iter().zip(&outputs).map(|(it, contents)| Ok(it.compare(contents)?));
        let comparisons: Vec<_> = comparisons.collect::<Result<_>>()?;
        let written =
            self.out.iter().try_for_each(|it| write_files(it, &files(&scene, &report, &outputs)));
        if let (Err(error), Err(_)) = (&written, &report.outcome) {
            error.report();
        }
        let counts @ Counts { instructions, sends, fences, threads, .. } = report.outcome?;
        written?;

        match counts.gpu_nanoseconds.map(Duration::from_nanos) {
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

fn files<'a>(
    scene: &Scene,
    report: &Report,
    outputs: &'a [Vec<u8>],
) -> Vec<(String, Cow<'a, [u8]>)> {
    // A GPU counts nothing, and zeros would pass for counts.
    let stats = match &report.outcome {
        Ok(Counts { gpu_nanoseconds: Some(time), .. }) => {
            serde_json::json!({ "gpu_nanoseconds": time })
        }
        Ok(counts) => serde_json::json!(counts),
        Err(failure) => serde_json::json!({ "fault": failure.diagnostic.message }),
    };
    let stats = format!("{stats:#}\n");
    let mut files = vec![("stats.json".to_owned(), stats.into_bytes().into())];
    // An output's name has no dot, so these names are free.
    if let Some(profile) = &report.profile {
        files.push((
            "profile.callgrind".to_owned(),
            profile.callgrind().to_string().into_bytes().into(),
        ));
        files.extend(profile.heat_map().map(|png| ("profile.heat.png".to_owned(), png.into())));
    }
    for (output, contents) in scene.outputs.iter().zip(outputs) {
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
