//! Rewrites what the hardware lacks in terms of what it has.
//!
//! Vectors become scalars, and `isle/expand` turns each scalar instruction that is not [`native`]
//! into others. The rules are written for clarity; the simplifier then tidies up after them.

mod atomic;
mod cube_arrays;
mod expander;
mod memory;
mod native;
mod subgroup;
mod switch;
#[cfg(test)]
mod tests;
mod vector;
mod waterfall;

use cranelift_codegen::ir::{Function, Layout};

use self::expander::Expander;
use crate::analysis::{Analyses, BlockOrder, MemoryRegions};
use crate::ir::{Intrinsics, Shader, reachable_blocks, remove_unreachable, take_instructions};
use crate::simplify::Simplifier;
use crate::{Target, legalize};

/// Leaves a legalized shader with only the instructions that the selector takes. Returns its
/// analyses, which are the `known` ones as far as nothing had to change.
pub(crate) fn run(
    shader: &mut Shader,
    target: Target,
    known: Option<Analyses>,
    simplifier: &mut Simplifier,
) -> (Intrinsics, BlockOrder, MemoryRegions) {
    let mut intrinsics = Intrinsics::of(&shader.function.dfg);
    let mix = native::InstructionMix::of(&shader.function, &intrinsics, target);
    let Analyses { mut regions, mut order } = known.unwrap_or_else(|| Analyses {
        regions: MemoryRegions::compute(shader, &intrinsics),
        order: None,
    });
    // A second run would test again the addresses that the first run has tested.
    let is_first_run = !std::mem::replace(&mut shader.expanded, true);
    let has_private_work = is_first_run
        && mix.has_stack_addresses
        && (mix.has_atomics || regions.stack_address_escapes());
    if !mix.is_native || has_private_work {
        let may_be_private = mix.has_stack_addresses || mix.has_atomics;
        rebuild(&mut shader.function, may_be_private.then_some(&regions), target);
        simplifier.run(&mut shader.function);
        // The simplifier may reshape the clamp of an index, and only a legal clamp is trusted.
        legalize::legalize(shader, target).expect("the reads were legal before");
        intrinsics = Intrinsics::of(&shader.function.dfg);
        (regions, order) = (MemoryRegions::compute(shader, &intrinsics), None);
    }
    if target.description().packs_cube_layers {
        cube_arrays::run(&mut shader.function, &intrinsics);
    }
    let mut order = order.unwrap_or_else(|| BlockOrder::compute(&shader.function));
    if waterfall::run(&mut shader.function, &intrinsics, &order) {
        order = BlockOrder::compute(&shader.function);
    }
    if intrinsics.len() < shader.function.dfg.ext_funcs.len() {
        intrinsics = Intrinsics::of(&shader.function.dfg);
    }
    (intrinsics, order, regions)
}

/// Appends each instruction, or what it expands to, to a new layout.
fn rebuild(function: &mut Function, regions: Option<&MemoryRegions>, target: Target) {
    function.dfg.resolve_all_aliases();
    let order = reachable_blocks(function);
    let spaces = memory::spaces(function, &order, regions);
    remove_unreachable(function, &order);
    let input = take_instructions(function, Layout::new());
    let mut expander = Expander::new(function, &order, target);
    for &block in &order {
        expander.block = block;
        for inst in input.block_insts(block) {
            expander.visit(inst, spaces[inst]);
        }
    }
}
