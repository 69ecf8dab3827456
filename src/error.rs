//! The one error type of the compiler.

use std::fmt;

use cranelift_codegen::ir::{Function, Inst, SourceLoc};
pub use xelift_isa::ErrorKind;

/// The result of a compiler call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a shader was refused, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
    function: Option<String>,
    shader: Option<usize>,
    location: SourceLoc,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            help: None,
            function: None,
            shader: None,
            location: SourceLoc::default(),
        }))
    }

    pub(crate) fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    pub(crate) fn at_location(mut self, location: SourceLoc) -> Self {
        self.0.location = location;
        self
    }

    pub(crate) fn in_function(mut self, function: &Function) -> Self {
        self.0.function = Some(function.name.to_string());
        self
    }

    pub(crate) fn in_shader(mut self, index: usize) -> Self {
        self.0.shader.get_or_insert(index);
        self
    }

    pub(crate) fn at(self, function: &Function, inst: Inst) -> Self {
        self.in_function(function).at_location(function.srcloc(inst))
    }

    /// The sort of fault.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause, without its place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What to do about it.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// The name of the function at fault.
    pub fn function(&self) -> Option<&str> {
        self.0.function.as_deref()
    }

    /// The [index](crate::ShaderId::index) in its pipeline of the shader at fault.
    pub fn shader(&self) -> Option<usize> {
        self.0.shader
    }

    /// The source location of the instruction at fault: its line in CLIF text, its word offset in
    /// SPIR-V, or whatever the front end that built the function set.
    pub fn location(&self) -> Option<SourceLoc> {
        Some(self.0.location).filter(|location| !location.is_default())
    }
}

impl From<xelift_isa::Error> for Error {
    fn from(cause: xelift_isa::Error) -> Self {
        let mut error = Self::new(cause.kind(), cause.message());
        error.0.help = cause.help().map(str::to_owned);
        error
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(function) = self.function() {
            write!(f, "in {function}: ")?;
        }
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}
