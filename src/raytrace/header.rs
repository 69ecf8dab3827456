//! The start of every software stack: the fixed places through which shaders pass values.
//!
//! In order: the launch ID, the kind and attributes of a procedural hit, the callable channel and
//! the ray channel. Raygen's frame follows at once, so that its saves can share a message with the
//! payload.

use super::builtins::Geometry;
use super::source::Source;
use super::survey::{Root, Words};
use crate::{Intrinsic, Stage};

pub(super) const LAUNCH_ID: u32 = 0;
pub(super) const HIT_KIND: u32 = 12;
/// Where attribute 0 would be. The first [`ATTRIBUTES_IN_HIT`] travel as the barycentrics.
pub(super) const ATTRIBUTES: u32 = 8;
pub(super) const ATTRIBUTES_IN_HIT: u32 = 2;
pub(super) const ATTRIBUTE_WORDS: u32 = 8;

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
    /// The size of the largest payload.
    pub words: u32,
    /// The dwords that some shader loads.
    pub loaded: Words,
}

impl Area {
    pub(super) fn payload(self) -> u32 {
        self.link + 4
    }

    pub(super) fn end(self) -> u32 {
        self.payload() + 4 * self.words
    }
}

pub(super) struct Header {
    /// Whether every payload is one dword: the offset of the real one in the software stack.
    pub by_reference: bool,
    /// The axes of the launch ID that shaders other than raygen read.
    pub launch_axes: Words,
    /// The attributes that some closest-hit shader reads from a procedural hit.
    pub attributes: Words,
    /// Whether one reads the kind of such a hit.
    pub has_hit_kind: bool,
    areas: [Area; 2],
}

impl Header {
    pub(super) fn new(sources: &[Source]) -> Self {
        let sources = || sources.iter().filter(|source| !source.is_hand_written);
        let has_sites = sources().any(|source| source.sites().next().is_some());
        let mut header = Self {
            // With no caller in sight, any dword of a payload may matter.
            by_reference: !has_sites || !sources().all(Source::passes_by_value),
            launch_axes: Words::default(),
            attributes: Words::default(),
            has_hit_kind: false,
            areas: Default::default(),
        };
        sources().for_each(|source| header.make_room_for(source));

        let [ray, callable] = &mut header.areas;
        let forwards_to_callable = |source: &Source| {
            source.sites().any(|(call, payload)| {
                Channel::of_call(call) != Channel::of_stage(source.shader.stage)
                    && payload.is_some_and(|payload| payload.root == Root::Payload)
            })
        };
        if sources().any(forwards_to_callable) {
            ray.loaded = ray.loaded.or(callable.loaded);
            callable.words = callable.words.max(ray.words);
        }
        if header.by_reference {
            header.areas = [Area { link: 0, words: 1, loaded: Words::first(1) }; 2];
        }

        // Xe-HPG keeps a store in its L1 only from a multiple of 16 bytes.
        let link_after = |end: u32| (end + 4).next_multiple_of(16) - 4;
        let has_attributes = header.has_hit_kind || header.attributes.end() > ATTRIBUTES_IN_HIT;
        let mut end = if has_attributes { ATTRIBUTES + 4 * ATTRIBUTE_WORDS } else { HIT_KIND };
        let [ray, callable] = &mut header.areas;
        callable.link = link_after(end);
        if sources().any(|source| {
            source.shader.stage == Stage::Callable || source.survey.uses(Intrinsic::ExecuteCallable)
        }) {
            end = callable.end();
        }
        ray.link = link_after(end);
        header
    }

    pub(super) fn area(&self, channel: Channel) -> Area {
        self.areas[channel as usize]
    }

    /// Where the frames start.
    pub(super) fn end(&self) -> u32 {
        self.area(Channel::Ray).end()
    }

    fn make_room_for(&mut self, source: &Source) {
        let Source { shader, survey, .. } = source;
        let area = &mut self.areas[Channel::of_stage(shader.stage) as usize];
        area.loaded = area.loaded.or(survey.payload.loaded);
        area.words = area.words.max(survey.payload.loaded.or(survey.payload.stored).end());
        for (call, payload) in source.sites() {
            let words = payload.and_then(|payload| source.local_words(payload));
            let area = &mut self.areas[Channel::of_call(call) as usize];
            area.words = area.words.max(words.unwrap_or(0));
        }

        if shader.stage != Stage::RayGen {
            let axis = |call| super::emit::constant_argument(&shader.function, call, 0);
            let axes = survey.calls_to(Intrinsic::LaunchId).map(axis).collect();
            self.launch_axes = self.launch_axes.or(axes);
        }
        if source.geometry.is_some_and(|geometry| geometry != Geometry::Triangles) {
            self.has_hit_kind |= survey.uses(Intrinsic::HitKind);
            self.attributes = self.attributes.or(survey.attributes_read());
        }
    }
}
