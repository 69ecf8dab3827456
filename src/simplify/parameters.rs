//! Finds and removes trivial phis: block parameters that can only ever hold one other value.

use std::ops::Range;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, DataFlowGraph, Function, Value};
use cranelift_codegen::packed_option::PackedOption;
use smallvec::SmallVec;

use crate::analysis::BlockOrder;
use crate::ir::{Edge, Incoming, resolve};

/// It takes about one sweep for each level of nested loops. Past the limit, no parameter counts as
/// trivial. Halving or doubling it changes the code of no benchmark pipeline.
const MAX_SWEEPS: usize = 16;

/// The arguments that each parameter is given, without aliases.
pub(super) struct PhiArguments {
    arguments: Vec<Value>,
    /// For each block, where the arguments of its first parameter lie. Those of its other
    /// parameters follow, in ranges of the same length.
    first: SecondaryMap<Block, Range<usize>>,
}

impl PhiArguments {
    pub(super) fn of(
        dfg: &DataFlowGraph,
        blocks: impl Iterator<Item = Block>,
        incoming: &Incoming,
    ) -> Self {
        let mut passed =
            Self { arguments: Vec::new(), first: SecondaryMap::with_capacity(dfg.num_blocks()) };
        for block in blocks {
            let &[filler, ..] = dfg.block_params(block) else { continue };
            let (start, edges) = (passed.arguments.len(), &incoming[block]);
            passed.first[block] = start..start + edges.len();
            passed.arguments.resize(start + edges.len() * dfg.num_block_params(block), filler);
            for (index, edge) in edges.iter().enumerate() {
                let column = passed.arguments[start + index..].iter_mut().step_by(edges.len());
                for (entry, argument) in column.zip(edge.arguments(dfg)) {
                    *entry = resolve(dfg, argument);
                }
            }
        }
        passed
    }

    pub(super) fn get(&self, block: Block, position: usize) -> &[Value] {
        let first = &self.first[block];
        &self.arguments[first.start + position * first.len()..][..first.len()]
    }
}

/// For each parameter that can only ever hold one other value, that value.
pub(super) type Copies = SecondaryMap<Value, PackedOption<Value>>;

/// This is the optimistic numbering of Simpson, "Value-Driven Redundancy Elimination" (1996), for
/// parameters alone, so it also sees through parameters that only pass each other round a loop.
pub(super) fn find_copies(function: &Function, order: &BlockOrder) -> Copies {
    /// What a value stands for, so far.
    #[derive(Clone, Copy, Default, PartialEq)]
    enum Number {
        #[default]
        Itself,
        Anything,
        Copy(Value),
    }
    let dfg = &function.dfg;
    let passed = PhiArguments::of(dfg, order.blocks(), &order.incoming_edges(function));
    let mut numbers = SecondaryMap::from(vec![Number::Itself; dfg.num_values()]);
    let mut parameters = Vec::new();
    for block in order.blocks().skip(1) {
        for (position, &parameter) in dfg.block_params(block).iter().enumerate() {
            numbers[parameter] = Number::Anything;
            parameters.push((parameter, passed.get(block, position)));
        }
    }

    let settled = (0..MAX_SWEEPS).any(|_| {
        let mut changed = false;
        for &(parameter, arguments) in &parameters {
            let originals = arguments.iter().filter_map(|&argument| match numbers[argument] {
                Number::Copy(original) if argument != parameter => Some(original),
                Number::Itself => Some(argument),
                _ => None,
            });
            let mut originals = originals.filter(|&original| original != parameter);
            let number = match originals.next() {
                None => Number::Anything,
                Some(first) if originals.all(|other| other == first) => Number::Copy(first),
                Some(_) => Number::Itself,
            };
            changed |= std::mem::replace(&mut numbers[parameter], number) != number;
        }
        !changed
    });
    let mut copies = Copies::new();
    for (parameter, _) in parameters {
        if let (true, Number::Copy(original)) = (settled, numbers[parameter]) {
            copies[parameter] = original.into();
        }
    }
    copies
}

/// Turns the parameters that are copies into aliases. Says whether there were any.
pub(super) fn remove_copies(function: &mut Function, order: &BlockOrder) -> bool {
    let copies = find_copies(function, order);
    let incoming = order.incoming_edges(function);
    let dfg = &mut function.dfg;
    for block in order.blocks().skip(1) {
        for parameter in retain(dfg, block, &incoming[block], |it| copies[it].is_none()) {
            dfg.change_to_alias(parameter, copies[parameter].unwrap());
        }
    }
    !copies.is_empty()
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
        let arguments: SmallVec<[Value; 8]> = (edge.arguments(dfg).into_iter().zip(&parameters))
            .filter_map(|(argument, &parameter)| keep(parameter).then_some(argument))
            .collect();
        edge.redirect(dfg, block, &arguments);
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
