//! Simplifies control flow as the walk enters and leaves blocks.

use cranelift_codegen::ir::{Block, Inst, InstructionData, Opcode, Value, ValueDef};
use smallvec::SmallVec;

use super::parameters::Copies;
use super::values::Values;
use crate::analysis::{KnownBits, Position};
use crate::ir::{Class, Edge, Incoming, no_edges};

/// A branch on which lanes disagree runs both arms, and about this many instructions of its own.
const MAX_SPECULATED: usize = 6;
/// Counting the free ones. It bounds how often nested diamonds move one instruction.
const MAX_ARM_LENGTH: usize = 24;
/// A `select` takes the place of a move on each arm.
const MAX_SELECTS: usize = 8;
/// Bounds how often one edge is redirected.
const MAX_FORWARDED_EDGES: usize = 8;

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

    /// Starts a block, or carries on in the only one that leads to it.
    pub(super) fn enter(&mut self, values: &mut Values, position: Position) {
        let block = values.order.block(position);
        values.source = position;
        let edges = &self.incoming[block];
        let is_complete = !edges.is_empty() && !values.order.is_header(position);
        let is_merged = is_complete
            && match edges[..] {
                [only] => merge(values, only, block),
                [first, second] => self.flatten([first, second], values, block).is_some(),
                _ => false,
            };
        if is_merged {
            return;
        }
        values.output = block;
        let parameters = parameters(values, block);
        let edges = edges.iter().filter(|_| is_complete && !parameters.is_empty());
        let passed: SmallVec<[_; 2]> = edges.map(|edge| edge.arguments(values.dfg())).collect();
        for (position, parameter) in parameters.into_iter().enumerate() {
            let arguments = || passed.iter().map(|arguments| arguments[position]);
            match (arguments().next(), self.copies[parameter].expand()) {
                (None, None) => values.assume(parameter, KnownBits::UNKNOWN),
                (None, Some(original)) => values.replace(parameter, values.current(original)),
                (Some(first), _) if arguments().all(|it| it == first) => {
                    values.replace(parameter, first)
                }
                (Some(first), _) => {
                    let bits = arguments().map(|it| values.bits[it]);
                    values.assume(parameter, bits.fold(values.bits[first], KnownBits::join));
                }
            }
        }
    }

    /// Ends the current block with its terminator.
    pub(super) fn leave(&mut self, values: &mut Values, terminator: Inst) {
        let taken = match values.dfg().insts[terminator] {
            InstructionData::Brif { opcode, arg, blocks: [then, otherwise] } => {
                let (arg, is_reversed) = values.plain_condition(arg);
                let blocks = if is_reversed { [otherwise, then] } else { [then, otherwise] };
                values.function.dfg.insts[terminator] =
                    InstructionData::Brif { opcode, arg, blocks };
                values.bits[arg].as_constant().map(|condition| blocks[usize::from(condition == 0)])
            }
            InstructionData::BranchTable { arg, table, .. } => {
                let table = &values.dfg().jump_tables[table];
                let entry = |index| table.as_slice().get(index as usize).copied();
                values.bits[arg]
                    .as_constant()
                    .map(|index| entry(index).unwrap_or(table.default_block()))
            }
            _ => None,
        };
        if let Some(destination) = taken {
            let jump = InstructionData::Jump { opcode: Opcode::Jump, destination };
            values.function.dfg.insts[terminator] = jump;
            self.removed_an_edge = true;
        }
        if !self.forward(values, terminator) {
            values.append(terminator);
            for edge in Edge::all_of(values.dfg(), terminator) {
                self.incoming[edge.target(values.dfg())].push(edge);
            }
        }
    }

    /// If the current block would hold only a jump, sends its predecessors straight on.
    fn forward(&mut self, values: &mut Values, terminator: Inst) -> bool {
        let (block, order, function) = (values.output, values.order, &*values.function);
        let InstructionData::Jump { destination, .. } = function.dfg.insts[terminator] else {
            return false;
        };
        let target = destination.block(&function.dfg.value_lists);
        // Lanes meet again in a loop's latch, so it stays unless only one edge enters it.
        let max_edges = if is_header(values, target) { 1 } else { MAX_FORWARDED_EDGES };
        let parameters_end_here = || {
            function.dfg.block_params(block).iter().all(|&it| values.is_replaced(it))
                || block == order.block(values.source)
                    && !order.position(target).is_some_and(|it| order.dominates(values.source, it))
        };
        if function.layout.first_inst(block).is_some()
            || function.layout.is_cold(block)
            || is_header(values, block)
            || !(1..=max_edges).contains(&self.incoming[block].len())
            || !parameters_end_here()
        {
            return false;
        }

        let dfg = &mut values.function.dfg;
        for edge in std::mem::take(&mut self.incoming[block]) {
            let passed = edge.arguments(dfg);
            let as_passed = |value| match dfg.value_def(value) {
                ValueDef::Param(owner, position) if owner == block => passed[position],
                _ => value,
            };
            let arguments = destination.args(&dfg.value_lists).filter_map(|it| it.as_value());
            let arguments: SmallVec<[Value; 8]> = arguments.map(as_passed).collect();
            edge.redirect(dfg, target, &arguments);
            self.incoming[target].push(edge);
        }
        true
    }

    /// Replaces a small diamond or triangle that closes at `block` with `select`s.
    fn flatten(&self, edges: [Edge; 2], values: &mut Values, block: Block) -> Option<()> {
        let mut arms = [self.arm(values, edges[0])?, self.arm(values, edges[1])?];
        let branch = arms[0].entry.branch;
        let dfg = values.dfg();
        let InstructionData::Brif { arg: condition, .. } = dfg.insts[branch] else { return None };
        if arms[0].entry.index != 0 {
            arms.reverse();
        }
        let [then, otherwise] = arms.each_ref().map(|arm| arm.exit.arguments(dfg));
        let choices = || then.iter().copied().zip(otherwise.iter().copied());
        if arms[0].entry.branch != arms[1].entry.branch
            || arms[0].cost + arms[1].cost > MAX_SPECULATED
            || choices().filter(|(a, b)| a != b).count() > MAX_SELECTS
        {
            return None;
        }

        values.original = branch;
        let layout = &mut values.function.layout;
        values.output = layout.inst_block(branch)?;
        layout.remove_inst(branch);
        for body in arms.iter().filter_map(|arm| arm.body) {
            while let Some(inst) = layout.first_inst(body) {
                layout.remove_inst(inst);
                if layout.first_inst(body).is_some() {
                    layout.append_inst(inst, values.output);
                }
            }
        }
        for (parameter, (a, b)) in parameters(values, block).into_iter().zip(choices()) {
            let chosen = if a == b { a } else { values.select(condition, a, b) };
            values.replace(parameter, chosen);
        }
        Some(())
    }

    /// The path that ends with `exit`, if every lane may run it.
    fn arm(&self, values: &Values, exit: Edge) -> Option<Arm> {
        let layout = &values.function.layout;
        if values.dfg().insts[exit.branch].opcode() != Opcode::Jump {
            return Some(Arm { entry: exit, body: None, exit, cost: 0 });
        }
        let body = layout.inst_block(exit.branch).filter(|&it| !is_header(values, it))?;
        let [entry] = self.incoming[body][..] else { return None };
        let mut cost = 0;
        for (length, inst) in
            layout.block_insts(body).take_while(|&inst| inst != exit.branch).enumerate()
        {
            cost += speculation_cost(values, inst)?;
            if cost > MAX_SPECULATED || length == MAX_ARM_LENGTH {
                return None;
            }
        }
        Some(Arm { entry, body: Some(body), exit, cost })
    }
}

/// One side of a diamond.
struct Arm {
    entry: Edge,
    body: Option<Block>,
    exit: Edge,
    cost: usize,
}

/// Carries on in the block that `edge` leaves, if it is a jump.
fn merge(values: &mut Values, edge: Edge, block: Block) -> bool {
    let is_jump = values.dfg().insts[edge.branch].opcode() == Opcode::Jump;
    let layout = &mut values.function.layout;
    let Some(previous) = layout.inst_block(edge.branch).filter(|_| is_jump) else { return false };
    layout.remove_inst(edge.branch);
    values.output = previous;
    for (parameter, argument) in
        parameters(values, block).into_iter().zip(edge.arguments(values.dfg()))
    {
        values.replace(parameter, argument);
    }
    true
}

fn is_header(values: &Values, block: Block) -> bool {
    values.order.position(block).is_some_and(|position| values.order.is_header(position))
}

fn parameters(values: &Values, block: Block) -> SmallVec<[Value; 8]> {
    SmallVec::from_slice(values.dfg().block_params(block))
}

/// About how many machine instructions this one takes, if it is cheap and cannot go wrong.
fn speculation_cost(values: &Values, inst: Inst) -> Option<usize> {
    use Opcode::*;
    let dfg = values.dfg();
    let cost = match dfg.insts[inst].opcode() {
        Iconst | F32const | F64const | Bitcast | Fneg | Fabs | StackAddr => 0,
        Iadd | Isub | Ineg | Iabs | Smin | Smax | Umin | Umax | Band | Bor | Bxor | Bnot | Ishl
        | Ushr | Sshr | Icmp | Select | Uextend | Sextend | Ireduce | Iconcat | Fadd | Fsub
        | Fmul | Fma | Fcmp | Floor | Ceil | Trunc | FcvtFromSint | FcvtFromUint | Imul => 1,
        Call => match values.intrinsics.called_by(dfg, inst)?.class() {
            Class::Arithmetic(instructions) => instructions.into(),
            _ => return None,
        },
        _ => return None,
    };
    Some(cost * dfg.value_type(dfg.first_result(inst)).lane_count() as usize)
}
