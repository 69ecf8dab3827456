//! The start of every software stack: the fixed offsets through which shaders pass values.
//!
//! In order: the launch ID, the kind and attributes of a procedural hit, the callable channel and
//! the ray channel. Raygen's frame follows at once, so that its saves can share a message with the
//! payload. Libraries have one channel, which starts with the record to return to.

use super::input::InputShader;
use crate::isa::RayFormat;
use crate::lower::builtins::{Geometry, HitReader};
use crate::lower::emit::{Emitter, constant_argument};
use crate::lower::info::{ATTRIBUTE_WORDS, DwordSet, Root};
use crate::{Intrinsic, Link, PipelineFlags, Stage};

pub(super) const LAUNCH_ID: u32 = 0;
pub(super) const HIT_KIND: u32 = 12;
/// In libraries: the address of the KSP to return to. The link and the payload's offset follow, and
/// end the first cache line.
pub(super) const RETURN_RECORD: u32 = 48;

/// A way of running other shaders. The two have separate memory, so a hit shader that calls a
/// callable has no payload to save.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Channel {
    Ray,
    Callable,
}

impl Channel {
    /// The channel through which a stage is reached.
    pub(super) fn of_stage(stage: Stage) -> Self {
        if stage == Stage::Callable { Self::Callable } else { Self::Ray }
    }

    pub(super) fn of_call(intrinsic: Intrinsic) -> Self {
        if intrinsic == Intrinsic::ExecuteCallable { Self::Callable } else { Self::Ray }
    }
}

/// A channel's memory: the link, which says where to return to, and then the payload.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Area {
    pub link: u32,
    /// The size of the largest payload, in dwords.
    pub words: u32,
    /// The dwords that some shader loads.
    pub loaded: DwordSet,
}

impl Area {
    pub(super) fn payload(self) -> u32 {
        self.link + 4
    }

    pub(super) fn end(self) -> u32 {
        self.payload() + 4 * self.words
    }
}

/// What the start of this pipeline's software stacks holds.
pub(super) struct Header {
    pub link: Link,
    pub ray_format: RayFormat,
    /// Whether every payload is one dword: the offset of the real one in the software stack.
    pub by_reference: bool,
    /// The axes of the launch ID that shaders other than raygen read.
    pub launch_axes: DwordSet,
    /// The attributes that some closest-hit shader reads from a procedural hit.
    pub attributes: DwordSet,
    /// Whether some closest-hit shader reads the kind of a procedural hit.
    pub has_hit_kind: bool,
    /// The ray flags that the pipeline adds to every trace.
    pub pipeline_flags: u32,
    areas: [Area; 2],
}

impl Header {
    /// Reads the builtins of a hit or miss shader: of the committed hit, or of the candidate.
    pub(super) fn reader(&self, e: &mut Emitter, committed: bool, geometry: Geometry) -> HitReader {
        let mut reader = HitReader::new(self.ray_format, e.async_stack(), committed, geometry);
        reader.pipeline_flags = self.pipeline_flags;
        reader
    }

    /// How many attributes of a procedural hit travel in place of its barycentrics. An indexed ray's
    /// hit has no whole dword for one.
    pub(super) fn attributes_in_hit(&self) -> u32 {
        if self.ray_format == RayFormat::Addressed { 2 } else { 0 }
    }

    /// Where attribute 0 would be, if those that are here follow the kind.
    pub(super) fn attributes_start(&self) -> u32 {
        HIT_KIND + 4 - 4 * self.attributes_in_hit()
    }

    /// The header of every library, which has room for all that another library may need.
    pub(super) fn fixed(flags: PipelineFlags, ray_format: RayFormat) -> Self {
        Self {
            link: Link::Separate,
            ray_format,
            by_reference: true,
            launch_axes: DwordSet::first(3),
            attributes: DwordSet::first(ATTRIBUTE_WORDS),
            has_hit_kind: true,
            pipeline_flags: flags.ray_flags(),
            areas: [Area { link: RETURN_RECORD + 8, words: 1, loaded: DwordSet::first(1) }; 2],
        }
    }

    /// The header that just suits a whole pipeline.
    pub(super) fn new(
        inputs: &[InputShader],
        flags: PipelineFlags,
        ray_format: RayFormat,
        by_reference: bool,
    ) -> Self {
        let inputs = || inputs.iter().filter(|input| !input.is_hand_written);
        let has_sites = inputs().any(|input| input.sites().next().is_some());
        let mut header = Self {
            link: Link::Whole,
            ray_format,
            // With no caller in sight, any dword of a payload may matter.
            by_reference: by_reference || !has_sites || !inputs().all(InputShader::passes_by_value),
            launch_axes: DwordSet::default(),
            attributes: DwordSet::default(),
            has_hit_kind: false,
            pipeline_flags: flags.ray_flags(),
            areas: Default::default(),
        };
        inputs().for_each(|input| header.make_room_for(input));

        let [ray, callable] = &mut header.areas;
        let forwards_to_callable = |input: &InputShader| {
            input.sites().any(|(call, payload)| {
                Channel::of_call(call) != Channel::of_stage(input.shader.stage)
                    && payload.is_some_and(|payload| payload.root == Root::Payload)
            })
        };
        if inputs().any(forwards_to_callable) {
            ray.loaded = ray.loaded.or(callable.loaded);
            callable.words = callable.words.max(ray.words);
        }
        if header.by_reference {
            header.areas = [Area { link: 0, words: 1, loaded: DwordSet::first(1) }; 2];
        }

        // Xe-HPG keeps a store in its L1 only from a multiple of 16 bytes.
        let link_after = |end: u32| (end + 4).next_multiple_of(16) - 4;
        let has_attributes =
            header.has_hit_kind || header.attributes.end() > header.attributes_in_hit();
        let mut end =
            if has_attributes { header.attributes_start() + 4 * ATTRIBUTE_WORDS } else { HIT_KIND };
        let [ray, callable] = &mut header.areas;
        callable.link = link_after(end);
        if inputs().any(|input| {
            input.shader.stage == Stage::Callable || input.info.uses(Intrinsic::ExecuteCallable)
        }) {
            end = callable.end();
        }
        ray.link = link_after(end);
        header
    }

    pub(super) fn area(&self, channel: Channel) -> Area {
        self.areas[channel as usize]
    }

    /// Whether a site of one channel overwrites the memory of another.
    pub(super) fn shares_area(&self, a: Channel, b: Channel) -> bool {
        a == b || self.link == Link::Separate
    }

    /// Where the frames start.
    pub(super) fn end(&self) -> u32 {
        self.area(Channel::Ray).end()
    }

    fn make_room_for(&mut self, input: &InputShader) {
        let InputShader { shader, info, .. } = input;
        let area = &mut self.areas[Channel::of_stage(shader.stage) as usize];
        area.loaded = area.loaded.or(info.payload.loaded);
        area.words = area.words.max(info.payload.loaded.or(info.payload.stored).end());
        for (call, payload) in input.sites() {
            let words = payload.and_then(|payload| input.local_words(payload));
            let area = &mut self.areas[Channel::of_call(call) as usize];
            area.words = area.words.max(words.unwrap_or(0));
        }

        if shader.stage != Stage::RayGen {
            let axis = |call| constant_argument(&shader.function, call, 0);
            let axes = info.calls_to(Intrinsic::LaunchId).map(axis).collect();
            self.launch_axes = self.launch_axes.or(axes);
        }
        if input.geometry.is_some_and(|geometry| geometry != Geometry::Triangles) {
            self.has_hit_kind |= info.uses(Intrinsic::HitKind);
            self.attributes = self.attributes.or(info.attributes_read());
        }
    }
}
