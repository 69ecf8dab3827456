use super::*;

/// Lists GRFs in the second qword of `s0`.
fn list(grfs: [u8; 2]) -> Inst {
    mov(named(Reg::Scalar, Uq).at(1), imm(u16::from_le_bytes(grfs).into(), Uq)).scalar()
}

/// Stores eight dwords. The list names their address and their GRF.
fn gather() -> Inst {
    let message = lsc(LscOp::Store(Shape::Transposed(8)), AddressType::Flat);
    send(Unit::Ugm, message, [NONE, (0, 2), NONE]).scalar().edit(|inst| {
        if let Operation::Send(send) = &mut inst.op {
            send.src0 = Payload::Gathered { byte: 8 };
        }
    })
}

fn after_all(inst: Inst) -> Inst {
    inst.distance(WaitPipe::All, 1)
}

fn run(insts: &[Inst]) -> Result<Vec<u32>> {
    let mut rig = Rig::new(Target::Xe3, 0, &[&[7], LANE_NUMBERS]);
    rig.run(insts).map(|_| rig.words(rig.buffer, 8))
}

#[test]
fn a_gather_sends_the_grfs_that_s0_lists() {
    assert_eq!(run(&[list([1, 3]), after_all(gather())]).unwrap(), LANE_NUMBERS);
    assert_eq!(run(&[list([1, 2]), after_all(gather())]).unwrap(), [7; 8]);
    assert_faults(
        run(&[list([1, 128]), after_all(gather())]),
        FaultKind::IllegalInstruction,
        "r128",
    );
    assert_faults(
        Rig::new(Target::Xe2, 0, &[]).run(&[gather()]),
        FaultKind::IllegalInstruction,
        "register",
    );
}

#[test]
fn a_gather_depends_on_its_list_and_on_each_listed_grf() {
    let (list, missing) = (list([1, 3]), FaultKind::MissingWait);
    let for_list = inst(Operation::Sync { function: SyncFunction::Nop, mask: None });
    let for_list = for_list.scalar().distance(WaitPipe::One(Pipe::Scalar), 1);
    let overwrite = mov(r(3, Ud), imm(0, Ud));
    assert_faults(run(&[list, gather()]), missing, "`S@1`");
    run(&[list, for_list, gather()]).unwrap();
    assert_faults(run(&[list, overwrite, for_list, gather()]), missing, "`I@1`");

    let high_token = after_all(gather()).token(20, TokenUse::Set);
    for later in [list, overwrite] {
        assert_faults(
            run(&[list, high_token, later.token(4, TokenUse::Src)]),
            missing,
            "`$20.src`",
        );
        run(&[list, high_token, later.token(20, TokenUse::Src)]).unwrap();
    }
}
