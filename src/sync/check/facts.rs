//! What a set of lanes is known to have found at its branches.

use std::collections::BTreeMap;

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{
    Block, BlockCall, DataFlowGraph, Function, InstructionData, Opcode, Value, ValueDef,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Intrinsic, Intrinsics, instructions, unsigned_constant};

/// How many instructions are looked through to find what a condition tests. It is four times
/// as many as the passes look through, so the checker understands every condition that they do.
const LOOK_THROUGH: usize = 32;

/// Whether a value is not zero, or whether it stands in a relation to a second.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Question(Value, Option<(u8, Value)>);

/// The question whose answer decides whether `value` is not zero, and the answer for which it is.
fn question(dfg: &DataFlowGraph, value: Value) -> (Question, bool) {
    let mut found = (Question(dfg.resolve_aliases(value), None), true);
    for _ in 0..LOOK_THROUGH {
        let (Question(value, None), answer) = found else { break };
        let Some(inst) = dfg.value_def(value).inst() else { break };
        let operand = |index: usize| dfg.resolve_aliases(dfg.inst_args(inst)[index]);
        found = match (dfg.insts[inst].opcode(), dfg.insts[inst].cond_code()) {
            (Opcode::Uextend | Opcode::Sextend, _) => (Question(operand(0), None), answer),
            (_, Some(code @ (IntCC::Equal | IntCC::NotEqual)))
                if unsigned_constant(dfg, operand(1)) == Some(0) =>
            {
                (Question(operand(0), None), answer == (code == IntCC::NotEqual))
            }
            (_, Some(code)) => {
                let relation = (code as u8).max(code.complement() as u8);
                let question = Question(operand(0), Some((relation, operand(1))));
                (question, answer == (relation == code as u8))
            }
            _ => break,
        };
    }
    found
}

/// The answers that all lanes of a set share.
#[derive(Clone, Default)]
pub(super) struct Facts(BTreeMap<Question, bool>);

impl Facts {
    /// Keeps what `other` knows too. True if anything was lost.
    pub(super) fn intersect(&mut self, other: &Self) -> bool {
        let before = self.0.len();
        self.0.retain(|question, answer| other.0.get(question) == Some(answer));
        self.0.len() < before
    }
}

/// Updates [`Facts`] along the paths of one function.
pub(super) struct Reasoner<'a> {
    function: &'a Function,
    intrinsics: &'a Intrinsics,
    /// The questions whose answer can be of use later.
    remembered: FxHashSet<Question>,
    /// Follow only the lanes for which `xe_in_launch` is 0.
    pub outside_launch: bool,
}

impl<'a> Reasoner<'a> {
    pub(super) fn new(function: &'a Function, intrinsics: &'a Intrinsics) -> Self {
        let dfg = &function.dfg;
        let mut arguments = FxHashMap::<Value, Vec<Value>>::default();
        let (mut asked, mut useful) = (FxHashSet::default(), Vec::new());
        for inst in instructions(function) {
            let data = &dfg.insts[inst];
            for call in data.branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
                bindings(dfg, call)
                    .for_each(|(to, from)| arguments.entry(to).or_default().push(from));
            }
            if matches!(data, InstructionData::Brif { .. } | InstructionData::CondTrap { .. })
                || intrinsics.called_by(dfg, inst) == Some(Intrinsic::StackIdReleaseIf)
            {
                let (question, _) = question(dfg, dfg.inst_args(inst)[0]);
                let is_flag = question.1.is_none() && dfg.value_def(question.0).inst().is_none();
                useful.extend((!asked.insert(question) || is_flag).then_some(question));
            }
        }
        let mut remembered = FxHashSet::default();
        while let Some(next) = useful.pop() {
            if remembered.insert(next) && next.1.is_none() {
                let sources = arguments.get(&next.0).into_iter().flatten();
                useful.extend(sources.map(|&source| question(dfg, source).0));
            }
        }
        Self { function, intrinsics, remembered, outside_launch: false }
    }

    /// Whether a value is not zero, if that is known.
    fn truth(&self, facts: &Facts, value: Value) -> Option<bool> {
        let dfg = &self.function.dfg;
        let (question, wanted) = question(dfg, value);
        let called =
            dfg.value_def(question.0).inst().and_then(|it| self.intrinsics.called_by(dfg, it));
        let answer = match (question.1, unsigned_constant(dfg, question.0)) {
            (None, Some(constant)) => constant != 0,
            (None, _) if self.outside_launch && called == Some(Intrinsic::InLaunch) => false,
            _ => *facts.0.get(&question)?,
        };
        Some(answer == wanted)
    }

    /// The facts of those lanes in which a value is, or is not, other than zero, if there are any.
    pub(super) fn assume(&self, facts: &Facts, value: Value, nonzero: bool) -> Option<Facts> {
        if self.truth(facts, value) == Some(!nonzero) {
            return None;
        }
        let mut facts = facts.clone();
        let (question, wanted) = question(&self.function.dfg, value);
        if self.remembered.contains(&question) {
            facts.0.insert(question, wanted == nonzero);
        }
        Some(facts)
    }

    /// The facts on entering a block, whose values are about to be computed anew.
    pub(super) fn enter(&self, facts: &Facts, call: &BlockCall) -> Facts {
        let dfg = &self.function.dfg;
        let target = Some(call.block(&dfg.value_lists));
        let mut entered = facts.clone();
        entered.0.retain(|&Question(left, right), _| {
            self.home(left) != target && right.is_none_or(|(_, right)| self.home(right) != target)
        });
        for (parameter, argument) in bindings(dfg, call) {
            let question = Question(parameter, None);
            if self.remembered.contains(&question) {
                entered.0.extend(self.truth(facts, argument).map(|answer| (question, answer)));
            }
        }
        entered
    }

    fn home(&self, value: Value) -> Option<Block> {
        match self.function.dfg.value_def(value) {
            ValueDef::Param(block, _) => Some(block),
            definition => self.function.layout.inst_block(definition.inst()?),
        }
    }
}

/// Each parameter of an edge's target, with its argument.
fn bindings<'a>(
    dfg: &'a DataFlowGraph,
    call: &BlockCall,
) -> impl Iterator<Item = (Value, Value)> + use<'a> {
    let parameters = dfg.block_params(call.block(&dfg.value_lists)).iter().copied();
    parameters.zip(call.args(&dfg.value_lists).filter_map(|argument| argument.as_value()))
}
