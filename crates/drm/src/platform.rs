//! What differs between generations in submitting work (submission.md 2 and 3).

use xelift_device::Target;

use crate::error::{self, Result};

#[derive(Debug)]
pub(crate) struct Platform {
    /// Xe2 moved fields of the walker, dropped `PIPELINE_SELECT`, and needs a page for fences.
    /// Xe3 kept all that.
    pub is_xe2: bool,
    /// Wa_14019708328: buffers need a mapped page for their auxiliary address.
    pub needs_auxiliary_page: bool,
    /// The memory object control state for write-back caching in L3.
    pub mocs: u32,
    /// The PAT index for memory that the CPU writes combined, and the GPU need not snoop.
    pub pat_write_combined: u16,
    /// The PAT index for memory that the CPU caches.
    pub pat_coherent: u16,
    /// ANV's first dword of `3DSTATE_BTD`: how long BTD waits to fill a thread, from Xe2 on 1024 ray
    /// queries for each core, and on Xe3 how the number of stack IDs adapts.
    pub btd_tuning: u32,
    /// ANV's bits of `CFE_STATE` for stack IDs: from Xe2 on 512 for each core, and on Xe3 at most so
    /// many.
    pub stack_id_control: u32,
    /// The sizes of shared local memory that a core can set aside, in KiB, by their codes.
    pub preferred_slm_kib: &'static [u32],
    /// The number of the anisotropic filter in a sampler's state.
    pub anisotropic_filter: u32,
}

impl Platform {
    pub(crate) fn of(target: Target) -> Result<&'static Self> {
        const DG2: Platform = Platform {
            is_xe2: false,
            needs_auxiliary_page: false,
            mocs: 6,
            pat_write_combined: 1,
            pat_coherent: 0,
            btd_tuning: 3,
            stack_id_control: 0,
            preferred_slm_kib: &[0, 16, 32, 64, 96, 128],
            anisotropic_filter: 2,
        };
        const XE2: Platform = Platform {
            is_xe2: true,
            needs_auxiliary_page: true,
            mocs: 2,
            pat_write_combined: 0,
            pat_coherent: 1,
            btd_tuning: 0x184,
            stack_id_control: 2,
            ..DG2
        };
        const XE3: Platform = Platform {
            needs_auxiliary_page: false,
            btd_tuning: 0x5_0984,
            stack_id_control: 6,
            preferred_slm_kib: &[0, 16, 32, 64, 96, 128, 160, 192],
            anisotropic_filter: 3,
            ..XE2
        };
        match target {
            Target::XeHpg => Ok(&DG2),
            Target::Xe2 => Ok(&XE2),
            Target::Xe3 => Ok(&XE3),
            _ => Err(error::unsupported_gpu(&format!("xelift cannot submit work to {target}"))),
        }
    }
}
