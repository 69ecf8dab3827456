//! Groups the loads and the stores of a block into wide messages.
//!
//! A group of loads is sent where its first member stands, and one of stores where its last does.
//! So a group stays open only until an access that may overlap it comes between.

use std::ops::Range;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Inst, Value};
use smallvec::SmallVec;

use crate::analysis::Divergence;
use crate::codegen::mir::Spaces;
use crate::{MemoryRegion, Target};

/// Bounds on the search, which keep its cost linear.
const OPEN_GROUPS: usize = 16;
const GROUP_MEMBERS: usize = 64;

/// The most dwords that a message moves for each lane, and that a block load does (isa.md 7).
const LANE_DWORDS: u8 = 8;
const BLOCK_DWORDS: u8 = 64;

/// What merging sees of a function, in the order of the layout.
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
pub(super) struct Member {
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

/// One message.
pub(super) struct Merged {
    pub stream: Stream,
    /// Whether it is a block load.
    pub uniform: bool,
    pub offset: i64,
    pub dwords: u8,
    /// In [`Merges::members`], by ascending offset.
    pub members: Range<usize>,
}

#[derive(Clone, Copy, Default)]
pub(super) enum Role {
    /// It is not of whole, aligned dwords, so it has a message to itself.
    #[default]
    Alone,
    /// It reads the globals that are in registers, so many bytes into them.
    Resident(u32),
    /// The message is sent here.
    Sends(u32),
    /// Another member sends its message.
    Follows,
}

struct Group {
    stream: Stream,
    members: SmallVec<[Member; 8]>,
}

#[derive(Default)]
pub(super) struct Merges {
    pub roles: SecondaryMap<Inst, Role>,
    pub messages: Vec<Merged>,
    pub members: Vec<Member>,
}

impl Merges {
    /// `resident` finds a range of the globals among those that are in registers.
    pub(super) fn plan(
        events: &[Event],
        inst_count: usize,
        divergence: &Divergence,
        target: Target,
        resident: impl Fn(&Range<u32>) -> Option<u32>,
    ) -> Self {
        let mut planner = Planner { merges: Self::default(), open: Vec::new(), divergence, target };
        planner.merges.roles.resize(inst_count);
        planner.merges.members.reserve(events.len());
        for event in events {
            match event {
                Event::Access(access) => match access.globals.as_ref().and_then(&resident) {
                    Some(at) => planner.merges.roles[access.member.inst] = Role::Resident(at),
                    None => planner.add(access),
                },
                Event::Effect => planner.close(|group| !group.stream.readonly),
                Event::Barrier => planner.close(|_| true),
            }
        }
        planner.merges
    }

    /// Cuts a group into messages, each as long as it can be.
    fn split(
        &mut self,
        Group { stream, members }: &mut Group,
        divergence: &Divergence,
        target: Target,
    ) {
        let Stream { base, region, is_store, is_coherent, .. } = *stream;
        let (is_exact, is_scratch) = (is_store || is_coherent, region == MemoryRegion::Private);
        let uniform = !is_exact && !is_scratch && !divergence.is_divergent(base);
        let longest = match (uniform, is_scratch) {
            (true, _) => BLOCK_DWORDS,
            (false, true) => target.description().scratch_dwords,
            (false, false) => LANE_DWORDS,
        };
        members.sort_unstable_by_key(|member| member.offset);
        let mut rest = &members[..];
        while let Some(first) = rest.first() {
            let (count, dwords) = longest_message(rest, longest.into(), is_exact);
            let (members, later) = rest.split_at(count);
            let indices = members.iter().map(|member| member.index);
            let sender = if is_store { indices.max() } else { indices.min() };
            for member in members {
                let sends = Some(member.index) == sender;
                let message = self.messages.len() as u32;
                self.roles[member.inst] = if sends { Role::Sends(message) } else { Role::Follows };
            }
            let start = self.members.len();
            self.members.extend_from_slice(members);
            let (offset, members) = (first.offset, start..start + count);
            self.messages.push(Merged { stream: *stream, uniform, offset, dwords, members });
            rest = later;
        }
    }
}

struct Planner<'a> {
    merges: Merges,
    open: Vec<Group>,
    divergence: &'a Divergence,
    target: Target,
}

impl Planner<'_> {
    fn add(&mut self, &Access { stream, member, can_merge, .. }: &Access) {
        self.close(|Group { stream: other, members }| {
            let overlaps = |it: &Member| it.offset < member.end() && member.offset < it.end();
            let is_coherent = stream.is_coherent || other.is_coherent;
            let can_pass = match is_coherent {
                true => *other == stream,
                false => other.is_store && other.base == stream.base,
            };
            let apart = || can_pass && !members.iter().any(overlaps);
            let ordered = (stream.is_store || other.is_store || is_coherent)
                && !(stream.readonly || other.readonly)
                && Spaces::of(stream.region).overlap(Spaces::of(other.region));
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
        self.open.push(Group { stream, members: smallvec::smallvec![member] });
    }

    fn close(&mut self, ends: impl Fn(&Group) -> bool) {
        self.open.retain_mut(|group| {
            let ends = ends(group);
            if ends {
                self.merges.split(group, self.divergence, self.target);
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
