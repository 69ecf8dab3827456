//! Typed views of registers, and immediates.

use super::{Class, Layout, VFlag, VReg};
use crate::isa::{DataType, Grf, Modifier, Reg, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::codegen) enum Base {
    /// No source; as a destination, the null register.
    None,
    Immediate(u32),
    Virtual(VReg),
    Flag(VFlag),
    Fixed(Reg),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::codegen) struct Operand {
    pub base: Base,
    /// From the start of the base. In a tuple it may pass the first row.
    pub byte: u16,
    /// Elements from one lane to the next: 0 if all lanes read the same.
    pub stride: u8,
    pub ty: DataType,
    pub modifier: Modifier,
}

impl Operand {
    pub const NONE: Self = Self::scalar(Base::None);
    pub const ZERO: Self = Self::immediate(0);

    pub const fn scalar(base: Base) -> Self {
        Self { base, byte: 0, stride: 0, ty: DataType::Ud, modifier: Modifier::None }
    }

    pub const fn immediate(bits: u32) -> Self {
        Self::scalar(Base::Immediate(bits))
    }

    pub const fn fixed(reg: Reg) -> Self {
        Self::scalar(Base::Fixed(reg))
    }

    pub const fn grf(grf: Grf) -> Self {
        Self::fixed(Reg::Grf(grf))
    }

    /// A whole register, viewed as dwords.
    pub fn of(vreg: VReg, class: Class) -> Self {
        let stride = match class.layout() {
            Layout::Scalars => 0,
            Layout::Vectors | Layout::Opaque => 1,
            Layout::Qwords => 2,
        };
        Self::scalar(Base::Virtual(vreg)).with_stride(stride)
    }

    /// The bits of a flag, as a word.
    pub fn flag(flag: VFlag) -> Self {
        Self::scalar(Base::Flag(flag)).view(DataType::Uw)
    }

    pub fn as_flag(self) -> Option<VFlag> {
        match self.base {
            Base::Flag(flag) => Some(flag),
            _ => None,
        }
    }

    pub fn vreg(self) -> Option<VReg> {
        match self.base {
            Base::Virtual(vreg) => Some(vreg),
            _ => None,
        }
    }

    pub fn constant(self) -> Option<u32> {
        match self.base {
            Base::Immediate(bits) => Some(bits),
            _ => None,
        }
    }

    pub fn is_uniform(self) -> bool {
        self.stride == 0
    }

    /// Bytes from one lane to the next.
    pub fn pitch(self) -> u8 {
        self.stride * self.ty.bytes()
    }

    pub fn with_stride(self, stride: u8) -> Self {
        Self { stride, ..self }
    }

    pub fn offset(self, bytes: u32) -> Self {
        Self { byte: self.byte + bytes as u16, ..self }
    }

    /// The same view of the GRFs from `first` on, moved by so many bytes.
    pub fn placed(self, first: Grf, bytes: u32, target: Target) -> Self {
        let (byte, grf_bytes) = (u32::from(self.byte) + bytes, target.grf_bytes());
        let grf = Grf(first.0 + (byte >> grf_bytes.ilog2()) as u8);
        Self { base: Base::Fixed(Reg::Grf(grf)), byte: (byte & (grf_bytes - 1)) as u16, ..self }
    }

    /// The same place and pitch, read as another type. A narrower one reads the low part.
    pub fn view(self, ty: DataType) -> Self {
        let base = match self.base {
            Base::Immediate(bits) if ty.bytes() < 4 => {
                Base::Immediate(bits & ((1 << (8 * ty.bytes())) - 1))
            }
            base => base,
        };
        Self { base, stride: self.pitch() >> ty.bytes().trailing_zeros(), ty, ..self }
    }

    pub fn negated(self) -> Self {
        match (self.base, self.modifier) {
            (Base::Immediate(bits), _) if self.ty.is_float() => {
                self.with_bits(bits ^ self.sign_bit())
            }
            (Base::Immediate(bits), _) => self.with_bits(bits.wrapping_neg()),
            (_, Modifier::None) => Self { modifier: Modifier::Negate, ..self },
            (_, Modifier::Negate) => Self { modifier: Modifier::None, ..self },
            (_, Modifier::Abs) => Self { modifier: Modifier::NegateAbs, ..self },
            (_, Modifier::NegateAbs) => Self { modifier: Modifier::Abs, ..self },
        }
    }

    pub fn absolute(self) -> Self {
        match self.base {
            Base::Immediate(bits) if self.ty.is_float() => self.with_bits(bits & !self.sign_bit()),
            Base::Immediate(bits) => self.with_bits(bits.cast_signed().unsigned_abs()),
            _ => Self { modifier: Modifier::Abs, ..self },
        }
    }

    /// An integer immediate as a word, if that extends to the same dword.
    pub fn as_word(self) -> Option<Self> {
        let bits = self.constant()?;
        match self.ty {
            DataType::Uw | DataType::W => Some(self),
            DataType::D if i16::try_from(bits.cast_signed()).is_ok() => {
                Some(self.view(DataType::W))
            }
            DataType::D | DataType::Ud if u16::try_from(bits).is_ok() => {
                Some(self.view(DataType::Uw))
            }
            _ => None,
        }
    }

    /// Of an immediate, which has at most a dword.
    fn sign_bit(self) -> u32 {
        1 << (8 * self.ty.bytes().min(4) - 1)
    }

    fn with_bits(self, bits: u32) -> Self {
        Self { base: Base::Immediate(bits), ..self }
    }
}

/// A CLIF value as its low and high dword, each of type `ud`. Only 64-bit values have a high one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::codegen) struct Pair {
    pub low: Operand,
    pub high: Operand,
}

impl Default for Pair {
    fn default() -> Self {
        Self { low: Operand::NONE, high: Operand::NONE }
    }
}

impl Pair {
    pub fn new(low: Operand, high: Operand) -> Self {
        Self { low: low.view(DataType::Ud), high: high.view(DataType::Ud) }
    }

    pub fn narrow(low: Operand) -> Self {
        Self { low: low.view(DataType::Ud), high: Operand::NONE }
    }

    pub fn immediate(bits: u64) -> Self {
        Self { low: Operand::immediate(bits as u32), high: Operand::immediate((bits >> 32) as u32) }
    }

    pub fn of_qword(qword: Operand) -> Self {
        let low = qword.view(DataType::Ud);
        Self { low, high: low.offset(4) }
    }

    /// The halves as one `uq` operand, if they lie that way.
    pub fn as_qword(self) -> Option<Operand> {
        let Self { low, high } = self;
        let aligned = low.byte % 8 == 0 && low.stride != 1 && low.constant().is_none();
        (aligned && high == low.offset(4)).then(|| low.view(DataType::Uq))
    }

    pub fn is_uniform(self) -> bool {
        self.low.is_uniform() && self.high.is_uniform()
    }

    pub fn halves(self) -> impl Iterator<Item = Operand> {
        [self.low, self.high].into_iter().filter(|half| half.base != Base::None)
    }

    pub fn map(self, mut f: impl FnMut(Operand) -> Operand) -> Self {
        let low = f(self.low);
        Self { low, high: if self.high.base == Base::None { self.high } else { f(self.high) } }
    }
}
