//! Failures, each with a code for the program and a cause for its user.

use std::fmt::Display;
use std::io::Write;

use ash::vk;
use xelift::debug::Diagnostic;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub struct Error {
    pub code: vk::Result,
    /// What the driver returns is passed on without one.
    pub cause: Option<String>,
}

impl Error {
    pub fn new(cause: impl Display) -> Self {
        Self { code: vk::Result::ERROR_UNKNOWN, cause: Some(cause.to_string()) }
    }

    pub fn unsupported(what: impl Display) -> Self {
        Self::new(format_args!("the layer does not support {what}"))
    }

    pub fn with_code(self, code: vk::Result) -> Self {
        Self { code, ..self }
    }

    /// Prints the cause, and returns the code.
    pub fn report(self, command: &str) -> vk::Result {
        if let Some(cause) = self.cause {
            say(format_args!("error: {command}: {cause}"));
        }
        self.code
    }
}

/// Prints a line in one piece. Unlike `eprintln`, it does not panic if the stream is closed.
pub fn say(line: impl Display) {
    _ = std::io::stderr().write_all(format!("xelift: {line}\n").as_bytes());
}

impl From<vk::Result> for Error {
    fn from(code: vk::Result) -> Self {
        Self { code, cause: None }
    }
}

macro_rules! causes {
    ($($cause:ty),*) => {$(
        impl From<$cause> for Error {
            fn from(cause: $cause) -> Self {
                Self::new(cause)
            }
        }
    )*};
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        // The report puts its own heading, with the command, before the cause.
        Self::new(diagnostic.to_string().trim_start_matches("error: "))
    }
}

impl From<xelift::Error> for Error {
    fn from(error: xelift::Error) -> Self {
        match error.source_line() {
            Some(_) => Diagnostic::from(&error).into(),
            None => Self::new(error),
        }
    }
}

causes!(xelift::runtime::Error, xelift::device::Fault, std::io::Error);
