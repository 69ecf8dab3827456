//! Registers, types, regions and the operands made of them.

/// A general register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Grf(pub u8);

/// Any register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reg {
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
    /// `s0`, which lists the GRFs of a gathered payload.
    Scalar,
    /// `sr0`
    State,
    /// `cr0`
    Control,
    /// `ip`
    InstructionPointer,
    /// `tm0`
    Timestamp,
}

impl Reg {
    /// The size of [`Self::Scalar`].
    pub const SCALAR_BYTES: u8 = 32;
}

/// A 16-bit half of a flag register: 2 × register + half.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flag(pub u8);

/// How an operand's bits are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DataType {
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
    /// An immediate of four 8-bit floats, which act as `f`.
    Vf,
}

impl DataType {
    /// The size of one element.
    pub const fn bytes(self) -> u8 {
        match self {
            Self::Ub | Self::B => 1,
            Self::Uw | Self::W | Self::Hf | Self::Uv | Self::V => 2,
            Self::Ud | Self::D | Self::F | Self::Vf => 4,
            Self::Uq | Self::Q | Self::Df => 8,
        }
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::Hf | Self::F | Self::Df | Self::Vf)
    }

    /// Whether this is one of the immediates that hold a value for each lane.
    pub const fn is_vector(self) -> bool {
        matches!(self, Self::Uv | Self::V | Self::Vf)
    }

    /// The size of an immediate.
    pub const fn immediate_bytes(self) -> u8 {
        if self.is_vector() { 4 } else { self.bytes() }
    }
}

/// `<vertical;width,horizontal>`, in elements.
///
/// Three-source forms encode less, but their operands hold the full region that they mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    pub vertical: u8,
    pub width: u8,
    pub horizontal: u8,
}

impl Region {
    pub const SCALAR: Self = Self::strided(0);

    /// `<stride;1,0>`
    pub const fn strided(stride: u8) -> Self {
        Self { vertical: stride, width: 1, horizontal: 0 }
    }

    /// How many elements past the first a lane's element is.
    pub const fn element(self, lane: u32) -> u32 {
        let width = self.width as u32;
        lane / width * self.vertical as u32 + lane % width * self.horizontal as u32
    }

    /// The one stride between all neighbours among so many lanes, if there is one.
    pub const fn stride(self, lanes: u8) -> Option<u8> {
        if lanes == 1 {
            Some(0)
        } else if self.width == 1 {
            Some(self.vertical)
        } else if self.width >= lanes || self.vertical == self.width * self.horizontal {
            Some(self.horizontal)
        } else {
            None
        }
    }
}

/// Where an operand starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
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
    /// `rN.mmeM` or `rN.nomme`: a whole GRF, whose extra precision is in one of eight special
    /// accumulators. All operands of `madm`, `math.invm` and `math.rsqtm` are like this.
    Extended {
        reg: Grf,
        mme: Option<u8>,
    },
}

/// What happens to a source before the operation. On logic operations `Negate` is a bitwise not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Modifier {
    #[default]
    None,
    Negate,
    Abs,
    NegateAbs,
}

/// A destination operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dst {
    pub place: Place,
    /// The distance between lanes, in elements.
    pub stride: u8,
    pub ty: DataType,
}

/// A source operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Src {
    /// Fills the entries of `srcs` that the operation does not take.
    None,
    Reg {
        place: Place,
        region: Region,
        ty: DataType,
        modifier: Modifier,
    },
    /// The bits are zero-extended from the type's size, or from 32 bits for `v`, `uv` and `vf`.
    Imm {
        bits: u64,
        ty: DataType,
    },
}

impl Src {
    pub const fn data_type(self) -> Option<DataType> {
        match self {
            Self::None => None,
            Self::Reg { ty, .. } | Self::Imm { ty, .. } => Some(ty),
        }
    }
}
