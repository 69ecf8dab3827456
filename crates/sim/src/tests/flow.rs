use xelift_isa::BranchOp::*;

use super::*;

fn r2_is(condition: Condition, value: u64) -> Inst {
    alu(AluOp::Cmp, &[named(Reg::Null, D), r(2, D), imm(value, D)]).condition(condition)
}

fn add(register: u8, value: i32) -> Inst {
    alu(AluOp::Add, &[r(register, D), r(register, D), imm((value as u32).into(), D)])
}

fn clear() -> Inst {
    mov(r(10, D), imm(0, D)).unmasked()
}

/// Expects the same of both targets and several seeds.
#[track_caller]
fn assert_gives(insts: &[Inst], expected: [u32; 8]) {
    for (target, seed) in
        Target::ALL.into_iter().flat_map(|target| (0..8).map(move |seed| (target, seed)))
    {
        assert_eq!(Rig::new(target, seed, &[LANE_NUMBERS]).r10_after(insts).unwrap(), expected);
    }
}

#[test]
fn goto_parks_lanes_until_their_join() {
    let counted_loop = [
        clear(),
        r2_is(Condition::Eq, 0),
        branch(Goto, 5, 5).predicated(),
        add(10, 10),
        add(2, -1),
        r2_is(Condition::Gt, 0),
        branch(GotoBackward, 1, -3).predicated(),
        branch(Join, 1, 0),
        add(10, 1),
    ];
    assert_gives(&counted_loop, [1, 11, 21, 31, 41, 51, 61, 71]);
}

#[test]
fn structured_branches_nest() {
    // loop { r2 += 1; if r2 == 4 { continue } else { r10 += 1 }; if r2 >= 6 { break } }
    let program = [
        clear(),
        add(2, 1),
        r2_is(Condition::Eq, 4),
        branch(If, 3, 4).predicated(),
        branch(Continue, 1, 6),
        branch(Else, 2, 2),
        add(10, 1),
        branch(EndIf, 3, 0),
        r2_is(Condition::Ge, 6),
        branch(Break, 1, 1).predicated(),
        branch(While, -9, 0),
        add(10, 100),
    ];
    assert_gives(&program, [105, 104, 103, 102, 102, 101, 101, 101]);
}

#[test]
fn lanes_must_not_be_left_behind() {
    let run = |insts: &[Inst]| {
        let start = [r2_is(Condition::Ge, 3)];
        Rig::new(Target::Xe2, 0, &[LANE_NUMBERS]).run(&[&start, insts].concat())
    };
    let (park, join) = (branch(Goto, 2, 2).predicated(), branch(Join, 1, 0));
    let fault = assert_faults(
        run(&[park, branch(Goto, 2, 2), join, join]),
        FaultKind::ControlFlow,
        "jumps over",
    );
    assert_eq!(fault.lane(), Some(3));
    assert_faults(
        run(&[park, branch(Jmpi, 2, 0).scalar(), join]),
        FaultKind::ControlFlow,
        "jumps over",
    );
    assert_faults(run(&[park, clear(), clear()]), FaultKind::ControlFlow, "no `join`");
    assert_faults(
        run(&[branch(Halt, 1, 2).predicated()]),
        FaultKind::ControlFlow,
        "lanes are parked",
    );
    assert_faults(run(&[branch(Jmpi, 2, 0).scalar()]), FaultKind::ControlFlow, "runs off the end");
}

#[test]
fn an_endless_loop_stops_at_the_limit() {
    let mut rig = Rig::new(Target::Xe2, 0, &[]);
    rig.gpu.options.instruction_limit = 5000;
    assert_faults(rig.run(&[branch(Jmpi, 0, 0).scalar()]), FaultKind::InstructionLimit, "5000");
}

#[test]
fn a_fused_thread_sometimes_runs_a_block_that_it_would_skip() {
    let program =
        [clear(), branch(Goto, 3, 3), add(10, 1).unmasked(), add(10, 2), branch(Join, 1, 0)];
    let outcomes = |target, fused_threads| {
        let mut outcomes: Vec<_> = (0..32)
            .map(|seed| {
                let mut rig = Rig::new(target, seed, &[]);
                rig.gpu.options.fused_threads = fused_threads;
                (rig.r10_after(&program).unwrap()[0], rig.run(&patiently(&program)).unwrap())
            })
            .collect();
        assert!(outcomes.iter().all(|(_, counts)| *counts == outcomes[0].1));
        outcomes.sort_by_key(|outcome| outcome.0);
        (outcomes[0].0, outcomes[31].0)
    };
    assert_eq!(outcomes(Target::XeHpg, true), (0, 1));
    assert_eq!(outcomes(Target::XeHpg, false), (0, 0));
    assert_eq!(outcomes(Target::Xe2, true), (0, 0));
}

#[test]
fn ce0_is_right_only_within_the_dispatch_mask() {
    let mut rig = Rig::new(Target::Xe2, 0, &[]);
    rig.dispatch.lane_mask = Some(0b0110);
    let read = |element, source: Arg| mov(r(10, Ud).at(element), source).scalar();
    let reads = [read(0, named(Reg::ChannelEnable, Ud)), read(1, named(Reg::State, Ud).at(2))];
    let [enabled, dispatched, ..] = rig.r10_after(&reads).unwrap()[..] else { unreachable!() };
    assert_eq!((enabled & dispatched, dispatched), (0b0110, 0b0110));
    assert_ne!(enabled, dispatched);
}
