//! Decoding inverts encoding, and no bytes make the decoder, checker or printer panic.

use arbitrary::{Result, Unstructured};

use crate::isa::{self, *};

/// The `encoding` fuzz target.
pub fn encoding(data: &[u8]) {
    for target in Target::ALL {
        let _ = isa::disassemble(target, data);
        let mut insts = legal_instructions_in(target, data);
        insts.extend(generate(target, data));
        round_trip(target, &kernel(insts));
    }
}

/// Whatever decodes at any offset of the bytes, and passes the checker.
fn legal_instructions_in(target: Target, data: &[u8]) -> Vec<Inst> {
    (0..data.len())
        .filter_map(|start| Some(isa::decode(target, &data[start..]).ok()?.0))
        .inspect(|inst| assert!(!inst.display(target).is_empty()))
        .filter(|inst| isa::check(target, inst).is_ok())
        .collect()
}

/// Points every branch at an instruction, or at the end.
pub(super) fn kernel(mut insts: Vec<Inst>) -> Vec<Inst> {
    let places = insts.len() as i32 + 1;
    for (index, inst) in (0..).zip(&mut insts) {
        if let Operation::Branch(Branch { op, jip, uip }) = &mut inst.op {
            *jip = (jip.rem_euclid(places) - index) * 16;
            *uip = if op.has_uip() { (uip.rem_euclid(places) - index) * 16 } else { 0 };
        }
    }
    insts
}

fn round_trip(target: Target, insts: &[Inst]) {
    let mut code = Vec::new();
    isa::assemble(target, insts, &mut code);
    assert!(code.len().is_multiple_of(16));
    let (mut offsets, mut decoded) = (vec![0], Vec::new());
    while offsets[decoded.len()] < code.len() {
        let offset = offsets[decoded.len()];
        let (inst, length) = isa::decode(target, &code[offset..]).unwrap();
        offsets.push(offset + length);
        decoded.push(inst);
    }
    assert_eq!(decoded.len(), insts.len());
    for (index, (mut inst, expected)) in decoded.into_iter().zip(insts).enumerate() {
        if let Operation::Branch(Branch { jip, uip, .. }) = &mut inst.op {
            for bytes in [jip, uip] {
                let offset = offsets[index].wrapping_add_signed(*bytes as isize);
                *bytes = (offsets.binary_search(&offset).unwrap() as i32 - index as i32) * 16;
            }
        }
        assert_eq!(inst, *expected, "{target}: {}", expected.display(target));
    }
}

pub(super) fn generate(target: Target, data: &[u8]) -> Vec<Inst> {
    let mut generator = Generator { target, u: Unstructured::new(data) };
    let mut insts = Vec::new();
    while !generator.u.is_empty() {
        insts.extend(generator.inst().ok().filter(|inst| isa::check(target, inst).is_ok()));
    }
    insts
}

/// Makes instructions of which many are legal, each in the form that the decoder gives.
struct Generator<'a> {
    target: Target,
    u: Unstructured<'a>,
}

impl Generator<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> Result<T> {
        self.u.choose(choices).copied()
    }

    /// One of the values that a field of so many codes can hold.
    fn coded<T: Copy>(&mut self, codes: u32, decode: impl Fn(u32) -> Option<T>) -> Result<T> {
        self.pick(&(0..codes).filter_map(decode).collect::<Vec<_>>())
    }

    fn sometimes<T>(&mut self, make: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.u.ratio(1, 5)?.then(|| make(self)).transpose()
    }

    fn rarely(&mut self) -> Result<bool> {
        self.u.ratio(1, 10)
    }

    fn grf(&mut self) -> Result<Grf> {
        let last = self.target.description().largest_register_file().grfs - 1;
        self.u.int_in_range(0..=last as u8).map(Grf)
    }

    fn inst(&mut self) -> Result<Inst> {
        let target = self.target;
        let native = target.description().lanes;
        let exec = Exec {
            size: self.pick(&[native, native, native, 1, 1, 2, 4, 8, 16, 32])?,
            first_lane: self.sometimes(|g| g.pick(&[4, 8, 16, 24]))?.unwrap_or(0),
            no_mask: self.u.arbitrary()?,
        };
        let op = match self.u.int_in_range(0..=19)? {
            0 => Operation::Send(self.send()?),
            1 => Operation::Branch(Branch {
                op: match self.rarely()? {
                    true => BranchOp::GotoBackward,
                    false => self.coded(128, BranchOp::from_code)?,
                },
                jip: self.u.arbitrary()?,
                uip: self.u.arbitrary()?,
            }),
            2 if self.rarely()? => Operation::Nop,
            2 => Operation::Sync {
                function: self.coded(16, SyncFunction::from_code)?,
                mask: self.sometimes(|g| g.u.int_in_range(1..=0xFFFF))?,
            },
            _ => Operation::Alu(self.alu(exec.size)?),
        };
        let predicate = self.sometimes(|g| {
            let control = g.coded(16, |code| PredicateControl::from_code(target, code))?;
            Ok(Predicate { control, invert: g.u.arbitrary()? })
        })?;
        // `iga64` drops the predicate of a `sync.bar`, which only Mesa gives one.
        let predicate = predicate.filter(|_| !matches!(op, Operation::Sync { .. }));
        let exec = if op == Operation::Nop { Exec::masked(1) } else { exec };
        let mut inst = Inst { exec, predicate, flag: Flag::default(), swsb: Swsb::default(), op };
        if inst.uses_flag() {
            inst.flag = Flag(self.u.int_in_range(0..=target.description().flag_halves - 1)?);
        }
        let swsb = self.swsb()?;
        if inst.can_carry(target, swsb) {
            inst.swsb = swsb;
        }
        Ok(inst)
    }

    fn swsb(&mut self) -> Result<Swsb> {
        let pipe = match self.u.arbitrary()? {
            true => self.pick(&[WaitPipe::Inferred, WaitPipe::All])?,
            false => WaitPipe::One(self.pick(&[
                Pipe::Integer,
                Pipe::Float,
                Pipe::Long,
                Pipe::Math,
                Pipe::Scalar,
            ])?),
        };
        let distance = Distance { pipe, count: self.u.int_in_range(1..=7)? };
        let token = Token(self.u.int_in_range(0..=self.target.description().tokens - 1)?);
        let usage = self.pick(&[TokenUse::Set, TokenUse::Src, TokenUse::Dst])?;
        Ok(Swsb {
            distance: self.pick(&[None, Some(distance)])?,
            token: self.pick(&[None, Some((token, usage))])?,
        })
    }

    fn alu(&mut self, lanes: u8) -> Result<Alu> {
        use DataType::*;
        let op = match self.u.int_in_range(0..=15)? {
            0 => AluOp::Bfn(self.u.arbitrary()?),
            1 | 2 => AluOp::Math(self.coded(16, MathFunction::from_code)?),
            3..=7 => self.pick(&[AluOp::Mov, AluOp::Add, AluOp::Mad, AluOp::Cmp])?,
            _ => self.coded(128, AluOp::from_code)?,
        };
        let ty = self.pick(&[F, F, F, D, D, Ud, Ud, W, Uw, Hf, Q, Uq, Df, B, Ub])?;
        let stride = self.sometimes(|g| g.pick(&[2, 4]))?.unwrap_or(1);
        let dst = Dst {
            place: self.place(op, ty)?,
            stride: if op.is_extended() { 1 } else { stride },
            ty,
        };
        let mut srcs = [Src::None; 3];
        for (index, src) in srcs[..op.source_count()].iter_mut().enumerate() {
            let other =
                self.sometimes(|g| g.pick(&[F, D, Ud, W, Uw, Hf, Q, Df, B, Ub, V, Uv, Vf]))?;
            *src = self.source(op, index, other.unwrap_or(ty), lanes)?;
        }
        let has_condition = matches!(op, AluOp::Cmp | AluOp::Csel) || self.rarely()?;
        let condition = has_condition.then_some(self.coded(16, Condition::from_code)?);
        let (saturate, writes_accumulator) = (self.rarely()?, self.rarely()?);
        Ok(Alu { op, dst, srcs, condition, saturate, writes_accumulator })
    }

    fn source(&mut self, op: AluOp, index: usize, ty: DataType, lanes: u8) -> Result<Src> {
        if !op.is_extended() && (ty.is_vector() || self.u.ratio(1, 4)?) {
            let (any, short) = (self.u.arbitrary::<u64>()?, self.u.int_in_range(-4096..=4096_i64)?);
            let bits =
                self.pick(&[any, short as u64, (short as u64) << 20, (short as u64) << 4])?;
            return Ok(Src::Imm { bits: bits & u64::MAX >> (64 - 8 * ty.immediate_bytes()), ty });
        }
        let region = |(vertical, width, horizontal)| Region { vertical, width, horizontal };
        let unusual = match (index, op.source_count()) {
            (2, _) => [(2, 1, 0), (4, 1, 0)].as_slice(),
            (_, 3) => &[(8, 8, 1), (4, 4, 1), (4, 2, 2), (8, 2, 4), (4, 4, 0)],
            _ => &[(8, 8, 1), (2, 1, 0), (4, 1, 0), (16, 8, 2), (0, 4, 1), (8, 2, 4), (32, 16, 2)],
        };
        let usual = Region::strided(u8::from(lanes > 1 && self.u.ratio(3, 4)?));
        let (place, region) = match self.place(op, ty)? {
            place @ Place::Extended { .. } => (place, Region::strided(1)),
            Place::Indirect { word, offset } if index == 0 && self.u.arbitrary()? => {
                (Place::IndirectRows { word, offset }, region(self.pick(&[(0, 1, 0), (0, 4, 1)])?))
            }
            place => (place, self.sometimes(|g| g.pick(unusual))?.map_or(usual, region)),
        };
        let modifier = self.sometimes(|g| g.coded(4, Modifier::from_code))?.unwrap_or_default();
        Ok(Src::Reg { place, region, ty, modifier })
    }

    fn place(&mut self, op: AluOp, ty: DataType) -> Result<Place> {
        let target = self.target;
        if op.is_extended() {
            let mme = self.u.int_in_range(0..=7)?;
            return Ok(Place::Extended { reg: self.grf()?, mme: self.pick(&[None, Some(mme)])? });
        }
        let last = target.grf_bytes() as u8 / ty.bytes() - 1;
        let element = self.sometimes(|g| g.u.int_in_range(0..=last))?.unwrap_or(0);
        Ok(match self.u.int_in_range(0..=19)? {
            0 => Place::Indirect {
                word: self.u.int_in_range(0..=15)?,
                offset: self.u.int_in_range(-1024..=1023)?,
            },
            1 => {
                let reg = self.coded(256, |code| Reg::from_code(target, code))?;
                Place::Direct { reg, byte: self.u.int_in_range(0..=3)? * ty.bytes() }
            }
            _ => Place::Direct { reg: Reg::Grf(self.grf()?), byte: element * ty.bytes() },
        })
    }

    fn send(&mut self) -> Result<Send> {
        let dword = self.u.int_in_range(0..=7)?;
        let gathers = self.target.description().has_gather_sends && self.u.ratio(1, 3)?;
        // Mesa has gather sends without `ExBSO`, but iga64 cannot write one.
        let surface_offset = gathers || self.u.ratio(4, 5)?;
        let choices = [
            ExtendedDescriptor::Immediate(0),
            ExtendedDescriptor::Immediate(self.u.arbitrary::<u32>()? << 12),
            ExtendedDescriptor::Register { dword, surface_offset },
            ExtendedDescriptor::RegisterWithOffset {
                dword,
                offset: self.u.arbitrary::<i32>()? >> 15,
            },
        ];
        let src1 = (self.u.arbitrary::<bool>()? && !gathers).then_some(self.grf()?);
        let unit = self.coded(16, Unit::from_code)?;
        Ok(Send {
            unit: self.pick(&[unit, Unit::Ugm])?,
            dst: self.u.arbitrary::<bool>()?.then_some(self.grf()?),
            src0: match gathers {
                true => Payload::Gathered { byte: 2 * self.u.int_in_range(0..=15)? },
                false => Payload::At(self.grf()?),
            },
            src1,
            src1_length: match src1 {
                // iga64 refuses a payload that runs past r255.
                Some(Grf(first)) => self.u.int_in_range(0..=8_u8)?.min(u8::MAX - first),
                None => 0,
            },
            descriptor: match self.rarely()? {
                true => Descriptor::Register,
                false => Descriptor::Immediate(self.u.arbitrary()?),
            },
            extended: self.pick(&choices)?,
            end_of_thread: self.u.ratio(1, 3)?,
            serialize: self.rarely()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzzing::seeded_inputs;
    use crate::iga;

    #[test]
    fn decoding_inverts_encoding() {
        seeded_inputs(100, 4096).for_each(|input| encoding(&input));
    }

    #[test]
    #[ignore = "needs iga64"]
    fn iga64_gives_the_same_bytes_and_compacts_no_more() {
        for target in Target::ALL {
            let insts = seeded_inputs(20, 1 << 16).flat_map(|input| generate(target, &input));
            let insts = kernel(insts.collect());
            assert!(insts.len() > 5000, "only {} are legal", insts.len());
            let mut code = Vec::new();
            isa::assemble(target, &insts, &mut code);
            let listing = isa::disassemble(target, &code).unwrap();
            iga::assert_assembles_to(target, &listing, &code);

            // One instruction may be left long as padding.
            let shortest = iga::assemble(target, &listing, &["-Xautocompact"]).len();
            assert_eq!(code.len(), shortest.next_multiple_of(16));
        }
    }
}
