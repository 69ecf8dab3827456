//! Addresses as a base and a constant offset.
//!
//! [`base_and_offset`] looks at one addition. [`Pointers`] follows such additions from the start of
//! an object, for the passes that turn the object's bytes into SSA values. It gives up at block
//! parameters and selects; [`super::MemoryRegions`] sees through them, but only after lowering.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{DataFlowGraph, Inst, InstructionData, Opcode, StackSlot, Value};

use crate::ir::fold::{constant_bits, evaluate};
use crate::ir::{Intrinsic, resolve, sign_extend};

/// How deep an expression of constants is evaluated. Indexing takes three levels (extend, scale,
/// add), so this allows for nested arrays. Each level can double the work. Halving or doubling it
/// changes the code of no benchmark pipeline.
const MAX_CONSTANT_DEPTH: u32 = 8;

/// The operands of an addition or subtraction of a constant, as a base and a signed offset.
pub(crate) fn base_and_offset(dfg: &DataFlowGraph, sum: Value) -> Option<(Value, i64)> {
    let InstructionData::Binary { opcode, args: [a, b] } = dfg.insts[dfg.value_def(sum).inst()?]
    else {
        return None;
    };
    let offset = |value| {
        constant(dfg, value, MAX_CONSTANT_DEPTH).map(|bits| sign_extend(dfg.value_type(sum), bits))
    };
    match opcode {
        Opcode::Iadd => offset(b).map(|by| (a, by)).or_else(|| Some((b, offset(a)?))),
        Opcode::Isub => Some((a, offset(b)?.wrapping_neg())),
        _ => None,
    }
}

/// The bits of an expression of constants.
fn constant(dfg: &DataFlowGraph, value: Value, depth: u32) -> Option<u64> {
    let (data, depth) = (&dfg.insts[dfg.value_def(value).inst()?], depth.checked_sub(1)?);
    constant_bits(data)
        .or_else(|| evaluate(dfg, dfg.value_type(value), data, |it| constant(dfg, it, depth)))
}

/// The object that a pointer points into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Root {
    Slot(StackSlot),
    /// The incoming payload or callable data.
    Payload,
    /// The hit attributes.
    Attributes,
}

/// An address within a known object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pointer {
    pub root: Root,
    /// In bytes. `None` unless it is constant.
    pub offset: Option<i32>,
}

/// The values that point into a known object. A pass fills this in during its own walk.
#[derive(Default)]
pub(crate) struct Pointers(SecondaryMap<Value, Option<Pointer>>);

impl Pointers {
    pub(crate) fn new(dfg: &DataFlowGraph) -> Self {
        Self(vec![None; dfg.num_values()].into())
    }

    pub(crate) fn get(&self, dfg: &DataFlowGraph, value: Value) -> Option<Pointer> {
        self.0[resolve(dfg, value)]
    }

    /// Notes and returns the pointer that an instruction makes, if it makes one. `called` is the
    /// intrinsic that it calls. Definitions must be visited before their uses.
    #[inline]
    pub(crate) fn visit(
        &mut self,
        dfg: &DataFlowGraph,
        inst: Inst,
        called: Option<Intrinsic>,
    ) -> Option<Pointer> {
        let pointer = match (dfg.insts[inst], called) {
            (_, Some(Intrinsic::IncomingPayloadPtr)) => {
                Pointer { root: Root::Payload, offset: Some(0) }
            }
            (_, Some(Intrinsic::HitAttributePtr)) => {
                Pointer { root: Root::Attributes, offset: Some(0) }
            }
            (InstructionData::StackAddr { stack_slot, offset, .. }, _) => {
                Pointer { root: Root::Slot(stack_slot), offset: Some(offset.into()) }
            }
            (
                InstructionData::Binary { opcode: opcode @ (Opcode::Iadd | Opcode::Isub), args },
                _,
            ) => {
                let base = match args.map(|operand| self.get(dfg, operand)) {
                    [Some(base), None] => base,
                    [None, Some(base)] if opcode == Opcode::Iadd => base,
                    _ => return None,
                };
                let step = base_and_offset(dfg, dfg.first_result(inst));
                // What is subtracted may be another address, which would leave a plain number.
                if step.is_none() && opcode == Opcode::Isub {
                    return None;
                }
                let moved = || base.offset?.checked_add(step?.1.try_into().ok()?);
                Pointer { offset: moved(), ..base }
            }
            _ => return None,
        };
        self.0[dfg.first_result(inst)] = Some(pointer);
        Some(pointer)
    }
}
