//! A workgroup: threads on one Xe core, which share local memory and a barrier.

mod barrier;
mod slm;

pub(crate) use slm::Use;

use xelift_device::Workgroup;

use crate::eu::{DecodedKernel, Outcome, Thread, ThreadSlot};
use crate::fault::Result;
use crate::launch::Gpu;
use crate::stores::{Logs, Store};
use barrier::Barrier;
use slm::Slm;

/// Turns last up to 2 to the power of a number in this range. Short turns interleave the threads
/// within the few instructions that often lie between two barriers.
const TURN_EXPONENTS: std::ops::RangeInclusive<u32> = 3..=12;

/// What the messages of a group's threads act on.
pub(crate) struct Shared {
    pub slm: Slm,
    pub barrier: Barrier,
}

impl Shared {
    /// That of a thread which is in no workgroup: no memory and no barrier.
    pub fn none() -> Self {
        Self { slm: Slm::new(0, 1, 0, true), barrier: Barrier::default() }
    }
}

pub(crate) struct Group {
    shared: Shared,
    /// The slots that it occupies until its last thread has ended.
    pub slots: Vec<ThreadSlot>,
    ready: Vec<Box<Thread>>,
    /// The threads at a `sync.bar`.
    waiting: Vec<Box<Thread>>,
    pub ended: Vec<Box<Thread>>,
    /// The stores that only a fence of group scope has covered.
    stores: Logs,
}

impl Group {
    pub fn new(shape: &Workgroup, garbage: u64, finds_races: bool) -> Self {
        let threads = shape.threads() as usize;
        Self {
            shared: Shared {
                slm: Slm::new(shape.slm_bytes as usize, threads, garbage, finds_races),
                barrier: Barrier::new(if shape.has_barrier { threads } else { 0 }),
            },
            slots: Vec::new(),
            ready: Vec::new(),
            waiting: Vec::new(),
            ended: Vec::new(),
            stores: Logs::default(),
        }
    }

    pub fn add(&mut self, thread: Box<Thread>) {
        self.slots.push(thread.slot);
        self.ready.push(thread);
    }

    pub fn has_ended(&self) -> bool {
        self.ready.is_empty()
    }

    /// Gives up to `turns` turns to threads picked at random. Before and after, the stores that the
    /// group keeps to itself are hidden.
    pub fn run(&mut self, kernel: &DecodedKernel, gpu: &mut Gpu, turns: usize) -> Result<()> {
        std::mem::swap(&mut gpu.group, &mut self.shared);
        self.stores.show(gpu.memory);
        let outcome = (0..turns).try_for_each(|_| match self.has_ended() {
            true => Ok(()),
            false => self.run_turn(kernel, gpu),
        });
        self.stores.hide(gpu.memory);
        std::mem::swap(&mut gpu.group, &mut self.shared);
        outcome
    }

    fn run_turn(&mut self, kernel: &DecodedKernel, gpu: &mut Gpu) -> Result<()> {
        let mut thread = self.ready.swap_remove(gpu.rng.usize(..self.ready.len()));
        let longest = 1 << gpu.rng.u32(TURN_EXPONENTS);
        let turn = gpu.rng.u64(1..=longest);
        std::mem::swap(&mut thread.pending.group, &mut self.stores);
        let outcome = thread.run(kernel, gpu, turn);
        std::mem::swap(&mut thread.pending.group, &mut self.stores);
        match outcome {
            Ok(Outcome::Running) => self.ready.push(thread),
            Ok(Outcome::AtBarrier) => self.waiting.push(thread),
            Ok(Outcome::Ended) | Err(_) => self.ended.push(thread),
        }
        outcome?;
        let barrier = &mut gpu.group.barrier;
        self.ready.extend(self.waiting.extract_if(.., |thread| barrier.try_pass(thread.index)));
        match self.waiting.first() {
            Some(thread) if self.ready.is_empty() => {
                Err(thread.blame_previous(kernel, barrier.deadlock()))
            }
            _ => Ok(()),
        }
    }

    /// Gives up the hidden stores of a group that has ended or been stopped, oldest first.
    pub fn abandon_stores(&mut self) -> Vec<Store> {
        let threads = [&mut self.ended, &mut self.ready, &mut self.waiting].into_iter().flatten();
        let unfenced = threads.flat_map(|thread| thread.pending.abandon());
        self.stores.abandon().chain(unfenced).collect()
    }
}
