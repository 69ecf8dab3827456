//! Random structured programs, with subgroup operations under divergent control flow.

use arbitrary::{Result, Unstructured};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};

use crate::Intrinsic::{self, *};
use crate::{SubgroupOp, Target};

/// Each is an i32. At first the low half differ by lane, and the high half do not.
pub(super) const VARIABLES: usize = 6;
/// With these, a program runs for some thousands of instructions at most.
const MAX_DEPTH: u32 = 4;
const MAX_STATEMENTS: u32 = 48;
/// The factor of the hashes that stir a variable and that record a result.
pub(super) const STIR: u32 = 0x9e37_79b1;

pub(super) type Variable = usize;

pub(super) struct Program {
    pub body: Vec<Statement>,
    /// Without tokens, each exit has a condition, so the graph alone tells which loop a block is in.
    pub has_tokens: bool,
}

pub(super) enum Statement {
    /// `to = (to + from) * STIR >> 7`
    Stir {
        to: Variable,
        from: Variable,
    },
    /// Sets a variable to the result, with the halves of a qword xored, and records that.
    Subgroup {
        to: Variable,
        operation: Operation,
    },
    If {
        condition: Condition,
        arms: [Vec<Statement>; 2],
    },
    /// By the low two bits. The last arm is the default.
    Switch {
        selector: Variable,
        arms: [Vec<Statement>; 3],
    },
    /// A lane breaks or returns after one round more than the low two bits that `rounds` had at
    /// the start. If it returns, only the body leads to what follows the loop.
    Loop {
        rounds: Variable,
        then: Exit,
        body: Vec<Statement>,
    },
    /// One without a condition is the last statement of its list.
    Exit(Exit, Option<Condition>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Exit {
    Break,
    Continue,
    Return,
}

#[derive(Clone, Copy)]
pub(super) enum Condition {
    /// The simplifier folds it.
    Constant(bool),
    /// Some of these bits are set.
    AnyBit(Variable, u32),
    /// The low two bits are those of the first lane, as in a waterfall loop.
    LikeFirstLane(Variable),
}

#[derive(Clone, Copy)]
pub(super) struct Operation {
    pub intrinsic: Intrinsic,
    /// The type of the value. A float is ±1/2, ±1, ±2 or ±4, so sums and products are exact.
    pub ty: Type,
    /// The low and the high dword of the value. The high one also picks the lane of a shuffle.
    pub sources: [Variable; 2],
    pub condition: Condition,
    pub op: SubgroupOp,
    pub cluster_size: u32,
}

#[rustfmt::skip]
const INTRINSICS: [Intrinsic; 19] = [
    SubgroupSize, LaneIndex, Ballot, Ballot, Elect, VoteAny, VoteAll, VoteEqual, FirstLane, Shuffle,
    ShuffleXor, ShuffleUp, ShuffleDown, Rotate, QuadBroadcast, Reduce, ClusteredReduce,
    InclusiveScan, ExclusiveScan,
];

pub(super) fn generate(input: &mut Unstructured, target: Target) -> Result<Program> {
    let has_tokens = input.ratio(3, 4)?;
    let mut generator = Generator { input, target, has_tokens, statements_left: MAX_STATEMENTS };
    let mut body = generator.list(0, false)?;
    body.extend(generator.list(0, false)?);
    Ok(Program { body, has_tokens })
}

struct Generator<'a, 'b> {
    input: &'a mut Unstructured<'b>,
    target: Target,
    has_tokens: bool,
    statements_left: u32,
}

impl Generator<'_, '_> {
    fn list(&mut self, depth: u32, in_loop: bool) -> Result<Vec<Statement>> {
        let length = self.input.int_in_range(u32::from(depth == 0)..=4)?.min(self.statements_left);
        self.statements_left -= length;
        let mut list: Vec<_> =
            (0..length).map(|_| self.statement(depth, in_loop)).collect::<Result<_>>()?;
        if depth > 0 && self.input.ratio(1, if in_loop { 3 } else { 8 })? {
            let condition = (!self.has_tokens).then_some(Condition::Constant(true));
            list.push(Statement::Exit(self.exit(in_loop)?, condition));
        }
        Ok(list)
    }

    fn statement(&mut self, depth: u32, in_loop: bool) -> Result<Statement> {
        let (to, from) = (self.variable()?, self.variable()?);
        let last_kind = if depth < MAX_DEPTH { 15 } else { 7 };
        Ok(match self.input.int_in_range(0..=last_kind)? {
            0 => Statement::Stir { to, from },
            1 if in_loop => Statement::Exit(self.exit(in_loop)?, Some(self.condition()?)),
            1..=7 => Statement::Subgroup { to, operation: self.operation()? },
            8..=11 => {
                let arms = [self.list(depth + 1, in_loop)?, self.list(depth + 1, in_loop)?];
                Statement::If { condition: self.condition()?, arms }
            }
            12 => {
                let mut arm = || self.list(depth + 1, in_loop);
                Statement::Switch { selector: from, arms: [arm()?, arm()?, arm()?] }
            }
            _ => {
                let returns = self.has_tokens && self.input.arbitrary()?;
                let then = if returns { Exit::Return } else { Exit::Break };
                Statement::Loop { rounds: from, then, body: self.list(depth + 1, true)? }
            }
        })
    }

    fn variable(&mut self) -> Result<Variable> {
        self.input.choose_index(VARIABLES)
    }

    fn exit(&mut self, in_loop: bool) -> Result<Exit> {
        use Exit::*;
        let exits = [Return, Break, Break, Break, Continue, Continue];
        self.input.choose(if in_loop { &exits } else { &exits[..1] }).copied()
    }

    fn condition(&mut self) -> Result<Condition> {
        Ok(match self.input.int_in_range(0..=7)? {
            0 => Condition::Constant(self.input.arbitrary()?),
            1 | 2 => Condition::LikeFirstLane(self.variable()?),
            _ => Condition::AnyBit(self.variable()?, *self.input.choose(&[1, 2, 3, 4, 12, 0x70])?),
        })
    }

    fn operation(&mut self) -> Result<Operation> {
        let double = if self.target.description().has_64_bit_types { F64 } else { F32 };
        let ty = *self.input.choose(&[I32, I32, I32, I8, I16, I64, F32, double])?;
        let op = *self.input.choose(&SubgroupOp::ALL)?;
        Ok(Operation {
            intrinsic: *self.input.choose(&INTRINSICS)?,
            ty: if op.takes_floats() { ty } else { ty.as_int() },
            sources: [self.variable()?, self.variable()?],
            condition: self.condition()?,
            op,
            cluster_size: 1 << self.input.int_in_range(0..=5)?,
        })
    }
}
