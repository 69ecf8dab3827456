//! Lowers terminators and block parameters, and splits the edges that need moves.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{BlockCall, Inst, InstructionData, Opcode};

use super::{Selector, isle};
use crate::Result;
use crate::analysis::Position;
use crate::codegen::mir::{BlockData, Class, EdgeValues, MBlock, Pair, Terminator};

impl Selector<'_> {
    /// Gives every block its number, and its parameters their registers.
    pub(super) fn number_blocks(&mut self) {
        let (dfg, order) = (&self.function.dfg, &self.facts.order);
        let mut next = 0;
        for position in order.positions() {
            self.blocks[position] = Some(MBlock::new(next));
            next += 1;
            if let targets @ [_, _] = order.successors(position) {
                next += targets.iter().filter(|&&target| self.needs_edge_block(target)).count();
            }

            self.builder.in_loop = order.innermost_loop(position).is_some();
            for &parameter in dfg.block_params(order.block(position)) {
                let per_lane = self.facts.divergence.is_divergent(parameter);
                let class = if per_lane { Class::Vector } else { Class::Scalar };
                let low = self.builder.register(class);
                self.values[parameter] = match dfg.value_type(parameter).bytes() {
                    8 if per_lane => Pair::new(low, self.builder.register(class)),
                    8 => Pair::of_qword(low),
                    _ => Pair::narrow(low),
                };
            }
        }
    }

    fn needs_edge_block(&self, target: Position) -> bool {
        let order = &self.facts.order;
        order.predecessors(target).len() > 1
            || self.function.dfg.num_block_params(order.block(target)) > 0
    }

    fn block_at(&self, position: Position) -> MBlock {
        self.blocks[position].expect("all blocks are numbered first")
    }

    pub(super) fn lower_terminator(&mut self, inst: Inst) -> Result<()> {
        let targets = self.facts.order.successors(self.position);
        match self.function.dfg.insts[inst] {
            InstructionData::Jump { destination, .. } => self.jump(destination, targets[0], false),
            InstructionData::Brif { arg, blocks, .. } => {
                let cond = isle::condition(self, arg);
                let mut edge_blocks = (self.block_at(self.position).index() + 1..).map(MBlock::new);
                let first = [targets[0], targets[1]].map(|target| {
                    let edge = self.needs_edge_block(target).then(|| edge_blocks.next()).flatten();
                    edge.unwrap_or(self.block_at(target))
                });
                self.end_block(Terminator::Branch { cond, targets: first }, false);
                for (call, &target) in blocks.into_iter().zip(targets) {
                    if self.needs_edge_block(target) {
                        self.builder.start_block();
                        self.jump(call, target, true);
                    }
                }
            }
            data if matches!(data.opcode(), Opcode::Return | Opcode::Trap) => {
                self.end_block(Terminator::Exit, false);
            }
            _ => return Err(self.unexpected(inst)),
        }
        Ok(())
    }

    fn jump(&mut self, call: BlockCall, target: Position, is_edge: bool) {
        let dfg = &self.function.dfg;
        let mut arguments = EdgeValues::default();
        let values = call.args(&dfg.value_lists).filter_map(|argument| argument.as_value());
        for (value, &parameter) in values.zip(dfg.block_params(self.facts.order.block(target))) {
            for (from, to) in self.value(value).halves().zip(self.value(parameter).halves()) {
                match to.is_uniform() {
                    true => arguments.scalars.push(self.builder.first_lane(from)),
                    false => arguments.vectors.extend(self.builder.in_vector(from).vreg()),
                }
            }
        }
        self.end_block(Terminator::Jump { target: self.block_at(target), arguments }, is_edge);
    }

    fn end_block(&mut self, terminator: Terminator, is_edge: bool) {
        let block = self.facts.order.block(self.position);
        let values = if is_edge { &[] } else { self.function.dfg.block_params(block) };
        let mut parameters = EdgeValues::default();
        for half in values.iter().flat_map(|&parameter| self.value(parameter).halves()) {
            match half.is_uniform() {
                true => parameters.scalars.push(half),
                false => parameters.vectors.extend(half.vreg()),
            }
        }
        let (position, end) = (self.position, self.builder.body.insts.len() as u32);
        self.builder.body.blocks.push(BlockData { position, is_edge, parameters, end, terminator });
    }
}
