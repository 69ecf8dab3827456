//! What the user chooses through the environment.

use std::fmt::Display;
use std::str::FromStr;

use xelift::Target;
use xelift::runtime::{DeviceChoice, OpenDevice};
use xelift::sim::Options;

use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub struct Settings {
    pub target: Target,
    pub device: DeviceChoice,
    /// Whether to print a line for each launch.
    pub logs: bool,
    /// Whether the compiler runs its checkers.
    pub verifies: bool,
    /// Whether the simulator lets races in shared memory pass.
    pub allows_races: bool,
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        let device: DeviceChoice = variable("XELIFT_DEVICE")?.unwrap_or_default();
        let target = device.open(variable("XELIFT_TARGET")?, Options::default())?.device.target();
        let is_on = |name| variable::<u8>(name).map(|it| it.is_some_and(|it| it != 0));
        Ok(Self {
            target,
            device,
            logs: is_on("XELIFT_LOG")?,
            verifies: is_on("XELIFT_VERIFY")?,
            allows_races: is_on("XELIFT_ALLOW_RACES")?,
        })
    }

    pub fn open(self) -> Result<OpenDevice> {
        let options = Options { finds_races: !self.allows_races, ..Options::default() };
        Ok(self.device.open(Some(self.target), options)?)
    }
}

fn variable<T: FromStr<Err: Display>>(name: &str) -> Result<Option<T>> {
    let value = std::env::var_os(name).filter(|it| !it.is_empty());
    let parsed = value.map(|it| it.to_string_lossy().parse()).transpose();
    parsed.map_err(|error| Error::new(format_args!("{name}: {error}")))
}
