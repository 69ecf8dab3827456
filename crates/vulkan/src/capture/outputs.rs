//! The results of a launch, as a scene's expected outputs.

use std::ops::Range;

use xelift::device::Format;

use super::folder::{Folder, quoted};
use super::memory;
use crate::engine::Runtime;
use crate::error::Result;

/// Another compiler rounds floats otherwise, and its rays graze other edges.
const RELATIVE: f64 = 1e-3;
const ABSOLUTE: f64 = 1e-4;
/// One step of an 8-bit channel.
const ABSOLUTE_IN_IMAGES: f64 = 0.005;
/// Of the elements that the launch has changed.
const OUTLIERS: f64 = 0.01;

/// A storage image, which is always an output, or a buffer, which is one if the launch changes it.
pub struct Candidate {
    pub name: String,
    pub bytes: Range<u64>,
    pub before: Vec<u8>,
    /// `None` for a buffer.
    pub format: Option<Format>,
    pub structures: Vec<Range<u64>>,
}

impl Candidate {
    pub fn write(&self, folder: &mut Folder, gpu: &Runtime) -> Result<()> {
        let after = memory::read(gpu, &self.bytes, &self.structures)?;
        if self.format.is_none() && after == self.before {
            return Ok(());
        }
        folder.table(format_args!("output.{}", self.name));
        let expected = folder.file(&format!("{}.expected.bin", self.name), &after)?;
        folder.key("expected", expected);
        let (element_bytes, absolute) = match self.format {
            Some(format) => (format.bytes() as usize, ABSOLUTE_IN_IMAGES),
            None => {
                let (name, bytes) =
                    if after.len().is_multiple_of(4) { ("any32", 4) } else { ("u8", 1) };
                folder.key("element", quoted(name));
                (bytes, ABSOLUTE)
            }
        };
        let pairs = after.chunks(element_bytes).zip(self.before.chunks(element_bytes));
        let elements = pairs.len() as f64;
        let outliers = OUTLIERS * pairs.filter(|(a, b)| a != b).count() as f64 / elements;
        let tolerance = format!("abs = {absolute}, rel = {RELATIVE}, outliers = {outliers:.2e}");
        folder.key("tolerance", format_args!("{{ {tolerance} }}"));
        Ok(())
    }
}
