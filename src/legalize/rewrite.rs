//! Applies the rules in `isle/legalize`.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{InstBuilder, InstInserterBase, MemFlagsData};
use rustc_hash::FxHashMap;

use super::plan::{RuntimeRegion, dwords};
use crate::abi::layout::inline_data::*;
use crate::abi::layout::record::IDENTIFIER_BYTES;
use crate::ir::{Intrinsics, Shader};
use crate::isle::*;

include_rules!("legalize");

/// Replaces each call by its legal form. Results keep their values, so no use changes.
pub(super) fn rewrite(
    shader: &mut Shader,
    intrinsics: Intrinsics,
    plan: &[RuntimeRegion],
    calls: &[Inst],
) {
    let mut context = Rewriter {
        cursor: FuncCursor::new(&mut shader.function),
        intrinsics,
        imported: FxHashMap::default(),
        plan,
        runs_in_walker: shader.stage.runs_in_walker(),
    };
    for &call in calls {
        context.cursor.goto_inst(call);
        context.cursor.use_srcloc(call);
        if let Some(legal) = rules::constructor_legalize(&mut context, call)
            && let Some(last) = context.dfg().value_def(legal).inst().filter(|&last| last != call)
        {
            context.cursor.func.transplant_inst(call, last);
        }
    }
}

struct Rewriter<'a> {
    cursor: FuncCursor<'a>,
    intrinsics: Intrinsics,
    imported: FxHashMap<(Intrinsic, Type), FuncRef>,
    plan: &'a [RuntimeRegion],
    runs_in_walker: bool,
}

impl Rewriter<'_> {
    fn dfg(&self) -> &DataFlowGraph {
        &self.cursor.func.dfg
    }

    fn intrinsics(&self) -> &Intrinsics {
        &self.intrinsics
    }

    fn call(&mut self, intrinsic: Intrinsic, ty: Type, arguments: &[Value]) -> Value {
        let dfg = &mut self.cursor.func.dfg;
        let import = || self.intrinsics.import(dfg, intrinsic, Some(ty));
        let callee = *self.imported.entry((intrinsic, ty)).or_insert_with(import);
        let call = self.cursor.ins().call(callee, arguments);
        self.dfg().first_result(call)
    }
}

impl rules::Context for Rewriter<'_> {
    rewrite_prelude_methods!();

    fn make_inst(&mut self, ty: Type, data: &InstructionData) -> Value {
        let inst = self.make_skeleton_inst(data);
        self.cursor.func.dfg.make_inst_results(inst, ty);
        self.dfg().first_result(inst)
    }

    fn make_skeleton_inst(&mut self, data: &InstructionData) -> Inst {
        let inst = self.cursor.func.dfg.make_inst(*data);
        (&mut self.cursor).insert_built_inst(inst);
        inst
    }

    fn result(&mut self, inst: Inst) -> Value {
        self.dfg().first_result(inst)
    }

    fn runs_in_walker(&mut self) -> bool {
        self.runs_in_walker
    }

    fn in_region(&mut self, dword: u64) -> (u64, u64) {
        let index = self.plan.partition_point(|region| u64::from(region.end()) <= dword);
        (self.plan[index].first.into(), self.plan[index].count.into())
    }

    fn xe_inline_data(&mut self, qword: Value) -> Value {
        self.call(InlineData, I64, &[qword])
    }

    fn xe_runtime_value(&mut self, ty: Type, first: Value) -> Value {
        self.call(RuntimeValue, ty, &[first])
    }

    fn xe_runtime_element(&mut self, ty: Type, first: Value, count: Value, index: Value) -> Value {
        self.call(RuntimeElement, ty, &[first, count, index])
    }

    fn dword_type(&mut self, ty: Type) -> Option<()> {
        matches!(ty, I32 | F32).then_some(())
    }

    fn vector(&mut self, ty: Type) -> Option<(Type, u8)> {
        ty.is_vector().then_some((ty.lane_type(), ty.lane_count().try_into().ok()?))
    }

    fn dwords(&mut self, ty: Type) -> u64 {
        dwords(ty).into()
    }

    fn lane_number(&mut self, lane: u8) -> Uimm8 {
        lane
    }

    fn no_flags(&mut self) -> MemFlags {
        self.cursor.func.dfg.mem_flags.insert_unchecked(MemFlagsData::new())
    }
}
