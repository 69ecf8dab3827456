//! What the source locations of a shader's instructions mean.

use std::fmt;
use std::sync::Arc;

use cranelift_codegen::ir::SourceLoc;

/// A file of source code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct SourceFile {
    /// Its path, as the shader's compiler was given it. It is empty if nobody has named the file.
    pub name: Arc<str>,
    /// Its contents, if the shader brings them along.
    pub text: Option<Arc<str>>,
}

impl SourceFile {
    /// A file that is read from this path when a line of it is quoted.
    pub fn named(name: impl Into<Arc<str>>) -> Self {
        Self { name: name.into(), text: None }
    }
}

/// A line of source code. It prints as `FILE:NUMBER`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct SourceLine {
    /// The file.
    pub file: SourceFile,
    /// From 1.
    pub number: u32,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.file.name {
            "" => write!(f, "line {}", self.number),
            name => write!(f, "{name}:{}", self.number),
        }
    }
}

/// Where a shader comes from. It changes no byte of the code.
///
/// By default an instruction's source location is its line in [`Self::origin`]. That suits CLIF
/// text, and a front end that calls `set_srcloc`. The SPIR-V front end brings the module's own lines.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DebugInfo {
    /// The path of the file that the shader was read from, by which reports name the shader.
    pub origin: Option<Arc<str>>,
    table: Option<Arc<LineTable>>,
}

/// The lines of a module whose source locations are offsets.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct LineTable {
    pub files: Vec<SourceFile>,
    /// Sorted by offset. Each row holds until the next, and has an index into `files` and a line.
    pub rows: Vec<(u32, Option<(u32, u32)>)>,
}

impl DebugInfo {
    #[cfg(feature = "spirv")]
    pub(crate) fn with_table(table: Arc<LineTable>) -> Self {
        Self { origin: None, table: Some(table) }
    }

    /// The line of an instruction that has this source location.
    pub fn line(&self, location: SourceLoc) -> Option<SourceLine> {
        self.position(location).map(|(file, number)| SourceLine { file: self.file(file), number })
    }

    /// The number of a location's file, and its line.
    #[inline]
    pub(super) fn position(&self, location: SourceLoc) -> Option<(u32, u32)> {
        match &self.table {
            _ if location.is_default() => None,
            None => Some((0, location.bits())),
            Some(table) => {
                let after = table.rows.partition_point(|row| row.0 <= location.bits());
                table.rows[..after].last()?.1
            }
        }
    }

    /// A file without a name is the origin: WGSL's, for one, which naga sees only as a text.
    pub(super) fn file(&self, number: u32) -> SourceFile {
        let file = self.table.as_ref().map(|table| table.files[number as usize].clone());
        match (file.unwrap_or_default(), &self.origin) {
            (file, Some(origin)) if file.name.is_empty() => {
                SourceFile { name: origin.clone(), ..file }
            }
            (file, _) => file,
        }
    }
}
