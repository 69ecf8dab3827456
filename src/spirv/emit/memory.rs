//! Loads, stores, atomics and stack slots.

use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AtomicRmwOp, InstBuilder, InstructionData, MemFlags, MemFlagsData, Opcode, StackSlot,
    StackSlotData, StackSlotKind, Type, Value,
};

use super::{Emitter, Scalar, State};
use crate::MemoryRegion;

/// An address, and how the memory around it is accessed.
#[derive(Clone, Copy)]
pub(in crate::spirv) struct FlaggedAddress {
    pub(in crate::spirv) address: Scalar,
    flags: MemFlagsData,
    interned: MemFlags,
    /// Whether other invocations must see each access, which only atomics ensure.
    pub(in crate::spirv) is_coherent: bool,
}

impl Emitter<'_> {
    pub(in crate::spirv) fn create_stack_slot(&self, size: u32, alignment: u32) -> StackSlot {
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, size, alignment.ilog2() as u8);
        self.state.borrow_mut().cursor.func.create_sized_stack_slot(data)
    }

    pub(in crate::spirv) fn access(
        &self,
        address: Scalar,
        region: Option<MemoryRegion>,
        is_readonly: bool,
    ) -> FlaggedAddress {
        let address = if self.accepts(address.ty() == I64) { address } else { Scalar::zero(I64) };
        let State { flags, cursor, .. } = &mut *self.state.borrow_mut();
        let dfg = &mut cursor.func.dfg;
        let known = flags.iter().find(|known| (known.0, known.1) == (region, is_readonly));
        let interned = known.map(|known| known.2).unwrap_or_else(|| {
            let trusted = MemFlagsData::trusted();
            let data = if is_readonly { trusted.with_readonly() } else { trusted };
            let data = region.map_or(data, |region| region.declare(dfg, data));
            let interned = dfg.mem_flags.insert_unchecked(data);
            flags.push((region, is_readonly, interned));
            interned
        });
        FlaggedAddress { address, flags: dfg.mem_flags[interned], interned, is_coherent: false }
    }

    /// The access moved on by `offset` bytes.
    pub(in crate::spirv) fn advance(&self, access: FlaggedAddress, offset: u32) -> FlaggedAddress {
        FlaggedAddress {
            address: self.iadd(access.address, Scalar::int(I64, offset.into())),
            ..access
        }
    }

    /// Splits off what an instruction's signed offset can hold.
    fn with_immediate(&self, access: FlaggedAddress, offset: u32) -> (FlaggedAddress, i32) {
        i32::try_from(offset).map_or_else(|_| (self.advance(access, offset), 0), |n| (access, n))
    }

    pub(in crate::spirv) fn load(&self, access: FlaggedAddress, offset: u32, ty: Type) -> Scalar {
        if access.is_coherent {
            let address = self.advance(access, offset).address;
            let bits = self.memory_instruction(ty.as_int(), [address], |cursor, [address]| {
                cursor.ins().atomic_load(ty.as_int(), access.flags, address)
            });
            return self.bitcast(bits, ty);
        }
        let (access, offset) = self.with_immediate(access, offset);
        let state = &mut *self.state.borrow_mut();
        let (arg, flags) = (state.value(access.address), access.interned);
        state.defer(
            ty,
            InstructionData::Load { opcode: Opcode::Load, arg, flags, offset: offset.into() },
        )
    }

    pub(in crate::spirv) fn store(&self, access: FlaggedAddress, offset: u32, scalar: Scalar) {
        if !self.accepts(!access.flags.readonly()) {
            return;
        }
        let (scalar, (access, offset)) = match access.is_coherent {
            true => (self.bits_of(scalar), (self.advance(access, offset), 0)),
            false => (scalar, self.with_immediate(access, offset)),
        };
        let state = &mut *self.state.borrow_mut();
        let (value, address) = (state.value(scalar), state.value(access.address));
        let ins = state.cursor.ins();
        if access.is_coherent {
            ins.atomic_store(access.flags, value, address);
        } else {
            ins.Store(Opcode::Store, scalar.ty(), access.interned, offset.into(), value, address);
        }
    }

    /// Returns the old contents.
    pub(in crate::spirv) fn atomic(
        &self,
        access: FlaggedAddress,
        op: AtomicRmwOp,
        operand: Scalar,
    ) -> Scalar {
        let bits = self.bits_of(operand);
        let old = self.memory_instruction(bits.ty(), [access.address, bits], |cursor, [at, x]| {
            cursor.ins().atomic_rmw(bits.ty(), access.flags, op, at, x)
        });
        self.bitcast(old, operand.ty())
    }

    /// Returns the old contents.
    pub(in crate::spirv) fn compare_exchange(
        &self,
        access: FlaggedAddress,
        expected: Scalar,
        new: Scalar,
    ) -> Scalar {
        if !self.accepts(new.ty().is_int() && expected.ty() == new.ty()) {
            return new;
        }
        self.memory_instruction(new.ty(), [access.address, expected, new], |cursor, [at, e, x]| {
            cursor.ins().atomic_cas(access.flags, at, e, x)
        })
    }

    pub(in crate::spirv) fn fence(&self) {
        self.state.borrow_mut().cursor.ins().fence();
    }

    fn memory_instruction<const N: usize>(
        &self,
        ty: Type,
        operands: [Scalar; N],
        build: impl FnOnce(&mut FuncCursor, [Value; N]) -> Value,
    ) -> Scalar {
        let state = &mut *self.state.borrow_mut();
        let operands = operands.map(|operand| state.value(operand));
        Scalar::Value(ty, build(&mut state.cursor, operands))
    }
}
