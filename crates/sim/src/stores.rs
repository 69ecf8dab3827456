//! Stores that no fence has covered yet (raytracing.md 6.2).
//!
//! A running thread writes straight to memory, so its own loads need no lookup, and logs what it
//! overwrote. Whenever it stops running the log is played backwards, which hides those stores from
//! everyone else.
//!
//! A fence of group scope moves stores to a log of the workgroup's, which is played in the same way
//! around the turns of all its threads.

use std::collections::VecDeque;
use std::ops::Range;

use super::eu::{Scoreboard, Ticket};
use super::fault::Result;
use super::memory::Memory;
use super::stack_ids::IdSet;

/// The most that one entry holds: a lane's widest vector.
pub(super) const STORE_BYTES: usize = 32;
/// Past this many stores on one port, the oldest lands by itself. The log is replayed at every
/// turn, so a loop that stores without a fence would otherwise take quadratic time.
const CAPACITY: usize = 4096;

/// The data ports through which messages reach memory. A fence covers only the stores of its own
/// port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Port {
    Untyped,
    /// Images, through `tgm` or `dc1`.
    Typed,
}

#[derive(Clone, Copy)]
pub(super) struct Store {
    address: u64,
    length: usize,
    /// The old contents while the store is shown, the new ones while it is hidden.
    bytes: [u8; STORE_BYTES],
    /// The stack ID whose memory this is, if any.
    owner: IdSet,
}

impl Store {
    fn overlaps(&self, range: &Range<u64>) -> bool {
        self.address < range.end && range.start < self.address + self.length as u64
    }

    /// Makes a hidden store visible, or the reverse.
    pub(super) fn toggle(&mut self, memory: &mut Memory) {
        let swapped = memory.swap(self.address, &mut self.bytes[..self.length]);
        swapped.expect("the store succeeded once, and nothing is ever unmapped");
    }
}

#[derive(Default)]
struct Log {
    stores: VecDeque<Store>,
    /// How many stores have landed, and so left the front of the log.
    landed: usize,
}

impl Log {
    fn take_until(&mut self, position: usize) -> impl Iterator<Item = Store> {
        let count = position.saturating_sub(self.landed);
        self.landed += count;
        self.stores.drain(..count)
    }

    fn land_until(&mut self, position: usize) {
        drop(self.take_until(position));
    }

    /// The position after the last store to `range`.
    fn end_of_stores_to(&self, range: &Range<u64>) -> Option<usize> {
        let last = self.stores.iter().rposition(|store| store.overlaps(range))?;
        Some(self.landed + last + 1)
    }
}

/// A log for each [`Port`].
#[derive(Default)]
pub(super) struct Logs([Log; 2]);

impl Logs {
    pub(super) fn hide(&mut self, memory: &mut Memory) {
        for log in self.0.iter_mut().rev() {
            log.stores.iter_mut().rev().for_each(|store| store.toggle(memory));
        }
    }

    pub(super) fn show(&mut self, memory: &mut Memory) {
        for log in &mut self.0 {
            log.stores.iter_mut().for_each(|store| store.toggle(memory));
        }
    }

    pub(super) fn abandon(&mut self) -> impl Iterator<Item = Store> {
        self.0.iter_mut().flat_map(|log| log.stores.drain(..))
    }
}

/// Who sees the stores that a fence has covered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Audience {
    Workgroup,
    Everyone,
}

struct OpenFence {
    port: Port,
    audience: Audience,
    response: Ticket,
    /// The position in the log of the first store after it.
    covers: usize,
}

/// One thread's pending stores.
#[derive(Default)]
pub(super) struct PendingStores {
    logs: Logs,
    /// The logs of its workgroup, which it borrows for its turn.
    pub group: Logs,
    fences: Vec<OpenFence>,
    /// The position in the log of image stores up to which they land before the next turn.
    uncached_images: usize,
}

impl PendingStores {
    pub(super) fn store(
        &mut self,
        memory: &mut Memory,
        port: Port,
        address: u64,
        data: &[u8],
        owner: IdSet,
    ) -> Result<()> {
        let mut store = Store { address, length: data.len(), bytes: [0; STORE_BYTES], owner };
        memory.read(address, &mut store.bytes[..data.len()])?;
        memory.write(address, data)?;
        let log = &mut self.logs.0[port as usize];
        log.stores.push_back(store);
        if log.stores.len() > CAPACITY {
            let oldest = log.landed;
            self.land_until(port, oldest + 1);
        }
        Ok(())
    }

    /// The workgroup's stores are older than the thread's, and so land first.
    fn land_until(&mut self, port: Port, position: usize) {
        self.group.0[port as usize].stores.clear();
        self.logs.0[port as usize].land_until(position);
    }

    fn share_until(&mut self, port: Port, position: usize) {
        let group = &mut self.group.0[port as usize];
        group.stores.extend(self.logs.0[port as usize].take_until(position));
        group.land_until(group.landed + group.stores.len().saturating_sub(CAPACITY));
    }

    /// Notes a fence, which takes effect only once its response has been waited for.
    pub(super) fn fence(&mut self, port: Port, audience: Audience, response: Ticket) {
        let log = &self.logs.0[port as usize];
        let covers = log.landed + log.stores.len();
        self.fences.push(OpenFence { port, audience, response, covers });
    }

    /// An image store past L1 needs no fence to be seen in the end. It still may arrive after the
    /// messages that follow it, so it waits for the thread's next turn.
    pub(super) fn land_images_soon(&mut self) {
        let log = &self.logs.0[Port::Typed as usize];
        self.uncached_images = log.landed + log.stores.len();
    }

    /// Lands the stores of every fence that has responded.
    pub(super) fn settle(&mut self, scoreboard: &Scoreboard) {
        while let Some(index) = self.fences.iter().position(|it| scoreboard.is_done(it.response)) {
            let OpenFence { port, audience, covers, .. } = self.fences.remove(index);
            match audience {
                Audience::Workgroup => self.share_until(port, covers),
                Audience::Everyone => self.land_until(port, covers),
            }
        }
    }

    /// Lands the stores to `range`, and all earlier stores, so that an atomic or a store past L1
    /// can follow.
    pub(super) fn land_before_atomic(&mut self, range: Range<u64>) {
        for port in [Port::Untyped, Port::Typed] {
            let group = &mut self.group.0[port as usize];
            if let Some(end) = self.logs.0[port as usize].end_of_stores_to(&range) {
                self.land_until(port, end);
            } else if let Some(end) = group.end_of_stores_to(&range) {
                group.land_until(end);
            }
        }
    }

    fn untyped(&self) -> impl Iterator<Item = &Store> {
        [&self.group, &self.logs]
            .into_iter()
            .flat_map(|logs| &logs.0[Port::Untyped as usize].stores)
    }

    /// The address of a pending store within `range`.
    pub(super) fn within(&self, range: Range<u64>) -> Option<u64> {
        self.untyped().find(|store| store.overlaps(&range)).map(|store| store.address)
    }

    /// The address of a pending store to the memory of one of `ids`.
    pub(super) fn owned_by(&self, ids: IdSet) -> Option<u64> {
        self.untyped().find(|store| store.owner.intersects(ids)).map(|store| store.address)
    }

    pub(super) fn hide(&mut self, memory: &mut Memory) {
        self.logs.hide(memory);
    }

    pub(super) fn show(&mut self, memory: &mut Memory) {
        self.logs.show(memory);
        if self.uncached_images > self.logs.0[Port::Typed as usize].landed {
            self.land_until(Port::Typed, self.uncached_images);
        }
    }

    /// Gives up the hidden stores of a thread that has ended, oldest first.
    pub(super) fn abandon(&mut self) -> Vec<Store> {
        self.fences.clear();
        self.uncached_images = 0;
        self.logs.abandon().collect()
    }
}
