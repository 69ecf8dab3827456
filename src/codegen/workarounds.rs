//! The faults of Xe2 that depend on which instructions are neighbours (isa.md 11.2).

use crate::Target;
use crate::isa::{
    Alu, AluOp, Branch, BranchOp, DataType, Dst, Exec, Inst, Operation, Pipe, Place, Reg, Region,
    Src,
};

/// What the workarounds need to know of the instructions so far.
#[derive(Default)]
pub(super) struct Neighbours {
    /// The last of the integer pipe, and of the float pipe, that reads src1 from a GRF.
    multipliers: [Option<Second>; 2],
    after_branch: bool,
}

/// How an instruction reads src1.
#[derive(Clone, Copy)]
struct Second {
    op: AluOp,
    reg: Reg,
    packed: bool,
}

impl Second {
    fn of(alu: &Alu) -> Option<Self> {
        let Src::Reg { place: Place::Direct { reg, .. }, region, .. } = alu.srcs[1] else {
            return None;
        };
        Some(Self { op: alu.op, reg, packed: region == Region::strided(1) })
    }

    /// Wa_18035690555
    fn clashes_with(self, next: Self) -> bool {
        use AluOp::{Mach, Macl, Mul};
        let by_kind = match (self.op, next.op) {
            (Mul, Mul) | (Mach | Macl, Mach | Macl) => !self.packed,
            (previous, Mach | Macl) => previous != Mul,
            _ => false,
        };
        by_kind && next.packed && self.reg == next.reg
    }
}

impl Neighbours {
    /// Notes the next instruction, and returns what has to go before it.
    pub(super) fn separator(&mut self, inst: &Inst, target: Target) -> Option<Inst> {
        if !target.description().separates_neighbours {
            return None;
        }
        let after_branch =
            std::mem::replace(&mut self.after_branch, matches!(inst.op, Operation::Branch(_)));
        match &inst.op {
            // HSD 22020521218
            Operation::Branch(Branch { op: BranchOp::GotoBackward, .. }) if after_branch => {
                Some(Inst::unpredicated(Exec::masked(1), Operation::Nop))
            }
            Operation::Alu(alu) => {
                let (pipe, ty) = match inst.pipe(target)? {
                    Pipe::Integer => (0, DataType::Ud),
                    Pipe::Float => (1, DataType::F),
                    Pipe::Long | Pipe::Math => return None,
                };
                let next = Second::of(alu);
                let previous = std::mem::replace(&mut self.multipliers[pipe], next);
                previous?.clashes_with(next?).then(|| idle_move(ty))
            }
            _ => None,
        }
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
