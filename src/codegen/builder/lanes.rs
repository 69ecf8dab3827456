//! Reading across lanes.

use super::Builder;
use crate::codegen::config::THREAD_HEADER;
use crate::codegen::mir::{Cond, MInst, MOp, Operand, VFlag};
use crate::isa::{AluOp, Condition, DataType, Exec, Predicate, PredicateControl, Reg};

/// The byte of `sr0` at which the mask of the dispatched lanes starts.
const DISPATCH_MASK: u32 = 8;

impl Builder<'_> {
    /// A dword as the lowest active lane has it.
    pub fn first_lane(&mut self, dword: Operand) -> Operand {
        if dword.is_uniform() {
            return dword;
        }
        let table = self.with_pitch(dword, 4);
        let active = Operand::flag(self.active_lanes());
        self.lowest_of(active, table)
    }

    /// As [`Self::first_lane`] for a vector register, where no flag is free. It stalls the thread.
    pub fn first_lane_without_flag(&mut self, vector: Operand) -> Operand {
        let dispatched =
            self.alu(AluOp::Mov, DataType::Ud, [Operand::fixed(Reg::State).offset(DISPATCH_MASK)]);
        let active =
            self.alu(AluOp::And, DataType::Ud, [Operand::fixed(Reg::ChannelEnable), dispatched]);
        self.lowest_of(active, vector)
    }

    fn lowest_of(&mut self, lanes: Operand, vector: Operand) -> Operand {
        // The last lane stands in when a fused thread runs this with none active.
        let last = Operand::immediate(1 << (self.config.lanes - 1));
        let lanes = self.alu(AluOp::Or, DataType::Ud, [lanes, last]);
        let lane = self.alu(AluOp::Fbl, DataType::Ud, [lanes]);
        self.indirect(vector, self.config.lanes, lane)
    }

    /// A dword as another lane has it. The lane counts modulo the width.
    pub fn shuffle(&mut self, dword: Operand, lane: Operand) -> Operand {
        if dword.is_uniform() {
            return dword;
        }
        let (table, last) = (self.with_pitch(dword, 4), u32::from(self.config.lanes - 1));
        let lane = match lane.constant() {
            Some(lane) => self.in_register(Operand::immediate(lane & last)),
            None => self.alu(AluOp::And, DataType::Ud, [lane, Operand::immediate(last)]),
        };
        self.indirect(table, self.config.lanes, lane)
    }

    /// A scalar with a bit for each active lane.
    pub fn active_mask(&mut self) -> Operand {
        let active = Operand::flag(self.active_lanes());
        self.alu(AluOp::Mov, DataType::Ud, [active])
    }

    /// A scalar with a bit for each active lane where a condition holds.
    pub fn ballot(&mut self, cond: Cond) -> Operand {
        let active = self.active_mask();
        let set = self.alu(AluOp::And, DataType::Ud, [Operand::flag(cond.flag), active]);
        if cond.invert { self.alu(AluOp::Xor, DataType::Ud, [set, active]) } else { set }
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
        if self.config.description().has_fused_threads && !self.body.blocks.is_empty() {
            send.reads_flag = self.active_lanes().into();
            let control = PredicateControl::AnyOf(self.config.lanes);
            send.predicate = Some(Predicate { control, invert: false });
        }
        self.push(send);
    }

    /// A flag with the bits of the active lanes set, and no others. `ce0` would count lanes that were
    /// never dispatched.
    fn active_lanes(&mut self) -> VFlag {
        if let Some(flag) = self.reusable.active_lanes {
            return flag;
        }
        let flag = self.flag();
        self.push(MInst::mov(Exec::SCALAR, Operand::flag(flag), Operand::ZERO.view(DataType::Uw)));
        let clear = Cond { flag, invert: true, uniform: false };
        let active =
            self.test(AluOp::Cmp, Condition::Eq, [Operand::grf(THREAD_HEADER); 2], Some(clear));
        *self.reusable.active_lanes.insert(active.flag)
    }
}
