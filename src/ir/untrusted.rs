//! Calls into the parts of Cranelift that were not written for untrusted input.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::{Error, ErrorKind, Result};

/// Cranelift's reader and verifier assert some things instead of reporting them. The known cases
/// are refused before they get there; this turns any other into an error. `check` only reads.
pub(crate) fn contain<T>(kind: ErrorKind, check: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(check))
        .map_err(|_| Error::new(kind, "the input is too malformed for Cranelift to describe"))
}
