//! The cache policies with which a launch accesses the memory of stack IDs (raytracing.md 7).

use xelift_isa::CacheControl;

use crate::StackMemory;
use crate::fault::{Fault, FaultKind, Result};

/// The fence before a trace or a spawn flushes nothing, so what was written back to L1 is certain
/// to be seen only by loads that go through L1.
#[derive(Default)]
pub(crate) struct StackPolicies {
    /// The bases of the arrays that have been written with `wb.wb`.
    written_back: Vec<u64>,
}

impl StackPolicies {
    pub(super) fn note(
        &mut self,
        arrays: &[StackMemory],
        address: u64,
        cache: CacheControl,
        is_store: bool,
    ) -> Result<()> {
        let matters =
            if is_store { cache == CacheControl::STORE_WRITE_BACK } else { cache.bypasses_l1() };
        let below = arrays.iter().filter(|array| matters && array.base <= address);
        let Some(array) = below.max_by_key(|array| array.base) else { return Ok(()) };
        let is_written_back = self.written_back.contains(&array.base);
        if is_store && !is_written_back {
            self.written_back.push(array.base);
        } else if !is_store && is_written_back {
            let message = format!(
                "the load of address {address:#x} bypasses L1, where stores to the same stacks stay"
            );
            return Err(Fault::new(FaultKind::MissingFence, message));
        }
        Ok(())
    }
}
