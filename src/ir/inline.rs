//! Inlines every call to a helper.
//!
//! Cranelift's own inliner drops source locations, copies every declaration at each call, merges
//! alias regions by number, and takes quadratic time on a block of many calls.

use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::instructions::InstructionMapper;
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, Constant, DynamicStackSlot, ExceptionTable, ExtFuncData,
    ExternalName, FuncRef, Function, GlobalValue, Immediate, Inst, InstBuilder, InstructionData,
    JumpTable, JumpTableData, MemFlags, Opcode, SigRef, StackSlot, Value, ValueList,
};
use cranelift_codegen::packed_option::PackedOption;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::call_graph::{CallGraph, helper_calls};
use super::desugar::{desugar, split_tail_call};
use super::verify::verify_context;
use super::{MemoryRegion, Shader, reachable_blocks};
use crate::{Result, Target};

/// Verifies the helpers that a verified shader reaches, and inlines them. Afterwards it calls
/// only intrinsics, and only `trap`, `trapz`, `trapnz` and `return` end it.
pub(crate) fn inline(shader: &mut Shader, helpers: &[Function], target: Target) -> Result<()> {
    let function = &mut shader.function;
    desugar(function);
    let calls = helper_calls(function);
    if calls.is_empty() {
        return Ok(());
    }
    let graph = CallGraph::new(helpers);
    graph.check(function, target)?;

    // Last call first, so that splitting a block moves each instruction only once.
    let mut pending: Vec<_> = (calls.into_iter())
        .filter_map(|(call, callee)| Some((call, graph.callee(function, callee)?)))
        .collect();
    let mut imports = Imports::default();
    while let Some((call, callee)) = pending.pop() {
        Copier::new(function, callee, &mut imports).replace(call, &graph, &mut pending);
    }
    desugar(function);
    verify_context(shader)
}

/// The shader's copy of each declaration in a helper, which is known by its address.
type Imports = FxHashMap<(*const Function, FuncRef), FuncRef>;

/// Copies one helper into the shader, once.
struct Copier<'a, 'h> {
    caller: &'a mut Function,
    callee: &'h Function,
    imports: &'a mut Imports,
    values: SecondaryMap<Value, PackedOption<Value>>,
    blocks: SecondaryMap<Block, PackedOption<Block>>,
    first_slot: usize,
}

impl<'a, 'h> Copier<'a, 'h> {
    fn new(caller: &'a mut Function, callee: &'h Function, imports: &'a mut Imports) -> Self {
        let first_slot = caller.sized_stack_slots.len();
        for slot in callee.sized_stack_slots.values() {
            caller.create_sized_stack_slot(slot.clone());
        }
        let values = SecondaryMap::with_capacity(callee.dfg.num_values());
        Self { caller, callee, imports, values, blocks: SecondaryMap::new(), first_slot }
    }

    /// Replaces `call`, and adds the helper's own calls to `pending`.
    fn replace(
        mut self,
        call: Inst,
        graph: &CallGraph<'h>,
        pending: &mut Vec<(Inst, &'h Function)>,
    ) {
        let callee = self.callee;
        let order = reachable_blocks(callee);
        let resume = self.split_after(call);
        for &block in &order {
            let copy = self.caller.dfg.make_block();
            self.caller.layout.insert_block(copy, resume);
            if callee.layout.is_cold(block) {
                self.caller.layout.set_cold(copy);
            }
            self.blocks[block] = copy.into();
            for (position, &parameter) in callee.dfg.block_params(block).iter().enumerate() {
                let dfg = &mut self.caller.dfg;
                self.values[parameter] = PackedOption::from(if block == order[0] {
                    dfg.inst_args(call)[position]
                } else {
                    dfg.append_block_param(copy, callee.dfg.value_type(parameter))
                });
            }
        }
        let entry = self.map_block(order[0]);
        self.caller.replace(call).jump(entry, &[]);

        for block in order {
            let copy = self.map_block(block);
            for inst in callee.layout.block_insts(block) {
                let new = self.copy_inst(inst, copy);
                if let InstructionData::Call { func_ref, .. } = callee.dfg.insts[inst] {
                    pending.extend(graph.callee(callee, func_ref).map(|helper| (new, helper)));
                }
            }
            self.redirect_return(copy, resume);
        }
    }

    /// Moves what follows `call` into a new block, whose parameters are the call's results.
    fn split_after(&mut self, call: Inst) -> Block {
        let function = &mut *self.caller;
        let resume = function.dfg.make_block();
        let next = function.layout.next_inst(call).expect("a call does not end its block");
        function.layout.split_block(resume, next);
        let results = function.dfg.inst_results(call).to_vec();
        function.dfg.clear_results(call);
        for result in results {
            function.dfg.attach_block_param(resume, result);
        }
        resume
    }

    fn copy_inst(&mut self, inst: Inst, block: Block) -> Inst {
        let callee = self.callee;
        let data = callee.dfg.insts[inst].map(&mut *self);
        let copy = self.caller.dfg.make_inst(data);
        self.caller.dfg.make_inst_results(copy, callee.dfg.ctrl_typevar(inst));
        self.caller.layout.append_inst(copy, block);
        if !callee.srcloc(inst).is_default() {
            self.caller.set_srcloc(copy, callee.srcloc(inst));
        }
        let results = callee.dfg.inst_results(inst).iter();
        for (&result, &new) in results.zip(self.caller.dfg.inst_results(copy)) {
            self.values[result] = new.into();
        }
        copy
    }

    fn redirect_return(&mut self, block: Block, resume: Block) {
        if let Some(last) = self.caller.layout.last_inst(block) {
            split_tail_call(self.caller, last);
        }
        if let Some(last) = self.caller.layout.last_inst(block)
            && self.caller.dfg.insts[last].opcode() == Opcode::Return
        {
            let results = self.caller.dfg.inst_args(last).iter();
            let arguments: Vec<_> = results.copied().map(BlockArg::Value).collect();
            self.caller.replace(last).jump(resume, &arguments);
        }
    }
}

impl InstructionMapper for Copier<'_, '_> {
    fn map_value(&mut self, value: Value) -> Value {
        self.values[self.callee.dfg.resolve_aliases(value)].expect("definitions are copied first")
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
            let signature = caller.import_signature(callee.dfg.signatures[data.signature].clone());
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
        let flags = self.callee.dfg.mem_flags[flags];
        let flags = match MemoryRegion::declared_by(&self.callee.dfg, flags) {
            Some(region) => region.declare(&mut self.caller.dfg, flags),
            None => flags.with_alias_region(None),
        };
        self.caller.dfg.mem_flags.insert_unchecked(flags)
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
