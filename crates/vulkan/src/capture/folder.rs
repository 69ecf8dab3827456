//! The folder of one scene: its text, and the files of its data.

use std::collections::HashMap;
use std::fmt::{Display, Write};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::error::{Error, Result};

/// The files so far, by the hash of their contents. Launches share most of their data, so equal files
/// are hard links.
#[derive(Default)]
pub struct Written(HashMap<u64, PathBuf>, RandomState);

pub struct Folder<'a> {
    pub path: PathBuf,
    text: String,
    written: &'a mut Written,
}

impl<'a> Folder<'a> {
    /// A folder that another run or another process has made is left alone.
    pub fn create(root: &Path, launch: u64, written: &'a mut Written) -> Result<Self> {
        fs::create_dir_all(root).map_err(cannot_write(root))?;
        let name = format!("launch-{launch:04}");
        let (mut path, mut attempt) = (root.join(&name), 1);
        while let Err(error) = fs::create_dir(&path) {
            if error.kind() != io::ErrorKind::AlreadyExists {
                return Err(cannot_write(&path)(error));
            }
            attempt += 1;
            path = root.join(format!("{name}-{attempt}"));
        }
        Ok(Self { path, text: String::new(), written })
    }

    /// Starts a `[table]`, or with brackets in `name` an item of a list.
    pub fn table(&mut self, name: impl Display) {
        _ = writeln!(self.text, "\n[{name}]");
    }

    pub fn key(&mut self, key: impl Display, value: impl Display) {
        _ = writeln!(self.text, "{key} = {value}");
    }

    /// Writes a key unless it has its default value.
    pub fn key_unless<T: Display + PartialEq>(&mut self, key: &str, value: T, default: T) {
        if value != default {
            self.key(key, value);
        }
    }

    /// Writes a file, and gives its path as a value.
    pub fn file(&mut self, name: &str, bytes: &[u8]) -> Result<String> {
        let (path, Written(paths, hasher)) = (self.path.join(name), &mut *self.written);
        let hash = hasher.hash_one(bytes);
        let twin = paths.get(&hash).filter(|it| fs::read(it).is_ok_and(|it| it == bytes));
        if twin.is_none_or(|twin| fs::hard_link(twin, &path).is_err()) {
            fs::write(&path, bytes).map_err(cannot_write(&path))?;
            paths.insert(hash, path);
        }
        Ok(quoted(name))
    }

    /// Writes `data` for these bytes, with a file for all but the zeros at their end.
    pub fn data(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let (start, mut items) = (without_last_zeros(bytes), Vec::new());
        if !start.is_empty() {
            items.push(format!("{{ file = {} }}", self.file(&format!("{name}.bin"), start)?));
        }
        if start.len() < bytes.len() {
            items.push(format!("{{ zeros = {} }}", bytes.len() - start.len()));
        }
        self.key("data", list(items));
        Ok(())
    }

    /// Writes the text so far, and gives its path.
    pub fn save(&self) -> Result<PathBuf> {
        let path = self.path.join("scene.toml");
        fs::write(&path, &self.text).map_err(cannot_write(&path))?;
        Ok(path)
    }
}

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::new(format_args!("cannot write {}: {error}", path.display()))
}

pub fn without_last_zeros(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&it| it != 0).map_or(0, |last| last + 1)]
}

pub fn quoted(text: &str) -> String {
    toml_writer::ToTomlValue::to_toml_value(text)
}

pub fn list(items: impl IntoIterator<Item: Display>) -> String {
    format!("[{}]", Vec::from_iter(items.into_iter().map(|it| it.to_string())).join(", "))
}

/// A few bytes, as data that stands in the text.
pub fn inline_data(bytes: &[u8]) -> String {
    match bytes.as_chunks() {
        (dwords, []) => {
            let dwords = dwords.iter().map(|it| format!("{:#x}", u32::from_le_bytes(*it)));
            format!("{{ u32 = {} }}", list(dwords))
        }
        _ => format!("{{ u8 = {} }}", list(bytes)),
    }
}
