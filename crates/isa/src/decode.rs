//! From bytes to an instruction.

use super::encode::implies_surface_offset;
use super::fields::{
    self, PlaceFields, binary, branch, gather, layout, operand, send, sign_extend, ternary,
};
use super::swsb::{self, Carrier};
use super::{
    Alu, AluOp, Branch, BranchOp, Condition, DataType, Descriptor, Dst, Exec, ExtendedDescriptor,
    Flag, Grf, Inst, MathFunction, Modifier, Operation, Payload, Place, Predicate,
    PredicateControl, Reg, Region, Send, Src, Swsb, SyncFunction, Target, Unit, compact, opcode,
};
use crate::{Error, ErrorKind};

/// The instruction at the start of `bytes`, and its length. Bits that mean nothing are ignored.
pub fn decode(target: Target, bytes: &[u8]) -> Result<(Inst, usize), Error> {
    let short = bytes.first_chunk().map(|&chunk| u64::from_le_bytes(chunk));
    let (word, length) = match (short, bytes.first_chunk()) {
        (Some(short), _) if fields::COMPACTED.is_set(short.into()) => {
            (compact::expand(target, short), 8)
        }
        (_, Some(&chunk)) => (u128::from_le_bytes(chunk), 16),
        _ => return Err(Error::new(ErrorKind::Syntax, "the code ends inside an instruction")),
    };
    match (Decoder { target, word }).inst() {
        Ok(inst) => Ok((inst, length)),
        Err(Unknown(field)) => {
            let message = format!("unknown {field} in the {target} instruction {word:#034x}");
            Err(Error::new(ErrorKind::Syntax, message))
        }
    }
}

/// Names a field whose value is reserved, or has no use in compute and ray-tracing kernels.
struct Unknown(&'static str);

type Decoded<T> = Result<T, Unknown>;

/// The inverse of the encoder's `stride_code`.
fn stride(code: u32) -> u8 {
    (1_u32 << code >> 1) as u8
}

#[derive(Clone, Copy)]
struct Decoder {
    target: Target,
    word: u128,
}

impl Decoder {
    fn inst(self) -> Decoded<Inst> {
        let Self { target, word } = self;
        let layout = layout(target);
        let mut inst = Inst {
            exec: Exec::masked(1),
            predicate: None,
            flag: Flag::default(),
            swsb: Swsb::default(),
            op: self.operation()?,
        };
        inst.swsb = swsb::decode(target, Carrier::of(target, &inst), layout.swsb.get(word))
            .ok_or(Unknown("scoreboard annotation"))?;
        if inst.op == Operation::Nop {
            return Ok(inst);
        }
        inst.exec = Exec {
            size: match layout.size.get(word) {
                log @ ..=5 => 1 << log,
                _ => return Err(Unknown("execution size")),
            },
            first_lane: layout.first_lane.get(word) as u8 * layout.lane_step,
            no_mask: fields::NO_MASK.is_set(word),
        };
        if let code @ 1.. = layout.predicate.get(word) {
            inst.predicate = Some(Predicate {
                control: PredicateControl::from_code(target, code).ok_or(Unknown("predicate"))?,
                invert: fields::INVERT_PREDICATE.is_set(word),
            });
        }
        if inst.uses_flag() {
            inst.flag = Flag(layout.flag.get(word) as u8);
        }
        Ok(inst)
    }

    fn operation(self) -> Decoded<Operation> {
        let word = self.word;
        let function = fields::FUNCTION.get(word);
        match fields::OPCODE.get(word) {
            opcode::NOP => Ok(Operation::Nop),
            opcode::SEND => self.send(),
            opcode::SYNC => Ok(Operation::Sync {
                function: SyncFunction::from_code(function).ok_or(Unknown("sync function"))?,
                mask: match self.binary_source(&binary::SOURCES[0], false)? {
                    Src::Imm { bits, .. } => Some(bits as u32),
                    Src::Reg { place: Place::Direct { reg: Reg::Null, .. }, .. } => None,
                    _ => return Err(Unknown("token mask")),
                },
            }),
            opcode::BFN => self.alu(AluOp::Bfn(gather(ternary::BFN_TABLE, word) as u8)),
            opcode::MATH => {
                self.alu(AluOp::Math(MathFunction::from_code(function).ok_or(Unknown("function"))?))
            }
            code => match BranchOp::from_code(code) {
                Some(op) => self.branch(op),
                None => self.alu(AluOp::from_code(code).ok_or(Unknown("opcode"))?),
            },
        }
    }

    fn alu(self, op: AluOp) -> Decoded<Operation> {
        let word = self.word;
        let mut srcs = [Src::None; 3];
        let dst = if op.source_count() == 3 {
            for (src, fields) in srcs.iter_mut().zip(&ternary::SOURCES) {
                *src = self.ternary_source(fields, op)?;
            }
            Dst {
                place: self.place(fields::DST.plain(), op.is_extended())?,
                stride: 1 << ternary::DST_STRIDE.get(word),
                ty: register_type(ternary::DST_TYPE.get(word))?,
            }
        } else {
            for (src, fields) in srcs.iter_mut().zip(&binary::SOURCES[..op.source_count()]) {
                *src = self.binary_source(fields, op.is_extended())?;
            }
            // An immediate takes the bits of src1, and a 64-bit one those of src0 too.
            if let [Src::Imm { .. }, Src::Reg { .. } | Src::Imm { .. }, _] = srcs {
                return Err(Unknown("immediate"));
            }
            Dst {
                place: self.place(fields::DST, op.is_extended())?,
                stride: stride(binary::DST_STRIDE.get(word)),
                ty: register_type(binary::DST_TYPE.get(word))?,
            }
        };
        let wide = srcs.iter().any(|src| matches!(src, Src::Imm { ty, .. } if ty.bytes() == 8));
        let condition = match (op, fields::FUNCTION.get(word)) {
            _ if wide && op != AluOp::Mov => return Err(Unknown("immediate")),
            (AluOp::Bfn(_), _) => opcode::BFN_CONDITIONS[ternary::BFN_CONDITION.get(word) as usize],
            (AluOp::Math(_), _) | (_, 0) => None,
            _ if wide => None,
            (_, code) => Some(Condition::from_code(code).ok_or(Unknown("condition"))?),
        };
        Ok(Operation::Alu(Alu {
            op,
            dst,
            srcs,
            condition,
            saturate: fields::SATURATE.is_set(word),
            writes_accumulator: !layout(self.target).halves_offsets
                && fields::WRITES_ACCUMULATOR.is_set(word),
        }))
    }

    fn place(self, fields: PlaceFields, extended: bool) -> Decoded<Place> {
        let operand = fields.operand.get(self.word).into();
        let halved = u32::from(layout(self.target).halves_offsets);
        let odd = fields.odd_offset.map_or(0, |field| field.get(self.word)) & halved;
        let offset = operand::OFFSET.get(operand);
        if extended {
            let Reg::Grf(reg) = self.register(fields)? else { return Err(Unknown("register")) };
            let mme = Some(offset as u8).filter(|&mme| mme < operand::NO_MME);
            return Ok(Place::Extended { reg, mme });
        }
        if fields.indirect.is_some_and(|field| field.is_set(self.word)) {
            let offset = sign_extend(operand::INDIRECT_OFFSET.get(operand), 10) << halved;
            let word = operand::ADDRESS_WORD.get(operand) as u8;
            return Ok(Place::Indirect { word, offset: offset as i16 | odd as i16 });
        }
        Ok(Place::Direct { reg: self.register(fields)?, byte: (offset << halved | odd) as u8 })
    }

    fn register(self, fields: PlaceFields) -> Decoded<Reg> {
        let operand = fields.operand.get(self.word).into();
        let number = operand::REGISTER.get(operand);
        if operand::IS_GRF.is_set(operand) {
            return Ok(Reg::Grf(Grf(number as u8)));
        }
        Reg::from_code(self.target, number).ok_or(Unknown("register"))
    }

    fn binary_source(self, fields: &binary::SourceFields, extended: bool) -> Decoded<Src> {
        let word = self.word;
        if fields.is_immediate.is_set(word) {
            let ty = DataType::from_immediate_code(fields.ty.get(word)).ok_or(Unknown("type"))?;
            let [low, high] = [binary::IMMEDIATE, binary::IMMEDIATE_HIGH].map(|f| f.get(word));
            let bits = u64::from(high) << 32 | u64::from(low);
            return Ok(Src::Imm { bits: bits & u64::MAX >> (64 - 8 * ty.immediate_bytes()), ty });
        }
        let field = fields.vertical[usize::from(layout(self.target).halves_offsets)];
        let (place, vertical) = match (self.place(fields.place, extended)?, field.get(word)) {
            (place, code @ ..=6) => (place, stride(code)),
            (Place::Indirect { word, offset }, code) if code == field.get(u128::MAX) => {
                (Place::IndirectRows { word, offset }, 0)
            }
            _ => return Err(Unknown("vertical stride")),
        };
        let width = match fields.width.get(word) {
            log @ ..=4 => 1 << log,
            _ => return Err(Unknown("width")),
        };
        Ok(Src::Reg {
            place,
            region: Region { vertical, width, horizontal: stride(fields.horizontal.get(word)) },
            ty: register_type(fields.ty.get(word))?,
            modifier: Modifier::from_code(fields.modifier.get(word)).unwrap_or_default(),
        })
    }

    fn ternary_source(self, fields: &ternary::SourceFields, op: AluOp) -> Decoded<Src> {
        let word = self.word;
        let ty = register_type(ternary::DST_TYPE.get(word) & 8 | fields.ty.get(word))?;
        if let Some((_, value)) = fields.immediate.filter(|(mark, _)| mark.is_set(word)) {
            let src = Src::Imm { bits: value.get(word).into(), ty };
            return if ty.bytes() == 2 { Ok(src) } else { Err(Unknown("immediate")) };
        }
        let vertical = ternary::VERTICAL_STRIDES[gather(fields.vertical, word) as usize];
        let region = match (vertical, stride(fields.horizontal.get(word))) {
            _ if op.is_extended() => Region::strided(1),
            (_, horizontal) if fields.vertical.is_empty() => Region::strided(horizontal),
            (_, 0) => Region { vertical, width: vertical.max(1), horizontal: 0 },
            (_, horizontal) if vertical < horizontal => return Err(Unknown("region")),
            (_, horizontal) if vertical == horizontal => Region::strided(horizontal),
            (_, horizontal) => Region { vertical, width: vertical / horizontal, horizontal },
        };
        let modifier = match op {
            AluOp::Bfn(_) => Modifier::None,
            _ => Modifier::from_code(fields.modifier.get(word)).unwrap_or_default(),
        };
        Ok(Src::Reg { place: self.place(fields.place, op.is_extended())?, region, ty, modifier })
    }

    fn send(self) -> Decoded<Operation> {
        let Self { target, word } = self;
        let unit = Unit::from_code(fields::FUNCTION.get(word)).ok_or(Unknown("unit"))?;
        let grf = |fields| match self.register(fields)? {
            Reg::Grf(grf) => Ok(Some(grf)),
            Reg::Null => Ok(None),
            _ => Err(Unknown("register")),
        };
        let dword = send::EXTENDED_DWORD.get(word) as u8;
        let extended = if !send::EXTENDED_IN_REGISTER.is_set(word) {
            ExtendedDescriptor::Immediate(gather(send::EXTENDED, word) << 11)
        } else if implies_surface_offset(target, unit) {
            match sign_extend(gather(send::ADDRESS_OFFSET, word), 17) {
                0 => ExtendedDescriptor::Register { dword, surface_offset: true },
                offset => ExtendedDescriptor::RegisterWithOffset { dword, offset },
            }
        } else {
            let surface_offset = send::SURFACE_OFFSET.is_set(word);
            ExtendedDescriptor::Register { dword, surface_offset }
        };
        let (src0, src1_length) = match self.register(fields::SRC0)? {
            Reg::Grf(first) => (Payload::At(first), send::SRC1_LENGTH.get(word) as u8),
            Reg::Scalar => (Payload::Gathered { byte: 2 * send::GATHER_WORD.get(word) as u8 }, 0),
            _ => return Err(Unknown("register")),
        };
        Ok(Operation::Send(Send {
            unit,
            dst: grf(fields::DST)?,
            src0,
            src1: grf(fields::SRC1)?,
            src1_length,
            descriptor: match send::DESCRIPTOR_IN_REGISTER.is_set(word) {
                true => Descriptor::Register,
                false => Descriptor::Immediate(gather(send::DESCRIPTOR, word)),
            },
            extended,
            end_of_thread: send::END_OF_THREAD.is_set(word),
            serialize: target.description().has_fused_threads && send::SERIALIZE.is_set(word),
        }))
    }

    fn branch(self, op: BranchOp) -> Decoded<Operation> {
        let word = self.word;
        let op = match (op, branch::BACKWARD.is_set(word)) {
            _ if !branch::HAS_JIP.is_set(word) => return Err(Unknown("branch target")),
            (op, false) => op,
            (BranchOp::Goto, true) => BranchOp::GotoBackward,
            _ => return Err(Unknown("branch control")),
        };
        let uip = if op.has_uip() { branch::UIP.get(word) as i32 } else { 0 };
        Ok(Operation::Branch(Branch { op, jip: branch::JIP.get(word) as i32, uip }))
    }
}

fn register_type(code: u32) -> Decoded<DataType> {
    DataType::from_code(code).filter(|ty| !ty.is_vector()).ok_or(Unknown("type"))
}
