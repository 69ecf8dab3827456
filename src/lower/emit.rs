//! A cursor with shorthands for the code that lowering writes.

use std::ops::{Deref, DerefMut};

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    Block, BlockArg, ExtFuncData, ExternalName, FuncRef, Function, Inst, InstBuilder, MemFlags,
    MemFlagsData, Opcode, Signature, StackSlot, StackSlotData, StackSlotKind, Type, Value,
};
use smallvec::SmallVec;

use crate::abi::layout::record;
use crate::debug::{Role, Tag};
use crate::ir::{bit_mask, split_after, unsigned_constant};
use crate::{Intrinsic, MemoryRegion};

/// An address, and the region that accesses through it declare.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Memory {
    pub base: Value,
    offset: u32,
    pub flags: MemFlags,
}

impl Memory {
    /// The memory `offset` bytes further on.
    pub(crate) fn at(self, offset: u32) -> Self {
        Self { offset: self.offset + offset, ..self }
    }
}

/// Inserts instructions at one point of a function.
pub(crate) struct Emitter<'f>(FuncCursor<'f>);

impl<'f> Deref for Emitter<'f> {
    type Target = FuncCursor<'f>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Emitter<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<'f> Emitter<'f> {
    /// Inserts before `inst`, under its source location.
    pub(crate) fn before(function: &'f mut Function, inst: Inst) -> Self {
        let mut cursor = FuncCursor::new(function).at_inst(inst);
        cursor.use_srcloc(inst);
        Self(cursor)
    }

    /// Appends to `block`.
    pub(crate) fn at_end(function: &'f mut Function, block: Block) -> Self {
        Self(FuncCursor::new(function).at_bottom(block))
    }

    /// Marks what it inserts as having this role. The function's source locations must be tags.
    pub(crate) fn in_role(mut self, role: Role) -> Self {
        let tag = Tag::at(self.srcloc()).unwrap_or_default();
        self.set_srcloc(tag.with_role(role).location());
        self
    }

    /// Removes `inst`, whose results `values` stand for from now on.
    pub(crate) fn replace(&mut self, inst: Inst, values: &[Value]) {
        let dfg = &mut self.func.dfg;
        let results: SmallVec<[_; 4]> = dfg.inst_results(inst).into();
        dfg.clear_results(inst);
        for (result, &value) in results.into_iter().zip(values) {
            dfg.change_to_alias(result, value);
        }
        self.func.layout.remove_inst(inst);
    }

    /// Moves what follows `inst` to a new block, and goes on where `inst` was. The results of
    /// `inst` become the new block's parameters.
    pub(crate) fn cut(&mut self, inst: Inst) -> Block {
        let block = self.func.layout.inst_block(inst).expect("the instruction is in the layout");
        let rest = split_after(self.func, inst);
        self.func.layout.remove_inst(inst);
        self.goto_bottom(block);
        rest
    }

    pub(crate) fn block(&mut self, parameters: &[Type]) -> Block {
        let block = self.func.dfg.make_block();
        self.func.layout.append_block(block);
        for &ty in parameters {
            self.func.dfg.append_block_param(block, ty);
        }
        block
    }

    pub(crate) fn jump(&mut self, block: Block, arguments: &[Value]) -> Inst {
        self.ins().jump(block, &block_arguments(arguments))
    }

    /// Goes to `block` if `condition` is not zero, and otherwise goes on in a new block.
    pub(crate) fn leave_if(&mut self, condition: Value, block: Block, arguments: &[Value]) {
        let next = self.block(&[]);
        self.ins().brif(condition, block, &block_arguments(arguments), next, &[]);
        self.goto_bottom(next);
    }

    /// Runs `then` only if `condition` is not zero.
    pub(crate) fn when(&mut self, condition: Value, then: impl FnOnce(&mut Self)) {
        let [taken, next] = [(); 2].map(|()| self.block(&[]));
        self.ins().brif(condition, taken, &[], next, &[]);
        self.goto_bottom(taken);
        then(self);
        self.jump(next, &[]);
        self.goto_bottom(next);
    }

    /// Runs the last case whose number is at most `selector`, found by binary search. `run` ends
    /// the block that it is given.
    pub(crate) fn switch<T>(
        &mut self,
        selector: Value,
        cases: &[(u32, T)],
        run: &mut impl FnMut(&mut Self, &T),
    ) {
        if let [(_, only)] = cases {
            return run(self, only);
        }
        let (low, high) = cases.split_at(cases.len() / 2);
        let is_low = self.compare(IntCC::UnsignedLessThan, selector, high[0].0);
        let blocks = [(); 2].map(|()| self.block(&[]));
        self.ins().brif(is_low, blocks[0], &[], blocks[1], &[]);
        for (half, block) in [low, high].into_iter().zip(blocks) {
            self.goto_bottom(block);
            self.switch(selector, half, run);
        }
    }

    pub(crate) fn int(&mut self, value: u32) -> Value {
        self.ins().iconst(I32, i64::from(value))
    }

    pub(crate) fn and(&mut self, value: Value, mask: u32) -> Value {
        let mask = self.int(mask);
        self.ins().band(value, mask)
    }

    pub(crate) fn or(&mut self, value: Value, bits: u32) -> Value {
        let bits = self.int(bits);
        self.ins().bor(value, bits)
    }

    pub(crate) fn shift_left(&mut self, value: Value, bits: u32) -> Value {
        let bits = self.int(bits);
        self.ins().ishl(value, bits)
    }

    pub(crate) fn shift_right(&mut self, value: Value, bits: u32) -> Value {
        let bits = self.int(bits);
        self.ins().ushr(value, bits)
    }

    /// Adds a constant, wrapping, to an i32 or an i64.
    pub(crate) fn add(&mut self, value: Value, constant: i64) -> Value {
        let ty = self.func.dfg.value_type(value);
        let bits = constant.cast_unsigned() & bit_mask(ty);
        let constant = self.ins().iconst(ty, bits.cast_signed());
        self.ins().iadd(value, constant)
    }

    /// Adds an unsigned i32 to an address.
    pub(crate) fn index(&mut self, address: Value, offset: Value) -> Value {
        let offset = self.ins().uextend(I64, offset);
        self.ins().iadd(address, offset)
    }

    pub(crate) fn compare(&mut self, condition: IntCC, value: Value, constant: u32) -> Value {
        let constant = self.int(constant);
        self.ins().icmp(condition, value, constant)
    }

    /// 1 if any bit of `mask` is set.
    pub(crate) fn test(&mut self, value: Value, mask: u32) -> Value {
        let bits = self.and(value, mask);
        self.compare(IntCC::NotEqual, bits, 0)
    }

    pub(crate) fn choose(&mut self, condition: Value, yes: u32, no: u32) -> Value {
        let [yes, no] = [yes, no].map(|value| self.int(value));
        self.ins().select(condition, yes, no)
    }

    pub(crate) fn call(&mut self, intrinsic: Intrinsic, arguments: &[Value]) -> Inst {
        let callee = intrinsic.import(&mut self.func.dfg, None);
        self.ins().call(callee, arguments)
    }

    /// The result of an intrinsic whose arguments are constants.
    pub(crate) fn read(&mut self, intrinsic: Intrinsic, constants: &[u32]) -> Value {
        let arguments: SmallVec<[_; 2]> = constants.iter().map(|&value| self.int(value)).collect();
        let call = self.call(intrinsic, &arguments);
        self.func.dfg.first_result(call)
    }

    /// Memory that can change.
    pub(crate) fn memory(&mut self, base: Value, region: MemoryRegion) -> Memory {
        let flags = region.declare(&mut self.func.dfg, MemFlagsData::trusted());
        self.with_flags(base, flags)
    }

    /// Memory that stays as it is throughout the launch.
    pub(crate) fn constant_memory(&mut self, base: Value, region: MemoryRegion) -> Memory {
        let flags = region.declare(&mut self.func.dfg, MemFlagsData::trusted().with_readonly());
        self.with_flags(base, flags)
    }

    fn with_flags(&mut self, base: Value, flags: MemFlagsData) -> Memory {
        Memory { base, offset: 0, flags: self.func.dfg.mem_flags.insert_unchecked(flags) }
    }

    pub(crate) fn globals(&mut self) -> Memory {
        let base = self.read(Intrinsic::GlobalPtr, &[]);
        self.constant_memory(base, MemoryRegion::Globals)
    }

    /// The address of a byte of the identifier in the shader's own record.
    pub(crate) fn in_own_identifier(&mut self, offset: u32) -> Value {
        let arguments = self.read(Intrinsic::LocalPtr, &[]);
        self.add(arguments, i64::from(offset) - i64::from(record::IDENTIFIER_BYTES))
    }

    pub(crate) fn async_stack(&mut self) -> Memory {
        let base = self.read(Intrinsic::AsyncStackPtr, &[]);
        self.memory(base, MemoryRegion::AsyncStack)
    }

    pub(crate) fn sw_stack(&mut self) -> Memory {
        let base = self.read(Intrinsic::SwStackPtr, &[]);
        self.memory(base, MemoryRegion::SwStack)
    }

    /// A local variable. It declares no region, since it may yet move to the frame.
    pub(crate) fn local(&mut self, base: Value) -> Memory {
        self.with_flags(base, MemFlagsData::trusted())
    }

    pub(crate) fn stack_slot(&mut self, slot: StackSlot) -> Memory {
        let base = self.ins().stack_addr(I64, slot, 0);
        self.local(base)
    }

    pub(crate) fn load(&mut self, ty: Type, from: Memory) -> Value {
        let offset = from.offset.cast_signed().into();
        let (load, dfg) = self.ins().Load(Opcode::Load, ty, from.flags, offset, from.base);
        dfg.first_result(load)
    }

    pub(crate) fn store(&mut self, value: Value, to: Memory) -> Inst {
        let (ty, offset) = (self.func.dfg.value_type(value), to.offset.cast_signed().into());
        self.ins().Store(Opcode::Store, ty, to.flags, offset, value, to.base).0
    }

    /// Copies the dwords with these indices. All are read before any is written.
    pub(crate) fn copy(&mut self, words: impl IntoIterator<Item = u32>, from: Memory, to: Memory) {
        let values: SmallVec<[_; 16]> =
            words.into_iter().map(|word| (word, self.load(I32, from.at(4 * word)))).collect();
        for (word, value) in values {
            self.store(value, to.at(4 * word));
        }
    }
}

pub(crate) fn block_arguments(values: &[Value]) -> SmallVec<[BlockArg; 8]> {
    values.iter().copied().map(BlockArg::Value).collect()
}

/// Adds a block before the entry, and returns its jump: the insertion point for code that must run first.
pub(crate) fn add_prologue(function: &mut Function) -> Inst {
    let entry = function.layout.entry_block().expect("a verified function has a block");
    let prologue = function.dfg.make_block();
    function.layout.insert_block(prologue, entry);
    Emitter::at_end(function, prologue).jump(entry, &[])
}

/// Imports a function that is not an intrinsic.
pub(crate) fn declare(
    function: &mut Function,
    name: ExternalName,
    signature: Signature,
) -> FuncRef {
    let signature = function.import_signature(signature);
    function.import_function(ExtFuncData { name, signature, colocated: false, patchable: false })
}

/// A new stack slot, aligned to 16 bytes.
pub(crate) fn add_stack_slot(function: &mut Function, bytes: u32) -> StackSlot {
    function.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, bytes, 4))
}

/// An argument that the verifier has found to be a constant, or 0 past the last argument.
pub(crate) fn constant_argument(function: &Function, call: Inst, position: usize) -> u32 {
    let argument = function.dfg.inst_args(call).get(position);
    argument.and_then(|&value| unsigned_constant(&function.dfg, value)).unwrap_or(0) as u32
}
