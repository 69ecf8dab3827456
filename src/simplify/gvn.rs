//! Global value numbering (GVN) with constant folding, and the Rust side of `isle/simplify`.

use std::collections::hash_map::Entry;

use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::Function;
use cranelift_codegen::ir::condcodes::CondCode;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::dce::Kept;
use super::divisor;
use super::value_table::ValueTable;
use crate::analysis::{BlockOrder, KnownBits, Position};
use crate::ir::{Intrinsics, bit_mask, bitcast_of, create_instruction, fold, with_headroom};
use crate::isle::*;

include_rules!("simplify");

/// How deep rules may apply to what other rules build, which bounds the stack. Halving or doubling
/// it changes the code of no benchmark pipeline.
const MAX_RULE_DEPTH: u32 = 8;

/// An intrinsic, the type of its first result, and its arguments.
type Call = (Intrinsic, Type, SmallVec<[Value; 4]>);

/// Appends pure instructions to a function, unless a dominating block already computes their value.
pub(super) struct Gvn<'a> {
    pub function: &'a mut Function,
    pub order: &'a BlockOrder,
    pub intrinsics: &'a Intrinsics,
    /// For scalar integers, and for float constants.
    pub bits: SecondaryMap<Value, KnownBits>,
    /// The block of the input that is being read.
    pub source: Position,
    /// The block that instructions are appended to. It differs from `source` once blocks merge.
    pub output: Block,
    /// The instruction whose source location the new ones take.
    pub original: Inst,
    pub kept: Kept,
    /// The replacement of each value of the input. For an alias it is the alias's original, which
    /// may be replaced in turn.
    replacements: Vec<Value>,
    numbered: ValueTable,
    /// The calls to pure intrinsics, each with the source block that holds it.
    calls: FxHashMap<Call, (Inst, Position)>,
    /// How many rules are being applied, one inside another.
    depth: u32,
}

/// The memory of a [`Gvn`], between two walks.
#[derive(Default)]
pub(super) struct Tables {
    bits: SecondaryMap<Value, KnownBits>,
    pub kept: Kept,
    replacements: Vec<Value>,
    numbered: ValueTable,
    calls: FxHashMap<Call, (Inst, Position)>,
}

impl<'a> Gvn<'a> {
    pub(super) fn new(
        function: &'a mut Function,
        order: &'a BlockOrder,
        intrinsics: &'a Intrinsics,
        Tables { mut bits, mut kept, mut replacements, mut numbered, mut calls }: Tables,
    ) -> Self {
        let dfg = &function.dfg;
        // An unused number is an alias without a type.
        let original = |value| match dfg.value_is_alias(value) {
            true if !dfg.value_type(value).is_invalid() => dfg.resolve_aliases(value),
            _ => value,
        };
        bits.clear();
        bits.resize(with_headroom(dfg.num_values()));
        kept.clear();
        replacements.clear();
        replacements.extend((0..dfg.num_values()).map(Value::new).map(original));
        numbered.reset(dfg.num_insts());
        // Clearing a map takes as long as its capacity, which one large function must not set.
        calls.clear();
        calls.shrink_to(dfg.num_insts());
        Self {
            bits,
            source: Position::ENTRY,
            output: order.block(Position::ENTRY),
            original: Inst::new(0),
            kept,
            replacements,
            numbered,
            calls,
            depth: 0,
            function,
            order,
            intrinsics,
        }
    }

    pub(super) fn into_tables(self) -> Tables {
        let Self { bits, kept, replacements, numbered, calls, .. } = self;
        Tables { bits, kept, replacements, numbered, calls }
    }

    pub(super) fn dfg(&self) -> &DataFlowGraph {
        &self.function.dfg
    }

    fn intrinsics(&self) -> &Intrinsics {
        self.intrinsics
    }

    pub(super) fn replace(&mut self, old: Value, new: Value) {
        self.replacements[old.index()] = new;
    }

    /// Notes the known bits of a parameter, or of a result that is not numbered.
    pub(super) fn assume(&mut self, value: Value, bits: KnownBits) {
        let ty = self.dfg().value_type(value);
        if ty.is_int() {
            self.bits[value] = bits.truncate(ty);
        }
    }

    pub(super) fn assume_results(&mut self, inst: Inst, bits: KnownBits) {
        for index in 0..self.dfg().inst_results(inst).len() {
            self.assume(self.dfg().inst_results(inst)[index], bits);
        }
    }

    pub(super) fn is_replaced(&self, value: Value) -> bool {
        self.current(value) != value
    }

    /// The replacement of a value of the input. The value must be defined already, and be no alias.
    pub(super) fn current(&self, value: Value) -> Value {
        self.replacements[value.index()]
    }

    /// Moves on to an instruction of the input, and brings its operands up to date.
    #[inline]
    pub(super) fn start(&mut self, inst: Inst) {
        self.original = inst;
        let current = |value: Value| {
            let first = self.replacements[value.index()];
            self.replacements.get(first.index()).copied().unwrap_or(first)
        };
        let dfg = &mut self.function.dfg;
        match &mut dfg.insts[inst] {
            InstructionData::UnaryImm { .. } | InstructionData::UnaryIeee32 { .. } => {}
            InstructionData::Unary { arg, .. } | InstructionData::Load { arg, .. } => {
                *arg = current(*arg);
            }
            InstructionData::Binary { args, .. } | InstructionData::Store { args, .. } => {
                *args = args.map(current);
            }
            InstructionData::Ternary { args, .. } => *args = args.map(current),
            _ => dfg.map_inst_values(inst, current),
        }
    }

    /// Appends a terminator.
    pub(super) fn append(&mut self, inst: Inst) {
        self.function.layout.append_inst(inst, self.output);
    }

    /// Appends an instruction that has side effects.
    pub(super) fn keep(&mut self, inst: Inst) {
        self.append(inst);
        self.kept.push((inst, true));
    }

    /// Appends an instruction that DCE removes unless something needs one of its results.
    pub(super) fn keep_if_used(&mut self, inst: Inst) {
        self.append(inst);
        self.kept.push((inst, false));
    }

    /// Whether the source block `origin` dominates the current one, so that its values can be used.
    pub(super) fn is_dominated_by(&self, origin: Position) -> bool {
        self.order.dominates(origin, self.source)
    }

    /// Appends or replaces an instruction that has one result and depends only on its operands.
    pub(super) fn number(&mut self, inst: Inst, result: Value) {
        let (ty, data) = (self.dfg().value_type(result), self.dfg().insts[inst]);
        let value = self.value_of(ty, data, Some((inst, result)));
        self.replace(result, value);
    }

    /// As [`Self::number`], for a pure intrinsic.
    pub(super) fn number_call(&mut self, inst: Inst, intrinsic: Intrinsic) {
        let dfg = &self.function.dfg;
        let (arguments, results) = (dfg.inst_args(inst), dfg.inst_results(inst));
        let key = (intrinsic, dfg.value_type(results[0]), SmallVec::from_slice(arguments));
        match self.calls.entry(key) {
            Entry::Occupied(known) if self.order.dominates(known.get().1, self.source) => {
                for (&old, &new) in results.iter().zip(dfg.inst_results(known.get().0)) {
                    self.replacements[old.index()] = new;
                }
            }
            entry => {
                entry.insert_entry((inst, self.source));
                self.keep_if_used(inst);
            }
        }
    }

    /// The value of `data`. If it needs an instruction, that is `existing` or a new one.
    fn value_of(
        &mut self,
        ty: Type,
        mut data: InstructionData,
        existing: Option<(Inst, Value)>,
    ) -> Value {
        let mut key = data;
        if fold::constant_bits(&data).is_none() {
            if let Some(bits) =
                fold::evaluate(self.dfg(), ty, &data, |it| self.bits[it].as_constant())
            {
                return self.constant(ty, bits);
            }
            // Constants go on the right, where the rules look for them.
            let is_constant = |value| self.bits[value].as_constant().is_some();
            match commuted(&data) {
                Some((swapped, [a, _])) if is_constant(a) => (data, key) = (swapped, swapped),
                Some((swapped, [a, b])) if a > b && !is_constant(b) => key = swapped,
                _ => {}
            }
        }
        let entry = self.numbered.entry(ty, &key);
        if let Some((value, origin)) = *self.numbered.definition(entry)
            && self.is_dominated_by(origin)
        {
            return value;
        }

        let (inst, result) = existing.unwrap_or_else(|| self.create(ty, data));
        self.function.dfg.insts[inst] = data;
        *self.numbered.definition(entry) = Some((result, self.source));
        let Some(simpler) = self.simplify(ty, result, &data) else {
            self.keep_if_used(inst);
            return result;
        };
        *self.numbered.definition(entry) = Some((simpler, self.source));
        simpler
    }

    /// An instruction that is not yet in the layout, and its result.
    fn create(&mut self, ty: Type, data: InstructionData) -> (Inst, Value) {
        let controlling = controlling_type(self.dfg(), ty, &data);
        let inst = create_instruction(self.function, data, controlling, self.original);
        (inst, self.dfg().first_result(inst))
    }

    /// Notes the known bits of the value that `data` defines, and looks for a cheaper equal.
    fn simplify(&mut self, ty: Type, value: Value, data: &InstructionData) -> Option<Value> {
        if let Some(bits) = fold::constant_bits(data) {
            self.bits[value] = KnownBits::constant(bits);
            return None;
        }
        if ty.is_int() {
            self.bits[value] = KnownBits::of_result(self.dfg(), ty, data, |it| self.bits[it]);
        }
        if let Some(bits) = self.bits[value].as_constant() {
            return Some(self.constant(ty, bits));
        }
        if ty.is_vector() || self.depth == MAX_RULE_DEPTH {
            return None;
        }
        self.depth += 1;
        let simpler = rules::constructor_simplify(self, value);
        self.depth -= 1;
        simpler
    }

    pub(super) fn build(&mut self, ty: Type, data: InstructionData) -> Value {
        self.value_of(ty, data, None)
    }

    pub(super) fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.build(ty, fold::constant_instruction(ty, bits))
    }

    pub(super) fn binary(&mut self, opcode: Opcode, a: Value, b: Value) -> Value {
        self.build(self.dfg().value_type(a), InstructionData::Binary { opcode, args: [a, b] })
    }

    pub(super) fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        let data = InstructionData::Ternary { opcode: Opcode::Select, args: [condition, a, b] };
        self.build(self.dfg().value_type(a), data)
    }

    pub(super) fn bitcast(&mut self, ty: Type, arg: Value) -> Value {
        if self.dfg().value_type(arg) == ty {
            return arg;
        }
        let data = bitcast_of(&mut self.function.dfg, arg);
        self.build(ty, data)
    }

    /// The halves of an `isplit`, in the form that the rules know.
    pub(super) fn halves(&mut self, whole: Value, half: Type) -> [Value; 2] {
        let shift = self.constant(I32, half.bits().into());
        [whole, self.binary(Opcode::Ushr, whole, shift)]
            .map(|arg| self.build(half, InstructionData::Unary { opcode: Opcode::Ireduce, arg }))
    }

    /// A simpler value to test in place of `condition`, and whether the test is then reversed.
    pub(super) fn plain_condition(&mut self, mut condition: Value) -> (Value, bool) {
        let mut is_reversed = false;
        for _ in 0..MAX_RULE_DEPTH {
            if let Some(same) = rules::constructor_same_truth(self, condition) {
                condition = same;
            } else if let Some(opposite) = rules::constructor_opposite_truth(self, condition) {
                (condition, is_reversed) = (opposite, !is_reversed);
            } else {
                break;
            }
        }
        (condition, is_reversed)
    }
}

/// The same operation with its operands swapped, and the operands as they were.
fn commuted(data: &InstructionData) -> Option<(InstructionData, [Value; 2])> {
    use Opcode::*;
    let mut swapped = *data;
    let pair = match &mut swapped {
        InstructionData::Binary {
            opcode:
                Iadd | Imul | Umulhi | Smulhi | Band | Bor | Bxor | Umin | Umax | Smin | Smax | Fadd
                | Fmul,
            args,
        } => &mut args[..],
        InstructionData::Ternary { opcode: Fma, args } => &mut args[..2],
        InstructionData::IntCompare { args, cond, .. } => {
            *cond = cond.swap_args();
            args
        }
        InstructionData::FloatCompare { args, cond, .. } => {
            *cond = cond.swap_args();
            args
        }
        _ => return None,
    };
    let operands = [pair[0], pair[1]];
    pair.swap(0, 1);
    Some((swapped, operands))
}

impl rules::Context for Gvn<'_> {
    rewrite_prelude_methods!();

    fn make_inst(&mut self, ty: Type, data: &InstructionData) -> Value {
        self.build(ty, *data)
    }

    fn make_skeleton_inst(&mut self, _: &InstructionData) -> Inst {
        unreachable!("these rules build only values")
    }

    fn possible_bits(&mut self, value: Value) -> u64 {
        self.bits[value].possible() & bit_mask(self.dfg().value_type(value))
    }

    fn boolean(&mut self, value: Value) -> Option<Value> {
        (self.bits[value].possible() <= 1).then_some(value)
    }

    fn float_constant(&mut self, value: Value) -> Option<u64> {
        self.bits[value].as_constant().filter(|_| self.dfg().value_type(value).is_float())
    }

    fn float_from_bits(&mut self, ty: Type, bits: u64) -> Value {
        self.constant(ty, bits)
    }

    fn exact_reciprocal(&mut self, ty: Type, bits: u64) -> Option<u64> {
        let fraction_bits = fold::fraction_bits(ty);
        let sign = bits & !(bit_mask(ty) >> 1);
        let twice_bias = (bit_mask(ty) >> 1 >> fraction_bits) - 1;
        let exponent = (bits ^ sign) >> fraction_bits;
        (bits.trailing_zeros() >= fraction_bits && (1..twice_bias).contains(&exponent))
            .then(|| sign | (twice_bias - exponent) << fraction_bits)
    }

    fn complement(&mut self, condition: &IntCC) -> IntCC {
        condition.complement()
    }

    fn magnitude(&mut self, number: i64) -> u64 {
        number.unsigned_abs()
    }

    fn short_multiplier(&mut self, ty: Type, divisor: u64, bound: u64) -> Option<u64> {
        divisor::short_multiplier(ty.bits(), divisor, bound)
    }

    fn long_multiplier(&mut self, ty: Type, divisor: u64) -> u64 {
        divisor::long_multiplier(ty.bits(), divisor)
    }

    fn signed_multiplier(&mut self, ty: Type, magnitude: u64) -> u64 {
        divisor::signed_multiplier(ty.bits(), magnitude)
    }
}
