//! Encodes a finished kernel, and counts what is in it.

use super::KernelConfig;
use super::emit::BlockCode;
use super::scoreboard::Scoreboard;
use crate::debug::Tag;
use crate::isa::{self, Operation};
use crate::{Error, ErrorKind, Result};

/// A kernel's machine code, and what it needs to run.
#[derive(Clone, Debug)]
pub(crate) struct Code {
    pub bytes: Vec<u8>,
    /// Each tag holds from its offset to the next.
    pub tags: Vec<(u32, Tag)>,
    pub config: KernelConfig,
    /// For each thread: 0, or a size that the driver can set.
    pub scratch_bytes: u32,
    pub instructions: u32,
    pub sends: u32,
    pub fences: u32,
    pub spills: u32,
    pub fills: u32,
}

/// Holds the instructions to the hardware's rules.
pub(crate) fn check(Scoreboard { insts, .. }: &Scoreboard, config: KernelConfig) -> Result<()> {
    isa::check_kernel(config.target, insts).map_err(|(index, violation)| {
        Error::new(
            ErrorKind::Internal,
            format!("{violation}: {}", insts[index].display(config.target)),
        )
    })
}

pub(crate) fn run(
    Scoreboard { insts, tags, .. }: &Scoreboard,
    blocks: &BlockCode,
    config: KernelConfig,
) -> Code {
    let mut bytes = Vec::with_capacity(16 * insts.len());
    let offsets = isa::assemble(config.target, insts, &mut bytes);
    let changes = (0..tags.len()).filter(|&index| index == 0 || tags[index] != tags[index - 1]);
    let sends = insts
        .iter()
        .filter_map(|inst| if let Operation::Send(send) = &inst.op { Some(send) } else { None });
    Code {
        bytes,
        tags: changes.map(|index| (offsets[index] as u32, tags[index])).collect(),
        config,
        scratch_bytes: blocks.scratch_bytes,
        instructions: insts.len() as u32,
        sends: sends.clone().count() as u32,
        fences: sends.filter(|send| send.is_fence()).count() as u32,
        spills: blocks.spills,
        fills: blocks.fills,
    }
}
