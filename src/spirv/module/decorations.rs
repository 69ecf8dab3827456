//! The decorations of each ID, as linked lists in one vector.

use spirv::{BuiltIn, Decoration, Op};

use super::Module;
use crate::Result;
use crate::spirv::faults::Limit;
use crate::spirv::words::{Id, Instruction, constant_data};

#[derive(Clone, Copy)]
pub(in crate::spirv) struct Link {
    pub(in crate::spirv) kind: Decoration,
    /// The first literal or ID, or 0.
    pub(in crate::spirv) value: u32,
    pub(in crate::spirv) member: Option<u32>,
    /// One more than the index of the ID's previous decoration, or 0.
    previous: u32,
    /// How many of the ID's decorations, up to this one, name no member.
    whole: u32,
}

impl Module<'_> {
    /// The decorations of an ID and of its members.
    pub(in crate::spirv) fn decorations(&self, id: Id) -> impl Iterator<Item = &Link> {
        std::iter::successors(self.link(self.ids[id].decorations), |link| self.link(link.previous))
    }

    pub(in crate::spirv) fn decoration(&self, id: Id, kind: Decoration) -> Option<u32> {
        self.decorations(id).find(|link| link.kind == kind).map(|link| link.value)
    }

    fn link(&self, number: u32) -> Option<&Link> {
        self.decorations.get((number as usize).checked_sub(1)?)
    }

    pub(super) fn index_decoration(&mut self, inst: Instruction) -> Result<()> {
        let target = inst.id(0)?;
        if !matches!(inst.op, Op::GroupDecorate | Op::GroupMemberDecorate) {
            let on_member = matches!(inst.op, Op::MemberDecorate | Op::MemberDecorateIdEXT);
            let member = on_member.then(|| inst.word(1)).transpose()?;
            let at = 1 + usize::from(member.is_some());
            if inst.word(at)? == constant_data::UTF_ENCODED {
                return Ok(());
            }
            let kind = inst.enumerant(at, Decoration::from_u32)?;
            return self.decorate(target, member, kind, inst.optional(at + 1).unwrap_or(0));
        }
        let group: Vec<Link> = self.decorations(target).copied().collect();
        let on_members = inst.op == Op::GroupMemberDecorate;
        for at in (1..inst.len()).step_by(1 + usize::from(on_members)) {
            let member = on_members.then(|| inst.word(at + 1)).transpose()?;
            for link in &group {
                self.decorate(inst.id(at)?, member, link.kind, link.value)?;
            }
        }
        Ok(())
    }

    fn decorate(
        &mut self,
        id: Id,
        member: Option<u32>,
        kind: Decoration,
        value: u32,
    ) -> Result<()> {
        if (kind, value) == (Decoration::BuiltIn, BuiltIn::WorkgroupSize as u32) {
            self.workgroup_size = Some(id);
        }
        let previous = self.facts_mut(id)?.decorations;
        let whole = self.link(previous).map_or(0, |link| link.whole) + u32::from(member.is_none());
        Limit::DECORATIONS.check(whole as usize)?;
        Limit::ALL_DECORATIONS.check(self.decorations.len())?;
        self.decorations.push(Link { kind, value, member, previous, whole });
        self.ids[id].decorations = self.decorations.len() as u32;
        Ok(())
    }
}
