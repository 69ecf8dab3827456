//! Conditions in a normal form, so that two tests of the same thing compare equal.

use std::ops::Not;

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{DataFlowGraph, InstructionData, Opcode, Value};

use crate::ir::unsigned_constant;

/// How many extensions and comparisons with zero are looked through. Halving or doubling it changes
/// the code of no benchmark pipeline.
const MAX_DEPTH: usize = 8;

/// Something that is true or false in each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    True,
    NonZero(Value),
    Compare(IntCC, [Value; 2]),
}

/// A subject, or its negation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Condition {
    pub subject: Subject,
    pub negated: bool,
}

impl Condition {
    pub(super) const TRUE: Self = Self { subject: Subject::True, negated: false };

    /// That `value` is not zero.
    pub(super) fn of(dfg: &DataFlowGraph, value: Value) -> Self {
        let (mut value, mut negated) = (dfg.resolve_aliases(value), false);
        for _ in 0..MAX_DEPTH {
            if let Some(constant) = unsigned_constant(dfg, value) {
                return Self::TRUE.negated_if(negated ^ (constant == 0));
            }
            let inner = match dfg.value_def(value).inst().map(|inst| dfg.insts[inst]) {
                Some(InstructionData::Unary { opcode: Opcode::Uextend | Opcode::Sextend, arg }) => {
                    arg
                }
                Some(InstructionData::IntCompare { cond, args, .. }) => {
                    let is_equality = matches!(cond, IntCC::Equal | IntCC::NotEqual);
                    if !is_equality || unsigned_constant(dfg, args[1]) != Some(0) {
                        let args = args.map(|arg| dfg.resolve_aliases(arg));
                        return Self::comparison(cond, args).negated_if(negated);
                    }
                    negated ^= cond == IntCC::Equal;
                    args[0]
                }
                _ => break,
            };
            value = dfg.resolve_aliases(inner);
        }
        Self { subject: Subject::NonZero(value), negated }
    }

    fn comparison(code: IntCC, args: [Value; 2]) -> Self {
        let negated = (code.complement() as u8) < code as u8;
        let code = if negated { code.complement() } else { code };
        Self { subject: Subject::Compare(code, args), negated }
    }

    pub(super) fn negated_if(self, negate: bool) -> Self {
        Self { negated: self.negated ^ negate, ..self }
    }
}

impl Not for Condition {
    type Output = Self;

    fn not(self) -> Self {
        self.negated_if(true)
    }
}
