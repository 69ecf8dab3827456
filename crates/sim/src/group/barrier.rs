//! A workgroup's barrier (compute.md section 4).
//!
//! A thread signals with a message and later waits with `sync.bar`. A phase of the barrier is
//! complete once all threads have signalled.

use xelift_isa::Target;

use crate::fault::{Fault, FaultKind, Result};

/// In dword 2 of the message: count only the threads that have not ended.
const ACTIVE_THREADS_ONLY: u32 = 1 << 8;

#[derive(Clone, Copy, Default)]
struct Participant {
    /// How many phases it has waited for.
    passed: u64,
    has_signalled: bool,
}

#[derive(Default)]
pub(crate) struct Barrier {
    /// Empty if the dispatch has no barrier.
    participants: Vec<Participant>,
    completed: u64,
    /// How many threads have signalled in the current phase.
    signals: usize,
    /// The first of these threads, and the byte offset of its message.
    first: (usize, u32),
}

fn misuse(message: impl Into<String>) -> Fault {
    Fault::new(FaultKind::Barrier, message)
}

impl Barrier {
    pub fn new(threads: usize) -> Self {
        Self { participants: vec![Participant::default(); threads], ..Self::default() }
    }

    /// Checks dword 2 of a message, which counts the threads that signal and those that wait.
    pub fn check_payload(&self, target: Target, found: u32) -> Result<()> {
        let threads = self.participants.len() as u32;
        if threads == 0 {
            return Err(misuse("the kernel signals a barrier, but its dispatch has none"));
        }
        let optional =
            if target.description().has_active_thread_barriers { ACTIVE_THREADS_ONLY } else { 0 };
        let expected = threads << 24 | threads << 16;
        if found & !optional == expected {
            return Ok(());
        }
        Err(misuse(format!(
            "dword 2 of the barrier message is {found:#010x}, but {threads} threads need \
             {expected:#010x}"
        )))
    }

    /// Notes the message at byte `offset` of the kernel.
    pub fn signal(&mut self, thread: usize, offset: u32) -> Result<()> {
        if std::mem::replace(&mut self.participants[thread].has_signalled, true) {
            return Err(misuse("the thread signals the barrier again before its `sync.bar`"));
        }
        if self.signals == 0 {
            self.first = (thread, offset);
        }
        // Hardware would let them pass, but Vulkan demands that all reach the same barrier.
        if let (other, elsewhere) = self.first
            && elsewhere != offset
        {
            return Err(misuse(format!(
                "not all threads reach this barrier: thread {thread} of the workgroup is here, \
                 and thread {other} at the barrier at byte {elsewhere}"
            )));
        }
        self.signals += 1;
        if self.signals == self.participants.len() {
            (self.signals, self.completed) = (0, self.completed + 1);
        }
        Ok(())
    }

    fn has_signalled(&self, thread: usize) -> bool {
        self.participants.get(thread).is_some_and(|participant| participant.has_signalled)
    }

    pub fn check_may_wait(&self, thread: usize) -> Result<()> {
        if self.has_signalled(thread) {
            return Ok(());
        }
        Err(misuse("`sync.bar` waits for ever, since the thread has sent no barrier message"))
    }

    pub fn check_may_end(&self, thread: usize) -> Result<()> {
        if !self.has_signalled(thread) {
            return Ok(());
        }
        Err(misuse("the thread ends between a barrier message and its `sync.bar`"))
    }

    /// Lets a waiting thread pass if its phase is complete, and says whether it was.
    pub fn try_pass(&mut self, thread: usize) -> bool {
        let participant = &mut self.participants[thread];
        let is_complete = participant.passed < self.completed;
        if is_complete {
            *participant = Participant { passed: self.completed, has_signalled: false };
        }
        is_complete
    }

    /// How many phases a thread has waited for.
    pub fn passed(&self, thread: usize) -> u64 {
        self.participants.get(thread).map_or(0, |participant| participant.passed)
    }

    /// The fault of a group whose remaining threads all wait.
    pub fn deadlock(&self) -> Fault {
        let absent = self.participants.iter().take_while(|thread| thread.has_signalled).count();
        misuse(format!(
            "not all threads reach this barrier: thread {absent} of the workgroup has ended"
        ))
    }
}
