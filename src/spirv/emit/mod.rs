//! Operations on scalars, as CLIF that is valid whatever the operands are.
//!
//! Constants stay symbolic and fold until an instruction needs them. An operand of the wrong type
//! emits nothing: it sets a flag, which the translator reads after each SPIR-V instruction.

mod bfloat;
mod blocks;
mod convergence;
mod data;
mod deferred;
mod dominators;
mod float;
mod float_controls;
mod integer;
mod memory;
mod ssa;

use std::cell::{Cell, RefCell};

use cranelift_codegen::cursor::{Cursor, CursorPosition, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::types::{I8, I32, I64, INVALID};
use cranelift_codegen::ir::{
    Block, FuncRef, Function, Inst, InstBuilder, InstBuilderBase, InstructionData, MemFlags,
    Opcode, SourceLoc, StackSlot, Type, Value, ValueList,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(super) use self::bfloat::BFLOAT16;
use self::deferred::DeferredRef;
pub(super) use self::float::Real;
pub(super) use self::float_controls::FloatControls;
pub(super) use self::memory::FlaggedAddress;
pub(super) use self::ssa::Variable;
use crate::ir::{Effect, Parameter, bit_mask, fold, graph_with_capacity, reserve_instructions};
use crate::{Intrinsic, MemoryRegion, Result};

/// One component of a value. A Boolean is an `i8` that is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Scalar {
    /// A constant of a type, with its bits zero-extended.
    Constant(Type, u64),
    /// The address of a stack slot.
    StackAddress(StackSlot),
    Value(Type, Value),
    Deferred(Type, DeferredRef),
}

/// The scalars of a value, in order.
pub(super) type Scalars = SmallVec<[Scalar; 4]>;

impl Scalar {
    pub(super) fn int(ty: Type, value: i64) -> Self {
        Self::Constant(ty, value.cast_unsigned() & bit_mask(ty))
    }

    pub(super) fn u32(value: u32) -> Self {
        Self::Constant(I32, value.into())
    }

    pub(super) fn bool(value: bool) -> Self {
        Self::Constant(I8, value.into())
    }

    pub(super) fn zero(ty: Type) -> Self {
        Self::Constant(ty, 0)
    }

    pub(super) fn ty(self) -> Type {
        match self {
            Self::Constant(ty, _) | Self::Value(ty, _) | Self::Deferred(ty, _) => ty,
            Self::StackAddress(_) => I64,
        }
    }

    /// An integer constant of the same type.
    pub(super) fn like(self, value: i64) -> Self {
        Self::int(self.ty(), value)
    }

    fn number(self) -> Option<fold::Number> {
        self.bits().map(|bits| fold::Number { ty: self.ty(), bits })
    }

    pub(super) fn bits(self) -> Option<u64> {
        match self {
            Self::Constant(_, bits) => Some(bits),
            _ => None,
        }
    }
}

/// Something that is emitted once for all the blocks that its block dominates.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Shared {
    Constant(Type, u64),
    StackAddress(StackSlot),
    Input(Intrinsic, Type, [u32; 3]),
    /// Arithmetic that indices are made of, so that related ones can be recognised.
    Operation(Opcode, Value, Value),
    /// The first index with this variable part and stride that memory was accessed by.
    Anchor(Value, u32),
    /// An anchor for a signed index from one device address, which is the last field.
    SignedAnchor(Value, u32, Scalar),
}

pub(super) struct Emitter<'f> {
    state: RefCell<State<'f>>,
    mismatch: Cell<bool>,
    /// Whether float operations must neither fuse nor assume finite operands.
    exact: Cell<bool>,
    controls: Cell<FloatControls>,
}

struct State<'f> {
    cursor: FuncCursor<'f>,
    dominators: dominators::Dominators,
    predecessors: SecondaryMap<Block, blocks::Predecessors>,
    ssa: ssa::SsaBuilder,
    deferred: deferred::Deferred,
    shared: FxHashMap<Shared, (Scalar, Block)>,
    /// The flags of each region, and whether they say `readonly`.
    flags: SmallVec<[(Option<MemoryRegion>, bool, MemFlags); 6]>,
    imports: FxHashMap<(Intrinsic, Option<Type>), FuncRef>,
    /// By header, for the loops that hold a convergent operation.
    loop_tokens: FxHashMap<Block, Value>,
    /// The first product that a sum may absorb. Reaching further
    /// back would keep its operands alive across a branch or a trace.
    horizon: DeferredRef,
    /// The latest divisor, and its reciprocal.
    reciprocal: Option<(Scalar, Scalar)>,
}

impl<'f> Emitter<'f> {
    /// Starts an empty function, which is expected to get about this many instructions.
    pub(super) fn new(function: &'f mut Function, expected: usize) -> Self {
        function.dfg = graph_with_capacity(expected);
        let entry = function.dfg.make_block();
        function.layout.append_block(entry);
        reserve_instructions(function, expected);
        let cursor = FuncCursor::new(function).at_bottom(entry);
        let state = State {
            cursor,
            dominators: dominators::Dominators::new(entry),
            predecessors: SecondaryMap::new(),
            ssa: ssa::SsaBuilder::default(),
            deferred: deferred::Deferred::with_capacity(expected / 2),
            flags: SmallVec::new(),
            shared: FxHashMap::with_capacity_and_hasher(56, Default::default()),
            imports: FxHashMap::with_capacity_and_hasher(14, Default::default()),
            loop_tokens: FxHashMap::default(),
            horizon: DeferredRef::default(),
            reciprocal: None,
        };
        Self {
            state: RefCell::new(state),
            mismatch: Cell::new(false),
            exact: Cell::new(false),
            controls: Cell::default(),
        }
    }

    /// The instruction that a deferred scalar has become, if anything has used it.
    pub(super) fn instruction_of(&self, scalar: Scalar) -> Option<Inst> {
        let state = self.state.borrow();
        let value = match scalar {
            Scalar::Value(_, value) => value,
            Scalar::Deferred(_, reference) => state.deferred.result(reference)?,
            Scalar::Constant(..) | Scalar::StackAddress(_) => return None,
        };
        state.cursor.func.dfg.value_def(value).inst()
    }

    pub(super) fn set_location(&self, offset: u32) {
        self.state.borrow_mut().cursor.set_srcloc(SourceLoc::new(offset));
    }

    pub(super) fn set_exact(&self, exact: bool) {
        self.exact.set(exact);
    }

    /// Whether any operation so far had an operand of the wrong type.
    pub(super) fn found_mismatch(&self) -> bool {
        self.mismatch.get()
    }

    pub(super) fn instruction_count(&self) -> usize {
        self.state.borrow().cursor.func.dfg.num_insts()
    }

    pub(super) fn check_size(&self, limits: crate::Limits, steps: usize) -> Result<()> {
        let state = self.state.borrow();
        let dfg = &state.cursor.func.dfg;
        super::budget::check_entry_point(limits, steps, dfg.num_insts().max(dfg.num_values() / 4))?;
        state.ssa.check_size()
    }

    /// Notes a mismatch unless the types are right.
    fn accepts(&self, types_are_right: bool) -> bool {
        if !types_are_right {
            self.mismatch.set(true);
        }
        types_are_right
    }

    /// Emits an instruction whose operands all have the type of the first, `ty` for a conversion.
    fn instruction<const N: usize>(&self, op: Opcode, ty: Type, operands: [Scalar; N]) -> Scalar {
        let state = &mut *self.state.borrow_mut();
        let operands = operands.map(|operand| state.value(operand));
        let ins = state.cursor.ins();
        let (inst, dfg) = match operands[..] {
            [a] => ins.Unary(op, ty, a),
            [a, b] => ins.Binary(op, ty, a, b),
            _ => ins.Ternary(op, ty, operands[0], operands[1], operands[2]),
        };
        Scalar::Value(ty, dfg.first_result(inst))
    }

    pub(super) fn select(&self, condition: Scalar, a: Scalar, b: Scalar) -> Scalar {
        if !self.accepts(condition.ty() == I8 && a.ty() == b.ty()) || a == b {
            return a;
        }
        match condition.bits() {
            Some(0) => b,
            Some(_) => a,
            None => self.instruction(Opcode::Select, a.ty(), [condition, a, b]),
        }
    }

    /// A call of an intrinsic. `result` is its type, where that is the caller's choice.
    fn call_data(
        &self,
        intrinsic: Intrinsic,
        result: Option<Type>,
        args: &[Scalar],
    ) -> (FuncRef, ValueList) {
        let state = &mut *self.state.borrow_mut();
        let fits = |(parameter, arg): (&Parameter, &Scalar)| match *parameter {
            Parameter::Value(ty) => arg.ty() == ty,
            Parameter::Declared => Some(arg.ty()) == result,
            Parameter::Constant { below } => {
                matches!(*arg, Scalar::Constant(I32, value) if value < below.into())
            }
        };
        let parameters = intrinsic.parameters();
        self.accepts(parameters.len() == args.len() && parameters.iter().zip(args).all(fits));
        let values: SmallVec<[Value; 16]> = args.iter().map(|&arg| state.value(arg)).collect();
        let values = ValueList::from_slice(&values, &mut state.cursor.func.dfg.value_lists);
        let import = state.imports.entry((intrinsic, result));
        (*import.or_insert_with(|| intrinsic.import(&mut state.cursor.func.dfg, result)), values)
    }

    pub(super) fn call(&self, intrinsic: Intrinsic, args: &[Scalar]) -> Scalars {
        self.call_as(intrinsic, None, args)
    }

    pub(super) fn print(&self, format: &[u8], values: &[Scalar]) {
        let format = Scalar::u32(self.add_data([format, &[0]].concat()).as_u32());
        let call = {
            let state = &mut *self.state.borrow_mut();
            let args =
                Vec::from_iter([&format].into_iter().chain(values).map(|&it| state.value(it)));
            let (dfg, types) =
                (&mut state.cursor.func.dfg, Vec::from_iter(values.iter().map(|it| it.ty())));
            (
                Intrinsic::import_printf(dfg, &types),
                ValueList::from_slice(&args, &mut dfg.value_lists),
            )
        };
        self.append_call(Intrinsic::Printf, call);
    }

    fn call_as(&self, intrinsic: Intrinsic, result: Option<Type>, args: &[Scalar]) -> Scalars {
        let results = self.append_call(intrinsic, self.call_data(intrinsic, result, args));
        if intrinsic.is_convergent() {
            self.keep_in_loops();
        }
        results
    }

    fn append_call(&self, intrinsic: Intrinsic, (callee, args): (FuncRef, ValueList)) -> Scalars {
        let state = &mut *self.state.borrow_mut();
        if intrinsic.effect() == Effect::Barrier {
            state.advance_horizon();
        }
        let (call, dfg) = state.cursor.ins().Call(Opcode::Call, INVALID, callee, args);
        dfg.inst_results(call).iter().map(|&v| Scalar::Value(dfg.value_type(v), v)).collect()
    }

    /// The result of an intrinsic that has one, and no effect.
    pub(super) fn apply(&self, intrinsic: Intrinsic, args: &[Scalar]) -> Scalar {
        self.apply_as(intrinsic, None, args)
    }

    pub(super) fn apply_as(
        &self,
        intrinsic: Intrinsic,
        result: Option<Type>,
        args: &[Scalar],
    ) -> Scalar {
        let (func_ref, args) = self.call_data(intrinsic, result, args);
        let state = &mut *self.state.borrow_mut();
        let dfg = &state.cursor.func.dfg;
        let ty = dfg.signatures[dfg.ext_funcs[func_ref].signature].returns[0].value_type;
        state.defer(ty, InstructionData::Call { opcode: Opcode::Call, args, func_ref })
    }

    /// The result of an intrinsic that depends on nothing but up to three constants.
    pub(super) fn input(&self, intrinsic: Intrinsic, result: Option<Type>, args: &[u32]) -> Scalar {
        let padded = std::array::from_fn(|index| args.get(index).copied().unwrap_or(0));
        let key = Shared::Input(intrinsic, result.unwrap_or_default(), padded);
        self.shared(key, || {
            self.apply_as(intrinsic, result, &padded.map(Scalar::u32)[..args.len()])
        })
    }

    fn shared(&self, key: Shared, build: impl FnOnce() -> Scalar) -> Scalar {
        if let Some(known) = self.state.borrow().find_shared(key) {
            return known;
        }
        let scalar = build();
        let state = &mut *self.state.borrow_mut();
        state.shared.insert(key, (scalar, state.dominators.current()));
        scalar
    }
}

impl State<'_> {
    /// Appends an instruction whose one result has the type `ty`.
    fn build(&mut self, ty: Type, data: InstructionData) -> Scalar {
        let (inst, dfg) = self.cursor.ins().build(data, ty);
        Scalar::Value(ty, dfg.first_result(inst))
    }

    fn find_shared(&self, key: Shared) -> Option<Scalar> {
        let &(scalar, block) = self.shared.get(&key)?;
        self.dominators.dominates(block).then_some(scalar)
    }

    #[inline]
    fn value(&mut self, scalar: Scalar) -> Value {
        match scalar {
            Scalar::Value(_, value) => value,
            Scalar::Deferred(ty, reference) => self.force(ty, reference),
            Scalar::Constant(ty, bits) => self.materialize(Shared::Constant(ty, bits), scalar),
            Scalar::StackAddress(slot) => self.materialize(Shared::StackAddress(slot), scalar),
        }
    }

    fn materialize(&mut self, key: Shared, scalar: Scalar) -> Value {
        let current = self.dominators.current();
        if let Some(Scalar::Value(_, known)) = self.find_shared(key) {
            return known;
        }
        let value = self.value_at(CursorPosition::After(current), scalar);
        self.shared.insert(key, (Scalar::Value(scalar.ty(), value), current));
        value
    }

    /// As [`Self::value`], but a constant is emitted afresh, anywhere in the function.
    fn value_at(&mut self, position: CursorPosition, scalar: Scalar) -> Value {
        let location = self.cursor.srcloc();
        let mut cursor =
            FuncCursor::new(self.cursor.func).with_srcloc(location).at_position(position);
        match scalar {
            Scalar::Constant(ty, bits) => {
                let (inst, dfg) = cursor.ins().build(fold::constant_instruction(ty, bits), ty);
                dfg.first_result(inst)
            }
            Scalar::StackAddress(slot) => cursor.ins().stack_addr(I64, slot, 0),
            Scalar::Value(..) | Scalar::Deferred(..) => self.value(scalar),
        }
    }

    fn advance_horizon(&mut self) {
        self.horizon = self.deferred.next();
        self.reciprocal = None;
    }
}
