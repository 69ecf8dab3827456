//! Which loops are translated once for each round.
//!
//! In a short counted loop the counter is then a constant, so its indices need no selects and the
//! loop no branches. The choice is made anew before each round, and the loop can still become a real
//! one at that point, so a wrong estimate costs only code.

use smallvec::{SmallVec, smallvec};
use spirv::Op;

use super::Translator;
use super::arithmetic::integer_condition;
use crate::ir::bit_mask;
use crate::spirv::emit::Scalar;
use crate::spirv::module::{BasicBlock, Function, Role};
use crate::spirv::words::{Id, Instruction};
use crate::{Error, Result};

/// The most operations, on scalars or vectors, in all the rounds of one loop.
const OPERATIONS: u64 = 96;
/// The most instructions to look through, since most of them are no operations.
const SCANNED: usize = 512;
/// Front ends put the test in the header, or a few branches after it.
const BLOCKS_BEFORE_TEST: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unrolling {
    Allowed,
    Used,
    Forbidden,
}

impl<'a> Translator<'a> {
    /// Whether to translate the next round by itself. `body` starts with the header, whose phis
    /// would take `arguments`, and `rounds` have been translated so far.
    pub(super) fn should_unroll(
        &mut self,
        function: &Function,
        body: &'a [BasicBlock],
        arguments: &[Scalar],
        rounds: u64,
    ) -> Result<bool> {
        if self.unrolling == Unrolling::Forbidden {
            return Ok(false);
        }
        let is_short = match self.rounds_left(function, body, arguments)? {
            None => false,
            // Whatever is in it, it will not be reached.
            Some(0) => true,
            Some(left) => self
                .operations(body)?
                .is_some_and(|operations| left.saturating_add(rounds) <= OPERATIONS / operations),
        };
        if is_short {
            self.unrolling = Unrolling::Used;
        }
        Ok(is_short)
    }

    /// The size of a round, callees included, unless it is large or holds a loop or a trace.
    fn operations(&mut self, body: &'a [BasicBlock]) -> Result<Option<u64>> {
        let mut pending: SmallVec<[&[BasicBlock]; 8]> = smallvec![body];
        let (mut operations, mut scanned) = (1, 0);
        while let Some(blocks) = pending.pop() {
            for block in blocks {
                if block.last_latch.is_some() && block.label != body[0].label {
                    return Ok(None);
                }
                for inst in self.module.instructions(block) {
                    let inst = inst?;
                    match inst.op {
                        Op::TraceRayKHR
                        | Op::ExecuteCallableKHR
                        | Op::ReportIntersectionKHR
                        | Op::RayQueryProceedKHR => return Ok(None),
                        Op::FunctionCall => {
                            pending
                                .push(self.module.blocks(self.module.function(inst.argument(0)?)?));
                        }
                        Op::Store | Op::Variable | Op::Return | Op::ReturnValue => {}
                        _ => operations += u64::from(!self.is_free(inst)),
                    }
                    scanned += 1;
                    self.spend(1)?;
                    if scanned > SCANNED || operations > OPERATIONS {
                        return Ok(None);
                    }
                }
            }
        }
        Ok(Some(operations))
    }

    /// Whether an instruction changes nothing, and usually emits nothing either.
    fn is_free(&self, inst: Instruction) -> bool {
        match inst.op {
            Op::ExtInst => inst.id(2).is_ok_and(|set| self.module.role(set) == Role::NonSemantic),
            Op::Load | Op::AccessChain | Op::InBoundsAccessChain | Op::Bitcast | Op::Phi => true,
            Op::CompositeConstruct | Op::CompositeExtract | Op::CompositeInsert => true,
            Op::VectorShuffle | Op::Line | Op::NoLine | Op::LoopMerge | Op::SelectionMerge => true,
            op => matches!(op, Op::Branch | Op::CompositeConstructReplicateEXT),
        }
    }

    /// Evaluates the comparison that starts the loop, and guesses that its counter steps by one.
    fn rounds_left(
        &mut self,
        function: &Function,
        body: &[BasicBlock],
        arguments: &[Scalar],
    ) -> Result<Option<u64>> {
        let (module, mut block) = (self.module, &body[0]);
        let header = module.position(function, block.label)?;
        let inside = |label| {
            Ok::<_, Error>(body.get(module.position(function, label)?.wrapping_sub(header)))
        };
        if self.jump_from(&body[body.len() - 1])?.is_none() {
            return Ok(None);
        }
        self.bind_phis(*block, arguments)?;
        let mut distance = None;
        for _ in 0..BLOCKS_BEFORE_TEST {
            for inst in module.instructions(block) {
                let inst = inst?;
                match inst.op {
                    Op::Branch => match inside(inst.id(0)?)? {
                        Some(next) if next.phis_end == next.start => block = next,
                        _ => return Ok(None),
                    },
                    Op::BranchConditional => {
                        let Some(holds) = self.scalar(inst.id(0)?)?.bits() else { return Ok(None) };
                        let taken = inside(inst.id(if holds == 0 { 2 } else { 1 })?)?;
                        // Some front ends leave through a block of the loop.
                        let stays = match taken.map(|block| self.jump_from(block)).transpose()? {
                            Some(Some(label)) => inside(label)?.is_some(),
                            further => further.is_some(),
                        };
                        return Ok(if stays {
                            distance.map(|left: u64| left.max(1))
                        } else {
                            Some(0)
                        });
                    }
                    op if integer_condition(op).is_some() => {
                        distance = self.distance(inst)?;
                        self.instruction(inst)?;
                    }
                    Op::IAdd | Op::ISub | Op::LogicalNot => self.instruction(inst)?,
                    _ if self.is_free(inst) => self.instruction(inst)?,
                    _ => return Ok(None),
                }
            }
        }
        Ok(None)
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
