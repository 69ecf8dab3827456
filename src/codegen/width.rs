//! Chooses how many lanes a kernel's threads have.
//!
//! Double width halves the instructions that are issued, and also the registers that each lane has.
//! The choice comes before the passes, from an estimate, so that no kernel is compiled twice.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, InstructionData, Value};

use crate::analysis::BlockOrder;
use crate::ir::{calls_to, for_each_use};
use crate::{Intrinsic, Result, Shader, Stage, Target, Workgroup};

/// Two thirds of the rows at double width. The rest goes to addresses, payloads and uniform values.
const MOST_LIVE_DWORDS: u32 = 40;

/// `wanted` holds for a compute shader that requires no width of its own.
pub(crate) fn choose(shader: &Shader, target: Target, wanted: Option<u32>) -> Result<u8> {
    let native = target.description().lanes;
    if shader.stage != Stage::Compute {
        return Ok(native);
    }
    if let subgroup_size @ Some(lanes) = shader.workgroup.subgroup_size.or(wanted) {
        Workgroup { subgroup_size, ..shader.workgroup }.check(target)?;
        return Ok(lanes as u8);
    }
    // A thread waits for the slowest of its rays, so a query gains nothing from more lanes.
    let gains = shader.workgroup.invocations() > native.into()
        && calls_to(&shader.function, Intrinsic::TraceSync).is_empty()
        && most_live_dwords(&shader.function) <= MOST_LIVE_DWORDS;
    Ok(if gains { 2 * native } else { native })
}

/// Counts along the layout, from each value's definition to its last use. Constants take no room.
fn most_live_dwords(function: &Function) -> u32 {
    let (dfg, order) = (&function.dfg, BlockOrder::compute(function));
    let dwords = |value| dfg.value_type(value).bytes().div_ceil(4);
    let is_constant = |value| {
        use InstructionData::{UnaryIeee32, UnaryImm};
        let definition = dfg.value_def(value).inst().map(|inst| dfg.insts[inst]);
        matches!(definition, Some(UnaryImm { .. } | UnaryIeee32 { .. }))
    };
    let (mut is_live, mut live, mut most) = (SecondaryMap::<Value, bool>::new(), 0, 0);
    let mut set = |value: Value, to: bool| {
        if !is_constant(value) && std::mem::replace(&mut is_live[value], to) != to {
            live = if to { live + dwords(value) } else { live - dwords(value) };
            most = live.max(most);
        }
    };
    for block in Vec::from_iter(order.blocks()).into_iter().rev() {
        for inst in function.layout.block_insts(block).rev() {
            dfg.inst_results(inst).iter().for_each(|&result| set(result, false));
            for_each_use(dfg, inst, |value| set(dfg.resolve_aliases(value), true));
        }
        dfg.block_params(block).iter().for_each(|&parameter| set(parameter, false));
    }
    most
}
