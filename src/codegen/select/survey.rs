//! One look over the whole function, for what has to be known before the first instruction is
//! selected.

use std::ops::Range;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstructionData, StackSlot, Value};

use super::globals::Plan;
use crate::abi::layout::globals;
use crate::analysis::{BlockOrder, MemoryRegions};
use crate::codegen::scratch_size;
use crate::ir::{Intrinsics, unsigned_constant};
use crate::{Intrinsic, MemoryRegion, Result, Target};

pub(super) struct Survey {
    /// Saturating.
    pub uses: SecondaryMap<Value, u8>,
    /// Where the stack slots that are in use lie in a lane's frame.
    pub slots: SecondaryMap<StackSlot, Option<u32>>,
    pub frame_bytes: u32,
    /// The parts of the globals that the thread keeps in registers.
    pub globals: Plan,
    pub writes_globals: bool,
}

impl Survey {
    pub(super) fn of(
        function: &Function,
        intrinsics: &Intrinsics,
        order: &BlockOrder,
        regions: &MemoryRegions,
        target: Target,
    ) -> Result<Self> {
        let dfg = &function.dfg;
        let mut uses = SecondaryMap::<Value, u8>::new();
        uses.resize(dfg.num_values());
        let mut slots = SecondaryMap::<_, Option<u32>>::new();
        let (mut frame_bytes, mut frame_alignment) = (0_u64, 4);
        let (mut wanted, mut writes_globals) = (Vec::new(), false);

        let blocks = order.positions().map(|position| order.block(position));
        for inst in blocks.flat_map(|block| function.layout.block_insts(block)) {
            let count = |value: Value| uses[value] = uses[value].saturating_add(1);
            if dfg.insts[inst].opcode().is_branch() {
                dfg.inst_values(inst).for_each(count);
            } else {
                dfg.inst_args(inst).iter().copied().for_each(count);
            }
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
                    wanted
                        .extend(intrinsics.get(func_ref).and_then(|i| read_by(function, inst, i)));
                }
                InstructionData::Load { .. } => wanted.extend(loaded_by(function, regions, inst)),
                data if data.opcode().can_store() => {
                    let access = regions.of_access(function, inst);
                    writes_globals |= access.is_some_and(|at| at.region == MemoryRegion::Globals);
                }
                _ => {}
            }
        }
        let frame_bytes = frame_bytes.next_multiple_of(frame_alignment) as u32;
        Ok(Self { uses, slots, frame_bytes, globals: Plan::new(wanted, target), writes_globals })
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

/// The bytes of the globals that a load reads, if they are known and whole dwords.
pub(super) fn loaded_by(
    function: &Function,
    regions: &MemoryRegions,
    inst: Inst,
) -> Option<Range<u32>> {
    let address = regions.of_access(function, inst)?;
    let start = u32::try_from(address.offset?).ok()?;
    let bytes = function.dfg.ctrl_typevar(inst).bytes();
    let whole = address.region == MemoryRegion::Globals && start % 4 == 0 && bytes >= 4;
    Some(start..start.checked_add(bytes + globals::ALIGNMENT)? - globals::ALIGNMENT)
        .filter(|_| whole)
}
