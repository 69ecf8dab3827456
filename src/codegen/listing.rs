//! A kernel as text, between the passes of code generation.

use std::fmt::{self, Display, Formatter};

use super::emit::BlockCode;
use super::mir::{Base, Body, Class, EdgeValues, MBlock, MInst, MOp, Operand, Terminator, VReg};
use super::reconverge::{Item, ThreadProgram};
use crate::Target;
use crate::isa::AluOp;

/// A kernel's blocks: on virtual registers, or as `code` once the registers are allocated.
///
/// A virtual register is `vN` for a vector, `sN` for a scalar, `tN` for a tuple and `fN` for a flag.
/// `+B` is a byte offset into it, and `<S>` a stride other than 1.
#[derive(Clone, Copy)]
pub(crate) struct Listing<'a> {
    pub body: &'a Body,
    pub code: Option<&'a BlockCode>,
    pub target: Target,
}

fn not(invert: bool) -> &'static str {
    if invert { "~" } else { "" }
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
                Terminator::Branch { cond, targets: [yes, no] } => {
                    let physical = self.code.and_then(|code| code.conditions[block]);
                    let flag = physical.map_or(cond.flag.to_string(), |it| it.flag.to_string());
                    writeln!(f, "    branch {}{flag}, {yes}, {no}", not(cond.invert))
                }
            }?;
        }
        Ok(())
    }
}

impl ThreadProgram {
    pub(crate) fn display(&self, code: &BlockCode, target: Target) -> impl Display {
        fmt::from_fn(move |f| {
            self.items.iter().try_for_each(|item| match item {
                Item::Label { label, .. } => writeln!(f, "{label}:"),
                Item::Code(range, cond) => code.in_order(range).try_for_each(|(&inst, _)| {
                    writeln!(f, "    {}", cond.map_or(inst, |it| it.apply_to(inst)).display(target))
                }),
                Item::Branch { op, cond, jip, uip } => {
                    let predicate = cond.map(|it| format!("({}{}) ", not(it.invert), it.flag));
                    let targets = String::from_iter(
                        [jip, uip].into_iter().flatten().map(|it| format!(" {it}")),
                    );
                    writeln!(f, "    {}{}{targets}", predicate.unwrap_or_default(), op.name())
                }
            })
        })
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
        let name = match inst.op {
            MOp::Alu(AluOp::Math(function)) => format!("math.{}", function.name()),
            MOp::Alu(AluOp::Bfn(table)) => format!("bfn.0x{table:02X}"),
            MOp::Alu(op) => op.name().to_owned(),
            MOp::Copy => "copy".to_owned(),
            MOp::Indirect { .. } => "indirect".to_owned(),
            MOp::Send(request) => format!("send.{}", request.unit.name()),
            MOp::Deleted => return Ok(()),
        };
        f.write_str(if inst.exec.no_mask { "    (W) " } else { "    " })?;
        if let Some((predicate, flag)) = inst.predicate.zip(inst.reads_flag.expand()) {
            write!(f, "({}{flag}) ", not(predicate.invert))?;
        }
        write!(f, "{name} ({}) ", inst.exec.size)?;
        if let Some(condition) = inst.condition {
            let flag = inst.sets_flag.map(|flag| flag.to_string());
            write!(f, "({}){} ", condition.name(), flag.unwrap_or_default())?;
        }
        write!(f, "{}{}", if inst.saturate { "(sat)" } else { "" }, self.operand(inst.dst))?;
        let count = inst.srcs.iter().rposition(|it| it.base != Base::None).map_or(0, |it| it + 1);
        inst.srcs[..count].iter().try_for_each(|&source| write!(f, " {}", self.operand(source)))?;
        if !inst.mode.is_default() {
            write!(f, " mode {}", inst.mode.bits())?;
        }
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
                Base::Flag(flag) => return write!(f, "{flag}"),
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
            Class::Vector => 'v',
            Class::Scalar => 's',
            Class::Tuple { .. } => 't',
        };
        format!("{prefix}{}", vreg.as_u32())
    }

    /// What an edge passes. Allocation turns that into moves.
    fn passed(&self, values: &EdgeValues) -> String {
        let vectors = values.vectors.iter().map(|&vreg| self.name(vreg));
        let names = Vec::from_iter(
            vectors.chain(values.scalars.iter().map(|&it| self.operand(it).to_string())),
        );
        if names.is_empty() || self.code.is_some() {
            String::new()
        } else {
            format!("({})", names.join(", "))
        }
    }
}
