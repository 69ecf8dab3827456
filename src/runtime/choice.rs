//! The devices that `--device` names.

use std::fmt;
use std::str::FromStr;

use crate::Target;
use crate::device::{Device, Fault};
use crate::drm::Gpu;
use crate::sim::{Options, Simulator};
use crate::sim_drm::{Model, StandIn};

/// A device, parsed from `sim`, `sim-drm`, `sim-drm:MODEL`, `gpu` or `gpu:N`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceChoice {
    /// The simulator.
    #[default]
    Simulator,
    /// The kernel-driver runtime on its stand-in. Without a model, the target picks one.
    StandIn(Option<&'static Model>),
    /// An index of `xelift devices`.
    Gpu(usize),
}

/// What [`DeviceChoice::open`] gives.
#[expect(missing_debug_implementations, reason = "a `Device` need not be `Debug`")]
pub struct OpenDevice {
    /// The device.
    pub device: Box<dyn Device + Send>,
    /// Its generation, and for a GPU its model and topology.
    pub description: String,
}

impl FromStr for DeviceChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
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
    pub fn open(self, target: Option<Target>, options: Options) -> Result<OpenDevice, Fault> {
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
            let found = gpu.target();
            let message =
                format!("`--target` is {target}, but {self} is {found}; leave `--target` out");
            return Err(Fault::usage(message));
        }
        Ok(OpenDevice { description: gpu.info().to_string(), device: Box::new(gpu) })
    }
}
