//! Registers, types, regions and the operands made of them.

/// A general register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Grf(pub u8);

impl Grf {
    /// How many a thread has, outside large-GRF mode.
    pub(crate) const COUNT: u8 = 128;
}

/// Any register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reg {
    Grf(Grf),
    Null,
    /// `a0`
    Address,
    /// `accN`
    Accumulator(u8),
    /// `fN`
    Flag(u8),
    /// `ce0`
    ChannelEnable,
    /// `msg0`
    MessageState,
    /// `sr0`
    State,
    /// `cr0`
    Control,
    /// `ip`
    InstructionPointer,
    /// `tm0`
    Timestamp,
}

/// A 16-bit half of a flag register: 2 × register + half.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Flag(pub u8);

impl Flag {
    /// The flag as an operand.
    pub(crate) fn place(self) -> Place {
        Place::Direct { reg: Reg::Flag(self.0 / 2), byte: self.0 % 2 * 2 }
    }
}

/// How an operand's bits are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum DataType {
    Ub,
    Uw,
    Ud,
    Uq,
    B,
    W,
    D,
    Q,
    Hf,
    F,
    Df,
    /// An immediate of eight unsigned 4-bit values, which act as words.
    Uv,
    /// An immediate of eight signed 4-bit values, which act as words.
    V,
}

impl DataType {
    /// The size of one element.
    pub(crate) const fn bytes(self) -> u8 {
        match self {
            Self::Ub | Self::B => 1,
            Self::Uw | Self::W | Self::Hf | Self::Uv | Self::V => 2,
            Self::Ud | Self::D | Self::F => 4,
            Self::Uq | Self::Q | Self::Df => 8,
        }
    }

    pub(crate) const fn is_float(self) -> bool {
        matches!(self, Self::Hf | Self::F | Self::Df)
    }
}

/// `<vertical;width,horizontal>`, in elements.
///
/// Three-source forms encode less, but their operands hold the full region that they mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Region {
    pub vertical: u8,
    pub width: u8,
    pub horizontal: u8,
}

impl Region {
    pub(crate) const SCALAR: Self = Self::strided(0);

    /// `<stride;1,0>`
    pub(crate) const fn strided(stride: u8) -> Self {
        Self { vertical: stride, width: 1, horizontal: 0 }
    }
}

/// Where an operand starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Direct {
        reg: Reg,
        byte: u8,
    },
    /// `r[a0.word, offset]`
    Indirect {
        word: u8,
        offset: i16,
    },
    /// `r[a0.word, offset]<width,horizontal>`: each row starts at its own word of `a0`.
    IndirectRows {
        word: u8,
        offset: i16,
    },
}

/// What happens to a source before the operation. On logic operations `Negate` is a bitwise not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Modifier {
    #[default]
    None,
    Negate,
    Abs,
    NegateAbs,
}

/// A destination operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Dst {
    pub place: Place,
    /// In elements.
    pub stride: u8,
    pub ty: DataType,
}

/// A source operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Src {
    /// Past the sources that the operation takes.
    None,
    Reg {
        place: Place,
        region: Region,
        ty: DataType,
        modifier: Modifier,
    },
    /// The bits are zero-extended from the type's size, or from 32 bits for `v` and `uv`.
    Imm {
        bits: u64,
        ty: DataType,
    },
}
