//! Generates loads, stores and atomics, on the buffer and on stack slots.

use arbitrary::Result;
use cranelift_codegen::ir::types::{I8, I16, I32, I32X4, I32X8, I64};
use cranelift_codegen::ir::{
    AtomicRmwOp, Endianness, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, Type, Value,
};

use super::{CONSTANT_BYTES, COUNTER_BYTES, Generator, MAX_SLOTS, WORK_BYTES};
use crate::{Intrinsic, MemoryRegion, XeBuilder};

pub(crate) const SLOT_BYTES: u32 = 64;
/// As large as the longest run of neighbouring accesses.
const RUN: Type = I32X8;

/// An address within bounds.
struct Place {
    flags: MemFlagsData,
    base: Value,
    offset: i32,
}

impl Generator<'_, '_> {
    /// Creates stack slots, perhaps borrows a hardware stack, and fills them.
    pub(super) fn create_slots(&mut self) -> Result<()> {
        for _ in 0..self.input.int_in_range(0..=MAX_SLOTS)? {
            let data = StackSlotData::new(StackSlotKind::ExplicitSlot, SLOT_BYTES, 4);
            let slot = self.builder.create_sized_stack_slot(data);
            let address = self.builder.ins().stack_addr(I64, slot, 0);
            self.fill(address)?;
            self.slots.push(slot);
        }
        if self.input.ratio(1, 4)? {
            let stack = *self.input.choose(&[Intrinsic::AsyncStackPtr, Intrinsic::SyncStackPtr])?;
            let stack = if self.stage.has_stack_ids() { stack } else { Intrinsic::SyncStackPtr };
            let call = self.builder.intrinsic(stack, None, &[]);
            let address = self.builder.inst_results(call)[0];
            self.fill(address)?;
            self.stack = Some(address);
        }
        Ok(())
    }

    fn fill(&mut self, address: Value) -> Result<()> {
        let ty = *self.input.choose(&[I32, I64, I32X4])?;
        for offset in (0..SLOT_BYTES as i32).step_by(ty.bytes() as usize) {
            let value = self.builder.ins().load(ty, MemFlagsData::trusted(), self.area, offset);
            self.builder.ins().store(MemFlagsData::trusted(), value, address, offset);
        }
        Ok(())
    }

    /// Copies the slots to the lane's area, where they are compared.
    pub(super) fn publish_slots(&mut self) {
        let flags = MemFlagsData::trusted();
        for (slot, start) in
            self.slots.iter().zip((WORK_BYTES as i32..).step_by(SLOT_BYTES as usize))
        {
            let address = self.builder.ins().stack_addr(I64, *slot, 0);
            for offset in (0..SLOT_BYTES as i32).step_by(4) {
                let value = self.builder.ins().load(I32, flags, address, offset);
                self.builder.ins().store(flags, value, self.area, start + offset);
            }
        }
    }

    /// Adds one of a few dwords to a variable, or the variable to it.
    pub(super) fn count_in_memory(&mut self) -> Result<()> {
        let base = match self.slots.first() {
            Some(&slot) if self.input.arbitrary()? => self.builder.ins().stack_addr(I64, slot, 0),
            _ => self.area,
        };
        let (flags, offset) = (MemFlagsData::trusted(), 4 * self.input.int_in_range(0..=2)?);
        let (variable, _) = *self.input.choose(&self.variables)?;
        let (a, b) =
            (self.builder.use_var(variable), self.builder.ins().load(I32, flags, base, offset));
        let sum = self.builder.ins().iadd(a, b);
        if self.input.arbitrary()? {
            self.builder.ins().store(flags, sum, base, offset);
        } else {
            self.builder.def_var(variable, sum);
        }
        Ok(())
    }

    /// A load at a constant offset in the buffer.
    pub(super) fn plain_load(&mut self, ty: Type) -> Result<Value> {
        let offset = self.input.int_in_range(0..=WORK_BYTES / ty.bytes() - 1)? * ty.bytes();
        let base = if self.is_uniform { self.buffer } else { self.area };
        Ok(self.builder.ins().load(ty, MemFlagsData::trusted(), base, offset as i32))
    }

    pub(super) fn load(&mut self, ty: Type, depth: u32) -> Result<Value> {
        let Place { flags, base, offset } = if self.is_uniform || self.input.ratio(1, 5)? {
            let flags = MemFlagsData::new();
            let flags = if self.input.arbitrary()? { flags.with_readonly() } else { flags };
            self.place_in(self.buffer, CONSTANT_BYTES, ty, flags, true)?
        } else {
            self.own_place(ty, depth, true)?
        };
        let ins = self.builder.ins();
        Ok(match self.input.int_in_range(0..=7)? {
            0 if ty == I32 || ty == I64 => ins.uload8(ty, flags, base, offset),
            1 if ty == I32 || ty == I64 => ins.sload16(ty, flags, base, offset),
            _ => ins.load(ty, flags, base, offset),
        })
    }

    pub(super) fn store(&mut self) -> Result<()> {
        let ty = *self.input.choose(&self.types)?;
        let value = self.expression(ty, 1)?;
        let value = self.observed(value);
        let Place { flags, base, offset } = self.own_place(ty, 1, true)?;
        if ty == I64 && self.input.ratio(1, 4)? {
            self.builder.ins().istore16(flags, value, base, offset);
        } else {
            self.builder.ins().store(flags, value, base, offset);
        }
        Ok(())
    }

    /// Loads variables from neighbouring places, or stores them there, as for a structure.
    pub(super) fn copy_run(&mut self) -> Result<()> {
        let is_store: bool = self.input.arbitrary()?;
        self.is_uniform = !is_store && self.input.ratio(1, 3)?;
        let Place { flags, base, offset } = if self.is_uniform {
            self.place_in(self.buffer, CONSTANT_BYTES, RUN, MemFlagsData::new(), false)?
        } else {
            self.own_place(RUN, 1, false)?
        };
        let mut used = 0_u32;
        loop {
            let (variable, ty) = *self.input.choose(&self.variables)?;
            let gap = if self.input.ratio(1, 8)? { ty.bytes() } else { 0 };
            let start = used.next_multiple_of(ty.bytes()) + gap;
            used = start + ty.bytes();
            if used > RUN.bytes() {
                return Ok(());
            }
            let offset = offset + start.cast_signed();
            if is_store {
                let value = self.builder.use_var(variable);
                let value = self.observed(value);
                self.builder.ins().store(flags, value, base, offset);
            } else {
                let value = self.builder.ins().load(ty, flags, base, offset);
                self.builder.def_var(variable, value);
            }
        }
    }

    pub(super) fn atomic(&mut self) -> Result<()> {
        let ty = *self.input.choose(&[I32, I32, I64, I8, I16])?;
        let operand = self.expression(ty, 1)?;
        if ty != I64 && self.input.ratio(1, 3)? {
            // Each type has counters of its own, so that the sums do not depend on the order.
            let part = COUNTER_BYTES / 4;
            let start = CONSTANT_BYTES + part * ty.bytes().ilog2();
            let index = self.index(I64, part - ty.bytes())?;
            let counters = self.displace(self.buffer, start.into());
            let address = self.builder.ins().iadd(counters, index);
            self.builder.ins().atomic_rmw(
                ty,
                MemFlagsData::trusted(),
                AtomicRmwOp::Add,
                address,
                operand,
            );
            return Ok(());
        }

        let Place { flags, base, offset } = self.own_place(ty, 1, false)?;
        let address = self.displace(base, offset.into());
        let old = match self.input.int_in_range(0..=5)? {
            0 => self.builder.ins().atomic_load(ty, flags, address),
            1 => {
                self.builder.ins().atomic_store(flags, operand, address);
                return Ok(());
            }
            2 => {
                let current = self.builder.ins().load(ty, flags, address, 0);
                let condition = self.condition(0)?;
                let expected = self.builder.ins().select(condition, current, operand);
                self.builder.ins().atomic_cas(flags, address, expected, operand)
            }
            _ => self.builder.ins().atomic_rmw(
                ty,
                flags,
                *self.input.choose(AtomicRmwOp::all())?,
                address,
                operand,
            ),
        };
        if let Some(&(variable, _)) = self.variables.iter().rfind(|it| it.1 == ty) {
            self.builder.def_var(variable, old);
        }
        Ok(())
    }

    /// A place that only this lane uses.
    fn own_place(&mut self, ty: Type, depth: u32, may_misalign: bool) -> Result<Place> {
        let mut flags = MemFlagsData::new();
        if !ty.is_vector() && self.input.ratio(1, 24)? {
            flags.set_endianness(Endianness::Big);
        }
        if let Some(stack) = self.stack
            && self.input.ratio(1, 3)?
        {
            return self.place_in(stack, SLOT_BYTES, ty, flags, may_misalign);
        }
        if self.slots.is_empty() || self.input.arbitrary()? {
            if self.input.arbitrary()? {
                flags = MemoryRegion::Application.declare(&mut self.builder.func.dfg, flags);
            }
            return self.place_in(self.area, WORK_BYTES, ty, flags, may_misalign);
        }
        let lowest = usize::from(!may_misalign).min(self.slots.len() - 1);
        let index = self.input.int_in_range(lowest..=self.slots.len() - 1)?;
        let mut base = self.builder.ins().stack_addr(I64, self.slots[index], 0);
        if index == 2 && self.input.ratio(1, 3)? {
            let condition = self.condition(depth)?;
            base = self.builder.ins().select(condition, base, self.area);
        }
        // The first slot has only constant offsets, so that it can often be promoted.
        let (size, is_fixed) = (SLOT_BYTES, index == 0);
        if is_fixed {
            self.fixed_place(base, size, ty, flags, may_misalign)
        } else {
            self.place_in(base, size, ty, flags, may_misalign)
        }
    }

    fn place_in(
        &mut self,
        base: Value,
        size: u32,
        ty: Type,
        flags: MemFlagsData,
        may_misalign: bool,
    ) -> Result<Place> {
        if self.input.arbitrary()? {
            return self.fixed_place(base, size, ty, flags, may_misalign);
        }
        let index = self.index(I32, size / 2 - ty.bytes())?;
        let index = self.builder.ins().uextend(I64, index);
        let place = self.fixed_place(base, size / 2, ty, flags, may_misalign)?;
        Ok(Place { base: self.builder.ins().iadd(place.base, index), ..place })
    }

    /// Splits a constant offset between the base and the access.
    fn fixed_place(
        &mut self,
        base: Value,
        size: u32,
        ty: Type,
        flags: MemFlagsData,
        may_misalign: bool,
    ) -> Result<Place> {
        let is_aligned = !(may_misalign && self.input.ratio(1, 6)?);
        let step = if is_aligned { ty.bytes() } else { 1 };
        // Most accesses crowd together, so that they overlap and adjoin.
        let size = if self.input.ratio(2, 3)? { size.min(32) } else { size };
        let total = (self.input.int_in_range(0..=(size - ty.bytes()) / step)? * step).cast_signed();
        let early = *self.input.choose(&[0, 0, total, 24])?;
        Ok(Place {
            flags: if is_aligned { flags.with_aligned() } else { flags },
            base: self.displace(base, early.into()),
            offset: total - early,
        })
    }

    fn displace(&mut self, base: Value, offset: i64) -> Value {
        let offset = self.builder.ins().iconst(I64, offset);
        self.builder.ins().iadd(base, offset)
    }
}
