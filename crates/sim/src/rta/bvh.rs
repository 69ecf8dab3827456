//! The nodes and leaves of a hierarchy, and what a ray makes of them (raytracing.md 3.5).

use smallvec::SmallVec;
use xelift_isa::RayFormat::{self, Indexed};

use super::line::Line;
use super::{Fields, refuse};
use crate::fault::Result;
use crate::memory::Memory;

pub(super) const BLOCK: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NodeType {
    Internal = 0,
    Instance = 1,
    Procedural = 3,
    Quad = 4,
}

/// A child whose box a ray passes through.
#[derive(Clone, Copy)]
pub(super) struct Child {
    pub address: u64,
    pub ty: NodeType,
    pub first_primitive: u32,
    /// Where the ray enters the box.
    pub t: f32,
}

/// The children of an internal node that a ray meets, whatever its `t_max`.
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
    let steps = [18, 19, 20].map(|at| 2_f64.powi(i32::from(bytes[at] as i8) - 8));
    let mut next = node.wrapping_add_signed(i64::from(fields.u32(12) as i32) * BLOCK as i64);
    for child in 0..6 {
        let (address, details) = (next, bytes[22 + child]);
        next = next.wrapping_add(u64::from(details & 3) * BLOCK);
        let grid = |axis: usize| (bytes[28 + 12 * axis + child], bytes[34 + 12 * axis + child]);
        if (0..3).map(grid).any(|(lower, upper)| lower > upper) {
            continue;
        }
        let planes = |axis: usize| {
            let (lower, upper) = grid(axis);
            let plane = |byte: u8| (f64::from(corner[axis]) + f64::from(byte) * steps[axis]) as f32;
            [plane(lower), plane(upper)]
        };
        if let Some(enter) = line.enter(planes) {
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
    format: RayFormat,
    fields: Fields<128>,
}

impl Instance {
    pub fn read(format: RayFormat, memory: &Memory, address: u64) -> Result<Self> {
        Ok(Self { address, format, fields: Fields::read(memory, address)? })
    }

    pub fn mask(&self) -> u8 {
        self.fields.0[3]
    }

    pub fn contribution(&self) -> u32 {
        self.fields.u32(if self.format == Indexed { 0 } else { 4 }) & 0xFF_FFFF
    }

    pub fn root(&self) -> u64 {
        self.fields.address(8, self.format)
    }

    pub fn has(&self, flag: InstanceFlag) -> bool {
        self.fields.0[if self.format == Indexed { 4 } else { 14 }] >> flag as u8 & 1 == 1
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

    pub fn index_delta(&self, format: RayFormat, triangle: u32) -> u32 {
        triangle * (self.fields.u32(12) & if format == Indexed { 0x1F } else { 0xFFFF })
    }

    pub fn vertices(&self, triangle: u32) -> [[f32; 3]; 3] {
        let corners = if triangle == 0 { 0b10_01_00 } else { self.fields.u32(12) >> 16 };
        [0, 2, 4].map(|shift| self.fields.vector(16 + 12 * (corners >> shift & 3) as usize))
    }
}
