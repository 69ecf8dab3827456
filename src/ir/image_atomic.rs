//! The operations of image atomics.

/// What an atomic does to a texel. In CLIF text it is the number given here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ImageAtomicOp {
    /// Adds the operand.
    Add = 0,
    /// Subtracts the operand.
    Subtract = 1,
    /// Keeps the lesser, as signed integers.
    SignedMin = 2,
    /// Keeps the lesser, as unsigned integers.
    UnsignedMin = 3,
    /// Keeps the greater, as signed integers.
    SignedMax = 4,
    /// Keeps the greater, as unsigned integers.
    UnsignedMax = 5,
    /// Keeps the bits that the operand has too.
    And = 6,
    /// Sets the operand's bits.
    Or = 7,
    /// Flips the operand's bits.
    Xor = 8,
    /// Writes the operand.
    Exchange = 9,
    /// Writes the operand if the texel equals `expected`, which the other operations ignore.
    CompareExchange = 10,
}

impl ImageAtomicOp {
    /// In the order of their numbers.
    pub(crate) const ALL: [Self; 11] = {
        use ImageAtomicOp::*;
        [
            Add,
            Subtract,
            SignedMin,
            UnsignedMin,
            SignedMax,
            UnsignedMax,
            And,
            Or,
            Xor,
            Exchange,
            CompareExchange,
        ]
    };
}
