//! The SPIR-V front end. Whole pipelines are in `scenes`.

mod assembler;
mod evaluate;
mod floats;
mod integers;
mod pipelines;
mod programs;
mod refusals;
