//! Decides which message serves each load and store. Neighbours share a wide one, and reads of the
//! globals need none, since the thread preloads them.

mod groups;

use std::fmt;

use cranelift_codegen::ir::{Inst, InstructionData};

pub(super) use groups::{Group, Groups, Role};

use self::groups::{Access, Event, Member, Stream};
use super::Facts;
use super::preload::{self, Preload};
use super::transfer::Transfer;
use crate::analysis::Address;
use crate::ir::Effect;
use crate::{MemoryRegion, RuntimeRegion};

pub(crate) struct MemoryPlan {
    pub(super) preload: Preload,
    pub(super) groups: Groups,
}

/// `runtime_values` is the plan that legalization made.
pub(crate) fn run(facts: &Facts, runtime_values: &[RuntimeRegion]) -> MemoryPlan {
    let (function, order) = (&facts.shader.function, &facts.order);
    let mut wanted = Vec::with_capacity(runtime_values.len() + 32);
    wanted.extend(runtime_values.iter().copied().map(preload::bytes_of));
    let mut events = Vec::with_capacity(function.dfg.num_insts() / 2);
    let mut writes_globals = false;

    for inst in order.blocks().flat_map(|block| function.layout.block_insts(block)) {
        let data = &function.dfg.insts[inst];
        let opcode = data.opcode();
        if let InstructionData::Call { func_ref, .. } = *data {
            let Some(intrinsic) = facts.intrinsics.get(func_ref) else { continue };
            wanted.extend(preload::fields_read_by(intrinsic, facts.config.target));
            events.extend((intrinsic.effect() == Effect::Barrier).then_some(Event::Barrier));
        } else if opcode.is_terminator() {
            events.push(Event::Barrier);
        } else if opcode.other_side_effects() || opcode.can_load() || opcode.can_store() {
            let address = facts.regions.of_access(function, inst);
            let in_globals = address.is_some_and(|at| at.region == MemoryRegion::Globals);
            writes_globals |= in_globals && opcode.can_store();
            let transfer = Transfer::of(function, order, inst).zip(address);
            let access = transfer.map(|(it, at)| describe(inst, &it, at, events.len() as u32));
            wanted.extend(access.as_ref().and_then(|access| access.globals.clone()));
            events.push(access.map_or(Event::Effect, Event::Access));
        }
    }
    let preload = Preload::new(wanted, facts.config);
    let preloaded = |range: &_| preload.find(range).filter(|_| !writes_globals);
    let groups = Groups::plan(&events, facts, preloaded);
    MemoryPlan { preload, groups }
}

fn describe(inst: Inst, transfer: &Transfer, address: Address, index: u32) -> Access {
    let &Transfer { base, offset, flags, ty, stored, is_atomic } = transfer;
    let (region, bytes, is_store) = (address.region, ty.bytes(), stored.is_some());
    let is_coherent = transfer.is_coherent(region);
    let start = address.offset.and_then(|offset| u32::try_from(offset).ok());
    let is_in_globals = |start: &u32| {
        let is_whole = start.is_multiple_of(4) && bytes >= 4;
        region == MemoryRegion::Globals
            && !is_store
            && !is_atomic
            && is_whole
            && *start < u32::MAX / 2
    };
    let readable = address.dereferenceable.unwrap_or(0);
    Access {
        stream: Stream { base, region, is_store, readonly: transfer.is_constant(), is_coherent },
        member: Member { inst, offset, bytes: bytes.into(), index, readable },
        // A qword that is split into dwords is no longer atomic.
        can_merge: (flags.aligned() || address.alignment >= 4)
            && !(is_atomic && region == MemoryRegion::Shared)
            && (bytes == 4 || bytes == 8 && !is_coherent),
        globals: start.filter(is_in_globals).map(|start| start..start + bytes),
    }
}

impl MemoryPlan {
    /// The kernel's CLIF, and then the plan as comments.
    pub(crate) fn display(&self, facts: &Facts) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            writeln!(
                f,
                "{}; preloaded bytes of the globals: {:?}",
                facts.shader,
                self.preload.pieces()
            )?;
            for group in self.groups.all() {
                writeln!(f, "; one message of {} dwords:", group.dwords)?;
                for member in self.groups.members(group) {
                    writeln!(f, ";     {}", facts.shader.function.dfg.display_inst(member.inst))?;
                }
            }
            Ok(())
        })
    }
}
