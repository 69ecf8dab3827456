//! What is wrong with a scene, and where.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use toml::de::DeTable;

use crate::debug::{Quote, SourceFile};

/// A mistake in a scene, or a file that it needs and cannot read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SceneError {
    path: PathBuf,
    message: String,
    help: Option<Box<str>>,
    /// The line, and the bytes of the text.
    position: Option<(usize, Range<usize>)>,
}

impl SceneError {
    pub(super) fn new(path: &Path, message: impl Into<String>) -> Self {
        Self { path: path.to_owned(), message: message.into(), help: None, position: None }
    }

    pub(super) fn at(self, text: &str, span: Range<usize>) -> Self {
        let line = 1 + text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        Self { position: Some((line, span)), ..self }
    }

    pub(crate) fn with_help(self, help: impl Into<Box<str>>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// The scene's file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The cause, without its place.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What to do about it.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    /// The line at fault, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.position.as_ref().map(|(line, _)| *line)
    }

    /// The bytes at fault.
    pub fn span(&self) -> Option<Range<usize>> {
        self.position.as_ref().map(|(_, span)| span.clone())
    }

    /// Its place, for a [`Diagnostic`](crate::debug::Diagnostic).
    pub fn quote(&self) -> Quote {
        let file = SourceFile::named(self.path.to_string_lossy());
        Quote { span: self.span(), ..Quote::new(file, self.line()) }
    }
}

impl fmt::Display for SceneError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line() {
            Some(line) => write!(f, "{}:{line}: {}", self.path.display(), self.message),
            None => write!(f, "{}: {}", self.path.display(), self.message),
        }
    }
}

impl std::error::Error for SceneError {}

/// The text of a scene, for the mistakes that show only after it has been read.
pub(crate) struct Origin {
    pub path: PathBuf,
    pub text: String,
}

impl Origin {
    pub(crate) fn blame_span(&self, span: Option<Range<usize>>, message: String) -> SceneError {
        let error = SceneError::new(&self.path, message);
        match span {
            Some(span) => error.at(&self.text, span),
            None => error,
        }
    }

    /// Blames the last of these nested keys that the scene has.
    pub(crate) fn blame(&self, keys: &[&str], message: String) -> SceneError {
        let root = DeTable::parse(&self.text).ok();
        let (mut table, mut span) = (root.as_ref().map(|root| root.get_ref()), None);
        for &wanted in keys {
            let Some((key, value)) = table.and_then(|it| it.get_key_value(wanted)) else { break };
            (table, span) = (value.get_ref().as_table(), Some(key.span()));
        }
        self.blame_span(span, message)
    }
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}
