//! Reads CLIF text.

use cranelift_codegen::ir::{Function, SourceLoc};

use super::{Stage, contain};
use crate::{Error, ErrorKind, Result};

/// The reader allocates up to the highest entity number of each function. Those numbers may add
/// up to this, plus one for each byte of text.
const SPARE_ENTITIES: u64 = 1 << 20;

/// The prefixes of the entities that the reader numbers densely.
const NUMBERED_ENTITIES: [&str; 7] = ["v", "block", "ss", "dt", "gv", "fn", "sig"];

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
    pub legalized: bool,
    /// The other comments from its opening brace to the next function's, `;` included.
    pub comments: Vec<Line<'a>>,
}

impl<'a> SourceFile<'a> {
    /// Reads a file. Each instruction's source location becomes its line.
    pub(crate) fn parse(text: &'a str) -> Result<Self> {
        let mut scanner = Scanner {
            code: String::with_capacity(text.len()),
            entities_left: SPARE_ENTITIES + text.len() as u64,
            ..Scanner::default()
        };
        for (number, text) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            scanner.scan(Line { number, text })?;
        }
        let Scanner { mut file, code, .. } = scanner;

        let read = || cranelift_reader::parse_test(&code, Default::default());
        let parsed = contain(ErrorKind::Syntax, read)?.map_err(|error| {
            Error::new(ErrorKind::Syntax, error.message)
                .at_location(SourceLoc::new(error.location.line_number as u32))
        })?;
        for (definition, (mut function, details)) in
            file.definitions.iter_mut().zip(parsed.functions)
        {
            let layout = &function.layout;
            let insts: Vec<_> = layout.blocks().flat_map(|b| layout.block_insts(b)).collect();
            for inst in insts {
                let location = details.map.location(inst.into()).unwrap_or(details.location);
                function.set_srcloc(inst, SourceLoc::new(location.line_number as u32));
            }
            definition.function = function;
        }
        Ok(file)
    }
}

/// Takes comments and directives out of a file, and checks that the rest is safe to read.
#[derive(Default)]
struct Scanner<'a> {
    file: SourceFile<'a>,
    /// What Cranelift's reader gets, on the same lines as in the file.
    code: String,
    in_function: bool,
    highest_entity: u64,
    entities_left: u64,
}

impl<'a> Scanner<'a> {
    fn scan(&mut self, line: Line<'a>) -> Result<()> {
        let (code, comment) = line.text.split_at(line.text.find(';').unwrap_or(line.text.len()));
        let part = |text: &'a str| Line { text: text.trim(), ..line };
        match code.trim().split_once(char::is_whitespace) {
            Some(("test", command)) if !self.in_function => self.file.commands.push(part(command)),
            Some(("set" | "target" | "feature", _)) if !self.in_function => {}
            _ => self.scan_code(part(code))?,
        }
        self.code.push('\n');
        if comment.is_empty() { Ok(()) } else { self.scan_comment(part(comment)) }
    }

    fn scan_code(&mut self, line: Line<'a>) -> Result<()> {
        for piece in line.text.split_inclusive(['{', '}']) {
            let is_separator = |c: char| !(c.is_ascii_alphanumeric() || c == '_' || c == '%');
            for word in piece.split(is_separator).filter(|word| !word.contains('%')) {
                self.check_word(word).map_err(|error| line.blame(error))?;
            }
            if piece.ends_with('{') {
                self.begin_function(line.number);
            } else if piece.ends_with('}') {
                self.in_function = false;
            }
        }
        self.code.push_str(line.text);
        Ok(())
    }

    fn begin_function(&mut self, line: u32) {
        self.in_function = true;
        self.entities_left -= std::mem::take(&mut self.highest_entity);
        self.file.definitions.push(Definition {
            function: Function::new(),
            line,
            stage: None,
            local_bytes: 0,
            legalized: false,
            comments: Vec::new(),
        });
    }

    fn check_word(&mut self, word: &str) -> Result<()> {
        let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
        if matches!(stem, "dt" | "dss" | "dyn_scale_target_const") {
            return Err(Error::new(ErrorKind::Unsupported, "a dynamic vector is not supported"));
        }
        if stem == word || !NUMBERED_ENTITIES.iter().any(|prefix| stem.ends_with(prefix)) {
            return Ok(());
        }
        let number = word[stem.len()..].parse().unwrap_or(u64::MAX);
        if number > self.entities_left {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("the number in `{word}` is too high"),
            )
            .with_help("number values, blocks and declarations from 0"));
        }
        self.highest_entity = self.highest_entity.max(number);
        Ok(())
    }

    fn scan_comment(&mut self, line: Line<'a>) -> Result<()> {
        let mut definition = self.file.definitions.last_mut();
        if let Some(definition) = definition.as_mut().filter(|_| self.in_function) {
            definition.legalized |= line.text[1..].trim() == "legalized: true";
        }
        if let Some((key, value)) = line.text[1..].split_once(':')
            && let key @ ("stage" | "local_bytes") = key.trim()
        {
            let result = match definition {
                Some(definition) if self.in_function => definition.set(key, value.trim()),
                _ => Err(Error::new(ErrorKind::Syntax, format!("`{key}` outside a function"))
                    .with_help("put the comment inside the function's braces")),
            };
            return result.map_err(|error| line.blame(error));
        }
        definition.map_or(&mut self.file.preamble, |last| &mut last.comments).push(line);
        Ok(())
    }
}

impl Line<'_> {
    fn blame(self, error: Error) -> Error {
        error.at_location(SourceLoc::new(self.number))
    }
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
