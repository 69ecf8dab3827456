//! Makes one pipeline of libraries that have their places.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::linker::{Linker, Member};
use crate::abi::{CodeOffset, GlobalsLayout, Interface};
use crate::compiler::{CompiledGroup, Image, Segment};
use crate::raytrace::{Frames, Linkage, make_names_unique};
use crate::{BindingUse, CompiledPipeline, Error, ErrorKind, Kernel, Pipeline, Result};

pub(super) fn join(linker: &Linker) -> Result<CompiledPipeline> {
    let members = Vec::from_iter(linker.members.values());
    let image = image(&members);
    let mut interface = interface(linker, &members, image.len())?;
    check_callers(&members, &interface)?;
    let mut groups = vec![CompiledGroup::default(); linker.group_count];
    for member in &members {
        for (id, group) in member.groups.iter().zip(&member.library.unlinked().groups) {
            let entries = group.entries.map(|entry| entry.map(|it| member.locate(it)));
            groups[id.index()] =
                CompiledGroup { entries, constants: member.constants.start, ..group.clone() };
        }
    }
    let (kernels, binding_uses) = (kernels(&members), binding_uses(&members));
    if interface.layout.fixed.is_none() {
        settle_kinds(Arc::make_mut(&mut interface.layout), &binding_uses);
    }
    let with_code = members.iter().filter(|it| !it.code.is_empty());
    let mut source_maps = Vec::from_iter(with_code.flat_map(|member| {
        let own = member.library.unlinked().source_maps.iter();
        own.map(|(offset, map)| (member.code.start + offset, map.clone()))
    }));
    source_maps.sort_by_key(|it| it.0);
    Ok(CompiledPipeline { image, kernels, groups, interface, binding_uses, source_maps })
}

impl Member {
    fn locate(&self, CodeOffset(entry): CodeOffset) -> CodeOffset {
        CodeOffset(self.code.start + entry)
    }
}

fn image(members: &[&Member]) -> Image {
    let mut segments = Vec::with_capacity(members.len());
    for Member { library, code, .. } in members.iter().filter(|it| !it.code.is_empty()) {
        let own = library.unlinked().image.segments().iter();
        segments.extend(
            own.map(|it| Segment { offset: code.start as usize + it.offset, ..it.clone() }),
        );
    }
    segments.sort_by_key(|segment| segment.offset);
    Image::new(segments)
}

/// They are named in the order of their libraries, so that moving one's code renames nothing.
fn kernels(members: &[&Member]) -> Vec<Kernel> {
    let all = || {
        members.iter().flat_map(|it| {
            it.library.kernels().iter().map(|kernel| (it.code.start as usize, kernel))
        })
    };
    let names = Vec::from_iter(all().map(|(_, kernel)| &kernel.name));
    let moved = |((start, kernel), name): ((usize, &Kernel), Option<String>)| {
        let mut kernel = kernel.clone();
        kernel.range = start + kernel.range.start..start + kernel.range.end;
        kernel.name = name.unwrap_or(kernel.name);
        kernel
    };
    let mut kernels = Vec::from_iter(all().zip(make_names_unique(&names)).map(moved));
    kernels.sort_by_key(|kernel| kernel.range.start);
    kernels
}

fn binding_uses(members: &[&Member]) -> Vec<BindingUse> {
    let key = |it: &BindingUse| (it.set, it.binding, it.kind, it.image);
    let mut first = BTreeMap::new();
    for used in members.iter().flat_map(|it| it.library.unlinked().binding_uses()) {
        first.entry(key(used)).or_insert(*used);
    }
    first.into_values().collect()
}

/// Gives each binding the kind that suits its uses in all the libraries.
fn settle_kinds(layout: &mut GlobalsLayout, uses: &[BindingUse]) {
    let kind =
        |uses: &[BindingUse]| ((uses[0].set, uses[0].binding), BindingUse::common_kind(uses));
    let kinds = BTreeMap::from_iter(BindingUse::by_binding(uses).map(kind));
    for binding in &mut layout.bindings {
        binding.kind = kinds.get(&(binding.set, binding.binding)).copied().flatten();
    }
}

/// What suits every library.
fn interface(linker: &Linker, members: &[&Member], code_bytes: usize) -> Result<Interface> {
    let Linker { max_recursion_depth, max_callable_depth, .. } = *linker;
    Pipeline::check_depths(max_recursion_depth, max_callable_depth)?;
    let Some(first) = members.first() else {
        return Err(Error::new(ErrorKind::Invalid, "there are no libraries to link"));
    };
    let frames =
        members.iter().map(|it| it.library.linkage().frames).fold(Frames::default(), Frames::max);
    let constant_bytes = members.iter().map(|it| it.constants.end).max().unwrap_or(0);
    let mut all = Interface {
        code_bytes: code_bytes as u32,
        sw_stack_bytes: frames.stack_bytes(max_recursion_depth, max_callable_depth)?,
        records: Vec::new(),
        constant_data: vec![0; constant_bytes as usize],
        print_slots: Vec::new(),
        max_recursion_depth,
        max_callable_depth,
        ..first.library.unlinked().interface.clone()
    };
    for member in members {
        let own = &member.library.unlinked().interface;
        all.scratch_bytes = all.scratch_bytes.max(own.scratch_bytes);
        all.stacks = all.stacks.max(own.stacks);
        all.most_lanes = all.most_lanes.max(own.most_lanes);
        all.sw_stack_bytes = all.sw_stack_bytes.max(own.sw_stack_bytes);
        let constants = &mut all.constant_data[member.constants.start as usize..];
        constants[..own.constant_data.len()].copy_from_slice(&own.constant_data);
        all.print_slots.extend(own.print_slots.iter().map(|slot| member.constants.start + slot));
        // The records are those of the stand-ins for null shaders, and any library's will do.
        if all.records.is_empty() {
            all.records.extend(own.records.iter().map(|&(at, entry)| (at, member.locate(entry))));
        }
    }
    Ok(all)
}

/// Refuses a shader that returns, if only hand-written shaders could call it.
fn check_callers(members: &[&Member], interface: &Interface) -> Result<()> {
    let linkages = || members.iter().map(|it| it.library.linkage());
    // A managed raygen shader that traces or calls brings the stand-ins.
    let is_hand_written = interface.records.is_empty() && linkages().any(|it| it.has_hand_written);
    match linkages().find_map(|it| it.returning.as_ref()) {
        Some((shader, name)) if is_hand_written => {
            Err(Linkage::no_managed_caller(&format!("`%{name}`")).in_shader(shader.index()))
        }
        _ => Ok(()),
    }
}
