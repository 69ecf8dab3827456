//! Walking a function without building its control-flow graph.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    Block, BlockCall, DataFlowGraph, ExternalName, Function, Inst, InstructionData, Type, Value,
};
use smallvec::SmallVec;

use super::Intrinsic;

/// Every instruction, in the order of the layout.
pub(crate) fn instructions(function: &Function) -> impl Iterator<Item = Inst> {
    let (layout, mut blocks, mut next) = (&function.layout, function.layout.blocks(), None);
    std::iter::from_fn(move || {
        let inst = next.or_else(|| blocks.find_map(|block| layout.first_inst(block)))?;
        next = layout.next_inst(inst);
        Some(inst)
    })
}

/// The types of all values, also of those that are no longer in use.
pub(crate) fn value_types(dfg: &DataFlowGraph) -> impl Iterator<Item = Type> {
    (0..dfg.num_values() as u32).map(|number| dfg.value_type(Value::from_u32(number)))
}

/// Whether any value is a vector. Few functions have one, so the search is built not to branch.
pub(crate) fn has_vectors(dfg: &DataFlowGraph) -> bool {
    value_types(dfg).fold(false, |found, ty| found | ty.is_vector())
}

/// Where a block's terminator leads, in its order.
#[inline]
pub(crate) fn destinations(function: &Function, block: Block) -> &[BlockCall] {
    let dfg = &function.dfg;
    function.layout.last_inst(block).map_or(&[], |inst| {
        dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
    })
}

/// As `resolve_aliases`, but without a call for the many values that are no alias.
#[inline]
pub(crate) fn resolve(dfg: &DataFlowGraph, value: Value) -> Value {
    if dfg.value_is_alias(value) { dfg.resolve_aliases(value) } else { value }
}

/// The blocks that the entry reaches, in reverse postorder: each after all that dominate it.
pub(crate) fn reachable_blocks(function: &Function) -> Vec<Block> {
    let count = function.dfg.num_blocks();
    let mut seen = SecondaryMap::from(vec![false; count]);
    let (mut order, mut path) = (Vec::with_capacity(count), SmallVec::<[_; 32]>::new());
    let mut enter = |block: Block| {
        let is_new = !std::mem::replace(&mut seen[block], true);
        is_new.then(|| (block, destinations(function, block).iter()))
    };
    path.extend(function.layout.entry_block().and_then(&mut enter));
    while let Some((block, remaining)) = path.last_mut() {
        match remaining.next() {
            Some(call) => path.extend(enter(call.block(&function.dfg.value_lists))),
            None => {
                order.push(*block);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}

/// Takes the blocks that are not in `reachable` out of the layout.
pub(crate) fn remove_unreachable(function: &mut Function, reachable: &[Block]) {
    if function.layout.blocks().count() == reachable.len() {
        return;
    }
    let reachable: SecondaryMap<_, _> = reachable.iter().map(|&block| (block, true)).collect();
    let dead: Vec<_> = function.layout.blocks().filter(|&block| !reachable[block]).collect();
    for block in dead {
        function.layout.remove_block_and_insts(block);
    }
}

/// As `inst_args`, but without a call for the commonest formats.
#[inline(always)]
pub(crate) fn arguments(dfg: &DataFlowGraph, inst: Inst) -> &[Value] {
    match &dfg.insts[inst] {
        InstructionData::UnaryImm { .. } | InstructionData::UnaryIeee32 { .. } => &[],
        InstructionData::Unary { arg, .. } | InstructionData::Load { arg, .. } => {
            std::slice::from_ref(arg)
        }
        InstructionData::Binary { args, .. } | InstructionData::Store { args, .. } => args,
        InstructionData::Ternary { args, .. } => args,
        data => data.arguments(&dfg.value_lists),
    }
}

/// Visits what `DataFlowGraph::inst_values` gives, without its chain of iterators.
#[inline]
pub(crate) fn for_each_use(dfg: &DataFlowGraph, inst: Inst, mut visit: impl FnMut(Value)) {
    arguments(dfg, inst).iter().copied().for_each(&mut visit);
    for call in dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
        call.args(&dfg.value_lists).filter_map(|argument| argument.as_value()).for_each(&mut visit);
    }
}

/// The calls to one intrinsic, in layout order. A function that does not declare it is not walked.
pub(crate) fn calls_to(function: &Function, intrinsic: Intrinsic) -> Vec<Inst> {
    let name = intrinsic.name().as_bytes();
    let is_it = |callee| matches!(&function.dfg.ext_funcs[callee].name, ExternalName::TestCase(it) if it.raw() == name);
    if !function.dfg.ext_funcs.keys().any(is_it) {
        return Vec::new();
    }
    let calls_it = |&inst: &Inst| matches!(function.dfg.insts[inst], InstructionData::Call { func_ref, .. } if is_it(func_ref));
    instructions(function).filter(calls_it).collect()
}
