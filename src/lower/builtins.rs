//! Reads builtins from a hardware stack and from the leaves that its hits point to.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Type, Value};
use rustc_hash::FxHashMap;

use super::emit::{Emitter, Memory};
use super::structures::{hit, instance, primitive, ray, ray_flags, stack, status};
use crate::isa::RayFormat;
use crate::{Intrinsic, MemoryRegion};

const HIT_KIND_FRONT: u32 = 0xFE;
const HIT_KIND_BACK: u32 = 0xFF;

/// The kinds of leaf that a hit can lie in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Geometry {
    Triangles,
    Procedural,
    Either,
}

impl Geometry {
    /// The geometry of a shader that serves both.
    pub(crate) fn or(self, other: Self) -> Self {
        if self == other { self } else { Self::Either }
    }
}

/// Reads the ray and one of its two hits. What it has loaded once it does not load again, so all
/// its code must run straight through.
pub(crate) struct HitReader {
    pub format: RayFormat,
    stack: Memory,
    committed: bool,
    geometry: Geometry,
    fields: FxHashMap<u32, Value>,
    /// Where the intersection shader left the kind that it reported.
    pub reported_kind: Option<Memory>,
    /// The ray flags that the pipeline adds, which a shader must not see.
    pub pipeline_flags: u32,
}

impl HitReader {
    pub(crate) fn new(
        format: RayFormat,
        stack: Memory,
        committed: bool,
        geometry: Geometry,
    ) -> Self {
        let fields = FxHashMap::default();
        Self { format, stack, committed, geometry, fields, reported_kind: None, pipeline_flags: 0 }
    }

    /// The value of a builtin with these constant arguments, or `None` for any other intrinsic.
    pub(crate) fn builtin(
        &mut self,
        e: &mut Emitter,
        builtin: Intrinsic,
        [first, second]: [u32; 2],
    ) -> Option<Value> {
        use Intrinsic::*;
        Some(match builtin {
            WorldRayOrigin => self.ray(e, F32, ray::ORIGIN + 4 * first),
            WorldRayDirection => self.ray(e, F32, ray::DIRECTION + 4 * first),
            ObjectRayOrigin => self.object_ray(e, ray::ORIGIN, first),
            ObjectRayDirection => self.object_ray(e, ray::DIRECTION, first),
            RayTMin => self.ray(e, F32, ray::T_MIN),
            RayTMax => self.hit(e, F32, hit::T),
            RayFlags => {
                let fields = ray::fields(self.format);
                let word = self.ray(e, I32, fields.flags);
                let flags = match fields.flags_shift {
                    0 => e.and(word, ray_flags::ALL),
                    shift => e.shift_right(word, shift),
                };
                if self.pipeline_flags == 0 {
                    return Some(flags);
                }
                let added = self.ray(e, I32, fields.instance_leaf);
                e.ins().bxor(flags, added)
            }
            CullMask => {
                let word = self.ray(e, I32, ray::fields(self.format).mask);
                e.shift_right(word, 16)
            }
            HitKind => self.hit_kind(e),
            PrimitiveId => self.primitive_id(e),
            GeometryIndex => {
                let leaf = self.leaf(e, hit::PRIMITIVE_LEAF);
                let word = e.load(I32, leaf.at(primitive::GEOMETRY_INDEX));
                e.and(word, 0xFF_FFFF)
            }
            InstanceId => self.instance(e, I32, instance::INDEX),
            InstanceCustomIndex => self.instance(e, I32, instance::CUSTOM_INDEX),
            ObjectToWorld => self.matrix(e, instance::OBJECT_TO_WORLD_COLUMNS, first, second),
            WorldToObject => self.matrix(e, instance::WORLD_TO_OBJECT_COLUMNS, first, second),
            TriangleVertex => self.vertex(e, first, second),
            _ => return None,
        })
    }

    pub(crate) fn ray(&mut self, e: &mut Emitter, ty: Type, offset: u32) -> Value {
        self.field(e, ty, stack::WORLD_RAY + offset)
    }

    pub(crate) fn hit(&mut self, e: &mut Emitter, ty: Type, offset: u32) -> Value {
        let hit = if self.committed { stack::COMMITTED_HIT } else { stack::POTENTIAL_HIT };
        self.field(e, ty, hit + offset)
    }

    /// The weight of a triangle's second vertex, or of its third.
    pub(crate) fn barycentric(&mut self, e: &mut Emitter, index: u32) -> Value {
        let stored = self.hit(e, F32, hit::BARYCENTRICS + 4 * index);
        if self.format == RayFormat::Addressed {
            return stored;
        }
        let bits = e.ins().bitcast(I32, MemFlagsData::new(), stored);
        let fraction = e.and(bits, hit::FRACTION);
        let steps = e.ins().fcvt_from_uint(F32, fraction);
        let step = e.ins().f32const(1.0 / hit::FRACTION as f32);
        e.ins().fmul(steps, step)
    }

    pub(crate) fn status_has(&mut self, e: &mut Emitter, bit: u32) -> Value {
        let status = self.hit(e, I32, hit::STATUS);
        e.test(status, bit)
    }

    pub(crate) fn instance(&mut self, e: &mut Emitter, ty: Type, offset: u32) -> Value {
        let leaf = self.leaf(e, hit::INSTANCE_LEAF);
        e.load(ty, leaf.at(offset))
    }

    fn field(&mut self, e: &mut Emitter, ty: Type, offset: u32) -> Value {
        *self.fields.entry(offset).or_insert_with(|| e.load(ty, self.stack.at(offset)))
    }

    fn leaf(&mut self, e: &mut Emitter, offset: u32) -> Memory {
        let packed = self.hit(e, I64, offset);
        let address = match self.format {
            // The hit has bits 47:6, and bit 47 is the sign.
            RayFormat::Addressed => {
                let at_top = e.shift_left(packed, 22);
                let unused = e.int(16);
                e.ins().sshr(at_top, unused)
            }
            RayFormat::Indexed => {
                let aligned = e.ins().iconst(I64, -64);
                e.ins().band(packed, aligned)
            }
        };
        e.constant_memory(address, MemoryRegion::Application)
    }

    fn matrix(&mut self, e: &mut Emitter, columns: [u32; 4], column: u32, row: u32) -> Value {
        self.instance(e, F32, columns[column as usize] + 4 * row)
    }

    fn object_ray(&mut self, e: &mut Emitter, vector: u32, axis: u32) -> Value {
        if !self.committed {
            return self.field(e, F32, stack::OBJECT_RAY + vector + 4 * axis);
        }
        // The object ray in the stack may be that of an instance that traversal entered later.
        let columns = instance::WORLD_TO_OBJECT_COLUMNS;
        let mut sum = (vector == ray::ORIGIN).then(|| self.matrix(e, columns, 3, axis));
        for column in 0..3 {
            let factor = self.matrix(e, columns, column, axis);
            let component = self.ray(e, F32, vector + 4 * column);
            sum = Some(match sum {
                Some(sum) => e.ins().fma(factor, component, sum),
                None => e.ins().fmul(factor, component),
            });
        }
        sum.expect("there are three columns")
    }

    /// Works out only the values that this reader's geometry can need.
    fn by_geometry(
        &mut self,
        e: &mut Emitter,
        triangle: impl FnOnce(&mut Self, &mut Emitter) -> Value,
        procedural: impl FnOnce(&mut Self, &mut Emitter) -> Value,
    ) -> Value {
        match self.geometry {
            Geometry::Triangles => triangle(self, e),
            Geometry::Procedural => procedural(self, e),
            Geometry::Either => {
                let is_triangle = self.status_has(e, status::TRIANGLE);
                let (triangle, procedural) = (triangle(self, e), procedural(self, e));
                e.ins().select(is_triangle, triangle, procedural)
            }
        }
    }

    fn hit_kind(&mut self, e: &mut Emitter) -> Value {
        let facing = |this: &mut Self, e: &mut Emitter| {
            let is_front = this.status_has(e, status::FRONT_FACE);
            e.choose(is_front, HIT_KIND_FRONT, HIT_KIND_BACK)
        };
        match self.reported_kind {
            Some(kind) => self.by_geometry(e, facing, |_, e| e.load(I32, kind)),
            None => facing(self, e),
        }
    }

    fn index_in_leaf(&mut self, e: &mut Emitter) -> Value {
        let status = self.hit(e, I32, hit::STATUS);
        let shifted = e.shift_right(status, status::INDEX_IN_LEAF_SHIFT);
        e.and(shifted, 0xF)
    }

    fn primitive_id(&mut self, e: &mut Emitter) -> Value {
        let leaf = self.leaf(e, hit::PRIMITIVE_LEAF);
        let offset = self.by_geometry(
            e,
            |_, e| e.int(0),
            |this, e| {
                let index = this.index_in_leaf(e);
                let offset = e.shift_left(index, 2);
                e.add(offset, (primitive::PROCEDURAL_INDICES - primitive::QUAD_FIRST_INDEX).into())
            },
        );
        let entry = within_leaf(e, leaf, offset);
        let first = e.load(I32, entry.at(primitive::QUAD_FIRST_INDEX));
        let plus_delta = |this: &mut Self, e: &mut Emitter| {
            let status = this.hit(e, I32, hit::STATUS);
            let delta = e.and(status, status::primitive_delta(this.format));
            e.ins().iadd(first, delta)
        };
        self.by_geometry(e, plus_delta, |_, _| first)
    }

    fn vertex(&mut self, e: &mut Emitter, corner: u32, axis: u32) -> Value {
        let leaf = self.leaf(e, hit::PRIMITIVE_LEAF);
        let choices = e.load(I32, leaf.at(primitive::QUAD_SECOND_TRIANGLE));
        let shifted = e.shift_right(choices, 16 + 2 * corner);
        let of_second = e.and(shifted, 3);
        let of_first = e.int(corner);
        let triangle = self.index_in_leaf(e);
        let is_first = e.compare(IntCC::Equal, triangle, 0);
        let vertex = e.ins().select(is_first, of_first, of_second);
        let vertex_bytes = e.int(12);
        let offset = e.ins().imul(vertex, vertex_bytes);
        let vertex = within_leaf(e, leaf, offset);
        e.load(F32, vertex.at(primitive::QUAD_VERTICES + 4 * axis))
    }
}

fn within_leaf(e: &mut Emitter, leaf: Memory, offset: Value) -> Memory {
    let address = e.index(leaf.base, offset);
    e.constant_memory(address, MemoryRegion::Application)
}
