//! Makes every way in which a lane can end into a block of its own.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{
    Block, Function, Inst, InstBuilder, InstructionData, JumpTableData, Opcode,
};

use super::edit::Editor;
use crate::analysis::BlockOrder;
use crate::ir::{Effect, Intrinsic, Stage, remove_unreachable};

/// Guards a walker thread's body, turns conditional traps into branches, gives each branch a jump
/// table of its own, and deletes the unreachable blocks.
pub(super) fn prepare(editor: &mut Editor<'_>) -> BlockOrder {
    if editor.shader.stage == Stage::RayGen && !is_guarded(editor) {
        guard(editor);
    }
    let mut tables = EntitySet::new();
    let mut next = editor.function().layout.entry_block();
    while let Some(block) = next {
        // Splitting from the end moves each instruction once.
        next = editor.function().layout.next_block(block);
        let mut at = editor.function().layout.last_inst(block);
        while let Some(inst) = at {
            at = editor.function().layout.prev_inst(inst);
            match editor.function().dfg.insts[inst] {
                InstructionData::CondTrap { .. } => branch_to_trap(editor, inst),
                InstructionData::BranchTable { table, .. } if !tables.insert(table) => {
                    copy_table(&mut editor.shader.function, inst);
                }
                _ => {}
            }
        }
    }

    let order = BlockOrder::compute(editor.function());
    let reachable: Vec<_> = order.blocks().collect();
    remove_unreachable(&mut editor.shader.function, &reachable);
    order
}

/// Whether the function starts by sending the lanes outside the launch straight to their end.
fn is_guarded(editor: &Editor<'_>) -> bool {
    let (dfg, layout) = (&editor.function().dfg, &editor.function().layout);
    let called = |inst| editor.intrinsics.called_by(dfg, inst);
    let is_idle = |inst: Inst| match called(inst) {
        Some(Intrinsic::Fence | Intrinsic::StackIdRelease | Intrinsic::StackIdReleaseIf) => true,
        Some(intrinsic) => intrinsic.effect() == Effect::Pure,
        None => {
            let opcode = dfg.insts[inst].opcode();
            !(opcode.can_load() || opcode.can_store() || opcode.can_trap() || opcode.is_call())
        }
    };
    let idle_until = |block: Block| {
        let terminator = layout.last_inst(block).filter(|_| layout.block_insts(block).all(is_idle));
        terminator.map(|inst| dfg.insts[inst])
    };

    let Some(InstructionData::Brif { arg, blocks: [_, mut outside], .. }) =
        layout.entry_block().and_then(idle_until)
    else {
        return false;
    };
    if dfg.value_def(arg).inst().and_then(called) != Some(Intrinsic::InLaunch) {
        return false;
    }
    let mut seen = EntitySet::new();
    while seen.insert(outside.block(&dfg.value_lists)) {
        match idle_until(outside.block(&dfg.value_lists)) {
            Some(InstructionData::Jump { destination, .. }) => outside = destination,
            end => return end.is_some_and(|end| end.opcode() == Opcode::Return),
        }
    }
    false
}

/// The walker dispatches whole threads, and gives an ID to the lanes outside the launch too.
fn guard(editor: &mut Editor<'_>) {
    let layout = &editor.function().layout;
    let Some(body) = layout.entry_block() else { return };
    let Some(first) = layout.first_inst(body) else { return };
    let (outside, _) = editor.append_exit(first);
    let callee =
        editor.intrinsics.import(&mut editor.shader.function.dfg, Intrinsic::InLaunch, None);

    let mut cursor = editor.before(first);
    let entry = cursor.func.dfg.make_block();
    cursor.func.layout.insert_block(entry, body);
    cursor.goto_bottom(entry);
    let call = cursor.ins().call(callee, &[]);
    let in_launch = cursor.func.dfg.first_result(call);
    cursor.ins().brif(in_launch, body, &[], outside, &[]);
}

fn branch_to_trap(editor: &mut Editor<'_>, inst: Inst) {
    let InstructionData::CondTrap { opcode, arg, code } = editor.function().dfg.insts[inst] else {
        return;
    };
    let (trap, end) = editor.append_exit(inst);
    let function = &mut editor.shader.function;
    function.replace(end).trap(code);
    function.layout.set_cold(trap);

    let rest = function.dfg.make_block();
    let layout = &mut function.layout;
    layout.split_block(rest, layout.next_inst(inst).expect("a terminator follows"));
    if layout.inst_block(inst).is_some_and(|block| layout.is_cold(block)) {
        layout.set_cold(rest);
    }
    let (nonzero, zero) = if opcode == Opcode::Trapnz { (trap, rest) } else { (rest, trap) };
    function.replace(inst).brif(arg, nonzero, &[], zero, &[]);
}

fn copy_table(function: &mut Function, branch: Inst) {
    let dfg = &mut function.dfg;
    if let InstructionData::BranchTable { table, .. } = &mut dfg.insts[branch] {
        let calls = dfg.jump_tables[*table].all_branches().iter();
        let calls: Vec<_> = calls.map(|call| call.deep_clone(&mut dfg.value_lists)).collect();
        *table = dfg.jump_tables.push(JumpTableData::new(calls[0], &calls[1..]));
    }
}
