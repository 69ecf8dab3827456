//! What the user chooses through the environment.

use std::fmt::Display;
use std::path::{self, PathBuf};
use std::str::FromStr;

use xelift::Target;
use xelift::debug::Trace;
use xelift::runtime::{DeviceChoice, OpenDevice};
use xelift::sim::Options;

use crate::capture::{Capturer, Selection};
use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Settings {
    pub target: Target,
    pub device: DeviceChoice,
    /// Whether to print a line for each launch.
    pub logs: bool,
    /// Whether the compiler runs its checkers.
    pub verifies: bool,
    /// Whether the simulator lets races in shared memory pass.
    pub allows_races: bool,
    /// The invocation to trace.
    pub trace: Option<[u32; 3]>,
    /// Where to write profiles.
    pub profile: Option<PathBuf>,
    /// Where to write scenes.
    capture: Option<PathBuf>,
    /// The launches to trace, profile and capture.
    pub launches: Selection,
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        let device: DeviceChoice = variable("XELIFT_DEVICE")?.unwrap_or_default();
        let target = device.open(variable("XELIFT_TARGET")?, Options::default())?.device.target();
        let is_on = |name| variable::<u8>(name).map(|it| it.is_some_and(|it| it != 0));
        // The program may change its working folder.
        let folder = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(path::absolute);
        let capture = folder("XELIFT_CAPTURE").transpose()?;
        let profile = folder("XELIFT_PROFILE").transpose()?;
        let trace = variable::<String>("XELIFT_TRACE")?.map(|id| Trace::parse_id(&id)).transpose();
        let trace = trace.map_err(|error| Error::new(format_args!("XELIFT_TRACE: {error}")))?;
        let launches = variable("XELIFT_LAUNCHES")?;
        if launches.is_some() && capture.is_none() && profile.is_none() && trace.is_none() {
            return Err(Error::new(
                "XELIFT_LAUNCHES needs XELIFT_CAPTURE, XELIFT_TRACE or XELIFT_PROFILE",
            ));
        }
        if trace.is_some() && profile.is_some() {
            return Err(Error::new(
                "XELIFT_TRACE changes the code that XELIFT_PROFILE would measure",
            ));
        }
        Ok(Self {
            trace,
            profile,
            capture,
            launches: launches.unwrap_or_else(Selection::all),
            target,
            device,
            logs: is_on("XELIFT_LOG")?,
            verifies: is_on("XELIFT_VERIFY")?,
            allows_races: is_on("XELIFT_ALLOW_RACES")?,
        })
    }

    pub fn capturer(&self) -> Option<Capturer> {
        Some(Capturer::new(self.capture.clone()?, self.launches.clone(), self.allows_races))
    }

    pub fn open(&self) -> Result<OpenDevice> {
        let options = Options { finds_races: !self.allows_races, ..Options::default() };
        Ok(self.device.open(Some(self.target), options)?)
    }
}

fn variable<T: FromStr<Err: Display>>(name: &str) -> Result<Option<T>> {
    let value = std::env::var_os(name).filter(|it| !it.is_empty());
    let parsed = value.map(|it| it.to_string_lossy().parse()).transpose();
    parsed.map_err(|error| Error::new(format_args!("{name}: {error}")))
}
