//! Runs one dispatch: starts threads, interleaves them, and lands their late stores.

use std::collections::BTreeMap;

use xelift_device::{Counts, Dispatch, Event, Invocation, Observer, Progress, Workgroup};
use xelift_isa::{RegisterFile, Target};

use super::eu::{DecodedKernel, Outcome, Thread, ThreadSlot, lanes_of};
use super::fault::{Fault, Result};
use super::group::{Group, Shared};
use super::heap::Heap;
use super::memory::Memory;
use super::options::{Grouping, Options};
use super::spawner::{SpawnedThread, Spawner};
use super::stack_ids::{HeldIds, Pool, Ray, StackMap};
use super::stores::Store;
use super::units::StackPolicies;
use super::{Simulator, noise};

/// How many threads take turns. More would cost cache and show little more.
const RESIDENT_THREADS: usize = 3;
/// How many workgroups take turns, where the cores have room for them.
const RESIDENT_GROUPS: usize = 2;
/// The most turns that a workgroup's threads take before another group's may. Each change hides and
/// shows the stores that a group keeps to itself.
const MOST_GROUP_TURNS: usize = 64;
/// The most instructions in one turn. Longer turns would interleave threads less, and shorter ones
/// spend more time hiding and showing unfenced stores.
const LONGEST_TURN: u64 = 4000;
/// The instructions between two reports of progress: about 10 ms of an optimised build.
const PROGRESS_INTERVAL: u64 = 100_000;

/// What all threads share.
pub(super) struct Gpu<'a> {
    pub target: Target,
    pub options: &'a Options,
    pub dispatch: &'a Dispatch,
    pub kernels: &'a BTreeMap<u32, DecodedKernel>,
    pub heap: &'a Heap,
    pub memory: &'a mut Memory,
    pub rng: &'a mut fastrand::Rng,
    /// The free stack IDs of each core.
    pub pools: Vec<Pool>,
    pub stack_map: StackMap,
    pub stack_policies: StackPolicies,
    pub spawner: Spawner,
    /// The shared local memory and the barrier of the thread that is running.
    pub group: Shared,
    pub null_shaders_spawn_handler: bool,
    pub counts: Counts,
    pub observer: &'a mut dyn Observer,
    /// What the observer has asked for.
    pub followed: Option<Invocation>,
    pub counts_instructions: bool,
}

impl Gpu<'_> {
    pub fn report(&mut self, instruction: u32, invocation: Invocation, event: Event) -> Result<()> {
        let dword_at = |address| self.memory.read_array(address).ok().map(u32::from_le_bytes);
        self.observer.event(instruction, invocation, event, &dword_at)
    }
}

/// The unfenced stores of a thread or a workgroup that has ended.
struct LateStores {
    slots: Vec<ThreadSlot>,
    stores: Vec<Store>,
}

pub(super) struct Launch<'a> {
    gpu: Gpu<'a>,
    /// That of the walker's threads.
    register_file: RegisterFile,
    groups: u64,
    groups_started: u64,
    /// The index of the walker's first group, and the step to each next one, modulo `groups`.
    group_order: (u64, u64),
    running: Vec<(&'a DecodedKernel, Box<Thread>)>,
    workgroups: Vec<Group>,
    /// Threads that have ended, kept so that the next can reuse their buffers.
    spare: Vec<Box<Thread>>,
    late: Vec<LateStores>,
}

impl<'a> Launch<'a> {
    pub(super) fn new(
        simulator: &'a mut Simulator,
        dispatch: &'a Dispatch,
        observer: &'a mut dyn Observer,
    ) -> Result<Self> {
        let Simulator { target, options, memory, heap, kernels, rng, .. } = simulator;
        let groups = dispatch.group_count();
        // A prime above any number of groups, so that the walk visits each once.
        let step = if options.grouping == Grouping::Packed { 1 } else { (1 << 31) - 1 };
        let group_order = (rng.u64(..groups.max(1)), step);
        let seeded_mode = noise::mix(options.seed, 1) % 2 == 1;
        let gpu = Gpu {
            target: *target,
            pools: options.dss_ids.iter().map(|_| Pool::new(options.stack_ids, rng)).collect(),
            stack_map: StackMap::new(&dispatch.stack_memory, options.dss_bound()),
            stack_policies: StackPolicies::default(),
            spawner: Spawner::default(),
            group: Shared::none(),
            null_shaders_spawn_handler: options.null_shaders_spawn_handler.unwrap_or(seeded_mode),
            counts: Counts::default(),
            followed: observer.followed(),
            counts_instructions: observer.counts_instructions(),
            observer,
            options,
            dispatch,
            kernels,
            heap,
            memory,
            rng,
        };
        Ok(Self {
            register_file: dispatch.register_file(gpu.target)?,
            gpu,
            groups,
            groups_started: 0,
            group_order,
            running: vec![],
            workgroups: vec![],
            spare: vec![],
            late: vec![],
        })
    }

    /// Even after a fault every store lands, so that the outputs show how far the dispatch came.
    pub(super) fn run(mut self) -> Result<Counts> {
        let outcome = self.run_threads();
        while !self.late.is_empty() {
            self.land_any();
        }
        let of_threads = self.running.iter_mut().flat_map(|(_, thread)| thread.pending.abandon());
        let of_groups = self.workgroups.iter_mut().flat_map(Group::abandon_stores);
        of_threads.chain(of_groups).for_each(|mut store| store.toggle(self.gpu.memory));
        outcome.map(|()| self.gpu.counts)
    }

    fn run_threads(&mut self) -> Result<()> {
        let offset = self.gpu.dispatch.kernel;
        let walker = self.gpu.kernels.get(&offset);
        let walker = walker.ok_or_else(|| Fault::usage(format!("no kernel is at {offset:#x}")))?;
        let mut next_report = PROGRESS_INTERVAL;
        loop {
            if let Some(token) = &self.gpu.dispatch.cancel {
                token.check()?;
            }
            if let Some(shape) = &self.gpu.dispatch.workgroup {
                while self.workgroups.len() < RESIDENT_GROUPS && self.start_workgroup(shape) {}
                if self.workgroups.is_empty() {
                    return Ok(());
                }
                self.run_workgroup(walker)?;
            } else {
                while self.running.len() < RESIDENT_THREADS && self.start_thread(walker) {}
                if self.running.is_empty() {
                    return Ok(());
                }
                self.run_turn()?;
            }
            if !self.late.is_empty() && self.gpu.rng.u8(..32) == 0 {
                self.land_any();
            }
            let counts = self.gpu.counts;
            if counts.instructions >= next_report {
                next_report = counts.instructions + PROGRESS_INTERVAL;
                self.gpu.observer.progress(Progress::new(self.groups_started, self.groups, counts));
            }
        }
    }

    fn run_turn(&mut self) -> Result<()> {
        let index = self.gpu.rng.usize(..self.running.len());
        let turn = self.gpu.rng.u64(1..=LONGEST_TURN);
        let (kernel, thread) = &mut self.running[index];
        if thread.run(kernel, &mut self.gpu, turn)? == Outcome::Ended {
            let stores = thread.pending.abandon();
            if !stores.is_empty() {
                self.late.push(LateStores { slots: vec![thread.slot], stores });
            }
            self.spare.push(self.running.swap_remove(index).1);
        }
        Ok(())
    }

    fn run_workgroup(&mut self, kernel: &DecodedKernel) -> Result<()> {
        let index = self.gpu.rng.usize(..self.workgroups.len());
        let turns = self.gpu.rng.usize(1..=MOST_GROUP_TURNS);
        self.workgroups[index].run(kernel, &mut self.gpu, turns)?;
        if self.workgroups[index].has_ended() {
            let mut group = self.workgroups.swap_remove(index);
            let stores = group.abandon_stores();
            if !stores.is_empty() {
                self.late.push(LateStores { slots: group.slots, stores });
            }
            self.spare.append(&mut group.ended);
        }
        Ok(())
    }

    fn land_any(&mut self) {
        let index = self.gpu.rng.usize(..self.late.len());
        self.land(index);
    }

    fn land(&mut self, index: usize) {
        for mut store in self.late.swap_remove(index).stores {
            store.toggle(self.gpu.memory);
        }
    }

    /// Starts a thread if one is due, and says whether it did.
    fn start_thread(&mut self, walker: &'a DecodedKernel) -> bool {
        let Gpu { spawner, rng, options, .. } = &mut self.gpu;
        let grouping = options.grouping;
        let impatient = grouping == Grouping::Scattered && rng.u8(..8) == 0;
        let group = if impatient {
            spawner.take_any(grouping, rng)
        } else {
            spawner.take_full(grouping, rng)
        };
        if let Some(group) = group {
            self.start_spawned(&group);
        } else if let Some(core) = self.core_for_walker() {
            self.start_walker(walker, core);
        } else if self.running.is_empty()
            && let Some(group) = self.gpu.spawner.take_any(grouping, self.gpu.rng)
        {
            self.start_spawned(&group);
        } else {
            return false;
        }
        true
    }

    /// A core with enough stack IDs for the next group, if a group is left.
    fn core_for_walker(&mut self) -> Option<usize> {
        let Gpu { dispatch, pools, rng, target, .. } = &mut self.gpu;
        let needed = if dispatch.stack_ids { dispatch.lanes(*target).count_ones() } else { 0 };
        let first = rng.usize(..pools.len());
        let mut cores = (first..pools.len()).chain(0..first);
        cores.find(|&core| self.groups_started < self.groups && pools[core].available() >= needed)
    }

    /// The ID of the walker's next group.
    fn next_group(&mut self) -> [u32; 3] {
        let index = (self.group_order.0 + self.groups_started * self.group_order.1) % self.groups;
        self.groups_started += 1;
        let [width, height, _] = self.gpu.dispatch.groups.map(u64::from);
        let id = [index % width, index / width % height, index / width / height];
        std::array::from_fn(|axis| {
            self.gpu.dispatch.first_group[axis].wrapping_add(id[axis] as u32)
        })
    }

    /// Starts a workgroup if one is left and a core has slots for all its threads, and says whether
    /// it did.
    fn start_workgroup(&mut self, shape: &Workgroup) -> bool {
        let cores = self.gpu.pools.len();
        let first = self.gpu.rng.usize(..cores);
        let has_room = |&core: &usize| {
            let taken = self.taken_slots().filter(|slot| slot.core == core).count() as u32;
            taken + shape.threads() <= ThreadSlot::per_core(self.gpu.target)
        };
        let core = (first..cores).chain(0..first).find(has_room);
        let Some(core) = core.filter(|_| self.groups_started < self.groups) else { return false };
        let (id, group) = (self.next_group(), self.workgroups.len());
        self.workgroups.push(Group::new(shape, self.gpu.rng.u64(..), self.gpu.options.finds_races));
        for index in 0..shape.threads() {
            let mut thread = self.assign_slot(
                core,
                (shape.lanes(index), self.register_file),
                HeldIds::default(),
            );
            thread.deliver_walker_payload(id, index, self.gpu.dispatch);
            let first = index * shape.simd_width;
            thread
                .identify(self.gpu.followed, |lane| Invocation { group: id, index: first + lane });
            self.workgroups[group].add(thread);
        }
        true
    }

    fn start_walker(&mut self, kernel: &'a DecodedKernel, core: usize) {
        let (dispatch, group) = (self.gpu.dispatch, self.next_group());
        let lanes = dispatch.lanes(self.gpu.target);
        let invocation = |index| Invocation { group, index };
        let mut held_ids = HeldIds::default();
        if dispatch.stack_ids {
            for lane in lanes_of(lanes) {
                let (stack_id, invocation) = (self.gpu.pools[core].take(), invocation(lane as u32));
                held_ids.put(lane, Ray { stack_id, age: 0, invocation });
            }
        }
        let mut thread = self.assign_slot(core, (lanes, self.register_file), held_ids);
        thread.deliver_walker_payload(group, 0, dispatch);
        thread.identify(self.gpu.followed, invocation);
        self.running.push((kernel, thread));
    }

    fn start_spawned(&mut self, group: &SpawnedThread) {
        let file = group.callee.register_file(self.gpu.target).expect("the spawn was checked");
        let mut thread =
            self.assign_slot(group.core, (group.held_ids.lanes(), file), group.held_ids);
        thread.deliver_spawn_payload(&group.callee);
        thread.identify(self.gpu.followed, |lane| group.held_ids.rays[lane as usize].invocation);
        let start = DecodedKernel::at(self.gpu.kernels, group.callee.ksp.kernel());
        let (kernel, step) = start.expect("the spawn was checked when it was sent");
        thread.start_at(step);
        self.running.push((kernel, thread));
    }

    fn taken_slots(&self) -> impl Iterator<Item = ThreadSlot> {
        let of_groups = self.workgroups.iter().flat_map(|group| group.slots.iter().copied());
        self.running.iter().map(|(_, thread)| thread.slot).chain(of_groups)
    }

    fn assign_slot(
        &mut self,
        core: usize,
        shape: (u32, RegisterFile),
        held_ids: HeldIds,
    ) -> Box<Thread> {
        let dss = self.gpu.options.dss_ids[core];
        let slot = loop {
            let slot = ThreadSlot::random(self.gpu.target, core, dss, self.gpu.rng);
            if self.taken_slots().all(|taken| taken != slot) {
                break slot;
            }
        };
        // A thread's stores complete before its slot, and so its sync stacks, go to another thread
        // (raytracing.md D19).
        if let Some(index) = self.late.iter().position(|late| late.slots.contains(&slot)) {
            self.land(index);
        }
        self.gpu.counts.threads += 1;
        let mut thread = self.spare.pop().unwrap_or_else(|| Box::new(Thread::new(self.gpu.target)));
        thread.start(slot, shape, held_ids, &mut self.gpu);
        thread
    }
}
