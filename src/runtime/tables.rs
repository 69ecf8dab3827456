//! Shader binding tables: each record is a group's identifier, followed by its local arguments.

use super::Resources;
use super::launch::LoadedPipeline;
use crate::device::{Device, Fault};
use crate::scene::Record;
use crate::{GroupId, ShaderTable};

/// What [`ShaderTable`] demands of its address and its stride.
const RECORD_ALIGNMENT: usize = 16;
const IDENTIFIER_BYTES: usize = 32;

/// What the pipeline says about one of the scene's records.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RecordLayout {
    /// `None` for a null record.
    pub group: Option<GroupId>,
    /// The size of the local arguments that the group's shaders read.
    pub local_bytes: usize,
}

/// Allocates and fills a table. Local arguments that a record does not give are zero.
pub(super) fn write_table(
    gpu: &mut dyn Device,
    pipeline: &LoadedPipeline,
    resources: &Resources,
    records: &[Record],
    layouts: &[RecordLayout],
) -> Result<ShaderTable, Fault> {
    let records = || records.iter().zip(layouts);
    let sizes = records().map(|(record, layout)| record.data.len().max(layout.local_bytes));
    let stride = (IDENTIFIER_BYTES + sizes.max().unwrap_or(0)).next_multiple_of(RECORD_ALIGNMENT);
    let mut bytes = Vec::new();
    for (record, layout) in records() {
        let end = bytes.len() + stride;
        bytes.extend(layout.group.map_or([0; IDENTIFIER_BYTES], |it| pipeline.identifier(it)));
        bytes.extend(resources.bytes(&record.data));
        bytes.resize(end, 0);
    }
    // An empty table has an address too, so that a fault tells which table a ray wanted.
    let address = gpu.allocate(bytes.len() as u64, RECORD_ALIGNMENT as u64)?;
    gpu.write(address, &bytes)?;
    Ok(ShaderTable { address, stride: stride as u32 })
}
