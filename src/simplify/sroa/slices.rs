//! Finds the slots that can be promoted, and cuts them into slices.

use std::ops::Range;

use cranelift_codegen::entity::{EntityRef, EntitySet, SecondaryMap, entity_impl};
use cranelift_codegen::ir::{Function, Inst, Opcode, StackSlot, Type, Value};

use crate::analysis::{BlockOrder, Pointer, Pointers, Position, Root};
use crate::ir::{Access, arguments, destinations, is_big_endian};

/// A thread has 128 registers, so this many dwords cannot stay in them.
/// A larger slot is better left in memory.
const MAX_SLICES_PER_SLOT: usize = 256;
/// Keeps the parameters of a block within the 65,535 that Cranelift can number.
const MAX_SLICES: usize = 16_384;
/// Every slice might need a parameter in every block. This bounds the product. It only
/// takes effect past 256 blocks, where it lowers [`MAX_SLICES`].
const MAX_PARAMETERS: usize = 1 << 22;

/// Some bytes of a slot that every access covers wholly or not at all.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Slice(u32);
entity_impl!(Slice);

#[derive(Clone, Copy)]
pub(super) struct SliceData {
    pub offset: u32,
    pub ty: Type,
}

/// A load or store at a constant offset in a slot.
pub(super) struct SlotAccess {
    pub inst: Inst,
    pub position: Position,
    pub slot: StackSlot,
    pub offset: u32,
    pub ty: Type,
    pub is_store: bool,
}

/// The slots to promote, and how they are cut.
#[derive(Default)]
pub(super) struct Plan {
    pub slots: Vec<StackSlot>,
    /// The accesses to `slots`, in the order of the blocks.
    pub accesses: Vec<SlotAccess>,
    /// The instructions that compute the addresses of `accesses`.
    pub address_arithmetic: Vec<Inst>,
    /// Some address is passed to a block, or indexed by a variable, so removing trivial phis may
    /// let more slots be promoted.
    pub may_gain_from_copies: bool,
    pub slices: Vec<SliceData>,
    /// Each slot's slices are consecutive, in the order of their offsets.
    slices_of: SecondaryMap<StackSlot, Range<usize>>,
}

impl Plan {
    pub(super) fn of(function: &Function, order: &BlockOrder) -> Self {
        let mut uses = Uses::of(function, order);
        let mut scalars = Vec::with_capacity(uses.accesses.len());
        for local in uses.accesses.iter().filter(|local| !uses.escaped.contains(local.slot)) {
            let ty = local.ty.lane_type();
            let offsets = (0..local.ty.lane_count()).map(|lane| local.offset + lane * ty.bytes());
            scalars.extend(offsets.map(|offset| ScalarAccess {
                slot: local.slot,
                offset,
                bytes: ty.bytes(),
                ty,
            }));
        }
        scalars.sort_by_key(ScalarAccess::key);
        scalars.dedup_by_key(|scalar| scalar.key());

        let mut rest = &scalars[..];
        let mut plan = Self { may_gain_from_copies: uses.may_gain_from_copies, ..Self::default() };
        let max_slices = MAX_SLICES.min(MAX_PARAMETERS / order.len());
        for (slot, data) in &function.sized_stack_slots {
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|scalar| scalar.slot == slot));
            let first = plan.slices.len();
            cut(own, &mut plan.slices);
            if plan.slices.len() > max_slices.min(first + MAX_SLICES_PER_SLOT) {
                plan.slices.truncate(first);
                uses.escaped.insert(slot);
            } else if data.size != 0 && !uses.escaped.contains(slot) {
                plan.slots.push(slot);
                plan.slices_of[slot] = first..plan.slices.len();
            }
        }
        let is_promoted = |slot| !uses.escaped.contains(slot);
        uses.accesses.retain(|local| is_promoted(local.slot));
        plan.accesses = uses.accesses;
        let arithmetic = uses.arithmetic.into_iter().filter(|&(_, slot)| is_promoted(slot));
        plan.address_arithmetic = arithmetic.map(|(inst, _)| inst).collect();
        plan
    }

    pub(super) fn slice(&self, slice: Slice) -> SliceData {
        self.slices[slice.index()]
    }

    /// The slices that make up some bytes of a slot.
    pub(super) fn slices_in(
        &self,
        slot: StackSlot,
        start: u32,
        bytes: u32,
    ) -> impl Iterator<Item = Slice> + use<> {
        let range = self.slices_of[slot].clone();
        let slices = &self.slices[range.clone()];
        let find = |offset| range.start + slices.partition_point(|slice| slice.offset < offset);
        (find(start)..find(start + bytes)).map(Slice::new)
    }
}

/// A scalar access, or one lane of a vector access.
struct ScalarAccess {
    slot: StackSlot,
    offset: u32,
    bytes: u32,
    ty: Type,
}

impl ScalarAccess {
    fn key(&self) -> (StackSlot, u32, u32) {
        (self.slot, self.offset, self.bytes)
    }

    fn end(&self) -> u32 {
        self.offset + self.bytes
    }
}

/// Appends slices that cover one slot's sorted accesses. A slice takes the type of an access that
/// it matches exactly.
fn cut(scalars: &[ScalarAccess], slices: &mut Vec<SliceData>) {
    if scalars.is_sorted_by(|a, b| a.end() <= b.offset) {
        return slices.extend(
            scalars.iter().map(|&ScalarAccess { offset, ty, .. }| SliceData { offset, ty }),
        );
    }
    let mut cuts: Vec<_> =
        scalars.iter().flat_map(|scalar| [scalar.offset, scalar.end()]).collect();
    cuts.sort_unstable();
    let mut offset = 0;
    for scalar in scalars {
        offset = offset.max(scalar.offset);
        while offset < scalar.end() {
            let room = cuts[cuts.partition_point(|&cut| cut <= offset)] - offset;
            let bytes = 1 << room.ilog2();
            let ty = match scalars
                .binary_search_by_key(&(scalar.slot, offset, bytes), ScalarAccess::key)
            {
                Ok(index) => scalars[index].ty,
                Err(_) => Type::int_with_byte_size(bytes as u16).expect("a part of a scalar"),
            };
            slices.push(SliceData { offset, ty });
            offset += bytes;
        }
    }
}

/// Follows the addresses of slots through a function.
struct Uses<'a> {
    function: &'a Function,
    /// The instructions that make an address, each with the slot that the address lies in.
    arithmetic: Vec<(Inst, StackSlot)>,
    pointers: Pointers,
    escaped: EntitySet<StackSlot>,
    accesses: Vec<SlotAccess>,
    may_gain_from_copies: bool,
}

impl<'a> Uses<'a> {
    fn of(function: &'a Function, order: &BlockOrder) -> Self {
        let mut uses = Self {
            function,
            arithmetic: Vec::with_capacity(function.sized_stack_slots.len()),
            pointers: Pointers::new(&function.dfg),
            escaped: EntitySet::new(),
            accesses: Vec::with_capacity(function.dfg.num_insts() / 4),
            may_gain_from_copies: false,
        };
        for position in order.positions() {
            let block = order.block(position);
            function.layout.block_insts(block).for_each(|inst| uses.visit(position, inst));
            for call in destinations(function, block) {
                for argument in call.args(&function.dfg.value_lists).filter_map(|it| it.as_value())
                {
                    uses.may_gain_from_copies |= uses.escape(argument);
                }
            }
        }
        uses
    }

    fn visit(&mut self, position: Position, inst: Inst) {
        let dfg = &self.function.dfg;
        let (opcode, arguments) = (dfg.insts[inst].opcode(), arguments(dfg, inst));
        if opcode != Opcode::StackAddr && arguments.iter().all(|&it| self.address(it).is_none()) {
            return;
        }
        if let Some(access) = Access::of(dfg, inst) {
            self.visit_access(position, inst, access);
        } else if let Some(Pointer { root: Root::Slot(slot), offset: Some(_) }) =
            self.pointers.visit(dfg, inst, None)
        {
            self.arithmetic.push((inst, slot));
        } else {
            self.may_gain_from_copies |= opcode == Opcode::Iadd;
            arguments.iter().for_each(|&it| _ = self.escape(it));
        }
    }

    fn visit_access(&mut self, position: Position, inst: Inst, access: Access) {
        self.escape(access.value);
        let Some((slot, base)) = self.address(access.base) else { return };
        let Access { ty, is_store, .. } = access;
        let room = self.function.sized_stack_slots[slot].size.checked_sub(ty.bytes());
        match u32::try_from(i64::from(base) + i64::from(access.offset)) {
            Ok(offset) if Some(offset) <= room && !is_big_endian(access.flags) => {
                self.accesses.push(SlotAccess { inst, position, slot, offset, ty, is_store });
            }
            _ => _ = self.escaped.insert(slot),
        }
    }

    /// The slot that a value points into, and its constant offset there.
    fn address(&self, value: Value) -> Option<(StackSlot, i32)> {
        match self.pointers.get(&self.function.dfg, value)? {
            Pointer { root: Root::Slot(slot), offset: Some(offset) } => Some((slot, offset)),
            _ => None,
        }
    }

    /// If the value is an address, gives up on its slot and says so.
    fn escape(&mut self, value: Value) -> bool {
        let Some((slot, _)) = self.address(value) else { return false };
        self.escaped.insert(slot);
        true
    }
}
