use super::*;

fn clear(grf: u8) -> Inst {
    mov(r(grf, Ud), imm(0, Ud))
}

fn run(target: Target, registers: u32, insts: &[Inst]) -> Result<Counts> {
    let mut rig = Rig::new(target, 0, &[]);
    rig.dispatch.registers = registers;
    rig.run(&patiently(insts))
}

#[track_caller]
fn assert_lacks(result: Result<Counts>) {
    assert_faults(result, FaultKind::IllegalInstruction, "past the last GRF");
}

#[test]
fn a_thread_has_only_the_registers_of_its_dispatch() {
    let read_at = |grf: u32| {
        let place = Place::Indirect { word: 0, offset: 0 };
        let source = Src::Reg { place, region: Region::SCALAR, ty: Ud, modifier: Modifier::None };
        [set(Reg::Address, 64 * grf), mov(r(10, Ud), Arg(source))]
    };
    for registers in [32, 96, 192] {
        let (run, last) =
            (|insts: &[Inst]| run(Target::Xe3, registers, insts), registers as u8 - 1);
        run(&[clear(last), load(last, 1)]).unwrap();
        run(&read_at(registers - 1)).unwrap();
        assert_lacks(run(&[clear(last + 1)]));
        assert_lacks(run(&[mov(r(last, Uq), imm(0, Uq))]));
        assert_lacks(run(&[load(last + 1, 1)]));
        assert_lacks(run(&read_at(registers)));
    }
    run(Target::Xe3, 256, &[clear(255)]).unwrap();
    assert_lacks(run(Target::XeHpg, 128, &[clear(128)]));
}

#[test]
fn a_dispatch_asks_for_registers_that_its_threads_can_have() {
    assert_faults(run(Target::Xe2, 96, &[]), FaultKind::Usage, "96 registers");
    assert_faults(run(Target::Xe3, 224, &[]), FaultKind::Usage, "224 registers");
    let workgroup = |registers, threads: u32| {
        let mut rig = Rig::new(Target::Xe3, 0, &[]);
        rig.dispatch.registers = registers;
        rig.dispatch.workgroup = Some(Workgroup::new([16 * threads, 1, 1], 16));
        rig.run(&[])
    };
    for (registers, threads) in [(160, 48), (192, 40), (256, 32)] {
        workgroup(registers, threads).unwrap();
        assert_faults(
            workgroup(registers, threads + 1),
            FaultKind::Usage,
            "threads in a workgroup",
        );
    }
}

/// Spawns a record, whose callee writes a GRF. If the record is null, the handler is the callee.
fn spawn([record, handler]: [u64; 2], grf: u8) -> Result<Counts> {
    const GLOBALS: u64 = 0x1000;
    let btd = |header: u64| {
        let message = send(Unit::Btd, Message::Spawn { simd16: true }, [NONE, (20, 2), (22, 2)]);
        let ids = mov(r(21, Ud), r(1, Ud)).unmasked();
        [mov(r(20, Uq), imm(header, Uq)).scalar(), ids, mov(r(22, Uq), imm(GLOBALS, Uq)), message]
    };
    let mut gpu = Simulator::new(Target::Xe3, Options::default());
    let callee = [&[clear(grf)][..], &btd(1)].concat();
    for (offset, insts) in [(0, &btd(GLOBALS)[..]), (0x400, &callee)] {
        gpu.load_kernel("test", offset, &assemble(Target::Xe3, &patiently(insts)))?;
    }
    gpu.map(GLOBALS, 16)?;
    gpu.write(GLOBALS, [record, handler].map(u64::to_le_bytes).as_flattened())?;
    gpu.dispatch(&Dispatch::rays(0, [1; 3], &[]))
}

#[test]
fn a_spawned_thread_has_the_registers_of_its_start_pointer() {
    for ksps in [[0x400 | 1 << 60, 0], [0, 0x400 | 1 << 59]] {
        spawn(ksps, 63).unwrap();
        assert_lacks(spawn(ksps, 64));
    }
    assert_faults(spawn([0x400 | 6 << 60, 0], 0), FaultKind::RayTracing, "number of registers");
    assert_faults(spawn([0x400 | 1 << 59, 0], 0), FaultKind::RayTracing, "reserved bits");
}
