//! Stack IDs: each core's finite pool, and who may touch an ID's memory (raytracing.md 5).

use xelift_device::{Invocation, StackMemory};

use super::fault::{Fault, FaultKind, Result};

/// How many stack IDs each core has room for in memory.
pub(super) const STACK_IDS: u32 = 2048;
/// No thread with stack IDs is wider.
pub(super) const MOST_LANES: usize = 16;

/// A lane of the launch, on its way from thread to thread.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Ray {
    pub stack_id: u16,
    /// How many instructions its earlier threads ran, for the limit that stops endless loops.
    pub age: u64,
    pub invocation: Invocation,
}

/// One core's unused IDs.
pub(super) struct Pool {
    released: Vec<u16>,
    /// How many IDs have never been used.
    fresh: u32,
    /// Scatters the fresh IDs over the whole range.
    salt: u32,
}

impl Pool {
    pub(super) fn new(size: u32, rng: &mut fastrand::Rng) -> Self {
        Self { released: Vec::new(), fresh: size, salt: rng.u32(..STACK_IDS) }
    }

    pub(super) fn available(&self) -> u32 {
        self.released.len() as u32 + self.fresh
    }

    /// Prefers an ID that was just released: that is when a late store does harm.
    pub(super) fn take(&mut self) -> u16 {
        self.released.pop().unwrap_or_else(|| {
            self.fresh -= 1;
            ((self.fresh * 37 + self.salt) % STACK_IDS) as u16
        })
    }

    pub(super) fn release(&mut self, id: u16) {
        self.released.push(id);
    }
}

/// Some of a thread's IDs, by the lanes that they arrived in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct IdSet(u16);

impl IdSet {
    pub(super) const EMPTY: Self = Self(0);

    pub(super) fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(super) fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// The IDs that a thread arrived with, and which of them it still owns.
#[derive(Clone, Copy, Default)]
pub(super) struct HeldIds {
    pub rays: [Ray; MOST_LANES],
    arrived: u16,
    owned: u16,
}

impl HeldIds {
    pub(super) fn put(&mut self, lane: usize, ray: Ray) {
        self.rays[lane] = ray;
        self.arrived |= 1 << lane;
        self.owned |= 1 << lane;
    }

    pub(super) fn lanes(&self) -> u32 {
        self.arrived.into()
    }

    /// The lane that `id` arrived in, or a fault if the thread does not own it. `lane` is tried
    /// first.
    fn find(&self, id: u16, lane: usize, action: impl Fn() -> String) -> Result<usize> {
        let holds =
            |set: u16, index: usize| set >> index & 1 == 1 && self.rays[index].stack_id == id;
        if lane < MOST_LANES && holds(self.owned, lane) {
            return Ok(lane);
        }
        (0..MOST_LANES).find(|&index| holds(self.owned, index)).ok_or_else(|| {
            let had = (0..MOST_LANES).any(|index| holds(self.arrived, index));
            let why = if had { "has already given away" } else { "never owned" };
            let message = format!("{} stack ID {id}, which this thread {why}", action());
            Fault::new(FaultKind::StackIdNotOwned, message)
        })
    }

    pub(super) fn give_away(&mut self, id: u16, lane: usize) -> Result<(Ray, IdSet)> {
        let index = self.find(id, lane, || "the message gives away".to_owned())?;
        self.owned &= !(1 << index);
        Ok((self.rays[index], IdSet(1 << index)))
    }

    pub(super) fn check_none_left(&self) -> Result<()> {
        if self.owned == 0 {
            return Ok(());
        }
        let lane = self.owned.trailing_zeros() as usize;
        let id = self.rays[lane].stack_id;
        let message =
            format!("the thread ends without tracing, spawning or releasing stack ID {id}");
        Err(Fault::new(FaultKind::StackIdLeaked, message).in_lane(lane))
    }
}

/// The memory that is known to go with stack IDs.
pub(super) struct StackMap {
    arrays: Vec<StackMemory>,
    slots: u64,
}

impl StackMap {
    pub(super) fn new(arrays: &[StackMemory], dss_bound: u32) -> Self {
        Self { arrays: arrays.to_vec(), slots: (dss_bound * STACK_IDS).into() }
    }

    pub(super) fn add(&mut self, array: StackMemory) {
        if !self.arrays.contains(&array) {
            self.arrays.push(array);
        }
    }

    /// The ID whose memory a lane's access is in, which the thread must own.
    #[inline]
    pub(super) fn owner(
        &self,
        address: u64,
        length: usize,
        dss: u8,
        held_ids: &HeldIds,
        lane: usize,
    ) -> Result<IdSet> {
        for array in &self.arrays {
            let (offset, stride) = (address.wrapping_sub(array.base), u64::from(array.stride));
            if offset >= self.slots * stride {
                continue;
            }
            let (slot, ids) = (offset / stride, u64::from(STACK_IDS));
            let id = (slot % ids) as u16;
            let problem = if slot / ids != u64::from(dss) {
                format!("belongs to DSS {}, but this thread is on DSS {dss}", slot / ids)
            } else if offset % stride + length as u64 > stride {
                format!("is too near the end of the {stride} bytes of stack ID {id}")
            } else {
                let action = || format!("address {address:#x} belongs to");
                return Ok(IdSet(1 << held_ids.find(id, lane, action)?));
            };
            let message = format!("address {address:#x} {problem}");
            return Err(Fault::new(FaultKind::StackIdNotOwned, message));
        }
        Ok(IdSet::EMPTY)
    }
}
