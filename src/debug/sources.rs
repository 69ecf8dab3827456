//! The text of source lines, for quoting them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::{SourceFile, SourceLine};

/// Far above any real source file. A shader can name any path, such as a disk image's.
const MAX_FILE_BYTES: u64 = 64 << 20;
/// A longer line is only named, since drawing it takes many times its size.
const MAX_QUOTED_BYTES: usize = 1 << 16;

impl SourceFile {
    /// The text that it brings along, or else what is at its path now.
    pub(super) fn contents(&self) -> Option<Arc<str>> {
        self.text.clone().or_else(|| {
            let path = Path::new(&*self.name);
            // Opening a pipe could block.
            path.metadata().ok().filter(|it| it.is_file() && it.len() <= MAX_FILE_BYTES)?;
            Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into())
        })
    }
}

/// The lines of a text, whether they end in LF, CR LF or CR. One that is too long to quote is `None`.
pub(super) fn quotable_lines(text: &str) -> impl Iterator<Item = Option<&str>> {
    let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    lines.map(|line| Some(line.trim_end()).filter(|it| it.len() <= MAX_QUOTED_BYTES))
}

/// Reads each file once, for a listing that quotes many lines.
#[derive(Default)]
pub(super) struct Sources(BTreeMap<SourceFile, Vec<String>>);

impl Sources {
    /// A line without its indentation, or nothing if it cannot be had.
    pub(super) fn text(&mut self, SourceLine { file, number }: &SourceLine) -> &str {
        let lines = self.0.entry(file.clone()).or_insert_with(|| {
            let text = file.contents().unwrap_or_default();
            let plain = |line: &str| line.trim_start().replace(char::is_control, " ");
            quotable_lines(&text).map(|line| plain(line.unwrap_or_default())).collect()
        });
        lines.get((*number as usize).wrapping_sub(1)).map_or("", String::as_str)
    }
}
