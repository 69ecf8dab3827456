//! SSA construction, for the scalars of the SPIR-V variables that live in registers.
//!
//! A load looks back for the stores that reach it, as in Braun et al., "Simple and Efficient
//! Construction of Static Single Assignment Form". But blocks are emitted in order, so it can jump
//! up the dominator tree over all that lies after the variable's last store. Constants stay symbolic
//! on the way, and redundant parameters are left to the simplifier.
//!
//! `cranelift-frontend` has an SSA builder too. It takes memory for each pair of a variable and a
//! block, and inlining makes thousands of both: a shader of 80,000 instructions took 256 MB there.

use std::collections::VecDeque;

use cranelift_codegen::cursor::CursorPosition;
use cranelift_codegen::ir::{Block, Inst};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::dominators::Time;
use super::{Emitter, Scalar, State};
use crate::Result;
use crate::ir::Edge;
use crate::spirv::faults::Limit;

/// An SSA variable: one scalar of a SPIR-V variable.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::spirv) struct Variable(u32);

impl Variable {
    pub(in crate::spirv) fn plus(self, offset: u32) -> Self {
        Self(self.0 + offset)
    }
}

struct VariableData {
    /// The last store of each block that has any, in order. The first is the initial value.
    stores: SmallVec<[(Time, Scalar); 2]>,
    /// What was stored or loaded last, and where. Most loads need look no further.
    latest: (Block, Scalar),
    /// Whether it is known that no more stores will come.
    is_final: bool,
}

#[derive(Default)]
pub(super) struct SsaBuilder {
    variables: Vec<VariableData>,
    /// What variables have been found to hold at the start of blocks.
    at_start: FxHashMap<(Variable, Block), Scalar>,
    /// The parameters whose branches still lack their arguments, in the order of their creation.
    unfilled: VecDeque<(Variable, Block)>,
    /// The parameters of the headers of open loops, which must wait for their back edges.
    waiting: FxHashMap<Block, Vec<Variable>>,
    steps: usize,
    most_parameters: usize,
}

impl SsaBuilder {
    /// Past a limit, the function is left incomplete.
    pub(super) fn check_size(&self) -> Result<()> {
        Limit::MERGES.check(self.steps)?;
        Limit::PARAMETERS.check(self.most_parameters)
    }
}

impl Emitter<'_> {
    /// Makes consecutive variables that hold these scalars from here on, and returns the first.
    pub(in crate::spirv) fn declare_variables(&self, initial: &[Scalar]) -> Variable {
        let State { ssa: SsaBuilder { variables, .. }, dominators, .. } =
            &mut *self.state.borrow_mut();
        let (first, block) = (Variable(variables.len() as u32), dominators.current());
        variables.extend(initial.iter().map(|&scalar| VariableData {
            stores: smallvec![(dominators.entered(block), scalar)],
            latest: (block, scalar),
            is_final: false,
        }));
        first
    }

    pub(in crate::spirv) fn use_variable(&self, at: Variable) -> Scalar {
        let state = &mut *self.state.borrow_mut();
        let VariableData { latest: (block, scalar), is_final, .. } =
            state.ssa.variables[at.0 as usize];
        // Only a back edge can bring a store that has not been emitted yet.
        if state.dominators.dominates(block) && (is_final || !state.dominators.precedes_loop(block))
        {
            return scalar;
        }
        let current = state.dominators.current();
        let scalar = state.look_back(at, current);
        state.fill_parameters();
        state.ssa.variables[at.0 as usize].latest = (current, scalar);
        scalar
    }

    /// `is_final` promises that the variable will not be written again.
    pub(in crate::spirv) fn define_variable(&self, at: Variable, scalar: Scalar, is_final: bool) {
        let state = &mut *self.state.borrow_mut();
        let (variable, block) =
            (&mut state.ssa.variables[at.0 as usize], state.dominators.current());
        if self.accepts(variable.latest.1.ty() == scalar.ty()) {
            let now = state.dominators.entered(block);
            match variable.stores.last_mut() {
                Some((time, stored)) if *time == now => *stored = scalar,
                _ => variable.stores.push((now, scalar)),
            }
            (variable.latest, variable.is_final) = ((block, scalar), is_final);
        }
    }
}

/// One step of looking back from the end of a block.
enum ReachingDefinition {
    Store(Scalar),
    /// The start of a block that other stores may reach by its back edges.
    Header(Block),
    /// The start of the first block on the way there that is later than every earlier store.
    Start(Block),
}

impl State<'_> {
    fn reaching_definition(&self, at: Variable, block: Block) -> ReachingDefinition {
        let (variable, tree) = (&self.ssa.variables[at.0 as usize], &self.dominators);
        let earlier = variable.stores.partition_point(|&(time, _)| time <= tree.entered(block));
        let Some(&(time, scalar)) = variable.stores[..earlier].last() else {
            return ReachingDefinition::Store(Scalar::zero(variable.latest.1.ty()));
        };
        if time == tree.entered(block) {
            return ReachingDefinition::Store(scalar);
        }
        let next = variable.stores.get(earlier).map(|&(time, _)| time);
        let may_store = |&(_, closed): &(Block, Option<Time>)| match (next, closed) {
            (Some(next), Some(closed)) => next <= closed,
            (_, Some(_)) => false,
            (_, None) => next.is_some() || !variable.is_final,
        };
        let mut loops =
            tree.loops_around(block).take_while(|&(header, _)| tree.entered(header) > time);
        if let Some((header, _)) = loops.find(may_store) {
            return ReachingDefinition::Header(header);
        }
        let first = tree.first_after(block, time);
        match tree.entered(tree.parent(first)) == time {
            true => ReachingDefinition::Store(scalar),
            false => ReachingDefinition::Start(first),
        }
    }

    /// What a variable holds at the end of a block.
    fn look_back(&mut self, at: Variable, mut block: Block) -> Scalar {
        let mut passed = None;
        let scalar = loop {
            self.ssa.steps += 1;
            match self.reaching_definition(at, block) {
                ReachingDefinition::Store(scalar) => break scalar,
                ReachingDefinition::Header(start) | ReachingDefinition::Start(start)
                    if let Some(&scalar) = self.ssa.at_start.get(&(at, start)) =>
                {
                    break scalar;
                }
                ReachingDefinition::Start(start)
                    if self.predecessors[start].forward_branches == 1 =>
                {
                    passed.get_or_insert(start);
                    block = self.dominators.parent(start);
                }
                ReachingDefinition::Header(start) | ReachingDefinition::Start(start) => {
                    break self.add_parameter(at, start);
                }
            }
        };
        self.ssa.at_start.extend(passed.map(|start| ((at, start), scalar)));
        scalar
    }

    fn add_parameter(&mut self, at: Variable, block: Block) -> Scalar {
        let (ssa, dfg) = (&mut self.ssa, &mut self.cursor.func.dfg);
        let ty = ssa.variables[at.0 as usize].latest.1.ty();
        ssa.most_parameters = ssa.most_parameters.max(dfg.num_block_params(block) + 1);
        if ssa.check_size().is_err() {
            return Scalar::zero(ty);
        }
        let parameter = Scalar::Value(ty, dfg.append_block_param(block, ty));
        ssa.at_start.insert((at, block), parameter);
        match self.dominators.is_open(block) {
            true => ssa.waiting.entry(block).or_default().push(at),
            false => ssa.unfilled.push_back((at, block)),
        }
        parameter
    }

    /// Gives a loop's branches the arguments that waited for its last back edge.
    pub(super) fn complete_header(&mut self, header: Block) {
        let waiting = self.ssa.waiting.remove(&header).unwrap_or_default();
        self.ssa.unfilled.extend(waiting.into_iter().map(|at| (at, header)));
        self.fill_parameters();
    }

    fn fill_parameters(&mut self) {
        while let Some((at, block)) = self.ssa.unfilled.pop_front()
            && self.ssa.check_size().is_ok()
        {
            for index in 0..self.predecessors[block].branches.len() {
                let branch = self.predecessors[block].branches[index];
                let source = self.cursor.func.layout.inst_block(branch);
                let argument =
                    self.look_back(at, source.expect("branches stay where they were emitted"));
                self.append_argument(branch, block, argument);
            }
        }
    }

    fn append_argument(&mut self, branch: Inst, target: Block, argument: Scalar) {
        let value = self.value_at(CursorPosition::At(branch), argument);
        let dfg = &mut self.cursor.func.stencil.dfg;
        if let Some(edge) = Edge::all_of(dfg, branch).find(|edge| edge.target(dfg) == target) {
            edge.append_argument(dfg, value);
        }
    }
}
