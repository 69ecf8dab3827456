//! An explicit Vulkan layer that runs compute and ray-tracing pipelines with xelift, and leaves
//! graphics, copies and windows to Lavapipe. `docs/vulkan.md` is its manual.
//!
//! [`hooks`] holds the entry points. They turn Vulkan's structures into owned [`objects`] and
//! [`commands`], and cut each command buffer wherever xelift has work. A submission alternates between
//! the driver's segments and that work, which the [`engine`] does. Lavapipe's memory stays the only
//! lasting copy: a launch [mirrors](mirror) it to xelift's device, and brings back what has changed.
//! On request it is also [captured](capture) as a scene.
//!
//! Only [`hooks`] and [`host`] use `unsafe`.

#![deny(unsafe_code)]
#![warn(clippy::undocumented_unsafe_blocks)]

mod bindings;
mod cache;
mod capture;
mod commands;
mod descriptors;
mod engine;
mod error;
mod formats;
mod geometry;
#[allow(unsafe_code)]
mod hooks;
#[allow(unsafe_code)]
mod host;
mod images;
mod mirror;
mod objects;
mod pipeline;
mod report;
mod settings;
mod structures;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks even after a panic, which has been reported, so that the program can still clean up.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
