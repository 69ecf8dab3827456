//! Atomics, memory barriers and the clock.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{AtomicRmwOp, Type};
use spirv::{MemorySemantics, Op, Scope};

use super::Translator;
use super::pointers::Storage;
use crate::spirv::emit::{FlaggedAddress, Real, Scalar};
use crate::spirv::faults::{invalid, unsupported};
use crate::spirv::words::{Id, Instruction};
use crate::{Intrinsic, Result, Stage};

const BOTH_WAYS: MemorySemantics =
    MemorySemantics::ACQUIRE_RELEASE.union(MemorySemantics::SEQUENTIALLY_CONSISTENT);
pub(super) const RELEASES: MemorySemantics = BOTH_WAYS.union(MemorySemantics::RELEASE);
pub(super) const ACQUIRES: MemorySemantics = BOTH_WAYS.union(MemorySemantics::ACQUIRE);

impl<'a> Translator<'a> {
    pub(super) fn synchronization(&mut self, inst: Instruction) -> Result<bool> {
        let emit = self.emit;
        match inst.op {
            Op::MemoryBarrier => self.order(inst.id(0)?, inst.id(1)?, RELEASES | ACQUIRES)?,
            Op::ControlBarrier => self.control_barrier(inst)?,
            Op::ReadClockKHR => {
                let (time, lane) = (emit.call(Intrinsic::Clock, &[])[0], self.result_lane(inst)?);
                let shifts = if lane == I32 { &[0, 32][..] } else { &[0] };
                self.define(
                    inst,
                    shifts.iter().map(|&shift| emit.field(time, Scalar::u32(shift), lane)),
                )?;
            }
            Op::AtomicStore => {
                let (access, value) = (self.atomic_access(inst.id(0)?)?, self.scalar(inst.id(3)?)?);
                self.order(inst.id(1)?, inst.id(2)?, RELEASES)?;
                match self.needs_update(inst.id(0)?, value.ty())? {
                    true => _ = emit.atomic(access, AtomicRmwOp::Xchg, value),
                    false => emit.store(access, 0, value),
                }
            }
            Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT => self.atomic(inst)?,
            op if (Op::AtomicLoad as u32..=Op::AtomicXor as u32).contains(&(op as u32)) => {
                self.atomic(inst)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn control_barrier(&mut self, inst: Instruction) -> Result<()> {
        let (scope, semantics) = (inst.id(1)?, self.semantics(inst.id(2)?, RELEASES | ACQUIRES)?);
        // The lanes of a thread run in step, so it is enough that the right ones meet.
        if self.constant(inst.id(0)?)? == Scope::Subgroup as u64 {
            self.emit.keep_in_loops();
            return self.fences(scope, semantics);
        }
        if self.stage != Stage::Compute {
            return Err(unsupported("OpControlBarrier beyond a subgroup"));
        }
        // The barrier itself orders shared memory, with a fence only where a store is pending.
        self.fences(scope, semantics - MemorySemantics::WORKGROUP_MEMORY)?;
        self.emit.call(Intrinsic::WorkgroupBarrier, &[]);
        Ok(())
    }

    /// The semantics, or none unless they order in one of these directions.
    fn semantics(&mut self, id: Id, directions: MemorySemantics) -> Result<MemorySemantics> {
        let semantics = MemorySemantics::from_bits_truncate(self.constant(id)? as u32);
        Ok(if semantics.intersects(directions) { semantics } else { MemorySemantics::empty() })
    }

    /// Emits the fences that the semantics ask for, if they order in one of these directions.
    pub(super) fn order(
        &mut self,
        scope: Id,
        semantics: Id,
        directions: MemorySemantics,
    ) -> Result<()> {
        let semantics = self.semantics(semantics, directions)?;
        self.fences(scope, semantics)
    }

    fn fences(&mut self, scope: Id, semantics: MemorySemantics) -> Result<()> {
        let is_compute = self.stage == Stage::Compute;
        let (memory_fence, image_fence) = match Scope::from_u32(self.constant(scope)? as u32) {
            Some(Scope::Invocation) => return Ok(()),
            Some(Scope::Subgroup | Scope::Workgroup) if is_compute => {
                (Some(Intrinsic::WorkgroupFence), Intrinsic::WorkgroupImageFence)
            }
            // A ray's shaders all run in one Xe core.
            Some(Scope::Subgroup | Scope::ShaderCallKHR) => {
                (Some(Intrinsic::Fence), Intrinsic::ImageFence)
            }
            _ => (None, Intrinsic::DeviceImageFence),
        };
        if semantics.contains(MemorySemantics::IMAGE_MEMORY) {
            self.emit.call(image_fence, &[]);
        }
        if semantics.contains(MemorySemantics::WORKGROUP_MEMORY) && is_compute {
            self.emit.call(Intrinsic::SharedFence, &[]);
        }
        if semantics.contains(MemorySemantics::UNIFORM_MEMORY) {
            match memory_fence {
                Some(fence) => _ = self.emit.call(fence, &[]),
                None => self.emit.fence(),
            }
        }
        Ok(())
    }

    fn atomic_access(&mut self, id: Id) -> Result<FlaggedAddress> {
        let mut pointer = self.pointer(id)?;
        let (Storage::Descriptor(_) | Storage::Address(_) | Storage::Shared { .. }) =
            pointer.storage
        else {
            return Err(invalid("an atomic operation is not on a buffer or shared memory"));
        };
        pointer.shape.attributes.is_coherent = true;
        let mut access = self.emit.advance(self.memory(pointer)?, pointer.offset);
        access.is_coherent = true;
        Ok(access)
    }

    /// Shared memory has atomic messages only for dwords, so a narrower load or store goes as an
    /// update, which is expanded to one of its dword.
    fn needs_update(&mut self, pointer: Id, ty: Type) -> Result<bool> {
        Ok(ty.bits() < 32 && matches!(self.pointer(pointer)?.storage, Storage::Shared { .. }))
    }

    fn atomic(&mut self, inst: Instruction) -> Result<()> {
        let (emit, lane) = (self.emit, self.result_lane(inst)?);
        let access = self.atomic_access(inst.argument(0)?)?;
        let (scope, semantics) = (inst.argument(1)?, inst.argument(2)?);
        self.order(scope, semantics, RELEASES)?;
        let needs_update = self.needs_update(inst.argument(0)?, lane)?;
        let load = |ty: Type| match needs_update {
            true => {
                emit.bitcast(emit.atomic(access, AtomicRmwOp::Or, Scalar::zero(ty.as_int())), ty)
            }
            false => emit.load(access, 0, ty),
        };
        let mut operand = |index| self.scalar(inst.argument(index)?);
        let one = Scalar::int(lane.as_int(), 1);
        let old = match inst.op {
            Op::AtomicLoad => load(lane),
            Op::AtomicIIncrement => emit.atomic(access, AtomicRmwOp::Add, one),
            Op::AtomicIDecrement => emit.atomic(access, AtomicRmwOp::Sub, one),
            Op::AtomicCompareExchange | Op::AtomicCompareExchangeWeak => {
                emit.compare_exchange(access, operand(5)?, operand(4)?)
            }
            Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT => {
                let first = load(lane.as_int());
                self.retry(inst, first, |old, new| emit.compare_exchange(access, old, new))?
            }
            op => emit.atomic(access, integer_operation(op), operand(3)?),
        };
        self.order(scope, semantics, ACQUIRES)?;
        self.define(inst, [old])
    }

    /// CLIF has no float atomics, so this swaps in a new value until none came between. `first` is a
    /// guess at the old bits.
    pub(super) fn retry(
        &mut self,
        inst: Instruction,
        first: Scalar,
        compare_exchange: impl FnOnce(Scalar, Scalar) -> Scalar,
    ) -> Result<Scalar> {
        let update: fn(Real<'a>, Real<'a>) -> Real<'a> = match inst.op {
            Op::AtomicFMinEXT => Real::min,
            Op::AtomicFMaxEXT => Real::max,
            _ => |a, b| a + b,
        };
        let operand = self.scalar(inst.argument(3)?)?;
        let (emit, ty) = (self.emit, operand.ty());
        let (attempt, done) = (emit.create_block(&[first])?, emit.create_block(&[])?);
        emit.jump((attempt, &[first]))?;
        let expected = emit.enter_loop(attempt)[0];
        let old = emit.bitcast(expected, ty);
        let new = update(emit.real(old), emit.real(operand)).convert(ty);
        let found = compare_exchange(expected, emit.bits_of(new));
        emit.branch(emit.icmp(IntCC::Equal, found, expected), (done, &[]), (attempt, &[found]))?;
        emit.close_loop();
        emit.enter(done);
        Ok(old)
    }
}

fn integer_operation(op: Op) -> AtomicRmwOp {
    match op {
        Op::AtomicIAdd => AtomicRmwOp::Add,
        Op::AtomicISub => AtomicRmwOp::Sub,
        Op::AtomicSMin => AtomicRmwOp::Smin,
        Op::AtomicUMin => AtomicRmwOp::Umin,
        Op::AtomicSMax => AtomicRmwOp::Smax,
        Op::AtomicUMax => AtomicRmwOp::Umax,
        Op::AtomicAnd => AtomicRmwOp::And,
        Op::AtomicOr => AtomicRmwOp::Or,
        Op::AtomicXor => AtomicRmwOp::Xor,
        _ => AtomicRmwOp::Xchg,
    }
}
