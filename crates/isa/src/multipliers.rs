//! Wa_18035690555: on Xe2 a multiplier may reuse the src1 of the instruction before it in its pipe,
//! although that one read the GRF in another layout.

use super::{Alu, AluOp, Grf, Inst, Operation, Pipe, Place, Reg, Src, Target};

/// How the latest instruction of the integer pipe, and of the float pipe, read src1.
#[derive(Debug, Default)]
pub struct Multipliers([Option<Src1>; 2]);

#[derive(Clone, Copy, Debug)]
struct Src1 {
    op: AluOp,
    /// The first and the last GRF that src1 touches.
    grfs: [Grf; 2],
    /// Whether it is *flat* for IGC, which means at dst's pitch, and for Mesa, which means packed.
    /// Both also want it at dst's offset.
    is_flat: [bool; 2],
}

impl Src1 {
    fn of(alu: &Alu, lanes: u8, target: Target) -> Option<Self> {
        let Src::Reg { place: Place::Direct { reg: Reg::Grf(first), byte }, region, ty, .. } =
            alu.srcs[1]
        else {
            return None;
        };
        let last_byte =
            u32::from(byte) + region.element((lanes - 1).into()) * u32::from(ty.bytes());
        let last = Grf(first.0 + (last_byte / target.grf_bytes()) as u8);
        let stride = region.stride(lanes);
        let is_aligned = matches!(alu.dst.place, Place::Direct { byte: dst, .. } if dst == byte);
        let has_pitch =
            stride.map(|it| it * ty.bytes()) == Some(alu.dst.stride * alu.dst.ty.bytes());
        let is_flat = [has_pitch, stride == Some(1)].map(|holds| holds && is_aligned);
        Some(Self { op: alu.op, grfs: [first, last], is_flat })
    }

    fn clashes_with(self, next: Self) -> bool {
        use AluOp::{Mach, Macl, Mul};
        let clashes = |(was_flat, is_flat): (bool, bool)| match (self.op, next.op) {
            (Mul, Mul) | (Mach | Macl, Mach | Macl) => is_flat && !was_flat,
            (previous, Mach | Macl) => is_flat && previous != Mul,
            _ => false,
        };
        let overlap = self.grfs[0] <= next.grfs[1] && next.grfs[0] <= self.grfs[1];
        overlap && self.is_flat.into_iter().zip(next.is_flat).any(clashes)
    }
}

impl Multipliers {
    /// Notes the next instruction. Returns its pipe if it may not follow the one before it there.
    pub fn clash(&mut self, inst: &Inst, target: Target) -> Option<Pipe> {
        let Operation::Alu(alu) = &inst.op else { return None };
        let pipe = inst.pipe(target)?;
        let next = Src1::of(alu, inst.exec.size, target);
        let previous = std::mem::replace(self.0.get_mut(pipe as usize)?, next);
        previous?.clashes_with(next?).then_some(pipe)
    }
}
