//! Generators and oracles. `fuzz/` drives them with libFuzzer, and `cargo test` with fixed seeds.

#[cfg(feature = "sim")]
pub(crate) mod differential;
mod encoding;
pub(crate) mod interpreter;
mod legalization;
#[cfg(feature = "sim")]
pub(crate) mod pipeline;
pub(crate) mod program;
#[cfg(feature = "sim")]
mod scene;
#[cfg(feature = "sim")]
mod simulator;
#[cfg(feature = "spirv")]
mod spirv;
mod synchronisation;
mod text;

#[cfg(feature = "spirv")]
pub use self::spirv::spirv;
#[cfg(feature = "sim")]
pub use differential::differential;
pub use encoding::encoding;
pub use legalization::legalization;
#[cfg(feature = "sim")]
pub use pipeline::pipeline;
#[cfg(feature = "sim")]
pub use scene::scene;
#[cfg(feature = "sim")]
pub use simulator::simulator;
pub use synchronisation::synchronisation;
pub use text::text;

/// `count` inputs of `length` random bytes, the same on every run.
#[cfg(test)]
pub(crate) fn seeded_inputs(count: u64, length: usize) -> impl Iterator<Item = Vec<u8>> {
    (0..count).map(move |seed| {
        let mut input = vec![0; length];
        fastrand::Rng::with_seed(seed).fill(&mut input);
        input
    })
}
