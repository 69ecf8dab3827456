//! The one error type of the compiler.

use std::fmt;

use cranelift_codegen::ir::{Function, Inst, SourceLoc};
pub use xelift_isa::ErrorKind;

use crate::debug::{DebugInfo, SourceLine};
use crate::{DescriptorKind, ShaderId};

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
    source_line: Option<SourceLine>,
    resource: Option<Resource>,
}

/// The part of a launch's resources that an error is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Resource {
    /// A set and a binding, and the kind that would do if the fault is one of kinds.
    Binding(u32, u32, Option<DescriptorKind>),
    RuntimeValues,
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
            source_line: None,
            resource: None,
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

    pub(crate) fn moved_to(mut self, shader: ShaderId, location: SourceLoc) -> Self {
        self.0.shader = Some(shader.index());
        self.at_location(location)
    }

    /// Finds the line that its location stands for.
    pub(crate) fn with_line_from(mut self, info: &DebugInfo) -> Self {
        self.0.source_line = info.line(self.0.location);
        self
    }

    pub(crate) fn about_binding(
        mut self,
        set: u32,
        binding: u32,
        needed: Option<DescriptorKind>,
    ) -> Self {
        self.0.resource = Some(Resource::Binding(set, binding, needed));
        self
    }

    pub(crate) fn about_runtime_values(mut self) -> Self {
        self.0.resource = Some(Resource::RuntimeValues);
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

    /// The set and binding at fault.
    pub fn binding(&self) -> Option<(u32, u32)> {
        match self.0.resource? {
            Resource::Binding(set, binding, _) => Some((set, binding)),
            Resource::RuntimeValues => None,
        }
    }

    /// If [`Self::binding`] is missing or of the wrong kind: a kind that would do.
    pub fn needed_kind(&self) -> Option<DescriptorKind> {
        match self.0.resource? {
            Resource::Binding(.., needed) => needed,
            Resource::RuntimeValues => None,
        }
    }

    /// Whether the fault is that a launch or a layout has too few runtime values.
    pub fn lacks_runtime_values(&self) -> bool {
        self.0.resource == Some(Resource::RuntimeValues)
    }

    /// The source location of the instruction at fault: its line in CLIF text, its word offset in
    /// SPIR-V, or whatever the front end that built the function set.
    pub fn location(&self) -> Option<SourceLoc> {
        Some(self.0.location).filter(|location| !location.is_default())
    }

    /// The line that the shader's [debug information](DebugInfo) has for [`Self::location`].
    pub fn source_line(&self) -> Option<&SourceLine> {
        self.0.source_line.as_ref()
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
