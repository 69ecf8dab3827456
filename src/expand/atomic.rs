//! Expands the atomics that the hardware lacks: private and big-endian ones, narrow updates, and
//! `nand`.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{
    AtomicRmwOp, DataFlowGraph, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, Type,
    Value,
};

use super::expander::Expander;
use super::memory::little_endian;
use crate::ir::{bit_mask, is_big_endian};

/// Any atomic instruction.
#[derive(Clone, Copy)]
pub(super) struct Atomic {
    pub address: Value,
    ty: Type,
    flags: MemFlagsData,
    /// How it changes memory. `None` for a load.
    update: Option<Update>,
}

#[derive(Clone, Copy)]
enum Update {
    Store(Value),
    Modify(AtomicRmwOp, Value),
    Swap { expected: Value, new: Value },
}

impl Atomic {
    pub(super) fn of(dfg: &DataFlowGraph, inst: Inst, flags: MemFlagsData) -> Self {
        let (address, typed, update) = match dfg.insts[inst] {
            InstructionData::StoreNoOffset { args: [value, address], .. } => {
                (address, value, Some(Update::Store(value)))
            }
            InstructionData::AtomicRmw { args: [address, value], op, .. } => {
                (address, value, Some(Update::Modify(op, value)))
            }
            InstructionData::AtomicCas { args: [address, expected, new], .. } => {
                (address, new, Some(Update::Swap { expected, new }))
            }
            _ => (dfg.inst_args(inst)[0], dfg.first_result(inst), None),
        };
        Self { address, ty: dfg.value_type(typed), flags, update }
    }
}

impl Expander<'_> {
    /// No other lane sees private memory, so a load and a store will do. Returns the old value.
    pub(super) fn private_atomic(&mut self, atomic: Atomic) -> Value {
        let flags = little_endian(atomic.flags).with_aligned();
        let old = self.ins().load(atomic.ty, flags, atomic.address, 0);
        let old = self.in_order(atomic.flags, old);
        if let Some(update) = atomic.update {
            let new = self.updated(atomic, update, old);
            self.ins().store(flags, new, atomic.address, 0);
        }
        old
    }

    /// Returns the old value, if the instruction has a result.
    pub(super) fn flat_atomic(&mut self, atomic: Atomic) -> Option<Value> {
        let Atomic { address, ty, flags, update } = atomic;
        let is_native = ty.bits() >= 32 && !is_big_endian(flags);
        Some(match update {
            None => {
                let value = self.ins().atomic_load(ty, little_endian(flags), address);
                self.in_order(flags, value)
            }
            Some(Update::Store(value)) => {
                let value = self.in_order(flags, value);
                self.ins().atomic_store(little_endian(flags), value, address);
                return None;
            }
            Some(Update::Modify(operation, value))
                if is_native && operation != AtomicRmwOp::Nand =>
            {
                self.ins().atomic_rmw(ty, flags, operation, address, value)
            }
            Some(Update::Swap { expected, new }) if is_native => {
                self.ins().atomic_cas(flags, address, expected, new)
            }
            Some(update) => self.through_word(atomic, update),
        })
    }

    /// Reads the dword or qword that holds the value, and swaps in a changed one until a swap
    /// succeeds.
    fn through_word(&mut self, atomic: Atomic, update: Update) -> Value {
        let flags = little_endian(atomic.flags);
        let word_type = if atomic.ty.bits() < 32 { I32 } else { atomic.ty };
        let misalignment = u64::from(word_type.bytes() - atomic.ty.bytes());
        let address = self.with_constant(Opcode::Band, atomic.address, !misalignment);
        let byte = self.resize(I32, atomic.address);
        let byte = self.with_constant(Opcode::Band, byte, misalignment);
        let shift = self.with_constant(Opcode::Ishl, byte, 3);

        let first = self.ins().atomic_load(word_type, flags, address);
        let [done, attempt] = [(); 2].map(|()| self.new_block());
        self.ins().jump(attempt, &[first.into()]);

        self.block = attempt;
        let word = self.function.dfg.append_block_param(attempt, word_type);
        let old = self.binary(Opcode::Ushr, word, shift);
        let old = self.resize(atomic.ty, old);
        let old = self.in_order(atomic.flags, old);
        let new = self.updated(atomic, update, old);
        let [new, field] =
            [self.resize(word_type, new), self.constant(word_type, bit_mask(atomic.ty))]
                .map(|value| self.binary(Opcode::Ishl, value, shift));
        let new_word = self.emit(
            word_type,
            InstructionData::Ternary { opcode: Opcode::Bitselect, args: [field, new, word] },
        );
        let seen = self.ins().atomic_cas(flags, address, word, new_word);
        let has_changed = self.ins().icmp(IntCC::NotEqual, seen, word);
        self.ins().brif(has_changed, attempt, &[seen.into()], done, &[]);
        self.block = done;
        old
    }

    /// What to store, in the byte order of memory.
    fn updated(&mut self, atomic: Atomic, update: Update, old: Value) -> Value {
        let new = match update {
            Update::Store(value) => value,
            Update::Modify(operation, operand) => self.modified(operation, old, operand),
            Update::Swap { expected, new } => {
                let matches = self.ins().icmp(IntCC::Equal, old, expected);
                self.ins().select(matches, new, old)
            }
        };
        self.in_order(atomic.flags, new)
    }
}
