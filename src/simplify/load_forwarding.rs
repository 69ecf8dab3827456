//! Store-to-load forwarding and redundant-load elimination: a load takes the value that an earlier
//! access to the same bytes stored or loaded.
//!
//! The walk treats the order of the blocks as if it were one path. That is safe because a value
//! must come from a dominator, every store on the way from there is walked in between, and loop
//! headers forget everything.

use cranelift_codegen::ir::{DataFlowGraph, Inst, InstructionData, Type, Value};
use smallvec::SmallVec;

use super::address::Addresses;
use super::gvn::Gvn;
use crate::analysis::{AliasSet, KnownBits, Position};
use crate::ir::{Access, MemoryRegion, is_big_endian};

/// Each access searches the available values, so their number is bounded. Halving or doubling it
/// changes the instructions of the benchmark pipelines by under 0.1%.
const MAX_AVAILABLE: usize = 64;

/// The bytes that an access touches.
#[derive(Clone, Copy)]
struct MemoryLocation {
    base: Value,
    offset: i32,
    ty: Type,
    bytes: u8,
    aliases: AliasSet,
}

impl MemoryLocation {
    fn of(dfg: &DataFlowGraph, access: &Access) -> Self {
        let region = match dfg.value_def(access.base).inst().map(|inst| &dfg.insts[inst]) {
            Some(InstructionData::StackAddr { .. }) => MemoryRegion::Private,
            _ => MemoryRegion::declared_by(dfg, access.flags).unwrap_or(MemoryRegion::Unknown),
        };
        let Access { base, offset, ty, .. } = *access;
        Self {
            base,
            offset,
            ty,
            bytes: ty.bytes() as u8,
            aliases: AliasSet::before_expansion(region),
        }
    }

    fn may_overlap(self, other: Self) -> bool {
        if self.base == other.base {
            let distance = i64::from(other.offset) - i64::from(self.offset);
            return distance < self.bytes.into() && -distance < other.bytes.into();
        }
        self.aliases.overlap(other.aliases)
    }

    /// Whether a value in this location is, but for a `bitcast` between scalars, the one in
    /// `other`.
    fn coincides(self, other: Self) -> bool {
        (self.base, self.offset, self.bytes) == (other.base, other.offset, other.bytes)
            && (self.ty == other.ty || !self.ty.is_vector() && !other.ty.is_vector())
    }
}

/// The value that a location holds, and the source block whose access showed that.
struct AvailableValue {
    location: MemoryLocation,
    value: Value,
    origin: Position,
}

/// The locations whose contents are known, oldest first.
pub(super) struct LoadForwarding {
    available: SmallVec<[AvailableValue; MAX_AVAILABLE]>,
    addresses: Addresses,
}

impl LoadForwarding {
    pub(super) fn new() -> Self {
        Self { available: SmallVec::new(), addresses: Addresses::default() }
    }

    pub(super) fn forget_all(&mut self) {
        self.available.clear();
    }

    /// Appends or replaces a plain load or store.
    pub(super) fn visit(&mut self, gvn: &mut Gvn, inst: Inst) {
        self.addresses.fold_offset(gvn, inst);
        let access = Access::of(gvn.dfg(), inst).expect("a plain load or store");
        if access.flags.readonly() && !access.is_store {
            return gvn.number(inst, access.value);
        }
        let location = MemoryLocation::of(gvn.dfg(), &access);
        let is_verbatim =
            access.ty == gvn.dfg().value_type(access.value) && !is_big_endian(access.flags);

        if access.is_store {
            self.available.retain(|known| !known.location.may_overlap(location));
        } else if is_verbatim && let Some(known) = self.find(gvn, location) {
            let known = gvn.bitcast(location.ty, known);
            return gvn.replace(access.value, known);
        }
        if access.is_store {
            gvn.keep(inst);
        } else {
            gvn.assume(access.value, KnownBits::UNKNOWN);
            gvn.keep_if_used(inst);
        }
        if is_verbatim {
            if self.available.len() == MAX_AVAILABLE {
                self.available.drain(..MAX_AVAILABLE / 2);
            }
            self.available.push(AvailableValue {
                location,
                value: access.value,
                origin: gvn.source,
            });
        }
    }

    fn find(&self, gvn: &Gvn, location: MemoryLocation) -> Option<Value> {
        let mut available = self.available.iter().rev();
        available
            .find(|known| known.location.coincides(location) && gvn.is_dominated_by(known.origin))
            .map(|known| known.value)
    }
}
