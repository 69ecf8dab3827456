//! Robust buffer access and null descriptors.
//!
//! Buffers are reached by address, so the hardware checks nothing, and each access is branched
//! around where it does not fit. A variable pointer carries its buffer's bounds beside its address.

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use smallvec::smallvec;
use spirv::{Op, StorageClass};

use super::Translator;
use super::pointers::{Dynamic, Pointer, Storage};
use super::types::{Layout, Leaf};
use crate::spirv::BufferChecks;
use crate::spirv::emit::{Scalar, Scalars};
use crate::spirv::faults::invalid;
use crate::spirv::words::Instruction;
use crate::{Intrinsic, Result};

/// About the instructions that one scalar's own test and access take.
const ALONE_STEPS: usize = 16;

impl<'a> Translator<'a> {
    /// How many scalars a pointer of this class has as a value: its address, and perhaps its
    /// buffer's start and size.
    pub(super) fn pointer_scalars(&self, class: StorageClass) -> u32 {
        if self.checks != BufferChecks::None && class == StorageClass::StorageBuffer {
            3
        } else {
            1
        }
    }

    #[inline]
    pub(super) fn is_checked(&self, pointer: Pointer) -> bool {
        self.checks != BufferChecks::None
            && (matches!(pointer.storage, Storage::Descriptor(_)) || pointer.bounds.is_some())
    }

    /// Where the start and the size of a checked pointer's buffer are among the scalars.
    pub(super) fn keep_bounds(&mut self, pointer: Pointer) -> Option<u32> {
        let (Storage::Descriptor(binding), true) = (pointer.storage, self.is_checked(pointer))
        else {
            return pointer.bounds;
        };
        let start = self.descriptor_field(Intrinsic::DescriptorAddress, binding);
        let size = self.descriptor_field(Intrinsic::DescriptorSize, binding);
        self.values.scalars.extend([start, self.emit.zero_extend(size, I64)]);
        Some(self.values.scalars.len() as u32 - 2)
    }

    /// Whether the buffer holds so many bytes from the pointer on.
    fn fits(&self, pointer: Pointer, bytes: u32) -> Result<Scalar> {
        let emit = self.emit;
        let at_most = |a, b| emit.icmp(IntCC::UnsignedLessThanOrEqual, a, b);
        // The access ends at `index * scale + end`, a sum that could wrap and so is never made.
        let (size, end, scaled) = match (pointer.storage, pointer.bounds) {
            (Storage::Descriptor(binding), _) => {
                let size = self.descriptor_field(Intrinsic::DescriptorSize, binding);
                let Some(end) = pointer.offset.checked_add(bytes) else {
                    return Ok(Scalar::bool(false));
                };
                match pointer.dynamic {
                    Dynamic::Scaled { index, scale, .. } => {
                        (size, end, Some((index, scale.max(1))))
                    }
                    _ => (size, end, None),
                }
            }
            (_, Some(at)) => {
                let [start, size] = [at, at + 1].map(|at| self.values.scalars[at as usize]);
                (size, bytes, Some((emit.isub(self.address(pointer)?, start), 1)))
            }
            (_, None) => return Ok(Scalar::bool(true)),
        };
        if self.checks == BufferChecks::Null {
            return Ok(at_most(size.like(1), size));
        }
        let end = size.like(end.into());
        Ok(scaled.into_iter().fold(at_most(end, size), |has_room, (index, scale)| {
            let last = emit.integer(Opcode::Udiv, emit.isub(size, end), size.like(scale.into()));
            emit.and(has_room, at_most(index, last))
        }))
    }

    /// The results of `yes` where the condition holds, and elsewhere those of `no`.
    fn either(
        &mut self,
        condition: Scalar,
        like: &[Scalar],
        yes: impl FnOnce(&mut Self) -> Result<Scalars>,
        no: impl FnOnce(&mut Self) -> Result<Scalars>,
    ) -> Result<Scalars> {
        let emit = self.emit;
        let (then, otherwise) = (emit.create_block(&[])?, emit.create_block(&[])?);
        let join = emit.create_block(like)?;
        emit.branch(condition, (then, &[]), (otherwise, &[]))?;
        emit.enter(then);
        emit.jump((join, &yes(self)?))?;
        emit.enter(otherwise);
        emit.jump((join, &no(self)?))?;
        Ok(emit.enter(join))
    }

    /// Loads the leaves, or stores `values` to them. They share their messages where all of them
    /// fit, and only otherwise is each tested alone.
    fn transfer_checked(
        &mut self,
        pointer: Pointer,
        leaves: &[Leaf],
        values: Option<&[Scalar]>,
    ) -> Result<Scalars> {
        let end = leaves.iter().map(|leaf| leaf.offset.saturating_add(leaf.ty.bytes())).max();
        let fits = self.fits(pointer, end.unwrap_or(0))?;
        let loaded = if values.is_some() { &[] } else { leaves };
        let zeros: Scalars = loaded.iter().map(|leaf| Scalar::zero(leaf.ty)).collect();
        let partly = |this: &mut Self| {
            if leaves.len() == 1 || this.checks == BufferChecks::Null {
                return Ok(zeros.clone());
            }
            let mut results = Scalars::new();
            for at in 0..leaves.len() {
                this.spend(ALONE_STEPS)?;
                let value = values.map(|values| &values[at..=at]);
                results.extend(this.transfer_checked(pointer, &leaves[at..=at], value)?);
            }
            Ok(results)
        };
        self.either(fits, &zeros, |this| this.transfer(pointer, leaves, values), partly)
    }

    fn transfer(
        &mut self,
        pointer: Pointer,
        leaves: &[Leaf],
        values: Option<&[Scalar]>,
    ) -> Result<Scalars> {
        let (start, mut loaded) = (self.locate(pointer, true)?, Scalars::new());
        for (at, &leaf) in leaves.iter().enumerate() {
            let (access, offset) = self.leaf_access(pointer, start, leaf);
            match values {
                Some(values) => self.emit.store(access, offset, values[at]),
                None => {
                    loaded.push(self.emit.load(access, offset, leaf.ty));
                    self.buffers.note_load(pointer, leaf, loaded[at]);
                }
            }
        }
        Ok(loaded)
    }

    /// Appends what a checked pointer points to, to the translator's scalars.
    pub(super) fn read_checked(&mut self, pointer: Pointer) -> Result<()> {
        let leaves = self.leaves(pointer.shape, Layout::Explicit)?;
        let loaded = self.transfer_checked(pointer, &leaves, None)?;
        self.values.scalars.extend(loaded);
        Ok(())
    }

    pub(super) fn write_checked(&mut self, pointer: Pointer, values: &[Scalar]) -> Result<()> {
        let leaves = self.leaves(pointer.shape, Layout::Explicit)?;
        if !leaves.iter().map(|leaf| leaf.ty).eq(values.iter().map(|value| value.ty())) {
            return Err(invalid("the stored value does not have the pointer's type"));
        }
        self.buffers.note_write(pointer);
        self.transfer_checked(pointer, &leaves, Some(values)).map(drop)
    }

    /// Translates an atomic instruction on a checked pointer, and returns whether it is one. Out of
    /// bounds it gives zero.
    pub(super) fn checked_atomic(&mut self, inst: Instruction<'a>) -> Result<bool> {
        let is_atomic =
            matches!(inst.op, Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT)
                || (Op::AtomicLoad as u32..=Op::AtomicXor as u32).contains(&(inst.op as u32));
        if self.checks == BufferChecks::None || !is_atomic {
            return Ok(false);
        }
        let is_store = inst.op == Op::AtomicStore;
        let pointer = self.pointer(if is_store { inst.id(0) } else { inst.argument(0) }?);
        let Some(pointer) = pointer.ok().filter(|&pointer| self.is_checked(pointer)) else {
            return Ok(false);
        };
        let ty = if is_store { self.scalar(inst.id(3)?)?.ty() } else { self.result_lane(inst)? };
        let zeros: Scalars = smallvec![Scalar::zero(ty); usize::from(!is_store)];
        let operate = |this: &mut Self| {
            this.synchronization(inst)?;
            if is_store { Ok(Scalars::new()) } else { this.scalars(inst.result()?) }
        };
        let fits = self.fits(pointer, ty.bytes())?;
        let old = self.either(fits, &zeros, operate, |_| Ok(zeros.clone()))?;
        if !is_store {
            self.define(inst, old)?;
        }
        Ok(true)
    }
}
