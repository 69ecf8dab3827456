//! Phis, which become the arguments of branches and the parameters of blocks.

use rustc_hash::{FxHashMap, FxHashSet};
use spirv::Op;

use super::Translator;
use super::values::Meaning;
use crate::Result;
use crate::spirv::emit::{Scalar, Scalars};
use crate::spirv::faults::invalid;
use crate::spirv::module::BasicBlock;
use crate::spirv::words::{Id, Instruction};

/// A phi with more operands is indexed, since each of its predecessors would search it.
/// Up to this length a search is about as quick as hashing.
const MOST_SEARCHED: usize = 32;

/// The operands of long phis, each of which is known by its offset.
#[derive(Default)]
pub(super) struct PhiIndex {
    indexed: FxHashSet<u32>,
    operands: FxHashMap<(u32, Id), Id>,
}

impl PhiIndex {
    /// What a phi takes from the block `source`.
    fn operand(&mut self, phi: Instruction, source: Id) -> Option<Id> {
        let mut ids = phi.arguments_from(0);
        let mut pairs = std::iter::from_fn(|| ids.next().zip(ids.next()));
        if phi.len() <= MOST_SEARCHED {
            return pairs.find_map(|(value, label)| (label == source).then_some(value));
        }
        if self.indexed.insert(phi.offset) {
            self.operands.extend(pairs.map(|(value, label)| ((phi.offset, label), value)));
        }
        self.operands.get(&(phi.offset, source)).copied()
    }
}

impl<'a> Translator<'a> {
    /// What the phis of a block take from the block `source`.
    pub(super) fn phi_arguments(&mut self, block: BasicBlock, source: Id) -> Result<Scalars> {
        let mut arguments = Scalars::new();
        self.for_each_phi(block, |this, phi| {
            let missing = || phi.blame(invalid(format!("{phi} has no value for block {source}")));
            let operand = this.phis.operand(phi, source).ok_or_else(missing)?;
            arguments.extend_from_slice(&this.scalars(operand)?);
            Ok(())
        })?;
        Ok(arguments)
    }

    pub(super) fn bind_phis(&mut self, block: BasicBlock, mut values: &[Scalar]) -> Result<()> {
        self.for_each_phi(block, |this, phi| {
            let (ty, own) = (this.result_type(phi)?, values);
            let count = own.len().min(this.types[ty].scalars as usize);
            values = &own[count..];
            let operand = this.push_value(ty, own[..count].iter().copied());
            this.bind(phi.result()?, Meaning::Value(operand.map_err(|error| phi.blame(error))?))
        })
    }

    fn for_each_phi(
        &mut self,
        block: BasicBlock,
        mut visit: impl FnMut(&mut Self, Instruction<'a>) -> Result<()>,
    ) -> Result<()> {
        let mut offset = block.start;
        while offset < block.phis_end {
            let inst = self.module.instruction(offset)?;
            offset = inst.end();
            self.spend(1)?;
            if inst.op == Op::Phi {
                visit(self, inst)?;
            }
        }
        Ok(())
    }
}
