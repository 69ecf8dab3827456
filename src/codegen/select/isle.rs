//! The Rust side of the rules in `isle/select/`.

use cranelift_codegen::ir::condcodes::CondCode;

use super::memory::Address;
use super::{Selector, thread};
use crate::abi::layout::{inline_data, private, shared};
use crate::codegen::facts::sees_operands;
use crate::codegen::mir::{Base, Class, Cond, MInst, Operand, Pair};
use crate::codegen::vectorize::{Group, Role};
use crate::ir::{FloatMode, Intrinsics, fold, unsigned_constant};
use crate::isa::{self, AluOp, AtomicOp, Condition, DataSize, DataType, Exec, MathFunction, Reg};
use crate::isle::*;
use crate::{MemoryRegion, RuntimeRegion};

include_rules!("select");

pub(super) use rules::{constructor_add64 as add64, constructor_condition as condition};

type ValueSlice = ValueList;
type Port = isa::Unit;
type FenceKind = isa::Fence;

const UGM: Port = Port::Ugm;
const TGM: Port = Port::Tgm;
const WITHIN_CORE: FenceKind = FenceKind::LOCAL;
const SHARED_TAG: u32 = shared::ADDRESS_TAG;
const WITHIN_GROUP: FenceKind = FenceKind::GROUP;
const WITHIN_DEVICE: FenceKind = FenceKind::DEVICE;

/// `None` if no rule matches.
pub(super) fn lower(selector: &mut Selector, inst: Inst) -> Option<()> {
    let pair = rules::constructor_lower(selector, inst)?;
    if let Some(&result) = selector.dfg().inst_results(inst).first()
        && pair.low.base != Base::None
    {
        selector.bind(result, pair);
    }
    Some(())
}

impl<'a> Selector<'a> {
    fn dfg(&self) -> &'a DataFlowGraph {
        &self.function.dfg
    }

    fn is_float(&self, value: Value, number: f64) -> bool {
        let dfg = self.dfg();
        let bits = dfg.value_def(value).inst().and_then(|it| fold::constant_bits(&dfg.insts[it]));
        bits == fold::float(dfg.value_type(value), number)
    }

    fn intrinsics(&self) -> &'a Intrinsics {
        &self.facts.intrinsics
    }
}

impl rules::Context for Selector<'_> {
    prelude_methods!();

    fn value_list_slice(&mut self, list: ValueList) -> ValueSlice {
        list
    }

    fn unwrap_head_value_list_1(&mut self, list: ValueList) -> Option<(Value, ValueSlice)> {
        Some((list.first(&self.dfg().value_lists)?, list))
    }

    fn inst_data_value(&mut self, inst: Inst) -> (Type, InstructionData) {
        let dfg = self.dfg();
        let result = dfg.inst_results(inst).first();
        (result.map_or(Type::default(), |&value| dfg.value_type(value)), dfg.insts[inst])
    }

    fn def_inst(&mut self, value: Value) -> Option<Inst> {
        let inst = self.dfg().value_def(value).inst()?;
        let order = &self.facts.order;
        if order.loops().is_empty() {
            return Some(inst);
        }
        let home = order.position(self.function.layout.inst_block(inst)?)?;
        sees_operands(order, home, self.position).then_some(inst)
    }

    fn used_once(&mut self, value: Value) -> Option<Value> {
        (self.uses[value] == 1).then_some(value)
    }

    fn argument(&mut self, value: Value, index: usize) -> Value {
        self.dfg().inst_args(self.dfg().value_def(value).unwrap_inst())[index]
    }

    fn result_of(&mut self, inst: Inst) -> Value {
        self.dfg().first_result(inst)
    }

    fn upper_bound(&mut self, value: Value) -> u64 {
        crate::analysis::upper_bound(self.dfg(), value)
    }

    fn imm64_bits(&mut self, immediate: Imm64) -> u64 {
        immediate.bits().cast_unsigned()
    }

    fn is_one(&mut self, value: Value) -> Option<()> {
        self.is_float(value, 1.0).then_some(())
    }

    fn is_minus_zero(&mut self, value: Value) -> Option<()> {
        self.is_float(value, -0.0).then_some(())
    }

    fn in_mode(&mut self, mode: Value, result: Operand) -> Operand {
        let mode = unsigned_constant(self.dfg(), mode).expect("the verifier wants a constant");
        let latest = self.builder.body.insts.last_mut().expect("an instruction made the result");
        latest.mode = FloatMode::from_bits(mode);
        result
    }

    fn f16_bits(&mut self, immediate: Ieee16) -> u32 {
        immediate.bits().into()
    }

    fn f32_bits(&mut self, immediate: Ieee32) -> u32 {
        immediate.bits()
    }

    fn f64_bits(&mut self, immediate: Ieee64) -> u64 {
        immediate.bits()
    }

    fn complement(&mut self, condition: &FloatCC) -> FloatCC {
        condition.complement()
    }

    fn has_64_bit_types(&mut self) -> bool {
        self.builder.config.description().has_64_bit_types
    }

    fn narrow(&mut self, ty: Type) -> Option<Type> {
        matches!(ty, I8 | I16 | I32 | F16 | F32).then_some(ty)
    }

    fn wide(&mut self, ty: Type) -> Option<()> {
        matches!(ty, I64 | F64).then_some(())
    }

    fn no_result(&mut self, (): Unit) -> Pair {
        Pair::default()
    }

    fn bind_both(&mut self, inst: Inst, low: Operand, high: Operand) {
        for (&result, half) in self.dfg().inst_results(inst).iter().zip([low, high]) {
            self.bind(result, Pair::narrow(half));
        }
    }

    fn halves(&mut self, value: Value) -> Pair {
        self.value(value)
    }

    fn make_pair(&mut self, low: Operand, high: Operand) -> Pair {
        Pair::new(low, high)
    }

    fn split_pair(&mut self, pair: Pair) -> (Operand, Operand) {
        (pair.low, pair.high)
    }

    fn dword_result(&mut self, dword: Operand) -> Pair {
        Pair::narrow(dword)
    }

    fn make_immediate(&mut self, bits: u32) -> Operand {
        Operand::immediate(bits)
    }

    fn match_immediate(&mut self, operand: Operand) -> Option<u32> {
        operand.constant()
    }

    fn imm64(&mut self, bits: u64) -> Pair {
        Pair::immediate(bits)
    }

    fn view(&mut self, ty: &DataType, operand: Operand) -> Operand {
        operand.view(*ty)
    }

    fn negated(&mut self, operand: Operand) -> Operand {
        operand.negated()
    }

    fn absolute(&mut self, operand: Operand) -> Operand {
        operand.absolute()
    }

    fn qword(&mut self, pair: Pair) -> Operand {
        self.builder.qword(pair)
    }

    fn laid_out(&mut self, pair: Pair) -> Option<Operand> {
        pair.as_qword()
    }

    fn of_qword(&mut self, qword: Operand) -> Pair {
        Pair::of_qword(qword)
    }

    fn unary(&mut self, op: &AluOp, ty: &DataType, source: Operand) -> Operand {
        self.builder.alu(*op, *ty, [source])
    }

    fn binary(&mut self, op: &AluOp, a: Operand, b: Operand) -> Operand {
        self.builder.alu(*op, a.ty, [a, b])
    }

    fn ternary(&mut self, op: &AluOp, a: Operand, b: Operand, c: Operand) -> Operand {
        self.builder.alu(*op, a.ty, [a, b, c])
    }

    fn mov_sat(&mut self, source: Operand) -> Operand {
        let mov = self.builder.defining(AluOp::Mov, DataType::F, [source]);
        self.builder.define(MInst { saturate: true, ..mov })
    }

    fn math(&mut self, function: &MathFunction, source: Operand) -> Operand {
        self.builder.alu(AluOp::Math(*function), DataType::F, [source])
    }

    fn bfn(&mut self, table: u8, a: Operand, b: Operand, c: Operand) -> Operand {
        self.builder.alu(AluOp::Bfn(table), DataType::Ud, [a, b, c])
    }

    fn extreme(&mut self, condition: &Condition, a: Operand, b: Operand) -> Operand {
        self.builder.extreme(*condition, a, b)
    }

    fn add(&mut self, a: Operand, b: Operand) -> Operand {
        self.builder.add(a, b)
    }

    fn multiply(&mut self, a: Operand, b: Operand) -> Operand {
        self.builder.multiply(a, b)
    }

    fn multiply_high(&mut self, a: Operand, b: Operand) -> Operand {
        self.builder.multiply_high(a, b)
    }

    fn add_halves(&mut self, a: Pair, b: Pair) -> Pair {
        self.builder.add_halves(a, b)
    }

    fn add_carry(&mut self, a: Operand, b: Operand, carry_mask: Operand) -> Operand {
        self.builder.add_carry(a, b, carry_mask)
    }

    fn below(&mut self, a: Operand, b: Operand) -> Operand {
        self.builder.below(a, b)
    }

    fn test(&mut self, op: &AluOp, condition: &Condition, a: Operand, b: Operand) -> Cond {
        self.builder.test(*op, *condition, [a, b], None)
    }

    fn cmp_where(&mut self, holds: Cond, condition: &Condition, a: Operand, b: Operand) -> Cond {
        self.builder.test(AluOp::Cmp, *condition, [a, b], Some(holds))
    }

    fn inverted(&mut self, cond: Cond) -> Cond {
        cond.inverted()
    }

    fn select(&mut self, cond: Cond, a: Operand, b: Operand) -> Operand {
        self.builder.select(cond, a, b)
    }

    fn flagged(&mut self, value: Value) -> Option<Cond> {
        self.conditions.get(value)
    }

    fn remember_flag(&mut self, value: Value, cond: Cond) -> Cond {
        self.conditions.insert(value, cond)
    }

    fn private_address(&mut self, slot: StackSlot, offset: Offset32) -> Pair {
        let (frame, start) = self.stack_slot(slot);
        let start = Operand::immediate(start.wrapping_add_signed(offset.into()));
        Pair::new(self.builder.add(frame, start), Operand::immediate(private::ADDRESS_TAG))
    }

    fn role(&mut self, inst: Inst) -> Role {
        self.memory.groups.roles[inst]
    }

    fn is_private(&mut self, inst: Inst) -> bool {
        self.region_of(inst) == MemoryRegion::Private
    }

    fn is_lone_qword(&mut self, inst: Inst, group: Group) -> Option<()> {
        (self.memory.groups.members(group).len() == 1 && !self.is_private(inst)).then_some(())
    }

    fn first_member(&mut self, group: Group) -> Inst {
        self.memory.groups.members(group)[0].inst
    }

    fn group_dwords(&mut self, group: Group) -> u8 {
        group.dwords
    }

    fn transfer_address(&mut self, inst: Inst) -> Address {
        Selector::transfer_address(self, inst)
    }

    fn atomic_address(&mut self, inst: Inst, pointer: Value) -> Address {
        Selector::atomic_address(self, inst, pointer)
    }

    fn next_dword(&mut self, address: Address) -> Address {
        address.plus(4)
    }

    fn preloaded_at(&mut self, start: u32) -> Operand {
        self.thread.preloaded.offset(start)
    }

    fn bind_group(&mut self, group: Group, first: Operand) {
        Selector::bind_group(self, group, first);
    }

    fn group_payload(&mut self, group: Group) -> Operand {
        Selector::group_payload(self, group)
    }

    fn payload1(&mut self, dword: Operand) -> Operand {
        self.builder.payload(&[dword])
    }

    fn payload2(&mut self, first: Operand, second: Operand) -> Operand {
        self.builder.payload(&[first, second])
    }

    fn lane_qwords(&mut self, value: Pair) -> Operand {
        self.builder.lane_qwords(value)
    }

    fn qword_pair(&mut self, first: Pair, second: Pair) -> Operand {
        Selector::qword_pair(self, first, second)
    }

    fn load_block(&mut self, address: Address, dwords: u8) -> Operand {
        Selector::load_block(self, address, dwords)
    }

    fn load_lanes(&mut self, size: &DataSize, address: Address, count: u8) -> Operand {
        Selector::load_lanes(self, *size, address, count)
    }

    fn store_lanes(&mut self, size: &DataSize, address: Address, count: u8, data: Operand) {
        Selector::store_lanes(self, *size, address, count, data);
    }

    fn atomic(
        &mut self,
        op: &AtomicOp,
        size: &DataSize,
        address: Address,
        data: Operand,
    ) -> Operand {
        Selector::atomic(self, *op, *size, address, data)
    }

    fn send_fence(&mut self, port: Port, kind: FenceKind) {
        self.builder.fence(port, kind);
    }

    fn inline_data(&mut self, qword: u64) -> Pair {
        thread::inline_data(self.builder.config, qword as u32)
    }

    fn launch_id(&mut self, axis: u64) -> Operand {
        Selector::launch_id(self, axis as usize)
    }

    fn group_id(&mut self, axis: u64) -> Operand {
        thread::group_id(axis as usize)
    }

    fn local_index(&mut self) -> Operand {
        Selector::local_index(self)
    }

    fn thread_index(&mut self) -> Operand {
        Selector::thread_index(self)
    }

    fn thread_count(&mut self) -> u32 {
        Selector::thread_count(self)
    }

    fn is_shared_address(&mut self, inst: Inst) -> bool {
        let address = || self.facts.regions.of_value(self.function, self.dfg().first_result(inst));
        self.facts.shader.workgroup.shared_bytes > 0 && address().region == MemoryRegion::Shared
    }

    fn workgroup_barrier(&mut self) {
        Selector::workgroup_barrier(self);
    }

    fn shared_fence(&mut self) {
        Selector::shared_fence(self);
    }

    fn workgroup_image_fence(&mut self) {
        Selector::workgroup_image_fence(self);
    }

    fn launch_size(&mut self) -> Pair {
        thread::inline_data(self.builder.config, inline_data::WALKER_LAUNCH_SIZE)
    }

    fn runtime_value(&mut self, first: u64) -> Operand {
        self.read_runtime_value(RuntimeRegion { first: first as u32, count: 1 }, None)
    }

    fn runtime_element(&mut self, first: u64, count: u64, index: Value) -> Operand {
        self.read_runtime_value(
            RuntimeRegion { first: first as u32, count: count as u32 },
            Some(index),
        )
    }

    fn stack_pointer(&mut self, region: &MemoryRegion) -> Pair {
        Selector::stack_pointer(self, *region)
    }

    fn trace(&mut self, globals: Pair, control: Operand, synchronous: bool) {
        self.builder.trace(globals, control, synchronous);
    }

    fn spawn(&mut self, globals: Pair, record: Pair) {
        self.builder.spawn(globals, record);
    }

    fn release(&mut self) {
        self.builder.release(None);
    }

    fn release_where(&mut self, cond: Cond) {
        self.builder.release(Some(cond));
    }

    fn first_lane(&mut self, dword: Operand) -> Operand {
        self.builder.first_lane(dword)
    }

    fn ballot(&mut self, cond: Cond) -> Operand {
        self.builder.ballot(cond)
    }

    fn active_lanes(&mut self) -> Operand {
        self.builder.active_mask()
    }

    fn subgroup(&mut self, inst: Inst, intrinsic: Intrinsic) -> Option<Operand> {
        Selector::subgroup(self, inst, intrinsic)
    }

    fn clock(&mut self) -> Pair {
        let time = self.builder.register(Class::Scalar);
        let [to, from] = [time, Operand::fixed(Reg::Timestamp)].map(|dwords| dwords.with_stride(1));
        self.builder.push(MInst::mov(Exec::unmasked(2), to, from));
        Pair::of_qword(time)
    }

    fn image(&mut self, inst: Inst, intrinsic: Intrinsic) -> Option<()> {
        Selector::image(self, inst, intrinsic)
    }
}
