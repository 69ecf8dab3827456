//! Deletes the instructions whose results nothing reads, and counts the uses of the rest.

use cranelift_codegen::entity::SecondaryMap;

use super::mir::{Base, Body, MInst, MOp, Operand, Terminator, VReg};
use crate::isa::{Flag, Reg};

/// What reads a register.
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

/// Marks dead instructions as [`MOp::Deleted`]. Apart from parameters, a register is written before
/// it is read in the layout, so one backward pass finds them all.
pub(super) fn mark(body: &mut Body, readers: &mut SecondaryMap<VReg, Readers>) {
    readers.clear();
    readers.resize(body.vregs.len());
    for block in body.blocks.keys().rev() {
        let mut live = Live { readers, flags: 0, accumulator: false };
        let terminator = &body.blocks[block].terminator;
        if let Terminator::Branch { cond, .. } = terminator {
            live.flags = bit(cond.flag);
        }
        for &argument in terminator.arguments() {
            live.readers[argument] = Readers::Whole;
        }
        let range = body.range(block);
        for inst in body.insts[range].iter_mut().rev() {
            let is_parameter = inst.dst.vreg().is_some_and(|vreg| body.vregs[vreg].is_parameter);
            if is_parameter || live.trim(inst) {
                live.read_by(inst);
            } else {
                inst.op = MOp::Deleted;
            }
        }
    }
}

fn bit(flag: Flag) -> u8 {
    1 << flag.0
}

struct Live<'a> {
    readers: &'a mut SecondaryMap<VReg, Readers>,
    flags: u8,
    accumulator: bool,
}

impl Live<'_> {
    /// Drops what is unread of an instruction's results. Returns whether it still has a purpose.
    fn trim(&self, inst: &mut MInst) -> bool {
        let result_is_read = match inst.dst.base {
            Base::Virtual(vreg) => self.readers[vreg] != Readers::None,
            Base::Fixed(Reg::Accumulator(_)) => self.accumulator,
            Base::Fixed(Reg::Flag(_)) | Base::None | Base::Immediate(_) => false,
            Base::Fixed(_) => true,
        };
        match &mut inst.op {
            MOp::Send(request) if request.is_atomic() && !result_is_read => {
                (request.descriptor.response_length, inst.dst) = (0, Operand::NONE);
                true
            }
            MOp::Send(request) => result_is_read || request.has_effect(),
            _ => {
                result_is_read
                    || inst.flag_written().is_some_and(|flag| self.flags & bit(flag) != 0)
            }
        }
    }

    fn read_by(&mut self, inst: &MInst) {
        self.flags &= !inst.flag_written().map_or(0, bit);
        self.flags |= inst.flag_read().map_or(0, bit);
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
