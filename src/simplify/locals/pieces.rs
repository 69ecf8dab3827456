//! Finds the slots that can be promoted, and cuts them into pieces.

use std::ops::Range;

use cranelift_codegen::entity::{EntityRef, EntitySet, PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::{
    Block, DataFlowGraph, Function, Inst, InstructionData, Opcode, StackSlot, Type, Value,
};

use crate::ir::{Access, is_big_endian};
use crate::simplify::fold::{constant_bits, evaluate};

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
        let mut uses = Uses::default();
        uses.known.resize(function.dfg.num_values());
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

#[derive(Clone, Copy, Default)]
enum Known {
    #[default]
    Nothing,
    Constant(u64),
    Address(StackSlot, u64),
}

/// Follows the addresses of slots through a function.
#[derive(Default)]
struct Uses {
    known: SecondaryMap<Value, Known>,
    escaped: EntitySet<StackSlot>,
    accesses: Vec<Local>,
    arithmetic: Vec<(Inst, StackSlot)>,
    may_gain_from_copies: bool,
}

impl Uses {
    fn visit(&mut self, function: &Function, block: Block, inst: Inst) {
        let dfg = &function.dfg;
        if let Some(access) = Access::of(dfg, inst) {
            self.escape(dfg, access.value);
            if let Known::Address(slot, base) = self.get(dfg, access.base) {
                let Access { ty, is_store, .. } = access;
                let room = function.sized_stack_slots[slot].size.checked_sub(ty.bytes());
                match u32::try_from(base.wrapping_add_signed(access.offset.into())) {
                    Ok(offset) if Some(offset) <= room && !is_big_endian(access.flags) => {
                        self.accesses.push(Local { inst, block, slot, offset, ty, is_store });
                    }
                    _ => _ = self.escape(dfg, access.base),
                }
            }
            return;
        }
        let known = self.evaluate(function, inst);
        match known {
            Known::Address(slot, _) => self.arithmetic.push((inst, slot)),
            Known::Constant(_) => {}
            Known::Nothing if dfg.insts[inst].opcode().is_branch() => {
                return dfg
                    .inst_values(inst)
                    .for_each(|it| self.may_gain_from_copies |= self.escape(dfg, it));
            }
            Known::Nothing => {
                let is_sum = dfg.insts[inst].opcode() == Opcode::Iadd;
                return dfg
                    .inst_args(inst)
                    .iter()
                    .for_each(|&it| self.may_gain_from_copies |= self.escape(dfg, it) && is_sum);
            }
        }
        self.known[dfg.first_result(inst)] = known;
    }

    fn evaluate(&self, function: &Function, inst: Inst) -> Known {
        use Known::{Address, Constant, Nothing};
        let data = &function.dfg.insts[inst];
        match *data {
            InstructionData::StackAddr { stack_slot, offset, .. } => {
                return Address(stack_slot, i64::from(offset).cast_unsigned());
            }
            InstructionData::Binary { opcode, args: [a, b] } => {
                match (opcode, self.get(&function.dfg, a), self.get(&function.dfg, b)) {
                    (Opcode::Iadd, Address(slot, a), Constant(b))
                    | (Opcode::Iadd, Constant(b), Address(slot, a)) => {
                        return Address(slot, a.wrapping_add(b));
                    }
                    (Opcode::Isub, Address(slot, a), Constant(b)) => {
                        return Address(slot, a.wrapping_sub(b));
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        let &[result] = function.dfg.inst_results(inst) else { return Nothing };
        let constant = |value| {
            if let Constant(bits) = self.get(&function.dfg, value) { Some(bits) } else { None }
        };
        constant_bits(data)
            .or_else(|| evaluate(&function.dfg, function.dfg.value_type(result), data, constant))
            .map_or(Nothing, Constant)
    }

    fn get(&self, dfg: &DataFlowGraph, value: Value) -> Known {
        self.known[dfg.resolve_aliases(value)]
    }

    /// If the value is an address, gives up on its slot and says so.
    fn escape(&mut self, dfg: &DataFlowGraph, value: Value) -> bool {
        let Known::Address(slot, _) = self.get(dfg, value) else { return false };
        self.escaped.insert(slot);
        true
    }
}
