//! How large a shader may be.
//!
//! Generating a kernel's code takes up to 1.4 KB for each unit of its size, and every instruction
//! of a pipeline is held in up to three forms. The limits keep the sum well under 1 GB.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{DataFlowGraph, Function, Inst, Opcode, Type};

use super::{Effect, Intrinsics, instructions, value_types};
use crate::{Error, ErrorKind, Result};

/// The greatest size of one shader or kernel, as [`size`] counts.
pub(crate) const MAX_SIZE: usize = 300_000;
/// The greatest size of all the shaders of a pipeline together.
const MAX_PIPELINE_SIZE: usize = 1_500_000;
/// What a shader adds to a pipeline besides its instructions: about its prologue and its return.
pub(crate) const SHADER_SIZE: usize = 50;
/// About how many instructions a trace, a call, a report or a step of a ray query is lowered to.
const PROTOCOL_SIZE: usize = 50;
/// About how many instructions the read of a built-in or a descriptor is lowered to.
const INPUT_SIZE: usize = 5;

/// Refuses a shader or kernel that is too large.
pub(crate) fn check_size(function: &Function) -> Result<()> {
    if size_bound(function, MAX_SIZE) <= MAX_SIZE {
        return Ok(());
    }
    let mut total = 0;
    let excess = sizes(function).find(|&(_, size)| {
        total += size;
        total > MAX_SIZE
    });
    excess.map_or(Ok(()), |(inst, _)| {
        let message = format!("the code expands to more than {MAX_SIZE} instructions");
        Err(Error::new(ErrorKind::Limit, message).at(function, inst))
    })
}

/// Refuses a pipeline whose parts have these sizes, if that is too much.
pub(crate) fn check_total(sizes: impl IntoIterator<Item = usize>) -> Result<()> {
    let mut total = 0_usize;
    for size in sizes {
        total = total.saturating_add(size);
        if total > MAX_PIPELINE_SIZE {
            let message = format!(
                "the pipeline's shaders expand to more than {MAX_PIPELINE_SIZE} instructions in all"
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
    }
    Ok(())
}

/// Refuses a pipeline of these functions, if it is too large.
pub(crate) fn check_total_size<'a>(
    functions: impl Iterator<Item = &'a Function> + Clone,
) -> Result<()> {
    let check = |measure: fn(&Function) -> usize| {
        check_total(functions.clone().flat_map(|function| [SHADER_SIZE, measure(function)]))
    };
    check(|function| size_bound(function, MAX_SIZE)).or_else(|_| check(size))
}

/// Roughly how many scalar instructions a function becomes.
fn size(function: &Function) -> usize {
    sizes(function).map(|(_, size)| size).sum()
}

/// The [`size`] of a function, or a quicker overestimate if that is at most `negligible`.
pub(crate) fn size_or_bound(function: &Function, negligible: usize) -> usize {
    let bound = size_bound(function, negligible);
    if bound <= negligible { bound } else { size(function) }
}

/// Never less than [`size`], and far quicker. It is roughest where that leaves it below `goal`.
fn size_bound(function: &Function, goal: usize) -> usize {
    let dfg = &function.dfg;
    if value_types(dfg).any(Type::is_vector) {
        return usize::MAX;
    }
    let of = |index| match dfg.insts[Inst::new(index)].opcode() {
        Opcode::Call => PROTOCOL_SIZE,
        opcode => scalar_size(opcode, I64),
    };
    let longest = dfg.num_insts() * scalar_size(Opcode::Udiv, I64);
    // A tenth of the goal is left for the lists.
    let expansions =
        if longest < goal * 9 / 10 { longest } else { (0..dfg.num_insts()).map(of).sum() };
    // The lists hold the targets and the arguments of the branches.
    expansions + dfg.value_lists.capacity()
}

fn sizes(function: &Function) -> impl Iterator<Item = (Inst, usize)> {
    let (dfg, intrinsics) = (&function.dfg, Intrinsics::of(&function.dfg));
    instructions(function).map(move |inst| (inst, expanded_size(dfg, &intrinsics, inst)))
}

fn expanded_size(dfg: &DataFlowGraph, intrinsics: &Intrinsics, inst: Inst) -> usize {
    let lanes = |value| dfg.value_type(value).lane_count() as usize;
    let opcode = dfg.insts[inst].opcode();
    if opcode.is_branch() {
        let calls = dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
        return calls.len() + dfg.inst_values(inst).map(lanes).sum::<usize>();
    }
    if let Some(called) = intrinsics.called_by(dfg, inst).filter(|it| it.is_high_level()) {
        let only_reads = matches!(called.effect(), Effect::Pure | Effect::Reads);
        return if only_reads { INPUT_SIZE } else { PROTOCOL_SIZE };
    }
    let values = dfg.inst_results(inst).first().into_iter().chain(dfg.inst_args(inst).first());
    let Some(widest) = values.copied().max_by_key(|&value| lanes(value)) else { return 1 };
    let ty = dfg.value_type(widest);
    let least = if ty.is_vector() { 2 } else { 1 };
    scalar_size(opcode, ty.lane_type()).max(least) * lanes(widest)
}

/// About how many instructions `isle/expand` makes of one scalar instruction.
fn scalar_size(opcode: Opcode, ty: Type) -> usize {
    use Opcode::*;
    match opcode {
        Udiv | Urem | Sdiv | Srem if ty == I64 => 250,
        Fdiv | Sqrt => 80,
        Udiv | Urem | Sdiv | Srem | Swizzle => 30,
        _ => 1,
    }
}
