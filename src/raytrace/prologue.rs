//! The code at the start of a shader, which receives its payload, attributes and builtins.
//!
//! A payload is passed as if in registers: the shader copies it into a local variable, and copies
//! back what it changed. Promotion then leaves only the dwords that matter.

use cranelift_codegen::ir::types::{F32, I32, I64};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, StackSlot, Value};
use rustc_hash::FxHashMap;

use super::header::{self, Channel, Header};
use crate::abi::layout::globals;
use crate::lower::builtins::{Geometry, HitReader};
use crate::lower::emit::{Emitter, Memory, add_stack_slot, constant_argument};
use crate::lower::info::{ATTRIBUTE_WORDS, DwordSet, ShaderInfo};
use crate::lower::structures::{ray, status};
use crate::{Intrinsic, Stage};

/// A shader's view of its caller's payload.
#[derive(Clone, Copy)]
pub(super) struct Payload {
    pub address: Value,
    /// The local copy, unless payloads are passed by reference.
    pub slot: Option<StackSlot>,
}

/// Emits the code that receives these dwords of the payload.
pub(super) fn receive_payload(
    e: &mut Emitter,
    header: &Header,
    channel: Channel,
    words: DwordSet,
) -> Payload {
    let area = header.area(channel);
    let stack = e.sw_stack();
    if header.by_reference {
        let offset = e.load(I32, stack.at(area.payload()));
        return Payload { address: e.index(stack.base, offset), slot: None };
    }
    let slot = add_stack_slot(e.func, 4 * area.words);
    let copy = e.stack_slot(slot);
    e.copy(words.iter(), stack.at(area.payload()), copy);
    Payload { address: copy.base, slot: Some(slot) }
}

/// Makes every call to an intrinsic stand for `value`.
pub(super) fn substitute(function: &mut Function, info: &ShaderInfo, of: Intrinsic, value: Value) {
    for call in info.calls_to(of) {
        Emitter::before(function, call).replace(call, &[value]);
    }
}

/// Copies the attributes that a hit shader reads into a local variable.
pub(super) fn receive_attributes(
    e: &mut Emitter,
    header: &Header,
    reader: &mut HitReader,
    words: DwordSet,
    geometry: Geometry,
) -> Memory {
    let slot = add_stack_slot(e.func, 4 * ATTRIBUTE_WORDS);
    let copy = e.stack_slot(slot);
    let in_stack = words.without(DwordSet::first(header.attributes_in_hit()));
    let from_hit = match geometry {
        Geometry::Procedural => words.without(in_stack),
        _ => words.and(DwordSet::first(2)),
    };
    for word in from_hit.iter() {
        let mut value = reader.barycentric(e, word);
        if geometry == Geometry::Either && word >= header.attributes_in_hit() {
            let stack = e.sw_stack().at(header.attributes_start());
            let reported = e.load(F32, stack.at(4 * word));
            let is_triangle = reader.status_has(e, status::TRIANGLE);
            value = e.ins().select(is_triangle, value, reported);
        }
        e.store(value, copy.at(4 * word));
    }
    if geometry != Geometry::Triangles {
        let stack = e.sw_stack();
        e.copy(words.without(from_hit).iter(), stack.at(header.attributes_start()), copy);
    }
    copy
}

/// Reads, before `prologue`, all that a later thread of the shader could no longer find.
pub(super) fn receive_builtins(
    function: &mut Function,
    info: &ShaderInfo,
    header: &Header,
    prologue: Inst,
    stage: Stage,
    geometry: Geometry,
) {
    let e = &mut Emitter::before(function, prologue);
    let mut reader = header.reader(e, stage == Stage::ClosestHit, geometry);
    if stage == Stage::ClosestHit {
        reader.reported_kind = Some(e.sw_stack().at(header::HIT_KIND));
        if info.uses(Intrinsic::HitAttributePtr) {
            let copy = receive_attributes(e, header, &mut reader, info.attributes_read(), geometry);
            substitute(function, info, Intrinsic::HitAttributePtr, copy.base);
        }
    }
    hoist_builtins(function, &info.calls, prologue, &mut reader, |e, reader, builtin, axis| {
        Some(match (builtin, stage) {
            (Intrinsic::LaunchId, Stage::RayGen) => e.read(Intrinsic::WalkerLaunchId, &[axis]),
            // The same in all lanes, which a saved copy would not be known to be.
            (Intrinsic::LocalPtr, Stage::RayGen) => {
                let globals = e.globals();
                e.load(I64, globals.at(globals::RAYGEN_ARGUMENTS))
            }
            (Intrinsic::LocalPtr, _) => e.read(Intrinsic::LocalPtr, &[]),
            (Intrinsic::RayTMax, Stage::Miss) => reader.ray(e, F32, ray::T_MAX),
            _ => return None,
        })
    });
}

/// Leaves the launch ID where the other stages look for it.
pub(super) fn publish_launch_id(e: &mut Emitter, header: &Header) {
    let stack = e.sw_stack();
    for axis in header.launch_axes.iter() {
        let id = e.read(Intrinsic::WalkerLaunchId, &[axis]);
        e.store(id, stack.at(header::LAUNCH_ID + 4 * axis));
    }
}

/// The one dword that stands for a payload which is passed by reference.
pub(super) fn reference_to(e: &mut Emitter, payload: Value) -> Value {
    let stack = e.sw_stack().base;
    let offset = e.ins().isub(payload, stack);
    e.ins().ireduce(I32, offset)
}

/// Replaces the builtins among `calls` by values that are read before `prologue`, since a nested
/// trace overwrites the hardware stack. `special` can overrule the reader.
pub(super) fn hoist_builtins(
    function: &mut Function,
    calls: &[(Inst, Intrinsic)],
    prologue: Inst,
    reader: &mut HitReader,
    mut special: impl FnMut(&mut Emitter, &mut HitReader, Intrinsic, u32) -> Option<Value>,
) {
    let mut known = FxHashMap::with_capacity_and_hasher(calls.len(), Default::default());
    for &(call, intrinsic) in calls {
        if function.layout.inst_block(call).is_none() {
            continue;
        }
        let constants = [0, 1].map(|position| constant_argument(function, call, position));
        let e = &mut Emitter::before(function, prologue);
        let value = *known.entry((intrinsic, constants)).or_insert_with(|| {
            special(e, reader, intrinsic, constants[0])
                .or_else(|| reader.builtin(e, intrinsic, constants))
        });
        if let Some(value) = value {
            e.replace(call, &[value]);
        }
    }
}
