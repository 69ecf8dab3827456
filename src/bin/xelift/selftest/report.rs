//! The self-test's report, which goes to a file and to standard output alike.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::diagnostic::{Diagnostic, Result};
use crate::output::print;

pub struct Report {
    file: File,
    path: PathBuf,
}

impl Report {
    pub fn create(path: &Path) -> Result<Self> {
        let file = File::create(path).map_err(Diagnostic::io("write", path))?;
        Ok(Self { file, path: path.to_owned() })
    }

    /// Starts a step's line, and puts it on disk: a hang can take the whole machine with it.
    pub fn start(&mut self, title: &str) -> Result<()> {
        self.write(title)?;
        // A pipe or a terminal has no disk.
        _ = self.file.sync_data();
        Ok(())
    }

    pub fn line(&mut self, text: impl Display) -> Result<()> {
        self.write(&format!("{text}\n"))
    }

    fn write(&mut self, text: &str) -> Result<()> {
        self.file.write_all(text.as_bytes()).map_err(Diagnostic::io("write", &self.path))?;
        print(text)
    }
}
