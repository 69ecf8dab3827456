use super::*;

/// Each target with each width that it has.
fn widths() -> impl Iterator<Item = (Target, u8)> {
    let all = Target::ALL.into_iter().flat_map(|target| [8, 16, 32].map(|width| (target, width)));
    all.filter(|&(target, width)| u32::from(width) >= target.lanes())
}

/// One workgroup with a barrier and a dword of shared local memory for each thread. r2 starts with
/// the offsets of these dwords.
fn rig(target: Target, seed: u64, threads: u32) -> Rig {
    let mut rig = Rig::new(target, seed, &[&[0, 4, 8, 12]]);
    let mut shape = Workgroup::new([threads * target.lanes(), 1, 1], target.lanes());
    (shape.slm_bytes, shape.has_barrier) = (4 * threads, true);
    rig.dispatch.workgroup = Some(shape);
    rig
}

fn shape(rig: &mut Rig) -> &mut Workgroup {
    rig.dispatch.workgroup.as_mut().unwrap()
}

/// A message of one lane to shared local memory.
fn slm(op: LscOp, operands: [(u8, u8); 3]) -> Inst {
    let (address, address_size) = (AddressType::Flat, AddressSize::A32);
    let lsc = Lsc { op, address, address_size, data: DataSize::D32, cache: CacheControl::DEFAULT };
    send(Unit::Slm, Message::Lsc(lsc), operands).scalar()
}

fn read_slm(dst: u8, address: u8) -> Inst {
    slm(LscOp::Load(Shape::Transposed(1)), [(dst, 1), (address, 1), NONE])
}

fn write_slm(address: u8, data: u8) -> Inst {
    slm(LscOp::Store(Shape::Vector(1)), [NONE, (address, 1), (data, 1)])
}

fn increment_slm(address: u8) -> Inst {
    slm(LscOp::Atomic(AtomicOp::Increment), [NONE, (address, 1), NONE])
}

fn slm_fence() -> Inst {
    fence(Unit::Slm, Fence::GROUP)
}

fn signal() -> Inst {
    send(Unit::Gateway, Message::Barrier, [NONE, (9, 1), NONE]).scalar().token(5, TokenUse::Set)
}

fn await_barrier() -> Inst {
    inst(Operation::Sync { function: SyncFunction::Barrier, mask: None }).scalar()
}

/// Puts the barrier's payload in r9, the thread's index in r3, four times that in r4, the same for
/// its neighbour in r5, and the address of its dword of the buffer in r6.
fn prologue() -> Vec<Inst> {
    let scalar = |op, operands: &[Arg]| alu(op, operands).scalar();
    patiently(&[
        scalar(AluOp::Mov, &[r(9, Ud).at(2), imm(0, Ud)]),
        scalar(AluOp::Mov, &[r(9, Ub).at(10), r(0, Ub).at(11)]),
        scalar(AluOp::Mov, &[r(9, Ub).at(11), r(0, Ub).at(11)]),
        scalar(AluOp::Mov, &[r(3, Ud), r(0, Ub).at(8)]),
        scalar(AluOp::Shl, &[r(4, Ud), r(3, Ud), imm(2, Ud)]),
        scalar(AluOp::Xor, &[r(5, Ud), r(4, Ud), imm(4, Ud)]),
        scalar(AluOp::Add, &[r(6, Ud), r(1, Ud), r(4, Ud)]),
        scalar(AluOp::Mov, &[r(6, Ud).at(1), r(1, Ud).at(1)]),
    ])
}

/// Runs the instructions, with all waits, in four threads, and returns each thread's r10.
fn run(mut rig: Rig, insts: &[Inst]) -> Result<Vec<u32>> {
    rig.run(&[prologue(), patiently(insts), vec![store(6, 10, 1)]].concat())?;
    Ok(rig.words(rig.buffer, 4))
}

/// Both targets under several seeds, with four threads.
fn rigs() -> impl Iterator<Item = Rig> {
    Target::ALL.into_iter().flat_map(|target| (0..8).map(move |seed| rig(target, seed, 4)))
}

/// Makes the threads other than the first jump over `count` instructions.
fn skip_unless_first(count: i32) -> [Inst; 2] {
    let compare = alu(AluOp::Cmp, &[named(Reg::Null, Ud), r(3, Ud), imm(0, Ud)]);
    let jump = branch(BranchOp::Jmpi, count + 1, 0);
    [compare.condition(Condition::Ne).scalar(), jump.predicated().scalar()]
}

#[test]
fn threads_exchange_values_across_a_fence_and_a_barrier() {
    let program = [write_slm(4, 3), slm_fence(), signal(), await_barrier(), read_slm(10, 5)];
    for rig in rigs() {
        assert_eq!(run(rig, &program).unwrap(), [1, 0, 3, 2]);
    }
}

#[test]
fn sharing_without_a_fence_or_without_a_barrier_is_a_race() {
    let (write, read) = (write_slm(4, 3), read_slm(10, 5));
    let programs: [&[Inst]; 7] = [
        &[write, slm_fence(), read],
        &[write, signal(), await_barrier(), read],
        &[write, fence(Unit::Ugm, Fence::DEVICE), signal(), await_barrier(), read],
        &[write, slm_fence(), signal(), read, await_barrier()],
        &[write, slm_fence(), signal(), await_barrier(), read, write],
        &[write_slm(2, 3)],
        &[increment_slm(2), read_slm(10, 2)],
    ];
    for program in programs {
        for rig in rigs() {
            assert_faults(run(rig, program), FaultKind::DataRace, "no fence and barrier");
        }
    }
}

#[test]
fn a_fence_or_a_load_counts_once_it_has_responded() {
    let (write, read) = (write_slm(4, 3).token(1, TokenUse::Set), read_slm(10, 5));
    for (before, after) in [(vec![write, slm_fence()], read), (vec![read], write)] {
        for mut rig in rigs() {
            let program = |wait: &[Inst]| {
                [&prologue(), &before, wait, &[signal(), await_barrier(), after]].concat()
            };
            rig.run(&program(&[wait_for_all()])).unwrap();
            assert_faults(rig.run(&program(&[])), FaultKind::DataRace, "no fence and barrier");
        }
    }
}

#[test]
fn atomics_do_not_race_with_each_other() {
    let barrier = [slm_fence(), signal(), await_barrier()];
    let clear = [&skip_unless_first(1)[..], &[write_slm(2, 3)]].concat();
    let program = [&clear[..], &barrier, &[increment_slm(2)], &barrier, &[read_slm(10, 2)]];
    for rig in rigs() {
        assert_eq!(run(rig, &program.concat()).unwrap(), [4; 4]);
    }
}

#[test]
fn shared_local_memory_is_garbage_and_bounded() {
    let found = |seed| run(rig(Target::Xe2, seed, 4), &[read_slm(10, 4)]).unwrap();
    assert!(found(1) == found(1) && found(1).iter().zip(found(2)).all(|(one, two)| *one != two));
    for access in [read_slm(10, 4), write_slm(4, 3), increment_slm(4)] {
        let mut rig = rig(Target::Xe2, 0, 4);
        shape(&mut rig).slm_bytes = 15;
        assert_faults(run(rig, &[access]), FaultKind::Memory, "offset 12 is outside the 15");
    }
}

#[test]
fn all_threads_must_reach_the_same_barrier() {
    let barrier = [signal(), await_barrier()];
    let only_first = [&skip_unless_first(2)[..], &barrier].concat();
    for rig in rigs() {
        let fault = assert_faults(run(rig, &only_first), FaultKind::Barrier, "thread 1 of");
        assert!(fault.instruction().unwrap().contains("sync.bar"), "{fault}");
    }
    for rig in rigs() {
        let program = [&only_first[..], &barrier].concat();
        assert_faults(run(rig, &program), FaultKind::Barrier, "at the barrier at byte");
    }
}

#[test]
fn a_predicate_can_skip_a_barrier() {
    let program = |flag| [set(Reg::Flag(0), flag), await_barrier().predicated()];
    run(rig(Target::XeHpg, 0, 4), &program(0)).unwrap();
    assert_faults(run(rig(Target::XeHpg, 0, 4), &program(1)), FaultKind::Barrier, "no barrier");
}

#[test]
fn a_barrier_must_be_signalled_properly() {
    let refuses = |rig, insts: &[Inst], words| {
        assert_faults(run(rig, insts), FaultKind::Barrier, words);
    };
    let on = |target| rig(target, 0, 4);
    refuses(on(Target::Xe2), &[await_barrier()], "no barrier message");
    refuses(on(Target::Xe2), &[signal(), signal()], "again");
    refuses(on(Target::Xe2), &[signal()], "ends between");
    let with =
        |byte, value| [mov(r(9, Ub).at(byte), imm(value, Uw)).scalar(), signal(), await_barrier()];
    refuses(on(Target::Xe2), &with(10, 3), "4 threads need 0x04040000");
    refuses(on(Target::XeHpg), &with(9, 1), "is 0x04040100");
    run(on(Target::Xe2), &with(9, 1)).unwrap();
    let mut without = on(Target::Xe2);
    shape(&mut without).has_barrier = false;
    refuses(without, &[signal(), await_barrier()], "its dispatch has none");
}

#[test]
fn a_group_fence_shows_global_stores_to_the_workgroup_alone() {
    let neighbour = [
        mov(r(7, Ud).at(1), r(1, Ud).at(1)).scalar(),
        alu(AluOp::Add, &[r(7, Ud), r(1, Ud), r(5, Ud)]).scalar(),
    ];
    let barrier = [signal(), await_barrier()];
    let exchange = |fence: &[Inst]| {
        [&neighbour[..], &[store(6, 3, 1)], fence, &barrier, &[load(10, 7)], &barrier].concat()
    };
    let group_fence = fence(Unit::Ugm, Fence::GROUP);
    for (fenced, unfenced) in rigs().zip(rigs()) {
        assert_eq!(run(fenced, &exchange(&[group_fence])).unwrap(), [1, 0, 3, 2]);
        assert_ne!(run(unfenced, &exchange(&[])).unwrap(), [1, 0, 3, 2]);
    }

    // Each of two groups sets its own word and fences, then copies the other's word.
    let sees_the_other = |fence: Inst, seed| {
        let mut rig = rig(Target::Xe2, seed, 1);
        rig.dispatch.groups = [2, 1, 1];
        rig.gpu.write(rig.buffer, &[0; 64]).unwrap();
        let offset = |op, dst, src, by| alu(op, &[r(dst, Ud), src, imm(by, Ud)]).scalar();
        let program = [
            offset(AluOp::Shl, 4, r(0, Ud).at(1), 2),
            alu(AluOp::Add, &[r(1, Ud), r(1, Ud), r(4, Ud)]).scalar(),
            mov(r(3, Ud), imm(1, Ud)).scalar(),
            store(1, 3, 1),
            fence,
            offset(AluOp::Xor, 1, r(1, Ud), 4),
            load(10, 1),
            offset(AluOp::Xor, 1, r(1, Ud), 8),
            store(1, 10, 1),
        ];
        rig.run(&patiently(&program)).unwrap();
        rig.words(rig.buffer + 8, 2) != [0, 0]
    };
    assert!((0..8).all(|seed| sees_the_other(fence(Unit::Ugm, Fence::DEVICE), seed)));
    assert!(!(0..8).all(|seed| sees_the_other(group_fence, seed)));
}

#[test]
fn on_xe2_a_workgroup_shares_an_image_only_after_an_eviction() {
    let exchange = |scope| {
        let mut rig = rig(Target::Xe2, 0, 4);
        let image = Image::plane(rig.buffer + 32, Format::R32Uint, 4, 1);
        let handle = rig.gpu.add_surface(Surface::Image(image)).unwrap();
        let access = |op: fn(Shape) -> LscOp, operands| {
            let message = lsc(op(Shape::Channels(Channels(1))), AddressType::Bindless);
            send(Unit::Tgm, message, operands).bindless().scalar()
        };
        let program = [
            set(Reg::Address, handle),
            alu(AluOp::Xor, &[r(7, Ud), r(3, Ud), imm(1, Ud)]).scalar(),
            access(LscOp::Store, [NONE, (3, 1), (4, 1)]),
            fence(Unit::Tgm, scope),
            signal(),
            await_barrier(),
            access(LscOp::Load, [(10, 1), (7, 1), NONE]),
        ];
        run(rig, &program).unwrap()
    };
    assert_eq!(exchange(Fence::DEVICE), [4, 0, 12, 8]);
    assert_ne!(exchange(Fence::GROUP), [4, 0, 12, 8]);
}

#[test]
fn the_payload_has_local_ids_then_inline_data_and_the_last_thread_is_partly_filled() {
    for (target, width) in widths() {
        let mut rig = Rig::new(target, 0, &[]);
        let mut shape = Workgroup::new([5, 3, 3], width.into());
        shape.local_id_axes = 3;
        rig.dispatch.workgroup = Some(shape);
        let grfs = (2 * width).div_ceil(target.grf_bytes() as u8);
        let mut program =
            vec![mov(r(20, Uw), imm(0, Uw)).edit(|inst| inst.exec = Exec::unmasked(32))];
        let wide = |inst: Inst| inst.edit(|inst| inst.exec.size = width);
        // The digits of each lane's word are 1, z, y and x.
        program.push(wide(mov(r(20, Uw), imm(1, Uw))));
        for axis in [2, 1, 0] {
            program.push(wide(alu(AluOp::Shl, &[r(20, Uw), r(20, Uw), imm(4, Uw)])));
            program.push(wide(alu(AluOp::Or, &[r(20, Uw), r(20, Uw), r(1 + axis * grfs, Uw)])));
        }
        let last = u64::from(shape.threads() - 1);
        program.push(mov(r(21 + grfs, Ud), r(0, Ub).at(8)).scalar());
        let compare = alu(AluOp::Cmp, &[named(Reg::Null, Ud), r(21 + grfs, Ud), imm(last, Ud)]);
        program.push(compare.condition(Condition::Eq).scalar());
        program.push(store(1 + 3 * grfs, 20, 16).predicated());
        let counts = rig.run(&patiently(&program)).unwrap();
        assert_eq!(counts.threads, 45_u64.div_ceil(width.into()));

        let word = |at: u32| {
            if at < 45 { 0x1000 | (at / 15) << 8 | (at / 5 % 3) << 4 | (at % 5) } else { 0 }
        };
        let first = last as u32 * u32::from(width);
        let expected: Vec<_> =
            (first..).step_by(2).map(|at| word(at) | word(at + 1) << 16).take(16).collect();
        assert_eq!(rig.words(rig.buffer, 16), expected, "{target} at {width}");
    }
}

#[test]
fn the_largest_workgroups_run_and_larger_ones_are_refused() {
    for target in Target::ALL {
        let mut largest = rig(target, 0, 1024 / target.lanes());
        largest.dispatch.groups = [3, 1, 1];
        let program = [write_slm(4, 3), slm_fence(), signal(), await_barrier(), read_slm(10, 5)];
        let counts = largest.run(&[prologue(), patiently(&program)].concat()).unwrap();
        assert_eq!(counts.threads, u64::from(3 * 1024 / target.lanes()));

        let refuses = |change: fn(&mut Dispatch, &mut Workgroup), words| {
            let mut rig = rig(target, 0, 1);
            let mut changed = *shape(&mut rig);
            change(&mut rig.dispatch, &mut changed);
            *shape(&mut rig) = changed;
            assert_faults(rig.run(&[]), FaultKind::Usage, words);
        };
        refuses(|_, shape| shape.size = [1025, 1, 1], "1024 invocations");
        refuses(|_, shape| shape.size = [4, 0, 1], "1024 invocations");
        refuses(|_, shape| shape.simd_width = 4, "4 lanes");
        refuses(|_, shape| shape.slm_bytes = 129 << 10, "KiB of shared local memory");
        refuses(|_, shape| shape.local_id_axes = 4, "three local IDs");
        refuses(|dispatch, _| dispatch.lane_mask = Some(1), "lane mask");
    }
}

#[test]
fn the_seed_decides_the_order_of_a_groups_threads() {
    let ticket = slm(LscOp::Atomic(AtomicOp::Exchange), [(10, 1), (2, 1), (3, 1)]);
    let first = |seed| {
        let found = run(rig(Target::Xe2, seed, 4), &[ticket]).unwrap();
        found.iter().position(|&previous| previous > 3).unwrap()
    };
    assert_eq!((0..32).map(first).collect::<std::collections::BTreeSet<_>>().len(), 4);
}
