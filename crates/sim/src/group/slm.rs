//! A workgroup's shared local memory, and the check that its threads do not race for it.
//!
//! Each thread numbers its messages. When it signals a barrier, it publishes how many of them have
//! finished. Each byte remembers who used it last, and in which message. Another thread may then
//! use the byte in a conflicting way only if it has passed a barrier that published that message.
//! So a race is found whatever order the threads happen to run in.

use crate::eu::{Scoreboard, Ticket};
use crate::fault::{Fault, FaultKind, Result};
use crate::noise;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Read,
    Write,
    Atomic,
}

impl Use {
    const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Atomic];

    fn conflicts_with(self, other: Self) -> bool {
        self != other || self == Self::Write
    }
}

/// A thread's message. The numbers start at 1, so the default is one that has always finished.
#[derive(Clone, Copy, Default)]
struct Stamp {
    thread: u8,
    message: u32,
}

/// For each [`Use`] of a byte: the latest, and the latest by any other thread. Whichever thread
/// comes next, one of the two is somebody else's.
type History = [[Stamp; 2]; Use::ALL.len()];

/// The numbers up to which a thread's messages are known to have finished.
#[derive(Clone, Copy, Default)]
struct Finished {
    reads: u32,
    /// Only a fence shows that a store or an atomic has finished.
    writes: u32,
}

#[derive(Clone, Default)]
struct Client {
    sent: u32,
    /// The number of the last message before a fence that has responded.
    fenced: u32,
    /// The fences and the loads that may not have responded, each after the message of this number.
    fences: Vec<(Ticket, u32)>,
    loads: Vec<(Ticket, u32)>,
    /// What it published for the threads that have passed an even and an odd number of barriers.
    /// No thread is more than one barrier ahead of another.
    published: [Finished; 2],
}

impl Client {
    fn forget_responses(&mut self, scoreboard: &Scoreboard) {
        let responded = self.fences.iter().filter(|fence| scoreboard.is_done(fence.0));
        self.fenced = responded.fold(self.fenced, |fenced, fence| fenced.max(fence.1));
        self.fences.retain(|fence| !scoreboard.is_done(fence.0));
        self.loads.retain(|load| !scoreboard.is_done(load.0));
    }
}

#[derive(Default)]
pub(crate) struct Slm {
    bytes: Vec<u8>,
    /// It grows as far as the threads reach.
    histories: Vec<History>,
    clients: Vec<Client>,
    finds_races: bool,
}

impl Slm {
    /// `size` bytes of the garbage that `key` picks.
    pub fn new(size: usize, threads: usize, key: u64, finds_races: bool) -> Self {
        let runs = (0..).flat_map(|run| noise::bytes(noise::mix(key, run), 1024));
        Self {
            bytes: runs.copied().take(size).collect(),
            histories: Vec::new(),
            clients: vec![Client::default(); threads],
            finds_races,
        }
    }

    /// Begins a load, store or atomic, to which the following calls of [`Self::access`] belong.
    pub fn begin(&mut self, thread: usize, scoreboard: &Scoreboard, load: Option<Ticket>) {
        let client = &mut self.clients[thread];
        client.forget_responses(scoreboard);
        client.loads.extend(load.map(|response| (response, client.sent)));
        client.sent = client.sent.saturating_add(1);
    }

    pub fn fence(&mut self, thread: usize, scoreboard: &Scoreboard, response: Ticket) {
        let client = &mut self.clients[thread];
        client.forget_responses(scoreboard);
        client.fences.push((response, client.sent));
    }

    /// The thread signals a barrier, after having passed `passed` barriers.
    pub fn publish(&mut self, thread: usize, scoreboard: &Scoreboard, passed: u64) {
        let client = &mut self.clients[thread];
        client.forget_responses(scoreboard);
        let reads = client.loads.first().map_or(client.sent, |load| load.1);
        client.published[(passed + 1) as usize % 2] =
            Finished { reads: reads.max(client.fenced), writes: client.fenced };
    }

    /// The bytes at `offset`, if a thread that has passed so many barriers may use them this way.
    pub fn access(
        &mut self,
        (thread, passed): (usize, u64),
        usage: Use,
        offset: u64,
        length: usize,
    ) -> Result<&mut [u8]> {
        let size = self.bytes.len();
        if offset + length as u64 > size as u64 {
            let message =
                format!("offset {offset} is outside the {size} bytes of shared local memory");
            return Err(Fault::new(FaultKind::Memory, message));
        }
        let range = offset as usize..offset as usize + length;
        if !self.finds_races {
            return Ok(&mut self.bytes[range]);
        }
        if self.histories.len() < range.end {
            self.histories.resize(range.end, History::default());
        }
        let stamp = Stamp { thread: thread as u8, message: self.clients[thread].sent };
        for byte in range.clone() {
            let history = &mut self.histories[byte];
            for earlier in Use::ALL.into_iter().filter(|&earlier| usage.conflicts_with(earlier)) {
                for other in history[earlier as usize] {
                    let Finished { reads, writes } =
                        self.clients[usize::from(other.thread)].published[passed as usize % 2];
                    let finished = if earlier == Use::Read { reads } else { writes };
                    if other.message > finished && other.thread != stamp.thread {
                        return Err(race(byte, (stamp, usage), (other, earlier)));
                    }
                }
            }
            let [latest, by_another] = &mut history[usage as usize];
            if latest.thread != stamp.thread {
                *by_another = *latest;
            }
            *latest = stamp;
        }
        Ok(&mut self.bytes[range])
    }
}

#[cold]
fn race(byte: usize, (stamp, usage): (Stamp, Use), (other, earlier): (Stamp, Use)) -> Fault {
    let message = format!(
        "thread {} of the workgroup {} byte {byte} of shared local memory, which thread {} {}, \
         with no fence and barrier between them",
        stamp.thread,
        ["reads", "writes", "atomically updates"][usage as usize],
        other.thread,
        ["has read", "has written", "has atomically updated"][earlier as usize],
    );
    Fault::new(FaultKind::DataRace, message)
}
