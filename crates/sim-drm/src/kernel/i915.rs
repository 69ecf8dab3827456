//! The calls of `i915` on a discrete GPU, after `i915_query.c`, `i915_gem_create.c`,
//! `i915_gem_mman.c`, `i915_gem_context.c` and `i915_gem_execbuffer.c`.

use std::collections::BTreeSet;

use xelift_drm::Errno;
use xelift_drm::uapi::i915::*;
use zerocopy::IntoBytes;

use super::buffers::{Buffer, SYSTEM_BYTES};
use super::call::{Answer, Call, invalid_if, must_be_zero, refuse, refuse_if};
use super::{Kernel, TIMESTAMP_HERTZ};
use crate::{Model, canonical};

pub(super) fn serve(kernel: &mut Kernel, call: &mut Call) -> Option<Result<(), Errno>> {
    (call.serve(kernel, get_param))
        .or_else(|| call.serve(kernel, query))
        .or_else(|| call.serve(kernel, gem_create))
        .or_else(|| call.serve(kernel, mmap_offset))
        .or_else(|| call.serve(kernel, context_create))
        .or_else(|| call.serve(kernel, reset_stats))
        .or_else(|| call.serve(kernel, exec))
}

fn get_param(kernel: &mut Kernel, request: &mut GetParam, call: &mut Call) -> Answer {
    let value: u32 = match request.param {
        PARAM_CHIPSET_ID => kernel.model.pci_id.into(),
        PARAM_REVISION => kernel.model.revision.into(),
        PARAM_CS_TIMESTAMP_FREQUENCY => TIMESTAMP_HERTZ,
        _ => return refuse(Errno::INVAL, "the parameter is not modelled"),
    };
    call.write(request.value, value.as_bytes())
}

fn query(kernel: &mut Kernel, request: &mut Query, call: &mut Call) -> Answer {
    must_be_zero!(request: flags);
    invalid_if(request.num_items != 1, "only single queries are modelled")?;
    let mut item: QueryItem = call.read(request.items_ptr)?;
    invalid_if(item.query_id == 0, "no query has the ID 0")?;
    let answer = match (item.query_id, item.flags) {
        (QUERY_TOPOLOGY_INFO, 0) => Some(topology(kernel.model)),
        (QUERY_MEMORY_REGIONS, 0) => Some(regions(kernel.model)),
        _ => None,
    };
    item.length = match answer {
        Some(answer) if item.length == 0 => answer.len() as i32,
        Some(answer) if item.length >= answer.len() as i32 => {
            let header: Regions = call.read(item.data_ptr)?;
            let is_clear = header.as_bytes().iter().all(|&byte| byte == 0);
            if item.query_id == QUERY_MEMORY_REGIONS && !is_clear {
                -Errno::INVAL.0
            } else {
                call.write(item.data_ptr, &answer)?;
                answer.len() as i32
            }
        }
        _ => -Errno::INVAL.0,
    };
    call.write(request.items_ptr, item.as_bytes())
}

fn topology(model: &Model) -> Vec<u8> {
    let header = Topology {
        flags: 0,
        max_slices: 1,
        max_subslices: 32,
        max_eus_per_subslice: 16,
        subslice_offset: 1,
        subslice_stride: 4,
        eu_offset: 5,
        eu_stride: 2,
    };
    let eus = |core: usize| (model.core_mask >> core & 1) * ((1 << model.eus_per_core) - 1);
    let eus: [u16; 32] = std::array::from_fn(|core| eus(core) as u16);
    [header.as_bytes(), &[1], model.core_mask.as_bytes(), eus.as_bytes()].concat()
}

fn regions(model: &Model) -> Vec<u8> {
    let region = |memory_class, probed_size, probed_cpu_visible_size| Region {
        region: RegionId { memory_class, memory_instance: 0 },
        probed_size,
        probed_cpu_visible_size,
        ..Default::default()
    };
    let mut regions = vec![region(MEMORY_CLASS_SYSTEM, SYSTEM_BYTES, SYSTEM_BYTES)];
    regions.extend(
        model.video_memory.map(|it| region(MEMORY_CLASS_DEVICE, it.bytes, it.visible_bytes)),
    );
    let header = Regions { num_regions: regions.len() as u32, ..Default::default() };
    [header.as_bytes(), regions.as_bytes()].concat()
}

/// Checks that an extension is the only one of its chain, and of this kind.
fn check_extension(extension: Extension, name: u32) -> Answer {
    must_be_zero!(extension: next_extension, flags, rsvd);
    invalid_if(extension.name != name, "the extension is not modelled")
}

fn gem_create(kernel: &mut Kernel, request: &mut GemCreate, call: &mut Call) -> Answer {
    invalid_if(request.flags & !GEM_CREATE_EXT_FLAG_NEEDS_CPU_ACCESS != 0, "no such flag")?;
    let placements: Placements = call.read(request.extensions)?;
    check_extension(placements.base, GEM_CREATE_EXT_MEMORY_REGIONS)?;
    must_be_zero!(placements: pad);
    let mut classes = BTreeSet::new();
    for region in call.read_array::<RegionId>(placements.regions, placements.num_regions)? {
        let exists = region.memory_class <= MEMORY_CLASS_DEVICE && region.memory_instance == 0;
        invalid_if(
            !exists || !classes.insert(region.memory_class),
            "a region is wrong or repeated",
        )?;
    }
    invalid_if(classes.is_empty() || request.size == 0, "the buffer has no region or no size")?;
    let mut buffer = Buffer {
        may_be_video: classes.contains(&MEMORY_CLASS_DEVICE),
        needs_cpu_access: request.flags != 0,
        ..Default::default()
    };
    invalid_if(buffer.needs_cpu_access && classes.len() < 2, "CPU access needs both regions")?;
    buffer.size = request.size.next_multiple_of(kernel.page_of(&buffer));
    request.size = buffer.size;
    request.handle = kernel.add_buffer(buffer)?;
    Ok(())
}

fn mmap_offset(kernel: &mut Kernel, request: &mut GemMmapOffset, _: &mut Call) -> Answer {
    must_be_zero!(request: extensions);
    invalid_if(request.flags > MMAP_OFFSET_FIXED, "no such type of mapping")?;
    kernel.buffer(request.handle)?;
    refuse_if(request.flags != MMAP_OFFSET_FIXED, Errno::NODEV, "a discrete GPU has one caching")?;
    request.offset = kernel.mmap_offset(request.handle)?;
    Ok(())
}

fn context_create(kernel: &mut Kernel, request: &mut ContextCreate, call: &mut Call) -> Answer {
    invalid_if(request.flags != CONTEXT_CREATE_FLAGS_USE_EXTENSIONS, "the flags are not modelled")?;
    let SetParam { base, param } = call.read(request.extensions)?;
    check_extension(base, CONTEXT_CREATE_EXT_SETPARAM)?;
    must_be_zero!(param: ctx_id, size, value);
    // Linux refuses to capture buffers for a recoverable context on a discrete GPU.
    invalid_if(
        param.param != CONTEXT_PARAM_RECOVERABLE,
        "only unrecoverable contexts are modelled",
    )?;
    invalid_if(kernel.queue.is_some(), "a second context is not modelled")?;
    request.ctx_id = kernel.new_id();
    kernel.queue = Some(request.ctx_id);
    Ok(())
}

fn reset_stats(kernel: &mut Kernel, request: &mut ResetStats, _: &mut Call) -> Answer {
    must_be_zero!(request: flags, pad);
    refuse_if(kernel.queue != Some(request.ctx_id), Errno::NOENT, "no such context")?;
    request.batch_active = kernel.is_banned.into();
    Ok(())
}

fn exec(kernel: &mut Kernel, request: &mut ExecBuffer, call: &mut Call) -> Answer {
    must_be_zero!(request: DR1, DR4, rsvd2);
    let flags = request.flags & !(EXEC_NO_RELOC | EXEC_HANDLE_LUT);
    invalid_if(flags != EXEC_RENDER | EXEC_FENCE_ARRAY, "the flags are not modelled")?;
    invalid_if(
        !(request.batch_start_offset | request.batch_len).is_multiple_of(8),
        "the batch is not of qwords",
    )?;
    refuse_if(kernel.queue != Some(request.rsvd1 as u32), Errno::NOENT, "no such context")?;
    let fences = call.read_array::<ExecFence>(request.cliprects_ptr, request.num_cliprects)?;
    for fence in &fences {
        invalid_if(fence.flags != EXEC_FENCE_SIGNAL, "only signals are modelled")?;
        kernel.fence(fence.handle)?;
    }
    let objects = call.read_array::<ExecObject>(request.buffers_ptr, request.buffer_count)?;
    let Some(batch) = objects.last() else { return refuse(Errno::INVAL, "there is no batch") };
    // A length of 0 means the rest of the buffer, which must not be empty.
    let end = u64::from(request.batch_start_offset) + u64::from(request.batch_len.max(1));
    invalid_if(end > kernel.buffer(batch.handle)?.size, "the batch leaves its buffer")?;
    refuse_if(kernel.refuses_batches(), Errno::IO, "the context is banned")?;
    pin(kernel, &objects)?;
    let outcome = kernel.execute(batch.offset + u64::from(request.batch_start_offset));
    kernel.syncs.extend(fences.iter().map(|fence| (fence.handle, outcome)));
    Ok(())
}

/// Gives each listed buffer its address. Linux may evict any other, and the stand-in always does.
fn pin(kernel: &mut Kernel, objects: &[ExecObject]) -> Answer {
    let mut listed = BTreeSet::new();
    for object in objects {
        must_be_zero!(object: relocation_count, alignment);
        let flags = object.flags & !(OBJECT_ASYNC | OBJECT_CAPTURE);
        let is_pinned = flags == OBJECT_PINNED | OBJECT_SUPPORTS_48B_ADDRESS;
        invalid_if(!is_pinned, "only buffers that are pinned in 48 bits are modelled")?;
        kernel.buffer(object.handle)?;
        let page = kernel.page_of(&kernel.buffers[&object.handle]);
        let is_aligned = object.offset == canonical(object.offset) && object.offset % page == 0;
        invalid_if(!is_aligned, "an address is not canonical or not aligned")?;
        invalid_if(!listed.insert(object.handle), "a buffer is listed twice")?;
    }
    let unlisted = kernel.buffers.iter().filter(|(handle, _)| !listed.contains(handle));
    for address in Vec::from_iter(unlisted.filter_map(|(_, buffer)| buffer.address)) {
        kernel.unbind(address);
    }
    for object in objects {
        if kernel.buffer(object.handle)?.address != Some(object.offset) {
            kernel.bind(object.handle, object.offset)?;
        }
    }
    Ok(())
}
