//! Builds acceleration structures on the CPU, in the hardware's format, for any memory.
//!
//! A [`Bvh`] is first planned, which gives its size, and then written from start to end. It holds
//! no address of its own, so it works wherever it is put, at a multiple of [`Bvh::ALIGNMENT`]. Its
//! root is at its start. A top level holds the addresses of its bottom levels.
//!
//! ```
//! use xelift::Target;
//! use xelift::bvh::{BottomLevel, Bvh, Geometry, Instance};
//!
//! let vertices = [[0.0, 0.0, 0.0], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]];
//! let geometries = [Geometry::triangles(&vertices)];
//! let mesh = Bvh::bottom_level(&geometries)?;
//!
//! // Memory that the CPU has mapped, and that the GPU sees at `address`.
//! let (mut memory, address) = (vec![0; 4096], 1 << 32);
//! let (first, second) = memory.split_at_mut(mesh.size() as usize);
//! mesh.write(first)?;
//!
//! let instances = [Instance::new(BottomLevel { root: address, bounds: mesh.bounds() })];
//! Bvh::top_level(Target::Xe3, &instances)?.write(second)?;
//! let root_of_the_top_level = address + mesh.size();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bounds;
mod input;
mod leaves;
mod nodes;
#[cfg(test)]
mod tests;
mod tree;

use std::{fmt, io};

pub use bounds::Bounds;
pub use input::{BottomLevel, Geometry, Instance, InstanceFlags, Leaves, Primitives};
#[cfg(all(test, feature = "sim", feature = "spirv"))]
pub(crate) use nodes::NodeType;

use self::leaves::LeafList;
use self::nodes::Hierarchy;
use crate::{Result, Target};

/// The unit of a structure's sizes and offsets.
pub(crate) const BLOCK: usize = 64;

/// A planned acceleration structure. It borrows its input until it has been written.
///
/// The same input always gives the same bytes. Those of a bottom level suit every [`Target`].
pub struct Bvh<'a> {
    leaves: LeafList<'a>,
    hierarchy: Hierarchy,
}

impl<'a> Bvh<'a> {
    /// What the address of a structure must be a multiple of. Its size is a multiple too.
    pub const ALIGNMENT: u64 = BLOCK as u64;

    /// Plans a structure of triangles or of boxes. Geometries and their primitives are numbered
    /// from 0 in the order given.
    pub fn bottom_level(geometries: &'a [Geometry<'a>]) -> Result<Self> {
        LeafList::of_geometries(geometries).map(Self::over)
    }

    /// Plans a structure of instances, which are numbered from 0 in the order given.
    pub fn top_level(target: Target, instances: &'a [Instance]) -> Result<Self> {
        LeafList::of_instances(target.description().ray_format, instances).map(Self::over)
    }

    fn over(leaves: LeafList<'a>) -> Self {
        let hierarchy = Hierarchy::new(leaves.ty(), leaves.len(), |leaf| leaves.bounds(leaf));
        Self { leaves, hierarchy }
    }

    /// The most bytes that a bottom level of this many primitives can take, whatever they are.
    pub fn max_bottom_level_size(primitives: u32) -> u64 {
        nodes::max_size(primitives, 2)
    }

    /// The most bytes that a top level of this many instances can take.
    pub fn max_top_level_size(instances: u32) -> u64 {
        nodes::max_size(instances, 2)
    }

    /// The bytes that [`Self::write`] writes.
    pub fn size(&self) -> u64 {
        self.hierarchy.size(self.leaves.ty())
    }

    /// The box around all that a ray can hit.
    pub fn bounds(&self) -> Bounds {
        self.hierarchy.bounds()
    }

    /// Writes the structure in order, in pieces of 64 bytes, and reads nothing back. `out` can be a
    /// `&mut [u8]` of mapped memory, or a `&mut Vec<u8>`. It fails only if `out` does.
    pub fn write(&self, mut out: impl io::Write) -> io::Result<()> {
        let leaves = &self.leaves;
        self.hierarchy.write(
            leaves.ty(),
            &mut out,
            |it| leaves.bounds(it),
            |it| leaves.encode(it),
        )?;
        out.flush()
    }
}

impl fmt::Debug for Bvh<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut f = f.debug_struct("Bvh");
        f.field("size", &self.size()).field("bounds", &self.bounds()).finish_non_exhaustive()
    }
}
