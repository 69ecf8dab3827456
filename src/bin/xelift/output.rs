//! Writing results, so that a failure leaves earlier ones whole.

use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use crate::diagnostic::{Diagnostic, Result};

/// The folder within an output folder where files wait. A run that is killed leaves it to the next.
const STAGING: &str = ".xelift-staging";

/// Prints to standard output. A reader that has gone, such as `head`, is no error.
pub fn print(text: impl Display) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write!(out, "{text}").and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Diagnostic::new(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes every file beside its place in `folder`, and only then renames them into place.
pub fn write_files(folder: &Path, files: &[(String, impl AsRef<[u8]>)]) -> Result<()> {
    fs::create_dir_all(folder).map_err(Diagnostic::io("create", folder))?;
    // Runs take turns in a folder, where the file system can lock one.
    let _turn = fs::File::open(folder).and_then(|it| it.lock().map(|()| it));
    let staging = folder.join(STAGING);
    _ = fs::remove_dir_all(&staging);
    fs::create_dir(&staging).map_err(Diagnostic::io("write into", folder))?;
    let outcome = stage_and_rename(folder, &staging, files);
    _ = fs::remove_dir_all(&staging);
    outcome
}

fn stage_and_rename(
    folder: &Path,
    staging: &Path,
    files: &[(String, impl AsRef<[u8]>)],
) -> Result<()> {
    for (name, contents) in files {
        let path = folder.join(name);
        let written = if path.is_dir() {
            Err(io::ErrorKind::IsADirectory.into())
        } else {
            fs::write(staging.join(name), contents)
        };
        written.map_err(Diagnostic::io("write", &path))?;
    }
    files.iter().try_for_each(|(name, _)| {
        let path = folder.join(name);
        fs::rename(staging.join(name), &path).map_err(Diagnostic::io("write", &path))
    })
}
