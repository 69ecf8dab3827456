//! Runs a launch, and shows its prints, its trace, its profile and its fault.

use std::fs;

use xelift::device::Counts;
use xelift::runtime::Launch;

use crate::engine::Runtime;
use crate::error::{Error, Result, say};
use crate::settings::Settings;

pub fn launch(
    gpu: &mut Runtime,
    mut launch: Launch,
    number: u64,
    settings: &Settings,
) -> Result<Counts> {
    let is_chosen = settings.launches.contains(number);
    let folder = settings.profile.as_ref().filter(|_| is_chosen);
    if folder.is_some() {
        launch = launch.profile();
    }
    // A program's launches have many sizes, and only some of them hold the invocation.
    if let Some(id) = settings.trace.filter(|&id| is_chosen && launch.has_invocation(id)) {
        launch = launch.trace(id);
    }
    let report = gpu.launch_with_report(&launch, |_| {})?;
    let text = report.to_string();
    if !text.is_empty() {
        say(format_args!("launch {number}:\n{}", text.trim_end()));
    }
    if let Some((folder, profile)) = folder.zip(report.profile) {
        let write = |ending: &str, contents: &[u8]| {
            let path = folder.join(format!("launch-{number:04}.{ending}"));
            let written = fs::create_dir_all(folder).and_then(|()| fs::write(&path, contents));
            written.map_err(|error| {
                Error::new(format_args!("cannot write `{}`: {error}", path.display()))
            })
        };
        write("callgrind", profile.callgrind().to_string().as_bytes())?;
        profile.heat_map().map_or(Ok(()), |png| write("heat.png", &png))?;
    }
    report.outcome.map_err(|mut failure| {
        failure.diagnostic.notes.push(format!("in launch {number}"));
        failure.diagnostic.into()
    })
}
