use super::*;

fn by_surface(op: LscOp, kind: AddressType, operands: [(u8, u8); 3]) -> Inst {
    send(Unit::Ugm, lsc(op, kind), operands).bindless()
}

/// Puts the scratch surface in `a0.0`.
fn open_scratch() -> Inst {
    alu(AluOp::Shr, &[named(Reg::Address, Ud), r(0, Ud).at(5), imm(4, Ud)]).scalar()
}

const OFFSETS: &[u32] = &[0, 4, 8, 12, 16, 20, 24, 28];

#[test]
fn an_access_past_a_mapping_faults() {
    for target in Target::ALL {
        let mut rig = Rig::new(target, 0, &[]);
        let advance = |bytes| alu(AluOp::Add, &[r(1, Ud), r(1, Ud), imm(bytes, Ud)]).scalar();
        rig.r10_after(&[advance(32)]).unwrap();
        assert_faults(rig.r10_after(&[advance(36)]), FaultKind::Memory, "byte 64 of the 64");
        assert_faults(rig.r10_after(&[advance(2)]), FaultKind::Memory, "not a multiple of 4");
    }
}

#[test]
fn scratch_is_private_bounded_and_has_atomics() {
    let scratch = |op, operands| by_surface(op, AddressType::SurfaceState, operands);
    let program = [
        open_scratch(),
        scratch(LscOp::Store(Shape::Vector(1)), [NONE, (2, 1), (3, 1)]),
        scratch(LscOp::Atomic(AtomicOp::Add), [NONE, (2, 1), (4, 1)]),
        scratch(LscOp::Load(Shape::Vector(1)), [(10, 1), (2, 1), NONE]),
    ];
    let mut rig = Rig::new(Target::XeHpg, 0, &[OFFSETS, LANE_NUMBERS, OFFSETS]);
    rig.dispatch.groups = [20, 1, 1];
    rig.dispatch.scratch_bytes = 32;
    assert_eq!(rig.r10_after(&program).unwrap(), [0, 5, 10, 15, 20, 25, 30, 35]);
    rig.dispatch.scratch_bytes = 24;
    assert_eq!(
        assert_faults(rig.r10_after(&program), FaultKind::Memory, "scratch").lane(),
        Some(6)
    );
}

#[test]
fn a_buffer_surface_reads_as_zero_past_its_end() {
    let mut rig = Rig::new(Target::Xe2, 0, &[OFFSETS]);
    rig.gpu.write(rig.buffer, &[1; 64]).unwrap();
    let handle =
        rig.gpu.add_surface(Surface::Buffer { address: rig.buffer + 40, size: 8 }).unwrap();
    let load =
        by_surface(LscOp::Load(Shape::Vector(1)), AddressType::Bindless, [(10, 1), (2, 1), NONE]);
    let found = rig.r10_after(&[set(Reg::Address, handle), load]).unwrap();
    assert_eq!(found, [0x0101_0101, 0x0101_0101, 0, 0, 0, 0, 0, 0]);
    assert_faults(
        rig.r10_after(&[set(Reg::Address, handle + 64), load]),
        FaultKind::Memory,
        "no buffer",
    );
}

#[test]
fn a_message_must_be_given_enough_registers() {
    let load = send(
        Unit::Ugm,
        lsc(LscOp::Load(Shape::Vector(1)), AddressType::Flat),
        [(10, 1), (2, 1), NONE],
    );
    assert_faults(
        Rig::new(Target::Xe2, 0, &[]).run(&[load]),
        FaultKind::IllegalInstruction,
        "needs 2",
    );
}

#[test]
fn atomics_are_coherent_and_on_xe_hpg_need_a_fence_before_the_end() {
    let increment = lsc(LscOp::Atomic(AtomicOp::Increment), AddressType::Flat);
    let increment = send(Unit::Ugm, increment, [NONE, (1, 1), NONE]).scalar();
    let count = |target, insts: &[Inst]| {
        let mut rig = Rig::new(target, 0, &[]);
        rig.gpu.write(rig.buffer, &[0; 4]).unwrap();
        rig.dispatch.groups = [5, 4, 3];
        rig.run(insts).map(|_| rig.words(rig.buffer, 1)[0])
    };
    let fence = fence(Unit::Ugm, Fence::BEFORE_END);
    assert_eq!(count(Target::Xe2, &[increment]), Ok(60));
    assert_eq!(count(Target::XeHpg, &[increment, fence, wait_for_all()]), Ok(60));
    assert_faults(
        count(Target::XeHpg, &[increment, fence]),
        FaultKind::MissingFence,
        "Wa_22013689345",
    );
}

#[test]
fn an_atomic_follows_its_threads_pending_store() {
    let increment = lsc(LscOp::Atomic(AtomicOp::Increment), AddressType::Flat);
    let increment = send(Unit::Ugm, increment, [NONE, (1, 1), NONE]).scalar();
    let mut rig = Rig::new(Target::Xe2, 0, &[&[41]]);
    rig.run(&[store(1, 2, 1), increment]).unwrap();
    assert_eq!(rig.words(rig.buffer, 1), [42]);
}

#[test]
fn a_load_after_an_acquiring_image_fence_needs_the_atomic_to_have_returned() {
    let atomic = load(10, 1).cached(CacheControl::L3_ONLY).token(1, TokenUse::Set);
    let (fence, later) = (fence(Unit::Tgm, Fence::DEVICE), load(11, 1).token(2, TokenUse::Set));
    for target in Target::ALL {
        let mut rig = Rig::new(target, 0, &[]);
        rig.run(&[atomic, wait_for_all(), fence, later, wait_for_all()]).unwrap();
        let hasty = rig.run(&[atomic, fence, later, wait_for_all()]);
        assert_faults(hasty, FaultKind::MissingWait, "acquiring fence");
    }
}

#[test]
fn reserved_code_overlaps_no_other_and_stays_in_the_heap() {
    let mut gpu = Simulator::new(Target::Xe2, Options { seed: 5, ..Options::default() });
    let first = gpu.allocate_code(100).unwrap();
    assert_eq!(gpu.allocate_code(64).unwrap(), first + 128);
    gpu.load_kernel("placed by hand", 1 << 20, &[0; 16]).unwrap();
    assert_eq!(gpu.allocate_code(64).unwrap(), (1 << 20) + 64);
    assert_eq!(gpu.allocate_code(1 << 32).unwrap_err().kind(), FaultKind::OutOfMemory);
}

#[test]
fn a_message_finds_its_surface_in_the_binding_table() {
    let mut rig = Rig::new(Target::Xe2, 0, &[OFFSETS]);
    rig.gpu.write(rig.buffer + 32, &[1, 0, 0, 0, 2, 0, 0, 0]).unwrap();
    rig.gpu.set_table_surface(3, Surface::Buffer { address: rig.buffer + 32, size: 8 }).unwrap();
    let load = |extended| {
        let message = lsc(LscOp::Load(Shape::Vector(1)), AddressType::BindingTable);
        send(Unit::Ugm, message, [(10, 1), (2, 1), NONE]).edit(|inst| {
            let Operation::Send(send) = &mut inst.op else { unreachable!() };
            send.extended = ExtendedDescriptor::Immediate(extended);
        })
    };
    assert_eq!(rig.r10_after(&[load(3 << 24)]).unwrap()[..3], [1, 2, 0]);
    assert_eq!(rig.r10_after(&[load(3 << 24 | 4 << 12)]).unwrap()[..3], [2, 0, 0]);
    assert_faults(rig.r10_after(&[load(2 << 24)]), FaultKind::Memory, "no buffer");
}
