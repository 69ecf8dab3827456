//! Finds the slots that can be promoted, and cuts them into pieces.

use std::ops::Range;

use cranelift_codegen::entity::{EntityRef, EntitySet, PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::{
    Block, DataFlowGraph, Function, Inst, InstructionData, Opcode, StackSlot, Type, Value,
};

use crate::ir::{Access, is_big_endian};
use crate::simplify::aliases::Aliases;
use crate::simplify::fold::{constant_bits, evaluate};

/// How deep an index's expression of constants may be.
const MAX_INDEX_DEPTH: u32 = 8;
/// Far more than the registers hold. A larger slot is better left in memory.
const MAX_PIECES_PER_SLOT: usize = 256;
/// Keeps the parameters of a block within the 65,535 that Cranelift can number.
const MAX_PIECES: usize = 16_384;
/// Every piece might need a parameter in every block. This bounds the product.
const MAX_PARAMETERS: usize = 1 << 22;

/// Some bytes of a slot that every access covers wholly or not at all.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Piece(u32);
entity_impl!(Piece);

#[derive(Clone, Copy)]
pub(super) struct PieceData {
    pub offset: u32,
    pub ty: Type,
}

/// A load or store at a known place in a slot.
pub(super) struct Local {
    pub inst: Inst,
    pub block: Block,
    pub slot: StackSlot,
    pub offset: u32,
    pub ty: Type,
    pub is_store: bool,
}

/// What to promote.
#[derive(Default)]
pub(super) struct Plan {
    pub slots: Vec<StackSlot>,
    /// In the order of the blocks.
    pub accesses: Vec<Local>,
    /// The instructions that compute the addresses of `accesses`.
    pub address_arithmetic: Vec<Inst>,
    /// Some address is passed to a block, or indexed by a variable.
    pub may_gain_from_copies: bool,
    pub pieces: PrimaryMap<Piece, PieceData>,
    /// Each slot's pieces are consecutive, in the order of their offsets.
    pieces_of: SecondaryMap<StackSlot, Range<usize>>,
}

impl Plan {
    pub(super) fn of(function: &Function, order: &[Block]) -> Self {
        let mut uses = Uses { aliases: Aliases::of(&function.dfg), ..Uses::default() };
        for &block in order {
            function.layout.block_insts(block).for_each(|inst| uses.visit(function, block, inst));
        }

        let mut lanes = SecondaryMap::<StackSlot, Vec<PieceData>>::new();
        for local in uses.accesses.iter().filter(|local| !uses.escaped.contains(local.slot)) {
            let ty = local.ty.lane_type();
            let offsets = (0..local.ty.lane_count()).map(|lane| local.offset + lane * ty.bytes());
            lanes[local.slot].extend(offsets.map(|offset| PieceData { offset, ty }));
        }
        let mut plan = Self { may_gain_from_copies: uses.may_gain_from_copies, ..Self::default() };
        let max_pieces = MAX_PIECES.min(MAX_PARAMETERS / order.len());
        for (slot, data) in &function.sized_stack_slots {
            let pieces = cut(&mut lanes[slot]);
            let first = plan.pieces.len();
            if pieces.len() > MAX_PIECES_PER_SLOT || first + pieces.len() > max_pieces {
                uses.escaped.insert(slot);
            } else if data.size != 0 && !uses.escaped.contains(slot) {
                plan.slots.push(slot);
                plan.pieces_of[slot] = first..first + pieces.len();
                for piece in pieces {
                    plan.pieces.push(piece);
                }
            }
        }
        let is_promoted = |slot| !uses.escaped.contains(slot);
        plan.accesses = uses.accesses.into_iter().filter(|local| is_promoted(local.slot)).collect();
        let arithmetic = uses.arithmetic.into_iter().filter(|&(_, slot)| is_promoted(slot));
        plan.address_arithmetic = arithmetic.map(|(inst, _)| inst).collect();
        plan
    }

    /// The pieces that make up some bytes of a slot.
    pub(super) fn pieces_in(
        &self,
        slot: StackSlot,
        start: u32,
        bytes: u32,
    ) -> impl Iterator<Item = Piece> + use<> {
        let range = self.pieces_of[slot].clone();
        let pieces = &self.pieces.values().as_slice()[range.clone()];
        let find = |offset| range.start + pieces.partition_point(|piece| piece.offset < offset);
        (find(start)..find(start + bytes)).map(Piece::new)
    }
}

/// Pieces that cover the scalar accesses. A piece takes the type of an access that it matches.
fn cut(accesses: &mut Vec<PieceData>) -> Vec<PieceData> {
    let key = |access: &PieceData| (access.offset, access.ty.bytes());
    accesses.sort_by_key(key);
    accesses.dedup_by_key(|access| key(access));
    let mut cuts: Vec<_> =
        accesses.iter().flat_map(|it| [it.offset, it.offset + it.ty.bytes()]).collect();
    cuts.sort_unstable();

    let mut pieces = Vec::new();
    let mut offset = 0;
    for access in &*accesses {
        offset = offset.max(access.offset);
        while offset < access.offset + access.ty.bytes() {
            let room = cuts[cuts.partition_point(|&cut| cut <= offset)] - offset;
            let bytes = 1 << room.ilog2();
            let ty = match accesses.binary_search_by_key(&(offset, bytes), key) {
                Ok(index) => accesses[index].ty,
                Err(_) => Type::int_with_byte_size(bytes as u16).expect("a part of a scalar"),
            };
            pieces.push(PieceData { offset, ty });
            offset += bytes;
        }
    }
    pieces
}

/// A slot, and an offset into it.
type Address = (StackSlot, u64);

/// Follows the addresses of slots through a function.
#[derive(Default)]
struct Uses {
    aliases: Aliases,
    addresses: SecondaryMap<Value, Option<Address>>,
    escaped: EntitySet<StackSlot>,
    accesses: Vec<Local>,
    arithmetic: Vec<(Inst, StackSlot)>,
    may_gain_from_copies: bool,
}

impl Uses {
    fn visit(&mut self, function: &Function, block: Block, inst: Inst) {
        let dfg = &function.dfg;
        let data = &dfg.insts[inst];
        let opcode = data.opcode();
        if opcode.is_branch() {
            return dfg
                .inst_values(inst)
                .for_each(|it| self.may_gain_from_copies |= self.escape(it));
        }
        let arguments = data.arguments(&dfg.value_lists);
        if opcode != Opcode::StackAddr && arguments.iter().all(|&it| self.address(it).is_none()) {
            return;
        }
        if let Some(access) = Access::of(dfg, inst) {
            self.visit_access(function, block, inst, access);
        } else if let Some(address) = self.evaluate(dfg, data) {
            self.arithmetic.push((inst, address.0));
            self.addresses[dfg.first_result(inst)] = Some(address);
        } else {
            self.may_gain_from_copies |= opcode == Opcode::Iadd;
            arguments.iter().for_each(|&it| _ = self.escape(it));
        }
    }

    fn visit_access(&mut self, function: &Function, block: Block, inst: Inst, access: Access) {
        self.escape(access.value);
        let Some((slot, base)) = self.address(access.base) else { return };
        let Access { ty, is_store, .. } = access;
        let room = function.sized_stack_slots[slot].size.checked_sub(ty.bytes());
        match u32::try_from(base.wrapping_add_signed(access.offset.into())) {
            Ok(offset) if Some(offset) <= room && !is_big_endian(access.flags) => {
                self.accesses.push(Local { inst, block, slot, offset, ty, is_store });
            }
            _ => _ = self.escaped.insert(slot),
        }
    }

    fn evaluate(&self, dfg: &DataFlowGraph, data: &InstructionData) -> Option<Address> {
        let moved = |from, by, change: fn(u64, u64) -> u64| {
            let (slot, offset) = self.address(from)?;
            Some((slot, change(offset, constant(dfg, by, MAX_INDEX_DEPTH)?)))
        };
        match *data {
            InstructionData::StackAddr { stack_slot, offset, .. } => {
                Some((stack_slot, i64::from(offset).cast_unsigned()))
            }
            InstructionData::Binary { opcode: Opcode::Iadd, args: [a, b] } => {
                moved(a, b, u64::wrapping_add).or_else(|| moved(b, a, u64::wrapping_add))
            }
            InstructionData::Binary { opcode: Opcode::Isub, args: [a, b] } => {
                moved(a, b, u64::wrapping_sub)
            }
            _ => None,
        }
    }

    fn address(&self, value: Value) -> Option<Address> {
        self.addresses[self.aliases.resolve(value)]
    }

    /// If the value is an address, gives up on its slot and says so.
    fn escape(&mut self, value: Value) -> bool {
        let Some((slot, _)) = self.address(value) else { return false };
        self.escaped.insert(slot);
        true
    }
}

/// The bits of an expression of constants.
fn constant(dfg: &DataFlowGraph, value: Value, depth: u32) -> Option<u64> {
    let (data, depth) = (&dfg.insts[dfg.value_def(value).inst()?], depth.checked_sub(1)?);
    constant_bits(data)
        .or_else(|| evaluate(dfg, dfg.value_type(value), data, |it| constant(dfg, it, depth)))
}
