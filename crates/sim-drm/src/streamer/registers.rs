//! The streamer's registers and its ALU, with which Mesa skips state that is set already.

use std::collections::BTreeMap;

use super::{
    Dwords, LOAD_REGISTER_IMM, LOAD_REGISTER_REG, MATH, NOOP, SET_PREDICATE, not_modelled,
};
use crate::Result;

/// Where the render engine's registers start. A command can give its offsets from there.
const ENGINE: u32 = 0x2000;
const PREDICATE_RESULT: u32 = 0x2418;
const CS_CHICKEN1: u32 = 0x2580;
const GENERAL_PURPOSE: u32 = 0x2600;

#[derive(Debug, Default)]
pub(super) struct Registers {
    values: BTreeMap<u32, u32>,
    /// Whether commands that ask for predication do nothing.
    pub skips: bool,
}

impl Registers {
    pub(super) fn execute(&mut self, command: &Dwords) -> Result<()> {
        let register = |offset: u32, bit| offset + if command.bit(0, bit) { ENGINE } else { 0 };
        match (command.bits(0, 28, 23), &command.0[1..]) {
            (NOOP, _) => {}
            (SET_PREDICATE, _) if command.bits(0, 3, 0) == 0 => self.skips = false,
            (SET_PREDICATE, _) if matches!(command.bits(0, 3, 0), 3 | 4) => {
                self.skips = (self.get(PREDICATE_RESULT) & 1 == 0) == (command.bits(0, 3, 0) == 3);
            }
            (LOAD_REGISTER_IMM, pairs) => {
                for &[offset, value] in pairs.as_chunks().0 {
                    self.set(register(offset, 19), value);
                }
            }
            (LOAD_REGISTER_REG, &[from, to]) => {
                self.set(register(to, 19), self.get(register(from, 18)));
            }
            (MATH, program) => self.calculate(program)?,
            _ => return Err(not_modelled(format!("the command {:#010x}", command.0[0]))),
        }
        Ok(())
    }

    /// Whether a thread can be preempted, which is how a context starts.
    pub(super) fn preempts_threads(&self) -> bool {
        self.get(CS_CHICKEN1) & 0b110 == 0
    }

    fn get(&self, register: u32) -> u32 {
        self.values.get(&register).copied().unwrap_or(0)
    }

    fn set(&mut self, register: u32, value: u32) {
        // The upper half of a masked register says which bits of the lower half are written.
        let written = if register == CS_CHICKEN1 { value >> 16 } else { u32::MAX };
        self.values.insert(register, self.get(register) & !written | value & written);
    }

    fn calculate(&mut self, program: &[u32]) -> Result<()> {
        const LOAD: u32 = 0x080;
        const SUBTRACT: u32 = 0x101;
        const STORE: u32 = 0x180;
        const SOURCE_A: u32 = 0x20;
        const SOURCE_B: u32 = 0x21;
        const ZERO_FLAG: u32 = 0x32;
        let halves = |number: u32| [0, 4].map(|half| GENERAL_PURPOSE + 8 * number + half);
        let (mut sources, mut is_zero) = ([[0; 2]; 2], false);
        for &step in program {
            match (step >> 20, step >> 10 & 0x3FF, step & 0x3FF) {
                (LOAD, source @ (SOURCE_A | SOURCE_B), number @ ..16) => {
                    sources[(source - SOURCE_A) as usize] = halves(number).map(|it| self.get(it));
                }
                (SUBTRACT, ..) => is_zero = sources[0] == sources[1],
                (STORE, number @ ..16, ZERO_FLAG) => {
                    for half in halves(number) {
                        self.set(half, if is_zero { u32::MAX } else { 0 });
                    }
                }
                _ => return Err(not_modelled(format!("the step {step:#010x} of `MI_MATH`"))),
            }
        }
        Ok(())
    }
}
