//! The `xe` driver.

header! {
    const "DRM_XE_" {
        DEVICE_QUERY_ENGINES: u32 = 0;
        DEVICE_QUERY_MEM_REGIONS: u32 = 1;
        DEVICE_QUERY_CONFIG: u32 = 2;
        DEVICE_QUERY_GT_LIST: u32 = 3;
        DEVICE_QUERY_HWCONFIG: u32 = 4;
        DEVICE_QUERY_GT_TOPOLOGY: u32 = 5;
        QUERY_CONFIG_REV_AND_DEVICE_ID: usize = 0;
        ENGINE_CLASS_RENDER: u16 = 0;
        MEM_REGION_CLASS_SYSMEM: u16 = 0;
        MEM_REGION_CLASS_VRAM: u16 = 1;
        TOPO_DSS_GEOMETRY: u16 = 1;
        TOPO_DSS_COMPUTE: u16 = 2;
        TOPO_EU_PER_DSS: u16 = 4;
        TOPO_SIMD16_EU_PER_DSS: u16 = 5;
        GEM_CREATE_FLAG_NEEDS_VISIBLE_VRAM: u32 = 4;
        GEM_CPU_CACHING_WB: u16 = 1;
        GEM_CPU_CACHING_WC: u16 = 2;
        VM_CREATE_FLAG_SCRATCH_PAGE: u32 = 1;
        VM_BIND_OP_MAP: u32 = 0;
        VM_BIND_OP_UNMAP: u32 = 1;
        VM_BIND_FLAG_DUMPABLE: u32 = 8;
        EXEC_QUEUE_GET_PROPERTY_BAN: u32 = 0;
        SYNC_TYPE_SYNCOBJ: u32 = 0;
        SYNC_FLAG_SIGNAL: u32 = 1;
    }

    struct DeviceQuery = "drm_xe_device_query", "XE_DEVICE_QUERY" = READ_WRITE(0x40) {
        extensions: u64, query: u32, size: u32, data: u64, reserved: [u64; 2]
    }
    // The lists of engines, regions, parameters and GTs all start as this one does.
    struct List = "drm_xe_query_engines" { num_engines: u32, pad: u32 }
    struct EngineInstance = "drm_xe_engine_class_instance" {
        engine_class: u16, engine_instance: u16, gt_id: u16, pad: u16
    }
    struct Engine = "drm_xe_engine" { instance: EngineInstance, reserved: [u64; 3] }
    struct Region = "drm_xe_mem_region" {
        mem_class: u16, instance: u16, min_page_size: u32, total_size: u64, used: u64,
        cpu_visible_size: u64, cpu_visible_used: u64, reserved: [u64; 6]
    }
    struct Gt = "drm_xe_gt" {
        r#type: u16, tile_id: u16, gt_id: u16, pad: [u16; 3], reference_clock: u32,
        near_mem_regions: u64, far_mem_regions: u64, ip_ver_major: u16, ip_ver_minor: u16,
        ip_ver_rev: u16, pad2: u16, reserved: [u64; 7]
    }
    struct TopologyMask = "drm_xe_query_topology_mask" { gt_id: u16, r#type: u16, num_bytes: u32 }

    struct GemCreate = "drm_xe_gem_create", "XE_GEM_CREATE" = READ_WRITE(0x41) {
        extensions: u64, size: u64, placement: u32, flags: u32, vm_id: u32, handle: u32,
        cpu_caching: u16, pad: [u16; 3], reserved: [u64; 2]
    }
    struct GemMmapOffset = "drm_xe_gem_mmap_offset", "XE_GEM_MMAP_OFFSET" = READ_WRITE(0x42) {
        extensions: u64, handle: u32, flags: u32, offset: u64, reserved: [u64; 2]
    }
    struct VmCreate = "drm_xe_vm_create", "XE_VM_CREATE" = READ_WRITE(0x43) {
        extensions: u64, flags: u32, vm_id: u32, reserved: [u64; 2]
    }
    struct BindOp = "drm_xe_vm_bind_op" {
        extensions: u64, obj: u32, pat_index: u16, pad: u16, obj_offset: u64, range: u64,
        addr: u64, op: u32, flags: u32, prefetch_mem_region_instance: u32, pad2: u32,
        reserved: [u64; 3]
    }
    struct VmBind = "drm_xe_vm_bind", "XE_VM_BIND" = WRITE(0x45) {
        extensions: u64, vm_id: u32, exec_queue_id: u32, pad: u32, num_binds: u32, bind: BindOp,
        pad2: u32, num_syncs: u32, syncs: u64, reserved: [u64; 2]
    }
    struct QueueCreate = "drm_xe_exec_queue_create", "XE_EXEC_QUEUE_CREATE" = READ_WRITE(0x46) {
        extensions: u64, width: u16, num_placements: u16, vm_id: u32, flags: u32,
        exec_queue_id: u32, instances: u64, reserved: [u64; 2]
    }
    struct QueueProperty = "drm_xe_exec_queue_get_property",
        "XE_EXEC_QUEUE_GET_PROPERTY" = READ_WRITE(0x48)
    {
        extensions: u64, exec_queue_id: u32, property: u32, value: u64, reserved: [u64; 2]
    }
    struct Sync = "drm_xe_sync" {
        extensions: u64, r#type: u32, flags: u32, handle: u32, _padding: u32, timeline_value: u64,
        reserved: [u64; 2]
    }
    struct Exec = "drm_xe_exec", "XE_EXEC" = WRITE(0x49) {
        extensions: u64, exec_queue_id: u32, num_syncs: u32, syncs: u64, address: u64,
        num_batch_buffer: u16, pad: [u16; 3], reserved: [u64; 2]
    }
}
