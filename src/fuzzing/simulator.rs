//! Whatever the code, the simulator finishes or gives a fault: it never panics or hangs.

use arbitrary::{Result, Unstructured};

use super::encoding::{generate, kernel};
use crate::isa::{self, Descriptor, Inst, Operation, Target, Unit};
use crate::sim::{Dispatch, Format, Image, Options, Sampler, Simulator, Surface};

/// Real messages. Random descriptors would seldom get past the decoder.
const MESSAGES: [(Unit, u32); 11] = [
    (Unit::Ugm, 0x0440_3580),
    (Unit::Ugm, 0x0400_0584),
    (Unit::Ugm, 0x2210_D500),
    (Unit::Ugm, 0x2210_0512),
    (Unit::Ugm, 0x0210_021F),
    (Unit::Tgm, 0x2440_F502),
    (Unit::Dc1, 0x0403_50FC),
    (Unit::Sampler, 0x024A_20FC),
    (Unit::Sampler, 0x024A_40FC),
    (Unit::Rta, 0x0210_0100),
    (Unit::Btd, 0x0400_4100),
];

/// The `simulator` fuzz target.
pub fn simulator(data: &[u8]) {
    for target in Target::ALL {
        let mut u = Unstructured::new(data);
        let mut insts = generate(target, data);
        for inst in &mut insts {
            let _ = make_plausible(target, inst, &mut u);
        }
        // One fault ends a run, so short kernels reach more.
        for insts in insts.chunks(2) {
            let mut code = Vec::new();
            isa::assemble(target, &kernel(insts.to_vec()), &mut code);
            let _ = run(target, &code, &mut u);
        }
        let _ = run(target, data, &mut u);
    }
}

fn make_plausible(target: Target, inst: &mut Inst, u: &mut Unstructured) -> Result<()> {
    let mut changed = *inst;
    if let Operation::Send(send) = &mut changed.op {
        let &(unit, bits) = u.choose(&MESSAGES)?;
        let flipped = 1u32.checked_shl(u.int_in_range(0..=63)?).unwrap_or(0);
        (send.unit, send.descriptor) = (unit, Descriptor::Immediate(bits ^ flipped));
        send.end_of_thread = false;
    }
    if isa::check(target, &changed).is_ok() {
        *inst = changed;
    }
    Ok(())
}

/// Registers hold zeros or garbage, and zero is an address and a handle.
fn run(
    target: Target,
    code: &[u8],
    u: &mut Unstructured,
) -> std::result::Result<(), crate::sim::Fault> {
    let (seed, choice): (u8, u8) = u.arbitrary().unwrap_or_default();
    let options = Options { seed: seed.into(), instruction_limit: 100, ..Options::default() };
    let mut gpu = Simulator::new(target, options);
    gpu.map(0, 1 << 20)?;
    gpu.set_sampler(0, Sampler::default())?;
    gpu.set_surface(
        0,
        match choice % 2 {
            0 => Surface::Buffer { address: 0, size: 100 },
            _ => Surface::Image(Image::plane(0, Format::Rgba8Unorm, 3, 3)),
        },
    )?;

    let mut prologue = Vec::new();
    isa::assemble(target, &[clear_address_register()], &mut prologue);
    gpu.load_kernel("fuzzed", 0, &[&prologue, code].concat())?;
    let zeros = vec![0; 64 * target.grf_bytes() as usize];
    let dispatch = match choice / 2 % 4 {
        0 => Dispatch::rays(0, [1; 3], &[]),
        _ => Dispatch::compute(0, [1; 3], &zeros),
    };
    gpu.dispatch(&dispatch).map(drop)
}

fn clear_address_register() -> Inst {
    use crate::isa::*;
    let dst =
        Dst { place: Place::Direct { reg: Reg::Address, byte: 0 }, stride: 1, ty: DataType::Uw };
    let srcs = [Src::Imm { bits: 0, ty: DataType::Uw }, Src::None, Src::None];
    let alu = Alu {
        op: AluOp::Mov,
        dst,
        srcs,
        condition: None,
        saturate: false,
        writes_accumulator: false,
    };
    let (exec, op) = (Exec::unmasked(16), Operation::Alu(alu));
    Inst { exec, predicate: None, flag: Flag(0), swsb: Swsb::default(), op }
}

#[test]
fn no_code_makes_the_simulator_panic() {
    super::seeded_inputs(40, 20_000).for_each(|input| simulator(&input));
}
