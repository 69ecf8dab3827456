//! Generators and oracles. `fuzz/` drives them with libFuzzer, and `cargo test` with fixed seeds.

#[cfg(feature = "sim")]
pub(crate) mod differential;
mod encoding;
mod half;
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
#[cfg(feature = "store")]
mod stored;
#[cfg(feature = "sim")]
mod subgroups;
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
#[cfg(feature = "store")]
pub use stored::stored;
pub use synchronisation::synchronisation;
pub use text::text;

/// Turns the checkers on. Every other seed also leaves the code few registers, so that it spills.
#[cfg(feature = "sim")]
fn options_for(seed: u64) -> crate::CompileOptions {
    let least = u32::from(*crate::codegen::KernelConfig::BUDGETS.start());
    let register_budget = (seed % 2 == 1).then_some(least + (seed / 2 % 16) as u32);
    crate::CompileOptions { register_budget, ..crate::CompileOptions::VERIFIED }
}

/// `count` inputs of `length` random bytes, the same on every run.
#[cfg(test)]
pub(crate) fn seeded_inputs(count: u64, length: usize) -> impl Iterator<Item = Vec<u8>> {
    (0..count).map(move |seed| {
        let mut input = vec![0; length];
        fastrand::Rng::with_seed(seed).fill(&mut input);
        input
    })
}
