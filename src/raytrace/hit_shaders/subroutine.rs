//! Makes several calls to one helper into a single call, so that inlining copies the helper once.
//!
//! Each site jumps to a shared block with its arguments and its own number, and a switch on that
//! number leads back. No call instruction is left for the hardware, which has no call stack here.

use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{
    Block, FuncRef, Function, Inst, InstBuilder, InstructionData, Opcode, StackSlot, Value,
    ValueDef,
};
use rustc_hash::FxHashMap;

use crate::analysis::BlockOrder;
use crate::ir::{for_each_use, instructions, resolve};
use crate::lower::emit::{Emitter, add_stack_slot};

/// Merges all calls to `callee`. `common` are their last arguments, which are the same for each
/// call and are defined in the prologue.
pub(super) fn merge_calls(function: &mut Function, callee: FuncRef, common: &[Value]) {
    let is_call = |&inst: &Inst| matches!(function.dfg.insts[inst], InstructionData::Call { func_ref, .. } if func_ref == callee);
    let calls: Vec<_> = instructions(function).filter(is_call).collect();
    let [first, _, ..] = calls[..] else { return };
    let own = function.dfg.inst_args(first).len() - common.len();
    let types = function.dfg.inst_args(first)[..own].iter().map(|&it| function.dfg.value_type(it));
    let types: Vec<_> = [I32].into_iter().chain(types).collect();
    let shared = Emitter::before(function, first).block(&types);

    let mut returns = Vec::new();
    for (number, call) in (0..).zip(calls) {
        let e = &mut Emitter::before(function, call);
        let arguments = e.func.dfg.inst_args(call)[..own].to_vec();
        returns.push((number, e.cut(call)));
        let number = e.int(number);
        e.jump(shared, &[&[number], &arguments[..]].concat());
    }
    let e = &mut Emitter::at_end(function, shared);
    let parameters = e.func.dfg.block_params(shared).to_vec();
    let call = e.ins().call(callee, &[&parameters[1..], common].concat());
    let results = e.func.dfg.inst_results(call).to_vec();
    e.switch(parameters[0], &returns, &mut |e, &rest| _ = e.jump(rest, &results));
    repair_ssa(function);
}

/// The graph now has a way from each site to the code after every other, so a definition may no
/// longer dominate its uses. Such a value goes through a stack slot, which promotion turns back into
/// block parameters.
fn repair_ssa(function: &mut Function) {
    let order = BlockOrder::compute(function);
    let mut broken = Vec::new();
    for position in order.positions() {
        for inst in function.layout.block_insts(order.block(position)) {
            for_each_use(&function.dfg, inst, |value| {
                let home = order.position(block_of(function, resolve(&function.dfg, value)));
                if !home.is_some_and(|home| order.dominates(home, position)) {
                    broken.push((inst, value));
                }
            });
        }
    }

    let mut slots = FxHashMap::default();
    for uses in broken.chunk_by(|a, b| a.0 == b.0) {
        let user = uses[0].0;
        let mut copies = FxHashMap::default();
        for &(_, value) in uses {
            let original = resolve(&function.dfg, value);
            let copy = rematerialize(function, original, user).unwrap_or_else(|| {
                let slot = *slots.entry(original).or_insert_with(|| save(function, original));
                let e = &mut Emitter::before(function, user);
                let (ty, saved) = (e.func.dfg.value_type(original), e.stack_slot(slot));
                e.load(ty, saved)
            });
            copies.insert(value, copy);
        }
        function.dfg.map_inst_values(user, |value| copies.get(&value).copied().unwrap_or(value));
    }
}

fn block_of(function: &Function, value: Value) -> Block {
    match function.dfg.value_def(value) {
        ValueDef::Param(block, _) => block,
        definition => function.layout.inst_block(definition.unwrap_inst()).expect("it is in use"),
    }
}

/// Intrinsics need their constants, and queries and promotion their slots, to stay in plain sight.
fn rematerialize(function: &mut Function, value: Value, user: Inst) -> Option<Value> {
    let definition = function.dfg.value_def(value).inst()?;
    let opcode = function.dfg.insts[definition].opcode();
    matches!(opcode, Opcode::Iconst | Opcode::F32const | Opcode::StackAddr).then(|| {
        let copy = function.dfg.clone_inst(definition);
        function.layout.insert_inst(copy, user);
        function.dfg.first_result(copy)
    })
}

/// Stores a value to a new slot, straight after its definition.
fn save(function: &mut Function, value: Value) -> StackSlot {
    let slot = add_stack_slot(function, function.dfg.value_type(value).bytes());
    let next = match function.dfg.value_def(value) {
        ValueDef::Param(block, _) => function.layout.first_inst(block),
        definition => function.layout.next_inst(definition.unwrap_inst()),
    };
    let e = &mut Emitter::before(function, next.expect("a block has a terminator"));
    let saved = e.stack_slot(slot);
    e.store(value, saved);
    slot
}
