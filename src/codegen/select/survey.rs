//! One look over the whole function, for what has to be known before the first instruction is
//! selected.

use std::ops::Range;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstructionData, StackSlot, Value};

use super::globals::Plan;
use super::merge::{Access, Event, Member, Merges, Stream};
use super::transfer::Transfer;
use crate::abi::layout::globals;
use crate::analysis::{Address, BlockOrder, Divergence, MemoryRegions};
use crate::codegen::scratch_size;
use crate::ir::{Effect, Intrinsics, for_each_use, unsigned_constant};
use crate::{Intrinsic, MemoryRegion, Result, Target};

pub(super) struct Survey {
    /// Saturating.
    pub uses: SecondaryMap<Value, u8>,
    /// Where the stack slots that are in use lie in a lane's frame.
    pub slots: SecondaryMap<StackSlot, Option<u32>>,
    pub frame_bytes: u32,
    /// The parts of the globals that the thread keeps in registers.
    pub globals: Plan,
    pub merges: Merges,
}

impl Survey {
    pub(super) fn of(
        function: &Function,
        intrinsics: &Intrinsics,
        order: &BlockOrder,
        divergence: &Divergence,
        regions: &MemoryRegions,
        target: Target,
    ) -> Result<Self> {
        let dfg = &function.dfg;
        let mut uses = SecondaryMap::<Value, u8>::new();
        uses.resize(dfg.num_values());
        let mut slots = SecondaryMap::<_, Option<u32>>::new();
        let (mut frame_bytes, mut frame_alignment) = (0_u64, 4);
        let (mut wanted, mut writes_globals) = (Vec::with_capacity(32), false);
        let mut events = Vec::with_capacity(dfg.num_insts() / 2);

        for inst in order.blocks().flat_map(|block| function.layout.block_insts(block)) {
            for_each_use(dfg, inst, |value| uses[value] = uses[value].saturating_add(1));
            match dfg.insts[inst] {
                InstructionData::StackAddr { stack_slot, .. } if slots[stack_slot].is_none() => {
                    let data = &function.sized_stack_slots[stack_slot];
                    let alignment = 1 << data.align_shift.clamp(2, 31);
                    let start = frame_bytes.next_multiple_of(alignment);
                    frame_alignment = alignment.max(frame_alignment);
                    frame_bytes = start + u64::from(data.size);
                    let total =
                        frame_bytes.next_multiple_of(frame_alignment) * u64::from(target.lanes());
                    scratch_size(total).map_err(|error| error.at(function, inst))?;
                    slots[stack_slot] = Some(start as u32);
                }
                InstructionData::Call { func_ref, .. } => {
                    let Some(intrinsic) = intrinsics.get(func_ref) else { continue };
                    wanted.extend(read_by(function, inst, intrinsic));
                    events
                        .extend((intrinsic.effect() == Effect::Barrier).then_some(Event::Barrier));
                }
                data if data.opcode().is_terminator() => events.push(Event::Barrier),
                data if data.opcode().other_side_effects()
                    || data.opcode().can_load()
                    || data.opcode().can_store() =>
                {
                    let address = regions.of_access(function, inst);
                    let in_globals = address.is_some_and(|at| at.region == MemoryRegion::Globals);
                    writes_globals |= in_globals && data.opcode().can_store();
                    let transfer = Transfer::of(function, order, inst).zip(address);
                    let access =
                        transfer.map(|(it, at)| describe(inst, it, at, events.len() as u32));
                    wanted.extend(access.as_ref().and_then(|access| access.globals.clone()));
                    events.push(access.map_or(Event::Effect, Event::Access));
                }
                _ => {}
            }
        }
        let frame_bytes = frame_bytes.next_multiple_of(frame_alignment) as u32;
        let globals = Plan::new(wanted, target);
        let resident = |range: &_| globals.find(range).filter(|_| !writes_globals);
        let merges = Merges::plan(&events, dfg.num_insts(), divergence, target, resident);
        Ok(Self { uses, slots, frame_bytes, globals, merges })
    }
}

/// The bytes of the globals that an intrinsic reads.
pub(super) fn read_by(function: &Function, inst: Inst, intrinsic: Intrinsic) -> Option<Range<u32>> {
    let dfg = &function.dfg;
    let argument = |index| unsigned_constant(dfg, dfg.inst_args(inst)[index]).map(|n| n as u32);
    let dwords = |first: u32, count: u32| {
        let start = globals::RUNTIME_VALUES + 4 * first;
        start..start + 4 * count
    };
    Some(match intrinsic {
        Intrinsic::RuntimeValue => dwords(argument(0)?, 1),
        Intrinsic::RuntimeElement => dwords(argument(0)?, argument(1)?),
        Intrinsic::AsyncStackPtr | Intrinsic::SyncStackPtr => {
            globals::MEM_BASE..globals::MEM_BASE + 8
        }
        Intrinsic::HotZonePtr => globals::HOT_ZONE_BASE..globals::HOT_ZONE_BASE + 8,
        Intrinsic::SwStackPtr => globals::SW_STACK_BASE..globals::SW_STACK_STRIDE + 4,
        _ => return None,
    })
}

fn describe(inst: Inst, transfer: Transfer, address: Address, index: u32) -> Access {
    let Transfer { base, offset, flags, ty, stored, is_atomic } = transfer;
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
    let readonly = flags.readonly() && !is_store && !is_atomic;
    Access {
        stream: Stream { base, region, is_store, readonly, is_coherent },
        member: Member { inst, offset, bytes: bytes.into(), index, readable },
        // A qword that is split into dwords is no longer atomic.
        can_merge: (flags.aligned() || address.alignment >= 4)
            && (bytes == 4 || bytes == 8 && !is_coherent),
        globals: start.filter(is_in_globals).map(|start| start..start + bytes),
    }
}
