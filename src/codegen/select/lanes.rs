//! Reading across lanes.

use super::builder::Builder;
use crate::codegen::mir::{Cond, MInst, MOp, Operand};
use crate::codegen::registers::THREAD_HEADER;
use crate::isa::{AluOp, Condition, DataType, Exec, Flag, Predicate, PredicateControl};

impl Builder<'_> {
    /// A dword as the lowest active lane has it.
    pub fn first_lane(&mut self, dword: Operand) -> Operand {
        if dword.is_uniform() {
            return dword;
        }
        let table = self.with_pitch(dword, 4);
        let active = Operand::flag(self.active_lanes());
        // The last lane stands in when a fused thread runs this with none active.
        let last = Operand::immediate(1 << (self.target.lanes() - 1));
        let active = self.alu(AluOp::Or, DataType::Ud, [active, last]);
        let lane = self.alu(AluOp::Fbl, DataType::Ud, [active]);
        self.indirect(table, self.target.description().lanes, lane)
    }

    /// The dword at an index into a table in registers.
    pub fn indirect(&mut self, table: Operand, table_dwords: u8, index: Operand) -> Operand {
        let index = if index.is_uniform() { index } else { self.with_pitch(index, 4) };
        let dst = self.result(index.is_uniform(), DataType::Ud, 4);
        let exec = self.exec(index.is_uniform());
        self.push(MInst::new(MOp::Indirect { table_dwords }, exec, dst, [table, index]));
        dst
    }

    /// Wa_1407528679: a fused thread may run a block with no lane active, and a `(W)` message would
    /// still go out, with whatever its address register holds.
    pub fn send_unmasked(&mut self, mut send: MInst) {
        let description = self.target.description();
        if description.has_fused_threads && !self.body.blocks.is_empty() {
            send.flag = self.active_lanes();
            let control = PredicateControl::AnyOf(description.lanes);
            send.predicate = Some(Predicate { control, invert: false });
        }
        self.push(send);
    }

    /// A flag with the bits of the active lanes set, and no others. `ce0` would count lanes that were
    /// never dispatched.
    pub fn active_lanes(&mut self) -> Flag {
        let turn = |builder: &Self, flag: Flag| builder.flag_turns[usize::from(flag.0)];
        if let Some((flag, _)) = self.active.filter(|&(flag, then)| turn(self, flag) == then) {
            return flag;
        }
        let flag = self.flag();
        self.push(MInst::mov(Exec::SCALAR, Operand::flag(flag), Operand::ZERO.view(DataType::Uw)));
        let clear = Cond { flag, invert: true, uniform: false };
        self.test(AluOp::Cmp, Condition::Eq, [Operand::grf(THREAD_HEADER); 2], Some(clear));
        self.active = Some((flag, turn(self, flag)));
        flag
    }
}
