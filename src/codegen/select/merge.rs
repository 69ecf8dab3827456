//! Groups the loads and the stores of a block into wide messages.
//!
//! A group of loads is sent where its first member stands, and one of stores where its last does.
//! So a group stays open only until an access that may overlap it comes between.

use std::ops::Range;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Inst, InstructionData, Value};
use smallvec::SmallVec;

use super::{Facts, survey};
use crate::ir::Effect;
use crate::{Intrinsic, MemoryRegion};

/// Bounds on the search, which keep its cost linear.
const OPEN_GROUPS: usize = 16;
const GROUP_MEMBERS: usize = 64;

/// A load or store of whole, aligned dwords.
#[derive(Clone, Copy)]
pub(super) struct Member {
    pub inst: Inst,
    pub offset: i64,
    pub bytes: i64,
    /// Its index in the block.
    index: u32,
    /// How many bytes can be read from its address on.
    readable: i64,
}

impl Member {
    fn end(&self) -> i64 {
        self.offset + self.bytes
    }
}

/// One message.
#[derive(Clone)]
pub(super) struct Merged {
    pub base: Value,
    pub region: MemoryRegion,
    pub is_store: bool,
    /// Whether it is a block load.
    pub uniform: bool,
    pub offset: i64,
    pub dwords: u8,
    /// In [`Merges::members`], by ascending offset.
    pub members: Range<usize>,
}

#[derive(Clone, Default)]
pub(super) enum Role {
    /// Not an access of whole, aligned dwords.
    #[default]
    None,
    /// The message is sent here.
    Sends(u32),
    /// Another member sends its message.
    Follows,
}

struct Group {
    base: Value,
    region: MemoryRegion,
    is_store: bool,
    readonly: bool,
    members: SmallVec<[Member; 4]>,
}

#[derive(Default)]
pub(super) struct Merges {
    pub roles: SecondaryMap<Inst, Role>,
    pub messages: Vec<Merged>,
    pub members: Vec<Member>,
    open: Vec<Group>,
}

fn may_overlap(a: MemoryRegion, b: MemoryRegion) -> bool {
    use MemoryRegion::{Application, LocalArguments, Unknown};
    // A shader table is a buffer of the application's.
    let within = |a, b| a == Unknown || (a, b) == (Application, LocalArguments);
    a == b || within(a, b) || within(b, a)
}

impl Merges {
    pub(super) fn plan(&mut self, facts: &Facts, block: Block) {
        let function = &facts.shader.function;
        self.messages.clear();
        self.members.clear();
        for (index, inst) in (0..).zip(function.layout.block_insts(block)) {
            match function.dfg.insts[inst] {
                InstructionData::Load { .. } if is_resident(facts, inst) => {}
                InstructionData::Load { .. } | InstructionData::Store { .. } => {
                    self.add_access(facts, inst, index);
                }
                InstructionData::Call { func_ref, .. } => {
                    let effect = facts.intrinsics.get(func_ref).map(Intrinsic::effect);
                    self.close(facts, |_| effect == Some(Effect::Barrier));
                }
                data if data.opcode().other_side_effects() || data.opcode().can_store() => {
                    self.close(facts, |group| !group.readonly);
                }
                _ => {}
            }
        }
        self.close(facts, |_| true);
    }

    fn add_access(&mut self, facts: &Facts, inst: Inst, index: u32) {
        let function = &facts.shader.function;
        let (dfg, data) = (&function.dfg, &function.dfg.insts[inst]);
        let (Some(address), Some(flags), Some(offset), Some(&base)) = (
            facts.regions.of_access(function, inst),
            data.memflags(),
            data.load_store_offset(),
            dfg.inst_args(inst).last(),
        ) else {
            return;
        };
        let (region, flags, is_store) =
            (address.region, dfg.mem_flags[flags], data.opcode().can_store());
        let readonly = flags.readonly() && !is_store;
        let bytes = dfg.ctrl_typevar(inst).bytes().into();
        let readable = address.dereferenceable.map_or(0, i64::from);
        let member = Member { inst, offset: offset.into(), bytes, index, readable };

        self.close(facts, |group| {
            let overlaps =
                |other: &Member| other.offset < member.end() && member.offset < other.end();
            let apart = group.is_store && group.base == base && !group.members.iter().any(overlaps);
            let ordered = (is_store || group.is_store) && !(readonly || group.readonly);
            ordered && may_overlap(region, group.region) && !apart
        });
        if bytes < 4 || !(flags.aligned() || address.alignment >= 4) {
            return;
        }

        let key = (base, region, is_store, readonly);
        let fits =
            |group: &Group| (group.base, group.region, group.is_store, group.readonly) == key;
        self.close(facts, |group| fits(group) && group.members.len() == GROUP_MEMBERS);
        if let Some(group) = self.open.iter_mut().find(|group| fits(group)) {
            return group.members.push(member);
        }
        if self.open.len() == OPEN_GROUPS {
            let oldest = self.open.remove(0);
            self.split(facts, oldest);
        }
        self.open.push(Group {
            base,
            region,
            is_store,
            readonly,
            members: smallvec::smallvec![member],
        });
    }

    fn close(&mut self, facts: &Facts, ends: impl Fn(&Group) -> bool) {
        while let Some(index) = self.open.iter().position(&ends) {
            let group = self.open.remove(index);
            self.split(facts, group);
        }
    }

    /// Cuts a group into messages, each as long as it can be.
    fn split(&mut self, facts: &Facts, mut group: Group) {
        let Group { base, region, is_store, .. } = group;
        let uniform =
            !is_store && region != MemoryRegion::Private && !facts.divergence.is_divergent(base);
        group.members.sort_unstable_by_key(|member| member.offset);
        let mut rest = &group.members[..];
        while let Some(first) = rest.first() {
            let (count, dwords) = longest_message(rest, is_store, uniform);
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
            self.messages.push(Merged { base, region, is_store, uniform, offset, dwords, members });
            rest = later;
        }
    }
}

/// How many of the members one message can serve, and its length in dwords.
fn longest_message(members: &[Member], is_store: bool, uniform: bool) -> (usize, u8) {
    let (longest, widest_hole) = match (is_store, uniform) {
        (true, _) => (8, 0),
        (false, false) => (8, 16),
        (false, true) => (64, 64),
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
        let known = (last_known - first.offset).max(first.readable);
        if dwords == span || (!is_store && 4 * dwords <= known) {
            best = (index + 1, dwords);
        }
    }
    (best.0, best.1 as u8)
}

/// Whether a load reads a part of the globals that is in registers.
pub(super) fn is_resident(facts: &Facts, inst: Inst) -> bool {
    let range = survey::loaded_by(&facts.shader.function, &facts.regions, inst);
    !facts.survey.writes_globals
        && range.is_some_and(|range| facts.survey.globals.find(&range).is_some())
}
