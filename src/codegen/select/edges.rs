//! Lowers terminators and block parameters, and splits the edges that need moves.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{BlockCall, Inst, InstructionData, Opcode};
use smallvec::SmallVec;

use super::{Demoted, Selector, isle};
use crate::Result;
use crate::analysis::Position;
use crate::codegen::mir::{BlockData, Class, MBlock, MInst, Operand, Pair, Terminator, VRegs};
use crate::isa::Exec;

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
                let per_lane = self.facts.divergence.is_divergent(parameter)
                    || matches!(self.demoted, Demoted::All);
                let class = if per_lane { Class::Lanes } else { Class::Scalar };
                let low = self.parameter_register(class);
                self.values[parameter] = match dfg.value_type(parameter).bytes() {
                    8 if per_lane => Pair::new(low, self.parameter_register(class)),
                    8 => Pair::of_qword(low),
                    _ => Pair::narrow(low),
                };
            }
        }
    }

    fn parameter_register(&mut self, class: Class) -> Operand {
        let register = self.builder.register(class);
        if let Some(data) = self.builder.body.vregs.last_mut() {
            data.1.is_parameter = true;
        }
        register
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
        let mut arguments = VRegs::new();
        let mut slot_moves = SmallVec::<[(Operand, Operand); 4]>::new();
        let values = call.args(&dfg.value_lists).filter_map(|argument| argument.as_value());
        for (value, &parameter) in values.zip(dfg.block_params(self.facts.order.block(target))) {
            for (from, to) in self.value(value).halves().zip(self.value(parameter).halves()) {
                if !to.is_uniform() {
                    arguments.extend(self.builder.in_lanes(from).vreg());
                } else if from != to {
                    slot_moves.push((to, self.stable_scalar(from)));
                }
            }
        }
        for (to, from) in slot_moves {
            self.builder.push(MInst::mov(Exec::SCALAR, to, from));
        }
        self.end_block(Terminator::Jump { target: self.block_at(target), arguments }, is_edge);
    }

    /// A uniform argument, somewhere that the moves to the other parameters cannot overwrite.
    fn stable_scalar(&mut self, argument: Operand) -> Operand {
        let scalar = self.builder.first_lane(argument);
        if !scalar.vreg().is_some_and(|vreg| self.builder.body.vregs[vreg].is_parameter) {
            return scalar;
        }
        let copy = self.builder.register(Class::Scalar);
        self.builder.define(MInst::mov(Exec::SCALAR, copy, scalar))
    }

    fn end_block(&mut self, terminator: Terminator, is_edge: bool) {
        let block = self.facts.order.block(self.position);
        let parameters = if is_edge { &[] } else { self.function.dfg.block_params(block) };
        let halves = parameters.iter().flat_map(|&parameter| self.value(parameter).halves());
        let data = BlockData {
            position: self.position,
            is_edge,
            parameters: halves
                .filter(|half| !half.is_uniform())
                .filter_map(Operand::vreg)
                .collect(),
            end: self.builder.body.insts.len() as u32,
            terminator,
        };
        self.builder.body.blocks.push(data);
    }
}
