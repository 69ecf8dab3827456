//! `xelift selftest`: climbs from one store to whole scenes, and compares each with the simulator.

mod patches;
mod probes;
mod report;
mod steps;

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use xelift::device::{Device, FaultKind};
use xelift::runtime::{DeviceChoice, OpenDevice};
use xelift::scene::{Run, RunError, Runtime, Scene};
use xelift::sim::Options;
use xelift::{Compiler, Target, drm};

use self::patches::Patch;
use self::probes::{Evidence, PROBES, Probe};
use self::report::Report;
use self::steps::{Embedded, STEPS, Step};
use crate::diagnostic::Result;
use crate::output::print;

/// Tests a GPU against the simulator, in steps, and writes a report to attach to a bug
#[derive(clap::Args)]
pub struct Selftest {
    /// What to test: gpu, gpu:N, sim-drm, sim-drm:MODEL or sim
    #[arg(long, default_value = "gpu")]
    device: DeviceChoice,

    /// The generation that sim or sim-drm plays [default: xe2]
    #[arg(long)]
    target: Option<Target>,

    /// Where to write the report
    #[arg(long, value_name = "FILE", default_value = "xelift-selftest.txt")]
    report: PathBuf,
}

impl Selftest {
    pub fn run(self) -> Result<ExitCode> {
        // A simulated device gets other garbage and orders than the run that it is compared with.
        let opened = self.device.open(self.target, Options { seed: 1, ..Options::default() });
        let exists = matches!(self.device, DeviceChoice::Gpu(index) if index < drm::cards().len());
        let opened = if exists { opened } else { Ok(opened?) };

        let mut report = Report::create(&self.report)?;
        let kernel = std::fs::read_to_string("/proc/sys/kernel/osrelease");
        let kernel =
            kernel.map_or(std::env::consts::OS.to_owned(), |it| format!("Linux {}", it.trim()));
        report.line(format_args!("xelift {} on {kernel}", env!("CARGO_PKG_VERSION")))?;
        let passed = match opened {
            Ok(OpenDevice { mut device, description }) => {
                report.line(format_args!("{}: {description}\n", self.device))?;
                climb(&mut *device, STEPS, PROBES, &mut report)?
            }
            Err(error) => {
                report.line(format_args!("{}: {}", self.device, error.message()))?;
                false
            }
        };
        print(format_args!("The report is in `{}`.\n", self.report.display()))?;
        Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// What one scene gave.
struct Outcome {
    scene: Scene,
    found: Run,
    simulated: Run,
}

/// Runs the steps and then the probes, up to the first hang, and says whether all was right.
fn climb(
    device: &mut dyn Device,
    steps: &[Step],
    probes: &[Probe],
    report: &mut Report,
) -> Result<bool> {
    type Judge<'a> = Box<dyn Fn(&Outcome) -> (bool, String) + 'a>;
    let steps = steps.iter().map(|step| {
        (
            format!("{:<22}{:<18}", step.name, step.doubts),
            &step.scene,
            None,
            Box::new(judge_step) as Judge,
        )
    });
    let target = device.target();
    let probes = probes.iter().filter(|probe| probe.applies_to(target)).map(|probe| {
        let judge: Judge = Box::new(|outcome| judge_probe(probe, outcome));
        (format!("{:<40}", probe.scene.path), &probe.scene, probe.patch, judge)
    });
    let (mut passed, mut failed) = (0, 0);
    for (title, scene, patch, judge) in steps.chain(probes) {
        report.start(&title)?;
        let (is_right, verdict) = match launch(device, scene, patch) {
            Ok(outcome) => judge(&outcome),
            Err(RunError::Simulator(fault))
                if matches!(fault.kind(), FaultKind::Hang | FaultKind::DeviceLost) =>
            {
                report
                    .line(format_args!("HANG\n    {fault}\n    The scene is `{}`.", scene.path))?;
                report
                    .line(format_args!("\nStopped at a hang: {passed} passed, {failed} failed."))?;
                return Ok(false);
            }
            Err(error) => (false, format!("ERROR\n    {error}")),
        };
        report.line(verdict)?;
        *(if is_right { &mut passed } else { &mut failed }) += 1;
    }
    report.line(format_args!("\n{passed} passed, {failed} failed."))?;
    Ok(failed == 0)
}

fn launch(
    device: &mut dyn Device,
    embedded: &Embedded,
    patch: Option<Patch>,
) -> std::result::Result<Outcome, RunError> {
    let scene = Scene::parse(embedded.text, embedded.path)?;
    let read = |path: &Path| {
        let file = embedded.shaders.iter().find(|(name, _)| path.ends_with(name));
        file.map(|(_, bytes)| bytes.to_vec()).ok_or(io::ErrorKind::NotFound.into())
    };
    let runtime = Runtime::with_files(&scene, read)?;
    let compiled = Compiler::new(device.target()).compile(runtime.pipeline());
    let mut compiled = compiled.map_err(|error| runtime.explain(error))?;
    if let Some(patch) = patch {
        patches::apply(patch, &mut compiled).map_err(RunError::Simulator)?;
    }
    let simulated = runtime.run(&compiled, Options::default(), |_| {})?;
    let found = runtime.run_on(&compiled, device, |_| {})?;
    Ok(Outcome { scene, found, simulated })
}

fn judge_step(Outcome { scene, found, simulated }: &Outcome) -> (bool, String) {
    let mut misses = String::new();
    for ((output, found), expected) in
        scene.outputs.iter().zip(&found.outputs).zip(&simulated.outputs)
    {
        let comparison = output.compare_with(found, expected);
        if !comparison.passes() {
            let details = comparison.to_string().replace('\n', "\n    ");
            misses += &format!("\n    `{}`: {details}", output.name);
        }
    }
    match (misses.is_empty(), found.counts.gpu_nanoseconds.map(Duration::from_nanos)) {
        (true, Some(time)) => (true, format!("ok, {time:.1?}")),
        (true, None) => (true, "ok".to_owned()),
        (false, _) => (false, format!("WRONG{misses}")),
    }
}

/// The answers to a probe's questions: the device's, and the simulator's.
fn answers(probe: &Probe, outcome: &Outcome) -> Vec<[bool; 2]> {
    let runs = [&outcome.found, &outcome.simulated];
    let answer = |index: usize| match probe.evidence {
        Evidence::Dwords => runs.map(|run| run.outputs[0][4 * index..][..4] != [0; 4]),
        Evidence::Agreement => [judge_step(outcome).0, true],
    };
    (0..probe.questions.len()).map(answer).collect()
}

fn judge_probe(probe: &Probe, outcome: &Outcome) -> (bool, String) {
    let word = |is_yes| if is_yes { "yes" } else { "no" };
    let (mut is_right, mut lines) = (true, String::new());
    for (question, [answer, simulated]) in probe.questions.iter().zip(answers(probe, outcome)) {
        let remark = match question.needed {
            Some(needed) => format!("xelift needs {}", word(needed)),
            None => format!("the simulator: {}", word(simulated)),
        };
        is_right &= question.needed.is_none_or(|needed| needed == answer);
        lines +=
            &format!("\n    {:<12} {} {} ({remark})", question.doubt, question.text, word(answer));
    }
    (is_right, format!("{}{lines}", if is_right { "ok" } else { "WRONG" }))
}

#[cfg(test)]
mod tests {
    use xelift::sim::Simulator;
    use xelift::sim_drm::{Mishap, Model, StandIn};

    use super::*;

    #[test]
    fn it_stops_at_the_first_hang() {
        let stand_in = StandIn::new(Model::usual(Target::Xe2).unwrap(), Options::default());
        let mut gpu = stand_in.open(Default::default()).unwrap();
        stand_in.befall(Mishap::Hang);
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut report = Report::create(file.path()).ok().unwrap();
        assert_eq!(climb(&mut gpu, STEPS, PROBES, &mut report).ok(), Some(false));
        let text = std::fs::read_to_string(file.path()).unwrap();
        assert!(text.contains("HANG") && text.contains("devcoredump"), "{text}");
        assert!(text.contains("selftest/store.toml") && !text.contains("slices"), "{text}");
    }

    #[test]
    fn a_gpu_that_stores_nothing_fails_each_step_of_its_own() {
        let gpu = &mut Simulator::new(Target::Xe2, Options::default());
        for step in STEPS.iter().filter(|step| step.scene.path.starts_with("selftest")) {
            let mut outcome = launch(gpu, &step.scene, None).unwrap();
            assert!(judge_step(&outcome).0, "{}", step.name);
            outcome.found.outputs.last_mut().unwrap().fill(0);
            assert!(judge_step(&outcome).1.starts_with("WRONG"), "{}", step.name);
        }
    }

    #[test]
    fn a_probe_fails_only_on_an_answer_that_xelift_cannot_live_with() {
        let gpu = &mut Simulator::new(Target::Xe2, Options::default());
        let probe = probes_of("traversal.toml").next().unwrap();
        let mut outcome = launch(gpu, &probe.scene, None).unwrap();
        outcome.found.outputs[0][..24].fill(1);
        assert!(judge_probe(probe, &outcome).0);
        outcome.found.outputs[0].fill(1);
        assert!(!judge_probe(probe, &outcome).0);
    }

    fn probes_of(scene: &str) -> impl Iterator<Item = &'static Probe> {
        PROBES.iter().filter(move |probe| probe.scene.path.ends_with(scene))
    }

    /// The simulator's answers, with or without the probe's patch.
    fn simulate(target: Target, scene: &str, is_patched: bool) -> Vec<bool> {
        let probe = probes_of(scene).find(|probe| probe.applies_to(target)).unwrap();
        let gpu = &mut Simulator::new(target, Options::default());
        let outcome = launch(gpu, &probe.scene, probe.patch.filter(|_| is_patched)).unwrap();
        answers(probe, &outcome).iter().map(|answer| answer[0]).collect()
    }

    #[test]
    fn the_probes_find_what_the_simulator_does() {
        for target in Target::ALL {
            assert_eq!(simulate(target, "leaves.toml", true), [true, true, false]);
            for scene in ["response.toml", "type.toml"] {
                assert!(simulate(target, scene, true)[0], "{scene}");
                assert!(!simulate(target, scene, false)[0], "{scene}");
            }
        }
    }

    #[test]
    fn a_gpu_that_draws_another_picture_after_a_patch_answers_no() {
        let gpu = &mut Simulator::new(Target::XeHpg, Options::default());
        for probe in PROBES.iter().filter(|probe| matches!(probe.evidence, Evidence::Agreement)) {
            let mut outcome = launch(gpu, &probe.scene, probe.patch).unwrap();
            outcome.simulated = launch(gpu, &probe.scene, None).unwrap().simulated;
            assert!(answers(probe, &outcome)[0][0], "{}", probe.scene.path);
            outcome.found.outputs[0].fill(0);
            assert!(!answers(probe, &outcome)[0][0], "{}", probe.scene.path);
        }
    }

    #[test]
    fn a_patch_that_changes_nothing_is_an_error() {
        let gpu = &mut Simulator::new(Target::Xe2, Options::default());
        let error = launch(gpu, &STEPS[0].scene, Some(patches::expose_response)).err().unwrap();
        assert!(error.to_string().contains("no instruction to patch"), "{error}");
    }
}
