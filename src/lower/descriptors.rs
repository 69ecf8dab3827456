//! Lowers `xe_descriptor_…` to loads from the dispatch globals.

use std::collections::BTreeMap;

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, Value};

use super::emit::{Emitter, constant_argument};
use crate::abi::GlobalsLayout;
use crate::abi::layout::descriptor;
use crate::ir::unsigned_constant;
use crate::{BindingStorage, Intrinsic, MemoryRegion};

/// An array that is indexed further than this goes into a table, which costs a dependent load.
/// Eight descriptors take 128 bytes, so a binding does not push its neighbours far apart.
const MAX_INLINE_DESCRIPTORS: u64 = 8;

/// How each `(set, binding)` has to be stored.
pub(super) type Bindings = BTreeMap<(u32, u32), BindingStorage>;

/// Makes room for the descriptor that `call` reads.
pub(super) fn add_binding(bindings: &mut Bindings, function: &Function, call: Inst) {
    let [set, binding] = [0, 1].map(|position| constant_argument(function, call, position));
    let index = unsigned_constant(&function.dfg, function.dfg.inst_args(call)[2]);
    let storage = bindings.entry((set, binding)).or_insert(BindingStorage::Inline { count: 1 });
    match (&mut *storage, index) {
        (BindingStorage::Inline { count }, Some(index @ ..MAX_INLINE_DESCRIPTORS)) => {
            *count = (*count).max(index as u32 + 1);
        }
        _ => *storage = BindingStorage::Table,
    }
}

/// Loads the field of a descriptor that `call` asks for. An index past a table reads its last entry.
pub(super) fn read_descriptor(
    e: &mut Emitter,
    call: Inst,
    field: Intrinsic,
    layout: &GlobalsLayout,
) -> Value {
    let [set, binding, constant_index] = [0, 1, 2].map(|it| constant_argument(e.func, call, it));
    let binding = layout.binding(set, binding).expect("every binding in use is in the layout");
    let globals = e.globals();
    let entry = globals.at(binding.offset);
    let element = match binding.storage {
        BindingStorage::Inline { .. } => entry.at(constant_index * descriptor::BYTES),
        BindingStorage::Table => {
            let table = e.load(I32, entry.at(descriptor::TABLE_OFFSET));
            let last = e.load(I32, entry.at(descriptor::TABLE_LAST));
            let index = e.func.dfg.inst_args(call)[2];
            let index = e.ins().umin(index, last);
            let offset = e.shift_left(index, descriptor::BYTES.ilog2());
            let offset = e.ins().iadd(table, offset);
            let address = e.index(globals.base, offset);
            e.constant_memory(address, MemoryRegion::Globals)
        }
    };
    match field {
        Intrinsic::DescriptorAddress => e.load(I64, element.at(descriptor::ADDRESS)),
        Intrinsic::DescriptorSize => e.load(I32, element.at(descriptor::SIZE)),
        Intrinsic::DescriptorImage => e.load(I32, element.at(descriptor::IMAGE)),
        _ => e.load(I32, element.at(descriptor::SAMPLER)),
    }
}
