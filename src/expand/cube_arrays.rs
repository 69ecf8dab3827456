//! Samples of cube arrays, on targets whose `sample_l` has no room for a fourth coordinate.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{F32, I32};
use cranelift_codegen::ir::{Function, InstBuilder, InstructionData, MemFlagsData};

use crate::Intrinsic;
use crate::ir::{Intrinsics, unsigned_constant};

const SAMPLES: [Intrinsic; 3] =
    [Intrinsic::ImageSample, Intrinsic::ImageSampleCompare, Intrinsic::ImageSampleResident];

/// The arguments of all three.
const COORDINATES: usize = 3;
const LAYER: usize = 7;
const LEVEL: usize = 8;

/// The layer takes the place of these bits of the level (isa.md 8).
const LAYER_BITS: i64 = 0x1ff;

pub(super) fn run(function: &mut Function, intrinsics: &Intrinsics) {
    if !intrinsics.declared().any(|it| SAMPLES.contains(&it)) {
        return;
    }
    let mut cursor = FuncCursor::new(function);
    while cursor.next_block().is_some() {
        while let Some(inst) = cursor.next_inst() {
            let dfg = &cursor.func.dfg;
            if !intrinsics.called_by(dfg, inst).is_some_and(|it| SAMPLES.contains(&it)) {
                continue;
            }
            let [count, layer, level] =
                [COORDINATES, LAYER, LEVEL].map(|at| dfg.inst_args(inst)[at]);
            // Level 0 has a message of its own, with all four coordinates.
            let is_zero =
                |data| matches!(data, InstructionData::UnaryIeee32 { imm, .. } if imm.bits() == 0);
            let is_level_0 = dfg.value_def(level).inst().is_some_and(|it| is_zero(dfg.insts[it]));
            if unsigned_constant(dfg, count) != Some(4) || is_level_0 {
                continue;
            }
            cursor.use_srcloc(inst);
            let (three, mask) = (cursor.ins().iconst(I32, 3), cursor.ins().iconst(I32, LAYER_BITS));
            let layer = cursor.ins().nearest(layer);
            let layer = cursor.ins().fcvt_to_uint_sat(I32, layer);
            let layer = cursor.ins().umin(layer, mask);
            let level = cursor.ins().bitcast(I32, MemFlagsData::new(), level);
            let both = cursor.ins().bitselect(mask, layer, level);
            let both = cursor.ins().bitcast(F32, MemFlagsData::new(), both);
            let arguments = cursor.func.dfg.inst_args_mut(inst);
            (arguments[COORDINATES], arguments[LEVEL]) = (three, both);
        }
    }
}
