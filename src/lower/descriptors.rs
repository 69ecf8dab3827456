//! Lowers `xe_descriptor_…` to loads from the dispatch globals, or from a set in memory.

use std::collections::BTreeMap;

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, Value};

use super::emit::{Emitter, Memory, constant_argument};
use crate::abi::GlobalsLayout;
use crate::abi::layout::descriptor;
use crate::ir::unsigned_constant;
use crate::{BindingStorage, DescriptorCount, Intrinsic, MemoryRegion};

/// How each `(set, binding)` has to be stored, if no layout says.
pub(super) type Bindings = BTreeMap<(u32, u32), BindingStorage>;

/// Makes room for the descriptor that `call` reads.
pub(super) fn add_binding(bindings: &mut Bindings, function: &Function, call: Inst) {
    let [set, binding] = [0, 1].map(|position| constant_argument(function, call, position));
    let index = unsigned_constant(&function.dfg, function.dfg.inst_args(call)[2]);
    let storage = bindings.entry((set, binding)).or_insert(BindingStorage::Inline { count: 1 });
    match (&mut *storage, index) {
        (BindingStorage::Inline { count }, Some(index))
            if index < BindingStorage::MAX_INLINE.into() =>
        {
            *count = (*count).max(index as u32 + 1);
        }
        _ => *storage = BindingStorage::Table,
    }
}

/// Loads the field of a descriptor that `call` asks for. An index past an array reads its last entry.
pub(super) fn read_descriptor(
    e: &mut Emitter,
    call: Inst,
    field: Intrinsic,
    layout: &GlobalsLayout,
) -> Value {
    let [set, binding] = [0, 1].map(|position| constant_argument(e.func, call, position));
    let binding = layout.binding(set, binding).expect("every binding in use is in the layout");
    let (index, globals) = (e.func.dfg.inst_args(call)[2], e.globals());
    let entry = globals.at(binding.offset);
    let element = match binding.storage {
        BindingStorage::Inline { count } => {
            fixed_element(e, (globals.base, MemoryRegion::Globals), index, count).at(binding.offset)
        }
        BindingStorage::Table => {
            let table = e.load(I32, entry.at(descriptor::TABLE_OFFSET));
            let last = e.load(I32, entry.at(descriptor::TABLE_LAST));
            let offset = clamped_offset(e, index, last);
            let offset = e.ins().iadd(table, offset);
            let address = e.index(globals.base, offset);
            e.constant_memory(address, MemoryRegion::Globals)
        }
        BindingStorage::InSet { start, count } => {
            let set = (e.load(I64, entry.at(descriptor::SET_ADDRESS)), MemoryRegion::Application);
            let element = match count {
                DescriptorCount::Fixed(count) => fixed_element(e, set, index, count),
                DescriptorCount::Variable => {
                    let last = e.load(I32, entry.at(descriptor::HEAP_LAST));
                    clamped_element(e, set, index, last)
                }
            };
            element.at(start)
        }
    };
    match field {
        Intrinsic::DescriptorAddress => e.load(I64, element.at(descriptor::ADDRESS)),
        Intrinsic::DescriptorSize => e.load(I32, element.at(descriptor::SIZE)),
        Intrinsic::DescriptorImage => e.load(I32, element.at(descriptor::IMAGE)),
        Intrinsic::DescriptorDword => {
            let dword = constant_argument(e.func, call, 3);
            e.load(I32, element.at(4 * dword))
        }
        _ => e.load(I32, element.at(descriptor::SAMPLER)),
    }
}

/// An element of an array of `count` descriptors at `base`.
fn fixed_element(
    e: &mut Emitter,
    array @ (base, region): (Value, MemoryRegion),
    index: Value,
    count: u32,
) -> Memory {
    let last = count - 1;
    match unsigned_constant(&e.func.dfg, index).or((last == 0).then_some(0)) {
        Some(index) => {
            e.constant_memory(base, region).at(last.min(index as u32) * descriptor::BYTES)
        }
        None => {
            let last = e.int(last);
            clamped_element(e, array, index, last)
        }
    }
}

fn clamped_element(
    e: &mut Emitter,
    (base, region): (Value, MemoryRegion),
    index: Value,
    last: Value,
) -> Memory {
    let offset = clamped_offset(e, index, last);
    let address = e.index(base, offset);
    e.constant_memory(address, region)
}

/// Reading a descriptor counts as pure, so it may have been moved above the test of its index. The
/// clamp keeps that read within the array.
fn clamped_offset(e: &mut Emitter, index: Value, last: Value) -> Value {
    let index = e.ins().umin(index, last);
    e.shift_left(index, descriptor::BYTES.ilog2())
}
