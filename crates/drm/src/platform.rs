//! What differs between generations in submitting work (submission.md 2 and 3).

use xelift_device::Target;

use crate::error::{self, Result};

#[derive(Debug)]
pub(crate) struct Platform {
    /// Xe2 moved fields of the walker, dropped `PIPELINE_SELECT`, and needs two pages of its own.
    pub is_xe2: bool,
    /// The memory object control state for write-back caching in L3.
    pub mocs: u32,
    /// The PAT index for memory that the CPU writes combined, and the GPU need not snoop.
    pub pat_write_combined: u16,
    /// The PAT index for memory that the CPU caches.
    pub pat_coherent: u16,
    pub threads_per_eu: u32,
}

impl Platform {
    pub(crate) fn of(target: Target) -> Result<&'static Self> {
        const DG2: Platform = Platform {
            is_xe2: false,
            mocs: 6,
            pat_write_combined: 1,
            pat_coherent: 0,
            threads_per_eu: 8,
        };
        const XE2: Platform =
            Platform { is_xe2: true, mocs: 2, pat_write_combined: 0, pat_coherent: 1, ..DG2 };
        match target {
            Target::XeHpg => Ok(&DG2),
            Target::Xe2 => Ok(&XE2),
            _ => Err(error::unsupported_gpu(&format!("xelift cannot submit work to {target}"))),
        }
    }
}
