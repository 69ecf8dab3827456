//! The instruction sets of Xe-HPG, Xe2 and Xe3, as `docs/hardware/isa.md` describes them.
//!
//! An [`Inst`] is one machine instruction. [`check()`] holds it to the hardware's rules,
//! [`assemble()`] turns a kernel into bytes, and [`decode()`] and [`disassemble`] read bytes back.
//! xelift's compiler and simulator share this crate. Programs use it through `xelift`, which
//! re-exports what is stable.

#![forbid(unsafe_code)]
#![warn(missing_debug_implementations, unnameable_types)]

mod assemble;
mod check;
mod compact;
mod compact_tables;
mod decode;
mod encode;
mod error;
mod fields;
mod inst;
mod message;
mod multipliers;
mod opcode;
mod operand;
mod print;
mod products;
mod register_file;
mod swsb;
mod target;

pub use assemble::assemble;
pub use check::{Violation, check, check_kernel};
pub use decode::decode;
pub use encode::encode;
pub use error::{Error, ErrorKind};
pub use inst::*;
pub use message::*;
pub use multipliers::Multipliers;
pub use operand::*;
pub use print::{disassemble, disassemble_with};
pub use register_file::RegisterFile;
pub use target::{Description, Encoding, RayFormat, StateField, Target};
