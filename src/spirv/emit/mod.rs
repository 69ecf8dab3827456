//! Operations on scalars, as CLIF that is valid whatever the operands are.
//!
//! Constants stay symbolic and fold until an instruction needs them. An operand of the wrong type
//! emits nothing: it sets a flag, which the translator reads after each SPIR-V instruction.

mod blocks;
mod cells;
mod dominators;
mod float;
mod integer;
mod memory;

use std::cell::{Cell, RefCell};

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::types::{F32, F64, I8, I32, I64};
use cranelift_codegen::ir::{
    Block, FuncRef, InstBuilder, Opcode, SourceLoc, StackSlot, Type, Value,
};
use cranelift_frontend::FunctionBuilder;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(super) use self::cells::CellRef;
pub(super) use self::float::Real;
pub(super) use self::memory::Access;
use super::faults::Limit;
use crate::ir::{Parameter, bit_mask};
use crate::{Intrinsic, Result};

/// One component of a value. A Boolean is an `i8` that is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Scalar {
    /// Its bits, zero-extended.
    Constant(Type, u64),
    /// The address of a stack slot.
    Slot(StackSlot),
    Value(Type, Value),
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
            Self::Constant(ty, _) | Self::Value(ty, _) => ty,
            Self::Slot(_) => I64,
        }
    }

    /// An integer constant of the same type.
    pub(super) fn like(self, value: i64) -> Self {
        Self::int(self.ty(), value)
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
    Scalar(Scalar),
    Input(Intrinsic, Type, [u32; 3]),
    /// Arithmetic that indices are made of, so that related ones can be recognised.
    Operation(Opcode, Value, Value),
    /// The first index with this variable part and stride that memory was accessed by.
    Anchor(Value, u32),
}

pub(super) struct Emitter<'f> {
    state: RefCell<State<'f>>,
    mismatch: Cell<bool>,
    /// Whether float operations must neither fuse nor assume finite operands.
    exact: Cell<bool>,
}

struct State<'f> {
    builder: FunctionBuilder<'f>,
    dominators: dominators::Dominators,
    entrances: SecondaryMap<Block, blocks::Entrance>,
    cells: cells::Cells,
    shared: FxHashMap<Shared, (Value, Block)>,
    imports: FxHashMap<(Intrinsic, Option<Type>), FuncRef>,
    /// The number of the first instruction that later ones may absorb or reuse. Reaching further
    /// back would keep its operands alive across a branch or a trace.
    horizon: usize,
    /// The latest divisor, and its reciprocal.
    reciprocal: Option<(Scalar, Scalar)>,
}

impl<'f> Emitter<'f> {
    pub(super) fn new(mut builder: FunctionBuilder<'f>) -> Self {
        let entry = builder.create_block();
        builder.switch_to_block(entry);
        builder.ensure_inserted_block();
        let state = State {
            builder,
            dominators: dominators::Dominators::new(entry),
            entrances: SecondaryMap::new(),
            cells: cells::Cells::default(),
            shared: FxHashMap::with_capacity_and_hasher(56, Default::default()),
            imports: FxHashMap::with_capacity_and_hasher(14, Default::default()),
            horizon: 0,
            reciprocal: None,
        };
        Self { state: RefCell::new(state), mismatch: Cell::new(false), exact: Cell::new(false) }
    }

    pub(super) fn set_location(&self, offset: u32) {
        self.state.borrow_mut().builder.set_srcloc(SourceLoc::new(offset));
    }

    pub(super) fn set_exact(&self, exact: bool) {
        self.exact.set(exact);
    }

    /// Whether any operation so far had an operand of the wrong type.
    pub(super) fn found_mismatch(&self) -> bool {
        self.mismatch.get()
    }

    pub(super) fn check_size(&self) -> Result<()> {
        let state = self.state.borrow();
        let dfg = &state.builder.func.dfg;
        Limit::INSTRUCTIONS.check(dfg.num_insts().max(dfg.num_values() / 4))?;
        state.cells.check_size()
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
        let ins = state.builder.ins();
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

    /// Calls an intrinsic. `result` is its type, where that is the caller's choice.
    pub(super) fn call_as(
        &self,
        intrinsic: Intrinsic,
        result: Option<Type>,
        args: &[Scalar],
    ) -> Scalars {
        let state = &mut *self.state.borrow_mut();
        let fits = |(parameter, arg): (&Parameter, &Scalar)| match *parameter {
            Parameter::Value(ty) => arg.ty() == ty,
            Parameter::Constant { below } => {
                matches!(*arg, Scalar::Constant(I32, value) if value < below.into())
            }
        };
        let parameters = intrinsic.parameters();
        self.accepts(parameters.len() == args.len() && parameters.iter().zip(args).all(fits));
        let values: SmallVec<[Value; 16]> = args.iter().map(|&arg| state.value(arg)).collect();
        let dfg = &mut state.builder.func.dfg;
        let import = state.imports.entry((intrinsic, result));
        let callee = *import.or_insert_with(|| intrinsic.import(dfg, result));
        let call = state.builder.ins().call(callee, &values);
        if intrinsic.effect() == crate::ir::Effect::Barrier {
            state.advance_horizon();
        }
        let dfg = &state.builder.func.dfg;
        dfg.inst_results(call).iter().map(|&v| Scalar::Value(dfg.value_type(v), v)).collect()
    }

    pub(super) fn call(&self, intrinsic: Intrinsic, args: &[Scalar]) -> Scalars {
        self.call_as(intrinsic, None, args)
    }

    /// The result of an intrinsic that has one.
    pub(super) fn apply(&self, intrinsic: Intrinsic, args: &[Scalar]) -> Scalar {
        self.call(intrinsic, args)[0]
    }

    /// The result of an intrinsic that depends on nothing but up to three constants.
    pub(super) fn input(&self, intrinsic: Intrinsic, result: Option<Type>, args: &[u32]) -> Scalar {
        let mut padded = [0; 3];
        padded[..args.len()].copy_from_slice(args);
        let key = Shared::Input(intrinsic, result.unwrap_or_default(), padded);
        self.shared(key, || {
            self.call_as(intrinsic, result, &padded.map(Scalar::u32)[..args.len()])[0]
        })
    }

    fn shared(&self, key: Shared, build: impl FnOnce() -> Scalar) -> Scalar {
        if let Some(known) = self.state.borrow().find_shared(key) {
            return known;
        }
        let scalar = build();
        let state = &mut *self.state.borrow_mut();
        let value = state.value(scalar);
        state.shared.insert(key, (value, state.dominators.current()));
        scalar
    }
}

impl State<'_> {
    fn find_shared(&self, key: Shared) -> Option<Scalar> {
        let &(value, block) = self.shared.get(&key)?;
        self.dominators.dominates(block).then(|| self.scalar(value))
    }

    fn scalar(&self, value: Value) -> Scalar {
        Scalar::Value(self.builder.func.dfg.value_type(value), value)
    }

    #[inline]
    fn value(&mut self, scalar: Scalar) -> Value {
        match scalar {
            Scalar::Value(_, value) => value,
            _ => self.materialize(scalar),
        }
    }

    fn materialize(&mut self, scalar: Scalar) -> Value {
        use std::collections::hash_map::Entry;
        let entry = self.shared.entry(Shared::Scalar(scalar));
        if let Entry::Occupied(known) = &entry
            && self.dominators.dominates(known.get().1)
        {
            return known.get().0;
        }
        let value = build_scalar(self.builder.ins(), scalar);
        entry.insert_entry((value, self.dominators.current()));
        value
    }

    fn advance_horizon(&mut self) {
        self.horizon = self.builder.func.dfg.num_insts();
        self.reciprocal = None;
    }
}

fn build_scalar<'f>(ins: impl InstBuilder<'f>, scalar: Scalar) -> Value {
    match scalar {
        Scalar::Constant(F32, bits) => ins.f32const(Ieee32::with_bits(bits as u32)),
        Scalar::Constant(F64, bits) => ins.f64const(Ieee64::with_bits(bits)),
        Scalar::Constant(ty, bits) => ins.iconst(ty, bits.cast_signed()),
        Scalar::Slot(slot) => ins.stack_addr(I64, slot, 0),
        Scalar::Value(_, value) => value,
    }
}
