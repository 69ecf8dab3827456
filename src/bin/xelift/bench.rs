//! `xelift bench`.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;
use serde_json::{Map, Value, json};
use xelift::{Counts, Pass, PassTimes};

use crate::diagnostic::Result;
use crate::input::{Input, Loaded};
use crate::output::print;

const EXAMPLES: &str = "\
The time runs from SPIR-V bytes, or from parsed CLIF, to finished code. Nothing is cached.

Examples:
  xelift bench scene.toml --target xe-hpg --runs 100
  xelift bench main.rgen.spv main.rmiss.spv main.rchit.spv";

/// Times the compiler, in memory and on one thread
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Bench {
    #[command(flatten)]
    input: Input,

    /// How many times to compile
    #[arg(long, value_name = "N", default_value_t = 21)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    runs: u32,
}

/// One compilation.
struct Sample {
    cpu: Duration,
    wall: Duration,
    translate: Duration,
    passes: PassTimes,
    counts: Counts,
}

impl Bench {
    pub fn run(self) -> Result<ExitCode> {
        let sources = self.input.read()?;
        let parsed = (!sources.has_spirv()).then(|| sources.load()).transpose()?;
        let mut compiler = None;
        // The passes are timed in runs of their own, since reading the clock slows them.
        let mut sample = |times_passes: bool| {
            let (cpu, wall) = (ThreadTime::now(), Instant::now());
            let compiler = &*compiler.get_or_insert_with(|| self.input.options.compiler());
            let compile = |loaded: &Loaded, mut translate| {
                let (code, passes) = match loaded {
                    Loaded::Scene(_) | Loaded::Loose { .. } if !times_passes => {
                        (loaded.with_pipeline(|it| compiler.compile(it))?, PassTimes::default())
                    }
                    _ => loaded.compile(compiler)?,
                };
                if let Loaded::Apart(..) = loaded {
                    translate = wall.elapsed().saturating_sub(passes.iter().map(|it| it.1).sum());
                }
                Result::Ok((translate, passes, code.counts()))
            };
            let (translate, passes, counts) = match &parsed {
                Some(parsed) => compile(parsed, Duration::ZERO)?,
                None => compile(&sources.load()?, wall.elapsed())?,
            };
            Ok(Sample { cpu: cpu.elapsed(), wall: wall.elapsed(), translate, passes, counts })
        };
        let samples: Vec<_> = (0..self.runs).map(|_| sample(false)).collect::<Result<_>>()?;
        let by_pass: Vec<_> = (0..self.runs).map(|_| sample(true)).collect::<Result<_>>()?;

        let median = |time: &dyn Fn(&Sample) -> Duration| spread(&by_pass, time)["median"].take();
        let mut passes = Map::from_iter([("translate".to_owned(), median(&|it| it.translate))]);
        for pass in Pass::ALL {
            let time = |sample: &Sample| {
                sample.passes.iter().filter(|&(other, _)| other == pass).map(|it| it.1).sum()
            };
            passes.insert(pass.name().to_owned(), median(&time));
        }
        let report = json!({
            "target": self.input.options.target().name(),
            "link": self.input.options.link.name(),
            "runs": self.runs,
            "instructions": samples[0].counts.instructions,
            "cpu_ms": spread(&samples, &|sample| sample.cpu),
            "wall_ms": spread(&samples, &|sample| sample.wall),
            "passes_ms": passes,
        });
        print(format_args!("{report:#}\n"))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn spread(samples: &[Sample], time: &dyn Fn(&Sample) -> Duration) -> Value {
    let milliseconds = |time: Duration| time.as_nanos() as f64 / 1e6;
    let mut times: Vec<_> = samples.iter().map(time).collect();
    times.sort_unstable();
    let last = times.len() - 1;
    json!({
        "median": milliseconds((times[last / 2] + times[last.div_ceil(2)]) / 2),
        "first": milliseconds(time(&samples[0])),
        "min": milliseconds(times[0]),
        "max": milliseconds(times[last]),
    })
}
