//! The calls of `xe`, after `xe_query.c`, `xe_bo.c`, `xe_vm.c`, `xe_exec_queue.c` and `xe_exec.c`.

use xelift_device::Target;
use xelift_drm::Errno;
use xelift_drm::uapi::Plain;
use xelift_drm::uapi::xe::*;
use zerocopy::IntoBytes;

use super::buffers::{Buffer, PAGE, SYSTEM_BYTES};
use super::call::{Answer, Call, invalid_if, must_be_zero, refuse, refuse_if};
use super::{Fence, Kernel, TIMESTAMP_HERTZ};

const ADDRESS_BITS: u32 = 48;
const SYSTEM_REGION: u32 = 1;
const VIDEO_REGION: u32 = 2;
const ENGINE_CLASS_COPY: u16 = 1;
const TOPO_L3_BANK: u16 = 3;

pub(super) fn serve(kernel: &mut Kernel, call: &mut Call) -> Option<Result<(), Errno>> {
    (call.serve(kernel, query))
        .or_else(|| call.serve(kernel, gem_create))
        .or_else(|| call.serve(kernel, mmap_offset))
        .or_else(|| call.serve(kernel, vm_create))
        .or_else(|| call.serve(kernel, vm_bind))
        .or_else(|| call.serve(kernel, queue_create))
        .or_else(|| call.serve(kernel, queue_property))
        .or_else(|| call.serve(kernel, exec))
}

fn list<T: Plain>(elements: &[T]) -> Vec<u8> {
    [List { num_engines: elements.len() as u32, pad: 0 }.as_bytes(), elements.as_bytes()].concat()
}

fn query(kernel: &mut Kernel, query: &mut DeviceQuery, call: &mut Call) -> Answer {
    must_be_zero!(query: extensions, reserved);
    let model = kernel.model;
    let answer = match query.query {
        DEVICE_QUERY_ENGINES => {
            list(&[ENGINE_CLASS_COPY, ENGINE_CLASS_RENDER].map(|engine_class| {
                let instance = EngineInstance { engine_class, ..Default::default() };
                Engine { instance, ..Default::default() }
            }))
        }
        DEVICE_QUERY_MEM_REGIONS => {
            let system = Region {
                min_page_size: PAGE as u32,
                total_size: SYSTEM_BYTES,
                ..Default::default()
            };
            let video = model.video_memory.map(|memory| Region {
                mem_class: MEM_REGION_CLASS_VRAM,
                instance: 1,
                min_page_size: model.video_page() as u32,
                total_size: memory.bytes,
                cpu_visible_size: memory.visible_bytes,
                ..Default::default()
            });
            list(&Vec::from_iter([system].into_iter().chain(video)))
        }
        DEVICE_QUERY_CONFIG => {
            let identity = u64::from(model.revision) << 16 | u64::from(model.pci_id);
            let has_video = model.video_memory.is_some().into();
            list(&[identity, has_video, model.video_page(), ADDRESS_BITS.into(), 1])
        }
        DEVICE_QUERY_GT_LIST => {
            // The second is the media GT, which has no cores.
            let main = Gt { reference_clock: TIMESTAMP_HERTZ, ..Default::default() };
            list(&[main, Gt { r#type: 1, gt_id: 1, ..main }])
        }
        DEVICE_QUERY_HWCONFIG => {
            // A key, a length and the values: an entry of no concern, the slices, and the cores.
            let per_slice = u32::from(model.cores_per_slice);
            let slices = (model.core_mask.ilog2() + 1).div_ceil(per_slice);
            [&[9, 2, 1, 70][..], &[1, 1, slices], &[70, 1, slices * per_slice]]
                .concat()
                .as_bytes()
                .to_vec()
        }
        DEVICE_QUERY_GT_TOPOLOGY => {
            let is_hpg = model.target == Target::XeHpg;
            let eus = if is_hpg { TOPO_EU_PER_DSS } else { TOPO_SIMD16_EU_PER_DSS };
            let mask = |gt_id, r#type, num_bytes, bits: u32| {
                let bits = u128::from(bits).to_le_bytes();
                [TopologyMask { gt_id, r#type, num_bytes }.as_bytes(), &bits[..num_bytes as usize]]
                    .concat()
            };
            let gt = |id, cores, eus_per_core: u32| {
                [
                    mask(id, TOPO_DSS_GEOMETRY, 16, cores),
                    mask(id, TOPO_DSS_COMPUTE, 16, cores),
                    mask(id, TOPO_L3_BANK, 8, u32::MAX),
                    mask(id, eus, 8, (1 << eus_per_core) - 1),
                ]
                .concat()
            };
            [gt(0, model.core_mask, model.eus_per_core), gt(1, 0, 0)].concat()
        }
        _ => return refuse(Errno::INVAL, "the query is not modelled"),
    };
    if query.size == 0 {
        query.size = answer.len() as u32;
        return Ok(());
    }
    invalid_if(query.size as usize != answer.len(), "the size is not the answer's")?;
    call.write(query.data, &answer)
}

fn gem_create(kernel: &mut Kernel, request: &mut GemCreate, _: &mut Call) -> Answer {
    must_be_zero!(request: extensions, pad, reserved, handle);
    let regions = SYSTEM_REGION | kernel.model.video_memory.map_or(0, |_| VIDEO_REGION);
    invalid_if(request.placement == 0 || request.placement & !regions != 0, "no such region")?;
    invalid_if(request.flags & !GEM_CREATE_FLAG_NEEDS_VISIBLE_VRAM != 0, "a flag is not modelled")?;
    let buffer = Buffer {
        size: request.size,
        may_be_video: request.placement & VIDEO_REGION != 0,
        needs_cpu_access: request.flags != 0,
        is_cached_by_cpu: request.cpu_caching == GEM_CPU_CACHING_WB,
        ..Default::default()
    };
    let is_whole = buffer.size > 0 && buffer.size.is_multiple_of(kernel.page_of(&buffer));
    invalid_if(!is_whole, "the size is not a number of pages")?;
    invalid_if(
        buffer.needs_cpu_access && !buffer.may_be_video,
        "only video memory can be visible",
    )?;
    let is_combined = request.cpu_caching == GEM_CPU_CACHING_WC;
    invalid_if(!is_combined && !buffer.is_cached_by_cpu, "no such caching")?;
    invalid_if(buffer.may_be_video && !is_combined, "video memory must be write-combined")?;
    refuse_if(request.vm_id != 0 && kernel.vm != Some(request.vm_id), Errno::NOENT, "no such VM")?;
    request.handle = kernel.add_buffer(buffer)?;
    Ok(())
}

fn mmap_offset(kernel: &mut Kernel, request: &mut GemMmapOffset, _: &mut Call) -> Answer {
    must_be_zero!(request: extensions, flags, reserved);
    request.offset = kernel.mmap_offset(request.handle)?;
    Ok(())
}

/// With or without a scratch page, the stand-in faults on an address that is not mapped.
fn vm_create(kernel: &mut Kernel, request: &mut VmCreate, _: &mut Call) -> Answer {
    must_be_zero!(request: extensions, reserved);
    invalid_if(request.flags & !VM_CREATE_FLAG_SCRATCH_PAGE != 0, "a flag is not modelled")?;
    invalid_if(kernel.vm.is_some(), "a second VM is not modelled")?;
    request.vm_id = kernel.new_id();
    kernel.vm = Some(request.vm_id);
    Ok(())
}

/// The sync objects that a call is to signal.
fn signals(kernel: &mut Kernel, call: &mut Call, address: u64, count: u32) -> Answer<Vec<u32>> {
    let check = |sync: Sync| {
        must_be_zero!(sync: extensions, reserved);
        let is_plain = (sync.r#type, sync.flags) == (SYNC_TYPE_SYNCOBJ, SYNC_FLAG_SIGNAL);
        invalid_if(!is_plain, "only signals of binary sync objects are modelled")?;
        invalid_if(sync._padding != 0, "the upper half of a handle is not zero")?;
        kernel.fence(sync.handle).map(|_| sync.handle)
    };
    call.read_array(address, count)?.into_iter().map(check).collect()
}

/// Whether the GPU snoops the CPU's caches with this index of `xe_pat.c`, if there is such an index.
/// Of Xe2's, those with compression are left out.
fn is_coherent(target: Target, pat_index: u16) -> Option<bool> {
    let table: &[bool] = match target {
        Target::XeHpg => &[true, false, false, false],
        _ => &[false, true, true, false],
    };
    table.get(usize::from(pat_index)).copied()
}

fn vm_bind(kernel: &mut Kernel, request: &mut VmBind, call: &mut Call) -> Answer {
    let bind = request.bind;
    must_be_zero!(request: extensions, exec_queue_id, pad, pad2, reserved);
    must_be_zero!(bind: extensions, pad, obj_offset, prefetch_mem_region_instance, pad2, reserved);
    invalid_if(kernel.vm != Some(request.vm_id), "no such VM")?;
    invalid_if(request.num_binds != 1, "only single binds are modelled")?;
    invalid_if(bind.flags & !VM_BIND_FLAG_DUMPABLE != 0, "a flag is not modelled")?;
    invalid_if(
        bind.range == 0 || !(bind.addr | bind.range).is_multiple_of(PAGE),
        "the range is not of pages",
    )?;
    let is_within = bind.addr.checked_add(bind.range).is_some_and(|end| end <= 1 << ADDRESS_BITS);
    invalid_if(!is_within, "the range leaves the address space")?;
    let Some(is_coherent) = is_coherent(kernel.model.target, bind.pat_index) else {
        return refuse(Errno::INVAL, "no such PAT index");
    };
    let signals = signals(kernel, call, request.syncs, request.num_syncs)?;
    match (bind.op, bind.obj) {
        (VM_BIND_OP_MAP, handle @ 1..) => {
            kernel.buffer(handle)?;
            let buffer = &kernel.buffers[&handle];
            invalid_if(bind.range != buffer.size, "only binds of whole buffers are modelled")?;
            invalid_if(
                !bind.addr.is_multiple_of(kernel.page_of(buffer)),
                "the address is not aligned",
            )?;
            invalid_if(buffer.is_cached_by_cpu && !is_coherent, "the PAT index is not coherent")?;
            kernel.bind(handle, bind.addr)?;
        }
        (VM_BIND_OP_UNMAP, 0) => {
            let address = crate::canonical(bind.addr);
            let end = kernel.machine.mapped().get(&address);
            let is_part = end.is_some_and(|end| end - address != bind.range);
            invalid_if(is_part, "only unbinds of whole buffers are modelled")?;
            kernel.unbind(address);
        }
        _ => return refuse(Errno::INVAL, "the operation does not go with its buffer"),
    }
    kernel.is_binding = true;
    kernel.syncs.extend(signals.into_iter().map(|handle| (handle, Fence::Binding)));
    Ok(())
}

fn queue_create(kernel: &mut Kernel, request: &mut QueueCreate, call: &mut Call) -> Answer {
    must_be_zero!(request: extensions, flags, reserved);
    invalid_if((request.width, request.num_placements) != (1, 1), "there is one render engine")?;
    let engine: EngineInstance = call.read(request.instances)?;
    must_be_zero!(engine: engine_instance, gt_id, pad);
    invalid_if(engine.engine_class != ENGINE_CLASS_RENDER, "only the render engine is modelled")?;
    refuse_if(kernel.vm != Some(request.vm_id), Errno::NOENT, "no such VM")?;
    invalid_if(kernel.queue.is_some(), "a second queue is not modelled")?;
    request.exec_queue_id = kernel.new_id();
    kernel.queue = Some(request.exec_queue_id);
    Ok(())
}

fn queue_property(kernel: &mut Kernel, request: &mut QueueProperty, _: &mut Call) -> Answer {
    must_be_zero!(request: extensions, reserved);
    refuse_if(kernel.queue != Some(request.exec_queue_id), Errno::NOENT, "no such queue")?;
    invalid_if(request.property != EXEC_QUEUE_GET_PROPERTY_BAN, "no such property")?;
    request.value = kernel.is_banned.into();
    Ok(())
}

fn exec(kernel: &mut Kernel, request: &mut Exec, call: &mut Call) -> Answer {
    must_be_zero!(request: extensions, pad, reserved);
    refuse_if(kernel.queue != Some(request.exec_queue_id), Errno::NOENT, "no such queue")?;
    invalid_if(request.num_batch_buffer != 1, "the batches are not as many as the queue is wide")?;
    refuse_if(kernel.refuses_batches(), Errno::CANCELED, "the queue is banned")?;
    let signals = signals(kernel, call, request.syncs, request.num_syncs)?;
    let fence = kernel.execute(crate::canonical(request.address));
    kernel.syncs.extend(signals.into_iter().map(|handle| (handle, fence)));
    Ok(())
}
