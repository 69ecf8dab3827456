//! The result of allocation, as the steps that each block takes on physical registers.

use cranelift_codegen::entity::SecondaryMap;
use regalloc2::{Edit, Output, ProgPoint};

use super::solver::{Home, Problem};
use super::{Location, Locations};
use crate::codegen::KernelConfig;
use crate::codegen::mir::{Base, Body, MBlock, MInst, MOp, Operand, Terminator, VFlag, VReg};
use crate::isa::Flag;

#[derive(Clone, Copy)]
pub(crate) struct Assignment<'a> {
    pub(in crate::codegen) body: &'a Body,
    pub(in crate::codegen) config: KernelConfig,
    pub(in crate::codegen) flags: &'a SecondaryMap<VFlag, Flag>,
    pub(in crate::codegen) locations: &'a Locations,
    pub(in crate::codegen) problem: &'a Problem,
    pub(in crate::codegen) solution: Option<&'a Output>,
}

#[derive(Debug)]
pub(in crate::codegen) enum Step<'a> {
    /// An instruction of the body, and the same with GRFs for its virtual registers.
    Inst { original: &'a MInst, placed: &'a MInst },
    /// A move, spill or fill of a vector.
    Move { to: Home, from: Home },
    /// A move of a uniform dword, towards a parameter of the block that is jumped to.
    ScalarMove { to: Operand, from: Operand, parameter: VReg },
    /// All steps of the block have been taken.
    End,
}

impl Assignment<'_> {
    /// How many rows of scratch the spills take.
    pub(in crate::codegen) fn spill_slots(&self) -> u32 {
        self.solution.map_or(0, |solution| solution.num_spillslots as u32)
    }

    /// Visits the steps of all blocks, in the order of the layout.
    pub(in crate::codegen) fn walk(&self, mut visit: impl FnMut(MBlock, Step)) {
        let mut edits = self.solution.map_or(&[][..], |solution| &solution.edits);
        // regalloc2 numbers the instructions that name one of its values, and the terminators.
        let mut numbers = (0..).map(regalloc2::Inst::new).peekable();
        let mut moves_before = |number, block, visit: &mut dyn FnMut(MBlock, Step)| {
            let count = edits.iter().take_while(|edit| edit.0 <= ProgPoint::before(number)).count();
            for &(_, Edit::Move { from, to }) in edits.split_off(..count).unwrap_or_default() {
                visit(
                    block,
                    Step::Move { to: self.problem.home(to), from: self.problem.home(from) },
                );
            }
        };
        for block in self.body.blocks.keys() {
            let insts = self.body.insts[self.body.range(block)].iter();
            for original in insts.filter(|inst| inst.op != MOp::Deleted) {
                let (mut placed, mut solved) = (*original, None);
                for operand in placed.operands_mut() {
                    let Base::Virtual(vreg) = operand.base else { continue };
                    let mut location = self.locations[vreg];
                    if let Some(solution) = self.solution.filter(|_| self.problem.allocates(vreg)) {
                        let number = *numbers.peek().expect("the numbers do not end");
                        let rest =
                            solved.get_or_insert_with(|| solution.inst_allocs(number).iter());
                        if let Some(Home::Register(row)) =
                            rest.next().map(|&it| self.problem.home(it))
                        {
                            location.row = row;
                        }
                    }
                    *operand = self.at(location, *operand);
                }
                if let Some(number) = numbers.next_if(|_| solved.is_some()) {
                    moves_before(number, block, &mut visit);
                }
                visit(block, Step::Inst { original, placed: &placed });
            }
            self.move_scalars(block, |step| visit(block, step));
            numbers.next().into_iter().for_each(|number| moves_before(number, block, &mut visit));
            visit(block, Step::End);
        }
    }

    fn at(&self, location: Location, operand: Operand) -> Operand {
        let first = self.config.first_grf(location.row);
        operand.placed(first, location.byte.into(), self.config.target)
    }

    /// Orders the moves of a jump's scalar arguments so that none overwrites another's source.
    fn move_scalars(&self, block: MBlock, mut visit: impl FnMut(Step)) {
        let Terminator::Jump { target, arguments } = &self.body.blocks[block].terminator else {
            return;
        };
        let place =
            |dword: Operand| dword.vreg().map_or(dword, |it| self.at(self.locations[it], dword));
        let pairs = self.body.blocks[*target].parameters.scalars.iter().zip(&arguments.scalars);
        let moves = pairs.filter_map(|(&to, &from)| Some((place(to), place(from), to.vreg()?)));
        let mut pending = Vec::from_iter(moves.filter(|(to, from, _)| to != from));
        while let Some(&(first, _, parameter)) = pending.first() {
            match pending.iter().position(|this| pending.iter().all(|other| other.1 != this.0)) {
                Some(ready) => {
                    let (to, from, parameter) = pending.remove(ready);
                    visit(Step::ScalarMove { to, from, parameter });
                }
                // Only cycles are left, and one opens once a value of it is saved.
                None => {
                    let saved = Operand::grf(self.config.temporary());
                    visit(Step::ScalarMove { to: saved, from: first, parameter });
                    pending.iter_mut().filter(|it| it.1 == first).for_each(|it| it.1 = saved);
                }
            }
        }
    }
}
