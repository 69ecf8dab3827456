//! Whole pipelines, compiled and executed.

mod api;
mod candidates;
mod compute;
mod continuations;
mod flags;
mod grouping;
pub mod harness;
mod queries;
mod tables;
