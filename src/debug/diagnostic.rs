//! Errors and faults, shown as rustc shows its own.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::sources::quotable_lines;
use super::{SourceFile, SourceLine};
use crate::Error;

/// A message about some source code. It prints with the lines that it is about, where their file is
/// in the shader or can be read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// What is wrong.
    pub message: String,
    /// Where.
    pub quote: Option<Quote>,
    /// Further facts.
    pub notes: Vec<String>,
    /// What to do about it.
    pub help: Option<String>,
    /// Other places that matter, each with what it has to do with the first.
    pub related: Vec<(String, Option<Quote>)>,
}

/// A file, or a part of one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quote {
    /// The file.
    pub file: SourceFile,
    /// From 1.
    pub line: Option<usize>,
    /// The bytes of the file to underline, instead of the whole line.
    pub span: Option<Range<usize>>,
}

impl Quote {
    /// A line of a file, or without one the file as a whole.
    pub fn new(file: SourceFile, line: Option<usize>) -> Self {
        Self { file, line, span: None }
    }

    /// Its line, and the part of the line to underline.
    fn excerpt(&self) -> Option<(String, Range<usize>)> {
        let index = self.line?.checked_sub(1)?;
        let text = self.file.contents()?;
        let line = quotable_lines(&text).nth(index)??;
        let start = line.as_ptr().addr() - text.as_ptr().addr();
        let within = |span: &Range<usize>| {
            let part = span.start.checked_sub(start)?..span.end.checked_sub(start)?.min(line.len());
            line.get(part.clone()).map(|_| part)
        };
        let all = line.len() - line.trim_start().len()..line.len();
        Some((line.to_owned(), self.span.as_ref().and_then(within).unwrap_or(all)))
    }

    fn add_to<'a>(&'a self, group: Group<'a>) -> Group<'a> {
        let name = if self.file.name.is_empty() { "<shader>" } else { &self.file.name };
        match (self.line, self.excerpt()) {
            (Some(number), Some((text, span))) => {
                let snippet = Snippet::source(text).line_start(number).path(name);
                group.element(snippet.annotation(AnnotationKind::Primary.span(span)))
            }
            (Some(number), None) => group.element(Origin::path(name).line(number)),
            (None, _) => group.element(Origin::path(name)),
        }
    }
}

impl From<SourceLine> for Quote {
    fn from(SourceLine { file, number }: SourceLine) -> Self {
        Self::new(file, Some(number as usize))
    }
}

impl Diagnostic {
    /// A message without a place.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    /// As it prints, with the escape codes that colour it in a terminal.
    pub fn in_colour(&self) -> String {
        self.render(&Renderer::styled())
    }

    fn render(&self, renderer: &Renderer) -> String {
        let first = Group::with_title(Level::ERROR.primary_title(&self.message));
        let first = (self.quote.iter().fold(first, |group, quote| quote.add_to(group)))
            .elements(self.notes.iter().map(|note| Level::NOTE.message(note)))
            .elements(self.help.iter().map(|help| Level::HELP.message(help)));
        let related = self.related.iter().map(|(text, quote)| {
            let group = Group::with_title(Level::NOTE.primary_title(text));
            quote.iter().fold(group, |group, quote| quote.add_to(group))
        });
        renderer.render(&Vec::from_iter([first].into_iter().chain(related)))
    }
}

impl From<&Error> for Diagnostic {
    fn from(error: &Error) -> Self {
        Self {
            quote: error.source_line().cloned().map(Quote::from),
            notes: error.function().map(|name| format!("in {name}")).into_iter().collect(),
            help: error.help().map(str::to_owned),
            ..Self::new(error.message())
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(&Renderer::plain()))
    }
}
