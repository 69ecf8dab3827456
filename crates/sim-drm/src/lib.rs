//! A stand-in for Linux and the GPU behind it, on which `xelift-drm` runs unchanged.
//!
//! A [`StandIn`] answers the calls of the `xe` or `i915` driver, and refuses what the kernel would.
//! It gives each batch to a [`Streamer`], which reads commands, states and code from the memory of
//! a [`Machine`] and runs each walker on the simulator. The streamer knows nothing of xelift, and
//! runs the batches of Mesa's driver too.
//!
//! ```
//! use xelift_device::{Device, Target};
//! use xelift_sim_drm::{Model, StandIn};
//!
//! let stand_in = StandIn::new(Model::usual(Target::Xe2)?, Default::default());
//! let mut gpu = stand_in.open(Default::default())?;
//! let address = gpu.allocate(5, 1)?;
//! gpu.write(address, b"hello")?;
//! assert_eq!(gpu.read(address, 5)?, b"hello");
//! # Ok::<(), xelift_device::Fault>(())
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations, unnameable_types)]

mod kernel;
mod machine;
mod model;
mod stand_in;
mod streamer;
#[cfg(test)]
mod tests;

pub use machine::Machine;
pub use model::Model;
pub use stand_in::{Mishap, StandIn, Usage};
pub use streamer::{Annotations, Streamer, canonical};

type Result<T, E = xelift_device::Fault> = std::result::Result<T, E>;
