//! Instructions as text, in the syntax of Intel's assembler, `iga64`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Write};

use super::encode::{implies_surface_offset, src2_stride, ternary_strides};
use super::{
    Alu, AluOp, BranchOp, DataType, Descriptor, Distance, ExtendedDescriptor, Flag, Grf, Inst,
    Modifier, Operation, Payload, Pipe, Place, PredicateControl, Reg, Region, Send, Src, Target,
    TokenUse, WaitPipe, decode,
};
use crate::{Error, ErrorKind};

/// A listing of a kernel. If [`assemble`](super::assemble) made the bytes, `iga64 -a` turns the
/// listing back into them.
pub fn disassemble(target: Target, code: &[u8]) -> Result<String, Error> {
    disassemble_with(target, code, |_| String::new())
}

/// As [`disassemble`]. `prefix` gives the text that goes before the instruction at each offset.
pub fn disassemble_with(
    target: Target,
    code: &[u8],
    mut prefix: impl FnMut(usize) -> String,
) -> Result<String, Error> {
    let mut insts = BTreeMap::new();
    let mut targets = BTreeSet::new();
    let mut offset = 0;
    while offset < code.len() {
        let (inst, length) = decode(target, &code[offset..])?;
        if let Operation::Branch(branch) = inst.op {
            targets.insert(offset as i64 + i64::from(branch.jip));
            targets.extend(branch.op.has_uip().then_some(offset as i64 + i64::from(branch.uip)));
        }
        insts.insert(offset as i64, (inst, length < size_of::<u128>(), prefix(offset)));
        offset += length;
    }
    let end = code.len() as i64;
    if let Some(stray) = targets.iter().find(|&at| *at != end && !insts.contains_key(at)) {
        let message = format!("a branch goes to byte {stray}, where no instruction starts");
        return Err(Error::new(ErrorKind::Syntax, message));
    }

    let labels: Vec<_> = targets.into_iter().collect();
    let label = |f: &mut fmt::Formatter<'_>, offset| match labels.binary_search(&offset) {
        Ok(number) => writeln!(f, "L{number}:"),
        Err(_) => Ok(()),
    };
    let listing = fmt::from_fn(|f| {
        for (&offset, &(ref inst, compacted, ref prefix)) in &insts {
            label(f, offset)?;
            writeln!(f, "{prefix}{}", Line { target, inst, compacted, offset, labels: &labels })?;
        }
        label(f, end)
    });
    Ok(listing.to_string())
}

impl Inst {
    /// The instruction alone, for a message. Branch targets are shown in bytes.
    pub fn display(&self, target: Target) -> String {
        let line = Line { target, inst: self, compacted: false, offset: 0, labels: &[] };
        line.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

struct Line<'a> {
    target: Target,
    inst: &'a Inst,
    compacted: bool,
    offset: i64,
    /// The offsets that have labels, in order.
    labels: &'a [i64],
}

impl Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Inst { exec, op, .. } = self.inst;
        let mut head = match op {
            Operation::Alu(Alu { op: AluOp::Bfn(table), .. }) => format!("bfn.0x{table:02X}"),
            Operation::Alu(Alu { op: AluOp::Math(math), .. }) => format!("math.{}", math.name()),
            Operation::Alu(alu) => alu.op.name().to_owned(),
            Operation::Send(send) => format!("send.{}", send.unit.name()),
            Operation::Branch(branch) => branch.op.name().to_owned(),
            Operation::Sync { function, .. } => format!("sync.{}", function.name()),
            Operation::Nop => "nop".to_owned(),
        };
        if *op != Operation::Nop
            && !matches!(op, Operation::Branch(branch) if branch.op == BranchOp::Jmpi)
        {
            write!(head, " ({}|M{})", exec.size, exec.first_lane)?;
        }
        let mut line = format!("{:<9} {head:<18}", self.lanes());
        match op {
            Operation::Alu(alu) => write_alu(&mut line, alu, self.inst.flag)?,
            Operation::Send(send) => write_send(&mut line, send)?,
            Operation::Branch(branch) => {
                self.write_target(&mut line, branch.jip)?;
                if branch.op.has_uip() {
                    self.write_target(&mut line, branch.uip)?;
                }
            }
            Operation::Sync { mask: Some(mask), .. } => write!(line, " {mask:#x}")?,
            Operation::Sync { mask: None, .. } => line.push_str(" null"),
            Operation::Nop => {}
        }
        f.write_str(line.trim_end())?;
        match self.options().join(",").as_str() {
            "" => Ok(()),
            options => write!(f, " {{{options}}}"),
        }
    }
}

impl Line<'_> {
    /// NoMask and the predicate.
    fn lanes(&self) -> String {
        let predicate = self.inst.predicate.map(|predicate| {
            let control = match predicate.control {
                PredicateControl::PerLane => String::new(),
                PredicateControl::AnyOf(lanes) => format!(".any{lanes}h"),
                PredicateControl::AllOf(lanes) => format!(".all{lanes}h"),
                PredicateControl::Any => ".any".to_owned(),
                PredicateControl::All => ".all".to_owned(),
            };
            format!("{}{}{control}", if predicate.invert { "~" } else { "" }, self.inst.flag)
        });
        match (self.inst.exec.no_mask, predicate) {
            (false, None) => String::new(),
            (true, None) => "(W)".to_owned(),
            (false, Some(predicate)) => format!("({predicate})"),
            (true, Some(predicate)) => format!("(W&{predicate})"),
        }
    }

    fn write_target(&self, out: &mut String, bytes: i32) -> fmt::Result {
        match self.labels.binary_search(&(self.offset + i64::from(bytes))) {
            Ok(number) => write!(out, " L{number}"),
            Err(_) => write!(out, " {bytes}"),
        }
    }

    fn options(&self) -> Vec<String> {
        let switches = match self.inst.op {
            Operation::Alu(alu) => vec![(alu.writes_accumulator, "AccWrEn")],
            Operation::Send(send) => {
                let marked = !implies_surface_offset(self.target, send.unit)
                    && matches!(send.extended, ExtendedDescriptor::Register { surface_offset, .. } if surface_offset);
                vec![(send.end_of_thread, "EOT"), (send.serialize, "Serialize"), (marked, "ExBSO")]
            }
            _ => vec![],
        };
        let switches = switches.into_iter().chain([(self.compacted, "Compacted")]);
        let token = self.inst.swsb.token.map(|(token, usage)| match usage {
            TokenUse::Set => format!("${}", token.0),
            TokenUse::Src => format!("${}.src", token.0),
            TokenUse::Dst => format!("${}.dst", token.0),
        });
        (switches.filter(|&(on, _)| on).map(|(_, name)| name.to_owned()))
            .chain(self.inst.swsb.distance.map(|distance| distance.to_string()))
            .chain(token)
            .collect()
    }
}

fn write_alu(out: &mut String, alu: &Alu, flag: Flag) -> fmt::Result {
    if let Some(condition) = alu.condition {
        write!(out, " ({}){flag}", condition.name())?;
    } else if alu.op.has_early_out() {
        write!(out, " (eo){flag}")?;
    }
    out.push_str(if alu.saturate { " (sat)" } else { " " });
    write_place(out, alu.dst.place, alu.dst.ty)?;
    if !alu.op.is_extended() {
        write!(out, "<{}>", alu.dst.stride)?;
    }
    write!(out, ":{}", alu.dst.ty.name())?;

    for (index, &src) in alu.sources().iter().enumerate() {
        out.push_str("  ");
        match src {
            Src::None => out.push('?'),
            Src::Imm { bits, ty } => write_immediate(out, bits, ty)?,
            Src::Reg { place, region, ty, modifier } => {
                let is_not = modifier == Modifier::Negate && alu.op.is_logic();
                out.push_str(if is_not { "~" } else { modifier.name() });
                write_place(out, place, ty)?;
                write_region(out, alu.op, index, place, region)?;
                write!(out, ":{}", ty.name())?;
            }
        }
    }
    Ok(())
}

fn write_immediate(out: &mut String, bits: u64, ty: DataType) -> fmt::Result {
    let float = f32::from_bits(bits as u32);
    match ty {
        DataType::W => write!(out, "{}", bits as i16)?,
        DataType::D => write!(out, "{}", bits as i32)?,
        // Only where the decimal is short and exact, so that no reader can round it differently.
        DataType::F if float.abs() < 1e6 && (float * 16.0).fract() == 0.0 => {
            write!(out, "{:?}", f64::from(float))?;
        }
        _ => write!(out, "{bits:#x}")?,
    }
    write!(out, ":{}", ty.name())
}

fn write_place(out: &mut String, place: Place, ty: DataType) -> fmt::Result {
    match place {
        Place::Direct { reg: reg @ (Reg::Null | Reg::InstructionPointer), byte: 0 } => {
            write!(out, "{reg}")
        }
        Place::Direct { reg, byte } => write!(out, "{reg}.{}", byte / ty.bytes()),
        Place::Indirect { word, offset } | Place::IndirectRows { word, offset } => {
            write!(out, "r[a0.{word},{offset}]")
        }
        Place::Extended { reg, mme: Some(mme) } => write!(out, "{reg}.mme{mme}"),
        Place::Extended { reg, mme: None } => write!(out, "{reg}.nomme"),
    }
}

fn write_region(
    out: &mut String,
    op: AluOp,
    index: usize,
    place: Place,
    region: Region,
) -> fmt::Result {
    let Region { vertical, width, horizontal } = region;
    match place {
        _ if op == AluOp::Madm => Ok(()),
        _ if index == 2 => write!(out, "<{}>", src2_stride(region)),
        _ if op.source_count() == 3 => {
            let (vertical, horizontal) = ternary_strides(region, place);
            write!(out, "<{vertical};{horizontal}>")
        }
        Place::IndirectRows { .. } => write!(out, "<{width},{horizontal}>"),
        _ => write!(out, "<{vertical};{width},{horizontal}>"),
    }
}

fn write_send(out: &mut String, send: &Send) -> fmt::Result {
    let [dst, src1] = [send.dst, send.src1].map(|grf| grf.map_or(Reg::Null, Reg::Grf));
    match (send.src0, send.extended) {
        (Payload::Gathered { byte }, _) => write!(out, " {dst}  r[s0.{byte}]")?,
        (Payload::At(src0), ExtendedDescriptor::Register { surface_offset: false, .. }) => {
            write!(out, " {dst}  {src0}  {src1}")?;
        }
        (Payload::At(src0), _) => write!(out, " {dst}  {src0}  {src1}:{}", send.src1_length)?,
    }
    match send.extended {
        ExtendedDescriptor::Immediate(bits) => write!(out, "  {bits:#x}")?,
        ExtendedDescriptor::Register { dword, .. } => write!(out, "  a0.{dword}")?,
        ExtendedDescriptor::RegisterWithOffset { dword, offset } => {
            let bits = offset >> 4 << 19 | (offset & 0xF) << 12;
            write!(out, "  {bits:#x}:a0.{dword}")?;
        }
    }
    match send.descriptor {
        Descriptor::Immediate(bits) => write!(out, "  {bits:#010x}"),
        Descriptor::Register => write!(out, "  a0.0"),
    }
}

impl Display for Grf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "r{}", self.0)
    }
}

impl Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Grf(grf) => grf.fmt(f),
            Self::Accumulator(number) => write!(f, "acc{number}"),
            Self::Flag(number) => write!(f, "f{number}"),
            Self::Null => f.write_str("null"),
            Self::Address => f.write_str("a0"),
            Self::ChannelEnable => f.write_str("ce0"),
            Self::MessageState => f.write_str("msg0"),
            Self::Scalar => f.write_str("s0"),
            Self::State => f.write_str("sr0"),
            Self::Control => f.write_str("cr0"),
            Self::InstructionPointer => f.write_str("ip"),
            Self::Timestamp => f.write_str("tm0"),
        }
    }
}

impl Display for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "f{}.{}", self.0 / 2, self.0 % 2)
    }
}

impl Display for Distance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pipe = match self.pipe {
            WaitPipe::Inferred => "",
            WaitPipe::All => "A",
            WaitPipe::One(Pipe::Integer) => "I",
            WaitPipe::One(Pipe::Float) => "F",
            WaitPipe::One(Pipe::Long) => "L",
            WaitPipe::One(Pipe::Math) => "M",
            WaitPipe::One(Pipe::Scalar) => "S",
        };
        write!(f, "{pipe}@{}", self.count)
    }
}
