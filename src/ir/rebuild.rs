//! What the passes that append instructions one after another have in common.

use cranelift_codegen::ir::{
    DataFlowGraph, Function, Inst, InstructionData, Layout, MemFlagsData, Opcode, Type, Value,
};

/// Leaves a function's blocks without instructions, and returns the layout that it had.
pub(crate) fn take_instructions(function: &mut Function) -> Layout {
    let input = std::mem::replace(&mut function.layout, Layout::new());
    for block in input.blocks() {
        function.layout.append_block(block);
        if input.is_cold(block) {
            function.layout.set_cold(block);
        }
    }
    reserve_instructions(function, with_headroom(function.dfg.num_insts()));
    input
}

/// A capacity for `count` entities and the few that rules add. Too little only costs a
/// reallocation.
pub(crate) fn with_headroom(count: usize) -> usize {
    count + count / 8
}

/// Makes room for this many instructions in the layout, which must have a block, and in the source
/// locations. Otherwise each grows by one at a time, through a call that Cranelift marks as cold.
pub(crate) fn reserve_instructions(function: &mut Function, count: usize) {
    let count = count.max(function.dfg.num_insts());
    let (unused, layout) = (Inst::from_u32(count as u32), &mut function.layout);
    if let Some(block) = layout.entry_block() {
        layout.append_inst(unused, block);
        layout.remove_inst(unused);
    }
    _ = &mut function.srclocs[unused];
}

/// An instruction that is not yet in the layout, with the source location of `original`.
pub(crate) fn create_instruction(
    function: &mut Function,
    data: InstructionData,
    controlling: Type,
    original: Inst,
) -> Inst {
    let inst = function.dfg.make_inst(data);
    function.dfg.make_inst_results(inst, controlling);
    function.srclocs[inst] = function.srclocs[original];
    inst
}

/// A `bitcast` between scalars.
pub(crate) fn bitcast_of(dfg: &mut DataFlowGraph, arg: Value) -> InstructionData {
    let flags = dfg.mem_flags.insert_unchecked(MemFlagsData::new());
    InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, arg, flags }
}
