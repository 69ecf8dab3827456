//! Pipeline caches: stored pipelines and libraries, by the key of their sources.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::objects::bytes_at;

/// Ends the layer's part of a cache's data, which follows the driver's part.
const MAGIC: &[u8; 8] = b"xelift\0\x01";

#[derive(Clone, Default)]
pub struct Cache(pub BTreeMap<[u8; 16], Arc<[u8]>>);

impl Cache {
    /// Each entry with its key and size, then the size of them all, and the magic number.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (key, stored) in &self.0 {
            bytes.extend([&key[..], &(stored.len() as u64).to_le_bytes(), stored].concat());
        }
        bytes.extend((bytes.len() as u64).to_le_bytes());
        bytes.extend(MAGIC);
        bytes
    }

    /// Splits a cache's data into the driver's part and the layer's, unless it has no such parts.
    pub fn split(data: &[u8]) -> Option<(&[u8], Self)> {
        let (rest, size) = data.strip_suffix(MAGIC)?.split_last_chunk()?;
        let (driver, mut entries) =
            rest.split_at(rest.len().checked_sub(usize::from_le_bytes(*size))?);
        let mut cache = Self::default();
        while let Some((header, rest)) = entries.split_first_chunk::<24>() {
            let stored;
            (stored, entries) =
                rest.split_at_checked(usize::from_le_bytes(bytes_at(header, 16)))?;
            cache.0.insert(bytes_at(header, 0), stored.into());
        }
        Some((driver, cache))
    }
}
