//! Lowers ray queries to synchronous traces.
//!
//! Each query keeps an image of the hardware stack in its own stack slot, which promotion turns into
//! registers, and every getter reads that image. Only proceeding needs the lane's one real sync
//! stack. If another query or another thread may have used that since, the query is *displaced*,
//! and copies its whole image in and out. An array of queries that is indexed at run time stays in
//! memory, and all its queries count as displaced.

mod displacement;
mod path_facts;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, I8, I32, I64};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, StackSlot, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::builtins::{Geometry, HitReader};
use super::emit::{Emitter, Memory, constant_argument};
use super::info::{Pointer, Root, ShaderInfo};
use super::ray::{Ray, is_outside};
use super::structures::{control, hit, instance, ray, ray_flags, stack, status};
use crate::abi::layout::stacks::HARDWARE_STACK_BYTES;
use crate::debug::Finding;
use crate::isa::RayFormat;
use crate::{Error, ErrorKind, Intrinsic, MemoryRegion, Result};

/// u32, after the image: the control value of the next message.
const CONTROL: u32 = HARDWARE_STACK_BYTES;
/// u32: not zero once the traversal is over.
const FINISHED: u32 = CONTROL + 4;
/// The size of a query's state, and so the stride of an array of queries.
pub(crate) const STATE_BYTES: u32 = FINISHED + 12;

/// A hit, in the types that the getters read it in.
const HIT_FIELDS: [(Type, u32); 6] = [
    (F32, hit::T),
    (F32, hit::BARYCENTRICS),
    (F32, hit::BARYCENTRICS + 4),
    (I32, hit::STATUS),
    (I64, hit::PRIMITIVE_LEAF),
    (I64, hit::INSTANCE_LEAF),
];

/// Where a query's state lies.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Query {
    slot: StackSlot,
    /// `None` for any element of an array that is indexed at run time.
    offset: Option<u32>,
}

pub(crate) fn is_query(intrinsic: Intrinsic) -> bool {
    intrinsic.class() == crate::ir::Class::Query
}

/// Lowers every query operation of a function. Returns where displaced queries proceed.
pub(crate) fn lower(
    function: &mut Function,
    info: &ShaderInfo,
    format: RayFormat,
) -> Result<Vec<Finding>> {
    let (operations, mut copied) = (identify(function, info)?, Vec::new());
    if operations.is_empty() {
        return Ok(copied);
    }
    // A query that is chosen at run time could be any slot.
    let known: Option<FxHashSet<_>> = operations.values().map(|it| Some((*it)?.slot)).collect();
    for (slot, data) in &mut function.sized_stack_slots {
        if data.size > 0 && known.as_ref().is_none_or(|known| known.contains(&slot)) {
            data.size = data.size.max(STATE_BYTES);
            data.align_shift = data.align_shift.max(3);
        }
    }
    let query_of = |call| operations[&call].expect("every query is known");
    let findings = known.map(|_| displacement::analyze(function, info, query_of));
    for &(query, block) in findings.iter().flat_map(|it| &it.dead_at) {
        let first = function.layout.first_inst(block).expect("a block has a terminator");
        forget(&mut Emitter::before(function, first), format, query);
    }

    // Last first, so that splitting a block moves each instruction only once.
    for &(call, intrinsic) in info.calls.iter().rev() {
        let Some(query) = operations.get(&call) else { continue };
        let known = findings.as_ref().zip(*query);
        let is_displaced = known.is_none_or(|(all, it)| all.displaced.contains(&it));
        let arguments = function.dfg.inst_args(call).to_vec();
        let e = &mut Emitter::before(function, call);
        let state = e.local(arguments[0]);
        match intrinsic {
            Intrinsic::QueryProceed => {
                let cause = match known {
                    Some((_, Query { offset: Some(_), .. })) => {
                        "this query is copied in and out at each step, since another query, a trace or a call can come between its steps"
                    }
                    _ => {
                        "this query is copied in and out at each step, since it is chosen at run time"
                    }
                };
                copied.extend(is_displaced.then(|| (e.func.srcloc(call), cause)));
                proceed(e, call, state, is_displaced);
                continue;
            }
            Intrinsic::QueryInitialize => {
                initialize(e, format, &Ray::of_query(&arguments), state, is_displaced);
            }
            // Any other query is overwritten in full before it is read.
            Intrinsic::QueryDiscard => {
                known
                    .filter(|(all, it)| all.guarded.contains(it))
                    .inspect(|it| forget(e, format, it.1));
            }
            Intrinsic::QueryConfirm => commit(e, format, state),
            Intrinsic::QueryGenerate => {
                generate(e, format, call, state, arguments[1]);
                continue;
            }
            Intrinsic::QueryTerminate => set(e, 1, state.at(FINISHED)),
            _ => {
                let constants = [1, 2, 3].map(|position| constant_argument(e.func, call, position));
                let value = get(e, format, state, intrinsic, constants);
                e.replace(call, &[value]);
                continue;
            }
        }
        e.replace(call, &[]);
    }
    Ok(copied)
}

/// The query that each operation acts on, unless even its slot is chosen at run time.
type Operations = FxHashMap<Inst, Option<Query>>;

fn identify(function: &Function, info: &ShaderInfo) -> Result<Operations> {
    let query = |call| {
        let Some(pointer) = info.pointer(&function.dfg, function.dfg.inst_args(call)[0]) else {
            return Ok(None);
        };
        query_at(function, pointer).map(Some).ok_or_else(|| {
            Error::new(ErrorKind::Invalid, "a ray query needs a stack slot of its own")
                .with_help(format!(
                    "pass the address of a slot that is not empty, a choice between several, or \
                     an element of a slot with {STATE_BYTES} bytes for each query"
                ))
                .at(function, call)
        })
    };
    let calls = info.calls.iter().filter(|call| is_query(call.1));
    let mut operations: Operations =
        calls.map(|&(call, _)| Ok((call, query(call)?))).collect::<Result<_>>()?;

    // A dynamic index may name the same query as a constant one.
    let dynamic = operations.values().flatten().filter(|query| query.offset.is_none());
    let indexed: FxHashSet<_> = dynamic.map(|query| query.slot).collect();
    for query in operations.values_mut().flatten().filter(|query| indexed.contains(&query.slot)) {
        query.offset = None;
    }
    Ok(operations)
}

fn query_at(function: &Function, pointer: Pointer) -> Option<Query> {
    let Root::Slot(slot) = pointer.root else { return None };
    let size = function.sized_stack_slots[slot].size;
    let offset = pointer.offset.map(u32::try_from).transpose().ok()?;
    let fits = match offset {
        Some(0) => size > 0,
        Some(offset) => offset % STATE_BYTES == 0 && offset / STATE_BYTES < size / STATE_BYTES,
        None => size >= STATE_BYTES,
    };
    fits.then_some(Query { slot, offset })
}

fn set(e: &mut Emitter, value: u32, to: Memory) {
    let value = e.int(value);
    e.store(value, to);
}

fn sync_stack(e: &mut Emitter) -> Memory {
    let base = e.read(Intrinsic::SyncStackPtr, &[]);
    e.memory(base, MemoryRegion::SyncStack)
}

fn copy_hit(e: &mut Emitter, from: Memory, to: Memory) {
    for (value, offset) in HIT_FIELDS.map(|(ty, offset)| (e.load(ty, from.at(offset)), offset)) {
        e.store(value, to.at(offset));
    }
}

fn copy_hits(e: &mut Emitter, from: Memory, to: Memory) {
    for hit in [stack::COMMITTED_HIT, stack::POTENTIAL_HIT] {
        copy_hit(e, from.at(hit), to.at(hit));
    }
}

fn set_status(e: &mut Emitter, state: Memory, bit: u32) {
    let field = state.at(stack::POTENTIAL_HIT + hit::STATUS);
    let status = e.load(I32, field);
    let status = e.or(status, bit);
    e.store(status, field);
}

fn initialize(e: &mut Emitter, format: RayFormat, ray: &Ray, state: Memory, is_displaced: bool) {
    // The whole image, so that nothing of an earlier traversal stays alive.
    for (ty, offset) in HIT_FIELDS {
        let zero = e.ins().iconst(ty.as_int(), 0);
        e.store(zero, state.at(stack::COMMITTED_HIT + offset));
        e.store(zero, state.at(stack::POTENTIAL_HIT + offset));
    }
    for offset in (stack::OBJECT_RAY..HARDWARE_STACK_BYTES).step_by(4) {
        set(e, 0, state.at(offset));
    }
    e.store(ray.t_max(), state.at(stack::COMMITTED_HIT + hit::T));
    ray.store(e, format, state);
    set(e, control::INITIAL, state.at(CONTROL));
    set(e, 0, state.at(FINISHED));
    if !is_displaced {
        let stack = sync_stack(e);
        ray.store(e, format, stack);
    }
}

/// Overwrites a query's image with constants, so that nothing of it stays alive up to here.
fn forget(e: &mut Emitter, format: RayFormat, query: Query) {
    let (structure, zero, geometry) =
        (e.ins().iconst(I64, 0), e.int(0), [e.ins().f32const(0.0); 8]);
    let ray = Ray {
        structure,
        flags: zero,
        cull_mask: zero,
        geometry: &geometry,
        records: None,
        pipeline_flags: 0,
    };
    let state =
        e.stack_slot(query.slot).at(query.offset.expect("only a known query is found dead"));
    initialize(e, format, &ray, state, true);
}

fn proceed(e: &mut Emitter, call: Inst, state: Memory, is_displaced: bool) {
    let rest = e.cut(call);
    let finished = e.load(I32, state.at(FINISHED));
    let no = e.ins().iconst(I8, 0);
    e.leave_if(finished, rest, &[no]);

    // The hardware never sets this bit, and clears it when it stops at a candidate.
    set_status(e, state, status::DONE);
    let stack = sync_stack(e);
    copy_hits(e, state, stack);
    let end = HARDWARE_STACK_BYTES / 4;
    if is_displaced {
        e.copy(stack::WORLD_RAY / 4..end, state, stack);
    }
    let (globals, control) = (e.globals().base, e.load(I32, state.at(CONTROL)));
    e.call(Intrinsic::TraceSync, &[globals, control]);

    copy_hits(e, stack, state);
    let end = if is_displaced { end } else { (stack::OBJECT_RAY + ray::T_MIN) / 4 };
    e.copy(stack::OBJECT_RAY / 4..end, stack, state);
    set(e, control::CONTINUE, state.at(CONTROL));
    let status = e.load(I32, state.at(stack::POTENTIAL_HIT + hit::STATUS));
    let done = e.and(status, status::DONE);
    e.store(done, state.at(FINISHED));
    let stopped = e.compare(IntCC::Equal, done, 0);
    e.jump(rest, &[stopped]);
}

/// Vulkan forbids a distance outside the ray's interval, which ends at the committed hit. Its
/// conformance tests pass one all the same, and expect no change.
fn generate(e: &mut Emitter, format: RayFormat, call: Inst, state: Memory, t: Value) {
    let rest = e.cut(call);
    let t_min = e.load(F32, state.at(stack::WORLD_RAY + ray::T_MIN));
    let t_max = e.load(F32, state.at(stack::POTENTIAL_HIT + hit::T));
    let is_outside = is_outside(e, t, t_min, t_max);
    e.leave_if(is_outside, rest, &[]);
    e.store(t, state.at(stack::POTENTIAL_HIT + hit::T));
    commit(e, format, state);
    e.jump(rest, &[]);
}

fn commit(e: &mut Emitter, format: RayFormat, state: Memory) {
    set_status(e, state, status::VALID);
    copy_hit(e, state.at(stack::POTENTIAL_HIT), state.at(stack::COMMITTED_HIT));
    set(e, control::COMMIT, state.at(CONTROL));
    let fields = ray::fields(format);
    let flags = e.load(I32, state.at(stack::WORLD_RAY + fields.flags));
    let is_last = e.and(flags, ray_flags::TERMINATE_ON_FIRST_HIT << fields.flags_shift);
    let finished = e.load(I32, state.at(FINISHED));
    let finished = e.ins().bor(finished, is_last);
    e.store(finished, state.at(FINISHED));
}

fn get(
    e: &mut Emitter,
    format: RayFormat,
    state: Memory,
    getter: Intrinsic,
    constants: [u32; 3],
) -> Value {
    use Intrinsic::*;
    let [first, second, third] = constants;
    let committed = first != 0;
    let mut reader = HitReader::new(format, state, committed, Geometry::Either);
    let (builtin, constants) = match getter {
        QueryWorldRayOrigin => (WorldRayOrigin, [first, 0]),
        QueryWorldRayDirection => (WorldRayDirection, [first, 0]),
        QueryRayTMin => (RayTMin, [0, 0]),
        QueryRayFlags => (RayFlags, [0, 0]),
        QueryT => (RayTMax, [0, 0]),
        QueryPrimitiveId => (PrimitiveId, [0, 0]),
        QueryGeometryIndex => (GeometryIndex, [0, 0]),
        QueryInstanceId => (InstanceId, [0, 0]),
        QueryInstanceCustomIndex => (InstanceCustomIndex, [0, 0]),
        QueryObjectRayOrigin => (ObjectRayOrigin, [second, 0]),
        QueryObjectRayDirection => (ObjectRayDirection, [second, 0]),
        QueryObjectToWorld => (ObjectToWorld, [second, third]),
        QueryWorldToObject => (WorldToObject, [second, third]),
        QueryTriangleVertex => (TriangleVertex, [second, third]),
        QueryBarycentric => return reader.barycentric(e, second),
        QueryFrontFace => return reader.status_has(e, status::FRONT_FACE),
        QueryCandidateOpaque => return reader.status_has(e, status::OPAQUE),
        QueryInstanceSbtOffset => {
            let word = reader.instance(e, I32, instance::contribution(format));
            return e.and(word, 0xFF_FFFF);
        }
        _ => return hit_type(e, &mut reader, committed),
    };
    reader.builtin(e, builtin, constants).expect("each of these is a builtin")
}

fn hit_type(e: &mut Emitter, reader: &mut HitReader, committed: bool) -> Value {
    let is_triangle = reader.status_has(e, status::TRIANGLE);
    if !committed {
        return e.choose(is_triangle, 0, 1);
    }
    let is_valid = reader.status_has(e, status::VALID);
    let (some, none) = (e.choose(is_triangle, 1, 2), e.int(0));
    e.ins().select(is_valid, some, none)
}
