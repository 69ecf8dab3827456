//! The faults that depend on which instructions are neighbours (rules.md 3 and 4).

use crate::Target;
use crate::isa::{
    Alu, AluOp, Branch, BranchOp, DataType, Dst, Exec, Inst, Multipliers, Operation, Pipe, Place,
    Reg, Src,
};

/// What the workarounds need to know of the instructions so far.
#[derive(Default)]
pub(super) struct Neighbours {
    multipliers: Multipliers,
    has_started: bool,
    after_branch: bool,
    has_written_address: bool,
}

impl Neighbours {
    /// Notes the next instruction, and returns what has to go before it.
    pub(super) fn separator(&mut self, inst: &Inst, target: Target) -> Option<Inst> {
        let description = target.description();
        let is_first = !std::mem::replace(&mut self.has_started, true);
        // Wa_14015360517
        if is_first && description.has_fused_threads && !inst.exec.no_mask {
            return Some(idle_move(DataType::Ud));
        }
        if !description.separates_neighbours {
            return None;
        }
        let after_branch =
            std::mem::replace(&mut self.after_branch, matches!(inst.op, Operation::Branch(_)));
        // HSD 22020521218
        if after_branch
            && matches!(inst.op, Operation::Branch(Branch { op: BranchOp::GotoBackward, .. }))
        {
            return Some(Inst::unpredicated(Exec::masked(1), Operation::Nop));
        }
        let pipe = self.multipliers.clash(inst, target)?;
        Some(idle_move(if pipe == Pipe::Float { DataType::F } else { DataType::Ud }))
    }

    /// Whether this is the kernel's first write of `a0`, which IGC makes wait for the float pipe.
    pub(super) fn first_writes_address(&mut self, inst: &Inst) -> bool {
        inst.writes(Reg::Address) && !std::mem::replace(&mut self.has_written_address, true)
    }
}

fn idle_move(ty: DataType) -> Inst {
    let alu = Alu {
        op: AluOp::Mov,
        dst: Dst { place: Place::Direct { reg: Reg::Null, byte: 0 }, stride: 1, ty },
        srcs: [Src::Imm { bits: 0, ty }, Src::None, Src::None],
        condition: None,
        saturate: false,
        writes_accumulator: false,
    };
    Inst::unpredicated(Exec::unmasked(8), Operation::Alu(alu))
}
