//! SSA construction for *cells*, the scalars of the variables that live in registers.
//!
//! A load looks back for the stores that reach it, as in Braun et al., "Simple and Efficient
//! Construction of Static Single Assignment Form". But blocks are emitted in order, so it can jump
//! up the dominator tree over all that lies after the cell's last store. Constants stay symbolic on
//! the way, and redundant parameters are left to the simplifier.
//!
//! `cranelift-frontend`'s variables would do, but they take memory for each pair of a variable and
//! a block, and inlining makes thousands of both.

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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::spirv) struct CellRef(u32);

impl CellRef {
    pub(in crate::spirv) fn plus(self, offset: u32) -> Self {
        Self(self.0 + offset)
    }
}

struct Cell {
    /// The last store of each block that has any, in order. The first is the initial value.
    stores: SmallVec<[(Time, Scalar); 2]>,
    /// What was stored or loaded last, and where. Most loads need look no further.
    latest: (Block, Scalar),
    /// Whether it is known that no more stores will come.
    is_final: bool,
}

#[derive(Default)]
pub(super) struct Cells {
    cells: Vec<Cell>,
    /// What cells have been found to hold at the start of blocks.
    at_start: FxHashMap<(CellRef, Block), Scalar>,
    /// The parameters whose branches still lack their arguments, in the order of their creation.
    unfilled: VecDeque<(CellRef, Block)>,
    /// The same for the headers of open loops, which must wait for their back edges.
    waiting: FxHashMap<Block, Vec<CellRef>>,
    steps: usize,
    most_parameters: usize,
}

impl Cells {
    /// Past a limit, the function is left incomplete.
    pub(super) fn check_size(&self) -> Result<()> {
        Limit::MERGES.check(self.steps)?;
        Limit::PARAMETERS.check(self.most_parameters)
    }
}

impl Emitter<'_> {
    /// Makes consecutive cells that hold these scalars from here on, and returns the first.
    pub(in crate::spirv) fn create_cells(&self, initial: &[Scalar]) -> CellRef {
        let State { cells: Cells { cells, .. }, dominators, .. } = &mut *self.state.borrow_mut();
        let (first, block) = (CellRef(cells.len() as u32), dominators.current());
        cells.extend(initial.iter().map(|&scalar| Cell {
            stores: smallvec![(dominators.entered(block), scalar)],
            latest: (block, scalar),
            is_final: false,
        }));
        first
    }

    pub(in crate::spirv) fn read_cell(&self, at: CellRef) -> Scalar {
        let state = &mut *self.state.borrow_mut();
        let Cell { latest: (block, scalar), is_final, .. } = state.cells.cells[at.0 as usize];
        // Only a back edge can bring a store that has not been emitted yet.
        if state.dominators.dominates(block) && (is_final || !state.dominators.precedes_loop(block))
        {
            return scalar;
        }
        let current = state.dominators.current();
        let scalar = state.look_back(at, current);
        state.fill_parameters();
        state.cells.cells[at.0 as usize].latest = (current, scalar);
        scalar
    }

    /// `is_final` promises that the cell will not be written again.
    pub(in crate::spirv) fn write_cell(&self, at: CellRef, scalar: Scalar, is_final: bool) {
        let state = &mut *self.state.borrow_mut();
        let (cell, block) = (&mut state.cells.cells[at.0 as usize], state.dominators.current());
        if self.accepts(cell.latest.1.ty() == scalar.ty()) {
            let now = state.dominators.entered(block);
            match cell.stores.last_mut() {
                Some((time, stored)) if *time == now => *stored = scalar,
                _ => cell.stores.push((now, scalar)),
            }
            (cell.latest, cell.is_final) = ((block, scalar), is_final);
        }
    }
}

/// One step of looking back from the end of a block.
enum Source {
    Store(Scalar),
    /// The start of a block that other stores may reach by its back edges.
    Header(Block),
    /// The start of the first block on the way there that is later than every earlier store.
    Start(Block),
}

impl State<'_> {
    fn source(&self, at: CellRef, block: Block) -> Source {
        let (cell, tree) = (&self.cells.cells[at.0 as usize], &self.dominators);
        let earlier = cell.stores.partition_point(|&(time, _)| time <= tree.entered(block));
        let Some(&(time, scalar)) = cell.stores[..earlier].last() else {
            return Source::Store(Scalar::zero(cell.latest.1.ty()));
        };
        if time == tree.entered(block) {
            return Source::Store(scalar);
        }
        let next = cell.stores.get(earlier).map(|&(time, _)| time);
        let may_store = |&(_, closed): &(Block, Option<Time>)| match (next, closed) {
            (Some(next), Some(closed)) => next <= closed,
            (_, Some(_)) => false,
            (_, None) => next.is_some() || !cell.is_final,
        };
        let mut loops =
            tree.loops_around(block).take_while(|&(header, _)| tree.entered(header) > time);
        if let Some((header, _)) = loops.find(may_store) {
            return Source::Header(header);
        }
        let first = tree.first_after(block, time);
        match tree.entered(tree.parent(first)) == time {
            true => Source::Store(scalar),
            false => Source::Start(first),
        }
    }

    /// What a cell holds at the end of a block.
    fn look_back(&mut self, at: CellRef, mut block: Block) -> Scalar {
        let mut passed = None;
        let scalar = loop {
            self.cells.steps += 1;
            match self.source(at, block) {
                Source::Store(scalar) => break scalar,
                Source::Header(start) | Source::Start(start)
                    if let Some(&scalar) = self.cells.at_start.get(&(at, start)) =>
                {
                    break scalar;
                }
                Source::Start(start) if self.entrances[start].forward_branches == 1 => {
                    passed.get_or_insert(start);
                    block = self.dominators.parent(start);
                }
                Source::Header(start) | Source::Start(start) => {
                    break self.add_parameter(at, start);
                }
            }
        };
        self.cells.at_start.extend(passed.map(|start| ((at, start), scalar)));
        scalar
    }

    fn add_parameter(&mut self, at: CellRef, block: Block) -> Scalar {
        let (cells, dfg) = (&mut self.cells, &mut self.cursor.func.dfg);
        let ty = cells.cells[at.0 as usize].latest.1.ty();
        cells.most_parameters = cells.most_parameters.max(dfg.num_block_params(block) + 1);
        if cells.check_size().is_err() {
            return Scalar::zero(ty);
        }
        let parameter = Scalar::Value(ty, dfg.append_block_param(block, ty));
        cells.at_start.insert((at, block), parameter);
        match self.dominators.is_open(block) {
            true => cells.waiting.entry(block).or_default().push(at),
            false => cells.unfilled.push_back((at, block)),
        }
        parameter
    }

    /// Gives a loop's branches the arguments that waited for its last back edge.
    pub(super) fn complete_header(&mut self, header: Block) {
        let waiting = self.cells.waiting.remove(&header).unwrap_or_default();
        self.cells.unfilled.extend(waiting.into_iter().map(|at| (at, header)));
        self.fill_parameters();
    }

    fn fill_parameters(&mut self) {
        while let Some((at, block)) = self.cells.unfilled.pop_front()
            && self.cells.check_size().is_ok()
        {
            for index in 0..self.entrances[block].branches.len() {
                let branch = self.entrances[block].branches[index];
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
