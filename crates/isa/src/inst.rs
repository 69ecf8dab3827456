//! One machine instruction, as the encoder takes it and the decoder gives it.

use super::{Dst, Flag, Grf, Place, Reg, Src};

/// A machine instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inst {
    pub exec: Exec,
    pub predicate: Option<Predicate>,
    /// Shared by the predicate and the condition; `f0.0` if there is neither.
    pub flag: Flag,
    pub swsb: Swsb,
    pub op: Operation,
}

impl Inst {
    /// An instruction with no predicate and no scoreboard annotation.
    pub fn unpredicated(exec: Exec, op: Operation) -> Self {
        Self { exec, predicate: None, flag: Flag::default(), swsb: Swsb::default(), op }
    }

    /// Whether it is an ALU instruction whose destination starts in this register.
    pub fn writes(&self, register: Reg) -> bool {
        let Operation::Alu(alu) = &self.op else { return false };
        matches!(alu.dst.place, Place::Direct { reg, .. } if reg == register)
    }
}

/// The lanes that an instruction covers: `(size|M first_lane)`, and `(W)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Exec {
    pub size: u8,
    pub first_lane: u8,
    pub no_mask: bool,
}

impl Exec {
    /// `(W) (1|M0)`
    pub const SCALAR: Self = Self::unmasked(1);

    pub const fn masked(size: u8) -> Self {
        Self { size, first_lane: 0, no_mask: false }
    }

    pub const fn unmasked(size: u8) -> Self {
        Self { size, first_lane: 0, no_mask: true }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Predicate {
    pub control: PredicateControl,
    pub invert: bool,
}

/// Which flag bits decide for a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PredicateControl {
    /// The lane's own bit.
    PerLane,
    /// Xe-HPG: any bit in the lane's aligned group of this many lanes.
    AnyOf(u8),
    /// Xe-HPG: all bits in the lane's aligned group of this many lanes.
    AllOf(u8),
    /// Xe2: any bit within the execution size.
    Any,
    /// Xe2: all bits within the execution size.
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Alu(Alu),
    Send(Send),
    Branch(Branch),
    /// The mask picks the tokens of `allrd` and `allwr`; without one they wait for all. For `bar`
    /// it is the number of the barrier.
    Sync {
        function: SyncFunction,
        mask: Option<u32>,
    },
    Nop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alu {
    pub op: AluOp,
    pub dst: Dst,
    pub srcs: [Src; 3],
    pub condition: Option<Condition>,
    pub saturate: bool,
    /// `AccWrEn`, which only Xe-HPG has.
    pub writes_accumulator: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AluOp {
    Mov,
    Sel,
    Not,
    And,
    Or,
    Xor,
    Shr,
    Shl,
    Asr,
    Ror,
    Rol,
    /// The truth table, with src0 = 0xAA, src1 = 0xCC and src2 = 0xF0.
    Bfn(u8),
    Cmp,
    Csel,
    Bfrev,
    Bfe,
    Bfi1,
    Bfi2,
    Lzd,
    Fbh,
    Fbl,
    Cbit,
    Add,
    Mul,
    Avg,
    Frc,
    Rndu,
    Rndd,
    Rnde,
    Rndz,
    Mac,
    Mach,
    Macl,
    Addc,
    Subb,
    Add3,
    Mad,
    /// `mad` on [`Place::Extended`](super::Place::Extended) operands.
    Madm,
    Math(MathFunction),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MathFunction {
    Inv,
    Log,
    Exp,
    Sqt,
    Rsqt,
    Sin,
    Cos,
    /// Starts a correctly rounded `src0 / src1`. It sets the flag of each lane whose result is
    /// already final.
    Invm,
    /// Starts a correctly rounded square root, and sets the flag as `Invm` does.
    Rsqtm,
}

/// A condition modifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Condition {
    Eq,
    Ne,
    Gt,
    Ge,
    Lt,
    Le,
    Overflow,
    Unordered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SyncFunction {
    Nop,
    AllRead,
    AllWrite,
    /// `sync.bar`: waits until all threads of the workgroup have sent a barrier message.
    Barrier,
}

/// A message to a shared unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Send {
    pub unit: Unit,
    /// `None` is the null register.
    pub dst: Option<Grf>,
    pub src0: Payload,
    pub src1: Option<Grf>,
    /// The length of src1 in GRFs. The lengths of dst and src0 are in the descriptor.
    pub src1_length: u8,
    pub descriptor: Descriptor,
    pub extended: ExtendedDescriptor,
    pub end_of_thread: bool,
    /// Xe-HPG: fused threads send one after the other.
    pub serialize: bool,
}

/// Where a send finds its src0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payload {
    /// In consecutive GRFs, from this one on.
    At(Grf),
    /// `r[s0.byte]`: in the GRFs that the bytes of `s0` name, from this even byte on. They include
    /// what would otherwise be src1.
    Gathered { byte: u8 },
}

impl Payload {
    /// The most GRFs that a descriptor can give src0.
    pub const MOST_GRFS: u8 = 15;

    /// The first GRF, unless the payload is gathered.
    pub const fn first(self) -> Option<Grf> {
        match self {
            Self::At(grf) => Some(grf),
            Self::Gathered { .. } => None,
        }
    }
}

/// A shared function, by its SFID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    Sampler,
    Gateway,
    Btd,
    Rta,
    /// Only for the prologue in which IGC loads a compute kernel's arguments on Xe-HPG.
    Dc0,
    Dc1,
    Tgm,
    Slm,
    Ugm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Descriptor {
    Immediate(u32),
    /// In `a0.0`.
    Register,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ExtendedDescriptor {
    /// Bits 31:11; the rest are zero.
    Immediate(u32),
    /// In a dword of `a0`. With `surface_offset` (`ExBSO`) all of it is a surface's offset.
    Register { dword: u8, surface_offset: bool },
    /// Xe2 `ugm`: a surface's offset in a dword of `a0`, and a nonzero 17-bit byte offset that is
    /// added to every address.
    RegisterWithOffset { dword: u8, offset: i32 },
}

/// A branch. Its targets are signed bytes from the branch itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    pub op: BranchOp,
    pub jip: i32,
    /// Zero where the operation has none.
    pub uip: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BranchOp {
    Goto,
    /// `goto.b`
    GotoBackward,
    Join,
    Jmpi,
    If,
    Else,
    EndIf,
    While,
    Break,
    Continue,
    Halt,
}

/// An instruction's scoreboard annotation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Swsb {
    pub distance: Option<Distance>,
    pub token: Option<(Token, TokenUse)>,
}

/// `P@n`: wait for the nth most recent instruction of a pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Distance {
    pub pipe: WaitPipe,
    /// How many instructions back, from 1 to 7.
    pub count: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaitPipe {
    /// Plain `@n`: the pipe that the waiting instruction's source types suggest.
    Inferred,
    All,
    One(Pipe),
}

/// An in-order pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pipe {
    Integer,
    Float,
    Long,
    Math,
    /// Runs only the moves of immediates to `s0`.
    Scalar,
}

/// A scoreboard token, `$t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Token(pub u8);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TokenUse {
    /// `$t`: take the token, once its previous holder has finished.
    Set,
    /// `$t.src`: wait until the holder has read its sources.
    Src,
    /// `$t.dst`: wait until the holder has written its result.
    Dst,
}
