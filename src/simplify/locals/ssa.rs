//! SSA construction for the pieces of slots.
//!
//! It looks values up on demand, as Braun et al. do in "Simple and Efficient Construction of Static
//! Single Assignment Form" (2013). `cranelift-frontend` does that only for a function that it
//! builds itself. Since the graph is complete here, a look-up skips to a block's dominator when
//! no store can lie between them.

use std::collections::VecDeque;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, InstBuilderBase, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::pieces::{Piece, Plan};
use crate::simplify::flow::{Flow, Incoming, incoming_edges};
use crate::simplify::fold::constant_instruction;

/// The values of pieces. Reads and writes must come in the order of the blocks.
pub(super) struct Variables<'a> {
    flow: &'a Flow,
    plan: &'a Plan,
    incoming: Incoming,
    /// The positions of the blocks that store to each piece, ascending.
    stores: SecondaryMap<Piece, SmallVec<[u32; 4]>>,
    /// For each position, that of the last loop header up to it, or 0.
    last_header: Vec<u32>,
    /// What a piece holds at the end of as much of a block as was walked.
    latest: FxHashMap<(Block, Piece), Value>,
    /// The new parameters whose arguments are still to be passed, oldest first.
    parameters: VecDeque<(Block, Piece)>,
}

impl<'a> Variables<'a> {
    pub(super) fn new(function: &Function, flow: &'a Flow, plan: &'a Plan) -> Self {
        let mut stores = SecondaryMap::<_, SmallVec<_>>::with_capacity(plan.pieces.len());
        for local in plan.accesses.iter().filter(|local| local.is_store) {
            for piece in plan.pieces_in(local.slot, local.offset, local.ty.bytes()) {
                stores[piece].push(flow.position[local.block]);
            }
        }
        let last_header = (flow.order.iter())
            .scan(0, |last, &block| {
                *last = if flow.is_header(block) { flow.position[block] } else { *last };
                Some(*last)
            })
            .collect();
        Self {
            flow,
            plan,
            incoming: incoming_edges(function, &flow.order),
            stores,
            last_header,
            latest: FxHashMap::default(),
            parameters: VecDeque::new(),
        }
    }

    pub(super) fn write(&mut self, block: Block, piece: Piece, value: Value) {
        self.latest.insert((block, piece), value);
    }

    pub(super) fn read(&mut self, function: &mut Function, block: Block, piece: Piece) -> Value {
        let ty = self.plan.pieces[piece].ty;
        let mut at = block;
        let value = loop {
            if let Some(&value) = self.latest.get(&(at, piece)) {
                break value;
            }
            let value = match self.flow.dominators.idom(at) {
                Some(dominator) if self.is_unchanged(piece, dominator, at) => {
                    at = dominator;
                    continue;
                }
                Some(_) => {
                    self.parameters.push_back((at, piece));
                    function.dfg.append_block_param(at, ty)
                }
                None => {
                    let mut cursor = FuncCursor::new(function).at_first_insertion_point(at);
                    let (inst, dfg) = cursor.ins().build(constant_instruction(ty, 0), ty);
                    dfg.first_result(inst)
                }
            };
            self.write(at, piece, value);
            break value;
        };
        self.write(block, piece, value);
        value
    }

    /// Whether no path from the end of `dominator` to the start of `block` stores to the piece.
    /// Such a path stays between them in the order, unless it comes back to a header there.
    fn is_unchanged(&self, piece: Piece, dominator: Block, block: Block) -> bool {
        let (from, to) = (self.flow.position[dominator], self.flow.position[block]);
        let stores = &self.stores[piece];
        let may_loop = self.last_header[to as usize] > from;
        self.incoming[block].len() == 1
            || stores
                .get(stores.partition_point(|&store| store <= from))
                .is_none_or(|&next| next >= to && !may_loop)
    }

    /// Completes the edges, once every block has been walked.
    pub(super) fn pass_arguments(mut self, function: &mut Function) {
        while let Some((block, piece)) = self.parameters.pop_front() {
            for index in 0..self.incoming[block].len() {
                let edge = self.incoming[block][index];
                let source = function.layout.inst_block(edge.branch).expect("a reachable branch");
                let value = self.read(function, source, piece);
                edge.edit(&mut function.dfg, |call, pool| call.append_argument(value, pool));
            }
        }
    }
}
