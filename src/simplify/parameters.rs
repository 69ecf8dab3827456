//! Removes block parameters.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, BlockArg, BlockCall, DataFlowGraph, Function, Value, ValueDef};
use cranelift_codegen::packed_option::PackedOption;
use smallvec::SmallVec;

use super::flow::{Edge, incoming_edges};

/// Enough for loops nested deeper than shaders nest them. Past it, no parameter is removed.
const MAX_SWEEPS: usize = 16;

/// Makes an alias of each parameter that can only ever hold one other value.
///
/// This is the optimistic numbering of Simpson, "Value-Driven Redundancy Elimination" (1996), for
/// parameters alone, so it also sees through parameters that only pass each other round a loop.
pub(super) fn remove_trivial(function: &mut Function, order: &[Block]) {
    let incoming = incoming_edges(function, order);
    let dfg = &mut function.dfg;
    let blocks = &order[1..];
    let mut copy_of = SecondaryMap::<Value, PackedOption<Value>>::new();
    let original = |copy_of: &SecondaryMap<_, PackedOption<_>>, value| match dfg.value_def(value) {
        ValueDef::Param(block, _) if block != order[0] => copy_of[value].expand(),
        _ => Some(value),
    };
    let settled = (0..MAX_SWEEPS).any(|_| {
        let mut changed = false;
        for &block in blocks {
            for (position, &parameter) in dfg.block_params(block).iter().enumerate() {
                let mut sources = (incoming[block].iter())
                    .map(|edge| dfg.resolve_aliases(edge.argument(dfg, position)))
                    .filter(|&argument| argument != parameter)
                    .filter_map(|argument| original(&copy_of, argument))
                    .filter(|&source| source != parameter);
                let first = sources.next();
                let only =
                    if sources.all(|it| Some(it) == first) { first } else { Some(parameter) };
                changed |= std::mem::replace(&mut copy_of[parameter], only.into()).expand() != only;
            }
        }
        !changed
    });
    if !settled {
        return;
    }
    for &block in blocks {
        let source = |parameter: Value| copy_of[parameter].expand().filter(|&it| it != parameter);
        for parameter in retain(dfg, block, &incoming[block], |it| source(it).is_none()) {
            dfg.change_to_alias(parameter, copy_of[parameter].unwrap());
        }
    }
}

/// Drops the parameters that fail `keep`, and their arguments on `edges`. Returns them.
pub(super) fn retain(
    dfg: &mut DataFlowGraph,
    block: Block,
    edges: &[Edge],
    keep: impl Fn(Value) -> bool,
) -> SmallVec<[Value; 8]> {
    if dfg.block_params(block).iter().all(|&parameter| keep(parameter)) {
        return SmallVec::new();
    }
    let mut parameters = SmallVec::<[Value; 8]>::from_slice(dfg.block_params(block));
    for edge in edges {
        edge.edit(dfg, |call, pool| {
            let arguments: SmallVec<[BlockArg; 8]> = (call.args(pool).zip(&parameters))
                .filter_map(|(argument, &parameter)| keep(parameter).then_some(argument))
                .collect();
            *call = BlockCall::new(block, arguments, pool);
        });
    }
    dfg.detach_block_params(block);
    parameters.retain(|&mut parameter| {
        if keep(parameter) {
            dfg.attach_block_param(block, parameter);
        }
        !keep(parameter)
    });
    parameters
}
