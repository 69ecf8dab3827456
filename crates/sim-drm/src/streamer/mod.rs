//! The render engine's command streamer, as far as a launch depends on it. Mesa's `genxml` files
//! have the layouts, and submission.md 3 the rules.

mod code;
mod hazards;
mod images;
mod registers;
mod states;
mod walker;

use std::collections::BTreeMap;

use xelift_device::{Counts, Dispatch, Fault, FaultKind, StackMemory, Target};

use self::hazards::Hazards;
use self::registers::Registers;
use crate::{Machine, Result};

/// Far more than any driver's batch has. It stops one that jumps in a circle.
const MOST_COMMANDS: usize = 1 << 20;

const NOOP: u32 = 0x00;
const SET_PREDICATE: u32 = 0x01;
const BATCH_END: u32 = 0x0A;
const MATH: u32 = 0x1A;
const LOAD_REGISTER_IMM: u32 = 0x22;
const LOAD_REGISTER_REG: u32 = 0x2A;
const BATCH_START: u32 = 0x31;

const STATE_BASE_ADDRESS: u32 = 0x6101;
const STATE_COMPUTE_MODE: u32 = 0x6105;
const STATE_BTD: u32 = 0x6106;
const STATE_SYSTEM_MEM_FENCE_ADDRESS: u32 = 0x6109;
const PIPELINE_SELECT: u32 = 0x6904;
const CFE_STATE: u32 = 0x7200;
const COMPUTE_WALKER: u32 = 0x7208;
const BINDING_TABLE_POOL: u32 = 0x7919;
const PIPE_CONTROL: u32 = 0x7A00;
const RESOURCE_BARRIER: u32 = 0xAC00;

/// Extends bit 47, as the GPU does with every address.
pub fn canonical(address: u64) -> u64 {
    ((address << 16) as i64 >> 16) as u64
}

/// A command or a state.
#[derive(Clone, Debug)]
struct Dwords(Vec<u32>);

impl Dwords {
    fn bits(&self, index: usize, high: u32, low: u32) -> u32 {
        self.0[index] >> low & u32::MAX >> (31 - high + low)
    }

    fn bit(&self, index: usize, bit: u32) -> bool {
        self.bits(index, bit, bit) == 1
    }

    fn qword(&self, index: usize) -> u64 {
        u64::from(self.0[index + 1]) << 32 | u64::from(self.0[index])
    }

    /// An address whose `low` bits hold other fields.
    fn address(&self, index: usize, low: u32) -> u64 {
        canonical(self.qword(index) >> low << low)
    }
}

/// What a driver knows of a walker, but no command says.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Annotations {
    /// The names of kernels, by their offsets from the instruction base.
    pub kernels: BTreeMap<u32, String>,
    /// For [`Dispatch::stack_memory`].
    pub stack_memory: Vec<StackMemory>,
    /// Whether the texels behind every surface state are packed, whatever it says of their layout.
    pub has_packed_images: bool,
}

/// One hardware context, whose state lasts from batch to batch.
#[derive(Debug, Default)]
pub struct Streamer {
    registers: Registers,
    /// The last command of each kind that sets state, by its opcode.
    state: BTreeMap<u32, Dwords>,
    code: code::Cache,
    /// The simulated cycles of all threads so far.
    pub(crate) cycles: u64,
    /// How many of those pass in one tick of the timestamp. At 0 the clock stands still.
    pub(crate) cycles_per_tick: u64,
    /// The commands of the last batch, in the order of their execution.
    pub(crate) trace: Vec<u32>,
}

impl Streamer {
    /// Runs the batch at `address` to its end. `annotate` is asked about each walker.
    pub fn run(
        &mut self,
        machine: &mut Machine,
        address: u64,
        annotate: &mut dyn FnMut(&Dispatch) -> Result<Annotations>,
    ) -> Result<Counts> {
        let target = machine.gpu.target();
        let (mut at, mut hazards, mut counts) = (address, Hazards::default(), Counts::default());
        self.trace.clear();
        for _ in 0..MOST_COMMANDS {
            let command = fetch(machine, at)?;
            self.trace.extend(&command.0);
            at += 4 * command.0.len() as u64;
            if command.bits(0, 31, 29) == 0 {
                match command.bits(0, 28, 23) {
                    BATCH_END => return hazards.end_batch().map(|()| counts),
                    BATCH_START if command.bit(0, 15) && self.registers.skips => {}
                    BATCH_START if command.0.len() == 3 && !command.bit(0, 22) => {
                        at = command.address(1, 2);
                    }
                    _ => self.registers.execute(&command)?,
                }
                continue;
            }
            let opcode = command.bits(0, 31, 16);
            if dwords_of(opcode, target).is_some_and(|dwords| dwords != command.0.len()) {
                return Err(illegal(format!(
                    "the command {:#010x} has a wrong length",
                    command.0[0]
                )));
            }
            hazards.observe(opcode, &command, target)?;
            match opcode {
                PIPE_CONTROL => self.write_after_flush(machine, &command)?,
                COMPUTE_WALKER => counts += self.walk(machine, &command, annotate)?,
                RESOURCE_BARRIER => {}
                _ if dwords_of(opcode, target).is_some() => _ = self.state.insert(opcode, command),
                // The state of the 3D pipeline, on which no walker depends.
                0x680B | 0x7800..=0x79FF => {}
                _ => return Err(not_modelled(format!("the command {:#010x}", command.0[0]))),
            }
        }
        Err(Fault::new(FaultKind::Hang, "the batch never ends"))
    }

    pub(crate) fn ticks(&self) -> u64 {
        self.cycles.checked_div(self.cycles_per_tick).unwrap_or(0)
    }

    /// The post-sync operation of a `PIPE_CONTROL`.
    fn write_after_flush(&self, machine: &mut Machine, command: &Dwords) -> Result<()> {
        /// The counter has 36 bits, and is about to wrap.
        const FIRST_TICK: u64 = (1 << 36) - 2;
        let value = match command.bits(1, 15, 14) {
            0 => return Ok(()),
            1 => command.qword(4),
            3 => (FIRST_TICK + self.ticks()) % (1 << 36),
            _ => return Err(not_modelled("a depth count".to_owned())),
        };
        let address = command.address(2, 2);
        if !address.is_multiple_of(8) || command.bit(1, 24) {
            return Err(illegal(
                "`PIPE_CONTROL` writes to an aligned qword of the process's memory",
            ));
        }
        machine.gpu.write(address, &value.to_le_bytes())
    }

    /// The last command that set some state, which a walker needs.
    fn required(&self, opcode: u32, name: &str) -> Result<&Dwords> {
        self.state
            .get(&opcode)
            .ok_or_else(|| illegal(format!("the walker comes before any `{name}`")))
    }
}

fn fetch(machine: &Machine, address: u64) -> Result<Dwords> {
    let prefetch = if machine.gpu.target() == Target::XeHpg { 1024 } else { 4096 };
    machine.check_mapped("the batch", address, 4)?;
    let header = machine.dwords(address, 1)?[0];
    let has_length = !matches!(header >> 16, ..0x0800 | 0x6800..0x7000);
    let dwords = if has_length { (header & 0xFF) as usize + 2 } else { 1 };
    machine.check_mapped("the prefetch of the batch", address, 4 * dwords as u64 + prefetch)?;
    machine.dwords(address, dwords).map(Dwords)
}

/// The length of each command that is modelled, on a generation that has it.
fn dwords_of(opcode: u32, target: Target) -> Option<usize> {
    let is_xe2 = target != Target::XeHpg;
    Some(match opcode {
        STATE_BASE_ADDRESS => 22,
        STATE_COMPUTE_MODE => 2 + usize::from(is_xe2),
        STATE_BTD | CFE_STATE | PIPE_CONTROL => 6,
        STATE_SYSTEM_MEM_FENCE_ADDRESS if is_xe2 => 3,
        PIPELINE_SELECT => 1,
        COMPUTE_WALKER => 39 + usize::from(is_xe2),
        BINDING_TABLE_POOL => 4,
        RESOURCE_BARRIER if is_xe2 => 5,
        RESOURCE_BARRIER => 0,
        _ => return None,
    })
}

fn illegal(message: impl Into<String>) -> Fault {
    Fault::illegal(message)
}

fn not_modelled(what: String) -> Fault {
    Fault::new(FaultKind::Unsupported, format!("{what} is not modelled"))
}
