//! If-conversion: a small `if` becomes both of its arms, followed by a `select` for each result.
//!
//! When lanes disagree on a branch, the thread runs both arms anyway, and pays for the branch too.

use cranelift_codegen::ir::{Block, Inst, InstructionData, Opcode};

use super::branch::{is_header, parameters};
use super::convergence::may_merge_into;
use super::gvn::Gvn;
use crate::ir::{Class, Edge, Incoming};

/// The most machine instructions in both arms together. A divergent branch takes about this many of
/// its own, so converting costs little even where the lanes would have agreed. On the benchmark
/// pipelines, 3 gives 0.4% more instructions; 12 gives 0.1% fewer, but every thread runs them.
const MAX_SPECULATED: usize = 6;
/// The most instructions in an arm, free ones included. It bounds how often nested diamonds move
/// one instruction. Doubling it changes the code of no benchmark pipeline.
const MAX_ARM_LENGTH: usize = 24;
/// A `select` replaces a move on each arm, so it does not count as speculated, but a uniform branch
/// might have skipped the moves. On the benchmark pipelines, 4 gives more instructions, and 16
/// gains next to none.
const MAX_SELECTS: usize = 8;

/// One side of a diamond.
struct Arm {
    entry: Edge,
    /// `None` for the empty side of a triangle.
    body: Option<Block>,
    exit: Edge,
    cost: usize,
}

/// Replaces a small diamond or triangle that closes at `block` with `select`s, and carries on in
/// the block that branched. `edges` are the two edges into `block`. `None` if nothing was done.
pub(super) fn convert(
    incoming: &Incoming,
    edges: [Edge; 2],
    gvn: &mut Gvn,
    block: Block,
) -> Option<()> {
    let mut arms = [arm(incoming, gvn, edges[0])?, arm(incoming, gvn, edges[1])?];
    let branch = arms[0].entry.branch;
    let dfg = gvn.dfg();
    let InstructionData::Brif { arg: condition, .. } = dfg.insts[branch] else { return None };
    if arms[0].entry.index != 0 {
        arms.reverse();
    }
    let [then, otherwise] = arms.each_ref().map(|arm| arm.exit.arguments(dfg));
    let choices = || then.iter().copied().zip(otherwise.iter().copied());
    if arms[0].entry.branch != arms[1].entry.branch
        || arms[0].cost + arms[1].cost > MAX_SPECULATED
        || choices().filter(|(a, b)| a != b).count() > MAX_SELECTS
        || !may_merge_into(gvn, gvn.function.layout.inst_block(branch)?)
    {
        return None;
    }

    gvn.original = branch;
    let layout = &mut gvn.function.layout;
    gvn.output = layout.inst_block(branch)?;
    layout.remove_inst(branch);
    for body in arms.iter().filter_map(|arm| arm.body) {
        while let Some(inst) = layout.first_inst(body) {
            layout.remove_inst(inst);
            if layout.first_inst(body).is_some() {
                layout.append_inst(inst, gvn.output);
            }
        }
    }
    for (parameter, (a, b)) in parameters(gvn, block).into_iter().zip(choices()) {
        let chosen = if a == b { a } else { gvn.select(condition, a, b) };
        gvn.replace(parameter, chosen);
    }
    Some(())
}

/// The arm that ends with the edge `exit`, if it is cheap and safe for every lane to run.
fn arm(incoming: &Incoming, gvn: &Gvn, exit: Edge) -> Option<Arm> {
    let layout = &gvn.function.layout;
    if gvn.dfg().insts[exit.branch].opcode() != Opcode::Jump {
        return Some(Arm { entry: exit, body: None, exit, cost: 0 });
    }
    let body = layout.inst_block(exit.branch).filter(|&it| !is_header(gvn, it))?;
    let [entry] = incoming[body][..] else { return None };
    let mut cost = 0;
    for (length, inst) in
        layout.block_insts(body).take_while(|&inst| inst != exit.branch).enumerate()
    {
        cost += speculation_cost(gvn, inst)?;
        if cost > MAX_SPECULATED || length == MAX_ARM_LENGTH {
            return None;
        }
    }
    Some(Arm { entry, body: Some(body), exit, cost })
}

/// About how many machine instructions this one takes, if it is cheap and cannot go wrong.
fn speculation_cost(gvn: &Gvn, inst: Inst) -> Option<usize> {
    use Opcode::*;
    let dfg = gvn.dfg();
    let cost = match dfg.insts[inst].opcode() {
        Iconst | F16const | F32const | F64const | Bitcast | Fneg | Fabs | StackAddr => 0,
        Iadd | Isub | Ineg | Iabs | Smin | Smax | Umin | Umax | Band | Bor | Bxor | Bnot | Ishl
        | Ushr | Sshr | Icmp | Select | Uextend | Sextend | Ireduce | Iconcat | Fadd | Fsub
        | Fmul | Fma | Fcmp | Floor | Ceil | Trunc | FcvtFromSint | FcvtFromUint | Imul => 1,
        Call => match gvn.intrinsics.called_by(dfg, inst)?.class() {
            Class::Arithmetic(instructions) => instructions.into(),
            _ => return None,
        },
        _ => return None,
    };
    Some(cost * dfg.value_type(dfg.first_result(inst)).lane_count() as usize)
}
