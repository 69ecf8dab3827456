//! The failures of a runtime.

use std::fmt;

use super::TableKind;
use crate::ErrorKind;
use crate::device::Fault;

/// The result of a runtime's call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The request is wrong, and the device has not seen it. If a binding is at fault,
    /// [`binding`](crate::Error::binding) tells which.
    Refused(crate::Error),
    /// The device refused or failed, a shader broke a rule, or the launch was cancelled.
    Device(Fault),
    /// A ray, a call or a shader's read of its record went past the end of a shader table.
    PastTable {
        /// Which table.
        table: TableKind,
        /// The index of the record that was reached.
        record: u64,
        /// How many records the table has.
        records: u64,
        /// The access.
        fault: Fault,
    },
}

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::Refused(crate::Error::new(ErrorKind::Invalid, message))
}

impl From<crate::Error> for Error {
    fn from(error: crate::Error) -> Self {
        Self::Refused(error)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Device(fault)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(error) => error.fmt(f),
            Self::Device(fault) => fault.fmt(f),
            Self::PastTable { table, record, records, fault } => write!(
                f,
                "a shader reaches {table} record {record}, but the table has {records}: {fault}"
            ),
        }
    }
}

impl std::error::Error for Error {}
