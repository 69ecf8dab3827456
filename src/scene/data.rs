//! Packed bytes, and the types of number that they are made of.

use std::path::Path;
use std::{fs, io};

use half::f16;

/// Bytes, some of which are addresses that are not known until the scene is uploaded.
/// [`Resources::bytes`](super::Resources::bytes) fills those in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Data {
    pub(crate) bytes: Vec<u8>,
    pub(crate) addresses: Vec<Address>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    /// The byte offset of the address within the data.
    pub position: usize,
    pub buffer: usize,
    pub offset: u64,
}

impl Data {
    /// The size in bytes.
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }
}

/// A type of number, with its size in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scalar {
    Unsigned(usize),
    Signed(usize),
    Float(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    pub(super) fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

impl Scalar {
    pub(super) const U32: Self = Self::Unsigned(4);
    pub(super) const F32: Self = Self::Float(4);

    pub(super) const NAMED: [(&str, Self); 11] = [
        ("u8", Self::Unsigned(1)),
        ("i8", Self::Signed(1)),
        ("u16", Self::Unsigned(2)),
        ("i16", Self::Signed(2)),
        ("u32", Self::U32),
        ("i32", Self::Signed(4)),
        ("u64", Self::Unsigned(8)),
        ("i64", Self::Signed(8)),
        ("f16", Self::Float(2)),
        ("f32", Self::F32),
        ("f64", Self::Float(8)),
    ];

    pub(super) fn bytes(self) -> usize {
        match self {
            Self::Unsigned(bytes) | Self::Signed(bytes) | Self::Float(bytes) => bytes,
        }
    }

    /// The bits of a number, unless it does not fit. Floats may round, but not to infinity.
    pub(super) fn encode(self, number: Number) -> Option<u64> {
        let float = number.to_f64();
        let bits = match (self, number) {
            (Self::Float(2), _) => f16::from_f64(float).to_bits().into(),
            (Self::F32, _) => (float as f32).to_bits().into(),
            (Self::Float(_), _) => float.to_bits(),
            (_, Number::Integer(value)) => value as u64,
            (_, Number::Float(_)) => return None,
        };
        let fits = match self.decode(&bits.to_le_bytes()) {
            Number::Float(stored) => stored.is_finite() == float.is_finite(),
            stored => stored == number,
        };
        fits.then_some(bits)
    }

    /// The number at the start of `bytes`.
    pub(super) fn decode(self, bytes: &[u8]) -> Number {
        let bits = little_endian(&bytes[..self.bytes()]);
        let unused = 64 - 8 * self.bytes();
        match self {
            Self::Unsigned(_) => Number::Integer(bits.into()),
            Self::Signed(_) => Number::Integer(((bits << unused) as i64 >> unused).into()),
            Self::Float(2) => Number::Float(f16::from_bits(bits as u16).into()),
            Self::F32 => Number::Float(f32::from_bits(bits as u32).into()),
            Self::Float(_) => Number::Float(f64::from_bits(bits)),
        }
    }
}

pub(crate) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

/// Reads a file, unless it has more than `limit` bytes.
pub(crate) fn read_file(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is a folder or a device, not a file"));
    }
    if metadata.len() > limit as u64 {
        return Err(io::Error::other(format!(
            "it has {} bytes, not at most {limit}",
            metadata.len()
        )));
    }
    fs::read(path)
}
