//! What a set of paths through a function shows about its conditions and flags.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    Block, BlockCall, DataFlowGraph, Function, InstructionData, Opcode, Type, Value, ValueDef,
};

use crate::analysis::KnownBits;
use crate::ir::{destinations, resolve, unsigned_constant};

/// The facts are copied along each edge, so only the newest are kept. A guard needs two or three.
const MOST_FACTS: usize = 64;
/// How far back a value is followed through its operands. naga's guards take four steps.
const MOST_DEPTH: u32 = 6;

/// The known bits of an integer. A branch can also show that it is not zero.
#[derive(Clone, Copy, Default, PartialEq)]
struct Bits {
    known: KnownBits,
    is_nonzero: bool,
}

impl Bits {
    const TRUE: Self = Self { known: KnownBits::UNKNOWN, is_nonzero: true };

    fn new(known: KnownBits) -> Self {
        Self { known, is_nonzero: known.is_nonzero() }
    }

    fn constant(value: u64) -> Self {
        Self::new(KnownBits::constant(value))
    }

    /// What a branch on the value does, if that is known.
    fn truth(self) -> Option<bool> {
        (self.is_nonzero || self.known.possible() == 0).then_some(self.is_nonzero)
    }

    /// What holds for both.
    fn meet(self, other: Self) -> Self {
        Self {
            known: self.known.join(other.known),
            is_nonzero: self.is_nonzero && other.is_nonzero,
        }
    }

    fn differs_from(self, other: Self) -> Option<bool> {
        let by_truth = self.truth().zip(other.truth()).is_some_and(|(a, b)| a != b);
        if by_truth { Some(true) } else { Self::new(self.known ^ other.known).truth() }
    }
}

/// The values that are known to be zero or not zero on all of some paths, oldest first.
#[derive(Clone, Default)]
pub(super) struct PathFacts(Vec<(Value, Bits)>);

impl PathFacts {
    /// Notes that a boolean is 1.
    pub(super) fn assume_true(&mut self, boolean: Value) {
        self.record(boolean, Bits::constant(1));
    }

    /// Keeps only what also holds for `other`, and says whether anything was lost.
    pub(super) fn meet(&mut self, other: &Self) -> bool {
        let mut has_changed = false;
        self.0.retain_mut(|(value, bits)| {
            let met = bits.meet(other.get(*value).unwrap_or_default());
            has_changed |= std::mem::replace(bits, met) != met;
            met.truth().is_some()
        });
        has_changed
    }

    /// The blocks that these paths can go on to from the end of `block`, with the facts there.
    pub(super) fn successors(&self, function: &Function, block: Block) -> Vec<(Block, Self)> {
        let dfg = &function.dfg;
        let terminator = function.layout.last_inst(block).expect("a block has a terminator");
        let InstructionData::Brif { arg, blocks, .. } = dfg.insts[terminator] else {
            let calls = destinations(function, block).iter();
            return calls.map(|&call| self.clone().follow(function, call)).collect();
        };
        let truth = self.evaluate(dfg, arg, MOST_DEPTH).truth();
        let edges = blocks.into_iter().zip([Bits::TRUE, Bits::constant(0)]);
        let possible = edges.filter(|(_, taken)| truth.is_none() || truth == taken.truth());
        let take = |(call, taken)| {
            let mut facts = self.clone();
            if truth.is_none() {
                facts.record(resolve(dfg, arg), taken);
            }
            facts.follow(function, call)
        };
        possible.map(take).collect()
    }

    fn follow(mut self, function: &Function, call: BlockCall) -> (Block, Self) {
        let dfg = &function.dfg;
        let block = call.block(&dfg.value_lists);
        let arguments = call.args(&dfg.value_lists).map(|argument| {
            argument.as_value().map_or(Bits::default(), |it| self.evaluate(dfg, it, MOST_DEPTH))
        });
        let arguments: Vec<_> = arguments.collect();
        // In a loop, the block is about to give its values new contents.
        self.0.retain(|&(value, _)| match dfg.value_def(value) {
            ValueDef::Param(owner, _) => owner != block,
            definition => {
                definition.inst().and_then(|it| function.layout.inst_block(it)) != Some(block)
            }
        });
        for (&parameter, bits) in dfg.block_params(block).iter().zip(arguments) {
            self.record(parameter, bits);
        }
        (block, self)
    }

    fn get(&self, value: Value) -> Option<Bits> {
        self.0.iter().find(|fact| fact.0 == value).map(|fact| fact.1)
    }

    fn record(&mut self, value: Value, bits: Bits) {
        if bits.truth().is_some() {
            if self.0.len() == MOST_FACTS {
                self.0.remove(0);
            }
            self.0.push((value, bits));
        }
    }

    fn evaluate(&self, dfg: &DataFlowGraph, value: Value, depth: u32) -> Bits {
        let (value, ty) = (resolve(dfg, value), dfg.value_type(value));
        if !ty.is_int() {
            return Bits::default();
        }
        let constant = || unsigned_constant(dfg, value).map(Bits::constant);
        let known = self.get(value).or_else(constant).or_else(|| {
            let (inst, depth) = (dfg.value_def(value).inst()?, depth.checked_sub(1)?);
            derive(dfg, ty, &dfg.insts[inst], |operand| self.evaluate(dfg, operand, depth))
        });
        let bits = known.unwrap_or_default();
        Bits { known: bits.known.truncate(ty), ..bits }
    }
}

/// The result of an instruction. The cases that gain from `is_nonzero` come first.
fn derive(
    dfg: &DataFlowGraph,
    ty: Type,
    data: &InstructionData,
    of: impl Fn(Value) -> Bits,
) -> Option<Bits> {
    Some(match *data {
        InstructionData::Unary { opcode: Opcode::Uextend, arg } => of(arg),
        InstructionData::Ternary { opcode: Opcode::Select, args: [condition, a, b] } => {
            match of(condition).truth() {
                Some(truth) => of(if truth { a } else { b }),
                None => of(a).meet(of(b)),
            }
        }
        InstructionData::IntCompare {
            cond: cond @ (IntCC::Equal | IntCC::NotEqual),
            args: [a, b],
            ..
        } => Bits::constant((of(a).differs_from(of(b))? == (cond == IntCC::NotEqual)).into()),
        _ => Bits::new(KnownBits::of_result(dfg, ty, data, |it| of(it).known)),
    })
}
