//! Copies code from one function into another.

use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::instructions::InstructionMapper;
use cranelift_codegen::ir::{
    Block, BlockCall, Constant, DynamicStackSlot, ExceptionTable, ExtFuncData, ExternalName,
    FuncRef, Function, GlobalValue, Immediate, Inst, JumpTable, JumpTableData, MemFlags, SigRef,
    Signature, StackSlot, Value, ValueList,
};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::packed_option::PackedOption;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{MemoryRegion, remove_unreachable, reserve_instructions, resolve};

/// How many of the caller's declarations to search for one that it can use again. The limit keeps
/// inlining linear, and a miss only costs a second declaration.
const MOST_COMPARED: usize = 64;

/// A function is cloned whole unless the part that is wanted has less than one in this many of its
/// instructions. Copying an instruction costs about 15 times as much as cloning it, but a clone's
/// dead entities enlarge the tables of every later pass. Real pipelines take both ways: 9 times in
/// 10 they clone. Copying keeps the memory linear when one shader is cut into many kernels.
const CLONING_RATIO: usize = 5;

/// The copy of each block.
pub(crate) type BlockCopies = SecondaryMap<Block, PackedOption<Block>>;

/// As [`append_blocks`], to a new function of the same name that takes and returns nothing.
pub(crate) fn extract_blocks(from: &Function, blocks: &[Block]) -> (Function, BlockCopies) {
    let signature = Signature::new(CallConv::Fast);
    if count_instructions(from, blocks) * CLONING_RATIO < from.dfg.num_insts() {
        let mut to = Function::with_name_signature(from.name.clone(), signature);
        let copies = append_blocks(&mut to, from, blocks);
        return (to, copies);
    }
    let mut to = from.clone();
    to.signature = signature;
    remove_unreachable(&mut to, blocks);
    (to, blocks.iter().map(|&block| (block, block.into())).collect())
}

pub(crate) fn count_instructions(function: &Function, blocks: &[Block]) -> usize {
    blocks.iter().map(|&block| function.layout.block_insts(block).count()).sum()
}

/// Appends copies of `blocks` to `to`, and returns the copy of each. They must include their own
/// successors, and define each value before they use it.
pub(crate) fn append_blocks(to: &mut Function, from: &Function, blocks: &[Block]) -> BlockCopies {
    let mut imports = Imports::default();
    let mut copier = Copier::new(to, from, &mut imports);
    for &block in blocks {
        let copy = copier.copy_block(block, true);
        copier.caller.layout.append_block(copy);
        if from.layout.is_cold(block) {
            copier.caller.layout.set_cold(copy);
        }
    }
    reserve_instructions(copier.caller, copier.caller.dfg.num_insts() + from.dfg.num_insts());
    for &block in blocks {
        let copy = copier.map_block(block);
        for inst in from.layout.block_insts(block) {
            copier.copy_inst(inst, copy);
        }
    }
    copier.blocks
}

/// Moves what follows `call` into a new block, whose parameters are the call's results.
pub(crate) fn split_after(function: &mut Function, call: Inst) -> Block {
    let rest = function.dfg.make_block();
    let next = function.layout.next_inst(call).expect("a call does not end its block");
    function.layout.split_block(rest, next);
    let results: SmallVec<[_; 8]> = function.dfg.inst_results(call).into();
    function.dfg.clear_results(call);
    for result in results {
        function.dfg.attach_block_param(rest, result);
    }
    rest
}

/// The caller's copy of each declaration in a callee, which is known by its address.
pub(super) type Imports = FxHashMap<(*const Function, FuncRef), FuncRef>;

/// Copies one callee into the caller, once.
pub(super) struct Copier<'a, 'h> {
    pub caller: &'a mut Function,
    pub callee: &'h Function,
    imports: &'a mut Imports,
    pub values: SecondaryMap<Value, PackedOption<Value>>,
    blocks: BlockCopies,
    flags: SecondaryMap<MemFlags, Option<MemFlags>>,
    first_slot: usize,
}

impl<'a, 'h> Copier<'a, 'h> {
    pub(super) fn new(
        caller: &'a mut Function,
        callee: &'h Function,
        imports: &'a mut Imports,
    ) -> Self {
        let first_slot = caller.sized_stack_slots.len();
        for slot in callee.sized_stack_slots.values() {
            caller.create_sized_stack_slot(slot.clone());
        }
        let (mut values, flags) = (SecondaryMap::new(), SecondaryMap::new());
        values.resize(callee.dfg.num_values());
        Self {
            caller,
            callee,
            imports,
            values,
            blocks: vec![None.into(); callee.dfg.num_blocks()].into(),
            flags,
            first_slot,
        }
    }

    /// An empty block that stands for `block`, and is not yet in the layout.
    pub(super) fn copy_block(&mut self, block: Block, with_parameters: bool) -> Block {
        let copy = self.caller.dfg.make_block();
        self.blocks[block] = copy.into();
        for &parameter in self.callee.dfg.block_params(block).iter().filter(|_| with_parameters) {
            let ty = self.callee.dfg.value_type(parameter);
            self.values[parameter] = self.caller.dfg.append_block_param(copy, ty).into();
        }
        copy
    }

    pub(super) fn copy_inst(&mut self, inst: Inst, block: Block) -> Inst {
        let callee = self.callee;
        let data = callee.dfg.insts[inst].map(&mut *self);
        let copy = self.caller.dfg.make_inst(data);
        self.caller.dfg.make_inst_results(copy, callee.dfg.ctrl_typevar(inst));
        self.caller.layout.append_inst(copy, block);
        let location = callee.srcloc(inst);
        if !location.is_default() {
            self.caller.set_srcloc(copy, location);
        }
        let results = callee.dfg.inst_results(inst).iter();
        for (&result, &new) in results.zip(self.caller.dfg.inst_results(copy)) {
            self.values[result] = new.into();
        }
        copy
    }
}

impl InstructionMapper for Copier<'_, '_> {
    fn map_value(&mut self, value: Value) -> Value {
        self.values[resolve(&self.callee.dfg, value)].expect("definitions are copied first")
    }

    fn map_value_list(&mut self, list: ValueList) -> ValueList {
        let values = list.as_slice(&self.callee.dfg.value_lists).iter();
        let values: SmallVec<[_; 16]> = values.map(|&value| self.map_value(value)).collect();
        ValueList::from_slice(&values, &mut self.caller.dfg.value_lists)
    }

    fn map_block(&mut self, block: Block) -> Block {
        self.blocks[block].expect("reachable blocks are copied")
    }

    fn map_block_call(&mut self, call: BlockCall) -> BlockCall {
        let pool = &self.callee.dfg.value_lists;
        let block = self.map_block(call.block(pool));
        let arguments: SmallVec<[_; 8]> =
            call.args(pool).map(|argument| argument.map_value(|v| self.map_value(v))).collect();
        self.caller.dfg.block_call(block, &arguments)
    }

    fn map_jump_table(&mut self, table: JumpTable) -> JumpTable {
        let calls = self.callee.dfg.jump_tables[table].all_branches().iter();
        let calls: Vec<_> = calls.map(|&call| self.map_block_call(call)).collect();
        self.caller.create_jump_table(JumpTableData::new(calls[0], &calls[1..]))
    }

    fn map_func_ref(&mut self, reference: FuncRef) -> FuncRef {
        let (caller, callee) = (&mut *self.caller, self.callee);
        *self.imports.entry((callee, reference)).or_insert_with(|| {
            let data = &callee.dfg.ext_funcs[reference];
            let name = match data.name {
                ExternalName::User(name) => {
                    let name = callee.params.user_named_funcs()[name].clone();
                    ExternalName::User(caller.declare_imported_user_function(name))
                }
                _ => data.name.clone(),
            };
            let signature = &callee.dfg.signatures[data.signature];
            let mut first = caller.dfg.ext_funcs.iter().take(MOST_COMPARED);
            let is_same = |it: &ExtFuncData| {
                it.name == name && caller.dfg.signatures[it.signature] == *signature
            };
            if let Some((known, _)) = first.find(|(_, data)| is_same(data)) {
                return known;
            }
            let signature = caller.import_signature(signature.clone());
            caller.import_function(ExtFuncData { name, signature, ..*data })
        })
    }

    fn map_stack_slot(&mut self, slot: StackSlot) -> StackSlot {
        StackSlot::new(self.first_slot + slot.index())
    }

    fn map_constant(&mut self, constant: Constant) -> Constant {
        self.caller.dfg.constants.insert(self.callee.dfg.constants.get(constant).clone())
    }

    fn map_immediate(&mut self, immediate: Immediate) -> Immediate {
        self.caller.dfg.immediates.push(self.callee.dfg.immediates[immediate].clone())
    }

    fn map_mem_flags(&mut self, flags: MemFlags) -> MemFlags {
        *self.flags[flags].get_or_insert_with(|| {
            let flags = self.callee.dfg.mem_flags[flags];
            let flags = match MemoryRegion::declared_by(&self.callee.dfg, flags) {
                Some(region) => region.declare(&mut self.caller.dfg, flags),
                None => flags.with_alias_region(None),
            };
            self.caller.dfg.mem_flags.insert_unchecked(flags)
        })
    }

    fn map_global_value(&mut self, _: GlobalValue) -> GlobalValue {
        unreachable!("the verifier refuses global values")
    }

    fn map_exception_table(&mut self, _: ExceptionTable) -> ExceptionTable {
        unreachable!("the verifier refuses exceptions")
    }

    fn map_sig_ref(&mut self, _: SigRef) -> SigRef {
        unreachable!("the verifier refuses indirect calls")
    }

    fn map_dynamic_stack_slot(&mut self, _: DynamicStackSlot) -> DynamicStackSlot {
        unreachable!("the verifier refuses dynamic vectors")
    }
}
