//! Gives a shader its payload, attributes and builtins.
//!
//! A payload is passed as if in registers: the shader copies it into a local variable, and copies
//! back what it changed. Promotion then leaves only the dwords that matter.

use cranelift_codegen::ir::types::{F32, I32, I64};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, StackSlot, Value};

use super::builtins::{self, Geometry, Reader};
use super::emit::{Emitter, Memory, add_slot};
use super::header::{self, ATTRIBUTE_WORDS, ATTRIBUTES_IN_HIT, Channel, Header};
use super::structures::{hit, ray};
use super::survey::{Survey, Words};
use crate::abi::layout::globals;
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
    words: Words,
) -> Payload {
    let area = header.area(channel);
    let stack = e.sw_stack();
    if header.by_reference {
        let offset = e.load(I32, stack.at(area.payload()));
        return Payload { address: e.index(stack.base, offset), slot: None };
    }
    let slot = add_slot(e.func, 4 * area.words);
    let copy = e.slot(slot);
    e.copy(words.iter(), stack.at(area.payload()), copy);
    Payload { address: copy.base, slot: Some(slot) }
}

/// Makes every call to an intrinsic stand for `value`.
pub(super) fn substitute(function: &mut Function, survey: &Survey, of: Intrinsic, value: Value) {
    for call in survey.calls_to(of) {
        Emitter::before(function, call).replace(call, &[value]);
    }
}

/// Copies the attributes that a hit shader reads into a local variable.
pub(super) fn receive_attributes(
    e: &mut Emitter,
    reader: &mut Reader,
    words: Words,
    geometry: Geometry,
) -> Memory {
    let slot = add_slot(e.func, 4 * ATTRIBUTE_WORDS);
    let copy = e.slot(slot);
    let in_hit = Words::first(ATTRIBUTES_IN_HIT);
    for word in words.and(in_hit).iter() {
        let value = reader.hit(e, F32, hit::BARYCENTRICS + 4 * word);
        e.store(value, copy.at(4 * word));
    }
    if geometry != Geometry::Triangles {
        let stack = e.sw_stack();
        e.copy(words.without(in_hit).iter(), stack.at(header::ATTRIBUTES), copy);
    }
    copy
}

/// Reads, before `prologue`, all that a later thread of the shader could no longer find.
pub(super) fn receive_builtins(
    function: &mut Function,
    survey: &Survey,
    prologue: Inst,
    stage: Stage,
    geometry: Geometry,
) {
    let e = &mut Emitter::before(function, prologue);
    let mut reader = Reader::new(e.async_stack(), stage == Stage::ClosestHit, geometry);
    if stage == Stage::ClosestHit {
        reader.reported_kind = Some(e.sw_stack().at(header::HIT_KIND));
        if survey.uses(Intrinsic::HitAttributePtr) {
            let copy = receive_attributes(e, &mut reader, survey.attributes_read(), geometry);
            substitute(function, survey, Intrinsic::HitAttributePtr, copy.base);
        }
    }
    builtins::hoist(function, &survey.calls, prologue, &mut reader, |e, reader, builtin, axis| {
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
