//! SSA construction for the slices of slots.
//!
//! It looks values up on demand, as Braun et al. do in "Simple and Efficient Construction of Static
//! Single Assignment Form" (2013). Since the graph is complete here, a look-up skips to a block's
//! dominator when no store can lie between them.
//!
//! `cranelift-frontend` has the same algorithm, but only for a function that it builds itself, and
//! with a table of variables by blocks that took 256 MB for a shader of 80,000 instructions. The
//! SPIR-V front end has an SSA builder of its own, because it must answer while the graph is still
//! incomplete, and keep constants symbolic in order to unroll loops.

use std::collections::VecDeque;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, InstBuilderBase, Value};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::slices::{Plan, Slice};
use crate::analysis::{BlockOrder, Position};
use crate::ir::fold::constant_instruction;

/// The values of slices. Reads and writes must come in the order of the blocks.
pub(super) struct Variables<'a> {
    order: &'a BlockOrder,
    plan: &'a Plan,
    /// The blocks that store to each slice, ascending.
    stores: SecondaryMap<Slice, SmallVec<[Position; 4]>>,
    /// What a slice holds at the end of as much of a block as was walked.
    latest: FxHashMap<(Position, Slice), Value>,
    /// The new parameters whose arguments are still to be passed, oldest first.
    parameters: VecDeque<(Position, Slice)>,
}

impl<'a> Variables<'a> {
    pub(super) fn new(order: &'a BlockOrder, plan: &'a Plan) -> Self {
        let mut stores = SecondaryMap::from(vec![SmallVec::new(); plan.slices.len()]);
        for local in plan.accesses.iter().filter(|local| local.is_store) {
            for slice in plan.slices_in(local.slot, local.offset, local.ty.bytes()) {
                stores[slice].push(local.position);
            }
        }
        let latest = FxHashMap::with_capacity_and_hasher(plan.accesses.len(), FxBuildHasher);
        Self { order, plan, stores, latest, parameters: VecDeque::new() }
    }

    pub(super) fn write(&mut self, block: Position, slice: Slice, value: Value) {
        self.latest.insert((block, slice), value);
    }

    pub(super) fn read(&mut self, function: &mut Function, block: Position, slice: Slice) -> Value {
        let mut at = block;
        let value = loop {
            if let Some(&value) = self.latest.get(&(at, slice)) {
                break value;
            }
            if at == Position::ENTRY || !self.is_unchanged(slice, at) {
                break self.define_at_start(function, at, slice);
            }
            at = self.order.dominator(at);
        };
        if at != block {
            self.write(block, slice, value);
        }
        value
    }

    /// A new parameter, or zero in the entry block.
    fn define_at_start(&mut self, function: &mut Function, at: Position, slice: Slice) -> Value {
        let (block, ty) = (self.order.block(at), self.plan.slice(slice).ty);
        let value = if at == Position::ENTRY {
            let mut cursor = FuncCursor::new(function).at_first_insertion_point(block);
            let (inst, dfg) = cursor.ins().build(constant_instruction(ty, 0), ty);
            dfg.first_result(inst)
        } else {
            self.parameters.push_back((at, slice));
            function.dfg.append_block_param(block, ty)
        };
        self.write(at, slice, value);
        value
    }

    /// Whether no path from the end of a block's dominator to its start stores to the slice.
    /// Such a path stays between them in the order, unless it comes back to a header there.
    fn is_unchanged(&self, slice: Slice, block: Position) -> bool {
        let (dominator, stores) = (self.order.dominator(block), &self.stores[slice]);
        let may_loop = || {
            let loops = self.order.loops().values().as_slice();
            let later = loops.partition_point(|data| data.header <= dominator);
            loops.get(later).is_some_and(|data| data.header <= block)
        };
        self.order.predecessors(block).len() == 1
            || stores
                .get(stores.partition_point(|&store| store <= dominator))
                .is_none_or(|&next| next >= block && !may_loop())
    }

    /// Completes the edges, once every block has been walked.
    pub(super) fn pass_arguments(mut self, function: &mut Function) {
        if self.parameters.is_empty() {
            return;
        }
        let (order, incoming) = (self.order, self.order.incoming_edges(function));
        while let Some((block, slice)) = self.parameters.pop_front() {
            // Both lists are in the order of the sources.
            for (edge, &source) in
                incoming[order.block(block)].iter().zip(order.predecessors(block))
            {
                let value = self.read(function, source, slice);
                edge.append_argument(&mut function.dfg, value);
            }
        }
    }
}
