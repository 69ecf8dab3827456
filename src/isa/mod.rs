//! The instruction sets of Xe-HPG and Xe2, as `docs/hardware/isa.md` describes them.

mod inst;
mod message;
mod operand;
mod target;

pub(crate) use inst::*;
pub(crate) use message::*;
pub(crate) use operand::*;
pub use target::Target;
