//! Which loops are translated once for each round.
//!
//! In a short counted loop the counter is then a constant, so its indices need no selects and the
//! loop no branches. The choice is made anew before each round, and the loop can still become a real
//! one at that point, so a wrong estimate costs only code.
//!
//! An ID stands for its latest definition only. If lanes can leave from several rounds, a value
//! that is used after the loop would need a phi of all its definitions, so such a loop stays a loop.

use spirv::Op;

use super::Translator;
use super::arithmetic::integer_condition;
use super::loops::{Loop, is_free};
use crate::Result;
use crate::ir::bit_mask;
use crate::spirv::budget;
use crate::spirv::emit::Scalar;
use crate::spirv::module::BasicBlock;
use crate::spirv::words::{Id, Instruction};

/// The most operations, on scalars or vectors, in all the rounds of one loop. That admits loops
/// over the axes of a vector or over a few lights. On the scene `marching` it takes the executed
/// instructions from 1.13 times Mesa's to 0.90.
const MAX_OPERATIONS: u64 = 96;
/// Front ends put the test in the header, or a few branches after it.
const BLOCKS_BEFORE_TEST: usize = 5;

/// The branch at the start of a loop, whose condition is constant in the coming round.
struct Test {
    /// The label of the block that ends with the branch.
    block: Id,
    /// Where the branch goes for the other value of the condition.
    untaken: Id,
    rounds_left: u64,
}

impl<'a> Translator<'a> {
    /// Whether to translate the next round by itself. The header's phis would take `arguments`,
    /// and `rounds` have been translated so far.
    pub(super) fn should_unroll(
        &mut self,
        body: &Loop<'a>,
        arguments: &[Scalar],
        rounds: u64,
    ) -> Result<bool> {
        // Unrolling must not be what takes a shader past a limit.
        if budget::is_half_used(self.steps, self.emit.instruction_count()) {
            return Ok(false);
        }
        let Some(test) = self.evaluate_test(body, arguments)? else { return Ok(false) };
        if test.rounds_left == 0 {
            // Whatever is in the loop, it will not be reached.
            return Ok(true);
        }
        let mut scanned = 0;
        let operations = body.operations(MAX_OPERATIONS, &mut scanned)?;
        self.spend(scanned)?;
        let all_rounds = test.rounds_left.saturating_add(rounds);
        let is_short = operations.is_some_and(|each| all_rounds <= MAX_OPERATIONS / each);
        Ok(is_short && (rounds > 0 || self.can_unroll(body, &test)?))
    }

    /// Whether the loop has only one back edge, and each later use sees one definition.
    fn can_unroll(&mut self, body: &Loop<'a>, test: &Test) -> Result<bool> {
        let goes_back = |label| Ok(body.module.position(body.function, label)? <= body.header);
        if body.branches_to(goes_back)?.len() > 1 {
            return Ok(false);
        }
        let exits = body.branches_to(|label| Ok(body.block(label)?.is_none()))?;
        let leaves_only_by_test = match exits[..] {
            [] => true,
            [exit] if exit == test.block => true,
            // Some front ends leave through a block of the loop.
            [exit] if exit == test.untaken && self.leads_out(body, exit)? => {
                body.branches_to(|label| Ok(label == exit))?.len() == 1
            }
            _ => false,
        };
        Ok(leaves_only_by_test || !self.last_uses.outlives(body)?)
    }

    /// Evaluates the comparison that starts the loop, and guesses that its counter steps by one.
    fn evaluate_test(&mut self, body: &Loop<'a>, arguments: &[Scalar]) -> Result<Option<Test>> {
        let (module, mut block) = (self.module, &body.blocks[0]);
        if self.jump_from(&body.blocks[body.blocks.len() - 1])?.is_none() {
            return Ok(None);
        }
        self.bind_phis(*block, arguments)?;
        let mut distance = None;
        for _ in 0..BLOCKS_BEFORE_TEST {
            for inst in module.instructions(block) {
                let inst = inst?;
                match inst.op {
                    Op::Branch => match body.block(inst.id(0)?)? {
                        Some(next) if next.phis_end == next.start => block = next,
                        _ => return Ok(None),
                    },
                    Op::BranchConditional => {
                        let Some(holds) = self.scalar(inst.id(0)?)?.bits() else { return Ok(None) };
                        let (yes, no) = (inst.id(1)?, inst.id(2)?);
                        let (taken, untaken) = if holds == 0 { (no, yes) } else { (yes, no) };
                        let left = match self.leads_out(body, taken)? {
                            true => Some(0),
                            false => distance.map(|left: u64| left.max(1)),
                        };
                        let block = block.label;
                        return Ok(left.map(|rounds_left| Test { block, untaken, rounds_left }));
                    }
                    op if integer_condition(op).is_some() => {
                        distance = self.distance(inst)?;
                        self.instruction(inst)?;
                    }
                    Op::IAdd | Op::ISub | Op::LogicalNot => self.instruction(inst)?,
                    _ if is_free(module, inst) => self.instruction(inst)?,
                    _ => return Ok(None),
                }
            }
        }
        Ok(None)
    }

    /// Whether a label is outside the loop, or is that of a block which only jumps outside.
    fn leads_out(&mut self, body: &Loop, label: Id) -> Result<bool> {
        let Some(block) = body.block(label)? else { return Ok(true) };
        self.jump_from(block)?.map_or(Ok(false), |next| Ok(body.block(next)?.is_none()))
    }

    /// Where a block goes, if it ends in an unconditional branch.
    fn jump_from(&mut self, block: &BasicBlock) -> Result<Option<Id>> {
        let Some(last) = self.module.instructions(block).last().transpose()? else {
            return Ok(None);
        };
        self.spend((last.offset - block.start) as usize)?;
        (last.op == Op::Branch).then(|| last.id(0)).transpose()
    }

    /// How far apart the operands of a comparison are, if both are constants.
    fn distance(&mut self, comparison: Instruction) -> Result<Option<u64>> {
        let (a, b) =
            (self.scalars(comparison.argument(0)?)?, self.scalars(comparison.argument(1)?)?);
        let ([Scalar::Constant(ty, a)], [Scalar::Constant(_, b)]) = (&a[..], &b[..]) else {
            return Ok(None);
        };
        Ok(Some((a.wrapping_sub(*b) & bit_mask(*ty)).min(b.wrapping_sub(*a) & bit_mask(*ty))))
    }
}
