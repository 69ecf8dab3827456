//! `xelift devices`.

use std::process::ExitCode;

use xelift::drm::{self, Gpu};
use xelift::runtime::DeviceChoice;

use crate::diagnostic::Result;
use crate::output::print;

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
