//! Runs a job for each shader or kernel, on one thread or several.

use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::{Pass, PassTimes};
use crate::Result;
use crate::codegen::{Context, Solver};

/// Starting a thread for each step of a compilation costs as much as a few hundred instructions.
const INSTRUCTIONS_PER_HELPER: usize = 1000;

/// What one thread works with.
pub(super) struct Worker {
    pub times: PassTimes,
    pub context: Context,
    pub solver: Solver,
}

/// What a compiler's compilations share.
pub(super) struct Workers {
    pub threads: NonZeroUsize,
    /// The buffers that no thread is using.
    idle: Mutex<Vec<Context>>,
}

/// The workers of one compilation.
pub(super) struct Crew<'a> {
    workers: &'a Workers,
    /// That of the calling thread. It also gathers the times of the others.
    leader: Worker,
    /// How many more threads are worth starting.
    helpers: usize,
    /// How long the calling thread has been in [`Self::map`].
    mapping: Duration,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    // No job runs under these locks, so what they guard is whole even after a panic.
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Workers {
    pub(super) fn new() -> Self {
        Self { threads: NonZeroUsize::MIN, idle: Mutex::default() }
    }

    pub(super) fn crew(&self) -> Crew<'_> {
        Crew { workers: self, leader: self.hire(), helpers: 0, mapping: Duration::ZERO }
    }

    fn hire(&self) -> Worker {
        let context = lock(&self.idle).pop().unwrap_or_default();
        Worker { times: PassTimes::default(), context, solver: Solver::default() }
    }

    fn dismiss(&self, worker: Worker) -> PassTimes {
        lock(&self.idle).push(worker.context);
        worker.times
    }
}

impl Crew<'_> {
    /// Takes as many threads as this many instructions keep busy.
    pub(super) fn expect(&mut self, instructions: usize) {
        self.helpers = (self.workers.threads.get() - 1).min(instructions / INSTRUCTIONS_PER_HELPER);
    }

    /// The results in the order of the items, or the error of the first item that has one.
    pub(super) fn map<I: IntoIterator<IntoIter: ExactSizeIterator + Send>, R: Send>(
        &mut self,
        items: I,
        job: impl Fn(&mut Worker, I::Item) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let (items, start) = (items.into_iter(), Instant::now());
        let results = match self.helpers.min(items.len().saturating_sub(1)) {
            0 => items.map(|item| job(&mut self.leader, item)).collect(),
            helpers => self.share(helpers, items, job),
        };
        self.mapping += start.elapsed();
        results
    }

    fn share<T, R: Send>(
        &mut self,
        helpers: usize,
        items: impl ExactSizeIterator<Item = T> + Send,
        job: impl Fn(&mut Worker, T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let mut results: Vec<_> = (0..items.len()).map(|_| None).collect();
        let queue = Mutex::new(items.zip(&mut results));
        let work = |worker: &mut Worker| {
            for (item, result) in std::iter::from_fn(|| lock(&queue).next()) {
                if result.insert(job(worker, item)).is_err() {
                    break;
                }
            }
        };
        let times = Mutex::new(PassTimes::default());
        let help = || {
            let mut worker = self.workers.hire();
            work(&mut worker);
            lock(&times).add(&self.workers.dismiss(worker));
        };
        thread::scope(|scope| {
            for _ in 0..helpers {
                // If the system refuses a thread, the others do its share.
                _ = thread::Builder::new().spawn_scoped(scope, help);
            }
            work(&mut self.leader);
        });
        self.leader.times.add(&lock(&times));
        results.into_iter().flatten().collect()
    }

    /// Gives a pass the time that `work` takes between its jobs, which time themselves.
    pub(super) fn time_alone<T>(&mut self, pass: Pass, work: impl FnOnce(&mut Self) -> T) -> T {
        let (start, before) = (Instant::now(), self.mapping);
        let result = work(self);
        self.leader.times.record(pass, start.elapsed().saturating_sub(self.mapping - before));
        result
    }

    /// Gives back the buffers, and says how long each pass took.
    pub(super) fn finish(self) -> PassTimes {
        self.workers.dismiss(self.leader)
    }
}
