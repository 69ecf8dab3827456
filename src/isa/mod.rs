//! The instruction sets of Xe-HPG and Xe2, as `docs/hardware/isa.md` describes them.

mod assemble;
mod check;
mod compact;
mod compact_tables;
mod decode;
mod encode;
mod fields;
#[cfg(test)]
pub(crate) mod iga;
mod inst;
mod message;
mod multipliers;
mod opcode;
mod operand;
mod print;
mod swsb;
mod target;

pub(crate) use assemble::assemble;
pub(crate) use check::{check, check_kernel};
pub(crate) use decode::decode;
pub(crate) use encode::encode;
pub(crate) use inst::*;
pub(crate) use message::*;
pub(crate) use multipliers::Multipliers;
pub(crate) use operand::*;
pub(crate) use print::disassemble;
pub(crate) use target::StateField;
pub use target::Target;
