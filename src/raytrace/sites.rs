//! What the whole pipeline shows about its traces and calls.
//!
//! The tables are the runtime's, so a site can reach any shader of the right stage. Even so, the
//! set of sites says where each stage can return to, and whether frames can nest without bound.
//! A library sees only its own sites, and so concludes nothing from them.

use std::ops::Range;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst, Value};

use super::body::Body;
use super::header::{Channel, Header};
use super::separate;
use crate::ir::{for_each_use, instructions, unsigned_constant};
use crate::lower::info::DwordSet;
use crate::lower::structures::ray_flags::{ALL, SKIP_CLOSEST_HIT, TERMINATE_ON_FIRST_HIT};
use crate::{Link, Stage};

/// With more sites than this to return to, each lane of the widest thread could go its own way, and
/// BTD does better by regrouping the lanes.
const MAX_DIRECT_RETURNS: usize = 16;
/// A link keeps at most this many bits for the top of the stack, which cover the largest stack.
const TOP_BITS: u32 = 20;

/// A site's number, which is also its index in [`Sites::all`].
pub(super) type SiteId = u32;

/// A trace or a call.
pub(super) struct Site {
    /// The index of its body.
    pub body: usize,
    pub call: Inst,
    pub kind: SiteKind,
    /// What its link calls it: its [`SiteId`], or in a library its position in its body.
    pub number: u32,
    /// The ray flags, if they are constant.
    pub flags: Option<u32>,
    /// The dwords of the payload that are stored for the callee.
    pub passed: DwordSet,
    /// The dwords of the payload that the caller uses afterwards.
    pub used: DwordSet,
    /// Once the body is split: where it resumes, given each dword of the payload and then the link.
    pub resume: Option<Block>,
}

/// Sites of one kind most likely share a payload type, and the same stages return to them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SiteKind {
    pub channel: Channel,
    skips_closest_hit: bool,
    pub words: u32,
}

impl SiteKind {
    fn reaches(self, stage: Stage) -> bool {
        match stage {
            Stage::ClosestHit => self.channel == Channel::Ray && !self.skips_closest_hit,
            Stage::Miss | Stage::Callable => self.channel == Channel::of_stage(stage),
            _ => false,
        }
    }
}

/// All sites of one kind.
pub(super) struct SiteFamily {
    pub kind: SiteKind,
    pub sites: Range<SiteId>,
    pub used: DwordSet,
}

/// Every trace and call of a pipeline, sorted by kind, or of a library, sorted by body.
pub(super) struct Sites {
    pub all: Vec<Site>,
    /// The callers of the shaders. A library knows none.
    pub families: Vec<SiteFamily>,
    /// Whether a hit or miss shader can run within another of its stage.
    pub hits_nest: bool,
    callables_nest: bool,
    /// Whether the callers' code is too large to share a kernel with the shaders that return to it.
    pub callers_are_too_large: bool,
    pub link: Link,
    has_constants: bool,
}

impl Sites {
    pub(super) fn find(bodies: &[Body], header: &Header, has_constants: bool) -> Self {
        let mut all = Vec::new();
        for (index, body) in bodies.iter().enumerate().filter(|(_, body)| !body.calls.is_empty()) {
            let used_values = used_values(&body.shader.function);
            let describe =
                |(number, &call)| describe((index, number), body, call, header, &used_values);
            all.extend((0..).zip(&body.calls).map(describe));
        }
        let families = match header.link {
            Link::Whole => sort_into_families(&mut all),
            Link::Separate => Vec::new(),
        };
        let nests = |stage| {
            all.iter()
                .any(|site| bodies[site.body].shader.stage == stage && site.kind.reaches(stage))
        };
        let hits_nest = nests(Stage::ClosestHit) || nests(Stage::Miss);
        let callables_nest = nests(Stage::Callable);
        let (link, callers_are_too_large) = (header.link, false);
        Self {
            all,
            families,
            hits_nest,
            callables_nest,
            callers_are_too_large,
            link,
            has_constants,
        }
    }

    /// The sites of each of so many bodies.
    pub(super) fn by_body(&self, bodies: usize) -> Vec<Vec<SiteId>> {
        let mut by_body = vec![Vec::new(); bodies];
        for (id, site) in (0..).zip(&self.all) {
            by_body[site.body].push(id);
        }
        by_body
    }

    /// In a library: the KSPs of its identifier that a shader's sites take in turn.
    pub(super) fn return_slots(&self, stage: Stage) -> &'static [u32] {
        separate::return_slots(stage, self.has_constants)
    }

    /// The sites that resume through the same KSP as `first`, whose shader has this stage.
    pub(super) fn sharing_ksp(&self, first: SiteId, stage: Stage) -> impl Iterator<Item = SiteId> {
        let step = match self.link {
            Link::Whole => self.all.len(),
            Link::Separate => self.return_slots(stage).len(),
        };
        let body = self.all[first as usize].body;
        let ids = (first..self.all.len() as SiteId).step_by(step);
        ids.take_while(move |&id| self.all[id as usize].body == body)
    }

    pub(super) fn has(&self, channel: Channel) -> bool {
        self.families.iter().any(|family| family.kind.channel == channel)
    }

    /// The families that a stage can return to, with their indices.
    pub(super) fn callers(&self, stage: Stage) -> impl Iterator<Item = (usize, &SiteFamily)> {
        self.families.iter().enumerate().filter(move |(_, family)| family.kind.reaches(stage))
    }

    fn caller_count(&self, stage: Stage) -> usize {
        self.callers(stage).map(|(_, family)| family.sites.len()).sum()
    }

    /// Whether a stage goes on with its caller's code in its own thread, instead of spawning it.
    pub(super) fn returns_directly(&self, stage: Stage) -> bool {
        !self.callers_are_too_large && (1..=MAX_DIRECT_RETURNS).contains(&self.caller_count(stage))
    }

    /// For a profile, if a stage of a whole pipeline has callers but does not go on with their code.
    pub(super) fn why_returns_by_spawning(&self, stage: Stage) -> Option<&'static str> {
        match self.caller_count(stage) {
            0 => None,
            _ if self.returns_directly(stage) => None,
            1..=MAX_DIRECT_RETURNS => Some(
                "it returns by spawning a thread, since its callers' code is too large to share its kernel",
            ),
            _ => Some(
                "it returns by spawning a thread, since it can return to more places than a thread has lanes",
            ),
        }
    }

    /// Whether some shader goes on with the code of this body in its own thread.
    pub(super) fn is_returned_to_directly(&self, body: usize) -> bool {
        let stages = [Stage::ClosestHit, Stage::Miss, Stage::Callable].into_iter();
        let callers =
            stages.filter(|&it| self.returns_directly(it)).flat_map(|it| self.callers(it));
        callers
            .flat_map(|(_, family)| family.sites.clone())
            .any(|id| self.all[id as usize].body == body)
    }

    /// The dwords of the payload that some caller of a stage uses.
    pub(super) fn used_after(&self, stage: Stage) -> DwordSet {
        self.callers(stage).fold(DwordSet::default(), |used, (_, family)| used.or(family.used))
    }

    /// Whether a stage cannot return without its link.
    pub(super) fn needs_link(&self, stage: Stage) -> bool {
        self.caller_count(stage) != 1 || self.carries_top(Channel::of_stage(stage))
    }

    /// Whether a stage's frame starts where its link says, instead of at a constant offset.
    pub(super) fn has_moving_frame(&self, stage: Stage) -> bool {
        match stage {
            Stage::RayGen => false,
            _ if self.link == Link::Separate => true,
            Stage::Callable => self.callables_nest,
            _ => self.hits_nest,
        }
    }

    /// Whether a channel's links hold the top of the stack.
    pub(super) fn carries_top(&self, channel: Channel) -> bool {
        self.link == Link::Separate
            || self.hits_nest
            || (channel == Channel::Callable && self.callables_nest)
    }

    /// A link is the site's number, shifted left by this much, plus the top of the stack.
    pub(super) fn link_shift(&self, channel: Channel) -> u32 {
        if self.link == Link::Separate {
            return TOP_BITS;
        }
        let spare_bits = (self.all.len() as u32).leading_zeros();
        if self.carries_top(channel) { spare_bits.min(TOP_BITS) } else { 0 }
    }

    /// Whether some ray may have all the flags of `set` and none of `clear`.
    pub(super) fn may_have_flags(&self, set: u32, clear: u32) -> bool {
        let mut traces = self.all.iter().filter(|site| site.kind.channel == Channel::Ray);
        !self.has(Channel::Ray)
            || traces.any(|site| site.flags.is_none_or(|flags| flags & (set | clear) == set))
    }

    /// Whether some ray may end at the first hit that a shader accepts.
    pub(super) fn may_stop_at_first_hit(&self) -> bool {
        self.may_have_flags(TERMINATE_ON_FIRST_HIT, 0)
    }
}

/// Sorts the sites of a whole pipeline into families, and numbers them.
fn sort_into_families(all: &mut [Site]) -> Vec<SiteFamily> {
    all.sort_by_key(|site| site.kind);
    (0..).zip(&mut *all).for_each(|(id, site)| site.number = id);
    let mut end = 0;
    let family = |members: &[Site]| {
        let sites = end..end + members.len() as SiteId;
        end = sites.end;
        let used = members.iter().fold(DwordSet::default(), |used, site| used.or(site.used));
        SiteFamily { kind: members[0].kind, sites, used }
    };
    all.chunk_by(|a, b| a.kind == b.kind).map(family).collect()
}

fn describe(
    (index, number): (usize, u32),
    body: &Body,
    (call, channel): (Inst, Channel),
    header: &Header,
    used_values: &SecondaryMap<Value, bool>,
) -> Site {
    let dfg = &body.shader.function.dfg;
    let (arguments, results) = (dfg.inst_args(call), dfg.inst_results(call));
    let flags = (channel == Channel::Ray).then(|| unsigned_constant(dfg, arguments[1])).flatten();
    let flags = flags.map(|flags| flags as u32 & ALL);
    let skips_closest_hit = flags.is_some_and(|flags| flags & SKIP_CLOSEST_HIT != 0);
    let kind = SiteKind { channel, skips_closest_hit, words: results.len() as u32 };

    let words_where = |values: &[Value], test: &dyn Fn(Value) -> bool| -> DwordSet {
        (0..).zip(values).filter(|&(_, &value)| test(value)).map(|(word, _)| word).collect()
    };
    let used = words_where(results, &|value| used_values[value]);
    let payload = &arguments[arguments.len() - results.len()..];
    let defined = words_where(payload, &|value| value != body.undefined);
    // A null record changes nothing, so what is used afterwards has to be there before.
    let passed = defined.and(used.or(header.area(channel).loaded));
    Site { body: index, call, kind, number, flags, passed, used, resume: None }
}

fn used_values(function: &Function) -> SecondaryMap<Value, bool> {
    let mut used = SecondaryMap::from(vec![false; function.dfg.num_values()]);
    for inst in instructions(function) {
        for_each_use(&function.dfg, inst, |value| used[value] = true);
    }
    used
}
