//! Each rule refuses an instruction that is one change away from a legal one.

use crate::DataType::*;
use crate::*;

const ALL: &[Target] = &Target::ALL;
const HPG: &[Target] = &[Target::XeHpg];
const FROM_XE2: &[Target] = &[Target::Xe2, Target::Xe3];
const BEFORE_XE3: &[Target] = &[Target::XeHpg, Target::Xe2];
const XE3: &[Target] = &[Target::Xe3];

#[derive(Clone, Copy)]
struct Operand(Place, Region, DataType, Modifier);

fn named(reg: Reg, ty: DataType) -> Operand {
    Operand(Place::Direct { reg, byte: 0 }, Region::strided(1), ty, Modifier::None)
}

fn r(number: u8, ty: DataType) -> Operand {
    named(Reg::Grf(Grf(number)), ty)
}

impl Operand {
    fn region(self, vertical: u8, width: u8, horizontal: u8) -> Self {
        Self(self.0, Region { vertical, width, horizontal }, self.2, self.3)
    }

    fn stride(self, stride: u8) -> Self {
        self.region(stride, 1, 0)
    }

    fn at(self, byte: u8) -> Self {
        let Place::Direct { reg, .. } = self.0 else { unreachable!() };
        Self(Place::Direct { reg, byte }, self.1, self.2, self.3)
    }

    fn with(self, modifier: Modifier) -> Self {
        Self(self.0, self.1, self.2, modifier)
    }
}

fn inst(size: u8, op: Operation) -> Inst {
    Inst { exec: Exec::masked(size), predicate: None, flag: Flag(0), swsb: Swsb::default(), op }
}

/// The first operand is dst.
fn alu(op: AluOp, size: u8, operands: &[Operand]) -> Inst {
    let dst = Dst { place: operands[0].0, stride: operands[0].1.vertical, ty: operands[0].2 };
    let srcs = [1, 2, 3].map(|index| match operands.get(index) {
        Some(&Operand(place, region, ty, modifier)) => Src::Reg { place, region, ty, modifier },
        None => Src::None,
    });
    let (condition, saturate, writes_accumulator) = (None, false, false);
    inst(size, Operation::Alu(Alu { op, dst, srcs, condition, saturate, writes_accumulator }))
}

fn mov(size: u8, dst: Operand, src: Operand) -> Inst {
    alu(AluOp::Mov, size, &[dst, src])
}

/// An instruction of 8 lanes whose operands are packed, with these types.
fn typed(op: AluOp, types: &[DataType]) -> Inst {
    alu(op, 8, &(0..).zip(types).map(|(index, &ty)| r(4 * index, ty)).collect::<Vec<_>>())
}

fn edit(mut inst: Inst, change: impl FnOnce(&mut Alu)) -> Inst {
    let Operation::Alu(alu) = &mut inst.op else { unreachable!() };
    change(alu);
    inst
}

fn conditional(inst: Inst) -> Inst {
    edit(inst, |alu| alu.condition = Some(Condition::Lt))
}

fn predicated(inst: Inst) -> Inst {
    let predicate = Predicate { control: PredicateControl::PerLane, invert: false };
    Inst { predicate: Some(predicate), ..inst }
}

fn immediate(inst: Inst, index: usize, ty: DataType) -> Inst {
    edit(inst, |alu| alu.srcs[index] = Src::Imm { bits: 1, ty })
}

#[track_caller]
fn bites(targets: &[Target], rule: &str, legal: Inst, illegal: Inst) {
    for &target in targets {
        assert_eq!(check(target, &legal), Ok(()), "{}", legal.display(target));
        let violation = check(target, &illegal).expect_err(&illegal.display(target)).to_string();
        assert!(violation.contains(rule), "{}: {violation}", illegal.display(target));
    }
}

#[test]
fn region_shapes() {
    let from = |size, v, w, h| mov(size, r(0, Ud), r(4, Ud).region(v, w, h));
    bites(ALL, "wider than", from(8, 8, 8, 1), from(4, 8, 8, 1));
    bites(ALL, "one row", from(8, 8, 8, 1), from(8, 4, 8, 1));
    bites(ALL, "scalar region", from(8, 0, 1, 0), from(8, 0, 4, 0));
    bites(ALL, "single lane", from(1, 0, 1, 0), from(1, 1, 1, 0));
    bites(ALL, "width 1", from(8, 1, 1, 0), from(8, 1, 1, 1));
    bites(HPG, "cross a GRF", from(16, 8, 8, 1), from(16, 16, 16, 1));
    bites(FROM_XE2, "cross a GRF", from(16, 16, 8, 2), from(16, 32, 16, 2));
    bites(HPG, "two GRFs", from(8, 2, 1, 0), from(8, 4, 1, 0));
    let to = |dst| mov(16, dst, r(8, Ud));
    bites(FROM_XE2, "two GRFs", to(r(0, Ud).stride(2).at(4)), to(r(0, Ud).stride(2).at(8)));
    let starting =
        |first_lane| Inst { exec: Exec { first_lane, ..Exec::masked(16) }, ..to(r(0, Ud)) };
    bites(ALL, "first lane", starting(16), starting(8));
    let rows = |ty| {
        let place = Place::IndirectRows { word: 0, offset: 0 };
        mov(8, r(0, ty), Operand(place, Region::SCALAR, ty, Modifier::None))
    };
    bites(ALL, "each row", rows(Ud), rows(F));
}

#[test]
fn narrow_destinations() {
    let narrow = |dst| mov(8, dst, r(4, D));
    bites(ALL, "narrower dst", narrow(r(0, W).stride(2)), narrow(r(0, W)));
    bites(ALL, "narrower dst", narrow(r(0, W).stride(2).at(4)), narrow(r(0, W).stride(2).at(2)));
    let to_bytes = |stride, ty| mov(8, r(0, B).stride(stride), r(4, ty));
    bites(ALL, "narrower dst", to_bytes(4, W), to_bytes(2, D));
    let bytes = |op| alu(op, 8, &[r(0, B), r(4, B)]);
    bites(ALL, "packed bytes", bytes(AluOp::Mov), bytes(AluOp::Not));
    bites(ALL, "not be bytes", typed(AluOp::Add, &[W, B, W]), typed(AluOp::Add, &[W, W, B]));
    let half = |dst| mov(8, dst, r(4, W).stride(2));
    bites(ALL, "integers and `hf`", half(r(0, Hf).stride(2)), half(r(0, Hf)));
    bites(ALL, "dst's pitch", typed(AluOp::Mov, &[F, Hf]), typed(AluOp::Mov, &[F, W]));
    let gather = |dst, src: Operand| mov(8, dst, src.stride(2));
    bites(FROM_XE2, "spread", gather(r(0, W).at(2), r(4, W).at(4)), gather(r(0, W).at(2), r(4, W)));
    let vector = |dst| immediate(mov(8, dst, r(4, W)), 0, V);
    bites(ALL, "vector immediate", vector(r(0, W)), vector(r(0, D)));
    bites(ALL, "vector immediate", vector(r(0, W).at(16)), vector(r(0, W).at(8)));
}

#[test]
fn float_and_wide_lanes_stay_in_place() {
    let float = |src| mov(4, r(0, F), src);
    bites(ALL, "pitch and offset", float(r(4, W).stride(2)), float(r(4, W)));
    bites(ALL, "pitch and offset", float(r(4, F).at(4).stride(0)), float(r(4, F).at(4)));
    bites(
        FROM_XE2,
        "pitch and offset",
        mov(8, r(0, Q), r(4, D).stride(2)),
        mov(8, r(0, Q), r(4, D)),
    );
    let (accumulator, state) = (named(Reg::Accumulator(0), F), named(Reg::State, Ud).stride(0));
    bites(ALL, "architecture register", float(accumulator), float(state));
    bites(HPG, "no 64-bit", typed(AluOp::Mov, &[D, D]), typed(AluOp::Mov, &[Q, Q]));
    let widen = |ty| mov(8, r(0, Q), r(4, ty).stride(0));
    bites(FROM_XE2, "convert directly", widen(W), widen(B));
    bites(FROM_XE2, "convert directly", widen(F), widen(Hf));
    let mixed = |size| alu(AluOp::Add, size, &[r(0, F), r(4, F), r(8, Hf).stride(2)]);
    bites(HPG, "at most 8 lanes", mixed(8), mixed(16));
}

#[test]
fn multiplication() {
    use AluOp::{Add, Mad, Mul};
    let product = typed(Mul, &[D, D, W]);
    bites(ALL, "mix integer", typed(Add, &[F, F, F]), typed(Add, &[F, F, D]));
    bites(ALL, "mix integer", typed(Mul, &[F, F, F]), typed(Mul, &[F, D, F]));
    bites(ALL, "must be a word", product, typed(Mul, &[D, W, D]));
    bites(ALL, "must be a word", product, typed(Mul, &[D, D, D]));
    bites(ALL, "saturation or condition", product, conditional(product));
    bites(ALL, "saturation or condition", product, edit(product, |alu| alu.saturate = true));
    let of = |a, b| alu(Mul, 8, &[r(0, D), a, b]);
    let negated = |operand: Operand| operand.with(Modifier::Negate);
    bites(ALL, "no modifier", of(negated(r(4, D)), r(8, W)), of(r(4, D), negated(r(8, W))));
    bites(ALL, "accumulator", product, of(named(Reg::Accumulator(0), D), r(8, W)));
    bites(FROM_XE2, "dwords", typed(AluOp::Macl, &[D; 3]), typed(AluOp::Macl, &[D, D, W]));
    let mad = |ty| alu(Mad, 8, &[r(0, D), r(4, D), r(8, D), r(12, ty).stride(4 / ty.bytes())]);
    bites(ALL, "word src2", mad(W), mad(D));
}

#[test]
fn selection() {
    let (sel, csel) = (typed(AluOp::Sel, &[D; 3]), typed(AluOp::Csel, &[D; 4]));
    bites(ALL, "either", predicated(sel), sel);
    bites(ALL, "either", conditional(sel), conditional(predicated(sel)));
    bites(ALL, "`csel` needs", conditional(csel), csel);
    bites(ALL, "`csel` needs", conditional(csel), conditional(predicated(csel)));
    bites(ALL, "one size", conditional(csel), conditional(typed(AluOp::Csel, &[D, D, D, W])));
    let cmp = typed(AluOp::Cmp, &[D; 3]);
    bites(ALL, "`cmp` needs", conditional(cmp), cmp);
}

#[test]
fn math() {
    let inv = |dst, src| alu(AluOp::Math(MathFunction::Inv), 8, &[dst, src]);
    let (legal, accumulator) = (inv(r(0, F), r(4, F)), named(Reg::Accumulator(0), F));
    bites(ALL, "all `f`", legal, inv(r(0, F), r(4, Hf).stride(2)));
    bites(ALL, "all `f`", legal, inv(r(0, D), r(4, D)));
    bites(ALL, "write a GRF", legal, inv(accumulator, r(4, F)));
    bites(ALL, "read an accumulator", legal, inv(r(0, F), accumulator));
    let scalar = r(4, F).stride(0);
    bites(HPG, "evenly", inv(r(0, F).at(16), scalar), inv(r(0, F).at(8), scalar));
}

#[test]
fn bit_operations() {
    let bfi2 = typed(AluOp::Bfi2, &[Ud; 4]);
    let signed = typed(AluOp::Bfn(0xCA), &[Ud, Ud, D, D]);
    bites(ALL, "word integers", signed, typed(AluOp::Bfn(0xCA), &[F; 4]));
    bites(ALL, "no saturation", signed, edit(signed, |alu| alu.saturate = true));
    let negating = |op| alu(op, 8, &[r(0, Ud), r(4, Ud).with(Modifier::Negate)]);
    bites(ALL, "no modifier", negating(AluOp::Mov), negating(AluOp::Cbit));
    bites(ALL, "no immediate", bfi2, immediate(bfi2, 0, Uw));
    bites(ALL, "unsigned", typed(AluOp::Rol, &[Ud; 3]), typed(AluOp::Rol, &[D; 3]));
    bites(ALL, "unsigned", typed(AluOp::Ror, &[Ud; 3]), typed(AluOp::Ror, &[Ud, Uw, Ud]));
    let not = |modifier| alu(AluOp::Not, 8, &[r(0, D), r(4, D).with(modifier)]);
    bites(ALL, "no `abs`", not(Modifier::Negate), not(Modifier::Abs));
}

#[test]
fn src2_lies_like_dst() {
    let add3 = |dst, src2| alu(AluOp::Add3, 4, &[dst, r(4, D), r(8, D), src2]);
    let (packed, spread) = (r(0, D), r(0, D).stride(2));
    bites(ALL, "src2", add3(packed, r(12, D)), add3(packed, r(12, D).stride(2)));
    bites(ALL, "src2", add3(packed, r(12, D).at(4).stride(0)), add3(packed, r(12, D).at(4)));
    bites(ALL, "src2", add3(spread, r(12, D).stride(2)), add3(spread, r(12, D)));
    bites(ALL, "src2", add3(packed, r(12, W).stride(2)), add3(packed, r(12, W)));
}

#[test]
fn wide_instructions_do_not_overwrite_their_sources() {
    for (targets, size) in [(HPG, 16), (FROM_XE2, 32)] {
        let over = |src| mov(size, r(0, D), src);
        bites(targets, "second half", over(r(0, D)), over(r(0, D).stride(0)));
        bites(targets, "second half", over(r(1, W)), over(r(0, W)));
        let spread = |src| mov(size / 2, r(0, D).stride(2), src);
        bites(targets, "second half", spread(r(2, D)), spread(r(0, D)));
    }
}

#[test]
fn sends() {
    let send = |size, descriptor, src0, src1: Option<u8>, end_of_thread| {
        let send = Send {
            unit: Unit::Ugm,
            dst: None,
            src0: Payload::At(Grf(src0)),
            src1: src1.map(Grf),
            src1_length: src1.is_some().into(),
            descriptor: Descriptor::Immediate(descriptor),
            extended: ExtendedDescriptor::Immediate(0),
            end_of_thread,
            serialize: false,
        };
        inst(size, Operation::Send(send))
    };
    let store = |src0, src1, ends| send(8, 0x0400_0584, src0, Some(src1), ends);
    bites(ALL, "overlap", store(4, 6, false), store(4, 5, false));
    bites(BEFORE_XE3, "r112", store(112, 120, true), store(110, 120, true));
    bites(BEFORE_XE3, "r112", store(112, 120, true), store(112, 111, true));
    let block = |size| send(size, 0x0220_D580, 4, None, false);
    bites(ALL, "transposed", block(1), block(8));
    let from_scratch = |length: u32| send(8, 0x4200_0500 | length << 12, 4, None, false);
    bites(HPG, "Wa_18015444900", from_scratch(3), from_scratch(4));
    let waiting =
        |usage| Inst { swsb: Swsb { distance: None, token: Some((Token(1), usage)) }, ..block(1) };
    bites(FROM_XE2, "annotation", waiting(TokenUse::Set), waiting(TokenUse::Dst));
}

#[test]
fn the_scalar_register() {
    let (s0, grf) = (|ty| named(Reg::Scalar, ty).stride(0), |ty| r(4, ty).stride(0));
    let write = |size, to: Operand, from| mov(size, to.stride(1), from);
    let legal = write(1, s0(Ud), grf(Ud));
    bites(XE3, "one integer type", legal, write(1, s0(Ud), grf(Uw)));
    bites(XE3, "one integer type", legal, write(1, s0(Ub), grf(Ub)));
    bites(XE3, "runs past", write(8, s0(Ud), grf(Ud)), write(8, s0(Ud).at(4), grf(Ud)));
    bites(XE3, "one lane", immediate(legal, 0, Ud), immediate(write(2, s0(Ud), grf(Ud)), 0, Ud));
    bites(XE3, "as a scalar", mov(8, r(0, Ud), s0(Ud)), mov(8, r(0, Ud), s0(Ud).stride(1)));
    bites(XE3, "another register", legal, write(1, s0(Ud), s0(Ud)));
    bites(BEFORE_XE3, "no such register", write(1, grf(Ud), grf(Ud)), legal);

    let spawn =
        |change: &dyn Fn(&mut Send)| message(Unit::Btd, Message::Spawn { simd16: true }, change);
    let gather =
        |byte, src1| spawn(&|send| (send.src0, send.src1) = (Payload::Gathered { byte }, src1));
    bites(XE3, "no src1", gather(0, None), gather(0, Some(Grf(4))));
    bites(XE3, "even byte", gather(2, None), gather(3, None));
    bites(XE3, "runs past", gather(30, None), gather(32, None));
    bites(BEFORE_XE3, "no gather", spawn(&|_| {}), gather(0, None));
}

#[test]
fn fetches_need_a_header() {
    let fetch = |header| {
        message(
            Unit::Sampler,
            Message::Sample { op: SamplerOp::LdLz, double_width: false, header },
            |_| {},
        )
    };
    bites(XE3, "need a header", fetch(true), fetch(false));
}

#[test]
fn limits_of_the_encoding() {
    let (add, mad) = (typed(AluOp::Add, &[D; 3]), typed(AluOp::Mad, &[F; 4]));
    bites(ALL, "immediate", immediate(add, 1, D), immediate(add, 0, D));
    bites(FROM_XE2, "immediate", immediate(add, 1, D), immediate(add, 1, Q));
    bites(ALL, "immediate", immediate(mad, 2, Hf), immediate(mad, 2, F));
    bites(ALL, "number of sources", add, typed(AluOp::Add, &[D; 2]));
    bites(ALL, "all integers or all floats", mad, typed(AluOp::Mad, &[F, F, F, D]));
    bites(
        ALL,
        "aligned to its type",
        mov(2, r(0, D).at(4), r(4, D)),
        mov(2, r(0, D).at(2), r(4, D)),
    );
    bites(HPG, "no such flag", Inst { flag: Flag(3), ..add }, Inst { flag: Flag(4), ..add });
    bites(HPG, "`macl`", typed(AluOp::Mach, &[D; 3]), typed(AluOp::Macl, &[D; 3]));
    bites(FROM_XE2, "`AccWrEn`", add, edit(add, |alu| alu.writes_accumulator = true));
    let add3 = |src| alu(AluOp::Add3, 8, &[r(0, D), src, r(8, D), r(12, D)]);
    bites(ALL, "region", add3(r(4, D).stride(2)), add3(r(4, D).region(0, 4, 1)));
}

fn unmasked(inst: Inst) -> Inst {
    Inst { exec: Exec { no_mask: true, ..inst.exec }, ..inst }
}

fn draining(inst: Inst) -> Inst {
    let distance = Some(Distance { pipe: WaitPipe::All, count: 1 });
    Inst { swsb: Swsb { distance, token: None }, ..inst }
}

fn message(unit: Unit, message: Message, change: impl FnOnce(&mut Send)) -> Inst {
    let mut send = Send {
        unit,
        dst: None,
        src0: Payload::At(Grf(127)),
        src1: None,
        src1_length: 0,
        descriptor: Descriptor::Immediate(message.with_lengths(1, 0).encode()),
        extended: ExtendedDescriptor::Immediate(0),
        end_of_thread: message == Message::EndOfThread,
        serialize: false,
    };
    change(&mut send);
    let swsb = Swsb { distance: None, token: Some((Token(0), TokenUse::Set)) };
    Inst { swsb, ..unmasked(inst(1, Operation::Send(send))) }
}

/// As [`bites`], for instructions that follow an unmasked one in a kernel.
#[track_caller]
fn bites_kernel(targets: &[Target], rule: &str, legal: &[Inst], illegal: &[Inst]) {
    let kernel = |insts: &[Inst]| [&[unmasked(mov(8, r(1, Ud), r(2, Ud)))], insts].concat();
    for &target in targets {
        assert_eq!(check_kernel(target, &kernel(legal)), Ok(()));
        let violation = check_kernel(target, &kernel(illegal)).expect_err(rule).1.to_string();
        assert!(violation.contains(rule), "{violation}");
    }
}

#[test]
fn operands_that_only_one_compiler_restricts() {
    let to_integer = |src| [mov(8, r(0, D), src)];
    bites_kernel(ALL, "float source", &to_integer(r(4, F)), &to_integer(r(4, F).stride(2)));
    let product = |dword| [alu(AluOp::Mul, 8, &[r(0, D), dword, r(8, W)])];
    bites_kernel(ALL, "factor", &product(r(4, D)), &product(r(4, D).with(Modifier::Negate)));
    let high = |dst| [alu(AluOp::Mach, 4, &[dst, r(4, D), r(8, D)])];
    bites_kernel(ALL, "implied accumulator", &high(r(0, D)), &high(r(0, D).at(16)));
    let (grf, flag) = (r(4, Uw).stride(0), named(Reg::Flag(0), Uw).stride(0));
    let sum = |a, b| [alu(AluOp::Add, 1, &[r(0, Uw), a, b])];
    bites_kernel(ALL, "only src0", &sum(flag, grf), &sum(grf, flag));
}

#[test]
fn neighbours() {
    let product = |dst| alu(AluOp::Mul, 16, &[dst, r(4, D), r(8, Uw).stride(2)]);
    let (spread, packed) = (product(r(10, D).stride(2)), product(r(12, D)));
    let plain = mov(8, r(20, Ud), r(21, Ud));
    bites_kernel(FROM_XE2, "Wa_18035690555", &[spread, plain, packed], &[spread, packed]);

    let branch = |op| inst(8, Operation::Branch(Branch { op, jip: 16, uip: 0 }));
    let (join, repeat) = (branch(BranchOp::Join), branch(BranchOp::GotoBackward));
    bites_kernel(FROM_XE2, "HSD 22020521218", &[join, plain, repeat], &[join, repeat]);

    let state = draining(mov(1, r(0, Ud), named(Reg::State, Ud).stride(0)));
    bites_kernel(ALL, "`sr0`", &[state, draining(plain)], &[state, plain]);

    let address = mov(1, named(Reg::Address, Uw), r(4, Uw).stride(0));
    bites_kernel(ALL, "first write", &[draining(address)], &[address]);
    let place = Place::Indirect { word: 0, offset: 0 };
    let read = mov(8, r(0, Ud), Operand(place, Region::SCALAR, Ud, Modifier::None));
    bites_kernel(HPG, "Wa_16012292205", &[read, draining(plain)], &[read, plain]);
    bites_kernel(HPG, "Wa_16012061344", &[read], &[predicated(read)]);

    let violation = check_kernel(Target::XeHpg, &[plain]).unwrap_err().1;
    assert!(violation.to_string().contains("Wa_14015360517"));
}

#[test]
fn messages_that_only_one_compiler_restricts() {
    let sample = |header, serialize| {
        let sample = Message::Sample { op: SamplerOp::LdLz, double_width: false, header };
        [message(Unit::Sampler, sample, |send| send.serialize = serialize)]
    };
    bites_kernel(HPG, "`Serialize`", &sample(true, true), &sample(true, false));
    bites_kernel(FROM_XE2, "header", &sample(true, false), &sample(false, false));

    let fence =
        |flush| [message(Unit::Ugm, Message::Fence(Fence { flush, ..Fence::DEVICE }), |_| {})];
    bites_kernel(ALL, "Wa_14012437816", &fence(Flush::Evict), &fence(Flush::None));
    bites_kernel(ALL, "Wa_22017182272", &fence(Flush::Evict), &fence(Flush::Discard));

    let load = |address, data, offset| {
        let (op, address_size) = (LscOp::Load(Shape::Vector(1)), AddressSize::A32);
        let lsc =
            Message::Lsc(Lsc { op, address, address_size, data, cache: CacheControl::DEFAULT });
        [message(Unit::Ugm, lsc, |send| send.extended = ExtendedDescriptor::flat_offset(offset))]
    };
    let scratch = |data| load(AddressType::SurfaceState, data, 0);
    bites_kernel(ALL, "Wa_15010203763", &scratch(DataSize::D32), &scratch(DataSize::D64));
    let flat = |offset| load(AddressType::Flat, DataSize::D32, offset);
    bites_kernel(FROM_XE2, "Wa_14020375314", &flat(12), &flat(11));

    let copy = |from| unmasked(mov(8, r(127, Ud), r(from, Ud)));
    let (end, nop) =
        (message(Unit::Gateway, Message::EndOfThread, |_| {}), inst(1, Operation::Nop));
    bites_kernel(FROM_XE2, "copy of r0", &[copy(0), end], &[copy(1), end]);
    bites_kernel(HPG, "Wa_14013672992", &[copy(0), draining(end), nop], &[copy(0), end, nop]);
    bites_kernel(HPG, "Wa_16013338947", &[copy(0), draining(end), nop], &[copy(0), draining(end)]);
}

#[test]
fn wide_threads() {
    let compare = |size, first_lane, flag| Inst {
        exec: Exec { size, first_lane, no_mask: false },
        flag: Flag(flag),
        ..conditional(typed(AluOp::Cmp, &[W; 3]))
    };
    bites(ALL, "32-bit register", compare(32, 0, 2), compare(32, 0, 1));
    bites(ALL, "32-bit register", compare(8, 8, 1), compare(8, 16, 1));
    let copy = |ty| mov(32, r(0, ty), r(8, ty));
    bites(FROM_XE2, "two GRFs", copy(D), copy(Q));
    let trace = message(Unit::Rta, Message::TraceRay { simd16: true }, |_| {});
    let sized = |size| Inst { exec: Exec::masked(size), ..trace };
    bites(ALL, "16 lanes", sized(16), sized(32));
}

#[test]
fn half_floats() {
    let sum = |src| [alu(AluOp::Add, 8, &[r(0, F), r(4, F), src])];
    bites_kernel(ALL, "only `mov`", &sum(r(8, F)), &sum(r(8, Hf).stride(0)));
    let root = |src| [alu(AluOp::Math(MathFunction::Sqt), 8, &[r(0, Hf), src])];
    bites_kernel(ALL, "Wa_22016140776", &root(r(4, Hf)), &root(r(4, Hf).stride(0)));
}

#[test]
fn shared_local_memory_and_barriers() {
    let load = |size, address_size| {
        let (op, data) = (LscOp::Load(Shape::Vector(1)), DataSize::D32);
        let (address, cache) = (AddressType::Flat, CacheControl::DEFAULT);
        let lsc = Message::Lsc(Lsc { op, address, address_size, data, cache });
        Inst { exec: Exec::masked(size), ..message(Unit::Slm, lsc, |_| {}) }
    };
    bites(ALL, "flat 32-bit", load(16, AddressSize::A32), load(16, AddressSize::A64));
    bites(HPG, "twice the native", load(16, AddressSize::A32), load(32, AddressSize::A32));

    let sync = |function, mask| inst(1, Operation::Sync { function, mask });
    bites(
        ALL,
        "barrier 0",
        sync(SyncFunction::Barrier, Some(0)),
        sync(SyncFunction::Barrier, Some(1)),
    );
    let wait = sync(SyncFunction::Barrier, None);
    bites_kernel(ALL, "no predicate", &[wait], &[predicated(wait)]);
    let fence = message(Unit::Slm, Message::Fence(Fence::GROUP), |_| {});
    bites_kernel(HPG, "Wa_14014063774", &[sync(SyncFunction::AllWrite, None), fence], &[fence]);
}
