use super::*;

const TARGET: Target = Target::XeHpg;
const CALLEE: u32 = 4096;
const DSS: u8 = 3;

/// A BTD message for the IDs in r1, with its header's first qword from `header`.
fn btd(header: Inst) -> [Inst; 3] {
    let message = send(Unit::Btd, Message::Spawn { simd16: false }, [NONE, (20, 2), (30, 2)]);
    [header.scalar(), mov(r(21, Ud), r(1, Ud)).unmasked(), message]
}

fn release() -> Vec<Inst> {
    btd(mov(r(20, Ud), imm(1, Ud))).to_vec()
}

// Addresses fit in a dword here, and there is one core.
const RECORD: u64 = 0x1000;
const BUFFER: u64 = 0x2000;
const STACKS: u64 = 0x10_0000;

/// Puts an address in every lane of a GRF.
fn point(grf: u8, address: u64) -> [Inst; 2] {
    let half = |byte, value| {
        mov(r(grf, Ud), imm(value, Ud)).unmasked().edit(|inst| {
            if let Operation::Alu(alu) = &mut inst.op {
                alu.dst = Dst {
                    place: Place::Direct { reg: Reg::Grf(Grf(grf)), byte },
                    stride: 2,
                    ty: Ud,
                };
            }
        })
    };
    [half(0, address), half(4, 0)]
}

fn spawn() -> Vec<Inst> {
    [&point(30, RECORD)[..], &point(20, 0), &btd(mov(r(20, Ud), imm(RECORD, Ud)))].concat()
}

/// Puts the address of lane 0's element of `STACKS` in r40.
fn point_to_stack() -> Vec<Inst> {
    let base = STACKS + u64::from(DSS) * 2048 * 16;
    let offset = alu(AluOp::Shl, &[r(40, Ud), r(1, Uw), imm(4, Ud)]).scalar();
    [&point(40, 0)[..], &[offset, alu(AluOp::Add, &[r(40, Ud), r(40, Ud), imm(base, Ud)]).scalar()]]
        .concat()
}

fn launch(
    options: Options,
    groups: u32,
    walker: &[Inst],
    callee: &[Inst],
) -> (Simulator, Result<Counts>) {
    let mut gpu = Simulator::new(TARGET, Options { dss_ids: vec![DSS], ..options });
    gpu.load_kernel("walker", 0, &assemble(TARGET, walker)).unwrap();
    gpu.load_kernel("callee", CALLEE, &assemble(TARGET, callee)).unwrap();
    for (address, size) in [(RECORD, 8), (BUFFER, 64), (STACKS, 4 * 2048 * 16)] {
        gpu.map(address, size).unwrap();
    }
    let simd8 = 1 << 4;
    gpu.write(RECORD, &u64::from(CALLEE | simd8).to_le_bytes()).unwrap();
    gpu.write(BUFFER, &[0; 64]).unwrap();
    let mut dispatch = Dispatch::rays(0, [groups, 1, 1], &[]);
    dispatch.stack_memory.push(StackMemory { base: STACKS, stride: 16 });
    let counts = gpu.dispatch(&dispatch);
    (gpu, counts)
}

/// Runs parts of a walker kernel, whose callee only releases.
fn run(parts: &[&[Inst]]) -> Result<Counts> {
    launch(Options::default(), 1, &patiently(&parts.concat()), &patiently(&release())).1
}

#[test]
fn each_lane_gives_its_id_away_exactly_once() {
    assert_eq!(run(&[&release()]).unwrap().threads, 1);
    assert!(run(&[&spawn()]).unwrap().threads > 1);
    assert_faults(run(&[]), FaultKind::StackIdLeaked, "without");
    assert_faults(run(&[&release(), &release()]), FaultKind::StackIdNotOwned, "already given away");
    assert_faults(run(&[&spawn(), &release()]), FaultKind::StackIdNotOwned, "already given away");

    let [header, ids, message] = release()[..] else { unreachable!() };
    let some = [set(Reg::Flag(0), 0b1101_1111), header, ids, message.predicated()];
    assert_eq!(assert_faults(run(&[&some]), FaultKind::StackIdLeaked, "without").lane(), Some(5));
    assert_faults(run(&[&[header, message]]), FaultKind::StackIdNotOwned, "never owned");
}

#[test]
fn an_ids_memory_is_its_owners_alone() {
    let (stack, load) = (point_to_stack(), [load(10, 40)]);
    run(&[&stack, &load, &spawn()]).unwrap();
    assert_faults(
        run(&[&stack, &spawn(), &load]),
        FaultKind::StackIdNotOwned,
        "already given away",
    );
    assert_faults(
        run(&[&point(40, STACKS), &load]),
        FaultKind::StackIdNotOwned,
        "belongs to DSS 0",
    );
    assert_faults(
        run(&[&stack, &[store(40, 10, 8)]]),
        FaultKind::StackIdNotOwned,
        "too near the end",
    );
}

#[test]
fn an_id_goes_only_once_its_memory_is_settled() {
    let hand_over = |last: &[Inst]| {
        let mut walker = patiently(&[point_to_stack(), spawn()].concat());
        let message = walker.split_off(walker.len() - 2)[0].token(9, TokenUse::Set);
        launch(Options::default(), 1, &[&walker, last, &[message]].concat(), &patiently(&release()))
            .1
    };
    let (store, wait) = (store(40, 10, 1), wait_for_all());
    hand_over(&[store, fence(Unit::Ugm, Fence::LOCAL), wait]).unwrap();
    for too_little in [
        &[store, wait][..],
        &[store, fence(Unit::Ugm, Fence::LOCAL)],
        &[store, fence(Unit::Tgm, Fence::LOCAL), wait],
        &[store, fence(Unit::Ugm, Fence { scope: FenceScope::Group, ..Fence::LOCAL }), wait],
        &[fence(Unit::Ugm, Fence::LOCAL), store, wait],
    ] {
        assert_faults(hand_over(too_little), FaultKind::MissingFence, "next owner");
    }
}

#[test]
fn a_load_that_outlasts_its_id_must_have_no_effect() {
    let run = |before: &[Inst], after: &[Inst]| {
        let mut walker = patiently(&[&point_to_stack(), &point(41, BUFFER)[..], &spawn()].concat());
        let message = walker.split_off(walker.len() - 2)[0].token(9, TokenUse::Set);
        let walker = [&walker, &[load(10, 40)][..], before, &[message, wait_for_all()], after];
        launch(Options::default(), 1, &walker.concat(), &patiently(&release())).1
    };
    run(&[wait_for_all()], &[store(41, 10, 1)]).unwrap();
    run(&[], &[]).unwrap();
    assert_faults(run(&[], &[store(41, 10, 1)]), FaultKind::MissingWait, "load");
}

#[test]
fn the_next_thread_misses_an_unfenced_store_which_lands_later() {
    // The walker stores 7, and the callee copies what it sees to the next word.
    let callee = [
        &point(40, BUFFER)[..],
        &[load(10, 40)],
        &point(40, BUFFER + 4),
        &[store(40, 10, 1)],
        &release(),
    ];
    let outcomes = |after_store: &[Inst]| -> Vec<Vec<u8>> {
        let walker = [
            &point(40, BUFFER)[..],
            &[mov(r(10, Ud), imm(7, Ud)), store(40, 10, 1)],
            after_store,
            &spawn(),
        ];
        let run = |seed| {
            let options = Options { seed, grouping: Grouping::Packed, ..Options::default() };
            let (gpu, counts) =
                launch(options, 1, &patiently(&walker.concat()), &patiently(&callee.concat()));
            counts.and_then(|_| gpu.read(BUFFER, 5)).unwrap()
        };
        (0..8).map(run).collect()
    };
    assert!(
        outcomes(&[fence(Unit::Ugm, Fence::LOCAL)]).iter().all(|seen| *seen == [7, 0, 0, 0, 7])
    );
    assert!(outcomes(&[]).contains(&vec![7, 0, 0, 0, 0]));
    assert!(outcomes(&[]).iter().all(|seen| seen[0] == 7));
}

#[test]
fn a_small_pool_is_reused_and_grouping_decides_how_full_threads_are() {
    let threads = |grouping| {
        let options = Options { stack_ids: 16, grouping, ..Options::default() };
        launch(options, 50, &patiently(&spawn()), &patiently(&release())).1.unwrap().threads
    };
    assert_eq!(threads(Grouping::Packed), 100);
    assert!(threads(Grouping::Scattered) > 100);
}

#[test]
fn spawning_for_ever_stops_at_the_limit() {
    let (options, spawn) =
        (Options { instruction_limit: 2000, ..Options::default() }, patiently(&spawn()));
    assert_faults(launch(options, 2, &spawn, &spawn).1, FaultKind::InstructionLimit, "endless");
}

#[test]
fn stacks_that_are_written_back_to_l1_are_not_read_past_it() {
    let run = |cache| {
        let store = store(40, 1, 1).cached(CacheControl::STORE_WRITE_BACK);
        let accesses = [store, fence(Unit::Ugm, Fence::LOCAL), load(10, 40).cached(cache)];
        let walker = patiently(&[&point_to_stack()[..], &accesses, &release()].concat());
        launch(Options::default(), 1, &walker, &[]).1
    };
    run(CacheControl::LOAD_CACHED).unwrap();
    assert_faults(run(CacheControl::L3_ONLY), FaultKind::MissingFence, "bypasses L1");
}
