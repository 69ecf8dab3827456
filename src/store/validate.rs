//! Checks that what was read is a pipeline that the compiler could have made, but for its machine
//! code. A checksum only shows that the bytes are those that somebody wrote.
//!
//! No method of a pipeline that passes can panic, or allocate for a size that the compiler's limits
//! would have refused.

use std::collections::BTreeMap;

use crate::abi::layout::{globals, record};
use crate::abi::{CodeOffset, GlobalsLayout, Interface, Stacks};
use crate::codegen::MOST_SCRATCH;
use crate::compiler::Segment;
use crate::debug::{SourceMap, Tag};
use crate::isa::RegisterFile;
use crate::{
    BindingStorage, BindingUse, CompiledPipeline, Counts, Kernel, Pipeline, Stage, Workgroup,
    WorkgroupLayout,
};

/// What is wrong, if anything.
type Verdict = Result<(), &'static str>;

/// With more bindings than this, the offsets of their descriptors could overflow.
const MAX_BINDINGS: usize = 1 << 24;

fn require(holds: bool, otherwise: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise) }
}

pub(super) fn check(pipeline: &CompiledPipeline, is_library: bool) -> Verdict {
    check_image(pipeline, is_library)?;
    check_layout(&pipeline.interface.layout, &pipeline.binding_uses)?;
    pipeline.kernels.iter().try_for_each(|kernel| check_kernel(kernel, pipeline))?;
    let is_sorted = pipeline.kernels.is_sorted_by(|a, b| a.range.end <= b.range.start);
    require(is_sorted, "its kernels overlap")?;
    check_needs(pipeline)?;
    let maps = &pipeline.source_maps;
    let starts_in_image = |start| start as usize <= pipeline.image.len();
    let are_placed =
        maps.is_sorted_by_key(|it| it.0) && maps.iter().all(|it| starts_in_image(it.0));
    require(are_placed && maps.iter().all(|it| is_sound(&it.1)), "its source map is not valid")?;
    check_entries(pipeline, is_library)
}

fn is_sound(map: &SourceMap) -> bool {
    let has_site = |tag: Tag| tag.site().is_none_or(|site| site < map.sites.len());
    let has_shader = |index: u32| (index as usize) < map.shaders.len();
    let has_file = |(index, _)| (index as usize) < map.files.len();
    map.sites.iter().all(|site| has_shader(site.shader) && site.line.is_none_or(has_file))
        && map.ranges.is_sorted_by_key(|range| range.0)
        && map.ranges.iter().all(|range| has_site(range.1))
        && map.entries.iter().all(|entry| has_shader(entry.1))
        && map.slow_paths.iter().all(|path| has_site(path.0))
}

fn check_image(pipeline: &CompiledPipeline, is_library: bool) -> Verdict {
    let segments = pipeline.image.segments();
    let fits = |it: &Segment| {
        it.offset.checked_add(it.bytes.len()).is_some_and(|end| u32::try_from(end).is_ok())
    };
    require(
        segments.iter().all(fits)
            && segments.is_sorted_by(|a, b| a.end() <= b.offset)
            && pipeline.image.len() == pipeline.interface.code_bytes as usize
            && (!is_library || matches!(segments, [Segment { offset: 0, .. }])),
        "its code is out of place",
    )
}

fn check_layout(layout: &GlobalsLayout, uses: &[BindingUse]) -> Verdict {
    let wrong = "its layout is not valid";
    let expected = match &layout.fixed {
        Some(fixed) => fixed.check().map(|()| GlobalsLayout::of(fixed)).map_err(|_| wrong)?,
        None => {
            let is_packed = |storage| {
                matches!(
                    storage,
                    BindingStorage::Table
                        | BindingStorage::Inline { count: 1..=BindingStorage::MAX_INLINE }
                )
            };
            let (room, required) = (layout.runtime_value_bytes, layout.required_value_bytes);
            require(required <= room && room <= Pipeline::MAX_BYTES, wrong)?;
            require(layout.bindings.len() <= MAX_BINDINGS, wrong)?;
            require(layout.bindings.iter().all(|it| is_packed(it.storage)), wrong)?;
            let bindings =
                layout.bindings.iter().map(|it| ((it.set, it.binding), (it.storage, it.kind)));
            GlobalsLayout::packed(room, required, BTreeMap::from_iter(bindings))
        }
    };
    require(*layout == expected, wrong)?;
    require(
        uses.is_sorted_by_key(|it| (it.set, it.binding))
            && uses.iter().all(|it| layout.binding(it.set, it.binding).is_some()),
        "it uses a binding that its layout lacks",
    )
}

fn check_kernel(kernel: &Kernel, pipeline: &CompiledPipeline) -> Verdict {
    let Kernel { range, lanes, counts, .. } = kernel;
    let is_aligned = range.start.is_multiple_of(record::KERNEL_ALIGNMENT as usize);
    let has_code = pipeline.image.get(range.clone()).is_some_and(|code| !code.is_empty());
    require(is_aligned && has_code, "a kernel lies outside its code")?;
    let Counts { instructions, sends, fences, spills, fills, code_bytes } = *counts;
    require(
        code_bytes as usize == range.len()
            && [instructions, sends, fences, spills, fills].iter().all(|&it| it <= code_bytes),
        "a kernel's counts are not those of its code",
    )?;
    let target = pipeline.target();
    let has_shape = match kernel.workgroup {
        Some(layout) => {
            let workgroup = Workgroup::new(layout.size).with_shared_bytes(layout.shared_bytes);
            kernel.stage == Stage::Compute
                && workgroup.with_subgroup_size(*lanes).check(target).is_ok()
                && layout == WorkgroupLayout::new(workgroup, *lanes as u8, layout.has_barrier)
        }
        None => kernel.stage != Stage::Compute && *lanes == target.lanes(),
    };
    require(has_shape, "a kernel's threads have no valid shape")?;
    let threads = kernel.workgroup.map_or(1, |layout| layout.threads);
    require(
        RegisterFile::of_size(target, kernel.registers)
            .is_some_and(|it| threads <= it.workgroup_threads(target)),
        "a kernel asks for registers that its threads cannot have",
    )?;
    let regions = kernel.runtime_regions.iter();
    require(
        regions.map(|it| it.first.checked_add(it.count)).all(|end| end.is_some()),
        "a kernel's runtime values have no end",
    )
}

/// The memory that a launch allocates has to serve every kernel.
fn check_needs(CompiledPipeline { kernels, interface, .. }: &CompiledPipeline) -> Verdict {
    let most = |of: fn(&Kernel) -> u32| kernels.iter().map(of).max().unwrap_or(0);
    let Interface { scratch_bytes, most_lanes, stacks, sw_stack_bytes, .. } = *interface;
    require(
        scratch_bytes == most(|kernel| kernel.scratch_bytes)
            && scratch_bytes <= MOST_SCRATCH
            && most_lanes == most(|kernel| kernel.workgroup.map_or(0, |it| it.lanes))
            && (stacks == Stacks::All) == kernels.iter().any(|kernel| kernel.stage.has_stack_ids())
            && sw_stack_bytes <= Pipeline::MAX_BYTES,
        "its stacks or its scratch space do not suit its kernels",
    )
}

fn check_entries(pipeline: &CompiledPipeline, is_library: bool) -> Verdict {
    let Interface { layout, records, constant_data, print_slots, .. } = &pipeline.interface;
    let is_entry = |entry: CodeOffset| {
        entry.0.is_multiple_of(record::KERNEL_ALIGNMENT) && pipeline.kernel_at(entry).is_some()
    };
    let mut entries = pipeline.groups.iter().flat_map(|group| group.entries.into_iter().flatten());
    require(
        entries.all(is_entry) && records.iter().all(|it| is_entry(it.1)),
        "a record leads to no kernel",
    )?;
    let most_constants = if is_library { 0 } else { constant_data.len() };
    let has_constants = pipeline.groups.iter().all(|it| it.constants as usize <= most_constants);
    require(has_constants, "a group's constants lie outside its data")?;
    let is_in_data = |&slot: &u32| slot as usize + size_of::<u64>() <= constant_data.len();
    require(
        print_slots.iter().all(is_in_data),
        "its print buffer's address lies outside its data",
    )?;

    // A whole pipeline's table has a place for each site, whose code is far longer than a KSP unless
    // it turned out to be dead.
    let most = pipeline.counts().code_bytes.saturating_add(Pipeline::MAX_BYTES);
    let table = layout.continuations..layout.continuations.saturating_add(most) - record::KSP_BYTES;
    let stand_ins = [globals::CALL_STACK_HANDLER, globals::EMPTY_MISS, globals::EMPTY_CALLABLE];
    let is_place =
        |offset: u32| stand_ins.contains(&offset) || !is_library && table.contains(&offset);
    require(records.iter().all(|it| is_place(it.0)), "a continuation lies outside its table")
}
