//! Seeded garbage, cheap enough to fill every register of every thread with.

use std::sync::LazyLock;

/// The most bytes or words that one call gives.
const RUN: usize = 4096;

static WORDS: LazyLock<Vec<u32>> =
    LazyLock::new(|| (0..2 * RUN as u64).map(|index| mix(0, index) as u32).collect());
static BYTES: LazyLock<Vec<u8>> =
    LazyLock::new(|| WORDS[..RUN / 2].iter().flat_map(|word| word.to_le_bytes()).collect());

/// A hash of two numbers: SplitMix64's output function.
pub(super) fn mix(seed: u64, value: u64) -> u64 {
    let mut x = (seed.rotate_left(32) ^ value).wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    x = (x ^ x >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    x = (x ^ x >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ x >> 31
}

/// Up to 4096 bytes that `key` picks.
pub(super) fn bytes(key: u64, length: usize) -> &'static [u8] {
    &BYTES[key as usize % RUN..][..length]
}

/// Up to 4096 words that `key` picks.
pub(super) fn words(key: u64, length: usize) -> &'static [u32] {
    &WORDS[key as usize % RUN..][..length]
}
