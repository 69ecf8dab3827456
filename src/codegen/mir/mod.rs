//! The machine IR: Xe instructions in SSA form, on virtual registers and flags, in blocks that one
//! lane's control flow links.
//!
//! A register is made of *parts*, each of which is written once and before it is read. A part is a
//! dword for each lane, or one uniform dword. [`verify`] holds a body to this.

mod inst;
mod operand;
mod register;
mod verify;

use std::ops::Range;

use cranelift_codegen::entity::{EntityRef, PrimaryMap, entity_impl};
use smallvec::SmallVec;

use crate::analysis::Position;

pub(super) use inst::{Cond, DST, MInst, MOp, Request};
pub(super) use operand::{Base, Operand, Pair};
pub(super) use register::{Class, Layout, VFlag, VReg, VRegData};
pub(crate) use verify::verify;

/// A block. Blocks are numbered in the order in which they are laid out.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct MBlock(u32);
entity_impl!(MBlock, "block");

/// The parameters of a block, or the arguments of a jump.
#[derive(Clone, Debug, Default)]
pub(super) struct EdgeValues {
    pub vectors: SmallVec<[VReg; 4]>,
    /// Uniform dwords. A parameter is a dword of a scalar register.
    pub scalars: Vec<Operand>,
}

static NO_VALUES: EdgeValues = EdgeValues { vectors: SmallVec::new_const(), scalars: Vec::new() };

#[derive(Clone, Debug)]
pub(super) struct BlockData {
    /// The CLIF block that it stands for, or that its edge leaves.
    pub position: Position,
    /// Whether it only holds the moves of one edge. It then follows the edge's source.
    pub is_edge: bool,
    pub parameters: EdgeValues,
    /// Where its instructions end, and the next block's start.
    pub end: u32,
    pub terminator: Terminator,
}

#[derive(Clone, Debug)]
pub(super) enum Terminator {
    /// The lanes are finished.
    Exit,
    Jump {
        target: MBlock,
        arguments: EdgeValues,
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

    pub(super) fn arguments(&self) -> &EdgeValues {
        match self {
            Self::Jump { arguments, .. } => arguments,
            _ => &NO_VALUES,
        }
    }
}

/// A kernel. Flags and the accumulator never carry a value from one block to another.
#[derive(Clone, Debug, Default)]
pub(crate) struct Body {
    pub(super) insts: Vec<MInst>,
    pub(super) blocks: PrimaryMap<MBlock, BlockData>,
    pub(super) vregs: PrimaryMap<VReg, VRegData>,
    pub(super) flags: PrimaryMap<VFlag, ()>,
    /// The scratch that stack slots take, for all lanes.
    pub(super) private_bytes: u32,
    /// The buffer that [`Self::rewrite`] writes to next.
    spare: Vec<MInst>,
}

impl Body {
    pub(super) fn clear(&mut self) {
        self.insts.clear();
        self.blocks.clear();
        self.vregs.clear();
        self.flags.clear();
    }

    pub(super) fn range(&self, block: MBlock) -> Range<usize> {
        let previous = block.index().checked_sub(1).map(MBlock::new);
        previous.map_or(0, |block| self.blocks[block].end as usize)..self.blocks[block].end as usize
    }

    pub(super) fn vreg(&mut self, class: Class) -> VReg {
        self.vregs.push(VRegData { class, in_loop: false })
    }

    /// Replaces each block's instructions by what `rewrite_block` appends to [`Self::insts`].
    pub(super) fn rewrite(&mut self, mut rewrite_block: impl FnMut(&mut Self, MBlock, &[MInst])) {
        self.spare.clear();
        let old = std::mem::replace(&mut self.insts, std::mem::take(&mut self.spare));
        let mut start = 0;
        for block in self.blocks.keys() {
            let end = self.blocks[block].end as usize;
            rewrite_block(self, block, &old[std::mem::replace(&mut start, end)..end]);
            self.blocks[block].end = self.insts.len() as u32;
        }
        self.spare = old;
    }
}
