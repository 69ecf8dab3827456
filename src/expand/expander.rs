//! Appends instructions to a function, expanding each until it is native.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, InstBuilder, InstBuilderBase, MemFlagsData};
use cranelift_codegen::packed_option::PackedOption;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::memory::AddressSpace;
use super::{native, subgroup};
use crate::Target;
use crate::ir::{Edge, Intrinsics, create_instruction};
use crate::isle::*;

include_rules!("expand");

type Pair = [Value; 2];

/// The scalars that stand for a value: its lanes, or just one.
pub(super) type Scalars = SmallVec<[Value; 4]>;

pub(super) struct Expander<'a> {
    pub function: &'a mut Function,
    /// Where instructions go.
    pub block: Block,
    pub target: Target,
    intrinsics: Intrinsics,
    /// The instruction whose source location the new ones take.
    original: Inst,
    replacements: SecondaryMap<Value, PackedOption<Value>>,
    lanes: FxHashMap<Value, Scalars>,
}

impl<'a> Expander<'a> {
    /// Gives the blocks of `order`, which must be empty, scalar parameters.
    pub(super) fn new(function: &'a mut Function, order: &[Block], target: Target) -> Self {
        let mut lanes = Vec::new();
        for &block in order {
            let dfg = &mut function.dfg;
            if dfg.block_param_types(block).any(Type::is_vector) {
                let parameters = dfg.detach_block_params(block).as_slice(&dfg.value_lists).to_vec();
                for parameter in parameters {
                    let ty = dfg.value_type(parameter);
                    let scalars =
                        (0..ty.lane_count()).map(|_| dfg.append_block_param(block, ty.lane_type()));
                    lanes.push((parameter, scalars.collect()));
                }
            }
        }
        let mut expander = Self {
            intrinsics: Intrinsics::of(&function.dfg),
            function,
            block: order[0],
            target,
            original: Inst::from_u32(0),
            replacements: SecondaryMap::new(),
            lanes: FxHashMap::default(),
        };
        for (parameter, scalars) in lanes {
            expander.define(parameter, scalars);
        }
        expander
    }

    pub(super) fn dfg(&self) -> &DataFlowGraph {
        &self.function.dfg
    }

    fn intrinsics(&self) -> &Intrinsics {
        &self.intrinsics
    }

    pub(super) fn type_of(&self, value: Value) -> Type {
        self.dfg().value_type(value)
    }

    /// Appends an instruction of the input. If it is an access, `space` is its address space.
    pub(super) fn visit(&mut self, inst: Inst, space: AddressSpace) {
        let replacements = &self.replacements;
        self.function.dfg.map_inst_values(inst, |it| replacements[it].expand().unwrap_or(it));
        self.original = inst;
        let opcode = self.dfg().insts[inst].opcode();
        if opcode.is_branch() {
            self.pass_scalars(inst);
        }
        let called = self.intrinsics.called_by(self.dfg(), inst);
        if let Some(called) = called.filter(|&it| !subgroup::is_native(self.dfg(), inst, it)) {
            let scalars = self.subgroup(inst, called);
            return self.define(self.dfg().first_result(inst), scalars);
        }
        let is_kept = match space {
            AddressSpace::Private if native::is_atomic(opcode) => false,
            AddressSpace::Either => false,
            _ => native::contains(self.dfg(), inst, self.target),
        };
        if is_kept {
            return self.function.layout.append_inst(inst, self.block);
        }

        let results = Scalars::from_slice(self.dfg().inst_results(inst));
        let scalars = match self.dfg().insts[inst] {
            InstructionData::BranchTable { arg, table, .. } => return self.switch(arg, table),
            _ if opcode.can_load() || opcode.can_store() => self.access(inst, space),
            _ if results.len() == 2 => {
                let pair =
                    rules::constructor_expand_pair(self, inst).expect("a rule for each pair");
                return results
                    .into_iter()
                    .zip(pair)
                    .for_each(|(old, new)| self.define(old, smallvec![new]));
            }
            _ if self.has_vector(inst) => self.scalarize(inst),
            _ => smallvec![self.expand(inst)],
        };
        if let Some(&result) = results.first() {
            self.define(result, scalars);
        }
    }

    fn has_vector(&self, inst: Inst) -> bool {
        let mut values = self.dfg().inst_args(inst).iter().chain(self.dfg().inst_results(inst));
        values.any(|&value| self.type_of(value).is_vector())
    }

    fn define(&mut self, value: Value, scalars: Scalars) {
        if self.type_of(value).is_vector() {
            self.lanes.insert(value, scalars);
        } else {
            self.replacements[value] = scalars[0].into();
        }
    }

    pub(super) fn scalars(&self, value: Value) -> Scalars {
        if self.type_of(value).is_vector() { self.lanes[&value].clone() } else { smallvec![value] }
    }

    /// Replaces each vector that a branch passes with its lanes.
    fn pass_scalars(&mut self, branch: Inst) {
        let dfg = &mut self.function.dfg;
        if !dfg.inst_values(branch).any(|value| dfg.value_type(value).is_vector()) {
            return;
        }
        for edge in Edge::all_of(dfg, branch) {
            let mut arguments = Vec::new();
            for value in edge.arguments(dfg) {
                arguments.extend_from_slice(self.lanes.get(&value).map_or(&[value], |lanes| lanes));
            }
            edge.redirect(dfg, edge.target(dfg), &arguments);
        }
    }

    /// The value of a scalar instruction that is not in the layout.
    fn expand(&mut self, inst: Inst) -> Value {
        let result = self.dfg().first_result(inst);
        if native::contains(self.dfg(), inst, self.target) {
            self.function.layout.append_inst(inst, self.block);
            return result;
        }
        rules::constructor_expand(self, result).expect("a rule for all that the verifier accepts")
    }

    fn create(&mut self, data: InstructionData, controlling: Type) -> Inst {
        create_instruction(self.function, data, controlling, self.original)
    }

    /// Builds an instruction that is native.
    pub(super) fn ins(&mut self) -> impl InstBuilder<'_> {
        NativeBuilder(self)
    }

    /// The value of any pure scalar instruction.
    pub(super) fn emit(&mut self, ty: Type, data: InstructionData) -> Value {
        let inst = self.create(data, controlling_type(self.dfg(), ty, &data));
        self.expand(inst)
    }

    pub(super) fn unary(&mut self, opcode: Opcode, ty: Type, arg: Value) -> Value {
        self.emit(ty, InstructionData::Unary { opcode, arg })
    }

    pub(super) fn binary(&mut self, opcode: Opcode, a: Value, b: Value) -> Value {
        self.emit(self.type_of(a), InstructionData::Binary { opcode, args: [a, b] })
    }

    /// An integer or float with these bits.
    pub(super) fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let integer = rules::Context::int(self, ty.as_int(), bits);
        self.bitcast(ty, integer)
    }

    /// A binary operation whose second operand is a constant of the first one's type.
    pub(super) fn with_constant(&mut self, opcode: Opcode, a: Value, bits: u64) -> Value {
        let b = self.constant(self.type_of(a), bits);
        self.binary(opcode, a, b)
    }

    pub(super) fn compare(&mut self, condition: IntCC, a: Value, bits: u64) -> Value {
        let b = self.constant(self.type_of(a), bits);
        self.ins().icmp(condition, a, b)
    }

    pub(super) fn bitcast(&mut self, ty: Type, value: Value) -> Value {
        if self.type_of(value) == ty {
            value
        } else {
            self.ins().bitcast(ty, MemFlagsData::new(), value)
        }
    }

    /// The result of a native call.
    pub(super) fn call(&mut self, intrinsic: Intrinsic, arguments: &[Value]) -> Value {
        let ty = arguments.first().map(|&first| self.type_of(first));
        let callee = self.intrinsics.import(&mut self.function.dfg, intrinsic, ty);
        let call = self.ins().call(callee, arguments);
        self.dfg().first_result(call)
    }

    /// Zero-extends or truncates.
    pub(super) fn resize(&mut self, ty: Type, value: Value) -> Value {
        rules::constructor_resize(self, ty, value)
    }

    /// Reverses the bytes of any scalar.
    pub(super) fn swap_bytes(&mut self, value: Value) -> Value {
        rules::constructor_swap_bytes(self, self.type_of(value), value)
    }

    /// What an `atomic_rmw` stores.
    pub(super) fn modified(&mut self, operation: AtomicRmwOp, old: Value, operand: Value) -> Value {
        rules::constructor_modified(self, self.type_of(old), &operation, old, operand)
    }

    /// A new block, placed after the current one.
    pub(super) fn new_block(&mut self) -> Block {
        let block = self.function.dfg.make_block();
        self.function.layout.insert_block_after(block, self.block);
        block
    }
}

struct NativeBuilder<'e, 'a>(&'e mut Expander<'a>);

impl<'e> InstBuilderBase<'e> for NativeBuilder<'e, '_> {
    fn data_flow_graph(&self) -> &DataFlowGraph {
        self.0.dfg()
    }

    fn data_flow_graph_mut(&mut self) -> &mut DataFlowGraph {
        &mut self.0.function.dfg
    }

    fn build(mut self, data: InstructionData, controlling: Type) -> (Inst, &'e mut DataFlowGraph) {
        (self.build_aux_inst(data, controlling), &mut self.0.function.dfg)
    }

    fn build_aux_inst(&mut self, data: InstructionData, controlling: Type) -> Inst {
        let inst = self.0.create(data, controlling);
        self.0.function.layout.append_inst(inst, self.0.block);
        inst
    }
}

impl rules::Context for Expander<'_> {
    rewrite_prelude_methods!();

    fn make_inst(&mut self, ty: Type, data: &InstructionData) -> Value {
        self.emit(ty, *data)
    }

    fn make_skeleton_inst(&mut self, _: &InstructionData) -> Inst {
        unreachable!("these rules build only values")
    }

    fn narrow_type(&mut self, ty: Type) -> Option<Type> {
        (ty == I8 || ty == I16).then_some(ty)
    }

    fn float_type(&mut self, ty: Type) -> Option<(Type, Type)> {
        ty.is_float().then(|| (ty, ty.as_int()))
    }

    fn pair(&mut self, first: Value, second: Value) -> Pair {
        [first, second]
    }

    fn half_type(&mut self, ty: Type) -> Type {
        ty.half_width().expect("a type of two bytes or more")
    }

    fn reinterpret(&mut self, ty: Type, value: Value) -> Value {
        self.bitcast(ty, value)
    }

    fn approximate(&mut self, intrinsic: Intrinsic, value: Value) -> Value {
        self.call(intrinsic, &[value])
    }
}
