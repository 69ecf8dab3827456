//! One view of the loads and stores, atomic or not.

use cranelift_codegen::ir::{Function, Inst, InstructionData, MemFlagsData, Opcode, Type, Value};

use super::facts::sees_operands;
use crate::MemoryRegion;
use crate::analysis::{BlockOrder, base_and_offset};
use crate::ir::Access;

/// A load or a store. An aligned one is atomic as it is, so an atomic one only has to bypass L1.
pub(super) struct Transfer {
    pub base: Value,
    pub offset: i64,
    pub ty: Type,
    pub flags: MemFlagsData,
    pub stored: Option<Value>,
    pub is_atomic: bool,
}

impl Transfer {
    pub(super) fn of(function: &Function, order: &BlockOrder, inst: Inst) -> Option<Self> {
        let dfg = &function.dfg;
        let (address, flags, stored) = match dfg.insts[inst] {
            InstructionData::LoadNoOffset { opcode: Opcode::AtomicLoad, arg, flags } => {
                (arg, flags, None)
            }
            InstructionData::StoreNoOffset { args: [value, address], flags, .. } => {
                (address, flags, Some(value))
            }
            _ => {
                let Access { base, offset, flags, value, ty, is_store, .. } =
                    Access::of(dfg, inst)?;
                let (offset, stored) = (offset.into(), is_store.then_some(value));
                return Some(Self { base, offset, ty, flags, stored, is_atomic: false });
            }
        };
        let (base, offset) = split_atomic_address(function, order, inst, address);
        let ty = dfg.value_type(stored.unwrap_or_else(|| dfg.first_result(inst)));
        let flags = dfg.mem_flags[flags].with_aligned();
        Some(Self { base, offset, ty, flags, stored, is_atomic: true })
    }

    /// Whether nothing changes what it loads.
    pub(super) fn is_constant(&self) -> bool {
        self.flags.readonly() && self.stored.is_none() && !self.is_atomic
    }

    /// Whether other invocations must see it at once. None of them can see a lane's stacks.
    pub(super) fn is_coherent(&self, region: MemoryRegion) -> bool {
        use MemoryRegion::{AsyncStack, HotZone, SwStack, SyncStack};
        self.is_atomic && !matches!(region, AsyncStack | SyncStack | HotZone | SwStack)
    }
}

/// Splits a constant off the address of an atomic, which has no offset of its own.
pub(super) fn split_atomic_address(
    function: &Function,
    order: &BlockOrder,
    atomic: Inst,
    address: Value,
) -> (Value, i64) {
    let dfg = &function.dfg;
    let position = |inst| order.position(function.layout.inst_block(inst)?);
    let split = || {
        let (base, offset) = base_and_offset(dfg, address)?;
        let (sum, offset) = (dfg.value_def(address).inst()?, i32::try_from(offset).ok()?);
        sees_operands(order, position(sum)?, position(atomic)?).then_some((base, offset.into()))
    };
    split().unwrap_or((address, 0))
}
