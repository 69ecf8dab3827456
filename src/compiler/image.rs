//! The code image of a compiled pipeline.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// The code that one compilation made, at its offset in an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Segment {
    pub offset: usize,
    pub bytes: Arc<Vec<u8>>,
}

impl Segment {
    pub(crate) fn end(&self) -> usize {
        self.offset + self.bytes.len()
    }
}

/// Segments with zeros between them. A linked pipeline shares its segments with its libraries, so
/// linking copies no code.
#[derive(Clone, Debug, Default)]
pub(crate) struct Image {
    /// In ascending order, and apart.
    segments: Vec<Segment>,
    joined: OnceLock<Vec<u8>>,
}

impl Image {
    pub(crate) fn new(segments: Vec<Segment>) -> Self {
        Self { segments, joined: OnceLock::new() }
    }

    pub(crate) fn segments(&self) -> &[Segment] {
        &self.segments
    }

    pub(crate) fn len(&self) -> usize {
        self.segments.last().map_or(0, Segment::end)
    }

    /// The bytes of a range that lies within one segment.
    pub(crate) fn get(&self, range: Range<usize>) -> Option<&[u8]> {
        let after = self.segments.partition_point(|segment| segment.offset <= range.start);
        let Segment { offset, bytes } = self.segments[..after].last()?;
        bytes.get(range.start - offset..range.end.checked_sub(*offset)?)
    }

    /// The whole image, which is put together on the first call.
    pub(crate) fn bytes(&self) -> &[u8] {
        if let [Segment { offset: 0, bytes }] = &self.segments[..] {
            return bytes;
        }
        self.joined.get_or_init(|| {
            let mut joined = vec![0; self.len()];
            for segment in &self.segments {
                joined[segment.offset..segment.end()].copy_from_slice(&segment.bytes);
            }
            joined
        })
    }
}

impl From<Vec<u8>> for Image {
    fn from(bytes: Vec<u8>) -> Self {
        Self::new(vec![Segment { offset: 0, bytes: Arc::new(bytes) }])
    }
}

impl PartialEq for Image {
    fn eq(&self, other: &Self) -> bool {
        self.segments == other.segments
    }
}

impl Eq for Image {}
