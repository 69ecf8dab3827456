//! `--device`, which says what runs a launch, and `xelift devices`.

use std::fmt;
use std::process::ExitCode;
use std::str::FromStr;

use xelift::Target;
use xelift::device::Device;
use xelift::drm::{self, Gpu};
use xelift::sim::{Options, Simulator};
use xelift::sim_drm::{Model, StandIn};

use crate::diagnostic::{Diagnostic, Result};
use crate::output::print;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceChoice {
    Simulator,
    /// The kernel-driver runtime on its stand-in. Without a model, the target picks one.
    StandIn(Option<&'static Model>),
    /// An index of `xelift devices`.
    Gpu(usize),
}

pub struct OpenDevice {
    pub device: Box<dyn Device>,
    pub description: String,
}

impl FromStr for DeviceChoice {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        match text.split_once(':').map_or((text, None), |(kind, which)| (kind, Some(which))) {
            ("sim", None) => Ok(Self::Simulator),
            ("sim-drm", None) => Ok(Self::StandIn(None)),
            ("sim-drm", Some(name)) => {
                let model = Model::ALL.iter().find(|model| model.name.eq_ignore_ascii_case(name));
                let names = Vec::from_iter(Model::ALL.iter().map(|model| model.name)).join(", ");
                Ok(Self::StandIn(Some(model.ok_or(format!("the stand-in's models are {names}"))?)))
            }
            ("gpu", index) => (index.unwrap_or("0").parse().map(Self::Gpu))
                .map_err(|_| "`gpu:` takes a number that `xelift devices` lists".to_owned()),
            _ => Err("the devices are sim, sim-drm, sim-drm:MODEL, gpu and gpu:N".to_owned()),
        }
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Simulator => f.write_str("sim"),
            Self::StandIn(None) => f.write_str("sim-drm"),
            Self::StandIn(Some(model)) => write!(f, "sim-drm:{}", model.name),
            Self::Gpu(index) => write!(f, "gpu:{index}"),
        }
    }
}

impl DeviceChoice {
    /// Opens the device. `target` is what `--target` asks for, and `options` are for a simulator.
    pub fn open(self, target: Option<Target>, options: Options) -> Result<OpenDevice> {
        let simulated = target.unwrap_or_default();
        let gpu = match self {
            Self::Simulator => {
                let device = Box::new(Simulator::new(simulated, options));
                return Ok(OpenDevice { device, description: simulated.to_string() });
            }
            Self::StandIn(model) => {
                let model = model.map_or_else(|| Model::usual(simulated), Ok)?;
                StandIn::new(model, options).open(Default::default())?
            }
            Self::Gpu(index) => Gpu::nth(index, Default::default())?,
        };
        if let Some(target) = target.filter(|&target| target != gpu.target()) {
            let message = format!("`--target` is {target}, but {self} is {}", gpu.target());
            return Err(Diagnostic::new(message).with_help("leave `--target` out"));
        }
        Ok(OpenDevice { description: gpu.info().to_string(), device: Box::new(gpu) })
    }
}

/// Lists the Intel GPUs, each with its topology or the reason why it cannot be used
#[derive(clap::Args)]
pub struct Devices {}

impl Devices {
    pub fn run(self) -> Result<ExitCode> {
        let cards = drm::cards();
        if cards.is_empty() {
            print("Linux shows no Intel GPU. `--device sim` and `--device sim-drm` need none.\n")?;
        }
        for (index, card) in cards.iter().enumerate() {
            let gpu = Gpu::open(&card.path, Default::default());
            let state = gpu.map_or_else(|fault| fault.to_string(), |gpu| gpu.info().to_string());
            print(format_args!(
                "{}  {}  {state}\n",
                DeviceChoice::Gpu(index),
                card.path.display()
            ))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
