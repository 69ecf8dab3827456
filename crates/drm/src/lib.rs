//! A [`Device`](xelift_device::Device) for Intel Arc GPUs, behind Linux's `xe` or `i915` driver.
//!
//! **No GPU has run this code.** `docs/gpu.md` says what has been checked instead, and
//! `docs/hardware/submission.md` has the calls, the batch and the states.
//!
//! ```no_run
//! use xelift_device::Device;
//! use xelift_drm::{Gpu, Options};
//!
//! let mut gpu = Gpu::nth(0, Options::default())?;
//! println!("{}", gpu.info());
//! let buffer = gpu.allocate(4096, 256)?;
//! gpu.write(buffer, b"hello")?;
//! # Ok::<(), xelift_device::Fault>(())
//! ```
//!
//! A [`Gpu`] reaches the kernel only through the trait [`Node`], so the same code runs against the
//! stand-in of `xelift-sim-drm`.

#![deny(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations, unnameable_types)]

mod batch;
mod discover;
mod driver;
mod error;
mod gpu;
mod images;
mod info;
mod memory;
mod node;
mod platform;
mod slices;
// These two are for the stand-in kernel, and promise nothing to other users.
#[doc(hidden)]
pub mod state;
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod sys;
#[doc(hidden)]
pub mod uapi;

pub use discover::{Card, cards};
pub use gpu::{Gpu, Options};
pub use info::{Info, KernelDriver, VideoMemory};
pub use node::{Errno, Mapping, Node};
