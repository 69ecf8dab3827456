//! Dead-code elimination on the machine IR. It also notes what reads each register that stays.

use cranelift_codegen::entity::{EntitySet, SecondaryMap};

use super::mir::{Base, Body, MInst, MOp, Operand, Terminator, VFlag, VReg};
use crate::isa::Reg;

/// The most demanding kind of reader that a register has.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Readers {
    #[default]
    None,
    /// Only instructions that take it at any stride.
    AnyStride,
    /// An instruction that needs it packed.
    Packed,
    /// A message or an edge, for which it has to stay a register of its own.
    Whole,
}

/// What the instructions after some point read.
#[derive(Default)]
pub(crate) struct Uses {
    pub(super) readers: SecondaryMap<VReg, Readers>,
    flags: EntitySet<VFlag>,
    accumulator: bool,
}

/// An instruction's result is written before it is read in the layout, so one backward walk finds
/// every dead one. Parameters stay.
pub(crate) fn run(body: &mut Body, uses: &mut Uses) {
    uses.readers.clear();
    uses.readers.resize(body.vregs.len());
    uses.flags.clear();
    for block in body.blocks.keys().rev() {
        uses.accumulator = false;
        let terminator = &body.blocks[block].terminator;
        if let Terminator::Branch { cond, .. } = terminator {
            uses.flags.insert(cond.flag);
        }
        let arguments = terminator.arguments();
        let scalars = arguments.scalars.iter().filter_map(|dword| dword.vreg());
        for argument in arguments.vectors.iter().copied().chain(scalars) {
            uses.readers[argument] = Readers::Whole;
        }
        let range = body.range(block);
        for inst in body.insts[range].iter_mut().rev() {
            if uses.trim(inst) {
                uses.add(inst);
            } else {
                *inst = MInst::deleted();
            }
        }
    }
}

impl Uses {
    /// Drops what is unread of an instruction's results. Returns whether it still has a purpose.
    fn trim(&self, inst: &mut MInst) -> bool {
        let result_is_read = match inst.dst.base {
            Base::Virtual(vreg) => self.readers[vreg] != Readers::None,
            Base::Fixed(Reg::Accumulator(_)) => self.accumulator,
            Base::Flag(_) | Base::None | Base::Immediate(_) => false,
            Base::Fixed(_) => true,
        };
        match &mut inst.op {
            MOp::Send(request) if request.is_atomic() && !result_is_read => {
                (request.descriptor.response_length, inst.dst) = (0, Operand::NONE);
                true
            }
            MOp::Send(request) => result_is_read || request.has_effect(),
            _ => {
                result_is_read || inst.flag_written().is_some_and(|flag| self.flags.contains(flag))
            }
        }
    }

    fn add(&mut self, inst: &MInst) {
        self.flags.extend(inst.flag_read());
        if inst.uses_accumulator() {
            self.accumulator = inst.reads_accumulator();
        }
        let reader = match inst.op {
            MOp::Send(_) => Readers::Whole,
            _ if inst.takes_any_stride() => Readers::AnyStride,
            _ => Readers::Packed,
        };
        for vreg in inst.srcs.iter().filter_map(|source| source.vreg()) {
            self.readers[vreg] = self.readers[vreg].max(reader);
        }
    }
}
