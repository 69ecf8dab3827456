//! A compute shader's workgroup: its size, and the variables in its shared memory.

use std::ops::Range;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use spirv::{Decoration, ExecutionMode, Op};

use super::Translator;
use super::pointers::{Pointer, Storage};
use super::types::{Elements, Kind, Layout, Shape, TypeRef};
use crate::spirv::emit::Scalar;
use crate::spirv::faults::{Limit, invalid, unsupported};
use crate::spirv::module::Role;
use crate::spirv::words::{Id, Instruction};
use crate::{Intrinsic, MemoryRegion, Result, Stage, Workgroup};

/// What one message stores for each lane.
const MESSAGE_BYTES: u32 = 16;
/// Enough for any member of a block: a vector of four 64-bit numbers.
const BLOCK_ALIGNMENT: u32 = 32;
/// What a lone invocation clears in one turn of a loop. The loop then adds a tenth to the work.
const TURN_BYTES: u32 = 8 * MESSAGE_BYTES;

/// What the entry point has shown of its workgroups so far.
#[derive(Default)]
pub(super) struct Workgroups {
    size: Option<[u32; 3]>,
    shared_bytes: u32,
    /// Whether the variables are blocks. Either all are or none is.
    are_blocks: Option<bool>,
    /// Whether the blocks are `Aliased`, and so all start at offset 0.
    are_aliased: Option<bool>,
    /// The end of the last variable that starts as zero.
    zeroed_bytes: u32,
}

impl Workgroups {
    pub(super) fn finish(&self) -> Workgroup {
        self.size
            .map_or_else(Workgroup::default, Workgroup::new)
            .with_shared_bytes(self.shared_bytes)
    }

    pub(super) fn layout(&self) -> Layout {
        if self.are_blocks == Some(true) { Layout::Explicit } else { Layout::Packed }
    }
}

impl Translator<'_> {
    fn require_compute(&self, what: &str) -> Result<()> {
        match self.stage {
            Stage::Compute => Ok(()),
            stage => Err(invalid(format!("the stage {stage} has no {what}"))),
        }
    }

    /// Takes the execution mode `LocalSize` or `LocalSizeId`.
    pub(super) fn local_size(&mut self, inst: Instruction, mode: ExecutionMode) -> Result<()> {
        self.require_compute("workgroups")?;
        let mut size = [0; 3];
        for (side, operand) in size.iter_mut().zip(2..) {
            *side = match mode {
                ExecutionMode::LocalSize => inst.word(operand)?,
                _ => self.constant(inst.id(operand)?)?.try_into().unwrap_or(u32::MAX),
            };
        }
        self.workgroups.size = Some(size);
        Ok(())
    }

    /// A constant that is the built-in `WorkgroupSize` overrides the execution mode.
    pub(super) fn settle_workgroup_size(&mut self) -> Result<()> {
        if self.stage != Stage::Compute {
            return Ok(());
        }
        let is_constant = |id: &Id| matches!(self.module.role(*id), Role::Global(_));
        if let Some(id) = self.module.workgroup_size.filter(is_constant) {
            let sides = self.array::<3>(id)?.map(|side| side.bits()?.try_into().ok());
            let [Some(x), Some(y), Some(z)] = sides else {
                return Err(invalid("the size of the workgroup is not constant"));
            };
            self.workgroups.size = Some([x, y, z]);
        }
        let size = self.workgroups.size;
        Workgroup::new(size.ok_or_else(|| invalid("the compute shader has no LocalSize"))?)
            .check_size()
    }

    /// Gives a variable its place in shared memory.
    pub(super) fn shared_variable(&mut self, inst: Instruction, ty: TypeRef) -> Result<Pointer> {
        self.require_compute("Workgroup storage")?;
        if self.types[ty].is_unsized || self.types[ty].has_query {
            return Err(invalid("shared memory holds a runtime array or a ray query"));
        }
        let is_block = self.is_decorated_block(inst, Decoration::Block)?;
        if *self.workgroups.are_blocks.get_or_insert(is_block) != is_block {
            return Err(invalid("only some of the variables in shared memory are blocks"));
        }
        let (start, size) = if is_block {
            let is_aliased = self.module.decoration(inst.id(1)?, Decoration::Aliased).is_some();
            if *self.workgroups.are_aliased.get_or_insert(is_aliased) != is_aliased {
                return Err(unsupported("a mix of aliased and other blocks in shared memory"));
            }
            let after_others = self.workgroups.shared_bytes.next_multiple_of(BLOCK_ALIGNMENT);
            (if is_aliased { 0 } else { after_others }, self.explicit_size(ty.into())?)
        } else {
            let alignment = self.types[ty].packed_alignment.max(4);
            (self.workgroups.shared_bytes.next_multiple_of(alignment), self.types[ty].packed_size)
        };
        let end = start.saturating_add(size);
        Limit::SHARED_BYTES.check(end as usize)?;
        self.workgroups.shared_bytes = self.workgroups.shared_bytes.max(end);

        if let Some(initializer) = inst.optional(3 + usize::from(inst.op == Op::UntypedVariableKHR))
        {
            if !self.is_null(Id(initializer))? {
                return Err(invalid("shared memory can only start as OpConstantNull"));
            }
            self.workgroups.zeroed_bytes = self.workgroups.zeroed_bytes.max(end);
        }
        let storage = Storage::Shared { address: None, layout: self.workgroups.layout() };
        let mut pointer = Pointer::new(storage, ty.into());
        pointer.offset = start;
        Ok(pointer)
    }

    /// The end of the last byte of a type whose decorations lay it out.
    fn explicit_size(&mut self, shape: Shape) -> Result<u32> {
        self.spend(1)?;
        match self.types[shape.ty].kind {
            Kind::Struct { .. } => {
                (0..self.types.member_count(shape.ty)).try_fold(0, |end, index| {
                    let (member, offset) =
                        self.types.member(shape, index.into(), Layout::Explicit)?;
                    Ok(offset.saturating_add(self.explicit_size(member)?).max(end))
                })
            }
            Kind::Vector { .. } | Kind::Matrix { .. } | Kind::Array { .. } => {
                let Elements { shape, stride, count } =
                    self.types.elements(shape, Layout::Explicit)?;
                let last = count.map_or(0, |count| count - 1);
                Ok(last.saturating_mul(stride).saturating_add(self.explicit_size(shape)?))
            }
            _ => Ok(self.types[shape.ty].packed_size),
        }
    }

    fn is_null(&self, id: Id) -> Result<bool> {
        let Role::Global(offset) = self.module.role(id) else { return Ok(false) };
        Ok(self.module.instruction(offset)?.op == Op::ConstantNull)
    }

    /// Has the invocations take turns to clear the variables that start as zero, and any between.
    pub(super) fn clear_shared_memory(&mut self) -> Result<()> {
        let (emit, end) = (self.emit, self.workgroups.zeroed_bytes.next_multiple_of(MESSAGE_BYTES));
        if end == 0 {
            return Ok(());
        }
        self.workgroups.shared_bytes = self.workgroups.shared_bytes.max(end);
        let step = MESSAGE_BYTES * self.workgroups.finish().invocations();
        let index = emit.input(Intrinsic::LocalIndex, None, &[]);
        let first = emit.imul(index, Scalar::u32(MESSAGE_BYTES));
        let start = emit.input(Intrinsic::SharedPtr, None, &[]);
        self.clear_in_loop(start, (first, step, end), MESSAGE_BYTES)?;
        emit.call(Intrinsic::WorkgroupBarrier, &[]);
        Ok(())
    }

    /// Makes a loop of a store that clears a large part of shared memory, as naga starts each
    /// shader with. Says whether this was such a store.
    pub(super) fn store_null_in_loop(&mut self, pointer: Pointer, value: Id) -> Result<bool> {
        let size = self.types[pointer.shape.ty].packed_size;
        let is_large = (2 * TURN_BYTES..=self.workgroups.shared_bytes).contains(&size);
        let is_packed = matches!(pointer.storage, Storage::Shared { layout: Layout::Packed, .. });
        let has_dwords = self.types[pointer.shape.ty].packed_alignment >= 4;
        if !(is_packed && is_large && has_dwords && self.is_null(value)?) {
            return Ok(false);
        }
        let (start, whole_turns) = (self.address(pointer)?, size - size % TURN_BYTES);
        self.clear_in_loop(start, (Scalar::u32(0), TURN_BYTES, whole_turns), TURN_BYTES)?;
        self.clear(start, whole_turns..size);
        Ok(true)
    }

    /// Clears `length` bytes at each offset from `start` that lies in the progression.
    fn clear_in_loop(
        &self,
        start: Scalar,
        (first, step, end): (Scalar, u32, u32),
        length: u32,
    ) -> Result<()> {
        let emit = self.emit;
        let is_inside = |offset| emit.icmp(IntCC::UnsignedLessThan, offset, Scalar::u32(end));
        let (body, done) = (emit.create_block(&[first])?, emit.create_block(&[])?);
        emit.branch(is_inside(first), (body, &[first]), (done, &[]))?;
        let offset = emit.enter_loop(body)[0];
        self.clear(emit.iadd(start, emit.byte_offset(offset, 1)), 0..length);
        let next = emit.iadd(offset, Scalar::u32(step));
        emit.branch(is_inside(next), (body, &[next]), (done, &[]))?;
        emit.close_loop();
        emit.enter(done);
        Ok(())
    }

    fn clear(&self, start: Scalar, bytes: Range<u32>) {
        let access = self.emit.access(start, Some(MemoryRegion::Shared), false);
        bytes.step_by(4).for_each(|byte| self.emit.store(access, byte, Scalar::zero(I32)));
    }
}
