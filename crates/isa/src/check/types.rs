//! The types and modifiers that each operation accepts.

use super::{Verdict, forbid, require};
use crate::DataType::{self, *};
use crate::{Alu, AluOp, Encoding, Inst, Modifier, Place, Reg, Src, Target};

pub(super) fn check(target: Target, inst: &Inst, alu: &Alu) -> Verdict {
    let has = |test: fn(DataType) -> bool| test(alu.dst.ty) || alu.source_types().any(test);
    forbid(
        has(|ty| ty.bytes() == 8) && !target.description().has_64_bit_types,
        "the target has no 64-bit types",
    )?;
    forbid(
        alu.source_types().skip(1).any(|ty| ty.bytes() == 1),
        "src1 and src2 must not be bytes",
    )?;
    let is_tiny = |ty: DataType| ty.bytes() == 1 || ty == Hf;
    let jumps = |from: DataType, to: DataType| from.bytes() == 8 && is_tiny(to);
    forbid(
        alu.source_types().any(|ty| jumps(ty, alu.dst.ty) || jumps(alu.dst.ty, ty)),
        "64-bit types do not convert directly to or from bytes or `hf`",
    )?;
    forbid(
        target.description().encoding == Encoding::XeHpg
            && mixes_floats(alu)
            && alu.op != AluOp::Mov
            && inst.exec.size > 8,
        "mixed `f` and `hf` arithmetic has at most 8 lanes",
    )?;
    forbid(
        !alu.op.takes_modifiers(target) && alu.sources().iter().any(has_modifier),
        "the operation takes no modifier",
    )?;
    forbid(!alu.op.can_saturate(target) && alu.saturate, "the operation takes no saturation")?;
    check_operation(inst, alu)
}

pub(super) fn mixes_floats(alu: &Alu) -> bool {
    let has = |wanted| alu.dst.ty == wanted || alu.source_types().any(|ty| ty == wanted);
    has(F) && has(Hf)
}

pub(super) fn has_modifier(src: &Src) -> bool {
    matches!(src, Src::Reg { modifier, .. } if *modifier != Modifier::None)
}

fn is_accumulator(src: &Src) -> bool {
    matches!(src, Src::Reg { place: Place::Direct { reg: Reg::Accumulator(_), .. }, .. })
}

fn check_operation(inst: &Inst, alu: &Alu) -> Verdict {
    let (dst, srcs) = (alu.dst.ty, alu.sources());
    let [src0, src1, src2] = alu.srcs.map(|src| src.data_type().unwrap_or(dst));
    let (predicated, conditional) = (inst.predicate.is_some(), alu.condition.is_some());
    match alu.op {
        AluOp::Add | AluOp::Mul if src0.is_float() != src1.is_float() => {
            forbid(true, "`add` and `mul` must not mix integer and float sources")
        }
        AluOp::Mul if !src0.is_float() => {
            forbid(dst.is_float(), "an integer product must have an integer dst")?;
            forbid(srcs.iter().any(is_accumulator), "an integer `mul` cannot read an accumulator")?;
            forbid(src1.bytes() > 2, "src1 of an integer `mul` must be a word")?;
            forbid(
                src0.bytes() == 4 && has_modifier(&srcs[1]),
                "a word that multiplies a dword takes no modifier",
            )?;
            forbid(
                src0.bytes() == 4 && (alu.saturate || conditional),
                "a dword `mul` takes no saturation or condition",
            )
        }
        AluOp::Mad => {
            forbid(matches!(dst, D | Ud) && src2.bytes() != 2, "a dword `mad` needs a word src2")
        }
        AluOp::Macl => require(
            [dst, src0, src1].iter().all(|ty| matches!(ty, D | Ud)),
            "the operands of `macl` must be dwords",
        ),
        AluOp::Cmp => require(conditional, "`cmp` needs a condition"),
        AluOp::Sel => {
            require(predicated != conditional, "`sel` needs either a predicate or a condition")
        }
        AluOp::Csel => {
            require(conditional && !predicated, "`csel` needs a condition and no predicate")?;
            require(
                alu.source_types().all(|ty| ty.bytes() == dst.bytes()),
                "the operands of `csel` must have one size",
            )
        }
        AluOp::Math(_) => {
            let is_allowed = matches!(dst, F | Hf) || dst == Df && alu.op.is_extended();
            require(
                is_allowed && alu.source_types().all(|ty| ty == dst),
                "the operands of `math` must be all `f` or all `hf`",
            )?;
            forbid(
                matches!(alu.dst.place, Place::Direct { reg, .. } if !matches!(reg, Reg::Grf(_))),
                "`math` must write a GRF",
            )?;
            forbid(srcs.iter().any(is_accumulator), "`math` cannot read an accumulator")
        }
        AluOp::Bfn(_) => require(
            alu.source_types().all(|ty| matches!(ty, Ud | Uw | D | W)),
            "the sources of `bfn` must be dword or word integers",
        ),
        AluOp::Bfi2 => forbid(
            srcs.iter().any(|src| matches!(src, Src::Imm { .. })),
            "`bfi2` takes no immediate",
        ),
        AluOp::Rol | AluOp::Ror => require(
            matches!(dst, Uq | Ud | Uw) && src0 == dst,
            "a rotation's dst and src0 must have one unsigned type",
        ),
        op => forbid(
            op.is_logic()
                && srcs.iter().any(|src| {
                    matches!(src, Src::Reg { modifier: Modifier::Abs | Modifier::NegateAbs, .. })
                }),
            "a logic operation takes no `abs`",
        ),
    }
}
