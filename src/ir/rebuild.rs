//! What the passes that append instructions one after another have in common.

use cranelift_codegen::ir::{
    DataFlowGraph, Function, Inst, InstructionData, Layout, MemFlagsData, Opcode, Type, Value,
};

/// Leaves a function's blocks without instructions, and returns the layout that it had. The new
/// layout takes its memory from `spare`.
pub(crate) fn take_instructions(function: &mut Function, spare: Layout) -> Layout {
    let input = empty_blocks(function, spare);
    reserve_instructions(function, with_headroom(function.dfg.num_insts()));
    input
}

/// As [`take_instructions`], without making room for any.
pub(super) fn empty_blocks(function: &mut Function, mut spare: Layout) -> Layout {
    spare.clear();
    let input = std::mem::replace(&mut function.layout, spare);
    for block in input.blocks() {
        function.layout.append_block(block);
        if input.is_cold(block) {
            function.layout.set_cold(block);
        }
    }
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

/// An empty graph that a shader of about `count` instructions seldom has to grow.
///
/// Cranelift cannot reserve room for instructions or values, but clearing a graph keeps its room.
#[cfg(feature = "spirv")]
pub(crate) fn graph_with_capacity(count: usize) -> DataFlowGraph {
    use cranelift_codegen::ir::{ValueListPool, types};
    /// Doubling from nothing up to this many takes seven reallocations of each table.
    const RESERVED: usize = 256;
    static FILLED: std::sync::LazyLock<DataFlowGraph> = std::sync::LazyLock::new(|| {
        let mut dfg = DataFlowGraph::new();
        for _ in 0..RESERVED {
            dfg.make_inst(super::fold::constant_instruction(types::I32, 0));
            dfg.make_invalid_value_for_parser();
        }
        dfg
    });
    let mut dfg = FILLED.clone();
    dfg.clear();
    // A list takes at least four elements.
    dfg.value_lists = ValueListPool::with_capacity(4 * count.min(RESERVED));
    dfg.blocks.reserve(RESERVED / 16);
    dfg.ext_funcs.reserve(RESERVED / 16);
    dfg.signatures.reserve(RESERVED / 16);
    dfg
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
