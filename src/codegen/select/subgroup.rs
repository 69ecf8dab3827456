//! The native subgroup operations.

use cranelift_codegen::ir::Inst;

use super::Selector;
use crate::Intrinsic;
use crate::codegen::builder::Scan;
use crate::codegen::mir::Operand;
use crate::ir::SubgroupOp;
use crate::isa::{AluOp, DataType};

impl Selector<'_> {
    pub(super) fn subgroup(&mut self, inst: Inst, intrinsic: Intrinsic) -> Option<Operand> {
        let dfg = &self.function.dfg;
        let (arguments, lanes) = (dfg.inst_args(inst), self.builder.config.lanes);
        let scan = |selector: &mut Self, window| {
            let (op, ty) = (SubgroupOp::of(dfg, inst), dfg.value_type(arguments[0]));
            let value = selector.dword(arguments[0]);
            Scan::new(&mut selector.builder, op, ty, value, window)
        };
        Some(match intrinsic {
            // Tokens have done their work once the blocks are in order.
            Intrinsic::LoopToken => Operand::ZERO,
            Intrinsic::KeepInLoop => Operand::NONE,
            Intrinsic::SubgroupSize => Operand::immediate(lanes.into()),
            Intrinsic::LaneIndex => {
                let words = self.lane_numbers();
                self.builder.alu(AluOp::Mov, DataType::Ud, [words])
            }
            Intrinsic::Shuffle => {
                let (value, lane) = (self.dword(arguments[0]), self.dword(arguments[1]));
                self.builder.shuffle(value, lane)
            }
            Intrinsic::InclusiveScan => scan(self, lanes).inclusive(&mut self.builder),
            Intrinsic::ExclusiveScan => scan(self, lanes).exclusive(&mut self.builder),
            Intrinsic::Reduce => scan(self, lanes).total(&mut self.builder),
            Intrinsic::ClusteredReduce => match self.dword(arguments[2]).constant()? {
                size if size >= lanes.into() => scan(self, lanes).total(&mut self.builder),
                size => {
                    let sources = [self.lane_numbers(), Operand::immediate(size - 1)];
                    let last = self.builder.alu(AluOp::Or, DataType::Ud, sources);
                    scan(self, size as u8).at(&mut self.builder, last)
                }
            },
            _ => return None,
        })
    }
}
