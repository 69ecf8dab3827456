//! What the command says when it fails.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use xelift::debug::{self, Quote, SourceFile};
use xelift::runtime::{self, Failure};
use xelift::scene::{RunError, SceneError};
use xelift::sim::{Fault, FaultKind};

use crate::input::Format;

pub type Result<T> = std::result::Result<T, Diagnostic>;

/// A fault in the input, or in reading or writing a file.
pub struct Diagnostic(Box<debug::Diagnostic>);

impl Diagnostic {
    pub fn new(message: impl ToString) -> Self {
        Self(Box::new(debug::Diagnostic::new(message.to_string())))
    }

    /// For a failure to do `what` with a file.
    pub fn io(what: &str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::new(format!("cannot {what} `{}`: {error}", path.display()))
    }

    /// For an error that the compiler found, in a file if that is known.
    pub fn compiler(error: &xelift::Error, path: Option<&Path>) -> Self {
        let mut this = Self(Box::new(error.into()));
        let Some(path) = path else { return this };
        let location = error.location().map(|location| location.bits() as usize);
        let binary = match Format::of(path) {
            Format::SpirV => "",
            // Only naga sees the text.
            Format::Wgsl if error.kind() != xelift::ErrorKind::Syntax => " of naga's SPIR-V",
            _ => return this.at(path, location),
        };
        match &mut this.0.quote {
            Some(quote) if quote.file.name.is_empty() => {
                quote.file.name = path.to_string_lossy().into()
            }
            Some(_) => this.0.notes.push(format!("of `{}`", path.display())),
            None => {
                this.0.notes.extend(location.map(|word| format!("at word {word}{binary}")));
                this = this.at(path, None);
            }
        }
        this.0.notes =
            this.0.notes.drain(..).reduce(|a, b| format!("{a}, {b}")).into_iter().collect();
        this
    }

    pub fn at(mut self, path: &Path, line: Option<usize>) -> Self {
        self.0.quote = Some(Quote::new(SourceFile::named(path.to_string_lossy()), line));
        self
    }

    pub fn with_note(mut self, note: impl Into<String>) -> Self {
        self.0.notes.push(note.into());
        self
    }

    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Prints it to standard error, with its line if the file can be read again.
    pub fn report(&self) {
        let in_colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let text = if in_colour { self.0.in_colour() } else { self.0.to_string() };
        // There is nowhere left to report a failure to report.
        _ = writeln!(io::stderr(), "{text}");
    }
}

impl From<SceneError> for Diagnostic {
    fn from(error: SceneError) -> Self {
        let mut diagnostic = Self::new(error.message());
        (diagnostic.0.quote, diagnostic.0.help) =
            (Some(error.quote()), error.help().map(str::to_owned));
        diagnostic
    }
}

impl From<Fault> for Diagnostic {
    fn from(fault: Fault) -> Self {
        Self::new(fault)
    }
}

impl From<Box<Failure>> for Diagnostic {
    fn from(failure: Box<Failure>) -> Self {
        let Failure { error, diagnostic, .. } = *failure;
        let diagnostic = Self(Box::new(diagnostic));
        match error {
            runtime::Error::Device(fault) if fault.kind() == FaultKind::InstructionLimit => {
                diagnostic.with_help("if the shader does end, raise `--instruction-limit`")
            }
            _ => diagnostic,
        }
    }
}

impl From<RunError> for Diagnostic {
    fn from(error: RunError) -> Self {
        match error {
            RunError::Scene(error) => error.into(),
            RunError::Compiler { path, error } => Self::compiler(&error, path.as_deref()),
            other => Self::new(other),
        }
    }
}
