//! What the user chooses through the environment.

use std::fmt::Display;
use std::path::{self, PathBuf};
use std::str::FromStr;

use xelift::Target;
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
    /// Where to write scenes, and of which launches.
    capture: Option<(PathBuf, Selection)>,
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        let device: DeviceChoice = variable("XELIFT_DEVICE")?.unwrap_or_default();
        let target = device.open(variable("XELIFT_TARGET")?, Options::default())?.device.target();
        let is_on = |name| variable::<u8>(name).map(|it| it.is_some_and(|it| it != 0));
        let folder = std::env::var_os("XELIFT_CAPTURE").filter(|it| !it.is_empty());
        let capture = match (folder, variable("XELIFT_LAUNCHES")?) {
            // The program may change its working folder.
            (Some(folder), chosen) => {
                Some((path::absolute(folder)?, chosen.unwrap_or_else(Selection::all)))
            }
            (None, Some(_)) => return Err(Error::new("XELIFT_LAUNCHES needs XELIFT_CAPTURE")),
            (None, None) => None,
        };
        Ok(Self {
            capture,
            target,
            device,
            logs: is_on("XELIFT_LOG")?,
            verifies: is_on("XELIFT_VERIFY")?,
            allows_races: is_on("XELIFT_ALLOW_RACES")?,
        })
    }

    pub fn capturer(&self) -> Option<Capturer> {
        let (folder, launches) = self.capture.clone()?;
        Some(Capturer::new(folder, launches, self.allows_races))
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
