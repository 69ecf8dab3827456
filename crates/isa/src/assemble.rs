//! From a kernel's instructions to its bytes.

use super::compact::compact;
use super::encode::encode;
use super::{Alu, AluOp, Branch, Encoding, Inst, Operation, Target};

const FULL: usize = size_of::<u128>();
const COMPACTED: usize = size_of::<u64>();

/// Appends a kernel to `out`, compacted where possible and a multiple of 16 bytes long.
///
/// Branch targets are given as if every instruction took 16 bytes. Each must be an instruction of
/// the kernel, or its end. Returns the offset in `out` of each instruction, and of the end.
pub fn assemble(target: Target, insts: &[Inst], out: &mut Vec<u8>) -> Vec<usize> {
    // A copy of the encoder for each encoding makes every field position a constant.
    match target.description().encoding {
        Encoding::XeHpg => assemble_for(Target::XeHpg, insts, out),
        // Xe3 only adds to what Xe2 can encode.
        Encoding::Xe2 => assemble_for(Target::Xe3, insts, out),
    }
}

#[inline(always)]
fn assemble_for(target: Target, insts: &[Inst], out: &mut Vec<u8>) -> Vec<usize> {
    let start = out.len();
    out.reserve(insts.len() * FULL);
    let mut offsets = Vec::with_capacity(insts.len() + 1);
    let mut branches = Vec::new();
    let mut last_compacted = (0, 0);
    for (index, inst) in insts.iter().enumerate() {
        offsets.push(out.len());
        let word = encode(target, inst);
        let compacted = match inst.op {
            Operation::Alu(Alu { op: AluOp::Math(_), .. }) => None,
            Operation::Alu(_) | Operation::Sync { .. } => compact(target, word),
            Operation::Branch(branch) => {
                branches.push((index, branch));
                None
            }
            Operation::Send(_) | Operation::Nop => None,
        };
        if let Some(compacted) = compacted {
            out.extend_from_slice(&compacted.to_le_bytes());
            last_compacted = (index, word);
        } else {
            out.extend_from_slice(&word.to_le_bytes());
        }
    }
    offsets.push(out.len());

    // Padding would cost an instruction; giving up one compaction costs none.
    if !(out.len() - start).is_multiple_of(FULL) {
        let (index, word) = last_compacted;
        out.splice(offsets[index]..offsets[index + 1], word.to_le_bytes());
        offsets[index + 1..].iter_mut().for_each(|offset| *offset += FULL - COMPACTED);
    }

    for (index, Branch { op, jip, uip }) in branches {
        let here = offsets[index];
        let moved = |bytes: i32| {
            offsets[index.wrapping_add_signed(bytes as isize / FULL as isize)] as i32 - here as i32
        };
        let op = Operation::Branch(Branch { op, jip: moved(jip), uip: moved(uip) });
        let word = encode(target, &Inst { op, ..insts[index] });
        out[here..here + FULL].copy_from_slice(&word.to_le_bytes());
    }
    offsets
}
