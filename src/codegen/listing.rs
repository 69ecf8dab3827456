//! A kernel as text, between the steps of code generation.

use std::fmt::{self, Display, Formatter};

use super::emit::Blocks;
use super::mir::{Base, Body, Class, Cond, MBlock, MInst, MOp, Operand, Terminator, VReg};
use crate::Target;
use crate::isa::AluOp;

/// A kernel's blocks: on virtual registers, or as `code` once those are allocated.
///
/// A virtual register is `vN` for a dword in each lane, `sN` for a uniform value's slot, and `mN` for
/// a run of GRFs. `+B` is a byte offset into it, and `<S>` a stride other than 1.
#[derive(Clone, Copy)]
pub(crate) struct Listing<'a> {
    pub(super) body: &'a Body,
    pub(super) code: Option<&'a Blocks>,
    pub(super) target: Target,
}

impl Display for Listing<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (block, data) in &self.body.blocks {
            writeln!(f, "{block}{}:", self.passed(&data.parameters))?;
            self.write_insts(f, block)?;
            match &data.terminator {
                Terminator::Exit => writeln!(f, "    exit"),
                Terminator::Jump { target, arguments } => {
                    writeln!(f, "    jump {target}{}", self.passed(arguments))
                }
                Terminator::Branch { cond: Cond { flag, invert, .. }, targets: [yes, no] } => {
                    writeln!(f, "    branch {}{flag}, {yes}, {no}", if *invert { "~" } else { "" })
                }
            }?;
        }
        Ok(())
    }
}

impl Listing<'_> {
    fn write_insts(&self, f: &mut Formatter<'_>, block: MBlock) -> fmt::Result {
        let Some(code) = self.code else {
            let mut insts = self.body.insts[self.body.range(block)].iter();
            return insts.try_for_each(|inst| self.write_virtual(f, inst));
        };
        code.in_order(&code.ranges[block])
            .try_for_each(|(inst, _)| writeln!(f, "    {}", inst.display(self.target)))
    }

    fn write_virtual(&self, f: &mut Formatter<'_>, inst: &MInst) -> fmt::Result {
        f.write_str(if inst.exec.no_mask { "    (W) " } else { "    " })?;
        if let Some(predicate) = inst.predicate {
            write!(f, "({}{}) ", if predicate.invert { "~" } else { "" }, inst.flag)?;
        }
        match inst.op {
            MOp::Alu(AluOp::Math(function)) => write!(f, "math.{}", function.name()),
            MOp::Alu(AluOp::Bfn(table)) => write!(f, "bfn.0x{table:02X}"),
            MOp::Alu(op) => f.write_str(op.name()),
            MOp::Copy => f.write_str("copy"),
            MOp::Indirect { .. } => f.write_str("indirect"),
            MOp::Send(request) => write!(f, "send.{}", request.unit.name()),
            MOp::Deleted => f.write_str("deleted"),
        }?;
        write!(f, " ({}) ", inst.exec.size)?;
        if let Some(condition) = inst.condition {
            write!(f, "({}){} ", condition.name(), inst.flag)?;
        }
        write!(f, "{}{}", if inst.saturate { "(sat)" } else { "" }, self.operand(inst.dst))?;
        let count = inst.srcs.iter().rposition(|it| it.base != Base::None).map_or(0, |it| it + 1);
        inst.srcs[..count].iter().try_for_each(|&source| write!(f, " {}", self.operand(source)))?;
        if let MOp::Send(request) = inst.op {
            write!(f, " {:+} {:#010x}", request.offset, request.descriptor.encode())?;
        }
        writeln!(f)
    }

    fn operand(&self, operand: Operand) -> impl Display {
        fmt::from_fn(move |f| {
            let (ty, modifier) = (operand.ty.name(), operand.modifier.name());
            match operand.base {
                Base::None => return f.write_str("null"),
                Base::Immediate(bits) => return write!(f, "{bits:#x}:{ty}"),
                Base::Virtual(vreg) => write!(f, "{modifier}{}", self.name(vreg)),
                Base::Fixed(reg) => write!(f, "{modifier}{reg}"),
            }?;
            if operand.byte != 0 {
                write!(f, "+{}", operand.byte)?;
            }
            if operand.stride != 1 {
                write!(f, "<{}>", operand.stride)?;
            }
            write!(f, ":{ty}")
        })
    }

    fn name(&self, vreg: VReg) -> String {
        let prefix = match self.body.vregs[vreg].class {
            Class::Lanes => 'v',
            Class::Scalar => 's',
            Class::Run(_) => 'm',
        };
        format!("{prefix}{}", vreg.as_u32())
    }

    /// What an edge passes. Allocation turns that into moves.
    fn passed(&self, vregs: &[VReg]) -> String {
        if vregs.is_empty() || self.code.is_some() {
            return String::new();
        }
        let names: Vec<_> = vregs.iter().map(|&vreg| self.name(vreg)).collect();
        format!("({})", names.join(", "))
    }
}
