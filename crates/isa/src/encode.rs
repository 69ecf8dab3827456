//! From an instruction to its 128 bits.

use super::fields::{self, PlaceFields, binary, branch, layout, operand, scatter, send, ternary};
use super::swsb::{self, Carrier};
use super::{
    Alu, AluOp, Branch, BranchOp, Condition, DataType, Descriptor, ExtendedDescriptor, Grf, Inst,
    Operation, Payload, Place, Reg, Region, Send, Src, Target, Unit, opcode,
};

/// The uncompacted form of an instruction. What [`check`](super::check) refuses may come out as
/// a different instruction.
#[inline(always)]
pub fn encode(target: Target, inst: &Inst) -> u128 {
    let layout = layout(target);
    let swsb = swsb::encode(target, Carrier::of(target, inst), inst.swsb);
    debug_assert!(swsb.is_some(), "the annotation does not fit: {inst:?}");
    let swsb = layout.swsb.put(swsb.unwrap_or(0));

    let operation = match &inst.op {
        Operation::Alu(alu) => encode_alu(target, alu),
        Operation::Send(send) => encode_send(target, send),
        Operation::Branch(branch) => encode_branch(branch),
        Operation::Sync { function, mask } => {
            let mask = mask.map(|bits| Src::Imm { bits: bits.into(), ty: DataType::Ud });
            fields::OPCODE.put(opcode::SYNC)
                | fields::FUNCTION.put(function.code())
                | binary::DST_STRIDE.put(stride_code(1))
                | binary_source(target, &binary::SOURCES[0], mask.unwrap_or(Src::None))
        }
        Operation::Nop => return fields::OPCODE.put(opcode::NOP) | swsb,
    };
    let predicate = inst.predicate.map_or(0, |predicate| {
        layout.predicate.put(predicate.control.code())
            | fields::INVERT_PREDICATE.put(predicate.invert.into())
    });
    let flag = if inst.uses_flag() { layout.flag.put(inst.flag.0.into()) } else { 0 };
    operation
        | swsb
        | predicate
        | flag
        | layout.size.put(inst.exec.size.trailing_zeros())
        | layout.first_lane.put((inst.exec.first_lane / layout.lane_step).into())
        | fields::NO_MASK.put(inst.exec.no_mask.into())
}

impl Inst {
    /// Whether [`Self::flag`] means anything.
    pub fn uses_flag(&self) -> bool {
        self.predicate.is_some()
            || matches!(&self.op, Operation::Alu(alu) if alu.condition.is_some() || alu.op.has_early_out())
    }
}

/// How a stride is encoded: 0 for 0, and otherwise its base-2 logarithm plus one.
const fn stride_code(stride: u8) -> u32 {
    u8::BITS - stride.leading_zeros()
}

#[inline(always)]
fn encode_alu(target: Target, alu: &Alu) -> u128 {
    let function = match alu.op {
        AluOp::Math(function) => fields::FUNCTION.put(function.code()),
        AluOp::Bfn(table) => {
            let condition = opcode::BFN_CONDITIONS.iter().position(|&c| c == alu.condition);
            scatter(ternary::BFN_TABLE, table.into())
                | ternary::BFN_CONDITION.put(condition.unwrap_or(0) as u32)
        }
        _ => fields::FUNCTION.put(alu.condition.map_or(0, Condition::code)),
    };
    let operands = if alu.op.source_count() == 3 {
        ternary::DST_TYPE.put(alu.dst.ty.code())
            | ternary::DST_STRIDE.put((alu.dst.stride == 2).into())
            | encode_place(target, fields::DST.plain(), alu.dst.place)
            | ternary_source(target, &ternary::SOURCES[0], alu.srcs[0])
            | ternary_source(target, &ternary::SOURCES[1], alu.srcs[1])
            | ternary_source(target, &ternary::SOURCES[2], alu.srcs[2])
    } else {
        binary::DST_TYPE.put(alu.dst.ty.code())
            | binary::DST_STRIDE.put(stride_code(alu.dst.stride))
            | encode_place(target, fields::DST, alu.dst.place)
            | binary_source(target, &binary::SOURCES[0], alu.srcs[0])
            | binary_source(target, &binary::SOURCES[1], alu.srcs[1])
    };
    operands
        | function
        | fields::OPCODE.put(alu.op.code())
        | fields::SATURATE.put(alu.saturate.into())
        | fields::WRITES_ACCUMULATOR.put(alu.writes_accumulator.into())
}

#[inline(always)]
fn encode_place(target: Target, fields: PlaceFields, place: Place) -> u128 {
    let halved = u32::from(layout(target).halves_offsets);
    let direct = |reg: Reg, offset: u8| {
        operand::IS_GRF.put(matches!(reg, Reg::Grf(_)).into())
            | operand::REGISTER.put(reg.code())
            | operand::OFFSET.put(offset.into())
    };
    let (operand, offset, is_indirect) = match place {
        Place::Direct { reg, byte } => (direct(reg, byte >> halved), byte.into(), false),
        Place::Extended { reg, mme } => {
            (direct(Reg::Grf(reg), mme.unwrap_or(operand::NO_MME)), 0, false)
        }
        Place::Indirect { word, offset } | Place::IndirectRows { word, offset } => {
            let operand = operand::ADDRESS_WORD.put(word.into())
                | operand::INDIRECT_OFFSET.put((offset >> halved) as u32);
            (operand, offset as u32, true)
        }
    };
    fields.operand.put(operand as u32)
        | fields.indirect.map_or(0, |field| field.put(is_indirect.into()))
        | fields.odd_offset.map_or(0, |field| field.put(offset & halved))
}

#[inline(always)]
fn binary_source(target: Target, fields: &binary::SourceFields, src: Src) -> u128 {
    match src {
        Src::None => 0,
        Src::Imm { bits, ty } => {
            let value = match ty.immediate_bytes() {
                2 => binary::IMMEDIATE.put(u32::from(bits as u16) * 0x1_0001),
                4 => binary::IMMEDIATE.put(bits as u32),
                _ => scatter(&[binary::IMMEDIATE_HIGH, binary::IMMEDIATE], bits),
            };
            value | fields.ty.put(ty.code()) | fields.is_immediate.mask()
        }
        Src::Reg { place, region, ty, modifier } => {
            let vertical = match place {
                Place::IndirectRows { .. } => u32::MAX,
                _ => stride_code(region.vertical),
            };
            encode_place(target, fields.place, place)
                | fields.ty.put(ty.code())
                | fields.vertical[usize::from(layout(target).halves_offsets)].put(vertical)
                | fields.width.put(region.width.trailing_zeros())
                | fields.horizontal.put(stride_code(region.horizontal))
                | fields.modifier.put(modifier.code())
        }
    }
}

/// The vertical and horizontal strides that stand for a region in a three-source form. There
/// the width is implied: their ratio, or the vertical stride if the other is zero.
pub(super) const fn ternary_strides(region: Region, place: Place) -> (u8, u8) {
    match (region, place) {
        (_, Place::Extended { .. }) => (4, 1),
        (Region { width: 1, vertical: stride @ 2.., .. }, _) => (2 * stride, stride),
        _ => (region.vertical, region.horizontal),
    }
}

/// The only stride that src2 has.
pub(super) const fn src2_stride(region: Region) -> u8 {
    if region.width == 1 { region.vertical } else { region.horizontal }
}

#[inline(always)]
fn ternary_source(target: Target, fields: &ternary::SourceFields, src: Src) -> u128 {
    match src {
        Src::None => 0,
        Src::Imm { bits, ty } => fields.immediate.map_or(0, |(mark, value)| {
            mark.mask() | value.put(bits as u32) | fields.ty.put(ty.code())
        }),
        Src::Reg { place, region, ty, modifier } => {
            let (vertical, horizontal) = match fields.vertical {
                [] => (0, src2_stride(region)),
                _ => ternary_strides(region, place),
            };
            let vertical = ternary::VERTICAL_STRIDES.iter().position(|&v| v == vertical);
            encode_place(target, fields.place, place)
                | fields.ty.put(ty.code())
                | scatter(fields.vertical, vertical.unwrap_or(0) as u64)
                | fields.horizontal.put(stride_code(horizontal))
                | fields.modifier.put(modifier.code())
        }
    }
}

/// Xe2's `ugm` takes any extended descriptor in `a0` as a surface offset, and reuses the bit.
pub(super) fn implies_surface_offset(target: Target, unit: Unit) -> bool {
    target.description().has_address_offsets && unit == Unit::Ugm
}

#[inline(always)]
fn encode_send(target: Target, message: &Send) -> u128 {
    let register = |fields: PlaceFields, grf: Option<Grf>| {
        let place = Place::Direct { reg: grf.map_or(Reg::Null, Reg::Grf), byte: 0 };
        encode_place(target, fields.plain(), place)
    };
    let descriptor = match message.descriptor {
        Descriptor::Immediate(bits) => scatter(send::DESCRIPTOR, bits.into()),
        Descriptor::Register => send::DESCRIPTOR_IN_REGISTER.mask(),
    };
    let in_register =
        |dword: u8| send::EXTENDED_IN_REGISTER.mask() | send::EXTENDED_DWORD.put(dword.into());
    let extended = match message.extended {
        ExtendedDescriptor::Immediate(bits) => scatter(send::EXTENDED, (bits >> 11).into()),
        ExtendedDescriptor::Register { dword, surface_offset } => {
            let marked = surface_offset && !implies_surface_offset(target, message.unit);
            in_register(dword) | send::SURFACE_OFFSET.put(marked.into())
        }
        ExtendedDescriptor::RegisterWithOffset { dword, offset } => {
            in_register(dword) | scatter(send::ADDRESS_OFFSET, offset as u64)
        }
    };
    let payload = match message.src0 {
        Payload::At(first) => {
            register(fields::SRC0, Some(first)) | send::SRC1_LENGTH.put(message.src1_length.into())
        }
        Payload::Gathered { byte } => {
            encode_place(target, fields::SRC0.plain(), Place::Direct { reg: Reg::Scalar, byte: 0 })
                | send::GATHER_WORD.put((byte / 2).into())
        }
    };
    descriptor
        | extended
        | fields::OPCODE.put(opcode::SEND)
        | fields::FUNCTION.put(message.unit.code())
        | register(fields::DST, message.dst)
        | payload
        | register(fields::SRC1, message.src1)
        | send::END_OF_THREAD.put(message.end_of_thread.into())
        | send::SERIALIZE.put(message.serialize.into())
}

fn encode_branch(&Branch { op, jip, uip }: &Branch) -> u128 {
    let uip = if op.has_uip() { branch::HAS_UIP.mask() | branch::UIP.put(uip as u32) } else { 0 };
    uip | fields::OPCODE.put(op.code())
        | branch::BACKWARD.put((op == BranchOp::GotoBackward).into())
        | branch::HAS_JIP.mask()
        | branch::JIP.put(jip as u32)
}
