//! Freeing, indirect dispatches and cancelling.

use super::*;

#[test]
fn a_use_after_free_faults() {
    let mut rig = Rig::new(Target::Xe2, 0, &[]);
    let loading = patiently(&[load(10, 1)]);
    rig.run(&loading).unwrap();
    rig.gpu.free(rig.buffer).unwrap();
    assert_eq!(rig.gpu.mapped_bytes(), 0);
    rig.gpu.allocate(64, 64).unwrap();
    assert_faults(rig.run(&loading), FaultKind::Memory, "have been freed");
    assert_faults(rig.gpu.free(rig.buffer), FaultKind::Usage, "nothing is allocated");

    let surface = rig.gpu.add_surface(Surface::Buffer { address: 0, size: 0 }).unwrap();
    let sampler = rig.gpu.add_sampler(Sampler::default()).unwrap();
    assert_faults(rig.gpu.remove_surface(sampler), FaultKind::Usage, "no surface");
    rig.gpu.remove_surface(surface).unwrap();
    rig.gpu.remove_sampler(sampler).unwrap();
    rig.gpu.add_sampler(Sampler::default()).unwrap();
    assert!(rig.gpu.heap.buffer(surface).is_err() && rig.gpu.heap.sampler(sampler).is_err());
}

#[test]
fn freed_code_is_gone_and_its_space_is_used_again() {
    let mut gpu = Simulator::new(Target::Xe2, Options::default());
    let code = assemble(Target::Xe2, &[]);
    gpu.load_kernel("placed", 0, &code).unwrap();
    for _ in 0..10 {
        let offset = gpu.allocate_code(1 << 30).unwrap();
        gpu.load_kernel("freed", offset + 64, &code).unwrap();
        let dispatch = Dispatch::compute(offset + 64, [1; 3], &[]);
        gpu.dispatch(&dispatch).unwrap();
        gpu.free_code(offset).unwrap();
        assert_faults(gpu.dispatch(&dispatch), FaultKind::Usage, "no kernel");
        assert_faults(gpu.free_code(offset), FaultKind::Usage, "no code");
    }
    gpu.dispatch(&Dispatch::compute(0, [1; 3], &[])).unwrap();
    assert_faults(gpu.allocate_code(1 << 32), FaultKind::OutOfMemory, "no room");
}

#[test]
fn an_indirect_size_makes_the_grid_and_reaches_the_kernel() {
    let mut rig = Rig::new(Target::Xe2, 0, &[&[0]]);
    let size = rig.gpu.allocate(12, 4).unwrap();
    rig.gpu.write(size, [9_u32, 4, 2].map(u32::to_le_bytes).as_flattened()).unwrap();
    let mut indirect = Indirect::new(size);
    indirect.group_shifts = [2, 1, 0];
    (indirect.copy_to, indirect.inline_offset) = (Some(rig.buffer + 32), Some(64 + 4));
    rig.dispatch.indirect = Some(indirect);
    let counts = rig.run(&patiently(&[store(1, 2, 4)])).unwrap();
    assert_eq!(counts.threads, 3 * 2 * 2);
    assert_eq!(rig.words(rig.buffer, 4), [0, 9, 4, 0]);
    assert_eq!(rig.words(rig.buffer + 32, 3), [9, 4, 2]);

    rig.gpu.write(size, &[0xFF; 12]).unwrap();
    assert_faults(rig.run(&[]), FaultKind::Usage, "2^30 groups");
    indirect.inline_offset = Some(124);
    rig.dispatch.indirect = Some(indirect);
    assert_faults(rig.run(&[]), FaultKind::Usage, "past the end");
}

#[test]
fn a_cancelled_dispatch_stops_and_the_next_one_runs() {
    let mut rig = Rig::new(Target::Xe2, 0, &[]);
    rig.run(&[inst(Operation::Nop).scalar(); 999]).unwrap();
    let (token, mut long) = (CancelToken::new(), rig.dispatch.clone());
    (long.groups, long.cancel) = ([1 << 20, 1, 1], Some(token.clone()));
    let mut reports = 0;
    let cancelled = rig.gpu.dispatch_with_progress(&long, |_| {
        reports += 1;
        token.cancel();
    });
    assert_faults(cancelled, FaultKind::Cancelled, "cancelled");
    assert_eq!(reports, 1);
    assert_eq!(rig.gpu.dispatch(&rig.dispatch).unwrap().threads, 1);
}
