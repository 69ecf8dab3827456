//! Encodes triangles, boxes and instances as the leaves of a hierarchy (raytracing.md 3.5).

use glam::{DAffine3, DVec3, Vec3};

use super::{BLOCK, Bounds, Leaf, NodeType};
use crate::scene::geometry::{Geometry, Instance, Primitives};

/// How triangles are stored. A hardware leaf has room for four vertices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Leaves {
    /// Neighbours with four vertices between them share a leaf, as in Level Zero's structures.
    Paired,
    /// Each triangle has a leaf, which Mesa's shaders rely on.
    Single,
}

const GEOMETRY_MASK: u32 = 0xFF << 24;
const OPAQUE: u32 = 1 << 30;
const FORCE_OPAQUE: u8 = 4;
const LAST_QUAD: u32 = 1 << 22;
const LAST_BOXES: u32 = !0 << 19;

fn floats(vectors: &[Vec3]) -> impl Iterator<Item = u32> {
    vectors.iter().flat_map(Vec3::to_array).map(f32::to_bits)
}

fn leaf(ty: NodeType, bounds: Bounds, dwords: impl Iterator<Item = u32>) -> Leaf {
    let mut bytes: Vec<_> = dwords.flat_map(u32::to_le_bytes).collect();
    bytes.resize(bytes.len().next_multiple_of(BLOCK), 0);
    Leaf { ty, bounds, bytes }
}

/// As in Vulkan, no ray hits a primitive with a NaN.
fn is_active(points: &[Vec3]) -> bool {
    !points.iter().any(|point| point.is_nan())
}

impl Geometry {
    /// The leaves of the geometry that has this index in its structure.
    pub(in crate::runtime) fn leaves(&self, index: u32, packing: Leaves) -> Vec<Leaf> {
        let header = [GEOMETRY_MASK | index, index | if self.opaque { OPAQUE } else { 0 }];
        let around = |points: &[Vec3]| Bounds::around(points.iter().map(|p| p.as_dvec3()));
        let mut leaves = Vec::new();
        match &self.primitives {
            Primitives::Boxes(boxes) => {
                for (primitive, corners) in (0..).zip(boxes).filter(|(_, c)| is_active(*c)) {
                    let dwords = header.into_iter().chain([LAST_BOXES | 1, primitive]);
                    leaves.push(leaf(NodeType::Procedural, around(corners), dwords));
                }
            }
            Primitives::Triangles(triangles) => {
                let mut active = (0..).zip(triangles).filter(|(_, t)| is_active(*t)).peekable();
                while let Some((primitive, &first)) = active.next() {
                    let pair = active.next_if_map(|next @ (other, &second)| {
                        let may_pair = packing == Leaves::Paired && other == primitive + 1;
                        quad(first, second).filter(|_| may_pair).ok_or(next)
                    });
                    let (vertices, second) = pair.unwrap_or(([0, 1, 2, 2].map(|i| first[i]), 0));
                    let dwords = header.into_iter().chain([primitive, LAST_QUAD | second]);
                    let dwords = dwords.chain(floats(&vertices));
                    leaves.push(leaf(NodeType::Quad, around(&vertices), dwords));
                }
            }
        }
        leaves
    }
}

/// The vertices of two consecutive triangles that need only four, and the bits that describe the
/// second: its distance from the first, and which vertices it has.
fn quad(first: [Vec3; 3], second: [Vec3; 3]) -> Option<([Vec3; 4], u32)> {
    let fourth = second.into_iter().find(|vertex| !first.contains(vertex))?;
    let vertices = [first[0], first[1], first[2], fourth];
    let [j0, j1, j2] = second.map(|vertex| vertices.iter().position(|&other| other == vertex));
    Some((vertices, 1 | (j0? << 16 | j1? << 18 | j2? << 20) as u32))
}

impl Instance {
    /// The leaf of the instance that has this index, over a structure with this root and bounds.
    pub(in crate::runtime) fn leaf(&self, index: u32, root: u64, bounds: Bounds) -> Leaf {
        let columns = |transform: DAffine3| {
            transform.to_cols_array_2d().map(|column| DVec3::from(column).as_vec3())
        };
        let mut to_world = columns(self.object_to_world);
        let mut to_object = columns(self.object_to_world.inverse());
        // Each matrix is followed by the translation of the other.
        std::mem::swap(&mut to_world[3], &mut to_object[3]);
        let (low, high) = (root as u32, (root >> 32) as u32 & 0xFFFF);
        let flags = u32::from(self.flags) << 16;
        // Intel calls this bit unused, but Mesa sets it.
        let opaque = if self.flags & FORCE_OPAQUE != 0 { OPAQUE } else { 0 };
        let dwords = [u32::from(self.mask) << 24, self.sbt_offset | opaque, low, high | flags]
            .into_iter()
            .chain(floats(&to_object))
            .chain([low, high, self.custom_index, index])
            .chain(floats(&to_world));
        let corners = bounds.corners().map(|corner| self.object_to_world.transform_point3(corner));
        leaf(NodeType::Instance, Bounds::around(corners), dwords)
    }
}
