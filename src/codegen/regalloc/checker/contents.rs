//! Which values one lane finds in which places.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use cranelift_codegen::packed_option::ReservedValue;

use crate::codegen::config::Row;
use crate::codegen::mir::{VFlag, VReg};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Storage {
    /// A whole row, or one dword of it.
    Row(Row, Option<u16>),
    Spill(u32),
    Flag(u8),
}

impl Storage {
    pub(super) fn dword(self) -> Option<u16> {
        if let Self::Row(_, dword) = self { dword } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Value {
    Constant(u32),
    /// The dword at a byte of the thread's payload.
    Fixed(Row, u16),
    /// A row of a vector or a tuple, by its index.
    Row(VReg, u16),
    /// A uniform dword, by its index in its register.
    Dword(VReg, u16),
    Flag(VFlag),
}

pub(super) enum Effect {
    Read(Storage, Value),
    /// With `is_partial`, the place must still hold the value's earlier parts.
    Write {
        to: Storage,
        value: Value,
        is_partial: bool,
    },
    Move {
        to: Storage,
        from: Storage,
    },
}

/// A place holds several values once an argument has become a parameter.
#[derive(Clone, Default)]
pub(super) struct Contents(BTreeSet<(Storage, Value)>);

fn entries(first: Storage, last: Storage) -> RangeInclusive<(Storage, Value)> {
    (first, Value::Constant(0))..=(last, Value::Flag(VFlag::reserved_value()))
}

impl Contents {
    pub(super) fn apply(&mut self, effect: &Effect, row_dwords: u16) -> Result<(), String> {
        match *effect {
            Effect::Read(storage, value)
            | Effect::Write { to: storage, value, is_partial: true } => {
                if !self.0.contains(&(storage, value)) {
                    return Err(format!("{storage:?} holds {:?}, not {value:?}", self.at(storage)));
                }
            }
            Effect::Write { to, value, .. } => self.write(to, vec![value]),
            Effect::Move { to, from } => {
                let mut values = self.at(from);
                if let Storage::Row(row, Some(dword)) = from {
                    values.extend(self.at(Storage::Row(row, None)).into_iter().filter_map(|it| {
                        match it {
                            Value::Row(tuple, index) => {
                                Some(Value::Dword(tuple, index * row_dwords + dword))
                            }
                            _ => None,
                        }
                    }));
                }
                self.write(to, values);
            }
        }
        Ok(())
    }

    fn at(&self, storage: Storage) -> Vec<Value> {
        self.0.range(entries(storage, storage)).map(|entry| entry.1).collect()
    }

    fn write(&mut self, to: Storage, values: Vec<Value>) {
        let mut erase =
            |first, last| self.0.extract_if(entries(first, last), |_| true).for_each(drop);
        match to {
            Storage::Row(row, None) => erase(to, Storage::Row(row, Some(u16::MAX))),
            Storage::Row(row, Some(_)) => {
                [to, Storage::Row(row, None)].into_iter().for_each(|it| erase(it, it))
            }
            _ => erase(to, to),
        }
        self.0.extend(values.into_iter().map(|value| (to, value)));
    }

    /// Gives each parameter the places of its argument, all at once.
    pub(super) fn pass(&mut self, arguments_and_parameters: impl Iterator<Item = (Value, Value)>) {
        let pairs = BTreeSet::from_iter(arguments_and_parameters);
        if pairs.is_empty() {
            return;
        }
        let parameters = BTreeSet::from_iter(pairs.iter().map(|pair| pair.1));
        let passed = Vec::from_iter(self.0.iter().flat_map(|&(storage, value)| {
            let of_value =
                pairs.range((value, Value::Constant(0))..).take_while(move |pair| pair.0 == value);
            of_value.map(move |pair| (storage, pair.1))
        }));
        self.0.retain(|entry| !parameters.contains(&entry.1));
        self.0.extend(passed);
    }

    pub(super) fn retain(&mut self, keeps: impl Fn(Storage, Value) -> bool) {
        self.0.retain(|&(storage, value)| keeps(storage, value));
    }

    /// Keeps what another path has too. Returns whether anything was lost.
    pub(super) fn keep_common(&mut self, other: &Self) -> bool {
        let before = self.0.len();
        self.0.retain(|entry| other.0.contains(entry));
        self.0.len() < before
    }
}
