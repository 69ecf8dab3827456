//! The SPIR-V front end. Whole pipelines are in `scenes`.

mod assembler;
mod evaluate;
mod floats;
mod integers;
mod linear;
mod pipelines;
mod precision;
mod programs;
mod refusals;
mod specials;
