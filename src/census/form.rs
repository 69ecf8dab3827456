//! The forms of an instruction, as text.
//!
//! The hardware's rules on types, on regions and on modifiers are independent of each other, and a
//! rule on regions ties one source to dst. So an ALU instruction has several forms: its types, dst
//! with each source, and each modifier.

use crate::isa::{
    Alu, AluOp, DataType, Descriptor, ExtendedDescriptor, Inst, Lsc, LscOp, Message,
    MessageDescriptor, Modifier, Operation, Place, Reg, Send, Src,
};

pub(super) fn forms(inst: &Inst) -> Vec<String> {
    let (size, control) = (inst.exec.size, control(inst));
    match &inst.op {
        Operation::Alu(alu) => {
            let name = match alu.op {
                AluOp::Math(function) => format!("math.{}", function.name()),
                op => op.name().to_owned(),
            };
            let regions = regions(alu, size).map(|it| format!("{name} ({size}) {it}"));
            let modifiers = modifiers(inst, alu).into_iter().map(|it| format!("{name} with {it}"));
            [format!("{name} types {}", types(alu))]
                .into_iter()
                .chain(regions)
                .chain(modifiers)
                .collect()
        }
        Operation::Send(send) => {
            let unit = send.unit.name();
            let messages = message(send).into_iter().map(|it| format!("send.{unit} ({size}) {it}"));
            messages.chain([format!("send.{unit} with{control}{}", send_modifiers(send))]).collect()
        }
        Operation::Branch(branch) => vec![format!("{} ({size}){control}", branch.op.name())],
        Operation::Sync { function, mask } => {
            vec![format!("sync.{}{}", function.name(), if mask.is_some() { " mask" } else { "" })]
        }
        Operation::Nop => vec!["nop".to_owned()],
    }
}

fn control(inst: &Inst) -> String {
    let predicate = inst.predicate.map(|predicate| format!(" ({:?})", predicate.control));
    format!("{}{}", if inst.exec.no_mask { " (W)" } else { "" }, predicate.unwrap_or_default())
}

fn types(alu: &Alu) -> String {
    let all = [alu.dst.ty].into_iter().chain(alu.source_types());
    Vec::from_iter(all.map(DataType::name)).join(" ")
}

/// An operand shows its register file and its size in bits. Unless it is a scalar, it also shows its
/// stride, and `+` if it does not start a GRF.
fn regions(alu: &Alu, lanes: u8) -> impl Iterator<Item = String> {
    let operand = |place, ty: DataType, stride: Option<u8>| {
        let (file, byte) = match place {
            Place::Direct { reg: Reg::Grf(_), byte } => ("r".to_owned(), byte),
            Place::Direct { reg: Reg::Flag(_), .. } => ("f".to_owned(), 0),
            Place::Direct { reg: Reg::Accumulator(_), byte } => ("acc".to_owned(), byte),
            Place::Direct { reg, byte } => (reg.to_string(), byte),
            Place::Indirect { .. } => ("r[a0]".to_owned(), 0),
            Place::IndirectRows { .. } => ("r[a0..]".to_owned(), 0),
            Place::Extended { .. } => ("mme".to_owned(), 0),
        };
        let layout = match stride {
            Some(0) => String::new(),
            Some(stride) => format!("<{stride}>{}", if byte == 0 { "" } else { "+" }),
            None => "<rows>".to_owned(),
        };
        format!("{file}:{}{layout}", size(ty))
    };
    let dst = operand(alu.dst.place, alu.dst.ty, Some(if lanes == 1 { 0 } else { alu.dst.stride }));
    alu.sources().iter().enumerate().map(move |(index, &src)| {
        let source = match src {
            Src::Reg { place, region, ty, .. } => operand(place, ty, region.stride(lanes)),
            Src::Imm { ty, .. } => format!("imm:{}", size(ty)),
            Src::None => String::new(),
        };
        format!("dst={dst} src{index}={source}")
    })
}

fn size(ty: DataType) -> String {
    format!("{}{}", if ty.is_float() { "f" } else { "i" }, 8 * ty.bytes())
}

fn modifiers(inst: &Inst, alu: &Alu) -> Vec<String> {
    let ty = size(alu.source_types().next().unwrap_or(alu.dst.ty));
    let predicate = inst.predicate.map(|predicate| format!("predicate {:?}", predicate.control));
    let condition = alu.condition.map(|_| format!("condition on {ty}"));
    let saturation = alu.saturate.then(|| format!("saturation of {}", alu.dst.ty.name()));
    let accumulator = alu.writes_accumulator.then(|| "AccWrEn".to_owned());
    let on_sources = alu.sources().iter().enumerate().map(|(index, src)| match src {
        Src::Reg { modifier, ty, .. } if *modifier != Modifier::None => {
            Some(format!("{}src{index}:{}", modifier.name(), ty.name()))
        }
        _ => None,
    });
    [predicate, condition, saturation, accumulator]
        .into_iter()
        .chain(on_sources)
        .flatten()
        .collect()
}

/// Any data shape goes with any cache control, so a memory message has a form for each.
fn message(send: &Send) -> Vec<String> {
    let Descriptor::Immediate(bits) = send.descriptor else { return vec!["in a0".to_owned()] };
    match MessageDescriptor::decode(send.unit, bits).map(|descriptor| descriptor.message) {
        Some(Message::Lsc(Lsc { op, address, address_size, data, cache })) => {
            let kind = match op {
                LscOp::Load(_) => "Load",
                LscOp::Store(_) => "Store",
                LscOp::Atomic(_) => "Atomic",
            };
            let model = format!("{address:?} {address_size:?}");
            vec![format!("{op:?} {data:?} {model}"), format!("{kind} {model} {cache:?}")]
        }
        Some(message) => vec![format!("{message:?}")],
        None => vec![format!("{bits:#010x}")],
    }
}

fn send_modifiers(send: &Send) -> String {
    let extended = match send.extended {
        ExtendedDescriptor::Immediate(0) => "",
        ExtendedDescriptor::Immediate(_) => " offset",
        ExtendedDescriptor::Register { .. } => " surface",
        ExtendedDescriptor::RegisterWithOffset { .. } => " surface offset",
    };
    let gathered = if send.src0.first().is_none() { " gathered" } else { "" };
    format!("{gathered}{extended}{}", if send.serialize { " Serialize" } else { "" })
}
