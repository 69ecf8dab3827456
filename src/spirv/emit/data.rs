//! Read-only data, which a function holds in its pool of constants.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{
    Constant, Function, Inst, InstBuilder, InstructionData, StackSlot, Type,
};
use rustc_hash::FxHashMap;

use super::{Emitter, Scalar};
use crate::Intrinsic;
use crate::ir::instructions;

impl Emitter<'_> {
    pub(in crate::spirv) fn add_data(&self, bytes: Vec<u8>) -> Constant {
        self.state.borrow_mut().cursor.func.dfg.constants.insert(bytes.into())
    }

    pub(in crate::spirv) fn data_address(&self, data: Constant) -> Scalar {
        self.input(Intrinsic::ConstantAddress, None, &[data.as_u32()])
    }

    /// What a load from the data at this offset would give.
    pub(in crate::spirv) fn read_data(&self, data: Constant, offset: u32, ty: Type) -> Scalar {
        let state = self.state.borrow();
        let bytes = state.cursor.func.dfg.constants.get(data).iter().skip(offset as usize);
        let shifted = bytes.zip(0..ty.bytes()).map(|(&byte, at)| u64::from(byte) << (8 * at));
        Scalar::Constant(ty, shifted.sum())
    }

    /// Replaces stack slots of the finished function by data that starts with these bytes, and
    /// deletes their stores, whose base must be the slot's own address.
    pub(in crate::spirv) fn move_to_data(&self, slots: impl Iterator<Item = (StackSlot, Vec<u8>)>) {
        let state = &mut *self.state.borrow_mut();
        let function = &mut *state.cursor.func;
        let mut moved = FxHashMap::default();
        for (slot, mut bytes) in slots {
            bytes.resize(std::mem::take(&mut function.sized_stack_slots[slot].size) as usize, 0);
            moved.insert(slot, function.dfg.constants.insert(bytes.into()));
        }
        if moved.is_empty() {
            return;
        }
        let data_of = |function: &Function, inst: Inst| match function.dfg.insts[inst] {
            InstructionData::StackAddr { stack_slot, .. } => moved.get(&stack_slot).copied(),
            _ => None,
        };
        let all = Vec::from_iter(instructions(function));
        for &inst in &all {
            if let InstructionData::Store { args: [_, base], .. } = function.dfg.insts[inst]
                && function
                    .dfg
                    .value_def(base)
                    .inst()
                    .is_some_and(|it| data_of(function, it).is_some())
            {
                function.layout.remove_inst(inst);
            }
        }
        let callee = Intrinsic::ConstantAddress.import(&mut function.dfg, None);
        for inst in all {
            if let Some(data) = data_of(function, inst) {
                let number = i64::from(data.as_u32());
                let number = FuncCursor::new(function).at_inst(inst).ins().iconst(I32, number);
                function.replace(inst).call(callee, &[number]);
            }
        }
    }
}
