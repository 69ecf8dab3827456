//! The nodes and leaves of a hierarchy, and what a ray makes of them (raytracing.md 3.5).

use smallvec::SmallVec;

use super::stack::MemRay;
use super::{Fields, refuse};
use crate::sim::fault::Result;
use crate::sim::memory::Memory;

pub(super) const BLOCK: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NodeType {
    Internal = 0,
    Instance = 1,
    Procedural = 3,
    Quad = 4,
}

/// A ray in the precision that it is tested in, which keeps rounding from opening cracks.
pub(super) struct Line {
    origin: [f64; 3],
    direction: [f64; 3],
    t_min: f64,
    mask: u8,
}

impl Line {
    pub fn of(ray: &MemRay) -> Self {
        let (origin, direction) = (ray.origin().map(f64::from), ray.direction().map(f64::from));
        Self { origin, direction, t_min: ray.t_min().into(), mask: ray.mask() }
    }

    /// A ray with a NaN or an infinity would pass through every box.
    pub fn is_finite(&self) -> bool {
        self.origin.iter().chain(&self.direction).all(|value| value.is_finite())
            && !self.t_min.is_nan()
    }
}

/// A child whose box a ray passes through.
#[derive(Clone, Copy)]
pub(super) struct Child {
    pub address: u64,
    pub ty: NodeType,
    pub first_primitive: u32,
    /// Where the ray enters the box.
    pub t: f64,
}

/// The children of an internal node that a ray meets, however far it goes.
pub(super) fn children(memory: &Memory, node: u64, line: &Line) -> Result<SmallVec<[Child; 6]>> {
    if !node.is_multiple_of(BLOCK) {
        return Err(refuse(format!("the node at {node:#x} is not 64-aligned")));
    }
    let fields = Fields::<64>::read(memory, node)?;
    let bytes = &fields.0;
    let mut children = SmallVec::new();
    if bytes[21] & line.mask == 0 {
        return Ok(children);
    }
    let corner = fields.vector(0);
    let step =
        |axis: usize| f64::from_bits(((1023 - 8 + bytes[18 + axis] as i8 as i64) as u64) << 52);
    let steps = [step(0), step(1), step(2)];
    let mut next = node.wrapping_add_signed(i64::from(fields.u32(12) as i32) * BLOCK as i64);
    for child in 0..6 {
        let (address, details) = (next, bytes[22 + child]);
        next = next.wrapping_add(u64::from(details & 3) * BLOCK);
        let (mut enter, mut leave, mut axis) = (line.t_min, f64::INFINITY, 0);
        while axis < 3 && enter <= leave {
            let (lower, upper) = (bytes[28 + 12 * axis + child], bytes[34 + 12 * axis + child]);
            let offset = corner[axis] as f64 - line.origin[axis];
            let t_lower = (offset + lower as f64 * steps[axis]) / line.direction[axis];
            let t_upper = (offset + upper as f64 * steps[axis]) / line.direction[axis];
            let backwards = line.direction[axis].is_sign_negative();
            let (near, far) = if backwards { (t_upper, t_lower) } else { (t_lower, t_upper) };
            // A ray that lies in one of the planes gives a NaN, which changes nothing here.
            enter = if near > enter { near } else { enter };
            leave = if far < leave { far } else { leave };
            if lower > upper {
                leave = f64::NAN;
            }
            axis += 1;
        }
        if enter <= leave && enter < f64::INFINITY {
            let field = details >> 2 & 15;
            let (code, first_primitive) =
                if bytes[16] == 0 { (field, 0) } else { (bytes[16], field) };
            let ty = [NodeType::Internal, NodeType::Instance, NodeType::Procedural, NodeType::Quad]
                .into_iter()
                .find(|&ty| ty as u8 == code)
                .ok_or_else(|| {
                    refuse(format!("the node at {node:#x} has a child of type {code}"))
                })?;
            children.push(Child { address, ty, first_primitive: first_primitive.into(), t: enter });
        }
    }
    Ok(children)
}

#[derive(Clone, Copy)]
pub(super) enum InstanceFlag {
    NoCulling,
    FlipFacing,
    Opaque,
    NotOpaque,
}

pub(super) struct Instance {
    pub address: u64,
    fields: Fields<128>,
}

impl Instance {
    pub fn read(memory: &Memory, address: u64) -> Result<Self> {
        Ok(Self { address, fields: Fields::read(memory, address)? })
    }

    pub fn mask(&self) -> u8 {
        self.fields.0[3]
    }

    pub fn contribution(&self) -> u32 {
        self.fields.u32(4) & 0xFF_FFFF
    }

    pub fn root(&self) -> u64 {
        self.fields.address(8)
    }

    pub fn has(&self, flag: InstanceFlag) -> bool {
        self.fields.0[14] >> flag as u8 & 1 == 1
    }

    /// A point and a direction in object space.
    pub fn to_object(&self, point: [f32; 3], direction: [f32; 3]) -> ([f32; 3], [f32; 3]) {
        let columns = [16, 28, 40, 116].map(|at| self.fields.vector(at));
        let apply = |[x, y, z]: [f32; 3], w: f64| {
            [0, 1, 2].map(|row| {
                let entry = |column: usize| f64::from(columns[column][row]);
                (entry(0) * x as f64 + entry(1) * y as f64 + entry(2) * z as f64 + entry(3) * w)
                    as f32
            })
        };
        (apply(point, 1.0), apply(direction, 0.0))
    }
}

/// A quad or procedural leaf.
pub(super) struct Leaf {
    pub address: u64,
    fields: Fields<64>,
}

/// Where a ray meets a triangle.
pub(super) struct Crossing {
    /// t, u and v.
    pub parameters: [f32; 3],
    /// Before any flipping by the instance.
    pub is_front_face: bool,
}

impl Leaf {
    pub fn read(memory: &Memory, address: u64) -> Result<Self> {
        Ok(Self { address, fields: Fields::read(memory, address)? })
    }

    pub fn shader_index(&self) -> u32 {
        self.fields.u32(0) & 0xFF_FFFF
    }

    pub fn mask(&self) -> u8 {
        self.fields.0[3]
    }

    pub fn is_culled_by_opacity(&self) -> bool {
        self.fields.u32(4) >> 29 & 1 == 0
    }

    pub fn is_opaque(&self) -> bool {
        self.fields.u32(4) >> 30 & 1 == 1
    }

    /// How many primitives it has, and whether the one at `index` ends its list.
    pub fn extent(&self, ty: NodeType, index: u32) -> (u32, bool) {
        if ty == NodeType::Quad {
            let bits = self.fields.u32(12);
            let count = if bits >> 16 & 0x3F == 0 { 1 } else { 2 };
            (count, index + 1 >= count && bits >> 22 & 1 == 1)
        } else {
            let bits = self.fields.u32(8);
            (bits & 15, bits >> 19 >> index & 1 == 1)
        }
    }

    pub fn index_delta(&self, triangle: u32) -> u32 {
        triangle * (self.fields.u32(12) & 0xFFFF)
    }

    /// Möller and Trumbore's test, with edges inside.
    pub fn cross(&self, triangle: u32, line: &Line) -> Option<Crossing> {
        let corners = if triangle == 0 { 0b10_01_00 } else { self.fields.u32(12) >> 16 };
        let vertex = |corner: u32| {
            let [x, y, z] = self.fields.vector(16 + 12 * (corners >> (2 * corner) & 3) as usize);
            [x as f64, y as f64, z as f64]
        };
        let base = vertex(0);
        let (edge1, edge2) = (subtract(vertex(1), base), subtract(vertex(2), base));
        let (normal, start) = (cross(edge1, edge2), subtract(line.origin, base));
        let (determinant, moment) = (-dot(line.direction, normal), cross(start, line.direction));
        let u = dot(edge2, moment) / determinant;
        let v = -dot(edge1, moment) / determinant;
        let t = dot(start, normal) / determinant;
        let parameters = [t as f32, u.abs() as f32, v.abs() as f32];
        (u >= 0.0 && v >= 0.0 && u + v <= 1.0 && t >= line.t_min)
            .then_some(Crossing { parameters, is_front_face: determinant > 0.0 })
    }
}

fn subtract(a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
    [a[0] - b[0], a[1] - b[1], a[2] - b[2]]
}

fn dot(a: [f64; 3], b: [f64; 3]) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn cross(a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}
