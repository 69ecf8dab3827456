//! Scalar replacement of aggregates (SROA): turns stack slots into SSA values.
//!
//! A slot whose address is only ever loaded from or stored to, at constant offsets, is cut wherever
//! an access starts or ends. Each slice becomes an SSA variable.

mod slices;
mod ssa;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Function, InstBuilder, InstBuilderBase, Type, Value};

use self::slices::{Plan, Slice, SlotAccess};
use self::ssa::Variables;
use super::parameters;
use crate::analysis::BlockOrder;
use crate::ir::{Access, bitcast_of};

/// Promotes every slot that it can, and shrinks those slots to nothing. Bytes that were never
/// written read as zero. The walk tidies up what this builds, and its aliases.
pub(super) fn promote(function: &mut Function, order: &BlockOrder) {
    if !has_slots(function) {
        return;
    }
    let mut plan = Plan::of(function, order);
    // Helpers return addresses and indices through parameters.
    if plan.may_gain_from_copies && parameters::remove_copies(function, order) {
        plan = Plan::of(function, order);
    }
    if plan.slots.is_empty() {
        return;
    }
    let mut variables = Variables::new(order, &plan);
    for local in &plan.accesses {
        let access = Access::of(&function.dfg, local.inst).expect("a plain load or store");
        let location = function.srcloc(local.inst);
        let cursor = FuncCursor::new(function).with_srcloc(location).at_inst(local.inst);
        let mut rewriter = Rewriter { cursor, variables: &mut variables, plan: &plan, local };
        if access.is_store {
            rewriter.store(&access);
        } else {
            let value = rewriter.load(&access);
            function.dfg.clear_results(local.inst);
            function.dfg.change_to_alias(access.value, value);
        }
        function.layout.remove_inst(local.inst);
    }
    variables.pass_arguments(function);
    for &inst in &plan.address_arithmetic {
        function.layout.remove_inst(inst);
    }
    for &slot in &plan.slots {
        function.sized_stack_slots[slot].size = 0;
    }
}

pub(super) fn has_slots(function: &Function) -> bool {
    function.sized_stack_slots.values().any(|slot| slot.size > 0)
}

/// Replaces one access.
struct Rewriter<'a, 'f> {
    cursor: FuncCursor<'a>,
    variables: &'a mut Variables<'f>,
    plan: &'a Plan,
    local: &'a SlotAccess,
}

impl Rewriter<'_, '_> {
    fn store(&mut self, access: &Access) {
        let lane_type = access.ty.lane_type();
        for lane in 0..access.ty.lane_count() {
            let mut value = access.value;
            if access.ty.is_vector() {
                value = self.cursor.ins().extractlane(value, lane as u8);
            }
            let start = self.local.offset + lane * lane_type.bytes();
            for slice in self.plan.slices_in(self.local.slot, start, lane_type.bytes()) {
                let part = self.extract(value, slice, start);
                self.variables.write(self.local.position, slice, part);
            }
        }
    }

    fn load(&mut self, access: &Access) -> Value {
        let result_type = self.cursor.func.dfg.value_type(access.value);
        let mut result = self.load_lane(access, 0, result_type.lane_type());
        if result_type.is_vector() {
            result = self.cursor.ins().splat(result_type, result);
            for lane in 1..result_type.lane_count() {
                let value = self.load_lane(access, lane, result_type.lane_type());
                result = self.cursor.ins().insertlane(result, value, lane as u8);
            }
        }
        result
    }

    fn load_lane(&mut self, access: &Access, lane: u32, result_type: Type) -> Value {
        let ty = access.ty.lane_type();
        let start = self.local.offset + lane * ty.bytes();
        let mut whole = None;
        for slice in self.plan.slices_in(self.local.slot, start, ty.bytes()) {
            let mut part = self.variables.read(self.cursor.func, self.local.position, slice);
            let data = self.plan.slice(slice);
            if data.ty.bits() < ty.bits() {
                part = self.bitcast(data.ty.as_int(), part);
                part = self.cursor.ins().uextend(ty.as_int(), part);
            }
            if let Some(below) = whole {
                let shift = self.byte_shift(data.offset - start);
                part = self.cursor.ins().ishl(part, shift);
                part = self.cursor.ins().bor(below, part);
            }
            whole = Some(part);
        }
        let value = self.bitcast(ty, whole.expect("slices cover every access"));
        match access.is_signed {
            _ if ty == result_type => value,
            true => self.cursor.ins().sextend(result_type, value),
            false => self.cursor.ins().uextend(result_type, value),
        }
    }

    /// The bytes of `slice`, out of a scalar that is stored at `start`.
    fn extract(&mut self, mut value: Value, slice: Slice, start: u32) -> Value {
        let data = self.plan.slice(slice);
        let ty = self.cursor.func.dfg.value_type(value);
        if data.ty.bits() < ty.bits() {
            value = self.bitcast(ty.as_int(), value);
            let shift = self.byte_shift(data.offset - start);
            value = self.cursor.ins().ushr(value, shift);
            value = self.cursor.ins().ireduce(data.ty.as_int(), value);
        }
        self.bitcast(data.ty, value)
    }

    fn byte_shift(&mut self, bytes: u32) -> Value {
        self.cursor.ins().iconst(I32, i64::from(8 * bytes))
    }

    fn bitcast(&mut self, ty: Type, value: Value) -> Value {
        if self.cursor.func.dfg.value_type(value) == ty {
            return value;
        }
        let data = bitcast_of(&mut self.cursor.func.dfg, value);
        let (inst, dfg) = self.cursor.ins().build(data, ty);
        dfg.first_result(inst)
    }
}
