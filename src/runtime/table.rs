//! Shader tables: each record is a group's identifier, followed by its local arguments.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use super::error::{Result, invalid};
use super::{Buffer, Program, Runtime};
use crate::GroupId;
use crate::abi::layout::record::{ALIGNMENT, IDENTIFIER_BYTES};
use crate::device::Device;

/// Which of a launch's tables something is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TableKind {
    /// The one record of the raygen shader.
    RayGen,
    /// The records of miss shaders.
    Miss,
    /// The records of hit groups.
    Hit,
    /// The records of callable shaders.
    Callable,
}

impl TableKind {
    pub(super) const ALL: [Self; 4] = [Self::RayGen, Self::Miss, Self::Hit, Self::Callable];
}

impl fmt::Display for TableKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["raygen", "miss", "hit", "callable"][*self as usize])
    }
}

/// One record of a [`ShaderTable`]. A group converts into a record without data, and the default is
/// a null record.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// What it runs. A null record runs nothing.
    pub group: Option<GroupId>,
    /// The local arguments. Those that the group's shaders declare beyond these are zero.
    pub data: Vec<u8>,
}

impl Record {
    /// A record of this group, with these local arguments.
    pub fn new(group: GroupId, data: impl Into<Vec<u8>>) -> Self {
        Self { group: Some(group), data: data.into() }
    }

    fn identifier(&self, program: &Program) -> Result<Identifier> {
        self.group.map_or(Ok([0; _]), |group| program.identifier(group))
    }
}

impl From<GroupId> for Record {
    fn from(group: GroupId) -> Self {
        Self::new(group, [])
    }
}

type Identifier = [u8; IDENTIFIER_BYTES as usize];

/// The records that rays and calls choose from.
///
/// A launch writes to the device the records that have changed since the last one, whether through
/// [`Self::set`] or because their [`Program`] has. So no identifier is ever stale.
#[derive(Debug)]
pub struct ShaderTable(Contents);

#[derive(Debug)]
enum Contents {
    Records(Vec<Record>, Mutex<Option<Uploaded>>),
    Memory(PlacedTable),
}

/// A table on the device.
#[derive(Clone, Debug)]
pub(super) struct PlacedTable {
    pub memory: Buffer,
    pub stride: u32,
}

#[derive(Debug)]
struct Uploaded {
    place: PlacedTable,
    /// The [`Program::version`] that the identifiers come from.
    version: Arc<()>,
    identifiers: Vec<Identifier>,
    /// The records that have been set since.
    changed: BTreeSet<usize>,
}

impl Default for ShaderTable {
    fn default() -> Self {
        Self::new::<Record>([])
    }
}

impl ShaderTable {
    /// A table of these records or groups, numbered from 0.
    pub fn new<R: Into<Record>>(records: impl IntoIterator<Item = R>) -> Self {
        Self(Contents::Records(records.into_iter().map(R::into).collect(), Mutex::default()))
    }

    /// A table that the caller or a shader writes, with [`Program::identifier`]. Its address and its
    /// stride are multiples of 16.
    pub fn in_buffer(memory: Buffer, stride: u32) -> Self {
        Self(Contents::Memory(PlacedTable { memory, stride }))
    }

    /// Its records. A table [in a buffer](Self::in_buffer) has none that the host knows of.
    pub fn records(&self) -> &[Record] {
        if let Contents::Records(records, _) = &self.0 { records } else { &[] }
    }

    /// Replaces one of [`Self::records`].
    pub fn set(&mut self, index: usize, record: impl Into<Record>) -> Result<()> {
        match &mut self.0 {
            Contents::Records(records, uploaded) if index < records.len() => {
                records[index] = record.into();
                if let Some(uploaded) = uploaded.get_mut().unwrap_or_else(PoisonError::into_inner) {
                    uploaded.changed.insert(index);
                }
                Ok(())
            }
            _ => Err(invalid(format!("the table has no record {index}"))),
        }
    }
}

impl<D: Device> Runtime<D> {
    /// Brings the device's copy of a table up to date for this program.
    pub(super) fn place_table(
        &mut self,
        table: &ShaderTable,
        program: &Program,
    ) -> Result<PlacedTable> {
        let (records, uploaded) = match &table.0 {
            Contents::Records(records, uploaded) => (records, uploaded),
            Contents::Memory(place) => {
                return self.check_buffer(&place.memory).map(|()| place.clone());
            }
        };
        let mut uploaded = uploaded.lock().unwrap_or_else(PoisonError::into_inner);
        let old = uploaded.take().filter(|it| self.check_buffer(&it.place.memory).is_ok());
        let new = match old {
            Some(old) if old.changed.is_empty() && Arc::ptr_eq(&old.version, &program.version) => {
                old
            }
            old => self.upload_records(records, program, old)?,
        };
        Ok(uploaded.insert(new).place.clone())
    }

    fn upload_records(
        &mut self,
        records: &[Record],
        program: &Program,
        old: Option<Uploaded>,
    ) -> Result<Uploaded> {
        let identifiers =
            records.iter().map(|it| it.identifier(program)).collect::<Result<Vec<_>>>()?;
        let stride = stride(records, program)?;
        let encode = |index: usize| {
            let mut bytes = [&identifiers[index][..], &records[index].data].concat();
            bytes.resize(stride, 0);
            bytes
        };
        let memory = match old.filter(|old| old.place.stride as usize == stride) {
            Some(Uploaded { place, identifiers: before, changed, .. }) => {
                let differs = |index: &usize| {
                    changed.contains(index) || before[*index] != identifiers[*index]
                };
                for index in (0..records.len()).filter(differs) {
                    self.write(&place.memory, (index * stride) as u64, &encode(index))?;
                }
                place.memory
            }
            None => {
                // An empty table has an address too, so that a fault tells which table a ray wanted.
                let memory = self.allocate((records.len() * stride) as u64, ALIGNMENT.into())?;
                self.write(&memory, 0, &Vec::from_iter((0..records.len()).flat_map(encode)))?;
                memory
            }
        };
        let (place, version) =
            (PlacedTable { memory, stride: stride as u32 }, program.version.clone());
        Ok(Uploaded { place, version, identifiers, changed: BTreeSet::new() })
    }
}

/// The room for the longest record. The program has all the records' groups.
fn stride(records: &[Record], program: &Program) -> Result<usize> {
    let declared = |group| program.compiled().local_bytes(group) as usize;
    let sizes = records.iter().map(|it| it.data.len().max(it.group.map_or(0, declared)));
    let longest = IDENTIFIER_BYTES as usize + sizes.max().unwrap_or(0);
    let most = program.compiled().target().description().ray_format.stride_bound() - ALIGNMENT;
    if longest > most as usize {
        return Err(invalid(format!(
            "a shader record has {longest} bytes, but can have at most {most}"
        )));
    }
    Ok(longest.next_multiple_of(ALIGNMENT as usize))
}
