//! Reading instructions in place.

use std::fmt;
use std::sync::LazyLock;

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::SourceLoc;
use spirv::Op;

use super::faults::{damaged, unsupported};
use crate::{Error, Result};

/// The numbers of `SPV_KHR_constant_data`, which the `spirv` crate lacks. Its two instructions have
/// the operands of `OpConstant` and `OpSpecConstant`, and are read as those with an array's type.
pub(super) mod constant_data {
    pub(in crate::spirv) const UTF_ENCODED: u32 = 5145;
    pub(in crate::spirv) const CAPABILITY: u32 = 5146;
    pub(super) const CONSTANT: u32 = 5147;
    pub(super) const SPEC_CONSTANT: u32 = 5148;
}

/// Little-endian, and not aligned.
pub(super) type Word = [u8; 4];

/// The name of a type, value, label or function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Id(pub(super) u32);

impl EntityRef for Id {
    fn new(index: usize) -> Self {
        Self(index as u32)
    }

    fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.0)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Instruction<'a> {
    pub(super) op: Op,
    /// In words from the start of the module.
    pub(super) offset: u32,
    /// The operand that follows the result, and whatever selects the operation.
    first_argument: u8,
    operands: &'a [Word],
}

impl<'a> Instruction<'a> {
    #[inline]
    pub(super) fn read(words: &'a [Word], offset: u32) -> Result<Self> {
        Self::decode(words, offset, None)
    }

    /// As [`Self::read`], but an unknown instruction is an `OpNop`, for the index to pass over.
    #[inline]
    pub(super) fn read_or_skip(words: &'a [Word], offset: u32) -> Result<Self> {
        Self::decode(words, offset, Some(Op::Nop))
    }

    #[inline]
    fn decode(words: &'a [Word], offset: u32, if_unknown: Option<Op>) -> Result<Self> {
        let start = offset as usize;
        let first = words.get(start).map_or(0, |&word| u32::from_le_bytes(word));
        let operands = words.get(start + 1..start + (first >> 16) as usize);
        match (opcode(first & 0xffff).or(if_unknown), operands) {
            (Some(op), Some(operands)) => Ok(Self { op, offset, first_argument: 2, operands }),
            _ => Err(unreadable(first, operands.is_some()).at_location(SourceLoc::new(offset))),
        }
    }

    /// The offset of the next instruction.
    pub(super) fn end(&self) -> u32 {
        self.offset + 1 + self.operands.len() as u32
    }

    pub(super) fn len(&self) -> usize {
        self.operands.len()
    }

    #[inline]
    pub(super) fn optional(&self, index: usize) -> Option<u32> {
        self.operands.get(index).map(|&word| u32::from_le_bytes(word))
    }

    #[inline]
    pub(super) fn word(&self, index: usize) -> Result<u32> {
        self.optional(index).ok_or_else(|| self.too_short())
    }

    #[inline]
    pub(super) fn id(&self, index: usize) -> Result<Id> {
        self.word(index).map(Id)
    }

    /// An operand that must be one of the values that `decode` knows.
    pub(super) fn enumerant<T>(&self, index: usize, decode: fn(u32) -> Option<T>) -> Result<T> {
        let word = self.word(index)?;
        decode(word).ok_or_else(|| unsupported(format_args!("the value {word} in {self}")))
    }

    pub(super) fn words_from(&self, index: usize) -> impl ExactSizeIterator<Item = u32> + use<'a> {
        self.operands.get(index..).unwrap_or(&[]).iter().map(|&word| u32::from_le_bytes(word))
    }

    pub(super) fn ids_from(&self, index: usize) -> impl ExactSizeIterator<Item = Id> + use<'a> {
        self.words_from(index).map(Id)
    }

    pub(super) fn bytes_from(&self, index: usize) -> &'a [u8] {
        self.operands.get(index..).unwrap_or(&[]).as_flattened()
    }

    /// A string, and the index of the operand after it.
    pub(super) fn string(&self, index: usize) -> Result<(&'a str, usize)> {
        let bytes = self.bytes_from(index);
        let text = std::ffi::CStr::from_bytes_until_nul(bytes).map_err(|_| self.too_short())?;
        let text = text.to_str().map_err(|_| damaged(format!("a name in {self} is not UTF-8")))?;
        Ok((text, index + text.len() / 4 + 1))
    }

    pub(super) fn result_type(&self) -> Result<Id> {
        self.id(0)
    }

    pub(super) fn result(&self) -> Result<Id> {
        self.id(1)
    }

    /// An operand of an instruction that has a result, counted from after that.
    #[inline]
    pub(super) fn argument(&self, index: usize) -> Result<Id> {
        self.id(usize::from(self.first_argument) + index)
    }

    pub(super) fn arguments_from(
        &self,
        index: usize,
    ) -> impl ExactSizeIterator<Item = Id> + use<'a> {
        self.ids_from(usize::from(self.first_argument) + index)
    }

    /// The operation inside an `OpSpecConstantOp` or `OpExtInst`, which `selectors` words name.
    pub(super) fn inner(self, op: Op, selectors: u8) -> Self {
        Self { op, first_argument: 2 + selectors, ..self }
    }

    /// Blames this instruction, unless the error has a place already.
    #[cold]
    pub(super) fn blame(&self, error: Error) -> Error {
        let location = error.location().unwrap_or(SourceLoc::new(self.offset));
        error.at_location(location)
    }

    #[cold]
    fn too_short(&self) -> Error {
        self.blame(damaged(format!("{self} has too few operands")))
    }
}

impl fmt::Display for Instruction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Op{:?}", self.op)
    }
}

/// `Op::from_u32` searches through its ranges, which took 4% of the translator's time.
#[inline]
fn opcode(number: u32) -> Option<Op> {
    static CORE: LazyLock<[Option<Op>; 404]> =
        LazyLock::new(|| std::array::from_fn(|number| Op::from_u32(number as u32)));
    CORE.get(number as usize).copied().unwrap_or_else(|| match number {
        constant_data::CONSTANT => Some(Op::Constant),
        constant_data::SPEC_CONSTANT => Some(Op::SpecConstant),
        _ => Op::from_u32(number),
    })
}

#[cold]
fn unreadable(first: u32, fits: bool) -> Error {
    match first >> 16 {
        _ if fits => unsupported(format_args!("opcode {}", first & 0xffff)),
        0 => damaged("an instruction has a length of 0 words"),
        length => damaged(format!("an instruction of {length} words runs past the module's end")),
    }
}
