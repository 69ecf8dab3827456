//! Stopping a dispatch early.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Fault, FaultKind};

/// A request to stop the dispatches that carry it. Its clones are the same request, so any thread
/// can make it, and so can a progress callback.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<AtomicBool>);

impl CancelToken {
    /// A token that nobody has cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asks the dispatches to stop. This cannot be taken back.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether [`Self::cancel`] has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// For a device: fails with [`FaultKind::Cancelled`] once the token is cancelled.
    pub fn check(&self) -> Result<(), Fault> {
        if self.is_cancelled() {
            return Err(Fault::new(FaultKind::Cancelled, "the launch was cancelled"));
        }
        Ok(())
    }
}

impl PartialEq for CancelToken {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for CancelToken {}
