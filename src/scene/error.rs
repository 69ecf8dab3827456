//! What is wrong with a scene, and where.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fmt, io};

/// A mistake in a scene, or a file that it needs and cannot read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SceneError {
    path: PathBuf,
    message: String,
    /// The line, and the bytes of the text.
    place: Option<(usize, Range<usize>)>,
}

impl SceneError {
    pub(super) fn new(path: &Path, message: String) -> Self {
        Self { path: path.to_owned(), message, place: None }
    }

    pub(super) fn unreadable(path: &Path, error: &io::Error) -> Self {
        Self::new(path, format!("cannot read the file: {error}"))
    }

    pub(super) fn at(self, text: &str, span: Range<usize>) -> Self {
        let line = 1 + text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        Self { place: Some((line, span)), ..self }
    }

    /// The file at fault.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The cause, without its place.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The line at fault, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.place.as_ref().map(|(line, _)| *line)
    }

    /// The bytes at fault.
    pub fn span(&self) -> Option<Range<usize>> {
        self.place.as_ref().map(|(_, span)| span.clone())
    }
}

/// The text of a scene, for the mistakes that show only once its shaders are read.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    pub path: PathBuf,
    pub text: String,
    /// Where each shader is first named.
    pub spans: Vec<Range<usize>>,
}

impl Origin {
    pub(super) fn blame_shader(&self, index: usize, message: String) -> SceneError {
        let error = SceneError::new(&self.path, message);
        self.spans
            .get(index)
            .into_iter()
            .fold(error, |error, span| error.at(&self.text, span.clone()))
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
