//! How one float operation rounds and treats denormals.

/// The first argument of `xe_modal_fma_…`. The default rounds to nearest and keeps denormals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FloatMode {
    /// Whether the result is rounded toward zero.
    pub rounds_toward_zero: bool,
    /// Whether denormal operands and results count as zero.
    pub flushes_denormals: bool,
}

impl FloatMode {
    pub(crate) const COUNT: u32 = 4;

    pub(crate) fn from_bits(bits: u64) -> Self {
        Self { rounds_toward_zero: bits & 1 != 0, flushes_denormals: bits & 2 != 0 }
    }

    pub(crate) fn bits(self) -> u32 {
        u32::from(self.rounds_toward_zero) | u32::from(self.flushes_denormals) << 1
    }

    pub(crate) fn is_default(self) -> bool {
        self == Self::default()
    }
}
