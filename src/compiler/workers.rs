//! Runs a job for each shader or kernel, on one thread or several.

use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use super::PassTimes;
use crate::Result;
use crate::codegen::{Context, Solver};

/// What one thread works with.
pub(super) struct Worker {
    pub times: PassTimes,
    pub context: Context,
    pub solver: Solver,
}

pub(super) struct Workers {
    pub threads: NonZeroUsize,
    /// The buffers that no thread is using.
    idle: Mutex<Vec<Context>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    // No job runs under these locks, so what they guard is whole even after a panic.
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Workers {
    pub(super) fn new() -> Self {
        Self { threads: NonZeroUsize::MIN, idle: Mutex::default() }
    }

    /// The results in the order of the items, or the error of the first item that has one.
    pub(super) fn map<T: Send, R: Send>(
        &self,
        items: &mut [T],
        times: &mut PassTimes,
        job: impl Fn(&mut Worker, &mut T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let helpers = self.threads.get().min(items.len()).saturating_sub(1);
        let mut results: Vec<_> = items.iter().map(|_| None).collect();
        let queue = Mutex::new(items.iter_mut().zip(&mut results));
        let times = Mutex::new(times);
        let work = || {
            let context = lock(&self.idle).pop().unwrap_or_default();
            let mut worker =
                Worker { times: PassTimes::default(), context, solver: Solver::default() };
            for (item, result) in std::iter::from_fn(|| lock(&queue).next()) {
                if result.insert(job(&mut worker, item)).is_err() {
                    break;
                }
            }
            lock(&times).add(&worker.times);
            lock(&self.idle).push(worker.context);
        };
        thread::scope(|scope| {
            for _ in 0..helpers {
                // If the system refuses a thread, the others do its share.
                _ = thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        results.into_iter().flatten().collect()
    }
}
