//! The number and the name of every opcode, and of the other values that instructions hold.

use super::{
    Alu, AluOp, BranchOp, Condition, DataType, Encoding, MathFunction, Modifier, PredicateControl,
    Reg, Src, SyncFunction, Target, Unit,
};

pub(super) const SYNC: u32 = 0x01;
pub(super) const SEND: u32 = 0x31;
pub(super) const MATH: u32 = 0x38;
pub(super) const NOP: u32 = 0x60;
pub(super) const BFN: u32 = 0x6B;

/// Gives each variant of an enum its number in an instruction and its name in `iga64`'s syntax.
macro_rules! codes {
    ($ty:ident: $($variant:ident $code:literal $name:literal),* $(,)?) => {
        impl $ty {
            pub(super) const fn code(self) -> u32 {
                match self { $(Self::$variant => $code),* }
            }

            pub fn from_code(code: u32) -> Option<Self> {
                [$(Self::$variant),*].into_iter().find(|value| value.code() == code)
            }

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }
        }
    };
}

/// As [`codes`], with the number of sources. `bfn` and `math` keep a function beside the opcode.
macro_rules! alu_opcodes {
    ($($variant:ident $code:literal $name:literal $sources:literal),* $(,)?) => {
        impl AluOp {
            pub(super) const fn code(self) -> u32 {
                match self { $(Self::$variant => $code,)* Self::Bfn(_) => BFN, Self::Math(_) => MATH }
            }

            pub fn from_code(code: u32) -> Option<Self> {
                match code { $($code => Some(Self::$variant),)* _ => None }
            }

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* Self::Bfn(_) => "bfn", Self::Math(_) => "math" }
            }

            pub const fn source_count(self) -> usize {
                match self {
                    $(Self::$variant => $sources,)*
                    Self::Bfn(_) => 3,
                    Self::Math(MathFunction::Invm) => 2,
                    Self::Math(_) => 1,
                }
            }
        }
    };
}

alu_opcodes! {
    Add   0x40 "add"   2,
    Mul   0x41 "mul"   2,
    Avg   0x42 "avg"   2,
    Frc   0x43 "frc"   1,
    Rndu  0x44 "rndu"  1,
    Rndd  0x45 "rndd"  1,
    Rnde  0x46 "rnde"  1,
    Rndz  0x47 "rndz"  1,
    Mac   0x48 "mac"   2,
    Mach  0x49 "mach"  2,
    Lzd   0x4A "lzd"   1,
    Fbh   0x4B "fbh"   1,
    Fbl   0x4C "fbl"   1,
    Cbit  0x4D "cbit"  1,
    Addc  0x4E "addc"  2,
    Subb  0x4F "subb"  2,
    Add3  0x52 "add3"  3,
    Macl  0x53 "macl"  2,
    Mad   0x5B "mad"   3,
    Madm  0x5D "madm"  3,
    Mov   0x61 "mov"   1,
    Sel   0x62 "sel"   2,
    Not   0x64 "not"   1,
    And   0x65 "and"   2,
    Or    0x66 "or"    2,
    Xor   0x67 "xor"   2,
    Shr   0x68 "shr"   2,
    Shl   0x69 "shl"   2,
    Asr   0x6C "asr"   2,
    Ror   0x6E "ror"   2,
    Rol   0x6F "rol"   2,
    Cmp   0x70 "cmp"   2,
    Csel  0x72 "csel"  3,
    Bfrev 0x77 "bfrev" 1,
    Bfe   0x78 "bfe"   3,
    Bfi1  0x79 "bfi1"  2,
    Bfi2  0x7A "bfi2"  3,
}

codes! { BranchOp:
    Jmpi 0x20 "jmpi", If 0x22 "if", Else 0x24 "else", EndIf 0x25 "endif", While 0x27 "while",
    Break 0x28 "break", Continue 0x29 "cont", Halt 0x2A "halt", Goto 0x2E "goto",
    GotoBackward 0x2E "goto.b", Join 0x2F "join",
}

codes! { MathFunction:
    Inv 1 "inv", Log 2 "log", Exp 3 "exp", Sqt 4 "sqt", Rsqt 5 "rsqt", Sin 6 "sin", Cos 7 "cos",
    Invm 14 "invm", Rsqtm 15 "rsqtm",
}

codes! { SyncFunction: Nop 0 "nop", AllRead 2 "allrd", AllWrite 3 "allwr", Barrier 14 "bar" }

codes! { Condition:
    Eq 1 "eq", Ne 2 "ne", Gt 3 "gt", Ge 4 "ge", Lt 5 "lt", Le 6 "le", Overflow 8 "ov",
    Unordered 9 "un",
}

codes! { Unit:
    Sampler 2 "smpl", Gateway 3 "gtwy", Btd 7 "btd", Rta 8 "rta", Dc0 10 "dc0", Dc1 12 "dc1",
    Tgm 13 "tgm", Slm 14 "slm", Ugm 15 "ugm",
}

// There are no byte immediates, so `uv` and `v` share their numbers with `ub` and `b`.
codes! { DataType:
    Ub 0 "ub", Uw 1 "uw", Ud 2 "ud", Uq 3 "uq", B 4 "b", W 5 "w", D 6 "d", Q 7 "q", Hf 9 "hf",
    F 10 "f", Df 11 "df", Uv 0 "uv", V 4 "v", Vf 8 "vf",
}

codes! { Modifier: None 0 "", Abs 1 "(abs)", Negate 2 "-", NegateAbs 3 "-(abs)" }

/// The conditions that `bfn` can encode, by their numbers there.
pub(super) const BFN_CONDITIONS: [Option<Condition>; 4] =
    [None, Some(Condition::Eq), Some(Condition::Gt), Some(Condition::Lt)];

impl DataType {
    pub(super) fn from_immediate_code(code: u32) -> Option<Self> {
        Self::from_code(code).map(|ty| match ty {
            Self::Ub => Self::Uv,
            Self::B => Self::V,
            other => other,
        })
    }
}

impl AluOp {
    /// Whether negating a source is a bitwise not.
    pub const fn is_logic(self) -> bool {
        matches!(self, Self::Not | Self::And | Self::Or | Self::Xor)
    }

    pub const fn takes_modifiers(self, target: Target) -> bool {
        use AluOp::*;
        !matches!(
            (self, target.description().encoding),
            (Lzd, Encoding::Xe2)
                | (
                    Bfn(_) | Bfrev | Bfe | Bfi1 | Bfi2 | Fbh | Fbl | Cbit | Addc | Subb | Rol | Ror,
                    _
                )
        )
    }

    pub const fn takes_condition(self) -> bool {
        use AluOp::*;
        !matches!(self, Math(_) | Madm | Mach | Macl | Fbh | Fbl | Cbit | Bfrev | Bfe | Bfi1 | Bfi2)
    }

    pub const fn can_saturate(self, target: Target) -> bool {
        use AluOp::*;
        self.takes_modifiers(target)
            && !self.is_logic()
            && !matches!(self, Cmp | Frc | Lzd | Mach | Macl | Madm)
    }

    /// Whether the operands are [`Place::Extended`](super::Place::Extended).
    pub const fn is_extended(self) -> bool {
        matches!(self, Self::Madm) || self.has_early_out()
    }

    /// Whether it writes the flag without having a condition.
    pub const fn has_early_out(self) -> bool {
        matches!(self, Self::Math(MathFunction::Invm | MathFunction::Rsqtm))
    }
}

impl Alu {
    /// The sources that the operation takes.
    pub fn sources(&self) -> &[Src] {
        &self.srcs[..self.op.source_count()]
    }

    pub fn source_types(&self) -> impl Iterator<Item = DataType> + Clone {
        self.sources().iter().filter_map(|src| src.data_type())
    }
}

impl BranchOp {
    pub const fn has_uip(self) -> bool {
        !matches!(self, Self::Jmpi | Self::EndIf | Self::While | Self::Join)
    }
}

impl PredicateControl {
    pub(super) const fn code(self) -> u32 {
        match self {
            Self::PerLane => 1,
            Self::Any => 2,
            Self::All => 3,
            Self::AnyOf(lanes) => 2 + 2 * lanes.trailing_zeros(),
            Self::AllOf(lanes) => 3 + 2 * lanes.trailing_zeros(),
        }
    }

    pub fn from_code(target: Target, code: u32) -> Option<Self> {
        Some(match (target.description().encoding, code) {
            (_, 1) => Self::PerLane,
            (Encoding::Xe2, 2) => Self::Any,
            (Encoding::Xe2, 3) => Self::All,
            (Encoding::XeHpg, 4..=13) if code.is_multiple_of(2) => Self::AnyOf(1 << (code / 2 - 1)),
            (Encoding::XeHpg, 4..=13) => Self::AllOf(1 << (code / 2 - 1)),
            _ => return None,
        })
    }
}

impl Reg {
    /// The number within its file.
    pub(super) const fn code(self) -> u32 {
        (match self {
            Self::Grf(grf) => grf.0,
            Self::Null => 0x00,
            Self::Address => 0x10,
            Self::Accumulator(number) => 0x20 | number,
            Self::Flag(number) => 0x30 | number,
            Self::ChannelEnable => 0x40,
            Self::MessageState => 0x50,
            Self::Scalar => 0x60,
            Self::State => 0x70,
            Self::Control => 0x80,
            Self::InstructionPointer => 0xA0,
            Self::Timestamp => 0xC0,
        }) as u32
    }

    /// The architecture register with this number.
    pub fn from_code(target: Target, code: u32) -> Option<Self> {
        let number = code as u8 & 0xF;
        Some(match code {
            0x00 => Self::Null,
            0x10 => Self::Address,
            0x20..=0x27 => Self::Accumulator(number),
            0x30..=0x3F if number < target.description().flag_halves / 2 => Self::Flag(number),
            0x40 => Self::ChannelEnable,
            0x50 => Self::MessageState,
            0x60 if target.description().has_gather_sends => Self::Scalar,
            0x70 => Self::State,
            0x80 => Self::Control,
            0xA0 => Self::InstructionPointer,
            0xC0 => Self::Timestamp,
            _ => return None,
        })
    }
}
