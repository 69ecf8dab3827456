//! The multipliers that divide by a constant, from Granlund and Montgomery, "Division by
//! Invariant Integers using Multiplication" (1994).

/// For `umulhi(x, multiplier) >> ⌊log2 divisor⌋`, if that is exact for every `x` up to `bound`.
/// The divisor is not a power of two.
pub(super) fn short_multiplier(width: u32, divisor: u64, bound: u64) -> Option<u64> {
    let scale = 1_u128 << (width + divisor.ilog2());
    let multiplier = scale / u128::from(divisor) + 1;
    let excess = multiplier * u128::from(divisor) - scale;
    (excess * u128::from(bound) < scale).then_some(multiplier as u64)
}

/// The low bits of the multiplier, one bit wider than the dividend, that always works (figure 4.1).
pub(super) fn long_multiplier(width: u32, divisor: u64) -> u64 {
    let divisor = u128::from(divisor);
    (((divisor.next_power_of_two() - divisor) << width) / divisor + 1) as u64
}

/// The low bits of the multiplier for a signed dividend (figure 5.1). The magnitude of the divisor
/// is not a power of two.
pub(super) fn signed_multiplier(width: u32, magnitude: u64) -> u64 {
    ((1_u128 << (width + magnitude.ilog2())) / u128::from(magnitude) + 1) as u64
}
