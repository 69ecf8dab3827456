//! Groups the loads and the stores of a block into wide messages.
//!
//! A group of loads is sent where its first member stands, and one of stores where its last does.
//! So a group stays open only until an access that may overlap it comes between.

use std::ops::Range;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Inst, Value};
use smallvec::SmallVec;

use crate::MemoryRegion;
use crate::analysis::AliasSet;
use crate::codegen::Facts;

/// Bounds on the search, which keep its cost linear.
const OPEN_GROUPS: usize = 16;
const GROUP_MEMBERS: usize = 64;

/// The most dwords that a message moves for each lane, and that a block load does (isa.md 7).
const LANE_DWORDS: u8 = 8;
const BLOCK_DWORDS: u8 = 64;
/// The most that Mesa moves for each lane in shared memory.
const SHARED_LANE_DWORDS: u8 = 4;

/// What grouping sees of a function, in the order of the layout.
pub(super) enum Event {
    Access(Access),
    /// Something that may read or write any memory that is not read-only.
    Effect,
    /// What no access may pass, such as the end of a block.
    Barrier,
}

/// A load or a store.
pub(super) struct Access {
    pub stream: Stream,
    pub member: Member,
    /// Whether it may share a message, which moves whole, aligned dwords.
    pub can_merge: bool,
    /// The bytes of the globals that it loads, if they are known and whole dwords.
    pub globals: Option<Range<u32>>,
}

/// What the accesses of one message have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stream {
    pub base: Value,
    pub region: MemoryRegion,
    pub is_store: bool,
    pub readonly: bool,
    /// Whether it bypasses L1. Such a message touches no byte that it was not asked for.
    pub is_coherent: bool,
}

#[derive(Clone, Copy)]
pub(in crate::codegen) struct Member {
    pub inst: Inst,
    pub offset: i64,
    pub bytes: i64,
    /// Its index among the events.
    pub index: u32,
    /// How many bytes can be read from its address on.
    pub readable: u32,
}

impl Member {
    fn end(&self) -> i64 {
        self.offset + self.bytes
    }
}

/// The accesses that one message serves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::codegen) struct Group {
    pub dwords: u8,
    /// The start and the end in [`Groups::members`], which lists them by ascending offset.
    members: (u32, u32),
}

/// How a load or a store is served.
#[derive(Clone, Copy, Default)]
pub(in crate::codegen) enum Role {
    /// It is not of whole, aligned dwords, so it has a message to itself.
    #[default]
    Alone,
    /// It reads the preloaded globals, so many bytes into them.
    Preloaded { start: u32 },
    /// Its group's message is sent here, with an address for each lane.
    SendsLanes { group: Group },
    /// Its group's message is sent here, as a block load from one uniform address.
    SendsBlock { group: Group },
    /// Another member sends its message.
    Follows,
}

/// Accesses of one stream that more may yet join.
struct Candidates {
    stream: Stream,
    members: SmallVec<[Member; 8]>,
}

#[derive(Default)]
pub(in crate::codegen) struct Groups {
    pub roles: SecondaryMap<Inst, Role>,
    members: Vec<Member>,
}

impl Groups {
    /// `preloaded` finds a range of the globals among the bytes that are in registers.
    pub(super) fn plan(
        events: &[Event],
        facts: &Facts,
        preloaded: impl Fn(&Range<u32>) -> Option<u32>,
    ) -> Self {
        let mut planner = Planner { groups: Self::default(), open: Vec::new(), facts };
        planner.groups.roles.resize(facts.shader.function.dfg.num_insts());
        planner.groups.members.reserve(events.len());
        for event in events {
            match event {
                Event::Access(access) => match access.globals.as_ref().and_then(&preloaded) {
                    Some(start) => {
                        planner.groups.roles[access.member.inst] = Role::Preloaded { start }
                    }
                    None => planner.add(access),
                },
                Event::Effect => planner.close(|open| !open.stream.readonly),
                Event::Barrier => planner.close(|_| true),
            }
        }
        planner.groups
    }

    pub(super) fn all(&self) -> impl Iterator<Item = Group> {
        self.roles.values().filter_map(|role| match *role {
            Role::SendsLanes { group } | Role::SendsBlock { group } => Some(group),
            _ => None,
        })
    }

    pub(in crate::codegen) fn members(&self, group: Group) -> &[Member] {
        &self.members[group.members.0 as usize..group.members.1 as usize]
    }

    /// Cuts the candidates into groups, each as long as it can be.
    fn cut(&mut self, Candidates { stream, members }: &mut Candidates, facts: &Facts) {
        let Stream { base, region, is_store, is_coherent, .. } = *stream;
        let (is_exact, is_scratch) = (is_store || is_coherent, region == MemoryRegion::Private);
        let is_block = !is_exact && !is_scratch && !facts.divergence.is_divergent(base);
        // Another thread may be writing the shared bytes between two members.
        let is_exact = is_exact || region == MemoryRegion::Shared;
        let longest = match (is_block, is_scratch) {
            (true, _) => BLOCK_DWORDS,
            (false, true) => facts.config.description().scratch_dwords,
            (false, false) if region == MemoryRegion::Shared => SHARED_LANE_DWORDS,
            (false, false) => LANE_DWORDS,
        };
        // A message moves at most 8 GRFs.
        let is_wide = !is_block && facts.config.is_double_width();
        let longest = if is_wide { longest.min(LANE_DWORDS / 2) } else { longest };
        members.sort_unstable_by_key(|member| member.offset);
        let mut rest = &members[..];
        while !rest.is_empty() {
            let (count, dwords) = longest_message(rest, longest.into(), is_exact);
            let (members, later) = rest.split_at(count);
            let start = self.members.len() as u32;
            let group = Group { dwords, members: (start, start + count as u32) };
            let indices = members.iter().map(|member| member.index);
            let sender = if is_store { indices.max() } else { indices.min() };
            for member in members {
                self.roles[member.inst] = match Some(member.index) == sender {
                    true if is_block => Role::SendsBlock { group },
                    true => Role::SendsLanes { group },
                    false => Role::Follows,
                };
            }
            self.members.extend_from_slice(members);
            rest = later;
        }
    }
}

struct Planner<'a> {
    groups: Groups,
    open: Vec<Candidates>,
    facts: &'a Facts<'a>,
}

impl Planner<'_> {
    fn add(&mut self, &Access { stream, member, can_merge, .. }: &Access) {
        self.close(|Candidates { stream: other, members }| {
            let overlaps = |it: &Member| it.offset < member.end() && member.offset < it.end();
            let is_coherent = stream.is_coherent || other.is_coherent;
            let can_pass = match is_coherent {
                true => *other == stream,
                false => other.is_store && other.base == stream.base,
            };
            let apart = || can_pass && !members.iter().any(overlaps);
            let ordered = (stream.is_store || other.is_store || is_coherent)
                && !(stream.readonly || other.readonly)
                && AliasSet::of(stream.region).overlap(AliasSet::of(other.region));
            let is_full = *other == stream && members.len() == GROUP_MEMBERS;
            is_full || ordered && !apart()
        });
        if !can_merge {
            return;
        }
        if let Some(group) = self.open.iter_mut().find(|group| group.stream == stream) {
            return group.members.push(member);
        }
        if self.open.len() == OPEN_GROUPS {
            let oldest = self.open[0].stream;
            self.close(|group| group.stream == oldest);
        }
        self.open.push(Candidates { stream, members: smallvec::smallvec![member] });
    }

    fn close(&mut self, ends: impl Fn(&Candidates) -> bool) {
        self.open.retain_mut(|group| {
            let ends = ends(group);
            if ends {
                self.groups.cut(group, self.facts);
            }
            !ends
        });
    }
}

/// How many of the members one message can serve, and its length in dwords. An exact message covers
/// nothing but its members.
fn longest_message(members: &[Member], longest: i64, is_exact: bool) -> (usize, u8) {
    // A hole is cheaper than another message while it wastes little of this one.
    let widest_hole = match longest {
        _ if is_exact => 0,
        ..=8 => 16,
        _ => 64,
    };
    let first = members[0];
    let (mut best, mut end) = ((1, first.bytes / 4), first.end());
    for (index, member) in members.iter().enumerate().skip(1) {
        if member.offset - end > widest_hole || (member.offset - first.offset) % 4 != 0 {
            break;
        }
        end = end.max(member.end());
        let span = (end - first.offset) / 4;
        let dwords =
            if span <= 4 { span } else { (span.cast_unsigned().next_power_of_two()).cast_signed() };
        if dwords > longest {
            break;
        }
        // A load may run on to a legal length only through bytes that are known to exist.
        let last_known = members.last().map_or(end, Member::end).min(end + widest_hole);
        let known = (last_known - first.offset).max(first.readable.into());
        if dwords == span || (!is_exact && 4 * dwords <= known) {
            best = (index + 1, dwords);
        }
    }
    (best.0, best.1 as u8)
}
