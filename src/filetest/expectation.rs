//! The comments that say what a test expects: filecheck directives, an error, or blessed output.

use filecheck::{CheckerBuilder, NO_VARIABLES};

use super::helpers::Helpers;
use super::listing::Command;
use super::{Outcome, Verdict, guarded};
use crate::ir::{Definition, Line, SourceFile};
use crate::{Error, Target};

/// Starts a blessed listing, and is followed by its command and targets.
const HEADING: &str = ";=";
/// Starts each line of a blessed listing.
const QUOTE: &str = ";>";

/// What one shader's comments expect of one command on one target.
pub(super) struct Expectation<'a> {
    pub comments: &'a [Line<'a>],
    pub command: &'a Command<'a>,
    pub target: Target,
}

impl Expectation<'_> {
    pub(super) fn judge(&self, listing: crate::Result<String>) -> Result<(), String> {
        let wanted_error =
            self.directives().find_map(|line| Some((line.number, error_in(line.text)?)));
        let listing = match (listing, wanted_error) {
            (Ok(listing), None) => listing,
            (Ok(_), Some((line, _))) => return Err(format!("line {line} gives no error")),
            (Err(error), wanted) => return judge_error(&error, wanted),
        };

        let mut builder = CheckerBuilder::new();
        for line in self.directives() {
            builder
                .directive(line.text)
                .map_err(|error| format!("line {}: {error}", line.number))?;
        }
        let explained = builder.finish().explain(&listing, NO_VARIABLES);
        if let (false, explanation) = explained.map_err(|error| error.to_string())? {
            return Err(format!("the directives do not match\n{explanation}"));
        }
        if self.command.is_precise { self.compare_blessed(&listing) } else { Ok(()) }
    }

    /// The comments without their `;`, less those that start with the name of another target.
    fn directives(&self) -> impl Iterator<Item = Line<'_>> {
        self.comments.iter().filter(|line| !is_blessed(line.text)).filter_map(|&line| {
            let text = line.text.trim_start_matches(';');
            // Only a generation's own name is a tag, so that `; DG2: ...` stays a comment.
            let tagged = text.split_once(':').and_then(|(tag, rest)| {
                Some((Target::ALL.into_iter().find(|it| it.name() == tag.trim())?, rest))
            });
            let (target, text) = tagged.unwrap_or((self.target, text));
            (target == self.target).then_some(Line { text, ..line })
        })
    }

    fn compare_blessed(&self, listing: &str) -> Result<(), String> {
        let is_ours = |line: &&Line| {
            let mut words = line.text.strip_prefix(HEADING).unwrap_or_default().split_whitespace();
            words.next() == Some(self.command.name) && words.any(|word| word == self.target.name())
        };
        let after_heading = self.comments.iter().skip_while(|line| !is_ours(line)).skip(1);
        let mut expected = after_heading.map_while(|line| line.text.strip_prefix(QUOTE));
        let mut actual = listing.lines();
        loop {
            match [expected.next(), actual.next()].map(|line| line.map(str::trim)) {
                [None, None] => return Ok(()),
                [expected, actual] if expected == actual => {}
                pair => {
                    let [expected, actual] = pair.map(|line| line.unwrap_or("(the end)"));
                    return Err(format!(
                        "the output is not the blessed one\n\
                         expected: {expected}\n   found: {actual}\n\
                         if that is right, run `xelift test --bless`"
                    ));
                }
            }
        }
    }
}

fn is_blessed(line: &str) -> bool {
    line.starts_with(HEADING) || line.starts_with(QUOTE)
}

fn error_in(directive: &str) -> Option<&str> {
    directive.trim().strip_prefix("error:").map(str::trim)
}

fn line_of(error: &Error) -> u32 {
    error.location().map_or(1, |location| location.bits())
}

/// `wanted` is a line, and a part of the message.
fn judge_error(error: &Error, wanted: Option<(u32, &str)>) -> Result<(), String> {
    let line = line_of(error);
    match wanted {
        Some((at, part)) if at == line && error.message().contains(part) => Ok(()),
        _ => {
            let help = error.help().map_or(String::new(), |help| format!("\n{help}"));
            Err(format!("unexpected error at line {line}: {}{help}", error.message()))
        }
    }
}

/// A file that cannot be read is one test, which passes if the line at fault expects that.
pub(super) fn judge_syntax_error(text: &str, error: &Error) -> Outcome {
    let line = line_of(error);
    let source = SourceFile::lines(text).find(|source| source.number == line);
    let wanted = source.and_then(|source| Some((line, error_in(source.text.split_once(';')?.1)?)));
    Outcome {
        line,
        verdict: judge_error(error, wanted).map_or_else(Verdict::Failed, |()| Verdict::Passed),
    }
}

/// A file's text with the present output of its `precise-output` tests, each after its function.
/// `None` if the file has no such test or cannot be read.
pub fn bless(text: &str) -> Option<String> {
    let file = SourceFile::parse(text).ok()?;
    let mut commands = Command::all_in(&file).ok()?;
    commands.retain(|command| command.is_precise);
    commands.first()?;

    let helpers = Helpers::of(&file);
    let mut shaders = file.definitions.iter().peekable();
    let mut blessed = String::new();
    let lines = SourceFile::lines(text).filter(|line| !is_blessed(line.text.trim_start()));
    for Line { number, text: line } in lines {
        blessed.extend([line, "\n"]);
        let closes = line.split(';').next().is_some_and(|code| code.contains('}'));
        if let Some(shader) = shaders.next_if(|shader| closes && shader.line <= number) {
            blessed.extend(
                commands
                    .iter()
                    .filter(|command| command.lists(shader))
                    .map(|command| quoted_listings(&helpers, shader, command)),
            );
        }
    }
    Some(if text.contains("\r\n") { blessed.replace('\n', "\r\n") } else { blessed })
}

/// Targets with the same listing share it.
fn quoted_listings(helpers: &Helpers, shader: &Definition, command: &Command) -> String {
    let targets =
        Target::ALL.into_iter().filter(|&it| command.target.is_none_or(|only| only == it));
    let listing = |target| guarded(|| command.listing(helpers, shader, target)).ok()?.ok();
    let listings: Vec<_> = targets.filter_map(|it| Some((it.name(), listing(it)?))).collect();
    let quote = |same: &[(&str, String)]| {
        let targets: Vec<_> = same.iter().map(|&(target, _)| target).collect();
        let lines: String = same[0].1.lines().map(|line| format!("{QUOTE} {line}\n")).collect();
        format!("{HEADING} {} {}\n{lines}", command.name, targets.join(" "))
    };
    listings.chunk_by(|a, b| a.1 == b.1).map(quote).collect()
}
