//! Value numbering, and the Rust side of the rules in `isle/simplify`.

use std::collections::hash_map::Entry;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::CondCode;
use cranelift_codegen::ir::{Function, MemFlagsData, RelSourceLoc};
use cranelift_codegen::packed_option::PackedOption;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::aliases::Aliases;
use super::flow::Flow;
use super::known_bits::KnownBits;
use super::{divisor, fold};
use crate::ir::{Intrinsics, bit_mask};
use crate::isle::*;

include_rules!("simplify");

/// How deep rules may apply to what other rules build.
const MAX_RULE_DEPTH: u32 = 8;

/// An intrinsic, the type of its first result, and its arguments.
type Call = (Intrinsic, Type, SmallVec<[Value; 4]>);

/// Appends pure instructions to a function, unless it has their value already.
pub(super) struct Values<'a> {
    pub function: &'a mut Function,
    pub flow: &'a Flow,
    pub intrinsics: &'a Intrinsics,
    pub bits: KnownBits,
    /// The block being read, and the one that it is appended to. They differ once blocks merge.
    pub source: Block,
    pub output: Block,
    /// For the instructions that rules build.
    pub location: RelSourceLoc,
    aliases: Aliases,
    replacements: SecondaryMap<Value, PackedOption<Value>>,
    /// Each with the source block that defined it.
    numbered: FxHashMap<(Type, InstructionData), (Value, Block)>,
    calls: FxHashMap<Call, (Inst, Block)>,
    depth: u32,
}

impl<'a> Values<'a> {
    pub(super) fn new(
        function: &'a mut Function,
        flow: &'a Flow,
        intrinsics: &'a Intrinsics,
        size: usize,
    ) -> Self {
        let mut replacements = SecondaryMap::new();
        replacements.resize(function.dfg.num_values());
        Self {
            aliases: Aliases::of(&function.dfg),
            bits: KnownBits::new(function.dfg.num_values()),
            source: flow.order[0],
            output: flow.order[0],
            location: RelSourceLoc::default(),
            replacements,
            numbered: FxHashMap::with_capacity_and_hasher(size, FxBuildHasher),
            calls: FxHashMap::default(),
            depth: 0,
            function,
            flow,
            intrinsics,
        }
    }

    pub(super) fn dfg(&self) -> &DataFlowGraph {
        &self.function.dfg
    }

    fn intrinsics(&self) -> &Intrinsics {
        self.intrinsics
    }

    pub(super) fn replace(&mut self, old: Value, new: Value) {
        self.replacements[old] = new.into();
    }

    /// Notes the range of a value that no rule has seen defined.
    pub(super) fn bound(&mut self, value: Value, possible: u64) {
        let ty = self.dfg().value_type(value);
        if ty.is_int() {
            self.bits.restrict(value, possible & bit_mask(ty));
        }
    }

    pub(super) fn is_replaced(&self, value: Value) -> bool {
        self.replacements[value].is_some()
    }

    /// What stands for a value that has been defined.
    pub(super) fn current(&self, value: Value) -> Value {
        self.replacements[value].expand().unwrap_or(value)
    }

    pub(super) fn update_operands(&mut self, inst: Inst) {
        let replacements = &self.replacements;
        let current = |value| {
            let value = self.aliases.resolve(value);
            replacements[value].expand().unwrap_or(value)
        };
        let dfg = &mut self.function.dfg;
        if dfg.insts[inst].opcode().is_branch() {
            dfg.map_inst_values(inst, current);
        } else {
            dfg.inst_args_mut(inst).iter_mut().for_each(|value| *value = current(*value));
        }
    }

    /// Appends an instruction as it is.
    pub(super) fn keep(&mut self, inst: Inst) {
        self.function.layout.append_inst(inst, self.output);
    }

    /// Whether what the source block `origin` defined can be used here.
    pub(super) fn sees(&self, origin: Block) -> bool {
        self.flow.dominates(origin, self.source)
    }

    /// Appends or replaces an instruction that has one result and depends only on its operands.
    pub(super) fn number(&mut self, inst: Inst) -> Value {
        let result = self.dfg().first_result(inst);
        let value =
            self.value_of(self.dfg().value_type(result), self.dfg().insts[inst], Some(inst));
        if value != result {
            self.replace(result, value);
        }
        value
    }

    /// As [`Self::number`], for a pure intrinsic.
    pub(super) fn number_call(&mut self, inst: Inst, intrinsic: Intrinsic) {
        let dfg = self.dfg();
        let key = (intrinsic, dfg.value_type(dfg.first_result(inst)), dfg.inst_args(inst).into());
        match self.calls.get(&key) {
            Some(&(earlier, origin)) if self.sees(origin) => {
                let dfg = &self.function.dfg;
                for (&old, &new) in dfg.inst_results(inst).iter().zip(dfg.inst_results(earlier)) {
                    self.replacements[old] = new.into();
                }
            }
            _ => {
                self.calls.insert(key, (inst, self.source));
                self.keep(inst);
            }
        }
    }

    /// The value of `data`. If it needs an instruction, that is `existing` or a new one.
    fn value_of(&mut self, ty: Type, data: InstructionData, existing: Option<Inst>) -> Value {
        if let Some(bits) = fold::evaluate(self.dfg(), ty, &data, |it| self.bits.constant(it)) {
            return self.constant(ty, bits);
        }
        // Constants go on the right, where the rules look for them.
        let is_constant = |value| self.bits.constant(value).is_some();
        let (data, key) = match commuted(&data) {
            Some((swapped, [a, _])) if is_constant(a) => (swapped, swapped),
            Some((swapped, [a, b])) if a > b && !is_constant(b) => (data, swapped),
            _ => (data, data),
        };
        let entry = self.numbered.entry((ty, key));
        if let Entry::Occupied(known) = &entry
            && let (value, origin) = *known.get()
            && self.flow.dominates(origin, self.source)
        {
            return value;
        }

        let inst = existing.unwrap_or_else(|| create(self.function, ty, data, self.location));
        self.function.dfg.insts[inst] = data;
        let result = self.function.dfg.first_result(inst);
        entry.insert_entry((result, self.source));
        self.bits.define(result, ty, &data);
        let Some(simpler) = self.apply_rules(ty, result) else {
            self.keep(inst);
            return result;
        };
        self.numbered.insert((ty, key), (simpler, self.source));
        simpler
    }

    fn apply_rules(&mut self, ty: Type, value: Value) -> Option<Value> {
        if self.bits.constant(value).is_some() || ty.is_vector() || self.depth == MAX_RULE_DEPTH {
            return None;
        }
        if self.bits.possible(value) == 0 {
            return Some(self.constant(ty, 0));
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
        let flags = self.function.dfg.mem_flags.insert_unchecked(MemFlagsData::new());
        self.build(ty, InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, arg, flags })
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

/// An instruction that is not yet in the layout.
fn create(
    function: &mut Function,
    ty: Type,
    data: InstructionData,
    location: RelSourceLoc,
) -> Inst {
    let inst = function.dfg.make_inst(data);
    let controlling = controlling_type(&function.dfg, ty, &data);
    function.dfg.make_inst_results(inst, controlling);
    if !location.is_default() {
        function.srclocs[inst] = location;
    }
    inst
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

impl rules::Context for Values<'_> {
    rewrite_prelude_methods!();

    fn make_inst(&mut self, ty: Type, data: &InstructionData) -> Value {
        self.build(ty, *data)
    }

    fn make_skeleton_inst(&mut self, _: &InstructionData) -> Inst {
        unreachable!("these rules build only values")
    }

    fn possible_bits(&mut self, value: Value) -> u64 {
        self.bits.possible(value) & bit_mask(self.dfg().value_type(value))
    }

    fn boolean(&mut self, value: Value) -> Option<Value> {
        (self.bits.possible(value) <= 1).then_some(value)
    }

    fn float_constant(&mut self, value: Value) -> Option<u64> {
        self.bits.constant(value).filter(|_| self.dfg().value_type(value).is_float())
    }

    fn float_from_bits(&mut self, ty: Type, bits: u64) -> Value {
        self.constant(ty, bits)
    }

    fn exact_reciprocal(&mut self, ty: Type, bits: u64) -> Option<u64> {
        let fraction_bits = if ty == F32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS } - 1;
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
