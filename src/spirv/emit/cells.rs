//! The scalars of variables that live in registers.
//!
//! Unoptimised SPIR-V passes nearly every value through a variable, and most loads are dominated
//! by the latest store. A *cell* remembers that store, so that `cranelift-frontend`'s SSA
//! construction runs only for the rest.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::Block;
use cranelift_frontend::Variable;

use super::{Emitter, Scalar, State};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::spirv) struct CellRef(u32);

impl CellRef {
    pub(in crate::spirv) const FIRST: Self = Self(0);

    pub(in crate::spirv) fn plus(self, offset: u32) -> Self {
        Self(self.0 + offset)
    }
}

/// Whether stores in different blocks may reach one load.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::spirv) enum Merging {
    Possible,
    /// A guess. [`Emitter::guessed_wrong`] tells if it was not so.
    Unlikely,
}

struct Cell {
    /// What was stored or loaded last, and in which block.
    latest: Scalar,
    block: Block,
    merging: Merging,
    variable: Option<Variable>,
    /// Whether `latest` is a store that the variable has not seen.
    is_unpublished: bool,
    /// Whether it is still the zero that a variable without definitions reads as.
    is_implied: bool,
    /// Whether a loop has loaded what was stored before it. A store in the loop would reach that load.
    is_loaded_early: bool,
}

#[derive(Default)]
pub(super) struct Cells {
    cells: Vec<Cell>,
    unpublished: Vec<CellRef>,
    guessed_wrong: bool,
    /// For each variable, the highest block number that it has been used in.
    reach: Vec<u32>,
    total_reach: usize,
}

impl Cells {
    /// The entries that `cranelift-frontend` holds for the variables.
    pub(super) fn table_size(&self) -> usize {
        self.total_reach
    }
}

impl Emitter<'_> {
    /// The cell that [`Self::create_cell`] will make next. Later ones follow it.
    pub(in crate::spirv) fn next_cell(&self) -> CellRef {
        CellRef(self.state.borrow().cells.cells.len() as u32)
    }

    /// A cell that holds `initial` from here on. Starting with a value, even where SPIR-V gives
    /// none, keeps the variable of a callee from being live around its caller's loops.
    pub(in crate::spirv) fn create_cell(&self, initial: Scalar, merging: Merging) {
        let next = self.next_cell();
        let state = &mut *self.state.borrow_mut();
        let block = state.dominators.current();
        let is_implied = block == state.dominators.entry() && initial.bits() == Some(0);
        let is_unpublished = merging == Merging::Possible && !is_implied;
        state.cells.unpublished.extend(is_unpublished.then_some(next));
        let cell = Cell {
            latest: initial,
            block,
            merging,
            variable: None,
            is_unpublished,
            is_implied,
            is_loaded_early: false,
        };
        state.cells.cells.push(cell);
    }

    /// Declares that nothing after this block reads the cells from `first` on.
    pub(in crate::spirv) fn abandon_cells(&self, first: CellRef) {
        let Cells { cells, unpublished, .. } = &mut self.state.borrow_mut().cells;
        for cell in unpublished.extract_if(.., |cell| *cell >= first) {
            cells[cell.0 as usize].is_unpublished = false;
        }
    }

    /// Whether a cell needed SSA construction that it had been created without.
    pub(in crate::spirv) fn guessed_wrong(&self) -> bool {
        self.state.borrow().cells.guessed_wrong
    }

    pub(in crate::spirv) fn read_cell(&self, at: CellRef) -> Scalar {
        let state = &mut *self.state.borrow_mut();
        let cell = &mut state.cells.cells[at.0 as usize];
        let dominates = state.dominators.dominates(cell.block);
        // Only a back edge can bring a store that has not been translated yet.
        let is_early = state.dominators.precedes_loop(cell.block);
        if is_early && cell.merging == Merging::Unlikely && cell.is_implied {
            cell.merging = Merging::Possible;
        }
        if cell.merging == Merging::Unlikely {
            cell.is_loaded_early |= is_early;
            state.cells.guessed_wrong |= !dominates;
            return cell.latest;
        }
        if dominates && !is_early {
            return cell.latest;
        }
        let variable = state.variable(at);
        let value = state.builder.use_var(variable);
        let cell = &mut state.cells.cells[at.0 as usize];
        (cell.latest, cell.block) =
            (Scalar::Value(cell.latest.ty(), value), state.dominators.current());
        cell.latest
    }

    pub(in crate::spirv) fn write_cell(&self, at: CellRef, scalar: Scalar) {
        let state = &mut *self.state.borrow_mut();
        let cell = &mut state.cells.cells[at.0 as usize];
        if !self.accepts(cell.latest.ty() == scalar.ty()) {
            return;
        }
        state.cells.guessed_wrong |= cell.is_loaded_early && state.dominators.in_loop();
        (cell.latest, cell.block) = (scalar, state.dominators.current());
        cell.is_implied = false;
        if cell.merging == Merging::Possible && !cell.is_unpublished {
            cell.is_unpublished = true;
            state.cells.unpublished.push(at);
        }
    }
}

impl State<'_> {
    /// The cell's variable, for a use or a definition in the current block.
    fn variable(&mut self, at: CellRef) -> Variable {
        let Cells { cells, reach, total_reach, .. } = &mut self.cells;
        let cell = &mut cells[at.0 as usize];
        let variable = *cell.variable.get_or_insert_with(|| {
            reach.push(0);
            self.builder.declare_var(cell.latest.ty())
        });
        let blocks = self.builder.func.dfg.num_blocks() as u32;
        *total_reach += (blocks - std::mem::replace(&mut reach[variable.index()], blocks)) as usize;
        variable
    }

    /// Defines the variables of the cells that the current block has written.
    pub(super) fn publish_cells(&mut self) {
        while let Some(at) = self.cells.unpublished.pop() {
            let cell = &mut self.cells.cells[at.0 as usize];
            cell.is_unpublished = false;
            let latest = cell.latest;
            let (variable, value) = (self.variable(at), self.value(latest));
            self.builder.def_var(variable, value);
        }
    }
}
