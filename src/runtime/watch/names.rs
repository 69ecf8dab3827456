//! What to call the memory of a launch.

use std::ops::Range;

use crate::abi::layout::record::IDENTIFIER_BYTES;
use crate::device::Fault;
use crate::runtime::table::PlacedTable;
use crate::runtime::{Launch, Resource, TableKind};

pub(super) struct Names<'a> {
    /// Those that the caller has given come first.
    ranges: Vec<(Range<u64>, String)>,
    tables: &'a [PlacedTable; 4],
}

impl<'a> Names<'a> {
    pub fn of(launch: &Launch, tables: &'a [PlacedTable; 4]) -> Self {
        let given = launch.names.iter().map(|(buffer, name)| (buffer.range(), format!("`{name}`")));
        let mut ranges = Vec::from_iter(given);
        for (&(set, binding), array) in &launch.bindings {
            for (index, resource) in array.iter().enumerate() {
                let memory = match resource {
                    Resource::Buffer(buffer) => buffer,
                    Resource::Image(image) | Resource::Texture(image, _) => image.as_ref(),
                    _ => continue,
                };
                let element = if array.len() > 1 { format!("[{index}]") } else { String::new() };
                ranges.push((memory.range(), format!("set {set} binding {binding}{element}")));
            }
        }
        Self { ranges, tables }
    }

    /// The name of the memory at an address, and the offset there.
    pub fn find(&self, address: u64) -> Option<(String, u64)> {
        let named = self.ranges.iter().find(|(range, _)| range.contains(&address));
        named.map(|(range, name)| (name.clone(), address - range.start)).or_else(|| {
            let (table, index, offset) = self.record_at(address)?;
            Some((format!("{table} record {index}"), offset.checked_sub(IDENTIFIER_BYTES.into())?))
        })
    }

    /// The table and the index of the record that holds an address, and the offset in the record.
    pub fn record_at(&self, address: u64) -> Option<(TableKind, u64, u64)> {
        let tables = TableKind::ALL.into_iter().zip(self.tables);
        let holding = tables.filter(|(_, it)| it.memory.range().contains(&address));
        let (kind, table) = holding.max_by_key(|(_, it)| it.memory.address())?;
        let (offset, stride) = (address - table.memory.address(), u64::from(table.stride));
        Some((
            kind,
            offset.checked_div(stride).unwrap_or(0),
            offset.checked_rem(stride).unwrap_or(offset),
        ))
    }

    /// Says which named memory a stray access was meant for.
    pub fn explain(&self, fault: &Fault) -> Option<String> {
        let (address, allocation) = (fault.unmapped_address()?, fault.overrun_allocation()?);
        let within = self
            .ranges
            .iter()
            .filter(|(range, _)| allocation.start <= range.start && range.end <= allocation.end);
        let (range, name) = within.min_by_key(|(range, _)| match address < range.start {
            true => range.start - address,
            false => address.saturating_sub(range.end),
        })?;
        let (offset, size) =
            (address.wrapping_sub(range.start).cast_signed(), range.end - range.start);
        Some(format!("an access reaches byte {offset} of {name}, which has {size}"))
    }
}
