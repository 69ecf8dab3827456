//! Waterfall loops, for image accesses whose handles differ by lane.
//!
//! A message names one image, one sampler and one set of texel offsets (isa.md 8), which all count
//! as handles here. So each such access becomes a loop, whose every iteration serves the lanes that
//! have the same handles as the first lane still waiting.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{BlockArg, Function, Inst, InstBuilder, Opcode, Value};

use crate::Intrinsic;
use crate::analysis::{BlockOrder, Divergence, UniformBranches};
use crate::ir::{Class, Effect, Intrinsics, Variation, instructions};

/// How far to trace a handle back before running the analysis of divergence. It only saves time:
/// a descriptor with a constant index is a load or two from the globals, well within this depth.
const MAX_QUICK_DEPTH: u32 = 6;

/// Afterwards, every handle is the same in all the lanes that are active where it is used. Says
/// whether that took a loop.
pub(super) fn run(function: &mut Function, intrinsics: &Intrinsics, order: &BlockOrder) -> bool {
    if intrinsics.declared().all(|intrinsic| intrinsic.shared_arguments() == 0) {
        return false;
    }
    let handles = |inst| {
        let called = intrinsics.called_by(&function.dfg, inst);
        called
            .map_or(&[][..], |it| &function.dfg.inst_args(inst)[..it.shared_arguments()])
            .iter()
            .copied()
    };
    let is_in_doubt = |handle| !is_plainly_uniform(function, intrinsics, handle, MAX_QUICK_DEPTH);
    let doubtful: Vec<Inst> =
        instructions(function).filter(|&inst| handles(inst).any(is_in_doubt)).collect();
    if doubtful.is_empty() {
        return false;
    }
    let divergence = Divergence::compute(function, intrinsics, order, UniformBranches::Skip);
    let differing = |inst| {
        let positions = handles(inst).enumerate();
        positions.filter(|&(_, handle)| divergence.is_divergent(handle)).map(|(at, _)| at).collect()
    };
    let accesses: Vec<(Inst, Vec<usize>)> =
        doubtful.iter().map(|&inst| (inst, differing(inst))).collect();
    // From the end, so that each split moves only the instructions up to the previous one.
    for (inst, positions) in accesses.iter().rev().filter(|(_, positions)| !positions.is_empty()) {
        let called = intrinsics.called_by(&function.dfg, *inst);
        let writes = called.is_some_and(|it| it.class() == Class::ImageWrite);
        emit_waterfall_loop(function, *inst, positions, writes);
    }
    accesses.iter().any(|(_, positions)| !positions.is_empty())
}

/// Whether the value is fixed for the whole thread, as a descriptor with a constant index is.
fn is_plainly_uniform(
    function: &Function,
    intrinsics: &Intrinsics,
    value: Value,
    depth: u32,
) -> bool {
    let dfg = &function.dfg;
    let Some(inst) = dfg.value_def(value).inst().filter(|_| depth > 0) else { return false };
    let data = &dfg.insts[inst];
    let follows_arguments = match (intrinsics.called_by(dfg, inst), data.opcode()) {
        (Some(called), _) => {
            called.effect() == Effect::Pure && called.variation() != Variation::ByLane
        }
        (_, Opcode::Load) => data.memflags_data(dfg).is_some_and(|flags| flags.readonly()),
        (_, opcode) => opcode != Opcode::StackAddr && !opcode.can_load() && !opcode.is_call(),
    };
    let is_uniform = |&argument| is_plainly_uniform(function, intrinsics, argument, depth - 1);
    follows_arguments && dfg.inst_args(inst).iter().all(is_uniform)
}

/// `handles` are the positions of the divergent arguments of `access`.
fn emit_waterfall_loop(function: &mut Function, access: Inst, handles: &[usize], writes: bool) {
    let first_lane = Intrinsic::FirstLane.import(&mut function.dfg, None);
    let mut cursor = FuncCursor::new(function).at_inst(access);
    cursor.use_srcloc(access);
    let header = cursor.func.dfg.make_block();
    cursor.ins().jump(header, &[]);
    cursor.insert_block(header);
    let mut is_served = None;
    for &position in handles {
        let own = cursor.func.dfg.inst_args(access)[position];
        let call = cursor.ins().call(first_lane, &[own]);
        let first = cursor.func.dfg.first_result(call);
        cursor.func.dfg.inst_args_mut(access)[position] = first;
        let is_same = cursor.ins().icmp(IntCC::Equal, own, first);
        is_served = Some(is_served.map_or(is_same, |so_far| cursor.ins().band(so_far, is_same)));
    }
    let Some(is_served) = is_served else { return };

    // Reading the wrong image is harmless, since the lane reads again. Writing to it is not.
    if writes {
        let [write, skip] = [(); 2].map(|()| cursor.func.dfg.make_block());
        let (mut written, mut skipped) = (Vec::new(), Vec::new());
        if let Some(&result) = cursor.func.dfg.inst_results(access).first() {
            let ty = cursor.func.dfg.value_type(result);
            written.push(cursor.func.dfg.replace_result(result, ty).into());
            cursor.func.dfg.attach_block_param(skip, result);
            // A lane that is skipped goes round again, so the last operand does as its result.
            skipped.extend(cursor.func.dfg.inst_args(access).last().map(|&it| BlockArg::from(it)));
        }
        cursor.ins().brif(is_served, write, &[], skip, &skipped);
        cursor.insert_block(write);
        cursor.goto_after_inst(access);
        cursor.ins().jump(skip, &written);
        cursor.insert_block(skip);
    } else {
        cursor.goto_after_inst(access);
    }
    let done = cursor.func.dfg.make_block();
    cursor.ins().brif(is_served, done, &[], header, &[]);
    cursor.insert_block(done);
}
