//! Machine instructions before register allocation.

use super::{Base, Operand, Spaces};
use crate::MemoryRegion;
use crate::isa::{
    AluOp, Condition, Exec, Flag, LscOp, Message, MessageDescriptor, Predicate, PredicateControl,
    Reg, Unit,
};

/// A boolean in a flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::codegen) struct Cond {
    pub flag: Flag,
    /// Whether a clear bit means true.
    pub invert: bool,
    /// Whether all bits are the same, those of inactive lanes too.
    pub uniform: bool,
}

impl Cond {
    pub fn inverted(self) -> Self {
        Self { invert: !self.invert, ..self }
    }

    pub fn predicate(self) -> Predicate {
        Predicate { control: PredicateControl::PerLane, invert: self.invert }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::codegen) enum MOp {
    Alu(AluOp),
    /// A `mov` into a place that nothing else writes, so that the source could be made there.
    Copy,
    /// Reads the dword whose index is src1, in the table that starts at src0.
    Indirect {
        table_dwords: u8,
    },
    /// The sources are the two payloads and, for a bindless surface, its handle.
    Send(Request),
    Deleted,
}

/// What a `send` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::codegen) struct Request {
    pub unit: Unit,
    pub descriptor: MessageDescriptor,
    pub src1_length: u8,
    /// What the hardware adds to every address.
    pub offset: i32,
    /// The memory that it acts on.
    pub spaces: Spaces,
    /// Whether other invocations may write the memory meanwhile, so that even a load keeps its place.
    pub is_coherent: bool,
}

impl Request {
    /// One that may act on any memory.
    pub fn new(unit: Unit, descriptor: MessageDescriptor, src1_length: u8) -> Self {
        let spaces = Spaces::of(MemoryRegion::Unknown);
        Self { unit, descriptor, src1_length, offset: 0, spaces, is_coherent: false }
    }

    pub fn within(self, region: MemoryRegion) -> Self {
        Self { spaces: Spaces::of(region), ..self }
    }

    /// Whether it matters even if nothing reads its response.
    pub fn has_effect(&self) -> bool {
        match self.descriptor.message {
            _ if self.is_coherent => true,
            Message::Lsc(lsc) => !matches!(lsc.op, LscOp::Load(_)),
            Message::Image { store, .. } => store,
            Message::Sample { .. } => false,
            _ => true,
        }
    }

    pub fn is_atomic(&self) -> bool {
        matches!(self.descriptor.message, Message::Lsc(lsc) if matches!(lsc.op, LscOp::Atomic(_)))
    }
}

#[derive(Clone, Copy, Debug)]
pub(in crate::codegen) struct MInst {
    pub op: MOp,
    pub dst: Operand,
    pub srcs: [Operand; 3],
    pub exec: Exec,
    pub predicate: Option<Predicate>,
    pub condition: Option<Condition>,
    pub flag: Flag,
    pub saturate: bool,
    pub writes_accumulator: bool,
}

impl MInst {
    pub fn new<const N: usize>(op: MOp, exec: Exec, dst: Operand, sources: [Operand; N]) -> Self {
        Self {
            op,
            dst,
            srcs: std::array::from_fn(|index| sources.get(index).copied().unwrap_or(Operand::NONE)),
            exec,
            predicate: None,
            condition: None,
            flag: Flag(0),
            saturate: false,
            writes_accumulator: false,
        }
    }

    pub fn alu<const N: usize>(op: AluOp, exec: Exec, dst: Operand, sources: [Operand; N]) -> Self {
        Self::new(MOp::Alu(op), exec, dst, sources)
    }

    pub fn mov(exec: Exec, dst: Operand, source: Operand) -> Self {
        Self::alu(AluOp::Mov, exec, dst, [source])
    }

    pub fn predicated(self, cond: Cond) -> Self {
        Self { predicate: Some(cond.predicate()), flag: cond.flag, ..self }
    }

    pub fn setting(self, condition: Condition, flag: Flag) -> Self {
        Self { condition: Some(condition), flag, ..self }
    }

    pub fn is_three_source(&self) -> bool {
        matches!(self.op, MOp::Alu(_)) && self.srcs[2].base != Base::None
    }

    pub fn reads_accumulator(&self) -> bool {
        matches!(self.op, MOp::Alu(AluOp::Mach | AluOp::Macl))
    }

    pub fn uses_accumulator(&self) -> bool {
        self.reads_accumulator() || matches!(self.dst.base, Base::Fixed(Reg::Accumulator(_)))
    }

    pub fn flag_written(&self) -> Option<Flag> {
        // The condition of a `sel` only picks the minimum or maximum.
        let by_condition = self.condition.is_some() && self.op != MOp::Alu(AluOp::Sel);
        by_condition.then_some(self.flag).or(self.dst.as_flag())
    }

    pub fn flag_read(&self) -> Option<Flag> {
        self.predicate.map(|_| self.flag).or(self.srcs[0].as_flag())
    }

    /// Whether the hardware wants its sources laid out as its destination is (isa.md 4).
    pub fn aligns_sources(&self) -> bool {
        [self.dst.ty, self.srcs[0].ty].iter().any(|ty| ty.is_float() || ty.bytes() == 8)
    }

    /// Whether its destination, if a dword, may have a stride of 2. A src2 that is no scalar would
    /// need the same stride.
    pub fn can_spread(&self) -> bool {
        matches!(self.op, MOp::Alu(_) | MOp::Copy)
            && !self.aligns_sources()
            && !self.uses_accumulator()
            && self.srcs[2].is_uniform()
    }

    /// Whether all its dword operands may have any stride and offset.
    pub fn takes_any_stride(&self) -> bool {
        self.can_spread() && !self.is_three_source()
    }

    pub fn operands_mut(&mut self) -> impl Iterator<Item = &mut Operand> {
        self.srcs.iter_mut().chain([&mut self.dst])
    }
}
