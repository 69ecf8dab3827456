//! The triangles, boxes and instances that structures are made of.

use std::ops::BitOr;

use glam::DAffine3;

use super::Bounds;

/// How triangles are stored. A hardware leaf has room for four vertices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Leaves {
    /// Neighbours with four vertices between them share a leaf, as in Level Zero's structures.
    Paired,
    /// Each triangle has a leaf, which Mesa's shaders rely on.
    Single,
}

/// The primitives of a [`Geometry`]. As in Vulkan, no ray hits one that has a NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Primitives<'a> {
    /// Three vertices for each triangle.
    Triangles(&'a [[f32; 3]]),
    /// Triangles that share their vertices.
    IndexedTriangles {
        /// The positions.
        vertices: &'a [[f32; 3]],
        /// For each triangle, the indices of its vertices.
        indices: &'a [[u32; 3]],
    },
    /// The least and the greatest corner of each box, for an intersection shader.
    Boxes(&'a [[[f32; 3]; 2]]),
}

/// A part of a bottom level, with a hit record of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Geometry<'a> {
    /// Its triangles or boxes.
    pub primitives: Primitives<'a>,
    /// Whether its hits count without an any-hit shader. The default is `true`.
    pub opaque: bool,
    /// The default is [`Leaves::Paired`]. Either way no primitive is in two leaves, so an any-hit
    /// shader runs at most once for each.
    pub leaves: Leaves,
}

impl<'a> Geometry<'a> {
    /// An opaque geometry.
    pub fn new(primitives: Primitives<'a>) -> Self {
        Self { primitives, opaque: true, leaves: Leaves::Paired }
    }

    /// Opaque triangles, of three vertices each.
    pub fn triangles(vertices: &'a [[f32; 3]]) -> Self {
        Self::new(Primitives::Triangles(vertices))
    }

    /// Opaque triangles that share their vertices.
    pub fn indexed_triangles(vertices: &'a [[f32; 3]], indices: &'a [[u32; 3]]) -> Self {
        Self::new(Primitives::IndexedTriangles { vertices, indices })
    }

    /// Opaque boxes, each given by its least and its greatest corner.
    pub fn boxes(corners: &'a [[[f32; 3]; 2]]) -> Self {
        Self::new(Primitives::Boxes(corners))
    }

    /// Sets [`Self::opaque`].
    #[must_use]
    pub fn with_opaque(self, opaque: bool) -> Self {
        Self { opaque, ..self }
    }
}

/// A bottom level in a device's memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BottomLevel {
    /// The address of its root. As in Vulkan, no ray hits an instance of the address 0.
    pub root: u64,
    /// Its [bounds](super::Bvh::bounds).
    pub bounds: Bounds,
}

/// `VkGeometryInstanceFlagsKHR`, whose bits are the hardware's too. Combine them with `|`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct InstanceFlags(u8);

impl InstanceFlags {
    /// Rays do not cull its triangles by the way that they face.
    pub const CULL_DISABLE: Self = Self(1);
    /// Its triangles face the other way.
    pub const FLIP_FACING: Self = Self(2);
    /// All its geometries are opaque.
    pub const FORCE_OPAQUE: Self = Self(4);
    /// None of its geometries is opaque.
    pub const FORCE_NO_OPAQUE: Self = Self(8);

    /// The flags among Vulkan's bits. Other bits are dropped.
    pub fn from_bits_truncate(bits: u8) -> Self {
        Self(bits & 0xF)
    }

    /// Vulkan's bits.
    pub fn bits(self) -> u8 {
        self.0
    }
}

impl BitOr for InstanceFlags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// A bottom level, placed in the world. `S` is how it refers to that structure.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Instance<S = BottomLevel> {
    /// The bottom level.
    pub structure: S,
    /// From object to world: three rows, with the translation in the last column. No ray hits the
    /// instance unless this is finite and invertible. The default is the identity.
    pub transform: [[f32; 4]; 3],
    /// A ray sees the instance if its cull mask shares a bit with this. The default is all bits.
    pub mask: u8,
    /// 24 bits for shaders to read.
    pub custom_index: u32,
    /// 24 bits: the index of its first hit record.
    pub sbt_offset: u32,
    /// How its triangles face, and whether they are opaque.
    pub flags: InstanceFlags,
}

impl<S> Instance<S> {
    /// An instance at the origin that every ray sees, with hit record 0.
    pub fn new(structure: S) -> Self {
        let transform = [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]];
        let flags = InstanceFlags::default();
        Self { structure, transform, mask: u8::MAX, custom_index: 0, sbt_offset: 0, flags }
    }

    /// Sets [`Self::transform`].
    #[must_use]
    pub fn with_transform(self, transform: [[f32; 4]; 3]) -> Self {
        Self { transform, ..self }
    }

    /// Sets [`Self::sbt_offset`].
    #[must_use]
    pub fn with_sbt_offset(self, sbt_offset: u32) -> Self {
        Self { sbt_offset, ..self }
    }

    /// The same placement of another structure.
    pub fn with_structure<T>(&self, structure: T) -> Instance<T> {
        let Self { transform, mask, custom_index, sbt_offset, flags, .. } = *self;
        Instance { structure, transform, mask, custom_index, sbt_offset, flags }
    }

    /// Whether [`Self::transform`] is finite and invertible.
    pub fn is_invertible(&self) -> bool {
        let transform = self.object_to_world();
        transform.is_finite() && transform.matrix3.determinant() != 0.0
    }

    pub(super) fn object_to_world(&self) -> DAffine3 {
        let column = |column: usize| self.transform.map(|row| f64::from(row[column]));
        DAffine3::from_cols_array_2d(&std::array::from_fn(column))
    }
}

impl Instance<u64> {
    /// The size of a `VkAccelerationStructureInstanceKHR`.
    pub const VULKAN_BYTES: usize = 64;

    /// Reads a `VkAccelerationStructureInstanceKHR`. Its reference becomes [`Self::structure`].
    pub fn from_vulkan(bytes: &[u8; Self::VULKAN_BYTES]) -> Self {
        let dword = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        let row = |row: usize| std::array::from_fn(|it| f32::from_bits(dword(4 * row + it)));
        Self {
            transform: std::array::from_fn(row),
            custom_index: dword(12) & 0xFF_FFFF,
            mask: bytes[51],
            sbt_offset: dword(13) & 0xFF_FFFF,
            flags: InstanceFlags::from_bits_truncate(bytes[55]),
            structure: u64::from_le_bytes(bytes.as_chunks().0[7]),
        }
    }

    /// The reverse of [`Self::from_vulkan`].
    pub fn to_vulkan(&self) -> [u8; Self::VULKAN_BYTES] {
        let packed = [(self.custom_index, self.mask), (self.sbt_offset, self.flags.bits())]
            .map(|(low, high)| low & 0xFF_FFFF | u32::from(high) << 24);
        let dwords = self.transform.as_flattened().iter().map(|it| it.to_bits()).chain(packed);
        let mut bytes = dwords.flat_map(u32::to_le_bytes).chain(self.structure.to_le_bytes());
        std::array::from_fn(|_| bytes.next().expect("they add up to the size"))
    }
}
