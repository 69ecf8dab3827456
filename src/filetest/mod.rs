//! File tests: CLIF with its expected output in comments. `docs/command-line.md` gives the format.

mod expectation;
mod helpers;
mod listing;
mod run;
mod spelling;
#[cfg(test)]
pub(crate) mod tests;

use std::panic::{AssertUnwindSafe, catch_unwind};

pub use expectation::bless;

use self::expectation::Expectation;
use self::helpers::Helpers;
use self::listing::Command;
use crate::Target;
use crate::ir::SourceFile;

/// How one test ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It did what it should.
    Passed,
    /// It cannot run, for this reason.
    Skipped(String),
    /// The first line is the cause, and the rest are details.
    Failed(String),
}

/// One test of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// Its line, from 1.
    pub line: u32,
    /// How it ended.
    pub verdict: Verdict,
}

/// Runs the tests in a file's text. Each counts once: it fails if it fails on any of the targets,
/// and is skipped if it is skipped on all.
pub fn run(text: &str, targets: &[Target]) -> Vec<Outcome> {
    let failure = |line, message| vec![Outcome { line, verdict: Verdict::Failed(message) }];
    let outcomes = guarded(|| {
        let file = match SourceFile::parse(text) {
            Ok(file) => file,
            Err(error) => {
                return run::skip_all(text, &error)
                    .unwrap_or_else(|| vec![expectation::judge_syntax_error(text, &error)]);
            }
        };
        if let Some((line, message)) = spelling::find_mistake(&file) {
            return failure(line, message);
        }
        let commands = match Command::all_in(&file) {
            Ok(commands) => commands,
            Err((line, message)) => return failure(line, message),
        };
        let helpers = Helpers::of(&file);
        let on_each = targets.iter().map(|&target| {
            let mut outcomes = check_listings(&file, &helpers, &commands, target);
            outcomes.extend(
                file.definitions.iter().flat_map(|it| run::run_lines(&helpers, it, target)),
            );
            outcomes.iter_mut().for_each(|outcome| outcome.name_target(target));
            outcomes
        });
        on_each
            .reduce(|a, b| a.into_iter().zip(b).map(Outcome::merge).collect())
            .unwrap_or_default()
    });
    outcomes.unwrap_or_else(|panic| failure(1, panic))
}

/// A module for each shader of a file, and for each function that has run lines.
pub fn modules(text: &str) -> crate::Result<Vec<crate::Module>> {
    let file = SourceFile::parse(text)?;
    let helpers = Helpers::of(&file);
    let tested = file.definitions.iter().filter(|it| {
        it.stage.is_some() || it.comments.iter().any(|line| run::is_run_line(line.text))
    });
    Ok(tested.map(|it| listing::runnable_module(&helpers, it)).collect())
}

/// One outcome for each shader and command.
fn check_listings(
    file: &SourceFile,
    helpers: &Helpers,
    commands: &[Command],
    target: Target,
) -> Vec<Outcome> {
    let shaders = file.definitions.iter();
    let tests = shaders.flat_map(|shader| commands.iter().map(move |command| (shader, command)));
    tests
        .filter(|(shader, command)| command.lists(shader))
        .map(|(shader, command)| {
            let verdict = if command.target.is_some_and(|only| only != target) {
                Verdict::Skipped("the test is for another target".to_owned())
            } else {
                let listing = || command.listing(helpers, shader, target);
                let expected = Expectation { comments: &shader.comments, command, target };
                let judged = guarded(listing).and_then(|listing| expected.judge(listing));
                judged.map_or_else(Verdict::Failed, |()| Verdict::Passed)
            };
            Outcome { line: shader.line, verdict }
        })
        .collect()
}

/// Turns a panic into a failure's message.
fn guarded<T>(test: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(test)).map_err(|payload| {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        format!("panic: {}", formatted.or(payload.downcast_ref().copied()).unwrap_or("no message"))
    })
}

impl Outcome {
    fn name_target(&mut self, target: Target) {
        if let Verdict::Failed(message) = &mut self.verdict {
            *message = format!("on {target}: {message}");
        }
    }

    fn merge((first, second): (Self, Self)) -> Self {
        match (&first.verdict, &second.verdict) {
            (Verdict::Failed(_), _) | (Verdict::Passed, Verdict::Skipped(_)) => first,
            _ => second,
        }
    }
}
