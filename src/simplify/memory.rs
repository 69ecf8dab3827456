//! Remembers what memory holds, so that a load can take an earlier value.
//!
//! The walk treats the order of the blocks as if it were one path. That is safe because a value must
//! come from a dominator, every store on the way from there is walked in between, and loop
//! headers forget everything.

use cranelift_codegen::ir::{DataFlowGraph, Inst, InstructionData, Type, Value};

use super::address::Addresses;
use super::values::Values;
use crate::analysis::{KnownBits, Position};
use crate::ir::{Access, MemoryRegion, is_big_endian};

/// Bounds the cost of each access.
const MAX_CELLS: usize = 64;

/// Some bytes of memory.
#[derive(Clone, Copy)]
struct Place {
    base: Value,
    offset: i32,
    ty: Type,
    bytes: u8,
    region: MemoryRegion,
}

impl Place {
    fn of(dfg: &DataFlowGraph, access: &Access) -> Self {
        let region = match dfg.value_def(access.base).inst().map(|inst| &dfg.insts[inst]) {
            Some(InstructionData::StackAddr { .. }) => MemoryRegion::Private,
            _ => MemoryRegion::declared_by(dfg, access.flags).unwrap_or(MemoryRegion::Unknown),
        };
        let Access { base, offset, ty, .. } = *access;
        Self { base, offset, ty, bytes: ty.bytes() as u8, region }
    }

    fn may_overlap(self, other: Self) -> bool {
        if self.base == other.base {
            let distance = i64::from(other.offset) - i64::from(self.offset);
            return distance < self.bytes.into() && -distance < other.bytes.into();
        }
        self.region == other.region || [self.region, other.region].contains(&MemoryRegion::Unknown)
    }

    /// Whether a value in this place is, but for a `bitcast` between scalars, the one in `other`.
    fn coincides(self, other: Self) -> bool {
        (self.base, self.offset, self.bytes) == (other.base, other.offset, other.bytes)
            && (self.ty == other.ty || !self.ty.is_vector() && !other.ty.is_vector())
    }
}

struct Cell {
    place: Place,
    value: Value,
    origin: Position,
}

/// The places whose contents are known.
pub(super) struct Memory {
    cells: Vec<Cell>,
    addresses: Addresses,
}

impl Memory {
    pub(super) fn new() -> Self {
        Self { cells: Vec::with_capacity(MAX_CELLS), addresses: Addresses::default() }
    }

    pub(super) fn forget_all(&mut self) {
        self.cells.clear();
    }

    /// Appends or replaces a plain load or store.
    pub(super) fn visit(&mut self, values: &mut Values, inst: Inst) {
        self.addresses.fold_offset(values, inst);
        let access = Access::of(values.dfg(), inst).expect("a plain load or store");
        if access.flags.readonly() && !access.is_store {
            return values.number(inst, access.value);
        }
        let place = Place::of(values.dfg(), &access);
        let is_verbatim =
            access.ty == values.dfg().value_type(access.value) && !is_big_endian(access.flags);

        if access.is_store {
            self.cells.retain(|cell| !cell.place.may_overlap(place));
        } else if is_verbatim && let Some(known) = self.find(values, place) {
            let known = values.bitcast(place.ty, known);
            return values.replace(access.value, known);
        }
        if access.is_store {
            values.keep(inst);
        } else {
            values.assume(access.value, KnownBits::UNKNOWN);
            values.keep_if_used(inst);
        }
        if is_verbatim {
            if self.cells.len() == MAX_CELLS {
                self.cells.drain(..MAX_CELLS / 2);
            }
            self.cells.push(Cell { place, value: access.value, origin: values.source });
        }
    }

    fn find(&self, values: &Values, place: Place) -> Option<Value> {
        let mut cells = self.cells.iter().rev();
        cells
            .find(|cell| cell.place.coincides(place) && values.sees(cell.origin))
            .map(|cell| cell.value)
    }
}
