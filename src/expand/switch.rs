//! Turns `br_table` into a binary search. Lanes cannot take an indirect jump separately.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    BlockCall, InstBuilderBase, InstructionData, JumpTable, Opcode, Value, types,
};

use super::expander::Expander;

/// An index and its destination. The indices up to the next case's have the same destination.
type Case = (u64, BlockCall);

impl Expander<'_> {
    pub(super) fn switch(&mut self, index: Value, table: JumpTable) {
        let pool = &self.dfg().value_lists;
        let table = &self.dfg().jump_tables[table];
        let calls = table.as_slice().iter().copied().chain([table.default_block()]);
        let mut cases: Vec<Case> = (0..).zip(calls).collect();
        cases.dedup_by(|(_, a), (_, b)| {
            a.block(pool) == b.block(pool) && a.args(pool).eq(b.args(pool))
        });
        let destination = self.search(index, &cases);
        self.ins()
            .build(InstructionData::Jump { opcode: Opcode::Jump, destination }, types::INVALID);
    }

    /// Emits the tests that choose among `cases`, and returns the destination that starts them.
    fn search(&mut self, index: Value, cases: &[Case]) -> BlockCall {
        if let [(_, only)] = cases {
            return *only;
        }
        let (low, high) = cases.split_at(cases.len() / 2);
        let blocks = [low, high].map(|half| self.search(index, half));
        let test = self.new_block();
        let outer = std::mem::replace(&mut self.block, test);
        let arg = self.compare(IntCC::UnsignedLessThan, index, high[0].0);
        self.ins()
            .build(InstructionData::Brif { opcode: Opcode::Brif, arg, blocks }, types::INVALID);
        self.block = outer;
        self.function.dfg.block_call(test, &[])
    }
}
