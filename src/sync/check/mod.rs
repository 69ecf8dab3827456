//! Proves the results of legalization and synchronisation.
//!
//! The checker uses no code of those passes, and states each rule again in its own terms. What it
//! takes on trust is the memory region of each access.

mod facts;
mod lanes;
mod reads;

pub(crate) use lanes::check_synchronisation;
pub(crate) use reads::{check_legal_form, check_legalization};
