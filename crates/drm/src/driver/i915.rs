//! The `i915` driver, where each submission lists every buffer with its address.

use zerocopy::{FromBytes, IntoBytes};

use super::{Buffer, Driver, File, Placement, Submission, elements, mask, target_of};
use crate::error::{self, Result};
use crate::uapi::i915::*;
use crate::uapi::{Request, pointer};
use crate::{Errno, Info, KernelDriver, VideoMemory};

struct I915 {
    /// A context has an address space of its own.
    ctx_id: u32,
    /// Video memory, and then system memory.
    regions: [RegionId; 2],
    has_small_bar: bool,
}

pub(super) fn open(file: &File) -> Result<(Box<dyn Driver>, Info)> {
    let pci_id = parameter(file, PARAM_CHIPSET_ID)? as u16;
    let target = target_of(pci_id)?;
    let regions = query(file, QUERY_MEMORY_REGIONS)?;
    let region = |class, name| {
        let found =
            elements::<Regions, Region>(&regions).find(|it| it.region.memory_class == class);
        found.ok_or_else(|| error::missing(name))
    };
    let video = region(MEMORY_CLASS_DEVICE, "video memory")?;
    let system = region(MEMORY_CLASS_SYSTEM, "system memory")?;
    let topology = topology(&query(file, QUERY_TOPOLOGY_INFO)?);
    let (core_mask, eus_per_core) = topology.ok_or_else(|| error::missing("topology"))?;
    // A kernel that leaves the visible size at zero takes only GPUs whose memory is all visible.
    let (bytes, visible) = (video.probed_size, video.probed_cpu_visible_size);
    let visible_bytes = if visible == 0 { bytes } else { visible };
    let info = Info {
        driver: KernelDriver::I915,
        pci_id,
        revision: parameter(file, PARAM_REVISION)? as u8,
        target,
        core_mask,
        cores_per_slice: None,
        eus_per_core,
        video_memory: Some(VideoMemory { bytes, visible_bytes }),
        timestamp_hertz: parameter(file, PARAM_CS_TIMESTAMP_FREQUENCY)? as u32,
    };

    // A hang then bans the context, instead of going on with state that was lost.
    let mut unrecoverable = SetParam {
        base: Extension { name: CONTEXT_CREATE_EXT_SETPARAM, ..Default::default() },
        param: ContextParam { param: CONTEXT_PARAM_RECOVERABLE, value: 0, ..Default::default() },
    };
    let (flags, extensions) = (CONTEXT_CREATE_FLAGS_USE_EXTENSIONS, pointer(&unrecoverable));
    let context = ContextCreate { ctx_id: 0, flags, extensions };
    let driver = I915 {
        ctx_id: file.call(context, &mut [unrecoverable.as_mut_bytes()])?.ctx_id,
        regions: [video.region, system.region],
        has_small_bar: info.has_small_bar(),
    };
    Ok((Box::new(driver), info))
}

fn parameter(file: &File, param: i32) -> Result<i32> {
    let mut value = 0_i32;
    let request = GetParam { param, value: pointer(&value), ..Default::default() };
    file.call(request, &mut [value.as_mut_bytes()])?;
    Ok(value)
}

/// Asks for the size of an answer, and then for the answer.
fn query(file: &File, query_id: u64) -> Result<Vec<u8>> {
    let ask = |answer: &mut [u8]| {
        let (length, data_ptr) = (answer.len() as i32, pointer(answer));
        let mut item = QueryItem { query_id, length, flags: 0, data_ptr };
        let request = Query { num_items: 1, flags: 0, items_ptr: pointer(&item) };
        file.call(request, &mut [item.as_mut_bytes(), answer])?;
        // The call succeeds even if its item fails, which leaves an error number in the length.
        usize::try_from(item.length).map_err(|_| file.failed(Query::NAME, Errno(-item.length)))
    };
    let mut answer = vec![0; ask(&mut [])?];
    ask(&mut answer)?;
    Ok(answer)
}

/// The mask of cores, and the EUs of the first. From DG2 on, Linux shows all cores in one slice.
fn topology(answer: &[u8]) -> Option<(u128, u32)> {
    let (header, data) = Topology::read_from_prefix(answer).ok()?;
    let part = |start: usize, length: u16| Some(mask(data.get(start..)?.get(..length.into())?));
    let cores = part(header.subslice_offset.into(), header.subslice_stride)?;
    let first = cores.trailing_zeros() as usize * usize::from(header.eu_stride);
    let eus = part(usize::from(header.eu_offset) + first, header.eu_stride)?;
    Some((cores, eus.count_ones()))
}

impl Driver for I915 {
    fn create(&self, file: &File, size: u64, placement: Placement) -> Result<u32> {
        let mut regions = self.regions;
        let regions = &mut regions[usize::from(placement == Placement::Host)..];
        let mut placements = Placements {
            base: Extension { name: GEM_CREATE_EXT_MEMORY_REGIONS, ..Default::default() },
            pad: 0,
            num_regions: regions.len() as u32,
            regions: pointer(regions),
        };
        let needs_access = placement == Placement::Shared && self.has_small_bar;
        let flags = if needs_access { GEM_CREATE_EXT_FLAG_NEEDS_CPU_ACCESS } else { 0 };
        let request = GemCreate { size, handle: 0, flags, extensions: pointer(&placements) };
        Ok(file.call(request, &mut [placements.as_mut_bytes(), regions.as_mut_bytes()])?.handle)
    }

    fn mmap_offset(&self, file: &File, handle: u32) -> Result<u64> {
        // On a discrete GPU the placement decides the caching.
        let request = GemMmapOffset { handle, flags: MMAP_OFFSET_FIXED, ..Default::default() };
        Ok(file.call(request, &mut [])?.offset)
    }

    fn bind(&self, _: &File, _: &Buffer) -> Result<()> {
        Ok(())
    }

    fn unbind(&self, _: &File, _: &Buffer) -> Result<()> {
        Ok(())
    }

    fn submit(&self, file: &File, submission: &Submission) -> Result<()> {
        let mut buffers = submission.buffers.to_vec();
        // The kernel takes the last buffer for the batch's.
        buffers.sort_by_key(|it| (it.address..it.address + it.size).contains(&submission.address));
        let batch_buffer = buffers.last().expect("the batch is in one of the buffers");
        let mut objects = Vec::from_iter(buffers.iter().map(|buffer| {
            let capture = if buffer.is_dumped { OBJECT_CAPTURE } else { 0 };
            let flags = OBJECT_SUPPORTS_48B_ADDRESS | OBJECT_PINNED | OBJECT_ASYNC | capture;
            ExecObject {
                handle: buffer.handle,
                offset: buffer.address,
                flags,
                ..Default::default()
            }
        }));
        let mut fence = ExecFence { handle: file.sync, flags: EXEC_FENCE_SIGNAL };
        let request = ExecBuffer {
            buffers_ptr: pointer(&objects[..]),
            buffer_count: objects.len() as u32,
            batch_start_offset: (submission.address - batch_buffer.address) as u32,
            batch_len: submission.bytes,
            // With `EXEC_FENCE_ARRAY`, the fields of clipping rectangles hold the fences.
            num_cliprects: 1,
            cliprects_ptr: pointer(&fence),
            flags: EXEC_RENDER | EXEC_NO_RELOC | EXEC_HANDLE_LUT | EXEC_FENCE_ARRAY,
            rsvd1: self.ctx_id.into(),
            ..Default::default()
        };
        file.call(request, &mut [objects.as_mut_bytes(), fence.as_mut_bytes()]).map(drop)
    }

    fn is_banned(&self, file: &File) -> Result<bool> {
        let stats = file.call(ResetStats { ctx_id: self.ctx_id, ..Default::default() }, &mut [])?;
        Ok(stats.batch_active != 0 || stats.batch_pending != 0)
    }
}
