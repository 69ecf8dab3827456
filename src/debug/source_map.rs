//! Which shader and line each range of machine code belongs to.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::{SourceFile, SourceLine, Tag};
use crate::{CompiledPipeline, Kernel, Shader, ShaderId, Stage};

/// What compiled code knows of one of its shaders. It prints as a name for reports.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct ShaderSummary {
    /// Its ID in the pipeline, or the library, that it was compiled in.
    pub id: ShaderId,
    /// Its stage.
    pub stage: Stage,
    /// The name of its function.
    pub name: Arc<str>,
    /// As [`DebugInfo`](super::DebugInfo) has it.
    pub origin: Option<Arc<str>>,
    /// What it keeps on the software stack while it traces or calls.
    pub frame_bytes: u32,
    /// Whether it can run within itself, so that only the top of the stack tells its frames apart.
    pub(crate) has_moving_frame: bool,
}

impl ShaderSummary {
    pub(super) fn new(id: ShaderId, shader: &Shader) -> Self {
        let (name, origin) = (shader.name().into(), shader.debug_info.origin.clone());
        Self { id, stage: shader.stage, name, origin, frame_bytes: 0, has_moving_frame: false }
    }
}

impl fmt::Display for ShaderSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} `{}`", self.stage, self.name)?;
        match &self.origin {
            Some(origin) => write!(f, " of {origin}"),
            None => write!(f, " (shader {})", self.id.index()),
        }
    }
}

/// Where some code came from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Place {
    /// The shader.
    pub shader: ShaderSummary,
    /// `None` in a shader without debug information, and for the code that receives its inputs.
    pub line: Option<SourceLine>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.line.iter().try_for_each(|line| write!(f, "{line}, in "))?;
        self.shader.fmt(f)
    }
}

/// The map of the code that one compilation made. Offsets count from the start of that code.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct SourceMap {
    pub shaders: Vec<ShaderSummary>,
    pub files: Vec<SourceFile>,
    pub sites: Vec<Site>,
    /// Sorted by offset. Each tag holds until the next, and each kernel starts with one.
    pub ranges: Vec<(u32, Tag)>,
    /// Sorted by offset: where each shader starts, with its index.
    pub entries: Vec<(u32, u32)>,
    pub slow_paths: Vec<(Tag, Arc<str>)>,
    pub traces: ChannelLayout,
    pub calls: ChannelLayout,
    /// If payloads are passed by reference, the size of the largest.
    pub payload_bytes: Option<u32>,
}

/// A line of a shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Site {
    /// An index into [`SourceMap::shaders`].
    pub shader: u32,
    /// An index into [`SourceMap::files`], and the line's number.
    pub line: Option<(u32, u32)>,
}

/// What a debugger has to know of the way in which traces, or calls, use the software stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ChannelLayout {
    /// The offset of the link. The payload, or its offset, follows.
    pub link: u32,
    /// The bits of the link that hold the top of the stack.
    pub top_mask: u32,
}

/// A tag, with the map that it refers to.
#[derive(Clone, Copy)]
pub(crate) struct Located<'a> {
    pub map: &'a SourceMap,
    pub tag: Tag,
}

impl<'a> Located<'a> {
    pub(crate) fn shader(self) -> Option<&'a ShaderSummary> {
        Some(&self.map.shaders[self.map.sites[self.tag.site()?].shader as usize])
    }

    pub(crate) fn place(self) -> Option<Place> {
        let line = self.map.sites[self.tag.site()?].line;
        let line = line.map(|(file, number)| SourceLine {
            file: self.map.files[file as usize].clone(),
            number,
        });
        Some(Place { shader: self.shader()?.clone(), line })
    }
}

impl CompiledPipeline {
    /// Where the instruction at this offset of [`Self::code`] came from. The code that leads from
    /// one shader of a kernel to the next has no place.
    pub fn place_at(&self, offset: usize) -> Option<Place> {
        self.locate(offset.try_into().ok()?)?.place()
    }

    /// The whole of one of [`Self::kernels`], in ranges of [`Self::code`] that each have one place.
    pub fn source_ranges(&self, kernel: &Kernel) -> Vec<(Range<usize>, Option<Place>)> {
        let Some((map, start)) = self.map_at(kernel.range.start as u32) else {
            return vec![(kernel.range.clone(), None)];
        };
        let (base, mut all) = (kernel.range.start - start as usize, Vec::new());
        let first = map.ranges.partition_point(|range| range.0 < start);
        let within = map.ranges[first..].iter().map(|&(at, tag)| (base + at as usize, tag));
        for (at, tag) in within.take_while(|range| range.0 < kernel.range.end) {
            let place = Located { map, tag }.place();
            if all.last().is_none_or(|(_, last)| *last != place) {
                all.last_mut().into_iter().for_each(|(last, _): &mut (Range<_>, _)| last.end = at);
                all.push((at..kernel.range.end, place));
            }
        }
        all
    }

    /// The shaders that one of [`Self::kernels`] starts or resumes.
    pub fn shaders_of(&self, kernel: &Kernel) -> impl Iterator<Item = &ShaderSummary> {
        let all = self.map_at(kernel.range.start as u32).map_or(&[][..], |(map, _)| &map.shaders);
        let find = |id| all.binary_search_by_key(id, |it| it.id).ok().map(|index| &all[index]);
        Vec::from_iter(kernel.shaders.iter().filter_map(find)).into_iter()
    }

    /// The size of each ray's software stack, which holds its payloads and frames.
    pub fn stack_bytes(&self) -> u32 {
        self.interface.sw_stack_bytes
    }

    /// The map that covers an offset of the image, and that offset within the map.
    pub(crate) fn map_at(&self, offset: u32) -> Option<(&SourceMap, u32)> {
        let after = self.source_maps.partition_point(|it| it.0 <= offset);
        self.source_maps[..after].last().map(|(start, map)| (&**map, offset - start))
    }

    pub(crate) fn locate(&self, offset: u32) -> Option<Located<'_>> {
        let (map, offset) = self.map_at(offset)?;
        let after = map.ranges.partition_point(|range| range.0 <= offset);
        Some(Located { map, tag: map.ranges[..after].last()?.1 })
    }

    /// The shader that a thread starts anew if it starts at this offset.
    #[cfg(feature = "runtime")]
    pub(crate) fn shader_entered_at(&self, offset: u32) -> Option<&ShaderSummary> {
        let (map, offset) = self.map_at(offset)?;
        let index = map.entries.binary_search_by_key(&offset, |entry| entry.0).ok()?;
        Some(&map.shaders[map.entries[index].1 as usize])
    }
}
