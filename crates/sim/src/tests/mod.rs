//! Small programs, each for one behaviour or one check. Whole kernels from IGC, Mesa and xelift
//! are run by the integration tests.

mod arithmetic;
mod device;
mod flow;
mod gathers;
mod images;
mod memory;
mod register_files;
mod stack_ids;
mod waits;
mod workgroups;

use xelift_isa::DataType::*;
use xelift_isa::{self as isa, *};

use super::*;

/// An operand, before it is known to be a source or the destination.
#[derive(Clone, Copy)]
struct Arg(Src);

fn named(reg: Reg, ty: DataType) -> Arg {
    let (place, region) = (Place::Direct { reg, byte: 0 }, Region::strided(1));
    Arg(Src::Reg { place, region, ty, modifier: Modifier::None })
}

fn r(number: u8, ty: DataType) -> Arg {
    named(Reg::Grf(Grf(number)), ty)
}

fn imm(bits: u64, ty: DataType) -> Arg {
    Arg(Src::Imm { bits, ty })
}

impl Arg {
    /// One element, for all lanes.
    fn at(mut self, element: u8) -> Self {
        if let Src::Reg { place: Place::Direct { byte, .. }, region, ty, .. } = &mut self.0 {
            (*byte, *region) = (element * ty.bytes(), Region::SCALAR);
        }
        self
    }
}

/// Stands for the target's width until the kernel is assembled.
const NATIVE: u8 = 0;

fn inst(op: Operation) -> Inst {
    Inst { exec: Exec::masked(NATIVE), predicate: None, flag: Flag(0), swsb: Swsb::default(), op }
}

/// The first operand is the destination.
fn alu(op: AluOp, operands: &[Arg]) -> Inst {
    let Src::Reg { place, ty, .. } = operands[0].0 else { panic!("no destination") };
    let srcs = [1, 2, 3].map(|index| operands.get(index).map_or(Src::None, |arg| arg.0));
    let (dst, condition) = (Dst { place, stride: 1, ty }, None);
    inst(Operation::Alu(Alu {
        op,
        dst,
        srcs,
        condition,
        saturate: false,
        writes_accumulator: false,
    }))
}

fn mov(dst: Arg, src: Arg) -> Inst {
    alu(AluOp::Mov, &[dst, src])
}

/// Targets count instructions from the branch.
fn branch(op: BranchOp, jip: i32, uip: i32) -> Inst {
    inst(Operation::Branch(Branch { op, jip: 16 * jip, uip: 16 * uip }))
}

/// Each operand is a first GRF and a length.
fn send(unit: Unit, message: Message, [dst, src0, src1]: [(u8, u8); 3]) -> Inst {
    let grf = |(first, length): (u8, u8)| (length > 0).then_some(Grf(first));
    let send = Send {
        unit,
        dst: grf(dst),
        src0: Payload::At(Grf(src0.0)),
        src1: grf(src1),
        src1_length: src1.1,
        descriptor: Descriptor::Immediate(message.with_lengths(src0.1, dst.1).encode()),
        extended: ExtendedDescriptor::Immediate(0),
        end_of_thread: message == Message::EndOfThread,
        serialize: false,
    };
    inst(Operation::Send(send)).token(0, TokenUse::Set)
}

const NONE: (u8, u8) = (0, 0);

fn lsc(op: LscOp, address: AddressType) -> Message {
    let address_size =
        if address == AddressType::Flat { AddressSize::A64 } else { AddressSize::A32 };
    Message::Lsc(Lsc {
        op,
        address,
        address_size,
        data: DataSize::D32,
        cache: CacheControl::DEFAULT,
    })
}

/// Loads a dword from the address at the start of a GRF.
fn load(dst: u8, address: u8) -> Inst {
    let message = lsc(LscOp::Load(Shape::Transposed(1)), AddressType::Flat);
    send(Unit::Ugm, message, [(dst, 1), (address, 1), NONE]).scalar()
}

fn store(address: u8, data: u8, dwords: u8) -> Inst {
    let message = lsc(LscOp::Store(Shape::Transposed(dwords)), AddressType::Flat);
    send(Unit::Ugm, message, [NONE, (address, 1), (data, dwords.div_ceil(8))]).scalar()
}

fn fence(unit: Unit, fence: Fence) -> Inst {
    send(unit, Message::Fence(fence), [(100, 1), (0, 1), NONE]).scalar()
}

fn wait_for_all() -> Inst {
    let sync = inst(Operation::Sync { function: SyncFunction::AllWrite, mask: None });
    sync.scalar().distance(WaitPipe::All, 1)
}

/// The instructions, with every possible wait after each that is no branch.
fn patiently(insts: &[Inst]) -> Vec<Inst> {
    let is_branch = |inst: &Inst| matches!(inst.op, Operation::Branch(_));
    let position = |index: i32| -> i32 {
        insts[..index as usize].iter().map(|inst| if is_branch(inst) { 16 } else { 32 }).sum()
    };
    let mut result = Vec::new();
    for (index, mut inst) in (0..).zip(insts.iter().copied()) {
        if let Operation::Branch(Branch { jip, uip, .. }) = &mut inst.op {
            [*jip, *uip] = [*jip, *uip].map(|bytes| position(index + bytes / 16) - position(index));
        }
        result.push(inst);
        result.extend((!is_branch(&inst)).then(wait_for_all));
    }
    result
}

trait Modifiers: Sized {
    fn edit(self, change: impl FnOnce(&mut Inst)) -> Inst;

    fn scalar(self) -> Inst {
        self.edit(|inst| inst.exec = Exec::SCALAR)
    }

    fn unmasked(self) -> Inst {
        self.edit(|inst| inst.exec.no_mask = true)
    }

    /// On `f0.0`.
    fn predicated(self) -> Inst {
        let predicate = Predicate { control: PredicateControl::PerLane, invert: false };
        self.edit(|inst| inst.predicate = Some(predicate))
    }

    fn condition(self, condition: Condition) -> Inst {
        self.edit(|inst| match &mut inst.op {
            Operation::Alu(alu) => alu.condition = Some(condition),
            _ => panic!("only ALU instructions have conditions"),
        })
    }

    fn distance(self, pipe: WaitPipe, count: u8) -> Inst {
        self.edit(|inst| inst.swsb.distance = Some(Distance { pipe, count }))
    }

    fn token(self, token: u8, how: TokenUse) -> Inst {
        self.edit(|inst| inst.swsb.token = Some((Token(token), how)))
    }

    fn cached(self, cache: CacheControl) -> Inst {
        self.edit(|inst| {
            let Operation::Send(send) = &mut inst.op else { panic!("only sends have policies") };
            let Descriptor::Immediate(bits) = send.descriptor else { unreachable!() };
            let mut descriptor = MessageDescriptor::decode(send.unit, bits).unwrap();
            let Message::Lsc(lsc) = &mut descriptor.message else { panic!("no LSC message") };
            lsc.cache = cache;
            send.descriptor = Descriptor::Immediate(descriptor.encode());
        })
    }

    /// With the surface in `a0.0`.
    fn bindless(self) -> Inst {
        self.edit(|inst| match &mut inst.op {
            Operation::Send(send) => {
                send.extended = ExtendedDescriptor::Register { dword: 0, surface_offset: true };
            }
            _ => panic!("only sends have surfaces"),
        })
    }
}

impl Modifiers for Inst {
    fn edit(mut self, change: impl FnOnce(&mut Inst)) -> Inst {
        change(&mut self);
        self
    }
}

/// Sets a dword of an architecture register.
fn set(reg: Reg, value: u32) -> Inst {
    mov(named(reg, Ud), imm(value.into(), Ud)).scalar()
}

/// The instructions, and the end of the thread.
fn assemble(target: Target, insts: &[Inst]) -> Vec<u8> {
    let payload = if target.description().ends_in_last_grfs { 127 } else { 0 };
    let end = send(Unit::Gateway, Message::EndOfThread, [NONE, (payload, 1), NONE]).scalar();
    let mut insts = [insts, &[end.token(15, TokenUse::Set)]].concat();
    for inst in &mut insts {
        if inst.exec.size == NATIVE {
            inst.exec.size = target.lanes() as u8;
        }
        if let Operation::Alu(alu) = &mut inst.op
            && inst.exec.size == 1
        {
            for src in &mut alu.srcs {
                if let Src::Reg { region, .. } = src {
                    *region = Region::SCALAR;
                }
            }
        }
    }
    let mut code = Vec::new();
    isa::assemble(target, &insts, &mut code);
    code
}

/// One thread. r1 starts with the address of a 64-byte buffer, and r2 on with the inputs.
struct Rig {
    gpu: Simulator,
    buffer: u64,
    dispatch: Dispatch,
}

impl Rig {
    fn new(target: Target, seed: u64, inputs: &[&[u32]]) -> Self {
        Self::with_options(target, Options { seed, ..Options::default() }, inputs)
    }

    fn with_options(target: Target, options: Options, inputs: &[&[u32]]) -> Self {
        let mut gpu = Simulator::new(target, options);
        let buffer = gpu.allocate(64, 64).unwrap();
        let mut payload = buffer.to_le_bytes().to_vec();
        for (index, input) in inputs.iter().enumerate() {
            payload.resize((index + 1) * target.grf_bytes() as usize, 0);
            let lanes = input.iter().cycle().take(target.lanes() as usize);
            payload.extend(lanes.flat_map(|word| word.to_le_bytes()));
        }
        Self { gpu, buffer, dispatch: Dispatch::compute(0, [1; 3], &payload) }
    }

    fn run(&mut self, insts: &[Inst]) -> Result<Counts> {
        self.gpu.load_kernel("test", 0, &assemble(self.gpu.target(), insts))?;
        self.gpu.dispatch(&self.dispatch)
    }

    fn words(&self, address: u64, count: usize) -> Vec<u32> {
        let bytes = self.gpu.read(address, 4 * count).unwrap();
        bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
    }

    /// The first eight lanes of r10 after the instructions, which need carry no waits.
    fn r10_after(&mut self, insts: &[Inst]) -> Result<Vec<u32>> {
        self.run(&patiently(&[insts, &[store(1, 10, 8)]].concat()))?;
        Ok(self.words(self.buffer, 8))
    }
}

const LANE_NUMBERS: &[u32] = &[0, 1, 2, 3, 4, 5, 6, 7];

#[track_caller]
fn assert_faults<T: fmt::Debug>(result: Result<T>, kind: FaultKind, words: &str) -> Fault {
    let fault = result.expect_err(words);
    assert!(fault.kind() == kind && fault.message().contains(words), "{:?}: {fault}", fault.kind());
    fault
}

#[test]
fn a_fault_names_kernel_instruction_and_lane() {
    let mut rig = Rig::new(Target::Xe2, 0, &[]);
    rig.dispatch.lane_mask = Some(0b1100);
    let illegal = alu(AluOp::Add, &[r(10, F), r(2, F), r(3, D)]);
    let fault = assert_faults(
        rig.run(&[inst(Operation::Nop).scalar(), illegal]),
        FaultKind::IllegalInstruction,
        "",
    );
    assert_eq!((fault.kernel(), fault.offset()), (Some("test"), Some(16)));
    assert!(
        fault.to_string().contains("in kernel `test` at byte 16, lane 2: add (16|M0) r10.0"),
        "{fault}"
    );
}

#[test]
fn registers_and_memory_are_garbage_that_the_seed_decides() {
    let garbage = |seed| {
        let mut rig = Rig::new(Target::XeHpg, seed, &[]);
        [rig.words(rig.buffer, 8), rig.r10_after(&[]).unwrap()]
    };
    assert_eq!(garbage(1), garbage(1));
    assert!(garbage(1).iter().zip(garbage(2)).all(|(one, two)| *one != two));
}

#[test]
fn impossible_requests_are_refused() {
    let mut rig = Rig::new(Target::Xe2, 0, &[]);
    assert_faults(rig.gpu.dispatch(&rig.dispatch), FaultKind::Usage, "no kernel");
    assert_faults(rig.gpu.load_kernel("odd", 8, &[]), FaultKind::Usage, "multiple of 64");
    assert_faults(rig.gpu.allocate(8, 3), FaultKind::Usage, "power of two");
    rig.dispatch.groups = [u32::MAX; 3];
    assert_faults(rig.run(&[]), FaultKind::Usage, "groups");
    rig.dispatch.groups = [5, 0, 5];
    assert_eq!(rig.run(&[]), Ok(Counts::default()));
    rig.gpu.options.dss_ids = vec![3, 3];
    assert_faults(rig.run(&[]), FaultKind::Usage, "distinct");
}

#[test]
fn progress_is_reported_on_long_runs() {
    let mut rig = Rig::new(Target::Xe2, 0, &[]);
    rig.run(&[inst(Operation::Nop).scalar(); 999]).unwrap();
    rig.dispatch.groups = [50, 5, 1];
    let mut started = Vec::new();
    let counts =
        rig.gpu.dispatch_with_progress(&rig.dispatch, |now| started.push(now.groups_started));
    assert_eq!(counts.unwrap().instructions, 250_000);
    assert!(matches!(started[..], [100..110, 200..220]), "{started:?}");
}
