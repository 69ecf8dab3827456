//! The triangles, boxes and instances of a scene's acceleration structures.

use crate::bvh::{self, Leaves};

#[derive(Clone, Debug)]
pub(crate) struct Geometry {
    pub primitives: Primitives,
    pub opaque: bool,
}

/// What a [`bvh::Primitives`] borrows.
#[derive(Clone, Debug)]
pub(crate) enum Primitives {
    Triangles {
        vertices: Vec<[f32; 3]>,
        indices: Option<Vec<[u32; 3]>>,
    },
    /// The least and the greatest corner of each box.
    Boxes(Vec<[[f32; 3]; 2]>),
}

/// It refers to its bottom level by index.
pub(crate) type Instance = bvh::Instance<usize>;

impl Geometry {
    pub(super) fn for_builder(&self, leaves: Leaves) -> bvh::Geometry<'_> {
        let geometry = match &self.primitives {
            Primitives::Triangles { vertices, indices: Some(indices) } => {
                bvh::Geometry::indexed_triangles(vertices, indices)
            }
            Primitives::Triangles { vertices, indices: None } => bvh::Geometry::triangles(vertices),
            Primitives::Boxes(corners) => bvh::Geometry::boxes(corners),
        };
        bvh::Geometry { opaque: self.opaque, leaves, ..geometry }
    }
}
