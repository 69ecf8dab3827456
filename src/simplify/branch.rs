//! Simplifies control flow as the walk enters and leaves blocks: folds constant branches, merges
//! blocks, and drops the parameters that get one value on all edges.

use cranelift_codegen::ir::{Block, Inst, InstructionData, Opcode, Value};
use smallvec::SmallVec;

use super::convergence::may_merge_into;
use super::gvn::Gvn;
use super::parameters::Copies;
use super::{if_convert, jump_threading};
use crate::analysis::{KnownBits, Position};
use crate::ir::{Edge, Incoming, no_edges};

/// The edges of the new layout.
pub(super) struct Branches {
    /// The parameters of loop headers that only ever hold one value.
    copies: Copies,
    pub incoming: Incoming,
    pub removed_an_edge: bool,
}

impl Branches {
    pub(super) fn new(copies: Copies, blocks: usize) -> Self {
        Self { copies, incoming: no_edges(blocks), removed_an_edge: false }
    }

    /// Whether some block that was walked branches to this one.
    pub(super) fn reach(&self, block: Block) -> bool {
        !self.incoming[block].is_empty()
    }

    /// Starts a block, or merges it into the only block that leads to it.
    pub(super) fn enter(&mut self, gvn: &mut Gvn, position: Position) {
        let block = gvn.order.block(position);
        gvn.source = position;
        let edges = &self.incoming[block];
        let is_complete = !edges.is_empty() && !gvn.order.is_header(position);
        let is_merged = is_complete
            && match edges[..] {
                [only] => merge(gvn, only, block),
                [first, second] => {
                    if_convert::convert(&self.incoming, [first, second], gvn, block).is_some()
                }
                _ => false,
            };
        if is_merged {
            return;
        }
        gvn.output = block;
        let parameters = parameters(gvn, block);
        let edges = edges.iter().filter(|_| is_complete && !parameters.is_empty());
        let passed: SmallVec<[_; 2]> = edges.map(|edge| edge.arguments(gvn.dfg())).collect();
        for (position, parameter) in parameters.into_iter().enumerate() {
            let arguments = || passed.iter().map(|arguments| arguments[position]);
            match (arguments().next(), self.copies[parameter].expand()) {
                (None, None) => gvn.assume(parameter, KnownBits::UNKNOWN),
                (None, Some(original)) => gvn.replace(parameter, gvn.current(original)),
                (Some(first), _) if arguments().all(|it| it == first) => {
                    gvn.replace(parameter, first)
                }
                (Some(first), _) => {
                    let bits = arguments().map(|it| gvn.bits[it]);
                    gvn.assume(parameter, bits.fold(gvn.bits[first], KnownBits::join));
                }
            }
        }
    }

    /// Ends the current block with its terminator.
    pub(super) fn leave(&mut self, gvn: &mut Gvn, terminator: Inst) {
        let taken = match gvn.dfg().insts[terminator] {
            InstructionData::Brif { opcode, arg, blocks: [then, otherwise] } => {
                let (arg, is_reversed) = gvn.plain_condition(arg);
                let blocks = if is_reversed { [otherwise, then] } else { [then, otherwise] };
                gvn.function.dfg.insts[terminator] = InstructionData::Brif { opcode, arg, blocks };
                gvn.bits[arg].as_constant().map(|condition| blocks[usize::from(condition == 0)])
            }
            InstructionData::BranchTable { arg, table, .. } => {
                let table = &gvn.dfg().jump_tables[table];
                let entry = |index| table.as_slice().get(index as usize).copied();
                gvn.bits[arg]
                    .as_constant()
                    .map(|index| entry(index).unwrap_or(table.default_block()))
            }
            _ => None,
        };
        if let Some(destination) = taken {
            let jump = InstructionData::Jump { opcode: Opcode::Jump, destination };
            gvn.function.dfg.insts[terminator] = jump;
            self.removed_an_edge = true;
        }
        if !jump_threading::thread(&mut self.incoming, gvn, terminator) {
            gvn.append(terminator);
            for edge in Edge::all_of(gvn.dfg(), terminator) {
                self.incoming[edge.target(gvn.dfg())].push(edge);
            }
        }
    }
}

/// Merges `block` into the source of its only edge, if that edge is a jump. Says whether it did.
fn merge(gvn: &mut Gvn, edge: Edge, block: Block) -> bool {
    let is_jump = gvn.dfg().insts[edge.branch].opcode() == Opcode::Jump;
    let previous = gvn.function.layout.inst_block(edge.branch);
    let Some(previous) = previous.filter(|&it| is_jump && may_merge_into(gvn, it)) else {
        return false;
    };
    gvn.function.layout.remove_inst(edge.branch);
    gvn.output = previous;
    for (parameter, argument) in parameters(gvn, block).into_iter().zip(edge.arguments(gvn.dfg())) {
        gvn.replace(parameter, argument);
    }
    true
}

pub(super) fn is_header(gvn: &Gvn, block: Block) -> bool {
    gvn.order.position(block).is_some_and(|position| gvn.order.is_header(position))
}

pub(super) fn parameters(gvn: &Gvn, block: Block) -> SmallVec<[Value; 8]> {
    SmallVec::from_slice(gvn.dfg().block_params(block))
}
