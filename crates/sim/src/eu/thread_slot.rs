//! Where on the chip a thread runs (raytracing.md 1.2).

use xelift_isa::Target;

use crate::stack_ids::STACK_IDS;

/// A thread slot: the place in an execution unit that one hardware thread occupies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ThreadSlot {
    /// The index of its core among those that exist.
    pub core: usize,
    pub dss: u8,
    /// Bits 10:4 of its lanes' sync stack IDs.
    thread: u32,
}

impl ThreadSlot {
    /// `thread` is one of 8 units in bits 6:4, and one of this many slots below. On Xe-HPG such a
    /// unit is a pair of EUs.
    fn per_unit(target: Target) -> u32 {
        match target {
            Target::XeHpg => 16,
            _ => target.description().register_files[0].threads_per_eu.into(),
        }
    }

    pub fn per_core(target: Target) -> u32 {
        8 * Self::per_unit(target)
    }

    pub fn random(target: Target, core: usize, dss: u8, rng: &mut fastrand::Rng) -> Self {
        let bits = rng.u32(..);
        Self { core, dss, thread: bits & 0x70 | ((bits & 15) % Self::per_unit(target)) }
    }

    /// How many sync stacks lie between `memBase` and that of lane 0.
    pub fn first_sync_stack(self) -> u64 {
        (u32::from(self.dss) * STACK_IDS + (self.thread << 4)).into()
    }

    /// `sr0.0`, with garbage in the bits that say something else.
    pub(super) fn state_register(self, target: Target, cores_per_slice: u8, garbage: u32) -> u32 {
        let (dss, thread, cores) = (u32::from(self.dss), self.thread, u32::from(cores_per_slice));
        let (known, bits) = match target {
            Target::XeHpg => {
                let unit = (thread >> 6) << 7 | (thread >> 5 & 1) << 8 | (thread >> 3 & 3) << 4;
                (0x3FB7, dss << 9 | unit | thread & 7)
            }
            // Bit 3 is zero, and Mesa counts on that.
            Target::Xe2 => (0xFB7F, (dss / 4) << 11 | (dss % 4) << 8 | thread),
            _ => (0x3_CF7F, (dss / cores) << 14 | (dss % cores) << 8 | thread),
        };
        bits | garbage & !known
    }
}
