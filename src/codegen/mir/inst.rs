//! Machine instructions before register allocation.

use std::ops::Range;

use cranelift_codegen::packed_option::PackedOption;

use super::{Base, Layout, Operand, VFlag};
use crate::MemoryRegion;
use crate::analysis::AliasSet;
use crate::debug::Tag;
use crate::ir::FloatMode;
use crate::isa::{
    AluOp, Condition, Exec, Flag, Inst, Lsc, LscOp, Message, MessageDescriptor, Predicate,
    PredicateControl, Reg, Unit,
};

/// The index of the destination among an instruction's operands. The sources come before it.
pub(in crate::codegen) const DST: usize = 3;

/// A boolean in a flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::codegen) struct Cond<F = VFlag> {
    pub flag: F,
    /// Whether a clear bit means true.
    pub invert: bool,
    /// Whether all bits are the same, those of inactive lanes too.
    pub uniform: bool,
}

impl<F> Cond<F> {
    pub fn inverted(self) -> Self {
        Self { invert: !self.invert, ..self }
    }

    pub fn predicate(self) -> Predicate {
        Predicate { control: PredicateControl::PerLane, invert: self.invert }
    }
}

impl Cond<Flag> {
    pub fn apply_to(self, inst: Inst) -> Inst {
        Inst { predicate: Some(self.predicate()), flag: self.flag, ..inst }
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
    /// Stands where an instruction was, until the body is next rewritten.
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
    pub aliases: AliasSet,
    /// Whether other invocations may write the memory meanwhile, so that even a load keeps its place.
    pub is_coherent: bool,
    /// Whether the last row of a sampler's response starts with a bit for each lane (isa.md 8). At
    /// double width, each lane of that row holds the bits of its own half instead.
    pub has_null_mask: bool,
}

impl Request {
    /// One that may act on any memory.
    pub fn new(unit: Unit, descriptor: MessageDescriptor, src1_length: u8) -> Self {
        let aliases = AliasSet::of(MemoryRegion::Unknown);
        Self {
            unit,
            descriptor,
            src1_length,
            offset: 0,
            aliases,
            is_coherent: false,
            has_null_mask: false,
        }
    }

    pub fn within(self, region: MemoryRegion) -> Self {
        Self { aliases: AliasSet::of(region), ..self }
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
        matches!(
            self.descriptor.message,
            Message::Lsc(Lsc { op: LscOp::Atomic(_), .. }) | Message::ImageAtomic { .. }
        )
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
    /// The flag of the predicate.
    pub reads_flag: PackedOption<VFlag>,
    /// The flag of the condition. Lanes that a predicate turns off keep the bit of `reads_flag`, so
    /// the two then share a register.
    pub sets_flag: PackedOption<VFlag>,
    pub saturate: bool,
    /// What `cr0` must say, if it works on floats.
    pub mode: FloatMode,
    pub writes_accumulator: bool,
    pub tag: Tag,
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
            reads_flag: None.into(),
            sets_flag: None.into(),
            saturate: false,
            mode: FloatMode::default(),
            writes_accumulator: false,
            tag: Tag::default(),
        }
    }

    pub fn deleted() -> Self {
        Self::new(MOp::Deleted, Exec::SCALAR, Operand::NONE, [])
    }

    pub fn alu<const N: usize>(op: AluOp, exec: Exec, dst: Operand, sources: [Operand; N]) -> Self {
        Self::new(MOp::Alu(op), exec, dst, sources)
    }

    pub fn mov(exec: Exec, dst: Operand, source: Operand) -> Self {
        Self::alu(AluOp::Mov, exec, dst, [source])
    }

    pub fn predicated(self, cond: Cond) -> Self {
        Self { predicate: Some(cond.predicate()), reads_flag: cond.flag.into(), ..self }
    }

    pub fn setting(self, condition: Condition, flag: VFlag) -> Self {
        Self { condition: Some(condition), sets_flag: flag.into(), ..self }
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

    pub fn flag_written(&self) -> Option<VFlag> {
        self.sets_flag.expand().or(self.dst.as_flag())
    }

    pub fn flag_read(&self) -> Option<VFlag> {
        self.reads_flag.expand().or(self.srcs[0].as_flag())
    }

    pub fn has_floats(&self) -> bool {
        self.dst.ty.is_float() || self.srcs[0].ty.is_float()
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

    pub fn operands(&self) -> [Operand; 4] {
        [self.srcs[0], self.srcs[1], self.srcs[2], self.dst]
    }

    pub fn operands_mut(&mut self) -> impl Iterator<Item = &mut Operand> {
        self.srcs.iter_mut().chain([&mut self.dst])
    }

    /// The length in rows of an operand that is a payload or a response.
    pub fn message_rows(&self, operand: usize) -> Option<u8> {
        let MOp::Send(request) = &self.op else { return None };
        match operand {
            0 => Some(request.descriptor.src0_length),
            1 => Some(request.src1_length),
            DST => Some(request.descriptor.response_length),
            _ => None,
        }
    }

    /// The parts that an operand covers, in a register of this layout.
    pub fn parts(&self, operand: usize, layout: Layout, row_bytes: u32) -> Range<u32> {
        let Operand { byte, stride, ty, .. } = self.operands()[operand];
        let dwords = u32::from(ty.bytes()).div_ceil(4);
        let count = match (self.message_rows(operand), layout) {
            // The only uniform payload is the address of a block load.
            (Some(_), Layout::Scalars) if operand != DST => 2,
            (Some(rows), Layout::Scalars) => u32::from(rows) * row_bytes / 4,
            (Some(rows), _) => rows.into(),
            (None, Layout::Scalars) if stride > 0 => dwords * u32::from(self.exec.size),
            (None, Layout::Opaque) => 1,
            (None, _) => dwords,
        };
        let first = layout.part_at(byte, row_bytes);
        first..first + count
    }

    /// Whether an operand has to stay where its register's layout puts it. Any other operand could
    /// as well be a vector or a scalar register of its own.
    pub fn needs_tuple(&self, operand: usize, layout: Layout) -> bool {
        match (self.message_rows(operand), layout) {
            (_, Layout::Opaque) => true,
            (Some(rows), _) => rows > 1 || layout != Layout::Vectors,
            (None, Layout::Vectors) => false,
            (None, Layout::Qwords) => self.aligns_sources(),
            // The destination's place in its row picks the accumulator's channels.
            (None, Layout::Scalars) => operand == DST && self.reads_accumulator(),
        }
    }
}
