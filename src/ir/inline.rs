//! Inlines every call to a helper.
//!
//! Cranelift's own inliner drops source locations, copies every declaration at each call, merges
//! alias regions by number, and takes quadratic time on a block of many calls. Errors need the
//! locations, and fences need the regions, which xelift tells apart by name.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::instructions::InstructionMapper;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{
    Block, BlockArg, Constant, Function, Inst, InstBuilder, InstructionData, Opcode,
};

use super::call_graph::{CallGraph, helper_calls};
use super::copy::{Copier, Imports, split_after};
use super::desugar::{desugar, split_tail_call};
use super::verify::verify_context;
use super::{Intrinsic, Intrinsics, Limits, Shader, reachable_blocks, unsigned_constant};
use crate::{Result, Target};

/// Verifies the helpers that a verified shader reaches, and inlines them. Afterwards it calls
/// only intrinsics, and only `trap`, `trapz`, `trapnz` and `return` end it.
pub(crate) fn inline(
    shader: &mut Shader,
    helpers: &[Function],
    target: Target,
    limits: Limits,
) -> Result<()> {
    let helpers = &CallGraph::new(helpers);
    prepare_calls(shader, helpers, target, limits)?;
    inline_prepared(shader, helpers, limits)
}

/// The first half of [`inline`], which returns how many instructions the second will add.
pub(crate) fn prepare_calls(
    shader: &mut Shader,
    helpers: &CallGraph,
    target: Target,
    limits: Limits,
) -> Result<usize> {
    desugar(&mut shader.function);
    helpers.check(&shader.function, target, limits)
}

/// The second half of [`inline`].
pub(crate) fn inline_prepared(
    shader: &mut Shader,
    graph: &CallGraph,
    limits: Limits,
) -> Result<()> {
    let function = &mut shader.function;
    let calls = helper_calls(function);
    if calls.is_empty() {
        return Ok(());
    }

    // Last call first, so that splitting a block moves each instruction only once.
    let mut pending: Vec<_> = (calls.into_iter())
        .filter_map(|(call, callee)| Some((call, graph.callee(function, callee)?)))
        .collect();
    let mut imports = Imports::default();
    while let Some((call, callee)) = pending.pop() {
        Copier::new(function, callee, &mut imports).replace(call, graph, &mut pending);
    }
    desugar(function);
    limits.check_shader(function)?;
    verify_context(shader)
}

impl<'h> Copier<'_, 'h> {
    /// Replaces `call`, and adds the helper's own calls to `pending`.
    fn replace(
        mut self,
        call: Inst,
        graph: &CallGraph<'h>,
        pending: &mut Vec<(Inst, &'h Function)>,
    ) {
        let callee = self.callee;
        let (order, intrinsics) = (reachable_blocks(callee), Intrinsics::of(&callee.dfg));
        let resume = split_after(self.caller, call);
        for &block in &order {
            let copy = self.copy_block(block, block != order[0]);
            self.caller.layout.insert_block(copy, resume);
            if callee.layout.is_cold(block) {
                self.caller.layout.set_cold(copy);
            }
        }
        for (position, &parameter) in callee.dfg.block_params(order[0]).iter().enumerate() {
            self.values[parameter] = self.caller.dfg.inst_args(call)[position].into();
        }
        let entry = self.map_block(order[0]);
        self.caller.replace(call).jump(entry, &[]);

        for block in order {
            let copy = self.map_block(block);
            for inst in callee.layout.block_insts(block) {
                let new = self.copy_inst(inst, copy);
                if let InstructionData::Call { func_ref, .. } = callee.dfg.insts[inst] {
                    pending.extend(graph.callee(callee, func_ref).map(|helper| (new, helper)));
                    if intrinsics.get(func_ref) == Some(Intrinsic::Printf) {
                        self.import_format(inst, new);
                    }
                }
            }
            self.redirect_return(copy, resume);
        }
    }

    /// Gives the caller the constant that a print of the helper has as its format.
    fn import_format(&mut self, print: Inst, copy: Inst) {
        let dfg = &self.callee.dfg;
        let number = unsigned_constant(dfg, dfg.inst_args(print)[0]).expect("it has been verified");
        let format = dfg.constants.get(Constant::from_u32(number as u32));
        // Text can leave gaps in the numbering, which the pool's own `insert` does not expect.
        let pool = &mut self.caller.dfg.constants;
        let known = pool.iter().find(|(_, data)| *data == format).map(|(&number, _)| number);
        let number = known.unwrap_or_else(|| {
            let taken = pool.iter().zip(0..).take_while(|((it, _), index)| it.as_u32() == *index);
            let free = Constant::from_u32(taken.count() as u32);
            pool.set(free, format.clone());
            free
        });
        let mut cursor = FuncCursor::new(self.caller).at_inst(copy);
        let number = cursor.ins().iconst(I32, i64::from(number.as_u32()));
        self.caller.dfg.inst_args_mut(copy)[0] = number;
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
