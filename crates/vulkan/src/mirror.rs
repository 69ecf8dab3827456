//! The device's copy of the program's memory, for the length of one launch.
//!
//! Buffers keep their addresses, so pointers in them stay good, and only their own bytes are mapped,
//! so the simulator faults on a stray access. Images are packed into memory of the device's choosing.

use std::collections::HashMap;
use std::ops::Range;

use xelift::device::{Device, ImageKind};
use xelift::runtime::{Buffer, Image};

use crate::engine::Runtime;
use crate::error::Result;
use crate::images::{self, Rows, Texels};
use crate::objects::Objects;

#[derive(Default)]
pub struct Mirror {
    /// The address and the first contents of each stretch of buffers, sorted.
    buffers: Vec<(u64, Vec<u8>)>,
    /// Views of the same texels share one copy.
    images: HashMap<Rows, (Buffer, Vec<u8>)>,
}

impl Mirror {
    /// Reads the buffers in these ranges, which may overlap.
    pub fn read(objects: &Objects, mut ranges: Vec<Range<u64>>) -> Result<Self> {
        ranges.sort_by_key(|it| it.start);
        ranges.dedup_by(|next, merged| {
            let overlaps = next.start < merged.end;
            if overlaps {
                merged.end = merged.end.max(next.end);
            }
            overlaps
        });
        let buffers =
            ranges.iter().map(|it| Ok((it.start, objects.read(it.start, it.end - it.start)?)));
        Ok(Self { buffers: buffers.collect::<Result<_>>()?, images: HashMap::new() })
    }

    /// Bytes that the device will get. What is put there does not reach the program.
    pub fn bytes_mut(&mut self, address: u64, size: usize) -> Option<&mut [u8]> {
        let (index, offset) = self.find(address)?;
        self.buffers[index].1[offset..].get_mut(..size)
    }

    /// The bytes that the device gets, from an address to the end of its stretch of buffers.
    pub fn bytes_from(&self, address: u64) -> &[u8] {
        self.find(address).map_or(&[], |(index, offset)| &self.buffers[index].1[offset..])
    }

    /// The stretch that holds an address, and the offset there.
    fn find(&self, address: u64) -> Option<(usize, usize)> {
        let index = self.buffers.partition_point(|it| it.0 <= address).checked_sub(1)?;
        let (start, bytes) = &self.buffers[index];
        Some((index, (address - start) as usize)).filter(|it| it.1 < bytes.len())
    }

    /// The addresses of each stretch of buffers.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.buffers.iter().map(|(at, it)| *at..at + it.len() as u64)
    }

    /// Runs `launch` while the buffers are on the device.
    pub fn on_device(
        &mut self,
        gpu: &mut Runtime,
        launch: impl FnOnce(&mut Self, &mut Runtime) -> Result<()>,
    ) -> Result<()> {
        let ranges = Vec::from_iter(self.ranges());
        gpu.device_mut().allocate_at(&ranges)?;
        let written = self.buffers.iter().try_for_each(|(at, it)| gpu.device_mut().write(*at, it));
        let outcome = written.map_err(Into::into).and_then(|()| launch(self, gpu));
        let freed = ranges.iter().try_for_each(|it| gpu.device_mut().free(it.start));
        outcome.and(freed.map_err(Into::into))
    }

    pub fn image(
        &mut self,
        gpu: &mut Runtime,
        objects: &Objects,
        Texels { mut description, rows, swizzle }: Texels,
        is_storage: bool,
    ) -> Result<Image> {
        if is_storage && matches!(description.kind, ImageKind::Cube | ImageKind::Cubes) {
            description.kind = ImageKind::Layers;
        }
        if let Some(swizzle) = swizzle {
            let (description, bytes) =
                images::swizzled(description, swizzle, &gather(objects, &rows)?);
            let copy = gpu.create_buffer_with(&bytes)?;
            return Ok(gpu.create_view(copy, description)?);
        }
        if !self.images.contains_key(&rows) {
            let bytes = gather(objects, &rows)?;
            self.images.insert(rows.clone(), (gpu.create_buffer_with(&bytes)?, bytes));
        }
        Ok(gpu.create_view(&self.images[&rows].0, description)?)
    }

    /// Gives the program the bytes that have changed on the device. Memory that another thread has
    /// freed meanwhile is not among those.
    pub fn write_back(&self, gpu: &Runtime, objects: &Objects) -> Result<()> {
        for (address, before) in &self.buffers {
            let after = gpu.device().read(*address, before.len())?;
            if after != *before {
                objects
                    .memory_at(*address, after.len() as u64)?
                    .write_changes(*address, before, &after)?;
            }
        }
        for (rows, (copy, before)) in &self.images {
            let after = gpu.read(copy)?;
            if after != *before {
                let (memory, mut start) = (objects.memory_at(rows[0].0, 1)?, 0);
                for &(address, size) in rows {
                    memory.write_changes(
                        address,
                        &before[start..][..size],
                        &after[start..][..size],
                    )?;
                    start += size;
                }
            }
        }
        Ok(())
    }
}

fn gather(objects: &Objects, rows: &Rows) -> Result<Vec<u8>> {
    let (memory, mut bytes) = (objects.memory_at(rows[0].0, 1)?, Vec::new());
    for &(address, size) in rows {
        let start = bytes.len();
        bytes.resize(start + size, 0);
        memory.read(address, &mut bytes[start..])?;
    }
    Ok(bytes)
}
