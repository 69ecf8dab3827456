//! The blocks of each function, in an order where only loops branch backwards.

use std::ops::Range;

use smallvec::SmallVec;
use spirv::Op;

use super::usage::Argument;
use super::{Module, Role};
use crate::Result;
use crate::spirv::faults::{damaged, invalid};
use crate::spirv::words::{Id, Instruction, Word};

#[derive(Clone)]
pub(in crate::spirv) struct Function {
    pub(in crate::spirv) parameters: SmallVec<[Id; 6]>,
    /// Indices into the module's blocks.
    blocks: Range<u32>,
    /// Indices into [`Scratch::callees`].
    pub(super) calls: Range<usize>,
    pub(super) words: usize,
}

#[derive(Clone, Copy)]
pub(in crate::spirv) struct BasicBlock {
    pub(in crate::spirv) label: Id,
    /// The offset of the instruction after the label.
    pub(in crate::spirv) start: u32,
    /// The offset after the last `OpPhi`, or `start`.
    pub(in crate::spirv) phis_end: u32,
    /// For the header of a loop, the position of the last block that branches back to it.
    pub(in crate::spirv) last_latch: Option<u32>,
}

/// A block in the module's own order.
struct Found {
    block: BasicBlock,
    /// Where its entries in [`Scratch::edges`] start. Those of the next block end them.
    first_edge: usize,
    /// How many of those the search has followed, if it has come here.
    followed: Option<usize>,
}

#[derive(Clone, Copy)]
struct Edge {
    label: Id,
    /// False for the edge from a header to its merge block or continue target. Following those
    /// first puts them after the construct that they end.
    is_branch: bool,
    offset: u32,
}

/// Buffers that last for one parse.
#[derive(Default)]
pub(super) struct Scratch {
    found: Vec<Found>,
    edges: Vec<Edge>,
    path: Vec<usize>,
    postorder: Vec<usize>,
    pub(super) arguments: Vec<Argument>,
    /// The callee of every call in the module.
    pub(super) callees: Vec<Id>,
}

impl Scratch {
    fn edges_of(&self, block: usize) -> &[Edge] {
        let end = self.found.get(block + 1).map_or(self.edges.len(), |next| next.first_edge);
        &self.edges[self.found[block].first_edge..end]
    }
}

impl Module<'_> {
    pub(in crate::spirv) fn function(&self, id: Id) -> Result<&Function> {
        match self.role(id) {
            Role::Function(index) => Ok(&self.functions[index as usize]),
            _ => Err(invalid(format!("{id} is not a function"))),
        }
    }

    /// The blocks that the first one reaches, in reverse postorder. An index here is a *position*.
    pub(in crate::spirv) fn blocks(&self, function: &Function) -> &[BasicBlock] {
        &self.blocks[function.blocks.start as usize..function.blocks.end as usize]
    }

    /// The instructions of a block, after its label.
    pub(in crate::spirv) fn instructions(
        &self,
        block: &BasicBlock,
    ) -> impl Iterator<Item = Result<Instruction<'_>>> + use<'_> {
        let next = |inst: &Result<Instruction>| Some(self.instruction(inst.as_ref().ok()?.end()));
        let is_end = |inst: &Instruction| matches!(inst.op, Op::Label | Op::FunctionEnd);
        std::iter::successors(Some(self.instruction(block.start)), next)
            .take_while(move |inst| !inst.as_ref().is_ok_and(is_end))
    }

    pub(in crate::spirv) fn position(&self, function: &Function, label: Id) -> Result<usize> {
        match self.role(label) {
            Role::Label(index) if function.blocks.contains(&index) => {
                Ok((index - function.blocks.start) as usize)
            }
            _ => Err(not_a_label(label)),
        }
    }

    /// The literals of an `OpSwitch`, each with its target.
    pub(in crate::spirv) fn cases(&self, inst: Instruction) -> Result<Vec<(u64, Id)>> {
        let wide = self.ids[inst.id(0)?].wide;
        let case = |at: usize| {
            let high = if wide { inst.word(at + 1)? } else { 0 };
            let literal = u64::from(high) << 32 | u64::from(inst.word(at)?);
            Ok((literal, inst.id(at + 1 + usize::from(wide))?))
        };
        (2..inst.len()).step_by(2 + usize::from(wide)).map(case).collect()
    }

    /// Returns the offset after the function's end.
    pub(super) fn index_function(
        &mut self,
        words: &[Word],
        header: Instruction,
        scratch: &mut Scratch,
    ) -> Result<u32> {
        self.assign(header.result()?, Role::Function(self.functions.len() as u32))?;
        let first = self.blocks.len() as u32;
        let calls = scratch.callees.len()..scratch.callees.len();
        let mut function =
            Function { parameters: SmallVec::new(), blocks: first..first, calls, words: 0 };
        scratch.found.clear();
        scratch.edges.clear();
        let mut offset = header.end();
        loop {
            if offset as usize == words.len() {
                return Err(damaged("the module ends inside this function"));
            }
            let inst = Instruction::read_or_skip(words, offset)?;
            offset = inst.end();
            if inst.op == Op::FunctionEnd {
                break;
            }
            self.index_body(inst, &mut function, scratch).map_err(|error| inst.blame(error))?;
        }
        (function.calls.end, function.words) =
            (scratch.callees.len(), (offset - header.offset) as usize);
        self.search(words, scratch)?;
        function.blocks.end += scratch.postorder.len() as u32;
        self.place_blocks(&function, scratch)?;
        self.functions.push(function);
        Ok(offset)
    }

    fn index_body(
        &mut self,
        inst: Instruction,
        function: &mut Function,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let edge = |is_branch| move |label| Edge { label, is_branch, offset: inst.offset };
        match inst.op {
            Op::Label => {
                let (label, start) = (inst.id(0)?, inst.end());
                // Until the blocks are in order, a label's index is into those found.
                self.assign(label, Role::Label(scratch.found.len() as u32))?;
                let block = BasicBlock { label, start, phis_end: start, last_latch: None };
                let first_edge = scratch.edges.len();
                scratch.found.push(Found { block, first_edge, followed: None });
            }
            Op::SelectionMerge => scratch.edges.push(edge(false)(inst.id(0)?)),
            Op::LoopMerge => scratch.edges.extend([inst.id(0)?, inst.id(1)?].map(edge(false))),
            Op::Branch => scratch.edges.push(edge(true)(inst.id(0)?)),
            Op::BranchConditional => {
                scratch.edges.extend([inst.id(2)?, inst.id(1)?].map(edge(true)));
            }
            Op::Switch => {
                let cases = self.cases(inst)?.into_iter().rev().map(|(_, label)| label);
                scratch.edges.extend([inst.id(1)?].into_iter().chain(cases).map(edge(true)));
            }
            Op::Line | Op::NoLine => {}
            op => {
                match (op, scratch.found.last_mut()) {
                    (Op::FunctionParameter, _) => function.parameters.push(inst.result()?),
                    (Op::FunctionCall, _) => scratch.callees.push(inst.argument(0)?),
                    (Op::Phi, Some(found)) => found.block.phis_end = inst.end(),
                    _ => {}
                }
                if let (Some(ty), Some(result)) = (inst.optional(0), inst.optional(1))
                    && self.ids[Id(ty)].wide
                    && result < self.bound
                {
                    self.ids[Id(result)].wide = true;
                }
                self.track_usage(inst, &mut scratch.arguments)?;
            }
        }
        Ok(())
    }

    /// A depth-first search from the first block, which fills in the postorder.
    fn search(&self, words: &[Word], scratch: &mut Scratch) -> Result<()> {
        scratch.postorder.clear();
        scratch.path.extend((!scratch.found.is_empty()).then_some(0));
        while let Some(&block) = scratch.path.last() {
            let followed = scratch.found[block].followed.unwrap_or(0);
            scratch.found[block].followed = Some(followed + 1);
            let Some(&Edge { label, offset, .. }) = scratch.edges_of(block).get(followed) else {
                scratch.postorder.extend(scratch.path.pop());
                continue;
            };
            let target = match self.role(label) {
                Role::Label(index) => Some(index as usize),
                _ => None,
            };
            let is_here =
                |&at: &usize| scratch.found.get(at).is_some_and(|f| f.block.label == label);
            let Some(target) = target.filter(is_here) else {
                return Err(Instruction::read(words, offset)?.blame(not_a_label(label)));
            };
            if scratch.found[target].followed.is_none() {
                scratch.path.push(target);
            }
        }
        Ok(())
    }

    fn place_blocks(&mut self, function: &Function, scratch: &Scratch) -> Result<()> {
        for found in scratch.found.iter().filter(|found| found.followed.is_none()) {
            self.ids[found.block.label].role = Role::Local;
        }
        for &found in scratch.postorder.iter().rev() {
            let block = scratch.found[found].block;
            self.ids[block.label].role = Role::Label(self.blocks.len() as u32);
            self.blocks.push(block);
        }
        for (source, &found) in scratch.postorder.iter().rev().enumerate() {
            for edge in scratch.edges_of(found).iter().filter(|edge| edge.is_branch) {
                let target = self.position(function, edge.label)?;
                if target <= source {
                    let header = &mut self.blocks[function.blocks.start as usize + target];
                    header.last_latch = Some(source as u32);
                }
            }
        }
        Ok(())
    }
}

fn not_a_label(id: Id) -> crate::Error {
    invalid(format!("{id} is not a block of this function"))
}
