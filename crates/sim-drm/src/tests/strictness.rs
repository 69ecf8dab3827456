//! The stand-in finds fault with a batch or a call that is wrong in one respect.

use xelift_device::Target;
use xelift_drm::Errno;
use xelift_drm::uapi::{Request, drm, i915, pointer, xe};
use zerocopy::IntoBytes;

use super::*;
use crate::Streamer;

/// Far from all that the driver maps.
const SPARE: u64 = 1 << 46;

type Commands = Vec<Vec<u32>>;

/// Runs a batch of the driver's again, in a new context and after `edit`.
fn replay(target: Target, padding: u64, edit: impl FnOnce(&mut Commands)) -> Result<()> {
    let (stand_in, mut gpu) = open(Model::usual(target)?);
    let mut group = Workgroup::new([40, 1, 1], 16);
    group.slm_bytes = 20 << 10;
    let mut dispatch = Dispatch::workgroups(load(&mut gpu)?, [1; 3], group, &[]);
    dispatch.scratch_bytes = 100;
    launch(&mut gpu, &dispatch)?;

    let (mut rest, mut commands) = (&stand_in.last_batch()[..], Commands::new());
    while let Some(&header) = rest.first() {
        let is_single = matches!(header >> 24, 0x05 | 0x69);
        let length = if is_single { 1 } else { (header & 0xFF) as usize + 2 };
        commands.push(rest.split_off(..length).unwrap().to_vec());
    }
    edit(&mut commands);
    let (batch, machine) = (commands.concat(), &mut stand_in.kernel().machine);
    machine.map(SPARE, 4 * batch.len() as u64 + padding)?;
    machine.write(SPARE, batch.as_bytes())?;
    Streamer::default().run(machine, SPARE, &mut |_| Ok(Default::default())).map(drop)
}

fn position(commands: &Commands, opcode: u32) -> usize {
    commands.iter().rposition(|command| command[0] >> 16 == opcode).unwrap()
}

#[track_caller]
fn assert_fault(outcome: Result<()>, words: &str) {
    let fault = outcome.expect_err(words);
    assert!(fault.message().contains(words), "`{fault}` lacks `{words}`");
}

const BASES: u32 = 0x6101;
const BTD: u32 = 0x6106;
const CFE: u32 = 0x7200;
const WALKER: u32 = 0x7208;

#[test]
fn missing_state_is_a_fault() {
    for target in Target::ALL {
        let own = match target {
            Target::XeHpg => (0x6904, "GPGPU pipeline"),
            _ => (0x6109, "STATE_SYSTEM_MEM_FENCE_ADDRESS"),
        };
        let shared = [
            (BASES, "STATE_BASE_ADDRESS"),
            (0x6105, "STATE_COMPUTE_MODE"),
            (BTD, "3DSTATE_BTD"),
            (CFE, "CFE_STATE"),
        ];
        for (opcode, words) in shared.into_iter().chain([own]) {
            assert_fault(replay(target, 4096, |it| _ = it.remove(position(it, opcode))), words);
        }
    }
}

#[test]
fn wrong_state_is_a_fault() {
    for target in Target::ALL {
        let descriptor = 18 + usize::from(target != Target::XeHpg);
        let preferred =
            if target == Target::XeHpg { (descriptor + 6, 9) } else { (descriptor + 7, 1) };
        for (opcode, (index, value), words) in [
            (BTD, (3, 0x77), "the queue of spawned threads reaches"),
            (CFE, (1, 0x400), "not mapped"),
            (CFE, (3, 0), "allows no thread"),
            (BASES, (15, 0x1001), "no kernel"),
            (WALKER, (5, 0xFFFF), "execution mask"),
            (WALKER, preferred, "preferred"),
        ] {
            let edit = |commands: &mut Commands| {
                let at = position(commands, opcode);
                commands[at][index] = value;
            };
            assert_fault(replay(target, 4096, edit), words);
        }
    }
}

#[test]
fn xe3_needs_its_own_modes() {
    for (opcode, index, flipped, words) in [
        (0x6105, 1, 1 << 10, "register files of one size"),
        (BTD, 1, 1 << 30, "older layouts"),
        (BTD, 1, 2 << 18, "cap on reducing stack IDs"),
        (WALKER, 21, 5 << 26, "number of registers is reserved"),
    ] {
        let edit = |commands: &mut Commands| {
            let at = position(commands, opcode);
            commands[at][index] ^= flipped;
        };
        assert_fault(replay(Target::Xe3, 4096, edit), words);
    }
}

#[test]
fn a_missing_flush_is_a_fault() {
    for target in Target::ALL {
        let without = |opcode, range: std::ops::Range<isize>| {
            replay(target, 4096, |commands| {
                let at = position(commands, opcode);
                commands.drain(at.strict_add_signed(range.start)..at.strict_add_signed(range.end));
                commands.insert(0, vec![0x7A00_0004, 0, 0, 0, 0, 0]);
            })
        };
        assert_fault(without(BASES, -1..0), "flushes the render target");
        // The invalidations of states, of textures and of code.
        for bit in [2, 10, 11] {
            let keep_cache = |commands: &mut Commands| {
                let flushes = commands.iter_mut().filter(|command| command[0] >> 16 == 0x7A00);
                flushes.for_each(|command| command[1] &= !(1 << bit));
            };
            assert_fault(replay(target, 4096, keep_cache), "outlive `STATE_BASE_ADDRESS`");
        }
        assert_fault(without(WALKER, 1..2), "overtakes the walker");
        assert_fault(without(WALKER, 1..5), "still in L1");
        let early_state = |commands: &mut Commands| {
            commands
                .insert(position(commands, WALKER) + 1, commands[position(commands, CFE)].clone());
        };
        assert_fault(replay(target, 4096, early_state), "while a walker is running");
    }
}

#[test]
fn a_prefetch_past_mapped_memory_is_a_fault() {
    for (target, bytes) in [(Target::XeHpg, 1024), (Target::Xe2, 4096), (Target::Xe3, 4096)] {
        replay(target, bytes, |_| {}).unwrap();
        assert_fault(replay(target, bytes - 1, |_| {}), "the prefetch of the batch");

        let (stand_in, mut gpu) = open(Model::usual(target).unwrap());
        let dispatch = Dispatch::compute(load(&mut gpu).unwrap(), [1; 3], &[]);
        launch(&mut gpu, &dispatch).unwrap();
        let end = *stand_in.kernel().machine.mapped().values().next().unwrap();
        stand_in.kernel().machine.write(end - 3584, &END_OF_THREAD).unwrap();
        assert_fault(launch(&mut gpu, &dispatch).map(drop), "the prefetch of code");
    }
}

fn call<R: Request>(stand_in: &StandIn, mut request: R) -> Result<R, Errno> {
    stand_in.kernel().ioctl(R::NUMBER, request.as_mut_bytes(), &mut []).map(|()| request)
}

#[test]
fn xe_refuses_what_linux_refuses() {
    use xe::*;
    let stand_in = &StandIn::new(&Model::ALL[1], Default::default());
    let vm_id = call(stand_in, VmCreate::default()).unwrap().vm_id;
    let video = GemCreate {
        size: 65536,
        placement: 3,
        cpu_caching: GEM_CPU_CACHING_WC,
        ..Default::default()
    };
    let cached = GemCreate { placement: 1, cpu_caching: GEM_CPU_CACHING_WB, ..video };
    for wrong in [
        GemCreate { size: 4096, ..video },
        GemCreate { placement: 4, ..video },
        GemCreate { reserved: [0, 1], ..video },
        GemCreate { placement: 3, ..cached },
        GemCreate { flags: GEM_CREATE_FLAG_NEEDS_VISIBLE_VRAM, ..cached },
    ] {
        assert_eq!(call(stand_in, wrong).err(), Some(Errno::INVAL), "{wrong:?}");
    }
    let [video, cached] = [video, cached].map(|request| call(stand_in, request).unwrap().handle);
    let bind = |obj, addr, pat_index| {
        let bind = BindOp { obj, addr, pat_index, range: 65536, ..Default::default() };
        call(stand_in, VmBind { vm_id, num_binds: 1, bind, ..Default::default() }).err()
    };
    assert_eq!(bind(video, 4096, 1), Some(Errno::INVAL));
    assert_eq!(bind(video, 1 << 48, 1), Some(Errno::INVAL));
    assert_eq!(bind(cached, 0, 1), Some(Errno::INVAL));
    assert_eq!(bind(99, 0, 0), Some(Errno::NOENT));
    assert_eq!((bind(cached, 0, 0), bind(video, 65536, 1)), (None, None));

    let engine = EngineInstance::default();
    let instances = pointer(&engine);
    let queue = QueueCreate { width: 1, num_placements: 1, vm_id, instances, ..Default::default() };
    assert_eq!(call(stand_in, queue).err(), Some(Errno::FAULT), "the engine is not lent");
    assert_eq!(call(stand_in, i915::GetParam::default()).err(), Some(Errno::INVAL));
}

#[test]
fn i915_refuses_what_linux_refuses() {
    use i915::*;
    let (stand_in, _gpu) = open(&Model::ALL[0]);
    let (context, batch) = (1, 3);
    let exec = |mut objects: Vec<ExecObject>, batch_len| {
        let mut request = ExecBuffer {
            buffers_ptr: pointer(&objects[..]),
            buffer_count: objects.len() as u32,
            batch_len,
            flags: EXEC_RENDER | EXEC_FENCE_ARRAY,
            rsvd1: context,
            ..Default::default()
        };
        let lent = &mut [objects.as_mut_bytes()];
        stand_in.kernel().ioctl(ExecBuffer::NUMBER, request.as_mut_bytes(), lent).err()
    };
    let flags = OBJECT_PINNED | OBJECT_SUPPORTS_48B_ADDRESS;
    let object = ExecObject { handle: batch, offset: 1 << 32, flags, ..Default::default() };
    for (objects, bytes) in [
        (vec![], 8),
        (vec![object], 4),
        (vec![object], 1 << 30),
        (vec![object, object], 8),
        (vec![ExecObject { offset: 4096, ..object }], 8),
        (vec![ExecObject { offset: 1 << 47, ..object }], 8),
    ] {
        assert_eq!(exec(objects.clone(), bytes), Some(Errno::INVAL), "{objects:?}");
    }
    // The batch is garbage, so it hangs, and the context is banned.
    assert_eq!([exec(vec![object], 8), exec(vec![object], 8)], [None, Some(Errno::IO)]);
}

#[test]
fn i915_reports_a_wrong_query_in_its_item() {
    use i915::*;
    let stand_in = StandIn::new(&Model::ALL[0], Default::default());
    let ask = |query_id, first_byte| {
        let mut answer = [0; 256];
        answer[0] = first_byte;
        let mut item = QueryItem { query_id, length: 256, flags: 0, data_ptr: pointer(&answer) };
        let mut request = Query { num_items: 1, flags: 0, items_ptr: pointer(&item) };
        let lent = &mut [item.as_mut_bytes(), &mut answer];
        stand_in.kernel().ioctl(Query::NUMBER, request.as_mut_bytes(), lent).map(|()| item.length)
    };
    assert_eq!(ask(QUERY_MEMORY_REGIONS, 0), Ok(192));
    assert_eq!(ask(QUERY_MEMORY_REGIONS, 1), Ok(-Errno::INVAL.0));
    assert_eq!(ask(0, 0), Err(Errno::INVAL));
    for (flags, errno) in [(MMAP_OFFSET_FIXED + 1, Errno::INVAL), (0, Errno::NOENT)] {
        let request = GemMmapOffset { flags, ..Default::default() };
        assert_eq!(call(&stand_in, request).err(), Some(errno));
    }
}

#[test]
fn a_wait_whose_time_has_passed_finds_a_fence_that_has_signalled() {
    let (stand_in, mut gpu) = open(&Model::ALL[0]);
    let poll = || {
        let mut sync = 2_u32;
        let mut request =
            drm::SyncobjWait { handles: pointer(&sync), count_handles: 1, ..Default::default() };
        let lent = &mut [sync.as_mut_bytes()];
        stand_in.kernel().ioctl(drm::SyncobjWait::NUMBER, request.as_mut_bytes(), lent)
    };
    assert_eq!(poll(), Err(Errno::INVAL), "there is no fence yet");
    let dispatch = Dispatch::compute(load(&mut gpu).unwrap(), [1; 3], &[]);
    launch(&mut gpu, &dispatch).unwrap();
    assert_eq!(poll(), Ok(()));
}
