//! Gives vector registers to regalloc2, over the control flow that one lane sees.

use std::ops::Range;

use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use regalloc2::checker::Checker;
use regalloc2::{
    Allocation, Block, Inst, InstRange, MachineEnv, Operand, Output, PReg, PRegSet, RegClass,
    RegallocOptions,
};

use super::banks::Banks;
use crate::codegen::config::Row;
use crate::codegen::live_ranges::LiveRange;
use crate::codegen::mir::{self, Body, MBlock, Terminator, VReg};
use crate::{Error, ErrorKind, Result};

const BANKS: [RegClass; 3] = [RegClass::Int, RegClass::Float, RegClass::Vector];
const BANK_ROWS: usize = PReg::MAX + 1;
/// regalloc2 spends time and memory on each value in each block that it is live in.
const MOST_CROSSINGS: u64 = 1 << 25;

/// Where regalloc2 keeps a value.
#[derive(Clone, Copy, Debug)]
pub(in crate::codegen) enum Home {
    Register(Row),
    /// A row's worth of scratch, by its index.
    Spilled(u32),
}

/// The kernel as regalloc2 sees it: the instructions that name one of its values, and terminators.
#[derive(Default)]
pub(in crate::codegen) struct Problem {
    names: SecondaryMap<VReg, Option<regalloc2::VReg>>,
    value_count: usize,
    operands: Vec<Operand>,
    insts: Vec<InstData>,
    blocks: Vec<BlockData>,
    /// The lists that `blocks` point into.
    edges: Vec<Block>,
    values: Vec<regalloc2::VReg>,
    banks: [Range<u8>; BANKS.len()],
}

struct InstData {
    operands: Range<usize>,
    kind: Kind,
}

#[derive(PartialEq, Eq)]
enum Kind {
    Plain,
    Branch,
    Return,
}

struct BlockData {
    insts: Range<usize>,
    successors: Range<usize>,
    predecessors: Range<usize>,
    parameters: Range<usize>,
    arguments: Range<usize>,
}

/// regalloc2's buffers, which cannot move to another thread.
#[derive(Default)]
pub(crate) struct Solver {
    buffers: regalloc2::Ctx,
    /// The instructions of the largest problem so far.
    largest: usize,
}

impl Solver {
    /// Whether its buffers are worth keeping. Up to this size they take about a megabyte, and beyond
    /// it allocating them is a negligible part of the work.
    pub(crate) fn is_small(&self) -> bool {
        self.largest <= 4096
    }

    /// `None` if the problem has no values.
    pub(super) fn solve(&mut self, problem: &Problem, verifies: bool) -> Result<Option<&Output>> {
        if problem.value_count == 0 {
            return Ok(None);
        }
        let failed = |cause| Error::new(ErrorKind::Internal, format!("regalloc2 failed: {cause}"));
        self.largest = self.largest.max(problem.insts.len());
        let machine = problem.machine();
        let options = RegallocOptions { validate_ssa: verifies, ..Default::default() };
        let output = regalloc2::run_with_ctx(problem, &machine, &options, &mut self.buffers)
            .map_err(|error| failed(error.to_string()))?;
        if verifies {
            let mut checker = Checker::new(problem, &machine);
            checker.prepare(output);
            checker.run().map_err(|errors| failed(format!("{errors:?}")))?;
        }
        Ok(Some(output))
    }
}

impl Problem {
    /// Asks for these values, by ascending start, to be allocated to these rows.
    pub(super) fn pose<'a>(
        &mut self,
        body: &Body,
        values: impl Iterator<Item = &'a LiveRange> + Clone,
        rows: Range<u8>,
    ) -> Result<()> {
        if values.clone().map(LiveRange::blocks_crossed).sum::<u64>() > MOST_CROSSINGS {
            let message =
                format!("values are live across more than {MOST_CROSSINGS} blocks in all");
            return Err(Error::new(ErrorKind::Limit, message)
                .with_help("keep fewer values alive through this many branches"));
        }
        let usable = rows.len().min(BANKS.len() * BANK_ROWS);
        let count = usable.div_ceil(BANK_ROWS).max(1);
        let mut banks = (count > 1).then(|| Banks::new(body, count));
        let start = |bank: usize| rows.start + (usable * bank.min(count) / count) as u8;
        self.banks = std::array::from_fn(|bank| start(bank)..start(bank + 1));
        self.names.clear();
        self.value_count = 0;
        for range in values {
            let bank = banks.as_mut().map_or(0, |banks| banks.choose(range));
            self.names[range.vreg] = Some(regalloc2::VReg::new(self.value_count, BANKS[bank]));
            self.value_count += 1;
        }

        self.operands.clear();
        self.insts.clear();
        self.blocks.clear();
        self.edges.clear();
        self.values.clear();
        if self.value_count > 0 {
            body.blocks.keys().for_each(|block| self.add_block(body, block));
            self.add_predecessors();
        }
        Ok(())
    }

    pub(super) fn allocates(&self, vreg: VReg) -> bool {
        self.names[vreg].is_some()
    }

    fn machine(&self) -> MachineEnv {
        let bank = |index: usize| -> PRegSet {
            let registers =
                (0..self.banks[index].len()).map(|number| PReg::new(number, BANKS[index]));
            registers.fold(PRegSet::empty(), PRegSet::with)
        };
        MachineEnv {
            preferred_regs_by_class: [bank(0), bank(1), bank(2)],
            non_preferred_regs_by_class: [PRegSet::empty(); 3],
            scratch_by_class: [None; 3],
            fixed_stack_slots: Vec::new(),
        }
    }

    pub(super) fn home(&self, allocation: Allocation) -> Home {
        match allocation.as_reg() {
            Some(register) => {
                let bank = &self.banks[register.class() as usize];
                Home::Register(Row(bank.start + register.hw_enc() as u8))
            }
            None => Home::Spilled(allocation.as_stack().map_or(0, |slot| slot.index() as u32)),
        }
    }

    fn add_block(&mut self, body: &Body, block: MBlock) {
        let (first_inst, data) = (self.insts.len(), &body.blocks[block]);
        for inst in &body.insts[body.range(block)] {
            let start = self.operands.len();
            let name = |operand: &mir::Operand| self.names[operand.vreg()?];
            self.operands.extend(inst.srcs.iter().filter_map(name).map(Operand::reg_use));
            // An indirect read keeps its addresses in its destination until it reads the table.
            let is_early = matches!(inst.op, mir::MOp::Indirect { .. });
            let def = if is_early { Operand::reg_def_at_start } else { Operand::reg_def };
            self.operands.extend(name(&inst.dst).map(def));
            if self.operands.len() > start {
                self.insts
                    .push(InstData { operands: start..self.operands.len(), kind: Kind::Plain });
            }
        }
        let kind =
            if matches!(data.terminator, Terminator::Exit) { Kind::Return } else { Kind::Branch };
        self.insts.push(InstData { operands: 0..0, kind });

        let first_edge = self.edges.len();
        self.edges
            .extend(data.terminator.targets().iter().map(|target| Block::new(target.index())));
        let [parameters, arguments] =
            [&data.parameters, data.terminator.arguments()].map(|values| {
                let start = self.values.len();
                self.values.extend(values.vectors.iter().filter_map(|&vreg| self.names[vreg]));
                start..self.values.len()
            });
        let (insts, successors) = (first_inst..self.insts.len(), first_edge..self.edges.len());
        self.blocks.push(BlockData {
            insts,
            successors,
            predecessors: 0..0,
            parameters,
            arguments,
        });
    }

    fn add_predecessors(&mut self) {
        let mut reversed = Vec::with_capacity(self.edges.len());
        for (source, data) in self.blocks.iter().enumerate() {
            reversed.extend(
                self.edges[data.successors.clone()].iter().map(|&to| (to, Block::new(source))),
            );
        }
        reversed.sort_unstable();
        for edges in reversed.chunk_by(|a, b| a.0 == b.0) {
            let start = self.edges.len();
            self.edges.extend(edges.iter().map(|edge| edge.1));
            self.blocks[edges[0].0.index()].predecessors = start..self.edges.len();
        }
    }
}

impl regalloc2::Function for Problem {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let insts = &self.blocks[block.index()].insts;
        InstRange::new(Inst::new(insts.start), Inst::new(insts.end))
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.edges[self.blocks[block.index()].successors.clone()]
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.edges[self.blocks[block.index()].predecessors.clone()]
    }

    fn block_params(&self, block: Block) -> &[regalloc2::VReg] {
        &self.values[self.blocks[block.index()].parameters.clone()]
    }

    fn is_ret(&self, inst: Inst) -> bool {
        self.insts[inst.index()].kind == Kind::Return
    }

    fn is_branch(&self, inst: Inst) -> bool {
        self.insts[inst.index()].kind == Kind::Branch
    }

    fn branch_blockparams(&self, block: Block, _: Inst, _: usize) -> &[regalloc2::VReg] {
        &self.values[self.blocks[block.index()].arguments.clone()]
    }

    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        &self.operands[self.insts[inst.index()].operands.clone()]
    }

    fn inst_clobbers(&self, _: Inst) -> PRegSet {
        PRegSet::empty()
    }

    fn num_vregs(&self) -> usize {
        self.value_count
    }

    fn spillslot_size(&self, _: RegClass) -> usize {
        1
    }
}
