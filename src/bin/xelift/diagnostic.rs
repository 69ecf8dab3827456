//! Errors, shown as rustc shows its own.

use std::io::{self, IsTerminal, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use xelift::scene::{RunError, SceneError};
use xelift::sim::{Fault, FaultKind};

use crate::input::Format;

pub type Result<T> = std::result::Result<T, Diagnostic>;

/// A longer line is only named, since drawing it takes many times its size.
const MAX_QUOTED_BYTES: usize = 1 << 16;

/// A fault in the input, or in reading or writing a file.
pub struct Diagnostic(Box<Details>);

#[derive(Default)]
struct Details {
    message: String,
    path: Option<PathBuf>,
    /// From 1.
    line: Option<usize>,
    /// The bytes of the file to underline, instead of the whole line.
    span: Option<Range<usize>>,
    note: Option<String>,
    help: Option<String>,
}

impl Diagnostic {
    pub fn new(message: impl ToString) -> Self {
        Self(Box::new(Details { message: message.to_string(), ..Details::default() }))
    }

    /// For a failure to do `what` with a file.
    pub fn io(what: &str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::new(format!("cannot {what} `{}`: {error}", path.display()))
    }

    /// For an error that the compiler found, in a file if that is known.
    pub fn compiler(error: &xelift::Error, path: Option<&Path>) -> Self {
        let location = error.location().map(|location| location.bits() as usize);
        let binary = match path.map(Format::of) {
            Some(Format::SpirV) => Some(""),
            // Only naga sees the text.
            Some(Format::Wgsl) if error.kind() != xelift::ErrorKind::Syntax => {
                Some(" of naga's SPIR-V")
            }
            _ => None,
        };
        let word = location.zip(binary).map(|(word, binary)| format!("at word {word}{binary}"));
        let function = error.function().map(|name| format!("in {name}"));
        Self(Box::new(Details {
            message: error.message().to_owned(),
            path: path.map(Path::to_owned),
            line: location.filter(|_| binary.is_none()),
            span: None,
            note: function.into_iter().chain(word).reduce(|a, b| format!("{a}, {b}")),
            help: error.help().map(str::to_owned),
        }))
    }

    pub fn at(mut self, path: &Path, line: Option<usize>) -> Self {
        (self.0.path, self.0.line) = (Some(path.to_owned()), line);
        self
    }

    pub fn with_note(mut self, note: impl Into<String>) -> Self {
        self.0.note = Some(note.into());
        self
    }

    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Prints it to standard error, with its line if the file can be read again.
    pub fn report(&self) {
        let Details { message, path, line, span, note, help } = &*self.0;
        let mut group = Group::with_title(Level::ERROR.primary_title(message));
        if let Some(path) = path {
            let name = path.display().to_string();
            group = match line.map(|number| (number, excerpt(path, number, span.as_ref()))) {
                Some((number, Some((text, span)))) => {
                    let snippet = Snippet::source(text).line_start(number).path(name);
                    group.element(snippet.annotation(AnnotationKind::Primary.span(span)))
                }
                Some((number, None)) => group.element(Origin::path(name).line(number)),
                None => group.element(Origin::path(name)),
            };
        }
        let group = group
            .elements(note.iter().map(|note| Level::NOTE.message(note)))
            .elements(help.iter().map(|help| Level::HELP.message(help)));

        let in_colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let renderer = if in_colour { Renderer::styled() } else { Renderer::plain() };
        // There is nowhere left to report a failure to report.
        _ = writeln!(io::stderr(), "{}", renderer.render(&[group]));
    }
}

/// A line of a file, and the part of it to underline.
fn excerpt(
    path: &Path,
    number: usize,
    span: Option<&Range<usize>>,
) -> Option<(String, Range<usize>)> {
    // Opening a pipe a second time could block.
    let bytes = path.is_file().then(|| std::fs::read(path).ok())??;
    let text = String::from_utf8_lossy(&bytes);
    let line = text.lines().flat_map(|line| line.split('\r')).nth(number.checked_sub(1)?)?;
    let line = line.trim_start_matches('\u{feff}').trim_end();
    if line.len() > MAX_QUOTED_BYTES {
        return None;
    }
    let start = line.as_ptr().addr() - text.as_ptr().addr();
    let within = |span: &Range<usize>| {
        let part = span.start.checked_sub(start)?..span.end.checked_sub(start)?.min(line.len());
        line.get(part.clone()).map(|_| part)
    };
    let all = line.len() - line.trim_start().len()..line.len();
    Some((line.to_owned(), span.and_then(within).unwrap_or(all)))
}

impl From<SceneError> for Diagnostic {
    fn from(error: SceneError) -> Self {
        let mut diagnostic = Self::new(error.message()).at(error.path(), error.line());
        (diagnostic.0.span, diagnostic.0.help) = (error.span(), error.help().map(str::to_owned));
        diagnostic
    }
}

impl From<Fault> for Diagnostic {
    fn from(fault: Fault) -> Self {
        let help = match fault.kind() {
            FaultKind::InstructionLimit => {
                Some("if the shader does end, raise `--instruction-limit`")
            }
            FaultKind::Memory => Some("check the shader's addresses, indices and handles"),
            FaultKind::StackIdNotOwned => Some(
                "a stack has overflowed if traces nest deeper than `max_recursion_depth` or \
                 callables deeper than 8, or if a shader goes past the end of a payload",
            ),
            _ => None,
        };
        let mut diagnostic = Self::new(fault.message());
        let site = fault.to_string().split_once('\n').map(|(_, site)| site.trim().to_owned());
        (diagnostic.0.note, diagnostic.0.help) = (site, help.map(str::to_owned));
        diagnostic
    }
}

impl From<RunError> for Diagnostic {
    fn from(error: RunError) -> Self {
        match error {
            RunError::Scene(error) => error.into(),
            RunError::Compiler { path, error } => Self::compiler(&error, path.as_deref()),
            RunError::Simulator(fault) => fault.into(),
            other => Self::new(other),
        }
    }
}
