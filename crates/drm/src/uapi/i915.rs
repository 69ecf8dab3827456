//! The `i915` driver.

header! {
    const "DRM_I915_" {
        QUERY_TOPOLOGY_INFO: u64 = 1;
        QUERY_MEMORY_REGIONS: u64 = 4;
    }
    const "I915_" {
        PARAM_CHIPSET_ID: i32 = 4;
        PARAM_REVISION: i32 = 32;
        PARAM_CS_TIMESTAMP_FREQUENCY: i32 = 51;
        MEMORY_CLASS_SYSTEM: u16 = 0;
        MEMORY_CLASS_DEVICE: u16 = 1;
        GEM_CREATE_EXT_FLAG_NEEDS_CPU_ACCESS: u32 = 1;
        GEM_CREATE_EXT_MEMORY_REGIONS: u32 = 0;
        MMAP_OFFSET_FIXED: u64 = 4;
        CONTEXT_CREATE_FLAGS_USE_EXTENSIONS: u32 = 1;
        CONTEXT_CREATE_EXT_SETPARAM: u32 = 0;
        CONTEXT_PARAM_RECOVERABLE: u64 = 8;
        EXEC_RENDER: u64 = 1;
        EXEC_NO_RELOC: u64 = 1 << 11;
        EXEC_HANDLE_LUT: u64 = 1 << 12;
        EXEC_FENCE_ARRAY: u64 = 1 << 19;
        EXEC_FENCE_SIGNAL: u32 = 2;
    }
    const "EXEC_" {
        OBJECT_SUPPORTS_48B_ADDRESS: u64 = 1 << 3;
        OBJECT_PINNED: u64 = 1 << 4;
        OBJECT_ASYNC: u64 = 1 << 6;
        OBJECT_CAPTURE: u64 = 1 << 7;
    }

    struct GetParam = "drm_i915_getparam", "I915_GETPARAM" = READ_WRITE(0x46) {
        param: i32, _padding: u32, value: u64
    }
    struct Query = "drm_i915_query", "I915_QUERY" = READ_WRITE(0x79) {
        num_items: u32, flags: u32, items_ptr: u64
    }
    struct QueryItem = "drm_i915_query_item" {
        query_id: u64, length: i32, flags: u32, data_ptr: u64
    }
    struct Topology = "drm_i915_query_topology_info" {
        flags: u16, max_slices: u16, max_subslices: u16, max_eus_per_subslice: u16,
        subslice_offset: u16, subslice_stride: u16, eu_offset: u16, eu_stride: u16
    }
    struct Regions = "drm_i915_query_memory_regions" { num_regions: u32, rsvd: [u32; 3] }
    struct RegionId = "drm_i915_gem_memory_class_instance" {
        memory_class: u16, memory_instance: u16
    }
    struct Region = "drm_i915_memory_region_info" {
        region: RegionId, rsvd0: u32, probed_size: u64, unallocated_size: u64,
        probed_cpu_visible_size: u64, _padding: [u64; 7]
    }

    struct Extension = "i915_user_extension" {
        next_extension: u64, name: u32, flags: u32, rsvd: [u32; 4]
    }
    struct GemCreate = "drm_i915_gem_create_ext", "I915_GEM_CREATE_EXT" = READ_WRITE(0x7C) {
        size: u64, handle: u32, flags: u32, extensions: u64
    }
    struct Placements = "drm_i915_gem_create_ext_memory_regions" {
        base: Extension, pad: u32, num_regions: u32, regions: u64
    }
    struct GemMmapOffset = "drm_i915_gem_mmap_offset", "I915_GEM_MMAP_OFFSET" = READ_WRITE(0x64) {
        handle: u32, pad: u32, offset: u64, flags: u64, extensions: u64
    }
    struct ContextCreate = "drm_i915_gem_context_create_ext",
        "I915_GEM_CONTEXT_CREATE_EXT" = READ_WRITE(0x6D)
    {
        ctx_id: u32, flags: u32, extensions: u64
    }
    struct ContextParam = "drm_i915_gem_context_param" {
        ctx_id: u32, size: u32, param: u64, value: u64
    }
    struct SetParam = "drm_i915_gem_context_create_ext_setparam" {
        base: Extension, param: ContextParam
    }
    struct ExecObject = "drm_i915_gem_exec_object2" {
        handle: u32, relocation_count: u32, relocs_ptr: u64, alignment: u64, offset: u64,
        flags: u64, rsvd1: u64, rsvd2: u64
    }
    struct ExecFence = "drm_i915_gem_exec_fence" { handle: u32, flags: u32 }
    struct ExecBuffer = "drm_i915_gem_execbuffer2", "I915_GEM_EXECBUFFER2" = WRITE(0x69) {
        buffers_ptr: u64, buffer_count: u32, batch_start_offset: u32, batch_len: u32, DR1: u32,
        DR4: u32, num_cliprects: u32, cliprects_ptr: u64, flags: u64, rsvd1: u64, rsvd2: u64
    }
    struct ResetStats = "drm_i915_reset_stats", "I915_GET_RESET_STATS" = READ_WRITE(0x72) {
        ctx_id: u32, flags: u32, reset_count: u32, batch_active: u32, batch_pending: u32, pad: u32
    }
}
