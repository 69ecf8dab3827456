//! Encodes triangles, boxes and instances as the leaves of a hierarchy (raytracing.md 3.5).

use glam::{DAffine3, DVec3};

use super::nodes::{EncodedLeaf, NodeType};
use super::{Bounds, Bvh, Geometry, Instance, InstanceFlags, Leaves, Primitives};
use crate::isa::RayFormat;
use crate::{Error, ErrorKind, Result};

type Point = [f32; 3];

const GEOMETRY_MASK: u32 = 0xFF << 24;
const OPAQUE: u32 = 1 << 30;
const LAST_QUAD: u32 = 1 << 22;
const LAST_BOXES: u32 = !0 << 19;
/// A leaf has 24 bits for a geometry's index, and Vulkan as many for an instance's numbers.
const MAX_INDEX: u32 = (1 << 24) - 1;
/// Vulkan's least `maxPrimitiveCount`. It keeps a node's distance to its children within 31 bits.
const MAX_PRIMITIVES: usize = (1 << 29) - 1;

/// The leaves of one structure. Each is encoded from the input only when it is written.
pub(super) enum LeafList<'a> {
    Primitives(&'a [Geometry<'a>], Vec<PrimitiveLeaf>),
    /// With the indices of the instances that a ray can hit.
    Instances(&'a [Instance], Vec<u32>, RayFormat),
}

pub(super) struct PrimitiveLeaf {
    geometry: u32,
    primitive: u32,
    /// Whether the next triangle is in the leaf too.
    is_pair: bool,
}

impl<'a> LeafList<'a> {
    pub(super) fn of_geometries(geometries: &'a [Geometry<'a>]) -> Result<Self> {
        check_geometries(geometries)?;
        let mut leaves = Vec::new();
        for (geometry, &Geometry { primitives, leaves: packing, .. }) in (0..).zip(geometries) {
            let is_active =
                |&it: &u32| !primitives.points(it).as_flattened().iter().any(|x| x.is_nan());
            let mut active = (0..primitives.len() as u32).filter(is_active).peekable();
            let may_pair = packing == Leaves::Paired && !primitives.are_boxes();
            while let Some(primitive) = active.next() {
                let fits = |&next: &u32| {
                    may_pair && next == primitive + 1 && primitives.pair(primitive).is_some()
                };
                leaves.push(PrimitiveLeaf {
                    geometry,
                    primitive,
                    is_pair: active.next_if(fits).is_some(),
                });
            }
        }
        Ok(Self::Primitives(geometries, leaves))
    }

    pub(super) fn of_instances(format: RayFormat, instances: &'a [Instance]) -> Result<Self> {
        check_count(instances.len(), MAX_INDEX as usize, "instances")?;
        let mut active = Vec::new();
        for (index, instance) in (0..).zip(instances) {
            let Instance { structure, custom_index, sbt_offset, .. } = *instance;
            if custom_index.max(sbt_offset) > MAX_INDEX {
                return Err(invalid(format!(
                    "the `custom_index` and `sbt_offset` of instance {index} must fit in 24 bits"
                )));
            }
            if !structure.root.is_multiple_of(Bvh::ALIGNMENT) {
                return Err(invalid(format!(
                    "the root of instance {index} must be at a multiple of {}",
                    Bvh::ALIGNMENT
                )));
            }
            if structure.root != 0 && !structure.bounds.is_empty() && instance.is_invertible() {
                active.push(index);
            }
        }
        Ok(Self::Instances(instances, active, format))
    }

    pub(super) fn len(&self) -> u32 {
        match self {
            Self::Primitives(_, leaves) => leaves.len() as u32,
            Self::Instances(_, active, _) => active.len() as u32,
        }
    }

    pub(super) fn ty(&self) -> NodeType {
        match self {
            Self::Primitives([first, ..], _) if first.primitives.are_boxes() => {
                NodeType::Procedural
            }
            Self::Primitives(..) => NodeType::Quad,
            Self::Instances(..) => NodeType::Instance,
        }
    }

    pub(super) fn bounds(&self, leaf: u32) -> Bounds {
        match self {
            Self::Primitives(geometries, leaves) => {
                Bounds::of_points(&leaves[leaf as usize].quad(geometries).0)
            }
            Self::Instances(instances, active, _) => {
                let instance = &instances[active[leaf as usize] as usize];
                let (transform, corners) =
                    (instance.object_to_world(), instance.structure.bounds.corners());
                Bounds::around(corners.map(|corner| transform.transform_point3(corner)))
            }
        }
    }

    pub(super) fn encode(&self, leaf: u32) -> EncodedLeaf {
        match self {
            Self::Primitives(geometries, leaves) => leaves[leaf as usize].encode(geometries),
            Self::Instances(instances, active, format) => {
                let index = active[leaf as usize];
                encode_instance(*format, &instances[index as usize], index)
            }
        }
    }
}

fn check_geometries(geometries: &[Geometry]) -> Result<()> {
    check_count(geometries.len(), MAX_INDEX as usize, "geometries")?;
    let primitives = geometries.iter().fold(0, |sum, it| it.primitives.len().saturating_add(sum));
    check_count(primitives, MAX_PRIMITIVES, "primitives")?;
    for (index, Geometry { primitives, .. }) in geometries.iter().enumerate() {
        let problem = match *primitives {
            _ if primitives.are_boxes() != geometries[0].primitives.are_boxes() => {
                "differs from the first: a structure holds either triangles or boxes".to_owned()
            }
            Primitives::Triangles(vertices) if !vertices.len().is_multiple_of(3) => {
                format!("has {} vertices, which is not three for each triangle", vertices.len())
            }
            Primitives::IndexedTriangles { vertices, indices }
                if let Some(&last) = indices.as_flattened().iter().max()
                    && last as usize >= vertices.len() =>
            {
                format!("has the index {last}, but only {} vertices", vertices.len())
            }
            _ => continue,
        };
        return Err(invalid(format!("geometry {index} {problem}")));
    }
    Ok(())
}

fn check_count(count: usize, most: usize, what: &str) -> Result<()> {
    if count > most {
        return Err(Error::new(
            ErrorKind::Limit,
            format!("a structure has {count} {what}, but can have at most {most}"),
        ));
    }
    Ok(())
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

impl Primitives<'_> {
    fn are_boxes(self) -> bool {
        matches!(self, Self::Boxes(_))
    }

    pub(crate) fn len(self) -> usize {
        match self {
            Self::Triangles(vertices) => vertices.len() / 3,
            Self::IndexedTriangles { indices, .. } => indices.len(),
            Self::Boxes(boxes) => boxes.len(),
        }
    }

    /// A triangle's vertices, or a box's corners with the second one twice.
    pub(crate) fn points(self, primitive: u32) -> [Point; 3] {
        let index = primitive as usize;
        match self {
            Self::Triangles(vertices) => vertices.as_chunks().0[index],
            Self::IndexedTriangles { vertices, indices } => {
                indices[index].map(|it| vertices[it as usize])
            }
            Self::Boxes(boxes) => [0, 1, 1].map(|corner| boxes[index][corner]),
        }
    }

    /// The vertices of a triangle and the next, if they need only four, and the bits that describe
    /// the second: its distance from the first, and which vertices it has.
    fn pair(self, primitive: u32) -> Option<([Point; 4], u32)> {
        let (first, second) = (self.points(primitive), self.points(primitive + 1));
        let fourth = second.into_iter().find(|vertex| !first.contains(vertex))?;
        let vertices = [first[0], first[1], first[2], fourth];
        let [j0, j1, j2] = second.map(|vertex| vertices.iter().position(|&other| other == vertex));
        Some((vertices, 1 | (j0? << 16 | j1? << 18 | j2? << 20) as u32))
    }
}

impl PrimitiveLeaf {
    /// As [`Primitives::pair`], with no bits for a single primitive.
    fn quad(&self, geometries: &[Geometry]) -> ([Point; 4], u32) {
        let primitives = geometries[self.geometry as usize].primitives;
        self.is_pair.then(|| primitives.pair(self.primitive)).flatten().unwrap_or_else(|| {
            let [a, b, c] = primitives.points(self.primitive);
            ([a, b, c, c], 0)
        })
    }

    fn encode(&self, geometries: &[Geometry]) -> EncodedLeaf {
        let Geometry { primitives, opaque, .. } = geometries[self.geometry as usize];
        let header =
            [GEOMETRY_MASK | self.geometry, self.geometry | if opaque { OPAQUE } else { 0 }];
        if primitives.are_boxes() {
            return pack(header.into_iter().chain([LAST_BOXES | 1, self.primitive]));
        }
        let (vertices, second) = self.quad(geometries);
        pack(
            header.into_iter().chain([self.primitive, LAST_QUAD | second]).chain(floats(&vertices)),
        )
    }
}

fn encode_instance(format: RayFormat, instance: &Instance, index: u32) -> EncodedLeaf {
    let Instance { structure, mask, custom_index, sbt_offset, flags, .. } = *instance;
    let columns = |transform: DAffine3| {
        transform.to_cols_array_2d().map(|column| DVec3::from(column).as_vec3().to_array())
    };
    let transform = instance.object_to_world();
    let (mut to_world, mut to_object) = (columns(transform), columns(transform.inverse()));
    // Each matrix is followed by the translation of the other.
    std::mem::swap(&mut to_world[3], &mut to_object[3]);
    let high_bits = if format == RayFormat::Indexed { u32::MAX } else { 0xFFFF };
    let (low, high) = (structure.root as u32, (structure.root >> 32) as u32 & high_bits);
    // Intel calls this bit unused, but Mesa sets it.
    let opaque = if flags | InstanceFlags::FORCE_OPAQUE == flags { OPAQUE } else { 0 };
    let (mask, flags) = (u32::from(mask) << 24, u32::from(flags.bits()));
    let first = match format {
        RayFormat::Addressed => [mask, sbt_offset | opaque, low, high | flags << 16],
        RayFormat::Indexed => [mask | sbt_offset, flags | opaque, low, high],
    };
    let first = first.into_iter().chain(floats(&to_object));
    pack(first.chain([low, high, custom_index, index]).chain(floats(&to_world)))
}

fn floats(points: &[Point]) -> impl Iterator<Item = u32> {
    points.as_flattened().iter().map(|float| float.to_bits())
}

fn pack(dwords: impl Iterator<Item = u32>) -> EncodedLeaf {
    let mut bytes = [0; _];
    for (place, dword) in bytes.as_chunks_mut().0.iter_mut().zip(dwords) {
        *place = dword.to_le_bytes();
    }
    bytes
}
