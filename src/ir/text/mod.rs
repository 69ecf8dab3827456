//! Reads CLIF text.

mod advice;
mod budget;
mod constants;
mod properties;
#[cfg(test)]
mod tests;

use cranelift_codegen::ir::{Function, SourceLoc};

pub(super) use advice::advised;
pub(super) use properties::write_properties;

use self::budget::Budget;
use self::constants::LongConstants;
use self::properties::Properties;
use super::{Stage, contain, instructions};
use crate::{Error, ErrorKind, Result};

/// A file of CLIF, with all that a file test needs of it.
#[derive(Debug, Default)]
pub(crate) struct SourceFile<'a> {
    /// What follows `test` on each of the lines that start with it.
    pub commands: Vec<Line<'a>>,
    /// The comments above the first function.
    pub preamble: Vec<Line<'a>>,
    pub definitions: Vec<Definition<'a>>,
}

/// A part of a line, trimmed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Line<'a> {
    /// From 1.
    pub number: u32,
    pub text: &'a str,
}

/// A function, and what its comments say.
#[derive(Debug)]
pub(crate) struct Definition<'a> {
    pub function: Function,
    /// The line of its opening brace.
    pub line: u32,
    /// A helper has none.
    pub stage: Option<Stage>,
    pub local_bytes: u32,
    pub properties: Properties,
    long_constants: LongConstants,
    /// The other comments from its opening brace to the next function's, `;` included.
    pub comments: Vec<Line<'a>>,
}

impl<'a> SourceFile<'a> {
    /// The lines of a text, whether they end in LF, CR LF or CR.
    pub(crate) fn lines(text: &'a str) -> impl Iterator<Item = Line<'a>> {
        let lines = text.lines().flat_map(|line| line.split('\r'));
        (1..).zip(lines).map(|(number, text)| Line { number, text })
    }

    /// Reads a file. Each instruction's source location becomes its line.
    pub(crate) fn parse(text: &'a str) -> Result<Self> {
        let mut scanner = Scanner { code: String::with_capacity(text.len()), ..Scanner::default() };
        for line in Self::lines(text.trim_start_matches('\u{feff}')) {
            scanner.scan(line).map_err(|error| error.at_location(SourceLoc::new(line.number)))?;
        }
        let Scanner { mut file, code, .. } = scanner;

        let read = || cranelift_reader::parse_test(&code, Default::default());
        let parsed = contain(ErrorKind::Syntax, read)?.map_err(|error| {
            let line = line_at_fault(&code, &error);
            advised(ErrorKind::Syntax, &error.message).at_location(SourceLoc::new(line as u32))
        })?;
        for (definition, (mut function, details)) in
            file.definitions.iter_mut().zip(parsed.functions)
        {
            // Errors about the function as a whole are shown here.
            function.params.ensure_base_srcloc(SourceLoc::new(definition.line));
            let insts: Vec<_> = instructions(&function).collect();
            for inst in insts {
                let location = details.map.location(inst.into()).unwrap_or(details.location);
                function.set_srcloc(inst, SourceLoc::new(location.line_number as u32));
            }
            std::mem::take(&mut definition.long_constants).restore(&mut function);
            definition.function = function;
        }
        Ok(file)
    }
}

/// The reader notices some faults only at the next token, which may be on a later line.
fn line_at_fault(code: &str, error: &cranelift_reader::ParseError) -> usize {
    let noticed = error.location.line_number;
    let late = [("block parameters", "block"), ("alias region", "region"), ("alignment", "align")];
    let Some((_, word)) = late.iter().find(|(cause, _)| error.message.contains(cause)) else {
        return noticed;
    };
    let lines = (1..=noticed).zip(code.lines());
    lines.filter(|(_, line)| line.contains(word)).last().map_or(noticed, |(number, _)| number)
}

/// Takes comments and directives out of a file, and checks that the rest is safe to read.
#[derive(Default)]
struct Scanner<'a> {
    file: SourceFile<'a>,
    /// What Cranelift's reader gets, on the same lines as in the file.
    code: String,
    in_function: bool,
    budget: Budget,
}

impl<'a> Scanner<'a> {
    fn scan(&mut self, line: Line<'a>) -> Result<()> {
        let (code, comment) = line.text.split_at(line.text.find(';').unwrap_or(line.text.len()));
        let part = |text: &'a str| Line { text: text.trim(), ..line };
        let directive = (!self.in_function).then(|| code.trim().split_once(char::is_whitespace));
        match directive.flatten() {
            Some(("test", command)) => {
                self.budget.count_word()?;
                self.file.commands.push(part(command));
            }
            Some(("set" | "target" | "feature", _)) => {}
            _ => self.scan_code(part(code))?,
        }
        self.code.push('\n');
        if comment.is_empty() { Ok(()) } else { self.scan_comment(part(comment)) }
    }

    fn scan_code(&mut self, line: Line<'a>) -> Result<()> {
        if let Some(definition) = self.file.definitions.last_mut().filter(|_| self.in_function)
            && let Some(short) = definition.long_constants.take(line.text)
        {
            self.code.push_str(&short);
            return self.budget.count_word();
        }
        let word_length = |text: &str| {
            text.bytes().take_while(|&byte| byte.is_ascii_alphanumeric() || byte == b'_').count()
        };
        let mut rest = line.text;
        while let Some(first) = rest.chars().next() {
            let mut length = 1;
            match first {
                _ if first.is_ascii_alphanumeric() => {
                    length = word_length(rest);
                    self.budget.word(&rest[..length])?;
                }
                '%' => length += word_length(&rest[1..]),
                '"' => length += 1 + rest[1..].find('"').ok_or_else(|| advice::unexpected('"'))?,
                '{' => self.begin_function(line.number)?,
                '}' => self.end_function()?,
                '-' if rest.starts_with("->") => self.budget.arrow(),
                '#' if rest[1..].starts_with(|next: char| next.is_ascii_hexdigit()) => {}
                ' ' | '\t'..='\x0c' | '('..='.' | ':' | '<'..='>' | '[' | ']' | '!' | '@' => {}
                _ => return Err(advice::unexpected(first)),
            }
            rest = &rest[length..];
        }
        self.code.push_str(line.text);
        Ok(())
    }

    fn begin_function(&mut self, line: u32) -> Result<()> {
        self.in_function = true;
        self.file.definitions.push(Definition {
            function: Function::new(),
            line,
            stage: None,
            local_bytes: 0,
            properties: Properties::default(),
            long_constants: LongConstants::default(),
            comments: Vec::new(),
        });
        self.budget.begin_function()
    }

    fn end_function(&mut self) -> Result<()> {
        self.in_function = false;
        let compute = self.file.definitions.last().filter(|it| it.stage == Some(Stage::Compute));
        compute.map_or(Ok(()), |definition| definition.properties.check_compute())?;
        self.budget.end_function()
    }

    fn scan_comment(&mut self, line: Line<'a>) -> Result<()> {
        self.budget.count_word()?;
        let text = line.text.trim_start_matches(';').trim_start();
        let mut definition = self.file.definitions.last_mut();
        if let Some(definition) = definition.as_mut().filter(|_| self.in_function) {
            if definition.properties.read(text).is_some() {
                return Ok(());
            }
            check_not_misspelt(text)?;
        }
        if let Some((key, value)) = text.split_once(':')
            && let key @ ("stage" | "local_bytes") = key.trim()
        {
            return match definition {
                Some(definition) if self.in_function => definition.set(key, value.trim()),
                _ => Err(Error::new(ErrorKind::Syntax, format!("`{key}` outside a function"))
                    .with_help("put the comment inside the function's braces")),
            };
        }
        definition.map_or(&mut self.file.preamble, |last| &mut last.comments).push(line);
        Ok(())
    }
}

/// As an ordinary comment, `; Stage = miss` would silently leave its shader out.
fn check_not_misspelt(comment: &str) -> Result<()> {
    let mut words = comment.split([':', '=', ' ', '\t']).filter(|word| !word.is_empty());
    let (Some(word), Some(value), None) = (words.next(), words.next(), words.next()) else {
        return Ok(());
    };
    let key = match word.to_ascii_lowercase().as_str() {
        "stage" if Stage::ALL.iter().any(|it| it.name().eq_ignore_ascii_case(value)) => "stage",
        "local_bytes" if value.parse::<u32>().is_ok() => "local_bytes",
        _ => return Ok(()),
    };
    if comment.split_once(':').is_some_and(|(written, _)| written.trim() == key) {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Syntax, format!("this comment does not set `{key}`"))
        .with_help(format!("write `; {key}: {}`", value.to_ascii_lowercase())))
}

impl Definition<'_> {
    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let error = |message: String| Error::new(ErrorKind::Syntax, message);
        if key == "local_bytes" {
            self.local_bytes =
                value.parse().map_err(|_| error(format!("`{value}` is not a number of bytes")))?;
            return Ok(());
        }
        let stage =
            Stage::ALL.into_iter().find(|stage| stage.name() == value).ok_or_else(|| {
                error(format!("unknown stage `{value}`"))
                    .with_help(format!("the stages are {}", Stage::ALL.map(Stage::name).join(", ")))
            })?;
        match self.stage.replace(stage) {
            Some(first) => Err(error(format!("this function already has the stage `{first}`"))),
            None => Ok(()),
        }
    }
}
