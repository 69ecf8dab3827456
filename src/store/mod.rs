//! Compiled pipelines and libraries as bytes. `docs/libraries.md` describes the format.
//!
//! The header has the same form in every version. [`version1`] defines what follows it, and
//! [`validate`] holds what was read to all that the rest of xelift assumes of a compiled pipeline.

mod key;
mod mirror;
mod validate;
mod version1;

pub use key::Key;

use self::version1::Contents;
use crate::{CompiledPipeline, Error, ErrorKind, Library, Result};

/// As in PNG, a byte above 127 and a line ending show up a transfer that took the file for text.
const MAGIC: [u8; 8] = *b"\x89xelift\n";
const VERSION: u32 = 1;
/// The magic, the version and the checksum come before this, and the key and the contents from here on.
pub(crate) const CHECKED_FROM: usize = 16;

impl CompiledPipeline {
    /// The stored form, which [`Self::from_bytes`] opens in this release and every later one.
    ///
    /// ```
    /// use xelift::{CompiledPipeline, Compiler, Module, Pipeline, Target};
    ///
    /// let module = Module::parse("function %main() {\n ; stage: raygen\n block0:\n return\n }")?;
    /// let (compiler, pipeline) = (Compiler::new(Target::Xe2), Pipeline::from_modules([module]));
    /// let (compiled, key) = (compiler.compile(&pipeline)?, compiler.key(&pipeline));
    /// assert_eq!(CompiledPipeline::from_bytes(&compiled.to_bytes(key))?, (compiled, key));
    /// # Ok::<(), xelift::Error>(())
    /// ```
    pub fn to_bytes(&self, key: Key) -> Vec<u8> {
        write(&Contents::new(self, None), key)
    }

    /// Opens a stored pipeline, and gives the key that it was stored with.
    ///
    /// Damaged bytes give an error of the kind [`ErrorKind::Syntax`], and a later version of the
    /// format gives [`ErrorKind::Unsupported`]. Nothing can tell whether the machine code is sound,
    /// so launch only what comes from a place that you trust.
    pub fn from_bytes(bytes: &[u8]) -> Result<(Self, Key)> {
        let (contents, key) = read(bytes)?;
        match contents.restore()? {
            (pipeline, None) => Ok((pipeline, key)),
            _ => {
                Err(Error::new(ErrorKind::Invalid, "this is a stored library, and not a pipeline")
                    .with_help("open it with `Library::from_bytes`, and link it"))
            }
        }
    }
}

impl Library {
    /// As [`CompiledPipeline::to_bytes`].
    pub fn to_bytes(&self, key: Key) -> Vec<u8> {
        write(&Contents::new(self.unlinked(), Some(self.linkage())), key)
    }

    /// As [`CompiledPipeline::from_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Result<(Self, Key)> {
        let (contents, key) = read(bytes)?;
        match contents.restore()? {
            (unlinked, Some(linkage)) => Ok((Self::new((unlinked, linkage)), key)),
            _ => {
                Err(Error::new(ErrorKind::Invalid, "this is a stored pipeline, and not a library")
                    .with_help("open it with `CompiledPipeline::from_bytes`"))
            }
        }
    }
}

fn write(contents: &Contents, key: Key) -> Vec<u8> {
    let header = [&MAGIC[..], &VERSION.to_le_bytes(), &[0; 4], &key.to_bytes()].concat();
    let mut bytes =
        postcard::to_extend(contents, header).expect("a vector takes any number of bytes");
    seal(&mut bytes);
    bytes
}

/// Writes the checksum.
pub(crate) fn seal(bytes: &mut [u8]) {
    let checksum = crc32fast::hash(&bytes[CHECKED_FROM..]);
    bytes[CHECKED_FROM - 4..CHECKED_FROM].copy_from_slice(&checksum.to_le_bytes());
}

fn read(bytes: &[u8]) -> Result<(Contents, Key)> {
    let Some(rest) = bytes.strip_prefix(&MAGIC) else {
        return Err(Error::new(ErrorKind::Syntax, "this is not a stored pipeline or library")
            .with_help("`xelift compile --emit pipeline` and `to_bytes` make those"));
    };
    let short = || damaged("it ends early");
    let (&version, rest) = rest.split_first_chunk().ok_or_else(short)?;
    let (&checksum, rest) = rest.split_first_chunk().ok_or_else(short)?;
    let version = u32::from_le_bytes(version);
    if version != VERSION {
        let message = format!(
            "the stored form has version {version}, but this xelift reads version {VERSION}"
        );
        return Err(Error::new(ErrorKind::Unsupported, message)
            .with_help("use the xelift that stored it, or compile it again"));
    }
    if u32::from_le_bytes(checksum) != crc32fast::hash(rest) {
        return Err(damaged("its checksum is wrong"));
    }
    let (&key, rest) = rest.split_first_chunk().ok_or_else(short)?;
    match postcard::take_from_bytes(rest) {
        Ok((contents, [])) => Ok((contents, Key::from_bytes(key))),
        Ok(_) => Err(damaged("bytes follow its end")),
        Err(postcard::Error::DeserializeUnexpectedEnd) => Err(short()),
        Err(_) => Err(damaged("a field has no valid value")),
    }
}

fn damaged(cause: &str) -> Error {
    Error::new(ErrorKind::Syntax, format!("the stored form is damaged: {cause}"))
        .with_help("compile it again")
}
