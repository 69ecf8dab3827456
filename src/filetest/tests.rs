use std::fs;
use std::path::PathBuf;

use super::run::Lanes;
use super::*;
use crate::iga;
use crate::{CompiledPipeline, ErrorKind};

fn files() -> impl Iterator<Item = (PathBuf, String)> {
    let entries = walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/filetests"));
    let paths = entries.sort_by_file_name().into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.is_file()).map(|path| {
        let text = fs::read_to_string(&path).unwrap();
        (path, text)
    })
}

#[test]
fn every_file_test_passes() {
    let mut failures = Vec::new();
    for (path, text) in files() {
        let outcomes = run(&text, &Target::ALL);
        assert!(!outcomes.is_empty(), "{} has no test", path.display());
        for Outcome { line, verdict } in
            outcomes.into_iter().filter(|it| it.verdict != Verdict::Passed)
        {
            let (Verdict::Failed(why) | Verdict::Skipped(why)) = verdict else { continue };
            failures.push(format!("{}:{line}: {why}", path.display()));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// The code of every function that compiles.
pub(crate) fn compiled(target: Target) -> Vec<CompiledPipeline> {
    let mut all = Vec::new();
    for (path, text) in files() {
        let Ok(file) = SourceFile::parse(&text) else { continue };
        let helpers = Helpers::of(&file);
        for definition in &file.definitions {
            let mut comments = definition.comments.iter().map(|line| line.text);
            let modules = match definition.stage {
                Some(_) => vec![listing::module(&helpers, definition)],
                None if comments.clone().any(run::is_run_line) => [Lanes::Varied, Lanes::Uniform]
                    .map(|lanes| run::module(&helpers, &definition.function, lanes))
                    .into(),
                None => continue,
            };
            let may_fail = comments.any(|comment| comment.contains("error:"));
            for module in modules {
                match listing::compile(module, target) {
                    Ok(compiled) => all.push(compiled),
                    Err(error) if may_fail || error.kind() == ErrorKind::Unsupported => {}
                    Err(error) => panic!("{}:{}: {error}", path.display(), definition.line),
                }
            }
        }
    }
    assert!(all.len() > 150, "only {} functions compile", all.len());
    all
}

#[test]
#[ignore = "needs iga64"]
fn iga64_gives_the_bytes_of_every_file_test() {
    Target::ALL.into_iter().flat_map(compiled).for_each(|it| iga::assert_agrees(&it));
}

/// A file with an empty raygen shader.
fn file(command: &str, at_return: &str, after: &str) -> String {
    format!(
        "test {command}\nfunction %f() {{\n; stage: raygen\nblock0:\nreturn {at_return}\n}}\n{after}"
    )
}

fn passes(text: &str, targets: &[Target]) -> bool {
    let [Outcome { verdict, .. }] = &run(text, targets)[..] else { panic!("not one test: {text}") };
    *verdict == Verdict::Passed
}

#[test]
fn wrong_expectations_fail() {
    let on_both = |text: String| passes(&text, &Target::ALL);
    assert!(on_both(file("synced", "", "; check: xe_stack_id_release$()")));
    assert!(!on_both(file("synced", "", "; check: xe_fence")));
    assert!(!on_both(file("synced", "", "; not: xe_stack_id_release$()")));
    assert!(!on_both(file("sinced", "", "")));
    assert!(!on_both(file("synced precise", "", "")));

    assert!(on_both(file("checked", "; error: still owns", "")));
    assert!(!on_both(file("checked", "; error: something else", "")));
    assert!(!on_both(file("checked", "", "; error: still owns")));
    assert!(!on_both(file("checked", "", "")));
    assert!(!on_both(file("synced", "; error: still owns", "")));
    assert!(on_both(file("synced", "v1 ; error: ", "")));
    assert!(!on_both(file("synced", "v1", "")));
}

#[test]
fn directives_can_name_a_target() {
    let text = file("synced", "", "; check: xe_stack_id_release_if");
    assert_eq!(Target::ALL.map(|target| passes(&text, &[target])), [true, false, false]);
    assert!(!passes(&text, &Target::ALL));
    assert!(passes(&file("synced", "", "; xe-hpg: check: xe_stack_id_release_if"), &Target::ALL));
    assert!(!passes(&file("synced", "", "; xe2: check: xe_stack_id_release_if"), &Target::ALL));
}

#[test]
fn blessing_makes_precise_output_pass() {
    let text = file("synced precise-output", "", "; The end.\n");
    assert!(!passes(&text, &Target::ALL));
    let blessed = bless(&text).unwrap();
    assert!(passes(&blessed, &Target::ALL) && blessed.ends_with("; The end.\n"));
    assert_eq!(bless(&blessed).as_ref(), Some(&blessed));
    assert!(!passes(&blessed.replace("release()", "fence()"), &Target::ALL));
}

#[test]
fn a_panic_is_a_failure() {
    assert_eq!(
        guarded(|| assert_eq!("a".len(), 2, "boom")).map_err(|it| it.contains("boom")),
        Err(true)
    );
}
