//! Acceleration structures, built on the CPU into a device's memory.

use std::io::{self, BufWriter};
use std::sync::Arc;

use super::buffer::STAGING_BYTES;
use super::error::{Error, Result, invalid};
use super::{Buffer, Runtime};
use crate::bvh::{BottomLevel, Bounds, Bvh, Geometry, Instance};
use crate::device::Device;

/// A bottom level or a top level. Its clones are the same structure.
#[derive(Clone, Debug)]
pub struct AccelerationStructure(Arc<Parts>);

#[derive(Debug)]
struct Parts {
    memory: Buffer,
    level: Level,
}

#[derive(Debug)]
enum Level {
    Bottom(Bounds),
    /// It keeps the structures of its instances alive.
    Top {
        _children: Vec<AccelerationStructure>,
    },
}

impl AccelerationStructure {
    /// A top level that the caller has written, with its root at the start of this memory.
    pub fn top_level_in(memory: Buffer) -> Self {
        Self(Arc::new(Parts { memory, level: Level::Top { _children: Vec::new() } }))
    }

    /// The address of its root, for a shader that reaches it without a descriptor.
    pub fn root(&self) -> u64 {
        self.0.memory.address()
    }

    /// Whether it holds instances. Only such a structure can be bound and traced.
    pub fn is_top_level(&self) -> bool {
        matches!(self.0.level, Level::Top { .. })
    }
}

/// The memory of its nodes.
impl AsRef<Buffer> for AccelerationStructure {
    fn as_ref(&self) -> &Buffer {
        &self.0.memory
    }
}

impl<D: Device> Runtime<D> {
    /// Builds a structure of triangles or of boxes.
    pub fn build_bottom_level(&mut self, geometries: &[Geometry]) -> Result<AccelerationStructure> {
        let bvh = Bvh::bottom_level(geometries)?;
        self.store(&bvh, Level::Bottom(bvh.bounds()))
    }

    /// Builds a structure of instances, which keeps their bottom levels alive.
    pub fn build_top_level(
        &mut self,
        instances: &[Instance<&AccelerationStructure>],
    ) -> Result<AccelerationStructure> {
        let placed = instances.iter().enumerate().map(|(index, instance)| {
            let Parts { memory, level: Level::Bottom(bounds) } = &*instance.structure.0 else {
                return Err(invalid(format!("instance {index} refers to a top level")));
            };
            self.check_buffer(memory)?;
            Ok(instance.with_structure(BottomLevel { root: memory.address(), bounds: *bounds }))
        });
        let placed = placed.collect::<Result<Vec<_>>>()?;
        let _children = instances.iter().map(|it| it.structure.clone()).collect();
        self.store(&Bvh::top_level(self.device.target(), &placed)?, Level::Top { _children })
    }

    fn store(&mut self, bvh: &Bvh, level: Level) -> Result<AccelerationStructure> {
        let memory = self.allocate(bvh.size(), Bvh::ALIGNMENT)?;
        let upload = Upload { device: &mut self.device, address: memory.address() };
        let staged =
            BufWriter::with_capacity(bvh.size().min(STAGING_BYTES as u64) as usize, upload);
        bvh.write(staged).map_err(|error| {
            error.downcast().map_or_else(|other| invalid(other.to_string()), Error::Device)
        })?;
        Ok(AccelerationStructure(Arc::new(Parts { memory, level })))
    }
}

/// Writes to consecutive addresses.
struct Upload<'a> {
    device: &'a mut dyn Device,
    address: u64,
}

impl io::Write for Upload<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.device.write(self.address, bytes).map_err(io::Error::other)?;
        self.address += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
