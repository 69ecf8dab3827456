//! Whole pipelines, compiled and executed.

mod api;
mod candidates;
mod continuations;
mod harness;
mod queries;
mod tables;
