//! Loads, stores, atomics and stack slots.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AtomicRmwOp, InstBuilder, MemFlagsData, StackSlot, StackSlotData, StackSlotKind, Type, Value,
};

use cranelift_frontend::FunctionBuilder;

use super::{Emitter, Scalar, build_scalar};
use crate::MemoryRegion;

/// An address, and how the memory around it is accessed.
#[derive(Clone, Copy)]
pub(in crate::spirv) struct Access {
    pub(in crate::spirv) address: Scalar,
    flags: MemFlagsData,
    /// Whether other invocations must see each access, which only atomics ensure.
    pub(in crate::spirv) is_coherent: bool,
}

impl Emitter<'_> {
    pub(in crate::spirv) fn create_slot(&self, size: u32, alignment: u32) -> StackSlot {
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, size, alignment.ilog2() as u8);
        self.state.borrow_mut().builder.create_sized_stack_slot(data)
    }

    /// Stores constants at offsets of a slot, as the shader starts.
    pub(in crate::spirv) fn fill_slot(&self, slot: StackSlot, contents: &[(Scalar, u32)]) {
        if !self.accepts(contents.iter().all(|(scalar, _)| scalar.bits().is_some())) {
            return;
        }
        let state = &mut *self.state.borrow_mut();
        let (entry, location) = (state.dominators.entry(), state.builder.srcloc());
        let mut cursor = FuncCursor::new(state.builder.func).with_srcloc(location);
        cursor.goto_first_insertion_point(entry);
        let address = build_scalar(cursor.ins(), Scalar::Slot(slot));
        for &(scalar, offset) in contents {
            let value = build_scalar(cursor.ins(), scalar);
            cursor.ins().store(MemFlagsData::trusted(), value, address, offset.cast_signed());
        }
    }

    pub(in crate::spirv) fn access(
        &self,
        address: Scalar,
        region: Option<MemoryRegion>,
        is_readonly: bool,
    ) -> Access {
        let address = if self.accepts(address.ty() == I64) { address } else { Scalar::zero(I64) };
        let mut flags = MemFlagsData::trusted();
        if is_readonly {
            flags = flags.with_readonly();
        }
        if let Some(region) = region {
            flags = region.declare(&mut self.state.borrow_mut().builder.func.dfg, flags);
        }
        Access { address, flags, is_coherent: false }
    }

    /// The access moved on by `offset` bytes.
    pub(in crate::spirv) fn advance(&self, access: Access, offset: u32) -> Access {
        Access { address: self.iadd(access.address, Scalar::int(I64, offset.into())), ..access }
    }

    /// Splits off what an instruction's signed offset can hold.
    fn with_immediate(&self, access: Access, offset: u32) -> (Access, i32) {
        i32::try_from(offset).map_or_else(|_| (self.advance(access, offset), 0), |n| (access, n))
    }

    pub(in crate::spirv) fn load(&self, access: Access, offset: u32, ty: Type) -> Scalar {
        if access.is_coherent {
            let address = self.advance(access, offset).address;
            let bits = self.memory_instruction(ty.as_int(), [address], |builder, [address]| {
                builder.ins().atomic_load(ty.as_int(), access.flags, address)
            });
            return self.bitcast(bits, ty);
        }
        let (access, offset) = self.with_immediate(access, offset);
        self.memory_instruction(ty, [access.address], |builder, [address]| {
            builder.ins().load(ty, access.flags, address, offset)
        })
    }

    pub(in crate::spirv) fn store(&self, access: Access, offset: u32, scalar: Scalar) {
        if !self.accepts(!access.flags.readonly()) {
            return;
        }
        let (scalar, (access, offset)) = match access.is_coherent {
            true => (self.bits_of(scalar), (self.advance(access, offset), 0)),
            false => (scalar, self.with_immediate(access, offset)),
        };
        let state = &mut *self.state.borrow_mut();
        let (value, address) = (state.value(scalar), state.value(access.address));
        match access.is_coherent {
            true => state.builder.ins().atomic_store(access.flags, value, address),
            false => state.builder.ins().store(access.flags, value, address, offset),
        };
    }

    /// Returns the old contents.
    pub(in crate::spirv) fn atomic(
        &self,
        access: Access,
        op: AtomicRmwOp,
        operand: Scalar,
    ) -> Scalar {
        let bits = self.bits_of(operand);
        let old = self.memory_instruction(bits.ty(), [access.address, bits], |builder, [at, x]| {
            builder.ins().atomic_rmw(bits.ty(), access.flags, op, at, x)
        });
        self.bitcast(old, operand.ty())
    }

    /// Returns the old contents.
    pub(in crate::spirv) fn compare_exchange(
        &self,
        access: Access,
        expected: Scalar,
        new: Scalar,
    ) -> Scalar {
        if !self.accepts(new.ty().is_int() && expected.ty() == new.ty()) {
            return new;
        }
        self.memory_instruction(new.ty(), [access.address, expected, new], |builder, [at, e, x]| {
            builder.ins().atomic_cas(access.flags, at, e, x)
        })
    }

    pub(in crate::spirv) fn fence(&self) {
        self.state.borrow_mut().builder.ins().fence();
    }

    fn memory_instruction<const N: usize>(
        &self,
        ty: Type,
        operands: [Scalar; N],
        build: impl FnOnce(&mut FunctionBuilder, [Value; N]) -> Value,
    ) -> Scalar {
        let state = &mut *self.state.borrow_mut();
        let operands = operands.map(|operand| state.value(operand));
        Scalar::Value(ty, build(&mut state.builder, operands))
    }
}
