//! The device's faults, and the one that only a simulator has.

use std::fmt;

pub(crate) use xelift_device::{Fault, FaultKind};

pub(crate) type Result<T> = std::result::Result<T, Fault>;

/// The code may be right, but the simulator cannot tell.
pub(crate) fn not_modelled(what: impl fmt::Display) -> Fault {
    Fault::new(FaultKind::Unsupported, format!("the simulator does not model {what}"))
}
