//! Lowers the intrinsics that any shader may use: the launch and the descriptors.

use std::collections::BTreeMap;

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, Value};

use super::emit::{Emitter, constant_argument};
use super::header;
use crate::abi::GlobalsLayout;
use crate::abi::layout::{descriptor, globals, stacks};
use crate::ir::{Class, Intrinsics, instructions, unsigned_constant};
use crate::{BindingStorage, Intrinsic, MemoryRegion, Shader, Stage};

/// An array that is indexed further than this goes into a table.
const MAX_INLINE_DESCRIPTORS: u64 = 8;

pub(super) fn lowers(intrinsic: Intrinsic) -> bool {
    matches!(intrinsic.class(), Class::Launch | Class::Descriptor)
}

/// Lays out the globals for these shaders, and lowers their reads. Each comes with whether it is
/// hand-written.
pub(super) fn lower<'a>(
    shaders: impl Iterator<Item = (&'a mut Shader, bool)>,
    min_runtime_value_bytes: u32,
) -> GlobalsLayout {
    let mut needs =
        Needs { runtime_value_bytes: min_runtime_value_bytes, storage: BTreeMap::new() };
    let shaders: Vec<_> = shaders.map(|it| (needs.add(&it.0.function), it)).collect();
    let layout = GlobalsLayout::new(needs.runtime_value_bytes, needs.storage);
    for (calls, (shader, is_hand_written)) in shaders {
        for (call, intrinsic) in calls {
            let axis = constant_argument(&shader.function, call, 0);
            let e = &mut Emitter::before(&mut shader.function, call);
            let value = match intrinsic {
                Intrinsic::LaunchId => launch_id(e, axis, shader.stage, is_hand_written),
                Intrinsic::LaunchSize => {
                    let globals = e.globals();
                    e.load(I32, globals.at(globals::LAUNCH_SIZE + 4 * axis))
                }
                _ => read_descriptor(e, call, intrinsic, &layout),
            };
            e.replace(call, &[value]);
        }
    }
    layout
}

struct Needs {
    runtime_value_bytes: u32,
    storage: BTreeMap<(u32, u32), BindingStorage>,
}

impl Needs {
    /// Returns the calls to lower.
    fn add(&mut self, function: &Function) -> Vec<(Inst, Intrinsic)> {
        let dfg = &function.dfg;
        let intrinsics = Intrinsics::of(dfg);
        let mut calls = Vec::new();
        for inst in instructions(function) {
            let Some(intrinsic) = intrinsics.called_by(dfg, inst) else { continue };
            let constant = |position| constant_argument(function, inst, position);
            match intrinsic {
                Intrinsic::RuntimeValue | Intrinsic::RuntimeElement => {
                    let value_bytes = dfg.value_type(dfg.first_result(inst)).bytes();
                    let end = 4 * constant(0) + value_bytes.max(4 * constant(1));
                    self.runtime_value_bytes = self.runtime_value_bytes.max(end);
                }
                Intrinsic::LaunchId | Intrinsic::LaunchSize => calls.push((inst, intrinsic)),
                _ if lowers(intrinsic) => {
                    let index = unsigned_constant(dfg, dfg.inst_args(inst)[2]);
                    self.add_binding((constant(0), constant(1)), index);
                    calls.push((inst, intrinsic));
                }
                _ => {}
            }
        }
        calls
    }

    fn add_binding(&mut self, key: (u32, u32), index: Option<u64>) {
        let storage = self.storage.entry(key).or_insert(BindingStorage::Inline { count: 1 });
        match (&mut *storage, index) {
            (BindingStorage::Inline { count }, Some(index @ ..MAX_INLINE_DESCRIPTORS)) => {
                *count = (*count).max(index as u32 + 1);
            }
            _ => *storage = BindingStorage::Table,
        }
    }
}

fn launch_id(e: &mut Emitter, axis: u32, stage: Stage, is_hand_written: bool) -> Value {
    let place = match stage {
        Stage::RayGen => return e.read(Intrinsic::WalkerLaunchId, &[axis]),
        _ if is_hand_written => {
            let hot_zone = e.read(Intrinsic::HotZonePtr, &[]);
            e.memory(hot_zone, MemoryRegion::HotZone).at(stacks::HOT_ZONE_LAUNCH_ID)
        }
        _ => e.sw_stack().at(header::LAUNCH_ID),
    };
    e.load(I32, place.at(4 * axis))
}

fn read_descriptor(e: &mut Emitter, call: Inst, field: Intrinsic, layout: &GlobalsLayout) -> Value {
    let [set, binding, constant_index] = [0, 1, 2].map(|it| constant_argument(e.func, call, it));
    let binding = layout.binding(set, binding).expect("every binding in use has a place");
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
