//! How one float operation rounds and treats denormals.

/// The first argument of `xe_modal_fma_…`. The default rounds to nearest and keeps denormals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FloatMode {
    pub rounds_toward_zero: bool,
    pub flushes_denormals: bool,
}

impl FloatMode {
    pub const COUNT: u32 = 4;

    pub fn from_bits(bits: u64) -> Self {
        Self { rounds_toward_zero: bits & 1 != 0, flushes_denormals: bits & 2 != 0 }
    }

    pub fn bits(self) -> u32 {
        u32::from(self.rounds_toward_zero) | u32::from(self.flushes_denormals) << 1
    }

    pub fn is_default(self) -> bool {
        self == Self::default()
    }
}
