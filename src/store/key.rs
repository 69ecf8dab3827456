//! Keys, which tell whether stored code is what compiling again would give.

use std::fmt;
use std::hash::{Hash, Hasher};

use xxhash_rust::xxh3::Xxh3Default;

use crate::{CompileOptions, Compiler, Pipeline};

/// A hash of all that decides compiled code: the sources, the options, the target and xelift's
/// version. It prints as 32 hexadecimal digits, which suit a file's name.
///
/// Its 128 bits rule out a collision by chance, but not one that somebody has arranged. A build of
/// xelift for another platform may give other keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key([u8; 16]);

impl Key {
    /// The key with these bytes, for a caller that hashes its sources in its own way.
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(bytes)
    }

    /// Its bytes.
    pub fn to_bytes(self) -> [u8; 16] {
        self.0
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl Compiler {
    /// The key of what this compiler makes of a pipeline: of its shaders, groups, layout, flags and
    /// depths.
    pub fn key(&self, pipeline: &Pipeline) -> Key {
        self.key_of("pipeline", |hasher| pipeline.hash_contents(hasher))
    }

    /// The key of what this compiler makes of the pipeline that a caller builds from these bytes,
    /// which is known before they are parsed or translated. They must cover all that the caller
    /// varies, such as entry points, specialization constants, groups and the layout.
    pub fn key_of_sources(&self, sources: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Key {
        self.key_of("sources", |hasher| sources.into_iter().for_each(|it| it.as_ref().hash(hasher)))
    }

    fn key_of(&self, kind: &str, add_sources: impl FnOnce(&mut WideHasher)) -> Key {
        let hasher = &mut WideHasher(Xxh3Default::new());
        // The checkers and the limits change no byte of the code.
        let options =
            CompileOptions { verify: false, limits: Default::default(), ..self.options() };
        (env!("CARGO_PKG_VERSION"), self.target().name(), options, kind).hash(hasher);
        add_sources(hasher);
        Key(hasher.0.digest128().to_be_bytes())
    }
}

struct WideHasher(Xxh3Default);

impl Hasher for WideHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.digest()
    }
}
