//! The triangles, boxes and instances of a scene's acceleration structures.

use glam::{DAffine3, Vec3};

#[derive(Clone, Debug)]
pub(crate) struct Geometry {
    pub primitives: Primitives,
    pub opaque: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Primitives {
    Triangles(Vec<[Vec3; 3]>),
    /// The least and the greatest corner of each box.
    Boxes(Vec<[Vec3; 2]>),
}

#[derive(Clone, Debug)]
pub(crate) struct Instance {
    pub bottom_level: usize,
    pub object_to_world: DAffine3,
    pub mask: u8,
    pub custom_index: u32,
    pub sbt_offset: u32,
    /// `VkGeometryInstanceFlagsKHR`, whose bits are the hardware's too.
    pub flags: u8,
}
