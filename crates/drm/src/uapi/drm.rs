//! What all drivers share. Lengths and pointers have the sizes of a 64-bit process.

header! {
    struct Version = "drm_version", "VERSION" = READ_WRITE(0x00) {
        version_major: i32, version_minor: i32, version_patchlevel: i32, _padding: u32,
        name_len: u64, name: u64, date_len: u64, date: u64, desc_len: u64, desc: u64
    }
    struct GemClose = "drm_gem_close", "GEM_CLOSE" = WRITE(0x09) { handle: u32, pad: u32 }
    struct SyncobjCreate = "drm_syncobj_create", "SYNCOBJ_CREATE" = READ_WRITE(0xBF) {
        handle: u32, flags: u32
    }
    struct SyncobjWait = "drm_syncobj_wait", "SYNCOBJ_WAIT" = READ_WRITE(0xC3) {
        handles: u64, timeout_nsec: i64, count_handles: u32, flags: u32, first_signaled: u32,
        pad: u32, deadline_nsec: u64
    }
}
