//! Lays out the dispatch globals for a set of functions, and lowers their reads of the launch and
//! of descriptors.

use std::collections::BTreeMap;

use cranelift_codegen::ir::types::I8;
use cranelift_codegen::ir::{Function, Inst, InstBuilder};

use super::descriptors::{self, Bindings};
use super::emit::{Emitter, constant_argument};
use super::launch::{self, LaunchIdLocation};
use super::{BindingUses, workgroup};
use crate::abi::GlobalsLayout;
use crate::ir::{Class, Intrinsics, instructions};
use crate::isa::RayFormat;
use crate::{
    BindingStorage, BindingUse, Error, ErrorKind, Intrinsic, Pipeline, PipelineLayout, Result,
    Shader,
};

/// Whether [`GlobalReads::lower`] lowers this intrinsic.
pub(crate) fn reads_globals(intrinsic: Intrinsic) -> bool {
    matches!(intrinsic.class(), Class::Launch | Class::Descriptor)
}

/// What the functions so far need room for in the dispatch globals.
#[derive(Default)]
pub(crate) struct GlobalsNeeds {
    /// The end of the last runtime value that is read.
    runtime_value_bytes: u32,
    bindings: Bindings,
}

/// One function's calls that read the launch or a descriptor.
pub(crate) struct GlobalReads(Vec<(Inst, Intrinsic)>);

impl GlobalsNeeds {
    /// Adds the runtime values and the bindings that a function reads.
    pub(crate) fn scan(&mut self, function: &Function) -> GlobalReads {
        let dfg = &function.dfg;
        let intrinsics = Intrinsics::of(dfg);
        let mut calls = Vec::new();
        for inst in instructions(function) {
            let Some(intrinsic) = intrinsics.called_by(dfg, inst) else { continue };
            if let Intrinsic::RuntimeValue | Intrinsic::RuntimeElement = intrinsic {
                let [first, count] = [0, 1].map(|it| constant_argument(function, inst, it));
                let value_bytes = dfg.value_type(dfg.first_result(inst)).bytes();
                let end = 4 * first + value_bytes.max(4 * count);
                self.runtime_value_bytes = self.runtime_value_bytes.max(end);
            } else if intrinsic.class() == Class::Descriptor {
                descriptors::add_binding(&mut self.bindings, function, inst);
            }
            calls.extend(reads_globals(intrinsic).then_some((inst, intrinsic)));
        }
        GlobalReads(calls)
    }

    /// Packs what several libraries need, before the kinds of their bindings are known.
    pub(crate) fn pack_all(all: Vec<Self>, min_runtime_value_bytes: u32) -> GlobalsLayout {
        let read = all.iter().map(|needs| needs.runtime_value_bytes).max().unwrap_or(0);
        let mut bindings = BTreeMap::new();
        for (key, storage) in all.into_iter().flat_map(|needs| needs.bindings) {
            let (known, _) = bindings.entry(key).or_insert((storage, None));
            *known = match (*known, storage) {
                (BindingStorage::Inline { count: a }, BindingStorage::Inline { count: b }) => {
                    BindingStorage::Inline { count: a.max(b) }
                }
                _ => BindingStorage::Table,
            };
        }
        GlobalsLayout::packed(read.max(min_runtime_value_bytes), read, bindings)
    }

    /// Lays out the globals, by the pipeline's layout if it has one. Also gives the uses of the
    /// bindings that the functions read.
    pub(crate) fn into_layout(
        self,
        pipeline: &Pipeline,
        uses: &BindingUses,
    ) -> Result<(GlobalsLayout, Vec<BindingUse>)> {
        let uses = uses.live(|binding| self.bindings.contains_key(&binding));
        let room = self.runtime_value_bytes.max(pipeline.min_runtime_value_bytes);
        let layout = match &pipeline.layout {
            Some(layout) => {
                check_fit(layout, &uses, room)?;
                GlobalsLayout::of(layout)
            }
            None => {
                let bindings = BindingUse::by_binding(&uses).map(|uses| {
                    let key = (uses[0].set, uses[0].binding);
                    (key, (self.bindings[&key], BindingUse::common_kind(uses)))
                });
                GlobalsLayout::packed(room, self.runtime_value_bytes, bindings.collect())
            }
        };
        Ok((layout, uses))
    }
}

/// Refuses a layout that lacks something that shaders use.
fn check_fit(layout: &PipelineLayout, uses: &[BindingUse], runtime_value_bytes: u32) -> Result<()> {
    layout.check()?;
    for uses in BindingUse::by_binding(uses) {
        match layout.sets.get(&uses[0].set).and_then(|set| set.bindings.get(&uses[0].binding)) {
            Some(it) => {
                BindingUse::check_kind(
                    uses,
                    &[it.kind],
                    format_args!("is `{}` in the layout", it.kind),
                )?;
            }
            None => BindingUse::check_kind(uses, &[], "is not in the layout")?,
        }
    }
    let fixed = layout.runtime_value_bytes;
    if runtime_value_bytes > fixed.next_multiple_of(4) {
        let message = format!(
            "shaders read {runtime_value_bytes} bytes of push constants, but the layout has {fixed}"
        );
        return Err(Error::new(ErrorKind::Invalid, message).about_runtime_values());
    }
    Ok(())
}

impl GlobalReads {
    /// Replaces the calls in the function that was scanned.
    pub(crate) fn lower(
        self,
        Shader { function, workgroup, .. }: &mut Shader,
        layout: &GlobalsLayout,
        launch_id: LaunchIdLocation,
        format: RayFormat,
    ) {
        for (call, intrinsic) in self.0 {
            let axis = constant_argument(function, call, 0);
            let e = &mut Emitter::before(function, call);
            let value = match intrinsic {
                Intrinsic::LaunchId => launch::read_id(e, axis, launch_id),
                Intrinsic::LaunchSize | Intrinsic::WorkgroupCount => launch::read_size(e, axis),
                Intrinsic::LocalId => workgroup::local_id(e, *workgroup, axis),
                Intrinsic::GlobalId => workgroup::global_id(e, *workgroup, axis),
                Intrinsic::WorkgroupSize => e.int(workgroup.size[axis as usize]),
                Intrinsic::HasIndexedRays => {
                    e.ins().iconst(I8, i64::from(format == RayFormat::Indexed))
                }
                _ => descriptors::read_descriptor(e, call, intrinsic, layout),
            };
            e.replace(call, &[value]);
        }
    }
}
