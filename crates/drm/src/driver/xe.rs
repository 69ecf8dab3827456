//! The `xe` driver, where buffers are bound once and a submission names only its batch.

use zerocopy::{FromBytes, IntoBytes};

use super::{Buffer, Driver, File, Placement, Submission, elements, mask, target_of};
use crate::error::{self, Result};
use crate::platform::Platform;
use crate::uapi::xe::*;
use crate::uapi::{Plain, pointer};
use crate::{Info, KernelDriver, VideoMemory};

struct Xe {
    platform: &'static Platform,
    vm_id: u32,
    exec_queue_id: u32,
    /// The bits of the regions in a placement. An integrated GPU has none for video memory.
    system_region: u32,
    video_region: u32,
    has_small_bar: bool,
}

pub(super) fn open(file: &File) -> Result<(Box<dyn Driver>, Info)> {
    let config = list::<u64>(file, DEVICE_QUERY_CONFIG)?;
    let identity =
        *config.get(QUERY_CONFIG_REV_AND_DEVICE_ID).ok_or_else(|| error::missing("ID"))?;
    let target = target_of(identity as u16)?;
    let platform = Platform::of(target)?;

    let engines = list::<Engine>(file, DEVICE_QUERY_ENGINES)?;
    let engine = engines.iter().find(|it| it.instance.engine_class == ENGINE_CLASS_RENDER);
    let mut engine = engine.ok_or_else(|| error::missing("render engine"))?.instance;
    let gts = list::<Gt>(file, DEVICE_QUERY_GT_LIST)?;
    let gt = gts.iter().find(|gt| gt.gt_id == engine.gt_id).ok_or_else(|| error::missing("GT"))?;
    let regions = list::<Region>(file, DEVICE_QUERY_MEM_REGIONS)?;
    let [system, video] = [MEM_REGION_CLASS_SYSMEM, MEM_REGION_CLASS_VRAM]
        .map(|class| regions.iter().find(|region| region.mem_class == class));
    let system = system.ok_or_else(|| error::missing("system memory"))?;
    let topology = query(file, DEVICE_QUERY_GT_TOPOLOGY)?;
    let eus = union(&topology, gt.gt_id, [TOPO_EU_PER_DSS, TOPO_SIMD16_EU_PER_DSS]);
    let info = Info {
        driver: KernelDriver::Xe,
        pci_id: identity as u16,
        revision: (identity >> 16) as u8,
        target,
        core_mask: union(&topology, gt.gt_id, [TOPO_DSS_GEOMETRY, TOPO_DSS_COMPUTE]),
        cores_per_slice: target
            .description()
            .slice_bits
            .map(|_| cores_per_slice(file))
            .transpose()?,
        eus_per_core: eus.count_ones(),
        video_memory: video
            .map(|it| VideoMemory { bytes: it.total_size, visible_bytes: it.cpu_visible_size }),
        timestamp_hertz: gt.reference_clock,
    };

    // As under `i915`, a stray access lands in a scratch page instead of resetting the engine.
    let space = VmCreate { flags: VM_CREATE_FLAG_SCRATCH_PAGE, ..Default::default() };
    let vm_id = file.call(space, &mut [])?.vm_id;
    let instances = pointer(&engine);
    let queue = QueueCreate { width: 1, num_placements: 1, vm_id, instances, ..Default::default() };
    let driver = Xe {
        platform,
        vm_id,
        exec_queue_id: file.call(queue, &mut [engine.as_mut_bytes()])?.exec_queue_id,
        system_region: 1 << system.instance,
        video_region: video.map_or(0, |region| 1 << region.instance),
        has_small_bar: info.has_small_bar(),
    };
    Ok((Box::new(driver), info))
}

/// Asks for the size of an answer, and then for the answer.
fn query(file: &File, query: u32) -> Result<Vec<u8>> {
    let sized = file.call(DeviceQuery { query, ..Default::default() }, &mut [])?;
    let mut answer = vec![0; sized.size as usize];
    file.call(DeviceQuery { data: pointer(&answer[..]), ..sized }, &mut [&mut answer])?;
    Ok(answer)
}

fn list<T: Plain>(file: &File, kind: u32) -> Result<Vec<T>> {
    let answer = query(file, kind)?;
    let count = List::read_from_prefix(&answer).map_or(0, |(list, _)| list.num_engines);
    Ok(elements::<List, T>(&answer).take(count as usize).collect())
}

/// The bits that are set in any of a GT's masks of these types.
fn union(mut topology: &[u8], gt_id: u16, types: [u16; 2]) -> u128 {
    let mut bits = 0;
    while let Ok((header, rest)) = TopologyMask::read_from_prefix(topology)
        && let Some((bytes, rest)) = rest.split_at_checked(header.num_bytes as usize)
    {
        if header.gt_id == gt_id && types.contains(&header.r#type) {
            bits |= mask(bytes);
        }
        topology = rest;
    }
    bits
}

/// From the firmware's table of the hardware, whose entries are a key, a length, and so many dwords.
fn cores_per_slice(file: &File) -> Result<u32> {
    const SLICES: &[u32] = &[1];
    /// Firmware has either key for the number of cores.
    const CORES: &[u32] = &[2, 70];
    let table = query(file, DEVICE_QUERY_HWCONFIG)?;
    let dwords = Vec::from_iter(table.as_chunks().0.iter().map(|&it| u32::from_le_bytes(it)));
    let value = |keys: &[u32]| {
        let mut rest = &dwords[..];
        while let [key, length, values @ ..] = rest {
            let (values, after) = values.split_at_checked(*length as usize)?;
            if keys.contains(key) {
                return values.first().copied();
            }
            rest = after;
        }
        None
    };
    let ratio =
        value(CORES).zip(value(SLICES)).and_then(|(cores, slices)| cores.checked_div(slices));
    ratio.filter(|&cores| cores > 0).ok_or_else(|| error::missing("number of cores in a slice"))
}

fn signal(file: &File) -> Sync {
    let (r#type, flags) = (SYNC_TYPE_SYNCOBJ, SYNC_FLAG_SIGNAL);
    Sync { r#type, flags, handle: file.sync, ..Default::default() }
}

impl Xe {
    fn is_in_video_memory(&self, placement: Placement) -> bool {
        placement != Placement::Host && self.video_region != 0
    }

    /// Changes the page tables, and waits for that, so that no batch has to.
    fn change(&self, file: &File, buffer: &Buffer, operation: BindOp) -> Result<()> {
        let pat_index = match self.is_in_video_memory(buffer.placement) {
            true => self.platform.pat_write_combined,
            false => self.platform.pat_coherent,
        };
        let mut sync = signal(file);
        let request = VmBind {
            vm_id: self.vm_id,
            num_binds: 1,
            bind: BindOp { pat_index, addr: buffer.address, range: buffer.size, ..operation },
            num_syncs: 1,
            syncs: pointer(&sync),
            ..Default::default()
        };
        file.call(request, &mut [sync.as_mut_bytes()])?;
        file.wait()?.then_some(()).ok_or_else(|| error::lost("the kernel did not finish a bind"))
    }
}

impl Driver for Xe {
    fn create(&self, file: &File, size: u64, placement: Placement) -> Result<u32> {
        let mut request = GemCreate {
            size,
            vm_id: self.vm_id,
            placement: self.system_region,
            cpu_caching: GEM_CPU_CACHING_WB,
            ..Default::default()
        };
        if self.is_in_video_memory(placement) {
            request.placement |= self.video_region;
            request.cpu_caching = GEM_CPU_CACHING_WC;
            if placement == Placement::Shared && self.has_small_bar {
                request.flags = GEM_CREATE_FLAG_NEEDS_VISIBLE_VRAM;
            }
        }
        Ok(file.call(request, &mut [])?.handle)
    }

    fn mmap_offset(&self, file: &File, handle: u32) -> Result<u64> {
        Ok(file.call(GemMmapOffset { handle, ..Default::default() }, &mut [])?.offset)
    }

    fn bind(&self, file: &File, buffer: &Buffer) -> Result<()> {
        let flags = if buffer.is_dumped { VM_BIND_FLAG_DUMPABLE } else { 0 };
        let map = BindOp { op: VM_BIND_OP_MAP, obj: buffer.handle, flags, ..Default::default() };
        self.change(file, buffer, map)
    }

    fn unbind(&self, file: &File, buffer: &Buffer) -> Result<()> {
        self.change(file, buffer, BindOp { op: VM_BIND_OP_UNMAP, ..Default::default() })
    }

    fn submit(&self, file: &File, submission: &Submission) -> Result<()> {
        let mut sync = signal(file);
        let request = Exec {
            exec_queue_id: self.exec_queue_id,
            num_syncs: 1,
            syncs: pointer(&sync),
            address: submission.address,
            num_batch_buffer: 1,
            ..Default::default()
        };
        file.call(request, &mut [sync.as_mut_bytes()]).map(drop)
    }

    fn is_banned(&self, file: &File) -> Result<bool> {
        let (exec_queue_id, property) = (self.exec_queue_id, EXEC_QUEUE_GET_PROPERTY_BAN);
        let request = QueueProperty { exec_queue_id, property, ..Default::default() };
        Ok(file.call(request, &mut [])?.value != 0)
    }
}
