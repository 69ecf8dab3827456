//! The SPIR-V front end. Whole pipelines are in `scenes`.

mod assembler;
mod edited;
mod evaluate;
mod float_modes;
mod floats;
mod integers;
mod linear;
mod memory;
mod pipelines;
mod precision;
mod programs;
mod refusals;
mod specials;
mod unrolling;
