//! Runs a job for each shader or kernel, on one thread or several.

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use super::pass::Timer;
use super::{Pass, PassTimes};
use crate::Result;
use crate::codegen::{Context, Solver};
use crate::simplify::Simplifier;

/// With fewer, starting and joining a thread for each step costs more than the thread saves.
const INSTRUCTIONS_PER_THREAD: usize = 3000;

thread_local! {
    /// regalloc2's buffers cannot move to another thread, so they wait here between compilations.
    static IDLE_SOLVER: Cell<Option<Solver>> = const { Cell::new(None) };
}

/// What one thread works with.
pub(crate) struct Worker<'a> {
    pub times: Timer,
    /// Taken when they are first needed, and given back with the worker.
    buffers: Option<Buffers>,
    shared: &'a Threads,
}

/// The code generator's buffers.
pub(super) struct Buffers {
    pub context: Context,
    pub solver: Solver,
}

/// What a compiler's compilations share.
pub(super) struct Threads {
    pub count: NonZeroUsize,
    /// The buffers that no thread is using.
    idle: Mutex<Vec<Context>>,
}

/// The threads of one compilation. They are started for each step, and only if it is large enough.
pub(crate) struct ThreadPool<'a> {
    /// The calling thread's worker. It also gathers the times of the other threads.
    caller: Worker<'a>,
    /// How many more threads are worth starting.
    others: usize,
    /// How many more it may start.
    most_others: usize,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    // No job runs under these locks, so what they guard is whole even after a panic.
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Threads {
    pub(super) fn new() -> Self {
        Self { count: NonZeroUsize::MIN, idle: Mutex::default() }
    }

    pub(super) fn pool(&self) -> ThreadPool<'_> {
        ThreadPool {
            caller: self.worker(Timer::default()),
            others: 0,
            most_others: self.count.get() - 1,
        }
    }

    fn worker(&self, times: Timer) -> Worker<'_> {
        Worker { times, buffers: None, shared: self }
    }
}

impl Worker<'_> {
    /// Runs a whole compilation as one job, in a pool of this thread alone.
    pub(super) fn alone<T>(&mut self, work: impl FnOnce(&mut ThreadPool) -> T) -> T {
        let caller = std::mem::replace(self, self.shared.worker(Timer::default()));
        let mut pool = ThreadPool { caller, others: 0, most_others: 0 };
        let result = work(&mut pool);
        *self = pool.caller;
        result
    }

    /// Runs a step that needs the simplifier, and gives its time to a pass.
    pub(crate) fn simplify<T>(&mut self, pass: Pass, work: impl FnOnce(&mut Simplifier) -> T) -> T {
        let (times, buffers) = self.parts();
        times.time(pass, || work(&mut buffers.context.simplifier))
    }

    pub(super) fn parts(&mut self) -> (&mut Timer, &mut Buffers) {
        let buffers = self.buffers.get_or_insert_with(|| {
            let context = lock(&self.shared.idle).pop().unwrap_or_default();
            Buffers { context, solver: IDLE_SOLVER.take().unwrap_or_default() }
        });
        (&mut self.times, buffers)
    }
}

impl Drop for Worker<'_> {
    fn drop(&mut self) {
        // A panic may have left anything in them.
        if let Some(buffers) = self.buffers.take().filter(|_| !thread::panicking()) {
            lock(&self.shared.idle).push(buffers.context);
            IDLE_SOLVER.set(Some(buffers.solver).filter(Solver::is_small));
        }
    }
}

impl ThreadPool<'_> {
    /// Takes as many threads as this many instructions keep busy.
    pub(super) fn size_for(&mut self, instructions: usize) {
        self.others = self.most_others.min(instructions / INSTRUCTIONS_PER_THREAD);
    }

    /// The results in the order of the items, or the error of the first item that has one.
    pub(crate) fn map<
        I: IntoIterator<IntoIter: ExactSizeIterator + DoubleEndedIterator + Send>,
        R: Send,
    >(
        &mut self,
        items: I,
        job: impl Fn(&mut Worker, I::Item) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let items = items.into_iter();
        match self.others.min(items.len().saturating_sub(1)) {
            0 => {
                // Results are large, and collecting ones that can fail would grow the list in steps.
                let mut results = Vec::with_capacity(items.len());
                for item in items {
                    results.push(job(&mut self.caller, item)?);
                }
                Ok(results)
            }
            others => self.share(others, items, job),
        }
    }

    /// The caller works from the front and the others from the back. So a shader tends to stay
    /// with the thread whose heap it is in, and threads seldom wait for each other's allocator.
    fn share<T, R: Send>(
        &mut self,
        others: usize,
        items: impl ExactSizeIterator<Item = T> + DoubleEndedIterator + Send,
        job: impl Fn(&mut Worker, T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let mut results: Vec<_> = (0..items.len()).map(|_| None).collect();
        let queue = Mutex::new(items.zip(&mut results));
        let work = |worker: &mut Worker, take: fn(&mut _) -> _| {
            for (item, result) in std::iter::from_fn(|| take(&mut *lock(&queue))) {
                if Option::insert(result, job(worker, item)).is_err() {
                    break;
                }
            }
        };
        let (shared, times) = (self.caller.shared, Mutex::new(self.caller.times.fork()));
        let join_in = || {
            let mut worker = shared.worker(lock(&times).fork());
            work(&mut worker, DoubleEndedIterator::next_back);
            lock(&times).join(&worker.times);
        };
        thread::scope(|scope| {
            for _ in 0..others {
                // If the system refuses a thread, the others do its share.
                _ = thread::Builder::new().spawn_scoped(scope, join_in);
            }
            work(&mut self.caller, Iterator::next);
        });
        self.caller.times.join(&lock(&times));
        results.into_iter().flatten().collect()
    }

    /// Runs a step that cannot be shared on the calling thread, and gives its time to a pass.
    pub(crate) fn time<T>(&mut self, pass: Pass, work: impl FnOnce() -> T) -> T {
        self.caller.times.time(pass, work)
    }

    /// Makes it measure the passes.
    pub(super) fn timed(mut self) -> Self {
        self.caller.times = Timer(Some(PassTimes::default()));
        self
    }

    /// How long each pass has taken, if it is [timed](Self::timed).
    pub(super) fn times(&self) -> PassTimes {
        self.caller.times.0.clone().unwrap_or_default()
    }
}
