//! Branches and inlined calls.
//!
//! Blocks are visited in reverse postorder, and one that no emitted branch reaches is skipped. A
//! function's exit counts as a last block, whose phi is the returned value.

use std::ops::Range;

use cranelift_codegen::ir::Block;
use cranelift_codegen::ir::condcodes::IntCC;
use rustc_hash::FxHashSet;
use spirv::Op;

use super::Translator;
use super::loops::Loop;
use crate::Result;
use crate::spirv::emit::{Scalar, Scalars};
use crate::spirv::faults::invalid;
use crate::spirv::module::{BasicBlock, Function};
use crate::spirv::words::{Id, Instruction};

#[derive(Default)]
pub(super) struct Control<'a> {
    /// The function being translated, and those that wait for it.
    frame: Option<Frame<'a>>,
    callers: Vec<Frame<'a>>,
    active: FxHashSet<Id>,
    /// For each block of each frame, the CLIF block that branches to it have gone to.
    targets: Vec<Option<Block>>,
    /// For each open loop, the index in `targets` of the last block that may branch back.
    latches: Vec<usize>,
    /// Whether the entry point asks for maximal reconvergence.
    pub(super) reconverges: bool,
}

#[derive(Clone, Copy)]
struct Frame<'a> {
    id: Id,
    function: &'a Function,
    blocks: &'a [BasicBlock],
    /// The entry point has none.
    call: Option<Instruction<'a>>,
    position: usize,
    /// The offset of the next instruction.
    next: u32,
    first_target: usize,
    /// The header of the latest loop to be unrolled, and how many rounds have been started.
    unrolled: Option<(usize, u64)>,
}

impl<'a> Translator<'a> {
    pub(super) fn start(&mut self, function: Id) -> Result<()> {
        self.push_frame(function, None)
    }

    #[inline]
    pub(super) fn next_instruction(&mut self) -> Result<Option<Instruction<'a>>> {
        let Some(frame) = &mut self.control.frame else { return Ok(None) };
        let inst = self.module.instruction(frame.next)?;
        frame.next = inst.end();
        Ok(Some(inst))
    }

    fn frame(&self) -> Result<Frame<'a>> {
        self.control.frame.ok_or_else(|| invalid("an instruction is outside any function"))
    }

    /// Whether the current block may be translated again, for the next round of its loop.
    pub(super) fn is_unrolling(&self) -> bool {
        self.control.frame.as_ref().is_some_and(|frame| {
            let latch = frame.unrolled.and_then(|(header, _)| frame.blocks[header].last_latch);
            latch >= Some(frame.position as u32)
        })
    }

    pub(super) fn call(&mut self, inst: Instruction<'a>) -> Result<()> {
        let callee = inst.argument(0)?;
        let parameters = &self.module.function(callee)?.parameters;
        if parameters.len() != inst.arguments_from(1).len() {
            return Err(invalid(format!("{callee} takes {} arguments", parameters.len())));
        }
        for (&parameter, argument) in parameters.iter().zip(inst.arguments_from(1)) {
            let meaning = self.meaning(argument)?;
            self.bind(parameter, meaning)?;
        }
        self.push_frame(callee, Some(inst))
    }

    fn push_frame(&mut self, id: Id, call: Option<Instruction<'a>>) -> Result<()> {
        let function = self.module.function(id)?;
        let blocks = self.module.blocks(function);
        let Some(first) = blocks.first().filter(|first| first.last_latch.is_none()) else {
            return Err(invalid(format!("{id} has no body, or branches to its first block")));
        };
        if !self.control.active.insert(id) {
            return Err(invalid(format!("{id} calls itself, which SPIR-V does not allow")));
        }
        self.spend(blocks.len())?;
        let Control { frame, callers, targets, .. } = &mut self.control;
        let first_target = targets.len();
        targets.resize(first_target + blocks.len() + 1, None);
        let next = first.start;
        let new =
            Frame { id, function, blocks, call, position: 0, next, first_target, unrolled: None };
        callers.extend(frame.replace(new));
        Ok(())
    }

    fn pop_frame(&mut self, frame: Frame) {
        self.control.active.remove(&frame.id);
        self.control.targets.truncate(frame.first_target);
        self.control.frame = self.control.callers.pop();
    }

    pub(super) fn branch(&mut self, inst: Instruction) -> Result<()> {
        self.go_to_label(inst.id(0)?)
    }

    pub(super) fn branch_conditional(&mut self, inst: Instruction) -> Result<()> {
        let (condition, yes, no) = (self.scalar(inst.id(0)?)?, inst.id(1)?, inst.id(2)?);
        match condition.bits() {
            Some(0) => self.go_to_label(no),
            None if yes != no => {
                let (yes, no) = (self.edge_to_label(yes)?, self.edge_to_label(no)?);
                self.emit.branch(condition, (yes.0, &yes.1), (no.0, &no.1))?;
                self.advance()
            }
            _ => self.go_to_label(yes),
        }
    }

    /// Lanes take every case that any of them needs, so a chain of tests is as good as a table.
    pub(super) fn switch(&mut self, inst: Instruction) -> Result<()> {
        let (selector, default, emit) = (self.scalar(inst.id(0)?)?, inst.id(1)?, self.emit);
        let mut cases = self.module.cases(inst)?;
        let literal = |bits: u64| selector.like(bits.cast_signed());
        if selector.bits().is_some() {
            let taken = cases.iter().find(|&&(bits, _)| literal(bits) == selector);
            return self.go_to_label(taken.map_or(default, |&(_, label)| label));
        }
        let function = self.frame()?.function;
        cases.retain(|&(_, label)| label != default);
        cases.sort_by_key(|&(_, label)| self.module.position(function, label).ok());
        let mut groups = cases.chunk_by(|a, b| a.1 == b.1).peekable();
        while let Some(group) = groups.next() {
            let tests =
                group.iter().map(|&(bits, _)| emit.icmp(IntCC::Equal, selector, literal(bits)));
            let matches = tests.fold(Scalar::bool(false), |any, test| emit.or(any, test));
            let (block, arguments) = self.edge_to_label(group[0].1)?;
            if groups.peek().is_none() {
                let otherwise = self.edge_to_label(default)?;
                emit.branch(matches, (block, &arguments), (otherwise.0, &otherwise.1))?;
                return self.advance();
            }
            let rest = emit.create_block(&[])?;
            emit.branch(matches, (block, &arguments), (rest, &[]))?;
            emit.enter(rest);
        }
        self.go_to_label(default)
    }

    pub(super) fn leave(&mut self, inst: Instruction) -> Result<()> {
        let value = match inst.op {
            Op::ReturnValue => self.scalars(inst.id(0)?)?,
            _ => Scalars::new(),
        };
        self.go_to(self.frame()?.blocks.len(), &value)
    }

    /// Ends the invocation from within any function.
    pub(super) fn end_shader(&mut self) -> Result<()> {
        self.emit.end_shader();
        self.advance()
    }

    fn go_to_label(&mut self, label: Id) -> Result<()> {
        let position = self.module.position(self.frame()?.function, label)?;
        let arguments = self.arguments_for(position)?;
        self.go_to(position, &arguments)
    }

    fn go_to(&mut self, position: usize, arguments: &[Scalar]) -> Result<()> {
        let mut frame = self.frame()?;
        self.keep_exit_in_loop(frame.first_target..frame.first_target + position);
        let targets = &mut self.control.targets[frame.first_target..];
        let latch =
            frame.blocks.get(position).and_then(|block| block.last_latch).map(|at| at as usize);
        let mut rounds = 0;
        if let Some((header, done)) = frame.unrolled
            && header == position
            && latch == Some(frame.position)
        {
            // The end of an unrolled round is like coming to the loop afresh.
            targets[header..=frame.position].fill(None);
            (frame.position, frame.unrolled, rounds) = (header - 1, None, done);
            self.control.frame = Some(frame);
        }
        let is_next = position > frame.position
            && targets[frame.position + 1..=position].iter().all(Option::is_none);
        let goes_on = match latch {
            Some(latch) if is_next => {
                frame.unrolled = Some((position, rounds + 1));
                let (function, blocks) = (frame.function, &frame.blocks[position..=latch]);
                let body = Loop { module: self.module, function, header: position, blocks };
                self.should_unroll(&body, arguments, rounds)?
            }
            _ => is_next,
        };
        if goes_on {
            // Nothing else leads there, so the CLIF block goes on.
            self.close_loops_before(frame, position);
            if self.emit.is_kept_in_closed_loop() {
                let after = self.emit.create_block(&[])?;
                self.emit.jump((after, &[]))?;
                self.emit.enter(after);
            }
            return self.arrive(frame, position, arguments);
        }
        self.emit.jump((self.target(position, arguments)?, arguments))?;
        self.advance()
    }

    /// Before a jump past some blocks, keeps a `break` or a `return` in its loop. Lanes that take
    /// turns at leaving may count on that for their stores, even without a convergent operation.
    fn keep_exit_in_loop(&self, passed: Range<usize>) {
        if self.control.latches.last().is_some_and(|latch| passed.contains(latch))
            && (self.control.reconverges || self.emit.is_in_convergent_loop())
        {
            self.emit.keep_in_loops();
        }
    }

    fn edge_to_label(&mut self, label: Id) -> Result<(Block, Scalars)> {
        let position = self.module.position(self.frame()?.function, label)?;
        let arguments = self.arguments_for(position)?;
        Ok((self.target(position, &arguments)?, arguments))
    }

    fn target(&mut self, position: usize, arguments: &[Scalar]) -> Result<Block> {
        let frame = self.frame()?;
        let target = &mut self.control.targets[frame.first_target + position];
        if position > frame.position {
            let block = target.map_or_else(|| self.emit.create_block(arguments), Ok)?;
            return Ok(*target.insert(block));
        }
        let header = target.filter(|&header| self.emit.is_in_loop(header));
        header.ok_or_else(|| invalid("a loop has two ways in, so control flow is not structured"))
    }

    /// What the phis of a block take from the current one.
    fn arguments_for(&mut self, position: usize) -> Result<Scalars> {
        let Frame { blocks, position: current, .. } = self.frame()?;
        self.phi_arguments(blocks[position], blocks[current].label)
    }

    /// After a terminator, moves on to the next block that something branches to.
    fn advance(&mut self) -> Result<()> {
        while let Some(frame) = self.control.frame {
            let targets = self.control.targets[frame.first_target..].iter().enumerate();
            let next = targets.skip(frame.position + 1).find_map(|(at, &block)| Some((at, block?)));
            self.close_loops_before(frame, next.map_or(frame.blocks.len(), |(at, _)| at));
            let Some((position, block)) = next else {
                // The function never returns, so the rest of its caller's block is dead.
                self.pop_frame(frame);
                continue;
            };
            let parameters = match frame.blocks.get(position).and_then(|block| block.last_latch) {
                Some(latch) => {
                    self.control.latches.push(frame.first_target + latch as usize);
                    self.emit.enter_loop(block)
                }
                None => self.emit.enter(block),
            };
            return self.arrive(frame, position, &parameters);
        }
        Ok(())
    }

    fn close_loops_before(&mut self, frame: Frame, position: usize) {
        let passed = frame.first_target..frame.first_target + position;
        while self.control.latches.pop_if(|latch| passed.contains(latch)).is_some() {
            self.emit.close_loop();
        }
    }

    /// Starts on a block, or returns to the caller, with the values of its phis.
    fn arrive(&mut self, frame: Frame<'a>, position: usize, values: &[Scalar]) -> Result<()> {
        let Some(&block) = frame.blocks.get(position) else {
            self.pop_frame(frame);
            return match frame.call {
                Some(call) => self.define(call, values.iter().copied()),
                None => self.end_shader(),
            };
        };
        self.control.frame = Some(Frame { position, next: block.start, ..frame });
        self.bind_phis(block, values)
    }
}
