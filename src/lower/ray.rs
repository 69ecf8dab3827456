//! Writes a ray into a hardware stack.

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, Value};

use super::emit::{Emitter, Memory};
use super::structures::{ray, ray_flags, stack};
use crate::abi::layout::globals;
use crate::ir::unsigned_constant;
use crate::isa::RayFormat;

/// The arguments that a trace and a ray query share.
pub(crate) struct Ray<'a> {
    pub structure: Value,
    pub flags: Value,
    pub cull_mask: Value,
    /// Origin, t_min, direction and t_max.
    pub geometry: &'a [Value],
    /// A trace's `sbt_offset`, `sbt_stride` and `miss_index`.
    pub records: Option<[Value; 3]>,
    /// The ray flags that the pipeline adds to the shader's own.
    pub pipeline_flags: u32,
}

impl<'a> Ray<'a> {
    /// How many arguments of `xe_trace_ray` come before the payload.
    pub(crate) const TRACE_ARGUMENTS: usize = 14;

    pub(crate) fn of_trace(arguments: &'a [Value], pipeline_flags: u32) -> Self {
        let records = Some([arguments[3], arguments[4], arguments[5]]);
        let geometry = &arguments[6..Self::TRACE_ARGUMENTS];
        Self {
            structure: arguments[0],
            flags: arguments[1],
            cull_mask: arguments[2],
            geometry,
            records,
            pipeline_flags,
        }
    }

    pub(crate) fn of_query(arguments: &'a [Value]) -> Self {
        let geometry = &arguments[4..];
        Self {
            structure: arguments[1],
            flags: arguments[2],
            cull_mask: arguments[3],
            geometry,
            records: None,
            pipeline_flags: 0,
        }
    }

    pub(crate) fn t_max(&self) -> Value {
        self.geometry[7]
    }

    /// Writes all 16 dwords of the world ray, in order, so that they merge into two messages.
    pub(crate) fn store(&self, e: &mut Emitter, format: RayFormat, stack: Memory) {
        let rest = match format {
            RayFormat::Addressed => self.addressed_fields(e),
            RayFormat::Indexed => self.indexed_fields(e),
        };
        for (offset, values) in [
            (ray::ORIGIN, &self.geometry[..3]),
            (ray::DIRECTION, &self.geometry[4..7]),
            (ray::T_MIN, &self.geometry[3..4]),
            (ray::T_MAX, &self.geometry[7..]),
            (ray::ROOT, rest.as_flattened()),
        ] {
            for (word, &value) in (0..).zip(values) {
                e.store(value, stack.at(stack::WORLD_RAY + offset + 4 * word));
            }
        }
    }

    /// All the ray's flags, and those that the pipeline added. The hardware ignores the world ray's
    /// instance leaf, so that keeps the latter.
    fn all_flags(&self, e: &mut Emitter, zero: Value) -> [Value; 2] {
        if self.pipeline_flags == 0 {
            return [self.flags, zero];
        }
        let pipeline_flags = e.int(self.pipeline_flags);
        let flags = e.ins().bor(self.flags, pipeline_flags);
        [flags, e.ins().bxor(flags, self.flags)]
    }

    /// The qwords of the root, the hit groups, the miss record and the instance leaf.
    fn addressed_fields(&self, e: &mut Emitter) -> [[Value; 2]; 4] {
        let zero = e.int(0);
        let [root_low, root_high] = halves(e, self.structure);
        let root_high = e.and(root_high, 0xFFFF);
        let [flags, added] = self.all_flags(e, zero);
        let root = [root_low, insert(e, Some(root_high), flags, ray_flags::ALL, 16)];
        let [hit_groups, miss_record] =
            self.records.map_or([[zero; 2]; 2], |indices| find_records(e, indices));
        [root, hit_groups, miss_record, [added, insert(e, None, self.cull_mask, 0xFF, 16)]]
    }

    /// The root, the instance leaf, the flags with the hit groups' index, and the miss record's.
    fn indexed_fields(&self, e: &mut Emitter) -> [[Value; 2]; 4] {
        let (zero, root) = (e.int(0), halves(e, self.structure));
        let [flags, added] = self.all_flags(e, zero);
        let flags = insert(e, None, flags, ray_flags::ALL, 0);
        let flags = insert(e, Some(flags), self.cull_mask, 0xFF, 16);
        let [hit_index, miss_index] =
            self.records.map_or([zero; 2], |[offset, multiplier, miss]| {
                let miss = insert(e, None, miss, 0xFFFF, 0);
                [insert(e, None, offset, 0xF, 0), insert(e, Some(miss), multiplier, 0xF, 16)]
            });
        [root, [added, zero], [flags, hit_index], [miss_index, zero]]
    }
}

/// The ray's fields for hit groups and for the miss record.
fn find_records(e: &mut Emitter, [offset, multiplier, miss]: [Value; 3]) -> [[Value; 2]; 2] {
    let globals = e.globals();
    let mut record = |table, stride, index, index_mask| {
        if constant(e, index, index_mask) == Some(0) {
            return [0, 4].map(|half| e.load(I32, globals.at(table + half)));
        }
        let table = e.load(I64, globals.at(table));
        let stride = e.load(I32, globals.at(stride));
        let index = e.and(index, index_mask);
        let offset = e.ins().imul(index, stride);
        let address = e.index(table, offset);
        halves(e, address)
    };
    let hit_groups = record(globals::HIT_TABLE, globals::HIT_STRIDE, offset, 0xF);
    let [miss_low, miss_high] = record(globals::MISS_TABLE, globals::MISS_STRIDE, miss, 0xFFFF);
    [hit_groups, [miss_low, insert(e, Some(miss_high), multiplier, 0xF, 24)]]
}

/// Most arguments are constants. Folding them here halves the code that later passes walk.
fn constant(e: &Emitter, value: Value, mask: u32) -> Option<u32> {
    unsigned_constant(&e.func.dfg, value).map(|bits| bits as u32 & mask)
}

/// `word | (value & mask) << shift`
fn insert(e: &mut Emitter, word: Option<Value>, value: Value, mask: u32, shift: u32) -> Value {
    let field = match (constant(e, value, mask), word) {
        (Some(0), Some(word)) => return word,
        (Some(bits), _) => e.int(bits << shift),
        (None, _) => {
            let bits = e.and(value, mask);
            e.shift_left(bits, shift)
        }
    };
    word.map_or(field, |word| e.ins().bor(word, field))
}

fn halves(e: &mut Emitter, value: Value) -> [Value; 2] {
    let high = e.shift_right(value, 32);
    [value, high].map(|half| e.ins().ireduce(I32, half))
}

/// 1 if a shader's distance `t` is no number, or lies outside the ray's interval.
pub(crate) fn is_outside(e: &mut Emitter, t: Value, t_min: Value, t_max: Value) -> Value {
    let too_near = e.ins().fcmp(FloatCC::UnorderedOrLessThan, t, t_min);
    let too_far = e.ins().fcmp(FloatCC::GreaterThan, t, t_max);
    e.ins().bor(too_near, too_far)
}
