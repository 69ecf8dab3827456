//! The machine IR: Xe instructions on virtual registers, in blocks that one lane's control flow
//! links.

mod inst;
mod operand;
mod spaces;

use std::ops::Range;

use cranelift_codegen::entity::{EntityRef, PrimaryMap, entity_impl};
use cranelift_codegen::ir::Inst;
use cranelift_codegen::packed_option::PackedOption;
use smallvec::SmallVec;

use crate::analysis::Position;

pub(super) use inst::{Cond, MInst, MOp, Request};
pub(super) use operand::{Base, Operand, Pair};
pub(super) use spaces::Spaces;

/// A virtual register.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct VReg(u32);
entity_impl!(VReg, "v");

/// What a virtual register holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// A dword for each lane, in SSA form and written under the mask. A lane owns the same bytes of
    /// every such register, so values on opposite arms of a branch can share one.
    Lanes,
    /// A slot of [`Class::SLOT_BYTES`] for a uniform value.
    Scalar,
    /// Adjacent GRFs in any layout: a payload, a response, or a qword for each lane.
    Run(u8),
}

impl Class {
    /// Room for a qword, and the alignment that three-source instructions want of a destination.
    pub(super) const SLOT_BYTES: u16 = 8;
}

#[derive(Clone, Copy, Debug)]
pub(super) struct VRegData {
    pub class: Class,
    /// Whether edges write it, as they do a block parameter.
    pub is_parameter: bool,
    /// Whether it is written again in each iteration of some loop.
    pub in_loop: bool,
    /// The instruction whose result it holds, if it could be moved to [`Class::Lanes`] instead.
    pub origin: PackedOption<Inst>,
}

/// A block. Blocks are numbered in the order in which they are laid out.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct MBlock(u32);
entity_impl!(MBlock, "block");

pub(super) type VRegs = SmallVec<[VReg; 4]>;

#[derive(Clone, Debug)]
pub(super) struct BlockData {
    /// The CLIF block that it stands for, or that its edge leaves.
    pub position: Position,
    /// Whether it only holds the moves of one edge. It then follows the edge's source.
    pub is_edge: bool,
    /// Those of [`Class::Lanes`]. Edges write uniform parameters with ordinary moves.
    pub parameters: VRegs,
    /// Where its instructions end, and those of the next block start.
    pub end: u32,
    pub terminator: Terminator,
}

#[derive(Clone, Debug)]
pub(super) enum Terminator {
    /// The lanes are finished.
    Exit,
    Jump {
        target: MBlock,
        arguments: VRegs,
    },
    /// To the first target where the condition holds. No edge is critical or has arguments.
    Branch {
        cond: Cond,
        targets: [MBlock; 2],
    },
}

impl Terminator {
    pub(super) fn targets(&self) -> &[MBlock] {
        match self {
            Self::Exit => &[],
            Self::Jump { target, .. } => std::slice::from_ref(target),
            Self::Branch { targets, .. } => targets,
        }
    }

    pub(super) fn arguments(&self) -> &[VReg] {
        match self {
            Self::Jump { arguments, .. } => arguments,
            _ => &[],
        }
    }
}

/// A kernel. Flags and the accumulator never carry a value from one block to another.
#[derive(Debug, Default)]
pub(super) struct Body {
    pub insts: Vec<MInst>,
    pub blocks: PrimaryMap<MBlock, BlockData>,
    pub vregs: PrimaryMap<VReg, VRegData>,
    /// The scratch that stack slots take, for all lanes.
    pub private_bytes: u32,
}

impl Body {
    pub(super) fn clear(&mut self) {
        self.insts.clear();
        self.blocks.clear();
        self.vregs.clear();
    }

    pub(super) fn range(&self, block: MBlock) -> Range<usize> {
        let previous = block.index().checked_sub(1).map(MBlock::new);
        previous.map_or(0, |block| self.blocks[block].end as usize)..self.blocks[block].end as usize
    }

    /// Removes the instructions that are [`MOp::Deleted`].
    pub(super) fn sweep(&mut self) {
        let (mut read, mut kept) = (0, 0);
        for block in self.blocks.values_mut() {
            for index in read..block.end as usize {
                if self.insts[index].op != MOp::Deleted {
                    self.insts[kept] = self.insts[index];
                    kept += 1;
                }
            }
            read = std::mem::replace(&mut block.end, kept as u32) as usize;
        }
        self.insts.truncate(kept);
    }
}
