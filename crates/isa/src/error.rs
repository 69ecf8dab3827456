//! Why a target's name or some machine code was refused.

use std::fmt;

/// What sort of fault an error reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input is not well-formed CLIF text or SPIR-V.
    Syntax,
    /// The program breaks a rule of the IR or of the pipeline.
    Invalid,
    /// The program is valid, but uses a type or feature that the target or xelift lacks.
    Unsupported,
    /// A path breaks the rules for stack IDs or fences.
    Protocol,
    /// The program is past a documented limit.
    Limit,
    /// xelift caught a fault of its own.
    Internal,
}

/// A name that is no target's, or bytes that are no instruction.
///
/// `?` turns it into the compiler's error, which can also name a place in a shader.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), help: None }
    }

    pub(crate) fn with_help(self, help: String) -> Self {
        Self { help: Some(help), ..self }
    }

    /// The sort of fault.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The cause.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What to do about it.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
