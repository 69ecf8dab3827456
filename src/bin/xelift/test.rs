//! `xelift test`.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use walkdir::WalkDir;
use xelift::Target;
use xelift::filetest::{self, Outcome, Verdict};

use crate::diagnostic::{Diagnostic, Result};
use crate::input::{is_named_clif, read_file};
use crate::output::{print, write_files};

const EXAMPLES: &str = "\
Examples:
  xelift test filetests
  xelift test filetests/sync/fences.clif --target xe-hpg
  xelift test filetests --bless";

/// Runs file tests
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Test {
    /// `.clif` files, and folders to search for them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// The GPU generation [default: each test has to pass on both]
    #[arg(long)]
    target: Option<Target>,

    /// First rewrite the expected output of `precise-output` tests, for both targets
    #[arg(long)]
    bless: bool,
}

impl Test {
    pub fn run(self) -> Result<ExitCode> {
        let files = self.find_files()?;
        let (mut passed, mut failed, mut skipped) = (0, 0, BTreeMap::<String, usize>::new());
        for (path, outcomes) in files.iter().zip(map_in_parallel(&files, |it| self.run_file(it))) {
            if outcomes.as_ref().is_ok_and(Vec::is_empty) {
                print(format_args!("{} has no test\n", path.display()))?;
            }
            let outcomes = outcomes.unwrap_or_else(|unreadable| {
                unreadable.report();
                failed += 1;
                Vec::new()
            });
            for Outcome { line, verdict } in outcomes {
                match verdict {
                    Verdict::Passed => passed += 1,
                    Verdict::Skipped(reason) => *skipped.entry(reason).or_default() += 1,
                    Verdict::Failed(message) => {
                        failed += 1;
                        let failure = match message.split_once('\n') {
                            Some((cause, details)) => {
                                Diagnostic::new(cause).with_note(details.trim())
                            }
                            None => Diagnostic::new(message),
                        };
                        failure.at(path, Some(line as usize)).report();
                    }
                }
            }
        }
        for (reason, count) in &skipped {
            print(format_args!("skipped {count}: {reason}\n"))?;
        }
        let skipped: usize = skipped.values().sum();
        print(format_args!("{passed} passed, {failed} failed, {skipped} skipped\n"))?;
        Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn find_files(&self) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for path in &self.paths {
            let before = files.len();
            for entry in WalkDir::new(path).follow_links(true).sort_by_file_name() {
                let entry = entry.map_err(|error| {
                    let path = error.path().unwrap_or(path).to_owned();
                    let endless = || std::io::Error::other("its links lead in a circle");
                    Diagnostic::io("read", &path)(error.into_io_error().unwrap_or_else(endless))
                })?;
                let is_clif = is_named_clif(entry.path());
                if !entry.file_type().is_dir() && (is_clif || entry.depth() == 0) {
                    files.push(entry.into_path());
                }
            }
            if files.len() == before {
                return Err(Diagnostic::new(format!("`{}` holds no `.clif` file", path.display())));
            }
        }
        Ok(files)
    }

    fn run_file(&self, path: &Path) -> Result<Vec<Outcome>> {
        let bytes = read_file(path)?;
        let mut text = String::from_utf8_lossy(&bytes).into_owned();
        if self.bless
            && let Some(blessed) = filetest::bless(&text).filter(|blessed| *blessed != text)
            && let (Some(folder), Some(name)) = (path.parent(), path.file_name())
        {
            if text.as_bytes() != bytes {
                let error = Diagnostic::new("blessing would damage a file that is not UTF-8");
                return Err(error.at(path, None).with_help("save it as UTF-8"));
            }
            let file = (name.to_string_lossy().into_owned(), &blessed);
            write_files(&Path::new(".").join(folder), &[file])?;
            text = blessed;
        }
        let targets = if self.target.is_some() { self.target.as_slice() } else { &Target::ALL };
        Ok(filetest::run(&text, targets))
    }
}

/// Maps on every core, and keeps the order.
fn map_in_parallel<T: Sync, R: Send + Sync>(items: &[T], map: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let results: Vec<_> = items.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let work = || {
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && index < items.len()
        {
            results[index].get_or_init(|| map(&items[index]));
        }
    };
    let threads = thread::available_parallelism().map_or(1, NonZeroUsize::get).min(items.len());
    thread::scope(|scope| {
        (1..threads).for_each(|_| _ = scope.spawn(work));
        work();
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}
