//! The failures of loading, compiling and launching a scene.

use std::fmt;
use std::path::PathBuf;

use crate::device::Fault;
use crate::scene::SceneError;
use crate::{Error, runtime};

/// Why a scene did not run to its end.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RunError {
    /// A mistake in the scene, a file that cannot be read, or a shader that wants more than the
    /// scene gives.
    Scene(SceneError),
    /// The compiler refused a shader or the launch.
    Compiler {
        /// The file of the shader at fault, if one is.
        path: Option<PathBuf>,
        /// The cause.
        error: Error,
    },
    /// The device refused a request, or the code broke a rule of the hardware.
    Simulator(Fault),
}

impl From<SceneError> for RunError {
    fn from(error: SceneError) -> Self {
        Self::Scene(error)
    }
}

impl From<Fault> for RunError {
    fn from(fault: Fault) -> Self {
        Self::Simulator(fault)
    }
}

impl From<runtime::Error> for RunError {
    fn from(error: runtime::Error) -> Self {
        match error {
            runtime::Error::Refused(error) => Self::Compiler { path: None, error },
            runtime::Error::Device(fault) | runtime::Error::PastTable { fault, .. } => {
                Self::Simulator(fault)
            }
        }
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scene(error) => error.fmt(f),
            Self::Compiler { path: Some(path), error } => write!(f, "{}: {error}", path.display()),
            Self::Compiler { path: None, error } => error.fmt(f),
            Self::Simulator(fault) => fault.fmt(f),
        }
    }
}

impl std::error::Error for RunError {}
